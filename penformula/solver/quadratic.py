"""The quadratic model that stands in for the smooth part of the objective during one step.

With s = b - theta on the working set, the model is g's + s'Hs / 2. The gradient g and the Hessian H
cover the mean loss, the ridge and the penalty's quadratic term. `hessian.py` holds H.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Indices, Records
from .compiling import inner


class Quadratic(NamedTuple):
    """The current point in the minimization of the model. Each array goes by position."""

    b: Floats  # the coefficients, which end as the proposal for theta
    q: Floats  # the model's gradient at b, including the ridge
    bound: Floats  # the curvatures for block steps: a diagonal that dominates each block of H


def new_quadratic(capacity: int) -> Quadratic:
    return Quadratic(b=np.zeros(capacity), q=np.zeros(capacity), bound=np.zeros(capacity))


@inner
def centre_model(
    columns: Records,
    working: Indices,
    lam: float,
    theta: Floats,
    gradient: Floats,
    model: Quadratic,
) -> None:
    """Set `model.b` to theta, and `model.q` to the gradient at theta plus the ridge's gradient.

    `working` lists the working columns by position, and `columns` is `Penalty.columns`.
    """
    b, q, _ = model
    for i in range(len(working)):
        j = working[i]
        b[i] = theta[j]
        q[i] = gradient[j] + lam * columns[j].ridge * theta[j]
