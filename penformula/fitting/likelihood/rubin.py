"""Rubin's rules, which pool the estimates from m completed tables.

U is the mean of the tables' own covariances, and B is the covariance of their estimates. The pooled
estimate has the covariance T = U + (1 + 1/m) B, and r = (1 + 1/m) B / U is the relative increase in
variance that the missing values cause.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, triangular_root
from ...design.design import Coefficients, Design
from .covariance import ContrastErrors, Covariance, JointTest, wald_statistic

_MOST_PARTS = (
    5  # a correction for few clusters or several variances is averaged over so many tables
)


def complete_df(design: Design, df: float) -> float:
    """Return the most df that a complete table gives a test, in a model with `df` parameters.

    As in R's mice, that is the number of rows, or of a Cox model's events, less the parameters.
    """
    return max(design.outcome.effective_size - df - design.n_constants, 1.0)


def pooled_df(r: Floats | float, imputations: int, complete: Floats | float, k: int = 1) -> Floats:
    """Return Barnard and Rubin's (1999) degrees of freedom, given those of a `complete` table.

    For a joint test of k effects, r is estimated from k times as many deviations (Li, Raghunathan
    and Rubin 1991).
    """
    inverse = 1 / np.asarray(complete, float)
    of_observed = (1 + r) * inverse * (1 + 3 * inverse) / (1 + inverse)
    of_draws = (r / (1 + r)) ** 2 / (k * (imputations - 1))
    with np.errstate(divide="ignore"):
        return 1 / (of_observed + of_draws)


def harmonic_mean(dfs: Iterable[Floats | float]) -> Floats:
    """Return the harmonic mean of several tables' degrees of freedom, which may be infinite."""
    with np.errstate(divide="ignore"):
        return 1 / np.mean([1 / np.asarray(df, float) for df in dfs], axis=0)


def for_pooling(covariance: Covariance, table: int) -> Covariance:
    """Return as much of a covariance as pooling needs, given its table's number from 0."""
    return covariance if table < _MOST_PARTS else Covariance(covariance.root, covariance.df)


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledCovariance(Covariance):
    """The covariance T of a pooled fit. Its `df` is that of a complete table.

    The last `imputations` columns of `root` are a root of (1 + 1/m) B, and the others of U.
    """

    imputations: int
    # The covariances of a few of the tables, if they have a sandwich or several variances.
    parts: tuple[Covariance, ...] = ()

    @classmethod
    def of(
        cls, vectors: list[Floats], covariances: list[Covariance], df: float
    ) -> PooledCovariance:
        """Return the pooled covariance of the tables' coefficient vectors and their covariances.

        `df` is from `complete_df`.
        """
        m = len(vectors)
        parts = [own for own in covariances[:_MOST_PARTS] if own.sandwich or own.components]
        rows = np.unique(np.concatenate([own.root.rows for own in covariances]))
        roots = [own.root.dense(len(vectors[0]))[rows] for own in covariances]
        within = triangular_root(np.hstack(roots).T).T / np.sqrt(m)
        deviations = (vectors - np.mean(vectors, axis=0)).T[rows]
        root = Coefficients(rows, np.hstack([within, deviations * np.sqrt((1 + 1 / m) / (m - 1))]))
        return cls(root, min(covariances[0].df, df), imputations=m, parts=tuple(parts))

    @property
    def sources(self) -> tuple[Covariance, ...]:
        return self.parts

    def split_root(self, contrasts: Floats) -> tuple[Floats, Floats]:
        """Return roots of the two parts of the contrasts' covariance: U, and (1 + 1/m) B."""
        root = self.contrast_root(contrasts)
        return root[:, : -self.imputations], root[:, -self.imputations :]

    def _variances(self, contrasts: Floats) -> tuple[Floats, Floats]:
        """Return each contrast's U, which is NaN if it is aliased, and its (1 + 1/m) B."""
        within, between = ((own**2).sum(axis=1) for own in self.split_root(contrasts))
        return np.where(within > 0, within, np.nan), between

    def errors(self, contrasts: Floats, cautious: bool = False) -> ContrastErrors:
        within, between = self._variances(contrasts)
        plain = np.sqrt(within + between)
        complete: Floats | float = self.df
        if self.parts:
            errors = [part.errors(contrasts, cautious) for part in self.parts]
            within *= np.mean([(own.tested / own.plain) ** 2 for own in errors], axis=0)
            complete = np.minimum(harmonic_mean(own.df for own in errors), self.df)
        df = pooled_df(between / within, self.imputations, complete)
        return ContrastErrors(plain, np.sqrt(within + between), df, plain > 0)

    def missing_information(self, contrasts: Floats) -> Floats:
        """Return each contrast's fraction of missing information, (r + 2 / (df + 3)) / (1 + r).

        df is that of the draws alone, so that few rows or clusters do not count as missing values.
        """
        within, between = self._variances(contrasts)
        r = between / within
        return (r + 2 / (pooled_df(r, self.imputations, np.inf) + 3)) / (1 + r)

    def joint(self, contrasts: Floats, coefficients: Floats) -> JointTest:
        """Return the pooled Wald test, D1 of Li, Raghunathan and Rubin (1991)."""
        within, between = self.split_root(contrasts)
        statistic, directions = wald_statistic(contrasts @ coefficients, within)
        k = len(directions)
        if not k:
            return JointTest(np.nan, 0, np.nan)
        test = JointTest(statistic / k, k, self.df)
        if self.parts:
            corrected = [part.joint(contrasts, coefficients) for part in self.parts]
            plain = (Covariance(part.root, part.df) for part in self.parts)
            total = sum(own.joint(contrasts, coefficients).f for own in plain)
            test = JointTest(
                test.f * sum(own.f for own in corrected) / (total or 1.0),
                float(np.mean([own.numerator_df for own in corrected])),
                float(np.minimum(harmonic_mean(own.denominator_df for own in corrected), self.df)),
            )
        r = wald_statistic(between, within)[0] / k
        df = pooled_df(r, self.imputations, test.denominator_df, k)
        return JointTest(test.f / (1 + r), test.numerator_df, float(df))


def pooled_mean_test(tests: list[JointTest], r: float, k: int, df: float) -> JointTest:
    """Return the pooled test of k effects, from each table's own test and the mean increase r.

    The mean of the tables' F exceeds the F of the pooled estimate by r (m - 1) / (m + 1), on
    average. For Wald's tests this is D1, and for likelihood-ratio tests it is Meng and Rubin's
    (1992) D3, to the same order of approximation. `df` is from `complete_df`.
    """
    m = len(tests)
    f = max(float(np.mean([test.f for test in tests])) - r * (m - 1) / (m + 1), 0.0)
    complete = np.minimum(harmonic_mean(test.denominator_df for test in tests), df)
    numerator_df = float(np.mean([test.numerator_df for test in tests]))
    return JointTest(f / (1 + r), numerator_df, float(pooled_df(r, m, complete, k)))
