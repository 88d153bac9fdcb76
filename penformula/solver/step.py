"""One proximal Newton step: the model proposes it, and the true objective accepts or refuses."""

import math

from .arrays import (
    BINOMIAL,
    COX,
    GAUSSIAN,
    LASSO,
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
from .blocks import total_penalty
from .direct import sweep_columns
from .history import extrapolate
from .jit import inner
from .loss import evaluate
from .matrix import level_sums, network_product, predictor
from .newton import RHS
from .quadratic import minimize_model

LONGEST_STEP = 10.0  # in the linear predictor, from a flat start


@inner
def separable(loss: Loss) -> bool:
    return loss.family == BINOMIAL or loss.family == POISSON or loss.family == COX


@inner
def spread(w: Array, a: Array, b: Array) -> float:
    """The range of a - b over the rows in use."""
    low, high = math.inf, -math.inf
    for i in range(len(w)):
        if w[i] > 0.0:
            low, high = min(low, a[i] - b[i]), max(high, a[i] - b[i])
    return high - low


@inner
def _leaps(loss: Loss, work: Work) -> bool:
    """Does the trial step go so far that it could hide a separation?

    Newton's step for a rare flag is about 1 / the event rate. It would land where the gradient and
    the curvature have both underflowed, which passes for an optimum.
    """
    step = spread(loss.w, work.trial, work.eta) if separable(loss) else 0.0
    return step > LONGEST_STEP and step > LONGEST_STEP + spread(loss.w, work.eta, loss.offset) / 4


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
def accept(matrix: Matrix, blocks: Blocks, point: Point, work: Work, model: Model) -> None:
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


@inner
def take_step(
    matrix: Matrix, loss: Loss, blocks: Blocks, work: Work, model: Model, scratch: Scratch,
    point: Point, lam: float, tol: float, worst: float, direct: bool, unsure: bool, flat: int,
) -> float:  # fmt: skip
    """Step from theta, whose violation is `worst`. Returns the work done.

    With `unsure`, the step is Newton's, and its length tells whether the columns `flat` separate.
    """
    s, n, linear = work.state[0], len(work.eta), loss.family == GAUSSIAN
    members, b = model.members[: s.blocks], model.b[: s.width]
    for i in range(0 if direct else s.width):
        j = model.column[i]
        damping = s.damping * blocks.size[j] ** 2
        model.hessian[i, i] = model.diagonal[i] + lam * blocks.ridge[j] + damping
    penalty = -total_penalty(blocks, members, lam, b, scratch)
    if s.steps == 0 and blocks.shape == LASSO and s.earlier > s.previous > lam:
        extrapolate(blocks, lam, not direct, work, model)
    if direct:
        predictor(matrix, loss.offset, work.z, b, work.trial)
        evaluate(loss, work.trial, point)
        cost = sweep_columns(blocks, lam, 2 * tol, point, work, model, scratch)
    else:
        # Where a sweep costs as much as a gradient, solving an inexact model exactly is a waste.
        slack = 0.0 if linear else min(0.2 * (s.width / n) ** 2, 0.1) / (1 if s.steps else 10)
        aim = max(0.5 * tol, slack * worst)
        newton = unsure or s.crawled
        cost, s.crawled = minimize_model(blocks, members, s.width, lam, aim, newton, model, scratch)
    cost += n * (2.0 * (s.width - matrix.coded) + 80.0)
    penalty += total_penalty(blocks, members, lam, b, scratch)
    predicted, exact = _predicted_changes(blocks, lam, work, model)
    s.waste += math.inf if direct else cost if s.steps > 1 else 0.0
    s.steps += 1
    s.worst = worst

    if linear and s.width == len(work.theta) and not (s.strict or direct):
        # The model is the loss itself, and no residual is needed for a scan.
        s.value += predicted - exact
        for i in range(s.width):
            j = model.column[i]
            work.theta[j], work.gradient[j] = b[i], model.q[i] - lam * blocks.ridge[j] * b[i]
        s.scanned = False
        return cost
    predictor(matrix, loss.offset, work.z, b, work.trial)
    value = evaluate(loss, work.trial, point)
    promised = 0.0 if direct else 0.01 * min(predicted + penalty, 0.0)
    rounding = 1e-11 * (abs(s.value) + abs(loss.constant) + blocks.curvature)
    descends = value - s.value + exact + penalty <= promised + rounding
    if linear or (descends and not _leaps(loss, work)):
        if unsure and separable(loss) and spread(loss.w, work.trial, work.eta) > 0.1:
            s.drifts += 1
            for j in range(len(work.drift)):
                at = work.position[j]
                work.drift[j] = b[at] - work.theta[j] if at >= 0 else 0.0
        elif unsure and s.damping == 0.0:
            s.checked = flat
        s.value = value
        s.damping = s.damping / 8 if s.damping > 1e-12 * blocks.curvature else 0.0
        accept(matrix, blocks, point, work, model)
    elif direct:
        s.direct, s.renew = False, True
    elif s.fresh:
        s.damping = max(8 * s.damping, 0.01 * worst / s.scale * blocks.curvature, 1e-300)
    else:
        s.renew = True
    return cost
