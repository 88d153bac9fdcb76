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
_MOST_WIDE_REPEATS = 5  # replaces _MOST_REPEATS if there are more columns than rows, to save time


def _default_repeats(design: Design) -> int:
    """Return the number of repeats, which is larger the fewer the rows."""
    rows = design.outcome.n_copies
    most = _MOST_REPEATS if design.layout.size <= rows else _MOST_WIDE_REPEATS
    return min(math.ceil(_ROWS_SCORED / rows), most)


def _with_more_events(outcome: Outcome) -> Outcome | None:
    """Return the outcome reweighted so that its share of events is one standard error higher.

    Random folds are balanced on the events, so their spread lacks the sampling error of that share.
    The share is that of the resampling units with any event. None means that it does not vary.
    """
    units = outcome.units
    has_event = np.bincount(units, outcome.y) > 0
    share = has_event.mean()
    if not outcome.family.has_classes or share == 1:
        return None
    change = (has_event - share) / np.sqrt(len(has_event) * share * (1 - share))
    return replace(outcome, weights=outcome.weights * np.maximum(1 + change[units], 0.1))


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
    shared: tuple[Validation, Outcome | None], job: tuple[int, int]
) -> tuple[Metrics, Metrics]:
    """Return a fold's metrics and, in the first repeat, their changes `_with_more_events`."""
    validation, reweighted = shared
    held_out, risks = validation.predict(job)
    metrics = _all_metrics(validation, validation.design.outcome, held_out, risks)
    repeat, _ = job
    if reweighted is None or repeat > 0:
        return metrics, {}
    test = reweighted.take(held_out.test)
    held_out = held_out._replace(loss=test.total * mean_loss(test.loss, held_out.eta))
    changed = _all_metrics(validation, reweighted, held_out, risks)
    # The CVL is a total for these very rows, and is not a loss of the held-out rows alone.
    return metrics, {name: changed[name] - metrics[name] for name in metrics if name != "cvl"}


def _interquartile_mean(values: Floats) -> float:
    cut = len(values) // 4
    return float(np.sort(values)[cut : len(values) - cut].mean())


def validate(fit: Fit, folds: Any, repeats: int | None, seed: int, times: Any) -> pd.DataFrame:
    """Return the table of `validate()`: each metric's mean over the folds, with its interval.

    With K folds, the variance of a mean is sd^2 / (K - 1), which is Nadeau and Bengio's (2003) for
    many repeats, plus the square of its change `_with_more_events`.
    """
    design = fit.by_person
    checked = check_times(times, design.outcome, fit.predictor)
    splits = draw_splits(fit, folds, repeats or _default_repeats(design), seed)
    validation = Validation(design, fit.procedure, splits, checked)
    are_balanced = isinstance(folds, Integral)
    shared = (validation, _with_more_events(design.outcome) if are_balanced else None)
    results = resample(_validate_fold, shared, validation.jobs, "validation")
    scores, changes = map(pd.DataFrame, zip(*successes(results, "folds")[0]))

    table = pd.DataFrame({"mean": scores.mean(), "sd": scores.std(), "folds": scores.count()})
    table["failed"] = len(results) - table["folds"]
    slopes = scores["calibration_slope"].dropna().to_numpy()
    if len(splits) > 1 and len(slopes):
        # A fold whose fit is shrunken almost to nothing has a huge slope, which biases the mean.
        table.loc["calibration_slope", "mean"] = _interquartile_mean(slopes)
    per_repeat = table["folds"] / len(splits)
    within = table["sd"] ** 2 / (per_repeat - 1).where(per_repeat > 1)
    table["se"] = np.sqrt(within + changes.reindex(columns=table.index).mean().fillna(0.0) ** 2)
    margin = critical_value(0.05, table["folds"].to_numpy() - 1.0) * table["se"]
    return table.join(interval(table["mean"], margin))
