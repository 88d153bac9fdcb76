"""The covariance of a maximum-likelihood fit, and the errors of contrasts of its coefficients."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtr, ndtri, stdtr, stdtrit

from ...arrays import Floats, Frozen, Mask, triangular_root
from ...design.design import Coefficients
from ...families.outcome import Outcome
from .components import VarianceComponents
from .sandwich import Sandwich

FEW_CLUSTERS = 50  # with fewer clusters, tests and intervals get a small-sample correction
_RANK_TOLERANCE = 3e-7  # a singular value of a correlation matrix's root below this counts as 0
# A contrast with fewer degrees of freedom than this rests on a handful of clusters, and is
# corrected however many clusters there are.
_FEW_DF = 5


def two_sided(t: Floats, df: Floats) -> Floats:
    """Return two-sided p-values from Student's t, or from the normal where df is infinite."""
    return 2 * np.where(np.isinf(df), ndtr(-np.abs(t)), stdtr(df, -np.abs(t)))


def critical_value(alpha: Floats | float, df: Floats) -> Floats:
    """Return the 1 - alpha / 2 quantile of Student's t, or of the normal where df is infinite."""
    return -np.where(np.isinf(df), ndtri(alpha / 2), stdtrit(df, alpha / 2))


def f_tail(f: Floats | float, numerator: Floats | float, denominator: Floats | float) -> Floats:
    """Return the upper tail of the F distribution, whose `denominator` df may be infinite."""
    if np.isfinite(denominator).all():
        return np.asarray(fdtrc(numerator, denominator, f))
    by_chi_squared = chdtrc(numerator, f * numerator)
    return np.where(np.isinf(denominator), by_chi_squared, fdtrc(numerator, denominator, f))


def wald_statistic(estimates: Floats, root: Floats) -> tuple[float, Floats]:
    """Return b' V^+ b for estimates b with covariance V = root @ root.T, and the directions tested.

    The directions are orthonormal rows, and their number is the statistic's degrees of freedom. If
    `estimates` has a column for each of several vectors b, their statistics are summed.
    """
    errors = np.linalg.norm(root, axis=1)
    errors[errors == 0] = np.inf
    left, values, directions = np.linalg.svd(root / errors[:, None], full_matrices=False)
    kept = values > _RANK_TOLERANCE
    whitened = (estimates.T / errors) @ left[:, kept] / values[kept]
    return float((whitened**2).sum()), directions[kept]


class JointTest(NamedTuple):
    """An F test that several contrasts are all zero. It is NaN if there is nothing to test."""

    f: float
    numerator_df: float
    denominator_df: float  # infinite for a chi-squared test

    @property
    def pvalue(self) -> float:
        return float(f_tail(self.f, self.numerator_df, self.denominator_df))


class ContrastErrors(NamedTuple):
    """The standard errors of several contrasts. An aliased contrast has NaN errors."""

    plain: Floats  # the standard error, as R reports it
    tested: Floats  # the standard error for tests and intervals, corrected for few clusters
    df: Floats  # the degrees of freedom of Student's t; infinite for the normal distribution
    corrected: Mask  # whether `df` is the contrast's own, as with few clusters or several variances


@dataclass(frozen=True, eq=False)
class Covariance(Frozen):
    """The covariance matrix of a fit's coefficient vector, stored as a square root."""

    root: Coefficients  # the covariance is root @ root.T
    df: float  # the degrees of freedom of Student's t; infinite if no dispersion was estimated
    sandwich: Sandwich | None = None  # None if the covariance is model-based
    components: VarianceComponents | None = None  # None unless the errors have several variances

    @classmethod
    def of_components(cls, components: VarianceComponents, residual_df: float) -> Covariance:
        """Return the covariance of a linear model whose errors have several variances."""
        basis = components.basis
        root = basis.values @ triangular_root(components.root).T
        return cls(Coefficients(basis.rows, root), residual_df, components=components)

    @classmethod
    def robust(cls, outcome: Outcome, sandwich: Sandwich, residual_df: float) -> Covariance:
        """Return the sandwich covariance, scaled as by R's coxph or sandwich::vcovCL."""
        factor = outcome.family.sandwich_factor(outcome, sandwich.clusters, residual_df)
        meat = np.linalg.qr(sandwich.scores).R.T * np.sqrt(factor)
        df = min(residual_df, sandwich.clusters - 1) if outcome.family.has_dispersion else np.inf
        return cls(Coefficients(sandwich.basis.rows, sandwich.basis.values @ meat), df, sandwich)

    @property
    def sources(self) -> tuple[Covariance, ...]:
        """The covariances whose sandwich or several variances correct this one's errors."""
        return (self,)

    @property
    def has_components(self) -> bool:
        return any(source.components for source in self.sources)

    def contrast_root(self, contrasts: Floats) -> Floats:
        """Return R such that R @ R.T is the covariance of the contrasts, given as rows."""
        return contrasts[:, self.root.rows] @ self.root.values

    def errors(self, contrasts: Floats, cautious: bool = False) -> ContrastErrors:
        """Return the standard errors of the contrasts, which are given as rows.

        With a sandwich, a contrast that rests on few clusters gets Bell and McCaffrey's correction.
        If `cautious`, every contrast gets the correction, and the floor `Sandwich.least` applies
        too. With several variances, every contrast gets Satterthwaite's degrees of freedom.
        """
        plain = np.linalg.norm(self.contrast_root(contrasts), axis=1)
        plain[plain == 0] = np.nan
        errors = ContrastErrors(
            plain, plain.copy(), np.full(len(plain), float(self.df)), np.zeros(len(plain), bool)
        )
        if components := self.components:
            own = plain > 0
            directions = contrasts[own][:, components.basis.rows] @ components.basis.values
            errors.df[own] = components.satterthwaite(directions.T)
            errors.corrected[own] = True
        sandwich = self.sandwich
        if sandwich is None:
            return errors
        directions = contrasts[:, sandwich.basis.rows] @ sandwich.basis.values
        always = cautious or sandwich.clusters < FEW_CLUSTERS
        candidates = np.flatnonzero(plain > 0)
        if not always and len(candidates) > 1:
            candidates = candidates[sandwich.least_design_df(directions[candidates]) < _FEW_DF]
        for k in candidates:
            length = np.linalg.norm(directions[k])
            spread = sandwich.spread(directions[k, :, None] / length, floor=cautious)
            if always or spread.design_df < _FEW_DF:
                errors.tested[k] = length * np.sqrt(spread.variance or np.nan)
                errors.df[k] = spread.df
                errors.corrected[k] = True
        return errors

    def joint(self, contrasts: Floats, coefficients: Floats) -> JointTest:
        """Return Wald's test that all the contrasts, given as rows, are zero."""
        sandwich = self.sandwich
        few = sandwich is not None and sandwich.clusters < FEW_CLUSTERS
        root = sandwich.basis if sandwich and few else self.root
        if self.components:
            root = self.components.basis
        contrast_root = contrasts[:, root.rows] @ root.values
        statistic, directions = wald_statistic(contrasts @ coefficients, contrast_root)
        count = len(directions)
        if not count:
            return JointTest(np.nan, 0, np.nan)
        if self.components:
            f, df = self.components.test(directions.T, coefficients)
            return JointTest(f, count, df)
        if sandwich and few:
            spread = sandwich.spread(directions.T, floor=False)
            return JointTest(statistic / count / spread.variance, spread.numerator_df, spread.df)
        return JointTest(statistic / count, count, self.df)
