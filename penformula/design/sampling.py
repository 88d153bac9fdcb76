"""Record what the standard errors must allow for: clusters, sampling weights, unequal variances."""

from dataclasses import replace

import numpy as np

from ..data.factors import Factor, determines
from ..data.table import Table
from ..errors import DataError, OptionError
from ..families.outcome import Outcome
from ..formula.syntax import Variable
from ..formula.variables import Reader


def _has_sampling_weights(outcome: Outcome) -> bool:
    """Return whether the outcome is 0/1 or survival, with weights that are not whole numbers.

    Such a response has no precision to be weighted by, so its weights either count people or are
    sampling weights.
    """
    is_event = outcome.family.has_classes and outcome.trials is None
    return is_event and not np.array_equal(outcome.weights, np.round(outcome.weights))


def in_whole_clusters(outcome: Outcome, clusters: Factor, name: str) -> Outcome:
    """Return the outcome with these clusters of rows, which must not split any matched set."""
    if outcome.sets is not None and not determines(outcome.sets, clusters.codes):
        raise DataError(
            f"Some matched sets have rows in several values of cluster({name}). A cluster must "
            "hold whole sets. Controls who were sampled again for other sets need no cluster()."
        )
    return outcome.in_clusters(clusters.codes)


def with_sampling(
    outcome: Outcome, clusters: list[Variable], table: Table, robust: bool | None
) -> Outcome:
    """Return the outcome with its clusters of rows, and marked `robust` if it needs the sandwich.

    `clusters` holds the variable of cluster(), if any. A `robust` of None lets the clusters, the
    weights and the family decide. Sampling weights are scaled to a mean of 1, unless the response
    has trials.
    """
    if clusters and robust is False:
        raise OptionError("cluster() means sandwich errors; leave out robust=False.")
    if robust:  # robust=True declares the weights to be sampling weights, not frequencies
        outcome = replace(outcome, frequencies=None)
    by_default = robust is None and outcome.family.is_subdistribution
    if robust is None:
        robust = _has_sampling_weights(outcome)
    if robust and outcome.trials is None:  # so that no likelihood depends on the weights' scale
        outcome = replace(outcome, weights=outcome.weights / outcome.weights.mean())
    if not clusters:
        return replace(outcome, robust=robust or by_default)
    factor = Reader().factor(clusters[0], table)
    if len(factor.levels) < 2:
        raise DataError(f"cluster({clusters[0]}) has one value, so no rows are independent.")
    return replace(in_whole_clusters(outcome, factor, str(clusters[0])), robust=True)


def with_variances(
    outcome: Outcome, equal_var: bool | None, has_factors: bool, collapses: bool
) -> Outcome:
    """Return the outcome with the rule for whether a linear model's rows have one variance.

    By default, the data decide if the model `collapses` a factor, and otherwise they have one.
    """
    if not outcome.is_ordinary_linear:
        if equal_var is not None:
            raise OptionError(
                "equal_var belongs to a gaussian model without Error(), cluster() or robust=True."
            )
        return outcome
    if equal_var is False and not has_factors:
        raise OptionError(
            "equal_var=False gives each level of a factor its own variance, but this model has no "
            "factor. For variances that depend on anything else, pass robust=True."
        )
    if equal_var is None and not collapses:
        return outcome
    return replace(outcome, equal_variances=equal_var)
