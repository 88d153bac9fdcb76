"""The Kaplan-Meier and Aalen-Johansen estimates, with weights and late entry.

Each estimate is of the rows under the given `weights`, and ignores `data.weights` and any strata.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from ..arrays import Floats
from .observations import Observations


def _weight_from(times: Floats, weights: Floats, at: Floats) -> Floats:
    """Return, for each time in `at`, the total weight of the rows whose `times` are no earlier."""
    order = np.argsort(times)
    beyond = np.append(np.cumsum(weights[order][::-1])[::-1], 0.0)
    return beyond[np.searchsorted(times[order], at)]


def at_risk(data: Observations, weights: Floats, times: Floats) -> Floats:
    """Return the total weight at risk at each time t, from the rows with start < t <= stop."""
    total = _weight_from(data.follow_up.stop, weights, times)
    if data.follow_up.start is None:
        return total
    return total - _weight_from(data.follow_up.start, weights, times)


class StepCurve(NamedTuple):
    """A right-continuous step function of time."""

    times: Floats  # the times of the steps, in ascending order
    values: Floats  # the value before the first step, and then the value from each step on

    def at(self, times: Floats | float, side: Literal["left", "right"] = "right") -> Floats:
        """Return the curve's value at each time, or with side="left" just before each time."""
        return self.values[np.searchsorted(self.times, times, side)]


def _share(ending: Floats, left: Floats) -> Floats:
    """Return the share of the weight `left` that ends at each time, which is at most 1."""
    return np.divide(ending, np.maximum(left, ending), out=np.zeros(len(left)), where=ending > 0)


def _product_limit(times: Floats, hazards: Floats) -> StepCurve:
    steps = hazards > 0
    return StepCurve(times[steps], np.append(1.0, np.cumprod(1 - hazards[steps])))


class _LifeTable(NamedTuple):
    """The total weights at each distinct time at which a row ends."""

    times: Floats
    at_risk: Floats
    events: Floats
    competing: Floats
    censored: Floats

    @classmethod
    def of(cls, data: Observations, weights: Floats) -> _LifeTable:
        times, place = np.unique(data.follow_up.stop, return_inverse=True)
        endings = (data.y, (data.y == 0) & ~data.censored, data.censored)
        totals = (np.bincount(place, weights * rows).astype(float) for rows in endings)
        return cls(times, at_risk(data, weights, times), *totals)


def kaplan_meier(data: Observations, weights: Floats) -> StepCurve:
    """Return the Kaplan-Meier curve of the event, in which competing events count as censored."""
    table = _LifeTable.of(data, weights)
    return _product_limit(table.times, _share(table.events, table.at_risk))


def uncensored(data: Observations, weights: Floats) -> StepCurve:
    """Return the probability of remaining uncensored. At a tied time, censoring comes last."""
    table = _LifeTable.of(data, weights)
    left = table.at_risk - table.events - table.competing
    return _product_limit(table.times, _share(table.censored, left))


def aalen_johansen(data: Observations, weights: Floats) -> StepCurve:
    """Return the risk of the event, which without competing events is 1 - `kaplan_meier`."""
    table = _LifeTable.of(data, weights)
    event_free = _product_limit(table.times, _share(table.events + table.competing, table.at_risk))
    if data.competing is None:
        return StepCurve(event_free.times, 1 - event_free.values)
    steps = table.events > 0
    gains = event_free.at(table.times, "left") * _share(table.events, table.at_risk)
    return StepCurve(table.times[steps], np.minimum(np.append(0.0, np.cumsum(gains[steps])), 1.0))
