"""A summary's tables of coefficients, and of effects against reference levels.

No row holds both a sum-to-zero coefficient and a ratio against a reference: they differ.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..design.coding import deviation_coding
from ..design.layout import Layout, MainEffect
from ..formula.syntax import label_of
from ..inference.table import NOT_ESTIMABLE, effect_rows, printed_notes, row_counts, row_labels
from ..inference.wald import wald_table
from ..penalties.scaling import Scaling
from ..results.contrasts import choose_references, factors_of, is_curve
from ..results.effects import level_effects
from ..results.fit import Fit
from .cells import plain
from .tables import Section


def spreads(fit: Fit) -> Floats:
    """By coefficient, what puts it on the scale of the linear predictor: a column's sd, or 1."""
    return np.append(Scaling(fit.design).sd, np.ones(fit.layout.size - fit.layout.n_dense))


def strongest(fit: Fit, terms: list[int], rows: int) -> list[int]:
    """The terms with the largest standardized coefficients that fill `rows`, in their own order."""
    layout = fit.layout
    size = np.abs(fit.estimate.coefficients) * spreads(fit)
    order = sorted(terms, key=lambda t: -size[layout.span(t)].max(initial=0))
    used = np.cumsum([len(layout.places(t)) for t in order])
    return sorted(order[: max(int((used <= rows).sum()), 1)])


def _is_by_level(main: MainEffect) -> bool:
    """Do the contrasts give each level a value of its own: sum, treatment, or none at all?"""
    deviation = deviation_coding(len(main.coding))
    return bool(np.array_equal(main.coding, deviation) or np.isin(main.coding, (0, 1)).all())


class _Rows(NamedTuple):
    """Those of one term. Their values are `coding` times its slice of `params`."""

    labels: list[str]
    params: slice
    coding: Floats
    values: Floats
    group: str
    notes: list[str]
    term: int | None = None  # if it is one column, whose coefficient has a ratio


def _term_rows(fit: Fit, params: Floats, term: int, group: str) -> _Rows:
    layout = fit.layout
    own = slice(layout.firsts[term], layout.firsts[term + 1])
    spec = fit.training.spec
    labels = layout.names[own]
    for variable in factors_of(spec, term):
        labels = [label.replace(f"{variable}[", f"{label_of(variable)}[") for label in labels]
    has_ratios = not (factors_of(spec, term) or is_curve(spec, term))
    coding: Floats = np.eye(len(labels))
    main = layout.factors.get(term)
    if main and _is_by_level(main):
        labels = [f"{main.label}[{plain(level)}]" for level in main.levels]
        coding = main.coding
    if main and main.sums_to_zero and term != layout.constant:
        values = level_effects(layout, term, fit.estimate.coefficients)  # whose ties are exact
    else:
        values = coding @ params[own] + 0.0  # which turns -0.0 into 0.0
    lost = np.isin(layout.places(term), fit.estimate.aliased)
    if not main:
        notes = ["aliased" if flag else "" for flag in lost]
    elif lost.any():  # one such column unsettles every level
        notes = ["aliased" if lost.all() else "partly aliased"] * len(labels)
    else:
        notes = [""] * len(labels)
    return _Rows(labels, own, coding, values, group, notes, term if has_ratios else None)


def _blocks_of_terms(layout: Layout) -> tuple[dict[int, int], dict[int, list[str]]]:
    """Each term's first block, and the names of its groups."""
    first: dict[int, int] = {}
    groups: dict[int, list[str]] = {}
    for b, block in enumerate(layout.blocks):
        for t in block.terms:
            first.setdefault(t, b)
            if block.grouped:
                groups.setdefault(t, []).append(block.name)
            elif block.role == "free":
                groups[t] = ["(free)"]
    return first, groups


def has_table_of_effects(fit: Fit, terms: list[int]) -> bool:
    """Would the effects of these terms differ from their coefficients?"""
    spec = fit.training.spec
    interacts = not set(fit.without_rows.listed).isdisjoint(fit.layout.interactions)
    return interacts or any(factors_of(spec, t) for t in terms)


def _estimates(fit: Fit, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of some `effect_rows` that the fit has, under the family's name."""
    shown = ["estimate", "lower", "upper", "df", "p"] if fit.estimate.is_classical else ["estimate"]
    name = fit.design.outcome.family.ratio or "difference"
    return rows.filter(shown).rename(columns={"estimate": name})


def _ratios(fit: Fit, parts: list[_Rows]) -> pd.DataFrame:
    """A row for each of theirs. Those of the intercept and of a basis are empty."""
    terms = [part.term for part in parts if part.term is not None]
    rows = effect_rows(fit.without_rows, terms, choose_references(fit.predictor))
    has_ratio = np.array([part.term is not None for part in parts for _ in part.labels], bool)
    return _estimates(fit, rows).set_axis(np.flatnonzero(has_ratio)).reindex(range(len(has_ratio)))


def coefficient_section(fit: Fit, terms: list[int], with_ratios: bool) -> Section:
    """A row for each column of these terms, or for each level where the contrasts are by level."""
    layout = fit.layout
    params = layout.to_params @ fit.estimate.coefficients
    parts = []
    if layout.firsts[0] == 1:
        parts.append(_Rows(["Intercept"], slice(1), np.eye(1), params[:1], "", [""]))
    first_block, groups = _blocks_of_terms(layout)
    for t in sorted(terms, key=first_block.__getitem__):
        parts.append(_term_rows(fit, params, t, ", ".join(groups.get(t, []))))

    values = np.concatenate([np.empty(0), *(part.values for part in parts)])
    index = pd.Index([label for part in parts for label in part.labels], dtype=object)
    notes = [note for part in parts for note in part.notes]
    table = pd.DataFrame({"coef": values}, index)
    family = fit.design.outcome.family
    if fit.estimate.covariance and parts:
        contrasts = np.vstack([part.coding @ layout.to_params[part.params] for part in parts])
        finite = fit.predictor.is_finite(contrasts)
        notes = [note if own else NOT_ESTIMABLE for note, own in zip(notes, finite)]
        table["coef"] = values = np.where(finite, values, np.nan)
        wald = wald_table(family, fit.estimate.covariance, values, contrasts)
        table = table.assign(**(wald[["std err"]] if family.ratio else wald).set_axis(index))
    if family.ratio and with_ratios:
        table = table.assign(**_ratios(fit, parts).set_axis(index))
    if any(group_names := [part.group for part in parts for _ in part.labels]):
        table.insert(0, "group", group_names)
    if any(notes):
        table["note"] = notes
    if with_ratios:
        return "", table
    factors = [t for t in terms if t in layout.factors and t != layout.constant]
    if any(layout.factors[t].sums_to_zero for t in factors):
        return "Coefficients, as in params: those of each factor sum to zero", table
    return "Coefficients, as in params", table


def effect_section(fit: Fit, terms: list[int]) -> Section:
    """Return the numbers of `table()`, for those of these terms that it lists and their margins."""
    fitted = fit.without_rows
    shown = {*terms, *fit.layout.margins_of(set(terms).intersection(fitted.listed))}
    first_block, _ = _blocks_of_terms(fit.layout)
    listed = sorted((t for t in fitted.listed if t in shown), key=first_block.__getitem__)
    rows = effect_rows(fitted, listed, choose_references(fit.predictor))
    table = row_counts(fitted, rows).join(_estimates(fit, rows))
    if any(notes := printed_notes(rows).tolist()):
        table["note"] = notes
    name = (fit.design.outcome.family.ratio or "difference").capitalize()
    caption = f"{name}s, as in table(): against the reference level, or per unit"
    return caption, table.set_axis(pd.Index(row_labels(fit.training.spec, rows), dtype=object))
