"""The gaussian family, which gives the linear model."""

from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask
from ..solver.losses.data import GAUSSIAN, Loss
from .base import Export, LogLikelihood, Predicted
from .glm import Glm, sandwich_options
from .observations import Observations

_ROUNDING = 1e-28  # the residual variance of a perfect fit, relative to the response's variance


class Gaussian(Glm):
    """The normal likelihood with the identity link, which is fitted by least squares."""

    name = "gaussian"
    title = "Linear"
    ratio = None
    response = "number"
    metrics = ("bias", "residual_variance", "mse", "deviance")
    has_dispersion = True
    explains_deviance = False
    has_events = False
    has_classes = False
    least_squares = True
    kernel = GAUSSIAN
    link_name = "Identity"
    separable = False

    def link(self, mean: Floats) -> Floats:
        return mean

    def mean(self, eta: Floats) -> Floats:
        return eta

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def deviance_constant(self, data: Observations) -> float:
        return 0.0

    def check(self, data: Observations) -> tuple[Mask, str]:
        return ~np.isfinite(data.y), "The response {} is not finite"

    def varies(self, data: Observations) -> bool:
        y = data.y - data.offset
        return bool(((y != y[data.rows.argmax()]) & data.rows).any())

    def unit(self, data: Observations) -> float:
        """Return the weighted standard deviation of y - offset, with divisor W."""
        y = data.y - data.offset
        return float(np.sqrt(data.share @ (y - data.share @ y) ** 2))

    def curvature(self, data: Observations) -> float:
        return 1.0

    def null_intercept(self, data: Observations) -> tuple[float, bool]:
        return float(data.average - data.share @ data.offset), True

    def testable_parameters(self, data: Observations) -> float:
        return data.nobs / 2

    def is_ordinary_limit(self, data: Observations, loss: float, terms: int, size: int) -> bool:
        raise NotImplementedError("Least squares is never separated.")

    def log_likelihood(self, data: Observations, loss: Loss) -> LogLikelihood:
        """Return l = sum(log w) / 2 - n (log(2 pi deviance / n) + 1) / 2, given the mean loss."""
        least = _ROUNDING * self.unit(data) ** 2  # keeps l finite for a perfect fit
        constant = np.log(data.weights[data.rows]).sum() / 2

        def of_loss(value: Floats) -> Floats:
            variance = np.maximum(2 * value, least) * data.total / data.nobs
            return constant - data.nobs / 2 * (np.log(2 * np.pi * variance) + 1)

        return of_loss

    def raw_parts(self, data: Observations) -> tuple[Floats, Floats]:
        return data.y - data.offset, np.ones(len(data.y))

    def score(self, data: Observations, held_out: Predicted) -> dict[str, float]:
        eta, test, _, _ = held_out
        share = data.weights[test] / data.weights[test].sum()
        error = eta[test] - data.y[test]
        bias = float(share @ error)
        return {
            "bias": bias,
            "residual_variance": float(share @ (error - bias) ** 2),
            "mse": float(share @ error**2),
            **super().score(data, held_out),
        }

    def to_statsmodels(self, data: Observations, export: Export) -> Any:
        import statsmodels.api as sm

        endog = pd.Series(data.y - data.offset, export.exog.index, name=export.response)
        if (data.weights == 1).all():
            return sm.OLS(endog, export.exog).fit(**sandwich_options(data))
        return sm.WLS(endog, export.exog, data.weights.copy()).fit(**sandwich_options(data))
