"""Terms that separate the outcome, and the weak prior that keeps their estimates finite.

A level with no events has no finite maximum-likelihood effect, although the rest of the model is
ordinary. Such a term gets a normal prior, on the scale of Gelman, Jakulin, Pittau and Su (2008).
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..penalties.coordinates import Coordinates
from ..solver.blocks.data import Blocks
from ..solver.losses.evaluate import mean_loss
from .problem import Problem

PRIOR_SD = 2.5  # of the log ratio between two of a term's levels or values

# While coefficients run away, each Newton step moves the separated rows' linear predictor by about
# 1, and the other terms have converged.
_LEAST_DRIFT = 0.05

# Shares of the null model's deviance that the limit of the fit leaves unexplained.
_COMPLETE = 1e-3  # below this, the separation is complete
_ORDINARY = 0.05  # above this, there is an ordinary model beside the terms that run away


class Runaway(NamedTuple):
    """The terms whose coefficients a fit was sending to infinity."""

    terms: tuple[int, ...]
    partial: bool  # the rest of the model is ordinary, so a prior on these terms mends the fit


def find_runaway(problem: Problem) -> Runaway:
    """Read the direction of separation from a solver that has just reported it."""
    terms = _drifting_terms(problem)
    outcome = problem.design.outcome
    null_loss = mean_loss(outcome.loss, outcome.offset + outcome.null_intercept)
    perfect = 0.0 if outcome.family == "poisson" else outcome.perfect_loss
    unexplained = problem.solver.loss - perfect
    least = _COMPLETE if len(terms) == 1 else _ORDINARY
    partial = unexplained > least * (null_loss - perfect)
    if outcome.family == "poisson":
        # Only zeros can be separated, and a table of counts may be fitted closely without that.
        parameters = np.count_nonzero(problem.solver.theta)
        partial |= len(terms) == 1 or bool(parameters < np.count_nonzero(outcome.y[outcome.rows]))
    return Runaway(terms, bool(terms and partial))


def _drifting_terms(problem: Problem) -> tuple[int, ...]:
    design = problem.design
    layout = design.layout
    drift = problem.solver.drift
    columns = np.flatnonzero(drift)
    step = problem.coordinates.coefficients(columns, drift[columns, None]).dense(layout.size)[:, 0]
    drifting = {}
    for t in layout.nonzero_terms(step):
        places = layout.places(t)
        change = step[places] @ design.matrix(places)
        if np.ptp(change[design.outcome.rows]) > _LEAST_DRIFT:
            drifting[t] = set(layout.terms[t].variables)
    # A cell with no events moves its main effects as well, but they stop when its interaction does.
    return tuple(
        t for t, variables in drifting.items() if not any(variables < v for v in drifting.values())
    )


def _distinct_rows(coordinates: Coordinates, term: int) -> tuple[Array, sparse.csr_array]:
    """The distinct values of a term's columns, and the map from theta to their coefficients."""
    design = coordinates.design
    if term in coordinates.levels:
        place = coordinates.levels[term]
        clusters = np.unique(place[place >= 0])
        return np.eye(len(clusters)), sparse.eye_array(coordinates.width, format="csr")[clusters]
    span = design.layout.span(term)
    rows = np.unique(design.x[design.outcome.rows, span], axis=0)
    # Ridge may have rotated the penalized columns, but never the free ones, which come first.
    transform = (coordinates.full or coordinates).transform
    return rows, sparse.csr_array(transform[span, : coordinates.width])


def prior_precision(coordinates: Coordinates, term: int) -> sparse.csr_array:
    """Q such that theta' Q theta / 2 is minus the term's log prior, on the scale of the mean loss.

    With S the covariance of the term's distinct rows, the precision of its coefficients is
    2 rank(S) S / sd^2. The log ratio between two such rows then has variance sd^2, whatever the
    contrasts or units: exactly for a flag or a factor, and otherwise on average.
    """
    rows, to_coefficients = _distinct_rows(coordinates, term)
    centred = rows - rows.mean(axis=0)
    spread = np.ptp(rows, axis=0)
    rank = np.linalg.matrix_rank(centred / np.where(spread > 0, spread, 1.0))
    covariance = centred.T @ centred / max(len(rows) - 1, 1)
    precision = 2 * rank * covariance / (PRIOR_SD**2 * coordinates.design.outcome.sample_size)
    return sparse.csr_array(to_coefficients.T @ sparse.csr_array(precision) @ to_coefficients)


def with_priors(blocks: Blocks, precisions: Iterable[sparse.csr_array]) -> Blocks:
    """The penalty with these priors added."""
    for precision in precisions:
        blocks = blocks.plus(precision)
    return blocks
