"""One face for every loss: its value, gradient and curvature in the linear predictor."""

import numpy as np

from ...arrays import Floats
from ..compiling import inner, kernel
from . import cox, glm
from .data import (
    BINOMIAL,
    COX,
    GAMMA,
    GAUSSIAN,
    NEGBIN,
    POISSON,
    TWEEDIE,
    Derivatives,
    Loss,
    new_derivatives,
)


@inner
def evaluate(loss: Loss, eta: Floats, derivatives: Derivatives) -> float:
    """The mean loss at eta, which includes the offset. It also fills `derivatives`."""
    if loss.kernel == COX:
        return cox.partial_likelihood(loss, eta, derivatives)
    rows = (
        loss.y,
        eta,
        loss.weights,
        loss.total,
        loss.shape,
        derivatives.gradient,
        derivatives.diagonal,
    )
    if loss.kernel == GAUSSIAN:
        return glm.gaussian(*rows) + loss.constant
    if loss.kernel == BINOMIAL:
        return glm.binomial(*rows) + loss.constant
    if loss.kernel == POISSON:
        return glm.poisson(*rows) + loss.constant
    if loss.kernel == GAMMA:
        return glm.gamma(*rows) + loss.constant
    if loss.kernel == NEGBIN:
        return glm.negbin(*rows) + loss.constant
    if loss.kernel == TWEEDIE:
        return glm.tweedie(*rows) + loss.constant
    raise NotImplementedError("This loss has no kernel.")


@kernel
def multiply_by_hessian(loss: Loss, derivatives: Derivatives, vectors: Floats, out: Floats) -> None:
    """Multiply each row of `vectors` by the loss's Hessian in the linear predictor."""
    diagonal = derivatives.diagonal
    for k in range(len(vectors)):
        v = vectors[k]
        product = out[k]
        if loss.kernel == COX:
            cox.hessian_product(loss.cells, derivatives, v, product)
        elif loss.diagonal:
            for i in range(len(v)):
                product[i] = diagonal[i] * v[i]
        else:
            raise NotImplementedError("This loss is not diagonal, and has no Hessian product.")


@kernel
def _evaluate_each(loss: Loss, etas: Floats, derivatives: Derivatives, out: Floats) -> None:
    for k in range(len(etas)):
        out[k] = evaluate(loss, etas[k], derivatives)


def mean_losses(loss: Loss, etas: Floats, derivatives: Derivatives | None = None) -> Floats:
    """The mean loss at each row of `etas`. `derivatives` gets those at the last."""
    out = np.empty(len(etas))
    etas = np.require(etas, float, ["C", "W"])  # numba would compile anew for another kind
    _evaluate_each(loss, etas, derivatives or new_derivatives(loss), out)
    return out


def mean_loss(loss: Loss, eta: Floats) -> float:
    return float(mean_losses(loss, eta[None])[0])


def derivatives_at(loss: Loss, eta: Floats) -> Derivatives:
    derivatives = new_derivatives(loss)
    mean_losses(loss, eta[None], derivatives)
    return derivatives


def hessian_products(loss: Loss, derivatives: Derivatives, vectors: Floats) -> Floats:
    """Each row of `vectors` times the Hessian in the linear predictor."""
    vectors = np.require(vectors, float, ["C", "W"])
    out = np.empty_like(vectors)
    multiply_by_hessian(loss, derivatives, vectors, out)
    return out
