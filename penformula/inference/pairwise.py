"""Multiple comparisons among means with a known covariance: p-values and critical values."""

import numpy as np

from ..arrays import Array


def _range_tail(q: Array, means: int, df: float) -> Array:
    """SciPy integrates anew for each value, so a long list is interpolated (to about 1e-6)."""
    from scipy.interpolate import CubicSpline
    from scipy.stats import studentized_range

    if len(q) <= 200:
        return studentized_range.sf(q, means, df)
    grid = np.linspace(0, np.log1p(q.max()), 200)
    tail = studentized_range.sf(np.expm1(grid), means, df)
    return np.clip(CubicSpline(grid, tail)(np.log1p(q)), 0, 1)


def tukey(t: Array, means: int, df: float, alpha: float) -> tuple[Array, float]:
    from scipy.stats import studentized_range

    return _range_tail(np.sqrt(2) * np.abs(t), means, df), studentized_range.isf(
        alpha, means, df
    ) / np.sqrt(2)


def bonferroni(t: Array, df: float, alpha: float) -> tuple[Array, float]:
    from scipy.stats import t as student

    return np.minimum(2 * student.sf(np.abs(t), df) * len(t), 1), student.isf(
        alpha / 2 / len(t), df
    )


def newman_keuls(t: Array, low: Array, high: Array, df: float) -> tuple[Array, float]:
    """`low` and `high` are the pairs' ranks. A pair differs only if every range around it does."""
    p = np.zeros((high.max() + 1,) * 2)
    for span in np.unique(high - low):
        own = high - low == span
        p[low[own], high[own]] = _range_tail(np.sqrt(2) * np.abs(t[own]), span + 1, df)
    p = np.maximum.accumulate(np.maximum.accumulate(p, axis=0)[:, ::-1], axis=1)[:, ::-1]
    return p[low, high], np.nan


def dunnett(t: Array, correlation: Array, df: float, alpha: float) -> tuple[Array, float]:
    from scipy.optimize import brentq
    from scipy.stats import multivariate_t

    bound_p, bound = bonferroni(t, df, alpha)
    if len(t) == 1:
        return bound_p, bound

    def tail(x: float) -> float:
        limit = np.full(len(t), x)
        inside = multivariate_t.cdf(
            limit, shape=correlation, df=df, lower_limit=-limit, maxpts=20_000, random_state=0
        )
        return 1 - float(inside)

    # The integral is by quasi-Monte Carlo, so small p-values are held between their exact bounds.
    p = np.clip([tail(x) for x in np.abs(t)], bound_p / len(t), bound_p)
    return p, brentq(lambda x: tail(x) - alpha, 0, bound + 1, xtol=1e-4)
