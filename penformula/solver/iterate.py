"""The solver's current point theta, with its linear predictor, loss and gradient."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Record, Records
from .compiling import inlined, new_record, record_type

_STATUS = record_type(
    loss=float,  # the mean loss at theta
    unevaluated=bool,  # theta has just been loaded, so eta, the loss and the gradient are unknown
)


class Iterate(NamedTuple):
    """The last accepted coefficients, and the quantities computed from them."""

    status: Record  # a _STATUS record
    theta: Floats  # the coefficient of every column
    # For each column, the gradient of the mean loss plus the penalty's quadratic term, without the
    # ridge. Outside the working set, an element is updated only when a scan needs it.
    gradient: Floats
    eta: Floats  # the linear predictor at theta, including the offset
    trial: Floats  # the linear predictor of a proposed step


def new_iterate(columns: int, rows: int) -> Iterate:
    return Iterate(
        status=new_record(_STATUS),
        theta=np.zeros(columns),
        gradient=np.zeros(columns),
        eta=np.empty(rows),
        trial=np.empty(rows),
    )


@inlined
def quadratic_gradient(column: Record, entries: Records, theta: Floats) -> float:
    """Return one column's element of Q theta, the gradient of the penalty's quadratic term."""
    total = 0.0
    for k in range(column.first_entry, column.stop_entry):
        total += entries[k].value * theta[entries[k].column]
    return total
