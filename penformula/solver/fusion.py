"""The exact step of a collapsed factor: min sum h (x - z)^2 / 2 + lam sum w |x_k - x_m|.

Levels that are known to lie above or below a set pull on it with a fixed force. Within a set,
a minimum cut either confirms one common value or splits it in two, so ties are exact.
"""

from .arrays import Array, Scratch
from .jit import inner, kernel
from .maxflow import DEGREE, DEPTH, QUEUE, minimum_cut

ORDER, END, MARK = 4, 5, 6  # rows of Scratch.ints
PULL, EXCESS = 0, 1  # rows of Scratch.reals
INSIDE, SOLVED, UNSOLVED = range(3)  # marks: no run starts here, or one does


@inner
def _split(w: Array, lam: float, h: Array, levels: Array, out: Array, scratch: Scratch) -> int:
    """Give `levels` one value and return 0, or put the lower ones first and count them."""
    pull, excess = scratch.reals[PULL], scratch.reals[EXCESS]
    size, force, mass, magnitude = len(levels), 0.0, 0.0, 0.0
    for k in levels:
        force += pull[k]
        mass += h[k]
        magnitude += abs(pull[k])
    for u in range(size):
        k, degree = levels[u], 0
        out[k] = force / mass
        excess[u] = pull[k] - h[k] * out[k]
        for v in range(size):
            scratch.capacity[u, v] = lam * w[k, levels[v]]
            if w[k, levels[v]] > 0.0:
                scratch.neighbours[u, degree] = v
                degree += 1
        scratch.ints[DEGREE, u] = degree
    if size == 1:
        return 0
    minimum_cut(size, excess, 1e-15 * magnitude, scratch)
    lower, upper, rising = 0, 0, scratch.ints[QUEUE]
    for u in range(size):
        if scratch.ints[DEPTH, u] < 0:
            levels[lower] = levels[u]
            lower += 1
        else:
            rising[upper] = levels[u]
            upper += 1
    for u in range(upper):
        k = levels[lower + u] = rising[u]
        for v in range(lower):
            pull[k] -= lam * w[k, levels[v]]
            pull[levels[v]] += lam * w[k, levels[v]]
    return lower if upper else 0


@kernel
def fuse(w: Array, lam: float, b: Array, q: Array, h: Array, out: Array, scratch: Scratch) -> None:
    """The step from b with gradient q, that is z = b - q/h.

    The clusters of b, in their order, are the first guess. Each is solved alone; neighbours
    whose solutions cross are joined and solved again, until the order assumed holds.
    """
    size = len(b)
    order, end, mark = scratch.ints[ORDER], scratch.ints[END], scratch.ints[MARK]
    for k in range(size):
        i = k
        while i > 0 and b[order[i - 1]] > b[k]:
            order[i] = order[i - 1]
            i -= 1
        order[i] = k
    for i in range(size):
        mark[i] = UNSOLVED if i == 0 or b[order[i]] != b[order[i - 1]] else INSIDE
    crossed = True
    while crossed:
        for start in range(size):
            if mark[start] != UNSOLVED:
                continue
            mark[start], stop = SOLVED, start + 1
            while stop < size and mark[stop] == INSIDE:
                stop += 1
            for k in order[start:stop]:
                outside = 0.0
                for i in range(start):
                    outside -= w[k, order[i]]
                for i in range(stop, size):
                    outside += w[k, order[i]]
                scratch.reals[PULL, k] = h[k] * b[k] - q[k] + lam * outside
            at, end[start] = start, stop
            while at < stop:
                lower = _split(w, lam, h, order[at : end[at]], out, scratch)
                if lower:
                    end[at + lower] = end[at]
                    end[at] = at + lower
                else:
                    at = end[at]
        crossed, run = False, 0
        for i in range(1, size):
            if mark[i] != INSIDE and out[order[i - 1]] > out[order[i]]:
                mark[i], mark[run], crossed = INSIDE, UNSOLVED, True
            elif mark[i] != INSIDE:
                run = i


@inner
def fusion_value(w: Array, b: Array) -> float:
    total = 0.0
    for k in range(len(b)):
        row = w[k]
        for m in range(k):
            total += row[m] * abs(b[k] - b[m])
    return total
