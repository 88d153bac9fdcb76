"""The assembly of `Results.summary()` from an overview, tables and notes."""

from __future__ import annotations

from collections.abc import Set

import numpy as np
import pandas as pd

from ..errors import listing
from ..fitting.criteria import residual_df
from ..inference.table import intervals_need_rows
from ..results.fit import Fit
from ..results.statistics import deviance_explained
from .cells import number
from .classes import class_notes, class_sections
from .coefficients import coefficient_section, effect_sections, has_table_of_effects, strongest
from .collapsed import collapsed_sections, tests_of_terms
from .competing import competing_notes, status_entries
from .groups import group_sections, selected_groups
from .imputed import imputation_notes, imputed_entries, imputed_sections
from .notes import coding_notes, collapsed_notes, data_notes, matching_notes, separation_notes
from .tables import Summary
from .uncertainty import uncertainty_notes

ALL_ROWS = 40  # a model with no more dense columns than this also lists its zero coefficients
MOST_ROWS = 200  # past ALL_ROWS, only the strongest terms are listed, up to this many coefficients
MOST_GROUPED_ROWS = 30  # replaces MOST_ROWS if a table of the selected groups comes first


def _data_entries(fit: Fit) -> dict[str, str]:
    """Return the overview's entries about the data: rows, events, strata and clusters."""
    spec = fit.training.spec
    outcome = fit.design.outcome
    entries = {"Rows used": f"{outcome.nobs:,}"}
    entries |= imputed_entries(fit)
    counts_members = outcome.sets is not None and outcome.trials is not None
    if outcome.frequencies is not None or counts_members:
        entries["Weighted n"] = f"{outcome.people.sum():,.0f}"
    if spec.event:
        entries["Event"] = spec.event
        if outcome.trials is not None or np.isin(outcome.y, (0, 1)).all():
            entries["Events"] = f"{outcome.y @ outcome.people:,.0f}"
    if spec.family.classes:
        entries["Classes"] = f"{len(spec.family.classes)}"
    entries |= status_entries(fit)
    if spec.strata:
        name = "Strata" if outcome.sets is None else "Matched sets"
        entries[name] = f"{outcome.strata.max() + 1:,}"
    if outcome.error_strata:
        entries["Outermost units"] = f"{outcome.n_independent:,}"
    elif spec.cluster:
        entries["Row clusters"] = f"{outcome.n_independent:,}"
    return entries


def _choice_entries(fit: Fit) -> dict[str, str]:
    """Return the overview's entries about the tuning and the selection."""
    estimate = fit.estimate
    entries = {}
    if estimate.path and estimate.alpha is None:
        entries["lam"] = f"{estimate.lam:.4g}"
    if estimate.l1_ratio is not None and fit.options.l1_ratios != (1,):
        entries["l1_ratio"] = f"{estimate.l1_ratio:g}"
    if estimate.gamma:
        entries["gamma"] = f"{estimate.gamma:.4g}"
    if estimate.smoothing is not None:
        entries["smoothing"] = f"{estimate.smoothing:.4g}"
    if estimate.chosen_by or estimate.path:
        entries["Chosen by"] = estimate.chosen_by or "the user"
    if estimate.repeats:
        entries["CV repeats"] = f"{estimate.repeats}"
    if not estimate.is_classical:
        entries["Selected"] = f"{len(estimate.active):,} of {fit.layout.n_selectable:,}"
    return entries


def _overview(fit: Fit) -> pd.DataFrame:
    """Return the summary's first table, a list of labelled facts about the model and its fit."""
    statistics = fit.statistics
    entries = {
        "Response": fit.training.spec.response,
        "Model": fit.design.outcome.family.title,
        "Method": fit.estimate.method,
        **_data_entries(fit),
        **_choice_entries(fit),
        "Df model": f"{round(fit.estimate.df, 2):g}",
        "Log-likelihood": f"{statistics.llf:.3f}",
        "AIC": f"{statistics.aic:.2f}",
        "BIC": f"{statistics.bic:.2f}",
        "R-squared": f"{statistics.rsquared:.4f}",
    }
    if statistics.rsquared_nagelkerke is not None:
        entries["Nagelkerke"] = f"{statistics.rsquared_nagelkerke:.4f}"
    outcome = fit.design.outcome
    if outcome.family.explains_deviance:
        explained = fit.mean_over_tables(deviance_explained) if fit.estimate.df else 0.0
        entries["Deviance explained"] = f"{explained:.4f}"
    if outcome.family.shape_parameters:
        entries["theta"] = number(outcome.family.shape)
    if (
        outcome.family.may_be_overdispersed(outcome)
        and residual_df(fit.design, fit.estimate.df) > 0
    ):
        entries["Dispersion"] = number(fit.dispersion)
    return pd.DataFrame({"value": {f"{name}:": value for name, value in entries.items()}})


def _terms_to_list(fit: Fit, collapsed: list[int]) -> tuple[list[int], list[str]]:
    """Return the terms for the table of coefficients, and notes on the terms that are left out.

    The `collapsed` terms are excluded, because they have tables of their own.
    """
    every = [t for t in range(len(fit.layout.terms)) if t not in collapsed]
    if fit.layout.n_dense <= ALL_ROWS or fit.estimate.is_classical:
        return every, []
    nonzero = [t for t in fit.nonzero_terms if t not in collapsed]
    terms = strongest(fit, nonzero, MOST_GROUPED_ROWS if selected_groups(fit) else MOST_ROWS)
    notes = []
    if rest := len(nonzero) - len(terms):
        notes.append(f"The largest terms are listed; {rest:,} more that are not 0 are in .params.")
    if zeros := len(every) - len(nonzero):
        notes.append(f"{zeros:,} terms are not selected, and not listed: their coefficients are 0.")
    return terms, notes


def _title(fit: Fit) -> str:
    if fit.training.anova and (fit.estimate.path or fit.estimate.alpha):
        return "Collapsing ANOVA"
    if fit.estimate.path and fit.estimate.alpha is None:
        return "Penalized regression results"
    return "Regression results"


def summarize(fit: Fit, hidden: Set[int] = frozenset()) -> Summary:
    """Return the fit's summary.

    `hidden` holds unselected terms whose levels must not be shown, as when the model is saved.
    """
    layout = fit.layout
    estimate = fit.estimate
    collapsed = [] if estimate.is_classical else list(layout.collapsed.values())
    terms, left_out = _terms_to_list(fit, collapsed)
    separate_effects = has_table_of_effects(fit, terms + collapsed)
    terms = [t for t in terms if t not in hidden]
    collapsed = [t for t in collapsed if t not in hidden]
    if hidden:
        names = listing(layout.term_names(sorted(hidden)), 10)
        left_out.append(
            f"The levels of these terms were not saved, since they are not in: {names}."
        )
    groups, group_notes = group_sections(fit)
    tested = tests_of_terms(fit)
    sections = [
        ("", _overview(fit)),
        *tested.simple_effects,
        *groups,
        coefficient_section(fit, terms, with_ratios=not separate_effects),
    ]
    sections += tested.sections
    if separate_effects and fit.without_rows.listed:
        sections += effect_sections(fit, terms + collapsed)
    sections += collapsed_sections(fit, collapsed, tested.aliased)
    sections += class_sections(fit)
    # A table has both `df` and an interval only if it is pooled, or corrected for few clusters.
    corrected = any({"df", "lower"} <= set(table) for _, table in sections)
    if estimate.pooling:
        corrected = intervals_need_rows(fit.without_rows)
    sections += imputed_sections(fit)
    if estimate.steps is not None and len(estimate.steps):
        sections.append(("Steps", estimate.steps))

    notes = [*estimate.notes, *group_notes, *left_out, *tested.notes]
    notes += competing_notes(fit) + matching_notes(fit) + class_notes(fit)
    notes += coding_notes(fit, terms)
    notes += separation_notes(fit)
    if collapsed:
        notes += collapsed_notes(fit)
    notes += data_notes(fit, hidden)
    notes += imputation_notes(fit, tested=bool(tested.sections))
    notes += uncertainty_notes(fit, corrected, tested=bool(tested.sections))
    return Summary(_title(fit), sections, notes)
