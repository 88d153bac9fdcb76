"""Could a path still find much, further down?

A path admits a column by its own correlation with the residuals. Two columns whose difference
matters each have almost none, so the criterion can get worse for a long way before they enter.
Regressing the residuals on many columns at once shows such a gain, without fitting anything.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import chdtri

from ...arrays import Floats, Indices, dense
from ...design.design import Design
from ...penalties.scaling import Scaling
from ...solver.losses.evaluate import derivatives_at
from ..likelihood.sandwich import pooled_variance

_LEVEL = 1e-3  # the chance of a false alarm, which costs only time
_MOST_JOINTLY = 3_000  # columns that are tested all at once
_MOST_PER_ROW = 0.8  # likewise; with more, they would explain any residuals
_NEXT_COLUMNS = 100  # nearest to entering, that a forward step adjusts for beside those in the fit
_MOST_ADJUSTED = 500  # columns in all, that it adjusts for
_MOST_CELLS = 20_000_000  # of those columns, or of their correlations with all the others
_MOST_PRODUCTS = 100  # of conjugate gradients
_JITTER = 1e-9  # on the diagonal of a correlation matrix, for aliased columns


class _Residuals:
    """The weighted regression of a fit's working residuals on the design's columns.

    `z` has each column's own score statistic. For Cox, the baseline hazard is held still.
    """

    def __init__(self, design: Design, coefficients: Floats) -> None:
        outcome = design.outcome
        eta = design.eta(coefficients)
        gradient = derivatives_at(outcome.loss, eta).gradient
        curvature = np.maximum(derivatives_at(outcome.fisher_loss(eta), eta).diagonal, 0.0)
        self._x = design.x
        self._share = curvature / curvature.sum()
        self._scaling = Scaling(design.with_outcome(weights=curvature))
        self._sd = np.where(self._scaling.sd > 0, self._scaling.sd, np.inf)
        score = (gradient - self._share * gradient.sum()) @ design.x
        variance = pooled_variance(outcome, eta, 0) * curvature.sum()
        self.z = score / self._sd / np.sqrt(max(variance, 1e-300))

    def _root(self, columns: Indices) -> Floats:
        """Return the lower Cholesky factor of these columns' correlations."""
        sd = self._sd[columns]
        correlation = self._scaling.covariance(columns) / sd / sd[:, None]
        np.fill_diagonal(correlation, 1 + _JITTER)
        return cholesky(correlation, lower=True, overwrite_a=True, check_finite=False)

    def _times_correlation(self, vector: Floats) -> Floats:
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
        """Return the largest score statistic of one column, adjusted for those in the pool."""
        whitening = solve_triangular(self._root(pool), np.eye(len(pool)), lower=True)
        whitened = whitening @ self.z[pool]
        inside = (whitened @ whitening) ** 2 / (whitening**2).sum(axis=0)

        columns = dense(self._x[:, pool]).T
        columns = (columns - (columns @ self._share)[:, None]) / self._sd[pool, None]
        explained = (whitening @ columns * self._share) @ self._x / self._sd
        left = 1 - np.einsum("kj,kj->j", explained, explained)
        outside = (self.z - whitened @ explained) ** 2 / np.where(left > 1e-8, left, np.inf)
        return float(max(inside.max(), outside.max()))


def could_explain_more(design: Design, coefficients: Floats) -> bool:
    """Do the columns explain more of this fit's residuals than chance would?"""
    columns = design.layout.n_dense
    rows = design.outcome.nobs
    if columns < 2:
        return False
    residuals = _Residuals(design, coefficients)
    try:
        if columns <= min(_MOST_PER_ROW * rows, _MOST_JOINTLY):
            return bool(residuals.joint_statistic() > chdtri(columns, _LEVEL))
        in_fit = coefficients[:columns] != 0
        size = min(in_fit.sum() + _NEXT_COLUMNS, rows // 2, _MOST_ADJUSTED)
        size = max(min(size, _MOST_CELLS // max(rows, columns)), 1)
        pool = np.lexsort((-np.abs(residuals.z), ~in_fit))[:size]
        return bool(residuals.best_partial_statistic(pool) > chdtri(1, _LEVEL / columns))
    except np.linalg.LinAlgError:  # the columns are so collinear that nothing can be ruled out
        return True
