"""The missing values of the training rows, which a Design keeps so that it can be filled again."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ..arrays import Frozen, Indices, Mask
from ..data.factors import Factor
from ..data.table import Table
from ..formula.expressions import Numbers
from ..formula.own_holes import handled_columns, required_columns
from ..formula.syntax import Expression, Variable, columns_of
from ..imputation.predictors import Predictors
from .spec import Spec

Value = Numbers | Factor


def _on_rows(value: Value, rows: Indices) -> Value:
    """Return a variable's values in these rows, which may repeat."""
    if isinstance(value, Factor):
        return replace(value, codes=value.codes[rows])
    return Numbers(value.values[:, rows], value.fields)


@dataclass(frozen=True, eq=False)
class Holes(Frozen):
    """The training rows' predictors with their missing values, and the means to code new values.

    `inputs` and `values` come from the first imputation. Where nothing was missing, they hold for
    every other imputation too.
    """

    spec: Spec
    predictors: Predictors
    # The design's column for each of the first numeric predictors. These are terms by themselves,
    # and are part of no other term.
    places: Indices
    terms_of: dict[str, list[int]]  # the terms that read each column with imputed values
    may_log: Mask  # marks the numeric predictors that enter only through expressions
    inputs: pd.DataFrame  # as in `Training`
    values: dict[Variable, Value]  # the variables of all terms but the plain numeric ones
    imputations: int  # the number of completed tables over which intervals and tests are pooled
    # Once those tables are drawn: for each incomplete column, the row whose value each row takes,
    # as tables by rows.
    donors: dict[str, Indices] = field(default_factory=dict)

    def take(self, rows: Indices) -> Holes:
        """Return the holes of the rows at these positions, which may repeat."""
        return replace(
            self,
            predictors=self.predictors.take(rows),
            inputs=self.inputs.iloc[rows].reset_index(drop=True),
            values={variable: _on_rows(own, rows) for variable, own in self.values.items()},
        )

    def imputed_columns(self, variables: Iterable[Variable]) -> list[str]:
        """Return the columns with imputed values that these variables read."""
        return [name for name in required_columns(variables) if name in self.predictors.counts]

    def imputed_rows(self, variables: Iterable[Variable]) -> Mask:
        """Mark the rows in which any of these variables rests on an imputed value."""
        return self.predictors.lacking(required_columns(variables))

    def first_value(self, variable: Variable) -> Value:
        """Return a variable on all rows. Its value is arbitrary in its `imputed_rows`."""
        if variable in self.values:
            return self.values[variable]
        name = str(variable)
        if name in self.predictors.numeric:
            return Numbers(self.predictors.numbers[None, :, self.predictors.numeric[name]], None)
        return self.spec.encoder.read(name, Table(self.inputs))

    def _evaluate(self, variable: Variable, table: Table, rows: Indices) -> Value:
        """Return a variable on a table whose rows are completed versions of the training `rows`.

        Imputed columns can combine into something impossible, such as an empty cell of
        collapse(a:b), or a negative argument in log(a - b). Such a row keeps the value of its first
        imputation.
        """
        encoder = self.spec.encoder
        first = self.first_value(variable)
        if isinstance(first, Factor):
            factor = encoder.read(variable, table, strict=False)
            assert isinstance(factor, Factor)
            return replace(
                factor, codes=np.where(factor.codes < 0, first.codes[rows], factor.codes)
            )
        if not isinstance(variable, Expression):
            return encoder.read(variable, table)
        numbers = encoder.reader.learnt[variable](table)
        assert isinstance(numbers, Numbers)
        is_defined = np.isfinite(numbers.values).all(axis=0)
        return Numbers(np.where(is_defined, numbers.values, first.values[:, rows]), first.fields)

    def value_in(self, variable: Variable, table: Table) -> Value:
        """Return a variable on `table`, which is a version of `inputs` with other imputations."""
        return self._evaluate(variable, table, np.arange(len(table)))

    def inputs_from(self, completed: Predictors) -> Table:
        """Return `inputs` with the values of the `completed` predictors."""
        names = [name for name in self.inputs if name in self.predictors.counts]
        return completed.written_into(Table(self.inputs), names, handled_columns(self.values))

    def at_means_of(self, donors: Mapping[str, Indices]) -> Predictors:
        """Return the first imputation, but with each missing quantity at the mean of its draws."""
        assert self.spec.imputer is not None
        completed = self.spec.imputer.complete(self.predictors)
        numbers = completed.numbers.copy(order="F")
        for name, j in self.predictors.numeric.items():
            if name in donors and not self.spec.imputer.scales["binary"][j]:
                rows = np.flatnonzero(self.predictors.missing(name))
                numbers[rows, j] = numbers[donors[name][:, rows], j].mean(axis=0)
        return replace(completed, numbers=numbers)

    def donated(self, variable: Variable, rows: Indices, donors: Mapping[str, Indices]) -> Value:
        """Return a variable in these rows, if some columns take their values from other rows.

        `donors` has, for each such column, the row that gives its value to each of `rows`.
        """
        names = [name for name in self.imputed_columns([variable]) if name in donors]
        if not names:
            return _on_rows(self.first_value(variable), rows)
        if len(set(columns_of(variable))) == 1:
            return _on_rows(self.first_value(variable), donors[names[0]])
        table = Table(self.inputs)
        sources = {table.as_given(name): rows for name in handled_columns([variable])}
        sources |= {name: donors.get(name, rows) for name in required_columns([variable])}
        columns = {name: self.inputs[name].array.take(own) for name, own in sources.items()}
        return self._evaluate(variable, Table(pd.DataFrame(columns)), rows)
