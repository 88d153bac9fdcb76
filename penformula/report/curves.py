"""The plot of a numeric column's fitted effect, summed over all terms that use the column."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..data.factors import Factor, level_counts
from ..data.table import Table
from ..inference.table import estimates, reference_class, row_contrasts, terms_using
from ..results.contrasts import choose_references, class_contrasts
from ..results.fit import Fit
from .canvas import axes, legend, literal, log_axis, rug, short
from .cells import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 200  # the number of points at which a curve is evaluated
_MOST_CURVES = 8  # an interacting column gets a curve for each value if it has no more than this


def curve_column(fit: Fit, name: str) -> str | None:
    """Return the numeric column that `name` refers to, or None if there is no curve to draw.

    `name` is a data column, or a term that is made from one column, such as log(x).
    """
    spec = fit.training.spec
    named = [t for t, term in enumerate(fit.layout.terms) if term.name == name]
    if any(t in fit.layout.factors for t in named):
        return None
    if named and len(columns := spec.columns_of(named)) == 1:
        name = columns[0]
    if name not in spec.columns or any(main.label == name for main in fit.layout.factors.values()):
        return None
    table = Table(fit.training.columns([name]))
    return None if table.is_date(name) or isinstance(table.column(name), Factor) else name


def _held_values(fit: Fit, names: list[str]) -> list[dict[str, Any]]:
    """Return, for each curve, the values at which the interacting columns `names` are held.

    The first column with few values gets a curve for each value. The other columns are held at
    their median if they are numeric, and otherwise at their mode.
    """
    table = Table(fit.training.columns(names))
    typical: dict[str, Any] = {}
    varied: list[dict[str, Any]] = []
    for name in names:
        factor = table.factor(name)
        counts = level_counts(factor)
        if not varied and np.count_nonzero(counts) <= _MOST_CURVES:
            varied = [{name: level} for level, n in zip(factor.levels, counts) if n]
        elif table.is_numeric(name):
            typical[name] = table.given(name).quantile(0.5, "lower")
        else:
            typical[name] = factor.levels[np.argmax(counts)]
    return [own | typical for own in varied or [{}]]


def plot_curve(fit: Fit, name: str, ax: Axes | None) -> Axes:
    """Draw the effect of column `name` against its median, with a band for an unpenalized fit."""
    spec = fit.training.spec
    fitted = fit.without_rows
    x = np.asarray(Table(fit.training.columns([name])).column(name))
    is_observed = ~np.isnan(x)  # an expression may handle missing values itself
    if holes := fit.design.holes:
        is_observed &= ~holes.imputed_rows([name])
    x = x[is_observed]
    median = float(np.quantile(x, 0.5, method="lower"))
    grid = np.unique(x)
    if len(grid) > 2:
        grid = np.union1d(np.linspace(x.min(), x.max(), _POINTS), [median])
    terms = terms_using(fitted, [name])
    others = [column for column in spec.columns_of(terms) if column != name]

    ax = axes(ax)
    lines = []
    labels = []
    references = choose_references(fit.predictor)
    by_class = class_contrasts(spec, references)
    for held, k in product(_held_values(fit, others), by_class):
        rows = pd.DataFrame({name: np.append(median, grid), **held})
        curve = estimates(fitted, row_contrasts(fitted, terms, rows) @ by_class[k])
        lines += ax.plot(grid, curve["estimate"], linewidth=1.6)
        parts = [f"{column} = {plain(value)}" for column, value in held.items()]
        if fit.layout.n_equations > 1:
            parts.insert(
                0, f"{short(spec.family.classes[k])} vs {short(reference_class(spec, references))}"
            )
        labels.append(", ".join(parts))
        if fit.estimate.is_classical:
            lower, upper = (
                curve[end].where(grid != median, curve["estimate"]) for end in ("lower", "upper")
            )
            ax.fill_between(
                grid, lower, upper, color=lines[-1].get_color(), alpha=0.15, linewidth=0
            )
    if any(labels):
        legend(ax, lines, labels)
    ratio = spec.family.ratio
    ax.axhline(1 if ratio else 0, color="0.4", linewidth=0.8)
    if ratio:
        ax.set_yscale("log")
        log_axis(ax.yaxis)
    rug(ax, x)
    label = f"{ratio or 'difference'} against {short(name)} = {median:.6g}"
    if fit.estimate.is_classical:
        label += "\n(95% interval)"
    ax.set_xlabel(short(name), **literal(name))
    ax.set_ylabel(label, **literal(name))
    ax.set_title(fit.estimate.method + ("" if terms else ": not selected"), fontsize=10)
    return ax
