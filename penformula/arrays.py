"""Names for the kinds of array, and the means to store them read-only."""

from __future__ import annotations

import dataclasses
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Records = NDArray[Any]  # an array with named fields
Record = Any  # one element of such an array, which is changed in place
Columns = Any  # rows by columns: column-major Floats, or a csc_array if they are mostly zero

AnyArray = TypeVar("AnyArray", bound=NDArray[Any])


def read_only(array: AnyArray) -> AnyArray:
    """A view that cannot be written to. The array's owner keeps its own rights."""
    view = array.view()
    view.flags.writeable = False
    return view


def dense(part: Any) -> Floats:
    """A part of some Columns, as an ordinary array."""
    return part.toarray(order="F") if sparse.issparse(part) else part


def column(x: Columns, j: int | np.integer[Any]) -> Floats:
    return dense(x[:, j : j + 1])[:, 0]


def all_whole(values: Floats) -> bool:
    """Are they all whole numbers, but for rounding error?"""
    return bool(np.allclose(values, np.round(values), rtol=1e-12, atol=0))


def as_counts(values: Floats) -> NDArray[Any]:
    """Return them as integers if they are all whole, so that they print as counts."""
    return np.round(values).astype(np.int64) if all_whole(values) else values


def ranks_apart_from_rounding(values: Floats) -> Indices:
    """Return ranks from 0 with no gaps. Values that differ only by rounding error share one."""
    distinct, place = np.unique(values, return_inverse=True)
    apart = np.diff(distinct) > 1e-12 * np.abs(distinct).max()
    return np.append(0, np.cumsum(apart))[place]


class Frozen:
    """The base of frozen dataclasses whose arrays are frozen too, also after a trip to a worker."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray) and value.flags.writeable:
                object.__setattr__(self, name, read_only(value))

    def __getstate__(self) -> dict[str, Any]:
        """The fields, without what has been computed from them."""
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in fields}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()
