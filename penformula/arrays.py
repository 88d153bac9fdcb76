"""Type aliases for arrays, small array helpers, and a base class that keeps arrays read-only."""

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
Record = Any  # one element of a Records array; assigning to its fields changes the array
Columns = Any  # a matrix of rows by columns: column-major Floats, or a csc_array if mostly zero

AnyArray = TypeVar("AnyArray", bound=NDArray[Any])


def read_only(array: AnyArray) -> AnyArray:
    """Return a read-only view of the array. The array itself stays as writable as it was."""
    view = array.view()
    view.flags.writeable = False
    return view


def dense(part: Any) -> Floats:
    """Return a matrix as a NumPy array, converting it only if it is sparse."""
    return part.toarray(order="F") if sparse.issparse(part) else part


def column(x: Columns, j: int | np.integer[Any]) -> Floats:
    """Return column j of a dense or sparse matrix, as a vector."""
    return dense(x[:, j : j + 1])[:, 0]


def triangular_root(matrix: Floats) -> Floats:
    """Return the upper triangular R for which R' R equals the matrix's own cross product."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def renumbered(codes: Indices) -> Indices:
    """Return codes from 0 upwards in the same order, but with no gaps between them."""
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def tie_labels(values: Floats) -> Indices:
    """Return the rank of each row of a matrix, from 0, so that equal rows have the same label."""
    if values.shape[1] == 1:  # ten times as quick
        return np.unique(values[:, 0], return_inverse=True)[1]
    return np.unique(values, axis=0, return_inverse=True)[1].ravel()


def group_means(x: Floats, groups: Indices, weights: Floats | None = None) -> Floats:
    """Return the means of x within groups, along its last axis, with any weights."""
    shares = (1 if weights is None else weights) / np.bincount(groups, weights)[groups]
    averaging = sparse.csr_array((shares, (groups, np.arange(len(groups)))))
    return (averaging @ x.reshape(-1, len(groups)).T).T.reshape(*x.shape[:-1], averaging.shape[0])


def all_whole(values: Floats) -> bool:
    """Return whether all the values are whole numbers, apart from rounding error."""
    return bool(np.allclose(values, np.round(values), rtol=1e-12, atol=0))


def as_counts(values: Floats) -> NDArray[Any]:
    """Return the values as integers if they are all whole, so that they print as counts."""
    return np.round(values).astype(np.int64) if all_whole(values) else values


def ranks_apart_from_rounding(values: Floats) -> Indices:
    """Return consecutive ranks from 0, in which values that differ by rounding error are tied."""
    distinct, place = np.unique(values, return_inverse=True)
    apart = np.diff(distinct) > 1e-12 * np.abs(distinct).max()
    return np.append(0, np.cumsum(apart))[place]


class Frozen:
    """The base of frozen dataclasses whose array fields are read-only, even after unpickling."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray) and value.flags.writeable:
                object.__setattr__(self, name, read_only(value))

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields to pickle, leaving out cached properties."""
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in fields}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()
