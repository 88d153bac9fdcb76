"""Converting a frame's numeric columns to one matrix, which is sparse if they are mostly zero."""

from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Floats

_FEWEST_COLUMNS = 50  # a design with fewer columns is fast enough in dense form
_MOST_DENSITY = 0.1  # above this share of non-zero entries, dense products are faster
_SAMPLE = 16  # the density is estimated from about this many columns
_CELLS = 2_000_000  # the most entries that are held densely while a sparse matrix is built


def sparse_pays(nonzeros: float, rows: int, columns: int) -> bool:
    """Return whether a design of this size and density is faster to fit in sparse form."""
    return columns >= _FEWEST_COLUMNS and nonzeros <= _MOST_DENSITY * rows * columns


def as_floats(part: pd.DataFrame, dtypes: list[Any]) -> Floats:
    """Return columns, whose types are `dtypes`, as a float matrix with NaN for missing values."""
    plain = all(isinstance(dtype, np.dtype) for dtype in set(dtypes))
    return part.to_numpy(float) if plain else part.to_numpy(float, na_value=np.nan)


def _leaves_out_zeros(dtype: Any) -> bool:
    """Return whether the dtype is a pandas sparse type whose fill value is 0."""
    return (
        isinstance(dtype, pd.SparseDtype)
        and not pd.isna(dtype.fill_value)
        and dtype.fill_value == 0
    )


def _as_sparse(part: pd.DataFrame, dtypes: list[Any]) -> sparse.csc_array:
    """Return the columns as a sparse matrix, converting dense columns a batch at a time."""
    pieces = []
    at_once = max(_CELLS // len(part), 1)
    # pandas turns sparse columns into a matrix only if they all hold one type.
    kinds = [dtype.subtype.str if _leaves_out_zeros(dtype) else None for dtype in dtypes]
    for sparse_kind, run in groupby(range(len(dtypes)), kinds.__getitem__):
        places = list(run)
        if sparse_kind:
            own = part if len(places) == len(dtypes) else part.iloc[:, places]
            pieces.append(sparse.csc_array(own.sparse.to_coo(), dtype=float))
            continue
        for start in range(0, len(places), at_once):
            some = places[start : start + at_once]
            values = as_floats(part.iloc[:, some], [dtypes[j] for j in some])
            pieces.append(sparse.csr_array(values.T).T)
    return sparse.csc_array(sparse.hstack(pieces, "csc"))


def mostly_zero(part: pd.DataFrame, dtypes: list[Any]) -> sparse.csc_array | None:
    """Return the columns as a sparse matrix, or None if they are too few or too dense.

    The density is judged from a sample of the columns, to avoid making a dense copy of them all.
    """
    if len(dtypes) < _FEWEST_COLUMNS:
        return None
    some = slice(None, None, len(dtypes) // _SAMPLE)
    sample = as_floats(part.iloc[:, some], dtypes[some])
    if np.count_nonzero(sample) > 2 * _MOST_DENSITY * sample.size:
        return None
    return _as_sparse(part, dtypes)
