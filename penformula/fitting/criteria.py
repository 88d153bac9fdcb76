"""The log-likelihood of a fit, and AIC, BIC and GCV."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from ..design.design import Design
from ..solver.losses.evaluate import mean_loss


def residual_df(design: Design, df: float) -> float:
    return design.outcome.nobs - df - design.has_constant


def df_limit(design: Design) -> float:
    """Criteria look no further: with p near n, they would choose the saturated fit."""
    return design.outcome.effective_size / 2


def pearson_dispersion(design: Design, eta: Floats, df: float) -> float | None:
    """Return Pearson's estimate of the dispersion, or None if the family has none."""
    return design.outcome.family.pearson(design.outcome, eta, df + design.has_constant)


def loglike(design: Design, eta: Floats) -> float:
    """Return the log-likelihood at a linear predictor."""
    outcome = design.outcome
    return float(outcome.log_likelihood(mean_loss(outcome.loss, eta)))


class Criteria(NamedTuple):
    aic: Any  # a number, or one for each lam
    bic: Any


def information_criteria(design: Design, llf: Floats | float, df: Floats | float) -> Criteria:
    """As statsmodels counts them; for Cox, BIC counts events."""
    k = df + design.has_constant + design.outcome.family.shape_parameters
    n = max(design.outcome.effective_size, 1)
    return Criteria(aic=2 * k - 2 * llf, bic=k * np.log(n) - 2 * llf)


def gcv(design: Design, losses: Floats, df: Floats) -> Floats:
    left = 1 - (df + design.has_constant) / design.outcome.nobs
    return np.divide(2 * losses, left**2, out=np.full(len(df), np.inf), where=left > 0)
