"""What the training rows taught about a formula, so that new rows go through the same design."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from .coding import Coding, Part, product_columns
from .design import Factor, Layout
from .expressions import Numbers
from .factors import recode, respell
from .inputs import numbers_as_before, unseen_levels
from .syntax import Cells, Variable, columns_of
from .table import Table
from .variables import Reader, cross


@dataclass(frozen=True, eq=False)
class Encoder:
    reader: Reader
    levels: dict[Variable, tuple[Any, ...]]  # of every factor, and of the strata
    parts: dict[int, list[Part]]  # by term; plain numeric columns have none
    codings: dict[tuple[Variable, bool], Coding]
    means: dict[Variable, Array]  # of the numeric variables in `parts`
    offsets: list[Variable]
    strata: Cells | None

    def term_columns(self, term: int, values: dict[Variable, Numbers | Factor]) -> Iterable[Array]:
        for part in self.parts[term]:
            yield product_columns([self.codings[key] for key in part], [values[v] for v, _ in part])

    def offset(self, table: Table) -> Array:
        parts = (self.reader.vector(variable, table, "The offset") for variable in self.offsets)
        return sum(parts, np.zeros(len(table)))

    def read(self, variable: Variable, table: Table) -> Numbers | Factor:
        """A variable on new rows, which must be of the kind and levels that training saw."""
        if variable not in self.levels:
            return numbers_as_before(self.reader.read(variable, table), str(variable))
        known = self.levels[variable]
        if isinstance(variable, Cells) and len(variable.parts) > 1:
            parts = (self.reader.factor(part, table) for part in variable.parts)
            factor = cross([respell(part, own) for part, own in zip(parts, zip(*known))])
        else:
            factor = respell(self.reader.factor(variable, table), known)
        recoded = recode(factor, known)
        if unseen := [factor.levels[k] for k in np.unique(factor.codes[recoded.codes < 0])]:
            raise unseen_levels(str(variable), unseen, known)
        return recoded

    def linear(self, layout: Layout, coefficients: Array, table: Table) -> Array:
        """The linear predictor; NaN where a column that it needs is missing."""
        terms = [
            t for t, term in enumerate(layout.terms) if coefficients[term.start : term.stop].any()
        ]
        needed = list(dict.fromkeys(v for t in terms for v in layout.terms[t].variables))
        self.reader.require_by_row(needed + self.offsets)
        complete = complete_rows(table, needed + self.offsets)
        eta, rows = np.full(len(table), np.nan), table.select(complete)
        if not complete.any():
            return eta
        values = {variable: self.read(variable, rows) for variable in needed}
        total = self.offset(rows) + coefficients[-1]
        for t in terms:
            own, value = coefficients[layout.span(t)], values[layout.terms[t].variables[0]]
            if t in self.parts and t not in layout.collapsed.values():
                total += own @ np.concatenate(list(self.term_columns(t, values)))
            else:
                total += own[value.codes] if isinstance(value, Factor) else own @ value.values
        eta[complete] = total
        return eta

    def stratum(self, table: Table) -> Array:
        """Each row's stratum, or -1 if it is missing."""
        if self.strata is None:
            return np.zeros(len(table), int)
        self.reader.require_by_row([self.strata])
        codes, complete = np.full(len(table), -1), complete_rows(table, [self.strata])
        factor = self.read(self.strata, table.select(complete))
        assert isinstance(factor, Factor)
        codes[complete] = factor.codes
        return codes


def complete_rows(table: Table, variables: list[Variable]) -> Array:
    return table.complete(name for variable in variables for name in columns_of(variable))
