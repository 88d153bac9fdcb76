"""The best ways to sort a factor's levels into k clusters, when the loss is quadratic."""

from __future__ import annotations

import numpy as np
from scipy.linalg import solve

from ...arrays import Floats, Indices, Mask

_RIDGE = 1e-8  # beside a level's own weight; it settles the differences that the rows leave open
_LEAST_GAIN = 1e-7  # of a move, relative to the misfit
_MORE_STARTS = 4


class Runs:
    """The least-squares cuts of a sequence into k runs, by Fisher's (1958) dynamic program."""

    def __init__(self, values: Floats, weights: Floats) -> None:
        # Row i, column j is the run from i to j. Sums start anew in each row, to keep their digits.
        inside = np.triu(np.tile(weights, (len(values), 1)))
        deviation = values - values[:, None]
        total = inside.cumsum(axis=1)
        first = (inside * deviation).cumsum(axis=1)
        second = (inside * deviation**2).cumsum(axis=1)
        with np.errstate(invalid="ignore"):
            self._squares = np.where(total > 0, second - first**2 / total, np.inf)
        self._least = self._squares[0]  # by j: the least for the values up to j, in the runs so far
        self._starts = [np.zeros(len(values), int)]  # for each k, by j: where the last run starts

    def labels(self, k: int) -> Indices:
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
    """The misfit of a partition is the least (b - c)' S (b - c), with c equal within its clusters.

    b holds the best effects of the separate levels, and S is their information, after allowing for
    the model's other terms. `weights` is its diagonal before that. The loss has the given
    `gradient` at `effects`.
    """

    def __init__(
        self, effects: Floats, gradient: Floats, information: Floats, weights: Floats, ordered: bool
    ) -> None:
        # S does not see a constant, which every partition fits. So it may have any information.
        constant = np.outer(weights, weights) / weights.sum()
        self._information = information + constant + np.diag(_RIDGE * weights)
        root = np.sqrt(weights)
        scaled = self._information / root / root[:, None]
        target = information @ effects - gradient
        self._effects = solve(scaled, target / root, assume_a="sym") / root
        self._ordered = ordered
        self._order = np.arange(len(effects))
        if not ordered:
            self._order = np.argsort(self._effects, kind="stable")
        self._runs = Runs(self._effects[self._order], weights[self._order])

    def runs(self, k: int) -> Indices:
        """The best k clusters if the other terms are held still, as they may be if balanced."""
        labels = np.empty(len(self._order), int)
        labels[self._order] = self._runs.labels(k)
        return labels

    def misfit(self, labels: Indices) -> float:
        members = np.eye(labels.max() + 1)[labels]
        cross = self._information @ members
        values = np.linalg.solve(members.T @ cross, cross.T @ self._effects)
        residual = self._effects - values[labels]
        return float(residual @ self._information @ residual)

    def best(self, k: int) -> Indices:
        """The best that `_improved` makes of k runs, and of k + 1 with two neighbours joined."""
        starts = [self.runs(k)]
        if k < len(self._order):
            finer = self.runs(k + 1)
            joined = [finer - (finer > run) for run in range(k)]
            starts += sorted(joined, key=self.misfit)[:_MORE_STARTS]
        return min(map(self._improved, starts), key=self.misfit)

    def _improved(self, labels: Indices) -> Indices:
        """Move one level at a time, for as long as that lowers the misfit."""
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
        """Levels by clusters: the change in misfit if the level moves there, with all refitted.

        A move frees the level, which gains one Wald statistic, and ties it again, which costs one.
        """
        levels = np.arange(len(labels))
        members = np.eye(labels.max() + 1)[labels]
        cross = self._information @ members
        covariance = np.linalg.inv(members.T @ cross)  # of the clusters' values
        pull = cross @ covariance  # how those follow each level's effect
        values = self._effects @ pull
        score = self._information @ (self._effects - values[labels])
        own = self._information.diagonal()
        left = np.maximum(own - (pull * cross).sum(axis=1), _RIDGE**2 * own)
        step = score / left  # of a freed level from its cluster

        slope = 1 - pull[levels, labels][:, None] + pull
        gap = values[labels][:, None] - values + step[:, None] * slope
        variances = covariance.diagonal()
        between = variances[labels][:, None] + variances - 2 * covariance[labels]
        changes = gap**2 / (between + slope**2 / left[:, None]) - (score * step)[:, None]
        return np.where(self._allowed_moves(labels), changes, np.inf)

    def _allowed_moves(self, labels: Indices) -> Mask:
        """No cluster is emptied, and an ordered factor's level can only join a neighbour."""
        fused_sets = np.arange(labels.max() + 1)
        allowed = (labels[:, None] != fused_sets) & (np.bincount(labels)[labels] > 1)[:, None]
        if self._ordered:
            padded = np.pad(labels, 1, mode="edge")
            allowed &= (padded[:-2, None] == fused_sets) | (padded[2:, None] == fused_sets)
        return allowed
