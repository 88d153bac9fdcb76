"""The Tweedie family, for amounts that may be zero, such as costs."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import gammaln, log_wright_bessel

from ..arrays import Floats, Mask
from ..solver.losses.data import TWEEDIE, Loss
from .base import LogLikelihood
from .log_link import LogLink
from .observations import Observations
from .profile import profile_likelihood

# The Tweedie density is a series over the number of gamma amounts that add up to y. If more than
# this many are expected, the series loses its digits, and the saddlepoint approximation is good to
# within 1e-5.
_MOST_AMOUNTS = 1e5
# Where the log of the series' second term over its first is below about this value, the first term
# is used alone.
_LOG_NEGLIGIBLE = -25.0
# The grid's spacing in the log of the series' argument. Interpolation is then good to about 1e-9.
_STEP = 0.03


@lru_cache(maxsize=8)
def _log_density_at_mean(shape: float) -> Callable[[Floats], Floats]:
    """Return a function for the log density at 1 of a Poisson sum of gamma amounts with mean 1.

    `shape` is the gamma shape of each amount, and the function takes the log of the expected number
    of amounts. The series of Dunn and Smyth (2005), which is Wright's generalized Bessel function,
    is slow, so it is computed once on a grid and interpolated.
    """
    from scipy.interpolate import CubicSpline

    def log_argument(log_amounts: Floats) -> Floats:
        return (1 + shape) * log_amounts + shape * np.log(shape)

    grid = np.arange(_LOG_NEGLIGIBLE, (1 + shape) * np.log(_MOST_AMOUNTS), _STEP) / (1 + shape)
    with np.errstate(over="ignore"):
        argument = np.exp(log_argument(grid))
    known = np.isfinite(argument)
    # The saddlepoint approximation stands in wherever the series' argument overflows.
    values = np.log(np.exp(grid) / (2 * np.pi * (1 + 1 / shape))) / 2
    values[known] = log_wright_bessel(shape, 0, argument[known]) - (1 + shape) * np.exp(grid[known])
    spline = CubicSpline(grid, values)

    def log_density(log_amounts: Floats) -> Floats:
        values = spline(np.minimum(log_amounts, grid[-1]))
        # Beyond the grid, the log density rises with the saddlepoint approximation's slope of 1/2.
        values += np.maximum(log_amounts - grid[-1], 0.0) / 2
        few = log_amounts < grid[0]
        first_term = log_argument(log_amounts[few]) - gammaln(shape)
        values[few] = first_term - (1 + shape) * np.exp(log_amounts[few])
        return values

    return log_density


class Tweedie(LogLink):
    """The Tweedie likelihood with the log link, at a fixed power p between 1 and 2.

    The response is a Poisson sum of gamma amounts, so it can be exactly zero. The variance is phi
    mean^p, for a dispersion phi. `shape` holds p.
    """

    name = "tweedie"
    ratio = "mean ratio"
    has_dispersion = True
    has_events = False
    kernel = TWEEDIE
    separable = True

    def __init__(self, power: float = 1.5) -> None:
        self.shape = power
        self.title = f"Tweedie (power {power:g})"
        super().__init__()

    def variance(self, mean: Floats) -> Floats:
        return mean**self.shape

    def deviance_constant(self, data: Observations) -> float:
        p = self.shape
        return float(-data.share @ data.y ** (2 - p) / ((p - 1) * (2 - p)))

    def check(self, data: Observations) -> tuple[Mask, str]:
        return data.y < 0, "The amount {} is negative"

    def curvature(self, data: Observations) -> float:
        return data.average ** (2 - self.shape)

    def null_intercept(self, data: Observations) -> tuple[float, bool]:
        p = self.shape
        observed = data.share @ (data.y * np.exp((1 - p) * data.offset))
        return float(np.log(observed / (data.share @ np.exp((2 - p) * data.offset)))), True

    def log_likelihood(self, data: Observations, loss: Loss) -> LogLikelihood:
        p = self.shape
        positive = data.rows & (data.y > 0)
        y = data.y[positive]
        # Each positive row's expected number of gamma amounts, at mean y and a dispersion of 1.
        # np.unique also sorts these numbers, which makes the interpolation faster.
        amounts, counts = np.unique(
            data.weights[positive] * y ** (2 - p) / (2 - p), return_counts=True
        )
        log_amounts = np.log(amounts)
        gamma_shape = (2 - p) / (p - 1)
        log_density = _log_density_at_mean(gamma_shape)
        constant = -np.log(y).sum()

        def saturated(log_phi: float) -> float:
            return constant + counts @ log_density(log_amounts - log_phi)

        steepest = 1 + gamma_shape
        return profile_likelihood(saturated, len(y), steepest, data.total, self.curvature(data))

    def statsmodels_family(self, families: Any) -> Any:
        return families.Tweedie(families.links.Log(), var_power=self.shape)
