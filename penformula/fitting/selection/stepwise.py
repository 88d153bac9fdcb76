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
from ..problem import refuse_error_strata
from ..structure import Structure
from ..unpenalized import estimate_of

StepRule = Literal["pvalue", "aic", "bic"]

SHORTLIST = 100  # only this many candidates, those with the best score tests, are refitted
_LEAST_GAIN = 1e-7  # a smaller fall in AIC or BIC is rounding error


def _prerequisites(layout: Layout) -> dict[int, set[int]]:
    """Return, for each block with an interaction, the blocks that hold its margins."""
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
    # Two groups that each hold a margin of the other could never enter, so drop mutual needs.
    return {
        b: {other for other in need if b not in needs.get(other, ())} for b, need in needs.items()
    }


class _Move(NamedTuple):
    """A block that could enter or leave the model, with the p-value for that move."""

    pvalue: float
    block: int


class _CurrentModel:
    """The state of a stepwise search, with the moves that the hierarchy of terms allows.

    `inside` holds the selected blocks, and `fit` is their fit together with the free terms.
    """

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

    def _cached_fit(self, blocks: frozenset[int]) -> UnpenalizedFit:
        """Return the fit of these blocks, even if it is separated.

        The latest fit is cached, because a test is often followed by a move to the same model.
        """
        if self._latest is None or self._latest[0] != blocks:
            structure = Structure.of_blocks(self.layout, blocks)
            self._latest = blocks, UnpenalizedFit(self.design, structure, self._scaling)
        return self._latest[1]

    def refit(self, blocks: frozenset[int]) -> UnpenalizedFit:
        """Return the fit of these blocks, or raise a FitError if selection may not move there."""
        fit = self._cached_fit(blocks)
        fit.require(allow_partial=True)
        return fit

    def entrants(self) -> list[_Move]:
        """Return up to SHORTLIST blocks that may enter, with the best score test first.

        A block that would add nothing to the model is left out.
        """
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
        """Return the selected blocks that hold no margin that another selected block needs."""
        return sorted(self.inside.difference(*(self._needs.get(b, ()) for b in self.inside)))

    def weakest(self) -> _Move | None:
        """Return the removal with the largest p-value, or None if no block may leave."""
        moves = []
        for block in self.leavers():
            rest = self.inside - {block}
            # Wald's statistic falls to 0 as a coefficient diverges.
            if self.fit.separation or self.design.outcome.robust:
                p = nested_test(self._cached_fit(rest), self.fit).pvalue
            else:
                own = self.layout.columns(block)
                if self.layout.overlaps:
                    own = np.setdiff1d(own, self.layout.places_with_free(rest))
                p = wald_test(self.fit, own).pvalue
            moves.append(_Move(p, block))
        return max(moves, default=None)

    def strongest(self, level: float) -> _Move | None:
        """Return the entry with the smallest p-value, or None if no score test passes `level`.

        With a sandwich, or if the block separates the outcome, the p-value is that of the deviance
        test, and may be above `level`.
        """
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
        """Return the entry with the p-value of the deviance test, in place of the score test's."""
        try:
            larger = self._cached_fit(self.inside | {move.block})
        except FitError:  # the error is reported if the move is attempted
            return move
        return _Move(nested_test(self.fit, larger).pvalue, move.block)

    def _separates(self, block: int) -> bool:
        """Return whether the block would diverge on entering, with only partial separation."""
        try:
            terms = self._cached_fit(self.inside | {block}).partly_separated_by
        except FitError:
            return False
        return not set(terms).isdisjoint(self.layout.blocks[block].terms)

    def move(self, block: int, fit: UnpenalizedFit, evidence: dict[str, float]) -> None:
        """Add or remove the block, adopt `fit`, and record the step with its `evidence`.

        `evidence` maps the criterion's name to its value, for the table of steps.
        """
        action = "remove" if block in self.inside else "enter"
        self.inside ^= {block}
        self.fit = fit
        name = self.layout.blocks[block].name
        self.steps.append({"action": action, "term": name, "df": fit.df, **evidence})


@dataclass(frozen=True)
class Stepwise:
    """The procedure that adds and removes whole blocks, starting from the free terms alone.

    With the criterion "pvalue", a block enters below the p-value `enter`, and leaves above
    `remove`.
    """

    criterion: StepRule = "pvalue"
    enter: float = 0.05
    remove: float = 0.10

    def __call__(self, design: Design) -> Estimate:
        refuse_error_strata(design, "Stepwise selection")
        selection = _CurrentModel(design.with_outcome(equal_variances=True))  # as in SAS and R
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
        """Make moves by p-value, removals first, until no move qualifies or a model recurs."""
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
        """Return the fit's AIC or BIC, whichever is the criterion."""
        design = fit.design
        llf = loglike(design, fit.eta)
        return float(getattr(information_criteria(design, llf, fit.df), self.criterion))

    def _by_criterion(self, selection: _CurrentModel) -> None:
        """Make the move that lowers AIC or BIC most, until no move lowers the criterion."""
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
