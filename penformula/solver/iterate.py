"""The solver's present point, with its loss and gradient."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Record, Records
from .compiling import inlined, new_record, record_type

_STATUS = record_type(
    loss=float,  # the mean loss at theta
    unevaluated=bool,  # theta was set from outside, so nothing else is known yet
)


class Iterate(NamedTuple):
    status: Record  # _STATUS
    theta: Floats
    gradient: Floats  # by column: of the loss and the penalty's quadratic term
    eta: Floats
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
    """One column's part of the gradient of the penalty's quadratic term."""
    total = 0.0
    for k in range(column.first_entry, column.stop_entry):
        total += entries[k].value * theta[entries[k].column]
    return total
