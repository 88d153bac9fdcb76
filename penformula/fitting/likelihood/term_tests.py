"""Type II tests, which adjust each block for all the terms that do not contain the block."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...data.factors import determines
from ...design.design import Design
from ...errors import FitError
from ..criteria import residual_df
from ..structure import Structure
from .fit import EXACT_FIT
from .pooled import Maximized, fit_of
from .significance import MOST_PARAMETERS, Test, nested_test, small_sample_factor, wald_test


class TermTests:
    """The full model's fit, from which each block's type II test can be computed.

    The constructor raises a FitError if the full model has no fit, leaves no residual variance, or
    has too few events. If the design has draws, every fit and test is pooled over them.

    `aliased` lists the selectable blocks that other blocks span wholly, and that therefore have no
    test. `structure` is the full structure without those blocks, except that a block stays if
    another term contains it.
    """

    def __init__(self, design: Design) -> None:
        self._layout = design.layout
        self.structure = Structure.full(design.layout)
        self.full = fit_of(design)
        self.design = self.full.design  # every other fit keeps this design's family shape
        self.full.require(allow_partial=True)
        outcome = design.outcome
        if self.full.is_exact:
            raise FitError(EXACT_FIT)
        if self.full.df > max(MOST_PARAMETERS * outcome.family.scarce_outcomes(outcome), 1):
            raise FitError(f"The model has too few events to test its {self.full.df} parameters.")
        self.residual_df = residual_df(design, self.full.df)
        if outcome.has_f_tests and self.residual_df < 1:
            raise FitError("The model has a parameter for each row, and none for the dispersion.")
        # Whether the tests are the classical F tests of a linear model, with one variance.
        is_classical = self.full.components is None and outcome.is_ordinary_linear
        self.are_exact = is_classical and not design.has_draws
        self._wald_is_exact = is_classical and not self.full.aliased()
        self.aliased: list[int] = []
        if self.full.aliased():
            self._leave_out_aliased()

    def fit(self, structure: Structure) -> Maximized:
        """Return the fit of a structure, with the family's shape held at the full model's."""
        return self.full.with_structure(structure)

    @cached_property
    def nested(self) -> dict[int, set[int]]:
        """For each factor, the selectable factors that are nested in it, as plots are in sites.

        Factors are given by their terms. The result is empty if nothing is aliased, because nesting
        causes aliasing.
        """
        layout = self._layout
        if not self.full.aliased():
            return {}
        rows = self.design.outcome.rows
        codes = {t: own[rows] for t, own in self.design.codes.items()}
        return {
            outer: {
                inner
                for inner in codes.keys() - layout.free_terms
                if np.ptp(codes[outer]) > 0
                and determines(codes[inner], codes[outer])
                and not determines(codes[outer], codes[inner])
            }
            for outer in codes
        }

    def above(self, block: int) -> set[int]:
        """Return the terms that contain the block: its interactions, and factors nested in it.

        The interactions of the nested factors are included too.
        """
        own = self._layout.blocks[block].terms
        inner = {u for t in own for u in self.nested.get(t, ())}
        return (inner | self._layout.interactions_of([*own, *inner])).difference(own)

    def _leave_out_aliased(self) -> None:
        """Find the aliased blocks, last to first, so that the earlier of two duplicates stays."""
        layout = self._layout
        for b in reversed(range(len(layout.blocks))):
            if layout.blocks[b].role != "free" and self.test(b).df == 0:
                self.aliased.append(b)
                if not self.above(b):
                    self.structure = self.structure.without(layout, layout.blocks[b].terms)

    def test(self, block: int) -> Test:
        """Return the type II test of one block."""
        layout = self._layout
        above = self.above(block)
        if self._wald_is_exact and not above and block not in layout.collapsed:
            return wald_test(self.full, layout.columns(block))  # the same F test, without a refit
        structure = self.structure.without(layout, above)
        larger = self.fit(structure) if above else self.full
        smaller = self.fit(structure.without(layout, layout.blocks[block].terms))
        return self.compare(smaller, larger)

    def of_every_block(self) -> list[Test]:
        """Return the type II test of each block."""
        return [self.test(b) for b in range(len(self._layout.blocks))]

    def compare(self, smaller: Maximized, larger: Maximized, noise: float = 1.0) -> Test:
        """Return the test of two nested fits, using the full model's dispersion times `noise`.

        The statistic is corrected by the small-sample factor if events are few.
        """
        inflation = small_sample_factor(self.design, (smaller.df + larger.df) / 2)
        return nested_test(smaller, larger, self.full, inflation * noise)
