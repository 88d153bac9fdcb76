"""The lasso, MCP and SCAD as penalties P(x; t) on a block's Euclidean norm x.

The threshold t is lam times the block's weight. `shape` chooses the penalty, and `gamma` is the
concavity parameter of MCP and SCAD. docs/methods.md gives the formulas.

The functions that run for every block of every sweep take the block's `start` and `stop`, since the
reference counts of slices would take longer than a narrow block's arithmetic.
"""

import math

import numpy as np

from ...arrays import Floats, Indices
from ..compiling import inner, summing
from .data import LASSO, MCP

_CONVEXITY_MARGIN = 1.05  # a step's curvature is at least this multiple of the largest -P''


@inner
def norm(v: Floats) -> float:
    return norm_between(v, 0, len(v))


@summing
def norm_between(v: Floats, start: int, stop: int) -> float:
    total = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):  # unsigned indices need no test of sign
        total += v[i] * v[i]
    return math.sqrt(total)


@inner
def shape_at(shape: int, gamma: float, t: float, x: float) -> tuple[float, float, float]:
    """Return P(x; t) and its first and second derivatives in x, for x >= 0."""
    if shape == LASSO:
        return t * x, t, 0.0
    if shape == MCP:
        if x < gamma * t:
            return t * x - x * x / (2 * gamma), t - x / gamma, -1 / gamma
        return gamma * t * t / 2, 0.0, 0.0
    if x <= t:
        return t * x, t, 0.0
    if x < gamma * t:
        value = (2 * gamma * t * x - x * x - t * t) / (2 * (gamma - 1))
        return value, (gamma * t - x) / (gamma - 1), -1 / (gamma - 1)
    return (gamma + 1) * t * t / 2, 0.0, 0.0


@inner
def convex_bound(shape: int, gamma: float, h: float) -> float:
    """Return the curvature h, raised if need be so that h x^2 / 2 + P(x) is strictly convex.

    A step with that curvature is unique, and never jumps as the gradient changes.
    """
    if shape == LASSO:
        return h
    if shape == MCP:
        return max(h, _CONVEXITY_MARGIN / gamma)
    return max(h, _CONVEXITY_MARGIN / (gamma - 1))


@inner
def shrink(shape: int, gamma: float, t: float, h: float, z: float) -> float:
    """Return the x >= 0 that minimizes h (x - z)^2 / 2 + P(x; t), for z >= 0.

    This is soft thresholding for the lasso, and firm thresholding for MCP. The curvature h must
    outweigh the concavity of P, as `convex_bound` ensures.
    """
    soft = max(z - t / h, 0.0)
    if shape == LASSO or (shape != MCP and soft <= t):
        return soft
    if z >= gamma * t:
        return z
    if shape == MCP:
        return soft / (1 - 1 / (gamma * h))
    return (h * z * (gamma - 1) - gamma * t) / (h * (gamma - 1) - 1)


@inner
def norm_step(
    shape: int,
    gamma: float,
    t: float,
    b: Floats,
    q: Floats,
    start: int,
    stop: int,
    h: float,
    out: Floats,
) -> None:
    """Fill `out` with the x that minimizes q'(x - b) + h |x - b|^2 / 2 + P(|x|; t).

    The minimizer is b - q / h with its norm thresholded by `shrink`.
    """
    square = 0.0
    for i in range(stop - start):
        out[i] = b[start + i] - q[start + i] / h
        square += out[i] * out[i]
    z = math.sqrt(square)
    x = shrink(shape, gamma, t, h, z)
    for i in range(stop - start):
        out[i] = out[i] * (x / z) if x > 0.0 else 0.0


@inner
def subgradient_distance(
    b: Floats, q: Floats, start: int, stop: int, size: float, slope: float
) -> float:
    """Return the distance from -q to the subdifferential of P(|b|), given |b| and P'(|b|)."""
    if size == 0.0:
        return max(norm_between(q, start, stop) - slope, 0.0)
    square = 0.0
    for i in range(start, stop):
        square += (q[i] + slope * b[i] / size) ** 2
    return math.sqrt(square)


@inner
def add_derivatives(
    b: Floats, slot: Indices, slope: float, curvature: float, system: Floats, rhs: Floats
) -> None:
    """Add the Hessian of P(|b|) to `system`, and subtract the gradient from `rhs`.

    With u = b / |b|, `slope` = P' and `curvature` = P'', the gradient is P' u and the Hessian is
    (P' / |b|) (I - uu') + P'' uu'. `slot` gives each column's unknown, or HELD to skip the column.
    """
    size = norm(b)
    for i in range(len(b)):
        if slot[i] < 0:
            continue
        rhs[slot[i]] -= slope * b[i] / size
        for j in range(len(b)):
            if slot[j] >= 0:
                radial = (b[i] / size) * (b[j] / size)
                tangential = max(1.0 - radial, 0.0) if i == j else -radial
                system[slot[i] * len(rhs) + slot[j]] += (
                    slope / size * tangential + curvature * radial
                )
