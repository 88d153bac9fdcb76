"""Amounts that may be zero, such as costs: variance dispersion * mean^power, and the log link."""

from typing import Any

import numpy as np
from scipy.special import log_wright_bessel

from ..arrays import Floats, Mask
from ..solver.losses.data import TWEEDIE, Loss
from ..solver.losses.evaluate import mean_loss
from .base import LogLikelihood
from .observations import Observations
from .poisson import Poisson

# The density is a sum over the number of gamma amounts in y. Past so many, it is normal in the
# deviance to within 1e-5 (the saddlepoint approximation), and the sum loses its digits.
_MOST_AMOUNTS = 1e5
_ROUNDING = 1e-14  # the dispersion of a perfect fit, relative to the curvature


class Tweedie(Poisson):
    """With a power between 1 and 2, y is a Poisson sum of gamma amounts, and has zeros."""

    name = "tweedie"
    ratio = "mean ratio"
    has_dispersion = True
    has_events = False
    kernel = TWEEDIE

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

    def may_be_overdispersed(self, data: Observations) -> bool:
        return False

    def curvature(self, data: Observations) -> float:
        return data.average ** (2 - self.shape)

    def null_intercept(self, data: Observations) -> tuple[float, bool]:
        p = self.shape
        observed = data.share @ (data.y * np.exp((1 - p) * data.offset))
        return float(np.log(observed / (data.share @ np.exp((2 - p) * data.offset)))), True

    def most_parameters(self, data: Observations) -> int:
        return data.nobs - 1  # one is left for the dispersion

    def _saturated(self, y: Floats, dispersion: Floats) -> Floats:
        """The log density of positive amounts at their own means (Dunn and Smyth 2005)."""
        p = self.shape
        shape = (2 - p) / (p - 1)  # of one gamma amount
        amounts = y ** (2 - p) / ((2 - p) * dispersion)
        density = -np.log(2 * np.pi * dispersion * y**p) / 2
        with np.errstate(over="ignore"):
            argument = amounts * (shape * amounts) ** shape
        few = (amounts < _MOST_AMOUNTS) & np.isfinite(argument)
        series = log_wright_bessel(shape, 0, argument[few])
        density[few] = series - np.log(y[few]) - amounts[few] * (1 + shape)
        return density

    def log_likelihood(self, data: Observations, loss: Loss) -> LogLikelihood:
        positive = data.rows & (data.y > 0)
        least = _ROUNDING * self.curvature(data)

        def at(eta: Floats, dispersion: float) -> float:
            dispersion = max(dispersion, least)
            saturated = self._saturated(data.y[positive], dispersion / data.weights[positive])
            return float(saturated.sum() - max(mean_loss(loss, eta), 0.0) * data.total / dispersion)

        return LogLikelihood(at, of_loss=None)

    def statsmodels_family(self, families: Any) -> Any:
        return families.Tweedie(families.links.Log(), var_power=self.shape)
