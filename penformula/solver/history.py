"""Starting points along a path: the parabola through the last three solutions."""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Indices, Record, Records
from .compiling import inner, new_record, record_type
from .quadratic import Quadratic

_LAMS = record_type(previous=float, earlier=float, earliest=float)  # the last three solved, or 0
# A quantity at the last lam, with its first and second divided differences along the path.
_CURVE = record_type(value=float, slope=float, second=float)
THETA, GRADIENT = range(2)


class History(NamedTuple):
    lams: Record  # _LAMS
    curves: Records  # _CURVE: by column, for THETA and for its GRADIENT, which is NaN if unknown


def new_history(columns: int) -> History:
    return History(new_record(_LAMS), np.zeros((columns, 2), _CURVE))


@inner
def start_columns(history: History, columns: Indices) -> None:
    """These columns have just entered. They were zero, and their gradients were not followed."""
    for j in columns:
        theta = history.curves[j, THETA]
        theta.value = theta.slope = theta.second = 0.0
        gradient = history.curves[j, GRADIENT]
        gradient.value = gradient.slope = gradient.second = math.nan


@inner
def _extend(curve: Record, lams: Record, lam: float, value: float) -> None:
    slope = (value - curve.value) / (lam - lams.previous)
    curve.second = (slope - curve.slope) / (lam - lams.earlier)
    curve.slope = slope
    curve.value = value


@inner
def remember(
    history: History, working: Indices, lam: float, theta: Floats, gradient: Floats
) -> None:
    """Add the solution at lam to the divided differences of the working columns."""
    lams, curves = history
    for j in working:
        _extend(curves[j, THETA], lams, lam, theta[j])
        _extend(curves[j, GRADIENT], lams, lam, gradient[j])
    lams.earliest = lams.earlier
    lams.earlier = lams.previous
    lams.previous = lam


@inner
def _forecast(curve: Record, lams: Record, lam: float) -> float:
    """The curve's change from the last lam to this one, but no further than two steps."""
    step = max(lam - lams.previous, 2 * (lams.previous - lams.earlier))
    change = step * curve.slope
    if lams.earliest > lams.earlier:
        change += step * (step + lams.previous - lams.earlier) * curve.second
    return change


@inner
def extrapolate(history: History, working: Indices, lam: float, b: Floats) -> None:
    """Centre the model further along the path, so that an old Hessian has less to predict."""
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
    """Bring the model's gradient to that point: by its own history, or else by the Hessian."""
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
