"""The forest plot of a fit's effects."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..results.effects import effects_table
from ..results.fit import Fit
from .canvas import axes, log_axis, name_ticks
from .coefficients import coefficient_table, strongest
from .level_plot import plot_levels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 40  # of the strongest terms
_TALLEST = 60  # rows, beyond which a figure grows no more
_LARGEST_LOG_RATIO = 50


def _rows(fit: Fit, terms: list[int]) -> pd.DataFrame:
    """The coefficient table, with a `kind` to colour by; unordered clusters are sorted."""
    parts = []
    for t in terms:
        part = coefficient_table(fit, [t], intercept=False)
        part["kind"] = part.get("group", "")
        if fit.layout.is_collapsed(t) and not fit.estimate.is_classical:
            clusters = effects_table(fit.layout, t, fit.estimate.coefficients)["cluster"]
            part["kind"] = [f"{t} {cluster}" for cluster in clusters]
            if not fit.layout.is_ordered(t):
                part = part.sort_values("coef", kind="stable")
        parts.append(part)
    return pd.concat(parts)


def plot_effects(fit: Fit, factor: str | None, ax: Axes | None) -> Axes:
    inside = fit.nonzero_terms
    title = fit.estimate.method
    if factor is not None:
        terms = [fit.layout.find_factor(factor)]
    else:
        terms = strongest(fit, inside, _MOST_ROWS) or list(fit.layout.collapsed.values())[:1]
        if len(terms) < len(inside):
            title += f": the {len(terms)} strongest of {len(inside):,} terms"
    has_means = fit.layout.factors if fit.training.anova else fit.layout.collapsed.values()
    alone = factor is not None or len(inside) <= 1
    if alone and terms and terms[0] in has_means:
        return plot_levels(fit, terms[0], ax)
    if not terms:
        ax = axes(ax)
        ax.text(0.5, 0.5, "No term is selected.", ha="center", transform=ax.transAxes)
        return ax

    table = _rows(fit, terms)
    values = table.filter(["coef", "lower", "upper"])
    ratio = fit.design.outcome.family.ratio
    no_effect = 0.0
    if ratio:
        values = np.exp(values.clip(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO))
        no_effect = 1.0
    ax = axes(ax, min(len(table), _TALLEST))
    places = np.arange(len(table))
    colours = [f"C{k}" for k in table["kind"].factorize()[0]]
    label = ratio or "effect"
    if "lower" in values:
        ax.hlines(places, values["lower"], values["upper"], colors=colours, linewidth=1.2)
        label += " (95% interval)"
    else:
        ax.hlines(places, no_effect, values["coef"], colours, "dotted", linewidth=0.4)
    ax.scatter(values["coef"], places, c=colours, s=24, zorder=3)
    ax.axvline(no_effect, color="0.4", linewidth=0.8)
    if ratio:
        ax.set_xscale("log")
        log_axis(ax.xaxis)
    name_ticks(ax.yaxis, table.index.tolist())
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.set_xlabel(label)
    ax.set_title(title, fontsize=10)
    return ax
