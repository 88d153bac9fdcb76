"""Each block's *entry value*: the lam below which it would leave zero.

Along a path the residual is nearly a combination of the last two for which all gradients were
computed. Where that shows an entry value to be below the *horizon*, the bound stands in for it.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Indices, Record, Records
from . import sparse
from .blocks.data import NORM, Blocks, Penalty
from .blocks.kinds import block_entry, is_selectable, is_single
from .compiling import inlined, inner, new_record, record_type, summing
from .iterate import Iterate, quadratic_gradient
from .losses.data import Loss
from .matrix import Matrix, centred_products, copy
from .working import OUTSIDE, WorkingSet

_STATUS = record_type(
    horizon=float,  # entry values below it may be mere bounds
    highest=float,  # the largest entry value outside the working set
    computed=np.int64,  # gradients computed one by one, since all were
    current=bool,  # the entry values are those of theta
    waiting=bool,  # blocks may be waiting to be admitted
)
LATEST, EARLIER, PRECISION = range(3)  # rows of Screening.residuals; the first two, of .gradients


class Screening(NamedTuple):
    status: Record  # _STATUS
    entry: Floats  # by block
    residuals: Floats  # the two known ones, and 1 over each row's share of the weight, or 0
    gradients: Floats  # by column, at those residuals
    listed: Indices  # room to list blocks
    variables: Indices  # room to list variables
    products: Floats  # room, by variable


def new_screening(matrix: Matrix, loss: Loss, blocks: Blocks) -> Screening:
    residuals = np.zeros((3, len(loss.y)))
    np.divide(loss.total, loss.weights, out=residuals[PRECISION], where=loss.weights > 0)
    return Screening(
        status=new_record(_STATUS),
        entry=np.zeros(len(blocks.kind)),
        residuals=residuals,
        gradients=np.zeros((2, blocks.width)),
        listed=np.empty(len(blocks.kind), np.int64),
        variables=np.empty(len(matrix.x), np.uint32),
        products=np.empty(len(matrix.x)),
    )


@summing
def _project(residual: Floats, known: Floats) -> tuple[float, float, float]:
    """Fit the residual by the two known ones. Returns their multiples and the size of the rest.

    Sizes are in the norm dual to the columns', so the rest bounds its own effect on a gradient.
    """
    a = known[LATEST]
    b = known[EARLIER]
    w = known[PRECISION]
    aa = ab = bb = ar = br = 0.0
    for i in range(len(w)):
        aa += w[i] * a[i] * a[i]
        ab += w[i] * a[i] * b[i]
        bb += w[i] * b[i] * b[i]
        ar += w[i] * a[i] * residual[i]
        br += w[i] * b[i] * residual[i]
    first = second = 0.0
    if aa > 0.0:
        orthogonal = bb - ab * ab / aa
        if orthogonal > 1e-9 * bb:
            second = (br - ab * ar / aa) / orthogonal
        first = (ar - second * ab) / aa
    rest = 0.0
    for i in range(len(w)):
        rest += w[i] * (residual[i] - first * a[i] - second * b[i]) ** 2
    return first, second, math.sqrt(rest)


@inlined
def _bound_entries(
    blocks: Records, position: Indices, residual: Floats, exact: bool, screening: Screening
) -> int:
    """Bound the entry values outside the working set. Counts the columns that need a closer look.

    The bound holds only for `exact`ly orthonormal blocks with no quadratic term.
    """
    first, second, rest = _project(residual, screening.residuals)
    if not exact:
        rest = math.inf
    latest = screening.gradients[LATEST]
    earlier = screening.gradients[EARLIER]
    entry = screening.entry
    horizon = screening.status.horizon
    unsettled = 0
    for g in range(len(blocks)):
        block = blocks[g]
        start = np.uint64(block.start)  # spares each index the test for being negative
        if position[start] != OUTSIDE or not is_selectable(block):
            continue
        size = abs(first * latest[start] + second * earlier[start])
        for j in range(block.start + 1, block.stop):
            size = math.sqrt(size * size + (first * latest[j] + second * earlier[j]) ** 2)
        bound = (size + rest) / block.weight if block.kind == NORM else math.inf
        entry[g] = bound
        unsettled += (block.stop - block.start) * (bound >= horizon)
    return unsettled


@inlined
def _compute_gradients(
    matrix: Matrix,
    penalty: Penalty,
    listed: Indices,
    residual: Floats,
    iterate: Iterate,
    screening: Screening,
) -> None:
    """The gradients of the listed blocks. Each variable that they use is read once."""
    x, centre, pointer, variable, value = matrix[:5]
    blocks, columns, entries = penalty[:3]
    theta = iterate.theta
    gradient = iterate.gradient
    products = screening.products
    needed = screening.variables
    for v in range(len(products)):
        products[v] = 0.0
    count = 0
    for g in listed:
        for k in range(pointer[blocks[g].start], pointer[blocks[g].stop]):
            if products[variable[k]] == 0.0:
                products[variable[k]] = 1.0
                needed[count] = variable[k]
                count += 1
    if matrix.density < 1.0:
        whole = sparse.total(residual)
        for a in needed[:count]:
            products[a] = sparse.product(matrix.nonzeros, np.int64(a), residual) - centre[a] * whole
    else:
        centred_products(x, centre, needed[:count], residual, products)
    for g in listed:
        for j in range(blocks[g].start, blocks[g].stop):
            total = 0.0
            k = pointer[j]
            while k < pointer[j + 1]:  # most columns have one entry, for which this is quickest
                total += value[k] * products[variable[k]]
                k += 1
            gradient[j] = total
    if len(entries):
        for g in listed:
            for j in range(blocks[g].start, blocks[g].stop):
                gradient[j] += quadratic_gradient(columns[j], entries, theta)


@inner
def _set_entries(
    blocks: Records, columns: Records, listed: Indices, gradient: Floats, entry: Floats
) -> float:
    """Set the listed blocks' entry values from their gradients. Returns the largest."""
    highest = 0.0
    for g in listed:
        block = blocks[g]
        if is_single(block):
            entry[g] = abs(gradient[block.start]) / block.weight
        elif is_selectable(block):
            entry[g] = block_entry(block, columns, gradient[block.start : block.stop])
        highest = max(highest, entry[g])
    return highest


@inner
def scan(
    matrix: Matrix,
    penalty: Penalty,
    working: WorkingSet,
    residual: Floats,
    iterate: Iterate,
    screening: Screening,
) -> None:
    """Bring the entry values up to date, with the largest outside the working set."""
    status, entry, residuals, gradients, listed = screening[:5]
    blocks = penalty.blocks
    position = working.position
    plain = len(penalty.entries) == 0
    outside = len(position) - working.size.width
    unsettled = 0
    if outside:
        exact = matrix.orthonormal and plain
        unsettled = _bound_entries(blocks, position, residual, exact, screening)
    status.computed += unsettled
    # If one more round like this would add up to a whole pass, make that pass now.
    whole = outside > 0 and status.computed + unsettled > outside
    least = -math.inf if whole else status.horizon
    count = 0
    for g in range(len(blocks)):
        listed[count] = g
        count += (entry[g] >= least) & (position[blocks[g].start] == OUTSIDE)
    if count:
        _compute_gradients(matrix, penalty, listed[:count], residual, iterate, screening)
    members = working.members[: working.size.blocks]
    _set_entries(blocks, penalty.columns, members, iterate.gradient, entry)
    status.highest = _set_entries(blocks, penalty.columns, listed[:count], iterate.gradient, entry)
    status.current = True
    if whole and plain:
        status.computed = 0
        copy(residuals[LATEST], residuals[EARLIER])
        copy(residual, residuals[LATEST])
        copy(gradients[LATEST], gradients[EARLIER])
        copy(iterate.gradient, gradients[LATEST])
