"""exp and log1p as polynomials, so that loops over them vectorize. libm's calls do not.

Each is within a few rounding errors of the true value at a neighbour of its argument.
"""

import math

import numpy as np

from .arrays import Array
from .jit import inner

_LOG_2 = math.log(2.0)
_EXP = np.array([1 / math.factorial(k) for k in range(14)])
_ATANH = 1 / np.arange(1, 32, 2)


@inner
def _polynomial(terms: Array, x: float) -> float:
    """Horner's rule on the even and the odd terms, which need not wait for each other."""
    even = odd = 0.0
    for k in range(len(terms) - 2, -1, -2):
        even, odd = even * (x * x) + terms[k], odd * (x * x) + terms[k + 1]
    return even + x * odd


@inner
def exp(x: float) -> float:
    """2^k exp(r), with |r| at most log(2)/2. Results under 1e-307 are 0."""
    x = 711.0 if x > 711.0 else x  # far enough to overflow; unlike min(), this keeps a NaN
    k = np.rint((min(x, 709.0) if x > -707.0 else -707.0) * (1 / _LOG_2))
    power = np.int64((np.int32(k) + 1023) << 52).view(np.float64)
    return 0.0 if x < -707.0 else power * _polynomial(_EXP, x - k * _LOG_2)


@inner
def log1p(x: float) -> float:
    """2 atanh(x / (2 + x)), for x between 0 and 1."""
    ratio = x / (2.0 + x)
    return 2.0 * ratio * _polynomial(_ATANH, ratio * ratio)
