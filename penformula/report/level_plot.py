"""The plot of a factor's means, with their intervals and the fit's fused sets."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..errors import FitError
from ..inference.grid import ReferenceGrid
from ..inference.means import Levels, means_table
from ..results.contrasts import reference_level
from ..results.effects import level_effects
from ..results.fit import Fit
from .canvas import axes, literal, log_axis, name_ticks, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INCHES_PER_LABEL = 0.15  # the width of a level's label when it is written vertically
_INCHES_PER_LETTER = 0.075  # the width of one character in a horizontal label
_WIDEST = 12  # the largest width of the figure, in inches


def _table(fit: Fit, term: int) -> tuple[pd.DataFrame, str]:
    """Return a row for each level in drawing order, and the axis label for the `mean` column.

    The means are adjusted means, or raw means without intervals if any adjusted mean is missing.
    """
    grid = ReferenceGrid(fit.training)
    levels = Levels(grid.profiles([grid.of_term(term)]), term)
    family = fit.design.outcome.family
    raw = levels.raw_means(fit)
    names = [short(level) for level in levels.profiles.index]
    label = f"mean of {short(fit.training.spec.response)}"
    if not family.has_intercept:  # a Cox model has no means, only ratios between levels
        reference = reference_level(fit.training.spec, fit.layout.terms[term].variables[0])
        levels = levels.against(reference)
        raw = raw / (raw[reference] or np.nan)
        names[reference] += " (reference)"
        label = str(family.ratio)
    try:
        table = means_table(fit, levels)
    except FitError:
        table = levels.counts(fit).assign(mean=np.nan, cluster=levels.set_letters(fit))
    if table["mean"].isna().any():  # there is no unpenalized fit, or a mean is not estimable
        table = table.assign(mean=raw, lower=np.nan, upper=np.nan)
        label = f"raw {label}"
    elif len(fit.layout.terms) > 1:
        label = f"adjusted {label}\n(95% interval)"
    else:
        label = f"{label}\n(95% interval)"
    table["name"] = names
    table["fitted"] = levels.fitted_means(fit)
    table["effect"] = level_effects(fit.layout, term, fit.estimate.coefficients)
    if not fit.layout.is_ordered(term):
        table = table.sort_values(["effect", "mean"], kind="stable")
    return table, label


def _draw_fused_sets(ax: Axes, table: pd.DataFrame, colours: list[str], joined: bool) -> None:
    """Draw each fused set's fitted mean as a bar across its levels, with the set's letter above.

    If `joined`, as for an ordered factor, a step line connects the bars.
    """
    fused_set = table["cluster"].to_numpy()
    edges = np.flatnonzero(np.concatenate([[True], fused_set[1:] != fused_set[:-1], [True]]))
    heights = table["fitted"].groupby(fused_set).transform("mean").to_numpy()
    tops = np.fmax(np.fmax(table["upper"], table["mean"]).to_numpy(), heights)
    if joined:
        x = np.arange(len(table) + 1) - 0.5
        ax.step(x, np.append(heights, heights[-1]), where="post", color="0.5", linewidth=0.8)
    for start, stop in pairwise(edges):
        ax.hlines(heights[start], start - 0.5, stop - 0.5, colours[start], linewidth=2)
        ax.annotate(
            fused_set[start],
            ((start + stop - 1) / 2, tops[start:stop].max()),
            (0, 4),
            textcoords="offset points",
            ha="center",
            color=colours[start],
            fontweight="bold",
        )


def _name_levels(ax: Axes, levels: list[str]) -> None:
    """Label the levels horizontally if they fit, or else vertically, skipping some if crowded."""
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    needed = len(levels) * (max(map(len, levels)) + 1) * _INCHES_PER_LETTER
    most = max(int(inches / _INCHES_PER_LABEL), 1)
    name_ticks(ax.xaxis, levels, most, shorten=False, rotation=0 if needed < inches else 90)


def plot_levels(fit: Fit, term: int, ax: Axes | None) -> Axes:
    """Draw the means of a factor's levels, and the fused sets if the fit collapses the factor."""
    layout = fit.layout
    table, label = _table(fit, term)
    ax = axes(ax, width=min(1 + _INCHES_PER_LABEL * len(table), _WIDEST))
    places = np.arange(len(table))
    shows_fusion = layout.is_collapsed(term) and not fit.estimate.is_classical
    colours = ["C0"] * len(table)
    if shows_fusion:
        colours = [f"C{k}" for k in table["cluster"].factorize()[0]]
        _draw_fused_sets(ax, table, colours, joined=layout.is_ordered(term))
    crowded = len(table) > 50
    ax.vlines(places, table["lower"], table["upper"], colours, linewidth=0.5 if crowded else 1.2)
    ax.scatter(places, table["mean"], c=colours, s=6 if crowded else 24, zorder=3)
    ax.margins(y=0.08)
    if not fit.design.outcome.family.has_intercept:
        ax.set_yscale("log")
        log_axis(ax.yaxis)
    _name_levels(ax, table["name"].tolist())
    ax.set_xlim(-0.5, len(table) - 0.5)
    name = layout.factors[term].label
    ax.set_xlabel(short(name), **literal(name))
    ax.set_ylabel(label, **literal(label))
    title = fit.estimate.method
    if shows_fusion:
        title += ": bars are the clusters' fitted means"
    ax.set_title(title, fontsize=10)
    return ax
