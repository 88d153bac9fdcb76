"""Products with the design. Columns are centred and scaled as they are read, never in a copy."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Indices, read_only
from .compiling import inlined, inner, kernel, summing


class Nonzeros(NamedTuple):
    """Variables that are mostly zero. Their entries stand twice: by variable, and then by row."""

    start: Indices  # of each variable's, then of each row's, and one past the last
    place: Indices  # an entry's row; in the second half, its variable
    value: Floats


NO_NONZEROS = Nonzeros(*(read_only(np.empty(0, kind)) for kind in (np.uint64, np.uint32, float)))


class Matrix(NamedTuple):
    """The solver's columns, as sparse combinations of centred variables. It is read-only."""

    x: Floats  # variables by rows; with no rows if they are in `nonzeros`
    centre: Floats
    pointer: Indices  # by column, as in CSC; a dense column with no entries is the intercept
    variable: Indices
    value: Floats
    codes: Indices  # rows by collapsed factors: the column in which a row has its 1
    coded: int  # the number of such columns
    orthonormal: bool  # is each NORM block, under the rows' weights?
    nonzeros: Nonzeros
    density: float  # their share of the cells, or 1 if the variables are in x


@summing
def _moments_about(values: Floats, w: Floats, origin: float) -> tuple[float, float]:
    first = second = 0.0
    for i in range(len(w)):
        first += w[i] * (values[i] - origin)
        second += w[i] * (values[i] - origin) ** 2
    return first, second


@kernel
def moments(x: Floats, w: Floats, mean: Floats, variance: Floats) -> None:
    """Mean and variance of each row of x, for weights that sum to 1. A constant gets exactly 0."""
    heaviest = 0
    for i in range(len(w)):
        if w[i] > w[heaviest]:
            heaviest = i
    for j in range(len(x)):
        origin = x[j, heaviest]
        first, second = _moments_about(x[j], w, origin)
        mean[j] = origin + first
        variance[j] = max(second - first * first, 0.0)


@inner
def copy(source: Floats, target: Floats) -> None:
    """numba's own slice assignment takes seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]


@inner
def read_columns(matrix: Matrix, columns: Indices, out: Floats) -> None:
    """Write each of these dense columns into a row of `out`."""
    x, centre, pointer, variable, value = matrix[:5]
    for k in range(len(columns)):
        j = columns[k]
        start = 1.0 if pointer[j] == pointer[j + 1] else 0.0
        for i in range(out.shape[1]):
            out[k, i] = start
        for entry in range(pointer[j], pointer[j + 1]):
            row = x[variable[entry]]
            mean = centre[variable[entry]]
            multiplier = value[entry]
            target = out[k]
            if multiplier != 0.0:
                for i in range(len(row)):
                    target[i] += multiplier * (row[i] - mean)


@summing
def centred_products(x: Floats, centre: Floats, variables: Indices, v: Floats, out: Floats) -> None:
    """The product of v with each of the variables. Reading four at once is a third faster."""
    last = len(variables) - 1
    for k in range(0, len(variables), 4):
        a = variables[k]
        b = variables[min(k + 1, last)]
        c = variables[min(k + 2, last)]
        d = variables[min(k + 3, last)]
        first = second = third = fourth = 0.0
        for i in range(len(v)):
            first += (x[a, i] - centre[a]) * v[i]
            second += (x[b, i] - centre[b]) * v[i]
            third += (x[c, i] - centre[c]) * v[i]
            fourth += (x[d, i] - centre[d]) * v[i]
        out[a] = first
        out[b] = second
        out[c] = third
        out[d] = fourth


@inner
def level_sums(codes: Indices, v: Floats, out: Floats) -> None:
    """The product of v with each coded column, of which `out` has one each."""
    if len(out) == 0:
        return
    for j in range(len(out)):
        out[j] = 0.0
    for i in range(len(v)):
        value = v[i]
        if value != 0.0:
            for factor in range(codes.shape[1]):
                out[codes[i, factor]] += value


@inner
def column_products(z: Floats, v: Floats, out: Floats) -> None:
    """Set `out` to z v, where the rows of z are columns of the design."""
    np.dot(z, v, out)


@inner
def combine_columns(z: Floats, b: Floats, out: Floats) -> None:
    """Set `out` to z'b."""
    np.dot(b, z, out)


@inlined
def add_levels(codes: Indices, b: Floats, out: Floats) -> None:
    """Add to each row the coefficients of its coded columns."""
    for i in range(len(out)):
        total = out[i]
        for factor in range(codes.shape[1]):
            total += b[codes[i, factor]]
        out[i] = total
