"""The choice of confounders for a block's test in `infer()`, by double selection.

A covariate that drives a treatment strongly and the outcome modestly is not selected for the
outcome, since the treatment stands in for it. The test therefore also adjusts for the treatment's
own predictors (Belloni, Chernozhukov and Hansen 2014).
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.linalg import orth
from scipy.special import chdtri

from ..arrays import Floats, Indices, group_means
from ..design.design import Design
from ..fitting.likelihood.sandwich import cluster_sums
from ..fitting.structure import Structure
from .evidence import without_interactions_of

_SHORTLIST = 50  # the number of candidates, the most correlated, that get a sandwich test at a step
_COLLINEAR = 1e-6  # a standardized column is collinear with others if its residual sd is below this


def entry_level(candidates: int) -> float:
    """Return the entry level a = min(0.05, 1 / C), which admits about one of C null candidates."""
    return min(0.05, 1 / max(candidates, 1))


def most_parameters(design: Design) -> float:
    """Return the most columns of the design that these rows can test reliably."""
    outcome = design.outcome
    parameters = min(outcome.family.testable_parameters(outcome), outcome.n_independent / 2)
    return parameters / outcome.family.depth


def _residual_basis(columns: Floats, basis: Floats) -> Floats:
    """Return orthonormal rows that span these rows' residuals after regression on `basis`."""
    _, values, directions = np.linalg.svd(columns - columns @ basis @ basis.T, full_matrices=False)
    return directions[values > _COLLINEAR]


def _largest(values: Floats) -> Indices:
    """Return the places of the _SHORTLIST largest values, in ascending order of place."""
    count = min(_SHORTLIST, len(values))
    return np.sort(np.argpartition(values, -count)[-count:])


class Confounders:
    """A selector of the terms that each block's test must adjust for.

    The *base model* has the free terms and `blocks`, which were selected for the outcome. The
    predictors of a tested block are chosen on the `selecting` rows and added to the base model, up
    to the number of parameters that the `testing` rows can support.
    """

    def __init__(self, selecting: Design, testing: Design, blocks: list[int]) -> None:
        layout = selecting.layout
        self._design = selecting
        self._structure = Structure.of_blocks(layout, blocks)
        self._inside = layout.places_with_free(blocks)  # the columns of the base model
        self._spare_parameters = most_parameters(testing) - len(self._inside)

    @cached_property
    def _columns(self) -> Floats:
        """The standardized design, as columns by selecting rows, without the intercept.

        Each column is centred (within any strata), multiplied by the square root of the
        weights, and scaled to length 1. A constant column becomes 0.
        """
        outcome = self._design.outcome
        x = self._design.matrix(np.arange(self._design.layout.n_slopes))[:, outcome.rows]
        weights = outcome.weights[outcome.rows]
        _, first, stratum = np.unique(
            outcome.strata[outcome.rows], return_index=True, return_inverse=True
        )
        x -= x[:, first[stratum]]  # makes a constant exactly zero
        x -= group_means(x, stratum, weights)[:, stratum]
        x *= np.sqrt(weights)
        return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-300)

    @cached_property
    def _basis(self) -> Floats:
        """An orthonormal basis of the base model's columns, as selecting rows by basis vectors."""
        return orth(self._columns[self._inside].T, _COLLINEAR)

    @cached_property
    def _loadings(self) -> Floats:
        """The coefficients of each of `_columns` on `_basis`."""
        return self._columns @ self._basis

    def _others_basis(self, own: Indices) -> tuple[Floats, Floats]:
        """Return an orthonormal basis of the base model without its columns `own`, as columns.

        The second result is the squared length of each of `_columns` after regression on the basis.
        """
        others = self._loadings[np.setdiff1d(self._inside, own)]
        rotation = orth(others.T, _COLLINEAR) if others.size else others.T[:, :0]
        explained = self._loadings @ rotation
        return self._basis @ rotation, 1 - np.einsum("jk,jk->j", explained, explained)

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
        x = self._columns
        own = layout.columns(block)
        basis, squared_lengths = self._others_basis(own)
        target = _residual_basis(x[own], basis)
        allowed = ~np.isin(layout.term_at, list(barred))
        allowed[self._inside] = False
        allowed[own] = False
        critical = chdtri(len(target), entry_level(len(allowed)))
        terms: list[int] = []
        spare = self._spare_parameters - len(np.setdiff1d(own, self._inside))
        while np.linalg.norm(target) >= _COLLINEAR and allowed.any():
            explained = ((target @ x.T) ** 2).sum(axis=0) / np.maximum(squared_lengths, _COLLINEAR)
            shortlist = _largest(np.where(allowed, explained, -1.0))
            candidates = x[shortlist] - x[shortlist] @ basis @ basis.T
            lengths = np.linalg.norm(candidates, axis=1)
            usable = allowed[shortlist] & (lengths > _COLLINEAR)
            statistics = np.where(usable, self._score_statistics(target, candidates), 0.0)
            best = int(np.argmax(statistics))
            term = int(layout.term_at[shortlist[best]])
            spare -= 0 if term in terms else len(layout.places(term))
            if statistics[best] <= critical or spare < 0:
                break
            terms.append(term)
            direction = candidates[best] / lengths[best]
            basis = np.column_stack([basis, direction])
            target = target - np.outer(target @ direction, direction)
            squared_lengths -= (x @ direction) ** 2
        return terms

    def structure_for(self, block: int) -> Structure:
        """Return the model in which to test a block: the base model, the block and its confounders.

        The block's penalized interactions are left out, because they would change its meaning.
        """
        layout = self._design.layout
        own = layout.blocks[block].terms
        predictors = self._predictors(block, barred=layout.interactions_of(own))
        structure = self._structure.plus(layout, [*own, *predictors])
        return without_interactions_of(structure, layout, block)
