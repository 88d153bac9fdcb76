"""Block descent on the design's columns, for a group lasso whose Hessian would be large.

This replaces `descent.py` when the working set has nearly as many columns as the data have rows. A
sweep over the columns then costs little more than a sweep over the Hessian, uses the current
curvature, and needs no Hessian to be formed. The loss must be diagonal.
"""

import math

from ..arrays import Floats, Indices, Record
from . import costs
from .blocks.data import STEP, Penalty, Scratch
from .blocks.kinds import block_step
from .compiling import inlined, inner, summing
from .matrix import column_products, combine_columns
from .quadratic import Quadratic

_NARROWEST = 300  # with fewer columns, the Hessian and Newton steps are cheap
_ROWS_PER_COLUMN = 4  # with more rows per column, a sweep over the Hessian is much quicker
_SMALLEST_GROUP = 4  # the least mean block width that pays for a block's passes over the rows
_MOST_SWEEPS = 40  # the limit if width >= rows; a narrower working set gets proportionally fewer
# A block's step is refused if the curvature along it is this multiple of the guess, or more. Beyond
# a multiple of 2, the step could go uphill.
_UPHILL = 1.8


@inlined
def is_wide(size: Record, rows: int) -> bool:
    """Return whether a working set of this `size` is wide enough for columnwise descent to pay."""
    return size.width >= max(_NARROWEST, rows / _ROWS_PER_COLUMN, _SMALLEST_GROUP * size.blocks)


@inner
def _move_residual(diagonal: Floats, change: Floats, residual: Floats) -> None:
    for i in range(len(change)):
        residual[i] += diagonal[i] * change[i]


@summing
def _curvature_along(diagonal: Floats, change: Floats) -> float:
    """Return change' D change, where D is the diagonal Hessian of the loss in eta."""
    total = 0.0
    for i in range(len(change)):
        total += diagonal[i] * change[i] * change[i]
    return total


@inner
def sweep_columns(
    penalty: Penalty,
    members: Indices,
    z: Floats,
    lam: float,
    tolerance: float,
    residual: Floats,
    diagonal: Floats,
    change: Floats,
    model: Quadratic,
    scratch: Scratch,
) -> tuple[float, bool]:
    """Improve `model.b` in place by block descent, keeping a residual instead of a gradient.

    The rows of `z` are the working columns. `residual` and `diagonal` are the loss's first and
    second derivatives in eta at `model.b`, and `residual` is updated as b moves. `model.bound`
    keeps the curvature along each block's last step, as the guess for the block's next step.
    `model.q` and `change`, which has an element for each row, are scratch.

    Returns the work done, and whether descent was too slow, so that the sweeps ran out.
    """
    width, rows = z.shape
    new = scratch.reals[STEP]
    spent = 0.0
    for _ in range(_MOST_SWEEPS * min(width, rows) // rows):
        worst = 0.0
        stop = 0
        for g in members:
            block = penalty.blocks[g]
            start = stop
            stop += block.stop - block.start
            b = model.b[start:stop]
            q = model.q[start:stop]
            h = model.bound[start:stop]
            columns = penalty.columns[block.start :]
            column_products(z[start:stop], residual, q)
            guess = h[0] if h[0] > 0.0 else penalty.curvature + lam * columns[0].ridge
            for i in range(len(b)):
                q[i] += lam * columns[i].ridge * b[i]
                h[i] = guess
            block_step(penalty, block, lam, b, q, h, scratch)

            step = q  # reuses the memory of q, which is not needed again
            square = curvature = 0.0
            for i in range(len(b)):
                step[i] = new[i] - b[i]
                square += step[i] * step[i]
                curvature += lam * columns[i].ridge * step[i] * step[i]
            if square == 0.0:
                continue
            combine_columns(z[start:stop], step, change)
            h[0] = (curvature + _curvature_along(diagonal, change)) / square
            if h[0] < _UPHILL * guess:
                for i in range(len(b)):
                    b[i] = new[i]
                _move_residual(diagonal, change, residual)
            worst = max(worst, guess * math.sqrt(square))
        spent += 3.0 * rows * width  # two products, and the residual
        if worst <= tolerance or spent > 3 * costs.BUDGET:
            return spent, False
    return spent, True
