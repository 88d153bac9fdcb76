"""The net benefit of acting on a model's risks (Vickers and Elkin 2006)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..errors import OptionError
from ..report import prognosis
from .predictions import Predictions, Source, predict_unseen, predictor_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STEPS = 100  # the thresholds divide their range into this many steps
# The range ends at the first of these that nearly all predictions are below.
_HIGHEST_THRESHOLDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


def _net_benefit(predictions: Predictions, treated: Any, thresholds: Any) -> Any:
    """Return true positives less false positives times the odds of the threshold, per row.

    The risk among the `treated` rows is their own observed risk, which allows for censoring and
    for competing events (Vickers and others 2008).
    """
    outcome = predictions.outcome
    shares = outcome.share * treated
    risk = outcome.family.observed_means(outcome, shares[None], predictions.times)[0]
    return shares.sum() * (risk - (1 - risk) * thresholds / (1 - thresholds))


def plot_decision_curve(source: Source, data: Any, time: Any, ax: Axes | None) -> Axes:
    """Plot the net benefit of treating the rows whose risk reaches a threshold, or all rows."""
    family = predictor_of(source).spec.family
    family.refuse_classes("plot_decision_curve()", "Fit a binomial model of the class to treat.")
    if not (family.has_follow_up or (family.has_classes and family.has_intercept)):
        raise OptionError(
            "plot_decision_curve() needs absolute risks, from a Cox model or from a logistic model "
            "without matched sets."
        )
    predictions = predict_unseen(source, data, time, at_a_time=True)
    risks = predictions.means
    highest = _HIGHEST_THRESHOLDS[np.searchsorted(_HIGHEST_THRESHOLDS, np.quantile(risks, 0.99))]
    thresholds = highest * np.arange(1, _STEPS) / _STEPS
    benefits = {
        "model": [_net_benefit(predictions, risks >= own, own) for own in thresholds],
        "treat all": _net_benefit(predictions, True, thresholds),
        "treat none": 0.0,
    }
    table = pd.DataFrame(benefits, thresholds)
    return prognosis.plot_decision_curve(table, predictions.what, predictions.origin, ax)
