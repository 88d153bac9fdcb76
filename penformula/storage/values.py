"""Conversion of levels, constants and tables to and from JSON.

A value that JSON cannot express is stored as an object whose one key names the value's type, as in
{"float": "inf"}.
"""

import datetime
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import FormulaError

Json = dict[str, Any]


def require(condition: Any, fault: str) -> None:
    """Raise ValueError(fault) unless the condition holds. `file.read` reports a damaged file."""
    if not condition:
        raise ValueError(fault)


def finite_array(stored: Any) -> Floats:
    """Return plain JSON numbers as an array of floats, after checking that all are finite."""
    array = np.array(stored, float)
    require(np.isfinite(array).all(), "a number is missing")
    return array


def _array(values: list[Any]) -> np.ndarray:
    """Return the values as an array. Text is kept as objects, or numpy would pad every string."""
    array = np.array(values, object)
    return array if any(isinstance(value, str) for value in array.flat) else np.array(values)


def encode(value: Any) -> Any:
    """Return the JSON form of a value, or raise a FormulaError if its type cannot be saved."""
    if isinstance(value, np.datetime64 | datetime.datetime):
        return {"timestamp": pd.Timestamp(value).isoformat()}
    if isinstance(value, np.timedelta64 | datetime.timedelta):
        return {"nanoseconds": pd.Timedelta(value).value}
    if isinstance(value, np.generic):
        return encode(value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value))}
    if isinstance(value, dict):
        return {"pairs": [encode(list(pair)) for pair in value.items()]}
    if isinstance(value, np.ndarray | pd.Series | pd.Index):
        return {"array": encode(value.tolist())}
    if isinstance(value, pd.Interval):
        return {"interval": encode([value.left, value.right, value.closed])}
    if isinstance(value, datetime.date):
        return {"date": value.isoformat()}
    if isinstance(value, Decimal):
        return {"decimal": str(value)}
    raise FormulaError(
        f"The model cannot be saved: it has a level or constant of type {type(value).__name__}. "
        "Make the term a column of numbers or text."
    )


# For each key that `encode` uses to name a type, the function that rebuilds the value.
_KINDS: dict[str, Callable[[Any], Any]] = {
    "timestamp": pd.Timestamp,
    "nanoseconds": pd.Timedelta,
    "float": float,
    "tuple": tuple,
    "pairs": dict,
    "array": _array,
    "interval": lambda parts: pd.Interval(*parts),
    "date": datetime.date.fromisoformat,
    "decimal": Decimal,
}


def decode(stored: Any) -> Any:
    """Return the value that `encode` stored."""
    if isinstance(stored, list):
        return [decode(item) for item in stored]
    if isinstance(stored, dict):
        ((kind, inside),) = stored.items()
        return _KINDS[kind](decode(inside))
    return stored


def encode_frame(frame: pd.DataFrame) -> dict[str, Any]:
    """Return the JSON form of a data frame. An unnamed index of 0, 1, 2, ... is stored as None."""
    index = frame.index
    return {
        "index_names": list(index.names),
        "index": None
        if index.equals(pd.RangeIndex(len(index))) and not index.name
        else encode(index.tolist()),
        "columns": {name: encode(column.tolist()) for name, column in frame.items()},
    }


def decode_frame(stored: dict[str, Any]) -> pd.DataFrame:
    """Return the data frame that `encode_frame` stored."""
    frame = pd.DataFrame({name: list(decode(column)) for name, column in stored["columns"].items()})
    if stored["index"] is not None:
        (name,) = stored["index_names"]
        frame.index = pd.Index(decode(stored["index"]), name=name, tupleize_cols=False)
    return frame
