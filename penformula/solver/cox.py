"""Cox's partial likelihood, with its gradient and products with its Hessian, all in O(n).

At a time with d tied events of total weight W, risk-set sum S and tied sum D, the loss gains
(W/d) sum_l log(S - f_l D), with f_l = l/d for Efron and 0 for Breslow. Each slot's sums are
scaled by the largest exp(eta) still to leave the stratum, so that no spread of eta overflows.
"""

import math

from .arrays import Array, Loss, Point
from .jit import inner

# Columns of Point.sums. DECAY carries a sum from slot t + 1's scale to slot t's; with
# u = S - f D, C0, C1 and C2 are (W/d) sum_l of 1/u^2, f/u^2 and f^2/u^2.
TOP, DECAY, RISK, TIED, C0, C1, C2, HAZARD = range(8)


@inner
def _risk_sums(loss: Loss, point: Point, v: Array) -> None:
    """Sum v times the risk over each slot's risk set, and over its events."""
    sums = point.sums
    for t in range(len(sums)):
        sums[t, RISK] = sums[t, TIED] = 0.0
    for i in range(len(v)):
        share = point.risk[0, i] * v[i]
        sums[loss.last[i], RISK] += share
        sums[loss.last[i], TIED] += share * loss.y[i]
        if point.risk[1, i] != 0.0:
            sums[loss.first[i], RISK] -= point.risk[1, i] * v[i]
    for t in range(len(sums) - 2, -1, -1):
        sums[t, RISK] += sums[t, DECAY] * sums[t + 1, RISK]


@inner
def _spread(loss: Loss, point: Point, out: Array) -> None:
    """The transpose of `_risk_sums`: give rows the slots' RISK values, less TIED for events."""
    sums = point.sums
    for t in range(1, len(sums)):
        sums[t, RISK] += sums[t - 1, DECAY] * sums[t - 1, RISK]
    for i in range(len(out)):
        last = loss.last[i]
        out[i] = point.risk[0, i] * (sums[last, RISK] - loss.y[i] * sums[last, TIED])
        if point.risk[1, i] != 0.0:
            out[i] -= point.risk[1, i] * sums[loss.first[i], RISK]


@inner
def _scale_risks(loss: Loss, eta: Array, point: Point) -> None:
    sums = point.sums
    for t in range(len(sums)):
        sums[t, TOP], sums[t, DECAY] = -1e300, 0.0
    for i in range(len(eta)):
        if loss.w[i] > 0.0:
            sums[loss.last[i], TOP] = max(sums[loss.last[i], TOP], eta[i])
    for t in range(len(sums) - 2, -1, -1):
        if not loss.opens[t + 1]:
            gap = sums[t + 1, TOP] - sums[t, TOP]
            sums[t, DECAY] = math.exp(gap) if gap < 0.0 else 1.0
            sums[t, TOP] = max(sums[t, TOP], sums[t + 1, TOP])
    for i in range(len(eta)):
        point.risk[0, i] = point.risk[1, i] = 0.0
        if loss.w[i] > 0.0 and loss.first[i] < loss.last[i]:
            point.risk[0, i] = loss.w[i] * math.exp(eta[i] - sums[loss.last[i], TOP])
            if not loss.opens[loss.first[i]]:
                point.risk[1, i] = loss.w[i] * math.exp(eta[i] - sums[loss.first[i], TOP])


@inner
def evaluate_cox(loss: Loss, eta: Array, point: Point) -> float:
    """Minus the log partial likelihood over sum w."""
    sums, scale, total = point.sums, 1.0 / loss.total, 0.0
    _scale_risks(loss, eta, point)
    for i in range(len(eta)):
        point.diagonal[i] = 1.0
    _risk_sums(loss, point, point.diagonal)
    for t in range(len(sums)):
        terms = loss.ties[t] if loss.efron else min(loss.ties[t], 1)
        a = b = c0 = c1 = c2 = 0.0
        for tie in range(terms):
            f, share = tie / terms, scale * loss.mass[t] / terms
            u = sums[t, RISK] - f * sums[t, TIED]
            total += share * math.log(u)
            a += share / u
            b += f * share / u
            c0 += share / (u * u)
            c1 += f * share / (u * u)
            c2 += f * f * share / (u * u)
        sums[t, RISK], sums[t, TIED], sums[t, HAZARD] = a, b, a * loss.total
        sums[t, C0], sums[t, C1], sums[t, C2] = c0, c1, c2
    _spread(loss, point, point.diagonal)
    for i in range(len(eta)):
        observed = scale * loss.w[i] * loss.y[i]
        point.gradient[i] = point.diagonal[i] - observed
        if observed > 0.0:
            total += observed * (sums[loss.last[i], TOP] - eta[i])
    return total


@inner
def curve_cox(loss: Loss, point: Point, v: Array, out: Array) -> None:
    """Set `out` to the Hessian times v."""
    sums = point.sums
    _risk_sums(loss, point, v)
    for t in range(len(sums)):
        risk, tied = sums[t, RISK], sums[t, TIED]
        sums[t, RISK] = sums[t, C0] * risk - sums[t, C1] * tied
        sums[t, TIED] = sums[t, C1] * risk - sums[t, C2] * tied
    _spread(loss, point, out)
    for i in range(len(v)):
        out[i] = point.diagonal[i] * v[i] - out[i]
