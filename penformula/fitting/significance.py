"""Score, Wald and likelihood-ratio tests of whole blocks, at unpenalized fits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from ..arrays import Floats, Indices
from ..formula.design import Design
from ..solver.losses.evaluate import derivatives_at, multiply_by_hessian
from .criteria import residual_df
from .likelihood import Likelihood

_NO_INFORMATION = 1e-9  # a variance, relative to the null model's curvature
_ROUNDING = 1e-24  # the dispersion of a perfect fit, relative to the response's variance


def _quadratic_form(vector: Floats, covariance: Floats, least: float) -> tuple[float, int]:
    """v' C^+ v, and the rank of C, counting the eigenvalues above `least`."""
    values, vectors = np.linalg.eigh(covariance)
    kept = values > least
    return float(((vector @ vectors[:, kept]) ** 2 / values[kept]).sum()), int(kept.sum())


def tail(
    design: Design, statistic: Floats | float, df: Floats | float, residual: Floats | float
) -> Floats:
    """The p-value of a chi-squared statistic; by F if a dispersion was estimated."""
    statistic = np.maximum(statistic, 0)
    numerator = np.maximum(df, 1)
    if design.outcome.family.has_dispersion:
        p = fdtrc(numerator, np.maximum(residual, 1), statistic / numerator)
    else:
        p = chdtrc(numerator, statistic)
    return np.where(np.greater(df, 0), p, 1.0)


class Test(NamedTuple):
    deviance: float  # its fall; for least squares, the sum of squares
    statistic: float  # chi-squared, or F times its df
    df: int
    pvalue: float


def wald_test(fit: Likelihood, columns: Indices) -> Test:
    """That these coefficients are zero."""
    root = fit.root.dense(fit.design.layout.size)[columns]
    error = np.linalg.norm(root, axis=1)
    estimated = error > 0
    z = fit.coefficients[columns[estimated]] / error[estimated]
    root = root[estimated] / error[estimated, None]
    statistic, df = _quadratic_form(z, root @ root.T, 1e-13)
    pvalue = float(tail(fit.design, statistic, df, residual_df(fit.design, fit.df)))
    return Test(statistic * fit.dispersion, statistic, df, pvalue)


def nested_test(smaller: Likelihood, larger: Likelihood, full: Likelihood | None = None) -> Test:
    """The likelihood-ratio test, with the dispersion of `full`, or else of `larger`.

    A separated fit counts with the bound that it approaches.
    """
    full = full or larger
    design = full.design
    df = larger.df - smaller.df
    deviance = max(2 * design.outcome.total * (smaller.loss - larger.loss), 0.0) if df else 0.0
    statistic = deviance / max(full.dispersion, _ROUNDING * design.outcome.unit**2)
    pvalue = float(tail(design, statistic, df, residual_df(design, full.df)))
    return Test(deviance, statistic, df, pvalue)


class ScoreTests:
    """Tests every block for entry at once, from one product with the loss's Hessian."""

    def __init__(self, design: Design) -> None:
        layout = design.layout
        share = design.outcome.share
        x = design.matrix(np.arange(layout.size))  # the last row is the intercept's
        if layout.centred:
            x[:-1] -= x[:-1, [np.argmax(share)]]  # makes a constant exactly zero
            x[:-1] -= (x[:-1] @ share)[:, None]
        rms = np.sqrt(np.einsum("ji,ji,i->j", x, x, share))
        x /= np.where(rms > 0, rms, np.inf)[:, None]
        self._design = design
        self._x = x
        self._wider = {b: layout.columns(b) for b in [*layout.wider, *layout.collapsed]}

    def __call__(self, fit: Likelihood, inside: Indices) -> tuple[Floats, Floats]:
        """By block, the statistic and the p-value. `inside` lists the fit's coefficients."""
        design = self._design
        outcome = design.outcome
        x = self._x
        eta = design.eta(fit.limit)
        score = x @ derivatives_at(outcome.loss, eta).gradient
        expected = outcome.family.fisher_loss(outcome.loss)
        hx = np.empty_like(x)
        multiply_by_hessian(expected, derivatives_at(expected, eta), x, hx)

        # The score's covariance is x H x', less what the columns inside explain of it.
        if design.has_constant:
            inside = np.append(inside, len(x) - 1)
        least = _NO_INFORMATION * outcome.curvature
        cross = hx @ x[inside].T
        values, vectors = np.linalg.eigh(cross[inside])
        kept = values > 1e-3 * least
        explained = cross @ (vectors[:, kept] / np.sqrt(values[kept]))

        statistic = np.zeros(len(design.layout.blocks))
        df = np.zeros(len(design.layout.blocks))
        blocks, columns, _ = design.layout.singles
        variance = (np.einsum("ji,ji->j", x, hx) - (explained**2).sum(axis=1))[columns]
        df[blocks] = variance > least
        statistic[blocks] = score[columns] ** 2 / np.where(variance > least, variance, np.inf)
        for b, own in self._wider.items():
            covariance = x[own] @ hx[own].T - explained[own] @ explained[own].T
            statistic[b], df[b] = _quadratic_form(score[own], covariance, least)

        residual = residual_df(design, fit.df) - df
        if outcome.family.least_squares:  # the statistic is the fall in the mean squared residual
            statistic *= residual / np.maximum(2 * fit.loss - statistic, 1e-20 * outcome.unit**2)
        else:
            statistic *= outcome.total / fit.dispersion
        return statistic, tail(design, statistic, df, residual)
