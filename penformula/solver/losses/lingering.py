"""The rows that stay in Fine and Gray's risk sets after a competing event, summed in O(n).

Such a row *lingers*: at a later time t, its risk counts G(t) / G(T) times, where T is its own time
and G is the chance of remaining uncensored. The factor splits into one for the row and one for the
slot, so a single forward sum serves all slots (Kawaguchi and others 2021).

With T slots, cell 2T + t gathers the rows that start to linger after slot t. Row ENTERS of
`Loss.cells` points to those cells, so they hold minus the sums, as for late entry. Their scale is
exp(top) of the stratum's last slot. For a Cox model there are no such cells, and nothing happens.
"""

import math

from ...arrays import Floats, Records
from ..compiling import inner
from .data import ENTERS, Loss


@inner
def raise_tops(loss: Loss, eta: Floats, tops: Floats) -> None:
    """Raise each slot's first cell in `tops` to the largest eta that lingers by then."""
    slots = loss.slots
    first = 2 * len(slots)
    for i in range(len(loss.lingering)):
        if loss.lingering[i] > 0.0:
            tops[loss.cells[ENTERS, i]] = max(tops[loss.cells[ENTERS, i]], eta[i])
    for t in range(len(tops) - first):
        if not slots[t].opens:
            tops[first + t] = max(tops[first + t], tops[first + t - 1])
        tops[2 * t] = max(tops[2 * t], tops[first + t])


@inner
def set_risks(loss: Loss, eta: Floats, sums: Records, tops: Floats, risk: Floats) -> None:
    """Fill row ENTERS of `risk`, and each slot's `lingering` factor and `opens` in `sums`."""
    slots = loss.slots
    first = 2 * len(slots)
    scale = 0.0
    for t in range(len(slots) - 1, -1, -1):
        if t == len(slots) - 1 or slots[t + 1].opens:
            scale = sums[t].top
        tops[first + t] = scale
        sums[t].opens = slots[t].opens
        sums[t].lingering = slots[t].uncensored * math.exp(scale - sums[t].top)
    for i in range(len(eta)):
        risk[ENTERS, i] = 0.0
        if loss.lingering[i] > 0.0:
            risk[ENTERS, i] = loss.lingering[i] * math.exp(eta[i] - tops[loss.cells[ENTERS, i]])


@inner
def add_to_risk_sets(sums: Records, cells: Floats) -> None:
    """Add the rows that linger in each slot t to the sum over its risk set, in cells[2t]."""
    first = 2 * len(sums)
    total = 0.0
    for t in range(len(cells) - first):
        if sums[t].opens:
            total = 0.0
        cells[2 * t] += sums[t].lingering * total
        total -= cells[first + t]


@inner
def sum_over_later_times(sums: Records, cells: Floats) -> None:
    """Apply the transpose of `add_to_risk_sets`, which fills the lingering rows' cells."""
    first = 2 * len(sums)
    total = 0.0
    for t in range(len(cells) - first - 1, -1, -1):
        cells[first + t] = -total
        total = 0.0 if sums[t].opens else total + sums[t].lingering * cells[2 * t]
