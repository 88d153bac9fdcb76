"""Cross-validation of a whole procedure, which is run again, tuning included, for each fold.

A *split* is an array that assigns each row to a fold. Each repeat of a validation has its own.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Indices, Mask
from ..design.completion import resampled
from ..design.design import Coefficients, Design
from ..errors import FitError, listing
from ..families.base import Predicted
from ..families.incidence import CauseHazards, one_minus_risk
from ..fitting.causes import fit_causes
from ..fitting.estimate import Procedure
from ..fitting.likelihood.covariance import critical_value
from ..fitting.penalized.crossval import held_out_loss
from ..fitting.reruns import for_resamples
from ..fitting.resampling.folds import check_folds, make_folds
from ..fitting.resampling.parallel import resample, successes
from ..results.fit import Fit
from .metrics import (
    Metrics,
    Risks,
    accuracy_at_times,
    calibration,
    check_times,
    interval,
    loss_diverges,
)

_PLOT_FOLDS = 5  # the number of folds behind the plots of held-out predictions
_ROWS_SCORED = 5_000  # by default, repeats continue until they have held out this many rows in all
_MOST_REPEATS = 20
_MOST_WIDE_REPEATS = 5  # replaces _MOST_REPEATS if there are more columns than rows, to save time


def _predict_held_out(
    design: Design, procedure: Procedure, test: Mask, times: Floats | None = None
) -> tuple[Predicted, Risks]:
    """Run the procedure without the `test` rows, and return its predictions for all rows.

    The risks are those by any `times`. A FitError is raised if the held-out deviance is infinite.
    """
    training = resampled(design, ~test)
    design = replace(training, outcome=design.outcome)  # all rows, as the training rows impute them
    procedure = for_resamples(procedure)
    estimate = procedure(training)
    coefficients = estimate.coefficients
    eta = design.eta(coefficients)
    loss = float(held_out_loss(design, training, Coefficients.of(coefficients))[0])
    if not (np.isfinite(loss) and np.isfinite(eta[test]).all()):
        raise FitError("The held-out deviance is not finite: a prediction overflows.")
    if estimate.runaway:
        further = Coefficients.of(coefficients + estimate.runaway.drift)
        if loss_diverges(loss, float(held_out_loss(design, training, further)[0]), design.outcome):
            names = listing(design.layout.term_names(estimate.runaway.terms))
            raise FitError(
                f"The held-out deviance is infinite: {names} separates the training rows, so the "
                "fit rules out an outcome that a held-out row has."
            )
    predicted = Predicted(eta, test, loss, design.outcome.family.cutoff(training.outcome, eta))
    if times is None or not len(times):
        return predicted, Risks.none(len(eta))
    return predicted, _risks(training, procedure, eta, times)


def _risks(training: Design, procedure: Procedure, eta: Floats, times: Floats) -> Risks:
    """Return all rows' risks, with baselines and any competing causes from the training rows."""
    outcome = training.outcome
    baseline = outcome.family.baseline(outcome, eta)
    assert baseline is not None
    etas = [eta]
    hazards = None
    if outcome.competing is not None and not outcome.family.is_subdistribution:
        causes = fit_causes(training, procedure)
        etas += [design.eta(estimate.coefficients) for design, estimate in causes]
        events = [outcome.y, *(design.outcome.y for design, _ in causes)]
        hazards = CauseHazards.of(outcome, events, [own[None] for own in etas])
    survival = one_minus_risk(baseline, hazards, np.array(etas), outcome.strata, times)
    return Risks(times, 1 - survival)


def held_out_metrics(design: Design, procedure: Procedure, test: Mask) -> Metrics:
    """Return the family's metrics on the `test` rows, for the procedure's fit to the other rows."""
    held_out, _ = _predict_held_out(design, procedure, test)
    return design.outcome.family.score(design.outcome, held_out)


class _Validation(NamedTuple):
    """The inputs that all folds of a cross-validation share."""

    design: Design
    procedure: Procedure
    splits: list[Indices]
    times: Floats  # the times by which risks are predicted
    calibrates: bool = False  # whether to compute the calibration's slope and intercept


def _score_fold(validation: _Validation, job: tuple[int, int]) -> Metrics:
    """Return the held-out metrics of one fold. `job` is the pair (repeat, fold)."""
    design, procedure, splits, times, calibrates = validation
    repeat, fold = job
    outcome = design.outcome
    held_out, risks = _predict_held_out(design, procedure, splits[repeat] == fold, times)
    metrics = outcome.family.score(outcome, held_out)
    if "cvl" in metrics:  # the CVL is a sum over folds, but the table reports means
        metrics["cvl"] *= splits[repeat].max() + 1
    if calibrates:
        metrics |= calibration(outcome, held_out.eta, held_out.test)
    return metrics | accuracy_at_times(outcome, risks, held_out.test)


def draw_splits(fit: Fit, folds: Any, repeats: int, seed: int) -> list[Indices]:
    """Return `repeats` splits of `fit.by_person`, or a single split if the folds are not random."""
    spec = check_folds(folds, fit.training)
    if fit.people and isinstance(spec, np.ndarray):
        spec = spec[fit.people.rows]
    random = np.random.default_rng(seed)
    count = repeats if isinstance(spec, int) else 1
    return [make_folds(fit.by_person, spec, random) for _ in range(count)]


def score_folds(
    design: Design, procedure: Procedure, splits: list[Indices], times: Floats, calibrates: bool
) -> list[Metrics | FitError]:
    """Return the metrics of every fold of every split, or the FitError of a fold that failed.

    The metrics are the family's own, those at any `times`, and calibration if it `calibrates`.
    """
    jobs = [(k, fold) for k, labels in enumerate(splits) for fold in range(labels.max() + 1)]
    return resample(
        _score_fold, _Validation(design, procedure, splits, times, calibrates), jobs, "validation"
    )


def _default_repeats(design: Design) -> int:
    """Return the number of repeats, which is larger the fewer the rows."""
    rows = design.outcome.n_copies
    most = _MOST_REPEATS if design.layout.size <= rows else _MOST_WIDE_REPEATS
    return min(math.ceil(_ROWS_SCORED / rows), most)


def validate(fit: Fit, folds: Any, repeats: int | None, seed: int, times: Any) -> pd.DataFrame:
    """Return the table of `validate()`: each metric's mean over the folds, with its interval.

    With K folds, the standard error is sd / sqrt(K - 1), which is Nadeau and Bengio's (2003) for
    many repeats. It allows for the overlap of the folds' training rows.
    """
    checked = check_times(times, fit.design.outcome, fit.predictor)
    splits = draw_splits(fit, folds, repeats or _default_repeats(fit.by_person), seed)
    results = score_folds(fit.by_person, fit.procedure, splits, checked, calibrates=True)
    scores = pd.DataFrame(successes(results, "folds")[0])
    table = pd.DataFrame({"mean": scores.mean(), "sd": scores.std(), "folds": scores.count()})
    table["failed"] = len(results) - table["folds"]
    slopes = scores["calibration_slope"].dropna()
    if len(splits) > 1 and len(slopes):
        # A fold whose fit is shrunken almost to nothing has a huge slope, which biases the mean.
        table.loc["calibration_slope", "mean"] = _trimmed_mean(slopes.to_numpy())
    per_repeat = table["folds"] / len(splits)
    table["se"] = table["sd"] / np.sqrt((per_repeat - 1).where(per_repeat > 1))
    margin = critical_value(0.05, table["folds"].to_numpy() - 1.0) * table["se"]
    return table.join(interval(table["mean"], margin))


def _trimmed_mean(values: Floats) -> float:
    """Return the mean of the middle half of the values."""
    cut = len(values) // 4
    return float(np.sort(values)[cut : len(values) - cut].mean())


class Scored(NamedTuple):
    """One fit's predictions for all rows, with a mask `test` of the rows that it did not see."""

    test: Mask
    eta: Floats
    risks: Risks


def _predict_fold(validation: _Validation, fold: int) -> Scored:
    design, procedure, (labels,), times, _ = validation
    held_out, risks = _predict_held_out(design, procedure, labels == fold, times)
    return Scored(held_out.test, held_out.eta, risks)


def held_out_predictions(fit: Fit, times: Floats) -> list[Scored]:
    """Return, for each fold, the predictions of the procedure's fit without that fold."""
    splits = draw_splits(fit, _PLOT_FOLDS, 1, seed=0)
    validation = _Validation(fit.by_person, fit.procedure, splits, times)
    results = resample(_predict_fold, validation, range(splits[0].max() + 1), "validation")
    scored, failures = successes(results, "folds")
    if failures:
        raise FitError(f"A fold has no fit, so its rows have no predictions. {failures[0]}")
    return scored
