"""Users' tables as pandas frames, and the signs of a file that was read wrongly."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError

_SEPARATORS = (";", "\t", ",", "|", " ")
_TITLE_ROWS = 10  # how far down a header is looked for


def is_polars(data: Any) -> bool:
    return type(data).__module__.startswith("polars.") and hasattr(data, "get_columns")


def _polars_column(column: Any) -> Any:
    """polars' own to_pandas() needs pyarrow, and takes every Enum to be ordered."""
    kind = column.dtype.base_type().__name__
    if kind == "Enum":
        return pd.Categorical(column.to_numpy(), column.dtype.categories.to_list())
    if kind == "Categorical":
        return pd.Categorical(column.to_numpy())
    if column.dtype.is_nested():
        return pd.Series(column.to_list(), dtype=object)
    if column.dtype.is_integer() and column.null_count():  # as floats, long IDs would merge
        return pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    if zone := getattr(column.dtype, "time_zone", None):  # numpy has its times in UTC
        return pd.Series(column.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(zone)
    return column.to_numpy()


def as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):  # one row of a frame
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
    return str(name).strip().removeprefix("\ufeff")


def column_names(frame: pd.DataFrame) -> list[str]:
    """The labels as text, without outer spaces unless those are all that tells two apart."""
    labels = list(map(str, frame.columns.tolist()))
    if labels == list(map(str.strip, labels)) and "\ufeff" not in "".join(labels):
        return labels
    names = [bare(label) for label in labels]
    counts = Counter(names)
    return [name if counts[name] == 1 else label for name, label in zip(names, labels)]


def _separator(text: str, name: str) -> str | None:
    """What joins `name` to other names in this text, if anything does."""
    for separator in _SEPARATORS:
        fields = [bare(field).strip('"') for field in text.split(separator)]
        if len(fields) > 1 and name in fields:
            return separator
    return None


def misreading(frame: pd.DataFrame, name: str) -> str | None:
    """Why a column is absent, if its name stands where a wrongly read file would leave it."""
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
