"""A Newton step for the quadratic model, on the present pattern of zeros and ties.

The penalty is smooth while that pattern holds, so one linear solve does the work of the many
sweeps that correlated columns would need.
"""

import math

from .arrays import FREE, FUSED, NORM, Array, Blocks, Model, Scratch
from .blas import factorize, substitute
from .blocks import BENDS, SLOPES, block_penalty, total_penalty
from .jit import inner, kernel
from .shapes import norm, shape_at

RHS, DIRECTION, TRIAL, CHANGE = range(4)  # rows of Model.vectors


@inner
def _member_width(blocks: Blocks, g: int, i: int) -> int:
    """The width of the unit, zero or not as a whole, that starts at offset i of a block."""
    start = blocks.start[g]
    return blocks.start[g + 1] - start if blocks.kind[g] == NORM else blocks.link[start + i]


@kernel
def assign_slots(blocks: Blocks, members: Array, model: Model) -> int:
    """Number the unknowns: tied positions share one, and zeros have none."""
    at = count = 0
    for g in members:
        kind, start = blocks.kind[g], blocks.start[g]
        size = blocks.start[g + 1] - start
        b, slot = model.b[at : at + size], model.slot[at:]
        stop, active = 0, False
        for i in range(size):
            if kind == FREE:
                leader = blocks.link[start + i]
            elif kind == FUSED:
                leader = 0
                while leader < i and b[leader] != b[i]:
                    leader += 1
                if leader == 0:  # a shift of all levels changes nothing, so one cluster stays put
                    leader = -1
            else:
                if i == stop:
                    stop = i + _member_width(blocks, g, i)
                    active = norm(b[i:stop]) > 0.0
                leader = i if active else -1
            slot[i] = count if leader == i else slot[leader] if leader >= 0 else -1
            count += leader == i
        at += size
    return count


@inner
def _add_norm(b: Array, slot: Array, slope: float, bend: float, count: int, model: Model) -> None:
    """Add the gradient and Hessian of P(|b|) to the equations."""
    size = norm(b)
    for i in range(len(b)):
        if slot[i] >= 0:
            model.vectors[RHS, slot[i]] -= slope * b[i] / size
            for j in range(len(b)):
                if slot[j] >= 0:
                    radial = (b[i] / size) * (b[j] / size)
                    tangential = max(1.0 - radial, 0.0) if i == j else -radial
                    entry = slope / size * tangential + bend * radial
                    model.system[slot[i] * count + slot[j]] += entry


@kernel
def add_penalty(
    blocks: Blocks, members: Array, lam: float, concave: float, count: int, model: Model,
    scratch: Scratch,
) -> None:  # fmt: skip
    """Add the penalty's derivatives to the equations, with its concave part times `concave`."""
    at = 0
    for g in members:
        kind, start = blocks.kind[g], blocks.start[g]
        size = blocks.start[g + 1] - start
        b, slot = model.b[at : at + size], model.slot[at:]
        at += size
        if kind == FUSED:
            for k in range(size):
                if slot[k] >= 0:
                    force, w = 0.0, blocks.pairs[start + k]
                    for m in range(size):
                        force += w[m] * ((b[k] > b[m]) * 1.0 - (b[k] < b[m]))
                    model.vectors[RHS, slot[k]] -= lam * force
        elif kind == NORM and size == 1:
            _, slope, bend = shape_at(blocks.shape, blocks.gamma, lam * blocks.weight[g], abs(b[0]))
            if slot[0] >= 0:
                model.vectors[RHS, slot[0]] -= math.copysign(slope, b[0])
                model.system[slot[0] * (count + 1)] += concave * bend
        elif kind != FREE and norm(b) > 0.0:
            _, slope, bend = block_penalty(blocks, g, lam, b, scratch)
            _add_norm(b, slot, slope, concave * bend, count, model)
            i = 0
            while kind != NORM and i < size:
                stop = i + blocks.link[start + i]
                slope, bend = scratch.reals[SLOPES, i], scratch.reals[BENDS, i]
                _add_norm(b[i:stop], slot[i:], slope, concave * bend, count, model)
                i = stop


@inner
def _pin(factor: Array, count: int, k: int, stiffness: float, x: Array) -> None:
    """Add a huge number to diagonal k of a factorized matrix, by Givens rotations."""
    for j in range(count):
        x[j] = 0.0
    x[k] = stiffness
    for i in range(k, count):
        row, rest = factor[i * count + i :], x[i:]
        radius = math.sqrt(row[0] * row[0] + rest[0] * rest[0])
        cosine, sine = row[0] / radius, rest[0] / radius
        for j in range(count - i):
            row[j], rest[j] = cosine * row[j] + sine * rest[j], cosine * rest[j] - sine * row[j]


@inner
def _follow(count: int, curvature: float, model: Model) -> None:
    """Leave in row CHANGE the Newton step, bent wherever a single column reaches zero.

    That column is pinned there, and the step goes on without a new factorization.
    """
    rhs, total = model.vectors[RHS], model.vectors[CHANGE]
    step, single = model.vectors[DIRECTION], model.vectors[TRIAL]
    for pins in range(64):
        for k in range(count):
            step[k] = rhs[k]
        substitute(model.system, count, step)
        t, first = 1.0, -1
        for k in range(count if pins < 63 else 0):
            if single[k] * step[k] < 0.0 and -(single[k] + total[k]) / step[k] < t:
                t, first = max(-(single[k] + total[k]) / step[k], 0.0), k
        for k in range(count):
            total[k] += t * step[k] if single[k] == single[k] else 0.0
            rhs[k] *= 1 - t
        if first < 0:
            return
        total[first], single[first] = -single[first], math.nan
        _pin(model.system, count, first, 1e8 * math.sqrt(curvature), step)


@inner
def _solve(
    blocks: Blocks, members: Array, width: int, lam: float, model: Model, scratch: Scratch
) -> bool:
    """Put the Newton direction in its row of `model.vectors`, if there is one."""
    count, slot, rhs = assign_slots(blocks, members, model), model.slot, model.vectors[RHS]
    moving, movers = model.moving, 0
    for i in range(width):
        moving[movers] = i
        movers += slot[i] >= 0
    jitter = 1e-13  # the equations are singular when more columns are active than there are rows
    for attempt in range(4 if count else 0):
        for i in range(count * count if movers > count else 0):
            model.system[i] = 0.0
        for k in range(count):
            rhs[k] = model.vectors[CHANGE, k] = model.vectors[TRIAL, k] = 0.0
        for i in moving[:movers]:
            rhs[slot[i]] -= model.q[i]
            row, source = model.system[slot[i] * count :], model.hessian[i]
            if movers > count:
                for j in moving[:movers]:
                    row[slot[j]] += source[j]
            else:
                for k in range(slot[i], count):
                    row[k] = source[moving[k]]
        # If concavity makes the equations indefinite, the penalty's tangent still descends.
        add_penalty(blocks, members, lam, 1.0 if attempt == 0 else 0.0, count, model, scratch)
        for i in range(0, count * count, count + 1):
            model.system[i] += jitter * (abs(model.system[i]) + 0.01 * blocks.curvature)
        if factorize(model.system, count, model.info):
            at = 0
            for g in members:
                size = blocks.start[g + 1] - blocks.start[g]
                if size == 1 and blocks.kind[g] == NORM and slot[at] >= 0:
                    model.vectors[TRIAL, slot[at]] = model.b[at]
                at += size
            _follow(count, blocks.curvature, model)
            for i in range(width):
                model.vectors[DIRECTION, i] = (
                    model.vectors[CHANGE, slot[i]] if slot[i] >= 0 else 0.0
                )
            return True
        jitter *= 1e3 if attempt else 10.0
    return False


@inner
def _advance(blocks: Blocks, members: Array, t: float, model: Model) -> float:
    """Go t along the direction, stopping at zero what would cross it.

    Returns the length at which the pattern first changes.
    """
    at, first = 0, 1.0
    for g in members:
        size = blocks.start[g + 1] - blocks.start[g]
        b, d = model.b[at:], model.vectors[DIRECTION, at:]
        trial = model.vectors[TRIAL, at:]
        at += size
        for i in range(size):
            trial[i] = b[i] + t * d[i]
        if blocks.kind[g] == FUSED:
            for k in range(size):
                w = blocks.pairs[blocks.start[g] + k]
                for m in range(k):
                    if w[m] > 0.0 and (b[k] - b[m]) * (d[k] - d[m]) < 0.0:
                        first = min(first, (b[m] - b[k]) / (d[k] - d[m]))
        elif blocks.kind[g] != FREE:
            i = 0
            while i < size:
                stop, square, inward = i + _member_width(blocks, g, i), 0.0, 0.0
                for j in range(i, stop):
                    square += b[j] * b[j]
                    inward -= b[j] * d[j]
                if inward > 0.0:
                    first = min(first, square / inward)
                    for j in range(i, stop if square / inward <= t else i):
                        trial[j] = 0.0
                i = stop
    return first


@inner
def newton_step(
    blocks: Blocks, members: Array, width: int, lam: float, model: Model, scratch: Scratch
) -> None:
    """Lower the model if a Newton step can."""
    if not _solve(blocks, members, width, lam, model, scratch):
        return
    b, q, trial, change = model.b, model.q, model.vectors[TRIAL], model.vectors[CHANGE]
    before, t = total_penalty(blocks, members, lam, b, scratch), 1.0
    for _ in range(6):
        first = _advance(blocks, members, t, model)
        for i in range(width):
            change[i] = 0.0
        for i in range(width):
            step, row = trial[i] - b[i], model.hessian[i]
            for j in range(width if step != 0.0 else 0):
                change[j] += step * row[j]
        rise = total_penalty(blocks, members, lam, trial, scratch) - before
        for i in range(width):
            rise += (q[i] + 0.5 * change[i]) * (trial[i] - b[i])
        if rise <= 1e-14 * before:
            for i in range(width):
                b[i] = trial[i]
                q[i] += change[i]
            return
        t = first if first < t else 0.3 * t
