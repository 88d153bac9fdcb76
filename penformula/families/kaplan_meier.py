"""The Kaplan-Meier estimate, with weights and late entry."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from ..arrays import Floats
from .observations import Observations


def _weight_from(times: Floats, weights: Floats, at: Floats) -> Floats:
    """That of the rows whose time is at least each of `at`."""
    order = np.argsort(times)
    beyond = np.append(np.cumsum(weights[order][::-1])[::-1], 0.0)
    return beyond[np.searchsorted(times[order], at)]


def at_risk(data: Observations, weights: Floats, times: Floats) -> Floats:
    """The weight of the rows that have entered before each time, and not left before it."""
    total = _weight_from(data.follow_up.stop, weights, times)
    if data.follow_up.start is None:
        return total
    return total - _weight_from(data.follow_up.start, weights, times)


class KaplanMeier(NamedTuple):
    times: Floats
    survival: Floats  # before the first of those, and from each on

    @classmethod
    def of(cls, data: Observations, weights: Floats, censoring: bool = False) -> KaplanMeier:
        """With `censoring`, of the time to that. At a tie, events are taken to come first."""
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
        """From the left, it is the value just before each time."""
        return self.survival[np.searchsorted(self.times, times, side)]
