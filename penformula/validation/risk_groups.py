"""The groups of rows behind the plot of a Cox model's risk groups."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Floats
from ..errors import OptionError
from ..report import prognosis
from ..results.predictor import NO_RISK_IN_INTERVALS
from .grouping import held_out_groups
from .predictions import Source, predict_unseen, predictor_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_risk_groups(
    source: Source, data: Any, groups: int, cut_points: Floats | None, ax: Axes | None
) -> Axes:
    """Group the rows by their linear predictor, and plot each group's observed curve.

    The groups lie between the `cut_points`. If those are None, there are `groups` of equal size.
    """
    spec = predictor_of(source).spec
    if spec.status:
        spec.status.require_clear()
    predictions = predict_unseen(source, data, None, at_a_time=False)
    outcome, fits, origin = predictions
    if outcome.competing is not None and outcome.has_continued_rows():
        raise OptionError(NO_RISK_IN_INTERVALS)
    etas = np.array([fit.eta for fit in fits])
    if cut_points is None:
        group = held_out_groups(etas, predictions.tests, outcome.people, groups)
        count = int(group.max()) + 1
    else:
        group = np.searchsorted(cut_points, etas[0])
        count = len(cut_points) + 1
        origin += ", at the training rows' cut-points"
    time = str(spec.response_variables[-2])
    return prognosis.plot_risk_groups(outcome, group, count, time, origin, ax)
