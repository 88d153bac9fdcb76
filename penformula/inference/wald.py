"""Standard errors, intervals and p-values of an unpenalized fit."""

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import UnavailableError
from ..fitting.covariance import Covariance, critical_value, two_sided
from ..results.fit import Fit


def covariance(fit: Fit) -> Covariance:
    if fit.estimate.covariance is None:
        raise UnavailableError(
            "Classical errors and p-values are not valid after selection or shrinkage. "
            "Use infer(), or the model's fit_unpenalized()."
        )
    return fit.estimate.covariance


def params_root(fit: Fit) -> Floats:
    """R such that R @ R.T is the covariance of `params`."""
    root = covariance(fit).root
    return fit.layout.to_params[:, root.rows] @ root.values


def wald_table(fit: Fit, values: Floats, contrasts: Floats, alpha: float = 0.05) -> pd.DataFrame:
    """As statsmodels has it: t for least squares, else z. Aliased rows get NaN.

    If some rows are corrected for few clusters, a column `df` says which.
    """
    errors = covariance(fit).errors(contrasts)
    by_t = errors.corrected | fit.design.outcome.family.least_squares
    df = np.where(by_t, errors.df, np.inf)
    statistic = values / errors.tested
    margin = critical_value(alpha, df) * errors.tested
    table = pd.DataFrame({"std err": errors.plain, "t" if by_t.any() else "z": statistic})
    if errors.corrected.any():
        table["df"] = np.where(errors.corrected, df, np.nan)
    return table.assign(p=two_sided(statistic, df), lower=values - margin, upper=values + margin)


def params_table(fit: Fit, alpha: float = 0.05) -> pd.DataFrame:
    covariance(fit)  # which a wide fit lacks, before its map is made dense
    params = fit.predictor.params
    contrasts = fit.layout.to_params.toarray()
    return wald_table(fit, params.to_numpy(), contrasts, alpha).set_axis(params.index)
