"""The computations of `posthoc()`: classical pairwise tests of a factor's adjusted means."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Indices, Mask
from ..errors import (
    DataError,
    FitError,
    LimitError,
    OptionError,
    check_alpha,
    check_choice,
    listing,
)
from ..fitting.likelihood.term_tests import TermTests
from ..results.fit import Fit
from . import pairwise
from .anova import anova_with_squares, equal_variances, nesting_notes
from .letters import compact_letters
from .means import Levels, Means, adjusted_means

Method = Literal["tukey", "games-howell", "bonferroni", "snk", "dunnett"]
MAX_LEVELS = {"tukey": 200, "games-howell": 50, "bonferroni": 200, "snk": 50, "dunnett": 50}


class PairwiseComparisons(NamedTuple):
    """The tables and notes of a post hoc analysis, before they are laid out as a summary."""

    anova: pd.DataFrame
    variances: pd.DataFrame  # the test of equal variances
    means: pd.DataFrame  # a row for each level
    pairs: pd.DataFrame  # a row for each pair of levels that was tested
    contradictions: list[tuple[Any, Any, Any]]  # a and c differ, but b differs from neither
    notes: list[str]


def _check(fit: Fit, levels: list[Any], method: Method, control: Any, alpha: float) -> None:
    """Raise an error unless the method and its options suit this fit and these levels."""
    check_choice("method", method, MAX_LEVELS)
    check_alpha(alpha)
    if not fit.design.outcome.family.least_squares:
        raise OptionError("posthoc() is for gaussian models.")
    if len(levels) < 2:
        raise OptionError("posthoc() needs at least two levels.")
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
    if method == "games-howell" and fit.design.outcome.robust:
        raise OptionError('Sandwich errors allow for unequal variances already; use "tukey".')
    if method == "games-howell" and len(fit.layout.terms) > 1:
        raise OptionError(
            "The Games-Howell test is for a model of one factor. For the cells of two, write "
            "collapse(a:b)."
        )


def _with_own_variances(tests: TermTests, levels: Levels, means: Means) -> Means:
    """Return the means with each standard error estimated from its own level's rows alone."""
    outcome = tests.design.outcome
    cells = levels.profiles.cell_of_row
    residuals = outcome.family.residuals(outcome, tests.full.eta)
    squares = np.bincount(cells, outcome.weights * residuals**2)
    constant = squares <= 1e-24 * outcome.total * outcome.unit**2
    if constant.any():
        raise DataError(
            "The Games-Howell test needs a variance at each level, but the response does not vary "
            f"at {listing(levels.profiles.index[constant])}."
        )
    variances = squares / (np.bincount(cells) - 1) / np.bincount(cells, outcome.weights)
    return Means(means.values, np.diag(np.sqrt(variances)), np.bincount(cells) - 1.0)


def _test_pairs(
    means: Means, first: Indices, second: Indices, method: Method, alpha: float
) -> dict[str, Floats]:
    """Return the columns of the table of pairs, for mean `second` minus mean `first`."""
    df = means.df
    least_df = float(df.min())  # the means' df differ only with a sandwich, or for Games-Howell
    difference = means.values[second] - means.values[first]
    root = means.root[second] - means.root[first]
    error = np.linalg.norm(root, axis=1)
    t = difference / error
    if method == "tukey":
        tests = pairwise.tukey(t, len(means.values), least_df, alpha)
    elif method == "games-howell":
        variance = means.root.diagonal() ** 2
        welch = error**4 / (variance[first] ** 2 / df[first] + variance[second] ** 2 / df[second])
        tests = pairwise.games_howell(t, len(means.values), welch, alpha)
    elif method == "bonferroni":
        tests = pairwise.bonferroni(t, least_df, alpha)
    elif method == "snk":
        rank = means.values.argsort().argsort()
        low, high = np.sort([rank[first], rank[second]], axis=0)
        tests = pairwise.newman_keuls(t, low, high, least_df)
    else:
        standardized = root / error[:, None]
        tests = pairwise.dunnett(t, standardized @ standardized.T, least_df, alpha)
    columns = {"difference": difference, "std err": error}
    if tests.critical is not None:
        columns["lower"] = difference - tests.critical * error
        columns["upper"] = difference + tests.critical * error
    return columns | {"p": tests.p}


def _contradictions(levels: list[Any], alike: Mask) -> list[tuple[Any, Any, Any]]:
    """Return the triples of levels (a, b, c) where a and c differ, but b differs from neither."""
    return [
        (levels[a], levels[b], levels[c])
        for a, c in np.argwhere(np.triu(~alike))
        for b in np.flatnonzero(alike[a] & alike[c])
    ]


def compare_levels(
    fit: Fit, factor: str, method: Method, control: Any, alpha: float
) -> PairwiseComparisons:
    """Test pairs of a factor's levels in the unpenalized model, and tabulate the results.

    The columns `cluster` and `same cluster` set the fused sets of `fit` beside the tests.
    """
    levels = Levels.of(fit, factor)
    index = levels.profiles.index
    names = index.tolist()
    _check(fit, names, method, control, alpha)
    tests = TermTests(fit.design)
    means = adjusted_means(tests.full, levels.profiles)
    if np.isnan(means.values).any():
        raise FitError(
            f"The adjusted means of {factor!r} are not determined: it is confounded with other "
            "terms, or an interaction has empty cells. Leave those terms out."
        )
    table = levels.counts(fit)
    if np.isnan(means.df).any():
        raise FitError(
            f"A level of {factor!r} lies in one cluster of rows, so its mean has no standard error."
        )
    if method == "games-howell":
        means = _with_own_variances(tests, levels, means)
    first, second = np.triu_indices(len(names), 1)
    if method == "dunnett":
        second = np.delete(np.arange(len(names)), names.index(control))
        first = np.full(len(second), names.index(control))
    columns = _test_pairs(means, first, second, method, alpha)
    differ = columns["p"] < alpha
    pairs = pd.DataFrame({"level 1": index[first], "level 2": index[second], **columns})
    pairs["differ"] = differ

    table["mean"] = means.values
    table["std err"] = np.linalg.norm(means.root, axis=1)
    if levels.term is not None:
        fused_set = levels.set_letters(fit)
        table["cluster"] = fused_set
        pairs["same cluster"] = fused_set[first] == fused_set[second]
    contradictions = []
    if method != "dunnett":
        alike = np.eye(len(names), dtype=bool)
        alike[first, second] = ~differ
        alike |= alike.T
        table["letters"] = compact_letters(means.values, alike)
        contradictions = _contradictions(names, alike)
    return PairwiseComparisons(
        anova=anova_with_squares(tests),
        variances=equal_variances(tests.full, levels.profiles.cell_of_row),
        means=table,
        pairs=pairs,
        contradictions=contradictions,
        notes=nesting_notes(tests),
    )
