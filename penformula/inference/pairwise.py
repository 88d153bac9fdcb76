"""Multiple comparisons among means: adjusted p-values and simultaneous critical values.

Throughout, `t` holds each pair's difference divided by its standard error, `means` is the number of
means, and `df` is the degrees of freedom of the standard errors.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Indices

_INTERPOLATION_POINTS = 200  # the most tail probabilities that `_range_tail` computes exactly
_CRITICAL_POINTS = 15  # the most critical values that `games_howell` computes exactly


class PairwiseTests(NamedTuple):
    """The tests of some pairs of means, adjusted for multiple comparisons."""

    p: Floats
    # The critical value of |t| for simultaneous intervals, or None for a stepwise method.
    critical: Floats | float | None


def _range_tail(q: Floats, means: int, df: float) -> Floats:
    """Return the probability that the studentized range of `means` means exceeds each q.

    SciPy integrates anew for each value, so a long list is interpolated, to about 1e-6.
    """
    from scipy.interpolate import CubicSpline
    from scipy.stats import studentized_range

    if len(q) <= _INTERPOLATION_POINTS:
        return studentized_range.sf(q, means, df)
    grid = np.linspace(0, np.log1p(q.max()), _INTERPOLATION_POINTS)
    tail = studentized_range.sf(np.expm1(grid), means, df)
    return np.clip(CubicSpline(grid, tail)(np.log1p(q)), 0, 1)


def tukey(t: Floats, means: int, df: float, alpha: float) -> PairwiseTests:
    """Return the Tukey-Kramer tests, which refer sqrt(2) |t| to the studentized range."""
    from scipy.stats import studentized_range

    p = _range_tail(np.sqrt(2) * np.abs(t), means, df)
    return PairwiseTests(p, studentized_range.isf(alpha, means, df) / np.sqrt(2))


def games_howell(t: Floats, means: int, df: Floats, alpha: float) -> PairwiseTests:
    """Return the Games-Howell tests, which are Tukey's with each pair's own Welch `df`.

    If `df` has many distinct values, the critical values are interpolated, to about 1e-5.
    """
    from scipy.interpolate import CubicSpline
    from scipy.stats import studentized_range

    p = studentized_range.sf(np.sqrt(2) * np.abs(t), means, df)
    distinct, place = np.unique(df, return_inverse=True)
    if len(distinct) <= _CRITICAL_POINTS:
        critical = studentized_range.isf(alpha, means, distinct)[place]
    else:
        grid = np.geomspace(distinct[0], distinct[-1], _CRITICAL_POINTS)[::-1]
        exact = studentized_range.isf(alpha, means, grid)
        critical = np.exp(CubicSpline(1 / grid, np.log(exact))(1 / df))
    return PairwiseTests(p, critical / np.sqrt(2))


def bonferroni(t: Floats, df: float, alpha: float) -> PairwiseTests:
    """Return two-sided t tests, with each p-value multiplied by the number of pairs."""
    from scipy.stats import t as student

    p = np.minimum(2 * student.sf(np.abs(t), df) * len(t), 1)
    return PairwiseTests(p, student.isf(alpha / 2 / len(t), df))


def newman_keuls(t: Floats, low: Indices, high: Indices, df: float) -> PairwiseTests:
    """Return the Student-Newman-Keuls tests. `low` and `high` are the ranks of each pair's means.

    A pair differs only if every range of ranks that contains the pair differs too.
    """
    p = np.zeros((high.max() + 1, high.max() + 1))
    for span in np.unique(high - low):
        own = high - low == span
        p[low[own], high[own]] = _range_tail(np.sqrt(2) * np.abs(t[own]), span + 1, df)
    # Each range takes the largest p among the ranges that start no higher and end no lower.
    p = np.maximum.accumulate(p, axis=0)
    p = np.maximum.accumulate(p[:, ::-1], axis=1)[:, ::-1]
    return PairwiseTests(p[low, high], None)


def dunnett(t: Floats, correlation: Floats, df: float, alpha: float) -> PairwiseTests:
    """Return Dunnett's tests against a control, from the multivariate t distribution of max |t|.

    `correlation` is the correlation matrix of the statistics `t`.
    """
    from scipy.optimize import brentq
    from scipy.stats import multivariate_t

    bound = bonferroni(t, df, alpha)
    if len(t) == 1:
        return bound

    def tail(x: float) -> float:
        """Return P(max |T| > x) under the null hypothesis."""
        limit = np.full(len(t), x)
        inside = multivariate_t.cdf(
            limit, shape=correlation, df=df, lower_limit=-limit, maxpts=20_000, random_state=0
        )
        return 1 - float(inside)

    # Quasi-Monte Carlo is poor in the tail, so keep p between its unadjusted and Bonferroni values.
    p = np.clip([tail(x) for x in np.abs(t)], bound.p / len(t), bound.p)
    assert bound.critical is not None
    return PairwiseTests(p, brentq(lambda x: tail(x) - alpha, 0, bound.critical + 1, xtol=1e-4))
