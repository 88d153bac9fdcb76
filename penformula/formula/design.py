"""A Design: the numbers that a formula made of a frame, and what each column stands for.

A model's *coefficient vector* holds the dense columns, then one effect for every level of each
collapsed factor, then the intercept. A collapsed factor is kept as integer codes.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..errors import LimitError, OptionError, listing, nearest
from ..families.outcome import Outcome
from ..limits import MAX_CELLS


@dataclass(frozen=True, eq=False)
class Factor:
    """A categorical variable, and how its main effect is coded."""

    codes: Array  # by row; -1 is missing
    levels: tuple[Any, ...]
    ordered: bool = False
    declared: bool = False  # by a Categorical column
    arranged: bool = False  # the order of the levels is the user's, not the alphabet's
    contrasts: Any = None  # as given to C(); None is sum-to-zero


class Term(NamedTuple):
    name: str
    variables: tuple[Any, ...]
    start: int  # in the coefficient vector
    stop: int


class MainEffect(NamedTuple):
    """A term that is one factor."""

    factor: Factor
    coding: Array  # levels by the term's columns in `exog`
    label: str  # its column's name, if it has that column's levels; else the term's
    source: str  # the columns that it is made from


class Block(NamedTuple):
    """Terms that are in or out together."""

    name: str
    terms: tuple[int, ...]
    role: str = "penalized"  # or "free", "collapsed"
    weight: float = 1.0
    sparse: float = 0.0
    ordered: bool = False
    grouped: bool = False  # by group() or groups=


@dataclass(frozen=True, eq=False)
class Layout:
    """The meaning of the coefficient vector. It is the same for any rows."""

    terms: list[Term]
    blocks: list[Block]
    factors: dict[int, MainEffect]  # by term
    dense: int  # the number of dense columns
    size: int  # of the coefficient vector
    names: list[str]  # of the columns of `exog`
    firsts: list[int]  # each term's first such column, and one past the last
    to_params: sparse.csr_array  # those columns by coefficients
    constant: int | None  # the term that takes the place of a removed intercept
    centred: bool  # the linear predictor has, or does not need, a free constant

    def span(self, term: int) -> slice:
        return slice(self.terms[term].start, self.terms[term].stop)

    def places(self, term: int) -> Array:
        """The term's places in the coefficient vector."""
        return np.arange(self.terms[term].start, self.terms[term].stop)

    def nonzero_terms(self, coefficients: Array) -> list[int]:
        before = np.append(0, np.cumsum(coefficients != 0)).tolist()
        return [t for t, term in enumerate(self.terms) if before[term.stop] > before[term.start]]

    def term_names(self, terms: Iterable[int]) -> list[str]:
        return [self.terms[t].name for t in terms]

    def columns(self, block: int) -> Array:
        """The block's places in the coefficient vector."""
        terms = [self.terms[t] for t in self.blocks[block].terms]
        return np.array([j for term in terms for j in range(term.start, term.stop)], np.int64)

    def having(self, role: str) -> list[int]:
        return [b for b, block in enumerate(self.blocks) if block.role == role]

    @cached_property
    def collapsed(self) -> dict[int, int]:
        """The term of each collapsed block."""
        return {b: self.blocks[b].terms[0] for b in self.having("collapsed")}

    @property
    def choices(self) -> int:
        """The number of blocks that can be left out."""
        return len(self.blocks) - len(self.having("free"))

    @cached_property
    def overlaps(self) -> bool:
        return sum(len(block.terms) for block in self.blocks) > len(self.terms)

    @cached_property
    def free_columns(self) -> Array:
        return np.array([j for b in self.having("free") for j in self.columns(b)], np.int64)

    @cached_property
    def penalized(self) -> tuple[Array, Array, Array, list[int]]:
        """The blocks of one column, with their columns and weights; and the wider blocks."""
        singles, columns, weights, wider = [], [], [], []
        for b, block in enumerate(self.blocks):
            if block.role == "penalized":
                term = self.terms[block.terms[0]]
                if len(block.terms) == 1 and term.stop == term.start + 1:
                    singles.append(b)
                    columns.append(term.start)
                    weights.append(block.weight)
                else:
                    wider.append(b)
        return np.array(singles, np.int64), np.array(columns, np.int64), np.array(weights), wider

    @cached_property
    def labels(self) -> list[str]:
        """A name for each coefficient."""
        rows, columns = self.to_params[:, : self.dense].nonzero()
        labels = [""] * self.dense
        for row, column in zip(rows, columns):
            labels[column] = self.names[row]
        for t in self.collapsed.values():
            labels += [f"{self.terms[t].name}[{level}]" for level in self.factors[t].factor.levels]
        return [*labels, "Intercept"]

    def find_factor(self, name: str) -> int:
        """The term that is the main effect of a factor."""
        name = str(name)
        names = {t: self.terms[t].name for t in self.factors}
        # From the surest reading to the loosest: the first that fits any term decides.
        readings = (
            [t for t, own in names.items() if name in (own, f"C({own})", f"collapse({own})")],
            [t for t, main in self.factors.items() if main.label == name],
            [t for t, main in self.factors.items() if main.source == name],
        )
        for terms in readings:
            if len(terms) == 1:
                return terms[0]
            if terms:
                raise OptionError(
                    f"{name!r} could be {listing(self.term_names(terms))}; say which."
                )
        choices = [main.label for main in self.factors.values()]
        raise OptionError(
            f"{name!r} is not a factor with a main effect in this model. {nearest(name, choices)}"
        )


class Coefficients(NamedTuple):
    """Coefficient vectors as columns, without the rows that are zero in all of them."""

    rows: Array  # ascending
    values: Array

    @classmethod
    def of(cls, vector: Array) -> Coefficients:
        rows = np.flatnonzero(vector)
        return cls(rows, vector[rows, None])

    def dense(self, size: int) -> Array:
        out = np.zeros((size, self.values.shape[1]))
        out[self.rows] = self.values
        return out


@dataclass(frozen=True, eq=False)
class Design:
    """Rows that are not in use stay in place with weight 0, so that resamples share `x`."""

    layout: Layout
    x: Array  # rows by dense columns, column-major
    outcome: Outcome

    def take(self, rows: Array) -> Design:
        """The design of the rows marked True."""
        return replace(self, outcome=self.outcome.take(rows))

    def linear(self, coefficients: Coefficients, rows: Array | slice = slice(None)) -> Array:
        """Linear predictors, one in each row of the result."""
        layout, (places, values) = self.layout, coefficients
        used = np.searchsorted(places, layout.dense)
        if 4 * used > layout.dense:
            eta = coefficients.dense(layout.size)[: layout.dense].T @ self.x[rows].T
        else:
            eta = values[:used].T @ self.x[:, places[:used]][rows].T
        rest = Coefficients(places[used:] - layout.dense, values[used:])
        effects = rest.dense(layout.size - layout.dense).T
        for t in layout.collapsed.values():
            at = layout.terms[t].start - layout.dense
            eta += effects[:, at + layout.factors[t].factor.codes[rows]]
        eta += effects[:, -1:] + self.outcome.offset[rows]
        return eta

    def eta(self, coefficients: Array) -> Array:
        return self.linear(Coefficients.of(coefficients))[0]

    def matrix(self, columns: Array) -> Array:
        """Dense columns and level indicators, as the rows of a new array."""
        layout = self.layout
        check_cells(len(self.x), len(columns))
        out = np.ones((len(columns), len(self.x)))
        out[columns < layout.dense] = self.x.T[columns[columns < layout.dense]]
        for t in layout.collapsed.values():
            span = layout.span(t)
            inside = (span.start <= columns) & (columns < span.stop)
            out[inside] = layout.factors[t].factor.codes == columns[inside, None] - span.start
        return out


def check_cells(rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise LimitError(
            f"The design would have {rows:,} rows and {columns:,} columns; the limit is "
            f"{MAX_CELLS:,} cells. Use fewer terms, or collapse() factors with many levels."
        )
