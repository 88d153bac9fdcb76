"""The values of a formula's variables on a table's rows."""

from __future__ import annotations

import importlib
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.utils.cast import as_columns
from formulaic.utils.stateful_transforms import stateful_eval, stateful_transform

from ..design import Factor
from ..errors import DataError, FormulaError, PenformulaError, listing
from ..solver.arrays import Array
from .syntax import FUNCTIONS, Cells, Expression, Module, Variable, columns_of
from .table import (
    Table,
    as_factor,
    check_bare_text,
    check_case,
    check_not_numbers,
    observed,
    recode,
)


class Numbers(NamedTuple):
    values: Array  # fields by rows
    fields: list[Any] | None  # None for one plain column


def _categorical(data: Any, contrasts: Any = None, *, levels: Any = None) -> Factor:
    """C() in a formula."""
    factor = replace(
        as_factor(np.asarray(data) if not hasattr(data, "dtype") else data, "C()"),
        contrasts=contrasts,
    )
    if levels is None:
        return factor
    if extra := [level for level in observed(factor).levels if level not in list(levels)]:
        raise ValueError(f"the data has levels that levels= lacks: {listing(extra)}")
    return replace(recode(factor, tuple(levels)), declared=True)


@stateful_transform
def _spline(x: Any, *arguments: Any, _state: Any = None, **options: Any) -> Any:
    """bs(), extended past the training range as in R, where formulaic would refuse."""
    return FUNCTIONS["bs"](x, *arguments, _state=_state, **{"extrapolation": "extend"} | options)


def _series(table: Table, name: str, as_levels: bool) -> pd.Series:
    """A column as an expression sees it. Integers are floats there, so that powers cannot wrap."""
    column = table.factor(name) if as_levels else table.column(name)
    if not isinstance(column, Factor):
        return pd.Series(column, dtype=bool if table.is_boolean(name) else float, copy=True)
    check_case(column, name)
    levels = pd.Index(column.levels, dtype=object, tupleize_cols=False)
    series = pd.Series(pd.Categorical.from_codes(column.codes, levels, column.ordered))
    return series if as_levels or column.declared else series.astype(object)


def check_finite(values: Array, name: str, table: Table) -> None:
    faults = ~np.isfinite(np.atleast_2d(values)).all(axis=0)
    if faults.any():
        raise DataError(
            f"{name!r} is infinite or undefined in {table.at(faults)}; mend or drop them."
        )


@dataclass
class Reader:
    """Evaluates variables. Transforms such as scale() learn their state on the first table."""

    states: dict[str, dict[str, Any]] = field(default_factory=dict)
    unused: dict[str, list[Any]] = field(default_factory=dict)  # levels that the first table lacked

    def _observed(self, factor: Factor, name: str) -> Factor:
        seen = observed(factor)
        present = set(seen.levels)
        self.unused.setdefault(name, [level for level in factor.levels if level not in present])
        return seen

    def read(self, variable: Variable, table: Table, categorical: bool = False) -> Numbers | Factor:
        """The variable as it is, or as a factor if `categorical`."""
        name = str(variable)
        if isinstance(variable, Cells):
            return self.cells(variable.parts, table)
        if isinstance(variable, str):
            value = table.factor(name) if categorical else table.column(name)
        else:
            value = self._evaluate(variable, table)
            if isinstance(value, Factor):
                categorical = True
            elif categorical or (
                np.ndim(value) == 1 and np.asarray(value).dtype.kind not in "fiub"
            ):
                value = as_factor(getattr(value, "__wrapped__", value), name)
        if not isinstance(value, Factor):
            return self._numbers(value, name, table)
        if len(value.codes) != len(table) or (value.codes < 0).any():
            raise DataError(
                f"{name!r} does not give a level for every row; compute it as a column."
            )
        value = self._observed(value, name)
        if not categorical:
            check_bare_text(value, name)
        check_case(value, name)
        return value

    def factor(self, variable: Variable, table: Table) -> Factor:
        value = self.read(variable, table, categorical=True)
        assert isinstance(value, Factor)
        return value

    def vector(self, variable: Variable, table: Table, role: str) -> Array:
        """One number for each row."""
        value = self.read(variable, table)
        if isinstance(value, Factor):
            raise DataError(
                f"{role} {str(variable)!r} must be numbers, not {listing(value.levels)}."
            )
        if len(value.values) != 1:
            raise FormulaError(f"{role} {str(variable)!r} must be one column.")
        return np.array(value.values[0])

    def cells(self, parts: tuple[Variable, ...], table: Table) -> Factor:
        factors = [self.factor(part, table) for part in parts]
        if len(factors) == 1:
            return factors[0]
        rows = np.column_stack([factor.codes for factor in factors])
        cells, codes = np.unique(rows, axis=0, return_inverse=True)
        levels = tuple(tuple(f.levels[k] for f, k in zip(factors, cell)) for cell in cells)
        return Factor(codes.ravel().astype(np.int32), levels)

    def _evaluate(self, expression: Expression, table: Table) -> Any:
        scope = FUNCTIONS | {"C": _categorical, "bs": _spline}
        for name, value in expression.constants.items():
            scope[name] = importlib.import_module(value) if isinstance(value, Module) else value
        for placeholder, name in expression.columns.items():
            scope[placeholder] = _series(table, name, placeholder == expression.factor_of)
        state = self.states.setdefault(expression.label, {})
        try:
            with np.errstate(all="ignore"):
                return stateful_eval(expression.code, scope, None, state, None)
        except PenformulaError:
            raise
        except Exception as error:  # the expression is the user's code, and may raise anything
            for name in columns_of(expression):
                if isinstance(column := table.column(name), Factor):
                    check_not_numbers(column, name)
            raise FormulaError(f"Cannot compute {expression}: {error}") from error

    @staticmethod
    def _numbers(value: Any, name: str, table: Table) -> Numbers:
        try:
            columns = as_columns(value)
            fields = list(columns) if isinstance(columns, dict) else None
            values = np.array([columns[key] for key in fields] if fields else [columns], float)
        except (TypeError, ValueError):
            raise FormulaError(f"{name} does not give numbers or levels.") from None
        if values.shape[1:] != (len(table),):
            raise FormulaError(f"{name} does not give one value for each row.")
        check_finite(values, name, table)
        return Numbers(values, fields)
