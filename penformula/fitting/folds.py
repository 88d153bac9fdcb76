"""Seeded splits of a Design's rows."""

from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import OptionError, check_count
from ..formula.design import Design
from ..formula.rows import Sample
from ..formula.table import per_row

FoldSpec = int | str | Array  # a count, "loo", or a number for each row of the Design


def generator(seed: Any) -> np.random.Generator:
    check_count("seed", seed, 0)
    return np.random.default_rng(seed)


def check_folds(folds: Any, sample: Sample) -> FoldSpec:
    if isinstance(folds, str):
        if folds != "loo":
            raise OptionError(
                f'folds must be a count, "loo", or a label for each row, not {folds!r}.'
            )
        return folds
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


def balanced_folds(design: Design, count: int, random: np.random.Generator) -> Array:
    """A fold for each row in use, and -1 for the rest.

    Events or classes are dealt out evenly, and within them the first collapsed factor's levels.
    """
    outcome, layout = design.outcome, design.layout
    rows = random.permutation(np.flatnonzero(outcome.rows))
    for term in list(layout.collapsed.values())[:1]:
        # Levels are numbered as they come up, so that their names cannot matter.
        rows = rows[
            np.argsort(pd.factorize(layout.factors[term].factor.codes[rows])[0], kind="stable")
        ]
    if outcome.family in ("binomial", "cox"):
        rows = rows[np.argsort(outcome.y[rows], kind="stable")]
    labels = np.full(len(outcome.y), -1, np.int32)
    labels[rows] = np.arange(len(rows)) % count
    return labels


def make_folds(design: Design, folds: FoldSpec, random: np.random.Generator) -> Array:
    if isinstance(folds, int):
        return balanced_folds(design, folds, random)
    rows = design.outcome.rows
    labels = np.full(len(rows), -1, np.int32)
    given = np.arange(len(rows)) if isinstance(folds, str) else folds
    labels[rows] = np.unique(given[rows], return_inverse=True)[1]
    return labels


def half_sample(design: Design, seed: int, repeat: int) -> Array:
    """Marks a balanced half of the rows, drawn without replacement."""
    return balanced_folds(design, 2, np.random.default_rng([seed, repeat])) == 0
