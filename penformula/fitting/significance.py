"""Score and Wald tests of whole blocks, at an unpenalized fit."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtrc, fdtrc

from ..arrays import Array
from ..formula.design import Design
from ..results.effects import residual_df
from ..solver.losses.evaluate import derivatives_at, multiply_by_hessian
from .likelihood import Likelihood, has_constant

_RANK = 1e-9


def _quadratic_form(vector: Array, covariance: Array, least: float) -> tuple[float, int]:
    values, vectors = np.linalg.eigh(covariance)
    keep = values > least
    return float(((vector @ vectors[:, keep]) ** 2 / values[keep]).sum()), int(keep.sum())


def tail(design: Design, statistic: Array | float, df: Array | float, left: Array | float) -> Array:
    """The p-value of a chi-squared statistic; by F with `left` df if a variance was estimated."""
    count = np.maximum(df, 1)
    if design.outcome.family in ("gaussian", "gamma"):
        p = fdtrc(count, np.maximum(left, 1), np.maximum(statistic, 0) / count)
    else:
        p = chdtrc(count, np.maximum(statistic, 0))
    return np.where(np.greater(df, 0), p, 1.0)


def wald_test(fit: Likelihood, columns: Array) -> tuple[float, float]:
    """The statistic and p-value for these coefficients being zero."""
    root = fit.root.dense(fit.design.layout.size)[columns]
    error = np.linalg.norm(root, axis=1)
    root, z = (
        root[error > 0] / error[error > 0, None],
        fit.coefficients[columns[error > 0]] / error[error > 0],
    )
    statistic, df = _quadratic_form(z, root @ root.T, 1e-13)
    return statistic, float(tail(fit.design, statistic, df, residual_df(fit.design, fit.df)))


def likelihood_ratio_test(smaller: Likelihood, larger: Likelihood) -> float:
    """The p-value for nested fits of a family that has no dispersion. Either may be separated."""
    statistic = 2 * larger.design.outcome.loss.total * (smaller.loss - larger.loss)
    return float(tail(larger.design, statistic, larger.df - smaller.df, np.inf))


class ScoreTests:
    """Tests every block for entry at once, from one product with the loss's Hessian."""

    def __init__(self, design: Design) -> None:
        self.design, layout, share = design, design.layout, design.outcome.share
        self.x = design.matrix(np.arange(layout.size))  # the last row is the intercept's
        if layout.centred:
            self.x[:-1] -= self.x[:-1, [np.argmax(share)]]  # makes a constant exactly zero
            self.x[:-1] -= (self.x[:-1] @ share)[:, None]
        size = np.sqrt(np.einsum("ji,ji,i->j", self.x, self.x, share))
        self.x /= np.where(size > 0, size, np.inf)[:, None]
        self.singles, self.columns, _, wider = layout.penalized
        self.wider = {b: layout.columns(b) for b in [*wider, *layout.collapsed]}

    def __call__(self, fit: Likelihood, inside: Array) -> tuple[Array, Array]:
        """By block, the statistic and the p-value. `inside` lists the fit's coefficients."""
        design, outcome, x = self.design, self.design.outcome, self.x
        eta, curved = design.eta(fit.limit), np.empty_like(x)
        point = derivatives_at(outcome.loss, eta)
        if outcome.family == "gamma":
            point.diagonal[:] = outcome.share  # expected information
        multiply_by_hessian(outcome.loss, point, x, curved)
        least = _RANK * outcome.curvature
        inside = np.append(inside, np.arange(len(x) - has_constant(design), len(x)))
        cross = curved @ x[inside].T
        values, vectors = np.linalg.eigh(cross[inside])
        explained = cross @ (
            vectors[:, values > 1e-3 * least] / np.sqrt(values[values > 1e-3 * least])
        )
        score = x @ point.gradient
        variance = (np.einsum("ji,ji->j", x, curved) - (explained**2).sum(axis=1))[self.columns]

        statistic, df = np.zeros((2, len(design.layout.blocks)))
        df[self.singles] = variance > least
        statistic[self.singles] = score[self.columns] ** 2 / np.where(
            variance > least, variance, np.inf
        )
        for b, own in self.wider.items():
            covariance = x[own] @ curved[own].T - explained[own] @ explained[own].T
            statistic[b], df[b] = _quadratic_form(score[own], covariance, least)
        left = residual_df(design, fit.df) - df
        if outcome.family == "gaussian":  # the statistic is the fall in the mean squared residual
            statistic *= left / np.maximum(2 * fit.loss - statistic, 1e-20 * outcome.unit**2)
        else:
            statistic *= outcome.loss.total / outcome.dispersion(eta, fit.df + has_constant(design))
        return statistic, tail(design, statistic, df, left)
