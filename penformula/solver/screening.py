"""The check of the optimality conditions for the blocks outside the working set.

A block's *entry value* is the lam below which the block would leave zero, given its gradient. A
*scan* updates the entry values, and avoids most passes over a wide matrix as follows. Along a path,
the residual is nearly a combination of the last two residuals at which all gradients were computed,
which gives an upper bound on each entry value. A bound that is below the *horizon*, the lowest lam
that the scan must serve, is stored in place of the exact value.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Indices, Record, Records
from . import sparse
from .blocks.bilevel import bilevel_entry
from .blocks.data import NORM, Blocks, Penalty
from .blocks.kinds import is_selectable, is_single
from .blocks.norm import norm_between
from .compiling import inlined, inner, new_record, record_type, summing
from .iterate import Iterate, quadratic_gradient
from .losses.data import Loss
from .matrix import Matrix, centred_products, copy
from .mixed import unmix
from .working import OUTSIDE, WorkingSet

_STATUS = record_type(
    horizon=float,  # an entry value below the horizon may be only an upper bound
    highest=float,  # the largest entry value outside the working set
    computed=np.int64,  # the number of columns whose bound has failed since the last full pass
    current=bool,  # the entry values were computed at the current theta
    waiting=bool,  # the driver has to call `admit` before the next step
)
# The rows of Screening.residuals. Screening.gradients has only the first two.
LATEST, EARLIER, PRECISION = range(3)


class Screening(NamedTuple):
    """The blocks' entry values, and the earlier residuals and gradients that bound them."""

    status: Record  # a _STATUS record
    entry: Floats  # each block's entry value; inf forces a block into the working set
    # The residuals at the last two full passes. Row PRECISION is 1 over each observation's share of
    # the weight, or 0 where the weight is 0.
    residuals: Floats
    gradients: Floats  # every column's gradient at the last two full passes
    listed: Indices  # scratch for a list of blocks
    variables: Indices  # scratch for a list of variables
    products: Floats  # scratch for each variable's product with the residual


def new_screening(matrix: Matrix, loss: Loss, blocks: Blocks) -> Screening:
    residuals = np.zeros((3, blocks.depth, len(loss.y)))
    np.divide(loss.total, loss.weights, out=residuals[PRECISION], where=loss.weights > 0)
    return Screening(
        status=new_record(_STATUS),
        entry=np.zeros(len(blocks.kind)),
        residuals=residuals.reshape(3, -1),
        gradients=np.zeros((2, blocks.width)),
        listed=np.empty(len(blocks.kind), np.int64),
        variables=np.empty(len(matrix.x), np.uint32),
        products=np.empty(len(matrix.x)),
    )


@summing
def _project(residual: Floats, known: Floats) -> tuple[float, float, float]:
    """Regress `residual` on rows LATEST and EARLIER of `known`, with row PRECISION as weights.

    Returns the two coefficients and the weighted norm of the remainder. By Cauchy-Schwarz, that
    norm bounds the remainder's contribution to the gradient of an orthonormal block.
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
    """Store an upper bound on the entry value of each selectable block outside the working set.

    The bound is (|predicted gradient| + remainder) / weight, from `_project`. It is inf unless the
    block is a NORM block and `exact` is true, which means orthonormal blocks and no quadratic term.
    Returns the number of columns in blocks whose bound is not below the horizon.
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
        if block.stop > block.start + 1:
            square = size * size
            for j in range(start + np.uint64(1), np.uint64(block.stop)):
                square += (first * latest[j] + second * earlier[j]) ** 2
            size = math.sqrt(square)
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
    """Compute `iterate.gradient` for the `listed` blocks, reading each variable only once."""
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
    rows = len(matrix.codes)
    depth = penalty.depth
    for s in range(depth):
        own = residual[s * rows : (s + 1) * rows]
        if matrix.density < 1.0:
            whole = sparse.total(own)
            for a in needed[:count]:
                products[a] = sparse.product(matrix.nonzeros, np.int64(a), own) - centre[a] * whole
        else:
            centred_products(x, centre, needed[:count], own, products)

        for g in listed:
            j = blocks[g].start + s
            while j < blocks[g].stop:
                total = 0.0
                k = pointer[j]
                while k < pointer[j + 1]:  # most columns have one entry, for which this is quickest
                    total += value[k] * products[variable[k]]
                    k += 1
                gradient[j] = total
                j += depth
    if len(entries):
        for g in listed:
            for j in range(blocks[g].start, blocks[g].stop):
                gradient[j] += quadratic_gradient(columns[j], entries, theta)


@inner
def _set_entries(
    blocks: Records, columns: Records, listed: Indices, gradient: Floats, entry: Floats
) -> float:
    """Set the `listed` blocks' entry values from their gradients, and return the largest."""
    highest = 0.0
    for g in listed:
        block = blocks[g]
        if is_single(block):
            entry[g] = abs(gradient[block.start]) / block.weight
        elif block.kind == NORM:
            entry[g] = norm_between(gradient, block.start, block.stop) / block.weight
        elif is_selectable(block):
            entry[g] = bilevel_entry(block, columns, gradient[block.start : block.stop])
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
    """Update `screening.entry` and `screening.status.highest` for the current `residual`.

    Outside the working set, gradients are computed only for the blocks whose bound reaches the
    horizon, or for all blocks in a full pass. A full pass becomes the basis of later bounds.
    """
    status, entry, residuals, gradients, listed = screening[:5]
    if len(matrix.mixing):
        unmix(matrix.mixing, residual, working.unmixed)
        residual = working.unmixed.reshape(working.unmixed.size)
    blocks = penalty.blocks
    position = working.position
    plain = len(penalty.entries) == 0
    outside = len(position) - working.size.width
    unsettled = 0
    if outside:
        exact = matrix.orthonormal and plain
        unsettled = _bound_entries(blocks, position, residual, exact, screening)
    status.computed += unsettled
    # Make a full pass if one more scan like this would bring the work up to that of a full pass.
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
