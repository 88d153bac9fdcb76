"""Rules for what a saved model omits, or refuses to hold, because it could identify a person."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from decimal import ROUND_CEILING, Context

import numpy as np

from ..families.baseline import BaselineHazard
from ..families.many_classes import ManyClasses
from ..formula.syntax import Expression, Variable, leaves_of
from ..inference.table import level_label, term_label
from ..results.contrasts import factors_of
from ..results.fit import Fit
from ..results.tallies import TermRows
from ..results.without_rows import FitWithoutRows

FEWEST_IN_LEVEL = 3  # the fewest rows in a level that is saved without small_cells=True
# The fewest rows in a stratum that is saved without small_cells=True. The limit is higher than a
# level's, because the baseline hazard shows the stratum's event times.
FEWEST_IN_STRATUM = 10

_ROUND_UP = Context(prec=3, rounding=ROUND_CEILING)


def kept_terms(fitted: FitWithoutRows) -> list[int]:
    """Return the terms that a file holds: those listed or of competing causes, and margins."""
    terms = sorted({*fitted.listed, *fitted.predictor.terms})
    return sorted({*terms, *fitted.predictor.spec.layout.margins_of(terms)})


def left_out_factors(fitted: FitWithoutRows) -> set[int]:
    """Return the terms with a factor that no kept term uses, whose levels the file must omit."""
    spec = fitted.predictor.spec
    needed = {variable for t in kept_terms(fitted) for variable in factors_of(spec, t)}
    return {t for t in spec.encoder.parts if not needed.issuperset(factors_of(spec, t))}


def without_censoring_times(baseline: BaselineHazard) -> BaselineHazard:
    """Return a copy of the baseline hazard that shows no censoring time.

    The default times become the event times. A stratum's longest follow-up is rounded up to three
    significant digits, unless it is an event time.
    """
    last_event = baseline.times[baseline.edges[1:] - 1]
    rounded = [float(_ROUND_UP.create_decimal(repr(end))) for end in baseline.follow_up.tolist()]
    return replace(
        baseline,
        follow_up=np.where(baseline.follow_up == last_event, last_event, rounded),
        default_times=np.unique(baseline.times[np.isfinite(baseline.times)]),
    )


def _small_in_terms(fit: Fit, kept: list[int]) -> Iterator[tuple[str, int]]:
    """Yield a label and a row count for each level, cell or 0/1 value that may be too small.

    Only the `kept` terms are searched. The caller drops the counts that are zero or large enough.
    """
    spec = fit.training.spec
    rows = TermRows(fit.training)
    nobs = fit.design.outcome.nobs
    for t in kept:
        counts = rows.totals(t, np.ones((1, nobs)))[..., 0].astype(int)
        label = term_label(spec, t)
        if not factors_of(spec, t):
            counted = nobs - int(rows.imputed(t).sum())
            yield f"{label} = 1", int(counts)
            yield f"{label} = 0", counted - int(counts)
            continue
        for cell in np.argwhere(counts < FEWEST_IN_LEVEL):
            yield f"{label} = {level_label(spec, t, tuple(cell))}", counts[tuple(cell)]


def _small_in_expressions(fit: Fit, kept: list[int]) -> Iterator[tuple[str, int]]:
    """Yield a label and a row count for each level of a column that a saved expression stores."""
    spec = fit.training.spec
    variables: list[Variable] = [*spec.offsets, *spec.response_variables]
    variables += [v for t in kept for v in fit.layout.terms[t].variables]
    variables += [spec.strata] if spec.strata else []
    for variable in reversed(list(leaves_of(variables))):
        if isinstance(variable, Expression):
            for (name, level), count in spec.encoder.reader.learnt[variable].level_rows.items():
                yield f"{name} = {level}", count


def small_cells(fit: Fit, fitted: FitWithoutRows) -> list[str]:
    """Return a description of each level or stratum too small to save without small_cells=True.

    `fitted` is the part of the fit that is saved.
    """
    kept = kept_terms(fitted)
    spec = fit.training.spec
    levels = dict([*_small_in_terms(fit, kept), *_small_in_expressions(fit, kept)])
    if isinstance(spec.family, ManyClasses):
        rows = spec.family.indicators(fit.design.outcome).sum(axis=1).tolist()
        levels |= {f"{spec.response} = {own}": n for own, n in zip(spec.family.classes, rows)}
    small = {name: count for name, count in levels.items() if 0 < count < FEWEST_IN_LEVEL}
    if spec.strata in spec.encoder.levels:
        counts = np.bincount(fit.design.outcome.strata)
        for level, count in zip(spec.encoder.levels[spec.strata], counts):
            if count < FEWEST_IN_STRATUM:
                small[f"the stratum {spec.strata} = {level}"] = count
    return [f"{name} ({count} {'row' if count == 1 else 'rows'})" for name, count in small.items()]
