"""Stepwise selection of whole blocks: SAS's p-value rule, and R's `step` for AIC and BIC."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ...design.design import Design
from ...design.layout import Layout
from ...errors import FitError
from ...penalties.scaling import Scaling
from ..criteria import df_limit, information_criteria, loglike
from ..estimate import Estimate
from ..likelihood.fit import UnpenalizedFit
from ..likelihood.significance import ScoreTests, nested_test, wald_test
from ..structure import Structure
from ..unpenalized import estimate_of

StepRule = Literal["pvalue", "aic", "bic"]

SHORTLIST = 100  # the candidates with the best score tests, which alone are refitted
_LEAST_GAIN = 1e-7  # in a criterion: less is rounding error


def _prerequisites(layout: Layout) -> dict[int, set[int]]:
    """For each block with an interaction, the blocks that hold its margins."""
    holders: dict[frozenset[Any], set[int]] = {}
    for b, block in enumerate(layout.blocks):
        if block.role != "free":
            for t in block.terms:
                holders.setdefault(frozenset(layout.terms[t].variables), set()).add(b)
    needs: dict[int, set[int]] = {}
    for term, blocks in holders.items():
        for size in range(1, len(term)):
            for margin in itertools.combinations(term, size):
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


class _CurrentModel:
    """The model in hand, and the moves that the hierarchy allows from it."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.layout = design.layout
        self._scaling = Scaling(design)
        self._needs = _prerequisites(design.layout)
        self._score_tests = ScoreTests(design)
        self._latest: tuple[frozenset[int], UnpenalizedFit] | None = None
        self.inside: frozenset[int] = frozenset()
        self.fit = self.refit(self.inside)
        self.steps: list[dict[str, Any]] = []
        self.notes: list[str] = []

    def _likelihood(self, blocks: frozenset[int]) -> UnpenalizedFit:
        """The fit of these blocks. The latest is kept, since a test is often followed by a move."""
        if self._latest is None or self._latest[0] != blocks:
            structure = Structure.of_blocks(self.layout, blocks)
            self._latest = blocks, UnpenalizedFit(self.design, structure, self._scaling)
        return self._latest[1]

    def refit(self, blocks: frozenset[int]) -> UnpenalizedFit:
        """The fit of these blocks, if selection may move to it."""
        fit = self._likelihood(blocks)
        fit.require(allow_partial=True)
        return fit

    def entrants(self) -> list[_Move]:
        """The blocks that may enter and would add something, by their score tests, best first."""
        if self.fit.loss <= 1e-20 * self.design.outcome.unit**2:  # nothing is left to explain
            return []
        statistic, p = self._score_tests(self.fit, self.layout.places_with_free(self.inside))
        order = np.lexsort((-statistic, p))
        allowed = (
            b
            for b in order[statistic[order] > 0].tolist()
            if b not in self.inside and self._needs.get(b, set()) <= self.inside
        )
        return [_Move(float(p[b]), b) for b in itertools.islice(allowed, SHORTLIST)]

    def leavers(self) -> list[int]:
        """The blocks that no other one in the model needs."""
        return sorted(self.inside.difference(*(self._needs.get(b, ()) for b in self.inside)))

    def weakest(self) -> _Move | None:
        """The block with the largest p-value for leaving."""
        moves = []
        for block in self.leavers():
            rest = self.inside - {block}
            # Wald's statistic falls to 0 as a coefficient runs away.
            if self.fit.separation or self.design.outcome.robust:
                p = nested_test(self._likelihood(rest), self.fit).pvalue
            else:
                own = np.setdiff1d(self.layout.columns(block), self.layout.places_with_free(rest))
                p = wald_test(self.fit, own).pvalue
            moves.append(_Move(p, block))
        return max(moves, default=None)

    def strongest(self, level: float) -> _Move | None:
        """The block with the smallest p-value for entering, of those whose score test passes."""
        moves = []
        for move in self.entrants():
            if move.pvalue >= level:
                break
            separates = self._separates(move.block)
            if separates or self.design.outcome.robust:
                move = self._confirmed(move)
            moves.append(move)
            if not separates and move.pvalue < level:
                break
        return min(moves, key=lambda move: move.pvalue, default=None)

    def _confirmed(self, move: _Move) -> _Move:
        """With the p-value of the refit's deviance, where a score test is not to be trusted."""
        try:
            larger = self._likelihood(self.inside | {move.block})
        except FitError:  # which the move itself will report
            return move
        return _Move(nested_test(self.fit, larger).pvalue, move.block)

    def _separates(self, block: int) -> bool:
        """Would the block run away once it is in, and leave an ordinary model beside it?"""
        try:
            terms = self._likelihood(self.inside | {block}).partly_separated_by
        except FitError:
            return False
        return not set(terms).isdisjoint(self.layout.blocks[block].terms)

    def move(self, block: int, fit: UnpenalizedFit, evidence: dict[str, float]) -> None:
        action = "remove" if block in self.inside else "enter"
        self.inside ^= {block}
        self.fit = fit
        name = self.layout.blocks[block].name
        self.steps.append({"action": action, "term": name, "df": fit.df, **evidence})


@dataclass(frozen=True)
class Stepwise:
    criterion: StepRule = "pvalue"
    enter: float = 0.05
    remove: float = 0.10

    def __call__(self, design: Design) -> Estimate:
        selection = _CurrentModel(design)
        if self.criterion == "pvalue":
            self._by_tests(selection)
            rule = f"p < {self.enter:g} to enter, > {self.remove:g} to leave"
        else:
            self._by_criterion(selection)
            rule = self.criterion.upper()
        steps = pd.DataFrame(selection.steps, columns=["action", "term", "df", self.criterion])
        return replace(
            estimate_of(selection.fit, "stepwise"),
            active=tuple(sorted(selection.inside)),
            chosen_by=rule,
            notes=tuple(dict.fromkeys(selection.notes)),
            steps=steps.set_axis(pd.RangeIndex(1, len(steps) + 1, name="step")),
        )

    def _by_tests(self, selection: _CurrentModel) -> None:
        seen = set()
        while True:
            seen.add(selection.inside)
            move = selection.weakest()
            if move is None or move.pvalue <= self.remove:
                move = selection.strongest(self.enter)
                if move is None or move.pvalue >= self.enter:
                    return
            name = selection.layout.blocks[move.block].name
            try:
                fit = selection.refit(selection.inside ^ {move.block})
            except FitError as error:
                selection.notes.append(f"Selection stopped before {name} entered. {error}")
                return
            selection.move(move.block, fit, {"pvalue": move.pvalue})
            if selection.inside in seen:
                selection.notes.append(
                    f"Selection stopped when moving {name} gave an earlier model again."
                )
                return

    def _score(self, fit: UnpenalizedFit) -> float:
        design = fit.design
        llf = loglike(design, fit.eta)
        return float(getattr(information_criteria(design, llf, fit.df), self.criterion))

    def _by_criterion(self, selection: _CurrentModel) -> None:
        design = selection.design
        wide = design.layout.size > design.outcome.effective_size
        limit = df_limit(design) if wide else np.inf
        while True:
            best = self._score(selection.fit) - _LEAST_GAIN
            choice = None
            for block in selection.leavers() + [move.block for move in selection.entrants()]:
                try:
                    fit = selection.refit(selection.inside ^ {block})
                except FitError:
                    selection.notes.append(
                        "Steps to a model that has no unpenalized fit were not taken."
                    )
                    continue
                if fit.df > limit:
                    selection.notes.append(f"Steps past the limit df <= {limit:g} were not taken.")
                elif (score := self._score(fit)) < best:
                    best = score
                    choice = block, fit
            if choice is None:
                return
            selection.move(*choice, {self.criterion: best})
