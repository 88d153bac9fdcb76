"""A Structure: which coefficients a model has, whatever their values."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Frozen, Indices
from ..design.layout import Layout


@dataclass(frozen=True, eq=False)
class Structure(Frozen):
    """A model without its values: the dense columns that are in, and the levels that are tied."""

    columns: Indices
    partitions: dict[int, Indices]  # by collapsed block: a label for each level

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Structure) or not np.array_equal(self.columns, other.columns):
            return False
        return all(np.array_equal(own, other.partitions[b]) for b, own in self.partitions.items())

    @classmethod
    def full(cls, layout: Layout) -> Structure:
        return cls(np.arange(layout.n_dense), cls.of_blocks(layout, layout.collapsed).partitions)

    @classmethod
    def empty(cls, layout: Layout) -> Structure:
        """Without even the free terms."""
        return cls(np.empty(0, np.int64), cls.of_blocks(layout, []).partitions)

    @classmethod
    def of_blocks(cls, layout: Layout, blocks: Iterable[int]) -> Structure:
        """These blocks whole, and the free ones."""
        blocks = set(blocks)
        partitions: dict[int, Indices] = {}
        for b, t in layout.collapsed.items():
            levels = len(layout.factors[t].levels)
            partitions[b] = np.arange(levels) if b in blocks else np.zeros(levels, int)
        return cls(layout.places_with_free(blocks - layout.collapsed.keys()), partitions)

    @classmethod
    def of_fit(cls, layout: Layout, coefficients: Floats) -> Structure:
        """The terms that are not zero, and the free ones."""
        terms = layout.nonzero_terms(coefficients)
        dense = [layout.places(t) for t in terms if not layout.is_collapsed(t)]
        partitions: dict[int, Indices] = {
            b: np.unique(coefficients[layout.span(t)], return_inverse=True)[1]
            for b, t in layout.collapsed.items()
        }
        return cls(np.unique(np.concatenate([layout.free_columns, *dense])), partitions)

    def plus(self, layout: Layout, terms: Iterable[int]) -> Structure:
        """With these terms whole."""
        terms = set(terms)
        dense = [layout.places(t) for t in terms if not layout.is_collapsed(t)]
        partitions = {
            b: np.arange(len(labels)) if layout.collapsed[b] in terms else labels
            for b, labels in self.partitions.items()
        }
        return Structure(np.unique(np.concatenate([self.columns, *dense])), partitions)

    def union(self, other: Structure) -> Structure:
        """Return the smallest structure that holds both. Its ties are those that both have."""
        partitions: dict[int, Indices] = {
            b: np.unique(labels * len(labels) + self.partitions[b], return_inverse=True)[1]
            for b, labels in other.partitions.items()
        }
        return Structure(np.union1d(self.columns, other.columns), partitions)

    def without(self, layout: Layout, terms: Iterable[int]) -> Structure:
        terms = set(terms)
        gone = [j for t in terms for j in layout.places(t)]
        partitions = {
            b: np.zeros_like(labels) if layout.collapsed[b] in terms else labels
            for b, labels in self.partitions.items()
        }
        return Structure(np.setdiff1d(self.columns, np.array(gone, np.int64)), partitions)
