"""A factor's coefficients as users read them: an effect for each level, and the fused sets.

Throughout, `term` is the index of a factor's main effect.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Indices, as_counts, tie_labels
from ..design.layout import Layout
from ..design.spec import Spec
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


def by_equation(layout: Layout, term: int, coefficients: Floats) -> Floats:
    """Return the `level_effects` in each equation of the model, on a further first axis."""
    return np.array([level_effects(layout, term, own) for own in layout.slopes(coefficients)])


def set_ranks(labels: Indices, values: Floats) -> Indices:
    """Return the rank of each level's fused set, from 0 for the set with the lowest mean value."""
    means = pd.Series(values).groupby(labels).transform("mean")
    return np.unique(means, return_inverse=True)[1]


def set_letters(ranks: Indices) -> list[str]:
    """Return the letter of each level's fused set, given its rank, or "" for a rank of -1."""
    return [_letter(rank) if rank >= 0 else "" for rank in ranks.tolist()]


def fused_sets(predictor: Predictor, term: int) -> Indices:
    """Return the rank of each level's fused set, from 0 for the set with the lowest effect.

    A fused set has equal effects, unless an interaction keeps the factor unfused. In a
    multinomial model, the ranks follow the effects on the first class.
    """
    effects = by_equation(predictor.spec.layout, term, predictor.coefficients)
    if term in predictor.marginal_sets:
        return set_ranks(predictor.marginal_sets[term], effects[0])
    return tie_labels(effects.T)


def effect_columns(spec: Spec) -> list[str]:
    """Return the names of the columns of effects: "effect", or such as "effect[A]" for a class."""
    if spec.layout.n_equations == 1:
        return ["effect"]
    return [f"effect[{name}]" for name in spec.family.classes]


def effects_table(predictor: Predictor, term: int) -> pd.DataFrame:
    """Return each level's number of people, effect and fused set.

    The `cluster` column labels the fused sets with letters, starting from A at the lowest effect.
    """
    layout = predictor.spec.layout
    main = layout.factors[term]
    index = pd.Index(list(main.levels), name=main.label, tupleize_cols=False)
    columns = {
        "n": as_counts(main.people),
        **dict(
            zip(effect_columns(predictor.spec), by_equation(layout, term, predictor.coefficients))
        ),
        "cluster": set_letters(fused_sets(predictor, term)),
    }
    return pd.DataFrame(columns, index)


def estimable_effects(predictor: Predictor, term: int) -> pd.DataFrame:
    """Return `effects_table`, with NaN for the effects that separation leaves undetermined.

    The effects are centred over the levels that have an estimate.
    """
    layout = predictor.spec.layout
    table = effects_table(predictor, term)
    if predictor.runaway is None:
        return table
    kept = ~predictor.lost_levels(term)
    each = by_equation(layout, term, np.eye(layout.size))
    for name, by_level in zip(effect_columns(predictor.spec), each):
        contrasts = by_level - by_level[kept].mean(axis=0)
        contrasts[np.abs(contrasts) < 1e-12] = 0.0
        finite = predictor.is_finite(contrasts)
        table[name] = np.where(finite, contrasts @ predictor.coefficients, np.nan)
    return table


def levels_by_set(levels: Sequence[Any], ranks: Indices) -> list[list[Any]]:
    """Return the levels in each fused set, in the order of the sets' ranks."""
    return [list(compress(levels, ranks == rank)) for rank in np.unique(ranks)]


def partition(predictor: Predictor, term: int) -> list[list[Any]]:
    """Return the levels in each of a factor's fused sets, from the lowest effect to the highest."""
    return levels_by_set(predictor.spec.layout.factors[term].levels, fused_sets(predictor, term))
