"""The fusion penalty of a collapsed factor whose levels have a vector of coefficients each.

In a multinomial model the penalty is lam sum_{k<m} w_km |b_k - b_m|, with the Euclidean norm, so
that two levels fuse for all classes at once (convex clustering; Hocking and others 2011). No
minimum cut gives its proximal step. The step is found by coordinate ascent on the dual, which has a
vector u_km of length at most lam w_km for each pair of levels. A pair is fused if its u_km is
shorter.

Throughout, level k has the `depth` elements of b from k * depth on.
"""

import math

import numpy as np

from ...arrays import Floats, Indices, Records
from ..compiling import inlined, inner
from .data import HELD

_MOST_SWEEPS = 200
_PRECISION = 1e-4  # ascent stops once a sweep's largest move is this share of the whole step
_ROUNDING = 1e-14  # a move or a distance below this share of the coefficients is rounding error
_NEAR = 1e-6  # a pair is nearly fused if its dual could move it by 1 / _NEAR times its distance
_MARGIN = 1.01  # ascent is slow at the very lam where the first levels part, so paths start above
_REWEIGHTINGS = 100  # in the search for the lam at which the first levels part


@inner
def _distance(b: Floats, depth: int, k: int, m: int) -> float:
    square = 0.0
    for s in range(depth):
        square += (b[k * depth + s] - b[m * depth + s]) ** 2
    return math.sqrt(square)


@inner
def joint_value(w: Floats, depth: int, b: Floats) -> float:
    """Return the sum of w_km |b_k - b_m| over the pairs of levels: the penalty without lam."""
    value = 0.0
    for k in range(len(b) // depth):
        for m in range(k):
            value += w[k, m] * _distance(b, depth, k, m)
    return value


@inlined
def _start_duals(
    w: Floats, lam: float, b: Floats, duals: Floats, levels: Records, x: Floats
) -> None:
    """Give each pair that is apart in b its gradient as the dual, and apply all the duals to x.

    A pair that is fused, or nearly, has no reliable direction, and keeps its dual from the last
    step.
    """
    depth = duals.shape[2]
    for k in range(len(b) // depth):
        for m in range(k):
            distance = _distance(b, depth, k, m)
            is_apart = distance * min(levels[k].pull, levels[m].pull) > _NEAR * lam * w[k, m]
            for s in range(depth if w[k, m] > 0.0 else 0):
                i = k * depth + s
                j = m * depth + s
                if is_apart:
                    duals[k, m, s] = lam * w[k, m] * (b[i] - b[j]) / distance
                x[i] -= duals[k, m, s] / levels[k].pull
                x[j] += duals[k, m, s] / levels[m].pull


@inner
def _root(levels: Records, k: int) -> int:
    """Return the first level of level k's fused set, by following `order`."""
    while levels[k].order != k:
        k = levels[k].order
    return k


@inlined
def _sweep_duals(
    w: Floats, lam: float, duals: Floats, levels: Records, x: Floats, least: float
) -> float:
    """Maximize over each pair's dual in turn, update x, and return the largest move in x.

    `levels.order` links the levels that the sweep has fused, or left less than `least` apart.
    """
    depth = duals.shape[2]
    largest = 0.0
    for k in range(len(x) // depth):
        levels[k].order = k
        for m in range(k):
            if w[k, m] == 0.0:
                continue
            own = 1 / levels[k].pull
            other = 1 / levels[m].pull
            stiffness = 1 / (own + other)
            square = 0.0
            for s in range(depth):
                square += (duals[k, m, s] + stiffness * (x[k * depth + s] - x[m * depth + s])) ** 2
            excess = math.sqrt(square) - lam * w[k, m]
            kept = lam * w[k, m] / math.sqrt(square) if excess > 0.0 else 1.0
            for s in range(depth):
                i = k * depth + s
                j = m * depth + s
                change = kept * (duals[k, m, s] + stiffness * (x[i] - x[j])) - duals[k, m, s]
                duals[k, m, s] += change
                x[i] -= own * change
                x[j] += other * change
                largest = max(largest, abs(change) * (own + other))
            if excess <= stiffness * least:  # the pair's distance is now excess / stiffness
                first = _root(levels, k)
                second = _root(levels, m)
                levels[max(first, second)].order = min(first, second)
    return largest


@inner
def _tie(levels: Records, depth: int, x: Floats) -> None:
    """Give all levels of each fused set their weighted mean, so that ties are exact."""
    for k in range(len(x) // depth):
        first = _root(levels, k)
        if first != k:
            levels[first].pull += levels[k].pull
            share = levels[k].pull / levels[first].pull
            for s in range(depth):
                x[first * depth + s] += share * (x[k * depth + s] - x[first * depth + s])
    for i in range(len(x)):
        x[i] = x[_root(levels, i // depth) * depth + i % depth]


@inner
def fuse_jointly(
    w: Floats,
    lam: float,
    b: Floats,
    q: Floats,
    h: Floats,
    x: Floats,
    duals: Floats,
    levels: Records,
) -> None:
    """Fill x with the proximal step from b, for gradient q and curvatures h.

    Each level takes the largest of its curvatures, which `levels.pull` holds here.
    """
    depth = duals.shape[2]
    size = 0.0
    for k in range(len(b) // depth):
        levels[k].pull = 0.0
        for s in range(depth):
            levels[k].pull = max(levels[k].pull, h[k * depth + s])
        for i in range(k * depth, (k + 1) * depth):
            x[i] = b[i] - q[i] / levels[k].pull
            size = max(size, abs(x[i]))
    _start_duals(w, lam, b, duals, levels, x)
    for _ in range(_MOST_SWEEPS):
        move = _sweep_duals(w, lam, duals, levels, x, 100 * _ROUNDING * size)
        step = 0.0
        for i in range(len(b)):
            step = max(step, abs(x[i] - b[i]))
        if move <= max(_PRECISION * step, _ROUNDING * size):
            _tie(levels, depth, x)
            return

    # The ascent has not finished, so its step is taken only if it descends.
    _tie(levels, depth, x)
    change = lam * (joint_value(w, depth, x) - joint_value(w, depth, b))
    for i in range(len(b)):
        change += (q[i] + h[i] * (x[i] - b[i]) / 2) * (x[i] - b[i])
    for i in range(len(b) if change >= 0.0 else 0):
        x[i] = b[i]


@inner
def joint_leaders(depth: int, b: Floats, out: Indices) -> None:
    """Fill `out` as `fusion_leader` would, with each coordinate tied to its counterpart."""
    for k in range(len(b) // depth):
        leader = 0
        while leader < k and _distance(b, depth, k, leader) > 0.0:
            leader += 1
        for s in range(depth):
            out[k * depth + s] = leader * depth + s if leader > 0 else HELD


@inner
def add_joint_derivatives(
    w: Floats, lam: float, depth: int, b: Floats, slot: Indices, system: Floats, rhs: Floats
) -> None:
    """Add the penalty's Hessian to `system`, and subtract its gradient from `rhs`.

    For a pair at the distance d in the direction u, the gradient in b_k is lam w u, and the Hessian
    is lam w (I - uu') / d in b_k, and its negative between b_k and b_m.
    """
    for k in range(len(b) // depth):
        for m in range(len(b) // depth):
            distance = _distance(b, depth, k, m)
            if distance == 0.0 or slot[k * depth] == HELD:
                continue
            for s in range(depth):
                row = slot[k * depth + s]
                along = (b[k * depth + s] - b[m * depth + s]) / distance
                rhs[row] -= lam * w[k, m] * along
                for t in range(depth):
                    radial = along * (b[k * depth + t] - b[m * depth + t]) / distance
                    curvature = lam * w[k, m] / distance * ((s == t) - radial)
                    system[row * len(rhs) + slot[k * depth + t]] += curvature
                    if slot[m * depth] != HELD:
                        system[row * len(rhs) + slot[m * depth + t]] -= curvature


@inner
def first_passing(w: Floats, depth: int, b: Floats, direction: Floats) -> float:
    """Return the t, at most 1, at which two levels with w > 0 first pass along b + t direction."""
    first = 1.0
    for k in range(len(b) // depth):
        for m in range(k):
            inward = 0.0
            for s in range(depth):
                i = k * depth + s
                j = m * depth + s
                inward -= (b[i] - b[j]) * (direction[i] - direction[j])
            if w[k, m] > 0.0 and inward > 0.0:
                first = min(first, _distance(b, depth, k, m) ** 2 / inward)
    return first


def joint_entry(w: Floats, gradient: Floats) -> float:
    """Return a lam at which all levels stay fused, and which is just above the smallest such lam.

    `gradient` is levels by depth. The levels stay fused if duals of length at most lam w_km balance
    the gradient. Any weighted least-squares flow balances it, and Lawson's reweighting moves that
    flow towards the one whose largest |u_km| / w_km is least.
    """
    w = w[:, : len(gradient)]
    q = gradient - gradient.mean(axis=0)
    conductance = w.copy()
    least = np.inf
    for _ in range(_REWEIGHTINGS):
        laplacian = np.diag(conductance.sum(axis=1)) - conductance
        potential = np.zeros_like(q)
        potential[1:] = np.linalg.solve(laplacian[1:, 1:], q[1:])
        flow = conductance * np.linalg.norm(potential[:, None] - potential, axis=2)
        load = flow / np.where(w > 0, w, np.inf)
        least = min(least, load.max())
        if not least:
            break
        conductance = np.minimum(conductance / np.maximum(load / load.max(), 0.5), 1e6 * w)
    return float(_MARGIN * least)
