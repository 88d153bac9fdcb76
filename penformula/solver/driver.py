"""The path driver: proximal Newton on a working set, from each lam to the next.

A lam is done when the working blocks meet their optimality conditions on the true gradient and
no block outside would enter. The Hessian only steers, so it is kept until the extra steps that
it causes have cost as much as a new one.
"""

from .arrays import (
    COX,
    FREE,
    GAUSSIAN,
    LASSO,
    NORM,
    Array,
    Blocks,
    Loss,
    Matrix,
    Model,
    Point,
    Scratch,
    Work,
)
from .blas import copy
from .blocks import worst_violation
from .direct import prefers_columns
from .history import remember
from .jit import inner, kernel
from .loss import evaluate
from .matrix import extend_hessian, predictor
from .quadratic import BUDGET
from .screening import admit, prune, scan
from .shapes import norm, shape_at
from .step import accept, separable, spread, take_step

DONE, PAUSED, FULL, SEPARATED, SATURATED, UNCONVERGED = range(6)
INFINITE = 1e100  # a lam that leaves only the free columns, and keeps products with 0 finite


@inner
def _reset_model(blocks: Blocks, lam: float, work: Work, model: Model, scratch: Scratch) -> float:
    """Centre the model on theta. Returns the largest violation in the working set."""
    s = work.state[0]
    for i in range(s.width):
        j = model.column[i]
        model.b[i] = work.theta[j]
        model.q[i] = work.gradient[j] + lam * blocks.ridge[j] * work.theta[j]
    return worst_violation(blocks, model.members[: s.blocks], lam, model.b, model.q, scratch)


@inner
def _flat_signature(blocks: Blocks, members: Array, lam: float, theta: Array) -> int:
    """A checksum of the columns that the penalty does not hold back: only they can separate."""
    signature = 0
    for g in members:
        start, stop = blocks.start[g], blocks.start[g + 1]
        flat = blocks.kind[g] == FREE
        if not flat and blocks.shape != LASSO and start >= len(blocks.pairs):
            t, size = lam * blocks.weight[g], norm(theta[start:stop])
            flat = blocks.kind[g] != NORM or shape_at(blocks.shape, blocks.gamma, t, size)[1] == 0
        for j in range(start, stop if flat else start):
            # A free column counts even at zero, to which rounding may bring it and back.
            moves = blocks.link[j] >= 0 if blocks.kind[g] == FREE else theta[j] != 0.0
            if moves and blocks.ridge[j] == 0.0:
                signature += (j + 1) * (j + 7919)
    return signature


@kernel
def descend(
    matrix: Matrix, loss: Loss, blocks: Blocks, work: Work, model: Model, scratch: Scratch,
    point: Point, anchor: Point, lams: Array, tols: Array, thetas: Array, used: Array,
    values: Array,
) -> int:  # fmt: skip
    """Solve at lams[k:], filling `thetas` (columns by lams), `used` and the mean losses `values`.

    All progress is kept in `work`, so a call that returns PAUSED or FULL can be made again.
    """
    s, n, spent = work.state[0], len(work.eta), 0.0
    linear = loss.family == GAUSSIAN
    while spent < BUDGET:
        lam, tol = lams[s.k], tols[s.k]
        if s.screen:
            if not admit(matrix, blocks, lam, work, model):
                return FULL
            s.screen = s.crawled = False
        worst = _reset_model(blocks, lam, work, model, scratch)
        members, b = model.members[: s.blocks], model.b[: s.width]
        if s.loaded:
            predictor(matrix, loss.offset, work.z, b, work.trial)
            s.value, s.loaded = evaluate(loss, work.trial, point), False
            accept(matrix, blocks, point, work, model)
            continue

        # Under separation the gradient vanishes as well. What tells it from an optimum is that
        # exact Newton steps stay long, so a fit that could be separated has to show a short one.
        flat, unsure = s.checked, False
        if worst <= max(tol, 1e-6 * s.scale) and (separable(loss) or s.strict):
            flat = _flat_signature(blocks, members, lam, work.theta)
            unsure = flat != s.checked and (
                s.strict or (flat > 0 and spread(loss.w, work.eta, loss.offset) > 5.0)
            )
        if worst <= tol and not unsure:
            if not s.scanned or s.horizon > lam:
                following = lams[s.k + 1] if s.k + 1 < len(lams) else 0.95 * lam
                s.horizon = 0.0 if lam >= INFINITE else following
                s.highest, s.scanned = scan(matrix, blocks, members, point.gradient, work), True
                spent += n * len(work.products)
            s.screen = True
            if s.highest > lam * (1 + 1e-9):
                s.scanned = False
                continue
            remember(lam, work, model)
            for j in model.column[: s.width]:
                if work.theta[j] != 0.0:
                    thetas[j, s.k], used[j] = work.theta[j], True
            values[s.k] = s.value
            s.k += 1
            s.steps = s.drifts = 0
            if s.k == len(lams):
                return DONE
            if s.value < s.floor:
                return SATURATED
            continue

        dense = s.width - matrix.coded
        stalled = s.steps > 1 and worst > 0.7 * s.worst
        costly = s.waste > n * s.width * (dense / 6 + (25.0 if loss.family == COX else 5.0))
        direct = not unsure and prefers_columns(loss, lams, work)
        stale = not (linear or direct or s.fresh) and (unsure or stalled or costly)
        if s.renew or stale:
            prune(matrix, blocks, 0.9 * lam, work, model)
            if s.renew:  # `point` may be that of a step that was refused
                evaluate(loss, work.eta, point)
            copy(point.diagonal, anchor.diagonal)
            copy(point.risk, anchor.risk)
            copy(point.sums, anchor.sums)
            s.fresh, s.renew, s.waste = True, False, 0.0
            continue
        while s.filled < s.width and not direct:
            spent += extend_hessian(matrix, loss, anchor, blocks, work, model)
            if spent > BUDGET:
                return PAUSED
        spent += take_step(
            matrix, loss, blocks, work, model, scratch, point, lam, tol, worst, direct, unsure, flat
        )
        if s.drifts > 7:
            return SEPARATED
        if s.steps > 1000:
            return UNCONVERGED
    return PAUSED
