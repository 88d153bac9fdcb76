"""Collapsed factors, whose exact step is min sum h (x - z)^2 / 2 + lam sum w |x_k - x_m|.

Levels that are known to lie above or below a set pull on it with a fixed force. Within a set,
a minimum cut either confirms one common value or splits it in two, so ties are exact.
"""

import numpy as np

from ...arrays import Floats, Records
from ..compiling import inlined, inner, kernel
from .data import HELD, Scratch
from .maxflow import UNREACHED, minimum_cut

INSIDE, SOLVED, UNSOLVED = range(3)  # marks in the sorted order: no run starts here, or one does


@inlined
def _split(
    w: Floats, lam: float, h: Floats, start: int, stop: int, out: Floats, scratch: Scratch
) -> int:
    """Give the levels order[start:stop] one value and return 0, or count the lower ones.

    Those are then put first.
    """
    _, levels, capacity, neighbours = scratch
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
    """Sort the levels by b, and mark each run of equal values as unsolved."""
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
    """Join neighbouring runs whose solutions are out of order. True if there were any."""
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
    """The step from b with gradient q, that is z = b - q/h.

    The clusters of b, in their order, are the first guess. Each is solved alone; neighbours
    whose solutions cross are joined and solved again, until the order assumed holds.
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
    total = 0.0
    for k in range(len(b)):
        for m in range(k):
            total += w[k, m] * abs(b[k] - b[m])
    return total


@inlined
def fusion_slope(w: Floats, b: Floats, k: int) -> float:
    """The derivative of sum w |b_k - b_m| in b_k, without the levels that are tied to it."""
    slope = 0.0
    for m in range(len(b)):
        slope += w[k, m] * ((b[k] > b[m]) * 1.0 - (b[k] < b[m]) * 1.0)
    return slope


@inlined
def fusion_leader(b: Floats, k: int) -> int:
    """The first level in k's cluster. Moving all levels changes nothing, so one cluster is HELD."""
    leader = 0
    while leader < k and b[leader] != b[k]:
        leader += 1
    return leader if leader > 0 else HELD


@inlined
def first_meeting(w: Floats, b: Floats, direction: Floats) -> float:
    """How far b can go along the direction, up to 1, before two levels meet."""
    first = 1.0
    for k in range(len(b)):
        for m in range(k):
            closing = direction[k] - direction[m]
            if w[k, m] > 0.0 and (b[k] - b[m]) * closing < 0.0:
                first = min(first, (b[m] - b[k]) / closing)
    return first


def fusion_entry(w: Floats, gradient: Floats, least: float, scratch: Scratch) -> float:
    """The smallest lam, not below `least`, at which all levels stay fused.

    That is the largest -q.b / penalty(b), found by Dinkelbach's iteration.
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
