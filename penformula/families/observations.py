"""The response side of the data, whatever the family."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ..arrays import Floats, Frozen, Indices, Mask, read_only
from .risk_sets import RiskSets


@dataclass(frozen=True, eq=False, kw_only=True)
class Observations(Frozen):
    """Rows that a resample leaves out stay in place, with weight 0."""

    y: Floats  # a binary response: the share of successes; survival: 1 for an event
    weights: Floats  # times the trials, if any
    offset: Floats
    trials: Floats | None = None
    frequencies: Floats | None = None  # by row: how many like rows it stands for, if weights say so
    risk_sets: RiskSets | None = None
    robust: bool = False  # are errors and tests by the sandwich?
    clusters: Indices | None = None  # by row; rows in different ones are independent
    # For each row, the set that no resample splits: its cluster, or the fold label of the user.
    resampling_units: Indices | None = None

    def take(self, rows: Mask) -> Self:
        return replace(self, weights=self.weights * rows)

    def in_clusters(self, labels: Indices) -> Self:
        """Return a copy whose rows are correlated if they have the same label."""
        codes = pd.factorize(labels)[0]  # numbered as they come up, so that names cannot matter
        return replace(self, clusters=codes, resampling_units=codes)

    def subset(self, rows: Indices) -> Self:
        """Return a copy with these rows alone, which may repeat. It has no clusters."""
        risk_sets = self.risk_sets
        if risk_sets:
            start = None if risk_sets.start is None else risk_sets.start[rows]
            stratum = risk_sets.stratum[rows]
            risk_sets = RiskSets.of(start, risk_sets.stop[rows], self.y[rows], stratum)
        return replace(
            self,
            y=self.y[rows],
            weights=self.weights[rows],
            offset=self.offset[rows],
            trials=None if self.trials is None else self.trials[rows],
            frequencies=None if self.frequencies is None else self.frequencies[rows],
            risk_sets=risk_sets,
            clusters=None,
            resampling_units=None,
        )

    @property
    def follow_up(self) -> RiskSets:
        """The survival times and risk sets. Only a family that `has_follow_up` has them."""
        assert self.risk_sets is not None
        return self.risk_sets

    @property
    def strata(self) -> Indices:
        """Each row's stratum. It is 0 throughout if the formula has no strata()."""
        return self.risk_sets.stratum if self.risk_sets else np.zeros(len(self.y), int)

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
    def people(self) -> Floats:
        """By row, how many people it stands for: its trials, times its frequency."""
        people = self.rows * (1.0 if self.trials is None else self.trials)
        return read_only(people * (1.0 if self.frequencies is None else self.frequencies))

    @cached_property
    def copies(self) -> Floats:
        """By row, how many independent rows it counts for in the likelihood."""
        if self.frequencies is None or self.robust:  # a sandwich's weights have a mean of 1
            return read_only(self.rows * 1.0)
        return read_only(self.rows * self.frequencies)

    def cluster_labels(self) -> Indices:
        """By row, as a new array. Without cluster(), each row is one."""
        return np.arange(len(self.y)) if self.clusters is None else self.clusters.copy()

    @cached_property
    def n_independent(self) -> int:
        """The number of clusters in use, or else of rows."""
        return self.nobs if self.clusters is None else len(np.unique(self.clusters[self.rows]))

    @cached_property
    def represented(self) -> float:
        """The observations that the rows stand for. Weights count only if they are whole."""
        weights = self.weights[self.rows]
        if np.array_equal(weights, np.round(weights)):
            return self.total
        if self.trials is not None:
            return float(self.trials[self.rows].sum())
        return float(self.nobs)
