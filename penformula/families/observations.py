"""The data other than the predictors: the response, weights, offset and clusters of rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..arrays import Floats, Frozen, Indices, Mask, read_only
from ..solver.losses.data import Loss
from .risk_sets import RiskSets


class ErrorStratum(NamedTuple):
    """One Error() term, whose units, such as blocks or plots, each have a random intercept."""

    name: str
    units: Indices  # each row's unit


@dataclass(frozen=True, eq=False, kw_only=True)
class Observations(Frozen):
    """The response, weights and offset of a set of rows, and how those rows were sampled.

    Every array has one entry for each row. A row that a resample leaves out stays in place with
    weight 0, and the other rows are said to be *in use*.
    """

    # The response. For the binomial family, y is the share of successes. For survival data, y is 1
    # for an event and 0 for a censored row.
    y: Floats
    weights: Floats  # w_i: the row's weight, times its number of trials if it has trials
    offset: Floats
    trials: Floats | None = None  # successes plus failures; None for any other form of response
    # The number of identical rows that each row stands for, or None without frequency weights.
    # `weights` already includes these numbers.
    frequencies: Floats | None = None
    risk_sets: RiskSets | None = None  # None unless the response is a survival time
    # Each row's competing cause, numbered from 1, or 0 if the row is censored or has the event.
    # None unless there are competing events.
    competing: Indices | None = None
    # Each row's matched set, in a conditional logistic model. No cluster splits a set, and without
    # cluster() the sets are the `clusters`.
    sets: Indices | None = None
    robust: bool = False  # whether standard errors and tests use the sandwich
    clusters: Indices | None = None  # each row's cluster, or None if all rows are independent
    # Whether a linear model's rows have one variance. False gives the levels of its factors their
    # own variances, and None lets the data decide.
    equal_variances: bool | None = True
    # The strata of Error(), from the outermost in. The outermost units are also the `clusters`.
    error_strata: tuple[ErrorStratum, ...] = ()
    # Labels of the sets of rows that no resample splits, such as clusters or the user's folds. None
    # means that rows are resampled singly.
    resampling_units: Indices | None = None

    def take(self, rows: Mask) -> Self:
        """Return a copy in which only the marked rows stay in use, and the others have weight 0."""
        return replace(self, weights=self.weights * rows)

    def in_clusters(self, labels: Indices) -> Self:
        """Return a copy in which rows with the same label form a cluster and a resampling unit."""
        # Clusters are numbered in order of appearance, so that their names cannot affect a result.
        codes = pd.factorize(labels)[0]
        return replace(self, clusters=codes, resampling_units=codes)

    def subset(self, rows: Indices) -> Self:
        """Return a copy with only the rows at these positions, which may repeat.

        The copy has no clusters, error strata or resampling units.
        """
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
            competing=None if self.competing is None else self.competing[rows],
            sets=None if self.sets is None else pd.factorize(self.sets[rows])[0],
            clusters=None,
            error_strata=(),
            resampling_units=None,
        )

    def as_loss(self, kernel: int, **others: Any) -> Loss:
        """Return the Loss of these rows for a kernel, with any of its `others` fields."""
        y, weights, offset = (
            read_only(np.ascontiguousarray(own)) for own in (self.y, self.weights, self.offset)
        )
        return Loss(kernel, y, weights, offset, self.total, **others)

    def with_events(self, y: Floats) -> Self:
        """Return a copy of survival data in which `y` marks the events, and no event competes."""
        own = self.follow_up
        risk_sets = RiskSets.of(own.start, own.stop, y, own.stratum)
        return replace(self, y=y, risk_sets=risk_sets, competing=None)

    def has_continued_rows(self) -> bool:
        """Return whether a row may continue another's follow-up, as when covariates change.

        Such a row starts when a censored row stops, in the same cluster if there are clusters.
        """
        risk_sets = self.follow_up
        if risk_sets.start is None:
            return False
        owners = np.zeros(len(self.y), int) if self.clusters is None else self.clusters
        starts = pd.MultiIndex.from_arrays([owners, risk_sets.start])
        stops = pd.MultiIndex.from_arrays([owners, risk_sets.stop])
        return bool(starts.isin(stops[self.censored]).any())

    @cached_property
    def censored(self) -> Mask:
        """A mask of the rows whose follow-up ends with no event of any cause."""
        has_competing_event = False if self.competing is None else self.competing > 0
        return read_only(~((self.y > 0) | has_competing_event))

    @property
    def follow_up(self) -> RiskSets:
        """The survival times and risk sets, which exist only if the family `has_follow_up`."""
        assert self.risk_sets is not None
        return self.risk_sets

    @property
    def strata(self) -> Indices:
        """Each row's stratum or matched set, which is 0 throughout without strata()."""
        if self.sets is not None:
            return self.sets
        return self.risk_sets.stratum if self.risk_sets else np.zeros(len(self.y), int)

    @cached_property
    def rows(self) -> Mask:
        """A mask of the rows in use, which are the rows of positive weight."""
        return read_only(self.weights > 0)

    @cached_property
    def nobs(self) -> int:
        """The number of rows in use, n."""
        return int(self.rows.sum())

    @cached_property
    def total(self) -> float:
        """The sum of the weights, W."""
        return float(self.weights.sum())

    @cached_property
    def share(self) -> Floats:
        """Each row's share of the total weight, w_i / W."""
        return read_only(self.weights / self.total)

    @cached_property
    def average(self) -> float:
        """The weighted mean of the response."""
        return float(self.share @ self.y)

    @cached_property
    def people(self) -> Floats:
        """The number of people in each row: its trials times its frequency, or 0 if not in use."""
        people = self.rows * (1.0 if self.trials is None else self.trials)
        return read_only(people * (1.0 if self.frequencies is None else self.frequencies))

    @cached_property
    def copies(self) -> Floats:
        """The number of times that each row counts in a sample size: its frequency, or else 1.

        A row that is not in use counts 0 times.
        """
        # A sandwich of clusters does not depend on how many people a row stands for.
        if self.frequencies is None or (self.robust and self.clusters is not None):
            return read_only(self.rows * 1.0)
        return read_only(self.rows * self.frequencies)

    @cached_property
    def n_copies(self) -> int:
        """The number of rows in use, with each counted as often as `copies` says."""
        return int(self.copies.sum())

    def cluster_labels(self) -> Indices:
        """Return each row's cluster in a new array. Without cluster(), each row is a cluster."""
        return np.arange(len(self.y)) if self.clusters is None else self.clusters.copy()

    @property
    def units(self) -> Indices:
        """Each row's resampling unit, which is the row itself if rows are resampled singly."""
        return self.cluster_labels() if self.resampling_units is None else self.resampling_units

    @cached_property
    def n_independent(self) -> int:
        """The number of clusters in use, G. Without cluster(), G is the number of rows in use."""
        return self.nobs if self.clusters is None else len(np.unique(self.clusters[self.rows]))

    @cached_property
    def represented(self) -> float:
        """The number of observations that the rows stand for.

        That number is W if the weights are whole numbers, and otherwise counts the trials or rows.
        """
        weights = self.weights[self.rows]
        if np.array_equal(weights, np.round(weights)):
            return self.total
        if self.trials is not None:
            return float(self.trials[self.rows].sum())
        return float(self.nobs)
