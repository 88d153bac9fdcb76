"""Plots of outcomes against predictions: calibration, and survival by risk group."""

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
    table: pd.DataFrame, predicted: Floats, what: str, origin: str, ax: Axes | None
) -> Axes:
    """Draw observed against predicted outcomes, with a rug of the rows' `predicted` values.

    `table` has the columns `predicted`, `observed`, `lower` and `upper` for each group of rows.
    `what` names the outcome on the axes, and `origin` names the predictions' source in the title.
    """
    ax = axes(ax)
    ax.vlines(table["predicted"], table["lower"], table["upper"], color="C0", linewidth=1.2)
    ax.plot(table["predicted"], table["observed"], marker="o", markersize=5, linewidth=0.8)
    low = min(*ax.get_xlim(), *ax.get_ylim())
    high = max(*ax.get_xlim(), *ax.get_ylim())
    ax.plot([low, high], [low, high], color="0.4", linestyle="--", linewidth=0.8)
    rug(ax, predicted)
    ax.set(xlim=(low, high), ylim=(low, high), aspect="equal")
    ax.set_xlabel(f"predicted {what}")
    ax.set_ylabel(f"observed {what} (95% interval)")
    ax.set_title(f"Calibration: {origin}", fontsize=10)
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
    outcome: Outcome, group: Indices, time: str, origin: str, ax: Axes | None
) -> Axes:
    """Draw each risk group's Kaplan-Meier curve, with the numbers at risk under the axis.

    `group` numbers each row's group from the lowest risk up. `time` is the label of the time axis,
    and `origin` names the predictions' source in the title.
    """
    stop = outcome.follow_up.stop
    start = outcome.follow_up.start
    competes = outcome.competing is not None
    count = int(group.max()) + 1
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
        curve = aalen_johansen(outcome, outcome.weights * own)
        times = np.concatenate([[first], curve.times, [stop[own].max()]])
        risk = np.append(curve.values, curve.values[-1])
        style = _LINES[g % len(_LINES)]
        ax.step(
            times,
            risk if competes else 1 - risk,
            where="post",
            color=f"C{g}",
            linestyle=style,
            label=name,
        )
        _write_under(ax, name, None, g + 1, f"C{g}")
        for tick, number in zip(ticks, at_risk(outcome, own * outcome.people, counted)):
            _write_under(ax, f"{number:.0f}", tick, g + 1, f"C{g}")
    ax.legend(title="predicted risk", fontsize=8, title_fontsize=8, frameon=False, loc="best")
    ax.set_xlabel(short(time), **literal(time))
    ax.set_ylabel("risk (Aalen-Johansen)" if competes else "survival (Kaplan-Meier)")
    ax.set_title(f"Risk groups: {origin}", fontsize=10)
    return ax
