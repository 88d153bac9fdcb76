"""The profile log-likelihood of a family with a dispersion.

A model's likelihood is taken at the dispersion that maximizes it. It then falls as the deviance
rises, so adding a term never lowers it. At Pearson's estimate that need not hold.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from ..arrays import Floats
from .base import LogLikelihood

_STEP = 0.1  # between the log dispersions that are tried first
_MARGIN = 0.5  # of that search, beyond the range in which a smooth likelihood has its maximum
_ROUNDING = 1e-14  # the mean loss of a perfect fit, relative to the null model's curvature


def profile_likelihood(
    saturated: Callable[[float], float],
    positive_rows: int,
    steepest: float,
    total: float,
    curvature: float,
) -> LogLikelihood:
    """Return the maximum of saturated(log phi) - total * loss / phi, as a function of the loss.

    `saturated` is the log-likelihood when each row's mean is its own response. For each positive
    response, its slope in log phi lies between -1/2 and -`steepest`, which brackets the maximum.
    """
    from scipy.optimize import minimize_scalar

    @cache
    def on_grid(k: int) -> float:
        return saturated(k * _STEP)

    def maximum(loss: float) -> float:
        if not math.isfinite(loss):
            return -loss
        half_deviance = total * max(loss, _ROUNDING * curvature)
        lowest = math.log(half_deviance / (steepest * positive_rows)) - _MARGIN
        highest = math.log(2 * half_deviance / positive_rows) + _MARGIN
        steps = range(math.floor(lowest / _STEP), math.ceil(highest / _STEP) + 1)
        best = max(steps, key=lambda k: on_grid(k) - half_deviance * math.exp(-k * _STEP))
        found = minimize_scalar(
            lambda log_phi: half_deviance * math.exp(-log_phi) - saturated(log_phi),
            bounds=((best - 1) * _STEP, (best + 1) * _STEP),
            options={"xatol": 1e-7},
        )
        return -float(found.fun)

    def log_likelihood(losses: Floats | float) -> Floats | float:
        if isinstance(losses, np.ndarray):
            return np.array([maximum(loss) for loss in losses])
        return maximum(losses)

    return log_likelihood
