"""What a fitting procedure returns, whether it is penalized, unpenalized or stepwise."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from ..arrays import Array
from ..formula.design import Coefficients, Design, Layout


class Structure(NamedTuple):
    """A model without its values: the dense columns that are in, and the levels that are tied."""

    columns: Array
    clusters: dict[int, Array]  # by collapsed block: a label for each level

    @classmethod
    def of_blocks(cls, layout: Layout, blocks: Any) -> Structure:
        """These blocks whole, and the free ones."""
        blocks = set(blocks)
        dense = [layout.columns(b) for b in blocks if b not in layout.collapsed]
        clusters = {
            b: np.arange(len(layout.factors[t].factor.levels)) * (b in blocks)
            for b, t in layout.collapsed.items()
        }
        return cls(np.unique(np.concatenate([layout.free_columns, *dense])), clusters)

    @classmethod
    def of_fit(cls, layout: Layout, coefficients: Array) -> Structure:
        """The terms that are not zero, and the free ones."""
        terms = layout.nonzero_terms(coefficients)
        spans = [layout.places(t) for t in terms if t not in layout.collapsed.values()]
        clusters = {
            b: np.unique(coefficients[layout.span(t)], return_inverse=True)[1]
            for b, t in layout.collapsed.items()
        }
        return cls(np.unique(np.concatenate([layout.free_columns, *spans])), clusters)


class Trace(NamedTuple):
    """The path on which a fit was chosen."""

    lams: Array
    coefficients: Coefficients
    ending: str | None = None
    onsets: dict[int, float] | None = None  # by separating term: the largest lam with its prior


@dataclass(frozen=True, eq=False)
class Estimate:
    method: str
    coefficients: Array
    active: tuple[int, ...]  # the penalized blocks that are in
    df: float  # without the intercept
    lam: float = 0.0
    gamma: float | None = None
    smoothing: float | None = None
    chosen_by: str | None = None
    notes: tuple[str, ...] = ()
    aliased: tuple[int, ...] = ()  # coefficients
    separating: tuple[int, ...] = ()  # the terms that a weak prior keeps finite
    root: Coefficients | None = None  # of the classical covariance: root @ root.T
    tuning: pd.DataFrame | None = field(default=None, repr=False)
    criterion: str | None = None  # the column of `tuning` that decided
    trace: Trace | None = field(default=None, repr=False)
    steps: pd.DataFrame | None = field(default=None, repr=False)


class Procedure(Protocol):
    """Rows in, fit out: tuning and selection included, so that resampling can repeat all of it."""

    def __call__(self, design: Design) -> Estimate: ...
