"""Reading columns as inputs to an expression, with the types that they had in training."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..data.factors import Factor, observed, recode, respell, spells_number
from ..data.table import Table
from ..errors import DataError, listing

# A "flag" is a Boolean column, and a "category" is a pandas Categorical.
ColumnKind = Literal["number", "flag", "date", "duration", "text", "category"]


class ColumnType(NamedTuple):
    """The type that a column had in the training data, to which new rows are converted."""

    kind: ColumnKind
    # All the levels of a category. For text, only the levels that spell numbers, which new data
    # may hold as numbers.
    levels: tuple[Any, ...] = ()
    ordered: bool = False

    @classmethod
    def of(cls, table: Table, name: str) -> ColumnType:
        """Return the type of a column of the training data."""
        if table.is_date(name):
            return cls("date")
        if table.is_duration(name):
            return cls("duration")
        column = table.column(name)
        if not isinstance(column, Factor):
            return cls("flag" if table.is_boolean(name) else "number")
        if column.declared:
            return cls("category", column.levels, column.ordered)
        return cls("text", tuple(filter(spells_number, column.levels)))

    def read(self, table: Table, name: str) -> pd.Series:
        """Return a column converted to this type, or raise a DataError if it cannot be.

        Integers become floats, so that their powers cannot overflow.
        """
        if self.kind in ("text", "category"):
            return self._levels(respell(table.factor(name), self.levels), name)
        if self.kind == "date":
            if not table.is_date(name):
                raise DataError(f"{name!r} held dates in the fit; convert it (pandas.to_datetime).")
            return table.times(name)
        if self.kind == "duration" and table.is_duration(name):
            return table.times(name)
        values = numbers_as_before(table.column(name), name)
        if self.kind == "duration":
            return pd.Series(pd.to_timedelta(values, "D"))
        if self.kind == "number":
            return pd.Series(values, dtype=float, copy=True)
        missing = np.isnan(values)
        if not np.isin(values[~missing], (0, 1)).all():
            raise DataError(f"{name!r} was true or false in the fit, but holds other numbers.")
        return pd.Series(values).astype("boolean" if missing.any() else bool)

    def _levels(self, factor: Factor, name: str) -> pd.Series:
        """Return the factor as text, or as a Categorical with the training levels first.

        Unseen levels follow the training levels, but an ordered Categorical refuses them.
        """
        if self.kind == "text":
            return as_categorical(factor).astype(object)
        known = set(self.levels)
        unseen = [level for level in observed(factor).levels if level not in known]
        if unseen and self.ordered:
            raise unseen_levels(name, unseen, self.levels)
        categorical = as_categorical(recode(factor, (*self.levels, *unseen)))
        return categorical.cat.as_ordered() if self.ordered else categorical.cat.as_unordered()


def as_categorical(factor: Factor) -> pd.Series:
    levels = pd.Index(factor.levels, dtype=object, tupleize_cols=False)
    return pd.Series(pd.Categorical.from_codes(factor.codes, levels, factor.ordered))


def numbers_as_before(value: Any, name: str) -> Any:
    """Return the value of a variable that was numeric in training, refusing a factor."""
    if isinstance(value, Factor):
        odd = [level for level in observed(value).levels if not spells_number(level)]
        raise DataError(
            f"{name!r} was numeric in the fit, but holds {listing(odd) or 'categories'}."
        )
    return value


def unseen_levels(name: str, unseen: list[Any], known: tuple[Any, ...]) -> DataError:
    """Return, without raising it, the error for levels that the training data lacked."""
    return DataError(
        f"{name!r} has levels that the fit never saw: {listing(unseen)}. "
        f"It knows {listing(known, 10)}."
    )
