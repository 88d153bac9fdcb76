"""The log-likelihood of a fit, and the criteria AIC, BIC and GCV.

Throughout, `df` excludes the intercept, and the number of parameters k includes the intercept.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from ..design.design import Design
from ..solver.losses.evaluate import mean_loss


def residual_df(design: Design, df: float) -> float:
    """Return n - k, for a fit with `df` degrees of freedom besides any intercept.

    With frequency weights, n counts the people that the rows stand for.
    """
    return design.outcome.n_copies - df - design.n_constants


def df_limit(design: Design) -> float:
    """Return N / 2, the most degrees of freedom that a criterion may choose.

    N is the sample size in BIC. Without a limit, a criterion would choose a saturated fit on wide
    data.
    """
    return design.outcome.effective_size / 2


def pearson_dispersion(design: Design, eta: Floats, df: float) -> float | None:
    """Return Pearson's estimate of the dispersion, or None if the family has none."""
    return design.outcome.family.pearson(design.outcome, eta, df + design.n_constants)


def loglike(design: Design, eta: Floats) -> float:
    """Return the log-likelihood at a linear predictor."""
    outcome = design.outcome
    return float(outcome.log_likelihood(mean_loss(outcome.loss, eta)))


class Criteria(NamedTuple):
    """The AIC and BIC of one fit, as numbers, or of a path, as arrays with a value for each lam."""

    aic: Any
    bic: Any


def information_criteria(design: Design, llf: Floats | float, df: Floats | float) -> Criteria:
    """Return AIC = -2 llf + 2k and BIC = -2 llf + k log N.

    As in statsmodels, k counts the negative binomial's theta but not a dispersion. It also counts
    the variance of each error stratum. For a Cox model, N is the number of events.
    """
    k = df + design.n_constants + design.outcome.family.shape_parameters
    k += len(design.outcome.error_strata)
    n = max(design.outcome.effective_size, 1)
    return Criteria(aic=2 * k - 2 * llf, bic=k * np.log(n) - 2 * llf)


def gcv(design: Design, losses: Floats, df: Floats) -> Floats:
    """Return GCV = 2 loss / (1 - k / n)^2 for each fit's mean loss, or infinity where k >= n."""
    left = 1 - (df + design.n_constants) / design.outcome.nobs
    return np.divide(2 * losses, left**2, out=np.full(len(df), np.inf), where=left > 0)
