"""Deviance of the generalized linear models, with its first two derivatives."""

import math

from .arrays import BINOMIAL, GAUSSIAN, POISSON, Array, Loss, Point
from .jit import inner


@inner
def evaluate_glm(loss: Loss, eta: Array, point: Point) -> float:
    """Deviance / (2 sum w), up to `loss.constant`."""
    total, scale = 0.0, 1.0 / loss.total
    for i in range(len(eta)):
        w, y, t = loss.w[i] * scale, loss.y[i], eta[i]
        if w == 0.0:
            value = slope = bend = 0.0
        elif loss.family == GAUSSIAN:
            value, slope, bend = 0.5 * (t - y) ** 2, t - y, 1.0
        elif loss.family == BINOMIAL:
            odds = math.exp(-abs(t))
            likely = 1.0 / (1.0 + odds)
            value = math.log(1.0 + odds) + max(t, 0.0) - y * t
            slope = (likely if t > 0.0 else odds * likely) - y
            bend = odds * likely * likely
        elif loss.family == POISSON:
            bend = math.exp(t)
            value, slope = bend - y * t, bend - y
        else:
            bend = y * math.exp(-t)
            value, slope = bend + t, 1.0 - bend
        total += w * value
        point.gradient[i] = w * slope
        point.diagonal[i] = w * bend
    return total
