"""The working set: the blocks that are being solved for, while all others stay at zero.

This module admits and drops blocks, and `products.py` multiplies by the working columns.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Indices, Record, Records
from .blocks.norm import norm
from .compiling import inner, new_record, record_type
from .matrix import Matrix, copy

OUTSIDE = -1  # the position of a column that is not in the working set

_COUNT = record_type(
    blocks=np.int64,  # the number of working blocks
    width=np.int64,  # the number of working columns
    wanted=np.int64,  # the capacity that `admit` needed when it last failed
)
_ENTRANTS = 100  # a round admits at most this many blocks plus the number already working
_BISECTIONS = 40  # the limit on steps in the search for an entry value that admits few enough


class WorkingSet(NamedTuple):
    """The working blocks and their columns, in arrays whose spare capacity is at the end."""

    size: Record  # a _COUNT record
    members: Indices  # the working blocks, in the order of their positions
    column: Indices  # the column at each position
    position: Indices  # the position of each column, or OUTSIDE
    # Row i - coded is a copy of the dense column at position i. Coded columns are not stored, and
    # for a sparse design the rows of z have length 0. At a depth above 1, the positions of one
    # design column share row (i - coded) // depth.
    z: Floats
    scratch: Floats  # an element for each variable, for sparse products
    unmixed: Floats  # scratch of depth by rows for `mixed.py`; empty with one linear predictor


def new_working_set(columns: int, matrix: Matrix) -> WorkingSet:
    """Return an empty working set with no capacity, for a design with so many `columns`."""
    variables, rows = matrix.x.shape
    nothing = np.empty(0, np.int64)
    position = np.full(columns, OUTSIDE)
    predictors, depth = matrix.mixing.shape
    unmixed = np.empty((depth, len(matrix.codes) if predictors else 0))
    z = np.empty((0, rows))
    return WorkingSet(
        new_record(_COUNT), nothing, nothing, position, z, np.empty(variables), unmixed
    )


def enlarged(working: WorkingSet, capacity: int, coded: int) -> WorkingSet:
    """Return the same working set in arrays that can hold `capacity` columns."""
    width = working.size.width
    members = np.zeros(capacity, np.int64)
    members[:width] = working.members[:width]
    column = np.zeros(capacity, np.int64)
    column[:width] = working.column[:width]
    depth = len(working.unmixed)
    dense = max(width - coded, 0) // depth
    z = np.empty((max(capacity - coded, 0) // depth, working.z.shape[1]))
    z[:dense] = working.z[:dense]
    return working._replace(members=members, column=column, z=z)


@inner
def admit(
    blocks: Records, entry: Floats, least: float, highest: float, working: WorkingSet
) -> bool:
    """Append the outside blocks whose entry value exceeds `least`. Return False if they overflow.

    After False, `working.size.wanted` is the capacity needed. The caller has to fill `working.z`.

    The sequential strong rule would admit more blocks, but their Hessian rows cost more than the
    rounds that they save. If very many blocks pass, as near-copies of one column do, bisection
    between `least` and `highest` finds a bar that admits only the best in this round.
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
                count += entry[g] < math.inf  # inf marks a block that must be admitted
                width += blocks[g].stop - blocks[g].start
        if count > most:
            low = bar
        elif count == 0 and bar > least:
            high = bar
        else:
            break
        bar = (low + high) / 2
    else:  # no bar separates the entry values, so admit the first of the tied blocks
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
    """Drop the working blocks that are zero and whose entry value is at most `bar`.

    The remaining columns change position, so the caller has to restart the Hessian.
    """
    size, members, column, position, z = working[:5]
    depth = len(working.unmixed)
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
            if position[j] != width and width % depth == 0:
                copy(z[(position[j] - coded) // depth], z[(width - coded) // depth])
            position[j] = width
            column[width] = j
            width += 1
    size.blocks = kept
    size.width = width
