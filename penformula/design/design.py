"""The numbers that a model is fitted to, and the linear predictors that coefficients give."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Columns, Floats, Frozen, Indices, Mask, dense
from ..families.outcome import Outcome
from ..limits import check_cells
from .classes import by_predictor
from .holes import Holes
from .layout import Layout
from .sparsity import SparseVariables

# A new estimate of a family's shape is ignored unless it changes the variance by more than this
# share.
_SHAPE_TOLERANCE = 1e-9
# If at most this share of the columns have non-zero coefficients, copying those columns out is
# quicker than multiplying by the whole matrix.
_MOST_COPIED = 0.25


@dataclass(frozen=True, eq=False)
class Coefficients(Frozen):
    """A matrix with a coefficient vector in each column, stored without its rows of zeros."""

    rows: Indices  # the places of the stored coefficients, in ascending order
    values: Floats  # a row for each of those places, and a column for each vector

    @classmethod
    def of(cls, vector: Floats) -> Coefficients:
        """Return one vector in this compact form."""
        rows = np.flatnonzero(vector)
        return cls(rows, vector[rows, None])

    def take(self, vectors: slice | Mask | list[int]) -> Coefficients:
        """Return the matrix with only the columns `vectors`."""
        return Coefficients(self.rows, self.values[:, vectors])

    def between(self, start: int, stop: int) -> Coefficients:
        """Return the part of the matrix from row `start` up to `stop`, renumbered from 0."""
        first, last = np.searchsorted(self.rows, [start, stop])
        return Coefficients(self.rows[first:last] - start, self.values[first:last])

    def side_by_side(self, rows: Indices, parts: Indices, count: int) -> Coefficients:
        """Return the matrix with each vector cut into `count` consecutive vectors.

        Each stored coefficient moves to its place in `rows`, in its vector's part in `parts`.
        """
        places, compact = np.unique(rows, return_inverse=True)
        values = np.zeros((len(places), self.values.shape[1], count))
        values[compact, :, parts] = self.values
        return Coefficients(places, values.reshape(len(places), values.shape[1] * count))

    def dense(self, size: int) -> Floats:
        """Return the whole matrix, with `size` rows and a column for each vector."""
        out = np.zeros((size, self.values.shape[1]))
        out[self.rows] = self.values
        return out

    def vector(self, size: int) -> Floats:
        """Return the first vector in full, with length `size`."""
        return self.dense(size)[:, 0]


@dataclass(frozen=True, eq=False)
class Design(Frozen):
    """A model's columns and outcome on the training rows.

    Rows that a resample leaves out stay in place with weight 0, so that all resamples share `x`.
    """

    layout: Layout
    x: Columns  # the columns of all terms but collapsed factors, without the intercept
    codes: dict[int, Indices]  # for each term that is a factor, each row's level
    outcome: Outcome
    sparse_variables: SparseVariables | None = None  # the solver's form of x, if x is sparse
    holes: Holes | None = None  # None unless some of the values behind x and `codes` are imputed

    @property
    def has_constant(self) -> bool:
        """Whether the model fits a constant, as an intercept or through a term that spans one."""
        return self.layout.centred and self.outcome.family.has_intercept

    @property
    def n_constants(self) -> int:
        """The number of parameters that the intercepts add to a fit's degrees of freedom."""
        family = self.outcome.family
        return (family.thresholds or family.depth) if self.has_constant else 0

    @property
    def has_draws(self) -> bool:
        """Whether completed tables have been drawn, over which intervals and tests are pooled."""
        return bool(self.holes and self.holes.donors)

    def is_imputed(self, terms: Iterable[int]) -> bool:
        """Return whether any of these terms rests on an imputed value."""
        variables = (v for t in terms for v in self.layout.terms[t].variables)
        return bool(self.holes and self.holes.imputed_columns(variables))

    def take(self, rows: Mask) -> Design:
        """Return a copy in which only the rows marked True keep their weights."""
        return replace(self, outcome=self.outcome.take(rows))

    def with_outcome(self, **changes: Any) -> Design:
        """Return a copy with these fields of the outcome replaced."""
        return replace(self, outcome=replace(self.outcome, **changes))

    def adapted(self, eta: Floats, tolerance: float = _SHAPE_TOLERANCE) -> Design:
        """Return the design with the family's shape estimated at the linear predictor `eta`.

        The shape is a family's own parameter, such as the negative binomial's theta. If the
        variance would change by no more than the share `tolerance`, the result is this same object.
        """
        family = self.outcome.family.adapted(self.outcome, eta, tolerance)
        return self if family is self.outcome.family else self.with_outcome(family=family)

    def adapted_to_null(self) -> Design:
        """Return the design with the family's shape estimated under the null model."""
        outcome = self.outcome
        if not (outcome.family.shape_parameters and outcome.family.varies(outcome)):
            return self
        return self.adapted(outcome.offset + outcome.family.null_intercept(outcome)[0])

    def linear(self, coefficients: Coefficients, rows: Indices | slice = slice(None)) -> Floats:
        """Return the linear predictors, offset included, with a row for each coefficient vector.

        If the response has classes, the result is vectors by predictors by rows.
        """
        return self._linear(coefficients, rows, self.outcome.offset[rows])

    def changes(self, directions: Coefficients) -> Floats:
        """Return the change in `linear` along each of some directions, which is without offset."""
        return self._linear(directions, slice(None), 0.0)

    def _linear(
        self, coefficients: Coefficients, rows: Indices | slice, offset: Floats | float
    ) -> Floats:
        layout = self.layout
        first = layout.intercepts.start
        slopes = coefficients.between(0, first)
        intercepts = coefficients.between(first, layout.size).dense(layout.n_intercepts).T
        if layout.n_equations > 1:
            equations, places = np.divmod(slopes.rows, max(layout.n_slopes, 1))
            slopes = slopes.side_by_side(places, equations, layout.n_equations)
        eta = self._of_slopes(slopes, rows)
        if self.outcome.family.classes:
            eta = eta.reshape(len(intercepts), layout.n_equations, eta.shape[1])
            return eta + intercepts[:, :, None] + offset
        eta += intercepts
        eta += offset
        return eta

    def _of_slopes(self, slopes: Coefficients, rows: Indices | slice) -> Floats:
        """Return X b for each vector b of one equation's slopes, as vectors by rows."""
        layout = self.layout
        own = slopes.between(0, layout.n_dense)
        if sparse.issparse(self.x):
            eta = np.ascontiguousarray((self.x[:, own.rows] @ own.values)[rows].T)
        elif len(own.rows) > _MOST_COPIED * layout.n_dense:
            eta = own.dense(layout.n_dense).T @ self.x[rows].T
        else:
            eta = own.values.T @ self._submatrix(own.rows, rows)
        for t in layout.collapsed.values():
            span = layout.span(t)
            effects = slopes.between(span.start, span.stop).dense(span.stop - span.start)
            eta += effects.T[:, self.codes[t][rows]]
        return eta

    def _submatrix(self, columns: Indices, rows: Indices | slice) -> Floats:
        """Return these columns of a dense `x` on these rows, transposed to columns by rows."""
        return (
            self.x.T[columns, rows] if isinstance(rows, slice) else self.x.T[np.ix_(columns, rows)]
        )

    def eta(self, coefficients: Floats) -> Floats:
        """Return each row's linear predictor for one coefficient vector, offset included."""
        return self.linear(Coefficients.of(coefficients))[0]

    def matrix(self, places: Indices, rows: Indices | slice = slice(None)) -> Floats:
        """Return the columns that the coefficients at `places` multiply, as rows of a new array.

        A level of a collapsed factor has its indicator, and the intercept has a column of ones.
        """
        layout = self.layout
        count = len(self.outcome.y[rows])
        check_cells(count, len(places))
        out = np.ones((len(places), count))
        stored = places < layout.n_dense
        if sparse.issparse(self.x):
            out[stored] = dense(self.x[:, places[stored]][rows]).T
        else:
            out[stored] = self._submatrix(places[stored], rows)
        for t in layout.collapsed.values():
            span = layout.span(t)
            inside = (span.start <= places) & (places < span.stop)
            out[inside] = self.codes[t][rows] == places[inside, None] - span.start
        return out

    def whole_matrix(self) -> Floats:
        """Return the change in eta per unit of each coefficient, as coefficients by eta's shape."""
        layout = self.layout
        if not self.outcome.family.classes:
            return self.matrix(np.arange(layout.size))
        return by_predictor(layout, self.matrix(np.arange(layout.n_slopes)))

    def exog(self) -> Floats:
        """Return the matrix that `params` multiplies, as rows by columns."""
        layout = self.layout
        check_cells(self.x.shape[0], len(layout.names))
        parts: list[Floats] = [np.ones((self.x.shape[0], layout.firsts[0]))]
        for t in range(len(layout.terms)):
            if layout.is_collapsed(t):
                parts.append(layout.factors[t].coding[self.codes[t]])
            else:
                parts.append(dense(self.x[:, layout.span(t)]))
        return np.hstack(parts)
