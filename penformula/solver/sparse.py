"""Products with a design whose variables are mostly zero, without forming its columns.

A column is sum_a value_a (x_a - centre_a), which is a sparse vector plus a constant. The two parts
are handled separately. Each `scratch` argument needs an element for each variable.
"""

import math
from typing import Any

from ..arrays import Floats, Indices
from .compiling import inner, kernel, summing
from .matrix import Matrix, Nonzeros

_ROUNDING = 1e-12  # a variance below this share of the mean square is rounding error


@summing
def total(v: Floats) -> float:
    result = 0.0
    for i in range(len(v)):
        result += v[i]
    return result


@summing
def product(nonzeros: Nonzeros, variable: Any, v: Floats) -> float:
    """Return the inner product of v with one uncentred variable."""
    start, index, value = nonzeros
    result = 0.0
    for k in range(start[variable], start[variable + 1]):
        result += value[k] * v[index[k]]
    return result


@inner
def sparse_products(
    matrix: Matrix, columns: Indices, v: Floats, scratch: Floats, out: Floats
) -> None:
    """Set out[i] to the product of v with column columns[i], reading each variable only once."""
    _, centre, pointer, variable, value = matrix[:5]
    whole = total(v)
    for a in range(len(scratch)):
        scratch[a] = math.nan
    for i in range(len(columns)):
        j = columns[i]
        out[i] = whole if pointer[j] == pointer[j + 1] else 0.0
        for entry in range(pointer[j], pointer[j + 1]):
            a = variable[entry]
            if math.isnan(scratch[a]):
                scratch[a] = product(matrix.nonzeros, a, v) - centre[a] * whole
            out[i] += value[entry] * scratch[a]


@inner
def combine_sparse(
    matrix: Matrix, columns: Indices, b: Floats, scratch: Floats, out: Floats
) -> None:
    """Set `out` to the sum over i of b[i] times column columns[i]."""
    _, centre, pointer, variable, value = matrix[:5]
    start, row, x = matrix.nonzeros
    for a in range(len(scratch)):
        scratch[a] = 0.0
    constant = 0.0
    for i in range(len(columns)):
        j = columns[i]
        if pointer[j] == pointer[j + 1]:
            constant += b[i]
        for entry in range(pointer[j], pointer[j + 1]):
            scratch[variable[entry]] += b[i] * value[entry]
            constant -= b[i] * value[entry] * centre[variable[entry]]
    for i in range(len(out)):
        out[i] = constant
    for a in range(len(scratch)):
        if scratch[a] != 0.0:
            for k in range(start[a], start[a + 1]):
                out[row[k]] += scratch[a] * x[k]


@kernel
def sparse_moments(nonzeros: Nonzeros, w: Floats, mean: Floats, variance: Floats) -> None:
    """Fill `mean` and `variance` for each sparse variable, under weights w that sum to 1.

    A constant has a variance of exactly 0.
    """
    start, row, x = nonzeros
    for a in range(len(mean)):
        first = second = 0.0
        for k in range(start[a], start[a + 1]):
            first += w[row[k]] * x[k]
            second += w[row[k]] * x[k] * x[k]
        mean[a] = first
        variance[a] = second - first * first
        if variance[a] < _ROUNDING * second:
            variance[a] = 0.0
