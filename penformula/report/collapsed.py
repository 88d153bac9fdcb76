"""A summary's ANOVA table, and its tables of the levels of collapsed factors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..errors import FitError
from ..fitting.likelihood.pooled import Maximized
from ..fitting.likelihood.significance import small_sample_factor
from ..fitting.likelihood.term_tests import TermTests
from ..inference.anova import anova_table, nesting_notes, variance_notes
from ..inference.grid import ReferenceGrid
from ..inference.means import Levels
from ..results.contrasts import choose_references
from ..results.effects import effect_columns, effects_table, fused_sets
from ..results.fit import Fit
from .interactions import simple_effect_sections
from .tables import Section


class AnovaSections(NamedTuple):
    """What the tests of terms add to a summary."""

    sections: list[Section]  # the ANOVA table and any variance components, or nothing
    notes: list[str]
    aliased: set[int]  # the terms that have no test, because other terms span them
    simple_effects: list[Section]  # the tables that lead the summary if an interaction is in


def _variances_table(full: Maximized) -> pd.DataFrame:
    """Return the units, the variance and the sd of each error stratum, and of the residual."""
    outcome = full.design.outcome
    variances = pd.Series(full.variances)
    units = [int(stratum.units.max()) + 1 for stratum in outcome.error_strata]
    columns = {"units": [*units, outcome.nobs], "variance": variances, "sd": np.sqrt(variances)}
    return pd.DataFrame(columns)


def tests_of_terms(fit: Fit) -> AnovaSections:
    """Return the ANOVA table and its notes, with the variances of any error strata.

    The table is for an `anova()`, a fit that tests selected, or a fit with several variances.
    """
    covariance = fit.estimate.covariance
    if not (fit.training.anova or fit.estimate.alpha or (covariance and covariance.has_components)):
        return AnovaSections([], [], set(), [])
    try:
        tests = TermTests(fit.drawn)
        table = anova_table(tests)
    except FitError as error:
        said = any(str(error) in note for note in fit.estimate.notes)
        return AnovaSections([], [] if said else [f"There is no ANOVA table. {error}"], set(), [])
    kind = "variance" if fit.design.outcome.family.least_squares else "deviance"
    aliased = {t for b in tests.aliased for t in fit.layout.blocks[b].terms}
    caption = f"Analysis of {kind} of the full model (type II, {table.columns.name})"
    notes = variance_notes(tests.full) + nesting_notes(tests)
    if tests.are_exact and fit.design.codes:
        notes.append(
            "The F tests assume one variance for all rows, which plot_residuals() can check."
        )
    if (factor := small_sample_factor(fit.design, tests.full.df)) > 1:
        notes.append(
            "There are few events for so many parameters, so the tests divide each deviance by a "
            f"small-sample factor of up to {factor:.2f}."
        )
    sections = [(caption, table)] if len(table) else []
    if fit.design.outcome.error_strata:
        sections.append(("Variance components of the full model", _variances_table(tests.full)))
    if fit.design.outcome.family.classes:  # which have no means
        return AnovaSections(sections, notes, aliased, [])
    simple_effects, pointers = simple_effect_sections(fit, tests.full)
    return AnovaSections(sections, pointers + notes, aliased, simple_effects)


def _levels_table(fit: Fit, grid: ReferenceGrid, term: int) -> pd.DataFrame:
    """Return a collapsed factor's levels with their effects, fused sets and, if useful, means.

    The levels are sorted by fused set and by effect, unless the factor is ordered.
    """
    outcome = fit.design.outcome
    family = outcome.family
    table = effects_table(fit.predictor, term)
    effects = effect_columns(fit.training.spec)
    reference = choose_references(fit.predictor)[fit.layout.terms[term].variables[0]]
    by_treatment = not fit.layout.factors[term].sums_to_zero
    if by_treatment:
        table[effects] -= table[effects].iloc[reference]
        table["note"] = np.where(np.arange(len(table)) == reference, "reference", "")
    if family.has_intercept and not (family.classes or outcome.offset.any()):
        levels = Levels(grid.profiles([grid.of_term(term)]), term)
        table.insert(1, "raw mean", levels.raw_means(fit))
        if fit.training.anova or len(fit.layout.terms) == 1:
            table.insert(2, "fitted mean", levels.fitted_means(fit))
    if not fit.layout.is_ordered(term):
        table = table.iloc[np.lexsort((table[effects[0]], fused_sets(fit.predictor, term)))]
    return table.rename_axis("level")


def collapsed_sections(fit: Fit, terms: list[int], aliased: set[int]) -> list[Section]:
    """Return a table of levels for each collapsed term, captioned with its count of fused sets."""
    if not terms:
        return []
    grid = ReferenceGrid(fit.training)
    sections = []
    for t in terms:
        table = _levels_table(fit, grid, t)
        count = table["cluster"].nunique()
        caption = f"{fit.layout.factors[t].label}: {len(table)} levels"
        if count > 1:
            caption += f" in {count} clusters"
        elif t in aliased:
            caption += ", aliased with other terms"
        else:
            caption += " in 1 cluster"
        sections.append((caption, table))
    return sections
