"""The effects of `table()` and `contrast()`: ratios or differences, against reference levels."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Floats, as_counts
from ..data.table import Table
from ..design.classes import class_index
from ..design.spec import Spec
from ..errors import DataError, OptionError, UnavailableError, listing, nearest
from ..families.glm import exp
from ..fitting.likelihood.covariance import FEW_CLUSTERS
from ..fitting.likelihood.estimability import estimable
from ..formula.syntax import label_of
from ..results.contrasts import (
    References,
    choose_references,
    class_contrasts,
    factors_of,
    is_curve,
    term_contrasts,
)
from ..results.without_rows import COUNTS, FitWithoutRows, n_counts
from .wald import wald_table

ESTIMATES = ["estimate", "lower", "upper", "p"]
NOT_ESTIMABLE = "not estimable"
Per = Literal["unit", "sd"]  # the change in a numeric variable whose effect is reported


def estimates(fitted: FitWithoutRows, contrasts: Any, alpha: float = 0.05) -> pd.DataFrame:
    """Return the ESTIMATES columns for each row of `contrasts`, which may be sparse.

    Estimates and limits are exponentiated if the family reports ratios. Limits and p-values are NaN
    unless the fit is unpenalized, and a contrast that is not estimable is NaN throughout. A `df`
    column is added if any contrast has degrees of freedom of its own, and `fmi` if the fit is
    pooled over imputations.
    """
    family = fitted.predictor.spec.family
    values = contrasts @ fitted.predictor.coefficients + 0.0  # adding 0.0 turns -0.0 into 0.0
    table = pd.DataFrame({"estimate": values}).reindex(columns=ESTIMATES)
    if fitted.covariance is not None:
        contrasts = sparse.csr_array(contrasts).toarray()
        wald = wald_table(family, fitted.covariance, values, contrasts, alpha)
        table = table.assign(**wald.filter(["lower", "upper", "p", "df", "fmi"]))
        aliased = wald["std err"].isna() & contrasts.any(axis=1)
        finite = fitted.predictor.is_finite(contrasts)
        table.loc[aliased | ~finite | ~estimable(contrasts, fitted.null)] = np.nan
    if family.ratio:
        table[ESTIMATES[:3]] = exp(table[ESTIMATES[:3]].to_numpy())
    return table


def _joint_pvalue(fitted: FitWithoutRows, term: int, contrasts: sparse.csr_array) -> float:
    """Return the joint Wald p-value of a spline or polynomial, whose effects are `contrasts`.

    The p-value is NaN if the fit has no covariance, or if any of the effects diverges.
    """
    predictor = fitted.predictor
    layout = predictor.spec.layout
    if fitted.held is None:  # a model saved in format 1 tests the term's own coefficients
        contrasts = sparse.eye_array(layout.size, format="csr")[layout.places(term)]
    if fitted.covariance is None or not predictor.is_finite(contrasts).all():
        return np.nan
    return fitted.covariance.joint(contrasts.toarray(), predictor.coefficients).pvalue


def term_label(spec: Spec, term: int) -> str:
    """Return a term's label, in which a factor is called by its column: race for C(race)."""
    own = spec.layout.terms[term]
    if not factors_of(spec, term):
        return own.name
    return ":".join(map(label_of, own.variables))


def level_label(spec: Spec, term: int, cell: tuple[int, ...]) -> Any:
    """Return a factor's level, or the levels of an interaction's cell joined by colons."""
    levels = [spec.encoder.levels[v][k] for v, k in zip(factors_of(spec, term), cell)]
    if len(levels) == 1 and not isinstance(levels[0], tuple):
        return levels[0]
    parts = (level if isinstance(level, tuple) else (level,) for level in levels)
    return ":".join(str(part) for own in parts for part in own)


def _sd_of(fitted: FitWithoutRows, term: int) -> float:
    """Return the product of the sds of the term's numeric variables, or NaN if it has none."""
    spec = fitted.predictor.spec
    if fitted.sds is None:
        raise UnavailableError('This file does not record the sds for per="sd". Fit again.')
    sds = [fitted.sds[v] for v in spec.layout.terms[term].variables if v in fitted.sds]
    return math.prod(sds) if sds and not is_curve(spec, term) else np.nan


def effect_rows(
    fitted: FitWithoutRows,
    terms: list[int],
    references: References,
    alpha: float = 0.05,
    per: Per = "unit",
) -> pd.DataFrame:
    """Return a row of `estimates` for each effect of these terms, with columns that describe it.

    `term` is the term's number. `cell` holds the level codes of the term's factors, and `level`
    their label. `condition` says where interacting variables are held, and `reference` marks
    reference levels. A spline or polynomial is one row with only a joint p-value, and its `cell` is
    None. A multinomial model has these rows for each `class` but the reference, given by its index.
    """
    spec = fitted.predictor.spec
    rows: list[tuple[int, int, tuple[int, ...] | None, Any, str]] = []
    parts = [sparse.csr_array((0, spec.layout.size))]
    joint = {}
    of_terms = {t: term_contrasts(fitted, t, references) for t in terms}
    for (k, to_class), t in product(class_contrasts(spec, references).items(), terms):
        cells, contrasts, conditions = of_terms[t]
        if spec.layout.n_equations > 1:
            contrasts = contrasts @ to_class
        condition = f"at {', '.join(conditions)}" if conditions else ""
        if is_curve(spec, t):
            joint[len(rows)] = _joint_pvalue(fitted, t, contrasts)
            rows.append((k, t, None, "", condition))
            parts.append(sparse.csr_array((1, spec.layout.size)))
        else:
            rows += [(k, t, cell, level_label(spec, t, cell), condition) for cell in cells]
            step = _sd_of(fitted, t) if per == "sd" else np.nan
            parts.append(contrasts * step if step > 0 else contrasts)
    contrasts = sparse.csr_array(sparse.vstack(parts))
    table = estimates(fitted, contrasts, alpha)
    labels = ["class", "term", "cell", "level", "condition"]
    table[labels] = pd.DataFrame(rows, columns=labels, dtype=object)
    table["reference"] = table["cell"].notna() & (np.diff(contrasts.indptr) == 0)
    table.loc[table["reference"], "condition"] = ""
    for k, pvalue in joint.items():
        table.loc[k, ["estimate", "p"]] = np.nan, pvalue
    return table


def intervals_need_rows(fitted: FitWithoutRows) -> bool:
    """Return whether any interval of `table()` needs more of the rows than a file may hold.

    That is so with the correction for few clusters, and if a very small cell has its own variance.
    """
    sources = fitted.covariance.sources if fitted.covariance else ()
    if any(source.components and source.components.reveals_rows for source in sources):
        return True
    if not (sources and sources[0].sandwich):
        return False
    if sources[0].sandwich.clusters < FEW_CLUSTERS:
        return True
    references = choose_references(fitted.predictor)
    tables = (
        effect_rows(replace(fitted, covariance=own), fitted.listed, references) for own in sources
    )
    return any("df" in table for table in tables)


def row_counts(fitted: FitWithoutRows, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the people, events and exposure of each of the `effect_rows`, where they apply."""
    spec = fitted.predictor.spec
    counts = np.zeros((len(rows), len(COUNTS)))
    for own, k, t, cell in zip(counts, rows["class"], rows["term"], rows["cell"]):
        totals = fitted.counts[t][cell or ()].reshape(-1, n_counts(spec.family)).sum(axis=0)
        own[:] = (totals[0], totals[1 + k], 0) if spec.layout.n_equations > 1 else totals
    table = pd.DataFrame(counts, columns=list(COUNTS))
    if not (spec.offsets and table["exposure"].any()):
        del table["exposure"]
    if not spec.family.has_events:
        del table["events"]
    for name in table.columns.intersection(["n", "events"]):
        table[name] = as_counts(table[name].to_numpy())
    return table


def row_notes(rows: pd.DataFrame) -> pd.Series:
    """Return a note for each of the `effect_rows`: its condition, or that it is not estimable."""
    has_none = rows["estimate"].isna() & rows["cell"].notna()
    return rows["condition"].mask(has_none, NOT_ESTIMABLE)


def printed_notes(rows: pd.DataFrame) -> pd.Series:
    """Return the `row_notes` with reference levels marked too, for a summary or a plot."""
    return row_notes(rows).mask(rows["reference"], "reference")


def reference_class(spec: Spec, references: References) -> Any:
    """Return the class against which a multinomial model's ratios are given."""
    return spec.family.classes[references[spec.response_variables[0]]]


def paper_table(
    fitted: FitWithoutRows, reference: Mapping[str, Any] | None, alpha: float, per: Per
) -> pd.DataFrame:
    """Return the result of `table()`: counts and effects, indexed by term and level."""
    spec = fitted.predictor.spec
    references = choose_references(fitted.predictor, reference)
    rows = effect_rows(fitted, fitted.listed, references, alpha, per)
    table = row_counts(fitted, rows)
    if per == "sd":
        table["sd"] = [_sd_of(fitted, t) for t in rows["term"]]
    table = table.join(rows[ESTIMATES])
    if any(notes := row_notes(rows).tolist()) and fitted.held is not None:
        table["note"] = notes
    labels = {"term": [term_label(spec, t) for t in rows["term"]], "level": rows["level"]}
    if spec.layout.n_equations == 1:
        return table.set_axis(labelled(labels))
    table = table.set_axis(
        labelled({"class": [spec.family.classes[k] for k in rows["class"]]} | labels)
    )
    return table.rename_axis(columns=f"against {reference_class(spec, references)}")


def row_labels(spec: Spec, rows: pd.DataFrame) -> list[str]:
    """Return one label for each of the `effect_rows`, such as race[white]."""
    return [
        term_label(spec, t) + (f"[{level}]" if level != "" else "")
        for t, level in zip(rows["term"], rows["level"])
    ]


def labelled(labels: Mapping[str, Any]) -> pd.MultiIndex:
    """Return the index of `table()`, given each row's term, level and any class, by name.

    Labels are coded in order of appearance, so that pandas can look one up without sorting.
    """
    codes, levels = zip(*(pd.Index(own, dtype=object).factorize() for own in labels.values()))
    return pd.MultiIndex(levels, codes, names=list(labels))


def terms_using(fitted: FitWithoutRows, names: list[str]) -> list[int]:
    """Return the terms that `table()` lists and that use any of these data columns."""
    spec = fitted.predictor.spec
    return [t for t in fitted.listed if not set(spec.columns_of([t])).isdisjoint(names)]


def row_contrasts(fitted: FitWithoutRows, terms: list[int], rows: pd.DataFrame) -> Floats:
    """Return the contrast of each later row of data with the first row, in these terms alone."""
    table = Table(rows)
    if not table.complete(rows.columns).all():
        raise DataError("A value to compare is missing.")
    columns = fitted.predictor.spec.design_rows(terms, table)
    return columns[1:] - columns[0]


def contrast(fitted: FitWithoutRows, values: Mapping[str, Any]) -> pd.Series | pd.DataFrame:
    """Return the ESTIMATES of `contrast()`, for the second value of each pair against the first.

    `values` gives each data column either a pair of values to compare, or one value to hold. A
    multinomial model has a row for each class but the reference.
    """
    spec = fitted.predictor.spec
    for name in values:
        if name not in spec.columns:
            raise OptionError(f"The model has no column {name!r}. {nearest(name, spec.columns)}")
    pairs = [name for name, value in values.items() if np.ndim(value)]
    if not pairs or any(np.shape(values[name]) != (2,) for name in pairs):
        raise OptionError("contrast() compares two values of a column, as in age=(50, 60).")
    terms = terms_using(fitted, pairs)
    if unsaid := [name for name in spec.columns_of(terms) if name not in values]:
        raise OptionError(
            f"The effect of {listing(pairs)} depends on {listing(unsaid)}. Give that a value too, "
            f"as in contrast({pairs[0]}=..., {unsaid[0]}=...)."
        )
    rows = pd.DataFrame({name: list(v) if name in pairs else [v, v] for name, v in values.items()})
    references = choose_references(fitted.predictor)
    contrasts = row_contrasts(fitted, terms, rows)
    by_class = class_contrasts(spec, references)
    found = estimates(fitted, np.vstack([contrasts @ own for own in by_class.values()]))[ESTIMATES]
    if spec.layout.n_equations == 1:
        return found.iloc[0].rename(spec.family.ratio or "difference")
    found.index = class_index(spec.family)[list(by_class)].rename("class")
    return found.rename_axis(columns=f"against {reference_class(spec, references)}")
