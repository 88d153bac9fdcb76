"""Deviance of the generalized linear models, with its first two derivatives."""

from .arrays import BINOMIAL, GAUSSIAN, POISSON, Array, Loss, Point
from .jit import inner
from .series import exp, log1p


@inner
def _keep(point: Point, i: int, w: float, value: float, slope: float, bend: float) -> float:
    """Weigh one row. If its weight is 0, its values may have overflowed."""
    point.gradient[i] = w * slope if w > 0.0 else 0.0
    point.diagonal[i] = w * bend if w > 0.0 else 0.0
    return w * value if w > 0.0 else 0.0


@inner
def evaluate_glm(loss: Loss, eta: Array, point: Point) -> float:
    """Deviance / (2 sum w), up to `loss.constant`. A loop vectorizes if it has one family."""
    total, scale, w, y = 0.0, 1.0 / loss.total, loss.w, loss.y
    if loss.family == GAUSSIAN:
        for i in range(len(eta)):
            error = eta[i] - y[i]
            total += _keep(point, i, scale * w[i], 0.5 * error * error, error, 1.0)
    elif loss.family == BINOMIAL:
        for i in range(len(eta)):
            t = eta[i]
            odds = exp(-abs(t))
            likely = 1.0 / (1.0 + odds)
            value = log1p(odds) + max(t, 0.0) - y[i] * t
            slope = (likely if t > 0.0 else odds * likely) - y[i]
            total += _keep(point, i, scale * w[i], value, slope, odds * likely * likely)
    elif loss.family == POISSON:
        for i in range(len(eta)):
            mean = exp(eta[i])
            total += _keep(point, i, scale * w[i], mean - y[i] * eta[i], mean - y[i], mean)
    else:
        for i in range(len(eta)):
            ratio = y[i] * exp(-eta[i])
            total += _keep(point, i, scale * w[i], ratio + eta[i], 1.0 - ratio, ratio)
    return total
