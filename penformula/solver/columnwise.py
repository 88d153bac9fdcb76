"""Block descent on the columns themselves, for a group lasso whose Hessian would be large.

Where the working set is nearly as wide as the data is long, a sweep over its columns costs little
more than one over its Hessian. It sees the present curvature, and nothing has to be formed.
"""

import math

from ..arrays import Floats, Indices, Record
from . import costs
from .blocks.data import STEP, Penalty, Scratch
from .blocks.kinds import block_step
from .compiling import inlined, inner, summing
from .matrix import column_products, combine_columns
from .quadratic import Quadratic

_NARROWEST = 300  # the Hessian of fewer columns is cheap, and so are Newton steps on it
_ROWS_PER_COLUMN = 4  # with more, a sweep over the Hessian is much the shorter
_SMALLEST_GROUP = 4  # on average: smaller steps do not pay for their passes over the residual
_MOST_SWEEPS = 40  # for a square working set; in proportion for a narrower one
_UPHILL = 1.8  # from twice the curvature guessed, a step would go uphill


@inlined
def is_wide(size: Record, rows: int) -> bool:
    return size.width >= max(_NARROWEST, rows / _ROWS_PER_COLUMN, _SMALLEST_GROUP * size.blocks)


@inner
def _move_residual(diagonal: Floats, change: Floats, residual: Floats) -> None:
    for i in range(len(change)):
        residual[i] += diagonal[i] * change[i]


@summing
def _curvature_along(diagonal: Floats, change: Floats) -> float:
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
    """Improve `model.b` on the quadratic model whose gradient and curvature in eta are given.

    Returns the work done, and whether descent was too slow. `model.bound` keeps the curvature met
    along each block's last step, as the guess for its next. `change` is room for a column.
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

            step = q  # which is not needed again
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
