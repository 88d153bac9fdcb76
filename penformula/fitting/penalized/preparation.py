"""The steps before a path: scaling the columns, and the pilot fit for adaptive weights."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...arrays import Floats
from ...design.cross_products import CrossProducts
from ...design.design import Coefficients, Design
from ...penalties.coordinates import Coordinates, penalized_coordinates
from ...penalties.options import PenaltyOptions, Setting
from ...penalties.penalty import penalized_blocks
from ...penalties.ridge import in_row_space, pilot_ridge
from ...penalties.scaling import Scaling
from ...solver.blocks.data import HELD
from ...solver.driver import DONE
from ..criteria import df_limit, gcv
from ..problem import Optimizer, Problem, refuse_error_strata
from .path import PathSolver

_PILOT_STRIDE = 3  # a ridge pilot needs no fine grid, so it uses every third lam


class Pilot(NamedTuple):
    """The preliminary fit from which adaptive weights are computed."""

    theta: Floats  # the pilot's coefficients, in the solver's coordinates
    name: str  # a description of the fit, for the summary's notes


def _unpenalized_pilot(problem: Problem) -> Pilot | None:
    """Return the unpenalized fit if it exists, is unique and has df <= N / 2; otherwise None."""
    pattern = problem.free.leader
    if problem.count(pattern) > df_limit(problem.design):
        return None
    optimizer = Optimizer(problem)
    if (problem.independent(optimizer.solver, pattern) != (pattern != HELD)).any():
        return None
    if optimizer.maximize_from_null(problem.free, adapt=True) != DONE:
        return None
    return Pilot(optimizer.solver.theta, "the unpenalized fit")


def _ridge_pilot(problem: Problem) -> Pilot:
    """Return the ridge fit with the best GCV, among those with df <= N / 2."""
    design = problem.design
    rotated = in_row_space(problem.coordinates)
    smaller = Problem(rotated) if rotated.unrotated else problem
    path_solver = PathSolver(smaller, pilot_ridge(rotated, smaller.free))
    lams = path_solver.grid()[::_PILOT_STRIDE]
    solutions, df = path_solver.solve_with_df(lams, saturate=True, most=df_limit(design))
    scores = np.where(df <= df_limit(design), gcv(design, solutions.losses, df), np.inf)
    best = int(np.argmin(scores))
    theta = path_solver.polish(lams[best], solutions.theta(best, rotated.width)).theta
    theta = rotated.unrotate(Coefficients.of(theta)).vector(problem.coordinates.width)
    return Pilot(theta, "a ridge fit tuned by GCV")


class Preparation:
    """The Problem and the pilot fit that the paths of all settings on the same rows share.

    `pilot` is None if no adaptive weights are needed. Any `products` of the rows in use give the
    scaling, and a linear model's loss too.
    """

    def __init__(
        self, design: Design, options: PenaltyOptions, products: CrossProducts | None = None
    ) -> None:
        refuse_error_strata(design, "A penalized path")
        self.options = options
        scaling = Scaling(design, products)
        coordinates = penalized_coordinates(scaling, options.standardize, options.is_composite)
        self.problem = Problem(coordinates, products)
        self.pilot = None
        if options.adaptive and (design.layout.collapsed or not options.is_ridge):
            self.pilot = _unpenalized_pilot(self.problem) or _ridge_pilot(self.problem)

    @cached_property
    def _row_space(self) -> Coordinates:
        return in_row_space(self.problem.coordinates)

    def path_solver(self, setting: Setting) -> PathSolver:
        """Return a new PathSolver for one setting."""
        problem = self.problem
        design = problem.design
        pilot = self.pilot.theta if self.pilot else None
        if setting.is_ridge and not design.layout.collapsed:  # no weights are left to adapt
            pilot = None
        if setting.is_ridge and self.options.network is None and self._row_space.unrotated:
            problem = Problem(replace(self._row_space, design=design))
        blocks = penalized_blocks(problem.coordinates, problem.free, self.options, setting, pilot)
        return PathSolver(problem, blocks, adaptive=pilot is not None)
