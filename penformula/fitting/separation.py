"""Finding the terms that separate the outcome, and whether the separation is partial."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..design.design import Coefficients
from ..solver.solver import Solver
from .problem import Problem

# The least change in the linear predictor that counts as divergence. Under separation, each Newton
# step moves the separated rows' linear predictor by about 1, while the other terms have converged.
LEAST_DRIFT = 0.05


class Separation(NamedTuple):
    """The diagnosis of a fit in which some coefficients diverge."""

    terms: tuple[int, ...]  # the terms whose coefficients diverge
    partial: bool  # whether the rest of the model is ordinary, so that a prior on `terms` suffices
    drift: Floats  # the solver's last step, as a change in the coefficient vector


def find_separation(problem: Problem, solver: Solver) -> Separation:
    """Diagnose the separation from a solver that has just stopped with the status SEPARATED."""
    step = problem.coordinates.coefficients(Coefficients.of(solver.drift))
    drift = step.vector(problem.design.layout.size)
    terms = _drifting_terms(problem, drift)
    outcome = problem.design.outcome
    size = int(np.count_nonzero(solver.theta))
    ordinary = bool(terms) and outcome.family.is_ordinary_limit(
        outcome, solver.loss, len(terms), size
    )
    return Separation(terms, bool(ordinary), drift)


def _drifting_terms(problem: Problem, step: Floats) -> tuple[int, ...]:
    """Return the terms whose part of `step` moves some rows' linear predictor against others."""
    design = problem.design
    layout = design.layout
    drifting = {}
    for t in layout.nonzero_terms(step):
        places = layout.in_all_equations(layout.places(t))
        change = design.changes(Coefficients(places, step[places, None]))[0]
        if np.ptp(change[..., design.outcome.rows], axis=-1).max() > LEAST_DRIFT:
            drifting[t] = set(layout.terms[t].variables)
    # A cell with no events moves the main effects too, but only the interaction needs a prior.
    return tuple(
        t for t, variables in drifting.items() if not any(variables < v for v in drifting.values())
    )
