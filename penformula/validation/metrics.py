"""Calibration, and the accuracy of survival predictions at given times."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Indices, Mask
from ..errors import OptionError, listing
from ..families.kaplan_meier import StepCurve, uncensored
from ..families.outcome import Outcome
from ..families.ranking import auc, ratio
from ..fitting.likelihood.regression import regress
from ..results.predictor import Predictor, read_times

Metrics = dict[str, float]

# Prefixes of the metrics that cannot exceed 1, and of the metrics that can be negative.
_SHARES = ("accuracy", "auc", "brier", "concordance", "sensitivity", "specificity")
_SIGNED = ("bias", "calibration", "cvl")


def interval(estimate: pd.Series, margin: pd.Series | Floats, outcome: Outcome) -> pd.DataFrame:
    """Return the `lower` and `upper` limits of metrics, within their ranges.

    The interval of a ratio of observed to expected risk is symmetric on the log scale.
    """
    names = estimate.index.str
    lower = np.maximum(estimate - margin, np.where(names.startswith(_SIGNED), -np.inf, 0.0))
    highest = np.where(names.startswith(_SHARES), 1.0, np.inf)
    if outcome.family.classes:
        highest[estimate.index == "brier"] = 2.0  # a sum over the classes
        # A perfect score has no spread. Its exact lower limit also bounds that of any other score.
        independent = outcome.n_copies if outcome.clusters is None else outcome.n_independent
        perfect = 0.025 ** (1 / independent)
        lower = lower.mask(estimate.index == "accuracy", lower.clip(upper=perfect))
    upper = np.minimum(estimate + margin, highest)
    is_ratio = names.startswith("observed_expected")
    factor = np.exp((margin / estimate).where(is_ratio))
    limits = {
        "lower": lower.mask(is_ratio, estimate / factor),
        "upper": upper.mask(is_ratio, estimate * factor),
    }
    return pd.DataFrame(limits)


def _slope_of_classes(outcome: Outcome, eta: Floats, test: Mask) -> float:
    """Return the one factor on all of eta that fits the `test` rows best, with new intercepts.

    The classes that these rows lack are left out.
    """
    rows = np.flatnonzero(test)
    own = outcome.subset(rows)
    present = np.bincount(own.y.astype(int), minlength=len(outcome.family.classes)) > 0
    if present.sum() < 2:
        return np.nan
    own = own.in_groups_of_classes(np.cumsum(present) - 1)
    family = own.family
    predictor = (eta[:1] if family.thresholds else eta[present])[:, rows] - own.offset
    centre = predictor @ own.share
    predictor -= centre[:, None]
    sd = np.sqrt(np.mean(predictor**2 @ own.share))
    if not sd > 1e-12 * np.abs(centre).max():
        return np.nan
    intercepts = np.eye(family.thresholds) if family.thresholds else family.mixing.T
    start = own.offset + family.null_intercept(own)[0]
    columns = np.empty((1 + len(intercepts), *start.shape))
    columns[0] = predictor / sd
    columns[1:] = intercepts[:, :, None]
    return float(regress(own, columns, start)[0] / sd)


def calibration(outcome: Outcome, eta: Floats, test: Mask) -> Metrics:
    """Return the calibration slope of the `test` rows, and their intercept at a slope of 1.

    Both come from regressing the outcome on the linear predictor `eta`, in the model's own family.
    A Cox model has no intercept. The slope is NaN if `eta` is constant, apart from the offset. A
    logistic model also gets its observed over its expected risk. A response with classes has only a
    slope.
    """
    if outcome.family.classes:
        return {"calibration_slope": _slope_of_classes(outcome, eta, test)}
    own = outcome.take(test)
    family = outcome.family
    ones = np.ones((int(family.has_intercept), len(eta)))
    predictor = np.where(test, eta - outcome.offset, 0.0)
    centre = own.share @ predictor
    sd = np.sqrt(own.share @ (predictor - centre) ** 2)
    metrics = {"calibration_slope": np.nan}
    if sd > 1e-12 * abs(centre):
        # Start from the null model, which may be far nearer than a poor fit.
        intercept = family.null_intercept(own)[0] if family.varies(own) else 0.0
        columns = np.vstack([(predictor - centre) / sd, ones])
        metrics["calibration_slope"] = regress(own, columns, outcome.offset + intercept)[0] / sd
    if family.has_intercept:
        metrics["calibration_intercept"] = regress(own, ones, outcome.offset + predictor)[0]
    if family.has_intercept and family.has_classes:
        expected = float(own.share[test] @ family.mean(eta[test]))
        metrics["observed_expected"] = ratio(own.average, expected)
    return metrics


def loss_diverges(loss: float, further: float, outcome: Outcome) -> bool:
    """Return whether a total loss grows without bound as a separated fit's coefficients diverge.

    `loss` is at the fit's coefficients, and `further` is one `Runaway.drift` beyond them. That step
    adds about a row's weight to the loss, for each row whose outcome the limit rules out.
    """
    return further - loss > 0.05 * outcome.weights[outcome.rows].min()


def _check_strata(predictor: Predictor, strata: Indices, time: float) -> None:
    """Refuse a time that is past the training rows' follow-up in any of these strata."""
    assert predictor.baseline is not None
    spec = predictor.spec
    short = strata[predictor.baseline.is_past_follow_up(time)[strata]]
    if not len(short):
        return
    where = ""
    if spec.strata:
        levels = spec.encoder.levels[spec.strata]
        where = f" in {str(spec.strata)!r} = {listing(levels[s] for s in short)}"
    raise OptionError(
        f"The fit has no risk by time {time:g}: the training rows' follow-up{where} ends by "
        f"{predictor.baseline.follow_up[short].min():g}. Give a time up to that, in their unit."
    )


def check_times(times: Any, outcome: Outcome, predictor: Predictor) -> Floats:
    """Return the user's `times` as an array of numbers, which is empty for None.

    Each time must lie within the follow-up of both `outcome` and the training rows, and must not
    precede the first event in the training rows.
    """
    if times is None:
        return np.empty(0)
    if predictor.baseline is None:
        raise OptionError("times is for Cox models.")
    if outcome.follow_up.start is not None:
        raise OptionError(
            "With Surv(start, stop, event), a row is not a patient followed from time 0, so it has "
            "no risk by a given time."
        )
    if predictor.spec.status:
        predictor.spec.status.require_clear()
    values = read_times(times)
    last = outcome.follow_up.stop.max()
    if not ((values > 0) & (values <= last)).all():
        raise OptionError(f"times must be above 0, and not past the end of follow-up at {last:g}.")
    strata = np.unique(outcome.strata)
    for time in values:
        _check_strata(predictor, strata, time)
        if np.isneginf(predictor.baseline.log_cumulative_at(np.array([time]), strata)).all():
            raise OptionError(
                f"Every predicted risk by time {time:g} is 0, since no training row has an event "
                f"so early; their follow-up runs to {predictor.baseline.follow_up.max():g}. Give "
                "times, and another cohort's follow-up, in the same unit as theirs."
            )
    return values


class Risks(NamedTuple):
    """Each row's predicted probability of the event by each of some times."""

    times: Floats
    values: Floats  # times by rows

    @classmethod
    def none(cls, rows: int) -> Risks:
        return cls(np.empty(0), np.empty((0, rows)))

    @classmethod
    def of(cls, predictor: Predictor, etas: Floats, outcome: Outcome, times: Floats) -> Risks:
        """Return the risks of the outcome's rows, whose `linear_predictors` are `etas`."""
        if not len(times):
            return cls.none(len(outcome.y))
        return cls(times, 1 - predictor.survival(etas, outcome.strata, times))


def _follow_up_closes(outcome: Outcome, time: float) -> bool:
    """Return whether more rows, by weight, are censored exactly at `time` than followed past it.

    The rows censored at `time` then count as free of the event. R's riskRegression counts only the
    rows that are followed for longer.
    """
    stop = outcome.follow_up.stop
    censored = (stop == time) & outcome.censored
    return bool(outcome.weights @ censored > outcome.weights @ (stop > time))


def outcome_by(outcome: Outcome, time: float, curve: StepCurve) -> tuple[Mask, Floats]:
    """Return which rows have had the event by `time`, and their inverse-probability weights.

    A row whose outcome is known is weighted by the inverse of its probability of remaining
    uncensored, which `curve` gives, times its own weight. A row with a competing event is known not
    to have the event. A row that is censored earlier has weight 0.
    """
    stop = outcome.follow_up.stop
    ended = (stop <= time) & ~outcome.censored
    closes = _follow_up_closes(outcome, time)
    chance = np.where(ended, curve.at(stop, "left"), curve.at(time, "left" if closes else "right"))
    known = outcome.rows & (ended | (stop >= time if closes else stop > time))
    weights = np.divide(outcome.weights, chance, out=np.zeros(len(stop)), where=known)
    return ended & (outcome.y > 0), weights


def names_at(time: float) -> list[str]:
    """Return the names of the metrics of `accuracy_at_times` at one time."""
    return [f"{name}({time:.10g})" for name in ("brier", "auc", "observed_expected")]


def accuracy_at_times(outcome: Outcome, risks: Risks, test: Mask) -> Metrics:
    """Return the Brier score, the AUC and observed over expected risk of the `test` rows.

    There is one of each for each time in `risks`. The censoring is estimated from all rows of
    `outcome` (Gerds and Schumacher 2006; Blanche, Dartigues and Jacqmin-Gadda 2013).
    """
    if not len(risks.times):
        return {}
    metrics: Metrics = {}
    curve = uncensored(outcome, outcome.weights)
    weights = outcome.weights[test]
    for time, risk in zip(risks.times, risks.values[:, test]):
        cases, inverse_weights = outcome_by(outcome, time, curve)
        case = cases[test].astype(float)
        inverse = inverse_weights[test]
        brier = ratio(inverse @ (case - risk) ** 2, weights.sum())
        area = np.nan if np.isnan(risk).any() else auc(risk, case, inverse)
        observed_expected = ratio(inverse @ case, weights @ risk)
        metrics.update(zip(names_at(time), (brier, area, observed_expected)))
    return metrics
