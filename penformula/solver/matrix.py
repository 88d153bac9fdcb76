"""Products with the design. Columns are centred and scaled as they are read, never in a copy."""

from .arrays import COX, Array, Blocks, Loss, Matrix, Model, Point, Work
from .blas import copy, cross, multiply
from .jit import inner, kernel
from .loss import curve


@kernel
def moments(x: Array, w: Array, mean: Array, variance: Array) -> None:
    """Mean and variance of each row of x, for weights that sum to 1. A constant gets exactly 0."""
    anchor = 0
    for i in range(len(w)):
        if w[i] > w[anchor]:
            anchor = i
    for j in range(len(x)):
        row, origin, first, second = x[j], x[j, anchor], 0.0, 0.0
        for i in range(len(w)):
            first += w[i] * (row[i] - origin)
            second += w[i] * (row[i] - origin) ** 2
        mean[j], variance[j] = origin + first, max(second - first * first, 0.0)


@inner
def read_column(matrix: Matrix, j: int, out: Array) -> None:
    intercept = matrix.pointer[j] == matrix.pointer[j + 1]
    for i in range(len(out)):
        out[i] = intercept
    for entry in range(matrix.pointer[j], matrix.pointer[j + 1]):
        row, centre = matrix.x[matrix.variable[entry]], matrix.centre[matrix.variable[entry]]
        value = matrix.value[entry]
        for i in range(len(out) if value else 0):
            out[i] += value * (row[i] - centre)


@inner
def centred_products(matrix: Matrix, variables: Array, v: Array, out: Array) -> None:
    """The product of v with each of the variables. Reading four at once is a third faster."""
    x, centre, last = matrix.x, matrix.centre, len(variables) - 1
    for k in range(0, len(variables), 4):
        a, b = variables[k], variables[min(k + 1, last)]
        c, d = variables[min(k + 2, last)], variables[min(k + 3, last)]
        first = second = third = fourth = 0.0
        for i in range(len(v)):
            first += (x[a, i] - centre[a]) * v[i]
            second += (x[b, i] - centre[b]) * v[i]
            third += (x[c, i] - centre[c]) * v[i]
            fourth += (x[d, i] - centre[d]) * v[i]
        out[a], out[b], out[c], out[d] = first, second, third, fourth


@inner
def level_sums(matrix: Matrix, v: Array, out: Array) -> None:
    """The product of v with each coded column."""
    for j in range(matrix.coded):
        out[j] = 0.0
    for i in range(len(v) if matrix.coded else 0):
        value = v[i]
        for f in range(matrix.codes.shape[1] if value != 0.0 else 0):
            out[matrix.codes[i, f]] += value


@inner
def _crosstab(matrix: Matrix, diagonal: Array, hessian: Array) -> None:
    """A GLM's Hessian among the coded columns, on and below its diagonal."""
    for j in range(matrix.coded):
        for k in range(j + 1):
            hessian[j, k] = 0.0
    for i in range(len(diagonal)):
        codes, curvature = matrix.codes[i], diagonal[i]
        for f in range(len(codes)):
            row = hessian[codes[f]]
            for other in range(f + 1):
                row[codes[other]] += curvature


@inner
def predictor(matrix: Matrix, offset: Array, z: Array, b: Array, out: Array) -> None:
    """The linear predictor for the working coefficients b."""
    copy(offset, out)
    for i in range(len(out) if matrix.coded else 0):
        total = out[i]
        for f in range(matrix.codes.shape[1]):
            total += b[matrix.codes[i, f]]
        out[i] = total
    multiply(z, len(b) - matrix.coded, b[matrix.coded :], out, True)


@inner
def network_product(blocks: Blocks, theta: Array, j: int) -> float:
    total = 0.0
    for entry in range(blocks.net_pointer[j], blocks.net_pointer[j + 1]):
        total += blocks.net_value[entry] * theta[blocks.net_index[entry]]
    return total


@kernel
def extend_hessian(
    matrix: Matrix, loss: Loss, anchor: Point, blocks: Blocks, work: Work, model: Model
) -> float:
    """Compute the next few rows of the Hessian, at the curvature `anchor`. Returns the work."""
    s, coded, hessian = work.state[0], matrix.coded, model.hessian
    start, n = s.filled, len(work.eta)
    tabled = start < coded and loss.family != COX
    if tabled:
        stop = coded
        _crosstab(matrix, anchor.diagonal, hessian)
    elif start < coded:
        stop, factor = start + 1, 0
        while blocks.start[factor + 1] <= start:
            factor += 1
        for i in range(n):
            work.panel[1, i] = matrix.codes[i, factor] == start
        curve(loss, anchor, work.panel[1:2], work.panel)
    else:
        stop = min(start + len(work.panel), s.width)
        curve(loss, anchor, work.z[start - coded : stop - coded], work.panel)
        rows = work.panel[: stop - start]
        cross(rows, work.z[: stop - coded], hessian[start:], coded)
    for i in range(start, stop):
        if not tabled:
            level_sums(matrix, work.panel[i - start], hessian[i])
        column = model.column[i]
        for entry in range(blocks.net_pointer[column], blocks.net_pointer[column + 1]):
            j = work.position[blocks.net_index[entry]]
            if 0 <= j <= i:
                hessian[i, j] += blocks.net_value[entry]
        model.diagonal[i] = hessian[i, i]
    for j in range(stop):
        for i in range(max(start, j + 1), stop):
            hessian[j, i] = hessian[i, j]
    s.filled = stop
    return (stop - start) * n * (8.0 + max(stop - coded, 0) / 4)
