"""How far the choice of cross-validation depends on the luck of the folds.

A *candidate* is one lam of one setting. The candidates of all settings are numbered in a row.
Another seed is imitated by adding normal noise to the candidates' scores, and choosing again. The
section "Repeated cross-validation" of docs/methods.md gives the reasoning.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Indices, Mask
from ...penalties.options import Setting
from .crossval import Folds
from .search import Search

# From one deal of K folds to the next, the difference between two candidates' scores has a standard
# deviation of about c / sqrt(K) times its standard error over the folds. These values of c are from
# repeated deals of real tables. A table is tall if it has _TALL rows for each column.
_LUCK_IF_WIDE = 2.0
_LUCK_IF_TALL = 1.3
_TALL = 10
_DRAWS = 400  # the number of other seeds that are imitated
_SAME_RIDGE = 1.5  # two ridge fits count as the same model if their lams are within this factor


class Scores(NamedTuple):
    """The results of all repeats of a cross-validation. The last axis of each is the candidates."""

    mean: Floats  # the held-out deviance, averaged over the repeats; infinite if it overflows
    error: Floats  # the standard error over the folds of one repeat, as a root mean square
    deviations: Floats  # `Curve.deviations` for each repeat, or 0 where not `known`
    known: Mask  # for each repeat, the candidates that it has scored
    luck: float  # the factor from `luck_of`


def luck_of(folds: Folds) -> float:
    """Return the ratio of the standard deviation between repeats to the error over the folds."""
    is_tall = folds.design.outcome.nobs >= _TALL * (folds.design.layout.n_slopes + 1)
    return (_LUCK_IF_TALL if is_tall else _LUCK_IF_WIDE) / math.sqrt(folds.n_folds)


def contenders(scores: Scores, margin: float) -> Mask:
    """Mark the candidates that are within `margin` standard deviations of luck of the best."""
    best = int(np.argmin(scores.mean))
    paired = scores.known & scores.known[:, [best]]
    differences = scores.deviations - scores.deviations[..., [best]]
    squared_errors = (differences**2).sum(axis=1) * paired
    sd = scores.luck * np.sqrt(squared_errors.sum(axis=0)) / paired.sum(axis=0)
    # One wild prediction gives a score so large an error that it would always seem within reach.
    reach = np.minimum(margin * sd, abs(scores.mean[best]))
    marked = np.isfinite(scores.mean) & (scores.mean <= scores.mean[best] + reach)
    marked[best] = True  # even if every score has overflowed
    return marked


class _Selection(NamedTuple):
    """What one candidate's fit to all rows consists of."""

    parts: frozenset[int]  # the places of the non-zero penalized columns, and of fused sets
    size: int  # the number of selected blocks
    ridge_lam: float | None  # None unless the fit is ridge, which always has every column

    def overlap(self, other: _Selection) -> float:
        """Return the share of either model's parts that both have, which is Jaccard's index."""
        if self.ridge_lam is not None and other.ridge_lam is not None:
            low, high = sorted([self.ridge_lam, other.ridge_lam])
            return float(high <= _SAME_RIDGE * low)
        either = self.parts | other.parts
        return len(self.parts & other.parts) / len(either) if either else 1.0


def _model_at(search: Search, setting: Setting, k: int) -> _Selection:
    """Return the model at lam k of a search. A fused set is represented by its first level."""
    path_solver = search.path_solver
    layout = path_solver.problem.design.layout
    theta = search.theta(k)
    coefficients = path_solver.problem.vector(theta)
    parts = set(np.flatnonzero(layout.sizes(coefficients)[: layout.n_dense]).tolist())
    parts.difference_update(layout.free_columns.tolist())
    for t in layout.collapsed.values():
        first_levels = np.unique(layout.fused_labels(t, coefficients), return_index=True)[1]
        parts.update(layout.places(t)[first_levels[first_levels > 0]].tolist())
    ridge_lam = float(search.table["lam"][k]) if setting.is_ridge else None
    return _Selection(frozenset(parts), len(path_solver.active(theta)), ridge_lam)


class Doubt(NamedTuple):
    """How the model that another seed would choose compares with the chosen model."""

    overlap: float  # the expected overlap of the two models
    fewest: int  # nine seeds in ten would select from `fewest` to `most` blocks
    most: int


class OtherSeeds:
    """The choices that other seeds would make among the candidates of some searches.

    `one_error` says that the choice is by the one-standard-error rule.
    """

    def __init__(self, searches: dict[Setting, Search], one_error: bool) -> None:
        self._searches = searches
        self._one_error = one_error
        self._models: dict[tuple[Setting, int], _Selection] = {}

    def _model(self, setting: Setting, k: int) -> _Selection:
        if (setting, k) not in self._models:
            self._models[setting, k] = _model_at(self._searches[setting], setting, k)
        return self._models[setting, k]

    def _choose(self, curves: Floats, errors: Floats, paths: Indices) -> Indices:
        """Return the candidate that each row of `curves` chooses.

        `errors` has the standard error of each score, and `paths` numbers each candidate's setting.
        """
        best = np.argmin(curves, axis=1)[:, None]
        if not self._one_error:
            return best[:, 0]
        bar = np.take_along_axis(curves + errors, best, axis=1)
        return np.argmax((curves <= bar) & (paths == paths[best]), axis=1)

    def doubt(self, scores: Scores, among: Mask) -> Doubt:
        """Return the doubt about the choice `among` these candidates."""
        repeats, folds, _ = scores.deviations.shape
        deviations = scores.deviations[..., among].reshape(repeats * folds, -1)
        random = np.random.default_rng(0)
        # These scores and another seed's both have luck in them, which doubles the variance.
        noise = np.sqrt(2) * random.normal(size=(_DRAWS, repeats * folds + 1))
        noise[0] = 0  # so that the first draw makes the actual choice
        curves = scores.mean[among] + noise[:, 1:] @ deviations * scores.luck / repeats
        errors = scores.error[among] * np.exp(noise[:, :1] / np.sqrt(2 * repeats * (folds - 1)))

        candidates = [(s, k) for s, search in self._searches.items() for k in range(len(search))]
        lengths = [len(search) for search in self._searches.values()]
        paths = np.repeat(np.arange(len(lengths)), lengths)
        choices = np.flatnonzero(among)[self._choose(curves, errors, paths[among])]
        distinct, counts = np.unique(choices, return_counts=True)
        chosen = self._model(*candidates[choices[0]])
        models = [self._model(*candidates[choice]) for choice in distinct]
        overlap = np.average([chosen.overlap(model) for model in models], weights=counts)
        sizes = np.repeat([model.size for model in models], counts)
        fewest, most = np.quantile(sizes, [0.05, 0.95], method="nearest")
        return Doubt(float(overlap), min(int(fewest), chosen.size), max(int(most), chosen.size))
