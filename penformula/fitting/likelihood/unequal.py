"""Unequal variances in a linear model: which rows get a variance of their own, and its estimate.

A *cell* is a level of one factor, or a combination of the levels of several. A *variance group* is
a set of rows with one variance: a cell, or several cells that are too small to stand alone. Arrays
with a value for each row cover only the rows in use.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from ...arrays import Floats, Indices, renumbered, triangular_root
from ...design.design import Coefficients, Design
from .components import VarianceComponents, stacked

# Cells are near balance if their mean size is at most this multiple of their harmonic mean size.
_NEAR_BALANCE = 1.1
_LOOKS_UNEQUAL = 0.2  # the level of the Brown-Forsythe test, which several tests share
# Welch's test of k variances keeps its level if each has this times sqrt(k) df. The factor is from
# simulation: see docs/study-collapsing.md.
_DF_PER_ROOT = 1.5
_IN_LARGE_CELLS = 0.75  # factors are crossed only if this share of rows is in cells of enough df
_NO_VARIANCE = 1e-20  # a group's variance counts as zero below this share of the pooled variance


def brown_forsythe(residuals: Floats, groups: Indices) -> tuple[float, float]:
    """Return the F statistic and p-value of the test that the groups have the same variance.

    Only groups with more than two rows take part. Without two such groups, both results are NaN.
    """
    kept = np.bincount(groups)[groups] > 2
    groups = renumbered(groups[kept])
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        return np.nan, np.nan
    residuals = residuals[kept]
    medians = pd.Series(residuals).groupby(groups).median().to_numpy()
    distances = np.abs(residuals - medians[groups])
    means = np.bincount(groups, distances) / sizes
    df = len(sizes) - 1
    df_within = len(groups) - len(sizes)
    between = sizes @ (means - distances.mean()) ** 2 / df
    within = np.sum((distances - means[groups]) ** 2) / df_within
    # If each group's distances are constant, the statistic is a ratio of rounding errors.
    f = between / max(within, _NO_VARIANCE * np.mean(distances**2), 1e-300)
    return float(f), float(fdtrc(df, df_within, f))


def _fewest_df(cells: Indices) -> int:
    """Return the df that each variance needs, for Welch's test of these cells to be reliable."""
    return round(_DF_PER_ROOT * np.sqrt(cells.max() + 1))


def _variance_groups(cells: Indices, fewest: int) -> Indices:
    """Return each row's variance group. A cell with at least `fewest` df is a group by itself.

    Smaller cells share a variance with the cells nearest in size, because it is a link between size
    and variance that upsets the F test. Cells of the same size always share.
    """
    sizes = np.bincount(cells)
    groups = np.arange(len(sizes))
    label = len(sizes)
    df = 0
    for size in np.unique(sizes[sizes <= fewest])[::-1]:
        left = np.sum(sizes[sizes <= size] - 1)
        if df >= fewest and left >= fewest:
            label += 1
            df = 0
        groups[sizes == size] = label
        df += (size - 1) * np.sum(sizes == size)
    return renumbered(groups[cells])


class _Grouping(NamedTuple):
    """The cells of some factors, with the evidence that they need variances of their own."""

    factors: tuple[int, ...]  # the factors' terms
    cells: Indices  # each row's cell
    is_balanced: bool
    pvalue: float  # of the Brown-Forsythe test; NaN if the cells have too few rows to tell

    @classmethod
    def of(cls, factors: tuple[int, ...], cells: Indices, residuals: Floats) -> _Grouping:
        sizes = np.bincount(cells)
        groups = _variance_groups(cells, _fewest_df(cells))
        is_balanced = not groups.any() or sizes.mean() * np.mean(1 / sizes) <= _NEAR_BALANCE
        return cls(factors, cells, is_balanced, brown_forsythe(residuals, groups)[1])


def _groupings(design: Design, residuals: Floats) -> tuple[list[_Grouping], _Grouping | None]:
    """Return the grouping by each factor alone, and the grouping that the variances would follow.

    The latter starts from the factor that most endangers the F test. It is crossed with each other
    factor in turn, if the cells stay large enough. Without any factor, it is None.
    """
    codes = {t: renumbered(own[design.outcome.rows]) for t, own in design.codes.items()}
    singles = [_Grouping.of((t,), own, residuals) for t, own in codes.items() if own.any()]
    if not singles:
        return [], None
    first, *others = sorted(
        singles, key=lambda own: (own.is_balanced, np.nan_to_num(own.pvalue, nan=2.0))
    )
    factors = first.factors
    cells = first.cells
    for other in others:
        crossed = renumbered(cells * (other.cells.max() + 1) + other.cells)
        in_large_cell = np.bincount(crossed)[crossed] > _fewest_df(crossed)
        if crossed.max() > cells.max() and in_large_cell.mean() >= _IN_LARGE_CELLS:
            factors += other.factors
            cells = crossed
    if factors == first.factors:
        return singles, first
    chosen = _Grouping.of(tuple(sorted(factors)), cells, residuals)
    return [*singles, chosen], chosen


def _group_root(design: Design, rows: Indices) -> Floats:
    """Return a matrix R of few rows, such that R' R is X' W X on these rows of the design.

    X has a column for each coefficient, and W holds the rows' shares of the total weight.
    """
    x = design.matrix(np.arange(design.layout.size), rows)
    share = design.outcome.share[rows]
    varies = np.ptp(x, axis=1) > 0
    mean = np.where(varies, x @ share / share.sum(), x[:, 0])
    deviations = (x[varies] - mean[varies, None]) * np.sqrt(share)
    root = np.zeros((1 + min(deviations.shape), len(x)))
    root[0] = mean * np.sqrt(share.sum())
    root[1:, varies] = triangular_root(deviations.T)
    return root


def variances_by_cell(
    design: Design,
    basis: Coefficients,
    residuals: Floats,
    factors: tuple[int, ...],
    cells: Indices,
    fewest: int = 1,
) -> VarianceComponents:
    """Return the covariance of a least-squares fit, with a variance for each cell of the factors.

    `residuals` are multiplied by the roots of the weights. A group's variance is its sum of squared
    residuals over its df, which are its rows less their leverages. `fewest` is the df that a
    variance needs, and a group with fewer gets at least the pooled variance.
    """
    groups = _variance_groups(cells, fewest)
    sizes = np.bincount(groups)
    order = np.flatnonzero(design.outcome.rows)[np.argsort(groups, kind="stable")]
    by_group = np.split(order, np.cumsum(sizes)[:-1])
    x, starts = stacked([_group_root(design, rows) for rows in by_group])
    z = x[:, basis.rows] @ basis.values
    df = sizes - np.add.reduceat((z**2).sum(axis=1), starts)

    squares = np.bincount(groups, residuals**2)
    pooled = squares.sum() / df.sum()
    has_df = df > 0.5
    own = np.divide(squares, df, out=np.zeros(len(df)), where=has_df)
    varies = own > _NO_VARIANCE * pooled
    variances = np.where(varies, own, own[varies].min(initial=pooled))
    variances = np.where(df < fewest - 0.5, np.maximum(variances, pooled), variances)
    return VarianceComponents(
        basis=basis,
        to_coordinates=z.T @ x,
        variances=variances,
        uncertainty=np.diag(2 * variances**2 / np.where(has_df, df, df.sum())),
        roots=z / np.sqrt(design.outcome.total),
        starts=starts,
        of_strata=False,
        factors=factors,
        borrows=bool(groups.max() < cells.max() or (variances != own).any()),
        reveals_rows=bool((sizes <= 1 + np.diff(starts, append=len(x))).any()),
    )


def unequal_variances(
    design: Design, basis: Coefficients, residuals: Floats
) -> VarianceComponents | None:
    """Return the covariance with unequal variances, or None if the classical F test will do.

    It will if the factors are near balance and the variances look equal, or if the cells have too
    few rows to tell. `residuals` are multiplied by the roots of the weights.
    """
    groupings, chosen = _groupings(design, residuals)
    if chosen is None:
        return None
    if design.outcome.equal_variances is False:  # the user asked for Welch's test
        return variances_by_cell(design, basis, residuals, chosen.factors, chosen.cells)
    level = _LOOKS_UNEQUAL / len(groupings)
    if all(own.is_balanced and not own.pvalue < level for own in groupings):
        return None
    fewest = _fewest_df(chosen.cells)
    return variances_by_cell(design, basis, residuals, chosen.factors, chosen.cells, fewest)
