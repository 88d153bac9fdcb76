"""An active-set Newton step on the penalized model, for when block descent is slow.

The penalty is smooth while the current pattern of zeros and ties holds, so one linear solve does
the work of the many sweeps that correlated columns would need. The step's *unknowns* are the
parameters that are free to move: tied positions share an unknown, and zeros have none.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Indices
from . import cholesky
from .blocks.data import FREE, HELD, NORM, Penalty
from .blocks.kinds import (
    add_block_derivatives,
    block_leaders,
    is_single,
    moves_freely,
    stop_at_kinks,
    total_penalty,
)
from .blocks.norm import norm_between, shape_at
from .cholesky import Routine
from .compiling import inlined, inner, kernel, summing
from .matrix import copy
from .quadratic import Quadratic

# The rows of Equations.vectors. The first four go by unknown: the right-hand side, one solve's
# solution, the coefficients of single-column blocks, and the whole step. The last three go by
# position: the step, a trial point, and the change in the model's gradient at the trial point.
RHS, SOLUTION, SINGLE, TOTAL, DIRECTION, TRIAL, CHANGE = range(7)

_MOST_PINS = 63  # the most coefficients that one Newton step may pin at zero
_PIN_STIFFNESS = 1e8  # a pin adds the square of this, times the null curvature, to the diagonal
_FACTORIZATIONS = 4  # attempts at a Cholesky factor, each with more jitter on the diagonal
_LINE_SEARCHES = 6  # the most step lengths that are tried


class Equations(NamedTuple):
    """The scratch arrays in which Newton's equations, system step = rhs, are built and solved."""

    slot: Indices  # for each position, the index of its unknown, or HELD
    moving: Indices  # a list of the positions that have an unknown
    system: Floats  # the matrix of the equations and then its Cholesky factor, flat and row-major
    vectors: Floats  # the rows RHS to CHANGE
    lapack: Indices  # the scalar arguments of LAPACK's dpotrf


def new_equations(capacity: int) -> Equations:
    return Equations(
        slot=np.zeros(capacity, np.int64),
        moving=np.zeros(capacity, np.int64),
        system=np.empty(capacity * capacity),
        vectors=np.zeros((7, capacity)),
        lapack=cholesky.new_arguments(),
    )


@kernel
def number_unknowns(penalty: Penalty, members: Indices, b: Floats, slot: Indices) -> int:
    """Fill `slot` with each position's unknown at b, or HELD, and return the number of unknowns."""
    blocks, columns = penalty[:2]
    at = count = 0
    for g in members:
        block = blocks[g]
        stop = at + block.stop - block.start
        if is_single(block):
            slot[at] = 0 if b[at] != 0.0 else HELD
        elif block.kind == NORM:
            moves = norm_between(b, at, stop) > 0.0
            for i in range(at, stop):
                slot[i] = i - at if moves else HELD
        elif moves_freely(block, columns[block.start]):
            slot[at] = 0
        else:
            block_leaders(penalty, block, b[at:stop], slot[at:stop])
        for i in range(at, stop):
            if slot[i] == i - at:
                slot[i] = count
                count += 1
            elif slot[i] != HELD:
                slot[i] = slot[at + slot[i]]
        at = stop
    return count


@kernel
def add_penalty(
    penalty: Penalty,
    members: Indices,
    lam: float,
    concavity: float,
    b: Floats,
    slot: Indices,
    system: Floats,
    rhs: Floats,
    reals: Floats,
) -> None:
    """Add the block penalties' Hessian at b to `system`, and subtract their gradient from `rhs`.

    `concavity` multiplies the second derivatives of MCP and SCAD: 1 keeps them, and 0 drops them.
    `reals` is `Scratch.reals`.
    """
    blocks = penalty.blocks
    at = 0
    for g in members:
        block = blocks[g]
        stop = at + block.stop - block.start
        adds_nothing = block.kind == FREE or (block.kind == NORM and slot[at] == HELD)
        if not (adds_nothing or is_single(block)):
            own = b[at:stop]
            add_block_derivatives(
                penalty, block, lam, concavity, own, slot[at:], system, rhs, reals
            )
        elif not adds_nothing:
            threshold = lam * block.weight
            _, slope, curvature = shape_at(penalty.shape, penalty.gamma, threshold, abs(b[at]))
            rhs[slot[at]] -= math.copysign(slope, b[at])
            system[slot[at] * (len(rhs) + 1)] += concavity * curvature
        at = stop


@inner
def _add_model(
    hessian: Floats, q: Floats, slot: Indices, moving: Indices, system: Floats, rhs: Floats
) -> None:
    """Set `system` to the model's Hessian in the unknowns, and `rhs` to minus its gradient.

    Tied positions are summed. Without ties, only the upper triangle is written.
    """
    count = len(rhs)
    tied = len(moving) > count
    if tied:
        for k in range(count * count):
            system[k] = 0.0
    for k in range(count):
        rhs[k] = 0.0
    for i in moving:
        rhs[slot[i]] -= q[i]
        row = system[slot[i] * count :]
        source = hessian[i]
        if tied:
            for j in moving:
                row[slot[j]] += source[j]
        else:
            for k in range(slot[i], count):
                row[k] = source[moving[k]]


@inner
def _solve_with_pins(factor: Floats, count: int, curvature: float, vectors: Floats) -> None:
    """Write the Newton step into row TOTAL, bending it wherever a single column reaches zero.

    Such a column is pinned at zero by a huge addition to its diagonal element. That is a rank-one
    update of the Cholesky `factor`, so the step continues without a new factorization. Row SINGLE
    holds the coefficients of single-column blocks, 0 for other unknowns, and NaN once pinned. Row
    TOTAL must start at zero, and `count` is the number of unknowns.
    """
    rhs = vectors[RHS, :count]
    step = vectors[SOLUTION, :count]
    single = vectors[SINGLE, :count]
    total = vectors[TOTAL, :count]
    for pins in range(_MOST_PINS + 1):
        copy(rhs, step)
        cholesky.solve(factor, step)
        length = 1.0
        first = -1
        for k in range(count if pins < _MOST_PINS else 0):
            if single[k] * step[k] < 0.0 and -(single[k] + total[k]) / step[k] < length:
                length = max(-(single[k] + total[k]) / step[k], 0.0)
                first = k
        for k in range(count):
            if not math.isnan(single[k]):
                total[k] += length * step[k]
            rhs[k] *= 1 - length
        if first < 0:
            return
        total[first] = -single[first]
        single[first] = math.nan
        cholesky.add_to_diagonal(factor, first, _PIN_STIFFNESS * math.sqrt(curvature), step)


@inlined
def _find_direction(
    penalty: Penalty,
    members: Indices,
    width: int,
    lam: float,
    hessian: Floats,
    model: Quadratic,
    equations: Equations,
    reals: Floats,
    dpotrf: Routine,
) -> bool:
    """Write the Newton direction into row DIRECTION of `equations.vectors`.

    Returns False if there are no unknowns, or if the equations cannot be factorized.
    """
    slot, moving, system, vectors, lapack = equations
    b = model.b
    count = number_unknowns(penalty, members, b, slot)
    movers = 0
    for i in range(width):
        moving[movers] = i
        movers += slot[i] != HELD
    rhs = vectors[RHS, :count]
    jitter = 1e-13  # the equations are singular when more columns are active than there are rows
    factorized = False
    attempt = 0
    while count and not factorized and attempt < _FACTORIZATIONS:
        _add_model(hessian, model.q, slot, moving[:movers], system, rhs)
        # If concavity makes the equations indefinite, the penalty's tangent still descends.
        concavity = 1.0 if attempt == 0 else 0.0
        add_penalty(penalty, members, lam, concavity, b, slot, system, rhs, reals)
        for k in range(0, count * count, count + 1):
            system[k] += jitter * (abs(system[k]) + 0.01 * penalty.curvature)
        factorized = cholesky.factorize(dpotrf, lapack, system, count)
        jitter *= 10.0 if attempt == 0 else 1e3
        attempt += 1
    if not factorized:
        return False

    for k in range(count):
        vectors[SINGLE, k] = 0.0
        vectors[TOTAL, k] = 0.0
    at = 0
    for g in members:
        block = penalty.blocks[g]
        if is_single(block) and slot[at] != HELD:
            vectors[SINGLE, slot[at]] = b[at]
        at += block.stop - block.start
    _solve_with_pins(system, count, penalty.curvature, vectors)
    for i in range(width):
        vectors[DIRECTION, i] = 0.0 if slot[i] == HELD else vectors[TOTAL, slot[i]]
    return True


@inner
def _advance(
    penalty: Penalty, members: Indices, t: float, b: Floats, direction: Floats, trial: Floats
) -> float:
    """Set `trial` to b + t direction, with zeros for the blocks and members that pass zero.

    Returns the step length, at most 1, at which the pattern of zeros and ties first changes.
    """
    blocks = penalty.blocks
    first = 1.0
    at = 0
    for g in members:
        block = blocks[g]
        stop = at + block.stop - block.start
        outward = 0.0
        for i in range(at, stop):
            trial[i] = b[i] + t * direction[i]
            outward += b[i] * direction[i]
        if block.kind != FREE and (block.kind != NORM or outward < 0.0):
            kink = stop_at_kinks(penalty, block, t, b[at:stop], direction[at:], trial[at:])
            first = min(first, kink)
        at = stop
    return first


@summing
def _model_change(hessian: Floats, b: Floats, q: Floats, trial: Floats, change: Floats) -> float:
    """Return the model's change q's + s'Hs / 2 for s = trial - b, and write Hs into `change`."""
    for i in range(len(trial)):
        change[i] = 0.0
    for i in range(len(trial)):
        step = trial[i] - b[i]
        if step != 0.0:
            for j in range(len(trial)):
                change[j] += step * hessian[i, j]
    total = 0.0
    for i in range(len(trial)):
        total += (q[i] + 0.5 * change[i]) * (trial[i] - b[i])
    return total


@inner
def newton_step(
    penalty: Penalty,
    members: Indices,
    width: int,
    lam: float,
    hessian: Floats,
    model: Quadratic,
    equations: Equations,
    reals: Floats,
    dpotrf: Routine,
) -> None:
    """Move `model.b` and `model.q` along the Newton direction, with a backtracking line search.

    The model is left unchanged if every length that is tried raises the model plus the penalty.
    """
    if not _find_direction(penalty, members, width, lam, hessian, model, equations, reals, dpotrf):
        return
    b, q, _ = model
    direction = equations.vectors[DIRECTION]
    trial = equations.vectors[TRIAL, :width]
    change = equations.vectors[CHANGE]
    before = total_penalty(penalty, members, lam, b, reals)
    t = 1.0
    for _ in range(_LINE_SEARCHES):
        first_kink = _advance(penalty, members, t, b, direction, trial)
        rise = total_penalty(penalty, members, lam, trial, reals) - before
        rise += _model_change(hessian, b, q, trial, change)
        if rise <= 1e-14 * before:
            for i in range(width):
                b[i] = trial[i]
                q[i] += change[i]
            return
        t = first_kink if first_kink < t else 0.3 * t
