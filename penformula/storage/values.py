"""Levels and learnt constants as JSON. What JSON lacks is an object with one key, its kind."""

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
    """Raise the ValueError that `file.read` reports as a damaged file."""
    if not condition:
        raise ValueError(fault)


def finite_array(stored: Any) -> Floats:
    """Return numbers that JSON holds as they are."""
    array = np.array(stored, float)
    require(np.isfinite(array).all(), "a number is missing")
    return array


def _array(values: list[Any]) -> np.ndarray:
    """numpy would pad each text to the length of the longest."""
    array = np.array(values, object)
    return array if any(isinstance(value, str) for value in array.flat) else np.array(values)


def encode(value: Any) -> Any:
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
    if isinstance(stored, list):
        return [decode(item) for item in stored]
    if isinstance(stored, dict):
        ((kind, inside),) = stored.items()
        return _KINDS[kind](decode(inside))
    return stored


def encode_frame(frame: pd.DataFrame) -> dict[str, Any]:
    index = frame.index
    return {
        "index_names": list(index.names),
        "index": None
        if index.equals(pd.RangeIndex(len(index))) and not index.name
        else encode(index.tolist()),
        "columns": {name: encode(column.tolist()) for name, column in frame.items()},
    }


def decode_frame(stored: dict[str, Any]) -> pd.DataFrame:
    frame = pd.DataFrame({name: list(decode(column)) for name, column in stored["columns"].items()})
    if stored["index"] is not None:
        (name,) = stored["index_names"]
        frame.index = pd.Index(decode(stored["index"]), name=name, tupleize_cols=False)
    return frame
