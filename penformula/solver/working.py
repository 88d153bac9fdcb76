"""The working set: the blocks that are being solved for, with their columns at hand."""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Indices, Record, Records
from .blocks.norm import norm
from .compiling import inlined, inner, new_record, record_type
from .matrix import Matrix, add_levels, column_products, combine_columns, copy, level_sums
from .sparse import combine_sparse, sparse_products

OUTSIDE = -1  # the position of a column that is not in the working set

_COUNT = record_type(
    blocks=np.int64,
    width=np.int64,
    wanted=np.int64,  # a width for which there was no room
)
_ENTRANTS = 100  # that may come in at once, beyond as many as are in
_BISECTIONS = 40


class WorkingSet(NamedTuple):
    size: Record  # _COUNT
    members: Indices  # its blocks, in order
    column: Indices  # by position
    position: Indices  # by column
    z: Floats  # the dense columns, as rows. The coded ones come before them, and are not stored.
    scratch: Floats  # by variable


def new_working_set(columns: int, matrix: Matrix) -> WorkingSet:
    variables, rows = matrix.x.shape
    nothing = np.empty(0, np.int64)
    position = np.full(columns, OUTSIDE)
    return WorkingSet(
        new_record(_COUNT), nothing, nothing, position, np.empty((0, rows)), np.empty(variables)
    )


def enlarged(working: WorkingSet, capacity: int, coded: int) -> WorkingSet:
    """The same working set, with room for so many columns."""
    width = working.size.width
    members = np.zeros(capacity, np.int64)
    members[:width] = working.members[:width]
    column = np.zeros(capacity, np.int64)
    column[:width] = working.column[:width]
    dense = max(width - coded, 0)
    z = np.empty((max(capacity - coded, 0), working.z.shape[1]))
    z[:dense] = working.z[:dense]
    return WorkingSet(working.size, members, column, working.position, z, working.scratch)


@inner
def admit(
    blocks: Records, entry: Floats, least: float, highest: float, working: WorkingSet
) -> bool:
    """Bring in the blocks whose entry value is over `least`. False if there is no room.

    The strong rule would admit more, but their Hessian rows cost more than the rounds they save.
    Where very many pass, as near-copies of one column do, only the best come in this round.
    """
    size, members, column, position = working[:4]
    most = _ENTRANTS + size.blocks
    bar = low = least
    high = highest
    for _ in range(_BISECTIONS):
        count = 0
        width = size.width
        for g in range(len(blocks)):
            if entry[g] > bar and position[blocks[g].start] == OUTSIDE:
                count += entry[g] < math.inf  # blocks that have to come in are not counted
                width += blocks[g].stop - blocks[g].start
        if count > most:
            low = bar
        elif count == 0 and bar > least:
            high = bar
        else:
            break
        bar = (low + high) / 2
    else:  # all are tied
        bar = low
        width = size.width + most
    if width > len(column):
        size.wanted = width
        return False
    for g in range(len(blocks)):
        if size.width >= width:
            break
        block = blocks[g]
        if entry[g] > bar and position[block.start] == OUTSIDE:
            if size.width + block.stop - block.start > len(column):
                size.wanted = size.width + block.stop - block.start
                return False
            members[size.blocks] = g
            size.blocks += 1
            for j in range(block.start, block.stop):
                position[j] = size.width
                column[size.width] = j
                size.width += 1
    return True


@inner
def prune(
    blocks: Records, entry: Floats, bar: float, theta: Floats, coded: int, working: WorkingSet
) -> None:
    """Drop the blocks that are zero and whose entry value is below the bar."""
    size, members, column, position, z, _ = working
    kept = width = 0
    for k in range(size.blocks):
        g = members[k]
        block = blocks[g]
        if entry[g] <= bar and norm(theta[block.start : block.stop]) == 0.0:
            for j in range(block.start, block.stop):
                position[j] = OUTSIDE
            continue
        members[kept] = g
        kept += 1
        for j in range(block.start, block.stop):
            if position[j] != width:
                copy(z[position[j] - coded], z[width - coded])
            position[j] = width
            column[width] = j
            width += 1
    size.blocks = kept
    size.width = width


@inner
def linear_predictor(
    matrix: Matrix, working: WorkingSet, offset: Floats, b: Floats, out: Floats
) -> None:
    """For the working coefficients b."""
    coded = matrix.coded
    width = working.size.width
    if matrix.density < 1.0:
        combine_sparse(matrix, working.column[coded:width], b[coded:], working.scratch, out)
    else:
        combine_columns(working.z[: width - coded], b[coded:width], out)
    for i in range(len(out)):
        out[i] += offset[i]
    if coded:
        add_levels(matrix.codes, b, out)


@inlined
def working_products(matrix: Matrix, working: WorkingSet, v: Floats, out: Floats) -> None:
    """The product of v with each working column."""
    coded = matrix.coded
    width = working.size.width
    level_sums(matrix.codes, v, out[:coded])
    if matrix.density < 1.0:
        sparse_products(matrix, working.column[coded:width], v, working.scratch, out[coded:])
    else:
        column_products(working.z[: width - coded], v, out[coded:width])
