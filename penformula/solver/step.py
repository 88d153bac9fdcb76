"""One proximal Newton step: minimize the model, then test the proposal on the true objective.

Unless the loss is quadratic, a proposal must pass Armijo's test of sufficient decrease (a
columnwise proposal only has to avoid an increase). There is no line search: a refused step is tried
again with a new Hessian or, if the Hessian was already new, with more damping.
"""

import math
from typing import NamedTuple

from ..arrays import Floats, Indices
from . import costs
from .blocks.data import LASSO, Penalty
from .blocks.kinds import total_penalty
from .cholesky import Routine
from .columnwise import sweep_columns
from .compiling import inlined, inner
from .descent import minimize_model
from .divergence import LONG_STEP, is_leap, range_of_difference, record_drift
from .history import extrapolate, extrapolate_gradient
from .iterate import Iterate, quadratic_gradient
from .losses.evaluate import evaluate
from .matrix import Matrix, copy
from .products import linear_predictor, working_products
from .quadratic import Quadratic
from .state import Objective, State
from .working import OUTSIDE, WorkingSet

_SUFFICIENT_DECREASE = 0.01  # the share of the predicted decrease that a step has to achieve
_ROUNDING = 1e-11  # a relative rise in the objective that is put down to rounding error
_DAMPING_FACTOR = 8.0  # damping rises by this factor on a refusal, and falls by it on a success


class Plan(NamedTuple):
    """The driver's instructions for one step."""

    lam: float
    tolerance: float  # the largest violation that a solution may have
    violation: float  # the worst violation at theta, before the step
    strict: bool  # compute the new gradient from the rows, even if the Hessian gives it exactly
    columnwise: bool  # minimize the model without a Hessian (columnwise.py)
    probing: bool  # take a Newton step, whose length tells whether some coefficients diverge
    signature: int  # the checksum of the columns that could diverge (divergence.py)


@inner
def accept(
    matrix: Matrix,
    penalty: Penalty,
    working: WorkingSet,
    residual: Floats,
    model: Quadratic,
    iterate: Iterate,
) -> None:
    """Move `iterate` to the coefficients `model.b`, and update the working columns' gradients.

    `iterate.trial` and `residual` must already be those of `model.b`. `model.q` is overwritten.
    """
    _, theta, gradient, eta, trial = iterate
    columns, entries = penalty[1:3]
    width = working.size.width
    column = working.column
    products = model.q  # the model is centred anew before it is used again
    copy(trial, eta)
    working_products(matrix, working, residual, products)
    for i in range(width):
        theta[column[i]] = model.b[i]
        gradient[column[i]] = products[i]
    if len(entries):
        for j in column[:width]:
            gradient[j] += quadratic_gradient(columns[j], entries, theta)


@inner
def _predicted_changes(
    penalty: Penalty, lam: float, working: WorkingSet, iterate: Iterate, model: Quadratic
) -> tuple[float, float]:
    """Return the changes from theta to b in the model, and in its ridge and quadratic terms.

    The first change includes the second, and neither includes the block penalties. The first is
    step'(gradient at theta + gradient at b) / 2, which is exact for a quadratic.
    """
    b, q, _ = model
    theta, gradient = iterate[1:3]
    columns, entries = penalty[1:3]
    whole = quadratic = 0.0
    for i in range(working.size.width):
        j = working.column[i]
        step = b[i] - theta[j]
        ridge = lam * columns[j].ridge
        whole += step * (gradient[j] + ridge * theta[j] + q[i]) / 2
        quadratic += step * ridge * (theta[j] + b[i]) / 2
        for k in range(columns[j].first_entry, columns[j].stop_entry):
            other = entries[k].column
            position = working.position[other]
            new = 0.0 if position == OUTSIDE else b[position]
            quadratic += step * entries[k].value * (theta[other] + new) / 2
    return whole, quadratic


@inlined
def _model_tolerance(plan: Plan, width: int, rows: int, steps: int) -> float:
    """Return the tolerance to which the model is minimized, as in an inexact Newton method.

    The tolerance is looser for a wide working set. There a sweep costs as much as a true gradient,
    so that minimizing an approximate model exactly would be a waste.
    """
    slack = min(0.2 * (width / rows) ** 2, 0.1)
    if steps == 0:  # the first step is often the only one needed
        slack /= 10
    return max(0.5 * plan.tolerance, slack * plan.violation)


@inlined
def _propose(objective: Objective, state: State, plan: Plan, dpotrf: Routine) -> float:
    """Minimize the model plus the penalty, leave the proposal in `model.b`, and return the work.

    On a lasso path, the first step at each lam starts from an extrapolation of the last solutions.
    """
    matrix, loss, penalty = objective
    control, working, iterate, derivatives, _, hessian, model, equations, scratch, history, _ = (
        state
    )
    width = working.size.width
    members = working.members[: working.size.blocks]
    columns = working.column[:width]
    lam = plan.lam
    lams = history.lams
    on_a_path = control.steps == 0 and penalty.shape == LASSO and lams.earlier > lams.previous > lam
    if on_a_path:
        extrapolate(history, columns, lam, model.b)

    if plan.columnwise:
        z = working.z[:width]
        linear_predictor(matrix, working, loss.offset, model.b, iterate.trial)
        evaluate(loss, iterate.trial, derivatives)
        gradient, diagonal = derivatives[:2]
        tolerance = 2 * plan.tolerance
        cost, slow = sweep_columns(
            penalty, members, z, lam, tolerance, gradient, diagonal, iterate.trial, model, scratch
        )
        if slow:
            control.columnwise = False
        return cost

    curvature = hessian.matrix
    for i in range(width):
        column = penalty.columns[columns[i]]
        curvature[i, i] = hessian.diagonal[i] + lam * column.ridge + control.damping * column.rms**2
    if on_a_path:
        extrapolate_gradient(
            history, penalty.columns, columns, lam, iterate.theta, curvature, model
        )
    tolerance = 0.5 * plan.tolerance
    if not loss.quadratic:
        tolerance = _model_tolerance(plan, width, len(loss.y), control.steps)
    newton = plan.probing or control.needs_newton
    cost, took_newton = minimize_model(
        penalty,
        members,
        width,
        lam,
        tolerance,
        newton,
        curvature,
        model,
        equations,
        scratch,
        dpotrf,
    )
    control.needs_newton = took_newton
    return cost


@inlined
def _accept_exact_model(
    penalty: Penalty, columns: Indices, lam: float, model: Quadratic, iterate: Iterate
) -> None:
    """Move `iterate` to `model.b`, taking the gradient from the model instead of the rows.

    This is valid if the loss is quadratic and every block is in the working set, so that no scan
    needs a residual. `iterate.eta` is not updated.
    """
    for i in range(len(columns)):
        j = columns[i]
        iterate.theta[j] = model.b[i]
        iterate.gradient[j] = model.q[i] - lam * penalty.columns[j].ridge * model.b[i]


@inlined
def take_step(objective: Objective, state: State, plan: Plan, dpotrf: Routine) -> float:
    """Propose a step from theta, accept or refuse it, and return the work done.

    After a refusal theta is unchanged, and the state is set so that the next try uses a new Hessian
    or more damping. An accepted probing step also updates `state.divergence`.
    """
    matrix, loss, penalty = objective
    control, working, iterate, derivatives, screening, hessian, model, _, scratch, _, divergence = (
        state
    )
    lam = plan.lam
    members = working.members[: working.size.blocks]
    columns = working.column[: working.size.width]
    b = model.b[: len(columns)]

    penalty_change = -total_penalty(penalty, members, lam, b, scratch.reals)
    cost = _propose(objective, state, plan, dpotrf)
    cost += len(loss.y) * (
        2.0 * (len(columns) - matrix.coded) * matrix.density + costs.LOSS_EVALUATION
    )
    penalty_change += total_penalty(penalty, members, lam, b, scratch.reals)
    predicted, quadratic_change = _predicted_changes(penalty, lam, working, iterate, model)
    if plan.columnwise:
        hessian.status.waste = math.inf
    elif control.steps > 1:
        hessian.status.waste += cost
    control.steps += 1
    control.violation = plan.violation

    exact = loss.quadratic and not plan.columnwise and not plan.strict
    if exact and len(columns) == len(iterate.theta):
        iterate.status.loss += predicted - quadratic_change
        _accept_exact_model(penalty, columns, lam, model, iterate)
        screening.status.current = False
        return cost

    linear_predictor(matrix, working, loss.offset, model.b, iterate.trial)
    new_loss = evaluate(loss, iterate.trial, derivatives)
    old_loss = iterate.status.loss
    allowed = _ROUNDING * (abs(old_loss) + abs(loss.constant) + penalty.curvature)
    if not plan.columnwise:
        allowed += _SUFFICIENT_DECREASE * min(predicted + penalty_change, 0.0)
    good = loss.quadratic or new_loss - old_loss + quadratic_change + penalty_change <= allowed
    if good and loss.separable:
        good = not is_leap(loss.weights, loss.offset, iterate.eta, iterate.trial)

    if good:
        if plan.probing:
            length = range_of_difference(loss.weights, iterate.trial, iterate.eta)
            if loss.separable and length > LONG_STEP:
                record_drift(divergence, columns, iterate.theta, b)
            elif control.damping == 0.0:
                divergence.status.checked = plan.signature
        negligible = control.damping <= 1e-12 * penalty.curvature
        control.damping = 0.0 if negligible else control.damping / _DAMPING_FACTOR
        iterate.status.loss = new_loss
        accept(matrix, penalty, working, derivatives.gradient, model, iterate)
        screening.status.current = False
        hessian.status.fresh = False
    elif plan.columnwise:
        control.columnwise = False
        hessian.status.invalid = True
    elif hessian.status.fresh:
        least = max(0.01 * plan.violation / control.scale * penalty.curvature, 1e-300)
        control.damping = max(_DAMPING_FACTOR * control.damping, least)
    else:
        hessian.status.invalid = True
    return cost
