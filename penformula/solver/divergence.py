"""Checks that tell separation, where coefficients diverge, from a true optimum.

The gradient vanishes under separation too, but exact Newton steps stay long. A fit that could be
separated is therefore *probed* with a Newton step on a new Hessian, and is accepted only if that
step is short. A long probing step is a *drift*, and repeated drifts mean separation.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Indices, Record
from .blocks.data import FREE, HELD, LASSO, Penalty
from .blocks.kinds import is_unrestrained
from .compiling import inner, new_record, record_type

SMALL_GRADIENT = 1e-6  # probing starts once the violation, relative to the scale, is this small
SUSPECT_RANGE = 5.0  # if eta - offset has a smaller range, no coefficient has gone far
LONG_STEP = 0.1  # a change in eta with a larger range is a drift; a typical drift has about 1
MOST_DRIFTS = 7  # more drifts than this at one lam mean separation
_LONGEST_STEP = 10.0  # the largest range of a change in eta, starting from a constant eta - offset

UNCHECKED = -1  # the value of `checked` before any probe has passed
_STATUS = record_type(
    drifts=np.int64,  # the number of drifts at the current lam
    # The signature of the columns that the last short probe showed not to diverge.
    checked=np.int64,
)


class Divergence(NamedTuple):
    """The evidence of separation that the solver has gathered."""

    status: Record  # a _STATUS record
    drift: Floats  # each coefficient's change in the last drift


def new_divergence(columns: int) -> Divergence:
    return Divergence(new_record(_STATUS), np.zeros(columns))


@inner
def range_of_difference(weights: Floats, a: Floats, b: Floats) -> float:
    """Return max(a - b) - min(a - b) over the rows with positive weight."""
    low = math.inf
    high = -math.inf
    for start in range(0, len(a), len(weights)):  # each of a row's linear predictors
        for i in range(len(weights)):
            if weights[i] > 0.0:
                low = min(low, a[start + i] - b[start + i])
                high = max(high, a[start + i] - b[start + i])
    return high - low


@inner
def is_leap(weights: Floats, offset: Floats, eta: Floats, trial: Floats) -> bool:
    """Return whether the step from `eta` to `trial` is so long that it could hide a separation.

    Newton's step for a rare binary variable is about 1 / the event rate. Such a step would land
    where both the gradient and the curvature have underflowed, which looks like an optimum.
    """
    far = 0
    for i in range(len(eta)):  # a quick test that vectorizes, and is nearly always enough
        far += abs(trial[i] - eta[i]) > _LONGEST_STEP / 2
    if far == 0:
        return False
    longest = _LONGEST_STEP + range_of_difference(weights, eta, offset) / 4
    return range_of_difference(weights, trial, eta) > longest


@inner
def unrestrained_signature(penalty: Penalty, members: Indices, lam: float, theta: Floats) -> int:
    """Return a checksum of the working columns that the penalty would let diverge, or 0 if none.

    The driver does not probe again while the checksum stays the same.
    """
    is_lasso = penalty.shape == LASSO
    signature = 0
    for g in members:
        block = penalty.blocks[g]
        if block.kind != FREE and (is_lasso or not is_unrestrained(penalty, block, lam, theta)):
            continue
        for j in range(block.start, block.stop):
            column = penalty.columns[j]
            # A free column counts even at zero, since rounding can move it to zero and back.
            moves = column.leader != HELD if block.kind == FREE else theta[j] != 0.0
            if moves and column.ridge == 0.0:
                signature += (j + 1) * (j + 7919)  # any large prime keeps sums apart
    return signature


@inner
def record_drift(divergence: Divergence, working: Indices, theta: Floats, b: Floats) -> None:
    """Count one more drift, and store its step b - theta. `working` lists the working columns."""
    status, drift = divergence
    status.drifts += 1
    for j in range(len(drift)):
        drift[j] = 0.0
    for i in range(len(working)):
        drift[working[i]] = b[i] - theta[working[i]]
