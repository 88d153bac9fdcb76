"""SciPy's BLAS and LAPACK, callable from kernels.

Linking by symbol name keeps callers cacheable, which a ctypes pointer would not. The routines
read a C-ordered array as its transpose.
"""

from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from .arrays import Array
from .jit import inner

_N, _T, _L = (np.uint8(ord(letter)) for letter in "NTL")


def _routine(library: str, name: str, arguments: int) -> Any:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    binding.add_symbol(f"penformula_{name}", address)
    return types.ExternalFunction(f"penformula_{name}", types.void(*[types.uintp] * arguments))


_dgemv = _routine("blas", "dgemv", 11)
_dgemm = _routine("blas", "dgemm", 13)
_dcopy = _routine("blas", "dcopy", 5)
_dtrsv = _routine("blas", "dtrsv", 8)
_dpotrf = _routine("lapack", "dpotrf", 5)


def _address(typing_context: Any, value: Any) -> Any:
    """The address of a copy of a scalar, since Fortran takes arguments by reference."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, arguments[0]), cgutils.intp_t)

    return types.uintp(value), generate


_ref: Any = intrinsic(_address)


@inner
def copy(source: Array, target: Array) -> None:
    one = _ref(np.int32(1))
    _dcopy(_ref(np.int32(source.size)), source.ctypes.data, one, target.ctypes.data, one)


@inner
def multiply(a: Array, rows: int, x: Array, out: Array, transpose: bool) -> None:
    """Add a[:rows].T @ x to `out`, or with transpose=False set `out` to a[:rows] @ x."""
    n, one = _ref(np.int32(a.shape[1])), _ref(np.int32(1))
    _dgemv(
        _ref(_N if transpose else _T), n, _ref(np.int32(rows)), _ref(1.0), a.ctypes.data, n,
        x.ctypes.data, one, _ref(1.0 if transpose else 0.0), out.ctypes.data, one,
    )  # fmt: skip


@inner
def cross(a: Array, b: Array, out: Array, column: int) -> None:
    """Write a @ b.T into the first rows of `out`, from `column` on."""
    if len(a) < 4:  # dgemm would spend longer on its copy of b
        for k in range(len(a)):
            multiply(b, len(b), a[k], out[k, column:], False)
        return
    n, stride = _ref(np.int32(a.shape[1])), _ref(np.int32(out.shape[1]))
    _dgemm(
        _ref(_T), _ref(_N), _ref(np.int32(len(b))), _ref(np.int32(len(a))), n, _ref(1.0),
        b.ctypes.data, n, a.ctypes.data, n, _ref(0.0), out[0, column:].ctypes.data, stride,
    )  # fmt: skip


@inner
def factorize(a: Array, size: int, info: Array) -> bool:
    """Cholesky in place on the flat size-by-size `a`; False if it is not positive definite."""
    n = _ref(np.int32(size))
    _dpotrf(_ref(_L), n, a.ctypes.data, n, info.ctypes.data)
    return info[0] == 0


@inner
def substitute(a: Array, size: int, x: Array) -> None:
    """Solve in place with the factor that `factorize` left in `a`."""
    n, one = _ref(np.int32(size)), _ref(np.int32(1))
    _dtrsv(_ref(_L), _ref(_N), _ref(_N), n, a.ctypes.data, n, x.ctypes.data, one)
    _dtrsv(_ref(_L), _ref(_T), _ref(_N), n, a.ctypes.data, n, x.ctypes.data, one)
