"""The search for a partition of a factor's levels, if each level has a vector of effects.

That is so in a multinomial model. Vectors have no order along which to cut the levels into runs, so
the search starts from an agglomeration, which joins the two nearest fused sets at each step.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...arrays import Floats, Indices
from .partitions import Partitions

_CANDIDATES = 10  # the most moves whose change in misfit is computed exactly


class JointPartitions(Partitions):
    """`Partitions` for a loss in which each level has `depth` consecutive effects."""

    @cached_property
    def _agglomeration(self) -> dict[int, Indices]:
        """A partition for each number of fused sets, from joins that raise the misfit least.

        A join raises the misfit by Wald's statistic for the difference between the two sets. The
        effects and their covariance are then conditioned on that difference being zero.
        """
        depth = self._depth
        effects = self._effects
        covariance = np.linalg.inv(self._information)
        labels = np.arange(self._levels)
        found: dict[int, Indices] = {self._levels: labels}
        for sets in range(self._levels, 1, -1):
            first, second = np.triu_indices(sets, 1)
            if self._ordered:
                first, second = np.arange(sets - 1), np.arange(1, sets)
            by_set = effects.reshape(sets, depth)
            blocks = covariance.reshape(sets, depth, sets, depth).swapaxes(1, 2)
            gaps = (by_set[first] - by_set[second])[:, :, None]
            variances = blocks[first, first] + blocks[second, second]
            variances -= blocks[first, second] + blocks[second, first]
            weighted = np.linalg.solve(variances, gaps)
            best = np.argmin((gaps * weighted).sum(axis=(1, 2)))

            kept = np.arange(sets).repeat(depth) != second[best]
            cross = (blocks[:, first[best]] - blocks[:, second[best]]).reshape(-1, depth)[kept]
            effects = effects[kept] - cross @ weighted[best, :, 0]
            covariance = covariance[kept][:, kept] - cross @ np.linalg.solve(
                variances[best], cross.T
            )
            labels = np.where(labels == second[best], first[best], labels - (labels > second[best]))
            found[sets - 1] = labels
        return found

    def runs(self, k: int) -> Indices:
        """Return the agglomeration's partition into k fused sets."""
        return self._agglomeration[k]

    def _changes(self, labels: Indices) -> Floats:
        """Return the change in misfit from the most promising moves, and infinity for the others.

        A move's promise is its change in misfit if no set's effects were refitted after it.
        """
        depth = self._depth
        levels = np.arange(self._levels)
        values = self._set_effects(labels)
        score = self._information @ (self._effects - values[labels].ravel())
        own = self._information.reshape(self._levels, depth, self._levels, depth)[levels, :, levels]
        steps = values - values[labels][:, None]
        promise = np.einsum("lks,lst,lkt->lk", steps, own, steps)
        promise -= 2 * np.einsum("lks,ls->lk", steps, score.reshape(-1, depth))
        promise[~self._allowed_moves(labels)] = np.inf

        misfit = self.misfit(labels)
        changes = np.full(promise.shape, np.inf)
        for level, fused_set in zip(
            *np.unravel_index(promise.argsort(None)[:_CANDIDATES], promise.shape)
        ):
            if promise[level, fused_set] < np.inf:
                moved = np.where(levels == level, fused_set, labels)
                changes[level, fused_set] = self.misfit(moved) - misfit
        return changes
