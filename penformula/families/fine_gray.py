"""Fine and Gray's (1999) model of the subdistribution hazard, for one of several competing events.

The partial likelihood is Cox's, but a row with a competing event stays in the later risk sets, with
a weight that falls as others are censored. solver/losses/lingering.py sums those rows.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Indices, read_only
from ..errors import OptionError
from ..solver.losses.data import ENTERS, Loss
from ..solver.losses.evaluate import derivatives_at
from .base import Export
from .cox import Cox, Ties, means_at_risk
from .observations import Observations
from .risk_sets import RiskSets


def _sums_up_to(values: Floats, stratum: Indices) -> Floats:
    """Return cumulative sums along the first axis, which start again in each stratum."""
    return pd.DataFrame(values).groupby(stratum).cumsum().to_numpy().reshape(values.shape)


def _sums_from(values: Floats, stratum: Indices) -> Floats:
    """Return the sums from each position to the end of its stratum, along the first axis."""
    return _sums_up_to(values[::-1], stratum[::-1])[::-1]


def _strata_of_slots(risk_sets: RiskSets) -> Indices:
    return np.cumsum(np.isinf(risk_sets.times))


class _Censoring(NamedTuple):
    """The Kaplan-Meier estimate of the censoring in each stratum, at every time that a row ends.

    At a tied time, the events of all causes come before the censoring.
    """

    place: Indices  # each row's time, as a position in the other fields
    stratum: Indices
    at_risk: Floats  # the weight that could be censored at each time
    hazard: Floats  # the share of that weight that is censored

    @classmethod
    def of(cls, data: Observations) -> _Censoring:
        every = RiskSets.of(None, data.follow_up.stop, np.ones(len(data.y)), data.strata)
        stratum = _strata_of_slots(every)
        ending = np.bincount(every.leaves, data.weights).astype(float)
        censored = np.bincount(every.leaves, data.weights * data.censored)
        at_risk = np.maximum(_sums_from(ending, stratum) - ending, 0.0) + censored
        return cls(every.leaves, stratum, at_risk, censored / np.maximum(at_risk, 1e-300))

    @property
    def uncensored(self) -> Floats:
        """G just before each row's time."""
        after = pd.Series(1 - self.hazard).groupby(self.stratum).cumprod().to_numpy()
        return after[self.place - 1]  # each stratum starts with an empty slot, where G is 1


class FineGray(Cox):
    """The weighted partial likelihood of the subdistribution hazard."""

    name = "fine-gray"
    ratio = "subdistribution hazard ratio"
    is_subdistribution = True

    def __init__(self, ties: Ties) -> None:
        super().__init__(ties)
        self.title = f"Fine-Gray ({ties.capitalize()} ties)"

    def loss(self, data: Observations) -> Loss:
        loss = super().loss(data)
        if data.competing is None:
            return loss
        leaves = data.follow_up.leaves
        uncensored = _Censoring.of(data).uncensored
        lingers = (data.competing > 0) & data.rows
        lingering = np.divide(data.weights, uncensored, out=np.zeros(len(leaves)), where=lingers)
        slots = loss.slots.copy()
        slots["uncensored"][leaves[data.y > 0]] = uncensored[data.y > 0]
        cells = np.array([loss.cells[0], 2 * len(slots) + leaves], np.uint32)
        return loss._replace(
            cells=read_only(cells), slots=read_only(slots), lingering=read_only(lingering)
        )

    def scores(self, data: Observations, eta: Floats, columns: Floats) -> Floats:
        """Return Cox's score residuals, plus each row's effect through the estimate of G."""
        scores = super().scores(data, eta, columns)
        if data.competing is None:
            return scores
        censoring = _Censoring.of(data)
        effect = self._effect_of_censoring(data, censoring, eta, columns)
        effect /= np.maximum(censoring.at_risk, 1e-300)[:, None]
        # A row's censoring martingale is its own censoring, less the hazard while it was at risk.
        expected = effect * censoring.hazard[:, None]
        place = censoring.place
        before = _sums_up_to(expected, censoring.stratum)[place - 1]
        psi = data.censored[:, None] * (effect - expected)[place] - before
        return scores - data.share * psi.T

    def _effect_of_censoring(
        self, data: Observations, censoring: _Censoring, eta: Floats, columns: Floats
    ) -> Floats:
        """Return q(u), the score's derivative in the censoring hazard, as times u by columns.

        It sums w exp(eta) G(t) / G(T) (x - mean x(t)) dH(t) over the rows that compete at T <= u,
        and over the event times t > u.
        """
        loss = self.loss(data)
        derivatives = derivatives_at(loss, eta)
        place = censoring.place
        size = len(censoring.hazard)
        ones_and_x = np.vstack([np.ones(len(eta)), columns])
        lingering = [np.bincount(place, derivatives.risk[ENTERS] * x, size) for x in ones_and_x]
        by_u = _sums_up_to(np.array(lingering, float).T, censoring.stratum)

        events = data.y > 0
        slot = data.follow_up.leaves[events]
        jumps = derivatives.sums["lingering"] * derivatives.sums["hazard"]
        means = np.vstack([np.ones(len(jumps)), means_at_risk(loss, eta, columns)])
        steps = np.zeros_like(by_u)
        steps[place[events]] = (jumps * means).T[slot]
        after_u = _sums_from(steps, censoring.stratum) - steps
        return by_u[:, 1:] * after_u[:, :1] - by_u[:, :1] * after_u[:, 1:]

    def last_slots(self, data: Observations) -> Indices:
        """Return each row's last slot, or after a competing event the last of its stratum."""
        risk_sets = data.follow_up
        if data.competing is None:
            return risk_sets.leaves
        stratum = _strata_of_slots(risk_sets)
        ends = np.searchsorted(stratum, stratum[risk_sets.leaves], "right") - 1
        return np.where(data.competing > 0, ends, risk_sets.leaves)

    def to_statsmodels(self, data: Observations, export: Export) -> Any:
        raise OptionError("statsmodels has no Fine-Gray model. See plot_residuals().")
