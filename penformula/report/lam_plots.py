"""Plots against lam: a fit's coefficient path, and its tuning curve."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask
from ..errors import OptionError
from ..fitting.estimate import CoefficientPath
from ..fitting.penalized.procedure import fit_path
from ..penalties.options import Setting
from ..results.effects import by_equation
from ..results.fit import Fit
from .canvas import GREY, axes, legend, literal, log_axis, short
from .cells import plain
from .coefficients import spreads, strongest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LABELS = 24  # a path plot names the strongest terms, up to this many coefficients
_FEWEST_LAMS = 5  # a path plot always shows this many of the largest lams
_LEAST_P = 1e-12  # smaller p-values are drawn at this value
_PAST_THE_BEST = 5  # a tuning plot keeps in view the scores of this many lams after the best
_MARGIN = 1.15  # the factor by which the lam axis extends beyond the values shown
# The y-axis label of a tuning plot, by the column that is drawn.
_CRITERIA = {
    "cv": "held-out deviance (band: 1 SE)",
    "cvl": "cross-validated partial likelihood (band: 1 SE)",
}


def _lam_axis(ax: Axes, fit: Fit, lams: Floats) -> None:
    """Set up a descending log axis for lam, mark the fit's own lam, and give the plot a title."""
    estimate = fit.estimate
    last = lams.min() if len(lams) > 1 else lams.min() / _MARGIN
    ax.set_xscale("log")
    ax.set_xlim(max(lams.max(), estimate.lam) * _MARGIN, last)
    log_axis(ax.xaxis)
    ax.set_xlabel("lam")
    ax.axvline(estimate.lam or lams.min(), color="black", linestyle="--", linewidth=1)
    rule = estimate.chosen_by or "given"
    title = f"{estimate.method}: lam = {estimate.lam:.4g} ({rule})"
    if estimate.alpha is not None:
        method = fit.options.method(fit.layout, fit.options.l1_ratios[0])
        title = f"{method}: nearest to the fit's df at lam = {estimate.lam:.4g}"
    ax.set_title(title, fontsize=10)


def _whole_path(fit: Fit) -> CoefficientPath:
    """Return the path on which lam was chosen, or the default path if the user gave one lam."""
    estimate = fit.estimate
    if estimate.path is None:
        raise OptionError("Only a penalized fit has a path.")
    if np.count_nonzero(estimate.path.lams) > 1:
        return estimate.path
    return fit_path(fit.design, fit.options, estimate.setting, None)


def _lams_worth_showing(fit: Fit, path: CoefficientPath, scale: Floats) -> Mask:
    """Mark the positive lams at which the coefficients still move, or that are near the choice.

    `scale` holds the multipliers that standardize the coefficients.
    """
    lam = fit.estimate.lam
    rows = path.coefficients.rows
    slopes = rows < fit.layout.intercepts.start
    sizes = (
        path.coefficients.values[slopes]
        * np.tile(scale, fit.layout.n_equations)[rows[slopes], None]
    )
    to_go = np.abs(sizes - sizes[:, -1:]).max(axis=0, initial=0)
    first = np.arange(len(path.lams)) < _FEWEST_LAMS
    shown = first | (to_go > 0.01 * np.abs(sizes).max(initial=0))
    if lam > 0:
        shown |= path.lams >= lam / 2
    if len(fit.layout.terms) > MOST_LABELS:  # the crowded far end would dwarf the chosen part
        shown &= first | (path.lams >= lam / 3)
    return shown & (path.lams > 0)


def _curves(fit: Fit, term: int, paths: Floats, scale: Floats) -> tuple[Floats, list[str]]:
    """Return a curve and a label for each column of a term, or for each level of a factor.

    `paths` is coefficients by lams, and `scale` standardizes the coefficients of numeric terms. A
    multinomial model's curve is the norm of the classes' curves.
    """
    layout = fit.layout
    span = layout.span(term)
    curves = layout.slopes(paths)[:, span] * scale[span, None]
    labels = layout.labels[span]
    if term in layout.factors:
        curves = by_equation(layout, term, paths)
        labels = [plain(level) for level in layout.factors[term].levels]
        if len(layout.terms) > 1:
            labels = [f"{layout.factors[term].label}[{label}]" for label in labels]
    return np.linalg.norm(curves, axis=0) if len(curves) > 1 else curves[0], labels


class _End(NamedTuple):
    """The right-hand end of a curve in a path plot, with the label that belongs there."""

    height: float
    label: str
    colour: str


def _label_ends(ax: Axes, x: float, ends: list[_End]) -> None:
    """Label the curves that end at `x` in the right margin, moving apart labels that overlap."""
    ends = sorted(ends)[:: math.ceil(len(ends) / (MOST_LABELS + 2)) or 1]
    low, high = ax.get_ylim()
    gap = 1 / (MOST_LABELS + 2)
    steps = gap * np.arange(len(ends))
    wanted = (np.array([end.height for end in ends]) - low) / (high - low) - steps
    pushed_up = np.maximum.accumulate(wanted)
    pushed_down = np.minimum.accumulate(wanted[::-1])[::-1]
    places = np.clip((pushed_up + pushed_down) / 2, 0, 1 - gap * len(ends)) + steps
    line = {"arrowstyle": "-", "linewidth": 0.5, "relpos": (0, 0.5), "shrinkB": 0}
    for end, place in zip(ends, places):
        ax.annotate(
            short(end.label),
            (x, end.height),
            (1.04, place),
            textcoords="axes fraction",
            color=end.colour,
            fontsize=8,
            va="center",
            arrowprops={**line, "color": end.colour},
            annotation_clip=False,
            **literal(end.label),
        )


def plot_path(fit: Fit, ax: Axes | None) -> Axes:
    """Draw the coefficients against lam. The strongest selected terms are coloured and named."""
    from matplotlib.collections import LineCollection

    layout = fit.layout
    path = _whole_path(fit)
    scale = spreads(fit)
    shown = _lams_worth_showing(fit, path, scale)
    lams = path.lams[shown]
    paths = path.coefficients.take(shown).dense(layout.size)
    named = strongest(fit, fit.nonzero_terms, MOST_LABELS) or list(layout.collapsed.values())[:1]
    block = {t: b for b, own in enumerate(layout.blocks) for t in own.terms}

    ax = axes(ax)
    colours: dict[Any, str] = {}  # a colour for each block, or for each fused set of levels
    unnamed = []
    ends = []
    for t in range(len(layout.terms)):
        if t not in named and not layout.slopes(paths)[:, layout.span(t)].any():
            continue
        curves, labels = _curves(fit, t, paths, scale)
        if t not in named:
            unnamed += [np.column_stack([lams, curve]) for curve in curves]
            continue
        for k, (curve, label) in enumerate(zip(curves, labels)):
            effect = fit.estimate.coefficients[layout.span(t)][k] if layout.is_collapsed(t) else 0
            colour = colours.setdefault((block[t], effect), f"C{len(colours)}")
            ax.plot(lams, curve, color=colour, linewidth=1.3)
            ends.append(_End(curve[-1], label, colour))
    ax.add_collection(LineCollection(unnamed, colors=GREY, linewidths=0.6, zorder=1))
    ax.axhline(0, color="0.4", linewidth=0.6)
    ax.autoscale_view()
    _lam_axis(ax, fit, lams)
    all_factors = len(layout.factors) == len(layout.terms)
    what = "norm of the classes' effects" if layout.n_equations > 1 else "effect"
    ax.set_ylabel(what if all_factors else f"{what} (numeric terms: per sd)")
    _label_ends(ax, lams[-1], ends)
    return ax


def _frame_the_best(ax: Axes, tuning: pd.DataFrame, column: str) -> Floats:
    """Limit the y axis to the scores near the best, and return the lams that stay in view.

    Otherwise scores that worsen steeply towards a saturated fit would flatten the rest of the
    curve.
    """
    sign = -1 if column == "cvl" else 1
    scores = sign * tuning[column].to_numpy()
    lams = tuning["lam"].to_numpy()
    k = int(np.nanargmin(scores))
    error = np.nan_to_num(tuning["error"].iloc[k])
    after = scores[k : k + 1 + _PAST_THE_BEST]
    rise = max(1.5 * (scores[0] - scores[k]), 1.5 * error, np.ptp(after[np.isfinite(after)]))
    if not np.nanmax(scores) > scores[k] + rise > scores[k]:
        return lams
    limits = np.array([scores[k] - error - 0.1 * rise, scores[k] + 1.1 * rise])
    ax.set_ylim(*sorted(sign * limits))
    return lams[lams >= lams[scores <= limits[1]].min() / _MARGIN]


def _plot_partition_tests(tests: pd.DataFrame, alpha: float, ax: Axes) -> Axes:
    """Draw each factor's lack-of-fit p-values against its number of fused sets."""
    from matplotlib.ticker import MaxNLocator

    lines = []
    for _, rows in tests.groupby("factor", sort=False):
        lines += ax.plot(rows["clusters"], rows["p"].clip(lower=_LEAST_P), marker="o", linewidth=1)
    legend(ax, lines, [short(name) for name in tests["factor"].unique()])
    ax.axhline(alpha, color="black", linestyle="--", linewidth=1)
    ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_xlabel("clusters of levels")
    ax.set_ylabel(f"p for lack of fit (at least {_LEAST_P:g})")
    ax.set_title(f"The fewest clusters that are not rejected at {alpha:g}", fontsize=10)
    return ax


def plot_tuning(fit: Fit, ax: Axes | None) -> Axes:
    """Draw the criterion against lam, with a curve for each setting that was tuned.

    If `select="test"` tested any partitions, those tests are drawn instead.
    """
    estimate = fit.estimate
    if estimate.alpha and estimate.partition_tests is not None and len(estimate.partition_tests):
        return _plot_partition_tests(estimate.partition_tests, estimate.alpha, axes(ax))
    tuning = estimate.tuning
    if estimate.criterion is None or tuning is None or not tuning["lam"].any():
        raise OptionError("This fit was not tuned, so it has no tuning curve.")
    column = "cvl" if "cvl" in tuning else estimate.criterion
    tuning = tuning[tuning["lam"] > 0]
    # cv = -2 CVL / W, so the standard error of the CVL is W / 2 times cv_se.
    per_error = fit.design.outcome.total / 2 if column == "cvl" else 1.0
    tuning = tuning.assign(error=per_error * tuning.get("cv_se", 0.0))
    tuned = [name for name in Setting._fields if name in tuning and tuning[name].nunique() > 1]
    chosen = [getattr(estimate, name) for name in tuned]

    ax = axes(ax)
    for setting, rows in tuning.groupby(tuned) if tuned else [((), tuning)]:
        label = ", ".join(f"{name} = {value:.3g}" for name, value in zip(tuned, setting))
        lams = rows["lam"]
        (line,) = ax.plot(lams, rows[column], marker=".", markersize=3, linewidth=1, label=label)
        if estimate.criterion == "cv" and list(setting) == chosen:
            low = rows[column] - rows["error"]
            high = rows[column] + rows["error"]
            ax.fill_between(lams, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    if tuned:
        ax.legend(fontsize=8, frameon=False)
    _lam_axis(ax, fit, _frame_the_best(ax, tuning, column))
    ax.set_ylabel(_CRITERIA.get(column, column.upper()))
    return ax
