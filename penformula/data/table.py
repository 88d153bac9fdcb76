"""The Table, through which the package reads the columns of a user's data."""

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

# The numpy kind, "M" for dates or "m" for durations, of each type that pandas may infer for a
# column of Python objects.
_TEMPORAL = {
    "date": "M",
    "datetime": "M",
    "datetime64": "M",
    "timedelta": "m",
    "timedelta64": "m",
}


def quoted(name: str) -> str:
    """Return a column's name as written in a formula, with backticks if it needs them."""
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"


def given_name(name: str) -> str:
    """Return the name under which an imputed column keeps a copy with its missing values."""
    return f"{name} (as given)"


def is_duration(value: Any) -> bool:
    """Return whether the value is a duration, or an array of durations."""
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    return kind == "m" or isinstance(value, timedelta)


def in_days(value: Any) -> Any:
    """Return durations as numbers of days, and any other value unchanged."""
    return value / pd.Timedelta(days=1) if is_duration(value) else value


class Table:
    """A view of a user's frame that reads columns by name. The frame itself is never changed.

    `rows` holds the positions in the frame of the *rows in use*, and `places` maps each column's
    name to its position. Methods return values for the rows in use unless they say otherwise.
    """

    def __init__(self, data: Any) -> None:
        self.frame = as_frame(data).copy(deep=False)
        self.frame.attrs = {}  # pandas would deep-copy the attrs each time a column is taken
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
        """Return a table of the rows that `keep` marks. The mask covers the whole frame."""
        table = copy(self)
        table.rows = slice(None) if keep.all() else np.flatnonzero(keep)
        return table

    def take(self, rows: Indices) -> Table:
        """Return a table of the rows at these positions among the rows in use."""
        table = copy(self)
        table.rows = rows if isinstance(self.rows, slice) else self.rows[rows]
        return table

    def extract(self, names: Iterable[str]) -> pd.DataFrame:
        """Return a copy of these columns, as a frame with an index from 0."""
        names = list(dict.fromkeys(names))
        if not names:
            return pd.DataFrame(index=range(len(self)))
        part = self.frame.iloc[:, [self.place(name) for name in names]].iloc[self.rows].copy()
        return part.set_axis(names, axis=1).reset_index(drop=True)

    def at(self, faults: Mask) -> str:
        """Return text for an error, such as "rows 3, 8", with the first marked rows' labels."""
        labels = self.frame.index[self.rows][faults]
        return f"rows {listing(labels)}" if len(labels) > 1 else f"row {listing(labels)}"

    def name(self, written: Any) -> str:
        """Return the table's name for a column, refusing a name that is absent or repeated."""
        name = str(written) if str(written) in self.places else bare(written)
        if name not in self.places:
            hint = misreading(self.frame, name) or nearest(name, self.places)
            raise FormulaError(f"The data has no column {name!r}. {hint}")
        if name in self._repeated:
            raise DataError(
                f"The data has more than one column named {name!r}; rename or drop one."
            )
        return name

    def as_given(self, name: str) -> str:
        """Return the name of a column as it was before any of its values were imputed."""
        return given_name(name) if given_name(name) in self.places else name

    def place(self, name: str) -> int:
        return self.places[self.name(name)]

    def given(self, name: str) -> pd.Series:
        """Return a column as the user gave it, on all of the frame's rows."""
        return self.frame.iloc[:, self.place(name)]

    def _kind(self, name: str) -> str:
        """Return the column's numpy kind, which is "M" or "m" for date or duration objects too."""
        kind = self._kinds[self.place(name)]
        if kind == "O" and self.given(name).dtype == object:
            return _TEMPORAL.get(pd.api.types.infer_dtype(self.given(name)), kind)
        return kind

    def is_date(self, name: str) -> bool:
        return self._kind(name) == "M"

    def is_duration(self, name: str) -> bool:
        return self._kind(name) == "m"

    def times(self, name: str) -> pd.Series:
        """Return a column of dates or durations as datetime64 or timedelta64 values."""
        values = self.given(name).iloc[self.rows].reset_index(drop=True)
        if isinstance(values.dtype, pd.ArrowDtype):
            values = values.astype(object)
        return pd.to_datetime(values) if self.is_date(name) else pd.to_timedelta(values)

    def numeric_names(self) -> set[str]:
        """Return the names of the numeric and Boolean columns, apart from repeated names."""
        names = {name for name, place in self.places.items() if self._kinds[place] in "fiub"}
        return names - self._repeated

    def is_numeric(self, name: str) -> bool:
        """Return whether the column's dtype is numeric or Boolean, whatever its values spell."""
        return self._kinds[self.place(name)] in "fiub"

    def filled_with_nan(self, names: list[str]) -> list[str]:
        """Return the names, among these, of the sparse columns whose fill value is NaN."""
        dtypes = (self._dtypes[self.places[name]] for name in names)
        return [
            name
            for name, dtype in zip(names, dtypes)
            if isinstance(dtype, pd.SparseDtype) and pd.isna(dtype.fill_value)
        ]

    def numbers(self, names: list[str]) -> tuple[pd.DataFrame, Columns]:
        """Return numeric columns, on all of the frame's rows, both as a frame and as a matrix.

        The matrix may share memory with the user's data, so keep the returned frame with it. While
        that frame exists, pandas copies the data before the user can write to it.
        """
        places = [self.places[name] for name in names]
        run = bool(places) and places == list(range(places[0], places[-1] + 1))
        part = self.frame.iloc[:, slice(places[0], places[-1] + 1) if run else places]
        dtypes = [self._dtypes[place] for place in places]
        if (nonzeros := mostly_zero(part, dtypes)) is not None:
            return part, nonzeros
        if int(pd.__version__.split(".")[0]) < 3:  # pandas has no copy-on-write by default
            part = part.copy()
        return part, np.asfortranarray(as_floats(part, dtypes))

    def factor(self, name: str) -> Factor:
        """Return a column as a factor, with the levels of the whole frame."""
        if name not in self._factors:
            self._factors[name] = as_factor(self.given(name), name)
        return replace(self._factors[name], codes=self._factors[name].codes[self.rows])

    def column(self, name: str) -> Floats | Factor:
        """Return a column as floats if it holds numbers or durations, and otherwise as a factor.

        Durations are in days. Text counts as numbers if every value spells a number, unless the
        column is a Categorical.
        """
        if self.is_numeric(name):
            return self.given(name).to_numpy(float, na_value=np.nan)[self.rows]
        if self.is_duration(name):
            return in_days(self.times(name)).to_numpy(float)
        factor = self.factor(name)
        numbers = as_numbers(observed(factor))
        return factor if numbers is None else numbers

    def is_boolean(self, name: str) -> bool:
        """Return whether the column holds only True and False, apart from missing values."""
        if self.is_numeric(name):
            return self._kinds[self.place(name)] == "b"
        return all(isinstance(level, bool) for level in observed(self.factor(name)).levels)

    def missing(self, name: str) -> Mask:
        """Mark the rows in which the column is missing, or is blank text."""
        if self.is_numeric(name):
            return np.isnan(np.asarray(self.column(name)))
        if self._kind(name) in "Mm":
            return self.times(name).isna().to_numpy()
        return self.factor(name).codes < 0

    def complete(self, names: Iterable[str]) -> Mask:
        """Mark the rows that have a value in each of these columns."""
        complete = np.ones(len(self), bool)
        for name in set(names):
            complete &= ~self.missing(name)
        return complete


def per_row(values: Any, index: pd.Index, option: str) -> pd.Series:
    """Return an option's values, one for each label of `index`, as a Series indexed from 0.

    A Series is matched by its index, and anything else by position. `option` names the option in
    error messages.
    """
    if np.ndim(values) != 1 or len(values) != len(index):
        raise DataError(f"{option} must have one value for each of the data's {len(index):,} rows.")
    if not isinstance(values, pd.Series) or values.index.equals(index):
        return pd.Series(values).reset_index(drop=True)
    if not (values.index.is_unique and index.is_unique and index.isin(values.index).all()):
        raise DataError(
            f"The index of {option} is not the data's. To go by position, pass an array."
        )
    return values.reindex(index).reset_index(drop=True)
