"""What the calibration and risk-group plots draw: outcomes by predictions that did not see them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Indices, Mask
from ..errors import FitError, OptionError
from ..families.kaplan_meier import KaplanMeier
from ..families.outcome import Outcome
from ..report import prognosis
from ..results.fit import Fit
from ..results.predictor import Predictor
from .cohort import read_cohort
from .jackknife import jackknife
from .metrics import Risks, check_times
from .validate import held_out_predictions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_GROUPS = 10  # in a calibration plot
_ROWS_PER_GROUP = 25
_Z = 1.959964  # of a 95% interval


class _Predictions(NamedTuple):
    outcome: Outcome
    eta: Floats
    risks: Risks
    source: str  # in words


def _time(outcome: Outcome, time: Any, needed: bool) -> Floats:
    """By default, the median of the times of the events."""
    if time is None and needed and outcome.risk_sets is not None:
        time = np.quantile(outcome.risk_sets.stop[outcome.y > 0], 0.5, method="lower")
    if np.ndim(time):
        raise OptionError("time must be one number.")
    return check_times(time, outcome)


def _predictions(source: Fit | Predictor, data: Any, time: Any, at_a_time: bool) -> _Predictions:
    if isinstance(source, Fit):
        outcome = source.design.outcome
        eta, risks = held_out_predictions(source, _time(outcome, time, at_a_time))
        return _Predictions(outcome, eta, risks, "held-out predictions")
    outcome, eta, *_ = read_cohort(source, data)
    risks = Risks.of(source.baseline, eta, outcome, _time(outcome, time, at_a_time))
    return _Predictions(outcome, eta, risks, f"{outcome.nobs:,} new rows")


def _quantile_groups(values: Floats, count: int) -> Indices:
    """From the lowest up. Equal values share a group, so there may be fewer."""
    cuts = np.quantile(values, np.arange(1, count) / count, method="lower")
    return np.unique(np.searchsorted(cuts, values), return_inverse=True)[1]


def _wilson(share: Floats, errors: Floats, rows: Indices) -> tuple[Floats, Floats]:
    """The interval of a share, from as many independent rows as its error implies."""
    from statsmodels.stats.proportion import proportion_confint

    size = np.divide(share * (1 - share), errors**2, out=rows * 1.0, where=errors > 1e-12)
    size = np.where(size > 0, size, rows)
    return proportion_confint(share * size, size, method="wilson")


def plot_calibration(source: Fit | Predictor, data: Any, time: Any, ax: Axes | None) -> Axes:
    outcome, eta, risks, origin = _predictions(source, data, time, at_a_time=True)
    survival = outcome.risk_sets is not None
    predicted = risks.values[0] if survival else outcome.family.mean(eta)
    if not np.isfinite(predicted).all():
        raise FitError("Some rows have no prediction: the time is past their stratum's follow-up.")
    group = _quantile_groups(predicted, int(np.clip(len(eta) // _ROWS_PER_GROUP, 2, _MOST_GROUPS)))
    members = group == np.arange(group.max() + 1)[:, None]

    def observed(rows: Mask) -> Floats:
        weights = members * (outcome.weights * rows)
        if survival:
            return np.array(
                [1 - KaplanMeier.of(outcome, own).at(risks.times)[0] for own in weights]
            )
        return weights @ outcome.y / np.maximum(weights.sum(axis=1), 1e-300)

    table = pd.DataFrame({"observed": observed(outcome.rows)})
    table["predicted"] = members @ (outcome.weights * predicted) / (members @ outcome.weights)
    errors = jackknife(observed, outcome, seed=0).errors
    if outcome.family.response == "number":
        bounds = (table["observed"] - _Z * errors, table["observed"] + _Z * errors)
        what = "mean"
    else:
        bounds = _wilson(table["observed"].to_numpy(), errors, members.sum(axis=1))
        what = f"risk by {risks.times[0]:.10g}" if survival else "risk"
    table["lower"], table["upper"] = bounds
    return prognosis.plot_calibration(table, predicted, what, origin, ax)


def plot_risk_groups(source: Fit | Predictor, data: Any, groups: int, ax: Axes | None) -> Axes:
    spec = source.training.spec if isinstance(source, Fit) else source.spec
    if spec.family.response != "survival":
        raise OptionError("plot_risk_groups() is for Cox models; see plot_calibration().")
    outcome, eta, _, origin = _predictions(source, data, None, at_a_time=False)
    time = str(spec.response_variables[-2])
    return prognosis.plot_risk_groups(outcome, _quantile_groups(eta, groups), time, origin, ax)
