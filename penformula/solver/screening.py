"""The working set: which blocks come in, and which go out."""

import math

from .arrays import FREE, FUSED, NORM, Array, Blocks, Matrix, Model, Work
from .bilevel import bilevel_entry
from .jit import inner
from .matrix import network_product, read_column
from .shapes import norm


@inner
def scan(matrix: Matrix, blocks: Blocks, residual: Array, work: Work) -> float:
    """Update every block's entry value. Returns the largest outside the working set."""
    products, highest = work.products, 0.0
    for variable in range(len(products)):
        products[variable] = math.nan
    for g in range(len(blocks.kind)):
        kind, start, stop = blocks.kind[g], blocks.start[g], blocks.start[g + 1]
        outside = work.position[start] < 0
        if kind != FREE and kind != FUSED:
            for j in range(start, stop if outside else start):
                total = network_product(blocks, work.theta, j) if len(blocks.net_value) else 0.0
                for entry in range(matrix.pointer[j], matrix.pointer[j + 1]):
                    variable = matrix.index[entry]
                    if math.isnan(products[variable]):
                        row, centre, product = matrix.x[variable], matrix.centre[variable], 0.0
                        for i in range(len(residual)):
                            product += (row[i] - centre) * residual[i]
                        products[variable] = product
                    total += matrix.value[entry] * products[variable]
                work.gradient[j] = total
            if kind != NORM:
                work.entry[g] = bilevel_entry(blocks, g, work.gradient[start:stop])
            elif stop == start + 1:
                work.entry[g] = abs(work.gradient[start]) / blocks.weight[g]
            else:
                work.entry[g] = norm(work.gradient[start:stop]) / blocks.weight[g]
        if outside:
            highest = max(highest, work.entry[g])
    return highest


@inner
def admit(matrix: Matrix, blocks: Blocks, work: Work, model: Model) -> bool:
    """Bring in the blocks whose entry value is over the bar. False if there is no room.

    Where very many pass, as near-copies of one column do, only the best come in this round.
    """
    s = work.state[0]
    bar, low, high = s.bar, s.bar, s.highest
    for _ in range(40):
        count, width = 0, s.width
        for g in range(len(blocks.kind)):
            if work.entry[g] > bar and work.position[blocks.start[g]] < 0:
                count += work.entry[g] < math.inf
                width += blocks.start[g + 1] - blocks.start[g]
        if count > 100 + s.blocks:
            low = bar
        elif count == 0 and bar > s.bar:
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
                old, new = work.z[work.position[j] - matrix.coded], work.z[width - matrix.coded]
                for i in range(len(old)):
                    new[i] = old[i]
            work.position[j] = width if keep else -1
            if keep:
                model.column[width] = j
                width += 1
    s.blocks, s.width, s.filled = kept, width, 0
