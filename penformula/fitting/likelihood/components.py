"""Tests in a linear model whose errors have several variances, each estimated from the data.

The variances are those of error strata (reml.py), or of groups of rows (unequal.py). The section
"Several variances" of docs/methods.md has the formulas.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Frozen, Indices
from ...design.design import Coefficients


@dataclass(frozen=True, eq=False)
class VarianceComponents(Frozen):
    """The covariance of a fit's estimates, as a sum with a part for each estimated variance.

    The *coordinates* are the coefficients of the vectors in `basis`, which are orthonormal in
    ordinary least squares. The coordinates' covariance is the sum over k of theta_k R_k' R_k, and
    its derivative in theta_k is R_k' R_k.
    """

    basis: Coefficients
    to_coordinates: Floats  # the matrix that maps a coefficient vector to its coordinates
    variances: Floats  # the estimates theta_k
    uncertainty: Floats  # the covariance matrix A of those estimates
    roots: Floats  # the matrices R_k, one below the other
    starts: Indices  # the first row of each R_k in `roots`
    of_strata: bool  # whether the variances are those of error strata, or else those of cells
    # The terms of the factors whose cells have variances of their own, if the model chose them.
    factors: tuple[int, ...] = ()
    borrows: bool = False  # whether any cell's variance depends on the rows of other cells
    reveals_rows: bool = False  # whether some R_k sums so few rows that a file must not hold it

    @property
    def root(self) -> Floats:
        """A matrix S such that S' S is the covariance of the coordinates."""
        heights = np.diff(self.starts, append=len(self.roots))
        return self.roots * np.repeat(np.sqrt(self.variances), heights)[:, None]

    def coordinates(self, vectors: Coefficients) -> Floats:
        """Return the coordinates of coefficient vectors, with a column for each vector."""
        return self.to_coordinates[:, vectors.rows] @ vectors.values

    def beyond(self, smaller: Coefficients, larger: Coefficients) -> Floats:
        """Return orthonormal columns for the directions that one submodel adds to another.

        The submodels are given by their own orthonormal bases.
        """
        outer = self.coordinates(larger)
        inside = outer.T @ self.coordinates(smaller)
        return outer @ np.linalg.qr(inside, mode="complete").Q[:, inside.shape[1] :]

    def whitened(self, directions: Floats) -> Floats:
        """Return columns with the span of `directions`, whose estimates have unit covariance."""
        _, sds, rotation = np.linalg.svd(self.root @ directions, full_matrices=False)
        return directions @ rotation.T / sds

    def _derivatives(self, directions: Floats) -> Floats:
        """Return the derivative of each direction's variance in each theta_k, as k by direction."""
        return np.add.reduceat((self.roots @ directions) ** 2, self.starts)

    def satterthwaite(self, directions: Floats) -> Floats:
        """Return Satterthwaite's df for each column of `directions`: 2 v^2 / (g' A g).

        v is the variance of the estimate, and g is the gradient of v in the variances.
        """
        g = self._derivatives(directions)
        df = 2 * (self.variances @ g) ** 2 / (g * (self.uncertainty @ g)).sum(axis=0)
        # Rounding removes the error of REML's numerical Hessian, so balanced strata have whole df.
        return df.round(4) if self.of_strata else df

    def test(self, directions: Floats, coefficients: Floats) -> tuple[float, float]:
        """Return F and its denominator df, to test that the fit is 0 along orthonormal columns."""
        whitened = self.whitened(directions)
        f = float(np.mean((self.to_coordinates @ coefficients @ whitened) ** 2))
        if self.of_strata:
            return f, _fai_cornelius(self.satterthwaite(whitened))
        inflation, df = self._welch(whitened)
        return f / inflation, df

    def _welch(self, whitened: Floats) -> tuple[float, float]:
        """Return the divisor of Wald's F and its denominator df, for independent variances.

        The two match the mean and the variance of the statistic to first order. They are Welch's
        (1951) for one factor, and exact if a single variance determines the whole test.
        """
        q = whitened.shape[1]
        uncertainty = self.uncertainty.diagonal()
        parts = np.split(self.roots @ whitened, self.starts[1:])
        a1 = uncertainty @ [np.sum(part**2) ** 2 for part in parts]
        a2 = uncertainty @ [np.sum((part @ part.T) ** 2) for part in parts]
        df = 2 * q * (q + 2) / (a1 + 2 * a2)
        return float(1 + a2 / q - 2 / df), float(df)


def _fai_cornelius(dfs: Floats) -> float:
    """Return the denominator df of the mean of independent squared t statistics with these df.

    The F distribution with that df has the same mean (Fai and Cornelius 1996). With 2 df or fewer
    there is no mean, and the least df is used.
    """
    if dfs.min() <= 2:
        return float(dfs.min())
    return float(2 + 1 / np.mean(1 / (dfs - 2)))


def stacked(roots: list[Floats]) -> tuple[Floats, Indices]:
    """Return the matrices one below the other, and the first row of each."""
    return np.vstack(roots), np.cumsum([0, *map(len, roots[:-1])])
