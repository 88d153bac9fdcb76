"""The quadratic model of the loss on the working set. Its vectors go by position."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Indices, Records
from .compiling import inner


class Quadratic(NamedTuple):
    b: Floats  # the coefficients
    q: Floats  # the model's gradient at b, ridge included
    bound: Floats  # a diagonal that dominates each block of the Hessian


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
    """Start the model from theta. `working` lists the columns by position."""
    b, q, _ = model
    for i in range(len(working)):
        j = working[i]
        b[i] = theta[j]
        q[i] = gradient[j] + lam * columns[j].ridge * theta[j]
