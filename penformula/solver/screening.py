"""The working set: which blocks come in, and which go out."""

import math

import numpy as np

from .arrays import FREE, FUSED, NORM, Array, Blocks, Matrix, Model, Work
from .bilevel import bilevel_entry
from .blas import copy
from .jit import inner
from .matrix import centred_products, network_product, read_column
from .shapes import norm


@inner
def _project(w: Array, residual: Array, known: Array) -> tuple[float, float, float]:
    """Fit the residual by the two known ones. Returns their weights and the size of the rest.

    Sizes are in the norm dual to the columns', so the rest bounds its own effect on a gradient.
    """
    aa = ab = bb = ar = br = 0.0
    a, b = known[0], known[1]
    for i in range(len(w)):
        aa += w[i] * a[i] * a[i]
        ab += w[i] * a[i] * b[i]
        bb += w[i] * b[i] * b[i]
        ar += w[i] * a[i] * residual[i]
        br += w[i] * b[i] * residual[i]
    across = bb - ab * ab / aa if aa > 0.0 else 0.0
    second = (br - ab * ar / aa) / across if across > 1e-9 * bb else 0.0
    first, rest = (ar - second * ab) / aa if aa > 0.0 else 0.0, 0.0
    for i in range(len(w)):
        rest += w[i] * (residual[i] - first * a[i] - second * b[i]) ** 2
    return first, second, math.sqrt(rest)


@inner
def _bound_entries(matrix: Matrix, blocks: Blocks, residual: Array, work: Work) -> int:
    """Bound the entry values outside the working set. Counts the columns still in doubt."""
    first, second, rest = _project(work.precision, residual, work.residuals)
    a, b, doubts = work.gradients[0], work.gradients[1], 0
    rest = rest if matrix.orthonormal and not len(blocks.net_value) else math.inf
    horizon = work.state[0].horizon
    for g in range(len(blocks.kind)):
        start, stop = np.uint64(blocks.start[g]), np.uint64(blocks.start[g + 1])
        if work.position[start] < 0 and blocks.kind[g] != FREE:
            size = abs(first * a[start] + second * b[start])
            for j in range(start + np.uint64(1), stop):
                size = math.sqrt(size * size + (first * a[j] + second * b[j]) ** 2)
            entry = (size + rest) / blocks.weight[g] if blocks.kind[g] == NORM else math.inf
            work.entry[g] = entry
            doubts += np.int64(stop - start) * (entry >= horizon)
    return doubts


@inner
def _outside_gradients(
    matrix: Matrix, blocks: Blocks, listed: Array, residual: Array, work: Work
) -> None:
    """The gradients of the listed blocks. Each variable that they use is read once."""
    products, count = work.products, 0
    for variable in range(len(products)):
        products[variable] = 0.0
    for g in listed:
        for entry in range(matrix.pointer[blocks.start[g]], matrix.pointer[blocks.start[g + 1]]):
            variable = matrix.variable[entry]
            if products[variable] == 0.0:
                work.variables[count], products[variable] = variable, 1.0
                count += 1
    centred_products(matrix, work.variables[:count], residual, products)
    for g in listed:
        for j in range(blocks.start[g], blocks.start[g + 1]):
            total = network_product(blocks, work.theta, j) if len(blocks.net_value) else 0.0
            entry = matrix.pointer[j]
            while entry < matrix.pointer[j + 1]:
                total += matrix.value[entry] * products[matrix.variable[entry]]
                entry += 1
            work.gradient[j] = total


@inner
def scan(matrix: Matrix, blocks: Blocks, members: Array, residual: Array, work: Work) -> float:
    """Update the entry values. Returns the largest outside the working set, or 0 if it is low.

    Along a path the residual is nearly a combination of the last two for which all gradients
    were computed. Where that shows a value to be below `horizon`, the bound stands in for it.
    """
    s, highest, count = work.state[0], 0.0, 0
    outside = len(work.theta) - s.width
    doubts = _bound_entries(matrix, blocks, residual, work) if outside else 0
    s.doubted += doubts
    whole = s.doubted + doubts > outside > 0  # one more round like this would cost a whole pass
    least, listed = -math.inf if whole else s.horizon, work.listed
    for g in range(len(listed)):
        listed[count] = g
        count += (work.entry[g] >= least) & (work.position[blocks.start[g]] < 0)
    if count:
        _outside_gradients(matrix, blocks, listed[:count], residual, work)
    for k in range(count + s.blocks):
        g = listed[k] if k < count else members[k - count]
        kind, start, stop = blocks.kind[g], blocks.start[g], blocks.start[g + 1]
        if kind == NORM and stop == start + 1:
            work.entry[g] = abs(work.gradient[start]) / blocks.weight[g]
        elif kind == NORM:
            work.entry[g] = norm(work.gradient[start:stop]) / blocks.weight[g]
        elif kind != FREE and kind != FUSED:
            work.entry[g] = bilevel_entry(blocks, g, work.gradient[start:stop])
        if k < count:
            highest = max(highest, work.entry[g])
    if whole and not len(blocks.net_value):
        s.doubted = 0
        for known, new in ((work.residuals, residual), (work.gradients, work.gradient)):
            copy(known[0], known[1])
            copy(new, known[0])
    return highest


@inner
def admit(matrix: Matrix, blocks: Blocks, lam: float, work: Work, model: Model) -> bool:
    """Bring in the blocks whose entry value is over lam. False if there is no room.

    The strong rule would admit more, but their Hessian rows cost more than the rounds they save.
    Where very many pass, as near-copies of one column do, only the best come in this round.
    """
    s = work.state[0]
    least = max(lam, s.horizon)  # below the horizon, gradients are not known
    bar, low, high = least, least, s.highest
    for _ in range(40):
        count, width = 0, s.width
        for g in range(len(blocks.kind)):
            if work.entry[g] > bar and work.position[blocks.start[g]] < 0:
                count += work.entry[g] < math.inf
                width += blocks.start[g + 1] - blocks.start[g]
        if count > 100 + s.blocks:
            low = bar
        elif count == 0 and bar > least:
            high = bar
        else:
            break
        bar = (low + high) / 2
    else:  # all are tied
        bar, width = low, s.width + 100 + s.blocks
    if width > len(model.b):
        s.wanted = width
        return False
    for g in range(len(blocks.kind) if width > s.width else 0):
        start, stop = blocks.start[g], blocks.start[g + 1]
        if work.entry[g] > bar and work.position[start] < 0 and s.width < width:
            if s.width + stop - start > len(model.b):
                s.wanted = s.width + stop - start
                return False
            model.members[s.blocks] = g
            s.blocks += 1
            for j in range(start, stop):
                work.position[j], model.column[s.width] = s.width, j
                if j >= matrix.coded:
                    read_column(matrix, j, work.z[s.width - matrix.coded])
                for order in range(3):
                    work.history[j, 0, order], work.history[j, 1, order] = 0.0, math.nan
                s.width += 1
    return True


@inner
def prune(matrix: Matrix, blocks: Blocks, bar: float, work: Work, model: Model) -> None:
    """Drop the working blocks that are zero and below the bar. The Hessian is lost."""
    s = work.state[0]
    kept = width = 0
    for g in model.members[: s.blocks]:
        start, stop = blocks.start[g], blocks.start[g + 1]
        keep = work.entry[g] > bar or norm(work.theta[start:stop]) > 0.0
        if keep:
            model.members[kept] = g
            kept += 1
        for j in range(start, stop):
            if keep and work.position[j] != width:
                copy(work.z[work.position[j] - matrix.coded], work.z[width - matrix.coded])
            work.position[j] = width if keep else -1
            if keep:
                model.column[width] = j
                width += 1
    s.blocks, s.width, s.filled = kept, width, 0
