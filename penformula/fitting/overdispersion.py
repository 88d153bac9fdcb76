"""How far a fall in deviance overstates the evidence, beyond the family's own dispersion."""

from ..arrays import Floats
from ..formula.design import Design
from ..solver.losses.evaluate import derivatives_at
from .criteria import dispersion, residual_df
from .sandwich import cluster_sums, pooled_variance


def overdispersion(design: Design, eta: Floats, df: float) -> float:
    """One factor for all terms. It is at least 1, and is 1 where nothing is left to estimate it.

    For counts it is Pearson's estimate, or if that is larger, its mean weighted by the fitted
    variances: where big counts are the overdispersed ones, they govern the scores. With a sandwich
    it is the design effect of the mean, which is that of a term that is constant in each cluster.
    """
    outcome = design.outcome
    if not outcome.needs_overdispersion or residual_df(design, df) < 1:
        return 1.0
    parameters = df + design.has_constant
    pooled = outcome.total * pooled_variance(outcome, eta, parameters)
    if not outcome.robust:
        return max(1.0, pooled, outcome.family.pearson(outcome, eta, parameters) or 0.0)
    gradient = derivatives_at(outcome.loss, eta).gradient
    by_cluster = cluster_sums(outcome) @ gradient
    if not gradient.any():
        return 1.0
    correlation = max(1.0, float(by_cluster @ by_cluster / (gradient @ gradient)))
    return max(1.0, correlation * pooled / dispersion(design, eta, df))
