"""The solver's main loop: proximal Newton on a working set, from each lam to the next.

A lam is solved when the working blocks meet their optimality conditions on the true gradient, and
no block outside the working set would enter. The Hessian affects only the direction of the steps,
so an old Hessian is kept until the extra steps have cost as much as a new Hessian would.
"""

import math

from ..arrays import Floats, Indices, Record
from . import costs
from .blocks.kinds import worst_violation
from .cholesky import Routine
from .columnwise import is_wide
from .compiling import inlined, inner, kernel
from .divergence import (
    MOST_DRIFTS,
    SMALL_GRADIENT,
    SUSPECT_RANGE,
    range_of_difference,
    unrestrained_signature,
)
from .hessian import extend_hessian, move_anchor, restart
from .history import remember, start_columns
from .losses.evaluate import evaluate
from .matrix import read_columns
from .mixed import extend_mixed_hessian
from .products import linear_predictor
from .quadratic import centre_model
from .screening import scan
from .sparse_hessian import extend_sparse_hessian
from .state import Objective, PathRequest, State
from .step import Plan, accept, take_step
from .working import admit, prune

# The reasons why `descend` returns:
# - DONE: every lam is solved.
# - PAUSED: the budget of work is spent.
# - FULL: the working set needs a capacity of `working.size.wanted` columns.
# - SEPARATED: some coefficients diverge.
# - SATURATED: the mean loss has fallen below `progress.floor`.
# - UNCONVERGED: one lam has taken too many steps.
DONE, PAUSED, FULL, SEPARATED, SATURATED, UNCONVERGED = range(6)
INFINITE = 1e100  # a lam that leaves only the free columns, yet is finite so that 0 * lam is 0

_MOST_STEPS = 1000  # the limit on steps at one lam
_MOST_COLUMNWISE_STEPS = 8  # after this many steps at one lam, the Hessian is formed
_STALLED = 0.7  # a step that leaves more than this share of the violation had a poor Hessian
_LIKELY_NEXT = 0.95  # after a request for a single lam, the next is expected at this multiple
_PRUNING_BAR = 0.9  # a zero block stays in the working set if its entry value exceeds this * lam


@inner
def _store(request: PathRequest, columns: Indices, theta: Floats, loss: float) -> None:
    """Append the solution theta to `request`. Only the working `columns` can be non-zero."""
    progress = request.progress
    for j in columns:
        if theta[j] != 0.0:
            request.thetas[j, progress.solved] = theta[j]
            request.used[j] = True
    request.losses[progress.solved] = loss
    progress.solved += 1


@inlined
def _horizon(lams: Floats, k: int) -> float:
    """Return the lam expected after lams[k], down to which a scan needs exact entry values."""
    if lams[k] >= INFINITE:
        return 0.0
    if k + 1 < len(lams):
        return lams[k + 1]
    if k > 0:  # a path that is computed in stages continues with the same ratio
        return (1 - 1e-9) * lams[k] * lams[k] / lams[k - 1]
    return _LIKELY_NEXT * lams[k]


@inlined
def _hessian_cost(
    diagonal: bool, rows: int, width: int, coded: int, variables: int, density: float
) -> float:
    """Estimate the work of forming the whole Hessian on `width` working columns.

    `diagonal` is `Loss.diagonal`, and `coded`, `variables` and `density` describe the Matrix.
    """
    if density < 1.0 and diagonal and coded == 0:
        return costs.SPARSE_CELL * width * (width + rows * density * variables * density)
    per_cell = costs.DIAGONAL_CURVATURE if diagonal else costs.NONDIAGONAL_CURVATURE
    if density < 1.0:
        return rows * width * (per_cell + width * density)
    return rows * width * (per_cell + (width - coded) / costs.WHOLE_HESSIAN_SPEEDUP)


@inlined
def _is_stale(status: Record, control: Record, violation: float, cost: float) -> bool:
    """Return whether progress has stalled, or the old Hessian has wasted more than `cost`."""
    stalled = control.steps > 1 and violation > _STALLED * control.violation
    return stalled or status.waste > cost


@kernel
def descend(objective: Objective, state: State, request: PathRequest, dpotrf: Routine) -> int:
    """Solve at the remaining lams of `request`, and return the reason for stopping.

    The solutions are written into `request`. Calling again resumes the path after PAUSED, and
    after FULL once the state has been enlarged.
    """
    matrix, loss, penalty = objective
    control, working, iterate, derivatives, screening, hessian, model = state[:7]
    history = state.history
    divergence = state.divergence.status
    progress = request.progress
    lams = request.lams
    codes = matrix.codes
    coded = matrix.coded
    depth = len(working.unmixed)
    rows = len(loss.y)
    spent = 0.0
    while spent < progress.budget:
        lam = lams[progress.solved]
        tolerance = request.tolerances[progress.solved]

        # 1. Admit the blocks that violate their conditions.
        if screening.status.waiting:
            before = working.size.width
            least = max(lam, screening.status.horizon)  # lower entry values may be only bounds
            fits = admit(penalty.blocks, screening.entry, least, screening.status.highest, working)
            start_columns(history, working.column[before : working.size.width])
            before = max(before, coded)
            entered = working.column[before : working.size.width]
            read_columns(matrix, entered, working.z[(before - coded) // depth :])
            if not fits:
                return FULL
            screening.status.waiting = False
            control.needs_newton = False
            if working.size.width > before:  # the new blocks' violations are no sign of a stall
                control.violation = math.inf

        width = working.size.width
        members = working.members[: working.size.blocks]
        columns = working.column[:width]
        centre_model(penalty.columns, columns, lam, iterate.theta, iterate.gradient, model)
        if iterate.status.unevaluated:
            linear_predictor(matrix, working, loss.offset, model.b, iterate.trial)
            iterate.status.loss = evaluate(loss, iterate.trial, derivatives)
            accept(matrix, penalty, working, derivatives.gradient, model, iterate)
            iterate.status.unevaluated = False
            screening.status.current = False
            hessian.status.fresh = False
            continue

        # 2. See whether theta is optimal, and not merely diverging.
        violation = worst_violation(penalty, members, lam, model.b, model.q, state.scratch)
        signature = divergence.checked
        probing = False
        small = violation <= max(tolerance, SMALL_GRADIENT * control.scale)
        if small and (loss.separable or progress.strict):
            signature = unrestrained_signature(penalty, members, lam, iterate.theta)
            if signature != divergence.checked:
                probing = progress.strict or (
                    signature > 0
                    and range_of_difference(loss.weights, iterate.eta, loss.offset) > SUSPECT_RANGE
                )

        # 3. If theta is optimal and no block outside would enter, go on to the next lam.
        if violation <= tolerance and not probing:
            if not screening.status.current or screening.status.horizon > lam:
                screening.status.horizon = _horizon(lams, progress.solved)
                scan(matrix, penalty, working, derivatives.gradient, iterate, screening)
                spent += matrix.x.size + len(matrix.nonzeros.value)
            screening.status.waiting = True
            if screening.status.highest > lam * (1 + 1e-9):
                screening.status.current = False
                continue
            remember(history, columns, lam, iterate.theta, iterate.gradient)
            _store(request, columns, iterate.theta, iterate.status.loss)
            control.steps = 0
            divergence.drifts = 0
            if progress.solved == len(lams):
                return DONE
            if iterate.status.loss < progress.floor:
                return SATURATED
            continue

        # 4. Decide whether to do without the Hessian, or to renew it.
        columnwise = (
            control.columnwise
            and is_wide(working.size, rows)
            and (len(lams) > 1 or history.lams.previous > lams[0])  # a path, not a single fit
            and control.steps < _MOST_COLUMNWISE_STEPS
            and not (probing or hessian.status.invalid)
        )
        if columnwise and loss.quadratic:  # a constant Hessian would serve all the remaining lams
            missing = min(len(iterate.theta) - hessian.status.filled, width)
            columnwise = costs.GAUSSIAN_ROWS_PER_LAM * (len(lams) - progress.solved) < missing
        stale = False
        if not (loss.quadratic or columnwise or hessian.status.fresh):
            cost = _hessian_cost(loss.diagonal, rows, width, coded, len(matrix.x), matrix.density)
            stale = probing or _is_stale(hessian.status, control, violation, cost)
        if stale or hessian.status.invalid:
            prune(
                penalty.blocks, screening.entry, _PRUNING_BAR * lam, iterate.theta, coded, working
            )
            if hessian.status.invalid:  # the derivatives may be those of a step that was refused
                evaluate(loss, iterate.eta, derivatives)
            move_anchor(derivatives, hessian.anchor)
            restart(hessian.status)
            continue
        while hessian.status.filled < width and not columnwise:
            if len(matrix.mixing):
                spent += extend_mixed_hessian(matrix, loss, penalty, working, hessian)
            elif matrix.density < 1.0 and hessian.status.filled >= coded:
                spent += extend_sparse_hessian(matrix, loss, penalty, working, hessian)
            else:
                spent += extend_hessian(codes, coded, loss, penalty, working, hessian)
            if spent > progress.budget:
                return PAUSED

        # 5. Take a step.
        plan = Plan(lam, tolerance, violation, progress.strict, columnwise, probing, signature)
        spent += take_step(objective, state, plan, dpotrf)
        if divergence.drifts > MOST_DRIFTS:
            return SEPARATED
        if control.steps > _MOST_STEPS:
            return UNCONVERGED
    return PAUSED
