"""The losses of generalized linear models: half a row's unit deviance, up to a constant.

Each family is written for one row, and returns the loss with its first two derivatives in the
linear predictor eta. The decorator `_over_rows` turns that function into a kernel for all rows.
"""

import math
from collections.abc import Callable

from ...arrays import Floats
from ..compiling import inlined, summing
from .series import exp, log1p

RowLoss = Callable[[float, float, float], tuple[float, float, float]]
MeanLoss = Callable[[Floats, Floats, Floats, float, float, Floats, Floats], float]


def _over_rows(row_loss: RowLoss) -> MeanLoss:
    """Return a kernel for the weighted mean of `row_loss` over the rows.

    Each family gets its own loop, because a loop that branches on the family does not vectorize.
    """
    compiled = inlined(row_loss)

    def mean_loss(
        y: Floats,
        eta: Floats,
        weights: Floats,
        total: float,
        shape: float,
        gradient: Floats,
        diagonal: Floats,
    ) -> float:
        """Return the mean loss, and write its derivatives into `gradient` and `diagonal`."""
        mean = 0.0
        scale = 1.0 / total
        for i in range(len(eta)):
            value, slope, curvature = compiled(y[i], eta[i], shape)
            share = scale * weights[i]
            # A row of weight 0 may have overflowed.
            gradient[i] = share * slope if share > 0.0 else 0.0
            diagonal[i] = share * curvature if share > 0.0 else 0.0
            mean += share * value if share > 0.0 else 0.0
        return mean

    mean_loss.__qualname__ = f"mean_{row_loss.__name__}"  # numba names the machine code after it
    return summing(mean_loss)


@_over_rows
def gaussian(y: float, eta: float, shape: float) -> tuple[float, float, float]:
    """Return (eta - y)^2 / 2 and its two derivatives."""
    error = eta - y
    return 0.5 * error * error, error, 1.0


@_over_rows
def binomial(y: float, eta: float, shape: float) -> tuple[float, float, float]:
    """Return log(1 + exp(eta)) - y eta and its two derivatives, for a proportion y."""
    odds = exp(-abs(eta))  # the odds of the less likely class, which cannot overflow
    likelier = 1.0 / (1.0 + odds)
    mean = likelier if eta > 0.0 else odds * likelier
    return log1p(odds) + max(eta, 0.0) - y * eta, mean - y, odds * likelier * likelier


@_over_rows
def poisson(y: float, eta: float, shape: float) -> tuple[float, float, float]:
    """Return exp(eta) - y eta and its two derivatives."""
    mean = exp(eta)
    return mean - y * eta, mean - y, mean


@_over_rows
def gamma(y: float, eta: float, shape: float) -> tuple[float, float, float]:
    """Return y exp(-eta) + eta and its two derivatives."""
    ratio = y * exp(-eta)
    return ratio + eta, 1.0 - ratio, ratio


@_over_rows
def negbin(y: float, eta: float, theta: float) -> tuple[float, float, float]:
    """Return (y + theta) log(1 + exp(eta) / theta) - y eta and its two derivatives.

    The first term is a logistic loss in eta - log(theta), and is computed as in `binomial`.
    """
    excess = eta - math.log(theta)
    odds = exp(-abs(excess))
    likelier = 1.0 / (1.0 + odds)
    share = likelier if excess > 0.0 else odds * likelier
    trials = y + theta
    value = trials * (log1p(odds) + max(excess, 0.0)) - y * eta
    return value, trials * share - y, trials * odds * likelier * likelier


@_over_rows
def tweedie(y: float, eta: float, power: float) -> tuple[float, float, float]:
    """Return y mu^(1 - p) / (p - 1) + mu^(2 - p) / (2 - p) and its two derivatives.

    Here mu = exp(eta), and p is `power`.
    """
    falling = y * exp((1.0 - power) * eta)
    rising = exp((2.0 - power) * eta)
    value = falling / (power - 1.0) + rising / (2.0 - power)
    return value, rising - falling, (power - 1.0) * falling + (2.0 - power) * rising
