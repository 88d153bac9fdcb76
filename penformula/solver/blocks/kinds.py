"""The operations that the solver needs from a block, each dispatched on the block's kind.

The arguments b (coefficients), q (gradient) and h (curvatures) are the block's own slices, except
that a function that takes `members` covers all the working blocks. `reals` is `Scratch.reals`.
Callers take short cuts for NORM blocks, which are most blocks of most models, and for the single
FREE columns of a ridge. A call counts a reference to each of its arrays, which outweighs such work.
"""

import math

from ...arrays import Floats, Indices, Record, Records
from ..compiling import inlined, inner
from .bilevel import shrink_members, tangents
from .data import (
    CURVATURES,
    FREE,
    FUSED,
    HELD,
    NOMINAL,
    NORM,
    SLOPES,
    STEP,
    Penalty,
    Scratch,
)
from .free import free_step
from .fusion import first_meeting, fuse, fusion_leader, fusion_slope, fusion_value
from .joint_fusion import (
    add_joint_derivatives,
    first_passing,
    fuse_jointly,
    joint_leaders,
    joint_value,
)
from .norm import add_derivatives, norm, norm_between, norm_step, shape_at, subgradient_distance


@inlined
def is_single(block: Record) -> bool:
    """Return whether the block is a NORM block with one column."""
    return block.kind == NORM and block.stop == block.start + 1


@inlined
def moves_freely(block: Record, first_column: Record) -> bool:
    """Return whether the block is a FREE block with one column, which is not held."""
    return block.kind == FREE and block.stop == block.start + 1 and first_column.leader != HELD


@inlined
def is_selectable(block: Record) -> bool:
    """Return whether the penalty can set the whole block to zero.

    The step of such a block uses one curvature, h[0], for all columns.
    """
    return block.kind != FREE and block.kind != FUSED


@inlined
def _is_joint(penalty: Penalty, block: Record) -> bool:
    """Return whether the block is a collapsed factor with a vector for each level."""
    return block.kind == FUSED and penalty.depth > 1


@inlined
def _member_width(block: Record, columns: Records, i: int) -> int:
    """Return the width of the member at offset i of the block. A NORM block is a single member."""
    if block.kind == NORM:
        return block.stop - block.start
    return columns[block.start + i].member_width


@inner
def block_penalty(
    penalty: Penalty, block: Record, lam: float, b: Floats, reals: Floats
) -> tuple[float, float, float]:
    """Return a penalized block's penalty, and the penalty's two derivatives in the norm of b.

    The derivatives are 0 for the kinds that have no term in that norm. A SPARSE or COMPOSITE block
    also writes its members' derivatives into `reals`, as `tangents` describes.
    """
    if block.kind == NORM:
        return shape_at(penalty.shape, penalty.gamma, lam * block.weight, norm(b))
    if _is_joint(penalty, block):
        w = penalty.pairs[block.start // penalty.depth :]
        return lam * joint_value(w, penalty.depth, b), 0.0, 0.0
    if block.kind == FUSED:
        return lam * fusion_value(penalty.pairs[block.start :], b), 0.0, 0.0
    return tangents(penalty, block, lam, b, reals)


@inner
def block_step(
    penalty: Penalty, block: Record, lam: float, b: Floats, q: Floats, h: Floats, scratch: Scratch
) -> None:
    """Write the block's proximal step into scratch.reals[STEP].

    The step is the x that minimizes q'(x - b) + sum h (x - b)^2 / 2 + penalty(x). For a SPARSE or
    COMPOSITE block, the penalty is first replaced by its tangent at b (see `bilevel.py`).
    """
    reals = scratch.reals
    out = reals[STEP, : len(b)]
    if block.kind == NORM:
        norm_step(penalty.shape, penalty.gamma, lam * block.weight, b, q, 0, len(b), h[0], out)
    elif _is_joint(penalty, block):
        first = block.start // penalty.depth
        fuse_jointly(
            penalty.pairs[first:], lam, b, q, h, out, scratch.duals[first:], scratch.levels
        )
    elif block.kind == FUSED:
        fuse(penalty.pairs[block.start :], lam, b, q, h, out, scratch)
    elif block.kind == FREE:
        free_step(penalty.columns[block.start :], b, q, h, reals)
    else:
        for i in range(len(b)):
            out[i] = b[i] - q[i] / h[0]
        slope = tangents(penalty, block, lam, b, reals)[1]
        shrink_members(penalty.columns[block.start :], reals[SLOPES], slope, h[0], out)


@inlined
def _block_violation(
    penalty: Penalty, block: Record, lam: float, b: Floats, q: Floats, scratch: Scratch
) -> float:
    """Return the violation of a block that is not a NORM block, in units of the gradient.

    The measure is the largest move in a proximal step with the null model's curvature, times that
    curvature. The step is zero exactly when the block meets its optimality condition.
    """
    h = scratch.reals[NOMINAL, : len(b)]
    for i in range(len(b)):
        column = penalty.columns[block.start + i]
        h[i] = (penalty.curvature + lam * column.ridge) * column.rms**2
    block_step(penalty, block, lam, b, q, h, scratch)
    worst = 0.0
    for i in range(len(b)):
        move = abs(scratch.reals[STEP, i] - b[i])
        worst = max(worst, move * h[i] / penalty.columns[block.start + i].rms)
    return worst


@inner
def worst_violation(
    penalty: Penalty, members: Indices, lam: float, b: Floats, q: Floats, scratch: Scratch
) -> float:
    """Return the largest violation among the blocks `members`, which lie end to end in b and q.

    For a NORM block, the violation is the distance from -q to the penalty's subdifferential.
    """
    blocks, columns = penalty[:2]
    worst = 0.0
    at = 0
    for g in members:
        block = blocks[g]
        stop = at + block.stop - block.start
        threshold = lam * block.weight
        if is_single(block):
            slope = shape_at(penalty.shape, penalty.gamma, threshold, abs(b[at]))[1]
            gap = abs(q[at] + math.copysign(slope, b[at])) if b[at] else abs(q[at]) - slope
        elif block.kind == NORM:
            size = norm_between(b, at, stop)
            slope = shape_at(penalty.shape, penalty.gamma, threshold, size)[1]
            gap = subgradient_distance(b, q, at, stop, size, slope)
        elif moves_freely(block, columns[block.start]):
            gap = abs(q[at]) / columns[block.start].rms
        else:
            gap = _block_violation(penalty, block, lam, b[at:stop], q[at:stop], scratch)
        worst = max(worst, gap)
        at = stop
    return worst


@inner
def total_penalty(
    penalty: Penalty, members: Indices, lam: float, b: Floats, reals: Floats
) -> float:
    """Return the summed penalties of the blocks `members`, which lie end to end in b.

    The ridge and the quadratic term are not included.
    """
    blocks = penalty.blocks
    total = 0.0
    at = 0
    for g in members:
        block = blocks[g]
        stop = at + block.stop - block.start
        if block.kind == NORM:
            size = abs(b[at]) if is_single(block) else norm_between(b, at, stop)
            total += shape_at(penalty.shape, penalty.gamma, lam * block.weight, size)[0]
        elif block.kind != FREE:
            total += block_penalty(penalty, block, lam, b[at:stop], reals)[0]
        at = stop
    return total


@inlined
def is_unrestrained(penalty: Penalty, block: Record, lam: float, theta: Floats) -> bool:
    """Return whether a block under MCP or SCAD might grow without its penalty growing too.

    A SPARSE or COMPOSITE block always counts, whatever its size.
    """
    if block.kind == FUSED:
        return False
    if block.kind != NORM:
        return True
    size = norm_between(theta, block.start, block.stop)
    return shape_at(penalty.shape, penalty.gamma, lam * block.weight, size)[1] == 0


@inlined
def block_leaders(penalty: Penalty, block: Record, b: Floats, out: Indices) -> None:
    """Fill `out` with the offset of the first column that each column moves with in a Newton step.

    HELD marks a column that does not move: a column of a zero member, a held column of a FREE
    block, or a level that is fused with its factor's first level.
    """
    if _is_joint(penalty, block):
        joint_leaders(penalty.depth, b, out)
        return
    columns = penalty.columns
    stop = 0
    nonzero = False
    for i in range(len(b)):
        if block.kind == FREE:
            out[i] = columns[block.start + i].leader
        elif block.kind == FUSED:
            out[i] = fusion_leader(b, i)
        else:
            if i == stop:
                stop = i + _member_width(block, columns, i)
                nonzero = norm(b[i:stop]) > 0.0
            out[i] = i if nonzero else HELD


@inlined
def add_block_derivatives(
    penalty: Penalty,
    block: Record,
    lam: float,
    concavity: float,
    b: Floats,
    slot: Indices,
    system: Floats,
    rhs: Floats,
    reals: Floats,
) -> None:
    """Add a penalized block's Hessian to `system`, and subtract its gradient from `rhs`.

    `slot` gives each column's unknown in Newton's equations, and `concavity` (0 or 1) multiplies
    the second derivatives of MCP and SCAD.
    """
    if _is_joint(penalty, block):
        w = penalty.pairs[block.start // penalty.depth :]
        add_joint_derivatives(w, lam, penalty.depth, b, slot, system, rhs)
    elif block.kind == FUSED:
        w = penalty.pairs[block.start :]
        for k in range(len(b)):
            if slot[k] >= 0:
                rhs[slot[k]] -= lam * fusion_slope(w, b, k)
    elif norm(b) > 0.0:
        _, slope, curvature = block_penalty(penalty, block, lam, b, reals)
        add_derivatives(b, slot, slope, concavity * curvature, system, rhs)
        i = 0
        while block.kind != NORM and i < len(b):
            stop = i + penalty.columns[block.start + i].member_width
            curvature = concavity * reals[CURVATURES, i]
            add_derivatives(b[i:stop], slot[i:], reals[SLOPES, i], curvature, system, rhs)
            i = stop


@inlined
def stop_at_kinks(
    penalty: Penalty, block: Record, t: float, b: Floats, direction: Floats, trial: Floats
) -> float:
    """Set to zero each member of `trial` = b + t direction that has passed through zero.

    A member has passed through zero when its projection on its part of b changes sign. The block
    must not be FREE, and a FUSED block is left as it is. Returns the step length, at most 1, at
    which a member first reaches zero or two levels first meet.
    """
    if _is_joint(penalty, block):
        w = penalty.pairs[block.start // penalty.depth :]
        return first_passing(w, penalty.depth, b, direction)
    if block.kind == FUSED:
        return first_meeting(penalty.pairs[block.start :], b, direction)
    first = 1.0
    i = 0
    while i < len(b):
        stop = i + _member_width(block, penalty.columns, i)
        square = inward = 0.0
        for j in range(i, stop):
            square += b[j] * b[j]
            inward -= b[j] * direction[j]
        if inward > 0.0:
            first = min(first, square / inward)
            if square / inward <= t:
                for j in range(i, stop):
                    trial[j] = 0.0
        i = stop
    return first
