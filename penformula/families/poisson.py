"""The Poisson family, for counts and rates."""

import numpy as np
from scipy.special import gammaln, xlogy

from ..arrays import Floats, Mask
from ..solver.losses.data import POISSON, Loss
from .base import LogLikelihood
from .log_link import LogLink
from .observations import Observations


class Poisson(LogLink):
    """The Poisson likelihood with the log link. The variance equals the mean."""

    name = "poisson"
    title = "Poisson"
    ratio = "rate ratio"
    has_dispersion = False
    has_events = True
    kernel = POISSON
    separable = True

    def variance(self, mean: Floats) -> Floats:
        return mean

    def deviance_constant(self, data: Observations) -> float:
        return float(data.share @ (xlogy(data.y, data.y) - data.y))

    def check(self, data: Observations) -> tuple[Mask, str]:
        return data.y < 0, "The count {} is negative"

    def curvature(self, data: Observations) -> float:
        return data.average

    def null_intercept(self, data: Observations) -> tuple[float, bool]:
        return float(np.log(data.average / (data.share @ np.exp(data.offset)))), True

    def log_likelihood(self, data: Observations, loss: Loss) -> LogLikelihood:
        y = data.y[data.rows]
        saturated = data.weights[data.rows] @ (xlogy(y, y) - y - gammaln(y + 1))
        return lambda value: saturated - value * data.total
