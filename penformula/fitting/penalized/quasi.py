"""Log-likelihoods along a path that allow for overdispersion, or for correlated rows.

With such data, a gain in the log-likelihood overstates the evidence for a term. Both public classes
take the structures of a path in order, and add up each step's gain after discounting it.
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

_LEAST_P = 1e-300  # a smaller p-value is too near underflow to convert to a chi-squared value


class _Step(NamedTuple):
    """The log-likelihood of one refit on the path, before and after the discount."""

    llf: float
    overdispersion: float
    discounted_llf: float


class OverdispersedGains:
    """A running log-likelihood in which each gain is divided by the overdispersion factor."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._last: _Step | None = None

    def loglike(self, coefficients: Floats, llf: float, df: int) -> float:
        """Return the discounted log-likelihood of the path's next refit.

        The divisor is the logarithmic mean of the overdispersion before and after the step. For
        least squares, that divisor would turn a fall in RSS into the fall in n log RSS.
        """
        factor = overdispersion(self._design, self._design.eta(coefficients), df)
        last = self._last or _Step(llf, factor, llf)
        mean = factor * exprel(np.log(last.overdispersion / factor))
        self._last = _Step(llf, factor, last.discounted_llf + (llf - last.llf) / mean)
        return self._last.discounted_llf


def _gain(smaller: UnpenalizedFit, larger: UnpenalizedFit) -> float:
    """Return the gain in log-likelihood that the sandwich test of two nested fits supports.

    The gain is (chi^2 + d log delta) / 2, where chi^2 is the value on d degrees of freedom that has
    the test's p-value, and delta is the design effect. The second term turns BIC's log N into the
    log of the effective sample size, N / delta.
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
    """A running log-likelihood whose gains come from sandwich tests of the terms that change.

    No single divisor would suit all terms. The information on a term that is constant in each
    cluster grows with the number of clusters, but for a term that varies within clusters it grows
    with the number of rows.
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
        """Move to the structure of these coefficients if that lowers BIC by more than `charge`.

        Returns whether the move was made. With the default `charge`, the move is always made.
        """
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
