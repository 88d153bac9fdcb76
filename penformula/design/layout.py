"""A Layout: what each coefficient stands for. It holds no rows.

A model's *coefficient vector* holds the dense columns, then one effect for every level of each
collapsed factor, then the intercept. `params` is a linear map of it.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Floats, Frozen, Indices, Mask, read_only
from ..errors import OptionError, listing, nearest

Role = Literal["penalized", "free", "collapsed"]


class Term(NamedTuple):
    name: str
    variables: tuple[Any, ...]
    start: int  # in the coefficient vector
    stop: int


@dataclass(frozen=True, eq=False)
class MainEffect(Frozen):
    """A term that is one factor."""

    levels: tuple[Any, ...]
    counts: Indices  # of the training rows at each level
    people: Floats  # that those rows stand for
    coding: Floats  # levels by the term's columns in `exog`
    sums_to_zero: bool  # the user gave no other contrasts
    label: str  # its column's name, if it has that column's levels; else the term's
    source: str  # the columns that it is made from


class Block(NamedTuple):
    """Terms that are in or out together."""

    name: str
    terms: tuple[int, ...]
    role: Role = "penalized"
    weight: float = 1.0
    sparse: float = 0.0
    ordered: bool = False
    grouped: bool = False  # by group() or groups=


class Singles(NamedTuple):
    """The penalized blocks of one column, which can be many thousands."""

    blocks: Indices
    columns: Indices
    weights: Floats


@dataclass(frozen=True, eq=False)
class Layout(Frozen):
    terms: list[Term]
    blocks: list[Block]
    factors: dict[int, MainEffect]  # by term
    n_dense: int  # the number of dense columns
    size: int  # of the coefficient vector
    names: list[str]  # of the columns of `exog`
    firsts: list[int]  # each term's first such column, and one past the last
    to_params: sparse.csr_array  # those columns by coefficients
    constant: int | None  # the term that takes the place of a removed intercept
    centred: bool  # the linear predictor has, or does not need, a free constant

    def span(self, term: int) -> slice:
        return slice(self.terms[term].start, self.terms[term].stop)

    def places(self, term: int) -> Indices:
        """The term's places in the coefficient vector."""
        return np.arange(self.terms[term].start, self.terms[term].stop)

    def columns(self, block: int) -> Indices:
        """The block's places in the coefficient vector."""
        return self.places_of(self.blocks[block].terms)

    def places_with_free(self, blocks: Iterable[int]) -> Indices:
        """Return the sorted places of these blocks' coefficients, and of the free terms'."""
        return np.unique(np.concatenate([self.free_columns, *map(self.columns, blocks)]))

    def places_of(self, terms: Iterable[int]) -> Indices:
        own = [self.terms[t] for t in terms]
        return np.array([j for term in own for j in range(term.start, term.stop)], np.int64)

    def are_columns_of(self, terms: Iterable[int]) -> Mask:
        """Mark the columns of `exog` that belong to these terms."""
        marked = np.zeros(len(self.names), bool)
        for t in terms:
            marked[self.firsts[t] : self.firsts[t + 1]] = True
        return marked

    def nonzero_terms(self, coefficients: Floats) -> list[int]:
        before = np.append(0, np.cumsum(coefficients != 0)).tolist()
        return [t for t, term in enumerate(self.terms) if before[term.stop] > before[term.start]]

    def term_names(self, terms: Iterable[int]) -> list[str]:
        return [self.terms[t].name for t in terms]

    def blocks_with_role(self, role: Role) -> list[int]:
        return [b for b, block in enumerate(self.blocks) if block.role == role]

    @cached_property
    def collapsed(self) -> dict[int, int]:
        """The term of each collapsed block."""
        return {b: self.blocks[b].terms[0] for b in self.blocks_with_role("collapsed")}

    def is_collapsed(self, term: int) -> bool:
        return term in self.collapsed.values()

    def is_ordered(self, term: int) -> bool:
        """Is it a collapsed factor whose neighbours alone are fused?"""
        return any(self.blocks[b].ordered for b, t in self.collapsed.items() if t == term)

    @property
    def n_selectable(self) -> int:
        """The number of blocks that can be left out."""
        return len(self.blocks) - len(self.blocks_with_role("free"))

    @cached_property
    def interactions(self) -> list[int]:
        return [t for t, term in enumerate(self.terms) if len(term.variables) > 1]

    @cached_property
    def term_keys(self) -> dict[frozenset[Any], int]:
        """The terms, by their variables."""
        return {frozenset(term.variables): t for t, term in enumerate(self.terms)}

    def interactions_of(self, terms: Iterable[int]) -> set[int]:
        """The terms that have one of these as a margin."""
        margins = [set(self.terms[t].variables) for t in terms]
        wider = ((t, set(self.terms[t].variables)) for t in self.interactions)
        return {t for t, variables in wider if any(margin < variables for margin in margins)}

    def margins_of(self, terms: Iterable[int]) -> set[int]:
        """Return the terms that are a margin of one of these."""
        wider = [set(self.terms[t].variables) for t in set(terms).intersection(self.interactions)]
        keys = self.term_keys.items() if wider else ()
        return {t for key, t in keys if any(key < variables for variables in wider)}

    @cached_property
    def term_at(self) -> Indices:
        """By coefficient, but for the intercept: its term."""
        terms = np.empty(self.size - 1, np.int64)
        for t, term in enumerate(self.terms):
            terms[term.start : term.stop] = t
        return read_only(terms)

    @cached_property
    def overlaps(self) -> bool:
        return sum(len(block.terms) for block in self.blocks) > len(self.terms)

    @property
    def has_groups(self) -> bool:
        return any(block.grouped for block in self.blocks)

    @cached_property
    def free_columns(self) -> Indices:
        columns = [j for b in self.blocks_with_role("free") for j in self.columns(b)]
        return read_only(np.array(columns, np.int64))

    @cached_property
    def singles(self) -> Singles:
        blocks = []
        columns = []
        weights = []
        for b, block in enumerate(self.blocks):
            if block.role == "penalized" and len(block.terms) == 1:
                term = self.terms[block.terms[0]]
                if term.stop == term.start + 1:
                    blocks.append(b)
                    columns.append(term.start)
                    weights.append(block.weight)
        return Singles(
            blocks=read_only(np.array(blocks, np.int64)),
            columns=read_only(np.array(columns, np.int64)),
            weights=read_only(np.array(weights, float)),
        )

    @cached_property
    def wide_blocks(self) -> list[int]:
        """The penalized blocks that are not `singles`."""
        others = np.setdiff1d(np.arange(len(self.blocks)), self.singles.blocks, assume_unique=True)
        return [b for b in others.tolist() if self.blocks[b].role == "penalized"]

    @cached_property
    def labels(self) -> list[str]:
        """A name for each coefficient."""
        labels = [""] * self.n_dense
        for row, column in zip(*self.to_params[:, : self.n_dense].nonzero()):
            labels[column] = self.names[row]
        for t in self.collapsed.values():
            labels += [f"{self.terms[t].name}[{level}]" for level in self.factors[t].levels]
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
                candidates = listing(self.term_names(terms))
                raise OptionError(f"{name!r} could be {candidates}; say which.")
        choices = [main.label for main in self.factors.values()]
        raise OptionError(
            f"{name!r} is not a factor with a main effect in this model. {nearest(name, choices)}"
        )
