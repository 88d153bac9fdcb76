"""The risk of an event where other events compete with it, from a Cox model for each cause.

With h_k(s) the hazard of cause k at step s, h their sum, and cause 0 the event of interest, the
risk by time t is the product-limit sum of Benichou and Gail (1990):

    F(t) = sum over s <= t of h_0(s) * product over u < s of (1 - h(u))
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Frozen, Indices
from ..solver.compiling import kernel
from .baseline import BaselineHazard
from .cox import tie_steps
from .outcome import Outcome

_SUBJECTS_AT_ONCE = 1_024  # so many subjects' working arrays stay in the processor's cache
_LARGEST_LOG = 300.0  # a cap on both factors of a hazard, so that their product stays finite


@kernel
def _accumulate(jumps: Floats, ends: Indices, ratios: Floats, work: Floats, out: Floats) -> None:
    """Set out[j] to each subject's F after ends[j] steps, for ascending `ends`.

    `jumps` is steps by causes, `ratios` is causes by subjects, and `work` is 3 by subjects. If the
    hazards of a step add up to more than 1, they are scaled to a sum of 1.
    """
    event_free = work[0]
    risk = work[1]
    hazard = work[2]
    subjects = len(risk)
    for i in range(subjects):
        event_free[i] = 1.0
        risk[i] = 0.0
    done = 0
    for j in range(len(ends)):
        for s in range(done, ends[j]):
            own = jumps[s, 0]
            for i in range(subjects):
                hazard[i] = own * ratios[0, i]
            for k in range(1, len(ratios)):
                jump = jumps[s, k]
                for i in range(subjects):
                    hazard[i] += jump * ratios[k, i]
            if own > 0.0:
                for i in range(subjects):
                    risk[i] += event_free[i] * own * ratios[0, i] / max(hazard[i], 1.0)
            for i in range(subjects):
                event_free[i] *= max(1.0 - hazard[i], 0.0)
        done = ends[j]
        for i in range(subjects):
            out[j, i] = min(risk[i], 1.0)


def _bounded_exp(logs: Floats) -> Floats:
    return np.ascontiguousarray(np.exp(np.minimum(logs, _LARGEST_LOG)))


@dataclass(frozen=True, eq=False)
class CauseHazards(Frozen):
    """The baseline hazard of every cause, at steps that all the causes share.

    Each event of any cause is a step, or under Breslow's rule each event time. The strata's steps
    lie end to end. Cause 0 is the event of interest.
    """

    edges: Indices  # stratum s has the steps edges[s]:edges[s + 1]
    times: Floats  # the time of each step; tied events repeat their time
    log_jumps: Floats  # causes by steps: the log hazard at a linear predictor of zero

    @classmethod
    def of(cls, outcome: Outcome, events: list[Floats], etas: list[Floats]) -> CauseHazards:
        """Return the hazards, given each cause's 0/1 `events` and its linear predictors.

        `etas[k]` has a row for each of cause k's completed tables, whose log hazards are averaged.
        Under Efron's rule, tied events leave the risk set together, whatever their causes. Models
        without terms then give the Aalen-Johansen estimate exactly.
        """
        every = outcome.with_events(np.sum(events, axis=0))
        slots = every.follow_up
        log_jumps = []
        for own, tables in zip(events, etas):
            steps = [tie_steps(every.loss, eta) for eta in tables]
            slot = steps[0].slot
            weight = np.bincount(slots.leaves, outcome.weights * own, len(slots.times))
            with np.errstate(divide="ignore"):
                log_weight = np.log(weight[slot] / np.bincount(slot)[slot])
            log_jumps.append(log_weight - np.mean([own.log_at_risk for own in steps], axis=0))
        openings = np.append(np.flatnonzero(np.isinf(slots.times)), len(slots.times))
        return cls(np.searchsorted(slot, openings), slots.times[slot], np.array(log_jumps))


def one_minus_risk(
    baseline: BaselineHazard,
    hazards: CauseHazards | None,
    etas: Floats,
    stratum: Indices,
    times: Floats,
) -> Floats:
    """Return 1 - F(t) as times by subjects, or NaN where `BaselineHazard.survival` gives NaN.

    `baseline` is the event's own, and suffices if `hazards` is None. `etas` is causes by subjects.
    """
    is_complete = ~np.isnan(etas).any(axis=0)
    curves = baseline.survival(np.where(is_complete, etas[0], np.nan), stratum, times)
    if hazards is None:
        return curves
    order = np.argsort(times)
    reached = baseline.reached_by(times[order])
    known = np.flatnonzero(is_complete & (stratum >= 0))
    for s in np.unique(stratum[known]):
        steps = slice(hazards.edges[s], hazards.edges[s + 1])
        ends = np.searchsorted(hazards.times[steps], reached, "right")
        jumps = _bounded_exp(hazards.log_jumps[:, steps].T)
        members = known[stratum[known] == s]
        for first in range(0, len(members), _SUBJECTS_AT_ONCE):
            some = members[first : first + _SUBJECTS_AT_ONCE]
            risks = np.empty((len(times), len(some)))
            _accumulate(jumps, ends, _bounded_exp(etas[:, some]), np.empty((3, len(some))), risks)
            cells = np.ix_(order, some)
            curves[cells] = np.where(np.isnan(curves[cells]), np.nan, 1 - risks)
    return curves
