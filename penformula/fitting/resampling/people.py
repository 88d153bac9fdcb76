"""Splitting a table of frequencies into the people that it counts, so that they can be resampled.

In such a table, one row has a cell's events and another row has the cell's non-events. Holding out
either row leaves the other to predict the opposite outcome, so that every real effect looks
harmful.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...arrays import Floats, Indices, ranks_apart_from_rounding
from ...design.completion import on_rows
from ...design.design import Design
from ...families.outcome import Outcome

_FEW_ROWS = 1_000  # data with more rows count as a table only if no two rows are alike
_MOST_SINGLY = 20_000  # the most people who get a row each; more are split into random slices
_SLICES = 100  # the most slices
_FEWEST_SLICES = 10
_MOST_ROWS = 200_000  # a long table gets fewer slices, so that all slices have about this many rows


def _is_table(outcome: Outcome, key: Floats) -> bool:
    """Return whether the rows are the cells of a table, and not a sample with whole weights.

    In a table the frequencies vary, and most people are in rows whose predictors another row
    shares. Rows have the same `key` if they have the same predictors.
    """
    rows = outcome.rows
    people = outcome.copies[rows]
    pattern = ranks_apart_from_rounding(np.atleast_2d(key)[0, rows])
    is_shared = np.bincount(pattern)[pattern] > 1
    if np.ptp(people) == 0 or 2 * people[is_shared].sum() <= people.sum():
        return False
    cells = pd.DataFrame(outcome.family.response_columns(outcome)[rows]).assign(pattern=pattern)
    return outcome.nobs <= _FEW_ROWS or not cells.duplicated().any()


class People(NamedTuple):
    """A split of a frequency table's rows into *parts*, each of which becomes a row.

    A part is one person or, if there are too many people, those of a row's people who fall in one
    random *slice*. Each field has an element for each part.
    """

    rows: Indices  # the table's row from which the part comes
    counts: Floats  # the number of people in the part
    totals: Floats  # the number of people in the part's whole row
    slices: Indices | None  # the part's slice; None if every part is one person

    @classmethod
    def of(cls, outcome: Outcome, key: Floats) -> People | None:
        """Return the parts, or None if the rows are to stay whole.

        Rows have the same `key` if they have the same predictors. Each slice is a random sample of
        the people, so a fold that is made of slices is a random sample too.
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
        sliced = np.random.default_rng(0).multinomial(totals.astype(int), np.full(count, 1 / count))
        rows, slices = np.nonzero(sliced)
        return cls(rows, sliced[rows, slices].astype(float), totals[rows], slices)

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
        return on_rows(table, self.rows, self.outcome(table.outcome))


def people_of(design: Design) -> People | None:
    """Return the parts into which a design's rows are split, or None if the rows stay whole."""
    if design.outcome.frequencies is None:
        return None
    # Only rows with equal predictors agree in a random combination of them.
    key = design.eta(np.random.default_rng(0).normal(size=design.layout.size))
    return People.of(design.outcome, key)


def by_person(design: Design) -> Design:
    """Return the design from which to draw folds, splitting a frequency table into its people."""
    people = people_of(design)
    return people.design(design) if people else design
