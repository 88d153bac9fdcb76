"""The computations of `posthoc()`: classical pairwise tests of a factor's adjusted means."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Indices, Mask, renumbered
from ..errors import FitError, LimitError, OptionError, check_alpha, check_choice, listing
from ..fitting.criteria import residual_df
from ..fitting.likelihood.covariance import Covariance
from ..fitting.likelihood.estimability import estimable
from ..fitting.likelihood.fit import UnpenalizedFit
from ..fitting.likelihood.pooled import Maximized, PooledFit
from ..fitting.likelihood.term_tests import TermTests
from ..fitting.likelihood.unequal import variances_by_cell
from ..fitting.structure import Structure
from ..results.effects import set_letters
from ..results.fit import Fit
from . import pairwise
from .anova import anova_with_squares, equal_variances, nesting_notes, variance_notes
from .letters import compact_letters
from .means import Levels, adjusted_means
from .simple_effects import cell_ranks

Method = Literal["tukey", "games-howell", "bonferroni", "snk", "dunnett"]
MAX_LEVELS = {"tukey": 200, "games-howell": 200, "bonferroni": 200, "snk": 50, "dunnett": 200}


class PairwiseComparisons(NamedTuple):
    """The tables and notes of a post hoc analysis, before they are laid out as a summary."""

    method: Method
    anova: pd.DataFrame
    variances: pd.DataFrame  # the test of equal variances
    means: pd.DataFrame  # a row for each level
    pairs: pd.DataFrame  # a row for each pair of levels that was compared
    contradictions: list[tuple[Any, Any, Any]]  # a and c differ, but b differs from neither
    notes: list[str]


def _check(fit: Fit, levels: Levels, method: Method | None, control: Any, alpha: float) -> None:
    """Raise an error unless the method and its options suit this fit and these levels."""
    outcome = fit.design.outcome
    names = levels.names.unique().tolist()
    if method is not None:
        check_choice("method", method, MAX_LEVELS)
    check_alpha(alpha)
    if not outcome.family.least_squares:
        raise OptionError("posthoc() is for gaussian models.")
    count = max(map(len, levels.panels().values()))
    if count < 2:
        raise OptionError("posthoc() needs at least two levels.")
    if count > (most := MAX_LEVELS[method or "tukey"]):
        raise LimitError(f"{method or 'posthoc()'} is limited to {most} levels; there are {count}.")
    if method == "dunnett" and control not in names:
        raise OptionError(
            f"Dunnett's test needs control= to be one of {listing(names, 10)}, not {control!r}."
        )
    if method != "dunnett" and control is not None:
        raise OptionError('control= belongs to method="dunnett".')
    if method == "games-howell" and outcome.robust:
        raise OptionError('Sandwich errors allow for unequal variances already; use "tukey".')
    if method == "games-howell" and outcome.error_strata:
        raise OptionError('The Games-Howell test cannot allow for Error(); use "tukey".')


def _has_own_variances(full: Maximized, levels: Levels) -> bool:
    """Return whether the model gives each of the compared levels a variance of its own."""
    return bool(full.components and levels.term in full.components.factors)


def _covariance(full: Maximized, levels: Levels, method: Method | None) -> Covariance:
    """Return the covariance that a method uses, which is the model's own unless its name says not.

    Tukey's test pools the variances of the levels, and Games and Howell's keeps them apart.
    """
    design = full.design
    if isinstance(full, PooledFit):
        has_own = _has_own_variances(full, levels)
        is_welch = design.outcome.is_ordinary_linear and full.components
        if (method == "games-howell" and not has_own) or (method == "tukey" and is_welch):
            raise OptionError(
                f'With imputed values, method="{method}" must agree with the model\'s variances. '
                f"Give the model equal_var={method == 'tukey'}, or leave method out."
            )
        return full.covariance
    if method == "games-howell":
        cells = renumbered(levels.profiles.cell_of_row)
        components = variances_by_cell(design, full.basis, full.weighted_residuals, (), cells)
        return Covariance.of_components(components, residual_df(design, full.df))
    if method == "tukey" and design.outcome.is_ordinary_linear and full.components:
        pooled = design.with_outcome(equal_variances=True)
        return UnpenalizedFit(pooled, Structure.full(design.layout)).covariance
    return full.covariance


def _differences(
    full: Maximized, covariance: Covariance, contrasts: Floats, first: Indices, second: Indices
) -> tuple[Floats, Floats, Floats]:
    """Return each pair's difference, the root of the differences' covariance, and their df.

    The difference is NaN if the data do not determine it, and the df if it cannot be tested.
    """
    differences = contrasts[second] - contrasts[first]
    differences[~estimable(differences, full.open_directions)] = np.nan
    values = differences @ full.limit
    if not full.design.outcome.robust:
        df = covariance.errors(differences).df
        return values, covariance.contrast_root(differences), df
    # The correction for few clusters is too slow for each of many pairs, so the means' serve.
    errors = covariance.errors(contrasts)
    root = covariance.contrast_root(contrasts) * (errors.tested / errors.plain)[:, None]
    return values, root[second] - root[first], np.minimum(errors.df[first], errors.df[second])


def _test_pairs(
    difference: Floats, root: Floats, df: Floats, ranks: Indices, method: Method, alpha: float
) -> pd.DataFrame:
    """Return the tests of one family of pairs. `ranks` has the two means' ranks in each column."""
    error = np.linalg.norm(root, axis=1)
    t = difference / error
    if method == "bonferroni":
        tests = pairwise.bonferroni(t, df, alpha)
    elif method == "snk":
        low, high = np.sort(renumbered(ranks.ravel()).reshape(ranks.shape), axis=0)
        tests = pairwise.newman_keuls(t, low, high, df)
    elif method == "dunnett":
        standardized = root / error[:, None]
        tests = pairwise.dunnett(t, standardized @ standardized.T, df, alpha)
    else:
        tests = pairwise.tukey(t, len(np.unique(ranks)), df, alpha)
    columns = {"std err": error, "df": df}
    if tests.critical is not None:
        columns["lower"] = difference - tests.critical * error
        columns["upper"] = difference + tests.critical * error
    return pd.DataFrame(columns | {"p": tests.p})


def _pairs_in(cells: Indices, is_control: Mask | None) -> tuple[Indices, Indices]:
    """Return the first and the second cell of every pair, or of each pair with the control."""
    if is_control is None:
        first, second = np.triu_indices(len(cells), 1)
    else:
        first, second = np.nonzero(np.outer(is_control[cells], ~is_control[cells]))
    return cells[first], cells[second]


def _pairs(
    full: Maximized,
    covariance: Covariance,
    levels: Levels,
    method: Method,
    control: Any,
    alpha: float,
) -> pd.DataFrame:
    """Return a row for each pair of cells, `first` and `second`, with NaN if it has no test.

    Each level of `by=` is a family of its own.
    """
    contrasts = levels.profiles.contrasts
    rank = (contrasts @ full.limit).argsort().argsort()
    is_control = (
        np.array([name == control for name in levels.names]) if method == "dunnett" else None
    )
    families = []
    for cells in levels.panels().values():
        first, second = _pairs_in(cells, is_control)
        difference, root, df = _differences(full, covariance, contrasts, first, second)
        family = pd.DataFrame({"first": first, "second": second, "difference": difference})
        tested = np.flatnonzero(np.isfinite(difference + df))
        if len(tested):
            ranks = rank[np.array([first, second])[:, tested]]
            tests = _test_pairs(difference[tested], root[tested], df[tested], ranks, method, alpha)
            family = family.join(tests.set_axis(tested))
        families.append(family)
    pairs = pd.concat(families, ignore_index=True)
    if "p" not in pairs:
        raise FitError(
            f"No two levels of {levels.profiles.index.names[0]!r} can be compared. They are "
            "confounded with other terms, or have empty cells, or each lies in one cluster of rows."
        )
    has_own_df = covariance.components or covariance.sandwich or isinstance(full, PooledFit)
    return pairs if has_own_df else pairs.drop(columns="df")


def _contradictions(levels: list[Any], alike: Mask) -> list[tuple[Any, Any, Any]]:
    """Return the triples of levels (a, b, c) where a and c differ, but b differs from neither."""
    return [
        (levels[a], levels[b], levels[c])
        for a, c in np.argwhere(np.triu(~alike))
        for b in np.flatnonzero(alike[a] & alike[c])
    ]


def _letters(
    full: Maximized, levels: Levels, pairs: pd.DataFrame
) -> tuple[np.ndarray, list[tuple[Any, Any, Any]]]:
    """Return each cell's letters, and the contradictory triples. An untested cell has no letter."""
    values = levels.profiles.contrasts @ full.limit
    tested = pairs.dropna(subset="p")
    alike = np.ones((len(values), len(values)), bool)
    alike[tested["first"], tested["second"]] = ~tested["differ"]
    alike &= alike.T
    letters = np.full(len(values), "", object)
    contradictions = []
    for panel in levels.panels().values():
        cells = np.intersect1d(panel, tested[["first", "second"]])
        own = alike[np.ix_(cells, cells)]
        letters[cells] = compact_letters(values[cells], own)
        contradictions += _contradictions(levels.profiles.index[cells].tolist(), own)
    return letters, contradictions


def _with_by(table: pd.DataFrame, levels: Levels, cells: Any) -> pd.DataFrame:
    """Return the table after a column for each factor of `by=`. `cells` gives each row's cell."""
    index = levels.profiles.index
    for axis in reversed(levels.by_axes):
        name = str(index.names[axis])
        table.insert(0, f"{name}_" if name in table else name, index.get_level_values(axis)[cells])
    return table


def compare_levels(
    fit: Fit, levels: Levels, method: Method | None, control: Any, alpha: float
) -> PairwiseComparisons:
    """Test pairs of a factor's levels in the unpenalized model, and tabulate the results.

    Without a `method`, the tests are Games and Howell's if the model gives the levels their own
    variances, and otherwise Tukey's. The columns `cluster` and `same cluster` set the fused sets of
    `fit` beside the tests.
    """
    _check(fit, levels, method, control, alpha)
    tests = TermTests(fit.drawn)
    full = tests.full
    covariance = _covariance(full, levels, method)
    notes = variance_notes(full)
    if covariance is not full.covariance and notes:
        notes = ["The ANOVA table and the clusters allow for unequal variances, by Welch's test."]
    if method is None:
        method = "games-howell" if _has_own_variances(full, levels) else "tukey"
    if isinstance(full, PooledFit):
        notes.append(
            f"The tests are pooled over {len(full.each)} imputations. The test of equal variances "
            "uses only the complete rows."
        )
    pairs = _pairs(full, covariance, levels, method, control, alpha)
    pairs["differ"] = pairs["p"] < alpha
    if untested := int(pairs["p"].isna().sum()):
        notes.append(f"{untested:,} of the pairs have no test, as when a level has an empty cell.")

    means = adjusted_means(full, levels.profiles, covariance)
    table = levels.counts(fit).set_axis(levels.names)
    table["mean"] = means.values
    table["std err"] = np.linalg.norm(means.root, axis=1)
    first = pairs["first"].to_numpy()
    second = pairs["second"].to_numpy()
    ranks = cell_ranks(fit, levels, full)
    if ranks.max() >= 0:
        table["cluster"] = set_letters(ranks)
        pairs["same cluster"] = (ranks[first] == ranks[second]) & (ranks[first] >= 0)
    contradictions: list[tuple[Any, Any, Any]] = []
    if method != "dunnett":
        table["letters"], contradictions = _letters(full, levels, pairs)
    pairs = pairs.drop(columns=["first", "second"])
    pairs.insert(0, "level 1", levels.names[first].tolist())
    pairs.insert(1, "level 2", levels.names[second].tolist())
    return PairwiseComparisons(
        method=method,
        anova=anova_with_squares(tests),
        variances=equal_variances(fit, full, levels.profiles.cell_of_row),
        means=_with_by(table, levels, slice(None)),
        pairs=_with_by(pairs, levels, first),
        contradictions=contradictions,
        notes=notes + nesting_notes(tests),
    )
