"""Evaluating a formula's variables on the rows of a table, as numbers or factors."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import Floats, Mask
from ..data.factors import Factor, as_factor, observed
from ..data.table import Table
from ..errors import DataError, FormulaError, listing
from .expressions import Learnt, Numbers, learn
from .own_holes import handled_columns, required_columns
from .syntax import Cells, Expression, Variable, leaves_of


def check_finite(values: Floats, name: str, table: Table) -> None:
    """Refuse a variable that is infinite or NaN in any row. `values` is as in `Numbers`."""
    faults = np.asarray(~np.isfinite(np.atleast_2d(values)).all(axis=0))
    if faults.any():
        raise DataError(
            f"{name!r} is infinite or undefined in {table.at(faults)}; fix or drop them."
        )


@dataclass
class Reader:
    """An evaluator of variables, which fits each expression to the first table that it is read on.

    That first table must hold the training rows. Later tables reuse the stored estimates.
    """

    learnt: dict[Expression, Learnt] = field(default_factory=dict)
    # For each factor, by name, the levels that no training row has.
    unused: dict[str, list[Any]] = field(default_factory=dict)

    def _observed(self, factor: Factor, name: str) -> Factor:
        """Return the factor without its empty levels, which the first call records in `unused`."""
        seen = observed(factor)
        present = set(seen.levels)
        self.unused.setdefault(name, [level for level in factor.levels if level not in present])
        return seen

    def _evaluate(self, expression: Expression, table: Table) -> Numbers | Factor:
        """Return an expression's value, fitting the expression first if it is new."""
        if expression in self.learnt:
            return self.learnt[expression](table)
        self.learnt[expression], value = learn(expression, table)
        return value

    def left_missing(self, variables: Iterable[Variable], table: Table) -> dict[str, Mask]:
        """Mark the rows that stay missing in each expression that handles missing values itself.

        For example, a.fillna(b) has no value where both columns are missing.
        """
        found = {}
        for leaf in leaves_of(variables):
            if not isinstance(leaf, Expression):
                continue
            has_holes = ~table.complete(map(table.as_given, handled_columns([leaf])))
            if not has_holes.any():
                continue
            rows = np.flatnonzero(table.complete(required_columns([leaf])))
            value = self._evaluate(leaf, table.take(rows)) if len(rows) else None
            if isinstance(value, Numbers):
                undefined = np.zeros(len(table), bool)
                undefined[rows] = np.isnan(value.values).any(axis=0)
                found[str(leaf)] = has_holes & undefined
        return found

    def require_by_row(self, variables: Iterable[Variable]) -> None:
        """Refuse a variable whose value for a row depends on the other rows."""
        for variable in leaves_of(variables):
            if isinstance(variable, Expression) and not self.learnt[variable].by_row:
                raise FormulaError(
                    f"{variable} cannot be applied to new rows: its value for a row depends on the "
                    "other rows. Compute it as a column, or give it fixed cut points."
                )

    def check_levels(self, variables: Iterable[Variable], table: Table, strict: bool) -> None:
        """Refuse new rows whose text these variables would misread. See `Learnt.check_levels`."""
        for variable in leaves_of(variables):
            if isinstance(variable, Expression):
                self.learnt[variable].check_levels(table, strict)

    def read(self, variable: Variable, table: Table, categorical: bool = False) -> Numbers | Factor:
        """Return a variable's values. If `categorical`, numbers too become a factor.

        A factor has only the levels that occur in the table's rows.
        """
        name = str(variable)
        if isinstance(variable, Cells):
            return self.cells(variable.parts, table)
        if isinstance(variable, Expression):
            value = self._evaluate(variable, table)
        else:
            column = table.factor(name) if categorical else table.column(name)
            value = column if isinstance(column, Factor) else Numbers(column[None], None)
        if isinstance(value, Factor):
            return self._observed(value, name)
        check_finite(value.values, name, table)
        if not categorical:
            return Numbers(value.values.astype(float), value.fields)
        if len(value.values) != 1:
            raise FormulaError(f"{name} has several columns, so it cannot be a factor.")
        return as_factor(value.values[0], name)

    def factor(self, variable: Variable, table: Table) -> Factor:
        value = self.read(variable, table, categorical=True)
        assert isinstance(value, Factor)
        return value

    def vector(self, variable: Variable, table: Table, role: str) -> Floats:
        """Return the values of a variable that must be one numeric column.

        `role` describes the variable in error messages, as in "The offset".
        """
        value = self.read(variable, table)
        if isinstance(value, Factor):
            raise DataError(
                f"{role} {str(variable)!r} must be numbers, not {listing(value.levels)}."
            )
        if len(value.values) != 1:
            raise FormulaError(f"{role} {str(variable)!r} must be one column.")
        return value.values[0]

    def total(self, variables: list[Variable], table: Table, role: str) -> Floats:
        """Return the sum of variables that are each one numeric column, or zeros if none."""
        return sum((self.vector(v, table, role) for v in variables), np.zeros(len(table)))

    def cells(self, parts: tuple[Variable, ...], table: Table) -> Factor:
        return cross([self.factor(part, table) for part in parts])


def cross(factors: list[Factor]) -> Factor:
    """Return the factor whose levels are the observed combinations of these factors' levels.

    Each level is a tuple, except that a single factor is returned unchanged.
    """
    if len(factors) == 1:
        return factors[0]
    codes = np.zeros(len(factors[0].codes), np.int64)
    for factor in factors:
        combined = codes * (len(factor.levels) + 1) + factor.codes  # a code can also be -1
        _, firsts, codes = np.unique(combined, return_index=True, return_inverse=True)
    cells = np.column_stack([factor.codes[firsts] for factor in factors]).tolist()
    levels = tuple(tuple(f.levels[k] for f, k in zip(factors, cell)) for cell in cells)
    return Factor(codes.astype(np.int32), levels)
