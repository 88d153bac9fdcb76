"""The profile log-likelihood of a family with a dispersion, such as the gamma or Tweedie.

The log-likelihood is evaluated at the dispersion phi that maximizes it. It is then a decreasing
function of the deviance, so adding a term never lowers it. That need not hold at Pearson's estimate
of phi.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from ..arrays import Floats
from .base import LogLikelihood

_STEP = 0.1  # the spacing of the grid of log phi that is searched first
_MARGIN = 0.5  # how far in log phi the grid extends beyond the bracket for the maximum
_ROUNDING = 1e-14  # the mean loss of a perfect fit, relative to the null model's curvature


def profile_likelihood(
    saturated: Callable[[float], float],
    positive_rows: int,
    steepest: float,
    total: float,
    curvature: float,
) -> LogLikelihood:
    """Return the function loss -> max over phi of saturated(log phi) - total * loss / phi.

    `saturated` is the log-likelihood when each row's mean equals its response. Each of the
    `positive_rows` rows with y > 0 adds between -1/2 and -`steepest` to the slope of `saturated`,
    and those bounds bracket the maximum. `total` is W, and `curvature` is v.
    """
    from scipy.optimize import minimize_scalar

    @cache
    def on_grid(k: int) -> float:
        return saturated(k * _STEP)

    def maximum(loss: float) -> float:
        """Return the profile log-likelihood at one mean loss, by a grid and then Brent's method."""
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
