"""The layout of a model: what each coefficient stands for, and which terms form each block.

A model's *coefficient vector* holds the coefficients of the dense columns, then one effect for
every level of each collapsed factor, then the intercepts. All but the intercepts are *slopes*. The
*dense columns* are those of `Design.x`, even when that matrix is stored as sparse. A *place* is an
index into the coefficient vector. The `params` that users see are a linear map of the vector, and
multiply the columns of `exog`.

A multinomial model has an *equation* for each class. Its vector holds all the slopes of the first
equation, then those of each other equation, and then an intercept for each. A term's places are
those in the first equation, and `in_all_equations` adds the rest. An ordinal model has one
equation, and its intercepts are minus its thresholds.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..arrays import Floats, Frozen, Indices, Mask, read_only, tie_labels
from ..errors import OptionError, listing, nearest

Role = Literal["penalized", "free", "collapsed"]


class Term(NamedTuple):
    """One term of the formula, with the places of its coefficients from `start` up to `stop`."""

    name: str
    variables: tuple[Any, ...]
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class MainEffect(Frozen):
    """The levels and the coding of a term that consists of one factor."""

    levels: tuple[Any, ...]
    counts: Indices  # the number of training rows at each level
    people: Floats  # the number of people that were observed at each level
    coding: Floats  # a row for each level, and a column for each of the term's columns in `exog`
    sums_to_zero: bool  # whether the factor keeps the default, sum-to-zero contrasts
    label: str  # the data column's name if the factor has that column's levels, or else the term's
    source: str  # the names of the data columns that the factor is made from, joined by ":"


class Block(NamedTuple):
    """The unit of selection: a term, or a group of terms, that enters or leaves as a whole."""

    name: str
    terms: tuple[int, ...]  # indices into `Layout.terms`
    role: Role = "penalized"
    weight: float = 1.0  # the penalty weight c_j
    sparse: float = 0.0  # the share s of a sparse group's penalty that falls on its separate terms
    ordered: bool = False  # whether a collapsed factor fuses only neighbouring levels
    grouped: bool = False  # whether group() or `groups=` made the block


class Singles(NamedTuple):
    """The penalized blocks of one column, held as arrays because there can be many thousands."""

    blocks: Indices  # each block's index in `Layout.blocks`
    columns: Indices  # the place of each block's coefficient
    weights: Floats  # each block's penalty weight c_j


@dataclass(frozen=True, eq=False)
class Layout(Frozen):
    """A model's terms and blocks, and the places of their coefficients. A layout holds no rows.

    Methods take and return terms and blocks as indices into `terms` and `blocks`.
    """

    terms: list[Term]
    blocks: list[Block]
    factors: dict[int, MainEffect]  # keyed by each term that consists of one factor
    n_dense: int  # the number of dense columns
    n_slopes: int  # the number of dense columns and of levels of collapsed factors
    names: list[str]  # the names of the columns of `exog`, and of each equation's `params`
    firsts: list[int]  # each term's first column in `exog`, and then the number of columns
    to_params: sparse.csr_array  # the matrix that maps the coefficient vector to `params`
    constant: int | None  # the term that stands in for an intercept that `0 +` removed, if any
    # Whether the columns may be centred: the model fits a constant, or needs none, as for Cox.
    centred: bool
    n_intercepts: int = 1  # a model that fits no constant still has one, which centres eta
    n_equations: int = 1

    @property
    def size(self) -> int:
        """The length of the coefficient vector."""
        return self.n_equations * self.n_slopes + self.n_intercepts

    @property
    def intercepts(self) -> slice:
        """The places of the intercepts."""
        return slice(self.size - self.n_intercepts, self.size)

    def slopes(self, coefficients: NDArray[Any]) -> NDArray[Any]:
        """Return a view of a vector's slopes, as equations by slopes, and then any further axis."""
        shape = (self.n_equations, self.n_slopes, *coefficients.shape[1:])
        return coefficients[: self.intercepts.start].reshape(shape)

    def in_all_equations(self, places: Indices) -> Indices:
        """Return these places of slopes, followed by their counterparts in each other equation."""
        return (self.n_slopes * np.arange(self.n_equations)[:, None] + places).ravel()

    def with_intercepts(self, places: Indices) -> Indices:
        """Return these places of slopes `in_all_equations`, followed by the intercepts' places."""
        return np.append(self.in_all_equations(places), np.arange(self.size)[self.intercepts])

    def sizes(self, coefficients: Floats) -> Floats:
        """Return the size of each slope of a vector, which is its norm over the equations."""
        return np.hypot.reduce(self.slopes(coefficients), axis=0, initial=0.0)

    def fused_labels(self, term: int, coefficients: Floats) -> Indices:
        """Return a label for each level of a factor, which levels with equal effects share."""
        return tie_labels(self.slopes(coefficients)[:, self.span(term)].T)

    def span(self, term: int) -> slice:
        """Return a term's places in the coefficient vector, as a slice."""
        return slice(self.terms[term].start, self.terms[term].stop)

    def places(self, term: int) -> Indices:
        """Return a term's places in the coefficient vector, as an array."""
        return np.arange(self.terms[term].start, self.terms[term].stop)

    def columns(self, block: int) -> Indices:
        """Return a block's places in the coefficient vector."""
        if block not in self._known_columns:  # every fold asks again
            self._known_columns[block] = read_only(self.places_of(self.blocks[block].terms))
        return self._known_columns[block]

    @cached_property
    def _known_columns(self) -> dict[int, Indices]:
        return {}

    def places_with_free(self, blocks: Iterable[int]) -> Indices:
        """Return the sorted places of these blocks' coefficients, and of the free terms'."""
        return np.unique(np.concatenate([self.free_columns, *map(self.columns, blocks)]))

    def places_of(self, terms: Iterable[int]) -> Indices:
        """Return these terms' places in the coefficient vector, term after term."""
        own = [self.terms[t] for t in terms]
        return np.array([j for term in own for j in range(term.start, term.stop)], np.int64)

    def are_columns_of(self, terms: Iterable[int]) -> Mask:
        """Return for each column of `exog` whether it belongs to one of these terms."""
        marked = np.zeros(len(self.names), bool)
        for t in terms:
            marked[self.firsts[t] : self.firsts[t + 1]] = True
        return marked

    def nonzero_terms(self, coefficients: Floats) -> list[int]:
        """Return the terms that have a non-zero coefficient in this vector."""
        before = np.append(0, np.cumsum(self.slopes(coefficients).any(axis=0))).tolist()
        return [t for t, term in enumerate(self.terms) if before[term.stop] > before[term.start]]

    def term_names(self, terms: Iterable[int]) -> list[str]:
        return [self.terms[t].name for t in terms]

    def blocks_with_role(self, role: Role) -> list[int]:
        return [b for b, block in enumerate(self.blocks) if block.role == role]

    @cached_property
    def collapsed(self) -> dict[int, int]:
        """The term of each collapsed block, keyed by the block."""
        return {b: self.blocks[b].terms[0] for b in self.blocks_with_role("collapsed")}

    def is_collapsed(self, term: int) -> bool:
        return term in self.collapsed.values()

    def is_ordered(self, term: int) -> bool:
        """Return whether a term is a collapsed factor that fuses only neighbouring levels."""
        return any(self.blocks[b].ordered for b, t in self.collapsed.items() if t == term)

    @cached_property
    def n_selectable(self) -> int:
        """The number of blocks that can be left out, including collapsed factors."""
        return len(self.blocks) - len(self.blocks_with_role("free"))

    @cached_property
    def interactions(self) -> list[int]:
        return [t for t, term in enumerate(self.terms) if len(term.variables) > 1]

    @cached_property
    def term_keys(self) -> dict[frozenset[Any], int]:
        """The index of each term, keyed by the set of its variables."""
        return {frozenset(term.variables): t for t, term in enumerate(self.terms)}

    def interactions_of(self, terms: Iterable[int]) -> set[int]:
        """Return the interactions that have one of these terms as a margin."""
        margins = [set(self.terms[t].variables) for t in terms]
        wider = ((t, set(self.terms[t].variables)) for t in self.interactions)
        return {t for t, variables in wider if any(margin < variables for margin in margins)}

    def margins_of(self, terms: Iterable[int]) -> set[int]:
        """Return the terms that are a margin of one of these terms, as `a` is of `a:b`."""
        wider = [set(self.terms[t].variables) for t in set(terms).intersection(self.interactions)]
        keys = self.term_keys.items() if wider else ()
        return {t for key, t in keys if any(key < variables for variables in wider)}

    @cached_property
    def term_at(self) -> Indices:
        """The term of each slope."""
        terms = np.empty(self.n_slopes, np.int64)
        for t, term in enumerate(self.terms):
            terms[term.start : term.stop] = t
        return read_only(terms)

    @cached_property
    def overlaps(self) -> bool:
        """Whether some term belongs to more than one group."""
        return sum(len(block.terms) for block in self.blocks) > len(self.terms)

    @property
    def has_groups(self) -> bool:
        return any(block.grouped for block in self.blocks)

    @cached_property
    def free_terms(self) -> frozenset[int]:
        """The terms that are always in the model, without a penalty."""
        return frozenset(t for b in self.blocks_with_role("free") for t in self.blocks[b].terms)

    @cached_property
    def free_columns(self) -> Indices:
        """The places of the free terms' coefficients."""
        columns = [j for b in self.blocks_with_role("free") for j in self.columns(b)]
        return read_only(np.array(columns, np.int64))

    @cached_property
    def singles(self) -> Singles:
        """The penalized blocks that consist of one term with one column."""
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
        """The penalized blocks that are not `singles`, such as factors, splines and groups."""
        others = np.setdiff1d(np.arange(len(self.blocks)), self.singles.blocks, assume_unique=True)
        return [b for b in others.tolist() if self.blocks[b].role == "penalized"]

    @cached_property
    def labels(self) -> list[str]:
        """A name for each slope."""
        labels = [""] * self.n_dense
        for row, column in zip(*self.to_params[: len(self.names), : self.n_dense].nonzero()):
            labels[column] = self.names[row]
        for t in self.collapsed.values():
            labels += [f"{self.terms[t].name}[{level}]" for level in self.factors[t].levels]
        return labels

    def find_factor(self, name: str) -> int:
        """Return the term of the factor that a user calls `name`, or raise an OptionError."""
        name = str(name)
        names = {t: self.terms[t].name for t in self.factors}
        # The readings go from the surest to the loosest, and the first that fits a term decides.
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
