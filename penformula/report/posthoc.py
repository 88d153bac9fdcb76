"""The report of classical pairwise comparisons, which `Results.posthoc` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..inference.means import Levels
from ..inference.posthoc import Method, compare_levels
from ..results.fit import Fit
from .cells import plain
from .tables import Summary

_TITLES = {
    "tukey": "Tukey",
    "games-howell": "Games-Howell",
    "bonferroni": "Bonferroni",
    "snk": "Student-Newman-Keuls",
    "dunnett": "Dunnett",
}
_MOST_CONTRADICTIONS = 10  # the most contradictory triples that the notes spell out


@dataclass(frozen=True, repr=False)
class Posthoc(Summary):
    """The classical pairwise comparisons of a factor's levels, with the analysis of variance.

    `Results.posthoc` returns this object. It is a `Summary`, and prints and exports in the same
    ways.

    Attributes
    ----------
    anova : DataFrame
        The type II analysis of variance of the unpenalized model, with `df`, `F` and `p`. With one
        variance, it has `sum_sq` and a row for the residual, and otherwise a column `df_resid`.
    variances : DataFrame
        The Brown-Forsythe test that the levels have equal residual variances, with `F` and `p`.
    means : DataFrame
        A row for each level, with its count `n`, its adjusted `mean` and `std err`, its `cluster`
        of levels in the fit, and its `letters`. Levels that share one of the `letters` do not
        differ significantly. Dunnett's test gives no letters.
    pairs : DataFrame
        A row for each comparison of `level 1` and `level 2`. It has the `difference` (level 2 minus
        level 1) with its `std err`, a simultaneous interval from `lower` to `upper`, and the
        adjusted p-value `p`. `differ` says whether the test rejects, and `same cluster` whether the
        fit fused the two levels. The Student-Newman-Keuls test gives no interval. If the pairs
        have degrees of freedom of their own, they are in `df`. A pair that has no test has NaN.
    contradictions : list of tuple
        Every triple of levels (a, b, c) in which a differs significantly from c, but b differs from
        neither. The list is empty for Dunnett's test. With `by`, each level is a tuple that ends
        with its level of `by`.
    """

    anova: pd.DataFrame
    variances: pd.DataFrame
    means: pd.DataFrame
    pairs: pd.DataFrame
    contradictions: list[tuple[Any, Any, Any]]

    def summary(self) -> Summary:
        """Return this object, which is already a summary.

        Returns
        -------
        Summary
            The object itself, so that ``summary()`` works here as on other results.
        """
        return self


def posthoc(fit: Fit, levels: Levels, method: Method | None, control: Any, alpha: float) -> Posthoc:
    """Run the pairwise tests of a factor's levels, and lay them out as a report with notes."""
    found = compare_levels(fit, levels, method, control, alpha)
    notes = [
        f"Contradiction: {plain(a)} and {plain(c)} differ, but {plain(b)} differs from neither."
        for a, b, c in found.contradictions[:_MOST_CONTRADICTIONS]
    ]
    if rest := len(found.contradictions) - len(notes):
        notes.append(f"There are {rest:,} more contradictory triples.")
    if not found.contradictions and method != "dunnett":
        notes.append("These tests hold no contradictory triple.")
    if "letters" in found.means:
        notes.append("Levels that share one of the small letters do not differ in these tests.")
    test = found.anova.columns.name
    sections = [
        (f"Analysis of variance (unpenalized, type II, {test})", found.anova),
        ("Equal variances", found.variances),
        ("Adjusted means" if len(fit.layout.terms) > 1 else "Means", found.means),
        (f"Pairs (level 2 - level 1), alpha = {alpha:g}", found.pairs),
    ]
    title = f"{_TITLES[found.method]} comparisons of {' in '.join(found.means.index.names)}"
    if levels.n_by:
        by = ":".join(levels.profiles.index.names[1 : 1 + levels.n_by])
        title += f" within {by}"
        notes.append(f"The tests are adjusted, and the letters found, within each level of {by}.")
    return Posthoc(
        title=title,
        sections=sections,
        notes=notes + found.notes,
        anova=found.anova,
        variances=found.variances,
        means=found.means,
        pairs=found.pairs,
        contradictions=found.contradictions,
    )
