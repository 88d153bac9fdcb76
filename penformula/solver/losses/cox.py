"""Cox's partial likelihood, with its gradient and products with its Hessian, all in O(n).

A row's *risk* is weight * exp(eta). Suppose that a time has d tied events of total weight W, and
that the risks sum to S over the risk set and to D over the tied events. The loss then gains (W/d)
sum_l log(S - f_l D) over l = 0 to d - 1, with f_l = l/d for Efron and 0 for Breslow.

`data.py` defines slots and cells. Each slot's sums are divided by exp(top), where top is the
largest eta still to leave the stratum, so that no spread of eta overflows. The argument `cell` is
`Loss.cells`, and `risk` and `sums` are the fields of `Derivatives`. lingering.py adds the rows
that stay at risk in Fine and Gray's model.
"""

import math

import numpy as np

from ...arrays import Floats, Indices, Records
from ..compiling import inlined, inner, kernel, summing
from . import lingering
from .data import ENTERS, LEAVES, Derivatives, Loss
from .series import exp

_NOBODY = -1e300  # stands for -inf as the largest eta of an empty set of rows


@inner
def _sum_over_risk_sets(cell: Indices, risk: Floats, sums: Records, v: Floats, out: Floats) -> None:
    """Sum risk * v over slot t's risk set into out[2t], and over its events into out[2t + 1]."""
    for c in range(len(out)):
        out[c] = 0.0
    for i in range(len(v)):
        out[cell[LEAVES, i]] += risk[LEAVES, i] * v[i]
    if len(cell) > ENTERS:
        for i in range(len(v)):
            out[cell[ENTERS, i]] -= risk[ENTERS, i] * v[i]
    at_risk = 0.0
    for t in range(len(sums) - 1, -1, -1):
        at_risk = sums[t].decay * at_risk + (out[2 * t] + out[2 * t + 1])
        out[2 * t] = at_risk
    lingering.add_to_risk_sets(sums, out)


@inner
def _sum_over_times(cell: Indices, risk: Floats, sums: Records, cells: Floats, out: Floats) -> None:
    """Apply the transpose of `_sum_over_risk_sets` to `cells`, with the events' cells negated.

    out[i] becomes row i's risk times a sum: cells[2t] for each slot t in which the row is at risk,
    minus cells[2t + 1] if the row has its event in slot t. `cells` is overwritten.
    """
    lingering.sum_over_later_times(sums, cells)
    carried = 0.0
    for t in range(len(sums)):
        cumulative = carried + cells[2 * t]
        cells[2 * t] = cumulative
        cells[2 * t + 1] = cumulative - cells[2 * t + 1]
        carried = sums[t].decay * cumulative
    for i in range(len(out)):
        out[i] = risk[LEAVES, i] * cells[cell[LEAVES, i]]
    if len(cell) > ENTERS:
        for i in range(len(out)):
            out[i] -= risk[ENTERS, i] * cells[cell[ENTERS, i]]


@inlined
def _set_scales(loss: Loss, eta: Floats, sums: Records, tops: Floats) -> None:
    """Set each slot's `top` and `decay` in `sums`, and write the top into both cells of `tops`."""
    cell = loss.cells
    weights = loss.weights
    slots = loss.slots
    for c in range(len(tops)):
        tops[c] = _NOBODY
    for i in range(len(eta)):
        if weights[i] > 0.0:
            tops[cell[LEAVES, i]] = max(tops[cell[LEAVES, i]], eta[i])
    lingering.raise_tops(loss, eta, tops)
    later = _NOBODY
    for t in range(len(slots) - 1, -1, -1):
        top = max(tops[2 * t], tops[2 * t + 1], later)
        sums[t].top = top
        if later == _NOBODY:
            sums[t].decay = 0.0
        elif later < top:
            sums[t].decay = math.exp(later - top)
        else:
            sums[t].decay = 1.0
        tops[2 * t] = top
        tops[2 * t + 1] = top
        later = _NOBODY if slots[t].opens else top


@summing
def _exponentiate(weights: Floats, events: Floats, scaled: Floats) -> float:
    """Overwrite `scaled`, which holds eta - top, with the risks weight * exp(eta - top).

    Returns the sum of weight * (eta - top) over the events.
    """
    total = 0.0
    for i in range(len(scaled)):
        value = min(scaled[i], 0.0)  # only a row of weight 0 can be above the top
        total += weights[i] * events[i] * value
        scaled[i] = weights[i] * exp(value)
    return total


@inlined
def _set_risks(loss: Loss, eta: Floats, sums: Records, tops: Floats, risk: Floats) -> float:
    """Fill `risk`, and return the sum of weight * (eta - top) over the events."""
    cell = loss.cells
    weights = loss.weights
    slots = loss.slots
    leaving = risk[LEAVES]
    for i in range(len(eta)):
        leaving[i] = eta[i] - tops[cell[LEAVES, i]]
    total = _exponentiate(weights, loss.y, leaving)
    if len(loss.lingering):
        lingering.set_risks(loss, eta, sums, tops, risk)
    elif len(cell) > ENTERS:
        for i in range(len(eta)):
            t = cell[ENTERS, i] // 2
            risk[ENTERS, i] = 0.0
            if t == cell[LEAVES, i] // 2:  # the row is not at risk at any event time
                leaving[i] = 0.0
            elif weights[i] > 0.0 and not slots[t].opens:
                risk[ENTERS, i] = weights[i] * exp(eta[i] - sums[t].top)
    return total


@inlined
def _log_denominators(loss: Loss, sums: Records, cells: Floats) -> float:
    """Return the sum over the slots of (W/d) sum_l log(S - f_l D), divided by the total weight.

    `cells` holds each slot's S and D, which are replaced by the result's derivative in S and minus
    its derivative in D. Each slot's `hazard`, `c0`, `c1` and `c2` are written into `sums`.
    """
    slots = loss.slots
    scale = 1.0 / loss.total
    total = 0.0
    for t in range(len(slots)):
        terms = slots[t].events if loss.efron else min(slots[t].events, 1)
        by_risk_set = by_events = c0 = c1 = c2 = 0.0
        step = 1.0 / terms if terms > 1 else 1.0
        share = scale * slots[t].weight * step
        for tie in range(terms):
            f = tie * step
            u = cells[2 * t] - f * cells[2 * t + 1]
            total += share * np.log(u)
            inverse = 1.0 / u
            slope = share * inverse
            bend = slope * inverse
            by_risk_set += slope
            by_events += f * slope
            c0 += bend
            c1 += f * bend
            c2 += f * f * bend
        cells[2 * t] = by_risk_set
        cells[2 * t + 1] = by_events
        sums[t].hazard = by_risk_set * loss.total
        sums[t].c0 = c0
        sums[t].c1 = c1
        sums[t].c2 = c2
    return total


@inner
def partial_likelihood(loss: Loss, eta: Floats, derivatives: Derivatives) -> float:
    """Return minus the log partial likelihood over the total weight, and fill `derivatives`."""
    gradient, diagonal, risk, sums, cells = derivatives
    weights = loss.weights
    events = loss.y
    scale = 1.0 / loss.total
    _set_scales(loss, eta, sums, cells)
    numerators = scale * _set_risks(loss, eta, sums, cells, risk)
    for i in range(len(eta)):
        diagonal[i] = 1.0
    _sum_over_risk_sets(loss.cells, risk, sums, diagonal, cells)
    denominators = _log_denominators(loss, sums, cells)
    _sum_over_times(loss.cells, risk, sums, cells, diagonal)
    for i in range(len(eta)):
        gradient[i] = diagonal[i] - scale * weights[i] * events[i]
    return denominators - numerators


@inlined
def hessian_product(cell: Indices, derivatives: Derivatives, v: Floats, out: Floats) -> None:
    """Set `out` to H v, where H is the Hessian of the Cox loss in eta at `derivatives`.

    H = diag(diagonal) - sum over slots and l of (W/d) a a' / (S - f_l D)^2 / total weight, where a
    is the gradient of S - f_l D in eta. `derivatives.cells` is overwritten.
    """
    _, diagonal, risk, sums, cells = derivatives
    _sum_over_risk_sets(cell, risk, sums, v, cells)
    for t in range(len(sums)):
        at_risk = cells[2 * t]
        tied = cells[2 * t + 1]
        cells[2 * t] = sums[t].c0 * at_risk - sums[t].c1 * tied
        cells[2 * t + 1] = sums[t].c1 * at_risk - sums[t].c2 * tied
    _sum_over_times(cell, risk, sums, cells, out)
    for i in range(len(v)):
        out[i] = diagonal[i] * v[i] - out[i]


@kernel
def risk_set_sums(cell: Indices, derivatives: Derivatives, vectors: Floats, out: Floats) -> None:
    """Fill out[k] with the sums of risk * vectors[k] over each slot's risk set and events.

    Slot t's two sums go in cells 2t and 2t + 1, and are divided by exp(top).
    """
    for k in range(len(vectors)):
        _sum_over_risk_sets(cell, derivatives.risk, derivatives.sums, vectors[k], out[k])
