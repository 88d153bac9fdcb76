"""Seeded assignments of a design's rows to folds.

An assignment gives each row a fold number from 0, or UNUSED if the row is not in use.
"""

from typing import Any, Literal

import numpy as np
import pandas as pd

from ...arrays import Indices, Mask
from ...data.factors import determines
from ...data.table import per_row
from ...design.build import Training
from ...design.design import Design
from ...errors import OptionError, check_count

FoldSpec = int | Literal["loo"] | Indices  # a number of folds, "loo", or a label for each row
UNUSED = -1


def check_folds(folds: Any, training: Training) -> FoldSpec:
    """Validate the user's `folds`, and return any labels as codes for the design's rows.

    Labels may be given either for all rows of the data or for only the rows that were kept.
    """
    sample = training.sample
    if isinstance(folds, str):
        if folds != "loo":
            raise OptionError(
                f'folds must be a count, "loo", or a label for each row, not {folds!r}.'
            )
        return "loo"
    if np.ndim(folds) == 0:
        check_count("folds", folds, 2)
        return int(folds)
    if len(folds) == sample.kept.sum() < len(sample.kept):
        labels = per_row(folds, sample.index, "folds")
    else:
        labels = per_row(folds, sample.given, "folds")[sample.kept]
    codes, found = labels.factorize()
    if len(found) < 2 or (codes < 0).any():
        raise OptionError("folds needs a label for every row in use, and at least two labels.")
    clusters = training.design.outcome.clusters
    if clusters is not None and not determines(clusters, codes):
        raise OptionError(
            f"These folds split the rows of one {training.spec.cluster or training.spec.strata}. "
            "Give such rows one label, or pass a number of folds."
        )
    return codes


def _units(design: Design) -> Indices:
    """Return each row in use's resampling unit, numbered from 0. No fold splits a unit."""
    outcome = design.outcome
    if outcome.resampling_units is None:
        return np.arange(outcome.nobs)
    return np.unique(outcome.resampling_units[outcome.rows], return_inverse=True)[1]


def balanced_folds(design: Design, count: int, random: np.random.Generator) -> Indices:
    """Assign the resampling units at random to `count` stratified folds.

    Events or classes are spread evenly over the folds. Within each class, so are the levels of the
    first collapsed factor.
    """
    outcome = design.outcome
    units = _units(design)
    order = random.permutation(units.max() + 1)
    if design.layout.collapsed:
        term = next(iter(design.layout.collapsed.values()))
        first_rows = np.unique(units, return_index=True)[1]
        # Levels are numbered in order of appearance, so that their names cannot affect the folds.
        levels, _ = pd.factorize(design.codes[term][outcome.rows][first_rows[order]])
        order = order[np.argsort(levels, kind="stable")]
    if outcome.family.has_classes:
        kind = outcome.family.fold_kinds(outcome, units)
        order = order[np.argsort(kind[order], kind="stable")]
    folds = np.empty(len(order), np.int32)
    folds[order] = np.arange(len(order)) % count
    labels = np.full(len(outcome.y), UNUSED, np.int32)
    labels[outcome.rows] = folds[units]
    return labels


def make_folds(design: Design, folds: FoldSpec, random: np.random.Generator) -> Indices:
    """Return each row's fold, for a number of folds, for "loo", or for the user's labels."""
    if isinstance(folds, int):
        return balanced_folds(design, folds, random)
    rows = design.outcome.rows
    labels = np.full(len(rows), UNUSED, np.int32)
    if isinstance(folds, str):
        labels[rows] = _units(design)
    else:
        labels[rows] = np.unique(folds[rows], return_inverse=True)[1]
    return labels


def half_sample(design: Design, seed: int, repeat: int) -> Mask:
    """Mark a stratified random half of the rows or clusters, drawn without replacement."""
    return balanced_folds(design, 2, np.random.default_rng([seed, repeat])) == 0
