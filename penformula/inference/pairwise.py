"""Multiple comparisons among means with a known covariance: p-values and critical values."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Indices

_INTERPOLATION_POINTS = 200
_CRITICAL_POINTS = 15


class PairwiseTests(NamedTuple):
    p: Floats
    critical: Floats | float | None  # of t, for simultaneous intervals; a stepwise method has none


def _range_tail(q: Floats, means: int, df: float) -> Floats:
    """SciPy integrates anew for each value, so a long list is interpolated (to about 1e-6)."""
    from scipy.interpolate import CubicSpline
    from scipy.stats import studentized_range

    if len(q) <= _INTERPOLATION_POINTS:
        return studentized_range.sf(q, means, df)
    grid = np.linspace(0, np.log1p(q.max()), _INTERPOLATION_POINTS)
    tail = studentized_range.sf(np.expm1(grid), means, df)
    return np.clip(CubicSpline(grid, tail)(np.log1p(q)), 0, 1)


def tukey(t: Floats, means: int, df: float, alpha: float) -> PairwiseTests:
    from scipy.stats import studentized_range

    p = _range_tail(np.sqrt(2) * np.abs(t), means, df)
    return PairwiseTests(p, studentized_range.isf(alpha, means, df) / np.sqrt(2))


def games_howell(t: Floats, means: int, df: Floats, alpha: float) -> PairwiseTests:
    """Tukey's test with each pair's own df. Many critical values are interpolated (to 1e-5)."""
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
    from scipy.stats import t as student

    p = np.minimum(2 * student.sf(np.abs(t), df) * len(t), 1)
    return PairwiseTests(p, student.isf(alpha / 2 / len(t), df))


def newman_keuls(t: Floats, low: Indices, high: Indices, df: float) -> PairwiseTests:
    """`low` and `high` are the pairs' ranks. A pair differs only if every range around it does."""
    p = np.zeros((high.max() + 1, high.max() + 1))
    for span in np.unique(high - low):
        own = high - low == span
        p[low[own], high[own]] = _range_tail(np.sqrt(2) * np.abs(t[own]), span + 1, df)
    p = np.maximum.accumulate(p, axis=0)  # ranges that start lower
    p = np.maximum.accumulate(p[:, ::-1], axis=1)[:, ::-1]  # and that end higher
    return PairwiseTests(p[low, high], None)


def dunnett(t: Floats, correlation: Floats, df: float, alpha: float) -> PairwiseTests:
    from scipy.optimize import brentq
    from scipy.stats import multivariate_t

    bound = bonferroni(t, df, alpha)
    if len(t) == 1:
        return bound

    def tail(x: float) -> float:
        limit = np.full(len(t), x)
        inside = multivariate_t.cdf(
            limit, shape=correlation, df=df, lower_limit=-limit, maxpts=20_000, random_state=0
        )
        return 1 - float(inside)

    # The integral is by quasi-Monte Carlo, so small p-values are held between their exact bounds.
    p = np.clip([tail(x) for x in np.abs(t)], bound.p / len(t), bound.p)
    assert bound.critical is not None
    return PairwiseTests(p, brentq(lambda x: tail(x) - alpha, 0, bound.critical + 1, xtol=1e-4))
