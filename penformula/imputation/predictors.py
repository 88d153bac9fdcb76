"""The data columns that a model's terms are made of, in the form in which they are imputed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ..arrays import Floats, Frozen, Indices, Mask, read_only
from ..data.factors import Factor
from ..data.table import Table, given_name
from ..formula.inputs import as_categorical


@dataclass(frozen=True, eq=False)
class Predictors(Frozen):
    """Numeric columns and factors on some rows. A missing number is NaN, and a missing level -1."""

    numeric: dict[str, int]  # each numeric column's position in `numbers`, in order
    numbers: Floats  # rows by numeric columns
    factors: dict[str, Factor]

    def __contains__(self, name: str) -> bool:
        return name in self.numeric or name in self.factors

    def take(self, rows: Indices | Mask) -> Predictors:
        """Return the predictors on some of the rows, which may repeat."""
        factors = {name: replace(own, codes=own.codes[rows]) for name, own in self.factors.items()}
        return Predictors(self.numeric, self.numbers[rows], factors)

    def without(self, names: Iterable[str]) -> Predictors:
        """Return the predictors with these factors missing in every row."""
        unknown = np.full(len(self.numbers), -1)
        blank = {name: replace(self.factors[name], codes=unknown) for name in names}
        return replace(self, factors=self.factors | blank)

    @cached_property
    def counts(self) -> dict[str, int]:
        """The number of missing values in each column that has any."""
        counts = dict(zip(self.numeric, np.isnan(self.numbers).sum(axis=0).tolist()))
        counts |= {name: int((own.codes < 0).sum()) for name, own in self.factors.items()}
        return {name: count for name, count in counts.items() if count}

    def missing(self, name: str) -> Mask:
        """Mark the rows in which a column is missing."""
        if name in self.factors:
            return self.factors[name].codes < 0
        return np.isnan(self.numbers[:, self.numeric[name]])

    def lacking(self, names: Iterable[str]) -> Mask:
        """Mark the rows that lack a value in any of these columns. Other names are ignored."""
        lacking = np.zeros(len(self.numbers), bool)
        for name in self.counts.keys() & names:
            lacking |= self.missing(name)
        return lacking

    @cached_property
    def incomplete(self) -> Mask:
        """A mask of the rows that lack any value."""
        return read_only(np.isnan(self.numbers).any(axis=1) | self.lacking(self.factors))

    def _series(self, name: str, table: Table) -> pd.Series:
        """Return a complete column, with the kind of values that it has in `table`."""
        if name in self.numeric:
            values = pd.Series(self.numbers[:, self.numeric[name]])
            is_flag = table.complete([name]).any() and table.is_boolean(name)
            return values.astype(bool) if is_flag else values
        levels = as_categorical(self.factors[name])
        return levels if self.factors[name].declared else levels.astype(object).infer_objects()

    def written_into(self, table: Table, names: Iterable[str], as_given: Iterable[str]) -> Table:
        """Return a table in which the columns `names` have the values of these predictors.

        The columns among them that are also in `as_given` keep a copy with their missing values,
        for the expressions that handle those themselves.
        """
        frame = table.frame.reset_index(drop=True)
        new = {name: self._series(name, table) for name in names}
        for name in new.keys() & as_given:
            new[given_name(name)] = frame[table.as_given(name)]
        others = frame.drop(columns=list(new), errors="ignore")
        return Table(pd.concat([others, pd.DataFrame(new)], axis=1).set_axis(table.frame.index))
