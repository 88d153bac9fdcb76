"""Products with X, and the Hessian, for a model with several linear predictors in each row.

Each column of the design then has `depth` consecutive coordinates of theta. With B the matrix of
those coordinates, as columns by depth, the linear predictors are

    eta = mixing (X B)' + thresholds + offset,

as predictors by rows. A multinomial model has a depth of K - 1, and no thresholds. An ordinal model
has a depth of 1, and K - 1 predictors that differ only in their thresholds. X itself is stored
once, so a product costs `depth` times that of a single predictor, and not its square.
"""

import numpy as np

from ..arrays import Floats, Indices
from . import costs
from .blocks.data import Penalty
from .compiling import inlined, inner, kernel
from .hessian import Hessian, finish_rows
from .losses.data import Derivatives, Loss
from .losses.evaluate import multiply_by_hessian
from .matrix import Matrix, add_levels, copy, level_sums
from .sparse import combine_sparse, sparse_products, total
from .working import WorkingSet


@inner
def _first_coordinates(matrix: Matrix, columns: Indices) -> Indices:
    """Return the first of each `depth` consecutive `columns`, which stands for them all."""
    depth = matrix.mixing.shape[1]
    first = np.empty(len(columns) // depth, np.int64)
    for k in range(len(first)):
        first[k] = columns[k * depth]
    return first


@inner
def mixed_predictor(matrix: Matrix, working: WorkingSet, b: Floats, out: Floats) -> None:
    """Set `out` to the linear predictors without the offset, for working coefficients b."""
    coded = matrix.coded
    unmixed = working.unmixed
    depth, rows = unmixed.shape
    count = (working.size.width - coded) // depth
    by_depth = np.empty((depth, count))
    for s in range(depth):
        for k in range(count):
            by_depth[s, k] = b[coded + k * depth + s]
    if matrix.density < 1.0:
        columns = _first_coordinates(matrix, working.column[coded : working.size.width])
        for s in range(depth):
            combine_sparse(matrix, columns, by_depth[s], working.scratch, unmixed[s])
    else:
        np.dot(by_depth, working.z[:count], unmixed)
    for s in range(depth if coded > matrix.thresholds else 0):
        add_levels(matrix.codes, b[s:], unmixed[s])

    for m in range(len(matrix.mixing)):
        own = out[m * rows :]
        threshold = b[coded - matrix.thresholds + m] if matrix.thresholds else 0.0
        for i in range(rows):
            own[i] = threshold
        for s in range(depth):
            _add_multiple(matrix.mixing[m, s], unmixed[s], own)


@inner
def _add_multiple(multiplier: float, source: Floats, target: Floats) -> None:
    for i in range(len(source) if multiplier != 0.0 else 0):
        target[i] += multiplier * source[i]


@inner
def unmix(mixing: Floats, v: Floats, out: Floats) -> None:
    """Set `out`, which is depth by rows, to mixing' v for a flattened v of predictors by rows."""
    depth, rows = out.shape
    for s in range(depth):
        for i in range(rows):
            out[s, i] = 0.0
        for m in range(len(mixing)):
            _add_multiple(mixing[m, s], v[m * rows : (m + 1) * rows], out[s])


@inner
def _design_products(matrix: Matrix, working: WorkingSet, stop: int, vectors: Floats) -> Floats:
    """Return the product of each of `vectors` with each design column up to position `stop`.

    The result is vectors by design columns, with 0 for any thresholds.
    """
    depth = matrix.mixing.shape[1]
    coded = matrix.coded
    first_dense = coded // depth
    count = max(stop - coded, 0) // depth
    out = np.empty((len(vectors), first_dense + count))
    sums = np.empty(coded)
    for k in range(len(vectors) if coded else 0):
        level_sums(matrix.codes, vectors[k], sums)
        for j in range(first_dense):
            out[k, j] = sums[j * depth]
    if matrix.density < 1.0:
        columns = _first_coordinates(matrix, working.column[coded:stop])
        for k in range(len(vectors)):
            sparse_products(matrix, columns, vectors[k], working.scratch, out[k, first_dense:])
    else:
        products = np.dot(vectors, working.z[:count].T)
        for k in range(len(vectors)):
            copy(products[k], out[k, first_dense:])
    return out


@inner
def mixed_products(matrix: Matrix, working: WorkingSet, v: Floats, out: Floats) -> None:
    """Set `out` to the gradient in the working coefficients, given the gradient v in eta."""
    depth, rows = working.unmixed.shape
    unmix(matrix.mixing, v, working.unmixed)
    products = _design_products(matrix, working, working.size.width, working.unmixed)
    for s in range(depth):
        for j in range(products.shape[1]):
            out[j * depth + s] = products[s, j]
    for m in range(matrix.thresholds):
        out[matrix.coded - matrix.thresholds + m] = total(v[m * rows : (m + 1) * rows])


@inner
def _times_hessian(loss: Loss, anchor: Derivatives, direction: Floats) -> Floats:
    """Return H v, for the v that moves every row's linear predictors by the same `direction`."""
    rows = len(loss.y)
    v = np.empty((1, len(loss.offset)))
    for m in range(len(direction)):
        for i in range(rows):
            v[0, m * rows + i] = direction[m]
    out = np.empty_like(v)
    multiply_by_hessian(loss, anchor, v, out)
    return out[0]


@inlined
def _design_columns(
    matrix: Matrix, penalty: Penalty, working: WorkingSet, start: int, stop: int
) -> Floats:
    """Return the design columns from position `start` up to `stop`, written out as rows."""
    depth, rows = working.unmixed.shape
    count = (stop - start) // depth
    if start >= matrix.coded and matrix.density == 1.0:
        first = (start - matrix.coded) // depth
        return working.z[first : first + count]
    columns = np.empty((count, rows))
    one = np.empty(1)
    one[0] = 1.0
    for k in range(count):
        at = start + k * depth
        if at >= matrix.coded:
            combine_sparse(matrix, working.column[at : at + 1], one, working.scratch, columns[k])
            continue
        factor = 0
        while penalty.blocks[factor].stop <= at:
            factor += 1
        for i in range(rows):
            columns[k, i] = matrix.codes[i, factor] == at
    return columns


@kernel
def extend_mixed_hessian(
    matrix: Matrix, loss: Loss, penalty: Penalty, working: WorkingSet, hessian: Hessian
) -> float:
    """Compute the next few rows of the Hessian at the anchor, and return the work done.

    Between the coordinates s and t of any two design columns, the Hessian is X' diag(w) X, where w
    holds element (s, t) of each row's own Hessian after unmixing.
    """
    status, out, _, panel, anchor = hessian
    curvature = working.unmixed
    depth, rows = curvature.shape
    direction = np.zeros(len(matrix.mixing))
    levels = matrix.coded - matrix.thresholds
    start = status.filled
    if levels <= start < matrix.coded:  # a threshold's row
        direction[start - levels] = 1.0
        mixed_products(matrix, working, _times_hessian(loss, anchor, direction), out[start])
        finish_rows(penalty, working, start + 1, hessian)
        return costs.HESSIAN_ROW * len(loss.offset)

    stop = min(start + depth * len(panel), levels if start < levels else working.size.width)
    columns = _design_columns(matrix, penalty, working, start, stop)
    count = len(columns)
    for s in range(depth):
        for m in range(len(direction)):
            direction[m] = matrix.mixing[m, s]
        by_predictor = _times_hessian(loss, anchor, direction)
        unmix(matrix.mixing, by_predictor, curvature)
        for t in range(s + 1):
            for k in range(count):
                for i in range(rows):
                    panel[k, i] = columns[k, i] * curvature[t, i]
            products = _design_products(matrix, working, stop, panel[:count])
            for k in range(count):
                at = start + k * depth
                for j in range(stop // depth):
                    out[at + s, j * depth + t] = products[k, j]
                    out[at + t, j * depth + s] = products[k, j]
        if matrix.thresholds and start >= levels:
            products = np.dot(columns, by_predictor.reshape(matrix.thresholds, rows).T)
            for k in range(count):
                copy(products[k], out[start + k, levels:])
    finish_rows(penalty, working, stop, hessian)
    return (stop - start) * rows * (costs.HESSIAN_ROW + stop / costs.MATRIX_PRODUCT_SPEEDUP)
