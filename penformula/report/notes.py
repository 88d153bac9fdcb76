"""The notes under a summary: what a reader must know about the data and the fit."""

from __future__ import annotations

import reprlib
from collections.abc import Set

import numpy as np
import pandas as pd

from ..arrays import column
from ..data.table import quoted
from ..errors import FitError, listing
from ..families.matched import MatchedSets
from ..fitting.likelihood.fit import UnpenalizedFit
from ..penalties.prior import PRIOR_SD
from ..penalties.scaling import Scaling
from ..results.contrasts import is_curve
from ..results.fit import Fit
from .cells import number, plain

_MOST_DF_TO_REFIT = 200  # a larger fit is not refitted to look for separation, to save time
_MOST_LEVELS = 10  # the order of a factor with more levels than this is abbreviated
_MOST_CODES = 10  # a covariate with no more whole values than this may be a factor's codes
_SMALL_SD = 0.05  # a change of one unit is then over 20 standard deviations


def _separating_in_refit(fit: Fit) -> tuple[int, ...]:
    """Return the terms that partly separate the outcome in the refit, if a refit is affordable."""
    if not fit.design.outcome.loss.separable or fit.estimate.df > _MOST_DF_TO_REFIT:
        return ()
    try:
        return UnpenalizedFit(fit.design, fit.structure).partly_separated_by
    except FitError:
        return ()


def _runaway_notes(fit: Fit) -> list[str]:
    """Return a note that names the terms or levels whose unpenalized estimates diverge."""
    runaway = fit.estimate.runaway
    if runaway is None:
        return []
    layout = fit.layout
    names = layout.term_names(t for t in runaway.terms if t not in runaway.lost)
    for t, lost in runaway.lost.items():
        main = layout.factors[t]
        names += [f"{main.label}[{main.levels[k]}]" for k in np.flatnonzero(lost)]
    return [
        f"The outcome is separated by {listing(names, 20)}, as when a level has no events. Its "
        "effect would be infinite, so neither it nor a coefficient that depends on it is "
        "estimable. The other estimates hold."
    ]


def separation_notes(fit: Fit) -> list[str]:
    """Return notes on separating terms, whether they diverge or a prior or penalty bounds them."""
    with_prior = fit.estimate.separating
    notes = _runaway_notes(fit)
    if with_prior:
        notes.append(
            f"The outcome is separated by {listing(fit.layout.term_names(with_prior), 20)}, "
            "as by a level with no events. A weak ridge on each such term (a normal prior with sd "
            f"{PRIOR_SD:g} on its log ratios) keeps it finite: the data give only a bound."
        )
    if fit.estimate.shrunken:
        others = [t for t in _separating_in_refit(fit) if t not in with_prior]
        if others:
            notes.append(
                f"The outcome is separated by {listing(fit.layout.term_names(others), 20)}. Only "
                "the penalty keeps such a term finite, so its size depends on lam."
            )
    return notes


def coding_notes(fit: Fit, terms: list[int]) -> list[str]:
    """Return notes on how to read any interactions, curves and small units among these terms."""
    spec = fit.training.spec
    inside = set(terms).intersection(fit.nonzero_terms)
    notes = []
    if inside.intersection(fit.layout.interactions):
        notes.append(
            "The effect of a term in an interaction holds at the values in its note. contrast() "
            "gives it at others."
        )
    if any(is_curve(spec, t) for t in inside):
        notes.append("A spline or polynomial has no one effect: see plot_effects() and contrast().")
    sds = fit.without_rows.sds or {}
    small = [str(v) for v in spec.variables_of(sorted(inside)) if 0 < sds.get(v, 1) < _SMALL_SD]
    if small and spec.family.ratio:
        notes.append(
            f"One unit is far beyond the range of {listing(small)}, so a ratio per unit is "
            'extreme. table(per="sd") gives ratios per standard deviation.'
        )
    return notes


def collapsed_notes(fit: Fit) -> list[str]:
    """Return notes on how to read the effects and the fused sets of collapsed factors."""
    terms = fit.layout.terms
    notes = []
    if any(fit.layout.factors[t].sums_to_zero for t in fit.layout.collapsed.values()):
        notes.append("A factor's effects sum to zero: each is set against the average level.")
    notes.append(
        "Levels in one cluster were not told apart by these data. "
        "That is not a test that they are equal."
    )
    if fit.estimate.shrunken:
        notes.append(
            "The effects are shrunken; refit() fits these clusters of levels without shrinkage."
        )
    if fit.estimate.criterion == "cv":
        notes.append(
            "Cross-validation aims at prediction, and often separates levels that do not differ. "
            'To find the clusters, use select="test".'
        )
    margins = fit.layout.margins_of(fit.nonzero_terms)
    if names := [terms[t].name for t in fit.layout.collapsed.values() if t in margins]:
        joined = ", ".join(names)
        note = f"An interaction is in, so the clusters of {joined} describe main effects only."
        if fit.estimate.marginal_sets:
            note += " Their levels keep separate effects, so that each cell gets its own mean."
        notes.append(note)
    return notes


def _order_notes(fit: Fit, hidden: Set[int]) -> list[str]:
    """Return a note on the order of levels, for each ordered collapsed factor not in `hidden`."""
    layout = fit.layout
    notes = []
    for b, t in layout.collapsed.items():
        if layout.blocks[b].ordered and t not in hidden:
            levels = [plain(level) for level in layout.factors[t].levels]
            if len(levels) > _MOST_LEVELS:
                levels = [*levels[: _MOST_LEVELS // 2], "...", levels[-1]]
            notes.append(
                f"{layout.factors[t].label} is taken as ordered ({' < '.join(levels)}): "
                "only neighbours are fused."
            )
    return notes


def _covariate_notes(fit: Fit) -> list[str]:
    """Return notes on centred covariates, and in an `anova()`, on numbers that look like levels."""
    layout = fit.layout
    encoder = fit.training.spec.encoder
    notes = []
    centred = dict.fromkeys(variable for own in encoder.centred.values() for variable in own)
    for variable in centred:
        means = encoder.means[variable]
        at = f"its mean, {number(float(means[0]))}" if len(means) == 1 else "its columns' means"
        notes.append(
            f"In the coefficients and the clusters of levels, {variable} is centred: main effects "
            f"hold at {at}."
        )
    if not fit.training.anova:
        return notes
    for t, term in enumerate(layout.terms):
        if t not in encoder.parts:
            values = pd.unique(column(fit.design.x, term.start))
            if 2 < len(values) <= _MOST_CODES and np.array_equal(values, values.round()):
                name = term.variables[0]
                notes.append(
                    f"{name} has only {len(values)} whole values, and is fitted as a slope. "
                    f"If they stand for levels, write C({quoted(name)})."
                )
    return notes


def _uninformative_notes(fit: Fit, hidden: Set[int]) -> list[str]:
    """Return notes on constant, aliased and duplicate columns. No `hidden` level is named."""
    layout = fit.layout
    scaling = Scaling(fit.design)
    unnamed = set(layout.places_of(hidden).tolist())
    constant = [j for j in np.flatnonzero(scaling.sd == 0).tolist() if j not in unnamed]
    if layout.constant is not None:  # a term that replaces the intercept is meant to be constant
        constant = [j for j in constant if j not in layout.places(layout.constant)]
    one_level = [t for t, main in layout.factors.items() if len(main.levels) == 1]
    notes = []
    if names := [layout.labels[j] for j in constant] + layout.term_names(one_level):
        notes.append(f"No information (constant in these rows): {listing(names, 10)}.")
    if names := [
        layout.labels[j] for j in sorted(set(fit.estimate.aliased) - {*constant, *unnamed})
    ]:
        notes.append(
            f"No information (aliased with earlier columns, and set to 0): {listing(names, 10)}."
        )
    if fit.estimate.shrunken:
        sets = {layout.blocks[b].name: layout.columns(b) for b in layout.wide_blocks}
        sets["the free terms"] = layout.free_columns
        redundant = [
            name
            for name, columns in sets.items()
            if scaling.basis(columns).rank < np.count_nonzero(scaling.sd[columns])
        ]
        if redundant:
            notes.append(
                "Duplicate or aliased columns add no information, and share "
                f"one effect, in {listing(redundant)}."
            )
    return notes


def matching_notes(fit: Fit) -> list[str]:
    """Return notes on how a conditional logistic model uses its matched sets."""
    outcome = fit.design.outcome
    if outcome.sets is None:
        return []
    notes = [
        "Cases are compared with the controls of their own set, by the exact conditional "
        "likelihood. There is no intercept, and a term that is constant within the sets has no "
        "estimate."
    ]
    sets = MatchedSets.of(outcome)
    if idle := int((~sets.informative).sum()):
        notes.append(f"No information (no case, or no control): {idle:,} of the sets.")
    if (sets.weight != 1).any():
        notes.append("The weights are the same within each set, and so apply to whole sets.")
    return notes


def data_notes(fit: Fit, hidden: Set[int]) -> list[str]:
    """Return notes on how the data were read and coded. No level of a `hidden` term is named."""
    spec = fit.training.spec
    sample = fit.training.sample
    notes = _order_notes(fit, hidden) + _covariate_notes(fit)
    if sample.weighted_by:
        notes.append(f"The rows are weighted by {sample.weighted_by}.")
    if sample.incomplete:
        notes.append(
            f"Rows dropped for missing values: {sample.incomplete:,}. They are in {sample.gaps}."
        )
    if sample.could_impute:
        notes.append('To keep the rows that lack only predictors, pass missing="impute".')
    if sample.weightless:
        notes.append(f"Rows dropped for a weight of 0: {sample.weightless:,}.")
    for name, value in spec.borrowed.items():
        notes.append(f"{name} = {reprlib.repr(value)} comes from the calling code, not the data.")
    unnamed = spec.columns_of(sorted(hidden))
    for name, levels in spec.encoder.reader.unused.items():
        if levels and not any(column in name for column in unnamed):
            notes.append(f"No information (no rows) for levels of {name}: {listing(levels)}.")
    return notes + _uninformative_notes(fit, hidden)
