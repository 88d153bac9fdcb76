"""Spline and polynomial bases. Their knots and constants are learnt on the training rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS, basis_spline, poly, stateful_transform

from ..arrays import Floats
from ..errors import LimitError
from ..limits import MAX_BASIS, MAX_CELLS, MAX_DEGREE


def _check_size(x: Any, df: int | None, knots: Any, degree: int, state: dict[str, Any]) -> None:
    """Refuse a basis that is past the limits, before its memory is taken."""
    if degree > MAX_DEGREE:
        raise LimitError(f"A basis has degree {degree:,}; the limit is {MAX_DEGREE}.")
    columns = max(df or 0, degree + np.size(knots), np.size(state.get("knots", [])) - 2)
    if columns > MAX_BASIS or columns * np.size(x) > MAX_CELLS:
        raise LimitError(
            f"A basis would have {columns:,} columns on {np.size(x):,} rows; the limits are "
            f"{MAX_BASIS:,} columns and {MAX_CELLS:,} cells. Lower its df."
        )


def _quantile_knots(x: Floats, count: int, lower: float, upper: float) -> Floats:
    """Knots at equally spaced quantiles, and strictly between the bounds.

    Where many rows sit at a bound, as non-smokers do at 0, the quantiles are those of the others.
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
    """The lower bound, the inner knots in order, and the upper bound."""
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
    """bs(): formulaic's basis, extended past the training range as in R."""
    _check_size(x, df, knots, degree, _state)
    x = np.asarray(x, float)
    if df is not None and knots is not None:
        raise ValueError("give df or knots, not both")
    if "knots" not in _state:
        count = df - degree - include_intercept if df else 0
        used = x
        if extrapolation != "extend":  # rows beyond the bounds have no say then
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
    """ns(): cubic between the bounds and linear beyond them, with `df` columns and no constant."""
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
    # The combinations whose second derivative is 0 at both bounds.
    natural = np.linalg.qr(cubic(bounds, nu=2).T, mode="complete").Q[:, 2:]
    nearest = np.clip(x, *bounds)
    basis = (cubic(nearest) + (x - nearest)[:, None] * cubic(nearest, nu=1)) @ natural
    return dict(enumerate(basis.T, 1))


@stateful_transform
def polynomial(x: Any, degree: int = 1, raw: bool = False, _state: Any = None) -> Any:
    """poly(). With too few distinct values, formulaic would scale rounding error up to a column."""
    _check_size(x, None, None, degree, _state)
    if not raw and not _state and len(np.unique(x)) <= degree:
        raise ValueError("the degree must be less than the number of distinct values")
    return poly(x, degree, raw, _state=_state)


def cubic_regression_spline(name: str) -> Callable[..., Any]:
    """Return formulaic's cr() or cc(), within the limits."""

    @stateful_transform
    def spline(
        x: Any, df: int | None = None, knots: Any = None, *rest: Any, _state: Any, **options: Any
    ) -> Any:
        _check_size(x, df, knots, 3, _state)
        return TRANSFORMS[name](x, df, knots, *rest, _state=_state, **options)

    return spline
