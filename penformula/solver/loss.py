"""One face for every loss: its value, gradient and curvature in the linear predictor."""

import numpy as np

from .arrays import COX, Array, Loss, Point
from .cox import curve_cox, evaluate_cox
from .glm import evaluate_glm
from .jit import kernel


def new_point(loss: Loss) -> Point:
    n, slots = len(loss.y), len(loss.opens)
    risk = np.empty((1 + bool(len(loss.first)), len(loss.last)))
    return Point(np.empty(n), np.empty(n), risk, np.empty((6, slots)), np.empty(2 * slots))


@kernel
def evaluate(loss: Loss, eta: Array, point: Point) -> float:
    """The mean loss at eta, which includes the offset. Its derivatives go into `point`."""
    if loss.family == COX:
        return evaluate_cox(loss, eta, point)
    return evaluate_glm(loss, eta, point) + loss.constant


@kernel
def curve(loss: Loss, point: Point, vectors: Array, out: Array) -> None:
    """Multiply each row of `vectors` by the loss's Hessian at `point`."""
    for k in range(len(vectors)):
        v, product = vectors[k], out[k]
        if loss.family == COX:
            curve_cox(loss, point, v, product)
        else:
            for i in range(len(v)):
                product[i] = point.diagonal[i] * v[i]


@kernel
def _evaluate_each(loss: Loss, etas: Array, point: Point, out: Array) -> None:
    for k in range(len(etas)):
        out[k] = evaluate(loss, etas[k], point)


def mean_losses(loss: Loss, etas: Array) -> Array:
    """The mean loss at each row of `etas`."""
    out = np.empty(len(etas))
    _evaluate_each(loss, etas, new_point(loss), out)
    return out


def mean_loss(loss: Loss, eta: Array) -> float:
    return evaluate(loss, eta, new_point(loss))
