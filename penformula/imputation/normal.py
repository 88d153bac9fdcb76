"""A multivariate normal model of the predictors, and the conditional means of missing values.

Throughout, a matrix has a row for each row of data and a column for each *feature*: a numeric
predictor, or the indicator of a factor's level. NaN marks a missing value.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Frozen, Indices, Mask

_MOST_FOR_EM = 150  # with more features, the model comes from principal components, in one pass
_MOST_COMPONENTS = 20  # the most principal components of such a wide table
_POWER_STEPS = 3  # the steps of the subspace iteration that finds those components
# There are at least this many rows for each component, so that no row can be read from the model.
_ROWS_PER_COMPONENT = 5
_LEAST_RIDGE = 1e-4
_MOST_EM_STEPS = 25
_EM_TOLERANCE = 0.005  # EM stops when no standardized mean or covariance changes by more
_BATCH_CELLS = 500_000  # about the most numbers that are gathered for one batch of rows


def _batches(missing: Mask, rank: int) -> Iterator[tuple[Indices, Indices]]:
    """Yield rows that have the same number of missing values, and the features that each lacks."""
    counts = missing.sum(axis=1)
    for count in np.unique(counts[counts > 0]).tolist():
        every = np.flatnonzero(counts == count)
        size = max(_BATCH_CELLS // (count * max(rank, 1)), 1)
        for start in range(0, len(every), size):
            rows = every[start : start + size]
            yield rows, np.nonzero(missing[rows])[1].reshape(len(rows), count)


@dataclass(frozen=True, eq=False)
class NormalModel(Frozen):
    """A normal distribution whose correlation matrix is L L' off the diagonal, for `loadings` L."""

    mean: Floats
    sd: Floats
    loadings: Floats  # features by components; each row has a length below 1

    def marginal(self, features: Indices | Mask) -> NormalModel:
        """Return the distribution of some of the features."""
        return NormalModel(self.mean[features], self.sd[features], self.loadings[features])

    def _precision(self) -> tuple[Floats, Floats]:
        """Return s and U such that (x - mean) / s has the inverse covariance I - U U'."""
        own = np.sqrt(1 - np.einsum("jk,jk->j", self.loadings, self.loadings))
        b = self.loadings / own[:, None]
        root = np.linalg.cholesky(np.eye(b.shape[1]) + b.T @ b)
        return self.sd * own, b @ np.linalg.inv(root).T

    def expected(self, x: Floats) -> Floats:
        """Return x with each missing value replaced by its mean given the row's other values.

        With z = (x - mean) / s, and U split by the missing and the observed features, that mean is
        z_m = (I - U_m U_m')^-1 U_m U_o' z_o = U_m (I - U_m' U_m)^-1 U_o' z_o. The form with the
        smaller system of equations is used.
        """
        scale, u = self._precision()
        rank = u.shape[1]
        missing = np.isnan(x)
        scores = np.where(missing, 0.0, x - self.mean) @ (u / scale[:, None])
        filled = x.copy(order="F")
        for rows, lacking in _batches(missing, rank):
            own = u[lacking]
            transposed = own.transpose(0, 2, 1)
            given = scores[rows, :, None]
            if lacking.shape[1] <= rank:
                z = np.linalg.solve(np.eye(lacking.shape[1]) - own @ transposed, own @ given)
            else:
                z = own @ np.linalg.solve(np.eye(rank) - transposed @ own, given)
            filled[rows[:, None], lacking] = self.mean[lacking] + scale[lacking] * z[:, :, 0]
        return filled

    def uncertainty(self, patterns: Mask, shares: Floats) -> Floats:
        """Return the weighted sum of the conditional covariances of the missing values.

        Each row of `patterns` marks the features that some rows lack, and has a weight in `shares`.
        """
        scale, u = self._precision()
        size = len(scale)
        precision = np.eye(size) - u @ u.T
        total = np.zeros(size * size)
        for rows, lacking in _batches(patterns, size):
            places = lacking[:, :, None] * size + lacking[:, None, :]
            covariances = np.linalg.inv(precision.take(places)) * shares[rows, None, None]
            total += np.bincount(places.ravel(), covariances.ravel(), size * size)
        return total.reshape(size, size) * scale * scale[:, None]


def _from_moments(mean: Floats, covariance: Floats, rank: int, ridge: float) -> NormalModel:
    """Return the model with the leading components of these correlations, times 1 - `ridge`."""
    sd = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / sd / sd[:, None])
    kept = slice(len(sd) - rank, None)
    return NormalModel(mean, sd, vectors[:, kept] * np.sqrt((1 - ridge) * values[kept].clip(0)))


def _by_em(z: Floats, shares: Floats, rank: int, ridge: float) -> NormalModel:
    """Return the model of standardized features, by the EM algorithm with a ridge in each step."""
    missing = np.isnan(z)
    packed = np.ascontiguousarray(np.packbits(missing, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, pattern = np.unique(keys, return_index=True, return_inverse=True)
    pattern_shares = np.bincount(pattern, shares).astype(float)
    size = z.shape[1]
    model = NormalModel(np.zeros(size), np.ones(size), np.zeros((size, 0)))
    before = np.eye(size + 1, size)
    for _ in range(_MOST_EM_STEPS):
        filled = model.expected(z)
        mean = shares @ filled
        filled -= mean
        filled *= np.sqrt(shares)[:, None]
        covariance = filled.T @ filled + model.uncertainty(missing[firsts], pattern_shares)
        model = _from_moments(mean, covariance, rank, ridge)
        after = np.vstack([covariance, mean])
        if not missing.any() or np.abs(after - before).max() < _EM_TOLERANCE:
            break
        before = after
    return model


def _by_components(z: Floats, shares: Floats, rank: int, ridge: float) -> NormalModel:
    """Return the model of standardized features, from their leading principal components.

    Missing values count as 0, which weakens a feature's loadings by the share that is missing. The
    loadings are divided by the observed share to undo that.
    """
    observed = shares @ ~np.isnan(z)
    z = np.nan_to_num(z, copy=False)
    z *= np.sqrt(shares)[:, None]
    loadings = np.random.default_rng(0).normal(size=(z.shape[1], rank))
    for _ in range(_POWER_STEPS):
        loadings = z.T @ np.linalg.qr(z @ loadings).Q
    loadings /= observed[:, None]
    loadings /= np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), 1.0)
    return NormalModel(
        np.zeros(len(observed)), np.ones(len(observed)), loadings * (1 - ridge) ** 0.5
    )


def fit_normal(x: Floats, weights: Floats, people: float, linked: Mask) -> NormalModel:
    """Return the normal model of the features x, from rows with positive `weights`.

    `people` is the sample size n. The correlations of p features are shrunk by the factor
    n / (n + p). Only the features marked in `linked`, which must vary, get any correlations.
    """
    shares = weights / weights.sum()
    missing = np.isnan(x)
    observed = np.maximum(shares @ ~missing, 1e-300)
    mean = shares @ np.where(missing, 0.0, x) / observed
    z = x - mean if linked.all() else x[:, linked] - mean[linked]
    sd = np.ones(len(mean))
    sd[linked] = np.sqrt(shares @ np.nan_to_num(z * z, copy=False) / observed[linked])
    z /= sd[linked]
    size = z.shape[1]
    rank = int(min(size, people // _ROWS_PER_COMPONENT))
    if size < 2 or not rank:
        return NormalModel(mean, sd, np.zeros((len(mean), 0)))
    ridge = max(size / (size + people), _LEAST_RIDGE)
    if size <= _MOST_FOR_EM:
        standard = _by_em(z, shares, rank, ridge)
    else:
        standard = _by_components(z, shares, min(rank, len(z), _MOST_COMPONENTS), ridge)
    mean[linked] += sd[linked] * standard.mean
    sd[linked] *= standard.sd
    loadings = np.zeros((len(mean), standard.loadings.shape[1]))
    loadings[linked] = standard.loadings
    return NormalModel(mean, sd, loadings)
