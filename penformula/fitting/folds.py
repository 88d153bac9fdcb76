"""Seeded splits of a design's rows. A split has a fold for each row in use, else UNUSED."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from ..arrays import Indices, Mask
from ..errors import OptionError, check_count
from ..formula.design import Design
from ..formula.rows import Sample
from ..formula.table import per_row

FoldSpec = int | Literal["loo"] | Indices  # a count, or a label for each row of the design
UNUSED = -1


def check_folds(folds: Any, sample: Sample) -> FoldSpec:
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
    return codes


def balanced_folds(design: Design, count: int, random: np.random.Generator) -> Indices:
    """Deal out events or classes evenly, and within them the first collapsed factor's levels."""
    outcome = design.outcome
    rows = random.permutation(np.flatnonzero(outcome.rows))
    if design.layout.collapsed:
        term = next(iter(design.layout.collapsed.values()))
        # Levels are numbered as they come up, so that their names cannot matter.
        levels, _ = pd.factorize(design.codes[term][rows])
        rows = rows[np.argsort(levels, kind="stable")]
    if outcome.family.response != "number":
        rows = rows[np.argsort(outcome.y[rows], kind="stable")]
    labels = np.full(len(outcome.y), UNUSED, np.int32)
    labels[rows] = np.arange(len(rows)) % count
    return labels


def make_folds(design: Design, folds: FoldSpec, random: np.random.Generator) -> Indices:
    if isinstance(folds, int):
        return balanced_folds(design, folds, random)
    rows = design.outcome.rows
    given = np.arange(len(rows)) if isinstance(folds, str) else folds
    labels = np.full(len(rows), UNUSED, np.int32)
    labels[rows] = np.unique(given[rows], return_inverse=True)[1]
    return labels


def half_sample(design: Design, seed: int, repeat: int) -> Mask:
    """Marks a balanced half of the rows, drawn without replacement."""
    return balanced_folds(design, 2, np.random.default_rng([seed, repeat])) == 0
