"""The solver's coordinates theta, in which each block's penalty is a plain Euclidean norm."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Floats, Frozen, Indices, read_only
from ..design.design import Coefficients, Design
from ..solver.matrix import NO_NONZEROS, Matrix
from .scaling import Basis, Scaling

UNPENALIZED = -1  # in Coordinates.owner
ABSENT = -1  # the column of a level that no row in use has


@dataclass(frozen=True, eq=False)
class Coordinates(Frozen):
    """In order: the levels of collapsed factors, the intercept, free columns, the other blocks."""

    design: Design
    matrix: Matrix
    start: Indices  # of each solver block, and one past the last
    owner: Indices  # by solver block: the Layout's block
    members: Indices  # the columns at which bases start, and one past the last
    scale: Floats  # by column: what theta is multiplied by in the penalty
    rms: Floats  # by column: its root mean square
    levels: dict[int, Indices]  # by collapsed term: each level's column
    # After `ridge.in_row_space`: the coordinates before it, and the map to their penalized part.
    unrotated: Coordinates | None = None
    rotation: Floats | None = None

    @property
    def width(self) -> int:
        return int(self.start[-1])

    @property
    def original(self) -> Coordinates:
        return self.unrotated or self

    @property
    def intercept(self) -> int | None:
        """Its column, if there is one."""
        return self.matrix.coded if self.design.has_constant else None

    @cached_property
    def column_owner(self) -> Indices:
        return read_only(np.repeat(self.owner, np.diff(self.start)))

    @cached_property
    def _entries(self) -> sparse.csc_array:
        """Variables by columns."""
        matrix = self.matrix
        entries = (matrix.value, matrix.variable, matrix.pointer)
        return sparse.csc_array(entries, (len(matrix.x), self.width))

    @cached_property
    def transform(self) -> sparse.csc_array:
        """Dense coefficients by columns."""
        variables = self.design.sparse_variables
        if variables is None:
            return self._entries
        return sparse.csc_array(variables.to_coefficients[:-1] @ self._entries)

    def _dense_coefficients(self, thetas: Coefficients) -> tuple[Coefficients, Floats]:
        """Those of the design's columns, and what they add to the intercept."""
        part = self._entries[:, thetas.rows]
        rows = np.flatnonzero(np.bincount(part.indices))
        compact = np.searchsorted(rows, part.indices)
        part = sparse.csc_array((part.data, compact, part.indptr), (len(rows), len(thetas.rows)))
        values = part @ thetas.values
        variables = self.design.sparse_variables
        if variables is None:
            return Coefficients(rows, values), -self.matrix.centre[rows] @ values
        by_variable = Coefficients(rows, values).dense(len(variables.origin))
        whole = variables.to_coefficients @ by_variable
        constant = whole[-1] - (self.matrix.centre + variables.origin) @ by_variable
        rows = np.flatnonzero(whole[:-1].any(axis=1))
        return Coefficients(rows, whole[rows]), constant

    def unrotate(self, thetas: Coefficients) -> Coefficients:
        """The same solutions in the `original` coordinates."""
        if self.rotation is None:
            return thetas
        own = thetas.dense(self.width)
        head = self.width - self.rotation.shape[1]
        whole = np.vstack([own[:head], self.rotation @ own[head:]])
        return Coefficients(np.arange(len(whole)), whole)

    def coefficients(self, thetas: Coefficients, shift: float = 0.0) -> Coefficients:
        """Map solutions to the data's units. `shift` is added to the intercept."""
        if self.unrotated is not None:
            return self.unrotated.coefficients(self.unrotate(thetas), shift)
        layout = self.design.layout
        coded = self.matrix.coded
        dense, constant = self._dense_coefficients(thetas)

        in_head = thetas.rows <= coded
        head = Coefficients(thetas.rows[in_head], thetas.values[in_head]).dense(coded + 1)
        intercept = shift + constant
        if self.intercept is not None:
            intercept += head[coded]
        effects = []
        for place in self.levels.values():
            own = np.unique(place[place != ABSENT])
            # Subtracting a level first makes a wholly fused factor exactly zero.
            relative = head - head[own[0]]
            average = self.rms[own] ** 2 @ relative[own]
            values = np.where(place[:, None] != ABSENT, relative[place], average)
            effects.append(values - values.mean(axis=0))
            # Without an intercept, the average row has a linear predictor of zero.
            origin = -average if self.intercept is None else head[own[0]]
            intercept += values.mean(axis=0) + origin
        values = np.vstack([dense.values, *effects, intercept]) + 0.0  # which turns -0.0 into 0.0
        return Coefficients(np.append(dense.rows, np.arange(layout.n_dense, layout.size)), values)


class _CodedColumns(NamedTuple):
    codes: Indices  # rows by factors
    levels: dict[int, Indices]
    widths: list[int]  # by factor
    shares: list[Floats]  # by factor: each column's share of the weight


def _code_levels(design: Design, partitions: dict[int, Indices]) -> _CodedColumns:
    """A column for each cluster of levels that some row in use has."""
    outcome = design.outcome
    coded = _CodedColumns(np.empty((len(outcome.y), len(partitions)), np.uint32), {}, [], [])
    for f, (block, labels) in enumerate(partitions.items()):
        term = design.layout.collapsed[block]
        by_level = np.bincount(design.codes[term], outcome.share, len(labels))
        share = np.bincount(labels, by_level).astype(float)
        present = share > 0
        first = sum(coded.widths)
        place = np.where(present, first + np.cumsum(present) - 1, ABSENT)[labels]
        coded.codes[:, f] = np.maximum(place, first)[design.codes[term]]
        coded.levels[term] = read_only(place)
        coded.widths.append(int(present.sum()))
        coded.shares.append(share[present])
    return coded


def assemble(
    scaling: Scaling,
    partitions: dict[int, Indices],
    bases: list[tuple[int, Basis]],
    single_owners: Indices,
    singles: Indices,
    standardize: bool = True,
) -> Coordinates:
    """Levels with one label in `clusters` share a column. Each basis comes with its owner.

    `singles` are the columns that are blocks of their own. Constant columns get no coordinate.
    """
    design = scaling.design
    coded = _code_levels(design, partitions)
    owners = list(partitions)
    widths = list(coded.widths)
    if design.has_constant:
        owners.append(UNPENALIZED)
        widths.append(1)
    without_entries = sum(widths)
    owners += [owner for owner, basis in bases if basis.rank]
    kept = [basis for _, basis in bases if basis.rank]
    ranks = np.array([basis.rank for basis in kept], np.int64)
    varying = scaling.sd[singles] > 0
    singles = singles[varying]
    inverse_sd = 1 / scaling.sd[singles]
    ones = np.ones(len(singles), np.int64)

    entries = np.repeat(np.array([len(basis.columns) for basis in kept], np.int64), ranks)
    pointer = np.cumsum(np.concatenate([np.zeros(without_entries + 1, np.int64), entries, ones]))
    variable = np.concatenate([*(basis.variables for basis in kept), singles])
    value = np.concatenate([*(basis.matrix.T.ravel() for basis in kept), inverse_sd])
    all_free = all(owner == UNPENALIZED for owner, basis in bases if basis.rank)
    centre = scaling.mean * design.layout.centred
    nonzeros = NO_NONZEROS
    density = 1.0
    if design.sparse_variables:
        centre -= design.sparse_variables.origin
        nonzeros = design.sparse_variables.nonzeros
        density = min(len(nonzeros.value) / 2 / (len(centre) * len(design.outcome.y)), 0.5)
    matrix = Matrix(
        x=scaling.x,
        centre=read_only(centre),
        pointer=read_only(pointer),
        variable=read_only(variable),
        value=read_only(value),
        codes=read_only(coded.codes),
        coded=sum(coded.widths),
        orthonormal=bool(design.layout.centred and (standardize or all_free)),
        nonzeros=nonzeros,
        density=density,
    )

    members = np.cumsum(np.concatenate([np.array([0, *widths]), ranks, ones]))
    owner = np.append(np.array(owners, np.int64), single_owners[varying])
    # Consecutive members with one owner make one block.
    opens = (np.diff(owner, prepend=UNPENALIZED - 1) != 0) | (owner == UNPENALIZED)
    scales = [
        np.ones(without_entries),
        np.repeat([basis.scale for basis in kept], ranks),
        ones if standardize else inverse_sd,
    ]
    return Coordinates(
        design=design,
        matrix=matrix,
        start=np.append(members[:-1][opens], members[-1]),
        owner=owner[opens],
        members=members,
        scale=np.concatenate(scales),
        rms=np.sqrt(np.concatenate([*coded.shares, np.ones(members[-1] - matrix.coded)])),
        levels=coded.levels,
    )


def plain_matrix(columns: Floats) -> Matrix:
    """Return these columns, given as rows, for the solver to read with no centring or scaling."""
    count, rows = columns.shape
    return Matrix(
        x=read_only(np.ascontiguousarray(columns)),
        centre=read_only(np.zeros(count)),
        pointer=read_only(np.arange(count + 1)),
        variable=read_only(np.arange(count)),
        value=read_only(np.ones(count)),
        codes=read_only(np.empty((rows, 0), np.uint32)),
        coded=0,
        orthonormal=False,
        nonzeros=NO_NONZEROS,
        density=1.0,
    )


def penalized_coordinates(design: Design, standardize: bool, composite: bool) -> Coordinates:
    """Coordinates for penalized fits. A variable in two groups gets a column in each."""
    layout = design.layout
    scaling = Scaling(design)
    members: list[tuple[int, tuple[int, ...]]] = []  # each with its block
    for b in layout.wide_blocks:
        block = layout.blocks[b]
        if composite or block.sparse:  # each term is a member, which may be zero on its own
            members += [(b, (t,)) for t in block.terms]
        else:
            members.append((b, block.terms))
    by_level = [scaling.level_basis(terms) if standardize else None for _, terms in members]
    rest = [layout.places_of(terms) for (_, terms), own in zip(members, by_level) if own is None]
    others = iter(scaling.bases(rest, standardize))
    bases = [(UNPENALIZED, scaling.basis(layout.free_columns))]
    bases += [(b, own or next(others)) for (b, _), own in zip(members, by_level)]
    partitions: dict[int, Indices] = {}
    for b, t in layout.collapsed.items():
        partitions[b] = np.arange(len(layout.factors[t].levels))
    singles = layout.singles
    return assemble(scaling, partitions, bases, singles.blocks, singles.columns, standardize)
