"""What a summary says of censoring codes and competing events."""

from __future__ import annotations

import numpy as np

from ..arrays import Floats
from ..fitting.causes import FEWEST_EVENTS
from ..formula.responses.status import Status
from ..results.fit import Fit
from .cells import plain

_MOST_CODES = 20  # so many competing codes are counted singly, and any others together
_LONGEST_ENTRY = 40  # a list of codes with more characters goes in a note, not in the overview
_HELD = (
    "Some rows start when others stop. A predicted curve holds the covariates at the values given, "
    "so it is not the risk of a patient whose covariates change."
)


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
        counts = _competing_counts(fit)
        entries[name] = _listed(status, counts)
        if len(entries[name]) > _LONGEST_ENTRY:
            entries[name] = f"{counts.sum():,.0f}; see the notes"
    return entries


def _meaning(fit: Fit, status: Status) -> str:
    """Return a note on what the ratios mean, and on how an absolute risk is found, if it is."""
    outcome = fit.design.outcome
    if outcome.family.is_subdistribution:
        return (
            "A subdistribution hazard ratio above 1 means a higher absolute risk of the event. It "
            "is not a cause-specific hazard ratio: it also reflects effects on competing events."
        )
    note = "The hazard ratios are cause-specific: they compare those who have had no event so far. "
    if status.is_unclear:
        return note + "For absolute risks, name the censoring codes with censored= inside Surv()."
    if outcome.has_continued_rows():
        return note + "Some rows continue others, so covariates may change, and no risk is defined."
    note += "Absolute risks allow for the competing events, each fitted in the same way."
    if _competing_counts(fit).min() < FEWEST_EVENTS:
        note += f" A cause with under {FEWEST_EVENTS} events gets no terms."
    return note


def competing_notes(fit: Fit) -> list[str]:
    """Return the notes on competing events, with any codes that the overview has no space for."""
    status = fit.training.spec.status
    outcome = fit.design.outcome
    if not (status and status.competing):
        return [_HELD] if outcome.family.has_follow_up and outcome.has_continued_rows() else []
    notes = [_meaning(fit, status)]
    if len(codes := _listed(status, _competing_counts(fit))) > _LONGEST_ENTRY:
        notes.append(f"The {'other' if status.is_unclear else 'competing'} codes are {codes}.")
    return notes
