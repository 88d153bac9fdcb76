"""The inner loop of a step: minimize the quadratic model plus the penalty, given the Hessian.

The method is block coordinate descent, with a Newton step (`newton.py`) when descent is slow.
"""

import math

from ..arrays import Floats, Indices
from . import costs
from .blocks.data import NORM, STEP, Penalty, Scratch
from .blocks.kinds import block_step, is_selectable, is_single, moves_freely, worst_violation
from .blocks.norm import convex_bound, norm_step, shrink
from .cholesky import Routine
from .compiling import inlined, inner
from .newton import Equations, newton_step
from .quadratic import Quadratic

_MOST_SWEEPS = 500
_MOST_FORESEEN = 1e3  # caps the forecast of the sweeps still needed, which is huge in a stall


@inner
def _set_bounds(penalty: Penalty, members: Indices, hessian: Floats, bound: Floats) -> None:
    """Fill `bound` with a diagonal that dominates each block of the Hessian, by Gershgorin.

    The row sums of |H| within a block are exact for a single column, and for a collapsed factor
    under a diagonal loss. A selectable block gets its largest row sum for all columns, and a NORM
    block's bound is also raised above the concavity of MCP or SCAD.
    """
    at = 0
    for g in members:
        block = penalty.blocks[g]
        stop = at + block.stop - block.start
        largest = 0.0
        for i in range(at, stop):
            total = 1e-15 * penalty.curvature
            for j in range(at, stop):
                total += abs(hessian[i, j])
            bound[i] = total
            largest = max(largest, total)
        if block.kind == NORM:
            largest = convex_bound(penalty.shape, penalty.gamma, largest)
        if is_selectable(block):
            for i in range(at, stop):
                bound[i] = largest
        at = stop


@inner
def _sweep(
    penalty: Penalty,
    members: Indices,
    width: int,
    lam: float,
    hessian: Floats,
    model: Quadratic,
    scratch: Scratch,
) -> tuple[float, int]:
    """Take one proximal step on each working block in turn, updating `model.b` and `model.q`.

    Returns the largest move, in units of the gradient, and the number of coefficients that moved.
    """
    b, q, bound = model
    blocks, columns = penalty[:2]
    new = scratch.reals[STEP]
    worst = 0.0
    moves = 0
    at = 0
    for g in members:
        block = blocks[g]
        stop = at + block.stop - block.start
        threshold = lam * block.weight
        if is_single(block):
            z = b[at] - q[at] / bound[at]
            x = shrink(penalty.shape, penalty.gamma, threshold, bound[at], abs(z))
            new[0] = math.copysign(x, z) if x > 0.0 else 0.0
        elif block.kind == NORM:
            norm_step(penalty.shape, penalty.gamma, threshold, b, q, at, stop, bound[at], new)
        elif moves_freely(block, columns[block.start]):
            new[0] = b[at] - q[at] / bound[at]
        else:
            block_step(penalty, block, lam, b[at:stop], q[at:stop], bound[at:stop], scratch)
        for i in range(at, stop):
            step = new[i - at] - b[i]
            if step != 0.0:
                b[i] = new[i - at]
                for j in range(width):
                    q[j] += step * hessian[i, j]
                worst = max(worst, abs(step) * bound[i] / columns[block.start + i - at].rms)
                moves += 1
        at = stop
    return worst, moves


@inlined
def minimize_model(
    penalty: Penalty,
    members: Indices,
    width: int,
    lam: float,
    tolerance: float,
    newton: bool,
    hessian: Floats,
    model: Quadratic,
    equations: Equations,
    scratch: Scratch,
    dpotrf: Routine,
) -> tuple[float, bool]:
    """Improve `model.b` in place until no move in a sweep exceeds `tolerance`, or a limit is hit.

    A Newton step is taken first if `newton` is true, and again whenever the sweeps made since the
    last Newton step, plus those forecast, cost more than a Newton step. Returns the work done, and
    whether any Newton step was tried.
    """
    _set_bounds(penalty, members, hessian, model.bound)
    spent = since_newton = 0.0
    previous = math.inf
    took_newton = False
    for _ in range(_MOST_SWEEPS):
        if newton:
            newton_step(
                penalty, members, width, lam, hessian, model, equations, scratch.reals, dpotrf
            )
            since_newton = 0.0
            previous = math.inf
            took_newton = True
        worst, moves = _sweep(penalty, members, width, lam, hessian, model, scratch)
        cost = (moves + 1.0) * width
        cost += costs.BLOCK_STEP * len(members) + costs.FUSION_PAIR * penalty.pairs.size
        newton_cost = moves**3 / costs.CHOLESKY_SPEEDUP + costs.NEWTON_SWEEPS * cost
        spent += cost + newton * newton_cost
        since_newton += cost
        # A block has `depth` moves for each column of the design, and its violation is their norm.
        # On correlated columns, a sweep of small moves can then leave a large violation.
        if worst <= tolerance and penalty.depth > 1 and not newton:
            worst = worst_violation(penalty, members, lam, model.b, model.q, scratch) / 1.5
            previous = math.inf
        if worst <= tolerance or spent > costs.BUDGET:
            break
        foreseen = 0.0
        if worst < previous < math.inf:
            foreseen = math.log(tolerance / worst) / math.log(worst / previous)
        newton = since_newton + min(foreseen, _MOST_FORESEEN) * cost > newton_cost
        previous = worst
    return spent, took_newton
