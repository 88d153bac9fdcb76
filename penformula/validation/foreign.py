"""Other libraries' fits as a linear predictor on our rows, so that one definition serves."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from ..arrays import Array
from ..errors import OptionError
from ..families.outcome import TIME_DIGITS
from ..results.fit import Fitted

_STATSMODELS = {
    "OLS": "gaussian",
    "WLS": "gaussian",
    "Logit": "binomial",
    "Probit": "binomial",
    "Poisson": "poisson",
    "PHReg": "cox",
}


def response_of(fit: Fitted) -> Array:
    outcome = fit._design.outcome
    return np.column_stack([outcome.risk.stop, outcome.y] if outcome.risk else [outcome.y])


def match_rows(fit: Fitted, name: str, family: str, response: Array, labels: Any) -> Array:
    """Where each of our rows stands in another fit, which must have the same rows and family."""
    if family != fit.model.family:
        raise OptionError(
            f"Cannot compare a {fit.model.family} model with {name}, which is {family}."
        )
    ours, index = response_of(fit), fit._built.sample.index
    orders, theirs = [np.arange(len(response))], pd.Index([] if labels is None else labels)
    if (
        theirs.is_unique
        and index.is_unique
        and theirs.nlevels == index.nlevels
        and index.isin(theirs).all()
    ):
        orders.insert(0, theirs.get_indexer(index))
    tolerance = TIME_DIGITS if family == "cox" else 1e-9  # close times have been tied
    for order in orders if len(response) == len(ours) else []:  # by label, else by position
        if np.allclose(response[order], ours, rtol=tolerance, atol=1e-12 * np.abs(ours).max()):
            return order
    raise OptionError(
        f"{name} was fitted to other rows or another response ({len(response):,} rows, against "
        f"{len(ours):,} here). Fit both to the same rows, on one unique index."
    )


def _from_statsmodels(fit: Fitted, other: Any) -> tuple[str, Array, float]:
    model, kind = other.model, type(other.model).__name__
    family = type(model.family).__name__.lower() if kind == "GLM" else _STATSMODELS[kind]
    name, params, response = f"statsmodels {kind}", np.asarray(other.params), model.endog[:, None]
    df = np.linalg.matrix_rank(model.exog[:, params != 0]) if params.any() else 0
    if family == "cox":
        response = np.column_stack([model.endog, model.status])
        eta = model.exog @ params + (0 if model.offset is None else model.offset)
    else:
        link = {"gaussian": np.asarray, "binomial": logit}.get(family, np.log)
        eta, df = (
            link(np.asarray(other.fittedvalues if kind == "GLM" else other.predict())),
            df - fit._layout.centred,
        )
    if kind in ("OLS", "WLS") and fit._design.outcome.offset.any() and len(eta) == fit.nobs:
        offset = fit._design.outcome.offset  # least squares takes an offset off the response
        if not np.allclose(model.endog, fit._design.outcome.y):
            eta, response = eta + offset, response + offset[:, None]
    return name, eta[match_rows(fit, name, family, response, model.data.row_labels)], df


def _from_lifelines(fit: Fitted, other: Any) -> tuple[str, Array, float]:
    # lifelines keeps no training frame, only its rows' hazards, sorted by stratum and time.
    name = "lifelines CoxPHFitter"
    columns = {
        "time": other.durations.to_numpy(float),
        "event": other.event_observed.to_numpy(float),
        "hazard": other._predicted_partial_hazards_["P"].to_numpy(),
    }
    rows = pd.DataFrame(columns, other.durations.index).sort_index()
    order = match_rows(fit, name, "cox", rows[["time", "event"]].to_numpy(), rows.index)
    return name, np.log(rows["hazard"].to_numpy())[order], len(other.params_)


def foreign_fit(fit: Fitted, other: Any) -> tuple[str, Array, float]:
    """Its name, its linear predictor, and its df without the intercept."""
    if type(other).__name__ == "CoxPHFitter" and hasattr(other, "params_"):
        return _from_lifelines(fit, other)
    if type(getattr(other, "model", None)).__name__ in {"GLM", *_STATSMODELS}:
        return _from_statsmodels(fit, other)
    raise OptionError(
        "compare() takes fitted models: penformula's, lifelines' CoxPHFitter, or statsmodels' "
        f"GLM, {', '.join(_STATSMODELS)}. It was given a {type(other).__name__}."
    )
