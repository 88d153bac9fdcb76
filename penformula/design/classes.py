"""The layout of a model whose response has classes, and the labels of such a model's `params`."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Floats
from ..errors import LimitError
from ..families import Family
from ..limits import MAX_JOINTLY_FUSED, check_cells
from .layout import Layout


def for_classes(layout: Layout, family: Family) -> Layout:
    """Return the layout of a family with classes, given the terms' layout with one intercept."""
    (count,) = family.predictors
    each = sparse.eye_array(count)
    of_slopes = layout.to_params[:, :-1]
    of_intercept = layout.to_params[:, -1:]
    if not family.thresholds:
        for t in layout.collapsed.values():
            if (levels := len(layout.factors[t].levels)) > MAX_JOINTLY_FUSED:
                raise LimitError(
                    f"{layout.terms[t].name!r} has {levels:,} levels; the limit is "
                    f"{MAX_JOINTLY_FUSED} for a collapsed factor in a multinomial model."
                )
        parts = [sparse.kron(each, of_slopes), sparse.kron(each, of_intercept)]
        to_params = sparse.csr_array(sparse.hstack(parts))
        return replace(layout, to_params=to_params, n_intercepts=count, n_equations=count)

    # The thresholds come last, as in R's polr. Each is minus an intercept, to which the contrasts
    # of a collapsed factor may add.
    blocks = [[of_slopes[1:], None], [-of_slopes[[0] * count], -each]]
    return replace(
        layout,
        names=layout.names[1:],
        firsts=[first - 1 for first in layout.firsts],
        to_params=sparse.csr_array(sparse.block_array(blocks)),
        n_intercepts=count,
    )


def by_predictor(layout: Layout, columns: Floats) -> Floats:
    """Return the change in eta per unit of each coefficient, as coefficients by predictors by rows.

    `columns` holds the column of each of one equation's slopes, as slopes by rows.
    """
    rows = columns.shape[1]
    check_cells(layout.n_intercepts * rows, layout.size)
    x = np.zeros((layout.size, layout.n_intercepts, rows))
    x[layout.intercepts] = np.eye(layout.n_intercepts)[:, :, None]
    for k, equation in enumerate(layout.slopes(x)):
        predictors = slice(k, k + 1) if layout.n_equations > 1 else slice(None)
        equation[:, predictors] = columns[:, None]
    return x


def class_index(family: Family) -> pd.Index:
    """Return the classes as an index, for a table's columns."""
    return pd.Index(list(family.classes), tupleize_cols=False)


def threshold_names(family: Family) -> list[str]:
    """Return a name for each threshold, such as "Low|Medium"."""
    return [f"{low}|{high}" for low, high in pairwise(family.classes) if family.thresholds]


def params_index(layout: Layout, family: Family) -> pd.Index:
    """Return a label for each row of `Layout.to_params`, which with equations is (class, name)."""
    if layout.n_equations == 1:
        return pd.Index([*layout.names, *threshold_names(family)])
    codes = np.divmod(np.arange(layout.to_params.shape[0]), len(layout.names))
    name_codes, names = pd.Index(layout.names).factorize()
    return pd.MultiIndex([class_index(family), names], [codes[0], name_codes[codes[1]]])


def as_params(layout: Layout, family: Family, values: Floats) -> pd.Series | pd.DataFrame:
    """Return a value for each of `params`: a Series, or with equations a column for each class."""
    if layout.n_equations == 1:
        return pd.Series(values, params_index(layout, family))
    return pd.DataFrame(values.reshape(layout.n_equations, -1).T, layout.names, class_index(family))


def by_row(family: Family, values: Floats, index: pd.Index) -> pd.Series | pd.DataFrame:
    """Return a copy of the rows' values: a Series, or a column for each class if they have one."""
    if family.classes:
        return pd.DataFrame(values.T, index, class_index(family), copy=True)
    return pd.Series(values, index, copy=True)
