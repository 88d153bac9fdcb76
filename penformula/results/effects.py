"""A factor's coefficients as users read them: an effect for each level, and the fused sets.

Throughout, `term` is the index of a factor's main effect.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, as_counts
from ..design.layout import Layout
from .predictor import Predictor


def _letter(k: int) -> str:
    """Return the label of the k-th fused set, counting from 0: A to Z, then AA, AB and so on."""
    head = _letter(k // 26 - 1) if k >= 26 else ""
    return head + chr(ord("A") + k % 26)


def level_effects(layout: Layout, term: int, coefficients: Floats) -> Floats:
    """Return the effect of each of a factor's levels. The effects sum to zero.

    If `coefficients` has a column for each of several fits, the result is levels by fits.
    """
    own = coefficients[layout.span(term)]
    if layout.is_collapsed(term):
        return own
    effects = layout.factors[term].coding @ own
    return effects - effects.mean(axis=0) + 0.0  # which turns -0.0 into 0.0


def effects_table(layout: Layout, term: int, coefficients: Floats) -> pd.DataFrame:
    """Return each level's number of people, effect and fused set.

    The `cluster` column labels the fused sets with letters, starting from A at the lowest effect.
    """
    main = layout.factors[term]
    effects = level_effects(layout, term, coefficients)
    ranks = np.unique(effects, return_inverse=True)[1]
    index = pd.Index(list(main.levels), name=main.label, tupleize_cols=False)
    columns = {
        "n": as_counts(main.people),
        "effect": effects,
        "cluster": list(map(_letter, ranks.tolist())),
    }
    return pd.DataFrame(columns, index)


def estimable_effects(predictor: Predictor, term: int) -> pd.DataFrame:
    """Return `effects_table`, with NaN for the effects that separation leaves undetermined.

    The effects are centred over the levels that have an estimate.
    """
    layout = predictor.spec.layout
    table = effects_table(layout, term, predictor.coefficients)
    if predictor.runaway is None:
        return table
    by_level = level_effects(layout, term, np.eye(layout.size))
    kept = ~predictor.lost_levels(term)
    contrasts = by_level - by_level[kept].mean(axis=0)
    contrasts[np.abs(contrasts) < 1e-12] = 0.0
    finite = predictor.is_finite(contrasts)
    return table.assign(effect=np.where(finite, contrasts @ predictor.coefficients, np.nan))


def partition(layout: Layout, term: int, coefficients: Floats) -> list[list[Any]]:
    """Return the levels in each of a factor's fused sets, from the lowest effect to the highest."""
    levels = layout.factors[term].levels
    effects = level_effects(layout, term, coefficients)
    return [[levels[k] for k in np.flatnonzero(effects == value)] for value in np.unique(effects)]
