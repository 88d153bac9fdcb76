"""The solver's coordinates theta, in which each block's penalty is a plain Euclidean norm."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf, dtrtri

from ..arrays import Array
from ..formula.design import Coefficients, Design
from ..solver.matrix import Matrix, moments

RANK = 1e-11  # a direction with less than this share of its columns' variance is aliased
UNPENALIZED = -1  # in Coordinates.owner


class Piece(NamedTuple):
    """A block, or one member of it: coefficients[columns] = basis @ theta."""

    owner: int
    columns: Array
    basis: Array
    stretch: float = 1.0  # the penalty's norm is stretch |theta|


@dataclass(frozen=True, eq=False)
class Coordinates:
    """In order: the levels of collapsed factors, the intercept, free columns, the other blocks."""

    design: Design
    matrix: Matrix
    start: Array  # of each solver block
    owner: Array  # by solver block: the Layout's block
    members: Array  # the columns at which pieces start
    stretch: Array  # by column
    size: Array  # by column: its root mean square
    levels: dict[int, Array]  # by collapsed term: each level's column, or -1 if no row has it
    rotation: Array | None = None  # see `row_space`
    full: Coordinates | None = None

    @property
    def width(self) -> int:
        return int(self.start[-1])

    @property
    def intercept(self) -> int | None:
        fitted = self.design.layout.centred and not self.design.outcome.risk
        return self.matrix.coded if fitted else None

    @cached_property
    def column_owner(self) -> Array:
        return np.repeat(self.owner, np.diff(self.start))

    @cached_property
    def transform(self) -> sparse.csc_array:
        """Dense coefficients by columns."""
        m = self.matrix
        return sparse.csc_array((m.value, m.variable, m.pointer), (len(m.x), self.width))

    def unrotated(self, columns: Array, thetas: Array) -> tuple[Array, Array]:
        """The same solutions in the coordinates that `row_space` started from."""
        if self.full is None or self.rotation is None:
            return columns, thetas
        own = Coefficients(columns, thetas).dense(self.width)
        head = self.width - self.rotation.shape[1]
        return np.arange(self.full.width), np.vstack([own[:head], self.rotation @ own[head:]])

    def coefficients(self, columns: Array, thetas: Array, shift: float = 0.0) -> Coefficients:
        """Map solutions, given by their non-zero rows, to the data's units."""
        if self.full is not None:
            return self.full.coefficients(*self.unrotated(columns, thetas), shift)
        layout, coded = self.design.layout, self.matrix.coded
        part = self.transform[:, columns]
        rows, index = np.unique(part.indices, return_inverse=True)
        dense = (
            sparse.csc_array((part.data, index, part.indptr), (len(rows), len(columns))) @ thetas
        )
        head = Coefficients(columns[columns <= coded], thetas[columns <= coded]).dense(coded + 1)
        intercept = shift - self.matrix.centre[rows] @ dense
        if self.intercept is not None:
            intercept += head[coded]
        effects = []
        for place in self.levels.values():
            own = np.unique(place[place >= 0])
            # Subtracting a level first makes a wholly fused factor exactly zero.
            relative = head - head[own[0]]
            average = self.size[own] ** 2 @ relative[own]
            values = np.where(place[:, None] >= 0, relative[place], average)
            intercept += values.mean(axis=0) + (
                -average if self.intercept is None else head[own[0]]
            )
            effects.append(values - values.mean(axis=0))
        rest = np.arange(layout.dense, layout.size)
        return Coefficients(np.append(rows, rest), np.vstack([dense, *effects, intercept]) + 0.0)

    def row_space(self) -> Coordinates:
        """For ridge with more columns than rows: the same problem on at most n columns.

        The solution lies in the span of the rows, and a rotation leaves its norm as it is.
        """
        m = self.matrix
        head = int(np.flatnonzero(self.column_owner != UNPENALIZED)[m.coded])
        z = self.transform.T @ m.x
        z -= (self.transform.T @ m.centre)[:, None]
        z[head:] /= self.stretch[head:, None]
        values, vectors = np.linalg.eigh(z[head:].T @ z[head:])
        keep = values > 1e-13 * values[-1]
        root, vectors = np.sqrt(values[keep]), vectors[:, keep]
        size = root / np.sqrt(len(vectors))
        rotation = z[head:] @ (vectors / (root * size)) / self.stretch[head:, None]
        first = m.coded + (self.intercept is not None)
        x = np.vstack([z[first:head], (vectors * (root / size)).T])
        pointer = np.append(np.zeros(first, np.int64), np.arange(len(x) + 1))
        matrix = m._replace(
            x=_frozen(x),
            centre=np.zeros(len(x)),
            pointer=pointer,
            variable=np.arange(len(x)),
            value=np.ones(len(x)),
        )
        kept = np.searchsorted(self.start, head)
        return replace(
            self,
            matrix=matrix,
            start=np.append(self.start[:kept], head + np.arange(len(root) + 1)),
            owner=np.append(self.owner[:kept], np.full(len(root), self.owner[kept])),
            stretch=np.append(self.stretch[:head], 1 / size),
            size=np.append(self.size[:head], np.ones(len(root))),
            rotation=rotation,
            full=self,
        )


def _frozen(x: Array) -> Array:
    """A read-only view, so that kernels meet one array type whoever owns the memory."""
    view = np.ascontiguousarray(x).view()
    view.flags.writeable = False
    return view


class Scaling:
    """The means and spreads of a Design's dense columns, on the rows in use."""

    def __init__(self, design: Design) -> None:
        self.design, self.x = design, _frozen(design.x.T)
        self.mean, variance = np.empty((2, len(self.x)))
        moments(self.x, design.outcome.share, self.mean, variance)
        self.sd = np.sqrt(variance) * (np.sqrt(variance) > 1e-14 * np.abs(self.mean))

    @cached_property
    def _root_share(self) -> Array:
        return np.sqrt(self.design.outcome.share)

    def _covariance(self, columns: Array) -> Array:
        rows = self.x[columns]
        rows -= self.mean[columns, None]
        rows *= self._root_share
        return rows @ rows.T

    def piece(self, owner: int, columns: Array, standardize: bool = True) -> Piece:
        """A basis in which |theta| is |centred X b| / sqrt(n), or a multiple of |b|."""
        outcome, sd = self.design.outcome, self.sd[columns]
        if not sd.any():
            return Piece(owner, columns, np.empty((len(columns), 0)))
        inverse = 1 / np.where(sd > 0, sd, np.inf)
        correlation = self._covariance(columns) * inverse * inverse[:, None]
        factor, singular = dpotrf(correlation)
        if standardize and not singular:  # the usual case, in a tenth of eigh's time
            root = dtrtri(factor)[0]
            if np.abs(root).max() * len(sd) < 1e4:  # so no eigenvalue is below 1e-8
                return Piece(owner, columns, inverse[:, None] * root)
        values, vectors = np.linalg.eigh(correlation)
        keep = values > RANK
        basis = inverse[:, None] * vectors[:, keep] / np.sqrt(values[keep])
        if not standardize:
            stretch = 1 / np.sqrt(np.mean(sd**2))
            span = (
                np.linalg.qr(sd[:, None] * vectors[:, keep])[0]
                if not keep.all()
                else np.eye(len(sd))
            )
            return Piece(owner, columns, span * stretch, stretch)
        if not keep.all() and not outcome.rows.all():
            # These rows leave some directions open, such as a level that they lack. Take the
            # solution that varies least over all rows, which does not depend on the coding.
            null = np.where(sd > 0, inverse, 1.0)[:, None] * vectors[:, ~keep]
            whole = np.cov(self.x[columns], bias=True)
            floor = RANK * np.diag(null.T**2 @ np.diag(whole)) + 1e-300 * np.eye(null.shape[1])
            basis -= null @ np.linalg.solve(null.T @ whole @ null + floor, null.T @ whole @ basis)
        return Piece(owner, columns, basis)

    def assemble(
        self, clusters: dict[int, Array], pieces: list[Piece], owners: Array, singles: Array,
        standardize: bool = True,
    ) -> Coordinates:  # fmt: skip
        """Levels with one label in `clusters` share a column; `singles` are one-column blocks."""
        layout, outcome = self.design.layout, self.design.outcome
        codes, levels = np.empty((len(outcome.y), len(clusters)), np.uint32), {}
        widths: list[int] = []
        member_owners, shares = [], []
        for f, (block, labels) in enumerate(clusters.items()):
            factor = layout.factors[layout.collapsed[block]].factor
            share = np.bincount(labels, np.bincount(factor.codes, outcome.share, len(labels)))
            place = np.where(share > 0, sum(widths) + np.cumsum(share > 0) - 1, -1)[labels]
            codes[:, f] = np.maximum(place, sum(widths))[factor.codes]
            levels[layout.collapsed[block]] = place
            member_owners.append(block)
            widths.append(int((share > 0).sum()))
            shares.append(share[share > 0])
        coded = sum(widths)
        if layout.centred and not outcome.risk:
            member_owners.append(UNPENALIZED)
            widths.append(1)
        empty = sum(widths)
        pieces = [piece for piece in pieces if piece.basis.size]
        member_owners += [piece.owner for piece in pieces]
        widths += [piece.basis.shape[1] for piece in pieces]
        owners, singles = owners[self.sd[singles] > 0], singles[self.sd[singles] > 0]
        inverse, ones = 1 / self.sd[singles], np.ones(len(singles), np.int64)

        ranks = np.array([piece.basis.shape[1] for piece in pieces], np.int64)
        entries = np.repeat(np.array([len(piece.columns) for piece in pieces], np.int64), ranks)
        matrix = Matrix(
            x=self.x,
            centre=self.mean * layout.centred,
            pointer=np.cumsum(np.concatenate([np.zeros(empty + 1, np.int64), entries, ones])),
            variable=np.concatenate(
                [*(p.columns for p in pieces for _ in range(p.basis.shape[1])), singles]
            ),
            value=np.concatenate([*(piece.basis.T.ravel() for piece in pieces), inverse]),
            codes=codes,
            coded=coded,
            orthonormal=bool(
                layout.centred and (standardize or all(p.owner == UNPENALIZED for p in pieces))
            ),
        )
        members = np.cumsum(np.concatenate([np.array([0, *widths]), ones]))
        owner = np.append(np.array(member_owners, np.int64), owners)
        opens = (np.diff(owner, prepend=-2) != 0) | (owner == UNPENALIZED)
        stretches = np.repeat([piece.stretch for piece in pieces], ranks)
        stretch = np.concatenate([np.ones(empty), stretches, ones if standardize else inverse])
        size = np.sqrt(np.concatenate([*shares, np.ones(members[-1] - coded)]))
        start = np.append(members[:-1][opens], members[-1])
        return Coordinates(self.design, matrix, start, owner[opens], members, stretch, size, levels)


def block_coordinates(design: Design, standardize: bool, composite: bool) -> Coordinates:
    """Coordinates for penalized fits. A variable in two groups gets a column in each."""
    layout, scaling = design.layout, Scaling(design)
    owners, singles, _, wider = layout.penalized
    pieces = [scaling.piece(UNPENALIZED, layout.free_columns)]
    for b in wider:
        block = layout.blocks[b]
        if composite or block.sparse:
            spans = map(layout.span, block.terms)
            pieces += [scaling.piece(b, np.arange(s.start, s.stop), standardize) for s in spans]
        else:
            pieces.append(scaling.piece(b, layout.columns(b), standardize))
    clusters = {
        b: np.arange(len(layout.factors[t].factor.levels)) for b, t in layout.collapsed.items()
    }
    return scaling.assemble(clusters, pieces, owners, singles, standardize)
