"""Warm starts along a path, from the parabola in lam through the last three solutions.

Each working coefficient, and its gradient, is kept as a polynomial in Newton's divided-difference
form.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Indices, Record, Records
from .compiling import inner, new_record, record_type
from .quadratic import Quadratic

# The last three lams that were solved, latest first. Zero stands for none.
_LAMS = record_type(previous=float, earlier=float, earliest=float)
# A quantity at the last lam, with its first and second divided differences along the path.
_CURVE = record_type(value=float, slope=float, second=float)
THETA, GRADIENT = range(2)  # the second index of History.curves


class History(NamedTuple):
    """The recent course of the coefficients and their gradients along the path."""

    lams: Record  # a _LAMS record
    curves: Records  # _CURVE records with shape (columns, 2); a GRADIENT curve is NaN if unknown


def new_history(columns: int) -> History:
    return History(new_record(_LAMS), np.zeros((columns, 2), _CURVE))


@inner
def start_columns(history: History, columns: Indices) -> None:
    """Reset the curves of newly admitted columns: zero coefficients, and unknown gradients."""
    for j in columns:
        theta = history.curves[j, THETA]
        theta.value = theta.slope = theta.second = 0.0
        gradient = history.curves[j, GRADIENT]
        gradient.value = gradient.slope = gradient.second = math.nan


@inner
def _extend(curve: Record, lams: Record, lam: float, value: float) -> None:
    """Update the divided differences of `curve` with its `value` at a new lam."""
    slope = (value - curve.value) / (lam - lams.previous)
    curve.second = (slope - curve.slope) / (lam - lams.earlier)
    curve.slope = slope
    curve.value = value


@inner
def remember(
    history: History, working: Indices, lam: float, theta: Floats, gradient: Floats
) -> None:
    """Add the solution at lam to the curves of the columns that `working` lists."""
    lams, curves = history
    for j in working:
        _extend(curves[j, THETA], lams, lam, theta[j])
        _extend(curves[j, GRADIENT], lams, lam, gradient[j])
    lams.earliest = lams.earlier
    lams.earlier = lams.previous
    lams.previous = lam


@inner
def _forecast(curve: Record, lams: Record, lam: float) -> float:
    """Return the predicted change in `curve` from the last lam solved to `lam`.

    The extrapolation goes at most twice the last step in lam, and is linear until three lams have
    been solved.
    """
    step = max(lam - lams.previous, 2 * (lams.previous - lams.earlier))
    change = step * curve.slope
    if lams.earliest > lams.earlier:
        change += step * (step + lams.previous - lams.earlier) * curve.second
    return change


@inner
def extrapolate(history: History, working: Indices, lam: float, b: Floats) -> None:
    """Add each coefficient's predicted change to b, so that an old Hessian has less to correct."""
    for i in range(len(working)):
        b[i] += _forecast(history.curves[working[i], THETA], history.lams, lam)


@inner
def extrapolate_gradient(
    history: History,
    columns: Records,
    working: Indices,
    lam: float,
    theta: Floats,
    hessian: Floats,
    model: Quadratic,
) -> None:
    """Update `model.q` for the move from theta to the extrapolated `model.b`.

    A gradient is extrapolated from its own curve if that is known, and otherwise changes by H (b -
    theta). `working` lists the working columns, and `columns` is `Penalty.columns`.
    """
    b, q, _ = model
    for i in range(len(working)):
        j = working[i]
        change = _forecast(history.curves[j, GRADIENT], history.lams, lam)
        change += lam * columns[j].ridge * (b[i] - theta[j])
        if math.isnan(change):
            change = 0.0
            for k in range(len(working)):
                change += hessian[i, k] * (b[k] - theta[working[k]])
        q[i] += change
