"""The overdispersion factor, by which a fall in deviance overstates the evidence for a term."""

from ...arrays import Floats
from ...design.design import Design
from ..criteria import pearson_dispersion, residual_df
from .sandwich import pooled_variance


def overdispersion(design: Design, eta: Floats, df: float) -> float:
    """Return the overdispersion factor phi, which is at least 1 and is shared by all terms.

    phi is the larger of Pearson's estimate and a version weighted by the fitted variances. The
    weighted version governs a score test when the large counts are the overdispersed ones. phi is 1
    if the response cannot be overdispersed, or if no residual degrees of freedom are left.
    """
    outcome = design.outcome
    if not outcome.family.may_be_overdispersed(outcome) or residual_df(design, df) < 1:
        return 1.0
    pooled = outcome.total * pooled_variance(outcome, eta, df + design.n_constants)
    return max(1.0, pooled, pearson_dispersion(design, eta, df) or 0.0)
