"""The penalty as the solver takes it: a partition of the columns into blocks, and quadratics."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...arrays import Floats, Frozen, Indices, Mask, Records
from ..compiling import record_type

FREE, NORM, FUSED, SPARSE, COMPOSITE = range(5)  # kinds of block
LASSO, MCP, SCAD = range(3)  # shapes of the penalty, as a function of a block's norm
HELD = -1  # the leader of a column that does not move

BLOCK = record_type(start=np.int64, stop=np.int64, kind=np.int64, weight=float)
COLUMN = record_type(
    leader=np.int64,
    member_width=np.int64,
    member_weight=float,
    rms=float,
    ridge=float,
    first_entry=np.int64,  # its row of the quadratic term, in Penalty.entries
    stop_entry=np.int64,
)
ENTRY = record_type(column=np.int64, value=float)


class Penalty(NamedTuple):
    """`Blocks`, packed into few arrays for the kernels."""

    blocks: Records  # BLOCK
    columns: Records  # COLUMN
    entries: Records  # ENTRY
    pairs: Floats
    shape: int
    gamma: float
    unit: float
    curvature: float


@dataclass(frozen=True, eq=False)
class Blocks(Frozen):
    """The blocks' own penalties, + lam ridge' theta^2 / 2 + theta' quadratic theta / 2."""

    start: Indices  # by block, and one past the last column
    kind: Indices
    weight: Floats  # by block: multiplies lam
    # By column of a FREE block: the offset in the block of the column that it moves with, or HELD.
    leader: Indices
    # By column of a SPARSE or COMPOSITE block, where one of its members starts.
    member_width: Indices
    member_weight: Floats
    rms: Floats  # by column: its root mean square over the rows
    ridge: Floats  # by column
    pairs: Floats  # the fusion weights: a row for each coded column, and a column for each level
    unit: float  # of the linear predictor, in which the composite penalty is measured
    curvature: float  # the null model's mean curvature
    shape: int = LASSO
    gamma: float = 1.0
    quadratic: sparse.csr_array | None = None

    @property
    def width(self) -> int:
        return int(self.start[-1])

    @property
    def selects_within(self) -> Mask:
        """By block: can some of its members be in, and others out?"""
        return (self.kind == SPARSE) | (self.kind == COMPOSITE)

    @property
    def selectable(self) -> Mask:
        """By block: is it one that the penalty sets to zero?"""
        return (self.kind == NORM) | self.selects_within

    def columns(self, block: int) -> slice:
        return slice(self.start[block], self.start[block + 1])

    def by_column(self, by_block: np.ndarray) -> np.ndarray:
        return np.repeat(by_block, np.diff(self.start))

    def any_column(self, marked: Mask) -> Mask:
        """By block: is one of its columns marked?"""
        return np.logical_or.reduceat(marked, self.start[:-1])

    def plus(self, quadratic: sparse.csr_array) -> Blocks:
        """The penalty with one more quadratic term."""
        total = sparse.csr_array(
            quadratic if self.quadratic is None else self.quadratic + quadratic
        )
        total.eliminate_zeros()
        return replace(self, quadratic=total if total.nnz else None)

    @cached_property
    def packed(self) -> Penalty:
        blocks = np.empty(len(self.kind), BLOCK)
        blocks["start"] = self.start[:-1]
        blocks["stop"] = self.start[1:]
        blocks["kind"] = self.kind
        blocks["weight"] = self.weight
        columns = np.zeros(self.width, COLUMN)
        for name in ("leader", "member_width", "member_weight", "rms", "ridge"):
            columns[name] = getattr(self, name)
        entries = np.empty(0, ENTRY)
        if self.quadratic is not None:
            columns["first_entry"] = self.quadratic.indptr[:-1]
            columns["stop_entry"] = self.quadratic.indptr[1:]
            entries = np.empty(self.quadratic.nnz, ENTRY)
            entries["column"] = self.quadratic.indices
            entries["value"] = self.quadratic.data
        constants = (self.shape, float(self.gamma), float(self.unit), float(self.curvature))
        return Penalty(blocks, columns, entries, self.pairs, *constants)


# Rows of Scratch.reals. A block's step may overwrite the first two.
SLOPES, CURVATURES, STEP, NOMINAL = range(4)


class Scratch(NamedTuple):
    """Room for one block's step."""

    reals: Floats  # four rows, as long as the widest block
    levels: Records  # LEVEL, for the largest collapsed factor
    edge_capacity: Floats  # levels by levels
    neighbours: Indices  # the same


# A level of a collapsed factor: as a node in a minimum cut, and as a place in the sorted order.
LEVEL = record_type(
    excess=float,
    degree=np.int64,
    depth=np.int64,
    cursor=np.int64,
    queue=np.int64,
    pull=float,
    order=np.int64,
    end=np.int64,
    mark=np.int64,
)


def new_scratch(blocks: Blocks) -> Scratch:
    levels = blocks.pairs.shape[1]
    return Scratch(
        reals=np.empty((4, np.diff(blocks.start).max(initial=1))),
        levels=np.empty(levels + 1, LEVEL),
        edge_capacity=np.empty((levels, levels)),
        neighbours=np.empty((levels, levels), np.int32),
    )
