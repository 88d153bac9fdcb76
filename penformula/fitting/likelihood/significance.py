"""Score, Wald and likelihood-ratio tests of whole blocks, at unpenalized fits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from ...arrays import Floats, Indices
from ...design.design import Design
from ...solver.losses.evaluate import derivatives_at, hessian_products
from ..criteria import residual_df
from .covariance import wald_statistic
from .fit import UnpenalizedFit
from .sandwich import cluster_sums, variance_floor

_NO_INFORMATION = 1e-9  # a variance, relative to the null model's curvature
_ROUNDING = 1e-24  # the dispersion of a perfect fit, relative to the response's variance
# With x parameters for each scarce outcome, the deviance is about (1 - x)^-1.5 times chi-squared.
# The constant is from simulation: see docs/study-collapsing.md.
_INFLATION = 1.5
MOST_PARAMETERS = 0.75  # for each scarce outcome; with more, no test is to be trusted
_NEGLIGIBLE = 1.03  # below this factor, the test stays the textbook one


def quadratic_form(vector: Floats, covariance: Floats, least: float) -> tuple[float, int]:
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
    p = chdtrc(numerator, statistic)
    if design.outcome.has_f_tests:
        by_f = fdtrc(numerator, np.maximum(residual, 1), statistic / numerator)
        p = np.where(np.greater(residual, 0) | design.outcome.family.has_dispersion, by_f, p)
    return np.where(np.greater(df, 0), p, 1.0)


def small_sample_factor(design: Design, df: float) -> float:
    """How far the deviance overstates chi-squared, for models of about this size."""
    scarce = design.outcome.family.scarce_outcomes(design.outcome)
    x = min((df + design.has_constant) / scarce, MOST_PARAMETERS)
    factor = float((1 - x) ** -_INFLATION)
    return factor if factor > _NEGLIGIBLE else 1.0


class Test(NamedTuple):
    deviance: float  # its fall; for least squares, the sum of squares
    statistic: float  # chi-squared, or F times its df
    df: int
    pvalue: float


def wald_test(fit: UnpenalizedFit, columns: Indices) -> Test:
    """That these coefficients are zero. It is not for a sandwich."""
    root = fit.covariance.root.dense(fit.design.layout.size)[columns]
    statistic, directions = wald_statistic(fit.coefficients[columns], root)
    df = len(directions)
    deviance = statistic * fit.dispersion
    if fit.design.outcome.needs_overdispersion:
        statistic = deviance / fit.test_dispersion
    pvalue = float(tail(fit.design, statistic, df, residual_df(fit.design, fit.df)))
    return Test(deviance, statistic, df, pvalue)


def nested_test(
    smaller: UnpenalizedFit,
    larger: UnpenalizedFit,
    full: UnpenalizedFit | None = None,
    inflation: float = 1.0,
) -> Test:
    """The fall in deviance, over `inflation` and the dispersion of `full`, or else of `larger`.

    With a sandwich, the mean variance of what is tested takes the dispersion's place (Rao and Scott
    1984). A separated fit counts with the bound that it approaches.
    """
    full = full or larger
    design = larger.design
    outcome = design.outcome
    df = larger.df - smaller.df
    if df <= 0:
        return Test(0.0, 0.0, 0, 1.0)
    smaller = smaller.with_shape_of(larger)
    deviance = max(2 * outcome.total * (smaller.loss - larger.loss), 0.0)
    least = _ROUNDING * outcome.unit**2
    if not outcome.robust:
        statistic = deviance / max(full.test_dispersion, least) / inflation
        pvalue = tail(design, statistic, df, residual_df(design, full.df))
        return Test(deviance, statistic, df, float(pvalue))
    spread = larger.sandwich.spread(larger.sandwich.beyond(design, smaller.basis))
    statistic = deviance / max(outcome.total * spread.variance, least) / inflation
    pvalue = fdtrc(spread.numerator_df, spread.df, statistic / df)
    return Test(deviance, statistic, df, 1.0 if np.isnan(pvalue) else float(pvalue))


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
        self._x = x
        self._wider = {b: layout.columns(b) for b in [*layout.wide_blocks, *layout.collapsed]}

    def __call__(self, fit: UnpenalizedFit, inside: Indices) -> tuple[Floats, Floats]:
        """By block, the statistic and the p-value. `inside` lists the fit's coefficients."""
        design = fit.design
        outcome = design.outcome
        x = self._x
        eta = fit.eta
        score = x @ derivatives_at(outcome.loss, eta).gradient
        expected = outcome.fisher_loss(eta)
        hx = hessian_products(expected, derivatives_at(expected, eta), x)

        # The score's covariance is x H x', less what the columns inside explain of it.
        if design.has_constant:
            inside = np.append(inside, len(x) - 1)
        least = _NO_INFORMATION * outcome.curvature
        cross = hx @ x[inside].T
        values, vectors = np.linalg.eigh(cross[inside])
        kept = values > 1e-3 * least
        to_orthonormal = vectors[:, kept] / np.sqrt(values[kept])
        explained = cross @ to_orthonormal
        variances = np.einsum("ji,ji->j", x, hx) - (explained**2).sum(axis=1)

        statistic = np.zeros(len(design.layout.blocks))
        df = np.zeros(len(design.layout.blocks))
        blocks, columns, _ = design.layout.singles
        variance = variances[columns]
        df[blocks] = variance > least
        statistic[blocks] = score[columns] ** 2 / np.where(variance > least, variance, np.inf)
        for b, own in self._wider.items():
            covariance = x[own] @ hx[own].T - explained[own] @ explained[own].T
            statistic[b], df[b] = quadratic_form(score[own], covariance, least)

        residual = residual_df(design, fit.df) - df
        if outcome.robust:
            efficient = x - explained @ (to_orthonormal.T @ x[inside])
            statistic /= self._sandwich_variances(fit, efficient, np.maximum(variances, least))
        elif outcome.family.least_squares:  # the statistic is the fall in the mean squared residual
            statistic *= residual / np.maximum(2 * fit.loss - statistic, 1e-20 * outcome.unit**2)
        else:
            statistic *= outcome.total / fit.test_dispersion
        return statistic, tail(design, statistic, df, residual)

    def _sandwich_variances(
        self, fit: UnpenalizedFit, efficient: Floats, variances: Floats
    ) -> Floats:
        """By block: the variance of its scores over their information, which is `variances`."""
        outcome = fit.design.outcome
        scores = cluster_sums(outcome) @ outcome.family.scores(outcome, fit.eta, efficient).T
        meat = (scores**2).sum(axis=0)
        ratios = np.ones(len(fit.design.layout.blocks))
        blocks, columns, _ = fit.design.layout.singles
        ratios[blocks] = meat[columns] / variances[columns]
        for b, own in self._wider.items():
            ratios[b] = meat[own].sum() / max(variances[own].sum(), 1e-300)
        least = variance_floor(outcome, fit.eta, fit.df)
        return np.maximum(ratios, max(least, _ROUNDING * outcome.unit**2))
