"""Selection by tests, `select="test"`: each factor gets the fewest fused sets that tests allow.

The section "The fewest clusters" of docs/methods.md states the method and its error bound.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ...arrays import Indices
from ...design.design import Design
from ...design.layout import Layout
from ...errors import FitError
from ...penalties.options import PenaltyOptions
from ...solver.losses.evaluate import derivatives_at
from ..estimate import CoefficientPath, Estimate
from ..likelihood.components import VarianceComponents
from ..likelihood.fit import UnpenalizedFit
from ..likelihood.significance import Test, small_sample_factor, tail
from ..likelihood.term_tests import TermTests
from ..penalized.preparation import Preparation
from ..penalized.procedure import Penalized, tuning_table
from ..penalized.search import Search
from ..structure import Structure
from ..unpenalized import fit_structure
from .partitions import Partitions

ALPHA = 0.05  # the default significance level

# When the other collapsed factors have more df per row than this, it pays to fuse their levels
# while one factor is tested.
_CROWDED = 0.2
_ASSOCIATED = 0.05  # the level of the chi-squared test that two factors are independent
_MOST_ROUNDS = 5  # the most passes over the factors
_MOST_EXPANSIONS = 5  # the most further quadratic approximations, for one number of fused sets
# A level's least weight, relative to the heaviest level's. A level with no events has almost none.
_LEAST_WEIGHT = 1e-12


class _Candidate(NamedTuple):
    """The best partition found for one number of fused sets, with its lack-of-fit test."""

    labels: Indices  # the partition of the levels that occur in the rows in use
    test: Test


def _with_partitions(structure: Structure, partitions: dict[int, Indices]) -> Structure:
    """Return the structure with the partitions of these collapsed blocks replaced."""
    return Structure(structure.columns, structure.partitions | partitions)


class _Splitter:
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
        components = tests.full.components
        self._partitions = self._wald(components) if components else self._expand(self._separate)
        self.tried: dict[int, _Candidate] = {}

    def _expand(self, fit: UnpenalizedFit) -> Partitions:
        """Return the quadratic approximation at `fit` to the loss in the factor's effects."""
        design = fit.design
        layout = design.layout
        eta = fit.eta
        by_row = derivatives_at(design.outcome.loss, eta).gradient
        gradient = np.bincount(design.codes[self._term], by_row)[self._present].astype(float)
        information, weights = self._separate.level_information(self._term, eta)
        return Partitions(
            effects=fit.limit[layout.span(self._term)][self._present],
            gradient=gradient,
            information=information,
            weights=np.maximum(weights, _LEAST_WEIGHT * weights.max()),
            ordered=layout.blocks[self._block].ordered,
        )

    def _wald(self, components: VarianceComponents) -> Partitions:
        """Return Wald's statistic for the factor's effects, as a quadratic loss in them."""
        tests = self._tests
        layout = tests.design.layout
        without = tests.fit(self._structure.without(layout, [self._term]))
        whitened = components.whitened(components.beyond(without.basis, self._separate.basis))
        by_coefficient = whitened.T @ components.to_coordinates
        by_level = by_coefficient[:, layout.places(self._term)[self._present]]
        information = by_level.T @ by_level
        weights = information.diagonal()
        return Partitions(
            effects=np.zeros(len(self._present)),
            gradient=-(by_coefficient @ tests.full.limit) @ by_level,
            information=information,
            weights=np.maximum(weights, _LEAST_WEIGHT * weights.max()),
            ordered=layout.blocks[self._block].ordered,
        )

    def labels(self, k: int) -> Indices:
        """Return the partition of all levels into k fused sets, for a k that has been tried."""
        return self._of_all_levels(self.tried[k].labels)

    def _of_all_levels(self, labels: Indices) -> Indices:
        """Extend a partition to all levels. Levels absent from the rows form one extra set."""
        every = np.full(len(self._structure.partitions[self._block]), labels.max() + 1)
        every[self._present] = pd.factorize(labels)[0]
        return every

    def _refit(self, labels: Indices) -> UnpenalizedFit:
        partitions = {self._block: self._of_all_levels(labels)}
        return self._tests.fit(_with_partitions(self._structure, partitions))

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
        to_statistic = tests.design.outcome.total / tests.full.test_dispersion / self._noise
        to_statistic /= small_sample_factor(tests.design, self._separate.df)
        if tests.full.components:  # the misfit is then Wald's statistic itself
            to_statistic = 1 / self._noise
        for k in range(2, levels):
            statistic = to_statistic * self._partitions.misfit(self._partitions.runs(k))
            if tail(tests.design, statistic, levels - k, tests.residual_df) >= alpha:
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


def _overlap_by_chance(design: Design, first: int, second: int) -> bool:
    """Return whether two factors pass Pearson's test of independence without being balanced.

    `first` and `second` are the factors' terms.
    """
    rows = design.outcome.rows
    a, b = (np.unique(design.codes[t][rows], return_inverse=True)[1] for t in (first, second))
    counts = np.zeros((a.max() + 1, b.max() + 1))
    np.add.at(counts, (a, b), 1)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    statistic = ((counts - expected) ** 2 / expected).sum()
    return bool(statistic > 1e-9 and chdtrc(a.max() * b.max(), statistic) > _ASSOCIATED)


def _with_margins(layout: Layout, blocks: list[int]) -> tuple[tuple[int, ...], set[int]]:
    """Return these blocks with those that hold their margins, and the margins' terms.

    The margins of free interactions count too. No free block is returned.
    """
    inside = layout.free_terms.union(*(layout.blocks[b].terms for b in blocks))
    margins = layout.margins_of(inside)
    needed = margins - inside
    if added := [b for b, block in enumerate(layout.blocks) if not needed.isdisjoint(block.terms)]:
        return _with_margins(layout, blocks + added)  # a group may bring further interactions
    return tuple(sorted(blocks)), margins


class _TestedModel:
    """The model that the tests select, computed when the instance is made.

    A block is selected if its type II test rejects, or if it is a margin of an interaction that is
    in the model. Each collapsed factor whose test rejects then gets the fewest fused sets that are
    not rejected. `active` lists the selected blocks, and `structure` is the result. `tried` holds
    each collapsed block's tests by number of fused sets, where the test for one set is the type II
    test.

    A margin keeps its separate levels in `structure`, or else the cells would not get their own
    means. Its fused sets describe its marginal means, and are in `marginal_sets`.
    """

    def __init__(self, tests: TermTests, alpha: float) -> None:
        layout = tests.design.layout
        self._tests = tests
        self._layout = layout
        self._alpha = alpha
        choices = [b for b, block in enumerate(layout.blocks) if block.role != "free"]
        own = {b: tests.test(b) for b in choices if b not in tests.aliased}
        significant = [b for b, test in own.items() if test.pvalue < alpha]
        self.active, self._margins = _with_margins(layout, significant)
        self.structure = Structure.of_blocks(layout, significant)
        self.tried = {b: {1: own[b]} for b in layout.collapsed if b in own}
        self.pooled: set[int] = set()  # the blocks tested with independent factors fused
        self._split_factors([b for b in significant if b in layout.collapsed])
        self.marginal_sets = {
            t: self.structure.partitions[b]
            for b, t in layout.collapsed.items()
            if t in self._margins
        }
        dense = layout.places_with_free(set(self.active) - layout.collapsed.keys())
        self.structure = Structure(dense, self.structure.partitions).plus(layout, self._margins)

    def _split_factors(self, factors: list[int]) -> None:
        """Partition these collapsed blocks, and again whenever a partition it depends on changes.

        A factor comes before the factors that are nested in it.
        """
        layout = self._layout
        factors.sort(key=lambda b: -len(self._tests.nested.get(layout.collapsed[b], ())))
        backgrounds = {b: self._background(b) for b in factors}
        collapsing = {b: self._to_collapse_for(b) for b in factors}
        tested_in: dict[int, Structure] = {}
        for _ in range(_MOST_ROUNDS):
            for b in factors:
                others = {other: self.structure.partitions[other] for other in collapsing[b]}
                structure = _with_partitions(backgrounds[b], others)
                if structure != tested_in.get(b):
                    tested_in[b] = structure
                    self._split(b, structure)

    def _split(self, block: int, structure: Structure) -> None:
        """Choose one factor's partition within `structure`, and record the tests that were made."""
        splitter = _Splitter(self._tests, structure, block, block in self.pooled)
        # In an unbalanced design, the type II test of a margin is not a test of its marginal means.
        least = 1 if self._layout.collapsed[block] in self._margins else 2
        labels = splitter.labels(splitter.fewest(self._alpha, least))
        self.structure = _with_partitions(self.structure, {block: labels})
        tried = {k: candidate.test for k, candidate in sorted(splitter.tried.items())}
        self.tried[block] = {1: self.tried[block][1]} | tried

    def _background(self, block: int) -> Structure:
        """Return the structure in which a factor's partitions are tested.

        That is the model of the factor's type II test, plus the factor's selected interactions. The
        interactions stay out if their empty cells would take degrees of freedom from the factor.
        """
        tests = self._tests
        layout = self._layout
        above = tests.above(block)
        inside = layout.free_terms.union(*(layout.blocks[b].terms for b in self.active))
        with_interactions = tests.structure.without(layout, above - inside)
        if above & inside and tests.full.aliased():
            larger = tests.fit(with_interactions)
            smaller = tests.fit(with_interactions.without(layout, layout.blocks[block].terms))
            if larger.df - smaller.df < self.tried[block][1].df:
                return tests.structure.without(layout, above)
        return with_interactions

    def _to_collapse_for(self, block: int) -> list[int]:
        """Return the other collapsed blocks whose levels are fused while this block is tested.

        These are the factors in which this factor is nested. In a crowded least-squares model, the
        factors that are independent of this one are fused too, and the block is added to `pooled`.
        """
        layout = self._layout
        design = self._tests.design
        term = layout.collapsed[block]
        others = {b: t for b, t in layout.collapsed.items() if b != block}
        outer = [b for b, t in others.items() if term in self._tests.nested.get(t, ())]
        levels = sum(len(layout.factors[t].levels) - 1 for t in others.values())
        if levels <= _CROWDED * design.outcome.nobs or not design.outcome.is_ordinary_linear:
            return outer
        independent = [b for b, t in others.items() if _overlap_by_chance(design, term, t)]
        if independent:
            self.pooled.add(block)
        return outer + independent

    def table(self) -> pd.DataFrame:
        """Return a row for each test. The `clusters` column holds the number of fused sets."""
        layout = self._layout
        rows = [
            (layout.factors[layout.collapsed[b]].label, k, test.df, test.pvalue)
            for b, tests in self.tried.items()
            for k, test in tests.items()
        ]
        return pd.DataFrame(rows, columns=["factor", "clusters", "df", "p"])


@dataclass(frozen=True, eq=False)
class SelectionByTests:
    """The procedure that selects blocks and fuses levels by tests at level `alpha`.

    No penalty enters the fit. `options` serves only for the path that is reported beside the fit,
    and for the fallback to EBIC when the full model cannot be tested against.
    """

    options: PenaltyOptions
    alpha: float = ALPHA

    def __call__(self, design: Design) -> Estimate:
        try:
            tests = TermTests(design)
        except FitError as error:
            if design.outcome.error_strata:
                raise
            estimate = Penalized(self.options, None, "ebic")(design)
            note = (
                "EBIC decided, with no bound on its errors, because there is no full model to test "
                f"against. {error}"
            )
            return replace(estimate, notes=(note, *estimate.notes))
        selection = _TestedModel(tests, self.alpha)
        method = "fewest clusters" if design.layout.collapsed else "selection by tests"
        design = tests.design
        estimate = fit_structure(design, selection.structure, method)
        kind = "F" if design.outcome.has_f_tests else "LR"
        if design.outcome.is_ordinary_linear and tests.full.components:
            kind = "Welch"
        estimate = replace(
            estimate,
            active=selection.active,
            chosen_by=f"{kind} tests at {self.alpha:g}",
            notes=(self._guarantee(tests, selection), *estimate.notes),
            alpha=self.alpha,
            partition_tests=selection.table(),
            marginal_sets=selection.marginal_sets,
            variances=tests.full.variances,
        )
        if design.outcome.error_strata:  # which no penalized path allows for
            return estimate
        return self._with_path(design, estimate)

    def _guarantee(self, tests: TermTests, selection: _TestedModel) -> str:
        """Return the note that tells the user what the tests guarantee."""
        if not tests.design.layout.collapsed:
            note = f"A term is selected if its test in the full model rejects at {self.alpha:g}."
            if tests.design.layout.interactions:
                note += " An interaction keeps its margins in."
            return note
        exact = tests.are_exact and not selection.pooled
        return (
            "Each factor has the fewest clusters of levels that a lack-of-fit test allows, so it "
            f"gets too many with probability at most {'' if exact else 'about '}{self.alpha:g}, "
            "though a level near a boundary may be on the wrong side."
        )

    def _with_path(self, design: Design, estimate: Estimate) -> Estimate:
        """Return the estimate with the penalized path, and with the lam whose df are nearest."""
        setting = self.options.settings(design.outcome.curvature)[0]
        search = Search(Preparation(design, self.options).path_solver(setting), "bic", None)
        search.extend(search.path_solver.grid(), own_grid=True)
        lams = search.table["lam"]
        distance = np.abs(search.table["df"] - estimate.df)
        nearest = np.flatnonzero(distance == distance.min())
        return replace(
            estimate,
            lam=float(lams[nearest[len(nearest) // 2]]),
            tuning=tuning_table({setting: search}),
            path=CoefficientPath(lams, search.path_solver.problem.coefficients(search.solutions())),
        )
