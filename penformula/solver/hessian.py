"""The Hessian on the working set. It only steers, so it is kept for as long as that pays."""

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
    filled=np.int64,  # the positions whose rows are known
    fresh=bool,  # it is the Hessian at theta
    invalid=bool,  # it has to be computed again before the next step
    waste=float,  # work that a newer one might have saved
)
_PANEL_ROWS = 48  # computed at once: enough for a matrix product's full speed
_PANEL_CELLS = 2_000_000
_FEWEST_FOR_PRODUCT = 4  # with fewer rows, it would spend longer on its copy of the columns


class Hessian(NamedTuple):
    """That of the loss and of the penalty's quadratic term, by position."""

    status: Record  # _STATUS
    matrix: Floats  # a step adds its ridge and damping to the diagonal
    diagonal: Floats  # without those
    panel: Floats  # room for a few columns times the loss's curvature
    anchor: Derivatives  # the loss's, at the point where the Hessian was taken


def new_hessian(loss: Loss, columns: int) -> Hessian:
    status = new_record(_STATUS)
    status.invalid = True
    rows = len(loss.y)
    panel = np.empty((max(min(_PANEL_CELLS // rows, _PANEL_ROWS, columns), 2), rows))
    return Hessian(status, np.empty((0, 0)), np.empty(0), panel, new_derivatives(loss))


def enlarged(hessian: Hessian, capacity: int) -> Hessian:
    """The same Hessian, with room for so many columns."""
    filled = hessian.status.filled
    matrix = np.empty((capacity, capacity))
    matrix[:filled, :filled] = hessian.matrix[:filled, :filled]
    diagonal = np.zeros(capacity)
    diagonal[:filled] = hessian.diagonal[:filled]
    return hessian._replace(matrix=matrix, diagonal=diagonal)


@inner
def restart(status: Record) -> None:
    """Forget all rows, so that they are computed anew at the anchor."""
    status.filled = 0
    status.fresh = True
    status.invalid = False
    status.waste = 0.0


@inlined
def move_anchor(source: Derivatives, anchor: Derivatives) -> None:
    copy(source.diagonal, anchor.diagonal)
    for k in range(len(source.risk)):
        copy(source.risk[k], anchor.risk[k])
    for t in range(len(source.sums)):
        anchor.sums[t] = source.sums[t]


@inlined
def _crosstab(codes: Indices, coded: int, curvature: Floats, out: Floats) -> None:
    """A GLM's Hessian among the coded columns, on and below its diagonal."""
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
    """Write panel z' into the first rows of `out`, after the coded columns."""
    if len(panel) < _FEWEST_FOR_PRODUCT:
        for k in range(len(panel)):
            column_products(z, panel[k], out[k, coded : coded + len(z)])
    else:
        products = np.dot(panel, z.T)
        for k in range(len(panel)):
            copy(products[k], out[k, coded:])


@inlined
def finish_rows(penalty: Penalty, working: WorkingSet, stop: int, hessian: Hessian) -> None:
    """The loss's new rows are known up to the diagonal. Add the penalty's, and mirror them."""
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
    """Compute its next few rows. Returns the work done."""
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
