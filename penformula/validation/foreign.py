"""Other libraries' fits on our rows, scored by our definitions."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Indices
from ..errors import OptionError, listing
from ..families import GLM_FAMILIES
from ..families.risk_sets import TIME_DIGITS
from ..inference.export import has_efron_likelihood
from ..results.fit import Fit
from ..results.statistics import Statistics

# statsmodels' models, and the family of each. Its GLM names its own.
_STATSMODELS = {
    "OLS": "gaussian",
    "WLS": "gaussian",
    "Logit": "binomial",
    "Probit": "binomial",
    "Poisson": "poisson",
    "NegativeBinomial": "negbin",
    "PHReg": "cox",
}


class Foreign(NamedTuple):
    name: str
    statistics: Statistics
    df: float  # without the intercept


def response_of(fit: Fit) -> Floats:
    """A column for y, or columns for the time and the event."""
    outcome = fit.design.outcome
    return outcome.family.response_columns(outcome)


def check_family(fit: Fit, name: str, family: str) -> None:
    ours = fit.design.outcome.family.name
    if family != ours:
        raise OptionError(f"Cannot compare a {ours} model with {name}, which is {family}.")


def match_rows(fit: Fit, name: str, response: Floats, labels: Any) -> Indices:
    """Where each of our rows stands in another fit: by label if that serves, else by position."""
    ours = response_of(fit)
    index = fit.index
    theirs = pd.Index([] if labels is None else labels)
    orders = []
    if len(response) == len(ours):
        comparable = theirs.is_unique and index.is_unique and theirs.nlevels == index.nlevels
        if comparable and index.isin(theirs).all():
            orders.append(theirs.get_indexer(index))
        orders.append(np.arange(len(response)))
    # Survival times that are very close have been tied.
    tolerance = TIME_DIGITS if fit.design.outcome.family.has_follow_up else 1e-9
    for order in orders:
        if np.allclose(response[order], ours, rtol=tolerance, atol=1e-12 * np.abs(ours).max()):
            return order
    raise OptionError(
        f"{name} was fitted to other rows or another response ({len(response):,} rows, against "
        f"{len(ours):,} here). Fit both to the same rows, on one unique index."
    )


def _from_statsmodels(fit: Fit, other: Any) -> Foreign:
    model = other.model
    kind = type(model).__name__
    name = f"statsmodels {kind}"
    family = type(model.family).__name__ if kind == "GLM" else kind
    family = _STATSMODELS.get(family, family.lower())
    check_family(fit, name, family)
    params = np.asarray(other.params)[: model.exog.shape[1]]  # without a dispersion at the end
    df = np.linalg.matrix_rank(model.exog[:, params != 0]) if params.any() else 0
    if kind == "PHReg":
        response = np.column_stack([model.endog, model.status])
        eta = model.exog @ params + (0 if model.offset is None else model.offset)
    else:
        response = model.endog[:, None]
        mean = other.fittedvalues if kind == "GLM" else other.predict()
        eta = GLM_FAMILIES[family].link(np.asarray(mean))
        df -= fit.layout.centred
    outcome = fit.design.outcome
    could_be_ours = kind in ("OLS", "WLS") and outcome.offset.any() and len(eta) == outcome.nobs
    if could_be_ours and not np.allclose(model.endog, outcome.y):
        # Least squares takes an offset off the response.
        eta = eta + outcome.offset
        response = response + outcome.offset[:, None]
    order = match_rows(fit, name, response, model.data.row_labels)
    return Foreign(name, Statistics.of(fit.design, eta[order], df), df)


def _lifelines_eta(fit: Fit, other: Any, name: str) -> Floats:
    """Return its predictions for our rows. lifelines keeps no covariates, so they must be ours."""
    exog = pd.DataFrame(fit.design.exog(), columns=fit.layout.names)
    ours = fit.training.columns(fit.training.spec.columns)
    try:
        eta = np.asarray(other.predict_log_partial_hazard(exog.assign(**ours)), float)
    except Exception:  # what lifelines raises for a column that it lacks depends on its formula
        eta = np.full(len(exog), np.nan)
    if not abs(eta.mean()) <= 1e-6 * eta.std() + 1e-12:  # it centres its own training rows
        raise OptionError(
            f"{name} has a penalty, strata, weights or ties that differ from this model's, so it "
            "has to be scored from its covariates. This model must then have the same columns, "
            f"with the same values: {listing(other.params_.index)}."
        )
    return eta


def _has_our_likelihood(fit: Fit, other: Any, rows: pd.DataFrame) -> bool:
    """Has the lifelines fit no penalty, and this model's strata, weights, entry times and ties?"""
    outcome = fit.design.outcome
    start = outcome.follow_up.start
    strata = fit.training.spec.strata
    theirs = [] if other.strata is None else np.atleast_1d(other.strata).tolist()
    return bool(
        not np.any(other.penalizer)
        and set(map(str, theirs)) == set(map(str, strata.parts if strata else []))
        and np.allclose(rows["weight"], outcome.weights)
        and np.allclose(rows["entry"], -np.inf if start is None else start, rtol=TIME_DIGITS)
        and has_efron_likelihood(outcome)
    )


def _from_lifelines(fit: Fit, other: Any) -> Foreign:
    name = "lifelines CoxPHFitter"
    check_family(fit, name, _STATSMODELS["PHReg"])
    if other.baseline_estimation_method != "breslow":
        raise OptionError(f"{name} has a parametric baseline, and so no partial likelihood.")
    columns = {
        "time": other.durations.to_numpy(float),
        "event": other.event_observed.to_numpy(float),
        "weight": other.weights.to_numpy(float),
        "entry": -np.inf if other.entries is None else other.entries.to_numpy(float),
    }
    rows = pd.DataFrame(columns, other.durations.index).sort_index()  # it sorts them by time
    rows = rows.iloc[match_rows(fit, name, rows[["time", "event"]].to_numpy(), rows.index)]
    df = len(other.params_)
    if _has_our_likelihood(fit, other, rows):
        return Foreign(name, Statistics.of_loglike(fit.design, other.log_likelihood_, df), df)
    return Foreign(name, Statistics.of(fit.design, _lifelines_eta(fit, other, name), df), df)


def foreign_fit(fit: Fit, other: Any) -> Foreign:
    if type(other).__name__ == "CoxPHFitter" and hasattr(other, "params_"):
        return _from_lifelines(fit, other)
    if type(getattr(other, "model", None)).__name__ in {"GLM", *_STATSMODELS}:
        return _from_statsmodels(fit, other)
    raise OptionError(
        "compare() takes fitted models: penformula's, lifelines' CoxPHFitter, or statsmodels' "
        f"GLM, {', '.join(_STATSMODELS)}. It was given a {type(other).__name__}."
    )
