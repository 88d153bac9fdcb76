"""The Hessian of the quadratic model on the working set, built a few rows at a time.

The Hessian affects the direction of a step but not the test of optimality, so the driver may keep
an old one. All rows are taken at one point, the *anchor*, even those of columns admitted later.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Indices, Record
from . import costs
from .blocks.data import Penalty
from .compiling import inlined, inner, kernel, new_record, record_type
from .losses.data import Derivatives, Loss, new_derivatives
from .losses.evaluate import multiply_by_hessian
from .matrix import column_products, copy, level_sums
from .working import WorkingSet

_STATUS = record_type(
    filled=np.int64,  # the number of leading positions whose rows have been computed
    fresh=bool,  # the anchor is the current theta
    invalid=bool,  # the Hessian has to be computed again before the next step
    waste=float,  # the work of the steps that a newer Hessian might have saved
)
_PANEL_ROWS = 48  # Hessian rows computed at once: enough for a matrix product's full speed
_PANEL_CELLS = 2_000_000  # the limit on the panel's size, although a panel has at least two rows
# With fewer rows, a matrix product loses more time copying the columns than it saves.
_FEWEST_FOR_PRODUCT = 4


class Hessian(NamedTuple):
    """The matrix X'WX + Q on the working set, by position.

    W is the mean loss's Hessian in eta at the anchor, and Q is the penalty's quadratic term.
    """

    status: Record  # a _STATUS record
    matrix: Floats  # each step overwrites the diagonal, to include the ridge and the damping
    diagonal: Floats  # the diagonal without the ridge and the damping
    panel: Floats  # scratch for W times a few columns
    anchor: Derivatives  # the loss's derivatives at the anchor, which define W


def new_hessian(loss: Loss, rows: int, columns: int) -> Hessian:
    """Return a Hessian with no capacity. The panel has at most `columns` columns of `rows`."""
    status = new_record(_STATUS)
    status.invalid = True
    panel = np.empty((max(min(_PANEL_CELLS // rows, _PANEL_ROWS, columns), 2), rows))
    return Hessian(status, np.empty((0, 0)), np.empty(0), panel, new_derivatives(loss))


def enlarged(hessian: Hessian, capacity: int) -> Hessian:
    """Return the same Hessian in arrays that can hold `capacity` columns."""
    filled = hessian.status.filled
    matrix = np.empty((capacity, capacity))
    matrix[:filled, :filled] = hessian.matrix[:filled, :filled]
    diagonal = np.zeros(capacity)
    diagonal[:filled] = hessian.diagonal[:filled]
    return hessian._replace(matrix=matrix, diagonal=diagonal)


@inner
def restart(status: Record) -> None:
    """Discard all rows of the Hessian. The caller must have moved the anchor to theta."""
    status.filled = 0
    status.fresh = True
    status.invalid = False
    status.waste = 0.0


@inlined
def move_anchor(source: Derivatives, anchor: Derivatives) -> None:
    """Copy into `anchor` every field of `source` that `multiply_by_hessian` reads.

    A new loss whose product reads other fields must copy those here.
    """
    copy(source.diagonal, anchor.diagonal)
    for k in range(len(source.risk)):
        copy(source.risk[k], anchor.risk[k])
    for t in range(len(source.sums)):
        anchor.sums[t] = source.sums[t]


@inlined
def _crosstab(codes: Indices, coded: int, curvature: Floats, out: Floats) -> None:
    """Write the lower triangle of a diagonal loss's Hessian among the coded columns into `out`.

    That part of the Hessian is the cross-tabulation of the factors, weighted by `curvature`.
    """
    for j in range(coded):
        for k in range(j + 1):
            out[j, k] = 0.0
    for i in range(len(curvature)):
        for factor in range(codes.shape[1]):
            j = codes[i, factor]
            for other in range(factor + 1):
                out[j, codes[i, other]] += curvature[i]


@inlined
def _dense_products(panel: Floats, z: Floats, coded: int, out: Floats) -> None:
    """Write panel z' into the first rows of `out`, after the first `coded` columns."""
    if len(panel) < _FEWEST_FOR_PRODUCT:
        for k in range(len(panel)):
            column_products(z, panel[k], out[k, coded : coded + len(z)])
    else:
        products = np.dot(panel, z.T)
        for k in range(len(panel)):
            copy(products[k], out[k, coded:])


@inlined
def finish_rows(penalty: Penalty, working: WorkingSet, stop: int, hessian: Hessian) -> None:
    """Complete the Hessian's rows from `status.filled` up to `stop`, and mark them as filled.

    The rows must hold the loss's part up to the diagonal. This function adds the penalty's
    quadratic term, saves the diagonal, and mirrors the rows into the upper triangle.
    """
    status, out, diagonal = hessian[:3]
    start = status.filled
    for i in range(start, stop):
        column = penalty.columns[working.column[i]]
        for k in range(column.first_entry, column.stop_entry):
            j = working.position[penalty.entries[k].column]
            if 0 <= j <= i:
                out[i, j] += penalty.entries[k].value
        diagonal[i] = out[i, i]
    for j in range(stop):
        for i in range(max(start, j + 1), stop):
            out[j, i] = out[i, j]
    status.filled = stop


@kernel
def extend_hessian(
    codes: Indices, coded: int, loss: Loss, penalty: Penalty, working: WorkingSet, hessian: Hessian
) -> float:
    """Compute the next few rows of the Hessian at the anchor, and return the work done.

    Coded columns take one call in all under a diagonal loss, and otherwise one call each. Dense
    columns take one call for each panel.
    """
    status, out, _, panel, anchor = hessian
    start = status.filled
    if start < coded and loss.diagonal:
        stop = coded
        _crosstab(codes, coded, anchor.diagonal, out)
    else:
        if start < coded:
            stop = start + 1
            factor = 0
            while penalty.blocks[factor].stop <= start:
                factor += 1
            columns = panel[1:2]
            for i in range(len(codes)):
                columns[0, i] = codes[i, factor] == start
        else:
            stop = min(start + len(panel), working.size.width)
            columns = working.z[start - coded : stop - coded]
        multiply_by_hessian(loss, anchor, columns, panel)
        for i in range(start, stop):
            level_sums(codes, panel[i - start], out[i, :coded])
        if start >= coded:
            _dense_products(panel[: stop - start], working.z[: stop - coded], coded, out[start:])
    finish_rows(penalty, working, stop, hessian)
    per_cell = costs.HESSIAN_ROW + max(stop - coded, 0) / costs.MATRIX_PRODUCT_SPEEDUP
    return (stop - start) * len(codes) * per_cell
