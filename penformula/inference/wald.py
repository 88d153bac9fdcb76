"""Classical standard errors, intervals and p-values of an unpenalized fit."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from ..arrays import Floats
from ..errors import UnavailableError
from ..fitting.criteria import residual_df
from ..results.fit import Fit


def params_root(fit: Fit) -> Floats:
    """R such that R @ R.T is the covariance of `params`."""
    root = fit.estimate.root
    if root is None:
        raise UnavailableError(
            "Classical errors and p-values are not valid after selection or shrinkage. "
            "Use infer(), or the model's fit_unpenalized()."
        )
    return fit.layout.to_params[:, root.rows] @ root.values


def wald_table(fit: Fit, values: Floats, root: Floats, alpha: float = 0.05) -> pd.DataFrame:
    """As statsmodels has it: t for least squares, else z. Aliased rows get NaN."""
    error = np.linalg.norm(root, axis=1)
    error[error == 0] = np.nan
    statistic = values / error
    if fit.design.outcome.family.least_squares:
        df = residual_df(fit.design, fit.estimate.df)
        name = "t"
        tail = stdtr(df, -np.abs(statistic))
        critical = stdtrit(df, 1 - alpha / 2)
    else:
        name = "z"
        tail = ndtr(-np.abs(statistic))
        critical = ndtri(1 - alpha / 2)
    columns = {
        "std err": error,
        name: statistic,
        "p": 2 * tail,
        "lower": values - critical * error,
        "upper": values + critical * error,
    }
    return pd.DataFrame(columns)


def params_table(fit: Fit, alpha: float = 0.05) -> pd.DataFrame:
    params = fit.predictor.params
    return wald_table(fit, params.to_numpy(), params_root(fit), alpha).set_axis(params.index)
