"""The interface to every loss: its value, gradient and Hessian products in the linear predictor.

A new loss needs a branch in `evaluate` and, unless it is diagonal, in `multiply_by_hessian`. If a
row has several linear predictors, the kernels take them flattened, and `Derivatives` holds them so.
"""

import numpy as np

from ...arrays import Floats
from ..compiling import inner, kernel
from ..matrix import copy
from . import classes, conditional, cox, glm
from .data import (
    BINOMIAL,
    CONDITIONAL,
    COX,
    GAMMA,
    GAUSSIAN,
    MULTINOMIAL,
    NEGBIN,
    ORDINAL,
    POISSON,
    QUADRATIC_FORM,
    TWEEDIE,
    Derivatives,
    Loss,
    new_derivatives,
)
from .quadratic_form import form_product, quadratic_form


@inner
def evaluate(loss: Loss, eta: Floats, derivatives: Derivatives) -> float:
    """Return the mean loss at eta, and fill `derivatives`. eta must include the offset."""
    if loss.kernel == COX:
        return cox.partial_likelihood(loss, eta, derivatives)
    if loss.kernel == CONDITIONAL:
        return conditional.conditional_likelihood(loss, eta, derivatives)
    if loss.kernel == MULTINOMIAL:
        return classes.multinomial(loss, eta, derivatives)
    if loss.kernel == ORDINAL:
        return classes.ordinal(loss, eta, derivatives)
    if loss.kernel == QUADRATIC_FORM:
        return quadratic_form(loss, eta, derivatives.gradient)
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
    """Set out[k] to H vectors[k], where H is the loss's Hessian in eta at `derivatives`."""
    diagonal = derivatives.diagonal
    for k in range(len(vectors)):
        v = vectors[k]
        product = out[k]
        if loss.kernel == COX:
            cox.hessian_product(loss.cells, derivatives, v, product)
        elif loss.kernel == CONDITIONAL:
            conditional.hessian_product(loss, derivatives, v, product)
        elif loss.kernel == MULTINOMIAL:
            classes.multinomial_product(derivatives, v, product)
        elif loss.kernel == ORDINAL:
            classes.ordinal_product(derivatives, v, product)
        elif loss.kernel == QUADRATIC_FORM:
            form_product(loss, v, product)
        elif loss.diagonal:
            for i in range(len(v)):
                product[i] = diagonal[i] * v[i]
        else:
            raise NotImplementedError("This loss is not diagonal, and has no Hessian product.")


@kernel
def _evaluate_each(
    loss: Loss, etas: Floats, derivatives: Derivatives, out: Floats, overwrite: bool
) -> None:
    for k in range(len(etas)):
        out[k] = evaluate(loss, etas[k], derivatives)
        if overwrite:
            copy(derivatives.gradient, etas[k])


def losses_and_gradients(loss: Loss, etas: Floats) -> tuple[Floats, Floats]:
    """Return the mean loss at each row of `etas`, and the gradients, which overwrite `etas`."""
    out = np.empty(len(etas))
    _evaluate_each(loss, etas, new_derivatives(loss), out, True)
    return out, etas


def mean_losses(loss: Loss, etas: Floats, derivatives: Derivatives | None = None) -> Floats:
    """Return the mean loss at each row of `etas`. `derivatives` is filled for the last row."""
    out = np.empty(len(etas))
    etas = np.require(etas, float, ["C", "W"])  # another layout would make numba compile again
    etas = etas.reshape(len(etas), len(loss.offset))
    _evaluate_each(loss, etas, derivatives or new_derivatives(loss), out, False)
    return out


def mean_loss(loss: Loss, eta: Floats) -> float:
    return float(mean_losses(loss, eta[None])[0])


def derivatives_at(loss: Loss, eta: Floats) -> Derivatives:
    """Return the derivatives of the mean loss at eta, in new arrays."""
    derivatives = new_derivatives(loss)
    mean_losses(loss, eta[None], derivatives)
    return derivatives


def hessian_products(loss: Loss, derivatives: Derivatives, vectors: Floats) -> Floats:
    """Return each row of `vectors` times the loss's Hessian in eta at `derivatives`."""
    vectors = np.require(vectors, float, ["C", "W"])
    out = np.empty_like(vectors)
    flat = (len(vectors), len(loss.offset))
    multiply_by_hessian(loss, derivatives, vectors.reshape(flat), out.reshape(flat))
    return out
