"""The plot of a factor's means, with their intervals and the fit's fused sets."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..errors import FitError
from ..inference.means import Levels
from ..inference.means_table import means_table
from ..inference.simple_effects import cell_ranks
from ..results.contrasts import reference_level
from ..results.effects import set_letters
from ..results.fit import Fit
from .canvas import GREY, axes, literal, log_axis, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INCHES_PER_LABEL = 0.15  # the width of a level's label when it is written vertically
_INCHES_PER_LETTER = 0.075  # the width of one character in a horizontal label
_MARGIN = 1.0  # the inches of a figure's width that its y axis and labels take
_MOST_LABELS = 200  # the figure grows wider with its levels, up to this many


def _table(fit: Fit, levels: Levels) -> tuple[pd.DataFrame, str]:
    """Return a row for each cell, and the axis label for the `mean` column.

    The means are adjusted means, or raw means without intervals if a level with rows has none.
    """
    family = fit.design.outcome.family
    raw = levels.raw_means(fit)
    names = [short(level) for level in levels.names]
    label = str(family.ratio)  # a Cox model has no means, only ratios between levels
    if family.has_intercept:
        label = f"mean of {short(fit.training.spec.response)}"
    elif levels.n_by or levels.term is None:
        label += " against the average row"
    else:
        reference = reference_level(fit.training.spec, fit.layout.terms[levels.term].variables[0])
        levels = levels.against(reference)
        raw = raw / (raw[reference] or np.nan)
        names[reference] += " (reference)"
    try:
        table = means_table(fit, levels, fit.full_model())
    except FitError:
        letters = set_letters(cell_ranks(fit, levels, None))
        table = levels.counts(fit).assign(mean=np.nan, cluster=letters)
    table["fitted"] = table["mean"] if levels.interacts else levels.fitted_means(fit)
    if table["mean"][table["n"] > 0].isna().any():
        table = table.assign(mean=raw, lower=np.nan, upper=np.nan)
        label = f"raw {label}"
    elif len(fit.layout.terms) > 1:
        label = f"adjusted {label}\n(95% interval)"
    else:
        label = f"{label}\n(95% interval)"
    return table.assign(name=names).reset_index(drop=True), label


def _in_drawing_order(fit: Fit, levels: Levels, table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows with their `panel` and position `x`, with a gap between the panels.

    The levels are sorted by their fused sets, and then by their means. They keep their own order if
    the factor is ordered, or if there are panels to compare.
    """
    keeps_order = levels.n_by or (levels.term is not None and fit.layout.is_ordered(levels.term))
    panels = []
    for k, cells in enumerate(levels.panels().values()):
        own = table.iloc[cells].assign(panel=k, letters=lambda own: own["cluster"].str.len())
        panels.append(own if keeps_order else own.sort_values(["letters", "cluster", "mean"]))
    table = pd.concat(panels, ignore_index=True)
    return table.assign(x=table.index + table["panel"])


def _draw_fused_sets(ax: Axes, panel: pd.DataFrame, joined: bool) -> None:
    """Draw each fused set's fitted mean as a bar across its levels, with the set's letter above.

    If `joined`, as for an ordered factor, a step line connects the bars.
    """
    fused_set = panel["cluster"].to_numpy()
    edges = np.flatnonzero(np.concatenate([[True], fused_set[1:] != fused_set[:-1], [True]]))
    heights = panel["fitted"].groupby(fused_set).transform("mean").to_numpy()
    tops = np.fmax(np.fmax(panel["upper"], panel["mean"]).to_numpy(), heights)
    x = panel["x"].iloc[0] + np.arange(len(panel) + 1) - 0.5
    if joined:
        ax.step(x, np.append(heights, heights[-1]), where="post", color="0.5", linewidth=0.8)
    for start, stop in pairwise(edges):
        if not fused_set[start]:
            continue
        colour = panel["colour"].iloc[start]
        ax.hlines(heights[start], x[start], x[stop], colour, linewidth=2)
        ax.annotate(
            fused_set[start],
            ((x[start] + x[stop]) / 2, tops[start:stop].max()),
            (0, 4),
            textcoords="offset points",
            ha="center",
            color=colour,
            fontweight="bold",
        )


def _name_levels(ax: Axes, table: pd.DataFrame, inches: float) -> None:
    """Label the levels horizontally if they fit in `inches`, or else vertically.

    If even those labels would overlap, some are skipped, but never the last.
    """
    places = table["x"].max() + 1
    needed = places * (table["name"].str.len().max() + 1) * _INCHES_PER_LETTER
    shown = table.iloc[:: -math.ceil(round(places * _INCHES_PER_LABEL / inches, 6))].iloc[::-1]
    names = shown["name"].tolist()
    rotation = 0 if needed < inches else 90
    ax.xaxis.set_ticks(shown["x"].tolist(), names, fontsize=8, rotation=rotation, **literal(*names))


def _name_panels(ax: Axes, levels: Levels, table: pd.DataFrame) -> None:
    """Draw a line between the panels, and label each along the top with its level of `by=`."""
    positions = table.groupby("panel")["x"]
    for x in positions.min().iloc[1:]:
        ax.axvline(x - 1, color=GREY, linewidth=0.6)
    names = [short(label) for label in levels.panels()]
    top = ax.secondary_xaxis("top")
    top.set_ticks(positions.mean().tolist(), names, fontsize=9, **literal(*names))
    top.tick_params(length=0)
    by = short(tuple(levels.profiles.index.names[1 : 1 + levels.n_by]))
    top.set_xlabel(by, **literal(by))


def plot_levels(fit: Fit, levels: Levels, ax: Axes | None) -> Axes:
    """Draw the means of a factor's levels, with their fused sets if the fit or tests found any."""
    layout = fit.layout
    table, label = _table(fit, levels)
    table = _in_drawing_order(fit, levels, table)
    places = table["x"].max() + 1
    is_new = ax is None
    ax = axes(ax, width=_MARGIN + _INCHES_PER_LABEL * min(places, _MOST_LABELS))
    inches = ax.figure.bbox.width / ax.figure.dpi
    inches = inches - _MARGIN if is_new else inches * ax.get_position().width

    is_collapsed = levels.term is None or layout.is_collapsed(levels.term)
    shows_fusion = levels.interacts or (is_collapsed and not fit.estimate.is_classical)
    table["colour"] = "C0"
    if shows_fusion:
        table["colour"] = [f"C{k}" for k in table["cluster"].factorize()[0]]
        joined = levels.term is not None and layout.is_ordered(levels.term)
        for _, panel in table.groupby("panel"):
            _draw_fused_sets(ax, panel, joined)
    colours = table["colour"].tolist()
    crowded = len(table) > 50
    ax.vlines(
        table["x"], table["lower"], table["upper"], colours, linewidth=0.5 if crowded else 1.2
    )
    ax.scatter(table["x"], table["mean"], c=colours, s=6 if crowded else 24, zorder=3)
    ax.margins(y=0.08)
    if not fit.design.outcome.family.has_intercept:
        ax.set_yscale("log")
        log_axis(ax.yaxis)
    _name_levels(ax, table, inches)
    if levels.n_by:
        _name_panels(ax, levels, table)
    edge = 1.0 if levels.n_by else 0.5
    ax.set_xlim(-edge, places - 1 + edge)
    name = short(tuple(levels.names.names))
    ax.set_xlabel(name, **literal(name))
    ax.set_ylabel(label, **literal(label))
    title = fit.estimate.method
    if levels.interacts:
        title = "simple effects: bars are the means of the clusters in each panel"
    elif shows_fusion:
        title += ": bars are the clusters' fitted means"
    ax.set_title(title, fontsize=10)
    return ax
