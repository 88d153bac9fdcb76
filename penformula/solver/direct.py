"""Block descent on the columns themselves, for a group lasso whose Hessian would be large.

Where the working set is nearly as wide as the data is long, a sweep over its columns costs little
more than one over its Hessian. It sees the present curvature, and nothing has to be formed.
"""

import math

from .arrays import GAUSSIAN, Array, Blocks, Loss, Model, Point, Scratch, Work
from .blas import multiply
from .blocks import STEP, block_step
from .jit import inner
from .quadratic import BUDGET

NARROWEST = 300  # the Hessian of fewer columns is cheap, and so are Newton steps on it
SMALLEST_GROUP = 4  # on average: smaller steps do not pay for their passes over the residual


@inner
def prefers_columns(loss: Loss, lams: Array, work: Work) -> bool:
    """Should the next step along the path do without the Hessian?"""
    s = work.state[0]
    wide = s.width >= max(NARROWEST, len(work.eta) / 4, SMALLEST_GROUP * s.blocks)
    along = len(lams) > 1 or s.previous > lams[0]
    # A gaussian Hessian serves every lam left, and 30 rows of it cost as much as one lam's sweeps.
    rows = min(len(work.theta) - s.filled, s.width)
    cheaper = loss.family != GAUSSIAN or 30 * (len(lams) - s.k) < rows
    return s.direct and wide and along and cheaper and s.steps < 8 and not s.renew


@inner
def _step_block(
    blocks: Blocks, g: int, at: int, lam: float, point: Point, work: Work, model: Model,
    scratch: Scratch,
) -> float:  # fmt: skip
    """Step the block at position `at`, and update the residual. Returns the move, as a gradient.

    `model.bound` keeps the curvature met along each block's last step, as the guess for its next.
    """
    start, size = blocks.start[g], blocks.start[g + 1] - blocks.start[g]
    b, q, h = model.b[at : at + size], model.q[at : at + size], model.bound[at : at + size]
    residual, diagonal, change = point.gradient, point.diagonal, work.trial
    multiply(work.z[at:], size, residual, q, False)
    ridge = blocks.ridge[start:]
    guess = h[0] if h[0] > 0.0 else blocks.curvature + lam * ridge[0]
    for i in range(size):
        q[i], h[i] = q[i] + lam * ridge[i] * b[i], guess
    block_step(blocks, g, lam, b, q, h, scratch)
    new, square, bend = scratch.reals[STEP], 0.0, 0.0
    for i in range(size):
        q[i] = new[i] - b[i]
        square += q[i] * q[i]
        bend += lam * ridge[i] * q[i] * q[i]
    if square == 0.0:
        return 0.0
    for i in range(len(change)):
        change[i] = 0.0
    multiply(work.z[at:], size, q, change, True)
    for i in range(len(change)):
        bend += diagonal[i] * change[i] * change[i]
    h[0] = bend / square
    if h[0] < 1.8 * guess:  # from twice the guess on, the step would go uphill
        for i in range(size):
            b[i] = new[i]
        for i in range(len(change)):
            residual[i] += diagonal[i] * change[i]
    return guess * math.sqrt(square)


@inner
def sweep_columns(
    blocks: Blocks, lam: float, tol: float, point: Point, work: Work, model: Model, scratch: Scratch
) -> float:
    """Improve `model.b` on the quadratic model at `point`, which is b's. Returns the work done.

    If descent crawls, the rest of the path is left to the Hessian.
    """
    s, spent, n = work.state[0], 0.0, len(work.trial)
    for _ in range(40 * min(s.width, n) // n):
        at, worst = 0, 0.0
        for g in model.members[: s.blocks]:
            worst = max(worst, _step_block(blocks, g, at, lam, point, work, model, scratch))
            at += blocks.start[g + 1] - blocks.start[g]
        spent += 3.0 * n * s.width
        if worst <= tol or spent > 3 * BUDGET:
            return spent
    s.direct = False
    return spent
