"""The design matrix X as the solver reads it, and products with densely stored variables.

Variables are centred and scaled as they are read, so the whole design is never copied.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Indices, read_only
from .compiling import inlined, inner, kernel, summing


class Nonzeros(NamedTuple):
    """The non-zero entries of sparse variables, stored by variable (CSC) and then by row (CSR)."""

    start: Indices  # where each variable's entries start, then each row's, and then the total count
    place: Indices  # each entry's row in the first half, and each entry's variable in the second
    value: Floats


NO_NONZEROS = Nonzeros(*(read_only(np.empty(0, kind)) for kind in (np.uint64, np.uint32, float)))
UNMIXED = read_only(np.empty((0, 1)))  # `Matrix.mixing` if each row has one linear predictor


class Matrix(NamedTuple):
    """A read-only design whose columns are linear combinations of centred variables.

    Dense column j is the sum of value[k] (x[variable[k]] - centre[variable[k]]) over the entries k
    from pointer[j] up to pointer[j + 1]. A dense column with no entries is the intercept.
    """

    x: Floats  # shape (variables, rows), or (variables, 0) if the values are in `nonzeros`
    centre: Floats  # the constant that is subtracted from each variable
    pointer: Indices  # where each column's entries start in `variable` and `value`, as in CSC
    variable: Indices
    value: Floats
    codes: Indices  # for each row and collapsed factor, the coded column in which the row has a 1
    coded: int  # the number of coded columns
    # Whether every NORM block is orthonormal under the rows' shares of the weight.
    orthonormal: bool
    nonzeros: Nonzeros
    density: float  # the share of non-zero values if `nonzeros` is used (at most 0.5); otherwise 1
    # For a row with several linear predictors, the matrix of predictors by depth in `mixed.py`.
    mixing: Floats = UNMIXED
    thresholds: int = 0  # an ordinal model's thresholds are the last of the coded columns


@summing
def _moments_about(values: Floats, w: Floats, origin: float) -> tuple[float, float]:
    """Return the w-weighted sums of (values - origin) and of (values - origin)^2."""
    first = second = 0.0
    for i in range(len(w)):
        first += w[i] * (values[i] - origin)
        second += w[i] * (values[i] - origin) ** 2
    return first, second


@kernel
def moments(x: Floats, w: Floats, mean: Floats, variance: Floats) -> None:
    """Fill `mean` and `variance` for each variable x[j], under weights w that sum to 1.

    Sums are taken about a value of the variable itself, so a constant has a variance of exactly 0.
    """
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
    """Copy `source` to the start of `target`. Slice assignment would take seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]


@inner
def read_columns(matrix: Matrix, columns: Indices, out: Floats) -> None:
    """Write these dense `columns` into the rows of `out`, once for each column of the design."""
    x, centre, pointer, variable, value = matrix[:5]
    depth = matrix.mixing.shape[1]
    for k in range(len(columns) // depth):
        j = columns[k * depth]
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
    """Set out[a] to (x[a] - centre[a])'v for each a in `variables`.

    Reading four variables at once is a third faster than reading them singly.
    """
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
    """Fill `out` with the sum of v over each level: the product of v with each coded column."""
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
    """Set `out` to z v: the product of v with each design column that is stored as a row of z."""
    np.dot(z, v, out)


@inner
def combine_columns(z: Floats, b: Floats, out: Floats) -> None:
    """Set `out` to z'b: the sum of the design columns in the rows of z, weighted by b."""
    np.dot(b, z, out)


@inlined
def add_levels(codes: Indices, b: Floats, out: Floats) -> None:
    """Add to each row's element of `out` the coefficients b of the levels that the row has."""
    for i in range(len(out)):
        total = out[i]
        for factor in range(codes.shape[1]):
            total += b[codes[i, factor]]
        out[i] = total
