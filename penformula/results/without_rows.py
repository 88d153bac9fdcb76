"""The part of a fit that can report effects and be validated on a new cohort, without its rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Frozen
from ..design.build import Training
from ..families import Family
from ..families.glm import exp
from ..families.multinomial import Multinomial
from ..fitting.estimate import Estimate
from ..fitting.likelihood.covariance import Covariance
from ..fitting.likelihood.estimability import null_space
from ..formula.syntax import Variable
from .predictor import Predictor
from .tallies import HeldValue, TermRows

COUNTS = ("n", "events", "exposure")  # the totals that `FitWithoutRows.counts` holds, in order


def n_counts(family: Family) -> int:
    """Return the number of totals: COUNTS, or in a multinomial model n and each class's people."""
    return 1 + family.n_equations if family.n_equations > 1 else len(COUNTS)


def _counted(training: Training) -> Floats:
    """Return each row's people, events and exposure, as `n_counts` by rows."""
    outcome = training.design.outcome
    rows = len(outcome.y)
    if isinstance(outcome.family, Multinomial):
        return outcome.people * np.vstack([np.ones(rows), outcome.family.indicators(outcome)])
    has_exposure = outcome.family.has_events and not outcome.family.has_classes
    exposure = exp(outcome.offset) if has_exposure else np.zeros(rows)
    return outcome.people * np.array(
        [np.ones(rows), outcome.y * outcome.family.has_events, exposure]
    )


@dataclass(frozen=True, eq=False)
class FitWithoutRows(Frozen):
    """A fit's predictor, with the summaries of the training rows that tables of effects need.

    The *listed* terms are the terms that a table of effects shows. A fit with a covariance lists
    every term. Any other fit lists its non-zero terms, and their margins unless strata absorb them.
    """

    predictor: Predictor
    # Each listed term's totals, with an axis for each factor's levels and a last axis for COUNTS.
    counts: dict[int, Floats]
    covariance: Covariance | None  # None if the fit has no standard errors, as after selection
    # The directions in which the coefficients are aliased, as columns. There are none unless the
    # fit is unpenalized.
    null: Floats
    cutoff: float  # the linear predictor above which a row is classed as a case; NaN if unused
    # The value at which each numeric variable of a listed interaction is held. None means that all
    # are held at 0, as in a model loaded from a file of version 1.
    held: dict[Variable, HeldValue] | None
    variances: dict[str, float] | None  # as in `Estimate.variances`
    # The sd of each numeric variable of a listed term, unless it is 0/1 or has several columns.
    # None in a model from a file that does not record them.
    sds: dict[Variable, float] | None

    @classmethod
    def of(
        cls, training: Training, predictor: Predictor, estimate: Estimate, eta: Floats
    ) -> FitWithoutRows:
        """Return the record for an estimate, whose linear predictor on the training rows is eta."""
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
            variances=estimate.variances,
            sds=rows.sds(terms),
        )

    @property
    def listed(self) -> list[int]:
        """The indices of the terms that a table of effects shows."""
        return list(self.counts)
