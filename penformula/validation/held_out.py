"""Cross-validation of a whole procedure, which is run again, tuning included, for each fold.

A *split* is an array that assigns each row to a fold. Each repeat of a validation has its own.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats, Indices, Mask
from ..design.completion import resampled
from ..design.design import Coefficients, Design
from ..errors import FitError, listing
from ..families.base import Predicted
from ..families.incidence import CauseHazards, one_minus_risk
from ..families.outcome import Outcome
from ..fitting.causes import fit_causes
from ..fitting.estimate import Procedure
from ..fitting.penalized.crossval import held_out_loss
from ..fitting.reruns import for_resamples
from ..fitting.resampling.folds import check_folds, make_folds
from ..fitting.resampling.parallel import resample, successes
from ..results.fit import Fit
from .metrics import (
    Metrics,
    Risks,
    accuracy_at_times,
    loss_diverges,
)

_PLOT_FOLDS = 5  # the number of folds behind the plots of held-out predictions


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
    if not (np.isfinite(loss) and np.isfinite(eta[..., test]).all()):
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
        return predicted, Risks.none(len(test))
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


class Validation(NamedTuple):
    """The inputs that all folds of a cross-validation share."""

    design: Design
    procedure: Procedure
    splits: list[Indices]
    times: Floats  # the times by which risks are predicted

    @property
    def jobs(self) -> list[tuple[int, int]]:
        """The pair (repeat, fold) for every fold of every split."""
        return [
            (k, fold) for k, labels in enumerate(self.splits) for fold in range(labels.max() + 1)
        ]

    def predict(self, job: tuple[int, int]) -> tuple[Predicted, Risks]:
        """Return the predictions of the procedure's fit without one of the `jobs`' folds."""
        repeat, fold = job
        return _predict_held_out(
            self.design, self.procedure, self.splits[repeat] == fold, self.times
        )

    def score(self, outcome: Outcome, held_out: Predicted) -> Metrics:
        """Return the family's own metrics for a fold."""
        metrics = outcome.family.score(outcome, held_out)
        if "cvl" in metrics:  # the CVL is a sum over folds, but tables report means
            metrics["cvl"] *= self.splits[0].max() + 1
        return metrics


def draw_splits(fit: Fit, folds: Any, repeats: int, seed: int) -> list[Indices]:
    """Return `repeats` splits of `fit.by_person`, or a single split if the folds are not random."""
    spec = check_folds(folds, fit.training)
    if fit.people and isinstance(spec, np.ndarray):
        spec = spec[fit.people.rows]
    random = np.random.default_rng(seed)
    count = repeats if isinstance(spec, int) else 1
    return [make_folds(fit.by_person, spec, random) for _ in range(count)]


def _score_fold(validation: Validation, job: tuple[int, int]) -> Metrics:
    outcome = validation.design.outcome
    held_out, risks = validation.predict(job)
    return validation.score(outcome, held_out) | accuracy_at_times(outcome, risks, held_out.test)


def score_folds(validation: Validation) -> list[Metrics | FitError]:
    """Return the metrics of every fold of every split, or the FitError of a fold that failed."""
    return resample(_score_fold, validation, validation.jobs, "validation")


class Scored(NamedTuple):
    """One fit's predictions for all rows, with a mask `test` of the rows that it did not see."""

    test: Mask
    eta: Floats
    risks: Risks


def _predict_fold(validation: Validation, job: tuple[int, int]) -> Scored:
    held_out, risks = validation.predict(job)
    return Scored(held_out.test, held_out.eta, risks)


def held_out_predictions(fit: Fit, times: Floats) -> list[Scored]:
    """Return, for each fold, the predictions of the procedure's fit without that fold."""
    splits = draw_splits(fit, _PLOT_FOLDS, 1, seed=0)
    validation = Validation(fit.by_person, fit.procedure, splits, times)
    results = resample(_predict_fold, validation, validation.jobs, "validation")
    scored, failures = successes(results, "folds")
    if failures:
        raise FitError(f"A fold has no fit, so its rows have no predictions. {failures[0]}")
    return scored
