"""Log-likelihoods along a path that allow for overdispersion, or for correlated rows.

There a gain in the likelihood overstates the evidence for a term. Both classes here take the
structures of a path in order, and add up each step's gain after discounting it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, exprel

from ...arrays import Floats
from ...design.design import Design
from ...penalties.scaling import Scaling
from ..criteria import information_criteria
from ..likelihood.fit import UnpenalizedFit
from ..likelihood.overdispersion import overdispersion
from ..likelihood.significance import nested_test
from ..structure import Structure

_LEAST_P = 1e-300


class _Step(NamedTuple):
    llf: float
    overdispersion: float
    discounted_llf: float


class OverdispersedGains:
    """Divides each gain by the overdispersion, which is one factor for all terms."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._last: _Step | None = None

    def loglike(self, coefficients: Floats, llf: float, df: int) -> float:
        """Return the discounted log-likelihood of the path's next refit.

        The divisor is the logarithmic mean of the overdispersion before and after the step. That
        is what turns a fall in RSS into n log RSS for least squares.
        """
        factor = overdispersion(self._design, self._design.eta(coefficients), df)
        last = self._last or _Step(llf, factor, llf)
        mean = factor * exprel(np.log(last.overdispersion / factor))
        self._last = _Step(llf, factor, last.discounted_llf + (llf - last.llf) / mean)
        return self._last.discounted_llf


def _gain(smaller: UnpenalizedFit, larger: UnpenalizedFit) -> float:
    """Return the gain in log-likelihood that would have the p-value of the sandwich test.

    BIC charges log n for a parameter. The terms that are tested rest on only n rows over their
    design effect, so the gain includes the difference.
    """
    test = nested_test(smaller, larger)
    if test.statistic == 0:
        return 0.0
    chi_squared = test.statistic if test.pvalue < _LEAST_P else chdtri(test.df, test.pvalue)
    outcome = larger.design.outcome
    design_effect = test.deviance / max(larger.dispersion * test.statistic, 1e-300)
    design_effect = np.clip(design_effect, 1.0, outcome.nobs / outcome.n_independent)
    return float(chi_squared + test.df * np.log(design_effect)) / 2


class SandwichGains:
    """Takes each gain from the sandwich test of the terms that enter or leave.

    No one factor would serve. A term that is constant in each cluster rests on the clusters, and
    one that varies within them rests on the rows.
    """

    def __init__(self, design: Design) -> None:
        self._design = design
        self._scaling = Scaling(design)
        self._last = UnpenalizedFit(design, Structure.of_blocks(design.layout, []), adapt=False)
        self._discounted_llf = float(design.outcome.log_likelihood(self._last.loss))

    def _fit(self, structure: Structure) -> UnpenalizedFit:
        if structure == self._last.structure:
            return self._last
        return UnpenalizedFit(self._design, structure, self._scaling, adapt=False)

    def step_to(self, coefficients: Floats, charge: float = -np.inf) -> bool:
        """Move to these coefficients' structure, if that lowers BIC by more than `charge`."""
        last = self._last
        fit = self._fit(Structure.of_fit(self._design.layout, coefficients))
        union = last.structure.union(fit.structure)
        both = fit if union == fit.structure else self._fit(union)
        gain = _gain(last, both) - _gain(fit, both)
        before = information_criteria(self._design, 0.0, last.df).bic
        after = information_criteria(self._design, gain, fit.df).bic
        if before - after <= charge:
            return False
        self._last = fit
        self._discounted_llf += gain
        return True

    def loglike(self, coefficients: Floats, llf: float, df: int) -> float:
        """Return the discounted log-likelihood of the path's next refit."""
        self.step_to(coefficients)
        return self._discounted_llf
