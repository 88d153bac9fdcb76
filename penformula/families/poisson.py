"""Counts, with the log link."""

from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from ..arrays import Floats, Mask
from ..solver.losses.data import POISSON, Loss
from .base import Export, LogLikelihood, Predicted, leaves_enough
from .glm import ROWS_PER_PARAMETER, Glm, exp, positive_response_varies
from .observations import Observations


class Poisson(Glm):
    name = "poisson"
    title = "Poisson"
    ratio = "rate ratio"
    response = "number"
    metrics = ("deviance",)
    has_dispersion = False
    explains_deviance = True
    has_events = True
    least_squares = False
    kernel = POISSON
    link_name = "Log"
    separable = True

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def mean(self, eta: Floats) -> Floats:
        return exp(eta)

    def variance(self, mean: Floats) -> Floats:
        return mean

    def deviance_constant(self, data: Observations) -> float:
        return float(data.share @ (xlogy(data.y, data.y) - data.y))

    def check(self, data: Observations) -> tuple[Mask, str]:
        return data.y < 0, "The count {} is negative"

    def varies(self, data: Observations) -> bool:
        return positive_response_varies(data)

    def may_be_overdispersed(self, data: Observations) -> bool:
        return True

    def unit(self, data: Observations) -> float:
        return 1.0

    def curvature(self, data: Observations) -> float:
        return data.average

    def null_intercept(self, data: Observations) -> tuple[float, bool]:
        return float(np.log(data.average / (data.share @ np.exp(data.offset)))), True

    def most_parameters(self, data: Observations) -> int:
        return data.nobs

    def testable_parameters(self, data: Observations) -> float:
        return data.nobs / ROWS_PER_PARAMETER

    def is_ordinary_limit(self, data: Observations, loss: float, terms: int, size: int) -> bool:
        """Only zeros can be separated, and a table of counts may be fitted closely without that."""
        if terms == 1 or size < np.count_nonzero(data.y[data.rows]):
            return True
        return leaves_enough(loss, self.null_loss(data), terms)

    def log_likelihood(self, data: Observations, loss: Loss) -> LogLikelihood:
        y = data.y[data.rows]
        saturated = data.weights[data.rows] @ (xlogy(y, y) - y - gammaln(y + 1))
        return lambda value: saturated - value * data.total

    def score(self, data: Observations, held_out: Predicted) -> dict[str, float]:
        return {"deviance": self.held_out_deviance(data, held_out)}

    def to_statsmodels(self, data: Observations, export: Export) -> Any:
        return self.statsmodels_glm(data, export)
