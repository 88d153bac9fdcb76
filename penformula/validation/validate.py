"""The table of `validate()` without a cohort: each held-out metric, with its uncertainty."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..design.design import Design
from ..families.base import Predicted
from ..families.outcome import Outcome
from ..fitting.likelihood.covariance import critical_value
from ..fitting.resampling.parallel import resample, successes
from ..results.fit import Fit
from ..solver.losses.evaluate import mean_loss
from .held_out import Validation, draw_splits
from .metrics import Metrics, Risks, accuracy_at_times, calibration, check_times, interval

_ROWS_SCORED = 5_000  # by default, repeats continue until they have held out this many rows in all
_MOST_REPEATS = 20
_MOST_KINDS = 10  # more classes than this are reweighted in groups of similar rarity
_MOST_WIDE_REPEATS = 5  # replaces _MOST_REPEATS if there are more columns than rows, to save time


def _default_repeats(design: Design) -> int:
    """Return the number of repeats, which is larger the fewer the rows."""
    rows = design.outcome.n_copies
    most = _MOST_REPEATS if design.layout.n_slopes < rows else _MOST_WIDE_REPEATS
    return min(math.ceil(_ROWS_SCORED / rows), most)


def _with_other_shares(outcome: Outcome) -> list[Outcome]:
    """Return reweighted outcomes that move the share of events, or of each class, by its error.

    Random folds are balanced on those shares, so their spread lacks the shares' sampling error. The
    squared changes in a metric add up to that variance. A share is that of the resampling units
    with any event, or of those whose rarest class is a given one.
    """
    if not outcome.family.has_classes:
        return []
    units = outcome.units
    if outcome.family.classes:
        kinds = outcome.family.fold_kinds(outcome, units)
        kinds = kinds * _MOST_KINDS // max(kinds.max() + 1, _MOST_KINDS)
        members = kinds == np.unique(kinds)[:, None]
        shares = members.mean(axis=1, keepdims=True)
        changes = (members - shares) / np.sqrt(len(kinds) * shares)
    else:
        has_event = np.bincount(units, outcome.y) > 0
        share = has_event.mean()
        if share == 1:
            return []
        changes = (has_event[None] - share) / np.sqrt(len(has_event) * share * (1 - share))
    return [
        replace(outcome, weights=outcome.weights * np.maximum(1 + own[units], 0.1))
        for own in changes
    ]


def _all_metrics(
    validation: Validation, outcome: Outcome, held_out: Predicted, risks: Risks
) -> Metrics:
    """Return a fold's metrics: the family's, its calibration, and those at any times."""
    metrics = validation.score(outcome, held_out)
    metrics |= calibration(outcome, held_out.eta, held_out.test)
    metrics |= accuracy_at_times(outcome, risks, held_out.test)
    if held_out.test.sum() == 1:  # a mean of single rows' ratios is not the ratio of their totals
        metrics |= {name: np.nan for name in metrics if name.startswith("observed_expected")}
    return metrics


def _validate_fold(
    shared: tuple[Validation, list[Outcome]], job: tuple[int, int]
) -> tuple[Metrics, list[Metrics]]:
    """Return a fold's metrics and, in the first repeat, their changes `_with_other_shares`."""
    validation, reweightings = shared
    held_out, risks = validation.predict(job)
    metrics = _all_metrics(validation, validation.design.outcome, held_out, risks)
    repeat, _ = job
    changes = []
    for reweighted in [] if repeat else reweightings:
        test = reweighted.take(held_out.test)
        own = held_out._replace(loss=test.total * mean_loss(test.loss, held_out.eta))
        changed = _all_metrics(validation, reweighted, own, risks)
        # The CVL is a total for these very rows, and is not a loss of the held-out rows alone.
        changes.append({name: changed[name] - metrics[name] for name in metrics if name != "cvl"})
    return metrics, changes


def _interquartile_mean(values: Floats) -> float:
    cut = len(values) // 4
    return float(np.sort(values)[cut : len(values) - cut].mean())


def validate(fit: Fit, folds: Any, repeats: int | None, seed: int, times: Any) -> pd.DataFrame:
    """Return the table of `validate()`: each metric's mean over the folds, with its interval.

    With K folds, the variance of a mean is sd^2 / (K - 1), which is Nadeau and Bengio's (2003) for
    many repeats, plus the squares of its changes `_with_other_shares`.
    """
    design = fit.by_person
    checked = check_times(times, design.outcome, fit.predictor)
    splits = draw_splits(fit, folds, repeats or _default_repeats(design), seed)
    validation = Validation(design, fit.procedure, splits, checked)
    are_balanced = isinstance(folds, Integral)
    shared = (validation, _with_other_shares(design.outcome) if are_balanced else [])
    results = resample(_validate_fold, shared, validation.jobs, "validation")
    by_fold, changes = zip(*successes(results, "folds")[0])
    scores = pd.DataFrame(by_fold)

    table = pd.DataFrame({"mean": scores.mean(), "sd": scores.std(), "folds": scores.count()})
    table["failed"] = len(results) - table["folds"]
    slopes = scores["calibration_slope"].dropna().to_numpy()
    if len(splits) > 1 and len(slopes):
        # A fold whose fit is shrunken almost to nothing has a huge slope, which biases the mean.
        table.loc["calibration_slope", "mean"] = _interquartile_mean(slopes)
    per_repeat = table["folds"] / len(splits)
    within = table["sd"] ** 2 / (per_repeat - 1).where(per_repeat > 1)
    mean_changes = [pd.DataFrame(own).mean() for own in zip(*filter(None, changes))]
    of_shares = (pd.DataFrame(mean_changes, columns=table.index, dtype=float) ** 2).sum()
    table["se"] = np.sqrt(within + of_shares)
    margin = critical_value(0.05, table["folds"].to_numpy() - 1.0) * table["se"]
    return table.join(interval(table["mean"], margin, design.outcome))
