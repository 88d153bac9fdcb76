"""Measures of how well a model fits its training rows: the log-likelihood, AIC, BIC and R^2."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Floats
from ..design.design import Design
from ..fitting.criteria import information_criteria, loglike
from ..fitting.likelihood.fit import UnpenalizedFit
from ..fitting.likelihood.reml import at_predictor
from ..fitting.structure import Structure
from ..solver.losses.evaluate import mean_loss


def _null_model(design: Design, adapt: bool) -> tuple[Design, Floats]:
    """Return the design and the linear predictor of the model with only an intercept and offset.

    The intercept is omitted if the design has none. With `adapt`, the returned design has its
    family's shape estimated at the null model.
    """
    outcome = design.outcome
    intercept, exact = outcome.family.null_intercept(outcome)
    if exact or not design.has_constant:
        eta = outcome.offset + intercept * design.has_constant
        return design.adapted(eta) if adapt else design, eta
    null = UnpenalizedFit(design, Structure.empty(design.layout), adapt=adapt)
    return null.design, design.eta(null.coefficients)


@dataclass(frozen=True)
class Statistics:
    """The goodness-of-fit statistics of one fit, as `Results` reports them."""

    llf: float  # the log-likelihood, l
    llnull: float  # the null model's log-likelihood, l_0
    aic: float
    bic: float
    rsquared: float  # Cox and Snell's 1 - exp(-2 (l - l_0) / n)
    # Nagelkerke's R^2 is `rsquared` over its upper bound. It is None in a family with a dispersion.
    rsquared_nagelkerke: float | None

    @classmethod
    def of(cls, design: Design, eta: Floats, df: float) -> Statistics:
        """Return the statistics at a linear predictor. `df` does not count the intercept."""
        design = design.adapted(eta)
        statistics = cls.of_loglike(design, loglike(design, eta), df)
        outcome = design.outcome
        if not outcome.error_strata:
            return statistics
        # The likelihoods allow for the strata, and R^2 stays the share that the terms explain.
        llf = at_predictor(outcome, eta).loglike
        llnull = at_predictor(outcome, outcome.offset, design.has_constant).loglike
        aic, bic = information_criteria(design, llf, df)
        return replace(statistics, llf=llf, llnull=llnull, aic=float(aic), bic=float(bic))

    @classmethod
    def mean(cls, each: list[Statistics]) -> Statistics:
        """Return the means of the statistics of several completed tables."""
        columns = zip(*(vars(own).values() for own in each))
        means: list[Any] = [None if None in own else float(np.mean(own)) for own in columns]
        return cls(*means)

    @classmethod
    def of_loglike(cls, design: Design, llf: float, df: float) -> Statistics:
        """Return the statistics of a fit with log-likelihood `llf` and `df` degrees of freedom."""
        outcome = design.outcome
        llnull = loglike(*_null_model(design, adapt=True))
        aic, bic = information_criteria(design, llf, df)
        # Cox and Snell's R^2 is the ordinary R^2 for least squares. Its n counts people or trials.
        n = outcome.n_copies if outcome.trials is None else outcome.copies @ outcome.trials
        rsquared = float(-np.expm1(-2 * (llf - llnull) / n)) if df else 0.0
        nagelkerke = None
        if not outcome.family.has_dispersion:  # the likelihood is then a probability, and bounded
            gap = llnull - outcome.family.best_loglike(outcome)
            nagelkerke = float(rsquared / -np.expm1(2 * min(gap, -1e-300) / n))
        return cls(llf, llnull, float(aic), float(bic), rsquared, nagelkerke)


def deviance_explained(design: Design, eta: Floats) -> float:
    """Return 1 - deviance / null deviance at the design's shape, or NaN if the latter is 0."""
    loss = design.outcome.loss
    null_loss = mean_loss(loss, _null_model(design, adapt=False)[1])
    return 1 - mean_loss(loss, eta) / null_loss if null_loss > 0 else np.nan
