"""The classical analysis of a factor, set beside a fit's clusters."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Indices
from ..errors import FitError, LimitError, OptionError, check_choice, listing
from ..fitting.criteria import residual_df
from ..fitting.estimate import Structure
from ..fitting.likelihood import Likelihood
from ..results.effects import effects_table
from ..results.fit import Fit
from . import pairwise
from .anova import anova_table, equal_variances
from .means import Means, adjusted_means

Method = Literal["tukey", "bonferroni", "snk", "dunnett"]
MAX_LEVELS = {"tukey": 200, "bonferroni": 200, "snk": 50, "dunnett": 50}


class Comparisons(NamedTuple):
    anova: pd.DataFrame
    variances: pd.DataFrame
    means: pd.DataFrame
    pairs: pd.DataFrame
    contradictions: list[tuple[Any, Any, Any]]


def _check(fit: Fit, levels: tuple[Any, ...], method: Method, control: Any, alpha: float) -> None:
    check_choice("method", method, MAX_LEVELS)
    if not fit.design.outcome.family.least_squares:
        raise OptionError("posthoc() is for gaussian models.")
    if not 0 < alpha < 1 or len(levels) < 2:
        raise OptionError("posthoc() needs at least two levels, and an alpha between 0 and 1.")
    if len(levels) > MAX_LEVELS[method]:
        raise LimitError(
            f"{method} is limited to {MAX_LEVELS[method]} levels; there are {len(levels)}."
        )
    if method == "dunnett" and control not in levels:
        raise OptionError(
            f"Dunnett's test needs control= to be one of {listing(levels, 10)}, not {control!r}."
        )
    if method != "dunnett" and control is not None:
        raise OptionError('control= belongs to method="dunnett".')


def _test_pairs(
    means: Means, first: Indices, second: Indices, df: float, method: Method, alpha: float
) -> dict[str, Floats]:
    """The columns of the table of pairs, for the second level less the first."""
    difference = means.values[second] - means.values[first]
    root = means.root[second] - means.root[first]
    error = np.linalg.norm(root, axis=1)
    t = difference / error
    if method == "tukey":
        tests = pairwise.tukey(t, len(means.values), df, alpha)
    elif method == "bonferroni":
        tests = pairwise.bonferroni(t, df, alpha)
    elif method == "snk":
        rank = means.values.argsort().argsort()
        low, high = np.sort([rank[first], rank[second]], axis=0)
        tests = pairwise.newman_keuls(t, low, high, df)
    else:
        standardized = root / error[:, None]
        tests = pairwise.dunnett(t, standardized @ standardized.T, df, alpha)
    columns = {"difference": difference, "std err": error}
    if tests.critical is not None:
        columns["lower"] = difference - tests.critical * error
        columns["upper"] = difference + tests.critical * error
    return columns | {"p": tests.p}


def _contradictions(
    levels: tuple[Any, ...], first: Indices, second: Indices, differ: np.ndarray
) -> list[tuple[Any, Any, Any]]:
    """Levels (a, b, c) where the tests tell a from c, but b from neither."""
    alike = np.zeros((len(levels), len(levels)), bool)
    alike[first, second] = ~differ
    alike[second, first] = ~differ
    return [
        (levels[a], levels[b], levels[c])
        for a, c in zip(first[differ], second[differ])
        for b in np.flatnonzero(alike[a] & alike[c])
    ]


def compare_levels(
    fit: Fit, factor: str, method: Method, control: Any, alpha: float
) -> Comparisons:
    design = fit.design
    term = fit.layout.find_factor(factor)
    levels = fit.layout.factors[term].levels
    _check(fit, levels, method, control, alpha)
    full = Likelihood(design, Structure.full(fit.layout))
    if full.loss <= 1e-24 * design.outcome.unit**2:
        raise FitError(
            "The model fits the response exactly, so there is no variance to test against."
        )
    means = adjusted_means(fit.training, full, term)
    first, second = np.triu_indices(len(levels), 1)
    if method == "dunnett":
        second = np.delete(np.arange(len(levels)), levels.index(control))
        first = np.full(len(second), levels.index(control))
    tests = _test_pairs(means, first, second, residual_df(design, full.df), method, alpha)
    differ = tests["p"] < alpha

    effects = effects_table(fit.layout, term, fit.estimate.coefficients)
    cluster = effects["cluster"].to_numpy()
    pairs = {
        "level 1": effects.index[first],
        "level 2": effects.index[second],
        **tests,
        "differ": differ,
        "same cluster": cluster[first] == cluster[second],
    }
    by_level = {
        "mean": means.values,
        "std err": np.linalg.norm(means.root, axis=1),
        "cluster": cluster,
    }
    return Comparisons(
        anova=anova_table(full),
        variances=equal_variances(full, design.codes[term]),
        means=effects[["n"]].assign(**by_level),
        pairs=pd.DataFrame(pairs),
        contradictions=_contradictions(levels, first, second, differ),
    )
