"""One face for every kind of block: its penalty, its step, and its optimality violation.

Arguments b (coefficients), q (gradient) and h (curvature) are the block's own slices.
"""

import math

from .arrays import FREE, FUSED, NORM, Array, Blocks, Scratch
from .bilevel import shrink_levels, tangents
from .fusion import fuse, fusion_value
from .jit import inner
from .shapes import norm, shape_at, shrink

SLOPES, BENDS, STEP, NOMINAL = range(4)  # rows of Scratch.reals; a step overwrites the first two


@inner
def block_penalty(
    blocks: Blocks, g: int, lam: float, b: Array, scratch: Scratch
) -> tuple[float, float, float]:
    """The penalty, with its two derivatives in the block's size where it has them."""
    kind = blocks.kind[g]
    if kind == NORM:
        return shape_at(blocks.shape, blocks.gamma, lam * blocks.weight[g], norm(b))
    if kind == FREE:
        return 0.0, 0.0, 0.0
    if kind == FUSED:
        return lam * fusion_value(blocks.pairs[blocks.start[g] :], b), 0.0, 0.0
    return tangents(blocks, g, lam, b, scratch.reals[SLOPES], scratch.reals[BENDS])


@inner
def block_step(
    blocks: Blocks, g: int, lam: float, b: Array, q: Array, h: Array, scratch: Scratch
) -> None:
    """Put in row STEP the x that minimizes q (x - b) + sum h (x - b)^2 / 2 + the penalty."""
    kind, size, start = blocks.kind[g], len(b), blocks.start[g]
    out = scratch.reals[STEP, :size]
    if kind == FUSED:
        fuse(blocks.pairs[start:], lam, b, q, h, out, scratch)
    elif kind == FREE:
        force, mass, link = scratch.reals[SLOPES], scratch.reals[BENDS], blocks.link[start:]
        for i in range(size):
            force[i] = mass[i] = 0.0
            if link[i] >= 0:
                force[link[i]] += q[i]
                mass[link[i]] += h[i]
        for i in range(size):
            out[i] = b[i] - force[link[i]] / mass[link[i]] if link[i] >= 0 else b[i]
    else:
        bound = h[0]
        for i in range(size):
            out[i] = b[i] - q[i] / bound
        if kind == NORM:
            z = norm(out)
            x = shrink(blocks.shape, blocks.gamma, lam * blocks.weight[g], bound, z)
            for i in range(size):
                out[i] = out[i] * (x / z) if x > 0.0 else 0.0
        else:
            slope = block_penalty(blocks, g, lam, b, scratch)[1]
            shrink_levels(blocks.link[start:], scratch.reals[SLOPES], slope, bound, out)


@inner
def _block_violation(
    blocks: Blocks, g: int, lam: float, b: Array, q: Array, scratch: Scratch
) -> float:
    """How far the block is from its optimality condition, in units of the gradient.

    For a norm this is the distance from -q to the subdifferential. For other kinds it is the
    length of a step, which is zero exactly when that distance is.
    """
    worst = 0.0
    if blocks.kind[g] == NORM:
        size = norm(b)
        slope = shape_at(blocks.shape, blocks.gamma, lam * blocks.weight[g], size)[1]
        if size == 0.0:
            return max(norm(q) - slope, 0.0)
        for i in range(len(b)):
            worst += (q[i] + slope * b[i] / size) ** 2
        return worst**0.5
    h, sizes = scratch.reals[NOMINAL, : len(b)], blocks.size[blocks.start[g] :]
    for i in range(len(b)):
        h[i] = (blocks.curvature + lam * blocks.ridge[blocks.start[g] + i]) * sizes[i] ** 2
    block_step(blocks, g, lam, b, q, h, scratch)
    for i in range(len(b)):
        worst = max(worst, abs(scratch.reals[STEP, i] - b[i]) * h[i] / sizes[i])
    return worst


@inner
def worst_violation(
    blocks: Blocks, members: Array, lam: float, b: Array, q: Array, scratch: Scratch
) -> float:
    """The largest violation among the blocks `members`, which lie end to end in b and q."""
    at, worst = 0, 0.0
    for g in members:
        stop = at + blocks.start[g + 1] - blocks.start[g]
        if stop == at + 1 and blocks.kind[g] == NORM:
            slope = shape_at(blocks.shape, blocks.gamma, lam * blocks.weight[g], abs(b[at]))[1]
            gap = abs(q[at] + math.copysign(slope, b[at])) if b[at] else abs(q[at]) - slope
        else:
            gap = _block_violation(blocks, g, lam, b[at:stop], q[at:stop], scratch)
        at, worst = stop, max(worst, gap)
    return worst


@inner
def total_penalty(blocks: Blocks, members: Array, lam: float, b: Array, scratch: Scratch) -> float:
    """The penalty of the blocks `members`, whose coefficients lie end to end in b."""
    at, total = 0, 0.0
    for g in members:
        stop = at + blocks.start[g + 1] - blocks.start[g]
        if stop == at + 1 and blocks.kind[g] == NORM:
            total += shape_at(blocks.shape, blocks.gamma, lam * blocks.weight[g], abs(b[at]))[0]
        else:
            total += block_penalty(blocks, g, lam, b[at:stop], scratch)[0]
        at = stop
    return total
