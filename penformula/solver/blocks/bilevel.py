"""Blocks that also select among their members: sparse groups, and the composite MCP.

Both penalties are concave in the norms of the block and of its members. A step replaces the penalty
by its tangent in those norms at the current point (a local linear approximation), which leaves a
sparse group lasso with a closed-form step. docs/methods.md gives the formulas.
"""

import math

from ...arrays import Floats, Record, Records
from ..compiling import inner
from .data import CURVATURES, MCP, SLOPES, SPARSE, Penalty
from .norm import norm, shape_at

_MOST_ITERATIONS = 60


@inner
def tangents(
    penalty: Penalty, block: Record, lam: float, b: Floats, reals: Floats
) -> tuple[float, float, float]:
    """Return the block's penalty at b, and the penalty's two derivatives in the norm of b.

    The derivatives in each member's norm are written into reals[SLOPES] and reals[CURVATURES], at
    the member's first column. The composite MCP has no term in the norm of b, and its members'
    second derivatives leave out the curvature of the outer MCP.
    """
    columns = penalty.columns
    gamma = penalty.gamma
    if block.kind == SPARSE:
        t = lam
        shape = penalty.shape
    else:
        t = math.sqrt(lam * block.weight * penalty.unit)
        shape = MCP
    members = 0.0
    i = 0
    while i < len(b):
        member = columns[block.start + i]
        size = norm(b[i : i + member.member_width])
        value, slope, curvature = shape_at(shape, gamma, t * member.member_weight, size)
        reals[SLOPES, i] = slope
        reals[CURVATURES, i] = curvature
        members += value
        i += member.member_width
    if block.kind == SPARSE:
        value, slope, curvature = shape_at(shape, gamma, lam * block.weight, norm(b))
        return members + value, slope, curvature

    # The outer MCP levels off when all members have.
    plateau = len(b) / penalty.depth * gamma * t * t / 2
    outer_slope = t / penalty.unit * max(1 - members / plateau, 0.0)
    i = 0
    while i < len(b):
        reals[SLOPES, i] *= outer_slope
        reals[CURVATURES, i] *= outer_slope
        i += columns[block.start + i].member_width
    return t / penalty.unit * members * (1 - members / (2 * plateau)), 0.0, 0.0


@inner
def _soft_threshold(z: Floats, slope: float, h: float) -> None:
    """Multiply z in place by max(1 - slope / (h |z|), 0), which is group soft thresholding."""
    size = norm(z)
    kept = 1 - slope / (h * size) if h * size > slope else 0.0
    for i in range(len(z)):
        z[i] *= kept


@inner
def shrink_members(columns: Records, slopes: Floats, slope: float, h: float, z: Floats) -> None:
    """Apply the proximal operator of the sparse group lasso to z in place, with curvature h.

    Each member is soft-thresholded by its element of `slopes`, and then the whole of z by `slope`.
    """
    i = 0
    while i < len(z):
        stop = i + columns[i].member_width
        _soft_threshold(z[i:stop], slopes[i], h)
        i = stop
    _soft_threshold(z, slope, h)


@inner
def bilevel_entry(block: Record, columns: Records, q: Floats) -> float:
    """Return the smallest lam at which zero is optimal for the block, given its gradient q."""
    lam = 0.0
    # A sparse group needs Newton's method on |S(q)| = lam weight, where S soft-thresholds each
    # member by lam member_weight. The composite MCP has a closed form, found in the first pass.
    for _ in range(_MOST_ITERATIONS):
        square = slope = highest = 0.0
        i = 0
        while i < len(q):
            member = columns[block.start + i]
            size = norm(q[i : i + member.member_width])
            excess = max(size - lam * member.member_weight, 0.0)
            square += excess * excess
            slope += excess * member.member_weight
            highest = max(highest, size / member.member_weight)
            i += member.member_width
        if block.kind != SPARSE:
            return highest / block.weight
        gap = math.sqrt(square) - lam * block.weight
        if gap <= 1e-14 * lam * block.weight:
            break
        lam += gap / (slope / math.sqrt(square) + block.weight)
    return lam
