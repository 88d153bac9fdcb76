"""The response side of the data, whatever the family."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..arrays import Floats, Frozen, Indices, Mask, read_only
from .risk_sets import RiskSets


@dataclass(frozen=True, eq=False, kw_only=True)
class Observations(Frozen):
    """Rows that a resample leaves out stay in place, with weight 0."""

    y: Floats  # a binary response: the share of successes; survival: 1 for an event
    weights: Floats  # times the trials, if any
    offset: Floats
    trials: Floats | None = None
    risk_sets: RiskSets | None = None

    def take(self, rows: Mask) -> Self:
        return replace(self, weights=self.weights * rows)

    def subset(self, rows: Indices) -> Self:
        """With the other rows removed. Risk sets do not allow that."""
        assert self.risk_sets is None
        return replace(
            self,
            y=self.y[rows],
            weights=self.weights[rows],
            offset=self.offset[rows],
            trials=None if self.trials is None else self.trials[rows],
        )

    @cached_property
    def rows(self) -> Mask:
        """Those in use."""
        return read_only(self.weights > 0)

    @cached_property
    def nobs(self) -> int:
        return int(self.rows.sum())

    @cached_property
    def total(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def share(self) -> Floats:
        return read_only(self.weights / self.total)

    @cached_property
    def average(self) -> float:
        return float(self.share @ self.y)

    @cached_property
    def represented(self) -> float:
        """The observations that the rows stand for. Weights count only if they are whole."""
        weights = self.weights[self.rows]
        if np.array_equal(weights, np.round(weights)):
            return self.total
        if self.trials is not None:
            return float(self.trials[self.rows].sum())
        return float(self.nobs)
