"""What a summary says of censoring codes and competing events."""

from __future__ import annotations

import numpy as np

from ..arrays import Floats
from ..fitting.causes import FEWEST_EVENTS
from ..formula.responses.status import Status
from ..results.fit import Fit
from .cells import plain

_MOST_CODES = 5  # the overview counts this many competing codes singly, and the others together


def _competing_counts(fit: Fit) -> Floats:
    """Return the number of people with each of the competing codes."""
    outcome = fit.design.outcome
    assert outcome.competing is not None
    return np.bincount(outcome.competing, outcome.people)[1:].astype(float)


def _listed(status: Status, counts: Floats) -> str:
    """Return the commonest competing codes with their counts, as in "status = 2 (860)"."""
    order = np.argsort(-counts, kind="stable")
    parts = [f"{plain(status.competing[k])} ({counts[k]:,.0f})" for k in order[:_MOST_CODES]]
    if len(rest := order[_MOST_CODES:]):
        parts.append(f"{len(rest):,} more ({counts[rest].sum():,.0f})")
    return f"{status.column} = {', '.join(parts)}"


def status_entries(fit: Fit) -> dict[str, str]:
    """Return the overview's entries for the censoring and competing codes, with their counts."""
    status = fit.training.spec.status
    outcome = fit.design.outcome
    entries = {}
    if status and status.censored:
        codes = ", ".join(map(plain, status.censored))
        entries["Censored"] = (
            f"{status.column} = {codes} ({outcome.people @ outcome.censored:,.0f})"
        )
    if status and status.competing:
        name = "Censored or competing" if status.is_unclear else "Competing"
        entries[name] = _listed(status, _competing_counts(fit))
    return entries


def competing_notes(fit: Fit) -> list[str]:
    """Return notes on what the ratios mean, and on how an absolute risk is found, if it is."""
    spec = fit.training.spec
    outcome = fit.design.outcome
    if not (spec.status and spec.status.competing):
        return []
    if spec.family.is_subdistribution:
        return [
            "A subdistribution hazard ratio above 1 means a higher absolute risk of the event. It "
            "is not a cause-specific hazard ratio: it also reflects effects on competing events."
        ]
    note = "The hazard ratios are cause-specific: they compare those who have had no event so far. "
    if spec.status.is_unclear:
        note += "For absolute risks, name the censoring codes with censored= inside Surv()."
    elif outcome.has_continued_rows():
        note += "Some rows continue others, so covariates may change, and no risk is defined."
    else:
        note += "Absolute risks allow for the competing events, each fitted in the same way."
        if _competing_counts(fit).min() < FEWEST_EVENTS:
            note += f" A cause with under {FEWEST_EVENTS} events gets no terms."
    return [note]
