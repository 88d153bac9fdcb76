"""The one place where users' data enters: frames in, clean columns out."""

from __future__ import annotations

import re
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Columns, Floats, Indices, Mask
from ..errors import DataError, FormulaError, listing, nearest
from .factors import Factor, as_factor, as_numbers, observed
from .frames import as_frame, bare, column_names, misreading
from .numeric import as_floats, mostly_zero

# What pandas infers of a column of Python objects, as the kind of dtype that would hold them.
_TEMPORAL = {
    "date": "M",
    "datetime": "M",
    "datetime64": "M",
    "timedelta": "m",
    "timedelta64": "m",
}


def quoted(name: str) -> str:
    """A column's name as one would write it in a formula."""
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"


def is_duration(value: Any) -> bool:
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    return kind == "m" or isinstance(value, timedelta)


def in_days(value: Any) -> Any:
    """Durations as a number of days. Anything else is left as it is."""
    return value / pd.Timedelta(days=1) if is_duration(value) else value


class Table:
    """A frame's columns by name, on the rows in use. The frame itself is never changed."""

    def __init__(self, data: Any) -> None:
        self.frame = as_frame(data).copy(deep=False)
        self.frame.attrs = {}  # pandas would copy them deeply with every column taken
        names = column_names(self.frame)
        self.places = dict(zip(names, range(len(names))))
        self._repeated = set()
        if len(self.places) < len(names):
            self._repeated = {name for i, name in enumerate(names) if self.places[name] != i}
        self._dtypes = self.frame.dtypes.tolist()
        self._kinds = [dtype.kind for dtype in self._dtypes]
        self._factors: dict[str, Factor] = {}
        self.rows: Indices | slice = slice(None)

    def __len__(self) -> int:
        return len(self.frame) if isinstance(self.rows, slice) else len(self.rows)

    def select(self, keep: Mask) -> Table:
        """The table on the frame's rows that are marked True."""
        table = copy(self)
        table.rows = slice(None) if keep.all() else np.flatnonzero(keep)
        return table

    def take(self, rows: Indices) -> Table:
        """The table on these of its own rows, by position."""
        table = copy(self)
        table.rows = rows if isinstance(self.rows, slice) else self.rows[rows]
        return table

    def extract(self, names: Iterable[str]) -> pd.DataFrame:
        """A copy of these columns, on the rows in use."""
        names = list(dict.fromkeys(names))
        if not names:
            return pd.DataFrame(index=range(len(self)))
        part = self.frame.iloc[:, [self.place(name) for name in names]].iloc[self.rows].copy()
        return part.set_axis(names, axis=1).reset_index(drop=True)

    def at(self, faults: Mask) -> str:
        """Name the first rows at fault."""
        labels = self.frame.index[self.rows][faults]
        return f"rows {listing(labels)}" if len(labels) > 1 else f"row {listing(labels)}"

    def name(self, written: Any) -> str:
        """The name of the column that was asked for, which has to exist."""
        name = str(written) if str(written) in self.places else bare(written)
        if name not in self.places:
            hint = misreading(self.frame, name) or nearest(name, self.places)
            raise FormulaError(f"The data has no column {name!r}. {hint}")
        if name in self._repeated:
            raise DataError(
                f"The data has more than one column named {name!r}; rename or drop one."
            )
        return name

    def place(self, name: str) -> int:
        return self.places[self.name(name)]

    def given(self, name: str) -> pd.Series:
        """The user's own column, on all rows."""
        return self.frame.iloc[:, self.place(name)]

    def _kind(self, name: str) -> str:
        kind = self._kinds[self.place(name)]
        if kind == "O" and self.given(name).dtype == object:
            return _TEMPORAL.get(pd.api.types.infer_dtype(self.given(name)), kind)
        return kind

    def is_date(self, name: str) -> bool:
        return self._kind(name) == "M"

    def is_duration(self, name: str) -> bool:
        return self._kind(name) == "m"

    def times(self, name: str) -> pd.Series:
        """A column of dates or durations, in pandas' own types."""
        values = self.given(name).iloc[self.rows].reset_index(drop=True)
        if isinstance(values.dtype, pd.ArrowDtype):
            values = values.astype(object)
        return pd.to_datetime(values) if self.is_date(name) else pd.to_timedelta(values)

    def numeric_names(self) -> set[str]:
        names = {name for name, place in self.places.items() if self._kinds[place] in "fiub"}
        return names - self._repeated

    def is_numeric(self, name: str) -> bool:
        return self._kinds[self.place(name)] in "fiub"

    def filled_with_nan(self, names: list[str]) -> list[str]:
        """Return those of these columns that are sparse, and are NaN where nothing is stored."""
        dtypes = (self._dtypes[self.places[name]] for name in names)
        return [
            name
            for name, dtype in zip(names, dtypes)
            if isinstance(dtype, pd.SparseDtype) and pd.isna(dtype.fill_value)
        ]

    def numbers(self, names: list[str]) -> tuple[pd.DataFrame, Columns]:
        """Numeric columns on all rows, with the frame that they may view.

        While that frame lives, pandas copies before any write to the user's own.
        """
        places = [self.places[name] for name in names]
        run = bool(places) and places == list(range(places[0], places[-1] + 1))
        part = self.frame.iloc[:, slice(places[0], places[-1] + 1) if run else places]
        dtypes = [self._dtypes[place] for place in places]
        if (nonzeros := mostly_zero(part, dtypes)) is not None:
            return part, nonzeros
        if int(pd.__version__.split(".")[0]) < 3:  # no copy-on-write
            part = part.copy()
        return part, np.asfortranarray(as_floats(part, dtypes))

    def factor(self, name: str) -> Factor:
        if name not in self._factors:
            self._factors[name] = as_factor(self.given(name), name)
        return replace(self._factors[name], codes=self._factors[name].codes[self.rows])

    def column(self, name: str) -> Floats | Factor:
        """Numbers where the column holds numbers or durations, else a factor."""
        if self.is_numeric(name):
            return self.given(name).to_numpy(float, na_value=np.nan)[self.rows]
        if self.is_duration(name):
            return in_days(self.times(name)).to_numpy(float)
        factor = self.factor(name)
        numbers = as_numbers(observed(factor))
        return factor if numbers is None else numbers

    def is_boolean(self, name: str) -> bool:
        if self.is_numeric(name):
            return self._kinds[self.place(name)] == "b"
        return all(isinstance(level, bool) for level in observed(self.factor(name)).levels)

    def missing(self, name: str) -> Mask:
        if self.is_numeric(name):
            return np.isnan(np.asarray(self.column(name)))
        if self._kind(name) in "Mm":
            return self.times(name).isna().to_numpy()
        return self.factor(name).codes < 0

    def complete(self, names: Iterable[str]) -> Mask:
        """Marks the rows that have a value in each of these columns."""
        complete = np.ones(len(self), bool)
        for name in set(names):
            complete &= ~self.missing(name)
        return complete


def per_row(values: Any, index: pd.Index, option: str) -> pd.Series:
    """One value for each row of the user's frame; a Series is matched by its index."""
    if np.ndim(values) != 1 or len(values) != len(index):
        raise DataError(f"{option} must have one value for each of the data's {len(index):,} rows.")
    if not isinstance(values, pd.Series) or values.index.equals(index):
        return pd.Series(values).reset_index(drop=True)
    if not (values.index.is_unique and index.is_unique and index.isin(values.index).all()):
        raise DataError(
            f"The index of {option} is not the data's. To go by position, pass an array."
        )
    return values.reindex(index).reset_index(drop=True)
