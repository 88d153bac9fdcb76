"""The fusion penalty of a collapsed factor, and its exact proximal step.

The step minimizes sum_k h_k (x_k - z_k)^2 / 2 + lam sum_{k<m} w_km |x_k - x_m|, a weighted fused
lasso, by divide and conquer. A level that is known to lie above or below a set of levels adds only
a linear term, a fixed *pull*, to the set's problem. A minimum cut then either confirms one common
value for the set or splits the set in two, so ties are exact.

Throughout, w[k, m] is the fusion weight between levels k and m of the factor.
"""

import numpy as np

from ...arrays import Floats, Records
from ..compiling import inlined, inner, kernel
from .data import HELD, Scratch
from .maxflow import UNREACHED, minimum_cut

# A run is a stretch of the sorted levels that is solved on its own. The first place of a run is
# marked SOLVED or UNSOLVED, and the other places are marked INSIDE.
INSIDE, SOLVED, UNSOLVED = range(3)


@inlined
def _split(
    w: Floats, lam: float, h: Floats, start: int, stop: int, out: Floats, scratch: Scratch
) -> int:
    """Fuse the levels at places start:stop of the sorted order, or split them by a minimum cut.

    The best common value, sum(pull) / sum(h), is written into `out`. Returns 0 if that value is
    optimal. Otherwise the lower levels are moved to the front, the pulls between the two parts are
    updated, and the number of lower levels is returned.
    """
    _, levels, capacity, neighbours, _ = scratch
    size = stop - start
    force = mass = magnitude = 0.0
    for i in range(start, stop):
        k = levels[i].order
        force += levels[k].pull
        mass += h[k]
        magnitude += abs(levels[k].pull)
    for u in range(size):
        k = levels[start + u].order
        out[k] = force / mass
        levels[u].excess = levels[k].pull - h[k] * out[k]
        degree = 0
        for v in range(size):
            weight = w[k, levels[start + v].order]
            capacity[u, v] = lam * weight
            if weight > 0.0:
                neighbours[u, degree] = v
                degree += 1
        levels[u].degree = degree
    if size == 1:
        return 0
    minimum_cut(levels[:size], capacity, neighbours, 1e-15 * magnitude)
    lower = upper = 0
    for u in range(size):
        if levels[u].depth == UNREACHED:
            levels[start + lower].order = levels[start + u].order
            lower += 1
        else:
            levels[upper].queue = levels[start + u].order
            upper += 1
    for u in range(upper):
        k = levels[u].queue
        levels[start + lower + u].order = k
        for v in range(lower):
            m = levels[start + v].order
            levels[k].pull -= lam * w[k, m]
            levels[m].pull += lam * w[k, m]
    return lower if upper else 0


@inlined
def _sort_into_runs(b: Floats, levels: Records) -> None:
    """Sort the levels by b into `levels.order`, and mark each fused set as an UNSOLVED run."""
    for k in range(len(b)):
        i = k
        while i > 0 and b[levels[i - 1].order] > b[k]:
            levels[i].order = levels[i - 1].order
            i -= 1
        levels[i].order = k
    for i in range(len(b)):
        tied = i > 0 and b[levels[i].order] == b[levels[i - 1].order]
        levels[i].mark = INSIDE if tied else UNSOLVED


@inlined
def _join_crossed_runs(out: Floats, levels: Records) -> bool:
    """Join neighbouring runs whose solutions in `out` cross, and return whether any did."""
    crossed = False
    run = 0
    for i in range(1, len(out)):
        if levels[i].mark == INSIDE:
            continue
        if out[levels[i - 1].order] > out[levels[i].order]:
            levels[i].mark = INSIDE
            levels[run].mark = UNSOLVED
            crossed = True
        else:
            run = i
    return crossed


@kernel
def fuse(
    w: Floats, lam: float, b: Floats, q: Floats, h: Floats, out: Floats, scratch: Scratch
) -> None:
    """Fill `out` with the exact proximal step from b, for gradient q and curvatures h.

    The step minimizes the module's objective with z = b - q / h. The fused sets of b, in their
    order, are the first guess at the runs. Each run is solved alone. Neighbouring runs whose
    solutions cross are joined and solved again, until the assumed order holds.
    """
    levels = scratch.levels
    _sort_into_runs(b, levels)
    crossed = True
    while crossed:
        for start in range(len(b)):
            if levels[start].mark != UNSOLVED:
                continue
            levels[start].mark = SOLVED
            stop = start + 1
            while stop < len(b) and levels[stop].mark == INSIDE:
                stop += 1
            for place in range(start, stop):
                k = levels[place].order
                outside = 0.0
                for i in range(start):
                    outside -= w[k, levels[i].order]
                for i in range(stop, len(b)):
                    outside += w[k, levels[i].order]
                levels[k].pull = h[k] * b[k] - q[k] + lam * outside
            at = start
            levels[at].end = stop
            while at < stop:
                lower = _split(w, lam, h, at, levels[at].end, out, scratch)
                if lower:
                    levels[at + lower].end = levels[at].end
                    levels[at].end = at + lower
                else:
                    at = levels[at].end
        crossed = _join_crossed_runs(out, levels)


@inner
def fusion_value(w: Floats, b: Floats) -> float:
    """Return the sum of w_km |b_k - b_m| over the pairs of levels: the penalty without lam."""
    total = 0.0
    for k in range(len(b)):
        for m in range(k):
            total += w[k, m] * abs(b[k] - b[m])
    return total


@inlined
def fusion_slope(w: Floats, b: Floats, k: int) -> float:
    """Return the derivative of `fusion_value` in b_k, leaving out the levels fused with level k."""
    slope = 0.0
    for m in range(len(b)):
        slope += w[k, m] * ((b[k] > b[m]) * 1.0 - (b[k] < b[m]) * 1.0)
    return slope


@inlined
def fusion_leader(b: Floats, k: int) -> int:
    """Return the first level of level k's fused set, or HELD if that set contains level 0.

    Shifting all levels together only adds a constant to eta, so one fused set is held still.
    """
    leader = 0
    while leader < k and b[leader] != b[k]:
        leader += 1
    return leader if leader > 0 else HELD


@inlined
def first_meeting(w: Floats, b: Floats, direction: Floats) -> float:
    """Return the t, at most 1, at which two levels with w > 0 first meet along b + t direction."""
    first = 1.0
    for k in range(len(b)):
        for m in range(k):
            closing = direction[k] - direction[m]
            if w[k, m] > 0.0 and (b[k] - b[m]) * closing < 0.0:
                first = min(first, (b[m] - b[k]) / closing)
    return first


def fusion_entry(w: Floats, gradient: Floats, least: float, scratch: Scratch) -> float:
    """Return the smallest lam, not below `least`, at which all levels stay fused.

    With q the centred gradient, that lam is the maximum over b of -q'b / fusion_value(w, b), which
    Dinkelbach's iteration finds.
    """
    q = gradient - gradient.mean()
    square = w[:, : len(q)]
    step = np.empty(len(q))
    lam = max(least, (np.abs(q) / square.sum(axis=1)).max())
    while lam > 0:
        fuse(w, lam, np.zeros(len(q)), q, np.ones(len(q)), step, scratch)
        penalty = (square * np.abs(step[:, None] - step)).sum() / 2
        better = -q @ (step - step.mean()) / penalty if penalty else 0.0
        if better <= lam * (1 + 1e-12):
            break
        lam = better
    return float(lam)
