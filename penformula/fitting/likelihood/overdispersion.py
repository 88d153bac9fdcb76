"""How far a fall in deviance overstates the evidence, beyond the family's own dispersion."""

from ...arrays import Floats
from ...design.design import Design
from ..criteria import pearson_dispersion, residual_df
from .sandwich import pooled_variance


def overdispersion(design: Design, eta: Floats, df: float) -> float:
    """One factor for all terms. It is at least 1, and is 1 where nothing is left to estimate it.

    For counts it is Pearson's estimate, or if that is larger, its mean weighted by the fitted
    variances: where big counts are the overdispersed ones, they govern the scores.
    """
    outcome = design.outcome
    if not outcome.family.may_be_overdispersed(outcome) or residual_df(design, df) < 1:
        return 1.0
    pooled = outcome.total * pooled_variance(outcome, eta, df + design.has_constant)
    return max(1.0, pooled, pearson_dispersion(design, eta, df) or 0.0)
