"""exp and log1p as polynomials, so that the losses' loops vectorize, which libm's calls prevent.

Each result is within a few rounding errors of the true value at a point next to the argument.
"""

import math

import numpy as np

from ...arrays import Floats
from ..compiling import inlined, summing

_LOG_2 = math.log(2.0)
_EXP = np.array([1 / math.factorial(k) for k in range(14)])  # the Taylor coefficients of exp
_ATANH = 1 / np.arange(1, 32, 2)  # the Taylor coefficients of atanh(r) / r, in powers of r^2

_EXPONENT_BIAS = 1023  # a float64 stores its exponent plus this bias, above the mantissa's bits
_MANTISSA_BITS = 52
_UNDERFLOW = -707.0  # below this argument, exp returns 0
_LARGEST_POWER = 709.0  # caps the argument that chooses k, so that 2^k stays finite
_OVERFLOW = 711.0  # larger arguments are lowered to this one, whose exp is already inf


@inlined
def _polynomial(terms: Floats, x: float) -> float:
    """Return sum_k terms[k] x^k, for an even number of terms.

    Horner's rule runs on the even and the odd terms separately, so the two can run in parallel.
    """
    even = 0.0
    odd = 0.0
    for k in range(len(terms) - 2, -1, -2):
        even = even * (x * x) + terms[k]
        odd = odd * (x * x) + terms[k + 1]
    return even + x * odd


@summing
def exp(x: float) -> float:
    """Return exp(x) as 2^k exp(r), with |r| at most log(2) / 2. Results under 1e-307 are 0."""
    x = _OVERFLOW if x > _OVERFLOW else x  # unlike min(), this keeps a NaN
    bounded = min(x, _LARGEST_POWER) if x > _UNDERFLOW else _UNDERFLOW
    k = np.rint(bounded * (1 / _LOG_2))
    exponent = np.int64(np.int32(k)) + _EXPONENT_BIAS  # only a cast to 32 bits vectorizes
    power = np.int64(exponent << _MANTISSA_BITS).view(np.float64)
    return 0.0 if x < _UNDERFLOW else power * _polynomial(_EXP, x - k * _LOG_2)


@summing
def log1p(x: float) -> float:
    """Return log(1 + x) as 2 atanh(x / (2 + x)), for x between 0 and 1 only."""
    ratio = x / (2.0 + x)
    return 2.0 * ratio * _polynomial(_ATANH, ratio * ratio)
