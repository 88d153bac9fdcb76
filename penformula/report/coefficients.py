"""A summary's tables of coefficients, and of effects against reference levels.

A factor's sum-to-zero coefficient and its ratio against the reference level measure different
contrasts, so the two never share a row.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..design.coding import deviation_coding
from ..design.layout import MainEffect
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
    """Return the multiplier that standardizes each coefficient, which is its column's sd.

    The multiplier is 1 for the levels of collapsed factors, and for the intercept.
    """
    return np.append(Scaling(fit.design).sd, np.ones(fit.layout.size - fit.layout.n_dense))


def strongest(fit: Fit, terms: list[int], rows: int) -> list[int]:
    """Return the terms with the largest standardized coefficients, in the order of the model.

    The terms have at most `rows` coefficients in all, except that the strongest is always kept.
    """
    layout = fit.layout
    size = np.abs(fit.estimate.coefficients) * spreads(fit)
    order = sorted(terms, key=lambda t: -size[layout.span(t)].max(initial=0))
    used = np.cumsum([len(layout.places(t)) for t in order])
    return sorted(order[: max(int((used <= rows).sum()), 1)])


def _is_by_level(main: MainEffect) -> bool:
    """Return whether the factor is shown by level, as for sum, treatment or indicator coding."""
    deviation = deviation_coding(len(main.coding))
    return bool(np.array_equal(main.coding, deviation) or np.isin(main.coding, (0, 1)).all())


class _Rows(NamedTuple):
    """The rows of the coefficient table that belong to one term, or to the intercept."""

    labels: list[str]
    params: slice  # the term's positions in the fit's `params`
    coding: Floats  # the matrix that turns the term's params into `values`
    values: Floats
    group: str  # the names of the term's groups, or "(free)", or ""
    notes: list[str]
    term: int | None = None  # None unless the term is one numeric column, which can show a ratio


def _term_rows(fit: Fit, params: Floats, term: int, group: str) -> _Rows:
    """Return a term's rows: one for each column, or for each level of a factor shown by level."""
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
        # Going through `params` would give fused levels values that differ by rounding error.
        values = level_effects(layout, term, fit.estimate.coefficients)
    else:
        values = coding @ params[own] + 0.0  # adding 0.0 turns -0.0 into 0.0
    lost = np.isin(layout.places(term), fit.estimate.aliased)
    if not main:
        notes = ["aliased" if flag else "" for flag in lost]
    elif lost.any():  # one aliased column affects the value of every level
        notes = ["aliased" if lost.all() else "partly aliased"] * len(labels)
    else:
        notes = [""] * len(labels)
    return _Rows(labels, own, coding, values, group, notes, term if has_ratios else None)


def _blocks_of_terms(fit: Fit) -> tuple[dict[int, int], dict[int, list[str]]]:
    """Return each term's first block, and the names of each term's groups, or "(free)".

    A term that is in a selected group is not counted in any group that was left out.
    """
    layout = fit.layout
    active = set(fit.estimate.active)
    selected = {t for b in active for t in layout.blocks[b].terms}
    first: dict[int, int] = {}
    groups: dict[int, list[str]] = {}
    for b, block in enumerate(layout.blocks):
        for t in block.terms:
            if t in selected and b not in active:
                continue
            first.setdefault(t, b)
            if block.grouped:
                groups.setdefault(t, []).append(block.name)
            elif block.role == "free":
                groups[t] = ["(free)"]
    return first, groups


def has_table_of_effects(fit: Fit, terms: list[int]) -> bool:
    """Return whether effects need a table of their own, as factors and interactions do."""
    spec = fit.training.spec
    interacts = not set(fit.without_rows.listed).isdisjoint(fit.layout.interactions)
    return interacts or any(factors_of(spec, t) for t in terms)


def _estimates(fit: Fit, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `effect_rows` to print, with `estimate` renamed for the family."""
    shown = ["estimate"]
    if fit.estimate.is_classical:
        shown += ["lower", "upper", "df", "p", "fmi"]
    name = fit.design.outcome.family.ratio or "difference"
    return rows.filter(shown).rename(columns={"estimate": name})


def _ratios(fit: Fit, parts: list[_Rows]) -> pd.DataFrame:
    """Return the ratio columns of the coefficient table, with NaN in rows that have no ratio."""
    terms = [part.term for part in parts if part.term is not None]
    rows = effect_rows(fit.without_rows, terms, choose_references(fit.predictor))
    has_ratio = np.array([part.term is not None for part in parts for _ in part.labels], bool)
    return _estimates(fit, rows).set_axis(np.flatnonzero(has_ratio)).reindex(range(len(has_ratio)))


def coefficient_section(fit: Fit, terms: list[int], with_ratios: bool) -> Section:
    """Return the table of the intercept and these terms' coefficients, with its caption.

    `with_ratios` means that the summary has no separate table of effects, so any ratios go here.
    """
    layout = fit.layout
    params = layout.to_params @ fit.estimate.coefficients
    parts = []
    if layout.firsts[0] == 1:
        parts.append(_Rows(["Intercept"], slice(1), np.eye(1), params[:1], "", [""]))
    first_block, groups = _blocks_of_terms(fit)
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
    """Return the rows of `table()` for these terms and their margins, with a caption."""
    fitted = fit.without_rows
    shown = {*terms, *fit.layout.margins_of(set(terms).intersection(fitted.listed))}
    first_block, _ = _blocks_of_terms(fit)
    listed = sorted((t for t in fitted.listed if t in shown), key=first_block.__getitem__)
    rows = effect_rows(fitted, listed, choose_references(fit.predictor))
    table = row_counts(fitted, rows).join(_estimates(fit, rows))
    if any(notes := printed_notes(rows).tolist()):
        table["note"] = notes
    name = (fit.design.outcome.family.ratio or "difference").capitalize()
    caption = f"{name}s, as in table(): against the reference level, or per unit"
    return caption, table.set_axis(pd.Index(row_labels(fit.training.spec, rows), dtype=object))
