"""How well a linear predictor fits its own rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..fitting.criteria import dispersion, information_criteria
from ..fitting.estimate import Structure
from ..fitting.likelihood import Likelihood
from ..formula.design import Design


def _null_eta(design: Design) -> Floats:
    outcome = design.outcome
    if not design.has_constant:
        return outcome.offset
    intercept, exact = outcome.family.null_intercept(outcome)
    if exact:
        return outcome.offset + intercept
    return design.eta(Likelihood(design, Structure.empty(design.layout)).coefficients)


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
        outcome = design.outcome
        scale = dispersion(design, eta, df)
        llf = outcome.log_likelihood.at(eta, scale)
        llnull = outcome.log_likelihood.at(_null_eta(design), scale)
        aic, bic = information_criteria(design, llf, df)
        # Cox and Snell's, which for least squares is the ordinary R squared.
        rsquared = float(-np.expm1(-2 * (llf - llnull) / outcome.nobs)) if df else 0.0
        nagelkerke = None
        if not outcome.family.has_dispersion:  # so the likelihood is a probability, at most 1
            largest = -np.expm1(2 * min(llnull, -1e-300) / outcome.nobs)
            nagelkerke = float(rsquared / largest)
        return cls(llf, llnull, float(aic), float(bic), rsquared, nagelkerke)
