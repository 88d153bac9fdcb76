"""The path driver: proximal Newton on a working set, from each lam to the next.

A lam is done when the working blocks meet their optimality conditions on the true gradient and
no block outside would enter. The Hessian only steers, so it is kept until the extra steps that
it causes have cost as much as a new one.
"""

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
from .quadratic import centre_model
from .screening import scan
from .state import Objective, PathRequest, State
from .step import Plan, accept, take_step
from .working import admit, linear_predictor, prune

DONE, PAUSED, FULL, SPARSE_ROWS, SEPARATED, SATURATED, UNCONVERGED = range(7)
INFINITE = 1e100  # a lam that leaves only the free columns, and keeps products with 0 finite

_MOST_STEPS = 1000  # at one lam
_MOST_COLUMNWISE_STEPS = 8
_STALLED = 0.7  # a step that leaves more of the violation than this had a poor Hessian
_LIKELY_NEXT = 0.95  # times a lam that is asked for alone: where the path is expected to go on
_PRUNING_BAR = 0.9  # times lam: a zero block whose entry value is above it may soon be back


@inner
def _store(request: PathRequest, columns: Indices, theta: Floats, loss: float) -> None:
    progress = request.progress
    for j in columns:
        if theta[j] != 0.0:
            request.thetas[j, progress.solved] = theta[j]
            request.used[j] = True
    request.losses[progress.solved] = loss
    progress.solved += 1


@inlined
def _horizon(lams: Floats, k: int) -> float:
    """The smallest lam for which the next scan has to serve."""
    if lams[k] >= INFINITE:
        return 0.0
    if k + 1 < len(lams):
        return lams[k + 1]
    if k > 0:  # a path that is walked in stages goes on at the same pace
        return (1 - 1e-9) * lams[k] * lams[k] / lams[k - 1]
    return _LIKELY_NEXT * lams[k]


@inlined
def _hessian_cost(
    diagonal: bool, rows: int, width: int, coded: int, variables: int, density: float
) -> float:
    if density < 1.0 and diagonal and coded == 0:
        return costs.SPARSE_CELL * width * (width + rows * density * variables * density)
    per_cell = costs.DIAGONAL_CURVATURE if diagonal else costs.NONDIAGONAL_CURVATURE
    if density < 1.0:
        return rows * width * (per_cell + width * density)
    return rows * width * (per_cell + (width - coded) / costs.WHOLE_HESSIAN_SPEEDUP)


@inlined
def _is_stale(status: Record, control: Record, violation: float, cost: float) -> bool:
    """Would a new Hessian, at this cost, pay?"""
    stalled = control.steps > 1 and violation > _STALLED * control.violation
    return stalled or status.waste > cost


@kernel
def descend(objective: Objective, state: State, request: PathRequest, dpotrf: Routine) -> int:
    """Solve at the lams that are left. A call that returns PAUSED can be made again.

    So can one that returns FULL, once there is room; or SPARSE_ROWS, once the Hessian has them.
    """
    matrix, loss, penalty = objective
    control, working, iterate, derivatives, screening, hessian, model = state[:7]
    history = state.history
    divergence = state.divergence.status
    progress = request.progress
    lams = request.lams
    codes = matrix.codes
    coded = matrix.coded
    rows = len(loss.y)
    spent = 0.0
    while spent < progress.budget:
        lam = lams[progress.solved]
        tolerance = request.tolerances[progress.solved]

        # 1. Admit the blocks that violate their conditions.
        if screening.status.waiting:
            before = working.size.width
            least = max(lam, screening.status.horizon)  # below the horizon, gradients are unknown
            fits = admit(penalty.blocks, screening.entry, least, screening.status.highest, working)
            start_columns(history, working.column[before : working.size.width])
            before = max(before, coded)
            entered = working.column[before : working.size.width]
            read_columns(matrix, entered, working.z[before - coded :])
            if not fits:
                return FULL
            screening.status.waiting = False
            control.needs_newton = False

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

        # 2. See whether theta is optimal, and not merely on its way to infinity.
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

        # 3. If it is, and no block outside would enter, go on to the next lam.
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
            and (len(lams) > 1 or history.lams.previous > lams[0])  # this is a path
            and control.steps < _MOST_COLUMNWISE_STEPS
            and not (probing or hessian.status.invalid)
        )
        if columnwise and loss.quadratic:  # whose Hessian would serve every lam that is left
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
            if matrix.density < 1.0 and hessian.status.filled >= coded:
                return SPARSE_ROWS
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
