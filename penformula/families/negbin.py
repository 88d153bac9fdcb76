"""The negative binomial family, for overdispersed counts."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import betaln, digamma, xlogy

from ..arrays import Floats
from ..solver.losses.data import NEGBIN, Loss
from .base import LogLikelihood
from .observations import Observations
from .poisson import Poisson

_LEAST_THETA = 1e-6
# The upper bound on theta is this number times max(mean count, 1). At that bound the model is in
# effect a Poisson model.
_MOST_THETA = 1e6


def _best_theta(data: Observations, mean: Floats) -> float:
    """Return the maximum-likelihood estimate of theta, within its bounds, at fixed means."""
    from scipy.optimize import brentq

    y = data.y[data.rows]
    share = data.share[data.rows]
    mean = mean[data.rows]

    def score(log_theta: float) -> float:
        """Return the derivative of l / W in theta, at theta = exp(log_theta)."""
        theta = np.exp(log_theta)
        gain = digamma(y + theta) - digamma(theta) - np.log1p(mean / theta)
        return float(share @ (gain + (mean - y) / (mean + theta)))

    most = _MOST_THETA * max(data.average, 1.0)
    if share @ ((y - mean) ** 2 - y) <= 0 or score(np.log(most)) >= 0:
        return most
    if score(np.log(_LEAST_THETA)) <= 0:
        return _LEAST_THETA
    return float(np.exp(brentq(score, np.log(_LEAST_THETA), np.log(most))))


class NegativeBinomial(Poisson):
    """The negative binomial likelihood with the log link, at one value of theta.

    The variance is mean + mean^2 / theta. `shape` holds theta, and `adapted` estimates it.
    """

    name = "negbin"
    title = "Negative binomial"
    kernel = NEGBIN
    shape_parameters = 1

    def __init__(self, theta: float = 1.0) -> None:
        self.shape = theta
        super().__init__()

    def adapted(self, data: Observations, eta: Floats, tolerance: float) -> NegativeBinomial:
        other = NegativeBinomial(_best_theta(data, self.mean(eta)))
        typical = np.array(data.average)
        change = np.log(other.variance(typical) / self.variance(typical))
        return other if abs(change) > tolerance else self

    def variance(self, mean: Floats) -> Floats:
        return mean + mean**2 / self.shape

    def deviance_constant(self, data: Observations) -> float:
        y = data.y
        return float(data.share @ (xlogy(y, y) - (y + self.shape) * np.log1p(y / self.shape)))

    def curvature(self, data: Observations) -> float:
        """Return mean(y)^2 / max(var(y), mean(y)), a moment estimate that is free of theta.

        The penalty's scale therefore stays fixed while theta is estimated.
        """
        mean = data.average
        return mean**2 / max(float(data.share @ (data.y - mean) ** 2), mean, 1e-300)

    def null_intercept(self, data: Observations) -> tuple[float, bool]:
        return super().null_intercept(data)[0], not data.offset.any()

    def log_likelihood(self, data: Observations, loss: Loss) -> LogLikelihood:
        y = data.y[data.rows]
        theta = self.shape
        log_choose = -betaln(theta, y + 1) - np.log(y + theta)
        at_own_mean = log_choose + xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta)
        saturated = data.weights[data.rows] @ at_own_mean
        return lambda value: saturated - value * data.total

    def statsmodels_family(self, families: Any) -> Any:
        return families.NegativeBinomial(alpha=1 / self.shape)
