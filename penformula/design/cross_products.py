"""The cross products of a tall design's columns, which stand in for its rows.

A row's *values* are a 1, then its columns, and last a *remainder*, which is its offset, less its
response under least squares. An origin is subtracted from all but the 1, so that large means cost
no digits. A fit's *multipliers* are its constant, its slopes and a 1. Their product with a row's
values is the row's linear predictor, or under least squares its residual.

With F the weighted sums of the products of the values, a fit with multipliers m thus has the
residual sum of squares m' F m.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs

from ..arrays import Floats, Frozen, Indices, read_only
from ..solver.losses.data import QUADRATIC_FORM, Loss
from .design import Coefficients, Design

_BATCH_CELLS = 130_000  # the values in a batch, so that a batch fits the CPU's cache
_FEWEST_BATCH_ROWS = 1_000  # a matrix product needs about this many rows to reach its full speed
_SAMPLED = 31  # the origin is the median of this many rows
_MIXED_AT_ONCE = 10_000  # the elements of each fold's sums that are added up at a time
_ROUNDING = 1e-12  # a variance below this share of the mean square is rounding error
_JITTER = 1e-12  # the relative increase of the diagonal, in case columns are aliased
# The residual sum of squares must exceed this share of the sum of the squares of its terms. It then
# keeps about nine of its sixteen digits.
_LEAST_RESIDUAL = 1e-7


class Batch(NamedTuple):
    """Some rows of one fold."""

    fold: int
    rows: Indices
    values: Floats  # values by rows


@dataclass(frozen=True, eq=False)
class CrossProducts(Frozen):
    """The weighted sums of the products of some rows' values."""

    origin: Floats  # what was subtracted from each column, and from the remainder
    sums: Floats  # F, a symmetric matrix with a row for each value

    @property
    def total(self) -> float:
        """The sum of the weights, W."""
        return float(self.sums[0, 0])

    @cached_property
    def loss(self) -> Loss:
        """The Loss m' F m / (2 W) of the multipliers m, which it takes as its linear predictor."""
        zeros = read_only(np.zeros(len(self.sums)))
        return Loss(
            QUADRATIC_FORM,
            y=zeros,
            weights=read_only(np.ones(len(zeros))),
            offset=zeros,
            total=self.total,
            quadratic=True,
            separable=False,
            form=self.sums,
        )

    def moments(self) -> tuple[Floats, Floats]:
        """Return each column's weighted mean and variance, which is exactly 0 for a constant."""
        first = self.sums[0, 1:-1] / self.total
        second = self.sums.diagonal()[1:-1] / self.total
        variance = second - first**2
        return self.origin[:-1] + first, np.where(variance > _ROUNDING * second, variance, 0.0)

    def covariance(self, columns: Indices) -> Floats:
        """Return the covariance matrix of these columns, or of the columns in each row of them."""
        first = self.sums[0, 1 + columns] / self.total
        second = self.sums[1 + columns[..., :, None], 1 + columns[..., None, :]] / self.total
        return second - first[..., :, None] * first[..., None, :]

    def multipliers(self, coefficients: Coefficients) -> Floats:
        """Return the multipliers of each coefficient vector, as vectors by values."""
        vectors = coefficients.dense(len(self.origin))
        slopes = vectors[:-1]
        constant = vectors[-1] + self.origin[:-1] @ slopes + self.origin[-1]
        return np.vstack([constant, slopes, np.ones(len(constant))]).T

    def keeps_digits(self) -> bool:
        """Return whether these sums give the least squares loss accurately at every fit.

        They do not if the columns explain the response almost exactly, or only by coefficients that
        almost cancel.
        """
        squares = self.sums.diagonal()
        if not np.isfinite(squares).all():
            return False
        jittered = self.sums.copy()
        np.fill_diagonal(jittered, np.where(squares > 0, (1 + _JITTER) * squares, 1.0))
        root, failed = dpotrf(jittered.T, clean=False, overwrite_a=True)
        if failed:
            return False
        residual = root[-1, -1] ** 2
        last = np.zeros(len(squares))
        last[-1] = root[-1, -1]
        multipliers = dtrtrs(root, last)[0]  # those of the unpenalized fit
        return bool(residual > _LEAST_RESIDUAL * (multipliers**2 @ squares))


def _remainder(design: Design) -> Floats:
    outcome = design.outcome
    return outcome.offset - outcome.y if outcome.family.least_squares else outcome.offset


def origin_of(design: Design) -> Floats:
    """Return a typical value of each column, and of the remainder.

    Each is a value that some row has. A column that is nearly constant therefore has sums that are
    mostly of zeros, and an outlier cannot move an origin.
    """
    used = np.flatnonzero(design.outcome.rows)
    sample = used[np.linspace(0, len(used) - 1, _SAMPLED).astype(int)]
    return np.median(np.column_stack([design.x[sample], _remainder(design)[sample]]), axis=0)


def batches_of(design: Design, labels: Indices, origin: Floats) -> Iterator[Batch]:
    """Yield the rows of a dense design in batches. `labels` gives each row's fold, if it has one.

    All folds take their rows from one stretch of the table before any goes on to the next, so that
    the table is read from memory only once.
    """
    n_folds = int(labels.max()) + 1
    remainder = _remainder(design)
    stretch = n_folds * max(_BATCH_CELLS // len(origin), _FEWEST_BATCH_ROWS)
    for start in range(0, len(labels), stretch):
        for fold in range(n_folds):
            rows = start + np.flatnonzero(labels[start : start + stretch] == fold)
            if not len(rows):
                continue
            values = np.empty((1 + len(origin), len(rows)))
            values[0] = 1.0
            design.x.T.take(rows, axis=1, out=values[1:-1], mode="clip")  # "raise" would buffer
            values[-1] = remainder[rows]
            values[1:] -= origin[:, None]
            yield Batch(fold, rows, values)


def sums_by_fold(batches: Iterable[Batch], weights: Floats, n_folds: int, size: int) -> Floats:
    """Return the sums F without each fold in turn, and last over all rows, as one array.

    `size` is the number of values. The folds' sums are added up, since subtracting one from the
    total would lose digits if that fold held an outlier.
    """
    sums = np.zeros((n_folds + 1, size, size))
    roots = np.sqrt(weights)
    for fold, rows, values in batches:
        weighted = values * roots[rows]
        sums[fold] += weighted @ weighted.T
    is_added = 1 - np.eye(n_folds + 1, n_folds)
    flat = sums.reshape(len(sums), -1)
    for start in range(0, size * size, _MIXED_AT_ONCE):
        part = flat[:, start : start + _MIXED_AT_ONCE]
        part[:] = is_added @ part[:-1]
    return sums


def cross_products(design: Design, labels: Indices) -> list[CrossProducts]:
    """Return the cross products of the rows without each fold in turn, and last of all rows."""
    origin = origin_of(design)
    batches = batches_of(design, labels, origin)
    sums = sums_by_fold(batches, design.outcome.weights, labels.max() + 1, len(origin) + 1)
    return [CrossProducts(origin, own) for own in sums]
