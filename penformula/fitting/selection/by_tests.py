"""The fewest clusters that the data allow: `select="test"`. docs/methods.md has the reasons."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ...arrays import Indices
from ...design.design import Design
from ...errors import FitError
from ...penalties.options import PenaltyOptions
from ...solver.losses.evaluate import derivatives_at
from ..estimate import CoefficientPath, Estimate
from ..likelihood.fit import UnpenalizedFit
from ..likelihood.significance import Test, small_sample_factor, tail
from ..likelihood.term_tests import TermTests
from ..penalized.preparation import Preparation
from ..penalized.procedure import Penalized, tuning_table
from ..penalized.search import Search
from ..structure import Structure
from ..unpenalized import fit_structure
from .partitions import Partitions

ALPHA = 0.05

_CROWDED = 0.2  # other factors' levels for each row, above which it pays to collapse them
_ASSOCIATED = 0.05  # the level of the chi-squared test that two factors are independent
_MOST_ROUNDS = 5  # over the factors
_MOST_EXPANSIONS = 5  # of a loss that is not quadratic, for one number of clusters
_LEAST_WEIGHT = 1e-12  # of a level, beside the heaviest; one with no events has almost none


class _Candidate(NamedTuple):
    labels: Indices  # of the levels that some row in use has
    test: Test


def _with_partitions(structure: Structure, partitions: dict[int, Indices]) -> Structure:
    return Structure(structure.columns, structure.partitions | partitions)


class _Splitter:
    """Tests partitions of one factor against its separate levels, with the rest of `structure`."""

    def __init__(self, tests: TermTests, structure: Structure, block: int, pooled: bool) -> None:
        design = tests.design
        self._tests = tests
        self._structure = structure
        self._block = block
        self._term = design.layout.collapsed[block]
        self._present = np.unique(design.codes[self._term][design.outcome.rows])
        self._separate = tests.full if structure == tests.structure else tests.fit(structure)
        self._noise = 1.0
        if pooled:  # the differences that other factors' clusters hide act as more noise
            self._noise = max(self._separate.dispersion / tests.full.dispersion, 1.0)
        self._partitions = self._expand(self._separate)
        self.tried: dict[int, _Candidate] = {}

    def _expand(self, fit: UnpenalizedFit) -> Partitions:
        """The quadratic approximation to the loss at this fit."""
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

    def labels(self, k: int) -> Indices:
        """Of all levels, for a number of clusters that has been tried."""
        return self._of_all_levels(self.tried[k].labels)

    def _of_all_levels(self, labels: Indices) -> Indices:
        """Those that the rows lack make a cluster of their own."""
        every = np.full(len(self._structure.partitions[self._block]), labels.max() + 1)
        every[self._present] = pd.factorize(labels)[0]
        return every

    def _refit(self, labels: Indices) -> UnpenalizedFit:
        partitions = {self._block: self._of_all_levels(labels)}
        return self._tests.fit(_with_partitions(self._structure, partitions))

    def _try(self, k: int) -> float:
        """The p-value of the best k clusters."""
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
        """The answer if the loss is quadratic and the design balanced. It needs no refit."""
        tests = self._tests
        levels = len(self._present)
        if tests.design.outcome.robust:  # each test has a variance of its own
            return 2
        to_statistic = tests.design.outcome.total / tests.full.test_dispersion / self._noise
        to_statistic /= small_sample_factor(tests.design, self._separate.df)
        for k in range(2, levels):
            statistic = to_statistic * self._partitions.misfit(self._partitions.runs(k))
            if tail(tests.design, statistic, levels - k, tests.residual_df) >= alpha:
                return k
        return levels

    def fewest(self, alpha: float) -> int:
        """The least k of at least 2 that is not rejected."""
        k = self._guess(alpha)
        while self._try(k) < alpha:
            k += 1
        while k > 2 and k - 1 not in self.tried and self._try(k - 1) >= alpha:
            k -= 1
        return k


def _overlap_by_chance(design: Design, first: int, second: int) -> bool:
    """Are two factors not balanced against each other, yet independent by Pearson's test?"""
    rows = design.outcome.rows
    a, b = (np.unique(design.codes[t][rows], return_inverse=True)[1] for t in (first, second))
    counts = np.zeros((a.max() + 1, b.max() + 1))
    np.add.at(counts, (a, b), 1)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    statistic = ((counts - expected) ** 2 / expected).sum()
    return bool(statistic > 1e-9 and chdtrc(a.max() * b.max(), statistic) > _ASSOCIATED)


class _TestedModel:
    """Each block's own test says whether it is in. Then the factors that are in get clusters."""

    def __init__(self, tests: TermTests, alpha: float) -> None:
        layout = tests.design.layout
        self._tests = tests
        self._layout = layout
        self._alpha = alpha
        choices = [b for b, block in enumerate(layout.blocks) if block.role != "free"]
        own = {b: tests.test(b) for b in choices if b not in tests.aliased}
        self.active = tuple(b for b, test in own.items() if test.pvalue < alpha)
        self.structure = Structure.of_blocks(layout, self.active)
        self.tried = {b: {1: own[b]} for b in layout.collapsed if b in own}
        self.pooled: set[int] = set()  # those tested with independent factors collapsed
        self._split_factors()

    def _split_factors(self) -> None:
        layout = self._layout
        factors = [b for b in self.active if b in layout.collapsed]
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
        splitter = _Splitter(self._tests, structure, block, block in self.pooled)
        labels = splitter.labels(splitter.fewest(self._alpha))
        self.structure = _with_partitions(self.structure, {block: labels})
        tried = {k: candidate.test for k, candidate in sorted(splitter.tried.items())}
        self.tried[block] = {1: self.tried[block][1]} | tried

    def _background(self, block: int) -> Structure:
        """The model of a factor's type II test, with those of its interactions that are in.

        If they have empty cells, they would leave the factor no effects of its own, and stay out.
        """
        tests = self._tests
        layout = self._layout
        above = tests.above(block)
        inside = {t for b in self.active for t in layout.blocks[b].terms}
        with_interactions = tests.structure.without(layout, above - inside)
        if above & inside and tests.full.aliased():
            larger = tests.fit(with_interactions)
            smaller = tests.fit(with_interactions.without(layout, layout.blocks[block].terms))
            if larger.df - smaller.df < self.tried[block][1].df:
                return tests.structure.without(layout, above)
        return with_interactions

    def _to_collapse_for(self, block: int) -> list[int]:
        """The other factors that are taken in their clusters while this one is tested."""
        layout = self._layout
        design = self._tests.design
        term = layout.collapsed[block]
        others = {b: t for b, t in layout.collapsed.items() if b != block}
        outer = [b for b, t in others.items() if term in self._tests.nested.get(t, ())]
        levels = sum(len(layout.factors[t].levels) - 1 for t in others.values())
        if levels <= _CROWDED * design.outcome.nobs or not design.outcome.has_exact_tests:
            return outer
        independent = [b for b, t in others.items() if _overlap_by_chance(design, term, t)]
        if independent:
            self.pooled.add(block)
        return outer + independent

    def table(self) -> pd.DataFrame:
        layout = self._layout
        rows = [
            (layout.factors[layout.collapsed[b]].label, k, test.df, test.pvalue)
            for b, tests in self.tried.items()
            for k, test in tests.items()
        ]
        return pd.DataFrame(rows, columns=["factor", "clusters", "df", "p"])


@dataclass(frozen=True, eq=False)
class SelectionByTests:
    options: PenaltyOptions
    alpha: float = ALPHA

    def __call__(self, design: Design) -> Estimate:
        try:
            tests = TermTests(design)
        except FitError as error:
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
        estimate = replace(
            estimate,
            active=selection.active,
            chosen_by=f"{kind} tests at {self.alpha:g}",
            notes=(self._guarantee(design, selection), *estimate.notes),
            alpha=self.alpha,
            partition_tests=selection.table(),
        )
        return self._with_path(design, estimate)

    def _guarantee(self, design: Design, selection: _TestedModel) -> str:
        if not design.layout.collapsed:
            return f"A term is in if its own test in the full model rejects at {self.alpha:g}."
        exact = design.outcome.has_exact_tests and not selection.pooled
        return (
            "Each factor has the fewest clusters of levels that a lack-of-fit test allows, so it "
            f"gets too many with probability at most {'' if exact else 'about '}{self.alpha:g}, "
            "though a level near a boundary may be on the wrong side."
        )

    def _with_path(self, design: Design, estimate: Estimate) -> Estimate:
        """Add the penalized path, and the lam at which it comes nearest to having as many df."""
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
