"""The Kaplan-Meier estimate, with weights and late entry."""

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


class KaplanMeier(NamedTuple):
    """A Kaplan-Meier survival curve, as a right-continuous step function."""

    times: Floats  # the times at which the curve drops, in ascending order
    survival: Floats  # 1 before the first drop, and then the value from each drop on

    @classmethod
    def of(cls, data: Observations, weights: Floats, censoring: bool = False) -> KaplanMeier:
        """Return the curve of the rows under `weights`, ignoring `data.weights` and any strata.

        With `censoring`, the curve is the probability of remaining uncensored. At a tied time,
        events are taken to come before censorings.
        """
        times, place = np.unique(data.follow_up.stop, return_inverse=True)
        ending = np.bincount(place, weights * data.y)
        left = at_risk(data, weights, times)
        if censoring:
            left = left - ending
            ending = np.bincount(place, weights * (1 - data.y))
        steps = ending > 0
        factors = np.maximum(1 - ending[steps] / left[steps], 0.0)
        return cls(times[steps], np.append(1.0, np.cumprod(factors)))

    def at(self, times: Floats, side: Literal["left", "right"] = "right") -> Floats:
        """Return the curve's value at each time, or with side="left" just before each time."""
        return self.survival[np.searchsorted(self.times, times, side)]
