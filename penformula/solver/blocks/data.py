"""The penalty as the solver takes it, and the scratch arrays for the blocks' steps.

`Blocks` is the form that Python code builds, and `Penalty` is the same penalty packed for kernels.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...arrays import Floats, Frozen, Indices, Mask, Records, read_only
from ..compiling import record_type

# The kinds of block: unpenalized (free.py), penalized by its norm (norm.py), a collapsed factor
# (fusion.py), and a sparse group or a composite MCP (bilevel.py).
FREE, NORM, FUSED, SPARSE, COMPOSITE = range(5)
LASSO, MCP, SCAD = range(3)  # the shapes of the penalty, as a function of a block's norm
HELD = -1  # the leader of a column that does not move

# A block covers the columns from `start` up to `stop`. `Blocks` explains the other fields of BLOCK
# and COLUMN.
BLOCK = record_type(start=np.int64, stop=np.int64, kind=np.int64, weight=float)
COLUMN = record_type(
    leader=np.int64,
    member_width=np.int64,
    member_weight=float,
    rms=float,
    ridge=float,
    first_entry=np.int64,  # the column's row of Q is Penalty.entries[first_entry:stop_entry]
    stop_entry=np.int64,
)
ENTRY = record_type(column=np.int64, value=float)  # a non-zero element in a row of Q


class Penalty(NamedTuple):
    """A `Blocks` packed into a few arrays for the kernels. `Blocks` explains the shared fields."""

    blocks: Records  # a BLOCK record for each block
    columns: Records  # a COLUMN record for each column
    entries: Records  # the ENTRY records of the quadratic term Q, row after row
    pairs: Floats
    shape: int
    gamma: float
    unit: float
    curvature: float
    depth: int


@dataclass(frozen=True, eq=False)
class Blocks(Frozen):
    """A penalty on theta, with the columns divided into consecutive blocks.

    The penalty is the sum of the blocks' own penalties, plus lam sum_j ridge_j theta_j^2 / 2, plus
    the quadratic term theta'Q theta / 2. The *members* of a SPARSE or COMPOSITE block are runs of
    its columns that can be zero separately.
    """

    start: Indices  # the first column of each block, and then the number of columns
    kind: Indices  # each block's kind: FREE, NORM and so on
    weight: Floats  # each block's multiplier of lam
    # For each column of a FREE block: the offset within the block of the first column that it moves
    # with, which may be the column itself, or HELD.
    leader: Indices
    # The number of columns and the weight of each member, stored at the member's first column.
    member_width: Indices
    member_weight: Floats
    rms: Floats  # each column's weighted root mean square over the rows
    ridge: Floats  # each column's ridge weight
    # The fusion weights: pairs[j // depth, m] joins coded column j to level m of the same factor.
    pairs: Floats
    unit: float  # the unit of the linear predictor, in which the composite penalty is measured
    curvature: float  # the null model's mean curvature
    shape: int = LASSO  # LASSO, MCP or SCAD, for all blocks
    gamma: float = 1.0  # the concavity parameter of MCP and SCAD
    quadratic: sparse.csr_array | None = None  # the matrix Q, which lam does not multiply
    depth: int = 1  # the number of columns for each column of the design, as in mixed.py

    @property
    def width(self) -> int:
        return int(self.start[-1])

    @property
    def selects_within(self) -> Mask:
        """Return for each block whether some of its members can be zero while others are not."""
        return (self.kind == SPARSE) | (self.kind == COMPOSITE)

    @property
    def selectable(self) -> Mask:
        """Return for each block whether the penalty can set the whole block to zero."""
        return (self.kind == NORM) | self.selects_within

    @cached_property
    def offsets(self) -> Indices:
        """Each column's offset within its block, which is its `leader` if it moves alone."""
        return read_only(np.arange(self.width) - self.by_column(self.start[:-1]))

    def columns(self, block: int) -> slice:
        return slice(self.start[block], self.start[block + 1])

    def levels(self, block: int) -> slice:
        """Return a collapsed factor's rows of `pairs`."""
        return slice(self.start[block] // self.depth, self.start[block + 1] // self.depth)

    def by_column(self, by_block: np.ndarray) -> np.ndarray:
        """Repeat each block's value for each of the block's columns."""
        return np.repeat(by_block, np.diff(self.start))

    def any_column(self, marked: Mask) -> Mask:
        """Return for each block whether any of its columns is `marked`."""
        return np.logical_or.reduceat(marked, self.start[:-1])

    def plus(self, quadratic: sparse.csr_array) -> Blocks:
        """Return this penalty with `quadratic` added to the matrix Q."""
        total = sparse.csr_array(
            quadratic if self.quadratic is None else self.quadratic + quadratic
        )
        total.eliminate_zeros()
        return replace(self, quadratic=total if total.nnz else None)

    @cached_property
    def packed(self) -> Penalty:
        """Return this penalty in the form that the kernels take."""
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
        return Penalty(blocks, columns, entries, self.pairs, *constants, self.depth)


# The rows of Scratch.reals. A block's step writes the new coefficients into STEP, and may overwrite
# SLOPES and CURVATURES. NOMINAL holds the curvatures with which a violation is measured.
SLOPES, CURVATURES, STEP, NOMINAL = range(4)


class Scratch(NamedTuple):
    """The working memory for one block's step, sized for the largest block."""

    reals: Floats  # the rows SLOPES to NOMINAL, each as long as the widest block
    levels: Records  # a LEVEL record for each level of the largest collapsed factor, and a spare
    edge_capacity: Floats  # the residual capacity between each pair of levels in a minimum cut
    neighbours: Indices  # row u lists the nodes that share an edge with node u in a minimum cut
    duals: Floats  # for joint_fusion.py, a vector for each element of `pairs`, kept between steps


# Several arrays in one, for a collapsed factor's step. The fields from `excess` to `queue` belong
# to maxflow.py. `pull` is indexed by level, and the last three by place in the sorted order.
LEVEL = record_type(
    excess=float,  # the node's supply if positive, and its demand if negative
    degree=np.int64,  # the number of the node's neighbours
    depth=np.int64,  # the node's distance from the nearest supply, or UNREACHED
    cursor=np.int64,  # the next of the node's edges to try
    queue=np.int64,  # an element of a list of nodes: the breadth-first queue, or the current path
    pull=float,  # h z, plus lam times the weights to levels above, minus those to levels below
    order=np.int64,  # the level at this place
    end=np.int64,  # the place after the last of the set that starts at this place
    mark=np.int64,  # INSIDE, SOLVED or UNSOLVED (fusion.py)
)


def new_scratch(blocks: Blocks) -> Scratch:
    levels = blocks.pairs.shape[1]
    return Scratch(
        reals=np.empty((4, np.diff(blocks.start).max(initial=1))),
        levels=np.empty(levels + 1, LEVEL),
        edge_capacity=np.empty((levels, levels)),
        neighbours=np.empty((levels, levels), np.int32),
        duals=np.zeros((len(blocks.pairs) if blocks.depth > 1 else 0, levels, blocks.depth)),
    )
