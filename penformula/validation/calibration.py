"""The numbers behind the calibration plot: the means of groups of rows, and a smooth curve."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import logit

from ..arrays import Floats, Indices, Mask
from ..errors import OptionError
from ..families.binomial import Binomial
from ..families.kaplan_meier import uncensored
from ..families.outcome import Outcome
from ..fitting.likelihood.regression import regress
from ..fitting.likelihood.sandwich import by_cluster
from ..formula.splines import natural_spline
from ..report import prognosis
from ..solver.losses.evaluate import derivatives_at
from .grouping import held_out_groups
from .jackknife import jackknife
from .metrics import outcome_by
from .predictions import Predictions, Source, predict_unseen, predictor_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_GROUPS = 10  # the most groups of rows in a calibration plot
_ROWS_PER_GROUP = 25  # a calibration plot has one group for this many rows, and at least two
_Z = 1.959964  # the normal quantile for a 95% interval
_EXTREME_RISK = 1e-6  # a risk nearer than this to 0 or 1 is moved there, so that it has a logit
_POINTS = 100  # the number of points at which the curve is evaluated
# The curve has 3 knots, and one more from each of these numbers of events (or rows) on.
_EVENTS_FOR_MORE_KNOTS = (100, 1_000)


def _wilson(share: Floats, errors: Floats, rows: Indices) -> tuple[Floats, Floats]:
    """Return Wilson's 95% interval for each share p, at the sample size p (1 - p) / error^2.

    Where that effective size is zero or undefined, the number of `rows` is used instead.
    """
    from statsmodels.stats.proportion import proportion_confint

    size = np.divide(share * (1 - share), errors**2, out=rows.astype(float), where=errors > 1e-12)
    size = np.where(size > 0, size, rows)
    return proportion_confint(share * size, size, method="wilson")


def _group_means(predictions: Predictions) -> pd.DataFrame:
    """Return each quantile group's `predicted` and `observed` means, with the latter's limits."""
    outcome = predictions.outcome
    count = int(np.clip(outcome.nobs // _ROWS_PER_GROUP, 2, _MOST_GROUPS))
    group = held_out_groups(predictions.means_by_fit, predictions.tests, outcome.people, count)
    members = group == np.arange(group.max() + 1)[:, None]

    def observed(rows: Mask) -> Floats:
        weights = members * (outcome.weights * rows)
        return outcome.family.observed_means(outcome, weights, predictions.times)

    means = observed(outcome.rows)
    errors = jackknife(observed, outcome, seed=0).errors
    lower, upper = means - _Z * errors, means + _Z * errors
    if outcome.family.has_classes:
        lower, upper = _wilson(means, errors, members.sum(axis=1))
    predicted = members @ (outcome.weights * predictions.means) / (members @ outcome.weights)
    return pd.DataFrame({"predicted": predicted, "observed": means, "lower": lower, "upper": upper})


def _to_smooth(predictions: Predictions) -> tuple[Outcome, Floats]:
    """Return the outcome to regress, and each fit's predictions on the scale of its link.

    With follow-up, the outcome is the event by the given time, with weights for the censoring.
    """
    outcome = predictions.outcome
    no_offset = np.zeros(len(outcome.y))
    if not len(predictions.times):
        return replace(outcome, offset=no_offset), np.array([fit.eta for fit in predictions.fits])
    curve = uncensored(outcome, outcome.weights)
    cases, weights = outcome_by(outcome, predictions.times[0], curve)
    by_time = replace(outcome, family=Binomial(), y=1.0 * cases, weights=weights, offset=no_offset)
    return by_time, logit(np.clip(predictions.means_by_fit, _EXTREME_RISK, 1 - _EXTREME_RISK))


def _spline_fit(outcome: Outcome, x: Floats, grid: Floats, count: int) -> pd.DataFrame | None:
    """Return the regression on a natural spline of x with `count` knots, or None if it has no fit.

    The result has the fitted means on the `grid`, with pointwise 95% limits from the sandwich.
    """
    low, *knots, high = np.quantile(np.unique(x), np.linspace(0.05, 0.95, count))
    both = np.append(x, grid)
    spline = natural_spline(both, knots=knots, lower_bound=low, upper_bound=high, _state={})
    basis = np.vstack([np.ones(len(both)), *spline.values()])
    columns = np.ascontiguousarray(basis[:, : len(x)])
    intercept = outcome.family.null_intercept(outcome)[0]
    coefficients = regress(outcome, columns, np.full(len(x), intercept))
    if np.isnan(coefficients).any():
        return None
    eta = intercept + coefficients @ columns
    curvature = derivatives_at(outcome.fisher_loss(eta), eta).diagonal
    scores = by_cluster(outcome, outcome.family.scores(outcome, eta, columns))
    directions = np.linalg.solve((columns * curvature) @ columns.T, basis[:, len(x) :])
    margin = _Z * np.linalg.norm(np.linalg.qr(scores).R @ directions, axis=0)
    fitted = intercept + coefficients @ basis[:, len(x) :]
    curve = {
        "predicted": grid,
        "observed": fitted,
        "lower": fitted - margin,
        "upper": fitted + margin,
    }
    return pd.DataFrame({name: outcome.family.mean(own) for name, own in curve.items()})


def _smooth_curve(predictions: Predictions) -> pd.DataFrame | None:
    """Return the curve with the columns of `_group_means`, or None if the data do not allow one."""
    outcome, by_fit = _to_smooth(predictions)
    if (
        not outcome.family.varies(outcome)
        or min(len(np.unique(own)) for own in by_fit) <= _MOST_GROUPS
    ):
        return None
    # The fit that left out the most events predicts the least risk, for the very rows that have
    # those events. So all fits are first moved to one mean.
    centres = by_fit @ predictions.outcome.share
    x = (by_fit - centres[:, None]).sum(axis=0, where=predictions.tests) + centres.mean()
    grid = np.linspace(np.quantile(x, 0.01), np.quantile(x, 0.99), _POINTS)
    size = min(outcome.nobs, outcome.family.scarce_outcomes(outcome) / 2)
    return _spline_fit(outcome, x, grid, 3 + int(np.searchsorted(_EVENTS_FOR_MORE_KNOTS, size)))


def plot_calibration(source: Source, data: Any, time: Any, ax: Axes | None) -> Axes:
    """Plot observed against predicted outcomes, by groups of rows and as a smooth curve."""
    family = predictor_of(source).spec.family
    family.refuse_classes("plot_calibration()", "validate() has its calibration slope.")
    if not (family.has_intercept or family.has_follow_up):
        raise OptionError(
            "Matched sets give no absolute risks to plot. validate() has their calibration slope."
        )
    predictions = predict_unseen(source, data, time, at_a_time=True)
    return prognosis.plot_calibration(
        _group_means(predictions),
        _smooth_curve(predictions),
        predictions.means,
        predictions.what,
        predictions.origin,
        ax,
    )
