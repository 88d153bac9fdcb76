"""The rows of the Hessian for a design with sparse variables."""

import numpy as np

from ..arrays import Floats, Indices
from . import costs
from .blocks.data import Penalty
from .compiling import inner, kernel
from .hessian import Hessian, finish_rows
from .losses.data import Loss
from .losses.evaluate import multiply_by_hessian
from .matrix import Matrix, level_sums
from .sparse import combine_sparse, sparse_products, total
from .working import WorkingSet

_MOST_CELLS = 50_000_000  # the limit on columns * rows expanded in one call, which bounds its time


@inner
def _uncentred_products(matrix: Matrix, j: int, curvature: Floats, out: Floats) -> None:
    """Set out[a] to x_a'Du for each variable a, where u is the sparse part of column j.

    D is the diagonal matrix of `curvature`. Only the rows in which u has an entry are visited.
    """
    _, _, pointer, variable, value = matrix[:5]
    start, index, x = matrix.nonzeros
    rows = start[len(out) :]
    for a in range(len(out)):
        out[a] = 0.0
    for entry in range(pointer[j], pointer[j + 1]):
        a = variable[entry]
        for k in range(start[a], start[a + 1]):
            i = index[k]
            weighted = value[entry] * x[k] * curvature[i]
            if weighted != 0.0:
                for m in range(rows[i], rows[i + 1]):
                    out[index[m]] += weighted * x[m]


@inner
def _diagonal_rows(
    matrix: Matrix, columns: Indices, first: int, curvature: Floats, scratch: Floats, out: Floats
) -> None:
    """Write a diagonal loss's Hessian into `out`, from row `first` and up to the diagonal.

    Write the columns as X = U + 1c', with U sparse, and let D be the diagonal matrix of
    `curvature`. With g = X'D1, the Hessian is U'DU + g c' + c g' - c c' sum(D).
    """
    _, centre, pointer, variable, value = matrix[:5]
    g = np.empty(len(columns))
    sparse_products(matrix, columns, curvature, scratch, g)
    c = np.empty(len(columns))
    for i in range(len(columns)):
        j = columns[i]
        c[i] = 1.0 if pointer[j] == pointer[j + 1] else 0.0
        for entry in range(pointer[j], pointer[j + 1]):
            c[i] -= value[entry] * centre[variable[entry]]
    whole = total(curvature)
    for i in range(first, len(columns)):
        _uncentred_products(matrix, columns[i], curvature, scratch)
        for m in range(i + 1):
            cell = g[i] * c[m] + c[i] * (g[m] - c[m] * whole)
            for entry in range(pointer[columns[m]], pointer[columns[m] + 1]):
                cell += value[entry] * scratch[variable[entry]]
            out[i, m] = cell


@kernel
def extend_sparse_hessian(
    matrix: Matrix, loss: Loss, penalty: Penalty, working: WorkingSet, hessian: Hessian
) -> float:
    """Compute the Hessian's next rows after those of the coded columns, and return the work done.

    A diagonal loss with no coded columns needs only sparse products. Otherwise each column in turn
    is expanded to full length and passed to `multiply_by_hessian`.
    """
    status, out, _, panel, anchor = hessian
    coded = matrix.coded
    start = status.filled
    stop = working.size.width
    if loss.diagonal and coded == 0:
        _diagonal_rows(matrix, working.column[:stop], start, anchor.diagonal, working.scratch, out)
    else:
        stop = min(stop, start + 1 + _MOST_CELLS // len(loss.y))
        for i in range(start, stop):
            combine_sparse(matrix, working.column[i : i + 1], np.ones(1), working.scratch, panel[1])
            multiply_by_hessian(loss, anchor, panel[1:2], panel)
            level_sums(matrix.codes, panel[0], out[i, :coded])
            columns = working.column[coded : i + 1]
            sparse_products(matrix, columns, panel[0], working.scratch, out[i, coded:])
    finish_rows(penalty, working, stop, hessian)
    return (stop - start) * (costs.HESSIAN_ROW * len(loss.y) + costs.SPARSE_CELL * stop)
