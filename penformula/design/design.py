"""A Design: the numbers that a formula made of a frame."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Columns, Floats, Frozen, Indices, Mask, dense
from ..errors import LimitError
from ..families.outcome import Outcome
from ..limits import MAX_CELLS
from .layout import Layout
from .sparsity import SparseVariables

_SHAPE_TOLERANCE = 1e-9  # on a change in the variance, as a share
_MOST_COPIED = 0.25  # of the columns: with fewer in use, copying them out is the quicker way


@dataclass(frozen=True, eq=False)
class Coefficients(Frozen):
    """Coefficient vectors as columns, without the rows that are zero in all of them."""

    rows: Indices  # ascending
    values: Floats

    @classmethod
    def of(cls, vector: Floats) -> Coefficients:
        rows = np.flatnonzero(vector)
        return cls(rows, vector[rows, None])

    def take(self, vectors: slice | Mask | list[int]) -> Coefficients:
        return Coefficients(self.rows, self.values[:, vectors])

    def dense(self, size: int) -> Floats:
        out = np.zeros((size, self.values.shape[1]))
        out[self.rows] = self.values
        return out

    def vector(self, size: int) -> Floats:
        """The only vector, in full."""
        return self.dense(size)[:, 0]


@dataclass(frozen=True, eq=False)
class Design(Frozen):
    """Rows that are not in use stay in place with weight 0, so that resamples share `x`."""

    layout: Layout
    x: Columns  # those that are not a collapsed factor's
    codes: dict[int, Indices]  # by term that is a factor: each row's level
    outcome: Outcome
    sparse_variables: SparseVariables | None = None  # if x is sparse

    @property
    def has_constant(self) -> bool:
        """Is a constant among the parameters?"""
        return self.layout.centred and self.outcome.family.has_intercept

    def take(self, rows: Mask) -> Design:
        """The design of the rows marked True."""
        return replace(self, outcome=self.outcome.take(rows))

    def with_outcome(self, **changes: Any) -> Design:
        return replace(self, outcome=replace(self.outcome, **changes))

    def adapted(self, eta: Floats, tolerance: float = _SHAPE_TOLERANCE) -> Design:
        """With the family's shape estimated at eta. It is this design if that changes nothing."""
        family = self.outcome.family.adapted(self.outcome, eta, tolerance)
        return self if family is self.outcome.family else self.with_outcome(family=family)

    def adapted_to_null(self) -> Design:
        """With a shape that depends on these rows alone, and on none of the terms."""
        outcome = self.outcome
        if not (outcome.family.shape_parameters and outcome.family.varies(outcome)):
            return self
        return self.adapted(outcome.offset + outcome.family.null_intercept(outcome)[0])

    def linear(self, coefficients: Coefficients, rows: Indices | slice = slice(None)) -> Floats:
        """Linear predictors, one in each row of the result."""
        layout = self.layout
        places = coefficients.rows
        used = np.searchsorted(places, layout.n_dense)
        if sparse.issparse(self.x):
            eta = np.ascontiguousarray(
                (self.x[:, places[:used]] @ coefficients.values[:used])[rows].T
            )
        elif used > _MOST_COPIED * layout.n_dense:
            eta = coefficients.dense(layout.size)[: layout.n_dense].T @ self.x[rows].T
        else:
            eta = coefficients.values[:used].T @ self._submatrix(places[:used], rows)
        rest = Coefficients(places[used:] - layout.n_dense, coefficients.values[used:])
        effects = rest.dense(layout.size - layout.n_dense).T
        for t in layout.collapsed.values():
            first = layout.terms[t].start - layout.n_dense
            eta += effects[:, first + self.codes[t][rows]]
        eta += effects[:, -1:] + self.outcome.offset[rows]
        return eta

    def _submatrix(self, columns: Indices, rows: Indices | slice) -> Floats:
        """Columns by rows."""
        return (
            self.x.T[columns, rows] if isinstance(rows, slice) else self.x.T[np.ix_(columns, rows)]
        )

    def eta(self, coefficients: Floats) -> Floats:
        return self.linear(Coefficients.of(coefficients))[0]

    def matrix(self, places: Indices) -> Floats:
        """The columns of these coefficients, as the rows of a new array."""
        layout = self.layout
        check_cells(self.x.shape[0], len(places))
        out = np.ones((len(places), self.x.shape[0]))
        stored = places < layout.n_dense
        out[stored] = dense(self.x[:, places[stored]]).T
        for t in layout.collapsed.values():
            span = layout.span(t)
            inside = (span.start <= places) & (places < span.stop)
            out[inside] = self.codes[t] == places[inside, None] - span.start
        return out

    def exog(self) -> Floats:
        """The columns that `params` multiply."""
        layout = self.layout
        check_cells(self.x.shape[0], len(layout.names))
        parts: list[Floats] = [np.ones((self.x.shape[0], layout.firsts[0]))]
        for t in range(len(layout.terms)):
            if layout.is_collapsed(t):
                parts.append(layout.factors[t].coding[self.codes[t]])
            else:
                parts.append(dense(self.x[:, layout.span(t)]))
        return np.hstack(parts)


def check_cells(rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise LimitError(
            f"The design would have {rows:,} rows and {columns:,} columns; the limit is "
            f"{MAX_CELLS:,} cells. Use fewer terms, or collapse() factors with many levels."
        )
