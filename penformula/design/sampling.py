"""How the rows were sampled: in clusters, or with weights. Either calls for sandwich errors."""

from dataclasses import replace

import numpy as np

from ..data.table import Table
from ..errors import DataError, OptionError
from ..families.outcome import Outcome
from ..formula.syntax import Variable
from ..formula.variables import Reader


def _has_sampling_weights(outcome: Outcome) -> bool:
    """An event has no precision to weight it by, so weights are counts or else for sampling."""
    is_event = outcome.family.has_classes and outcome.trials is None
    return is_event and not np.array_equal(outcome.weights, np.round(outcome.weights))


def with_sampling(
    outcome: Outcome, clusters: list[Variable], table: Table, robust: bool | None
) -> Outcome:
    if clusters and robust is False:
        raise OptionError("cluster() means sandwich errors; leave out robust=False.")
    if robust:  # which says that the weights are for sampling
        outcome = replace(outcome, frequencies=None)
    if robust is None:
        robust = _has_sampling_weights(outcome)
    if robust and outcome.trials is None:  # so that no likelihood depends on the weights' scale
        outcome = replace(outcome, weights=outcome.weights / outcome.weights.mean())
    if not clusters:
        return replace(outcome, robust=robust)
    factor = Reader().factor(clusters[0], table)
    if len(factor.levels) < 2:
        raise DataError(f"cluster({clusters[0]}) has one value, so no rows are independent.")
    return replace(outcome.in_clusters(factor.codes), robust=True)
