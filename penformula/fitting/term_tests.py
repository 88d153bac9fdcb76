"""Type II tests: each block of the full model, after all the terms that do not contain it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ..arrays import Indices
from ..errors import FitError
from ..formula.design import Design
from ..penalties.scaling import Scaling
from .criteria import residual_df
from .estimate import Structure
from .likelihood import Likelihood
from .significance import Test, nested_test, tail, wald_test

_EXACT_FIT = 1e-24  # a mean loss, relative to the response's variance
# With x parameters for each scarce outcome, the deviance is about exp(1.5 x) times chi-squared.
# The constant is from simulation: see docs/study-collapsing.md.
_INFLATION = 1.5
_NEGLIGIBLE = 1.03  # below this factor, the test stays the textbook one
_MOST_PARAMETERS = 0.5  # for each scarce outcome
_FIRST_LOOK = 2_000  # rows, which usually settle that two factors are crossed


def determines(inner: Indices, outer: Indices) -> bool:
    """Do the rows with one code in `inner` all have one code in `outer`?"""
    if len(inner) > _FIRST_LOOK and not determines(inner[:_FIRST_LOOK], outer[:_FIRST_LOOK]):
        return False
    outer_of = np.zeros(inner.max() + 1, outer.dtype)
    outer_of[inner] = outer
    return bool(np.array_equal(outer_of[inner], outer))


class TermTests:
    """It is an error if the full model has no fit, or leaves no variance to test with.

    A block that the others span wholly has no test. It is `aliased`, and unless it is free, the
    others are tested without it.
    """

    def __init__(self, design: Design) -> None:
        self.design = design
        self._layout = design.layout
        self._scaling = Scaling(design)
        self.structure = Structure.full(design.layout)
        self.full = self.fit(self.structure)
        self.full.require(allow_partial=True)
        outcome = design.outcome
        if outcome.family.has_dispersion and self.full.loss <= _EXACT_FIT * outcome.unit**2:
            raise FitError(
                "The model fits the response exactly, so there is no variance to test against."
            )
        self._scarce = outcome.family.scarce_outcomes(outcome)
        if self.full.df > max(_MOST_PARAMETERS * self._scarce, 1):
            raise FitError(f"The model has too few events to test its {self.full.df} parameters.")
        self.residual_df = residual_df(design, self.full.df)
        self._wald_is_exact = outcome.family.least_squares and not self.full.aliased()
        self.aliased: list[int] = []
        if self.full.aliased():
            self._leave_out_aliased()

    def fit(self, structure: Structure) -> Likelihood:
        return Likelihood(self.design, structure, self._scaling)

    @cached_property
    def nested(self) -> dict[int, set[int]]:
        """For each factor, those that can be left out and are nested in it, as plots in sites."""
        layout = self._layout
        if not self.full.aliased():
            return {}
        rows = self.design.outcome.rows
        codes = {t: own[rows] for t, own in self.design.codes.items()}
        free = {t for b in layout.having("free") for t in layout.blocks[b].terms}
        return {
            outer: {
                inner
                for inner in codes.keys() - free
                if np.ptp(codes[outer]) > 0
                and determines(codes[inner], codes[outer])
                and not determines(codes[outer], codes[inner])
            }
            for outer in codes
        }

    def above(self, block: int) -> set[int]:
        """The terms that contain one of the block's: its interactions, and factors nested in it."""
        layout = self._layout
        terms = layout.terms
        own = layout.blocks[block].terms
        found: set[int] = set()
        for t in own:
            inner = self.nested.get(t, set())
            found |= inner
            for margin in (set(terms[u].variables) for u in (t, *inner)):
                found |= {u for u in layout.interactions if margin < set(terms[u].variables)}
        return found.difference(own)

    def _leave_out_aliased(self) -> None:
        """From the last block to the first, so that of two twins the first stays."""
        layout = self._layout
        for b in reversed(range(len(layout.blocks))):
            if layout.blocks[b].role != "free" and self.test(b).df == 0:
                self.aliased.append(b)
                if not self.above(b):
                    self.structure = self.structure.without(layout, layout.blocks[b].terms)

    def test(self, block: int) -> Test:
        layout = self._layout
        above = self.above(block)
        if self._wald_is_exact and not above and block not in layout.collapsed:
            return wald_test(self.full, layout.columns(block))  # which needs no refit
        structure = self.structure.without(layout, above)
        larger = self.fit(structure) if above else self.full
        smaller = self.fit(structure.without(layout, layout.blocks[block].terms))
        return self.compare(smaller, larger)

    def inflation(self, parameters: float) -> float:
        """How far the deviance overstates chi-squared, for models of about this size."""
        factor = np.exp(_INFLATION * (parameters + self.design.has_constant) / self._scarce)
        return float(factor) if factor > _NEGLIGIBLE else 1.0

    def compare(self, smaller: Likelihood, larger: Likelihood) -> Test:
        """With the full model's dispersion, and a correction if events are few."""
        test = nested_test(smaller, larger, self.full)
        statistic = test.statistic / self.inflation((smaller.df + larger.df) / 2)
        pvalue = float(tail(self.design, statistic, test.df, self.residual_df))
        return test._replace(statistic=statistic, pvalue=pvalue)
