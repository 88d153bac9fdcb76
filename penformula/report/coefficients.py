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
from ..design.layout import Layout, MainEffect
from ..formula.syntax import label_of
from ..inference.table import (
    NOT_ESTIMABLE,
    effect_rows,
    printed_notes,
    reference_class,
    row_counts,
    row_labels,
)
from ..inference.wald import wald_table
from ..penalties.scaling import Scaling
from ..results.contrasts import choose_references, factors_of, is_curve
from ..results.effects import level_effects
from ..results.fit import Fit
from .cells import plain
from .tables import Section


def spreads(fit: Fit) -> Floats:
    """Return the multiplier that standardizes each slope, which is its column's sd.

    The multiplier is 1 for the levels of collapsed factors.
    """
    return np.append(Scaling(fit.design).sd, np.ones(fit.layout.n_slopes - fit.layout.n_dense))


def strongest(fit: Fit, terms: list[int], rows: int) -> list[int]:
    """Return the terms with the largest standardized coefficients, in the order of the model.

    The terms have at most `rows` coefficients in all, except that the strongest is always kept.
    """
    layout = fit.layout
    size = layout.sizes(fit.estimate.coefficients) * spreads(fit)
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


def _term_rows(fit: Fit, params: Floats, slopes: Floats, term: int, group: str) -> _Rows:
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
        values = level_effects(layout, term, slopes)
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
    return interacts or fit.layout.n_equations > 1 or any(factors_of(spec, t) for t in terms)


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


def _equation_rows(fit: Fit, terms: list[int], equation: int) -> list[_Rows]:
    """Return the rows of the intercept and of these terms, in one of the model's equations."""
    layout = fit.layout
    params = (layout.to_params @ fit.estimate.coefficients)[equation * len(layout.names) :]
    slopes = layout.slopes(fit.estimate.coefficients)[equation]
    parts = []
    if layout.firsts[0] == 1:
        parts.append(_Rows(["Intercept"], slice(1), np.eye(1), params[:1], "", [""]))
    first_block, groups = _blocks_of_terms(fit)
    for t in sorted(terms, key=first_block.__getitem__):
        parts.append(_term_rows(fit, params, slopes, t, ", ".join(groups.get(t, []))))
    return parts


def _contrasts(layout: Layout, parts: list[_Rows], equation: int) -> Floats:
    """Return the contrasts of the coefficients that give these rows' values in one equation."""
    to_params = layout.to_params[equation * len(layout.names) :]
    return np.vstack([part.coding @ to_params[part.params] for part in parts])


def coefficient_section(fit: Fit, terms: list[int], with_ratios: bool) -> Section:
    """Return the table of the intercept and these terms' coefficients, with its caption.

    `with_ratios` means that the summary has no separate table of effects, so any ratios go here.
    """
    layout = fit.layout
    family = fit.design.outcome.family
    names = [f"coef[{name}]" for name in family.classes] if layout.n_equations > 1 else ["coef"]
    equations = [_equation_rows(fit, terms, k) for k in range(layout.n_equations)]
    parts = equations[0]
    index = pd.Index([label for part in parts for label in part.labels], dtype=object)
    notes = [note for part in parts for note in part.notes]
    table = pd.DataFrame(index=index)
    for k, (name, own) in enumerate(zip(names, equations)):
        table[name] = np.concatenate([np.empty(0), *(part.values for part in own)])
        if fit.estimate.runaway and parts:
            finite = fit.predictor.is_finite(_contrasts(layout, parts, k))
            notes = [note if is_finite else NOT_ESTIMABLE for note, is_finite in zip(notes, finite)]
            table[name] = table[name].where(finite)
    if fit.estimate.covariance and parts and layout.n_equations == 1:
        values = table["coef"].to_numpy()
        wald = wald_table(family, fit.estimate.covariance, values, _contrasts(layout, parts, 0))
        table = table.assign(**(wald[["std err"]] if family.ratio else wald).set_axis(index))
    if family.ratio and with_ratios:
        table = table.assign(**_ratios(fit, parts).set_axis(index))
    if any(group_names := [part.group for part in parts for _ in part.labels]):
        table.insert(0, "group", group_names)
    if any(notes):
        table["note"] = notes
    if with_ratios:
        return "", table
    if layout.n_equations > 1:
        return "Coefficients, as in params: each row sums to zero over the classes", table
    factors = [t for t in terms if t in layout.factors and t != layout.constant]
    if any(layout.factors[t].sums_to_zero for t in factors):
        return "Coefficients, as in params: those of each factor sum to zero", table
    return "Coefficients, as in params", table


def _effect_table(fit: Fit, rows: pd.DataFrame) -> pd.DataFrame:
    """Return some `effect_rows` as they are printed, with their counts and notes."""
    rows = rows.reset_index(drop=True)
    table = row_counts(fit.without_rows, rows).join(_estimates(fit, rows))
    if any(notes := printed_notes(rows).tolist()):
        table["note"] = notes
    return table.set_axis(pd.Index(row_labels(fit.training.spec, rows), dtype=object))


def effect_sections(fit: Fit, terms: list[int]) -> list[Section]:
    """Return the rows of `table()` for these terms and their margins, with a caption.

    A multinomial model has a section for each class if it has intervals, and otherwise a column.
    """
    fitted = fit.without_rows
    spec = fit.training.spec
    shown = {*terms, *fit.layout.margins_of(set(terms).intersection(fitted.listed))}
    first_block, _ = _blocks_of_terms(fit)
    listed = sorted((t for t in fitted.listed if t in shown), key=first_block.__getitem__)
    references = choose_references(fit.predictor)
    rows = effect_rows(fitted, listed, references)
    name = (spec.family.ratio or "difference").capitalize()
    if fit.layout.n_equations == 1 or rows.empty:
        caption = f"{name}s, as in table(): against the reference level, or per unit"
        return [(caption, _effect_table(fit, rows))]

    against = f"against {plain(reference_class(spec, references))}, as in table()"
    tables = {
        plain(spec.family.classes[k]): _effect_table(fit, own) for k, own in rows.groupby("class")
    }
    if fit.estimate.is_classical:
        return [(f"{name}s of {label} {against}", own) for label, own in tables.items()]
    first, *_ = tables.values()
    ratios = {f"OR[{label}]": own[spec.family.ratio].to_numpy() for label, own in tables.items()}
    table = first[["n"]].assign(**ratios, **first.filter(["note"]))
    return [(f"{name}s of each class {against}", table)]
