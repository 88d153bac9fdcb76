"""Telling separation from an optimum.

Under separation the gradient vanishes too. What differs is that exact Newton steps stay long, so
a fit that could be separated has to show a short one. A long one is a *drift*.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Indices, Record
from .blocks.data import FREE, HELD, Penalty
from .blocks.kinds import is_unrestrained
from .compiling import inner, new_record, record_type

SMALL_GRADIENT = 1e-6  # relative to the null model's: from here on, separation is looked for
SUSPECT_RANGE = 5.0  # of the linear predictor: with less, no coefficient has gone far
LONG_STEP = 0.1  # in the linear predictor; a drift moves it by about 1
MOST_DRIFTS = 7
_LONGEST_STEP = 10.0  # from a flat start

UNCHECKED = -1
_STATUS = record_type(
    drifts=np.int64,  # at this lam
    checked=np.int64,  # the signature of the columns that are known not to separate
)


class Divergence(NamedTuple):
    status: Record  # _STATUS
    drift: Floats  # by column: the last one


def new_divergence(columns: int) -> Divergence:
    return Divergence(new_record(_STATUS), np.zeros(columns))


@inner
def range_of_difference(weights: Floats, a: Floats, b: Floats) -> float:
    """The range of a - b over the rows in use."""
    low = math.inf
    high = -math.inf
    for i in range(len(weights)):
        if weights[i] > 0.0:
            low = min(low, a[i] - b[i])
            high = max(high, a[i] - b[i])
    return high - low


@inner
def is_leap(weights: Floats, offset: Floats, eta: Floats, trial: Floats) -> bool:
    """Does the trial step go so far that it could hide a separation?

    Newton's step for a rare flag is about 1 / the event rate. It would land where the gradient and
    the curvature have both underflowed, which passes for an optimum.
    """
    far = 0
    for i in range(len(eta)):  # this loop vectorizes, and nearly always settles the matter
        far += abs(trial[i] - eta[i]) > _LONGEST_STEP / 2
    if far == 0:
        return False
    longest = _LONGEST_STEP + range_of_difference(weights, eta, offset) / 4
    return range_of_difference(weights, trial, eta) > longest


@inner
def unrestrained_signature(penalty: Penalty, members: Indices, lam: float, theta: Floats) -> int:
    """A checksum of the columns that the penalty does not hold back: only they can separate."""
    signature = 0
    for g in members:
        block = penalty.blocks[g]
        if not is_unrestrained(penalty, block, lam, theta):
            continue
        for j in range(block.start, block.stop):
            column = penalty.columns[j]
            # A free column counts even at zero, to which rounding may bring it and back.
            moves = column.leader != HELD if block.kind == FREE else theta[j] != 0.0
            if moves and column.ridge == 0.0:
                signature += (j + 1) * (j + 7919)  # any large prime keeps sums apart
    return signature


@inner
def record_drift(divergence: Divergence, working: Indices, theta: Floats, b: Floats) -> None:
    status, drift = divergence
    status.drifts += 1
    for j in range(len(drift)):
        drift[j] = 0.0
    for i in range(len(working)):
        drift[working[i]] = b[i] - theta[working[i]]
