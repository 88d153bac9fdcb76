"""Lasso, MCP and SCAD as functions of a size x >= 0, with threshold t."""

import math

from .arrays import LASSO, MCP, Array
from .jit import inner


@inner
def norm(v: Array) -> float:
    total = 0.0
    for i in range(len(v)):
        total += v[i] * v[i]
    return math.sqrt(total)


@inner
def shape_at(shape: int, gamma: float, t: float, x: float) -> tuple[float, float, float]:
    """P(x; t) with its first and second derivatives."""
    if shape == LASSO or (shape != MCP and x <= t):
        return t * x, t, 0.0
    if shape == MCP:
        if x < gamma * t:
            return t * x - x * x / (2 * gamma), t - x / gamma, -1 / gamma
        return gamma * t * t / 2, 0.0, 0.0
    if x < gamma * t:
        value = (2 * gamma * t * x - x * x - t * t) / (2 * (gamma - 1))
        return value, (gamma * t - x) / (gamma - 1), -1 / (gamma - 1)
    return (gamma + 1) * t * t / 2, 0.0, 0.0


@inner
def convex_bound(shape: int, gamma: float, h: float) -> float:
    """Raise a step's curvature until it outweighs P's concavity, so that steps never jump."""
    if shape == LASSO:
        return h
    return max(h, 1.05 / (gamma if shape == MCP else gamma - 1))


@inner
def shrink(shape: int, gamma: float, t: float, h: float, z: float) -> float:
    """The x >= 0 that minimizes h (x - z)^2 / 2 + P(x; t)."""
    soft = max(z - t / h, 0.0)
    if shape == LASSO or (shape != MCP and soft <= t):
        return soft
    if z >= gamma * t:
        return z
    if shape == MCP:
        return soft / (1 - 1 / (gamma * h))
    return (h * z * (gamma - 1) - gamma * t) / (h * (gamma - 1) - 1)
