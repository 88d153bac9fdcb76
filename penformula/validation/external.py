"""External validation: a fit's metrics on another cohort, without any refitting."""

from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask
from ..errors import FitError, listing
from ..families.base import Predicted
from ..fitting.likelihood.covariance import critical_value
from ..results.predictor import Predictor
from ..results.without_rows import FitWithoutRows
from ..solver.losses.evaluate import mean_loss
from .cohort import Cohort, read_cohort
from .jackknife import jackknife
from .metrics import (
    Metrics,
    Risks,
    accuracy_at_times,
    calibration,
    check_times,
    interval,
    loss_diverges,
)


def _check_runaway(predictor: Predictor, cohort: Cohort) -> None:
    """Refuse a cohort in which someone has an outcome that a separated fit rules out."""
    if predictor.runaway is None:
        return
    spec = predictor.spec
    outcome = cohort.outcome
    further = spec.linear_predictor(predictor.coefficients + predictor.runaway.drift, cohort.rows)
    before, after = (
        outcome.total * mean_loss(outcome.loss, eta) for eta in (cohort.etas[0], further)
    )
    if loss_diverges(before, after, outcome):
        names = listing(spec.layout.term_names(predictor.runaway.terms))
        raise FitError(
            f"{names} separates the training rows, so the fit rules out an outcome that this "
            "cohort has. Merge its rare levels, or validate refit(), which has a weak ridge."
        )


def validate_on(fitted: FitWithoutRows, data: Any, times: Any, seed: int) -> pd.DataFrame:
    """Return the fit's metrics on the cohort in `data`, with 95% jackknife intervals."""
    cohort = read_cohort(fitted.predictor, data)
    _check_runaway(fitted.predictor, cohort)
    outcome, etas = cohort.by_person()
    eta = etas[0]
    if times is not None:
        cohort.require_observed_risks()
    risks = Risks.of(fitted.predictor, etas, outcome, check_times(times, outcome, fitted.predictor))

    def metrics(rows: Mask) -> Metrics:
        own = outcome.take(rows)
        loss = own.total * mean_loss(own.loss, eta)
        scores = outcome.family.score(own, Predicted(eta, rows, loss, fitted.cutoff))
        scores.pop("cvl", None)  # the CVL is defined only for folds of the training rows
        return scores | calibration(own, eta, rows) | accuracy_at_times(own, risks, rows)

    def values(rows: Mask) -> Floats:
        return np.array(list(metrics(rows).values()))

    estimate = pd.Series(metrics(outcome.rows))
    errors, df = jackknife(values, outcome, seed)
    margin = critical_value(0.05, np.array(float(df))) * errors
    table = pd.DataFrame({"estimate": estimate}).join(interval(estimate, margin))
    used = f"{len(cohort.rows):,} of {len(cohort.kept):,} rows"
    if cohort.imputed.any():
        used += f", {cohort.imputed.sum():,} imputed"
    return table.rename_axis(columns=used)
