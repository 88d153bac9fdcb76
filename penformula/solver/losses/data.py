"""The inputs (`Loss`) and outputs (`Derivatives`) of the loss kernels.

For Cox, each stratum is a run of *slots*: an empty slot, then one for each event time. A row is at
risk in the slots after its entry slot, up to and including its exit slot. Slot t has two
accumulators, called *cells*: 2t + 1 for the slot's events, and 2t for the other rows. Fine and
Gray's model has a third cell for each slot, which lingering.py describes.

The losses in conditional.py and classes.py borrow the fields that are marked as Cox's.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Indices, Records, read_only
from ..compiling import record_type

# The values of Loss.kernel.
GAUSSIAN, BINOMIAL, POISSON, GAMMA, NEGBIN, TWEEDIE, COX, CONDITIONAL = range(8)
MULTINOMIAL, ORDINAL, QUADRATIC_FORM = range(8, 11)

# The rows of Loss.cells and Derivatives.risk. Row ENTERS exists only if there are entry times,
# or rows that linger.
LEAVES, ENTERS = range(2)

SLOT = record_type(
    opens=bool,  # whether this is the empty slot that starts a stratum
    events=np.int64,  # the number of tied events in the slot, d
    weight=float,  # the total weight of the slot's events, W
    uncensored=float,  # Fine and Gray only: G just before the slot's time
    stop=np.int64,  # matched sets only: where the set's rows end, as conditional.py describes
)

# A slot's sums at one linear predictor. With u = S - f D as in cox.py, c0, c1 and c2 are (W/d)
# sum_l of 1/u^2, f/u^2 and f^2/u^2, divided by Loss.total. Hessian products need these three.
SLOT_SUMS = record_type(
    top=float,  # the largest eta that leaves in this slot or later; sums are divided by exp(top)
    decay=float,  # exp(next slot's top - top), which rescales a sum; 0 at the end of a stratum
    c0=float,
    c1=float,
    c2=float,
    hazard=float,  # the jump in the baseline cumulative hazard, times exp(top)
    lingering=float,  # Fine and Gray only: the factor on the rows that linger in this slot
    opens=bool,  # Fine and Gray only: as in SLOT
)


class Loss(NamedTuple):
    """The read-only data that define a mean loss. Rows of weight 0 are ignored."""

    kernel: int  # which likelihood this is: GAUSSIAN, BINOMIAL and so on
    y: Floats  # the response; for Cox, 1 for an event and 0 for a censored row
    weights: Floats
    offset: Floats  # a value for each element of eta
    total: float  # the sum of the weights
    quadratic: bool = False  # whether the Hessian is the same at every eta
    diagonal: bool = False  # whether the loss is a sum over rows, with a diagonal Hessian in eta
    separable: bool = True  # whether the loss can approach its lower bound as coefficients diverge
    constant: float = 0.0  # added to a GLM's mean loss, so that the saturated model's is zero
    shape: float = 0.0  # the negative binomial's theta, or Tweedie's power
    efron: bool = False  # Cox only: whether ties follow Efron's rule rather than Breslow's
    # Cox only: the cell in which each row LEAVES the risk set, and ENTERS it.
    cells: Indices = read_only(np.empty((0, 0), np.uint32))
    slots: Records = read_only(np.empty(0, SLOT))  # Cox only: a SLOT record for each slot
    # Fine and Gray only: weight / G(T) for a row with a competing event at T, and otherwise 0.
    lingering: Floats = read_only(np.empty(0))
    # For matched sets, each row's people in its set. For classes, see classes.py.
    counts: Floats = read_only(np.empty(0))
    form: Floats = read_only(np.empty((0, 0)))  # the matrix F of quadratic_form.py


class Derivatives(NamedTuple):
    """The derivatives of the mean loss in the linear predictor eta, at one value of eta."""

    gradient: Floats  # the first derivative for each row, which the solver calls the residual
    # The whole Hessian of a diagonal loss. For Cox, the Hessian is this diagonal minus terms from
    # the risk sets.
    diagonal: Floats
    risk: Floats  # Cox only: weight * exp(eta - top), for the slots where a row LEAVES and ENTERS
    sums: Records  # Cox only: a SLOT_SUMS record for each slot
    cells: Floats  # Cox only: scratch for a sum in each cell


def new_derivatives(loss: Loss) -> Derivatives:
    """Return uninitialized arrays of the right sizes for the derivatives of `loss`."""
    rows = len(loss.y)
    slots = len(loss.slots)
    cells = (3 if len(loss.lingering) else 2) * slots
    risk = loss.cells.shape
    if loss.kernel == CONDITIONAL:
        cells = rows
    elif loss.kernel in (MULTINOMIAL, ORDINAL):
        risk = (len(loss.offset) // rows, rows)
        cells = 2 * rows
    return Derivatives(
        gradient=np.empty(len(loss.offset)),
        diagonal=np.empty(len(loss.offset)),
        risk=np.empty(risk),
        sums=np.empty(slots, SLOT_SUMS),
        cells=np.empty(cells),
    )
