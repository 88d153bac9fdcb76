"""The plots of `plot_residuals()`: a GLM's two, or a Cox model's one for each hazard ratio."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..arrays import Floats
from ..errors import OptionError, nearest
from ..families.glm import Glm
from ..fitting.likelihood.fit import UnpenalizedFit
from ..inference.hazards import scaled_schoenfeld
from ..inference.table import term_label
from ..results.fit import Fit
from .canvas import literal, say_nothing_is_selected, short
from .coefficients import strongest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS = 12  # the most hazard ratios that are drawn
_PANELS_IN_ROW = 3
_FEWEST_TO_SMOOTH = 10  # the fewest distinct values of x through which a trend is drawn
_FEWEST_TO_SCALE = 4  # the fewest rows of a cell whose residuals are scaled by their own sd
_MOST_AS_VECTORS = 5_000  # more points than this are drawn as an image, to keep files small


def _panels(ax: Sequence[Axes] | None, count: int) -> Any:
    """Return an array of `count` axes: the user's, or those of a new figure."""
    if ax is not None:
        given = np.ravel(np.array(ax, object))
        if len(given) < count:
            raise OptionError(f"This plot needs {count} axes, and ax has {len(given)}.")
        return given[:count]
    import matplotlib.pyplot as plt

    columns = min(count, _PANELS_IN_ROW)
    rows = math.ceil(count / columns)
    figure = plt.figure(figsize=(max(3.7 * columns, 6), 0.6 + 2.8 * rows), layout="constrained")
    panels = np.array([figure.add_subplot(rows, columns, k + 1) for k in range(count)])
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return panels


def _draw_points(ax: Axes, x: Floats, y: Floats) -> None:
    size = np.clip(3_000 / len(x), 2, 14)
    ax.scatter(x, y, s=size, alpha=0.6, linewidths=0, rasterized=len(x) > _MOST_AS_VECTORS)


def _draw_trend(ax: Axes, x: Floats, y: Floats, level: float) -> None:
    """Draw the points, a dashed line at the `level` that the model assumes, and their trend."""
    from statsmodels.nonparametric.smoothers_lowess import lowess

    _draw_points(ax, x, y)
    ax.axhline(level, color="0.3", linestyle="--", linewidth=0.8)
    if len(np.unique(x)) >= _FEWEST_TO_SMOOTH:
        # Robust iterations would follow the mode, whereas the model concerns the residuals' mean.
        with np.errstate(invalid="ignore"):
            ax.plot(*lowess(y, x, it=0, delta=0.01 * np.ptp(x)).T, color="C1", linewidth=1.5)


def _fitted_and_residuals(fit: Fit) -> tuple[Floats, Floats]:
    """Return the fitted means and the Pearson residuals. Both allow for any random effects."""
    outcome = fit.design.outcome
    family = outcome.family
    assert isinstance(family, Glm)
    root = np.sqrt(outcome.weights / outcome.copies)  # a frequency is not a precision
    if outcome.error_strata:
        residuals = UnpenalizedFit(fit.design, fit.structure).random_intercepts.residuals
        return outcome.y - residuals, root * residuals
    return family.mean(fit.eta), root * family.pearson_residuals(outcome.y, fit.eta)


def _standardized(fit: Fit, residuals: Floats) -> Floats:
    """Return the residuals divided by their sd, which is each cell's own under Welch's test."""
    sd = np.full(len(residuals), residuals.std() or 1.0)
    is_tested = fit.estimate.variances is not None and not fit.design.outcome.equal_variances
    if is_tested and (components := fit.full_model().components):
        cells = pd.Series(residuals).groupby([fit.design.codes[t] for t in components.factors])
        own = cells.transform("std").to_numpy()
        is_known = (cells.transform("size") >= _FEWEST_TO_SCALE) & (own > 1e-8 * sd)
        sd = np.where(is_known, own, sd)
    return residuals / sd


def _plot_glm(fit: Fit, ax: Sequence[Axes] | None) -> Any:
    """Draw the residuals against the fitted values, and against the normal quantiles."""
    outcome = fit.design.outcome
    fitted, residuals = _fitted_and_residuals(fit)
    panels = _panels(ax, 2)
    against_fitted, normal = panels
    _draw_trend(against_fitted, fitted, residuals, 0.0)
    is_plain = outcome.family.least_squares and (outcome.weights == 1).all()
    label = "residual" if is_plain else "Pearson residual"
    against_fitted.set(xlabel="fitted value", ylabel=label)
    within = ", within units" if outcome.error_strata else ""
    against_fitted.set_title(f"residuals against fitted values{within}", fontsize=10)

    quantiles = ndtri((np.arange(len(residuals)) + 0.5) / len(residuals))
    _draw_points(normal, quantiles, np.sort(_standardized(fit, residuals)))
    normal.axline((0, 0), slope=1, color="0.3", linestyle="--", linewidth=0.8)
    normal.set(xlabel="normal quantile", ylabel=f"standardized {label}")
    caveat = "" if outcome.family.least_squares else " (need not be straight)"
    normal.set_title(f"normal plot{caveat}", fontsize=10)
    return panels


def _terms_to_draw(fit: Fit, name: str | None) -> list[int]:
    """Return the fit's term that the user named, or else its strongest terms."""
    inside = fit.nonzero_terms
    if name is None:
        return strongest(fit, inside, _MOST_PANELS)
    labels = {t: term_label(fit.training.spec, t) for t in inside}
    named = [t for t in inside if name in (labels[t], fit.layout.terms[t].name)]
    if not named:
        raise OptionError(f"{name!r} is not a term in this fit. {nearest(name, labels.values())}")
    return named


def _plot_cox(fit: Fit, term: str | None, ax: Sequence[Axes] | None) -> Any:
    """Draw each log hazard ratio's scaled Schoenfeld residuals against the event times."""
    terms = _terms_to_draw(fit, term)
    if not terms:
        panels = _panels(ax, 1)
        say_nothing_is_selected(panels[0])
        return panels
    times, estimates, residuals = scaled_schoenfeld(fit, terms)
    shown = estimates.iloc[:_MOST_PANELS]
    panels = _panels(ax, len(shown))
    for panel, (label, estimate), own in zip(panels, shown.items(), residuals):
        _draw_trend(panel, times, own, estimate)
        panel.set(xlabel="time", ylabel=f"log {fit.design.outcome.family.ratio}")
        panel.set_title(short(label), fontsize=10, **literal(label))
    if ax is None:
        title = "Scaled Schoenfeld residuals"
        if len(shown) < len(estimates) or (term is None and terms != fit.nonzero_terms):
            title += " (not every effect is shown)"
        panels[0].figure.suptitle(title, fontsize=10)
    return panels


def plot_residuals(fit: Fit, term: str | None, ax: Sequence[Axes] | None) -> Any:
    """Draw the residual plots that suit the fit's family, and return the array of their axes."""
    if fit.design.outcome.family.has_follow_up:
        return _plot_cox(fit, term, ax)
    if fit.design.outcome.sets is not None:
        raise OptionError("A conditional logistic model has no residual plots; see its resid.")
    fit.design.outcome.family.refuse_classes("plot_residuals()", "See its resid, and validate().")
    if term is not None:
        raise OptionError("term= belongs to a Cox model, which has a plot for each term.")
    return _plot_glm(fit, ax)
