"""Blocks that select within themselves: sparse groups, and the composite MCP.

Both penalties are concave in the sizes of the block and of its members. A step replaces them by
their tangents at the current point, which leaves a sparse group lasso with a closed-form step.
"""

import math

from .arrays import MCP, SPARSE, Array, Blocks
from .jit import inner
from .shapes import norm, shape_at


@inner
def tangents(
    blocks: Blocks, g: int, lam: float, b: Array, slopes: Array, bends: Array
) -> tuple[float, float, float]:
    """The penalty, and its two derivatives in the block's size.

    Its derivatives in a member's size go where that member starts in `slopes` and `bends`.
    """
    start, sparse = blocks.start[g], blocks.kind[g] == SPARSE
    t = lam if sparse else math.sqrt(lam * blocks.weight[g] * blocks.unit)
    shape = blocks.shape if sparse else MCP
    i, total = 0, 0.0
    while i < len(b):
        stop, threshold = i + blocks.link[start + i], t * blocks.member_weight[start + i]
        value, slopes[i], bends[i] = shape_at(shape, blocks.gamma, threshold, norm(b[i:stop]))
        total += value
        i = stop
    if sparse:
        value, slope, bend = shape_at(shape, blocks.gamma, lam * blocks.weight[g], norm(b))
        return total + value, slope, bend
    most = len(b) * blocks.gamma * t * t / 2  # the outer MCP levels off when all members have
    i, outer = 0, t / blocks.unit * max(1 - total / most, 0.0)
    while i < len(b):
        slopes[i] *= outer
        bends[i] *= outer
        i += blocks.link[start + i]
    return t / blocks.unit * total * (1 - total / (2 * most)), 0.0, 0.0


@inner
def shrink_levels(widths: Array, slopes: Array, slope: float, h: float, z: Array) -> None:
    """Soft-threshold each member of z in place, and then the whole of it."""
    i = 0
    while i < len(z):
        member = z[i : i + widths[i]]
        size = norm(member)
        keep = 1 - slopes[i] / (h * size) if h * size > slopes[i] else 0.0
        for j in range(len(member)):
            member[j] *= keep
        i += len(member)
    size = norm(z)
    keep = 1 - slope / (h * size) if h * size > slope else 0.0
    for j in range(len(z)):
        z[j] *= keep


@inner
def bilevel_entry(blocks: Blocks, g: int, q: Array) -> float:
    """The smallest lam at which zero is optimal for the block, given its gradient q."""
    start, weight, lam = blocks.start[g], blocks.weight[g], 0.0
    for _ in range(60):  # Newton's method on |q soft-thresholded by member| = lam weight
        i, square, slope, highest = 0, 0.0, 0.0, 0.0
        while i < len(q):
            stop, own = i + blocks.link[start + i], blocks.member_weight[start + i]
            size = norm(q[i:stop])
            over = max(size - lam * own, 0.0)
            square += over * over
            slope += over * own
            highest = max(highest, size / own)
            i = stop
        if blocks.kind[g] != SPARSE:
            return highest / weight
        gap = math.sqrt(square) - lam * weight
        if gap <= 1e-14 * lam * weight:
            break
        lam += gap / (slope / math.sqrt(square) + weight)
    return lam
