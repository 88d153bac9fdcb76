"""The form in which the solver reads a design that is mostly zero."""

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
    """Return the matrix that maps level effects to a constant (first row) and the coefficients.

    The result is None unless the constant and the factor's columns form a basis for its levels.
    """
    levels = len(main.levels)
    if np.array_equal(main.coding, deviation_coding(levels)):
        return np.vstack([np.full(levels, 1 / levels), np.eye(levels - 1, levels) - 1 / levels])
    square = np.column_stack([np.ones(levels), main.coding])
    if square.shape[1] != levels or np.linalg.slogdet(square)[0] == 0:
        return None
    return np.linalg.inv(square)


@dataclass(frozen=True, eq=False)
class SparseVariables(Frozen):
    """A sparse design's *variables*: its columns, and then level indicators for its factors.

    A factor has indicators if it is not collapsed and has a full set of contrasts. The indicators
    let `Scaling.level_basis` standardize the factor and keep it sparse.
    """

    centred: sparse.csc_array  # the design's columns, each minus its `origin`
    nonzeros: Nonzeros  # the non-zero values of `centred` and of the indicators
    # What was subtracted from each variable: the mean of a column with no zeros, and otherwise 0.
    origin: Floats
    first_level: dict[int, int]  # for each factor with indicators, its first level's variable
    # The matrix that maps the variables' coefficients to the dense coefficients and, in its last
    # row, a constant.
    to_coefficients: sparse.csc_array

    @classmethod
    def of(cls, layout: Layout, x: sparse.csc_array, codes: dict[int, Indices]) -> SparseVariables:
        """Return the variables of the design matrix `x`, given each factor's level `codes`."""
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
        """Make the unpickled `nonzeros` read-only, or numba would compile the solver again."""
        super().__setstate__(state | {"nonzeros": Nonzeros(*map(read_only, state["nonzeros"]))})
