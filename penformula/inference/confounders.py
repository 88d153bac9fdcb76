"""What a term's test has to be adjusted for, beyond the terms that predict the outcome.

A covariate that drives a treatment strongly and the outcome modestly is not selected, since the
treatment stands in for it. So the treatment's own predictors are selected too (Belloni,
Chernozhukov and Hansen 2014).
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.linalg import null_space, orth
from scipy.special import chdtri

from ..arrays import Floats, Indices
from ..design.design import Design
from ..fitting.likelihood.sandwich import cluster_sums
from ..fitting.structure import Structure

_SMALL = 0.25  # of the parameters that can be tested: a full model within it is used whole
_COLLINEAR = 1e-6  # what is left of a standardized column, as an sd


def entry_level(candidates: int) -> float:
    """The level of a selecting test. It lets in about one idle candidate."""
    return min(0.05, 1 / max(candidates, 1))


def most_parameters(design: Design) -> float:
    """That tests on these rows can be trusted with."""
    outcome = design.outcome
    return min(outcome.family.testable_parameters(outcome), outcome.n_independent / 2)


def is_small(design: Design) -> bool:
    """Can these rows afford to adjust for every term?"""
    return design.layout.size - 1 <= _SMALL * most_parameters(design)


class Confounders:
    """Chooses on the `selecting` rows what to add to `blocks`, for tests on the `testing` ones."""

    def __init__(self, selecting: Design, testing: Design, blocks: list[int]) -> None:
        layout = selecting.layout
        self._design = selecting
        self._small = is_small(testing)
        self._structure = Structure.of_blocks(layout, blocks)
        self._inside = layout.places_with_free(blocks)
        self._spare_parameters = most_parameters(testing) - len(self._inside)

    @cached_property
    def _columns(self) -> Floats:
        """As rows: centred (for Cox, in each stratum), weighted, and of length 1 or 0."""
        outcome = self._design.outcome
        x = self._design.matrix(np.arange(self._design.layout.size - 1))[:, outcome.rows]
        weights = outcome.weights[outcome.rows]
        strata = outcome.strata[outcome.rows]
        for own in (strata == stratum for stratum in np.unique(strata)):
            part = x[:, own] - x[:, [np.argmax(own)]]  # makes a constant exactly zero
            x[:, own] = part - np.average(part, 1, weights[own])[:, None]
        x *= np.sqrt(weights)
        return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-300)

    @cached_property
    def _basis(self) -> Floats:
        """Orthonormal columns that span those inside."""
        return orth(self._columns[self._inside].T, _COLLINEAR)

    @cached_property
    def _residuals(self) -> Floats:
        return self._columns - (self._columns @ self._basis) @ self._basis.T

    def _unexplained(self, own: Indices) -> Floats:
        """Orthonormal rows for what the other columns inside leave of these."""
        others = self._columns[np.setdiff1d(self._inside, own)] @ self._basis
        if not others.size:
            return self._basis.T
        return (self._basis @ null_space(others, _COLLINEAR)).T

    def _score_statistics(self, target: Floats, candidates: Floats) -> Floats:
        """By candidate, with a sandwich variance: about chi-squared on len(target) df."""
        outcome = self._design.outcome
        if outcome.clusters is None:
            meat = candidates**2 @ (target**2).sum(axis=0)
        else:
            sums = cluster_sums(outcome)[:, np.flatnonzero(outcome.rows)]
            meat = sum((((sums * row) @ candidates.T) ** 2).sum(axis=0) for row in target)
        scores = ((candidates @ target.T) ** 2).sum(axis=1)
        return len(target) * scores / np.maximum(meat, 1e-300)

    def _predictors(self, block: int, barred: set[int]) -> list[int]:
        """Terms that predict the block's columns, by forward selection."""
        layout = self._design.layout
        target = self._unexplained(layout.columns(block))
        if not len(target):
            return []
        candidates = self._residuals + (self._columns @ target.T) @ target
        allowed = ~np.isin(layout.term_at, list(barred))
        allowed[self._inside] = False
        critical = chdtri(len(target), entry_level(len(allowed)))
        terms: list[int] = []
        spare = self._spare_parameters
        while True:
            lengths = np.linalg.norm(candidates, axis=1)
            usable = allowed & (lengths > _COLLINEAR)
            statistics = np.where(usable, self._score_statistics(target, candidates), 0.0)
            best = int(np.argmax(statistics))
            term = int(layout.term_at[best])
            spare -= 0 if term in terms else len(layout.places(term))
            if statistics[best] <= critical or spare < 0:
                return terms
            terms.append(term)
            direction = candidates[best] / lengths[best]
            target = target - np.outer(target @ direction, direction)
            candidates -= np.outer(candidates @ direction, direction)
            if np.linalg.norm(target) < _COLLINEAR:
                return terms

    def structure_for(self, block: int) -> Structure:
        """The model to test it in. Its own interactions are not added: they change its meaning."""
        layout = self._design.layout
        barred = layout.interactions_of(layout.blocks[block].terms)
        if self._small:
            return self._structure.plus(layout, set(range(len(layout.terms))) - barred)
        return self._structure.plus(layout, self._predictors(block, barred))
