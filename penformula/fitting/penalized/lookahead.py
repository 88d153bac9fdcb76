"""A test of whether fits further down a path could still explain much more.

A path admits a column by its own correlation with the residuals. If only the difference of two
columns matters, each has almost no such correlation, so the criterion can worsen for a long way
before they enter. Regressing the residuals on many columns at once reveals such a gain without
computing more of the path.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import chdtri

from ...arrays import Floats, Indices, Mask, dense
from ...design.cross_products import CrossProducts
from ...design.design import Design
from ...penalties.scaling import Scaling
from ..likelihood.sandwich import pooled_variance

_LEVEL = 1e-3  # the chance of a false alarm, which costs only time
_MOST_JOINTLY = 3_000  # the most columns that are tested jointly
_MOST_PER_ROW = 0.8  # the most columns per row in a joint test; more would explain any residuals
# With more columns than a joint test allows, each column is tested alone, adjusted for a *pool*.
# The pool holds the fit's columns, and this many of the columns that are nearest to entering.
_NEXT_COLUMNS = 100
_MOST_ADJUSTED = 500  # the most columns in the pool
_MOST_CELLS = 20_000_000  # the most elements in the pool, or in its correlations with all columns
_MOST_PRODUCTS = 100  # the most iterations of conjugate gradients
_JITTER = 1e-9  # added to the diagonal of a correlation matrix, in case columns are aliased


class _Residuals:
    """The weighted regression of a fit's working residuals on the design's dense columns.

    `z` holds each column's own standardized score. For Cox, the baseline hazard is held fixed.
    """

    def __init__(
        self,
        design: Design,
        products: CrossProducts | None,
        gradient: Floats,
        curvature: Floats,
        variance: float,
    ) -> None:
        """`variance` is that of a score per unit of information, and the derivatives are by row."""
        curvature = np.maximum(curvature, 0.0)
        self._x = design.x
        self._share = curvature / curvature.sum()
        self._scaling = Scaling(design.with_outcome(weights=curvature), products)
        self._sd = np.where(self._scaling.sd > 0, self._scaling.sd, np.inf)
        score = (gradient - self._share * gradient.sum()) @ design.x
        self.z = score / self._sd / np.sqrt(max(variance * curvature.sum(), 1e-300))

    def _root(self, columns: Indices) -> Floats:
        """Return the lower Cholesky factor of these columns' correlations."""
        sd = self._sd[columns]
        correlation = self._scaling.covariance(columns) / sd / sd[:, None]
        np.fill_diagonal(correlation, 1 + _JITTER)
        return cholesky(correlation, lower=True, overwrite_a=True, check_finite=False)

    def _times_correlation(self, vector: Floats) -> Floats:
        """Return the columns' correlation matrix times `vector`, without forming the matrix."""
        by_row = self._x @ (vector / self._sd)
        by_row = self._share * (by_row - self._share @ by_row)
        return by_row @ self._x / self._sd + _JITTER * vector

    def joint_statistic(self) -> float:
        """Return the score statistic of all columns together."""
        count = len(self.z)
        if sparse.issparse(self._x):  # products are then far cheaper than a factorization
            correlation = LinearOperator((count, count), self._times_correlation, dtype=float)
            return float(self.z @ cg(correlation, self.z, rtol=1e-3, maxiter=_MOST_PRODUCTS)[0])
        whitened = solve_triangular(self._root(np.arange(count)), self.z, lower=True)
        return float(whitened @ whitened)

    def best_partial_statistic(self, pool: Indices) -> float:
        """Return the largest score statistic of any one column, adjusted for the rest of `pool`."""
        whitening = solve_triangular(self._root(pool), np.eye(len(pool)), lower=True)
        whitened = whitening @ self.z[pool]
        inside = (whitened @ whitening) ** 2 / (whitening**2).sum(axis=0)

        columns = dense(self._x[:, pool]).T
        columns = (columns - (columns @ self._share)[:, None]) / self._sd[pool, None]
        explained = (whitening @ columns * self._share) @ self._x / self._sd
        left = 1 - np.einsum("kj,kj->j", explained, explained)
        outside = (self.z - whitened @ explained) ** 2 / np.where(left > 1e-8, left, np.inf)
        return float(max(inside.max(), outside.max()))


def _is_significant(design: Design, residuals: _Residuals, in_fit: Mask, level: float) -> bool:
    """Return whether a score test of the dense columns rejects. The fit has those `in_fit`."""
    columns = len(in_fit)
    rows = design.outcome.nobs
    if columns <= min(_MOST_PER_ROW * rows, _MOST_JOINTLY):
        return bool(residuals.joint_statistic() > chdtri(columns, level))
    size = min(in_fit.sum() + _NEXT_COLUMNS, rows // 2, _MOST_ADJUSTED)
    size = max(min(size, _MOST_CELLS // max(rows, columns)), 1)
    pool = np.lexsort((-np.abs(residuals.z), ~in_fit))[:size]
    return bool(residuals.best_partial_statistic(pool) > chdtri(1, level / columns))


def could_explain_more(
    design: Design, coefficients: Floats, products: CrossProducts | None
) -> bool:
    """Return whether the dense columns explain more of a fit's residuals than chance would.

    Each of a multinomial model's equations is tested by itself. A linear model's `products` spare
    the work of finding its columns' correlations.
    """
    layout = design.layout
    if layout.n_dense < 2:
        return False
    eta = design.eta(coefficients)
    variance = pooled_variance(design.outcome, eta, 0)
    in_fit = layout.sizes(coefficients)[: layout.n_dense] > 0
    level = _LEVEL / layout.n_equations
    each = (
        _Residuals(design, products, gradient, curvature, variance)
        for gradient, curvature in zip(*design.outcome.derivatives(eta))
    )
    try:
        return any(_is_significant(design, residuals, in_fit, level) for residuals in each)
    except np.linalg.LinAlgError:  # the columns are so collinear that nothing can be ruled out
        return True
