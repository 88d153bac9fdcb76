"""Type II tests: each block of the full model, after all the terms that do not contain it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...data.factors import determines
from ...design.design import Design
from ...errors import FitError
from ...penalties.scaling import Scaling
from ..criteria import residual_df
from ..structure import Structure
from .fit import UnpenalizedFit
from .significance import MOST_PARAMETERS, Test, nested_test, small_sample_factor, wald_test

_EXACT_FIT = 1e-24  # a mean loss, relative to the response's variance


class TermTests:
    """It is an error if the full model has no fit, or leaves no variance to test with.

    A block that the others span wholly has no test. It is `aliased`, and unless it is free, the
    others are tested without it.
    """

    def __init__(self, design: Design) -> None:
        self._layout = design.layout
        self._scaling = Scaling(design)
        self.structure = Structure.full(design.layout)
        self.full = UnpenalizedFit(design, self.structure, self._scaling)
        self.design = self.full.design  # whose family's shape all other fits keep
        self.full.require(allow_partial=True)
        outcome = design.outcome
        if outcome.family.has_dispersion and self.full.loss <= _EXACT_FIT * outcome.unit**2:
            raise FitError(
                "The model fits the response exactly, so there is no variance to test against."
            )
        if self.full.df > max(MOST_PARAMETERS * outcome.family.scarce_outcomes(outcome), 1):
            raise FitError(f"The model has too few events to test its {self.full.df} parameters.")
        self.residual_df = residual_df(design, self.full.df)
        if outcome.has_f_tests and self.residual_df < 1:
            raise FitError("The model has a parameter for each row, and none for the dispersion.")
        self._wald_is_exact = outcome.has_exact_tests and not self.full.aliased()
        self.aliased: list[int] = []
        if self.full.aliased():
            self._leave_out_aliased()

    def fit(self, structure: Structure) -> UnpenalizedFit:
        return UnpenalizedFit(self.design, structure, self._scaling, adapt=False)

    @cached_property
    def nested(self) -> dict[int, set[int]]:
        """For each factor, those that can be left out and are nested in it, as plots in sites."""
        layout = self._layout
        if not self.full.aliased():
            return {}
        rows = self.design.outcome.rows
        codes = {t: own[rows] for t, own in self.design.codes.items()}
        free = {t for b in layout.blocks_with_role("free") for t in layout.blocks[b].terms}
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
        own = self._layout.blocks[block].terms
        inner = {u for t in own for u in self.nested.get(t, ())}
        return (inner | self._layout.interactions_of([*own, *inner])).difference(own)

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

    def compare(self, smaller: UnpenalizedFit, larger: UnpenalizedFit, noise: float = 1.0) -> Test:
        """With the full model's dispersion times `noise`, and a correction if events are few."""
        inflation = small_sample_factor(self.design, (smaller.df + larger.df) / 2)
        return nested_test(smaller, larger, self.full, inflation * noise)
