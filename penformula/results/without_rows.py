"""FitWithoutRows: all that a fit needs to report its effects, and to be validated on other rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Frozen
from ..design.build import Training
from ..families.glm import exp
from ..fitting.estimate import Estimate
from ..fitting.likelihood.covariance import Covariance
from ..fitting.likelihood.estimability import null_space
from ..formula.syntax import Variable
from .predictor import Predictor
from .tallies import HeldValue, TermRows

COUNTS = ("n", "events", "exposure")


def _counted(training: Training) -> Floats:
    """Return what each row adds to each of COUNTS."""
    outcome = training.design.outcome
    rows = len(outcome.y)
    has_exposure = outcome.family.has_events and not outcome.family.has_classes
    exposure = exp(outcome.offset) if has_exposure else np.zeros(rows)
    return outcome.people * np.array([np.ones(rows), outcome.y, exposure])


@dataclass(frozen=True, eq=False)
class FitWithoutRows(Frozen):
    """A fit without its rows. Its *listed* terms are those that are in, and their margins."""

    predictor: Predictor
    counts: dict[int, Floats]  # by listed term: the levels of each of its factors, by COUNTS
    covariance: Covariance | None  # if the fit is unpenalized
    null: Floats  # then the directions in which its columns are aliased
    cutoff: float  # of the linear predictor, above which a case is called; NaN if there are none
    # By numeric variable of a listed interaction. In a file of format 1 they are all at 0.
    held: dict[Variable, HeldValue] | None

    @classmethod
    def of(
        cls, training: Training, predictor: Predictor, estimate: Estimate, eta: Floats
    ) -> FitWithoutRows:
        design = training.design
        layout = design.layout
        rows = TermRows(training)
        null: Floats = np.empty((layout.size, 0))
        if estimate.is_classical:
            terms = list(range(len(layout.terms)))
            null = null_space(design) if estimate.aliased else null
        else:
            terms = layout.nonzero_terms(estimate.coefficients)
            margins = layout.margins_of(terms).difference(terms)
            terms = sorted([*terms, *(t for t in margins if not rows.is_absorbed(t))])
        counted = _counted(training)
        return cls(
            predictor=predictor,
            counts={t: rows.totals(t, counted) for t in terms},
            covariance=estimate.covariance,
            null=null,
            cutoff=design.outcome.family.cutoff(design.outcome, eta),
            held=rows.held_values(terms),
        )

    @property
    def listed(self) -> list[int]:
        return list(self.counts)
