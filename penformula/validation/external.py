"""External validation: the metrics of fits on another cohort, without any refitting."""

from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask
from ..errors import FitError, OptionError, listing
from ..families.base import Predicted
from ..families.outcome import Outcome
from ..results.predictor import Predictor
from ..results.without_rows import FitWithoutRows
from ..solver.losses.evaluate import mean_loss
from .cohort import Cohort, by_person, read_cohort
from .foreign import check_family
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
    loss = outcome.family.scoring_loss(outcome)
    before, after = (outcome.total * mean_loss(loss, eta) for eta in (cohort.etas[0], further))
    if loss_diverges(before, after, outcome):
        names = listing(spec.layout.term_names(predictor.runaway.terms))
        raise FitError(
            f"{names} separates the training rows, so the fit rules out an outcome that this "
            "cohort has. Merge its rare levels, or validate refit(), which has a weak ridge."
        )


def _scores(fitted: FitWithoutRows, outcome: Outcome, eta: Floats) -> Metrics:
    """Return the family's own metrics, on the rows in use."""
    loss = outcome.total * mean_loss(outcome.loss, eta)
    scores = outcome.family.score(outcome, Predicted(eta, outcome.rows, loss, fitted.cutoff))
    scores.pop("cvl", None)  # the CVL is defined only for folds of the training rows
    return scores


def cohort_scores(fitted: FitWithoutRows, data: Any) -> Metrics:
    """Return the family's own metrics on the cohort in `data`, without any intervals."""
    cohort = read_cohort(fitted.predictor, data)
    return _scores(fitted, cohort.outcome, cohort.etas[0])


def _risks(predictor: Predictor, cohort: Cohort, times: Any) -> Risks:
    """Return the risks of the cohort's rows by the user's `times`, if there are any."""
    if times is not None:
        cohort.require_observed_risks()
    checked = check_times(times, cohort.outcome, predictor)
    return Risks.of(predictor, cohort.etas, cohort.outcome, checked)


def _rows_used(cohort: Cohort) -> str:
    used = f"{len(cohort.rows):,} of {len(cohort.kept):,} rows"
    return f"{used}, {cohort.imputed.sum():,} imputed" if cohort.imputed.any() else used


def validate_on(fitted: FitWithoutRows, data: Any, times: Any, seed: int) -> pd.DataFrame:
    """Return the fit's metrics on the cohort in `data`, with 95% jackknife intervals."""
    given = read_cohort(fitted.predictor, data)
    _check_runaway(fitted.predictor, given)
    (cohort,) = by_person([given])
    outcome = cohort.outcome
    eta = cohort.etas[0]
    risks = _risks(fitted.predictor, cohort, times)

    def metrics(rows: Mask) -> Metrics:
        own = outcome.take(rows)
        scores = _scores(fitted, own, eta) | calibration(own, eta, rows)
        return scores | accuracy_at_times(own, risks, rows)

    estimate = pd.Series(metrics(outcome.rows))
    margin = jackknife(lambda rows: np.array([*metrics(rows).values()]), outcome, seed).margins
    table = pd.DataFrame({"estimate": estimate}).join(interval(estimate, margin, outcome))
    return table.rename_axis(columns=_rows_used(given))


def _common_cohorts(fits: dict[str, FitWithoutRows], data: Any) -> list[Cohort]:
    """Return each fit's cohort of the rows that all can use. Their outcomes must be the same."""
    predictors = [fitted.predictor for fitted in fits.values()]
    cohorts = [read_cohort(predictor, data) for predictor in predictors]
    common = np.all([cohort.kept for cohort in cohorts], axis=0)
    cohorts = [
        cohort if np.array_equal(cohort.kept, common) else read_cohort(predictor, data, common)
        for predictor, cohort in zip(predictors, cohorts)
    ]
    first = cohorts[0].outcome
    for name, predictor, cohort in zip(fits, predictors, cohorts):
        _check_runaway(predictor, cohort)
        own = cohort.outcome
        if not (own.family.has_follow_up and first.family.has_follow_up):
            check_family(first.family, name, own.family.name)
        ours, theirs = (each.family.response_columns(each) for each in (first, own))
        if not (np.array_equal(ours, theirs) and np.array_equal(first.censored, own.censored)):
            raise OptionError(f"{name} has another response, or other censoring codes.")
    return cohorts


def compare_on(fits: dict[str, FitWithoutRows], data: Any, times: Any, seed: int) -> pd.DataFrame:
    """Return several fits' metrics on one cohort, and their differences from the first fit's.

    All fits are scored by the first one's family, weights, clusters and strata, so that the
    differences are paired.
    """
    given = _common_cohorts(fits, data)
    cohorts = by_person(given)
    outcome = cohorts[0].outcome
    each = [
        (fitted, cohort.etas[0], _risks(fitted.predictor, cohort, times))
        for fitted, cohort in zip(fits.values(), cohorts)
    ]

    def metrics(rows: Mask) -> pd.DataFrame:
        own = outcome.take(rows)
        scores = [
            _scores(f, own, eta) | accuracy_at_times(own, risks, rows) for f, eta, risks in each
        ]
        return pd.DataFrame(scores, list(fits))

    def differences(rows: Mask) -> Floats:
        values = metrics(rows).to_numpy()
        return (values[1:] - values[0]).ravel()

    table = metrics(outcome.rows)
    difference = table.iloc[1:] - table.iloc[0]
    errors = jackknife(differences, outcome, seed)
    se = pd.DataFrame(errors.errors.reshape(difference.shape), difference.index, difference.columns)
    margin = errors.margins.reshape(difference.shape)
    parts = {
        "diff": difference,
        "diff_se": se,
        "diff_lower": difference - margin,
        "diff_upper": difference + margin,
    }
    columns = {f"{name}_{kind}": part[name] for name in table for kind, part in parts.items()}
    imputed = np.any([cohort.imputed for cohort in given], axis=0)
    return table.assign(**columns).rename_axis(
        columns=_rows_used(given[0]._replace(imputed=imputed))
    )
