"""Starting points along a path: the parabola through the last three solutions."""

import math

from .arrays import Blocks, Model, Work
from .jit import inner


@inner
def remember(lam: float, work: Work, model: Model) -> None:
    """Add the solution at lam to the divided differences."""
    s = work.state[0]
    for j in model.column[: s.width]:
        for kind in range(2):
            known, value = work.history[j, kind], work.gradient[j] if kind else work.theta[j]
            slope = (value - known[0]) / (lam - s.previous)
            known[0], known[1], known[2] = value, slope, (slope - known[1]) / (lam - s.earlier)
    s.previous, s.earlier, s.earliest = lam, s.previous, s.earlier


@inner
def extrapolate(blocks: Blocks, lam: float, gradient: bool, work: Work, model: Model) -> None:
    """Centre the model further along the path, so that an old Hessian has less to predict."""
    s = work.state[0]
    first = max(lam - s.previous, 2 * (s.previous - s.earlier))
    second = first * (first + s.previous - s.earlier) if s.earliest > s.earlier else 0.0
    for i in range(s.width):
        known = work.history[model.column[i], 0]
        model.b[i] += first * known[1] + (second * known[2] if second else 0.0)
    for i in range(s.width if gradient else 0):
        j = model.column[i]
        change = first * work.history[j, 1, 1] + (second * work.history[j, 1, 2] if second else 0.0)
        change += lam * blocks.ridge[j] * (model.b[i] - work.theta[j])
        if math.isnan(change):
            change = 0.0
            for k in range(s.width):
                change += model.hessian[i, k] * (model.b[k] - work.theta[model.column[k]])
        model.q[i] += change
