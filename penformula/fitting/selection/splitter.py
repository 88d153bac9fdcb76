"""The search for the fewest fused sets of one factor that a lack-of-fit test does not reject."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from ...arrays import Floats, Indices
from ..likelihood.components import VarianceComponents
from ..likelihood.fit import UnpenalizedFit
from ..likelihood.pooled import Maximized
from ..likelihood.significance import Test, small_sample_factor, tail
from ..likelihood.term_tests import TermTests
from ..structure import Structure
from .joint_partitions import JointPartitions
from .partitions import Partitions

_MOST_EXPANSIONS = 5  # the most further quadratic approximations, for one number of fused sets
# A level's least weight, relative to the heaviest level's. A level with no events has almost none.
_LEAST_WEIGHT = 1e-12


class _Candidate(NamedTuple):
    """The best partition found for one number of fused sets, with its lack-of-fit test."""

    labels: Indices  # the partition of the levels that occur in the rows in use
    test: Test


class _LevelLoss(NamedTuple):
    """The loss b' S b / 2 - t' b, in the effects b of a factor's levels."""

    target: Floats  # t, as levels by depth
    information: Floats  # S
    weights: Floats  # as in `Partitions`


class Splitter:
    """The lack-of-fit tests of one factor's partitions against its separate levels.

    `structure` gives the rest of the model. `pooled` says that independent factors are fused there,
    which may raise the error variance. `tried` holds the candidate for each number of fused sets
    that has been tested.
    """

    def __init__(self, tests: TermTests, structure: Structure, block: int, pooled: bool) -> None:
        design = tests.design
        self._tests = tests
        self._structure = structure
        self._block = block
        self._term = design.layout.collapsed[block]
        self._present = np.unique(design.codes[self._term][design.outcome.rows])
        self._separate = tests.full if structure == tests.structure else tests.fit(structure)
        self._noise = 1.0
        if pooled:  # differences hidden within other factors' fused sets act as more noise
            self._noise = max(self._separate.dispersion / tests.full.dispersion, 1.0)
        self._partitions = self._expand(self._separate)
        self.tried: dict[int, _Candidate] = {}

    def _expand(self, fit: Maximized) -> Partitions:
        """Return the quadratic approximation at `fit` to the loss in the factor's effects.

        With several variances, that is Wald's statistic. A pooled fit has its tables' mean.
        """
        tests = self._tests
        fits = zip(fit.each, self._separate.each, tests.full.each)
        each = [
            self._wald(separate, full, full.components)
            if full.components
            else self._taylor(own, separate)
            for own, separate, full in fits
        ]
        target, information, weights = (np.mean(own, axis=0) for own in zip(*each))
        search = Partitions if target.shape[1] == 1 else JointPartitions
        return search(
            target=target,
            information=information,
            weights=np.maximum(weights, _LEAST_WEIGHT * weights.max()),
            ordered=tests.design.layout.blocks[self._block].ordered,
        )

    def _taylor(self, fit: UnpenalizedFit, separate: UnpenalizedFit) -> _LevelLoss:
        """Return Taylor's expansion of the loss at `fit`, where `separate` has unfused levels."""
        design = fit.design
        eta = fit.eta
        by_row, _ = design.outcome.derivatives(eta)
        gradient = np.array([np.bincount(design.codes[self._term], own) for own in by_row], float)
        effects = design.layout.slopes(fit.limit)[:, design.layout.span(self._term)]
        to_depth = fit.problem.coordinates.to_depth
        gradient, effects = (to_depth(own.T[self._present]) for own in (gradient, effects))
        information, weights = separate.level_information(self._term, eta)
        target = (information @ effects.ravel()).reshape(effects.shape) - gradient
        return _LevelLoss(target, information, weights)

    def _wald(
        self, separate: UnpenalizedFit, full: UnpenalizedFit, components: VarianceComponents
    ) -> _LevelLoss:
        """Return Wald's statistic for the factor's effects, from the `components` of `full`."""
        without = separate.with_structure(self._structure.without(full.design.layout, [self._term]))
        whitened = components.whitened(components.beyond(without.basis, separate.basis))
        by_coefficient = whitened.T @ components.to_coordinates
        by_level = by_coefficient[:, full.design.layout.places(self._term)[self._present]]
        information = by_level.T @ by_level
        target = (by_coefficient @ full.limit) @ by_level
        return _LevelLoss(target[:, None], information, information.diagonal())

    def labels(self, k: int) -> Indices:
        """Return the partition of all levels into k fused sets, for a k that has been tried."""
        return self._of_all_levels(self.tried[k].labels)

    def _of_all_levels(self, labels: Indices) -> Indices:
        """Extend a partition to all levels. Levels absent from the rows form one extra set."""
        every = np.full(len(self._structure.partitions[self._block]), labels.max() + 1)
        every[self._present] = pd.factorize(labels)[0]
        return every

    def _refit(self, labels: Indices) -> Maximized:
        partitions = {self._block: self._of_all_levels(labels)}
        return self._tests.fit(self._structure.with_partitions(partitions))

    def _try(self, k: int) -> float:
        """Find and record the best partition into k fused sets, and return its p-value.

        Unless the loss is quadratic, the search is repeated at each refit while the fit improves.
        """
        labels = self._partitions.best(k)
        fit = self._refit(labels)
        for _ in range(0 if fit.design.outcome.loss.quadratic else _MOST_EXPANSIONS):
            other = self._expand(fit).best(k)
            if np.array_equal(pd.factorize(other)[0], pd.factorize(labels)[0]):
                break
            better = self._refit(other)
            if better.loss >= fit.loss:
                break
            labels = other
            fit = better
        self.tried[k] = _Candidate(labels, self._tests.compare(fit, self._separate, self._noise))
        return self.tried[k].test.pvalue

    def _guess(self, alpha: float) -> int:
        """Return a first guess at `fewest` that needs no refit.

        The guess is right if the loss is quadratic and the design is balanced.
        """
        tests = self._tests
        levels = len(self._present)
        if tests.design.outcome.robust:  # each sandwich test needs a refit to find its variance
            return 2
        to_statistic = tests.design.outcome.total / tests.full.each[0].test_dispersion / self._noise
        to_statistic /= small_sample_factor(tests.design, self._separate.df)
        if tests.full.components:  # the misfit is then Wald's statistic itself
            to_statistic = 1 / self._noise
        for k in range(2, levels):
            statistic = to_statistic * self._partitions.misfit(self._partitions.runs(k))
            df = (levels - k) * tests.design.outcome.family.depth
            if tail(tests.design, statistic, df, tests.residual_df) >= alpha:
                return k
        return levels

    def fewest(self, alpha: float, least: int) -> int:
        """Return the fewest fused sets, from `least` up, that are not rejected at level alpha."""
        k = self._guess(alpha)
        while self._try(k) < alpha:
            k += 1
        while k > least and k - 1 not in self.tried and self._try(k - 1) >= alpha:
            k -= 1
        return k
