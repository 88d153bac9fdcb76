"""Fits from statsmodels and lifelines, scored by penformula's definitions for `compare()`."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Indices
from ..errors import OptionError, listing
from ..families import GLM_FAMILIES, Family
from ..families.risk_sets import TIME_DIGITS
from ..inference.export import has_efron_likelihood
from ..results.fit import Fit
from ..results.statistics import Statistics

# The family of each statsmodels model class. A GLM is looked up by the class of its family.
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
    """The in-sample statistics of another library's fit, as penformula defines them."""

    name: str
    statistics: Statistics
    df: float  # the degrees of freedom, without the intercept


def response_of(fit: Fit) -> Floats:
    """Return the response as rows by columns: y alone, or for Cox the time and the event."""
    outcome = fit.design.outcome
    return outcome.family.response_columns(outcome)


def check_family(ours: Family, name: str, family: str) -> None:
    """Raise an error unless `ours` is the `family` of the other fit, which is called `name`."""
    if family != ours.name:
        raise OptionError(f"Cannot compare a {ours.name} model with {name}, which is {family}.")


def match_rows(fit: Fit, name: str, response: Floats, labels: Any) -> Indices:
    """Return the position of each of the fit's rows among the rows of another fit, called `name`.

    `response` and `labels` are the other fit's. Rows are matched by label if possible, and
    otherwise by position. It is an error if neither order makes the two responses agree.
    """
    ours = response_of(fit)
    index = fit.index
    theirs = pd.Index([] if labels is None else labels)
    orders = []
    if len(response) == len(ours):
        comparable = theirs.is_unique and index.is_unique and theirs.nlevels == index.nlevels
        if comparable and index.isin(theirs).all():
            orders.append(theirs.get_indexer(index))
        orders.append(np.arange(len(response)))
    # penformula has tied survival times that are very close, so they may differ slightly.
    tolerance = TIME_DIGITS if fit.design.outcome.family.has_follow_up else 1e-9
    for order in orders:
        if np.allclose(response[order], ours, rtol=tolerance, atol=1e-12 * np.abs(ours).max()):
            return order
    raise OptionError(
        f"{name} was fitted to other rows or another response ({len(response):,} rows, against "
        f"{len(ours):,} here). Fit both to the same rows, on one unique index."
    )


def _from_statsmodels(fit: Fit, other: Any) -> Foreign:
    """Return the statistics of a statsmodels fit, computed from its linear predictor."""
    model = other.model
    kind = type(model).__name__
    name = f"statsmodels {kind}"
    family = type(model.family).__name__ if kind == "GLM" else kind
    family = _STATSMODELS.get(family, family.lower())
    check_family(fit.design.outcome.family, name, family)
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
        # OLS and WLS have no offset, so the user may have subtracted it from the response.
        eta = eta + outcome.offset
        response = response + outcome.offset[:, None]
    order = match_rows(fit, name, response, model.data.row_labels)
    return Foreign(name, Statistics.of(fit.design, eta[order], df), df)


def _lifelines_eta(fit: Fit, other: Any, name: str) -> Floats:
    """Return a lifelines fit's linear predictor for the rows of `fit`.

    lifelines keeps no covariates, so they are taken from `fit`, and must have the same values.
    """
    exog = pd.DataFrame(fit.design.exog(), columns=fit.layout.names)
    ours = fit.training.columns(fit.training.spec.columns)
    try:
        eta = np.asarray(other.predict_log_partial_hazard(exog.assign(**ours)), float)
    except Exception:  # what lifelines raises for a column that it lacks depends on its formula
        eta = np.full(len(exog), np.nan)
    # lifelines centres eta on its training rows, so any other mean reveals different covariates.
    if not abs(eta.mean()) <= 1e-6 * eta.std() + 1e-12:
        raise OptionError(
            f"{name} has a penalty, strata, weights or ties that differ from this model's, so it "
            "has to be scored from its covariates. This model must then have the same columns, "
            f"with the same values: {listing(other.params_.index)}."
        )
    return eta


def _has_our_likelihood(fit: Fit, other: Any, rows: pd.DataFrame) -> bool:
    """Return whether a lifelines fit maximizes the same partial likelihood as this model.

    The lifelines fit must have no penalty, and the same strata, weights, entry times and rule for
    ties. `rows` holds its weights and entry times, in the order of the rows of `fit`.
    """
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
    """Return the statistics of a lifelines fit, from its own log-likelihood where comparable."""
    name = "lifelines CoxPHFitter"
    check_family(fit.design.outcome.family, name, _STATSMODELS["PHReg"])
    if other.baseline_estimation_method != "breslow":
        raise OptionError(f"{name} has a parametric baseline, and so no partial likelihood.")
    columns = {
        "time": other.durations.to_numpy(float),
        "event": other.event_observed.to_numpy(float),
        "weight": other.weights.to_numpy(float),
        "entry": -np.inf if other.entries is None else other.entries.to_numpy(float),
    }
    rows = pd.DataFrame(columns, other.durations.index).sort_index()  # lifelines sorts by time
    rows = rows.iloc[match_rows(fit, name, rows[["time", "event"]].to_numpy(), rows.index)]
    df = len(other.params_)
    if _has_our_likelihood(fit, other, rows):
        return Foreign(name, Statistics.of_loglike(fit.design, other.log_likelihood_, df), df)
    return Foreign(name, Statistics.of(fit.design, _lifelines_eta(fit, other, name), df), df)


def foreign_fit(fit: Fit, other: Any) -> Foreign:
    """Return the statistics of `other`, a statsmodels or lifelines fit to the rows of `fit`."""
    if type(other).__name__ == "CoxPHFitter" and hasattr(other, "params_"):
        return _from_lifelines(fit, other)
    if type(getattr(other, "model", None)).__name__ in {"GLM", *_STATSMODELS}:
        return _from_statsmodels(fit, other)
    raise OptionError(
        "compare() takes fitted models: penformula's, lifelines' CoxPHFitter, or statsmodels' "
        f"GLM, {', '.join(_STATSMODELS)}. It was given a {type(other).__name__}."
    )
