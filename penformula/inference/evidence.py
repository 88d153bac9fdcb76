"""The test of one block in one unpenalized fit, with an interval for each of the block's effects.

A block has one *effect* if it is a single column or a factor with two levels. A factor with more
levels has an effect for each level against the reference. Any other block has only a joint test. A
multinomial model has each of those effects for each class against a base class.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Mask, column
from ..design.design import Design
from ..design.layout import Layout
from ..errors import FitError
from ..fitting.likelihood.covariance import critical_value, two_sided
from ..fitting.likelihood.estimability import estimable
from ..fitting.likelihood.pooled import Maximized
from ..fitting.likelihood.significance import nested_test
from ..fitting.problem import SATURATION
from ..fitting.structure import Structure

_LEAST_T = 0.1  # below this `Evidence.t`, the likelihood's shape is lost in rounding error
# The likelihood is as good as quadratic in an effect if a change of one standard error moves no
# row's linear predictor by more than this. Wald's test then equals the test of the deviance.
_NEARLY_QUADRATIC = 0.1


class Evidence(NamedTuple):
    """The result of one test. Without a single finite estimate, only `pvalue` is set."""

    pvalue: float
    estimate: float = np.nan
    error: float = np.nan  # the standard error of the estimate
    df: float = np.nan  # the degrees of freedom of Student's t; infinite for the normal
    t: float = np.nan  # the square root of the statistic that gave the p-value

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


class BlockEvidence(NamedTuple):
    """The test of a whole block, and the tests of its levels if it is a factor with over two."""

    whole: Evidence
    levels: list[Evidence]  # for each level but the reference


def factor_of(layout: Layout, block: int) -> int | None:
    """Return the block's term if the block is one factor, and otherwise None."""
    term, *others = layout.blocks[block].terms
    return term if not others and term in layout.factors else None


def effect_contrasts(layout: Layout, block: int, reference: int, base_class: int = 0) -> Floats:
    """Return a row for each of the block's effects, against a reference level and class."""
    columns = layout.columns(block)
    term = factor_of(layout, block)
    if term is None:
        own: Floats = np.ones((int(len(columns) == 1), len(columns)))
    else:
        main = layout.factors[term]
        coding = np.eye(len(main.levels)) if layout.is_collapsed(term) else main.coding
        own = np.delete(coding - coding[reference], reference, axis=0)
    if layout.n_equations > 1:
        classes = np.eye(layout.n_equations)
        own = np.kron(np.delete(classes - classes[base_class], base_class, axis=0), own)
    contrasts = np.zeros((len(own), layout.size))
    contrasts[:, layout.in_all_equations(columns)] = own
    return contrasts


def for_testing(design: Design) -> Design:
    """Return the design with sandwich errors if the response may be overdispersed.

    The sandwich remains valid whatever form the overdispersion takes.
    """
    return design.with_outcome(robust=design.outcome.needs_overdispersion)


def without_interactions_of(structure: Structure, layout: Layout, block: int) -> Structure:
    """Return the structure without the block's penalized interactions, as in a type II test."""
    own = layout.blocks[block].terms
    above = layout.interactions_of(own).difference(own, layout.free_terms)
    return structure.without(layout, above) if above else structure


def _wald(full: Maximized, contrasts: Floats, inflation: float) -> list[Evidence]:
    """Return Wald's test of each contrast, with its variance multiplied by `inflation`."""
    errors = full.covariance.errors(contrasts, cautious=True)
    estimates = contrasts @ full.limit
    error = errors.tested * np.sqrt(inflation)
    t = np.abs(estimates) / error
    pvalues = np.nan_to_num(two_sided(t, errors.df), nan=1.0)
    return [Evidence(*map(float, own)) for own in zip(pvalues, estimates, error, errors.df, t)]


def _is_nearly_quadratic(design: Design, block: int, error: float) -> bool:
    """Return whether the likelihood is quadratic, or nearly, in a block's one effect."""
    if design.outcome.loss.quadratic:
        return True
    reach = 1.0
    if factor_of(design.layout, block) is None:
        values = column(design.x, design.layout.columns(block)[0])
        reach = np.abs(values - design.outcome.share @ values)[design.outcome.rows].max()
    return error * reach <= _NEARLY_QUADRATIC


def _estimable_effects(
    full: Maximized, block: int, reference: int, contrasts: Floats, df: int
) -> Mask:
    """Mark the block's effects that these rows determine, given the `df` of the block's test."""
    design = full.design
    marked = np.ones(len(contrasts), bool)
    if (term := factor_of(design.layout, block)) is not None:
        levels = len(design.layout.factors[term].levels)
        present = np.bincount(design.codes[term], design.outcome.rows, levels) > 0
        marked = np.delete(present, reference) & present[reference]
        marked = np.tile(marked, design.outcome.family.depth)
    if df != marked.sum():  # the block is aliased with others
        return np.zeros(len(contrasts), bool)
    if full.separation is None:
        return marked
    if not full.separation.partial:
        return np.zeros(len(contrasts), bool)
    if design.layout.blocks[block].terms[0] not in full.separation.terms:
        return marked
    try:
        assert full.runaway is not None
        return marked & estimable(contrasts, full.runaway.directions)
    except FitError:  # the separation leaves nothing to estimate
        return np.zeros(len(contrasts), bool)


def block_evidence(
    full: Maximized,
    block: int,
    reference: int,
    inflation: float = 1.0,
    least_t: float = 0.0,
    base_class: int = 0,
) -> BlockEvidence:
    """Test a block of the fit `full` by the fall in deviance, and estimate the block's effects.

    `reference` is a factor's reference level. `inflation` is the small-sample factor, which divides
    the statistic and multiplies the variance. A single effect gets Wald's test, which needs no
    refit, if that gives the same answer, or if its statistic is below `least_t`. So does a
    pooled effect, whose deviance near 0 is too uncertain to shape an interval.
    """
    layout = full.design.layout
    contrasts = effect_contrasts(layout, block, reference, base_class)
    is_pooled = len(full.each) > 1
    if len(contrasts) == 1 and not (full.separation or full.aliased() or block in layout.collapsed):
        (wald,) = _wald(full, contrasts, inflation)
        if is_pooled or wald.t < least_t or _is_nearly_quadratic(full.design, block, wald.error):
            return BlockEvidence(wald, [])

    rest = full.without(layout.blocks[block].terms)
    if rest.separation and rest.loss < SATURATION * full.design.outcome.curvature:
        raise FitError("The other terms separate the outcome completely in the rows that test.")
    test = nested_test(rest, full, inflation=inflation)
    effects = [Evidence(1.0)] * len(contrasts)
    known = np.flatnonzero(_estimable_effects(full, block, reference, contrasts, test.df))
    if len(known):
        for k, evidence in zip(known, _wald(full, contrasts[known], inflation)):
            effects[k] = evidence
    if len(effects) != 1:
        return BlockEvidence(Evidence(test.pvalue), effects)
    if is_pooled and len(known):
        return BlockEvidence(effects[0], [])
    pvalue = test.pvalue
    if full.separation and test.df and not len(known):
        # The chi-squared tail is far too small for a rare flag whose rows all have one outcome. The
        # likelihood ratio is the chance of that extreme.
        pvalue = max(pvalue, float(np.exp(-test.statistic / 2)))
    return BlockEvidence(effects[0]._replace(pvalue=pvalue, t=np.sqrt(test.statistic)), [])
