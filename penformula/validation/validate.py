"""Honest validation: the whole procedure is run again in each training fold."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Indices, Mask
from ..errors import FitError
from ..families.base import Predicted
from ..fitting.crossval import held_out_loss
from ..fitting.estimate import Procedure
from ..fitting.folds import check_folds, make_folds
from ..fitting.parallel import resample, successes
from ..formula.design import Coefficients, Design
from ..results.fit import Fit

Metrics = dict[str, float]


def held_out_metrics(design: Design, procedure: Procedure, test: Mask) -> Metrics:
    """Run the procedure without the rows marked in `test`, and score it on them."""
    coefficients = procedure(design.take(~test)).coefficients
    eta = design.eta(coefficients)
    loss = float(held_out_loss(design, test, Coefficients.of(coefficients))[0])
    if not (np.isfinite(loss) and np.isfinite(eta[test]).all()):
        raise FitError("The held-out deviance is not finite: a prediction overflows.")
    outcome = design.outcome
    cutoff = outcome.family.cutoff(outcome.take(~test), eta)
    return outcome.family.score(outcome, Predicted(eta, test, loss, cutoff))


class _Validation(NamedTuple):
    design: Design
    procedure: Procedure
    splits: list[Indices]


def _score_fold(validation: _Validation, job: tuple[int, int]) -> Metrics:
    repeat, fold = job
    labels = validation.splits[repeat]
    metrics = held_out_metrics(validation.design, validation.procedure, labels == fold)
    if "cvl" in metrics:  # so that its mean over the folds is the cvl of all rows
        metrics["cvl"] *= labels.max() + 1
    return metrics


def draw_splits(fit: Fit, folds: Any, repeats: int, seed: int) -> list[Indices]:
    """Folds that are not drawn at random are not repeated."""
    spec = check_folds(folds, fit.training)
    random = np.random.default_rng(seed)
    count = repeats if isinstance(spec, int) else 1
    return [make_folds(fit.design, spec, random) for _ in range(count)]


def score_folds(
    design: Design, procedure: Procedure, splits: list[Indices]
) -> list[Metrics | FitError]:
    jobs = [(k, fold) for k, labels in enumerate(splits) for fold in range(labels.max() + 1)]
    return resample(_score_fold, _Validation(design, procedure, splits), jobs, "validation")


def validate(fit: Fit, folds: Any, repeats: int, seed: int) -> pd.DataFrame:
    results = score_folds(fit.design, fit.procedure, draw_splits(fit, folds, repeats, seed))
    scored, _ = successes(results, "folds")
    scores = pd.DataFrame(scored)
    columns = {
        "mean": scores.mean(),
        "sd": scores.std(),
        "folds": scores.count(),
        "failed": len(results) - scores.count(),
    }
    return pd.DataFrame(columns)
