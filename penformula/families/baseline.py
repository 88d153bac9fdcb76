"""The baseline hazard of a Cox fit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Frozen, Indices, Mask
from ..errors import LimitError
from ..limits import MAX_CELLS
from .risk_sets import RiskSets, time_tolerance


@dataclass(frozen=True, eq=False)
class BaselineHazard(Frozen):
    """A step function for each stratum, for a linear predictor of zero."""

    edges: Indices  # where each stratum's steps begin, and one past the last
    times: Floats  # of the steps; each stratum's first is -inf
    log_cumulative: Floats  # the log of H from each step on
    follow_up: Floats  # by stratum: the longest
    default_times: Floats  # of curves: the distinct times at which training rows ended
    mean_time: float  # their mean, which says how near a time is to differing only by rounding

    @classmethod
    def of(cls, risk_sets: RiskSets, log_jumps: Floats) -> BaselineHazard:
        edges = np.append(np.flatnonzero(np.isinf(risk_sets.times)), len(log_jumps))
        by_stratum = [np.logaddexp.accumulate(own) for own in np.split(log_jumps, edges[1:-1])]
        follow_up = np.zeros(len(by_stratum))
        np.maximum.at(follow_up, risk_sets.stratum, risk_sets.stop)
        observed = np.unique(risk_sets.stop)
        log_cumulative = np.concatenate(by_stratum)
        return cls(
            edges, risk_sets.times, log_cumulative, follow_up, observed, float(observed.mean())
        )

    def _reached_by(self, times: Floats) -> Floats:
        """The latest times that differ from these only by rounding."""
        return times + time_tolerance(times, self.mean_time)

    def is_past_follow_up(self, time: float) -> Mask:
        """By stratum: is its baseline unknown at this time?"""
        return time > self._reached_by(self.follow_up)

    def log_cumulative_at(self, times: Floats, strata: Indices) -> Floats:
        """Times by these strata."""
        reached = self._reached_by(times)
        hazards = np.empty((len(times), len(strata)))
        for k, s in enumerate(strata):
            own = slice(self.edges[s], self.edges[s + 1])
            latest = np.searchsorted(self.times[own], reached, "right") - 1
            hazards[:, k] = self.log_cumulative[own][latest]
        return hazards

    def survival(self, eta: Floats, stratum: Indices, times: Floats) -> Floats:
        """exp(-H(t) exp(eta)), as times by subjects. Past a stratum's follow-up it is not known.

        Nor is it for a stratum of -1.
        """
        if len(times) * len(eta) > MAX_CELLS:
            raise LimitError(
                f"{len(eta):,} curves at {len(times):,} times are past the limit of {MAX_CELLS:,} "
                "cells. Pass times=, or fewer rows."
            )
        strata, place = np.unique(stratum, return_inverse=True)
        hazards = self.log_cumulative_at(times, np.maximum(strata, 0))
        hazards[times[:, None] > self._reached_by(self.follow_up[strata])] = np.nan
        hazards[:, strata < 0] = np.nan
        curves = hazards.take(place, axis=1)
        curves += eta  # in place, since the result may be large
        with np.errstate(over="ignore"):
            np.exp(curves, out=curves)
        np.negative(curves, out=curves)
        return np.exp(curves, out=curves)
