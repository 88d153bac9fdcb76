"""The numbers behind the calibration and risk-group plots, from out-of-sample predictions.

A `source` is either a Fit, whose training rows are predicted by cross-validation, or a Predictor,
which predicts the other cohort in `data`. The drawing is done in report/prognosis.py.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Indices, Mask
from ..errors import OptionError
from ..families.outcome import Outcome
from ..report import prognosis
from ..results.fit import Fit
from ..results.predictor import Predictor
from .cohort import read_cohort
from .grouping import held_out_groups
from .jackknife import jackknife
from .metrics import Risks, check_times
from .validate import Scored, held_out_predictions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_GROUPS = 10  # the most groups of rows in a calibration plot
_ROWS_PER_GROUP = 25  # a calibration plot has one group for this many rows, and at least two
_Z = 1.959964  # the normal quantile for a 95% interval


class _Predictions(NamedTuple):
    """Some rows' outcomes, with predictions from fits that did not see those rows."""

    outcome: Outcome
    fits: list[Scored]  # each row is a test row of exactly one of these fits
    origin: str  # where the predictions come from, in words for the plot's title


def _time(outcome: Outcome, predictor: Predictor, time: Any, needed: bool) -> Floats:
    """Return the time at which risks are predicted, as an array with one element or none.

    If a Cox model has no `time` and one is `needed`, the default is the median event time, limited
    to the shortest of the strata's follow-up in the training rows.
    """
    if time is None and needed and predictor.baseline:
        median = np.quantile(outcome.follow_up.stop[outcome.y > 0], 0.5, method="lower")
        time = min(median, predictor.baseline.follow_up[outcome.strata].min())
    if np.ndim(time):
        raise OptionError("time must be one number.")
    return check_times(time, outcome, predictor)


def _predictions(source: Fit | Predictor, data: Any, time: Any, at_a_time: bool) -> _Predictions:
    """Return out-of-sample predictions. With `at_a_time`, a Cox model also predicts risks."""
    if isinstance(source, Fit):
        outcome = source.by_person.outcome
        fits = held_out_predictions(source, _time(outcome, source.predictor, time, at_a_time))
        return _Predictions(outcome, fits, "held-out predictions")
    cohort = read_cohort(source, data)
    cohort.require_observed_risks()
    outcome, etas = cohort.by_person()
    risks = Risks.of(source, etas, outcome, _time(outcome, source, time, at_a_time))
    origin = f"{len(cohort.rows):,} new rows"
    return _Predictions(outcome, [Scored(outcome.rows, etas[0], risks)], origin)


def _wilson(share: Floats, errors: Floats, rows: Indices) -> tuple[Floats, Floats]:
    """Return Wilson's 95% interval for each share p, at the sample size p (1 - p) / error^2.

    Where that effective size is zero or undefined, the number of `rows` is used instead.
    """
    from statsmodels.stats.proportion import proportion_confint

    size = np.divide(share * (1 - share), errors**2, out=rows.astype(float), where=errors > 1e-12)
    size = np.where(size > 0, size, rows)
    return proportion_confint(share * size, size, method="wilson")


def plot_calibration(source: Fit | Predictor, data: Any, time: Any, ax: Axes | None) -> Axes:
    """Group the rows by their predictions, and plot observed against predicted group means."""
    outcome, fits, origin = _predictions(source, data, time, at_a_time=True)
    survival = outcome.family.has_follow_up
    times = fits[0].risks.times
    tests = np.array([fit.test for fit in fits])
    by_fit = np.array([f.risks.values[0] if survival else outcome.family.mean(f.eta) for f in fits])
    predicted = by_fit.sum(axis=0, where=tests)
    count = int(np.clip(outcome.nobs // _ROWS_PER_GROUP, 2, _MOST_GROUPS))
    group = held_out_groups(by_fit, tests, outcome.people, count)
    members = group == np.arange(group.max() + 1)[:, None]

    def observed(rows: Mask) -> Floats:
        return outcome.family.observed_means(outcome, members * (outcome.weights * rows), times)

    table = pd.DataFrame({"observed": observed(outcome.rows)})
    table["predicted"] = members @ (outcome.weights * predicted) / (members @ outcome.weights)
    errors = jackknife(observed, outcome, seed=0).errors
    if not outcome.family.has_classes:
        bounds = (table["observed"] - _Z * errors, table["observed"] + _Z * errors)
        what = "mean"
    else:
        bounds = _wilson(table["observed"].to_numpy(), errors, members.sum(axis=1))
        what = f"risk by {times[0]:.10g}" if survival else "risk"
    table["lower"], table["upper"] = bounds
    return prognosis.plot_calibration(table, predicted, what, origin, ax)


def plot_risk_groups(source: Fit | Predictor, data: Any, groups: int, ax: Axes | None) -> Axes:
    """Group the rows by their linear predictor, and plot each group's Kaplan-Meier curve."""
    spec = source.training.spec if isinstance(source, Fit) else source.spec
    if not spec.family.has_follow_up:
        raise OptionError("plot_risk_groups() is for Cox models; see plot_calibration().")
    outcome, fits, origin = _predictions(source, data, None, at_a_time=False)
    tests = np.array([fit.test for fit in fits])
    group = held_out_groups(np.array([fit.eta for fit in fits]), tests, outcome.people, groups)
    time = str(spec.response_variables[-2])
    return prognosis.plot_risk_groups(outcome, group, time, origin, ax)
