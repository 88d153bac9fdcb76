"""The baseline hazard of a Cox fit, and the survival curves that follow from it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats, Frozen, Indices, Mask
from ..errors import LimitError
from ..limits import MAX_CELLS
from .risk_sets import RiskSets, time_tolerance


@dataclass(frozen=True, eq=False)
class BaselineHazard(Frozen):
    """The cumulative hazard H(t) at a linear predictor of zero: a step function for each stratum.

    The strata's steps lie end to end in `times` and `log_cumulative`.
    """

    edges: Indices  # stratum s has the steps edges[s]:edges[s + 1]
    times: Floats  # the time of each step; each stratum starts with a step at -inf, where H is 0
    log_cumulative: Floats  # log H from each step until the next
    follow_up: Floats  # each stratum's longest follow-up, beyond which H is unknown
    # The times at which curves are given by default. They are the distinct times at which training
    # rows ended, or in a loaded model only the event times.
    default_times: Floats
    mean_time: float  # the mean of the training rows' distinct end times, for `time_tolerance`

    @classmethod
    def of(cls, risk_sets: RiskSets, log_jumps: Floats) -> BaselineHazard:
        """Return the baseline whose H jumps by exp(log_jumps) at the slots of `risk_sets`."""
        edges = np.append(np.flatnonzero(np.isinf(risk_sets.times)), len(log_jumps))
        by_stratum = [np.logaddexp.accumulate(own) for own in np.split(log_jumps, edges[1:-1])]
        follow_up = np.zeros(len(by_stratum))
        np.maximum.at(follow_up, risk_sets.stratum, risk_sets.stop)
        observed = np.unique(risk_sets.stop)
        log_cumulative = np.concatenate(by_stratum)
        return cls(
            edges, risk_sets.times, log_cumulative, follow_up, observed, float(observed.mean())
        )

    @classmethod
    def mean(cls, each: list[BaselineHazard]) -> BaselineHazard:
        """Return the baseline whose log H is the mean of several fits' to the same outcome."""
        return replace(
            each[0], log_cumulative=np.mean([own.log_cumulative for own in each], axis=0)
        )

    def reached_by(self, times: Floats) -> Floats:
        """Return each time plus its tolerance, so that rounding error cannot miss a step."""
        return times + time_tolerance(times, self.mean_time)

    def is_past_follow_up(self, time: float) -> Mask:
        """Return, for each stratum, whether `time` is beyond the stratum's longest follow-up."""
        return time > self.reached_by(self.follow_up)

    def log_cumulative_at(self, times: Floats, strata: Indices) -> Floats:
        """Return log H as times by strata. Beyond a stratum's follow-up, its last value is used."""
        reached = self.reached_by(times)
        hazards = np.empty((len(times), len(strata)))
        for k, s in enumerate(strata):
            own = slice(self.edges[s], self.edges[s + 1])
            latest = np.searchsorted(self.times[own], reached, "right") - 1
            hazards[:, k] = self.log_cumulative[own][latest]
        return hazards

    def survival(self, eta: Floats, stratum: Indices, times: Floats) -> Floats:
        """Return the survival probabilities exp(-H(t) exp(eta)), as times by subjects.

        `eta` and `stratum` have an entry for each subject. A probability is NaN beyond the
        stratum's follow-up, and for a stratum of -1, which stands for a missing value.
        """
        if len(times) * len(eta) > MAX_CELLS:
            raise LimitError(
                f"{len(eta):,} curves at {len(times):,} times are past the limit of {MAX_CELLS:,} "
                "cells. Pass times=, or fewer rows."
            )
        strata, place = np.unique(stratum, return_inverse=True)
        hazards = self.log_cumulative_at(times, np.maximum(strata, 0))
        hazards[times[:, None] > self.reached_by(self.follow_up[strata])] = np.nan
        hazards[:, strata < 0] = np.nan
        curves = hazards.take(place, axis=1)
        curves += eta  # in place, since the result may be large
        with np.errstate(over="ignore"):
            np.exp(curves, out=curves)
        np.negative(curves, out=curves)
        return np.exp(curves, out=curves)
