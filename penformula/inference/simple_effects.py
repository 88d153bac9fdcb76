"""The fused sets of a factor's levels, overall or within each level of another factor.

A factor's *simple effects* are its effects within one level of a factor that it interacts with. A
*panel* is the set of cells at such a level.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import Floats, Indices, ranks_apart_from_rounding, renumbered
from ..fitting.likelihood.pooled import Maximized
from ..fitting.likelihood.significance import contrasts_pvalue
from ..fitting.selection.by_tests import ALPHA
from ..fitting.selection.partitions import Partitions
from ..results.effects import fused_sets, levels_by_set, set_ranks
from ..results.fit import Fit
from .means import By, Levels, Means, adjusted_means


def _fewest_sets(
    full: Maximized, contrasts: Floats, means: Means, ordered: bool, alpha: float
) -> Indices:
    """Return the partition of some means into the fewest sets that Wald's test does not reject."""
    count = len(means.values)
    if count == 1:
        return np.zeros(1, int)
    centring = np.eye(count) - 1 / count
    whitening = np.linalg.pinv(centring @ means.root, rcond=1e-10) @ centring
    information = whitening.T @ whitening
    weights = np.maximum(information.diagonal(), 1e-300)
    target = information @ centring @ means.values
    partitions = Partitions(target[:, None], information, weights, ordered)
    for k in range(1, count):
        labels = partitions.best(k)
        leaders = np.unique(labels, return_index=True)[1][labels]
        differences = (contrasts - contrasts[leaders])[leaders != np.arange(count)]
        if not contrasts_pvalue(full, differences) < alpha:
            return labels
    return np.arange(count)


def _tested_ranks(fit: Fit, levels: Levels, full: Maximized) -> Indices:
    """Return the rank of each cell's fused set within its panel, or -1 for a cell with no mean."""
    means = adjusted_means(full, levels.profiles)
    ordered = levels.term is not None and fit.layout.is_ordered(levels.term)
    alpha = fit.estimate.alpha or ALPHA
    ranks = np.full(len(means.values), -1)
    for panel in levels.panels().values():
        cells = panel[np.isfinite(means.values[panel])]
        if len(cells):
            own = Means(*(part[cells] for part in means))
            labels = _fewest_sets(full, levels.profiles.contrasts[cells], own, ordered, alpha)
            ranks[cells] = set_ranks(labels, own.values)
    return ranks


def cell_ranks(fit: Fit, levels: Levels, full: Maximized | None) -> Indices:
    """Return the rank of each cell's fused set, from 0 for the lowest, or -1 if it has none.

    If the factor interacts with `by=`, tests in the full model `full` find the sets within each
    panel, and without that model there are none. Otherwise the sets are the fit's own.
    """
    ranks = np.full(len(levels.profiles.index), -1)
    if levels.interacts:
        return _tested_ranks(fit, levels, full) if full else ranks
    if levels.term is not None:
        return fused_sets(fit.predictor, levels.term)[levels.profiles.first]
    if levels.n_by:  # the factor is part of a collapsed cross, as in collapse(a:b)
        fitted = ranks_apart_from_rounding(levels.fitted_means(fit))
        for panel in levels.panels().values():
            ranks[panel] = renumbered(fitted[panel])
    return ranks


def partitions_by(fit: Fit, factor: str, by: By) -> dict[Any, list[list[Any]]]:
    """Return the levels in each fused set of a factor, for each level of `by`."""
    levels = Levels.of(fit, factor, by)
    ranks = cell_ranks(fit, levels, fit.full_model() if levels.interacts else None)
    known = {label: cells[ranks[cells] >= 0] for label, cells in levels.panels().items()}
    names = levels.names
    return {label: levels_by_set(names[own].tolist(), ranks[own]) for label, own in known.items()}
