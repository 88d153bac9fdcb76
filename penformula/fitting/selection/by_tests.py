"""Selection by tests, `select="test"`: each factor gets the fewest fused sets that tests allow.

The section "The fewest clusters" of docs/methods.md states the method and its error bound.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ...design.design import Design
from ...design.layout import Layout
from ...errors import FitError
from ...penalties.options import PenaltyOptions
from ..draws.draw import with_draws
from ..estimate import CoefficientPath, Estimate
from ..likelihood.term_tests import TermTests
from ..penalized.preparation import Preparation
from ..penalized.procedure import Penalized, tuning_table
from ..penalized.search import Search
from ..structure import Structure
from ..unpenalized import fit_structure
from .splitter import Splitter

ALPHA = 0.05  # the default significance level

# When the other collapsed factors have more df per row than this, it pays to fuse their levels
# while one factor is tested.
_CROWDED = 0.2
_ASSOCIATED = 0.05  # the level of the chi-squared test that two factors are independent
_MOST_ROUNDS = 5  # the most passes over the factors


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
                structure = backgrounds[b].with_partitions(others)
                if structure != tested_in.get(b):
                    tested_in[b] = structure
                    self._split(b, structure)

    def _split(self, block: int, structure: Structure) -> None:
        """Choose one factor's partition within `structure`, and record the tests that were made."""
        splitter = Splitter(self._tests, structure, block, block in self.pooled)
        # In an unbalanced design, the type II test of a margin is not a test of its marginal means.
        least = 1 if self._layout.collapsed[block] in self._margins else 2
        labels = splitter.labels(splitter.fewest(self._alpha, least))
        self.structure = self.structure.with_partitions({block: labels})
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
    seed: int = 0  # of the draws of any missing predictors

    def __call__(self, design: Design) -> Estimate:
        try:
            drawn = with_draws(design, self.seed)
            tests = TermTests(drawn)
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
        if not drawn.has_draws:
            drawn = design = tests.design  # which has the full model's shape
        estimate = fit_structure(drawn, selection.structure, method)
        kind = "F" if design.outcome.has_f_tests else "LR"
        if design.outcome.is_ordinary_linear and tests.full.components:
            kind = "Welch"
        if drawn.has_draws:
            kind = f"pooled {kind}"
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
