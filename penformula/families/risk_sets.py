"""Survival times, the rule for when two times are tied, and the rows at risk at each event."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Frozen, Indices

# Two times are tied if their gap is at most TIME_ROUNDING times the mean time, as in R's coxph. The
# gap must also be at most TIME_DIGITS times the time itself, because very skewed times have real
# gaps that are small beside their mean.
TIME_ROUNDING = float(np.sqrt(np.finfo(float).eps))
TIME_DIGITS = 1e-5


def time_tolerance(times: Floats, mean: float) -> Floats:
    """Return the largest gap from each time that counts as rounding error, given the mean time."""
    return np.minimum(TIME_ROUNDING * mean, TIME_DIGITS * np.abs(times))


def tie_close_times(times: Floats) -> Floats:
    """Return the times, with each run that differs only by rounding set to the run's minimum."""
    distinct, place = np.unique(times.ravel(), return_inverse=True)
    apart = np.diff(distinct) > time_tolerance(distinct[1:], distinct.mean())
    opens = np.append(True, apart)
    return distinct[opens][np.cumsum(opens) - 1][place].reshape(times.shape)


@dataclass(frozen=True, eq=False)
class RiskSets(Frozen):
    """The rows' survival times, indexed by the event times at which each row is at risk.

    Each stratum is a run of *slots*: an empty slot, then one for each of the stratum's distinct
    event times. Row i is at risk at the times in (start[i], stop[i]], which are the slots t with
    enters[i] < t <= leaves[i].
    """

    start: Floats | None  # each row's entry time, or None if there is no late entry
    stop: Floats  # each row's time of event or censoring
    stratum: Indices  # each row's stratum
    enters: Indices  # for each row, the last slot of its stratum at or before its entry
    leaves: Indices  # for each row, the last slot of its stratum at or before its stop
    times: Floats  # each slot's event time, or -inf for a stratum's empty slot

    @classmethod
    def of(cls, start: Floats | None, stop: Floats, event: Floats, stratum: Indices) -> RiskSets:
        """Return the risk sets of these rows. `event` is 1 for an event and 0 for censoring."""
        distinct = np.append(-np.inf, np.unique(stop[event > 0]))

        def key(times: Floats) -> Indices:
            """Return integers that sort rows by stratum, then by the last event time reached."""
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
