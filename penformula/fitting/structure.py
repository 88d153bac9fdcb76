"""The structure of a model: which coefficients the model has, whatever their values."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Frozen, Indices
from ..design.layout import Layout


@dataclass(frozen=True, eq=False)
class Structure(Frozen):
    """A model without its values: the selected columns, and each collapsed factor's fused sets.

    Two structures are equal only if they also give their fused sets the same labels.
    """

    columns: Indices  # the selected dense columns, which are those outside collapsed factors
    # For each collapsed block, a label for each level. Levels with the same label are fused, so a
    # factor with only one label is out of the model.
    partitions: dict[int, Indices]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Structure) or not np.array_equal(self.columns, other.columns):
            return False
        return all(np.array_equal(own, other.partitions[b]) for b, own in self.partitions.items())

    @classmethod
    def full(cls, layout: Layout) -> Structure:
        """Return the structure that has every column, and no fused levels."""
        return cls(np.arange(layout.n_dense), cls.of_blocks(layout, layout.collapsed).partitions)

    @classmethod
    def empty(cls, layout: Layout) -> Structure:
        """Return the structure of the null model, which lacks even the free terms."""
        return cls(np.empty(0, np.int64), cls.of_blocks(layout, []).partitions)

    @classmethod
    def of_blocks(cls, layout: Layout, blocks: Iterable[int]) -> Structure:
        """Return the structure of these blocks, with no fused levels, and of the free terms."""
        blocks = set(blocks)
        partitions: dict[int, Indices] = {}
        for b, t in layout.collapsed.items():
            levels = len(layout.factors[t].levels)
            partitions[b] = np.arange(levels) if b in blocks else np.zeros(levels, int)
        return cls(layout.places_with_free(blocks - layout.collapsed.keys()), partitions)

    @classmethod
    def of_fit(cls, layout: Layout, coefficients: Floats) -> Structure:
        """Return the structure of a fit: its non-zero terms, its fused sets and the free terms."""
        terms = layout.nonzero_terms(coefficients)
        dense = [layout.places(t) for t in terms if not layout.is_collapsed(t)]
        partitions: dict[int, Indices] = {
            b: layout.fused_labels(t, coefficients) for b, t in layout.collapsed.items()
        }
        return cls(np.unique(np.concatenate([layout.free_columns, *dense])), partitions)

    def terms(self, layout: Layout) -> list[int]:
        """Return the terms that have a coefficient in this structure."""
        fused = [layout.collapsed[b] for b, labels in self.partitions.items() if np.ptp(labels)]
        return sorted({*layout.term_at[self.columns].tolist(), *fused})

    def contrasts_beyond(self, layout: Layout, smaller: Structure) -> Floats:
        """Return, as rows, the contrasts that are free in this structure and 0 in a smaller one."""
        first = np.setdiff1d(self.columns, smaller.columns)
        contrasts = [np.eye(1, layout.n_slopes, j)[0] for j in first]
        for b, labels in self.partitions.items():
            places = layout.places(layout.collapsed[b])
            leaders: dict[int, int] = {}  # the first level of each of the smaller's fused sets
            for level in np.unique(labels, return_index=True)[1].tolist():
                leader = leaders.setdefault(smaller.partitions[b][level], level)
                if leader != level:
                    contrasts.append(np.zeros(layout.n_slopes))
                    contrasts[-1][places[[level, leader]]] = 1, -1
        in_each = np.kron(np.eye(layout.n_equations), np.array(contrasts))
        return np.pad(in_each, ((0, 0), (0, layout.n_intercepts)))

    def plus(self, layout: Layout, terms: Iterable[int]) -> Structure:
        """Return this structure with the terms added. An added factor has no fused levels."""
        terms = set(terms)
        dense = [layout.places(t) for t in terms if not layout.is_collapsed(t)]
        partitions = {
            b: np.arange(len(labels)) if layout.collapsed[b] in terms else labels
            for b, labels in self.partitions.items()
        }
        return Structure(np.unique(np.concatenate([self.columns, *dense])), partitions)

    def with_partitions(self, partitions: dict[int, Indices]) -> Structure:
        """Return this structure with the partitions of these collapsed blocks replaced."""
        return Structure(self.columns, self.partitions | partitions)

    def union(self, other: Structure) -> Structure:
        """Return the smallest structure that contains both. Levels stay fused if fused in both."""
        partitions: dict[int, Indices] = {
            b: np.unique(labels * len(labels) + self.partitions[b], return_inverse=True)[1]
            for b, labels in other.partitions.items()
        }
        return Structure(np.union1d(self.columns, other.columns), partitions)

    def without(self, layout: Layout, terms: Iterable[int]) -> Structure:
        """Return this structure with the terms removed. A removed factor is wholly fused."""
        terms = set(terms)
        gone = [j for t in terms for j in layout.places(t)]
        partitions = {
            b: np.zeros_like(labels) if layout.collapsed[b] in terms else labels
            for b, labels in self.partitions.items()
        }
        return Structure(np.setdiff1d(self.columns, np.array(gone, np.int64)), partitions)
