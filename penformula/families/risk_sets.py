"""Survival times, and who is at risk at each."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Frozen, Indices

# Times are tied if coxph would tie them, by their gap over the mean time. They must also agree to
# five digits, since very skewed times have real gaps that are small beside their mean.
TIME_ROUNDING = float(np.sqrt(np.finfo(float).eps))
TIME_DIGITS = 1e-5


def time_tolerance(times: Floats, mean: float) -> Floats:
    """How far from each of these a time may lie, and differ from it only by rounding."""
    return np.minimum(TIME_ROUNDING * mean, TIME_DIGITS * np.abs(times))


def tie_close_times(times: Floats) -> Floats:
    """Times that differ only by rounding, each replaced by the least of its run."""
    distinct, place = np.unique(times.ravel(), return_inverse=True)
    apart = np.diff(distinct) > time_tolerance(distinct[1:], distinct.mean())
    opens = np.append(True, apart)
    return distinct[opens][np.cumsum(opens) - 1][place].reshape(times.shape)


@dataclass(frozen=True, eq=False)
class RiskSets(Frozen):
    """Each stratum is a run of slots: an empty one, then one for each of its event times."""

    start: Floats | None
    stop: Floats
    stratum: Indices
    enters: Indices  # by row: the last slot before it is at risk
    leaves: Indices  # by row: the last slot in which it is
    times: Floats  # by slot; -inf for a stratum's empty one

    @classmethod
    def of(cls, start: Floats | None, stop: Floats, event: Floats, stratum: Indices) -> RiskSets:
        distinct = np.append(-np.inf, np.unique(stop[event > 0]))

        def key(times: Floats) -> Indices:
            """One number that sorts by stratum, and then by the latest event time reached."""
            return stratum * len(distinct) + np.searchsorted(distinct, times, "right") - 1

        empty = stratum * len(distinct)
        entries = empty if start is None else key(start)
        exits = key(stop)
        slots = np.unique(np.append(exits[event > 0], empty))
        return cls(
            start=start,
            stop=stop,
            stratum=stratum,
            enters=np.searchsorted(slots, entries, "right") - 1,
            leaves=np.searchsorted(slots, exits, "right") - 1,
            times=distinct[slots % len(distinct)],
        )
