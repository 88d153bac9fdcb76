"""Wald standard errors, intervals and p-values of an unpenalized fit."""

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..design.classes import as_params, params_index
from ..errors import UnavailableError
from ..families import Family
from ..fitting.likelihood.covariance import Covariance, critical_value, two_sided
from ..fitting.likelihood.rubin import PooledCovariance
from ..results.fit import Fit


def _covariance(fit: Fit) -> Covariance:
    """Return the fit's covariance, or raise an error if the fit was selected or shrunken."""
    if fit.estimate.covariance is None:
        raise UnavailableError(
            "Classical errors and p-values are not valid after selection or shrinkage. "
            "Use infer(), or the model's fit_unpenalized()."
        )
    return fit.estimate.covariance


def params_root(fit: Fit) -> Floats:
    """Return R such that R @ R.T is the covariance of `params`. A diverging param's row is NaN."""
    root = _covariance(fit).root
    to_params = fit.layout.to_params
    finite = fit.predictor.is_finite(to_params)
    return np.where(finite[:, None], to_params[:, root.rows] @ root.values, np.nan)


def wald_table(
    family: Family, covariance: Covariance, values: Floats, contrasts: Floats, alpha: float = 0.05
) -> pd.DataFrame:
    """Return the standard error, statistic, p-value and interval of each row of `contrasts`.

    `values` holds the contrasts' estimates. As in statsmodels, the statistic is t for least squares
    and z otherwise. A contrast that is aliased, or whose value is NaN, gets NaN. With few
    clusters or several variances, a contrast uses t on its own df, in an extra column `df`. So does
    a pooled fit's, which also gets `fmi`, its fraction of missing information.
    """
    contrasts = np.where(np.isnan(values)[:, None], 0.0, contrasts)
    errors = covariance.errors(contrasts)
    by_t = errors.corrected | family.least_squares
    df = np.where(by_t, errors.df, np.inf)
    statistic = values / errors.tested
    margin = critical_value(alpha, df) * errors.tested
    table = pd.DataFrame({"std err": errors.plain, "t" if by_t.any() else "z": statistic})
    if errors.corrected.any():
        table["df"] = np.where(errors.corrected, df, np.nan)
    table = table.assign(p=two_sided(statistic, df), lower=values - margin, upper=values + margin)
    if isinstance(covariance, PooledCovariance):
        table["fmi"] = covariance.missing_information(contrasts)
    return table


def params_table(fit: Fit, alpha: float = 0.05) -> pd.DataFrame:
    """Return the `wald_table` of the fit's `params`."""
    covariance = _covariance(fit)
    values = fit.predictor.params.to_numpy().ravel(order="F")
    contrasts = fit.layout.to_params.toarray()
    family = fit.design.outcome.family
    table = wald_table(family, covariance, values, contrasts, alpha)
    return table.set_axis(params_index(fit.layout, family))


def like_params(fit: Fit, column: pd.Series) -> pd.Series | pd.DataFrame:
    """Return a column of `params_table` in the shape of `params`."""
    return as_params(fit.layout, fit.design.outcome.family, column.to_numpy())
