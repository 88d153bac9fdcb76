"""A fit's coefficients as users read them: by level, by cluster, and with classical errors."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from ..arrays import Array
from ..fitting.likelihood import has_constant
from ..formula.design import Design, Layout


def _letter(k: int) -> str:
    return (_letter(k // 26 - 1) if k >= 26 else "") + chr(ord("A") + k % 26)


def level_effects(layout: Layout, term: int, coefficients: Array) -> Array:
    """The effects of a factor's levels, which sum to zero; by columns if there are several fits."""
    own = coefficients[layout.span(term)]
    if term in layout.collapsed.values():
        return own
    effects = layout.factors[term].coding @ own
    return effects - effects.mean(axis=0) + 0.0


def effects_table(layout: Layout, term: int, coefficients: Array) -> pd.DataFrame:
    main, effects = layout.factors[term], level_effects(layout, term, coefficients)
    clusters = map(_letter, np.unique(effects, return_inverse=True)[1].tolist())
    index = pd.Index(list(main.factor.levels), name=main.label, tupleize_cols=False)
    table = {"n": np.bincount(main.factor.codes), "effect": effects, "cluster": list(clusters)}
    return pd.DataFrame(table, index)


def partition(layout: Layout, term: int, coefficients: Array) -> list[list[Any]]:
    levels, effects = layout.factors[term].factor.levels, level_effects(layout, term, coefficients)
    return [[levels[k] for k in np.flatnonzero(effects == value)] for value in np.unique(effects)]


def residual_df(design: Design, df: float) -> float:
    return design.outcome.nobs - df - has_constant(design)


def wald_table(
    design: Design, df: float, values: Array, roots: Array, alpha: float = 0.05
) -> pd.DataFrame:
    """Classical inference as statsmodels has it: t for gaussian, else z. Aliased rows get NaN."""
    error = np.linalg.norm(roots, axis=1)
    error[error == 0] = np.nan
    statistic, left = values / error, residual_df(design, df)
    if design.outcome.family == "gaussian":
        name, tail, reach = "t", stdtr(left, -np.abs(statistic)), stdtrit(left, 1 - alpha / 2)
    else:
        name, tail, reach = "z", ndtr(-np.abs(statistic)), ndtri(1 - alpha / 2)
    bounds = {"lower": values - reach * error, "upper": values + reach * error}
    return pd.DataFrame({"std err": error, name: statistic, "p": 2 * tail} | bounds)
