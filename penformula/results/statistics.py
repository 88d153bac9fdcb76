"""How well a linear predictor fits its own rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..design.design import Design
from ..fitting.criteria import information_criteria, loglike
from ..fitting.likelihood.fit import UnpenalizedFit
from ..fitting.structure import Structure
from ..solver.losses.evaluate import mean_loss


def _null_model(design: Design, adapt: bool) -> tuple[Design, Floats]:
    """Its linear predictor, and the design with its family's shape if `adapt`."""
    outcome = design.outcome
    intercept, exact = outcome.family.null_intercept(outcome)
    if exact or not design.has_constant:
        eta = outcome.offset + intercept * design.has_constant
        return design.adapted(eta) if adapt else design, eta
    null = UnpenalizedFit(design, Structure.empty(design.layout), adapt=adapt)
    return null.design, design.eta(null.coefficients)


@dataclass(frozen=True)
class Statistics:
    llf: float
    llnull: float
    aic: float
    bic: float
    rsquared: float
    rsquared_nagelkerke: float | None

    @classmethod
    def of(cls, design: Design, eta: Floats, df: float) -> Statistics:
        design = design.adapted(eta)
        return cls.of_loglike(design, loglike(design, eta), df)

    @classmethod
    def of_loglike(cls, design: Design, llf: float, df: float) -> Statistics:
        outcome = design.outcome
        llnull = loglike(*_null_model(design, adapt=True))
        aic, bic = information_criteria(design, llf, df)
        # Cox and Snell's, which for least squares is the ordinary R squared.
        n = outcome.copies.sum() if outcome.trials is None else outcome.copies @ outcome.trials
        rsquared = float(-np.expm1(-2 * (llf - llnull) / n)) if df else 0.0
        nagelkerke = None
        if not outcome.family.has_dispersion:  # so the likelihood is a probability
            gap = llnull - outcome.family.best_loglike(outcome)
            nagelkerke = float(rsquared / -np.expm1(2 * min(gap, -1e-300) / n))
        return cls(llf, llnull, float(aic), float(bic), rsquared, nagelkerke)


def deviance_explained(design: Design, eta: Floats) -> float:
    loss = design.outcome.loss
    null_loss = mean_loss(loss, _null_model(design, adapt=False)[1])
    return 1 - mean_loss(loss, eta) / null_loss if null_loss > 0 else np.nan
