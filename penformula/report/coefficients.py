"""The table of coefficients in a summary."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..formula.coding import deviation_coding
from ..formula.layout import Layout, MainEffect
from ..formula.syntax import label_of
from ..inference.table import effect_rows
from ..inference.wald import wald_table
from ..penalties.scaling import Scaling
from ..results.comparisons import choose_references, factors_of, is_curve
from ..results.effects import level_effects
from ..results.fit import Fit
from .cells import plain


def spreads(fit: Fit) -> Floats:
    """By coefficient, what puts it on the scale of the linear predictor: a column's sd, or 1."""
    return np.append(Scaling(fit.design).sd, np.ones(fit.layout.size - fit.layout.dense))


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
    term: int | None = None  # if its rows are those of its effects against a reference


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
        has_ratios = True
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


def _ratios(fit: Fit, parts: list[_Rows]) -> pd.DataFrame:
    """A row for each of theirs. Those of a basis, or of an interaction of factors, are empty."""
    terms = [part.term for part in parts if part.term is not None]
    rows = effect_rows(fit.findings, terms, choose_references(fit.training.spec))
    has_ratio = np.array([part.term is not None for part in parts for _ in part.labels], bool)
    rows = rows.set_axis(np.flatnonzero(has_ratio)).reindex(range(len(has_ratio)))
    shown = ["estimate", "lower", "upper", "df", "p"] if fit.estimate.is_classical else ["estimate"]
    table = rows.filter(shown).rename(columns={"estimate": fit.design.outcome.family.ratio})
    return table.assign(reference=rows["reference"].eq(True))


def coefficient_table(fit: Fit, terms: list[int], intercept: bool) -> pd.DataFrame:
    """A row for each column of these terms, or for each level where the contrasts are by level."""
    params = fit.predictor.params.to_numpy()
    intercept = intercept and fit.layout.firsts[0] == 1
    parts = [_Rows(["Intercept"], slice(1), np.eye(1), params[:1], "", [""])] if intercept else []
    first_block, groups = _blocks_of_terms(fit.layout)
    for t in sorted(terms, key=first_block.__getitem__):
        parts.append(_term_rows(fit, params, t, ", ".join(groups.get(t, []))))

    values = np.concatenate([np.empty(0), *(part.values for part in parts)])
    index = pd.Index([label for part in parts for label in part.labels], dtype=object)
    table = pd.DataFrame({"coef": values}, index)
    group_names = [part.group for part in parts for _ in part.labels]
    if any(group_names):
        table.insert(0, "group", group_names)
    family = fit.design.outcome.family
    if fit.estimate.covariance and parts:
        contrasts = np.vstack([part.coding @ fit.layout.to_params[part.params] for part in parts])
        wald = wald_table(family, fit.estimate.covariance, values, contrasts)
        table = table.assign(**(wald[["std err"]] if family.ratio else wald).set_axis(index))
    if family.ratio:
        ratios = _ratios(fit, parts).set_axis(index)
        table = table.assign(**ratios.drop(columns="reference"))
    notes = [note for part in parts for note in part.notes]
    if family.ratio:
        notes = [note or "reference" * flag for note, flag in zip(notes, ratios["reference"])]
    if any(notes):
        table["note"] = notes
    return table
