"""A frame's numeric columns as one matrix, which is sparse if they are mostly zero."""

from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Floats

_FEWEST_COLUMNS = 50  # a narrower design is quick as it is
_MOST_DENSITY = 0.1  # with more of its cells filled, dense products are the quicker
_SAMPLE = 16  # columns, from which the density is guessed
_CELLS = 2_000_000  # that are made dense at once


def sparse_pays(nonzeros: float, rows: int, columns: int) -> bool:
    return columns >= _FEWEST_COLUMNS and nonzeros <= _MOST_DENSITY * rows * columns


def as_floats(part: pd.DataFrame, dtypes: list[Any]) -> Floats:
    plain = all(isinstance(dtype, np.dtype) for dtype in set(dtypes))
    return part.to_numpy(float) if plain else part.to_numpy(float, na_value=np.nan)


def _leaves_out_zeros(dtype: Any) -> bool:
    return (
        isinstance(dtype, pd.SparseDtype)
        and not pd.isna(dtype.fill_value)
        and dtype.fill_value == 0
    )


def _as_sparse(part: pd.DataFrame, dtypes: list[Any]) -> sparse.csc_array:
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
    """The columns, if they seem to be. They are never all dense at once."""
    if len(dtypes) < _FEWEST_COLUMNS:
        return None
    some = slice(None, None, len(dtypes) // _SAMPLE)
    sample = as_floats(part.iloc[:, some], dtypes[some])
    if np.count_nonzero(sample) > 2 * _MOST_DENSITY * sample.size:
        return None
    return _as_sparse(part, dtypes)
