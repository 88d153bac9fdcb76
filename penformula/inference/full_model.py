"""Inference from the model with every term, which needs no allowance for selection."""

from __future__ import annotations

import numpy as np

from ..arrays import Floats
from ..design.design import Design
from ..errors import FitError
from ..fitting.draws.draw import with_draws
from ..fitting.likelihood.pooled import Maximized, fit_of
from ..fitting.likelihood.sandwich import cluster_sums
from ..fitting.likelihood.significance import small_sample_factor
from ..fitting.resampling.parallel import with_progress
from .evidence import block_evidence, for_testing, without_interactions_of
from .findings import Finding, separate_finding, simultaneous_finding

_EVENTS_PER_PARAMETER = 5  # of the events that `Family.scarce_outcomes` counts
# A larger model needs twice the rows for each parameter, since its many tests reach far into the
# tails of their distributions.
_FEW_PARAMETERS = 40


def _shares_between_clusters(design: Design) -> Floats:
    """Return for each column the share of its variance that is between clusters of rows."""
    outcome = design.outcome
    x = design.matrix(np.arange(design.layout.n_slopes))
    x -= (x @ outcome.share)[:, None]
    sums = cluster_sums(outcome)
    totals = sums @ (x * outcome.share).T
    between = (totals**2 / (sums @ outcome.share)[:, None]).sum(axis=0)
    return between / np.maximum(x**2 @ outcome.share, 1e-300)


def _few_clusters_factor(design: Design) -> float:
    """Return G / (G - sum s (1 - s)), for G clusters and columns with shares s between clusters.

    Columns that vary both within and between clusters absorb more of the clusters' effects than the
    sandwich's correction for leverage restores. The factor on the variance is from simulation.
    """
    if design.outcome.clusters is None or design.outcome.error_strata:
        return 1.0
    shares = _shares_between_clusters(design)
    clusters = design.outcome.n_independent
    return float(clusters / (clusters - shares @ (1 - shares)))


def _has_enough_rows(design: Design) -> bool:
    """Return whether the rows, events and clusters are enough to trust the full model's tests."""
    outcome = design.outcome
    family = outcome.family
    parameters = (design.layout.n_slopes - len(design.layout.collapsed)) * family.depth
    most = min(outcome.nobs / 2, family.scarce_outcomes(outcome) / _EVENTS_PER_PARAMETER)
    if parameters > _FEW_PARAMETERS:
        most = family.testable_parameters(outcome) / 2
    if parameters > most:
        return False
    if outcome.clusters is None:
        return True
    return bool(_shares_between_clusters(design).sum() * family.depth <= outcome.n_independent / 2)


def trusted_full_model(design: Design, seed: int) -> Maximized | None:
    """Return the fit of every term, or None if it does not exist or has too few rows.

    `seed` is for the draws of any missing predictors.
    """
    if design.outcome.error_strata:  # every fit of such a model rests on the full model
        return fit_of(with_draws(design, seed))
    if not _has_enough_rows(design):
        return None
    try:
        full = fit_of(for_testing(with_draws(design, seed)))
        _ = full.runaway  # raises an error unless any separation is partial
    except FitError:
        return None
    return full


def full_model_findings(
    full: Maximized, references: dict[int, int], base_class: int
) -> dict[int, Finding]:
    """Test every block in the full model, with Bonferroni's correction for the penalized blocks.

    `references` holds the reference level of each block that is a factor, and `base_class` is a
    multinomial model's reference class.
    """
    design = full.design
    layout = design.layout
    factor = np.array([layout.n_selectable], float)
    few_clusters = _few_clusters_factor(design)
    findings = {}
    for b in with_progress(range(len(layout.blocks)), len(layout.blocks), "tests"):
        structure = without_interactions_of(full.structure, layout, b)
        fit = full
        method = "full model"
        if structure != full.structure:
            fit = full.with_structure(structure, adapt=True)
            method = "full model, without its interactions"
        reference = references.get(b, 0)
        inflation = small_sample_factor(design, fit.df)
        is_free = layout.blocks[b].role == "free"
        if not is_free:
            inflation *= few_clusters
        evidence = block_evidence(fit, b, reference, inflation, base_class=base_class)
        if is_free:
            findings[b] = separate_finding(method, evidence)
        else:
            findings[b] = simultaneous_finding(method, [evidence], factor, 1)
    return findings
