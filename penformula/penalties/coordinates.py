"""The solver's coordinates theta, in which each block's norm is a plain Euclidean norm.

The solver's *columns* are linear combinations of the design's centred columns, which this module
calls *variables*, and theta has an element for each of the solver's columns. With standardization,
a block's columns are orthonormal, so the norm |b_j| of docs/methods.md equals |theta_j|.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from ..arrays import Floats, Frozen, Indices, read_only
from ..design.design import Coefficients, Design
from ..solver.matrix import NO_NONZEROS, UNMIXED, Matrix, Nonzeros
from .scaling import Basis, Scaling

UNPENALIZED = -1  # the owner of a solver block that is the intercept or holds free columns
ABSENT = -1  # stands in for the column of a level that no row in use has


def _runs(starts: Indices, counts: Indices) -> tuple[Indices, Indices]:
    """Return the edges of some runs of consecutive numbers once joined, and those numbers."""
    pointer = np.append(0, np.cumsum(counts))
    return pointer, np.repeat(starts - pointer[:-1], counts) + np.arange(pointer[-1])


@dataclass(frozen=True, eq=False)
class Coordinates(Frozen):
    """A design's columns as the solver reads them, with the map from theta back to coefficients.

    The columns come in this order: the levels of collapsed factors, the intercept, the free
    columns, and the other blocks. A *member* is a run of columns that is zero or non-zero as a
    whole: one term of a sparse or composite group, or else a whole block.
    """

    design: Design
    matrix: Matrix
    start: Indices  # the first column of each solver block, and then the number of columns
    owner: Indices  # for each solver block, its index in `Layout.blocks`, or UNPENALIZED
    members: Indices  # the first column of each member, and then the number of columns
    scale: Floats  # each column's multiplier in the block's norm, |b| = |scale theta|
    rms: Floats  # each column's weighted root mean square: sqrt(p_l) for a level, and otherwise 1
    levels: dict[int, Indices]  # for each collapsed term, each level's `shallow` column, or ABSENT
    # Only `ridge.in_row_space` sets these two fields: the coordinates that it started from, and the
    # product of two matrices that maps the penalized part of theta back to those coordinates.
    unrotated: Coordinates | None = None
    rotation: LinearOperator | None = None
    # Only `deepened` sets this field: the coordinates of one of a multinomial model's equations.
    one_equation: Coordinates | None = None

    @property
    def width(self) -> int:
        return int(self.start[-1])

    @property
    def original(self) -> Coordinates:
        """The coordinates before any rotation by `ridge.in_row_space`."""
        return self.unrotated or self

    @property
    def depth(self) -> int:
        """The number of consecutive columns for each of the `shallow` coordinates' columns."""
        return self.matrix.mixing.shape[1]

    @property
    def shallow(self) -> Coordinates:
        """The coordinates with one column for each column of the design."""
        return self.one_equation or self

    @property
    def n_levels(self) -> int:
        """The number of columns that belong to collapsed factors."""
        return self.matrix.coded - self.matrix.thresholds

    @property
    def intercepts(self) -> Indices:
        """The intercepts' columns, of which there are none if the model has no constant."""
        return self.n_levels + np.arange(self.design.n_constants)

    def to_depth(self, by_equation: Floats) -> Floats:
        """Return values that have a last axis of equations as values in `depth` coordinates."""
        return by_equation @ self.matrix.mixing if self.one_equation else by_equation

    def at_depth(self, quadratic: sparse.sparray) -> sparse.csr_array:
        """Return the sum over the equations of a quadratic form in the `shallow` coordinates."""
        return sparse.csr_array(sparse.kron(quadratic, sparse.eye_array(self.depth), "csr"))

    @cached_property
    def column_owner(self) -> Indices:
        """For each column, the `owner` of its block."""
        return read_only(np.repeat(self.owner, np.diff(self.start)))

    @cached_property
    def transform(self) -> sparse.csc_array:
        """The matrix that maps theta to the coefficients of the design's dense columns."""
        matrix = self.matrix
        entries = (matrix.value, matrix.variable, matrix.pointer)
        to_variables = sparse.csc_array(entries, (len(matrix.x), self.width))
        variables = self.design.sparse_variables
        if variables is None:
            return to_variables
        return sparse.csc_array(variables.to_coefficients[:-1] @ to_variables)

    def _dense_coefficients(self, thetas: Coefficients) -> tuple[Coefficients, Floats]:
        """Return the dense columns' coefficients, and each solution's addition to the intercept."""
        # Gather the matrix's entries for the columns in use. SciPy's indexing takes much longer.
        matrix = self.matrix
        starts = matrix.pointer[thetas.rows]
        counts = matrix.pointer[thetas.rows + 1] - starts
        pointer, entries = _runs(starts, counts)
        rows, compact = np.unique(matrix.variable[entries], return_inverse=True)
        part = sparse.csc_array((matrix.value[entries], compact, pointer), (len(rows), len(starts)))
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
        """Return the same solutions in the `original` coordinates."""
        if self.rotation is None:
            return thetas
        own = thetas.dense(self.width)
        head = self.width - self.rotation.shape[1] * self.depth
        rotated = self.rotation @ own[head:].reshape(self.rotation.shape[1], -1)
        whole = np.vstack([own[:head], rotated.reshape(len(rotated) * self.depth, own.shape[1])])
        return Coefficients(np.arange(len(whole)), whole)

    def coefficients(self, thetas: Coefficients, shift: float = 0.0) -> Coefficients:
        """Return the solutions as coefficient vectors in the data's units.

        `shift` is added to the intercept. Each collapsed factor's effects are centred to sum to
        zero, and an ABSENT level gets the weighted mean effect of the other levels.
        """
        if self.unrotated is not None:
            return self.unrotated.coefficients(self.unrotate(thetas), shift)
        if self.one_equation is None:
            return self._equation(thetas, shift)

        layout = self.design.layout
        mixing = self.matrix.mixing
        count = thetas.values.shape[1]
        rows, coordinates = np.divmod(thetas.rows, self.depth)
        parts = thetas.side_by_side(rows, coordinates, self.depth)
        # Unlike a matrix product, this sum gives fused levels exactly the same values.
        values = np.zeros((len(parts.rows), count, len(mixing)))
        for s in range(self.depth):
            values += parts.values[:, s :: self.depth, None] * mixing[:, s]
        by_class = Coefficients(parts.rows, values.reshape(len(values), count * len(mixing)))
        each = self.one_equation._equation(by_class, shift)
        stack = each.values.reshape(len(each.rows), count, len(mixing)).transpose(2, 0, 1)
        rows = layout.with_intercepts(each.rows[:-1])
        return Coefficients(rows, np.vstack([*stack[:, :-1], stack[:, -1]]))

    def _equation(self, thetas: Coefficients, shift: float) -> Coefficients:
        """Return the `coefficients` of a model with one equation."""
        layout = self.design.layout
        dense, constant = self._dense_coefficients(thetas)
        count = max(self.matrix.thresholds, 1)
        head = thetas.between(0, self.n_levels + count).dense(self.n_levels + count)
        intercept = (shift + constant) + head[self.n_levels :] * self.design.has_constant
        effects = []
        for place in self.levels.values():
            own = np.unique(place[place != ABSENT])
            # Subtracting a level first makes a wholly fused factor exactly zero.
            relative = head - head[own[0]]
            average = self.rms[own] ** 2 @ relative[own]
            values = np.where(place[:, None] != ABSENT, relative[place], average)
            effects.append(values - values.mean(axis=0))
            # Without an intercept, the average row has a linear predictor of zero.
            origin = head[own[0]] if self.design.has_constant else -average
            intercept += values.mean(axis=0) + origin
        # Adding 0.0 turns -0.0 into 0.0.
        values = np.vstack([dense.values, *effects, intercept]) + 0.0
        return Coefficients(
            np.append(dense.rows, np.arange(layout.n_dense, layout.n_slopes + count)), values
        )


def deepened(shallow: Coordinates) -> Coordinates:
    """Return a multinomial model's coordinates, with K - 1 columns for each of `shallow`'s.

    The family's `mixing` turns those into the K coefficients, which sum to zero. That map is
    orthonormal, so a block's norm is the norm of its coefficients over all classes.
    """
    family = shallow.design.outcome.family
    depth = family.depth
    matrix = shallow.matrix
    counts = np.diff(matrix.pointer).repeat(depth)
    pointer, entries = _runs(matrix.pointer[:-1].repeat(depth), counts)
    deep = matrix._replace(
        pointer=read_only(pointer),
        variable=read_only(matrix.variable[entries]),
        value=read_only(matrix.value[entries]),
        codes=read_only(matrix.codes * np.uint32(depth)),
        coded=matrix.coded * depth,
        mixing=family.mixing,
    )
    return replace(
        shallow,
        matrix=deep,
        start=shallow.start * depth,
        members=shallow.members * depth,
        scale=shallow.scale.repeat(depth),
        rms=shallow.rms.repeat(depth),
        unrotated=shallow.unrotated and deepened(shallow.unrotated),
        one_equation=shallow,
    )


class _CodedColumns(NamedTuple):
    """The indicator columns of the collapsed factors, stored as one code per row and factor."""

    codes: Indices  # for each row and factor, the column in which the row has a 1
    levels: dict[int, Indices]  # for each collapsed term, each level's column, or ABSENT
    widths: list[int]  # each factor's number of columns
    shares: list[Floats]  # for each factor, each column's share of the total weight


def _code_levels(design: Design, partitions: dict[int, Indices]) -> _CodedColumns:
    """Return an indicator column for each fused set that some row in use belongs to."""
    outcome = design.outcome
    coded = _CodedColumns(np.empty((len(outcome.y), len(partitions)), np.uint32), {}, [], [])
    for f, (block, labels) in enumerate(partitions.items()):
        term = design.layout.collapsed[block]
        by_level = np.bincount(design.codes[term], outcome.share, len(labels))
        share = np.bincount(labels, by_level).astype(float)
        present = share > 0
        first = sum(coded.widths)
        place = np.where(present, first + np.cumsum(present) - 1, ABSENT)[labels]
        # Rows at an ABSENT level have weight 0, so any of the factor's columns will do for them.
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
    """Return the coordinates that are made of these collapsed factors, bases and single columns.

    `partitions` gives each collapsed block a label for each level, and levels with the same label
    share a column. `bases` pairs each basis with its owner, a block of the layout or UNPENALIZED.
    `singles` are the dense columns that are blocks of their own, and `single_owners` are their
    owners. Constant columns get no coordinate.
    """
    design = scaling.design
    coded = _code_levels(design, partitions)
    owners = list(partitions)
    widths = list(coded.widths)
    family = design.outcome.family
    if design.has_constant:
        owners.append(UNPENALIZED)
        widths.append(max(family.thresholds, 1))
    without_entries = sum(widths)  # the levels and the intercept are made of no variables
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
    centre = scaling.mean * design.layout.centred  # zero if no constant can absorb the means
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
        coded=sum(coded.widths) + family.thresholds,
        orthonormal=bool(design.layout.centred and (standardize or all_free)),
        nonzeros=nonzeros,
        density=density,
        mixing=family.mixing if family.thresholds else UNMIXED,
        thresholds=family.thresholds,
    )

    members = np.cumsum(np.concatenate([np.array([0, *widths]), ranks, ones]))
    owner = np.append(np.array(owners, np.int64), single_owners[varying])
    # Consecutive members with the same owner make one block, unless they are unpenalized.
    opens = (np.diff(owner, prepend=UNPENALIZED - 1) != 0) | (owner == UNPENALIZED)
    scales = [
        np.ones(without_entries),
        np.repeat([basis.scale for basis in kept], ranks),
        ones if standardize else inverse_sd,
    ]
    coordinates = Coordinates(
        design=design,
        matrix=matrix,
        start=np.append(members[:-1][opens], members[-1]),
        owner=owner[opens],
        members=members,
        scale=np.concatenate(scales),
        rms=np.sqrt(np.concatenate([*coded.shares, np.ones(members[-1] - sum(coded.widths))])),
        levels=coded.levels,
    )
    return deepened(coordinates) if family.n_equations > 1 else coordinates


def plain_matrix(columns: Floats) -> Matrix:
    """Return an uncentred, unscaled solver matrix whose columns are the rows of `columns`."""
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


def to_multipliers(matrix: Matrix, origin: Floats) -> Matrix:
    """Return the matrix that maps theta to a fit's multipliers, in place of its linear predictor.

    `origin` is that of the `CrossProducts`. The new matrix has a row for each multiplier, and its
    variables are the unit vectors. Each column gains an entry for its part of the constant.
    """
    size = len(origin) + 1
    entries = np.diff(matrix.pointer)
    parts = matrix.value * (origin[:-1] - matrix.centre)[matrix.variable]
    columns = np.arange(len(entries))
    constant = np.bincount(columns.repeat(entries), parts, len(entries)) + (entries == 0)
    identity = Nonzeros(
        start=read_only(np.arange(2 * size + 1, dtype=np.uint64)),
        place=read_only(np.tile(np.arange(size, dtype=np.uint32), 2)),
        value=read_only(np.ones(2 * size)),
    )
    return Matrix(
        x=read_only(np.empty((size, 0))),
        centre=read_only(np.zeros(size)),
        pointer=read_only(matrix.pointer + np.arange(len(matrix.pointer))),
        variable=read_only(np.insert(matrix.variable + 1, matrix.pointer[:-1], 0)),
        value=read_only(np.insert(matrix.value, matrix.pointer[:-1], constant)),
        codes=read_only(np.empty((size, 0), np.uint32)),
        coded=0,
        orthonormal=False,
        nonzeros=identity,
        density=1 / size,
    )


def penalized_coordinates(scaling: Scaling, standardize: bool, composite: bool) -> Coordinates:
    """Return the coordinates for a penalized fit, with a column for each collapsed level.

    A term in several overlapping groups gets a latent copy of its columns in each group, and its
    coefficient is the sum over the copies (Jacob, Obozinski and Vert 2009). `composite` says
    whether the penalty is the composite MCP, which standardizes a group's terms one by one.
    """
    layout = scaling.design.layout
    members: list[tuple[int, tuple[int, ...], Indices]] = []  # each one's block, terms and places
    for b in layout.wide_blocks:
        block = layout.blocks[b]
        if composite or block.sparse:  # each term is a member, which may be zero on its own
            members += [(b, (t,), layout.places(t)) for t in block.terms]
        else:
            members.append((b, block.terms, layout.columns(b)))
    by_level = [scaling.level_basis(terms) if standardize else None for _, terms, _ in members]
    rest = [places for (_, _, places), own in zip(members, by_level) if own is None]
    others = iter(scaling.bases(rest, standardize))
    bases = [(UNPENALIZED, scaling.basis(layout.free_columns))]
    bases += [(b, own or next(others)) for (b, _, _), own in zip(members, by_level)]
    partitions: dict[int, Indices] = {}
    for b, t in layout.collapsed.items():
        partitions[b] = np.arange(len(layout.factors[t].levels))
    singles = layout.singles
    return assemble(scaling, partitions, bases, singles.blocks, singles.columns, standardize)
