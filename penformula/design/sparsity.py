"""A design that is mostly zero, as the solver reads it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Floats, Frozen, Indices, read_only
from ..solver.matrix import Nonzeros
from .coding import deviation_coding
from .layout import Layout, MainEffect


def _to_contrasts(main: MainEffect) -> Floats | None:
    """From levels' effects to a constant (first row) and coefficients, if those span them."""
    levels = len(main.levels)
    if np.array_equal(main.coding, deviation_coding(levels)):
        return np.vstack([np.full(levels, 1 / levels), np.eye(levels - 1, levels) - 1 / levels])
    square = np.column_stack([np.ones(levels), main.coding])
    if square.shape[1] != levels or np.linalg.slogdet(square)[0] == 0:
        return None
    return np.linalg.inv(square)


@dataclass(frozen=True, eq=False)
class SparseVariables(Frozen):
    """The design's columns, and after them an indicator for each level of its plain factors."""

    centred: sparse.csc_array  # the design's columns, less their origins
    nonzeros: Nonzeros
    origin: Floats  # by variable: what was taken off it. A full column loses its mean.
    first_level: dict[int, int]  # by factor's term: the variable of that level
    to_coefficients: sparse.csc_array  # the dense coefficients and then the constant, by variables

    @classmethod
    def of(cls, layout: Layout, x: sparse.csc_array, codes: dict[int, Indices]) -> SparseVariables:
        rows = x.shape[0]
        origin = np.where(np.diff(x.indptr) == rows, x.sum(axis=0) / rows, 0.0)
        centred = x.copy()
        centred.data -= np.repeat(origin, np.diff(x.indptr))
        parts = [centred]
        maps = [sparse.eye_array(layout.n_dense + 1, layout.n_dense, format="csc")]
        first_level = {}
        for t, main in layout.factors.items():
            if layout.is_collapsed(t) or (to_contrasts := _to_contrasts(main)) is None:
                continue
            first_level[t] = sum(part.shape[1] for part in parts)
            parts.append(sparse.eye_array(len(main.levels), format="csr")[codes[t]].tocsc())
            places = np.append(layout.n_dense, layout.places(t))
            spread = sparse.eye_array(layout.n_dense + 1, format="csc")[:, places]
            maps.append(spread @ sparse.csc_array(to_contrasts))
        by_variable = sparse.csc_array(sparse.hstack(parts, "csc"))
        by_row = by_variable.tocsr()
        start = np.append(by_variable.indptr[:-1], by_variable.nnz + by_row.indptr.astype(np.int64))
        nonzeros = Nonzeros(
            start=read_only(start.astype(np.uint64)),
            place=read_only(np.append(by_variable.indices, by_row.indices).astype(np.uint32)),
            value=read_only(np.append(by_variable.data, by_row.data)),
        )
        origin = np.pad(origin, (0, by_variable.shape[1] - layout.n_dense))
        return cls(
            centred, nonzeros, origin, first_level, sparse.csc_array(sparse.hstack(maps, "csc"))
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """numba would compile anew for arrays that have come back writable."""
        super().__setstate__(state | {"nonzeros": Nonzeros(*map(read_only, state["nonzeros"]))})
