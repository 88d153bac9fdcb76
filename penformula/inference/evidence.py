"""The test of one block in one unpenalized fit, with an interval if the block has one estimate."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..design.layout import Layout
from ..errors import FitError
from ..fitting.likelihood.covariance import critical_value
from ..fitting.likelihood.fit import UnpenalizedFit
from ..fitting.likelihood.significance import nested_test
from ..fitting.problem import SATURATION

_LEAST_T = 0.1  # below this `Evidence.t`, the likelihood's shape is lost in rounding error


def has_one_estimate(layout: Layout, block: int) -> bool:
    """Return whether the block is a single column, or a factor with two levels."""
    term, *others = layout.blocks[block].terms
    main = layout.factors.get(term)
    return not others and (len(main.levels) == 2 if main else len(layout.places(term)) == 1)


def _contrast(layout: Layout, term: int) -> Floats:
    """Return the contrast that gives a term's one estimate: for a factor, level 2 minus level 1."""
    contrast = np.zeros(layout.size)
    contrast[layout.span(term)] = 1.0
    if main := layout.factors.get(term):
        coding = np.eye(2) if layout.is_collapsed(term) else main.coding
        contrast[layout.span(term)] = coding[1] - coding[0]
    return contrast


class Evidence(NamedTuple):
    """The result of testing one block. Without a single finite estimate, only `pvalue` is set."""

    pvalue: float
    estimate: float = np.nan
    error: float = np.nan  # the standard error of the estimate
    df: float = np.nan  # the degrees of freedom of Student's t; infinite for the normal
    t: float = np.nan  # the square root of the deviance statistic that gave the p-value

    def bounds(self, alphas: Floats) -> tuple[Floats, Floats]:
        """Return the lower and the upper confidence limits at each of these significance levels.

        The limit away from 0 is Wald's. The limit towards 0 follows the signed root of the deviance
        statistic, whose value at 0 and slope at the estimate are known. An interval therefore
        excludes 0 exactly when the p-value is below its level. Without a standard error, the limits
        are infinite.
        """
        if np.isnan(self.error + self.df):
            return np.full(len(alphas), -np.inf), np.full(len(alphas), np.inf)
        critical = critical_value(alphas, np.array(self.df))
        away = critical * self.error
        towards = away
        if self.t > _LEAST_T:
            wald = abs(self.estimate) / self.error
            towards = away / (1 + (self.t / wald - 1) * np.minimum(critical / self.t, 1))
        if self.estimate < 0:
            return self.estimate - away, self.estimate + towards
        return self.estimate - towards, self.estimate + away


def block_evidence(full: UnpenalizedFit, block: int, inflation: float = 1.0) -> Evidence:
    """Test a block of the fit `full` by the fall in deviance, and estimate the block's effect.

    `inflation` is the small-sample factor, which divides the statistic and multiplies the variance.
    """
    layout = full.design.layout
    terms = layout.blocks[block].terms
    rest = full.without(terms)
    if rest.separation and rest.loss < SATURATION * full.design.outcome.curvature:
        raise FitError("The other terms separate the outcome completely in the rows that test.")
    test = nested_test(rest, full, inflation=inflation)
    diverges = full.separation and (
        not full.separation.partial or terms[0] in full.separation.terms
    )
    if not has_one_estimate(layout, block) or test.df != 1 or diverges:
        return Evidence(test.pvalue)
    contrast = _contrast(layout, terms[0])
    errors = full.covariance.errors(contrast[None], cautious=True)
    return Evidence(
        pvalue=test.pvalue,
        estimate=float(contrast @ full.limit),
        error=float(errors.tested[0] * np.sqrt(inflation)),
        df=float(errors.df[0]),
        t=float(np.sqrt(test.statistic)),
    )
