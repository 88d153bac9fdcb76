"""A table of frequencies, split into the people that it counts, so that they can be resampled.

In such a table, one row has a cell's events and another has the rest. Holding out either one leaves
the other to predict the opposite outcome, so that every real effect looks harmful.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ...arrays import Floats, Indices, ranks_apart_from_rounding
from ...design.design import Design
from ...design.sparsity import SparseVariables
from ...families.outcome import Outcome

_FEW_ROWS = 1_000  # a table of more must have no two rows alike
_MOST_SINGLY = 20_000  # people, who get a row each; more are dealt into slices
_SLICES = 100
_FEWEST_SLICES = 10
_MOST_ROWS = 200_000  # of all slices, which makes them fewer for a long table


def _is_table(outcome: Outcome, key: Floats) -> bool:
    """Are the rows the cells of a table, as opposed to a sample of people with whole weights?"""
    rows = outcome.rows
    people = outcome.copies[rows]
    pattern = ranks_apart_from_rounding(key[rows])
    is_shared = np.bincount(pattern)[pattern] > 1
    if np.ptp(people) == 0 or 2 * people[is_shared].sum() <= people.sum():
        return False
    cells = pd.DataFrame(outcome.family.response_columns(outcome)[rows]).assign(pattern=pattern)
    return outcome.nobs <= _FEW_ROWS or not cells.duplicated().any()


class People(NamedTuple):
    """The parts into which a table's rows are split."""

    rows: Indices  # by part: the table's row
    counts: Floats  # by part: its people
    totals: Floats  # by part: the people of its row
    slices: Indices | None  # by part, if there are too many people for a part each

    @classmethod
    def of(cls, outcome: Outcome, key: Floats) -> People | None:
        """Return the parts, or None if the rows are to stay whole.

        Rows have the same `key` if they have the same predictors. Each slice is a random sample of
        the people, so a fold that is made of slices is one too.
        """
        if outcome.frequencies is None or outcome.resampling_units is not None:
            return None
        if not _is_table(outcome, key):
            return None
        totals = outcome.copies
        if totals.sum() <= _MOST_SINGLY:
            rows = np.repeat(np.arange(len(totals)), totals.astype(int))
            return cls(rows, np.ones(len(rows)), totals[rows], None)
        count = int(np.clip(_MOST_ROWS // outcome.nobs, _FEWEST_SLICES, _SLICES))
        dealt = np.random.default_rng(0).multinomial(totals.astype(int), np.full(count, 1 / count))
        rows, slices = np.nonzero(dealt)
        return cls(rows, dealt[rows, slices].astype(float), totals[rows], slices)

    def outcome(self, table: Outcome) -> Outcome:
        """Return the outcome with a row for each part."""
        parts = table.subset(self.rows)
        return replace(
            parts,
            weights=parts.weights / self.totals * self.counts,
            frequencies=None if self.slices is None else self.counts,
            resampling_units=self.slices,
        )

    def design(self, table: Design) -> Design:
        """Return the design with a row for each part."""
        codes = {term: levels[self.rows] for term, levels in table.codes.items()}
        outcome = self.outcome(table.outcome)
        if table.sparse_variables is None:
            return Design(table.layout, np.asfortranarray(table.x[self.rows]), codes, outcome)
        x = sparse.csc_array(table.x[self.rows])
        return Design(table.layout, x, codes, outcome, SparseVariables.of(table.layout, x, codes))


def people_of(design: Design) -> People | None:
    """Return the parts into which this design's rows are split for resampling, if they are."""
    if design.outcome.frequencies is None:
        return None
    # Only rows with equal predictors agree in a random combination of them.
    key = design.eta(np.random.default_rng(0).normal(size=design.layout.size))
    return People.of(design.outcome, key)


def by_person(design: Design) -> Design:
    """Return the design to draw folds from: this one, unless it is a table of frequencies."""
    people = people_of(design)
    return people.design(design) if people else design
