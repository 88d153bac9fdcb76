"""Minimize the quadratic model plus the penalty, by block descent and Newton steps."""

import math

from .arrays import FREE, FUSED, NORM, Array, Blocks, Model, Scratch
from .blocks import STEP, block_step
from .jit import inner
from .newton import newton_step
from .shapes import convex_bound, shrink

BUDGET = 1e9  # multiply-adds between chances for Python to notice Ctrl-C


@inner
def _set_bounds(blocks: Blocks, members: Array, model: Model) -> None:
    """Gershgorin's bound on each block: exact for one column, and for a factor in a GLM."""
    at = 0
    for g in members:
        size, largest = blocks.start[g + 1] - blocks.start[g], 0.0
        for i in range(at, at + size):
            row, total = model.hessian[i, at:], 1e-15 * blocks.curvature
            for j in range(size):
                total += abs(row[j])
            model.bound[i] = total
            largest = max(largest, total)
        if blocks.kind[g] == NORM:
            largest = convex_bound(blocks.shape, blocks.gamma, largest)
        if blocks.kind[g] != FREE and blocks.kind[g] != FUSED:  # a norm's step has one curvature
            for i in range(at, at + size):
                model.bound[i] = largest
        at += size


@inner
def _sweep(
    blocks: Blocks, members: Array, width: int, lam: float, model: Model, scratch: Scratch
) -> tuple[float, int]:
    """Step each block once. Returns the largest move, as a gradient, and the number of moves."""
    b, q, new = model.b, model.q, scratch.reals[STEP]
    at, worst, moves = 0, 0.0, 0
    for g in members:
        start = blocks.start[g]
        size = blocks.start[g + 1] - start
        if size == 1 and blocks.kind[g] == NORM:
            h = model.bound[at]
            z = b[at] - q[at] / h
            x = shrink(blocks.shape, blocks.gamma, lam * blocks.weight[g], h, abs(z))
            new[0] = math.copysign(x, z) if x > 0.0 else 0.0
        else:
            own = slice(at, at + size)
            block_step(blocks, g, lam, b[own], q[own], model.bound[own], scratch)
        for i in range(size):
            step, row = new[i] - b[at + i], model.hessian[at + i]
            if step != 0.0:
                b[at + i] = new[i]
                for j in range(width):
                    q[j] += step * row[j]
                worst = max(worst, abs(step) * model.bound[at + i] / blocks.size[start + i])
                moves += 1
        at += size
    return worst, moves


@inner
def minimize_model(
    blocks: Blocks, members: Array, width: int, lam: float, tol: float, newton: bool,
    model: Model, scratch: Scratch,
) -> tuple[float, bool]:  # fmt: skip
    """Improve `model.b` until a sweep moves less than tol. Returns the work, and if it crawled.

    It crawls once the sweeps made, or those foreseen, cost more than a Newton step, and takes one.
    """
    _set_bounds(blocks, members, model)
    spent, since, last, crawled = 0.0, 0.0, math.inf, False
    for _ in range(500):
        if newton:
            newton_step(blocks, members, width, lam, model, scratch)
            since, last, crawled = 0.0, math.inf, True
        worst, moves = _sweep(blocks, members, width, lam, model, scratch)
        cost = (moves + 1.0) * width + 60.0 * len(members) + 40.0 * blocks.pairs.size
        newton_cost = moves**3 / 30 + 8 * cost
        spent += cost + newton * newton_cost
        since += cost
        if worst <= tol or spent > BUDGET:
            break
        foreseen = math.log(tol / worst) / math.log(worst / last) if worst < last else 0.0
        newton = since + min(foreseen, 1e3) * cost > newton_cost
        last = worst
    return spent, crawled
