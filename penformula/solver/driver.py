"""The path driver: proximal Newton on a working set, from each lam to the next.

A lam is done when the working blocks meet their optimality conditions on the true gradient and
no block outside would enter. The Hessian only steers, so it is kept until the extra steps that
it causes have cost as much as a new one.
"""

import math

from .arrays import (
    BINOMIAL,
    COX,
    FREE,
    GAUSSIAN,
    LASSO,
    NORM,
    POISSON,
    Array,
    Blocks,
    Loss,
    Matrix,
    Model,
    Point,
    Scratch,
    Work,
)
from .blas import copy, multiply
from .blocks import total_penalty, worst_violation
from .direct import NARROWEST, sweep_columns
from .history import extrapolate, remember
from .jit import inner, kernel
from .loss import evaluate
from .matrix import extend_hessian, level_sums, network_product, predictor
from .newton import RHS
from .quadratic import BUDGET, minimize_model
from .screening import admit, prune, scan
from .shapes import norm, shape_at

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
            if theta[j] != 0.0 and blocks.ridge[j] == 0.0:
                signature += (j + 1) * (j + 7919)
    return signature


@inner
def _spread(w: Array, a: Array, b: Array) -> float:
    """The range of a - b over the rows in use."""
    low, high = math.inf, -math.inf
    for i in range(len(w)):
        if w[i] > 0.0:
            low, high = min(low, a[i] - b[i]), max(high, a[i] - b[i])
    return high - low


@inner
def _predicted_changes(blocks: Blocks, lam: float, work: Work, model: Model) -> tuple[float, float]:
    """From theta to b: the change in the whole quadratic model, and in its ridge and network."""
    whole = exact = 0.0
    for i in range(work.state[0].width):
        j = model.column[i]
        step, ridge = model.b[i] - work.theta[j], lam * blocks.ridge[j]
        whole += step * (work.gradient[j] + ridge * work.theta[j] + model.q[i]) / 2
        exact += step * ridge * (work.theta[j] + model.b[i]) / 2
        for entry in range(blocks.net_pointer[j], blocks.net_pointer[j + 1]):
            other = blocks.net_index[entry]
            new = model.b[work.position[other]] if work.position[other] >= 0 else 0.0
            exact += step * blocks.net_value[entry] * (work.theta[other] + new) / 2
    return whole, exact


@inner
def _accept(matrix: Matrix, blocks: Blocks, point: Point, work: Work, model: Model) -> None:
    """Move theta to b, whose linear predictor and residual are at hand."""
    s, products = work.state[0], model.vectors[RHS]
    copy(work.trial, work.eta)
    level_sums(matrix, point.gradient, products)
    multiply(work.z, s.width - matrix.coded, point.gradient, products[matrix.coded :], False)
    for i in range(s.width):
        work.theta[model.column[i]] = model.b[i]
    for i in range(s.width):
        j = model.column[i]
        work.gradient[j] = products[i] + network_product(blocks, work.theta, j)
    s.scanned = s.fresh = False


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
    separable = loss.family == BINOMIAL or loss.family == POISSON or loss.family == COX
    while spent < BUDGET:
        lam, tol = lams[s.k], tols[s.k]
        if s.screen:
            if not admit(matrix, blocks, lam, work, model):
                return FULL
            s.screen = False
        worst = _reset_model(blocks, lam, work, model, scratch)
        members, b = model.members[: s.blocks], model.b[: s.width]
        if s.loaded:
            predictor(matrix, loss.offset, work.z, b, work.trial)
            s.value, s.loaded = evaluate(loss, work.trial, point), False
            _accept(matrix, blocks, point, work, model)
            continue

        # Under separation the gradient vanishes as well. What tells it from an optimum is that
        # exact Newton steps stay long, so a fit that could be separated has to show a short one.
        flat, unsure = s.checked, False
        if worst <= max(tol, 1e-6 * s.scale) and (separable or s.strict):
            flat = _flat_signature(blocks, members, lam, work.theta)
            unsure = flat != s.checked and (
                s.strict or (flat > 0 and _spread(loss.w, work.eta, loss.offset) > 5.0)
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
        direct = s.direct and s.width >= max(NARROWEST, n / 5) and s.steps < 8 and not unsure
        direct = direct and s.earlier > s.previous > lam and not s.renew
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

        for i in range(0 if direct else s.width):
            j = model.column[i]
            damping = s.damping * blocks.size[j] ** 2
            model.hessian[i, i] = model.diagonal[i] + lam * blocks.ridge[j] + damping
        penalty = -total_penalty(blocks, members, lam, b, scratch)
        if s.steps == 0 and blocks.shape == LASSO and s.earlier > s.previous > lam:
            extrapolate(blocks, lam, not direct, work, model)
        # Where a sweep costs as much as a gradient, solving an inexact model exactly is a waste.
        slack = 0.0 if linear else min(0.2 * (s.width / n) ** 2, 0.1) / (1 if s.steps else 10)
        aim = max(0.5 * tol, slack * worst)
        if direct:
            predictor(matrix, loss.offset, work.z, b, work.trial)
            evaluate(loss, work.trial, point)
            cost = sweep_columns(blocks, lam, 2 * tol, point, work, model, scratch)
        else:
            cost = minimize_model(blocks, members, s.width, lam, aim, unsure, model, scratch)
        cost += n * (2.0 * dense + 80.0)
        penalty += total_penalty(blocks, members, lam, b, scratch)
        predicted, exact = _predicted_changes(blocks, lam, work, model)
        predicted = -penalty if direct else predicted  # there is no model to hold the step to
        spent += cost
        s.waste += math.inf if direct else cost if s.steps > 1 else 0.0
        s.steps += 1
        s.worst = worst
        if s.steps > 1000:
            return UNCONVERGED

        if linear and s.width == len(work.theta) and not s.strict:
            # The model is the loss itself, and no residual is needed for a scan.
            s.value += predicted - exact
            for i in range(s.width):
                j = model.column[i]
                work.theta[j], work.gradient[j] = b[i], model.q[i] - lam * blocks.ridge[j] * b[i]
            s.scanned = False
            continue
        predictor(matrix, loss.offset, work.z, b, work.trial)
        value = evaluate(loss, work.trial, point)
        rounding = 1e-11 * (abs(s.value) + abs(loss.constant) + blocks.curvature)
        if (
            linear
            or value - s.value + exact + penalty <= 0.01 * min(predicted + penalty, 0.0) + rounding
        ):
            if unsure and separable and _spread(loss.w, work.trial, work.eta) > 0.1:
                s.drifts += 1
            elif unsure and s.damping == 0.0:
                s.checked = flat
            if s.drifts > 7:
                return SEPARATED
            s.value = value
            s.damping = s.damping / 8 if s.damping > 1e-12 * blocks.curvature else 0.0
            _accept(matrix, blocks, point, work, model)
        elif direct:
            s.direct, s.renew = False, True
        elif s.fresh:
            s.damping = max(8 * s.damping, 0.01 * worst / s.scale * blocks.curvature, 1e-300)
        else:
            s.renew = True
    return PAUSED
