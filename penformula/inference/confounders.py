"""The choice of confounders for a block's test in `infer()`, by double selection.

A covariate that drives a treatment strongly and the outcome modestly is not selected for the
outcome, since the treatment stands in for it. The test therefore also adjusts for the treatment's
own predictors (Belloni, Chernozhukov and Hansen 2014).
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

_SMALL = 0.25  # a full model is small if it needs at most this share of `most_parameters`
_COLLINEAR = 1e-6  # a standardized column is collinear with others if its residual sd is below this


def entry_level(candidates: int) -> float:
    """Return the entry level a = min(0.05, 1 / C), which admits about one of C null candidates."""
    return min(0.05, 1 / max(candidates, 1))


def most_parameters(design: Design) -> float:
    """Return the most parameters that these rows can test reliably."""
    outcome = design.outcome
    return min(outcome.family.testable_parameters(outcome), outcome.n_independent / 2)


def is_small(design: Design) -> bool:
    """Return whether the full model is small enough for a test to adjust for every term."""
    return design.layout.size - 1 <= _SMALL * most_parameters(design)


class Confounders:
    """A selector of the terms that each block's test must adjust for.

    The *base model* has the free terms and `blocks`, which were selected for the outcome. The
    predictors of a tested block are chosen on the `selecting` rows and added to the base model, up
    to the number of parameters that the `testing` rows can support.
    """

    def __init__(self, selecting: Design, testing: Design, blocks: list[int]) -> None:
        layout = selecting.layout
        self._design = selecting
        self._small = is_small(testing)
        self._structure = Structure.of_blocks(layout, blocks)
        self._inside = layout.places_with_free(blocks)  # the columns of the base model
        self._spare_parameters = most_parameters(testing) - len(self._inside)

    @cached_property
    def _columns(self) -> Floats:
        """The standardized design, as columns by selecting rows, without the intercept.

        Each column is centred (for Cox, within strata), multiplied by the square root of the
        weights, and scaled to length 1. A constant column becomes 0.
        """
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
        """An orthonormal basis of the base model's columns, as selecting rows by basis vectors."""
        return orth(self._columns[self._inside].T, _COLLINEAR)

    @cached_property
    def _residuals(self) -> Floats:
        """The residuals of `_columns` after regression on the base model's columns."""
        return self._columns - (self._columns @ self._basis) @ self._basis.T

    def _unexplained(self, own: Indices) -> Floats:
        """Return orthonormal rows that span the residuals of the base model's columns `own`.

        The residuals are from the regression on the base model's other columns.
        """
        others = self._columns[np.setdiff1d(self._inside, own)] @ self._basis
        if not others.size:
            return self._basis.T
        return (self._basis @ null_space(others, _COLLINEAR)).T

    def _score_statistics(self, target: Floats, candidates: Floats) -> Floats:
        """Return each candidate's sandwich score statistic for predicting `target` linearly.

        Both arrays have a variable in each row. For a null candidate, the statistic is about
        chi-squared on len(target) degrees of freedom.
        """
        outcome = self._design.outcome
        if outcome.clusters is None:
            meat = candidates**2 @ (target**2).sum(axis=0)
        else:
            sums = cluster_sums(outcome)[:, np.flatnonzero(outcome.rows)]
            meat = sum((((sums * row) @ candidates.T) ** 2).sum(axis=0) for row in target)
        scores = ((candidates @ target.T) ** 2).sum(axis=1)
        return len(target) * scores / np.maximum(meat, 1e-300)

    def _predictors(self, block: int, barred: set[int]) -> list[int]:
        """Return the terms that predict the block's columns, by forward selection of columns.

        Terms in `barred` are not candidates. A term is listed once for each column that enters.
        """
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
        """Return the model in which to test the block: the base model, plus the confounders.

        The block's own interactions are never added, because they would change its meaning.
        """
        layout = self._design.layout
        barred = layout.interactions_of(layout.blocks[block].terms)
        if self._small:
            return self._structure.plus(layout, set(range(len(layout.terms))) - barred)
        return self._structure.plus(layout, self._predictors(block, barred))
