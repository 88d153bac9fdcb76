"""What generalized linear models share. It all follows from the link, variance and deviance."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask, read_only
from ..solver.losses.data import SLOT, Loss
from ..solver.losses.evaluate import derivatives_at, mean_loss
from .base import Export, Family, HeldOutLoss, Predicted
from .observations import Observations

ROWS_PER_PARAMETER = 5  # for a test that is only asymptotic


class Glm(Family):
    has_intercept = True
    takes_strata = False
    has_follow_up = False
    size_name = "n"
    cv_name = "CV"
    shape_parameters = 0
    shape = 0.0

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
            shape=self.shape,
            efron=False,
            cells=read_only(np.empty((0, 0), np.uint32)),
            slots=read_only(np.empty(0, SLOT)),
        )

    def null_loss(self, data: Observations) -> float:
        return mean_loss(self.loss(data), data.offset + self.null_intercept(data)[0])

    def effective_size(self, data: Observations) -> int:
        return int(data.copies.sum())

    def most_parameters(self, data: Observations) -> int:
        """Return the number of rows, less one for a dispersion or a theta."""
        return data.nobs - self.has_dispersion - self.shape_parameters

    def testable_parameters(self, data: Observations) -> float:
        return data.nobs / ROWS_PER_PARAMETER

    def may_be_overdispersed(self, data: Observations) -> bool:
        return not self.has_dispersion

    def scarce_outcomes(self, data: Observations) -> float:
        return np.inf

    def pearson_residuals(self, y: Floats, eta: Floats) -> Floats:
        mean = self.mean(eta)
        sd = np.sqrt(self.variance(mean))
        return np.divide(y - mean, sd, out=np.zeros(len(y)), where=sd > 0)

    def fisher_loss(self, loss: Loss, eta: Floats) -> Loss:
        """The Hessian is linear in y, so its expectation is its value at the mean."""
        if loss.quadratic:
            return loss
        return loss._replace(y=read_only(self.mean(eta)))

    def scores(self, data: Observations, eta: Floats, columns: Floats) -> Floats:
        return columns * derivatives_at(self.loss(data), eta).gradient

    def sandwich_factor(self, data: Observations, clusters: int, residual_df: float) -> float:
        """As sandwich::vcovCL has it for glm, and for lm."""
        lost = (data.nobs - 1) / residual_df if self.least_squares else 1.0
        return lost * clusters / max(clusters - 1, 1)

    def pearson(self, data: Observations, eta: Floats, parameters: float) -> float:
        residuals = self.pearson_residuals(data.y[data.rows], eta[data.rows])
        return float(data.weights[data.rows] @ residuals**2 / max(data.nobs - parameters, 1))

    def residuals(self, data: Observations, eta: Floats) -> Floats:
        return data.y - self.mean(eta)

    def observed_means(self, data: Observations, weights: Floats, times: Floats) -> Floats:
        return weights @ data.y / np.maximum(weights.sum(axis=1), 1e-300)

    def baseline(self, data: Observations, eta: Floats) -> None:
        return None

    def held_out_losses(
        self, data: Observations, test: Mask, whole: Loss, training: Loss
    ) -> HeldOutLoss:
        rows = np.flatnonzero(test)
        return HeldOutLoss(rows, [(1, self.loss(data.subset(rows)))])

    def score(self, data: Observations, held_out: Predicted) -> dict[str, float]:
        """Return the held-out deviance per unit of weight."""
        return {"deviance": float(2 * held_out.loss / data.weights[held_out.test].sum())}

    def statsmodels_family(self, families: Any) -> Any:
        """`families` is statsmodels' module of that name."""
        return getattr(families, self.name.capitalize())(getattr(families.links, self.link_name)())

    def endog(self, data: Observations, export: Export) -> pd.Series | pd.DataFrame:
        """Return a copy of the response, in the form that statsmodels' GLM takes."""
        return pd.Series(data.y, export.exog.index, name=export.response, copy=True)

    def to_statsmodels(self, data: Observations, export: Export) -> Any:
        import statsmodels.api as sm
        from statsmodels.tools.sm_exceptions import SpecificationWarning

        family = self.statsmodels_family(sm.families)
        offset = data.offset.copy() if data.offset.any() else None
        weights = data.weights / (1 if data.trials is None else data.trials)
        model = sm.GLM(self.endog(data, export), export.exog, family, offset, var_weights=weights)
        if export.sandwich is None:
            return model.fit(export.start)
        with warnings.catch_warnings(action="ignore", category=SpecificationWarning):  # of weights
            results = model.fit(export.start, **sandwich_options(data))
        results.cov_params_default[:] = export.sandwich
        return results


def sandwich_options(data: Observations) -> dict[str, Any]:
    """For the `fit` of statsmodels' linear models and GLMs."""
    if not data.robust:
        return {}
    return {"cov_type": "cluster", "cov_kwds": {"groups": data.cluster_labels()}}


def exp(eta: Floats) -> Floats:
    """The inverse of the log link, which may overflow in silence."""
    with np.errstate(over="ignore"):
        return np.exp(eta)
