"""Cox's partial likelihood, with its gradient and products with its Hessian, all in O(n).

At a time with d tied events of total weight W, risk-set sum S and tied sum D, the loss gains
(W/d) sum_l log(S - f_l D), with f_l = l/d for Efron and 0 for Breslow. Each slot's sums are
scaled by the largest exp(eta) still to leave the stratum, so that no spread of eta overflows.
"""

import math

from .arrays import Array, Loss, Point
from .jit import inner
from .series import exp

# Rows of Point.sums. DECAY carries a sum from slot t + 1's scale to slot t's; with
# u = S - f D, C0, C1 and C2 are (W/d) sum_l of 1/u^2, f/u^2 and f^2/u^2.
TOP, DECAY, C0, C1, C2, HAZARD = range(6)


@inner
def _gather(loss: Loss, point: Point, v: Array) -> None:
    """Leave in each slot's cells the sum of v times the risk over its risk set, and its events."""
    cells, decay, total = point.cells, point.sums[DECAY], 0.0
    for c in range(len(cells)):
        cells[c] = 0.0
    for i in range(len(v)):
        cells[loss.last[i]] += point.risk[0, i] * v[i]
    for i in range(len(loss.first)):
        cells[loss.first[i]] -= point.risk[1, i] * v[i]
    for t in range(len(decay) - 1, -1, -1):
        total = cells[2 * t] = decay[t] * total + (cells[2 * t] + cells[2 * t + 1])


@inner
def _spread(loss: Loss, point: Point, out: Array) -> None:
    """The transpose of `_gather`, with the events' cells taken as negative."""
    cells, decay, carried = point.cells, point.sums[DECAY], 0.0
    for t in range(len(decay)):
        total = carried + cells[2 * t]
        cells[2 * t], cells[2 * t + 1], carried = total, total - cells[2 * t + 1], decay[t] * total
    for i in range(len(out)):
        out[i] = point.risk[0, i] * cells[loss.last[i]]
    for i in range(len(loss.first)):
        out[i] -= point.risk[1, i] * cells[loss.first[i]]


@inner
def _scale_risks(loss: Loss, eta: Array, point: Point) -> float:
    """Fill `risk`. Returns the weighted sum of the events' scaled linear predictors."""
    cells, sums, later, total = point.cells, point.sums, -1e300, 0.0
    for c in range(len(cells)):
        cells[c] = -1e300
    for i in range(len(eta)):
        if loss.w[i] > 0.0:
            cells[loss.last[i]] = max(cells[loss.last[i]], eta[i])
    for t in range(len(loss.opens) - 1, -1, -1):
        top = sums[TOP, t] = max(cells[2 * t], cells[2 * t + 1], later)
        sums[DECAY, t] = (math.exp(later - top) if later < top else 1.0) if later > -1e300 else 0.0
        cells[2 * t] = cells[2 * t + 1] = top
        later = -1e300 if loss.opens[t] else top
    risk = point.risk[0]
    for i in range(len(eta)):
        risk[i] = eta[i] - cells[loss.last[i]]
    for i in range(len(eta)):
        scaled = min(risk[i], 0.0)  # only a row of weight 0 can be above the top
        total += loss.w[i] * loss.y[i] * scaled
        risk[i] = loss.w[i] * exp(scaled)
    for i in range(len(loss.first)):
        slot, point.risk[1, i] = loss.first[i] // 2, 0.0
        if slot == loss.last[i] // 2:
            risk[i] = 0.0
        elif loss.w[i] > 0.0 and not loss.opens[slot]:
            point.risk[1, i] = loss.w[i] * exp(eta[i] - sums[TOP, slot])
    return total


@inner
def evaluate_cox(loss: Loss, eta: Array, point: Point) -> float:
    """Minus the log partial likelihood over sum w."""
    cells, sums, scale = point.cells, point.sums, 1.0 / loss.total
    total = -scale * _scale_risks(loss, eta, point)
    for i in range(len(eta)):
        point.diagonal[i] = 1.0
    _gather(loss, point, point.diagonal)
    for t in range(len(loss.opens)):
        terms = loss.ties[t] if loss.efron else min(loss.ties[t], 1)
        a = b = c0 = c1 = c2 = 0.0
        for tie in range(terms):
            f, share = tie / terms, scale * loss.mass[t] / terms
            u = cells[2 * t] - f * cells[2 * t + 1]
            total += share * math.log(u)
            a += share / u
            b += f * share / u
            c0 += share / (u * u)
            c1 += f * share / (u * u)
            c2 += f * f * share / (u * u)
        cells[2 * t], cells[2 * t + 1], sums[HAZARD, t] = a, b, a * loss.total
        sums[C0, t], sums[C1, t], sums[C2, t] = c0, c1, c2
    _spread(loss, point, point.diagonal)
    for i in range(len(eta)):
        point.gradient[i] = point.diagonal[i] - scale * loss.w[i] * loss.y[i]
    return total


@inner
def curve_cox(loss: Loss, point: Point, v: Array, out: Array) -> None:
    """Set `out` to the Hessian times v."""
    cells, sums = point.cells, point.sums
    _gather(loss, point, v)
    for t in range(len(loss.opens)):
        risk, tied = cells[2 * t], cells[2 * t + 1]
        cells[2 * t] = sums[C0, t] * risk - sums[C1, t] * tied
        cells[2 * t + 1] = sums[C1, t] * risk - sums[C2, t] * tied
    _spread(loss, point, out)
    for i in range(len(v)):
        out[i] = point.diagonal[i] * v[i] - out[i]
