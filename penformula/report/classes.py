"""The parts of a summary that only ordinal and multinomial models have."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..arrays import as_counts
from ..design.classes import class_index, threshold_names
from ..errors import listing
from ..families.many_classes import ManyClasses
from ..inference.wald import wald_table
from ..results.fit import Fit
from .cells import plain
from .tables import Section

_MOST_ROWS = 20  # the most classes or thresholds that a summary lists
_FEW_PEOPLE = 10  # a multinomial class with fewer people gets a note


def _thresholds(fit: Fit) -> Section:
    """Return an ordinal model's thresholds, with standard errors if the fit has them."""
    family = fit.design.outcome.family
    table = fit.predictor.params.iloc[-family.thresholds :].to_frame("threshold")
    if covariance := fit.estimate.covariance:
        contrasts = fit.layout.to_params[-family.thresholds :].toarray()
        wald = wald_table(family, covariance, table["threshold"].to_numpy(), contrasts)
        table["std err"] = wald["std err"].to_numpy()
    table.index = pd.Index(threshold_names(family), dtype=object)
    return "Thresholds, as in params: logit P(at or below) = threshold - linear predictor", table


def class_sections(fit: Fit) -> list[Section]:
    """Return the number of people in each class, and any thresholds, unless they are very many."""
    outcome = fit.design.outcome
    family = outcome.family
    if not isinstance(family, ManyClasses) or len(family.classes) > _MOST_ROWS:
        return []
    people = family.people(outcome)
    table = pd.DataFrame(
        {"n": as_counts(people), "share": people / people.sum()}, class_index(family)
    )
    if not family.is_ordered:
        return [("Classes", table)]
    return [_thresholds(fit), ("Classes, from the lowest to the highest", table)]


def class_notes(fit: Fit) -> list[str]:
    """Return notes on how to read an ordinal or multinomial model's ratios."""
    outcome = fit.design.outcome
    family = outcome.family
    if not isinstance(family, ManyClasses):
        return []
    if family.is_ordered:
        highest = plain(family.classes[-1])
        note = (
            f"An odds ratio above 1 favours the higher classes, towards {highest}. "
            "It is taken to be the same at every threshold, which check_odds() tests."
        )
        return [note] + ["The thresholds are in .params."] * (len(family.classes) > _MOST_ROWS)
    notes = [
        "An odds ratio is that of one class against the reference class. "
        f"table(reference={{{fit.training.spec.response!r}: ...}}) sets another reference."
    ]
    if not fit.estimate.is_classical:
        notes.append("A term is selected for all classes together.")
    if rare := [family.classes[k] for k in np.flatnonzero(family.people(outcome) < _FEW_PEOPLE)]:
        notes.append(
            f"Ratios are unreliable for the classes with under {_FEW_PEOPLE} rows, which are "
            f"{listing(rare, 10)}."
        )
    return notes
