"""What is learnt from the rows before a path starts: the scaling, and the adaptive pilot."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..formula.design import Coefficients, Design
from ..penalties.coordinates import UNPENALIZED, Coordinates, block_coordinates
from ..penalties.penalty import Penalty, Setting, penalized_blocks, ridge_blocks
from ..solver.driver import DONE
from .criteria import df_limit, gcv
from .path import Route
from .problem import Problem


def _for_ridge(coordinates: Coordinates) -> Coordinates:
    penalized = (coordinates.column_owner != UNPENALIZED).sum() - coordinates.matrix.coded
    return coordinates.row_space() if penalized > len(coordinates.design.x) else coordinates


def _pilot(problem: Problem) -> tuple[Array, str]:
    """The unpenalized fit if it exists, is unique and is small enough; else ridge by GCV."""
    design, coordinates, link = problem.design, problem.coordinates, problem.free.leader
    if problem.count(link) <= df_limit(design) and (problem.independent(link) == (link >= 0)).all():
        fit = problem.unpenalized(None, problem.null, final=True)
        if fit.status == DONE:
            return fit.theta(0, coordinates.width), "the unpenalized fit"
    reduced = _for_ridge(coordinates)
    problem = problem if reduced is coordinates else Problem(reduced)
    route = Route(problem, ridge_blocks(reduced))
    lams = route.grid()[::3]
    stretch, df = route.walk_with_df(lams, True, df_limit(design))
    best = int(np.argmin(np.where(df <= df_limit(design), gcv(design, stretch.losses, df), np.inf)))
    fit = route.polish(lams[best], stretch.take([best]), df[best]).stretch
    theta = Coefficients(*reduced.unrotated(fit.columns, fit.thetas)).dense(coordinates.width)
    return theta[:, 0], "a ridge fit tuned by GCV"


class Start:
    def __init__(self, design: Design, penalty: Penalty) -> None:
        coordinates = block_coordinates(
            design, penalty.standardize, penalty.name == "composite_mcp"
        )
        self.design, self.penalty, self.problem = design, penalty, Problem(coordinates)
        self.pilot: Array | None = None
        self.pilot_name: str | None = None
        if penalty.adaptive and (penalty.l1_ratio > 0 or design.layout.collapsed):
            self.pilot, self.pilot_name = _pilot(self.problem)
        if penalty.l1_ratio == 0 and penalty.network is None:
            self.problem = Problem(_for_ridge(coordinates))

    def route(self, setting: Setting) -> Route:
        """A new path. It takes over the solver from any earlier one."""
        blocks = penalized_blocks(self.problem.coordinates, self.penalty, setting, self.pilot)
        return Route(self.problem, blocks, self.pilot is not None)
