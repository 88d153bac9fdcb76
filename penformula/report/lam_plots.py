"""Plots of one fit: its path, its tuning curve and its effects."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import OptionError
from ..fitting.estimate import Trace
from ..fitting.parallel import running
from ..fitting.penalized import trace_path
from ..formula.design import Coefficients
from ..penalties.penalty import Setting
from ..results.effects import effects_table, level_effects
from ..results.fit import Fitted
from .canvas import GREY, axes, literal, log_x, name_ticks, short
from .coefficients import RATIOS, coefficient_table, spreads, strongest, terms_in

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LABELS = 24
_CRITERIA = {"cv": "held-out deviance (band: 1 SE)", "cvl": "cross-validated partial likelihood"}


def _lam_axis(ax: Axes, fit: Fitted, lams: Array) -> None:
    ax.set_xscale("log")
    ax.set_xlim(max(lams.max(), fit.lam) * 1.15, lams.min() / (1.0 if len(lams) > 1 else 1.15))
    log_x(ax)
    ax.set_xlabel("lam")
    ax.axvline(fit.lam or lams.min(), color="black", linestyle="--", linewidth=1)
    ax.set_title(
        f"{fit.method}: lam = {fit.lam:.4g} ({fit._estimate.chosen_by or 'given'})", fontsize=10
    )


def _whole_trace(fit: Fitted) -> Trace:
    trace = fit._estimate.trace
    if trace is None:
        raise OptionError("Only a penalized fit has a path.")
    if (trace.lams > 0).sum() > 1:
        return trace
    with running():
        return trace_path(fit._design, fit.model._penalty, Setting(fit.gamma, fit.smoothing), None)


def _label_ends(ax: Axes, x: float, ends: list[tuple[float, str, str]]) -> None:
    """Names in the right margin, moved apart just enough, each with a line to its curve."""
    ends = sorted(ends)
    low, high = ax.get_ylim()
    gap = 1 / max(MOST_LABELS + 2, len(ends))
    steps = gap * np.arange(len(ends))
    wanted = (np.array([y for y, _, _ in ends]) - low) / (high - low) - steps
    up, down = np.maximum.accumulate(wanted), np.minimum.accumulate(wanted[::-1])[::-1]
    places = np.clip((up + down) / 2, 0, 1 - gap * len(ends)) + steps
    for (y, label, colour), place in zip(ends, places):
        line = {
            "arrowstyle": "-",
            "color": colour,
            "linewidth": 0.5,
            "relpos": (0, 0.5),
            "shrinkB": 0,
        }
        ax.annotate(
            short(label), (x, y), (1.04, place), textcoords="axes fraction", color=colour,
            fontsize=8, va="center", arrowprops=line, annotation_clip=False, **literal(),
        )  # fmt: skip


def plot_path(fit: Fitted, ax: Axes | None) -> Axes:
    from matplotlib.collections import LineCollection

    layout, trace, scale = fit._layout, _whole_trace(fit), spreads(fit)
    rows, values = trace.coefficients
    sizes = values[rows < layout.size - 1] * scale[rows[rows < layout.size - 1], None]
    moving = np.abs(sizes - sizes[:, -1:]).max(axis=0, initial=0) > 0.01 * np.abs(sizes).max(
        initial=0
    )
    shown = (trace.lams > 0) & (
        moving | (trace.lams >= fit.lam / 2) & (fit.lam > 0) | (np.arange(len(moving)) < 5)
    )
    if len(layout.terms) > MOST_LABELS:  # the crowded far end would dwarf the part that was chosen
        shown &= (trace.lams >= fit.lam / 3) | (np.arange(len(moving)) < 5)
    lams, paths = trace.lams[shown], Coefficients(rows, values[:, shown]).dense(layout.size)
    inside, ax = terms_in(fit), axes(ax)
    named = strongest(fit, inside, MOST_LABELS) if len(inside) > 1 else inside
    named = named or list(layout.collapsed.values())[:1]
    block = {t: b for b, own in enumerate(layout.blocks) for t in own.terms}
    colours: dict[Any, str] = {}
    others, ends = [], []
    for t, term in enumerate(layout.terms):
        span = layout.span(t)
        if t not in named and not paths[span].any():
            continue
        curves, labels = paths[span] * scale[span, None], layout.labels[span]
        if t in layout.factors:
            curves = level_effects(layout, t, paths)
            labels = [
                f"{term.name}[{level}]" if len(layout.terms) > 1 else str(level)
                for level in layout.factors[t].factor.levels
            ]
        if t not in named:
            others += [np.column_stack([lams, curve]) for curve in curves]
            continue
        clusters = (
            fit._estimate.coefficients[span]
            if t in layout.collapsed.values()
            else np.zeros(len(curves))
        )
        for k, (curve, label) in enumerate(zip(curves, labels)):
            colour = colours.setdefault((block[t], clusters[k]), f"C{len(colours)}")
            ax.plot(lams, curve, color=colour, linewidth=1.3)
            ends.append((curve[-1], label, colour))
    ax.add_collection(LineCollection(others, colors=GREY, linewidths=0.6, zorder=1))
    ax.axhline(0, color="0.4", linewidth=0.6)
    ax.autoscale_view()
    _lam_axis(ax, fit, lams)
    ax.set_ylabel(
        "effect" if len(layout.factors) == len(layout.terms) else "effect (numeric terms: per sd)"
    )
    _label_ends(ax, lams[-1], sorted(ends)[:: -(-len(ends) // (MOST_LABELS + 2)) or 1])
    return ax


def plot_tuning(fit: Fitted, ax: Axes | None) -> Axes:
    criterion, tuning = fit._estimate.criterion, fit.tuning
    if criterion is None or tuning is None or not tuning["lam"].any():
        raise OptionError("This fit was not tuned, so it has no tuning curve.")
    column, ax = "cvl" if "cvl" in tuning else criterion, axes(ax)
    tuning = tuning[tuning["lam"] > 0]
    settings = [
        name for name in ("gamma", "smoothing") if name in tuning and tuning[name].nunique() > 1
    ]
    for key, rows in tuning.groupby(settings) if settings else [((), tuning)]:
        label = ", ".join(f"{name} = {value:.3g}" for name, value in zip(settings, key))
        (line,) = ax.plot(
            rows["lam"], rows[column], marker=".", markersize=3, linewidth=1, label=label
        )
        if column == "cv" and list(key) == [getattr(fit, name) for name in settings]:
            low, high = rows["cv"] - rows["cv_se"], rows["cv"] + rows["cv_se"]
            ax.fill_between(rows["lam"], low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    if settings:
        ax.legend(fontsize=8, frameon=False)
    # A curve that runs off towards saturation must not flatten the part around the best lam.
    sign = -1 if column == "cvl" else 1
    scores = sign * tuning[column].to_numpy()
    best = np.nanmin(scores)
    worst = max(scores[0] + 2 * (scores[0] - best), np.quantile(scores[np.isfinite(scores)], 0.5))
    if np.nanmax(scores) > worst > best:
        margin = 0.1 * (worst - best) + (
            tuning["cv_se"].iloc[np.nanargmin(scores)] if column == "cv" else 0
        )
        ax.set_ylim(*sorted([sign * (best - margin), sign * (worst + margin)]))
    _lam_axis(ax, fit, tuning["lam"].to_numpy())
    ax.set_ylabel(_CRITERIA.get(column, column.upper()))
    return ax


def _forest_rows(fit: Fitted, terms: list[int]) -> pd.DataFrame:
    """The coefficient table, with a `kind` to colour by; collapsed levels are sorted by effect."""
    layout, parts = fit._layout, []
    for t in terms:
        part = coefficient_table(fit, [t], intercept=False)
        part["kind"] = part.get("group", "")
        if t in layout.collapsed.values() and fit._estimate.root is None:
            clusters = effects_table(layout, t, fit._estimate.coefficients)["cluster"]
            part = part.assign(kind=[f"{t} {cluster}" for cluster in clusters]).sort_values(
                "coef", kind="stable"
            )
        parts.append(part)
    return pd.concat(parts)


def plot_effects(fit: Fitted, factor: str | None, ax: Axes | None) -> Axes:
    layout, inside = fit._layout, terms_in(fit)
    terms = strongest(fit, inside, 40) if inside else list(layout.collapsed.values())[:1]
    terms = terms if factor is None else [layout.find_factor(factor)]
    if not terms:
        ax = axes(ax)
        ax.text(0.5, 0.5, "No term is selected.", ha="center", transform=ax.transAxes)
        return ax
    table, ratio = _forest_rows(fit, terms), RATIOS.get(fit.model.family)
    ax, places = axes(ax, min(len(table), 60)), np.arange(len(table))

    def x(column: str) -> Array:
        return (
            np.exp(np.clip(table[column].to_numpy(), -50, 50))
            if ratio
            else table[column].to_numpy()
        )

    colours = [f"C{k}" for k in table["kind"].factorize()[0]]
    low, high = (
        (x("lower"), x("upper"))
        if "lower" in table
        else (np.full(len(table), float(bool(ratio))), x("coef"))
    )
    ax.hlines(
        places,
        low,
        high,
        colors=colours,
        linewidth=1.2 if "lower" in table else 0.4,
        linestyles="solid" if "lower" in table else "dotted",
    )
    ax.scatter(x("coef"), places, c=colours, s=24, zorder=3)
    ax.axvline(float(bool(ratio)), color="0.4", linewidth=0.8)
    if ratio:
        ax.set_xscale("log")
        log_x(ax)
    name_ticks(ax.yaxis, table.index.tolist())
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.set_xlabel((ratio or "effect") + " (95% interval)" * ("lower" in table))
    hidden = f": the {len(terms)} strongest of {len(inside):,} terms" * (
        factor is None and len(terms) < len(inside)
    )
    ax.set_title(fit.method + hidden, fontsize=10)
    return ax
