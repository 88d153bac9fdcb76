"""What `Results.posthoc()` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd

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
_MOST_CONTRADICTIONS = 10  # that the notes spell out


@dataclass(frozen=True, repr=False)
class Posthoc(Summary):
    """The classical analysis of a factor. It prints as a summary.

    Attributes
    ----------
    anova, variances, means, pairs : DataFrame
    contradictions : list of tuple
        Levels (a, b, c) where the tests tell a from c, but b from neither.
    """

    anova: pd.DataFrame
    variances: pd.DataFrame
    means: pd.DataFrame
    pairs: pd.DataFrame
    contradictions: list[tuple[Any, Any, Any]]

    def summary(self) -> Summary:
        """Itself, so that it can be used like the other results.

        Returns
        -------
        Summary
        """
        return self


def posthoc(fit: Fit, factor: str, method: Method, control: Any, alpha: float) -> Posthoc:
    found = compare_levels(fit, factor, method, control, alpha)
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
    sections = [
        ("Analysis of variance (unpenalized, type II)", found.anova),
        ("Equal variances", found.variances),
        ("Adjusted means" if len(fit.layout.terms) > 1 else "Means", found.means),
        (f"Pairs (level 2 - level 1), alpha = {alpha:g}", found.pairs),
    ]
    title = f"{_TITLES[method]} comparisons of {' in '.join(found.means.index.names)}"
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
