"""Honest validation: the whole procedure is run again in each training fold."""

from typing import Any

import pandas as pd

from ..arrays import Array
from ..errors import FitError, check_count
from ..families.ranking import held_out_metrics
from ..fitting.estimate import Procedure
from ..fitting.folds import check_folds, generator, make_folds
from ..fitting.parallel import resample, successes
from ..formula.design import Design
from ..results.fit import Fitted


def _score_fold(
    shared: tuple[Design, Procedure, list[Array]], job: tuple[int, int]
) -> dict[str, float]:
    (design, procedure, splits), (repeat, fold) = shared, job
    metrics = held_out_metrics(design, procedure, splits[repeat] == fold)
    if "cvl" in metrics:  # so that its mean over the folds is the cvl of all rows
        metrics["cvl"] *= splits[repeat].max() + 1
    return metrics


def draw_splits(fit: Fitted, folds: Any, repeats: int, seed: int) -> list[Array]:
    check_count("repeats", repeats, 1)
    spec, random = check_folds(folds, fit._built.sample), generator(seed)
    return [
        make_folds(fit._design, spec, random)
        for _ in range(repeats if isinstance(spec, int) else 1)
    ]


def score_folds(
    design: Design, procedure: Procedure, splits: list[Array]
) -> list[dict[str, float] | FitError]:
    jobs = [
        (repeat, fold) for repeat, labels in enumerate(splits) for fold in range(labels.max() + 1)
    ]
    return resample(_score_fold, (design, procedure, splits), jobs, "validation")


def validate(fit: Fitted, folds: Any, repeats: int, seed: int) -> pd.DataFrame:
    results = score_folds(fit._design, fit._procedure, draw_splits(fit, folds, repeats, seed))
    scored, _ = successes(results, "folds")
    scores = pd.DataFrame(scored)
    columns = {
        "mean": scores.mean(),
        "sd": scores.std(),
        "folds": scores.count(),
        "failed": len(results) - scores.count(),
    }
    return pd.DataFrame(columns)
