"""The parts of `Family` that follow from a generalized linear model's link and variance."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Indices, read_only
from ..solver.losses.data import Loss
from ..solver.losses.evaluate import derivatives_at, mean_loss
from .base import Export, Family, Predicted
from .observations import Observations

ROWS_PER_PARAMETER = 5  # the rows, or Cox events, that an asymptotic test needs per parameter


class Glm(Family):
    """The family of a generalized linear model (GLM), whose loss is a weighted sum over rows."""

    has_intercept = True
    takes_strata = False
    has_follow_up = False
    is_subdistribution = False
    size_name = "n"
    cv_name = "CV"
    shape_parameters = 0
    shape = 0.0

    kernel: int  # the constant that selects the loss in solver/losses, such as POISSON
    link_name: str  # the name of the link's class in statsmodels, such as "Log"
    separable: bool  # whether the outcome can be separated, so that coefficients diverge

    @abstractmethod
    def link(self, mean: Floats) -> Floats:
        """Return the linear predictor at which the response has this mean."""

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """Return the variance function V(mean): the variance at a weight and dispersion of 1."""

    @abstractmethod
    def deviance_constant(self, data: Observations) -> float:
        """Return the constant that, added to the kernel's mean loss, gives deviance / (2 W).

        The constant is minus the kernel's mean loss when each row's mean equals its response.
        """

    def loss(self, data: Observations) -> Loss:
        return data.as_loss(
            self.kernel,
            quadratic=self.least_squares,
            diagonal=True,
            separable=self.separable,
            constant=float(self.deviance_constant(data)),
            shape=self.shape,
        )

    def null_loss(self, data: Observations) -> float:
        """Return the mean loss of the model with only the offset and `null_intercept`."""
        return mean_loss(self.loss(data), data.offset + self.null_intercept(data)[0])

    def effective_size(self, data: Observations) -> int:
        return data.n_copies

    def most_parameters(self, data: Observations) -> int:
        """Return the number of rows, less one for a dispersion or an estimated shape."""
        return data.nobs - int(self.has_dispersion) - self.shape_parameters

    def testable_parameters(self, data: Observations) -> float:
        return data.nobs / ROWS_PER_PARAMETER

    def may_be_overdispersed(self, data: Observations) -> bool:
        return not self.has_dispersion

    def scarce_outcomes(self, data: Observations) -> float:
        return np.inf

    def pearson_residuals(self, y: Floats, eta: Floats) -> Floats:
        """Return (y - mean) / sqrt(V(mean)) without weights, or 0 where the variance is 0."""
        mean = self.mean(eta)
        sd = np.sqrt(self.variance(mean))
        return np.divide(y - mean, sd, out=np.zeros(len(y)), where=sd > 0)

    def fisher_loss(self, loss: Loss, eta: Floats) -> Loss:
        """Return the loss with y replaced by its mean, since the Hessian is linear in y."""
        if loss.quadratic:
            return loss
        return loss._replace(y=read_only(self.mean(eta)))

    def scores(self, data: Observations, eta: Floats, columns: Floats) -> Floats:
        return columns * derivatives_at(self.loss(data), eta).gradient

    def sandwich_factor(self, data: Observations, clusters: int, residual_df: float) -> float:
        """Return G / (G - 1), times (n - 1) / (n - k) for least squares, as in R's vcovCL."""
        lost = (data.nobs - 1) / residual_df if self.least_squares else 1.0
        return lost * clusters / max(clusters - 1, 1)

    def pearson(self, data: Observations, eta: Floats, parameters: float) -> float:
        residuals = self.pearson_residuals(data.y[data.rows], eta[data.rows])
        return float(data.weights[data.rows] @ residuals**2 / max(data.n_copies - parameters, 1))

    def residuals(self, data: Observations, eta: Floats) -> Floats:
        return data.y - self.mean(eta)

    def row_deviances(
        self, data: Observations, fitted: Floats, rows: Indices, eta: Floats
    ) -> Floats:
        from statsmodels.genmod import families

        y = np.broadcast_to(data.y[rows, None], eta.shape)
        return self.statsmodels_family(families).resid_dev(y, self.mean(eta)) ** 2

    def observed_means(self, data: Observations, weights: Floats, times: Floats) -> Floats:
        return weights @ data.y / np.maximum(weights.sum(axis=1), 1e-300)

    def baseline(self, data: Observations, eta: Floats) -> None:
        return None

    def score(self, data: Observations, held_out: Predicted) -> dict[str, float]:
        """Return the held-out deviance per unit of weight."""
        return {"deviance": float(2 * held_out.loss / data.weights[held_out.test].sum())}

    def statsmodels_family(self, families: Any) -> Any:
        """Return the matching family from `families`, which is the module `sm.families`."""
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
        # statsmodels warns about its own sandwich with weights, but that sandwich is replaced here.
        with warnings.catch_warnings(action="ignore", category=SpecificationWarning):
            results = model.fit(export.start, **sandwich_options(data))
        results.cov_params_default[:] = export.sandwich
        return results


def sandwich_options(data: Observations) -> dict[str, Any]:
    """Return the arguments that ask statsmodels' `fit` for a sandwich, if the data need one."""
    if not data.robust:
        return {}
    return {"cov_type": "cluster", "cov_kwds": {"groups": data.cluster_labels()}}


def exp(eta: Floats) -> Floats:
    """Return exp(eta), the inverse of the log link, with no warning if it overflows."""
    with np.errstate(over="ignore"):
        return np.exp(eta)
