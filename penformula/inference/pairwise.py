"""Multiple comparisons among means: adjusted p-values and simultaneous critical values.

Throughout, `t` holds each pair's difference divided by its standard error, `df` holds each standard
error's degrees of freedom, and `means` is the number of means.

Tukey's and Dunnett's tests refer |t| to the largest of several statistics. The distribution of that
maximum is tabulated once for a known variance, and then averaged over the estimated variance. This
takes a few milliseconds, where SciPy's integrals take as long for each single pair.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtr, stdtr, stdtrit

from ..arrays import Floats, Indices

# The values of |z| at which a tail is tabulated. They crowd near 0, and end before it underflows.
_TABULATED = 2 * np.sinh(np.linspace(0, np.arcsinh(18), 240))
_NODES = 400  # the number of nodes of the trapezoid rule, which is very precise on smooth bells
_NEGLIGIBLE = 1e-14  # the probability that the average over the variance leaves out at each end
_CRITICAL_POINTS = 15  # the most critical values that are solved for; others are interpolated
_MOST_PAIRS = 1e5  # more than twice the pairs that `posthoc()` ever tests
_LARGEST_LOADING = 0.999  # keeps the integrand of Dunnett's test smooth enough for its nodes
_LOADING_ROUNDS = 200


class PairwiseTests(NamedTuple):
    """The tests of some pairs of means, adjusted for multiple comparisons."""

    p: Floats
    critical: Floats | None  # for |t| in simultaneous intervals; None for a stepwise method


class _LargestT:
    """The distribution of the largest |t| among statistics that share an estimated variance.

    `tails` holds P(max |z| > x) for a known variance, at each x in _TABULATED.
    """

    def __init__(self, tails: Floats) -> None:
        from scipy.interpolate import make_interp_spline

        self._log_tail: Callable[[Floats], Floats] = make_interp_spline(
            _TABULATED, np.log(tails), k=5
        )

    def tail(self, t: Floats, df: Floats) -> Floats:
        """Return P(max |T| > t) = E P(max |z| > t s), where df s^2 is chi-squared on df."""
        # A large t comes mostly from a small s, so the range of log s reaches further down for it.
        low = np.log(chdtri(df, 1 - _NEGLIGIBLE) / (df + t**2)) / 2
        high = np.log(chdtri(df, _NEGLIGIBLE) / df) / 2
        log_s = np.linspace(low, high, _NODES)
        density = np.exp(df * (log_s - np.expm1(2 * log_s) / 2))
        known = np.exp(self._log_tail(np.minimum(t * np.exp(log_s), _TABULATED[-1])))
        return np.minimum((density * known).sum(axis=0) / density.sum(axis=0), 1)

    def _critical(self, alpha: float, df: Floats) -> Floats:
        """Return the critical value for each df."""
        from scipy.interpolate import CubicSpline
        from scipy.optimize import brentq

        def solve(own: float) -> float:
            bound = -stdtrit(own, alpha / _MOST_PAIRS)  # Bonferroni's value is always larger
            return brentq(lambda t: self.tail(np.array(t), np.array(own)) - alpha, 0, bound)

        distinct, place = np.unique(df.round(6), return_inverse=True)
        if len(distinct) <= _CRITICAL_POINTS:
            return np.array([solve(own) for own in distinct])[place]
        grid = np.geomspace(distinct[-1], distinct[0], _CRITICAL_POINTS)
        return np.exp(CubicSpline(1 / grid, np.log([solve(own) for own in grid]))(1 / df))

    def tests(self, t: Floats, df: Floats, alpha: float) -> PairwiseTests:
        """Return the adjusted p-values and the critical values of these statistics."""
        return PairwiseTests(self.tail(np.abs(t), df), self._critical(alpha, df))


def _studentized_range(means: int) -> _LargestT:
    """Return the distribution of the largest |t| among all pairs of independent means.

    Given that the largest mean is z, the range is within w if each other mean is above z - w.
    """
    w = np.sqrt(2) * _TABULATED
    z, step = np.linspace(w / 2 - 9, w / 2 + 9, _NODES // 2, retstep=True)
    largest = means * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) * ndtr(z) ** (means - 1)
    with np.errstate(divide="ignore"):
        beyond = -np.expm1((means - 1) * np.log1p(-ndtr(z - w) / ndtr(z)))
    return _LargestT((largest * beyond).sum(axis=0) * step)


def bonferroni(t: Floats, df: Floats, alpha: float) -> PairwiseTests:
    """Return two-sided t tests, with each p-value multiplied by the number of pairs."""
    p = np.minimum(2 * stdtr(df, -np.abs(t)) * len(t), 1)
    return PairwiseTests(p, -stdtrit(df, alpha / 2 / len(t)))


def tukey(t: Floats, means: int, df: Floats, alpha: float) -> PairwiseTests:
    """Return the Tukey-Kramer tests, which with Welch's errors and df are Games and Howell's."""
    return _studentized_range(means).tests(t, df, alpha)


def newman_keuls(t: Floats, low: Indices, high: Indices, df: Floats) -> PairwiseTests:
    """Return the Student-Newman-Keuls tests. `low` and `high` are the ranks of each pair's means.

    A pair differs only if every range of ranks that contains the pair differs too.
    """
    p = np.zeros((high.max() + 1, high.max() + 1))
    for span in np.unique(high - low):
        own = high - low == span
        p[low[own], high[own]] = _studentized_range(span + 1).tail(np.abs(t[own]), df[own])
    # Each range takes the largest p among the ranges that start no higher and end no lower.
    p = np.maximum.accumulate(p, axis=0)
    p = np.maximum.accumulate(p[:, ::-1], axis=1)[:, ::-1]
    return PairwiseTests(p[low, high], None)


def _loadings(correlation: Floats) -> Floats:
    """Return loadings whose products fit the correlations off the diagonal, by least squares."""
    off_diagonal = correlation - np.eye(len(correlation))
    loadings = np.full(len(correlation), np.sqrt(0.5))
    for _ in range(_LOADING_ROUNDS):
        others = np.maximum(loadings @ loadings - loadings**2, 1e-12)
        loadings = np.clip((loadings + off_diagonal @ loadings / others) / 2, 0, _LARGEST_LOADING)
    return loadings


def dunnett(t: Floats, correlation: Floats, df: Floats, alpha: float) -> PairwiseTests:
    """Return Dunnett's tests against a control. `correlation` is that of the statistics `t`.

    The statistics are taken as independent given one common factor z. That is exact if the means
    are independent, since z is then the error in the control's mean.
    """
    step = (_TABULATED + 9) / _NODES
    z = np.outer(np.arange(_NODES) + 0.5, step)  # only z > 0, since the integrand is symmetric
    log_inside = np.zeros_like(z)
    for loading, count in zip(*np.unique(_loadings(correlation).round(8), return_counts=True)):
        sd = np.sqrt(1 - loading**2)
        outside = ndtr((loading * z - _TABULATED) / sd) + ndtr((-loading * z - _TABULATED) / sd)
        with np.errstate(divide="ignore"):
            log_inside += count * np.log1p(-np.minimum(outside, 1))
    density = 2 * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return _LargestT((density * -np.expm1(log_inside)).sum(axis=0) * step).tests(t, df, alpha)
