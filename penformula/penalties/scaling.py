"""The means and standard deviations of a design's columns, and orthonormal bases for blocks.

With x_ij the centred values of block j's columns in row i, the block's norm is defined by

    |b_j|^2 = sum_i w_i (x_ij'b_j)^2 / W.

In an orthonormal basis, that norm is the Euclidean norm of the solver's coordinates theta.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf, dtrtri

from ..arrays import Floats, Indices, dense, read_only
from ..design.cross_products import CrossProducts
from ..design.design import Design
from ..solver.matrix import moments
from ..solver.sparse import sparse_moments

ALIASED = 1e-11  # a direction is aliased if it has less than this share of its columns' variance
_CONSTANT = 1e-14  # a column is constant if its standard deviation is below this share of its mean
# If a correlation matrix's width times the largest element of its inverse Cholesky factor is below
# this bound, the matrix has no eigenvalue below 1e-8.
_WELL_CONDITIONED = 1e4
_BATCH_CELLS = 100_000  # the most values in a batch of blocks, so that a batch fits the CPU's cache
_WIDEST_IN_BATCH = 30  # a wider block is quicker alone, where its factor is known to be triangular
_FEWEST_ROWS = 5_000  # the fewest rows in a batch, so that adding up the batches takes little time


class Basis(NamedTuple):
    """The map from theta to a block's coefficients: b[columns] = matrix @ theta.

    A basis may also cover just one member of a block. If each element of theta uses different
    variables, `columns` has the shape of `matrix`, and gives the variable of each entry.
    """

    columns: Indices
    matrix: Floats
    scale: float = 1.0  # the block's norm |b| is scale |theta|

    @property
    def rank(self) -> int:
        return self.matrix.shape[1]

    @property
    def variables(self) -> Indices:
        """The variable of each entry of `matrix`, column by column."""
        return (
            self.columns[None].repeat(self.rank, axis=0).ravel()
            if self.columns.ndim == 1
            else self.columns.T.ravel()
        )


class Scaling:
    """The weighted means and standard deviations of a design's columns, on the rows in use.

    The *variables* are the dense columns, followed in a sparse design by the indicators of
    `SparseVariables`. `x` holds the variables as rows, and has no values if the design is sparse.
    `mean` has an element for each variable. `sd` has an element for each dense column, which is
    exactly 0 for a constant column. Given the `products` of the rows in use, no row is read.
    """

    def __init__(self, design: Design, products: CrossProducts | None = None) -> None:
        self.design = design
        self.products = products
        variables = design.sparse_variables
        count = design.layout.n_dense if variables is None else len(variables.origin)
        mean = np.empty(count)
        variance = np.empty(count)
        if variables is None:
            self.x = read_only(np.ascontiguousarray(design.x.T))
            if products:
                mean[:], variance[:] = products.moments()
            else:
                moments(self.x, design.outcome.share, mean, variance)
        else:
            self.x = read_only(np.empty((count, 0)))
            sparse_moments(variables.nonzeros, design.outcome.share, mean, variance)
            mean += variables.origin
        self.mean = read_only(mean)
        sd = np.sqrt(variance)
        self.sd = read_only(
            np.where(sd > _CONSTANT * np.abs(mean), sd, 0.0)[: design.layout.n_dense]
        )

    def level_basis(self, terms: tuple[int, ...]) -> Basis | None:
        """Return a factor's orthonormal basis in which each column uses two level indicators.

        Such a basis keeps a sparse design sparse. The result is None unless `terms` is a single
        factor with indicators in `SparseVariables`, and the layout is centred.

        Let p_l be level l's share of the weight, s_l = sqrt(p_l), and f_l the level's indicator
        divided by s_l. The f_l are orthonormal, and sum_l s_l f_l is the constant. The Householder
        reflection that turns s into the rarest level r gives each other level l the column
        f_l - f_r s_l / (1 + s_r), up to a constant.
        """
        variables = self.design.sparse_variables
        term = terms[0]
        if variables is None or term not in variables.first_level:
            return None
        if len(terms) > 1 or not self.design.layout.centred:
            return None
        counts = self.design.layout.factors[term].counts
        levels = variables.first_level[term] + np.arange(len(counts))
        s = np.sqrt(self.mean[levels])
        rarest, *rest = sorted(np.flatnonzero(s > 0), key=s.__getitem__)
        others = np.sort(np.array(rest, np.int64))
        own = 1 / s[others]
        of_rarest = -s[others] / (s[rarest] * (1 + s[rarest]))
        # A level with no row in use gets the mean effect over all rows, as in `_least_varying`.
        absent = np.flatnonzero(s == 0)
        average = (own * counts[others] + of_rarest * counts[rarest]) / counts[s > 0].sum()
        values = np.vstack([own, of_rarest, np.tile(average, (len(absent), 1))])
        shared = np.tile(np.append(rarest, absent)[:, None], len(others))
        return Basis(levels[np.vstack([others, shared])], values)

    @cached_property
    def _root_share(self) -> Floats:
        return np.sqrt(self.design.outcome.share)

    def covariance(self, columns: Indices) -> Floats:
        """Return the weighted covariance matrix of these columns.

        If the design is not sparse, `columns` may have a row for each of several blocks, and the
        result then has a matrix for each block.
        """
        if self.products:
            return self.products.covariance(columns)
        if variables := self.design.sparse_variables:
            weighted = sparse.diags_array(self._root_share) @ variables.centred[:, columns]
            mean = self._root_share @ weighted
            return (weighted.T @ weighted).toarray() - np.outer(mean, mean)
        at_once = max(_BATCH_CELLS // columns.size, _FEWEST_ROWS)
        total = self._covariance_part(columns, slice(at_once))
        for start in range(at_once, self.x.shape[1], at_once):
            total += self._covariance_part(columns, slice(start, start + at_once))
        return total

    def _covariance_part(self, columns: Indices, rows: slice) -> Floats:
        """Return what these rows add to the `covariance` of a design that is not sparse."""
        part = self.x[columns, rows]
        part -= self.mean[columns][..., None]
        part *= self._root_share[rows]
        return part @ part.swapaxes(-1, -2)

    def bases(self, blocks: list[Indices], standardize: bool) -> list[Basis]:
        """Return the `basis` of each block of columns, batching blocks of equal width for speed."""
        found: dict[int, Basis] = {}
        if standardize and self.design.sparse_variables is None:
            for batch in self._batches(blocks):
                with suppress(np.linalg.LinAlgError):  # if one is singular, each is done alone
                    found |= self._cholesky_bases(batch, np.array([blocks[k] for k in batch]))
        return [found.get(k) or self.basis(own, standardize) for k, own in enumerate(blocks)]

    def _batches(self, blocks: list[Indices]) -> Iterator[Indices]:
        """Yield the positions of the blocks of a few columns, in batches of one width."""
        widths = np.array([len(columns) for columns in blocks], int)
        for width in np.unique(widths[(widths > 1) & (widths <= _WIDEST_IN_BATCH)]):
            alike = np.flatnonzero(widths == width)
            at_once = max(_BATCH_CELLS // (width * self.x.shape[1]), 1)
            for start in range(0, len(alike), at_once):
                yield alike[start : start + at_once]

    def _cholesky_bases(self, keys: Indices, columns: Indices) -> dict[int, Basis]:
        """Return the bases, by key, of those blocks that are well conditioned.

        Row k of `columns` holds the columns of the block `keys[k]`.
        """
        inverse_sd = 1 / np.where(self.sd[columns] > 0, self.sd[columns], np.inf)
        correlations = self.covariance(columns) * inverse_sd[:, None] * inverse_sd[:, :, None]
        roots = np.linalg.inv(np.linalg.cholesky(correlations)).swapaxes(1, 2)
        fine = np.abs(roots).max(axis=(1, 2)) * columns.shape[1] < _WELL_CONDITIONED
        matrices = inverse_sd[:, :, None] * np.triu(roots)
        return {keys[k]: Basis(columns[k], matrices[k]) for k in np.flatnonzero(fine)}

    def basis(self, columns: Indices, standardize: bool = True) -> Basis:
        """Return a basis for these columns, without their constant or aliased directions.

        With `standardize` the basis is orthonormal, so |theta| is the standard deviation of X b.
        Otherwise the Euclidean norm of b is `scale` times |theta|.
        """
        sd = self.sd[columns]
        if not sd.any():
            return Basis(columns, np.empty((len(columns), 0)))
        inverse_sd = 1 / np.where(sd > 0, sd, np.inf)
        correlation = self.covariance(columns)
        correlation *= inverse_sd
        correlation *= inverse_sd[:, None]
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
        """Return `matrix`, shifted along the directions `null` so that X b varies least.

        The rows in use do not determine the coefficients in those directions, as when they lack a
        level. The variance is taken over all rows, in use or not, which makes the solution
        independent of the contrasts.
        """
        whole = np.cov(dense(self.design.x[:, columns]).T, bias=True)
        floor = ALIASED * np.diag(null.T**2 @ np.diag(whole)) + 1e-300 * np.eye(null.shape[1])
        return matrix - null @ np.linalg.solve(
            null.T @ whole @ null + floor, null.T @ whole @ matrix
        )
