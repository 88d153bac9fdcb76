"""The forest plot of a fit's effects, and the choice of plot for `plot_effects()`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..errors import OptionError
from ..inference.grid import ReferenceGrid
from ..inference.means import By, Levels
from ..inference.table import NOT_ESTIMABLE, effect_rows, printed_notes, reference_class, row_labels
from ..results.contrasts import choose_references, is_curve
from ..results.fit import Fit
from .canvas import axes, legend, literal, log_axis, name_ticks, say_nothing_is_selected, short
from .coefficients import strongest
from .curves import curve_column, plot_curve
from .level_plot import plot_levels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 40  # the plot shows the strongest terms, up to this many coefficients
_TALLEST = 60  # the figure grows taller with its rows, up to this many rows
_BAND = 0.7  # the height over which the classes at one place are spread
_LARGEST_RATIO = 1e20  # ratios are clipped to this and its inverse, to keep the log axis finite


def _rows(fit: Fit, terms: list[int]) -> pd.DataFrame:
    """Return the terms' `effect_rows` in drawing order, each with a `label`, `kind` and `place`.

    Rows of one `kind` share a colour. The kind is the term's group, or the level's fused set. In
    a multinomial model it is the class, and the classes share the places on the axis.
    """
    layout = fit.layout
    groups = {t: block.name for block in layout.blocks if block.grouped for t in block.terms}
    table = effect_rows(fit.without_rows, terms, choose_references(fit.predictor))
    notes = printed_notes(table)
    if layout.n_equations > 1:  # another class at the same place may have an estimate
        notes = notes.replace(NOT_ESTIMABLE, "")
    labels = [
        short(label) + (f" ({short(note)})" if note else "")
        for label, note in zip(row_labels(fit.training.spec, table), notes)
    ]
    table = table.assign(label=labels, kind=[groups.get(t, "") for t in table["term"]], rank=0.0)
    if layout.n_equations > 1:
        table["kind"] = table["class"]
        table["place"] = table.groupby("class").cumcount()
        return table
    for t in layout.collapsed.values():
        own = table["term"] == t
        effects = fit.estimate.coefficients[layout.span(t)]
        if own.any() and not fit.estimate.is_classical:
            table.loc[own, "kind"] = [f"{t} {effect}" for effect in effects]
            table.loc[own, "rank"] = 0.0 if layout.is_ordered(t) else effects
    return table.sort_values(["term", "rank"], kind="stable").assign(place=np.arange(len(table)))


def _plot_forest(fit: Fit, terms: list[int], title: str, ax: Axes | None) -> Axes:
    """Draw the effects of these terms, with intervals if the fit is unpenalized."""
    table = _rows(fit, terms)
    values = table[["estimate", "lower", "upper"]]
    ratio = fit.design.outcome.family.ratio
    no_effect = 0.0
    if ratio:
        values = values.clip(1 / _LARGEST_RATIO, _LARGEST_RATIO)
        no_effect = 1.0
    names = table.drop_duplicates("place")["label"].tolist()
    position, classes = table["class"].factorize()
    ax = axes(ax, min(len(names) + (len(table) - len(names)) // 2, _TALLEST))
    places = table["place"] + _BAND * ((position + 0.5) / len(classes) - 0.5)
    colours = [f"C{k}" for k in table["kind"].factorize()[0]]
    label = ratio or "difference"
    if fit.layout.n_equations > 1:
        spec = fit.training.spec
        label += f" against {short(reference_class(spec, choose_references(fit.predictor)))}"
        marks = [ax.scatter([], [], c=f"C{k}", s=24) for k in range(len(classes))]
        labels = [short(spec.family.classes[k]) for k in classes]
        legend(ax, marks, labels, loc="upper left", bbox_to_anchor=(1, 1))
    if fit.estimate.is_classical:
        ax.hlines(places, values["lower"], values["upper"], colors=colours, linewidth=1.2)
        label += " (95% interval)"
    else:
        ax.hlines(places, no_effect, values["estimate"], colours, "dotted", linewidth=0.4)
    faces = ["white" if reference else own for own, reference in zip(colours, table["reference"])]
    ax.scatter(values["estimate"], places, c=faces, edgecolors=colours, s=24, zorder=3)
    ax.axvline(no_effect, color="0.4", linewidth=0.8)
    if ratio:
        ax.set_xscale("log")
        log_axis(ax.xaxis)
    name_ticks(ax.yaxis, names, shorten=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_xlabel(label, **literal(label))
    ax.set_title(title, fontsize=10)
    return ax


def _plot_factor(fit: Fit, term: int, ax: Axes | None) -> Axes:
    """Draw a factor's means if it is collapsed or in an `anova()`, and else its forest plot."""
    has_means = not fit.training.spec.family.classes
    if has_means and (fit.training.anova or fit.layout.is_collapsed(term)):
        grid = ReferenceGrid(fit.training)
        return plot_levels(fit, Levels(grid.profiles([grid.of_term(term)]), term), ax)
    return _plot_forest(fit, [term], fit.estimate.method, ax)


def plot_effects(fit: Fit, name: str | None, by: By, ax: Axes | None) -> Axes:
    """Draw the effect of the column or term `name`, or for None, the plot that suits the fit.

    The default is the forest plot of the strongest terms, without splines and polynomials. A fit of
    one factor gets that factor's plot, and a fit of curves alone gets the first curve.
    """
    layout = fit.layout
    spec = fit.training.spec
    if by is not None:
        if name is None:
            raise OptionError('by= needs a factor to plot, as in plot_effects("a", by="b").')
        return plot_levels(fit, Levels.of(fit, name, by), ax)
    if name is not None:
        if column := curve_column(fit, str(name)):
            return plot_curve(fit, column, ax)
        return _plot_factor(fit, layout.find_factor(name), ax)
    inside = fit.without_rows.listed or list(layout.collapsed.values())[:1]
    if len(inside) == 1 and inside[0] in layout.factors:
        return _plot_factor(fit, inside[0], ax)
    straight = [t for t in inside if not is_curve(spec, t)]
    if inside and not straight and (column := curve_column(fit, spec.columns_of(inside)[0])):
        return plot_curve(fit, column, ax)
    if not straight:
        return say_nothing_is_selected(axes(ax))
    terms = strongest(fit, straight, 2 * _MOST_ROWS // (1 + spec.family.depth))
    title = fit.estimate.method
    if len(terms) < len(straight):
        title += f": the {len(terms)} strongest of {len(straight):,} terms"
    if len(straight) < len(inside):
        title += " (curves are not shown)"
    return _plot_forest(fit, terms, title, ax)
