"""Maximum likelihood as a procedure: of the full model, or of a selected structure."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..arrays import Floats
from ..design.design import Design
from ..errors import listing
from .estimate import Estimate, Procedure
from .likelihood.estimability import null_vectors
from .likelihood.fit import UnpenalizedFit
from .likelihood.runaway import recentred
from .structure import Structure


def estimate_of(fit: UnpenalizedFit, method: str, classical: bool = False) -> Estimate:
    """Return an unpenalized fit as the Estimate of a procedure.

    If `classical`, the estimate has a covariance, and a term that separates the outcome is marked
    as not estimable. Otherwise a weak prior keeps such a term finite.
    """
    design = fit.design
    runaway = fit.runaway if classical else None
    covariance = fit.covariance if classical else None
    coefficients, separating = (fit.limit, ()) if classical else fit.with_priors()
    if runaway and not design.outcome.family.has_intercept:
        coefficients = recentred(design, coefficients, runaway)
    inside = set(design.layout.nonzero_terms(coefficients))
    active = tuple(
        b
        for b, block in enumerate(design.layout.blocks)
        if block.role != "free" and not inside.isdisjoint(block.terms)
    )
    return Estimate(
        method,
        coefficients,
        active,
        fit.df,
        aliased=fit.aliased(),
        separating=separating,
        runaway=runaway,
        covariance=covariance,
    )


@dataclass(frozen=True)
class Unpenalized:
    def __call__(self, design: Design) -> Estimate:
        fit = UnpenalizedFit(design, Structure.full(design.layout))
        return estimate_of(fit, "unpenalized", classical=True)


def _with_least_interactions(design: Design, structure: Structure, coefficients: Floats) -> Floats:
    """Of the coefficients that give this fit, those whose interactions add the least to it."""
    layout = design.layout
    # A parameter for each dense column, each cluster and the constant, as columns of `spread`.
    unit = sparse.eye_array(layout.size, format="csc")
    parts = [unit[:, structure.columns], unit[:, [-1]]]
    for b, labels in structure.partitions.items():
        members = np.equal.outer(labels, np.unique(labels)[1:])
        parts.append(unit[:, layout.span(layout.collapsed[b])] @ (members - members.mean(axis=0)))
    spread = sparse.hstack([sparse.csc_array(part) for part in parts]).toarray()
    x = design.matrix(np.arange(layout.size)) * np.sqrt(design.outcome.share)
    vectors, norms = null_vectors(spread.T @ (x @ x.T) @ spread)
    null = (spread / np.where(norms > 1e-100, norms, np.inf)) @ vectors

    upper = np.concatenate([layout.places(t) for t in layout.interactions])
    move = np.linalg.lstsq(x[upper].T @ null[upper], coefficients[upper] @ x[upper], rcond=1e-8)[0]
    moved = coefficients - null @ move
    for b, labels in structure.partitions.items():  # ties have to be exact
        effects = moved[layout.span(layout.collapsed[b])]
        _, first, fused_set = np.unique(labels, return_index=True, return_inverse=True)
        effects[:] = effects[first][fused_set]
    return moved


def fit_structure(design: Design, structure: Structure, method: str) -> Estimate:
    """Maximum likelihood for a structure that the data chose.

    An interaction with empty cells spans part of its main effects. A collapsed factor gets that
    part, so that its clusters have a meaning.
    """
    layout = design.layout
    estimate = estimate_of(UnpenalizedFit(design, structure), method)
    lost = set(estimate.aliased)
    incomplete = [t for t in layout.interactions if not lost.isdisjoint(layout.places(t).tolist())]
    if not incomplete or not any(labels.any() for labels in structure.partitions.values()):
        return estimate
    coefficients = _with_least_interactions(design, structure, estimate.coefficients)
    note = (
        f"Empty cells leave {listing(layout.term_names(incomplete))} partly aliased with the main "
        "effects, which take all that they can explain."
    )
    aliased = tuple(j for j in estimate.aliased if coefficients[j] == 0)
    return replace(estimate, coefficients=coefficients, aliased=aliased, notes=(note,))


def refit(design: Design, selection: Estimate) -> Estimate:
    structure = Structure.of_fit(design.layout, selection.coefficients)
    method = selection.method
    if selection.shrunken or selection.path is None:
        method = f"refit after {method}"
    return replace(fit_structure(design, structure, method), active=selection.active)


@dataclass(frozen=True)
class Refit:
    selection: Procedure

    def __call__(self, design: Design) -> Estimate:
        return refit(design, self.selection(design))
