"""A summary's table of the groups that a fit selected."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..design.design import Coefficients
from ..results.fit import Fit
from .tables import Section

_MOST_GROUPS = 50  # the most groups that a summary lists


def selected_groups(fit: Fit) -> list[int]:
    """Return the groups that the fit selected. An unpenalized fit of every term selects none."""
    if fit.estimate.is_classical:
        return []
    return [b for b in fit.estimate.active if fit.layout.blocks[b].grouped]


def _strength(fit: Fit, block: int) -> float:
    """Return the standard deviation, over the rows, of a block's part of the linear predictor.

    In a multinomial model, the variances of the classes' linear predictors are summed.
    """
    outcome = fit.design.outcome
    places = fit.layout.in_all_equations(np.sort(fit.layout.columns(block)))
    own = Coefficients(places, fit.estimate.coefficients[places, None])
    part = np.atleast_2d(fit.design.changes(own)[0])[: fit.layout.n_equations].T
    return float(np.sqrt(np.sum(outcome.share @ (part - outcome.share @ part) ** 2)))


def group_sections(fit: Fit) -> tuple[list[Section], list[str]]:
    """Return the table of the selected groups, strongest first, and the notes that explain it."""
    layout = fit.layout
    groups = selected_groups(fit)
    if not groups:
        return [], []
    nonzero = set(fit.nonzero_terms)
    members = [layout.blocks[b].terms for b in groups]
    columns = {
        "terms": [len(terms) for terms in members],
        "not 0": [len(nonzero.intersection(terms)) for terms in members],
        "strength": [_strength(fit, b) for b in groups],
    }
    table = pd.DataFrame(columns, pd.Index([layout.blocks[b].name for b in groups], dtype=object))
    if table["not 0"].equals(table["terms"]):
        del table["not 0"]
    table = table.sort_values("strength", ascending=False, kind="stable")

    note = "A group's strength is the standard deviation of its part of the linear predictor."
    if layout.overlaps:
        note += " A term in several groups counts in full in each."
    if len(groups) > _MOST_GROUPS:
        note += f" The {_MOST_GROUPS} strongest groups are listed; all are in .selected."
    count = sum(block.grouped and block.role != "free" for block in layout.blocks)
    return [(f"Groups selected: {len(groups):,} of {count:,}", table.head(_MOST_GROUPS))], [note]
