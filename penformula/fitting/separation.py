"""Which terms separate the outcome, and whether the rest of the model is ordinary."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..design.design import Coefficients
from ..solver.solver import Solver
from .problem import Problem

# While coefficients run away, each Newton step moves the separated rows' linear predictor by about
# 1, and the other terms have converged.
LEAST_DRIFT = 0.05


class Separation(NamedTuple):
    terms: tuple[int, ...]  # whose coefficients were on their way to infinity
    partial: bool  # the rest of the model is ordinary, so a prior on these terms mends the fit
    drift: Floats  # the coefficients' last step


def find_separation(problem: Problem, solver: Solver) -> Separation:
    """Read it from a solver that has just reported one."""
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
    design = problem.design
    layout = design.layout
    drifting = {}
    for t in layout.nonzero_terms(step):
        places = layout.places(t)
        change = design.linear(Coefficients(places, step[places, None]))[0] - design.outcome.offset
        if np.ptp(change[design.outcome.rows]) > LEAST_DRIFT:
            drifting[t] = set(layout.terms[t].variables)
    # A cell with no events moves its main effects as well, but they stop when its interaction does.
    return tuple(
        t for t, variables in drifting.items() if not any(variables < v for v in drifting.values())
    )
