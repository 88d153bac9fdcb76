"""The maximum-likelihood procedures: the fit of the full model, and the refit of a selection."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from ..arrays import Floats
from ..design.completion import completed_tables
from ..design.design import Design
from ..errors import listing
from .draws.draw import with_draws
from .estimate import Estimate, Pooling, Procedure
from .likelihood.covariance import Covariance
from .likelihood.estimability import null_vectors
from .likelihood.fit import UnpenalizedFit
from .likelihood.pooled import mean_variances, pooled_runaway, shared_aliasing
from .likelihood.rubin import PooledCovariance, complete_df, for_pooling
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
        variances=fit.variances if classical else None,
    )


def _pooled(design: Design, procedure: Procedure) -> Estimate:
    """Return a procedure's estimate, pooled over the design's completed tables if it has any.

    The procedure must fit the same structure to every table. The tables are fitted one at a time,
    to save memory.
    """
    if not design.has_draws:
        return procedure(design)
    each = []
    etas = []
    covariances: list[Covariance] = []
    for table in completed_tables(design):
        estimate = procedure(table)
        etas.append(table.eta(estimate.coefficients))
        each.append(replace(estimate, covariance=None))
        if estimate.covariance:
            covariances.append(for_pooling(estimate.covariance, len(covariances)))
    vectors = [own.coefficients for own in each]
    df = complete_df(design, each[0].df)
    return replace(
        each[0],
        coefficients=np.mean(vectors, axis=0),
        aliased=shared_aliasing(design.layout, [own.aliased for own in each]),
        separating=tuple(sorted({t for own in each for t in own.separating})),
        runaway=pooled_runaway(own.runaway for own in each),
        covariance=PooledCovariance.of(vectors, covariances, df) if covariances else None,
        variances=mean_variances([own.variances for own in each]),
        pooling=Pooling(design, np.array(etas)),
    )


def _full_estimate(design: Design) -> Estimate:
    fit = UnpenalizedFit(design, Structure.full(design.layout))
    return estimate_of(fit, "unpenalized", classical=True)


@dataclass(frozen=True)
class Unpenalized:
    """The procedure that fits the full model by maximum likelihood, with standard errors."""

    seed: int = 0  # of the draws of any missing predictors

    def __call__(self, design: Design) -> Estimate:
        return _pooled(with_draws(design, self.seed), _full_estimate)


def _with_least_interactions(design: Design, structure: Structure, coefficients: Floats) -> Floats:
    """Return the equivalent coefficients in which the interactions contribute least.

    The coefficients move only in aliased directions, so the linear predictor is unchanged. The move
    minimizes the weighted sum of squares of the interactions' part of the linear predictor.
    """
    layout = design.layout
    # The columns of `spread` map the structure's parameters to the coefficient vector. There is a
    # parameter for each dense column, for each intercept, and for each fused set but a factor's
    # first.
    unit = sparse.eye_array(layout.size, format="csc")
    parts = [unit[:, layout.in_all_equations(structure.columns)], unit[:, layout.intercepts]]
    for b, labels in structure.partitions.items():
        members = np.equal.outer(labels, np.unique(labels)[1:])
        levels = layout.in_all_equations(layout.places(layout.collapsed[b]))
        centred = np.kron(np.eye(layout.n_equations), members - members.mean(axis=0))
        parts.append(unit[:, levels] @ centred)
    spread = sparse.hstack([sparse.csc_array(part) for part in parts]).toarray()
    x = (design.whole_matrix() * np.sqrt(design.outcome.share)).reshape(layout.size, -1)
    vectors, norms = null_vectors(spread.T @ (x @ x.T) @ spread)
    null = (spread / np.where(norms > 1e-100, norms, np.inf)) @ vectors

    upper = layout.in_all_equations(layout.places_of(layout.interactions))
    move = np.linalg.lstsq(x[upper].T @ null[upper], coefficients[upper] @ x[upper], rcond=1e-8)[0]
    moved = coefficients - null @ move
    for b, labels in structure.partitions.items():  # undo rounding error within fused sets
        effects = layout.slopes(moved)[:, layout.span(layout.collapsed[b])]
        _, first, fused_set = np.unique(labels, return_index=True, return_inverse=True)
        effects[:] = effects[:, first[fused_set]]
    return moved


def fit_structure(design: Design, structure: Structure, method: str) -> Estimate:
    """Return the estimate of a structure that the data chose, pooled if the design has draws."""
    return _pooled(design, partial(_fit_chosen, structure=structure, method=method))


def _fit_chosen(design: Design, structure: Structure, method: str) -> Estimate:
    """Return the maximum-likelihood estimate of a chosen structure in one table.

    An interaction with empty cells spans part of its main effects. If the model has a collapsed
    factor, that part is given to the main effects, so that the fused sets have a meaning.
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
    """Return the unpenalized fit of the structure that the estimate `selection` chose."""
    structure = Structure.of_fit(design.layout, selection.coefficients)
    method = selection.method
    if selection.shrunken or selection.path is None:
        method = f"refit after {method}"
    return replace(
        fit_structure(selection.pooling.design if selection.pooling else design, structure, method),
        active=selection.active,
        marginal_sets=selection.marginal_sets,
        variances=selection.variances,
    )


@dataclass(frozen=True)
class Refit:
    """The procedure that runs `selection`, and then refits the chosen structure with no penalty."""

    selection: Procedure

    def __call__(self, design: Design) -> Estimate:
        return refit(design, self.selection(design))
