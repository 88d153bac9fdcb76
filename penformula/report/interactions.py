"""The tables of simple effects, with which a summary begins if an interaction is in the fit."""

from __future__ import annotations

import pandas as pd

from ..errors import FitError
from ..fitting.likelihood.pooled import Maximized
from ..formula.syntax import label_of
from ..inference.grid import ReferenceGrid
from ..inference.means import Levels
from ..inference.means_table import means_table
from ..results.fit import Fit
from .tables import Section

_MOST_CELLS = 60  # a summary leaves out a longer table
_MOST_INTERACTIONS = 5  # the most tables of simple effects in a summary


def _interactions(fit: Fit) -> list[int]:
    """Return the fit's interactions that involve a collapsed factor, and are part of no other."""
    layout = fit.layout
    if fit.estimate.is_classical:
        return []
    inside = layout.interactions_of(layout.collapsed.values()).intersection(fit.nonzero_terms)
    return sorted(inside - layout.margins_of(inside))


def _factor_and_by(fit: Fit, grid: ReferenceGrid, term: int) -> list[str]:
    """Return the names of an interaction's variables, starting with the factor to compare.

    That is the first factor, or a factor that is nested in the others, as b is in a/b. The list is
    empty unless every variable has levels.
    """
    variables = fit.layout.terms[term].variables
    if not all(map(grid.has_levels, variables)):
        return []
    factors = [v for v in variables if v in fit.training.spec.encoder.levels]
    first = min(factors, key=lambda v: frozenset([v]) in fit.layout.term_keys)
    return [label_of(first), *(label_of(v) for v in variables if v != first)]


def simple_effect_sections(fit: Fit, full: Maximized) -> tuple[list[Section], list[str]]:
    """Return a table of means and fused sets for each interaction of factors, and notes on them."""
    sections: list[Section] = []
    notes = []
    terms = _interactions(fit)
    if not terms:
        return [], []
    grid = ReferenceGrid(fit.training)
    for names in filter(None, (_factor_and_by(fit, grid, t) for t in terms)):
        factor, *by = names
        levels = Levels.of(fit, factor, by)
        call = f"means({factor!r}, by={by[0] if len(by) == 1 else by!r})"
        if len(levels.names) > _MOST_CELLS or len(sections) == _MOST_INTERACTIONS:
            notes.append(f"The effects of {factor} depend on {':'.join(by)}; see {call}.")
            continue
        try:
            table = means_table(fit, levels, full).drop(columns="raw")
        except FitError:  # separation leaves none of the means estimable
            continue
        cells = pd.Index(
            table.index.tolist(), name=":".join(table.index.names), tupleize_cols=False
        )
        caption = f"{factor} within each {':'.join(by)}: means of the full model, and clusters"
        sections.append((caption, table.set_axis(cells)))
        notes.append(
            f"The letters of {call} compare levels only within one level of {':'.join(by)}."
        )
    return sections, notes
