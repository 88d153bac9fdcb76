"""The search for the best partition of a factor's levels into k fused sets, for a quadratic loss.

A partition is an array of labels, from 0 to k - 1, with a label for each level.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.linalg import solve

from ...arrays import Floats, Indices, Mask

# A ridge, relative to each level's weight, that settles differences the data do not determine.
_RIDGE = 1e-8
_LEAST_GAIN = 1e-7  # a move must lower the misfit by more than this share
_MORE_STARTS = 4  # the most starting partitions that are tried besides the best k runs


class Runs:
    """The least-squares cuts of a sequence into k runs, by Fisher's (1958) dynamic program.

    A run is a stretch of consecutive values, and its cost is its weighted sum of squares about its
    mean.
    """

    def __init__(self, values: Floats, weights: Floats) -> None:
        # Element (i, j) describes the run from value i to value j. Each row's sums are taken about
        # value i, to limit rounding error.
        inside = np.triu(np.tile(weights, (len(values), 1)))
        deviation = values - values[:, None]
        total = inside.cumsum(axis=1)
        first = (inside * deviation).cumsum(axis=1)
        second = (inside * deviation**2).cumsum(axis=1)
        with np.errstate(invalid="ignore"):
            self._squares = np.where(total > 0, second - first**2 / total, np.inf)
        # Element j is the least cost of cutting the values up to j into len(self._starts) runs.
        self._least = self._squares[0]
        # Element [k - 1][j] is the start of the last run, in the best cut of values 0 to j into k.
        self._starts = [np.zeros(len(values), int)]

    def labels(self, k: int) -> Indices:
        """Return each value's run, from 0 to k - 1, in the best cut into k runs."""
        while len(self._starts) < k:
            candidates = np.append(np.inf, self._least[:-1])[:, None] + self._squares
            self._starts.append(candidates.argmin(axis=0))
            self._least = candidates.min(axis=0)
        labels = np.empty(len(self._least), int)
        stop = len(labels)
        for run in reversed(range(k)):
            start = self._starts[run][stop - 1]
            labels[start:stop] = run
            stop = start
        return labels


class Partitions:
    """A quadratic loss in one factor's effects, with a search for the partitions that fit best.

    The *misfit* of a partition is the least (b - c)' S (b - c) over effects c that are equal within
    its fused sets. Here b minimizes the loss with all levels separate, and S is `information`, the
    Hessian after profiling out the model's other terms. `weights` is the Hessian's diagonal before
    the profiling. `target` is S b.
    """

    def __init__(self, target: Floats, information: Floats, weights: Floats, ordered: bool) -> None:
        """`target` is levels by depth. That depth must be 1, except in `JointPartitions`."""
        self._levels, self._depth = target.shape
        self._weights = weights
        self._ordered = ordered
        # S is singular along the constant. Every partition can fit a constant, so adding
        # information in that direction makes S invertible and changes no misfit.
        sums = self._members(np.zeros(self._levels, int)) * weights[:, None]
        self._information = (
            information + sums / sums.sum(axis=0) @ sums.T + np.diag(_RIDGE * weights)
        )
        root = np.sqrt(weights)
        scaled = self._information / root / root[:, None]
        self._effects = solve(scaled, target.ravel() / root, assume_a="sym") / root

    def _members(self, labels: Indices) -> Floats:
        """Return the 0/1 matrix that gives each level its fused set's effects."""
        effects = labels[:, None] * self._depth + np.arange(self._depth)
        return np.eye(effects.max() + 1)[effects.ravel()]

    @cached_property
    def _order(self) -> Indices:
        return (
            np.arange(self._levels) if self._ordered else np.argsort(self._effects, kind="stable")
        )

    @cached_property
    def _runs(self) -> Runs:
        return Runs(self._effects[self._order], self._weights[self._order])

    def runs(self, k: int) -> Indices:
        """Return the best k runs of the levels, sorted by effect unless the factor is ordered.

        The other terms are held fixed, so in an unbalanced design a better partition may exist.
        """
        labels = np.empty(len(self._order), int)
        labels[self._order] = self._runs.labels(k)
        return labels

    def _set_effects(self, labels: Indices) -> Floats:
        """Return the effects that fit a partition best, as fused sets by depth."""
        members = self._members(labels)
        cross = self._information @ members
        return np.linalg.solve(members.T @ cross, cross.T @ self._effects).reshape(-1, self._depth)

    def misfit(self, labels: Indices) -> float:
        """Return the least (b - c)' S (b - c) over effects c that are equal within fused sets."""
        residual = self._effects - self._set_effects(labels)[labels].ravel()
        return float(residual @ self._information @ residual)

    def best(self, k: int) -> Indices:
        """Return the best partition into k fused sets that a local search finds.

        The search starts from the best k runs, and from the best ways to join two neighbours among
        the best k + 1 runs.
        """
        starts = [self.runs(k)]
        if k < self._levels:
            finer = self.runs(k + 1)
            joined = [finer - (finer > run) for run in range(k)]
            starts += sorted(joined, key=self.misfit)[:_MORE_STARTS]
        return min(map(self._improved, starts), key=self.misfit)

    def _improved(self, labels: Indices) -> Indices:
        """Move one level at a time to another fused set, for as long as the misfit falls."""
        misfit = self.misfit(labels)
        while True:
            changes = self._changes(labels)
            level, fused_set = np.unravel_index(np.argmin(changes), changes.shape)
            if changes[level, fused_set] >= 0:
                return labels
            moved = labels.copy()
            moved[level] = fused_set
            lower = self.misfit(moved)
            if lower >= misfit * (1 - _LEAST_GAIN):
                return labels
            labels = moved
            misfit = lower

    def _changes(self, labels: Indices) -> Floats:
        """Return the change in misfit from each possible move, as levels by fused sets.

        All the sets' effects are refitted after a move. A move frees the level, which lowers the
        misfit by one Wald statistic, and ties it to its new set, which raises the misfit by
        another. A move that is not allowed has an infinite change.
        """
        levels = np.arange(len(labels))
        members = self._members(labels)
        cross = self._information @ members
        covariance = np.linalg.inv(members.T @ cross)  # the covariance of the fused sets' effects
        pull = cross @ covariance  # the derivative of each set's effect in each level's effect
        values = self._effects @ pull
        score = self._information @ (self._effects - values[labels])
        own = self._information.diagonal()
        left = np.maximum(own - (pull * cross).sum(axis=1), _RIDGE**2 * own)
        step = score / left  # how far each level would move if it were freed from its set

        slope = 1 - pull[levels, labels][:, None] + pull
        gap = values[labels][:, None] - values + step[:, None] * slope
        variances = covariance.diagonal()
        between = variances[labels][:, None] + variances - 2 * covariance[labels]
        changes = gap**2 / (between + slope**2 / left[:, None]) - (score * step)[:, None]
        return np.where(self._allowed_moves(labels), changes, np.inf)

    def _allowed_moves(self, labels: Indices) -> Mask:
        """Mark the allowed moves, as levels by fused sets.

        No set may be emptied, and a level of an ordered factor may join only a neighbour's set.
        """
        fused_sets = np.arange(labels.max() + 1)
        allowed = (labels[:, None] != fused_sets) & (np.bincount(labels)[labels] > 1)[:, None]
        if self._ordered:
            padded = np.pad(labels, 1, mode="edge")
            allowed &= (padded[:-2, None] == fused_sets) | (padded[2:, None] == fused_sets)
        return allowed
