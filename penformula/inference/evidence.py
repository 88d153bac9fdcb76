"""What one unpenalized fit says of one block: a p-value, and if it is one column, an interval."""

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

_LEAST_T = 0.1  # below this, the likelihood's shape is lost in rounding error


def has_one_estimate(layout: Layout, block: int) -> bool:
    """Is it one column, or a factor of two levels?"""
    term, *others = layout.blocks[block].terms
    main = layout.factors.get(term)
    return not others and (len(main.levels) == 2 if main else len(layout.places(term)) == 1)


def _contrast(layout: Layout, term: int) -> Floats:
    """For a term's one coefficient; or for a factor, its second level against the first."""
    contrast = np.zeros(layout.size)
    contrast[layout.span(term)] = 1.0
    if main := layout.factors.get(term):
        coding = np.eye(2) if layout.is_collapsed(term) else main.coding
        contrast[layout.span(term)] = coding[1] - coding[0]
    return contrast


class Evidence(NamedTuple):
    pvalue: float
    estimate: float = np.nan
    error: float = np.nan
    df: float = np.nan
    t: float = np.nan  # the root of the statistic that gave the p-value

    def bounds(self, alphas: Floats) -> tuple[Floats, Floats]:
        """Of intervals at these levels. Each excludes 0 exactly if the p-value is below its level.

        Away from 0 they are Wald's. Towards 0 they follow the likelihood, whose signed root is
        known at 0, and has a known slope at the estimate.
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


def weigh(full: UnpenalizedFit, block: int, inflation: float = 1.0) -> Evidence:
    """`inflation` is a factor on the variance, for small samples."""
    layout = full.design.layout
    terms = layout.blocks[block].terms
    rest = full.without(terms)
    if rest.separation and rest.loss < SATURATION * full.design.outcome.curvature:
        raise FitError("The other terms separate the outcome completely in the rows that test.")
    test = nested_test(rest, full, inflation=inflation)
    runs_away = full.separation and (
        not full.separation.partial or terms[0] in full.separation.terms
    )
    if not has_one_estimate(layout, block) or test.df != 1 or runs_away:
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
