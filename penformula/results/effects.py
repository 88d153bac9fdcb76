"""A factor's coefficients as users read them: by level, and by cluster."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, as_counts
from ..design.layout import Layout
from .predictor import Predictor


def _letter(k: int) -> str:
    """A to Z, then AA, AB and so on."""
    head = _letter(k // 26 - 1) if k >= 26 else ""
    return head + chr(ord("A") + k % 26)


def level_effects(layout: Layout, term: int, coefficients: Floats) -> Floats:
    """The effects of a factor's levels, which sum to zero; by columns if there are several fits."""
    own = coefficients[layout.span(term)]
    if layout.is_collapsed(term):
        return own
    effects = layout.factors[term].coding @ own
    return effects - effects.mean(axis=0) + 0.0  # which turns -0.0 into 0.0


def effects_table(layout: Layout, term: int, coefficients: Floats) -> pd.DataFrame:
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
    """Return `effects_table`, with the effects summing to zero over the levels that have one."""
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
    levels = layout.factors[term].levels
    effects = level_effects(layout, term, coefficients)
    return [[levels[k] for k in np.flatnonzero(effects == value)] for value in np.unique(effects)]
