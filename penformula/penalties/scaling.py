"""The means and spreads of a design's columns, and orthonormal bases for blocks of them."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from ..arrays import Floats, Indices, read_only
from ..formula.design import Design
from ..solver.matrix import moments

ALIASED = 1e-11  # a direction with less than this share of its columns' variance
_CONSTANT = 1e-14  # a column whose sd is less than this share of its mean
_WELL_CONDITIONED = 1e4  # a bound on the inverse Cholesky factor, so no eigenvalue is below 1e-8


class Basis(NamedTuple):
    """A block, or one member of it: coefficients[columns] = matrix @ theta."""

    columns: Indices
    matrix: Floats
    scale: float = 1.0  # the penalty's norm is scale |theta|

    @property
    def rank(self) -> int:
        return self.matrix.shape[1]


class Scaling:
    """Those of the dense columns, on the rows in use."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.x = read_only(np.ascontiguousarray(design.x.T))
        mean = np.empty(len(self.x))
        variance = np.empty(len(self.x))
        moments(self.x, design.outcome.share, mean, variance)
        sd = np.sqrt(variance)
        self.mean = read_only(mean)
        self.sd = read_only(np.where(sd > _CONSTANT * np.abs(mean), sd, 0.0))

    @cached_property
    def _root_share(self) -> Floats:
        return np.sqrt(self.design.outcome.share)

    def _covariance(self, columns: Indices) -> Floats:
        rows = self.x[columns]
        rows -= self.mean[columns, None]
        rows *= self._root_share
        return rows @ rows.T

    def basis(self, columns: Indices, standardize: bool = True) -> Basis:
        """One in which |theta| is |centred X b| / sqrt(n), or else a multiple of |b|."""
        sd = self.sd[columns]
        if not sd.any():
            return Basis(columns, np.empty((len(columns), 0)))
        inverse_sd = 1 / np.where(sd > 0, sd, np.inf)
        correlation = self._covariance(columns) * inverse_sd * inverse_sd[:, None]
        factor, singular = dpotrf(correlation)
        if standardize and not singular:  # the usual case, in a tenth of eigh's time
            root = dtrtri(factor)[0]
            if np.abs(root).max() * len(sd) < _WELL_CONDITIONED:
                return Basis(columns, inverse_sd[:, None] * root)

        values, vectors = np.linalg.eigh(correlation)
        kept = values > ALIASED
        if not standardize:
            scale = 1 / np.sqrt(np.mean(sd**2))
            span = np.eye(len(sd))
            if not kept.all():
                span = np.linalg.qr(sd[:, None] * vectors[:, kept]).Q
            return Basis(columns, span * scale, scale)
        matrix = inverse_sd[:, None] * vectors[:, kept] / np.sqrt(values[kept])
        if not kept.all() and not self.design.outcome.rows.all():
            null = np.where(sd > 0, inverse_sd, 1.0)[:, None] * vectors[:, ~kept]
            matrix = self._least_varying(columns, matrix, null)
        return Basis(columns, matrix)

    def _least_varying(self, columns: Indices, matrix: Floats, null: Floats) -> Floats:
        """Settle the directions `null`, which these rows leave open, as a level that they lack.

        The solution that varies least over all rows does not depend on the coding.
        """
        whole = np.cov(self.x[columns], bias=True)
        floor = ALIASED * np.diag(null.T**2 @ np.diag(whole)) + 1e-300 * np.eye(null.shape[1])
        return matrix - null @ np.linalg.solve(
            null.T @ whole @ null + floor, null.T @ whole @ matrix
        )
