"""Helpers that all plots share: new axes, ticks, and labels that show users' text literally."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Floats
from .cells import plain
from .fonts import fonts_for

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GREY = "0.75"
_MOST_TICKS = 2_000  # the most ticks that a rug draws


def axes(ax: Axes | None, rows: int = 0, width: float = 0) -> Axes:
    """Return `ax`, or if it is None, new axes with space for `rows` labels and `width` inches."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    size = (max(7.5, width), max(4.2, 1.2 + 0.2 * rows))
    ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def say_nothing_is_selected(ax: Axes) -> Axes:
    """Write in the middle of empty axes that the fit has no terms to draw."""
    ax.text(0.5, 0.5, "No term is selected.", ha="center", transform=ax.transAxes)
    return ax


def literal(*texts: Any) -> dict[str, Any]:
    """Return text properties that show `texts` as written: no mathtext, and suitable fonts."""
    return {"parse_math": False, "usetex": False, "family": fonts_for("".join(map(str, texts)))}


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str], **place: Any) -> None:
    """Add a legend whose labels are shown as written, even if they hold $ or start with _."""
    texts = ax.legend(handles, [""] * len(labels), fontsize=8, frameon=False, **place).get_texts()
    for text, label in zip(texts, labels):
        text.set(text=label, **literal(label))


def log_axis(axis: Any) -> None:
    """Label a log axis with plain numbers, whatever its range. The limits must be set first."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

    low, high = axis.get_view_interval()
    decades = abs(math.log10(high / low))
    ticks = LogLocator(subs=(1, 2, 5) if decades < 3 else (1,)) if decades > 1 else MaxNLocator(7)
    axis.set(major_locator=ticks, minor_locator=NullLocator(), major_formatter="{x:g}")


def rug(ax: Axes, x: Floats) -> None:
    """Draw a tick along the bottom at each distinct value of x, thinned if there are very many."""
    ticks = np.unique(x)
    ticks = ticks[:: math.ceil(len(ticks) / _MOST_TICKS)]
    ax.vlines(ticks, 0, 0.025, colors="0.3", linewidth=0.4, transform=ax.get_xaxis_transform())


def short(label: Any) -> str:
    """Return a label as one line of at most 36 characters, with the middle cut out if need be."""
    text = plain(label)
    return text if len(text) <= 36 else f"{text[:20]}…{text[-15:]}"


def name_ticks(
    axis: Any, labels: Sequence[Any], most: int = 60, shorten: bool = True, **style: Any
) -> None:
    """Label the positions 0, 1, ... of an axis, skipping evenly to show at most `most` labels."""
    places = range(0, len(labels), math.ceil(len(labels) / most) or 1)
    shown = [short(labels[k]) if shorten else labels[k] for k in places]
    axis.set_ticks(places, shown, fontsize=8, **literal(*shown), **style)
