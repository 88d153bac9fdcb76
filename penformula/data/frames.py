"""Converting a user's data to a pandas frame, and diagnosing a file that was read wrongly."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError

_SEPARATORS = (";", "\t", ",", "|", " ")
_TITLE_ROWS = 10  # the number of rows that are searched for a misplaced header


def is_polars(data: Any) -> bool:
    """Return whether the data is a polars frame, without importing polars."""
    return type(data).__module__.startswith("polars.") and hasattr(data, "get_columns")


def _polars_column(column: Any) -> Any:
    """Return a polars column as values for a pandas frame.

    polars' own to_pandas() is avoided: it needs pyarrow, and it makes every Enum ordered.
    """
    kind = column.dtype.base_type().__name__
    if kind == "Enum":
        return pd.Categorical(column.to_numpy(), column.dtype.categories.to_list())
    if kind == "Categorical":
        return pd.Categorical(column.to_numpy())
    if column.dtype.is_nested():
        return pd.Series(column.to_list(), dtype=object)
    if column.dtype.is_integer() and column.null_count():  # as floats, long IDs would merge
        return pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    if zone := getattr(column.dtype, "time_zone", None):  # to_numpy() gives times in UTC
        return pd.Series(column.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(zone)
    return column.to_numpy()


def as_frame(data: Any) -> pd.DataFrame:
    """Return the data as a pandas frame. A Series, or a dict of scalars, becomes one row."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame().T
    if is_polars(data):
        return pd.DataFrame({column.name: _polars_column(column) for column in data.get_columns()})
    if isinstance(data, Mapping):
        one_row = not any(map(np.ndim, data.values()))
        try:
            return pd.DataFrame(data, index=[0] if one_row else None)
        except ValueError as error:
            raise DataError(f"The data cannot be made a frame: {error}.") from None
    frame = data.to_pandas() if hasattr(data, "to_pandas") else None
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"The data must be a data frame or a dict, not {type(data).__name__}.")
    return frame


def bare(name: Any) -> str:
    """Return a column's label as text, without outer spaces or a byte order mark."""
    return str(name).strip().removeprefix("\ufeff")


def column_names(frame: pd.DataFrame) -> list[str]:
    """Return the column labels as `bare` text, except where two labels would then coincide."""
    labels = list(map(str, frame.columns.tolist()))
    if labels == list(map(str.strip, labels)) and "\ufeff" not in "".join(labels):
        return labels
    names = [bare(label) for label in labels]
    counts = Counter(names)
    return [name if counts[name] == 1 else label for name, label in zip(names, labels)]


def _separator(text: str, name: str) -> str | None:
    """Return the separator that splits `text` into fields that include `name`, or None."""
    for separator in _SEPARATORS:
        fields = [bare(field).strip('"') for field in text.split(separator)]
        if len(fields) > 1 and name in fields:
            return separator
    return None


def misreading(frame: pd.DataFrame, name: str) -> str | None:
    """Return advice on reading the file again, if that may explain why column `name` is absent.

    A wrong separator leaves the name inside a longer label, and a title above the header leaves the
    name in the first rows. Return None if there is no sign of either.
    """
    for label in map(str, frame.columns[:3]):
        separator = _separator(label, name)
        # Ordinary names have spaces and commas too, but an ordinary frame has several columns.
        if separator and (len(frame.columns) == 1 or separator in ";\t"):
            option = r"r'\s+'" if separator == " " else repr(separator)
            return (
                f"It is part of the name {label[:60]!r}, so the file was read with the wrong "
                f"separator. Read it again with sep={option}."
            )
    top = frame.iloc[:_TITLE_ROWS, :1000]
    for row, (label, *cells) in enumerate(top.itertuples(name=None)):
        # Under a title with fewer fields than the header, pandas takes the rest as the index.
        labels = label if isinstance(label, tuple) else (label,)
        texts = [cell for cell in (*labels, *cells) if isinstance(cell, str)]
        if name in map(bare, texts):
            header = row if isinstance(frame.columns, pd.RangeIndex) else row + 1
            return (
                "That name stands among its first rows, so a title or a note was read as the "
                f"header. Read the file again with header={header}, or with skiprows=."
            )
        for text in texts:
            if (
                len(frame.columns) == 1
                and (separator := _separator(text, name))
                and separator != " "
            ):
                return (
                    "That name stands among its first rows, so a title was read as the header. "
                    f"Read the file again with header={row + 1} and sep={separator!r}."
                )
    return None
