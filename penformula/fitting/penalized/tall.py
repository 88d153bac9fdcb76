"""The rules for when a table is tall enough for each of the shortcuts that many rows allow."""

import numpy as np
from scipy import sparse

from ...arrays import Floats, Indices
from ...design.cross_products import CrossProducts, cross_products
from ...design.design import Design
from ...penalties.options import PenaltyOptions
from ..problem import Problem

FEW_COLUMNS = 50  # with no more columns than this, no fit on a path is slow
_MANY_ROWS = 1_000

# Cross products replace the rows only within these limits.
_FEWEST_CELLS = 30_000  # in a smaller design, a pass over the rows takes almost no time
_ROWS_PER_COLUMN = 2
_COLUMNS_PER_PATH = 250  # the cross products of this many columns cost about as much as one path
_FEWEST_LAMS = 10  # on a shorter path, the few passes over the rows cost less
_MOST_FOLDS = 100
_MOST_SUMS = 50_000_000  # the most cross products over all folds, which take 400 MB

# Folds share their passes only if the passes cost more than the Python that joins them, and if the
# folds' fits are so alike that one Hessian suits them all.
_FEWEST_CELLS_IN_LOCKSTEP = 1_500_000
_LOSS_IN_COLUMNS = 6  # a row's loss takes as long as so many of its columns
_MOST_COLUMNS_IN_LOCKSTEP = 300
_ROWS_PER_COLUMN_IN_LOCKSTEP = 50


def is_narrow(problem: Problem) -> bool:
    """Return whether the problem has few columns and many rows."""
    return problem.parameters <= FEW_COLUMNS and problem.design.outcome.nobs >= _MANY_ROWS


def _can_be_summed(design: Design, n_folds: int) -> bool:
    """Return whether cross products would pay for the paths of all rows and of so many folds."""
    if sparse.issparse(design.x) or design.layout.collapsed or n_folds > _MOST_FOLDS:
        return False
    if not design.has_constant:  # no intercept absorbs the means, which then cost digits
        return False
    rows = design.outcome.nobs
    columns = design.layout.n_dense
    paths = n_folds + 1
    return (
        rows * columns >= _FEWEST_CELLS
        and columns <= min(rows / _ROWS_PER_COLUMN, paths * _COLUMNS_PER_PATH)
        and paths * columns**2 <= _MOST_SUMS
    )


def _accurate_products(design: Design, labels: Indices) -> list[CrossProducts] | None:
    with np.errstate(over="ignore", invalid="ignore"):  # `keeps_digits` notices an overflow
        products = cross_products(design, labels)
    return products if products[-1].keeps_digits() else None


def products_by_fold(design: Design, labels: Indices) -> list[CrossProducts] | None:
    """Return a linear model's `cross_products`, or None if its folds are to read the rows."""
    if design.outcome.family.least_squares and _can_be_summed(design, labels.max() + 1):
        return _accurate_products(design, labels)
    return None


def products_of_all_rows(design: Design, lams: Floats | None = None) -> CrossProducts | None:
    """Return a linear model's cross products, or None if a single path is to read the rows.

    The path is at `lams`, or else on the default grid.
    """
    if lams is not None and len(lams) < _FEWEST_LAMS:
        return None
    if not (design.outcome.family.least_squares and _can_be_summed(design, 0)):
        return None
    products = _accurate_products(design, np.where(design.outcome.rows, 0, -1))
    return products[-1] if products else None


def lockstep_pays(design: Design, options: PenaltyOptions, n_folds: int) -> bool:
    """Return whether a GLM's folds are to share their passes over the rows."""
    outcome = design.outcome
    columns = design.layout.n_dense
    return (
        outcome.nobs * (columns + _LOSS_IN_COLUMNS) >= _FEWEST_CELLS_IN_LOCKSTEP
        and columns <= min(outcome.nobs / _ROWS_PER_COLUMN_IN_LOCKSTEP, _MOST_COLUMNS_IN_LOCKSTEP)
        and options.name == "lasso"
        and not options.adaptive
        and outcome.loss.diagonal
        and not outcome.family.least_squares
        and _can_be_summed(design, n_folds)
    )
