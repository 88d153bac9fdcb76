"""What `Results.summary()` says."""

from __future__ import annotations

import reprlib

import numpy as np
import pandas as pd

from ..errors import FitError, listing
from ..fitting.estimate import Structure
from ..fitting.likelihood import Likelihood
from ..fitting.separation import PRIOR_SD
from ..penalties.coordinates import Scaling
from ..results.effects import effects_table
from ..results.fit import Fitted
from .coefficients import RATIOS, coefficient_table, strongest, terms_in
from .tables import Summary

ALL_ROWS, MOST_ROWS = 40, 200  # up to the first, zeros are listed too; past the second, the largest
_MODELS = {
    "gaussian": "Linear",
    "binomial": "Logistic",
    "poisson": "Poisson",
    "gamma": "Gamma (log link)",
}


def _overview(fit: Fitted) -> pd.DataFrame:
    outcome, built, estimate = fit._design.outcome, fit._built, fit._estimate
    model = (
        _MODELS.get(outcome.family) or f"Cox ({'Efron' if outcome.loss.efron else 'Breslow'} ties)"
    )
    events = outcome.y @ (np.ones(fit.nobs) if outcome.trials is None else outcome.trials)
    binary = built.event and (outcome.trials is not None or np.isin(outcome.y, (0, 1)).all())
    penalized, nagelkerke = estimate.trace is not None, fit._statistics.rsquared_nagelkerke
    entries = {
        "Response": built.response,
        "Model": model,
        "Method": fit.method,
        "Rows used": f"{fit.nobs:,}",
        "Event": built.event,
        "Events": binary and f"{events:,.0f}",
        "Strata": outcome.risk and built.encoder.strata and f"{outcome.risk.stratum.max() + 1:,}",
        "lam": penalized and f"{fit.lam:.4g}",
        "gamma": fit.gamma and f"{fit.gamma:.4g}",
        "smoothing": fit.smoothing is not None and f"{fit.smoothing:.4g}",
        "Chosen by": estimate.chosen_by or (penalized and "the user"),
        "Selected": estimate.root is None and f"{len(fit.selected):,} of {fit._layout.choices:,}",
        "Df model": f"{round(fit.df_model, 2):g}",
        "Log-likelihood": f"{fit.llf:.3f}",
        "AIC": f"{fit.aic:.2f}",
        "BIC": f"{fit.bic:.2f}",
        "R-squared": f"{fit.rsquared:.4f}",
        "Nagelkerke": nagelkerke is not None and f"{nagelkerke:.4f}",
    }
    return pd.DataFrame({"value": {f"{name}:": value for name, value in entries.items() if value}})


def _clusters(fit: Fitted, term: int) -> tuple[str, pd.DataFrame]:
    layout, coefficients = fit._layout, fit._estimate.coefficients
    table = effects_table(layout, term, coefficients).sort_values("effect", kind="stable")
    effect, family = table["effect"].to_numpy(), fit.model.family
    if family in RATIOS:
        table.insert(2, RATIOS[family], np.exp(effect))
    if len(layout.terms) == 1 and family != "cox" and not fit._design.outcome.offset.any():
        table.insert(2, "fitted mean", fit._design.outcome.mean(coefficients[-1] + effect))
    count = table["cluster"].nunique()
    caption = f"{table.index.name}: {len(table)} levels in {count} cluster{'s' * (count > 1)}"
    return caption, table.rename_axis("level")


def _uninformative(fit: Fitted) -> list[str]:
    layout, scaling = fit._layout, Scaling(fit._design)
    standing_in = layout.span(layout.constant) if layout.constant is not None else slice(0, 0)
    constant = [
        j for j in np.flatnonzero(scaling.sd == 0) if not standing_in.start <= j < standing_in.stop
    ]
    names = [layout.labels[j] for j in constant]
    names += [
        layout.terms[t].name for t, main in layout.factors.items() if len(main.factor.levels) == 1
    ]
    notes = [f"No information (constant in these rows): {listing(names, 10)}."] if names else []
    if aliased := [layout.labels[j] for j in fit._estimate.aliased if j not in constant]:
        notes.append(
            f"No information (aliased with earlier columns, and set to 0): {listing(aliased, 10)}."
        )
    if fit.lam > 0:
        sets = {layout.blocks[b].name: layout.columns(b) for b in layout.penalized[3]}
        sets["the free terms"] = layout.free_columns
        redundant = [
            name
            for name, columns in sets.items()
            if scaling.piece(0, columns).basis.shape[1] < (scaling.sd[columns] > 0).sum()
        ]
        if redundant:
            notes.append(
                "Duplicate or aliased columns add no information, and share "
                f"one effect, in {listing(redundant)}."
            )
    return notes


def _data_notes(fit: Fitted) -> list[str]:
    built, sample = fit._built, fit._built.sample
    layout = fit._layout
    notes = []
    for b, t in layout.collapsed.items():
        if layout.blocks[b].ordered:
            main = layout.factors[t]
            levels = [str(level) for level in main.factor.levels]
            order = " < ".join(levels if len(levels) <= 10 else [*levels[:5], "...", levels[-1]])
            notes.append(f"{main.label} is taken as ordered ({order}): only neighbours are fused.")
    if built.weights:
        notes.append(f"The rows are weighted by {built.weights}.")
    if sample.incomplete:
        notes.append(
            f"Rows dropped for missing values: {sample.incomplete:,}. They are in {sample.gaps}."
        )
    notes += [f"Rows dropped for a weight of 0: {sample.weightless:,}."] * bool(sample.weightless)
    notes += [
        f"{name} = {reprlib.repr(value)} comes from the calling code, not the data."
        for name, value in built.borrowed.items()
    ]
    notes += [
        f"No information (no rows) for levels of {name}: {listing(levels)}."
        for name, levels in built.unused.items()
        if levels
    ]
    return notes + _uninformative(fit)


def _cluster_notes(fit: Fitted, collapsed: list[int], inside: list[int]) -> list[str]:
    notes = [
        "Levels in one cluster were not told apart by these data. That "
        "is not a test that they are equal."
    ]
    notes += [
        "The effects are shrunken; refit() gives the clusters' effects without shrinkage."
    ] * (fit.lam > 0)
    terms = fit._layout.terms
    for t in collapsed:
        for other in (
            terms[u] for u in inside if set(terms[t].variables) < set(terms[u].variables)
        ):
            notes.append(
                f"{other.name} is selected, so the clusters of {terms[t].name} "
                "describe main effects only."
            )
    return notes if collapsed else []


def _separation_notes(fit: Fitted) -> list[str]:
    layout = fit._layout
    estimate = fit._estimate
    notes = []
    if estimate.separating:
        notes.append(
            f"The outcome is separated by {listing(layout.term_names(estimate.separating), 20)}, "
            "as by a level with no events. A weak ridge on each such term (a normal prior with sd "
            f"{PRIOR_SD:g} on its log ratios) keeps it finite: the data give only a bound."
        )
    if estimate.lam > 0 and estimate.df <= MOST_ROWS:
        held_by_lam = [t for t in _separating_in_refit(fit) if t not in estimate.separating]
        if held_by_lam:
            notes.append(
                f"The outcome is separated by {listing(layout.term_names(held_by_lam), 20)}. Only "
                "the penalty keeps such a term finite, so its size depends on lam."
            )
    return notes


def _separating_in_refit(fit: Fitted) -> tuple[int, ...]:
    if fit.model.family in ("gaussian", "gamma"):
        return ()
    structure = Structure.of_fit(fit._layout, fit._estimate.coefficients)
    try:
        runaway = Likelihood(fit._design, structure).runaway
    except FitError:
        return ()
    return runaway.terms if runaway and runaway.partial else ()


def summarize(fit: Fitted) -> Summary:
    layout, classical, inside = fit._layout, fit._estimate.root is not None, terms_in(fit)
    collapsed = [] if classical else list(layout.collapsed.values())
    every = [t for t in range(len(layout.terms)) if t not in collapsed]
    terms, notes = every, list(fit._estimate.notes)
    if layout.dense > ALL_ROWS and not classical:
        nonzero = [t for t in inside if t not in collapsed]
        terms = strongest(fit, nonzero, MOST_ROWS)
        if rest := len(nonzero) - len(terms):
            notes.append(
                f"The largest terms are listed; {rest:,} more that are not 0 are in .params."
            )
        if zeros := len(every) - len(nonzero):
            notes.append(
                f"{zeros:,} terms are not selected, and not listed: their coefficients are 0."
            )
    sections, table = [("", _overview(fit))], coefficient_table(fit, terms, intercept=True)
    sections += [("", table)] + [_clusters(fit, t) for t in collapsed]
    if fit.steps is not None and len(fit.steps):
        sections.append(("Steps", fit.steps))
    if any(
        layout.factors[t].factor.contrasts is None and t != layout.constant
        for t in [*terms, *collapsed]
        if t in layout.factors
    ):
        notes.append("A factor's effects sum to zero: each level is set against the average level.")
    notes += _separation_notes(fit) + _cluster_notes(fit, collapsed, inside) + _data_notes(fit)
    notes.append(
        "lower and upper bound the coefficient's 95% confidence interval."
        if classical
        else "Ordinary p-values are not valid after selection; see infer()."
    )
    title = "Collapsing ANOVA" if fit.model._select == "ebic" else "Penalized regression results"
    return Summary(title if fit._estimate.trace else "Regression results", sections, notes)
