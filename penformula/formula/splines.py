"""Spline and polynomial bases, with knots and constants estimated from the training data.

formulaic passes each transform a dict, `_state`. The first call, on the training rows, stores the
estimates there, and later calls reuse them.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS, basis_spline, poly, stateful_transform

from ..arrays import Floats
from ..errors import LimitError
from ..limits import MAX_BASIS, MAX_CELLS, MAX_DEGREE


def _check_size(x: Any, df: int | None, knots: Any, degree: int, state: dict[str, Any]) -> None:
    """Refuse a basis that would exceed the size limits, before its memory is allocated."""
    if degree > MAX_DEGREE:
        raise LimitError(f"A basis has degree {degree:,}; the limit is {MAX_DEGREE}.")
    columns = max(df or 0, degree + np.size(knots), np.size(state.get("knots", [])) - 2)
    if columns > MAX_BASIS or columns * np.size(x) > MAX_CELLS:
        raise LimitError(
            f"A basis would have {columns:,} columns on {np.size(x):,} rows; the limits are "
            f"{MAX_BASIS:,} columns and {MAX_CELLS:,} cells. Lower its df."
        )


def _quantile_knots(x: Floats, count: int, lower: float, upper: float) -> Floats:
    """Return `count` inner knots at equally spaced quantiles, strictly between the bounds.

    If a knot would fall on a bound, as when many rows are 0, the quantiles are taken from the
    values between the bounds. If those knots have ties, the quantiles are taken from the distinct
    values.
    """
    levels = np.linspace(0, 1, count + 2)[1:-1]
    knots = np.quantile(x, levels)
    if ((lower < knots) & (knots < upper)).all():
        return knots
    inside = x[(lower < x) & (x < upper)]
    distinct = np.unique(inside)
    if len(distinct) < count:
        raise ValueError(f"it has too few distinct values for {count} knots; lower df")
    knots = np.quantile(inside, levels)
    if (np.diff(knots) > 0).all():
        return knots
    return np.quantile(distinct, levels)


def _learn_knots(
    x: Floats, count: int, knots: Any, lower: float | None, upper: float | None
) -> list[float]:
    """Return the lower bound, the inner knots in order, and the upper bound, as one list.

    If `knots` is None, `count` knots are placed at quantiles. The bounds default to the range of x.
    """
    lower = x.min() if lower is None else lower
    upper = x.max() if upper is None else upper
    if count < 0:
        raise ValueError("df is too small")
    if knots is None:
        knots = _quantile_knots(x, count, lower, upper)
    knots = np.sort(np.atleast_1d(np.asarray(knots, float)))
    if ((knots <= lower) | (knots >= upper)).any():
        raise ValueError(f"its knots must lie strictly between {lower:g} and {upper:g}")
    return [float(lower), *knots.tolist(), float(upper)]


@stateful_transform
def b_spline(
    x: Any,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "extend",
    _state: Any = None,
) -> Any:
    """Return the B-spline basis for bs(). By default it extends past the bounds, as in R."""
    _check_size(x, df, knots, degree, _state)
    x = np.asarray(x, float)
    if df is not None and knots is not None:
        raise ValueError("give df or knots, not both")
    if "knots" not in _state:
        count = df - degree - include_intercept if df else 0
        used = x
        if extrapolation != "extend":  # rows beyond the bounds must not affect the knots
            low = -np.inf if lower_bound is None else lower_bound
            high = np.inf if upper_bound is None else upper_bound
            used = x[(low <= x) & (x <= high)]
        _state["knots"] = _learn_knots(used, count, knots, lower_bound, upper_bound)
    lower, *inner, upper = _state["knots"]
    return basis_spline(x, None, inner, degree, include_intercept, lower, upper, extrapolation)


@stateful_transform
def natural_spline(
    x: Any,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    _state: Any = None,
) -> dict[int, Floats]:
    """Return the natural cubic spline basis for ns(), as columns numbered from 1.

    The spline is cubic between the bounds and linear beyond them. The basis has no constant.
    """
    from scipy.interpolate import BSpline

    _check_size(x, df, knots, 3, _state)
    x = np.asarray(x, float)
    if df is not None and knots is not None:
        raise ValueError("give df or knots, not both")
    if "knots" not in _state:
        count = 0 if df is None else df - 1
        _state["knots"] = _learn_knots(x, count, knots, lower_bound, upper_bound)
    bounds = [_state["knots"][0], _state["knots"][-1]]
    padded = np.pad(_state["knots"], 3, mode="edge")
    # Without the first B-spline, every combination is 0 at the lower bound.
    cubic = BSpline(padded, np.eye(len(padded) - 4)[:, 1:], 3)
    # A natural spline is a combination whose second derivative is 0 at both bounds, and the last
    # columns of Q span those combinations.
    natural = np.linalg.qr(cubic(bounds, nu=2).T, mode="complete").Q[:, 2:]
    nearest = np.clip(x, *bounds)
    basis = (cubic(nearest) + (x - nearest)[:, None] * cubic(nearest, nu=1)) @ natural
    return dict(enumerate(basis.T, 1))


@stateful_transform
def polynomial(x: Any, degree: int = 1, raw: bool = False, _state: Any = None) -> Any:
    """Return the basis for poly(), which is orthogonal unless `raw`.

    Too few distinct values are refused, because formulaic would scale up rounding error to make the
    remaining columns.
    """
    _check_size(x, None, None, degree, _state)
    if not raw and not _state and len(np.unique(x)) <= degree:
        raise ValueError("the degree must be less than the number of distinct values")
    return poly(x, degree, raw, _state=_state)


def cubic_regression_spline(name: str) -> Callable[..., Any]:
    """Return formulaic's transform `name` (cr, cs or cc), with a check of the size limits."""

    @stateful_transform
    def spline(
        x: Any, df: int | None = None, knots: Any = None, *rest: Any, _state: Any, **options: Any
    ) -> Any:
        _check_size(x, df, knots, 3, _state)
        return TRANSFORMS[name](x, df, knots, *rest, _state=_state, **options)

    return spline
