"""Stepwise selection of whole blocks: SAS's p-value rule, and R's `step` for AIC and BIC."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import FitError
from ..formula.design import Design, Layout
from ..penalties.coordinates import Scaling
from .criteria import df_limit
from .estimate import Estimate, Structure
from .likelihood import Likelihood, information_criteria, loglike
from .significance import ScoreTests, likelihood_ratio_test, wald_test

SHORTLIST = 100  # under AIC and BIC, the candidates with the best score tests that are refitted


def _prerequisites(layout: Layout) -> dict[int, set[int]]:
    """For each block with an interaction, the blocks that hold its margins."""
    holders: dict[frozenset[Any], set[int]] = {}
    for b, block in enumerate(layout.blocks):
        for t in block.terms if block.role != "free" else ():
            holders.setdefault(frozenset(layout.terms[t].variables), set()).add(b)
    needs: dict[int, set[int]] = {}
    for term, blocks in holders.items():
        for margin in (
            m for size in range(1, len(term)) for m in itertools.combinations(term, size)
        ):
            others = holders.get(frozenset(margin), set())
            for b in blocks - others:
                needs.setdefault(b, set()).update(sorted(others)[:1])
    # Two groups that each hold a margin of the other could never enter.
    return {
        b: {other for other in need if b not in needs.get(other, ())} for b, need in needs.items()
    }


class _Move(NamedTuple):
    pvalue: float
    block: int


class _Walk:
    """The model in hand, and the moves that the hierarchy allows from it."""

    def __init__(self, design: Design) -> None:
        self.design, self.layout, self.scaling = design, design.layout, Scaling(design)
        self.needs, self.scores = _prerequisites(design.layout), ScoreTests(design)
        self.inside: frozenset[int] = frozenset()
        self._latest: tuple[frozenset[int], Likelihood] | None = None
        self.fit = self.refit(self.inside)
        self.steps: list[dict[str, Any]] = []
        self.notes: list[str] = []

    def likelihood(self, blocks: frozenset[int]) -> Likelihood:
        """The fit of these blocks. The latest is kept, since a test is often followed by a move."""
        if self._latest is None or self._latest[0] != blocks:
            structure = Structure.of_blocks(self.layout, blocks)
            self._latest = blocks, Likelihood(self.design, structure, self.scaling)
        return self._latest[1]

    def refit(self, blocks: frozenset[int]) -> Likelihood:
        """The fit of these blocks, if selection may move to it."""
        fit = self.likelihood(blocks)
        fit.require(allow_partial=True)
        return fit

    def places(self, blocks: frozenset[int]) -> Array:
        return np.unique(
            np.concatenate([self.layout.free_columns, *map(self.layout.columns, blocks)])
        )

    def entrants(self) -> list[tuple[int, float]]:
        """The blocks that may enter and would add something, with their p-values, best first."""
        if self.fit.loss <= 1e-20 * self.design.outcome.unit**2:
            return []
        statistic, p = self.scores(self.fit, self.places(self.inside))
        order = np.lexsort((-statistic, p))
        allowed = (
            b for b in order[statistic[order] > 0].tolist()
            if b not in self.inside and self.needs.get(b, set()) <= self.inside
        )  # fmt: skip
        return [(b, float(p[b])) for b in itertools.islice(allowed, SHORTLIST)]

    def leavers(self) -> list[int]:
        return sorted(self.inside.difference(*(self.needs.get(b, ()) for b in self.inside)))

    def weakest(self) -> _Move | None:
        """The block with the largest p-value for leaving."""
        moves = []
        for block in self.leavers():
            rest = self.inside - {block}
            if self.fit.separated:  # Wald's statistic falls to 0 as a coefficient runs away
                p = likelihood_ratio_test(self.likelihood(rest), self.fit)
            else:
                own = np.setdiff1d(self.layout.columns(block), self.places(rest))
                p = wald_test(self.fit, own)[1]
            moves.append(_Move(p, block))
        return max(moves, default=None)

    def strongest(self, level: float) -> _Move | None:
        """The block with the smallest p-value for entering, of those whose score test passes."""
        moves = []
        for block, p in self.entrants():
            if p >= level:
                break
            if not self._separates(block):
                moves.append(_Move(p, block))
                break
            larger = self.likelihood(self.inside | {block})
            moves.append(_Move(likelihood_ratio_test(self.fit, larger), block))
        return min(moves, key=lambda move: move.pvalue, default=None)

    def _separates(self, block: int) -> bool:
        """Would the block run away once it is in, and leave an ordinary model beside it?"""
        try:
            runaway = self.refit(self.inside | {block}).runaway
        except FitError:
            return False
        return runaway is not None and not set(runaway.terms).isdisjoint(
            self.layout.blocks[block].terms
        )

    def move(self, block: int, fit: Likelihood, evidence: dict[str, float]) -> None:
        action = "remove" if block in self.inside else "enter"
        self.inside, self.fit = self.inside ^ {block}, fit
        self.steps.append(
            {"action": action, "term": self.layout.blocks[block].name, "df": fit.df} | evidence
        )


@dataclass(frozen=True)
class Stepwise:
    criterion: str = "pvalue"
    enter: float = 0.05
    remove: float = 0.10

    def __call__(self, design: Design) -> Estimate:
        walk = _Walk(design)
        if self.criterion == "pvalue":
            self._by_tests(walk)
            rule = f"p < {self.enter:g} to enter, > {self.remove:g} to leave"
        else:
            self._by_criterion(walk)
            rule = self.criterion.upper()
        steps = pd.DataFrame(walk.steps, columns=["action", "term", "df", self.criterion])
        return replace(
            walk.fit.estimate("stepwise"),
            active=tuple(sorted(walk.inside)),
            chosen_by=rule,
            notes=tuple(dict.fromkeys(walk.notes)),
            steps=steps.set_axis(pd.RangeIndex(1, len(steps) + 1, name="step")),
        )

    def _by_tests(self, walk: _Walk) -> None:
        seen = {walk.inside}
        while True:
            move = walk.weakest()
            if move is None or move.pvalue <= self.remove:
                move = walk.strongest(self.enter)
                if move is None or move.pvalue >= self.enter:
                    return
            p, block = move
            name, returning = walk.layout.blocks[block].name, walk.inside ^ {block} in seen
            try:
                walk.move(block, walk.refit(walk.inside ^ {block}), {"pvalue": p})
            except FitError as error:
                walk.notes.append(f"Selection stopped before {name} entered. {error}")
                return
            if returning:
                walk.notes.append(
                    f"Selection stopped when moving {name} gave an earlier model again."
                )
                return
            seen.add(walk.inside)

    def _by_criterion(self, walk: _Walk) -> None:
        design = walk.design
        limit = df_limit(design) if design.layout.size > design.outcome.information else np.inf

        def score(fit: Likelihood) -> float:
            llf = loglike(design, design.eta(fit.limit), fit.df)
            return float(information_criteria(design, llf, fit.df)[self.criterion == "bic"])

        while True:
            best, choice = score(walk.fit) - 1e-7, None
            for block in walk.leavers() + [b for b, _ in walk.entrants()]:
                try:
                    fit = walk.refit(walk.inside ^ {block})
                except FitError:
                    walk.notes.append(
                        "Steps to a model that has no unpenalized fit were not taken."
                    )
                    continue
                if fit.df > limit:
                    walk.notes.append(f"Steps past the limit df <= {limit:g} were not taken.")
                elif (value := score(fit)) < best:
                    best, choice = value, (block, fit)
            if choice is None:
                return
            walk.move(*choice, {self.criterion: best})
