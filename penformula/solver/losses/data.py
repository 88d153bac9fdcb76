"""What the loss kernels read, and what they write.

For Cox, each stratum is a run of *slots*: an empty one, then one for each event time. A row is at
risk in the slots after the one in which it enters, up to the one in which it leaves. Slot t has
two *cells*: 2t + 1 for its events, and 2t for its other rows.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Indices, Records
from ..compiling import record_type

GAUSSIAN, BINOMIAL, POISSON, GAMMA, NEGBIN, TWEEDIE, COX = range(7)  # Loss.kernel

LEAVES, ENTERS = range(2)  # rows of Loss.cells and Derivatives.risk; the second only if needed

SLOT = record_type(
    opens=bool,  # is it a stratum's empty slot?
    events=np.int64,
    weight=float,  # of those events
)

# With u = S - f D as in cox.py, c0, c1 and c2 are (W/d) sum_l of 1/u^2, f/u^2 and f^2/u^2.
SLOT_SUMS = record_type(
    top=float,  # the largest linear predictor still to leave the stratum, which sets the scale
    decay=float,  # carries a sum from the next slot's scale to this one's
    c0=float,
    c1=float,
    c2=float,
    hazard=float,  # the baseline's jump, on this slot's scale
)


class Loss(NamedTuple):
    """The mean loss. Rows of weight 0 are ignored, and the arrays are read-only."""

    kernel: int
    quadratic: bool  # is its Hessian the same everywhere?
    diagonal: bool  # is it a sum over rows, so that its Hessian in eta is diagonal?
    separable: bool  # can it approach its bound as coefficients go to infinity?
    y: Floats  # Cox: 1 for an event
    weights: Floats
    offset: Floats
    total: float  # the sum of the weights
    constant: float  # makes the loss of a saturated GLM zero
    shape: float  # of a GLM that has one: theta, or the power
    efron: bool
    cells: Indices  # Cox, by row: the cell in which it leaves, and in which it enters
    slots: Records  # Cox: SLOT


class Derivatives(NamedTuple):
    """Those of the mean loss in the linear predictor, at one point."""

    gradient: Floats
    diagonal: Floats  # the Hessian, less Cox's risk-set terms
    risk: Floats  # Cox: w exp(eta), on the scale of the slot in which a row leaves, and enters
    sums: Records  # Cox: SLOT_SUMS
    cells: Floats  # Cox: room for a sum in each cell


def new_derivatives(loss: Loss) -> Derivatives:
    rows = len(loss.y)
    slots = len(loss.slots)
    return Derivatives(
        gradient=np.empty(rows),
        diagonal=np.empty(rows),
        risk=np.empty(loss.cells.shape),
        sums=np.empty(slots, SLOT_SUMS),
        cells=np.empty(2 * slots),
    )
