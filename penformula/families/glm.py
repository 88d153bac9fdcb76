"""What generalized linear models share. It all follows from the link, variance and deviance."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask, read_only
from ..solver.losses.data import SLOT, Loss
from ..solver.losses.evaluate import mean_loss
from .base import Export, Family, HeldOut
from .observations import Observations

ROWS_PER_PARAMETER = 5  # for a test that is only asymptotic


class Glm(Family):
    has_intercept = True
    size_name = "n"
    cv_name = "CV"

    kernel: int  # in solver/losses
    link_name: str  # statsmodels' class
    separable: bool

    @abstractmethod
    def link(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def variance(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def deviance_constant(self, data: Observations) -> float:
        """What the kernel's mean loss lacks of half the mean deviance."""

    def loss(self, data: Observations) -> Loss:
        return Loss(
            kernel=self.kernel,
            quadratic=self.least_squares,
            diagonal=True,
            separable=self.separable,
            y=read_only(np.ascontiguousarray(data.y)),
            weights=read_only(np.ascontiguousarray(data.weights)),
            offset=read_only(np.ascontiguousarray(data.offset)),
            total=data.total,
            constant=float(self.deviance_constant(data)),
            efron=False,
            cells=read_only(np.empty((0, 0), np.uint32)),
            slots=read_only(np.empty(0, SLOT)),
        )

    def null_loss(self, data: Observations) -> float:
        return mean_loss(self.loss(data), data.offset + self.null_intercept(data)[0])

    def effective_size(self, data: Observations) -> int:
        return data.nobs

    def scarce_outcomes(self, data: Observations) -> float:
        return np.inf

    def pearson_residuals(self, y: Floats, eta: Floats) -> Floats:
        mean = self.mean(eta)
        return (y - mean) / np.sqrt(self.variance(mean))

    def dispersion(self, data: Observations, eta: Floats, parameters: float) -> float:
        """Pearson's estimate."""
        if not self.has_dispersion:
            return 1.0
        residuals = self.pearson_residuals(data.y[data.rows], eta[data.rows])
        return float(data.weights[data.rows] @ residuals**2 / max(data.nobs - parameters, 1))

    def residuals(self, data: Observations, eta: Floats) -> Floats:
        return data.y - self.mean(eta)

    def exposure(self, data: Observations) -> Floats:
        return np.ones(len(data.y))

    def baseline(self, data: Observations, eta: Floats) -> None:
        return None

    def held_out_losses(self, data: Observations, test: Mask) -> HeldOut:
        rows = np.flatnonzero(test)
        return HeldOut(rows, [(1, self.loss(data.subset(rows)))])

    def held_out_deviance(self, data: Observations, test: Mask, loss: float) -> float:
        """Per unit of weight."""
        return float(2 * loss / data.weights[test].sum())

    def statsmodels_glm(self, data: Observations, export: Export, endog: Any = None) -> Any:
        import statsmodels.api as sm

        if endog is None:
            endog = pd.Series(data.y, export.exog.index, name=export.response, copy=True)
        link = getattr(sm.families.links, self.link_name)()
        family = getattr(sm.families, self.name.capitalize())(link)
        offset = data.offset.copy() if data.offset.any() else None
        weights = data.weights / (1 if data.trials is None else data.trials)
        return sm.GLM(endog, export.exog, family, offset, var_weights=weights).fit(export.start)


def exp(eta: Floats) -> Floats:
    """The inverse of the log link, which may overflow in silence."""
    with np.errstate(over="ignore"):
        return np.exp(eta)


def positive_response_varies(data: Observations) -> bool:
    """Under a log link, a constant response still leaves a rate if the offset varies."""
    y = data.y[data.rows]
    return bool(np.ptp(y) > 0 or (y[0] > 0 and np.ptp(data.offset[data.rows]) > 0))
