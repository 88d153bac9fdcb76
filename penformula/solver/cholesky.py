"""Cholesky factorization, solves and updates for the equations of a Newton step.

Matrices are flat and row-major, and A = U'U with U stored in the upper triangle.
"""

import ctypes
import math
from collections.abc import Callable

import numpy as np
from numba.extending import get_cython_function_address

from ..arrays import Floats, Indices
from .compiling import inner, summing

Routine = Callable[..., None]

# numba's own cholesky() raises on an indefinite matrix, and then leaks memory. Kernels take
# LAPACK's routine as an argument, because a kernel that held it as a global could not be cached.
DPOTRF: Routine = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(
    get_cython_function_address("scipy.linalg.cython_lapack", "dpotrf")
)
_TRIANGLE, _ORDER, _INFO = range(3)  # indices into the array from `new_arguments`


def new_arguments() -> Indices:
    """Return an array for dpotrf's scalars UPLO, N and INFO, which LAPACK takes by address.

    UPLO is "L", because LAPACK's column-major lower triangle is the row-major upper triangle.
    """
    return np.frombuffer(b"LLLL" + bytes(8), np.int32).copy()


@inner
def factorize(dpotrf: Routine, arguments: Indices, a: Floats, size: int) -> bool:
    """Overwrite `a` with its factor U. Return False if `a` is not positive definite."""
    arguments[_ORDER] = size
    order = arguments[_ORDER:].ctypes
    dpotrf(arguments[_TRIANGLE:].ctypes, order, a.ctypes, order, arguments[_INFO:].ctypes)
    return arguments[_INFO] == 0


@summing
def solve(factor: Floats, x: Floats) -> None:
    """Overwrite x with (U'U)^-1 x, by forward and back substitution."""
    size = np.uint64(len(x))  # unsigned indices need no test for being negative
    one = np.uint64(1)
    for i in range(size):
        row = i * size
        solved = x[i] / factor[row + i]
        x[i] = solved
        for j in range(i + one, size):
            x[j] -= solved * factor[row + j]
    for back in range(size):
        last = size - one - back
        row = last * size
        total = 0.0
        for j in range(last + one, size):
            total += factor[row + j] * x[j]
        x[last] = (x[last] - total) / factor[row + last]


@inner
def add_to_diagonal(factor: Floats, k: int, root: float, scratch: Floats) -> None:
    """Update the factor U in place for adding root^2 to A[k, k], by Givens rotations.

    `scratch` is overwritten, and its length must be the order of A.
    """
    size = len(scratch)
    for j in range(size):
        scratch[j] = 0.0
    scratch[k] = root
    for i in range(k, size):
        row = factor[i * size + i : (i + 1) * size]
        rest = scratch[i:]
        radius = math.sqrt(row[0] * row[0] + rest[0] * rest[0])
        cosine = row[0] / radius
        sine = rest[0] / radius
        for j in range(len(row)):
            rotated = cosine * row[j] + sine * rest[j]
            rest[j] = cosine * rest[j] - sine * row[j]
            row[j] = rotated
