"""A Spec: a formula as fitted. It has the names, codings and learnt constants, and no rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Floats, Indices, Mask
from ..data.factors import Factor
from ..data.table import Table
from ..families import Family
from ..formula.syntax import Cells, Variable, columns_of
from .coding import with_average
from .encoder import Encoder
from .layout import Layout


@dataclass(frozen=True, eq=False)
class Spec:
    formula: str
    family: Family
    layout: Layout
    encoder: Encoder
    offsets: list[Variable]
    strata: Cells | None
    cluster: str | None  # as written; its values are not kept
    weights: str | None  # their column
    columns: list[str]  # that terms are made of
    response: str  # as written
    response_variables: list[Variable]
    event: str | None  # what counts as one, in words
    borrowed: dict[str, Any]  # values that the formula took from the calling code
    has_frequencies: bool  # do the weights count people, as opposed to being for sampling?

    def _complete_rows(self, table: Table, variables: list[Variable]) -> Mask:
        self.encoder.reader.require_by_row(variables)
        return table.complete(name for variable in variables for name in columns_of(variable))

    def _variables(self, terms: list[int]) -> list[Variable]:
        return list(dict.fromkeys(v for t in terms for v in self.layout.terms[t].variables))

    def columns_of(self, terms: list[int]) -> list[str]:
        """Those that these terms are made of."""
        return list(dict.fromkeys(name for v in self._variables(terms) for name in columns_of(v)))

    def design_rows(self, terms: list[int], table: Table) -> Floats:
        """Complete rows by coefficients, with zeros for the other terms."""
        layout = self.layout
        encoder = self.encoder
        encoder.reader.require_by_row(self._variables(terms))
        encoder.reader.check_levels(self._variables(terms), table, strict=True)
        values = {variable: encoder.read(variable, table) for variable in self._variables(terms)}
        rows = np.zeros((len(table), layout.size))
        for t in terms:
            value = values[layout.terms[t].variables[0]]
            if t in encoder.parts and not layout.is_collapsed(t):
                rows[:, layout.span(t)] = encoder.term_columns(t, values).T
            elif isinstance(value, Factor):
                rows[np.arange(len(table)), layout.terms[t].start + value.codes] = 1.0
            else:
                rows[:, layout.span(t)] = value.values.T
        return rows

    def linear_predictor(self, coefficients: Floats, table: Table, strict: bool = True) -> Floats:
        """NaN where a column that it needs is missing. `strict` is as for `Encoder.read`."""
        layout = self.layout
        encoder = self.encoder
        terms = layout.nonzero_terms(coefficients)
        needed = self._variables(terms)
        complete = self._complete_rows(table, needed + self.offsets)
        eta = np.full(len(table), np.nan)
        if not complete.any():
            return eta
        rows = table.select(complete)
        encoder.reader.check_levels(needed + self.offsets, rows, strict)
        values = {variable: encoder.read(variable, rows, strict) for variable in needed}
        total = encoder.reader.total(self.offsets, rows, "The offset") + coefficients[-1]
        for t in terms:
            own = coefficients[layout.span(t)]
            value = values[layout.terms[t].variables[0]]
            if t in encoder.parts and not layout.is_collapsed(t):
                total += encoder.term_sum(t, own, values)
            elif isinstance(value, Factor):
                total += with_average(own)[value.codes]
            else:
                total += own @ value.values
        eta[complete] = total
        return eta

    def stratum(self, table: Table) -> Indices:
        """Each row's stratum, or -1 if it is missing."""
        if self.strata is None:
            return np.zeros(len(table), int)
        complete = self._complete_rows(table, [self.strata])
        self.encoder.reader.check_levels([self.strata], table.select(complete), strict=True)
        factor = self.encoder.read(self.strata, table.select(complete))
        assert isinstance(factor, Factor)
        codes = np.full(len(table), -1)
        codes[complete] = factor.codes
        return codes
