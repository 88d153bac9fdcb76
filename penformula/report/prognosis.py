"""Plots of outcomes against predictions: calibration, net benefit and risk groups."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..arrays import Floats, Indices
from ..families.kaplan_meier import aalen_johansen, at_risk
from ..families.outcome import Outcome
from .canvas import axes, literal, rug, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The names of the risk groups, by the number of groups.
_NAMES = {1: ["all"], 2: ["low", "high"], 3: ["low", "middle", "high"]}
_LINES = ["solid", "dashed", "dashdot", "dotted"]  # line styles tell groups apart without colour
_LINE_POINTS = 11  # the height of a row of numbers at risk, in points


def plot_calibration(
    groups: pd.DataFrame,
    curve: pd.DataFrame | None,
    predicted: Floats,
    what: str,
    origin: str,
    ax: Axes | None,
) -> Axes:
    """Draw observed against predicted outcomes, with a rug of the rows' `predicted` values.

    `groups` has the columns `predicted`, `observed`, `lower` and `upper` for each group of rows,
    and any `curve` has them for each of its points. `what` names the outcome on the axes, and
    `origin` names the predictions' source in the title.
    """
    ax = axes(ax)
    ax.vlines(groups["predicted"], groups["lower"], groups["upper"], color="C0", linewidth=1.2)
    ax.plot(groups["predicted"], groups["observed"], "o", markersize=5, label="groups of rows")
    if curve is not None:
        ax.update_datalim(curve[["predicted", "observed"]].to_numpy())
        ax.autoscale_view()
    low = min(*ax.get_xlim(), *ax.get_ylim())
    high = max(*ax.get_xlim(), *ax.get_ylim())
    ax.plot([low, high], [low, high], color="0.4", linestyle="--", linewidth=0.8)
    rug(ax, predicted)
    if curve is not None:
        x = curve["predicted"]
        ax.plot(x, curve["observed"], color="C1", linewidth=1.6, label="smooth curve")
        ax.fill_between(x, curve["lower"], curve["upper"], color="C1", alpha=0.15, linewidth=0)
        ax.legend(fontsize=8, frameon=False, loc="upper left")
    ax.set(xlim=(low, high), ylim=(low, high), aspect="equal")
    ax.set_xlabel(f"predicted {what}")
    ax.set_ylabel(f"observed {what} (95% interval)")
    ax.set_title(f"Calibration: {origin}", fontsize=10)
    return ax


def plot_decision_curve(benefits: pd.DataFrame, what: str, origin: str, ax: Axes | None) -> Axes:
    """Draw the net benefit of the model, of treating all and of treating none, in that order.

    `benefits` has a column for each, and the thresholds as its index.
    """
    ax = axes(ax)
    for (name, own), colour, style in zip(benefits.items(), ("C0", "0.4", "0.4"), _LINES):
        ax.plot(benefits.index, own, color=colour, linestyle=style, label=name)
    top = benefits.to_numpy().max() or benefits.index[-1]
    ax.set(xlim=(0, benefits.index[-1]), ylim=(-0.25 * top, 1.1 * top))
    ax.legend(fontsize=8, frameon=False, loc="upper right")
    ax.set_xlabel(f"threshold for the {what}")
    ax.set_ylabel("net benefit")
    ax.set_title(f"Decision curve: {origin}", fontsize=10)
    return ax


def _write_under(ax: Axes, text: str, x: float | None, line: int, colour: str) -> None:
    """Write text on a line of the at-risk table: at time `x`, or in the left margin for None."""
    ax.annotate(
        text,
        (x or 0, 0),
        (0 if x is not None else -18, -34 - _LINE_POINTS * line),
        xycoords=ax.get_xaxis_transform() if x is not None else "axes fraction",
        textcoords="offset points",
        ha="center" if x is not None else "right",
        va="top",
        fontsize=8,
        color=colour,
        annotation_clip=False,
    )


def plot_risk_groups(
    outcome: Outcome, group: Indices, count: int, time: str, origin: str, ax: Axes | None
) -> Axes:
    """Draw each risk group's survival or, with competing events, its risk, and the numbers at risk.

    `group` numbers each row's group from the lowest risk up, among `count` that may be empty.
    `time` is the label of the time axis, and `origin` names the predictions' source in the title.
    """
    stop = outcome.follow_up.stop
    start = outcome.follow_up.start
    competes = outcome.competing is not None
    names = _NAMES.get(count) or ["lowest", *map(str, range(2, count)), "highest"]
    ax = axes(ax, rows=16 + count)
    ax.set(xlim=(0 if start is None else start.min(), stop.max()), ylim=(0, 1.02))
    first, last = ax.get_xlim()
    ticks = np.array([tick for tick in ax.get_xticks() if first <= tick <= last])
    ax.set_xticks(ticks)
    # A row is at risk only after its entry, so the earliest entrants are counted just after it.
    counted = ticks if start is None else np.maximum(ticks, np.nextafter(first, np.inf))
    _write_under(ax, "at risk", None, 0, "black")
    for g, name in enumerate(names):
        own = group == g
        if own.any():
            curve = aalen_johansen(outcome, outcome.weights * own)
            times = np.concatenate([[first], curve.times, [stop[own].max()]])
            risk = np.append(curve.values, curve.values[-1])
            shown = risk if competes else 1 - risk
            style = _LINES[g % len(_LINES)]
            ax.step(times, shown, where="post", color=f"C{g}", linestyle=style, label=name)
        _write_under(ax, name, None, g + 1, f"C{g}")
        for tick, number in zip(ticks, at_risk(outcome, own * outcome.people, counted)):
            _write_under(ax, f"{number:.0f}", tick, g + 1, f"C{g}")
    if competes:  # the risk of one cause may stay small
        top = min(1.25 * max(np.max(line.get_ydata()) for line in ax.lines), 1.02) or 1.0
        ax.set_ylim(-0.02 * top, top)
    # A cause-specific hazard need not rank the risks, which depend on the competing causes too.
    ranked_by = "hazard" if competes and not outcome.family.is_subdistribution else "risk"
    ax.legend(
        title=f"predicted {ranked_by}", fontsize=8, title_fontsize=8, frameon=False, loc="best"
    )
    ax.set_xlabel(short(time), **literal(time))
    ax.set_ylabel("risk (Aalen-Johansen)" if competes else "survival (Kaplan-Meier)")
    ax.set_title(f"Risk groups: {origin}", fontsize=10)
    return ax
