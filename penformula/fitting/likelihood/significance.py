"""Score, Wald and likelihood-ratio tests of whole blocks, at unpenalized fits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Indices
from ...design.design import Design
from ...solver.losses.evaluate import derivatives_at, hessian_products
from ..criteria import residual_df
from .covariance import JointTest, f_tail, wald_statistic
from .fit import UnpenalizedFit
from .pooled import Maximized, PooledFit
from .rubin import pooled_mean_test
from .sandwich import cluster_sums, variance_floor

_NO_INFORMATION = 1e-9  # a score's variance counts as zero below this share of the null curvature
_ROUNDING = 1e-24  # the dispersion of a perfect fit, relative to the response's variance
# With x parameters per event, the likelihood-ratio statistic is about (1 - x)^-1.5 times a
# chi-squared variable. The exponent is from simulation: see docs/study-collapsing.md. The "events"
# are those that `Family.scarce_outcomes` counts.
_INFLATION = 1.5
MOST_PARAMETERS = 0.75  # the most parameters per event with which a test is reliable
_NEGLIGIBLE = 1.03  # a small-sample factor no larger than this is not applied


def quadratic_form(vector: Floats, covariance: Floats, least: float) -> tuple[float, int]:
    """Return v' C^+ v and the rank of C, counting only the eigenvalues of C above `least`."""
    values, vectors = np.linalg.eigh(covariance)
    kept = values > least
    return float(((vector @ vectors[:, kept]) ** 2 / values[kept]).sum()), int(kept.sum())


def denominator_df(design: Design, residual: Floats | float) -> Floats:
    """Return the denominator df of an F test, or infinity if the test is a chi-squared test.

    Tests are F tests if a dispersion or an overdispersion was estimated, on `residual` df.
    """
    outcome = design.outcome
    is_f = outcome.has_f_tests & (np.greater(residual, 0) | outcome.family.has_dispersion)
    return np.where(is_f, np.maximum(residual, 1), np.inf)


def tail(
    design: Design, statistic: Floats | float, df: Floats | float, residual: Floats | float
) -> Floats:
    """Return the p-value of a chi-squared statistic on `df` degrees of freedom, or 1 if df is 0.

    If a dispersion or an overdispersion was estimated, statistic / df is referred to the F
    distribution, with `residual` degrees of freedom in the denominator.
    """
    numerator = np.maximum(df, 1)
    p = f_tail(np.maximum(statistic, 0) / numerator, numerator, denominator_df(design, residual))
    return np.where(np.greater(df, 0), p, 1.0)


def small_sample_factor(design: Design, df: float) -> float:
    """Return the factor (1 - x)^-1.5 by which few events inflate a likelihood-ratio statistic.

    x is the number of parameters per event, in a model with `df` degrees of freedom.
    """
    scarce = design.outcome.family.scarce_outcomes(design.outcome)
    x = min((df + design.has_constant * design.outcome.family.depth) / scarce, MOST_PARAMETERS)
    factor = float((1 - x) ** -_INFLATION)
    return factor if factor > _NEGLIGIBLE else 1.0


class Test(NamedTuple):
    """The result of testing that some coefficients are all zero."""

    deviance: float  # the fall in deviance; for least squares, the sum of squares; NaN if pooled
    statistic: float  # the chi-squared statistic, or F times `df`
    df: int  # the number of parameters tested
    numerator_df: float  # equals `df`, unless a sandwich gives the tested effects unequal variances
    denominator_df: float  # infinite for a chi-squared test; NaN if too few clusters allow no test

    @property
    def as_f(self) -> JointTest:
        return JointTest(self.statistic / max(self.df, 1), self.numerator_df, self.denominator_df)

    @property
    def pvalue(self) -> float:
        """The p-value, which is 1 if there is no test."""
        if not self.df or np.isnan(self.denominator_df):
            return 1.0
        return self.as_f.pvalue


def _model_based_test(full: UnpenalizedFit, deviance: float, statistic: float, df: int) -> Test:
    """Return the test of a statistic that was scaled by the dispersion of `full`."""
    denominator = denominator_df(full.design, residual_df(full.design, full.df))
    return Test(deviance, statistic, df, df, float(denominator))


def _wald_test(fit: UnpenalizedFit, estimates: Floats, root: Floats) -> Test:
    """Return Wald's test of estimates whose classical covariance is root @ root.T."""
    statistic, directions = wald_statistic(estimates, root)
    deviance = statistic * fit.dispersion
    if fit.design.outcome.needs_overdispersion:
        statistic = deviance / fit.test_dispersion
    return _model_based_test(fit, deviance, statistic, len(directions))


def wald_test(fit: Maximized, columns: Indices) -> Test:
    """Return Wald's test that the coefficients at `columns` are zero, with classical errors."""
    columns = fit.design.layout.in_all_equations(columns)
    if isinstance(fit, PooledFit):
        contrasts = 1.0 * (columns[:, None] == np.arange(fit.design.layout.size))
        f, k, denominator = fit.covariance.joint(contrasts, fit.limit)
        return Test(np.nan, f * k, int(k), k, denominator)
    root = fit.covariance.root
    own_root = (columns[:, None] == root.rows) @ root.values
    return _wald_test(fit, fit.coefficients[columns], own_root)


def _relative_increase(fit: PooledFit, contrasts: Floats) -> float:
    """Return r, the mean relative increase in the contrasts' variances from the missing values.

    The directions are weighted by the model-based covariance, because a sandwich of few clusters
    may be singular.
    """
    first = fit.each[0]
    weighting = contrasts[:, first.basis.rows] @ first.basis.values
    roots = fit.covariance.split_root(contrasts)
    within, between = (wald_statistic(root, weighting)[0] for root in roots)
    if first.design.outcome.needs_overdispersion and not first.design.outcome.robust:
        within *= np.mean([own.test_dispersion / own.dispersion for own in fit.each])
    return between / within if within else 0.0


def _joint_test(fit: Maximized, contrasts: Floats) -> JointTest:
    """Return Wald's test of the contrasts. Only a single fit's allows for overdispersion."""
    if isinstance(fit, PooledFit) or fit.design.outcome.robust or fit.components:
        return fit.covariance.joint(contrasts, fit.limit)
    return _wald_test(fit, contrasts @ fit.limit, fit.covariance.contrast_root(contrasts)).as_f


def contrasts_pvalue(fit: Maximized, contrasts: Floats) -> float:
    """Return the p-value of Wald's test that the contrasts, given as rows, are all zero.

    Like the test of a term, it allows for any overdispersion, sandwich or several variances.
    """
    if isinstance(fit, PooledFit) and fit.design.outcome.needs_overdispersion:
        tests = [_joint_test(own, contrasts) for own in fit.each]
        increase = _relative_increase(fit, contrasts)
        k = np.linalg.matrix_rank(contrasts)
        return pooled_mean_test(tests, increase, k, fit.covariance.df).pvalue
    return _joint_test(fit, contrasts).pvalue


def nested_test(
    smaller: Maximized, larger: Maximized, full: Maximized | None = None, inflation: float = 1.0
) -> Test:
    """Return the test between nested fits, as in `_deviance_test`, pooled over any imputations."""
    full = full or larger
    tests = [_deviance_test(*fits, inflation) for fits in zip(smaller.each, larger.each, full.each)]
    k = tests[0].df
    measured = full if full.components else larger  # the fit whose covariance the tests use
    if not (isinstance(measured, PooledFit) and k):
        return tests[0]
    contrasts = larger.structure.contrasts_beyond(larger.design.layout, smaller.structure)
    increase = _relative_increase(measured, contrasts) / inflation
    each = [test.as_f for test in tests]
    f, numerator, denominator = pooled_mean_test(each, increase, k, measured.covariance.df)
    return Test(np.nan, f * k, k, numerator, denominator)


def _deviance_test(
    smaller: UnpenalizedFit, larger: UnpenalizedFit, full: UnpenalizedFit, inflation: float
) -> Test:
    """Return the test of the fall in deviance between nested fits: a likelihood-ratio or F test.

    The fall is divided by `inflation`, and by the dispersion of `full`, a model that holds both.
    With a sandwich, the mean variance of the tested effects replaces the dispersion (Rao and Scott
    1984). If `full` has several variances, the test is Wald's, of the effects that `larger` adds. A
    separated fit contributes the bound that its deviance approaches.
    """
    design = larger.design
    outcome = design.outcome
    df = larger.df - smaller.df
    if df <= 0:
        return Test(0.0, 0.0, 0, 0.0, np.nan)
    smaller = smaller.with_shape_of(larger)
    deviance = max(2 * outcome.total * (smaller.loss - larger.loss), 0.0)
    if components := full.components:
        f, denominator = components.test(components.beyond(smaller.basis, larger.basis), full.limit)
        return Test(deviance, f * df / inflation, df, df, denominator)
    least = _ROUNDING * outcome.unit**2
    if not outcome.robust:
        statistic = deviance / max(full.test_dispersion, least) / inflation
        return _model_based_test(full, deviance, statistic, df)
    spread = larger.sandwich.spread(larger.sandwich.beyond(design, smaller.basis))
    statistic = deviance / max(outcome.total * spread.variance, least) / inflation
    return Test(deviance, statistic, df, spread.numerator_df, spread.df)


class ScoreTests:
    """Rao's score tests for adding each block of a design to a fit.

    All blocks are tested at once, from one product of the design with the loss's Hessian.
    """

    def __init__(self, design: Design) -> None:
        layout = design.layout
        share = design.outcome.share
        x = design.whole_matrix()
        if layout.centred:
            slopes = x[: layout.intercepts.start]
            slopes -= slopes[..., [np.argmax(share)]]  # makes a constant column exactly zero
            slopes -= (slopes @ share)[..., None]
        x = x.reshape(layout.size, -1)
        rms = np.sqrt(np.einsum("ji,ji,i->j", x, x, np.tile(share, layout.n_intercepts)))
        x /= np.where(rms > 0, rms, np.inf)[:, None]
        self._x = x
        wider = [*layout.wide_blocks, *layout.collapsed]
        if layout.n_equations > 1:
            wider += layout.singles.blocks.tolist()
        self._wider = {b: layout.in_all_equations(layout.columns(b)) for b in wider}

    def __call__(self, fit: UnpenalizedFit, inside: Indices) -> tuple[Floats, Floats]:
        """Return each block's chi-squared statistic and p-value for entering `fit`.

        `inside` lists the positions of the fit's coefficients, without the intercept. A block that
        would add nothing has a statistic of 0 and a p-value of 1.
        """
        design = fit.design
        outcome = design.outcome
        x = self._x
        eta = fit.eta
        score = x @ derivatives_at(outcome.loss, eta).gradient
        expected = outcome.fisher_loss(eta)
        hx = hessian_products(expected, derivatives_at(expected, eta), x)

        # The scores' covariance is x H x', less the part that the fit's columns explain.
        layout = design.layout
        inside = (
            layout.with_intercepts(inside)
            if design.has_constant
            else layout.in_all_equations(inside)
        )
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
        """Return for each block the ratio of its scores' sandwich and model-based variances.

        Each row of `efficient` is a column of the design, with the fit's columns projected out.
        `variances` holds the model-based variance of each column's score.
        """
        outcome = fit.design.outcome
        eta = fit.eta
        columns = efficient.reshape(len(efficient), *eta.shape)
        scores = cluster_sums(outcome) @ outcome.family.scores(outcome, eta, columns).T
        meat = (scores**2).sum(axis=0)
        ratios = np.ones(len(fit.design.layout.blocks))
        blocks, places, _ = fit.design.layout.singles
        ratios[blocks] = meat[places] / variances[places]
        for b, own in self._wider.items():
            ratios[b] = meat[own].sum() / max(variances[own].sum(), 1e-300)
        least = variance_floor(outcome, eta, fit.df)
        return np.maximum(ratios, max(least, _ROUNDING * outcome.unit**2))
