"""A Route: one penalty's solutions on one Problem, found from the largest lam down."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..errors import FitError
from ..formula.design import Coefficients
from ..limits import MAX_ACTIVE
from ..penalties.coordinates import UNPENALIZED
from ..solver.blocks.data import FREE, LASSO, NORM, Blocks
from ..solver.driver import DONE, FULL, INFINITE, SATURATED, SEPARATED, UNCONVERGED
from ..solver.solver import Solutions
from .problem import FINAL_TOLERANCE, PATH_TOLERANCE, Problem
from .separation import find_runaway, prior_precision, with_priors

GRID = 100  # lams in the grid, before any extension
ENDINGS = {
    SEPARATED: "the outcome is separated, so some coefficients would be infinite",
    SATURATED: "the fit is saturated, with as many parameters as the rows can bear",
    UNCONVERGED: "the optimality conditions could not be met",
    FULL: f"more than {MAX_ACTIVE:,} columns would be in play",
}


class Prior(NamedTuple):
    """The weak prior of a term that separates the outcome. It holds from `onset` down."""

    term: int
    onset: float
    precision: sparse.csr_array


class Polished(NamedTuple):
    stretch: Solutions  # of one solution
    df: float
    exact: bool  # it meets the final tolerance, and not only the path's


class Route:
    """`top` is the smallest lam at which everything penalized is zero or fused."""

    def __init__(self, problem: Problem, blocks: Blocks, adaptive: bool = False) -> None:
        self.problem, self.blocks, self.solver = problem, blocks, problem.solver
        self.wide = problem.parameters >= problem.design.outcome.nobs
        self.priors: list[Prior] = []
        self.resume(INFINITE, problem.null)
        null = self._solve(np.array([INFINITE]), np.array([FINAL_TOLERANCE]))
        if null.status != DONE:
            raise FitError(
                f"The free terms alone have no fit: {ENDINGS[null.status]}. "
                "Penalize them, or merge rare levels."
            )
        self.null_loss, self.top = float(null.losses[0]), self.solver.highest_entry()
        self.pull = self.solver.largest_gradient()
        self.ratio = 10.0 ** -(
            (2 if self.wide else 4) + adaptive - (blocks.shape != LASSO) * (0.7 if self.wide else 1)
        )
        ridge = blocks.ridge[np.repeat(blocks.kind == FREE, np.diff(blocks.start))]
        if ridge.any():  # ridge is never zero: start where its df is 0.01
            top = max(self.top, 100 * blocks.curvature * (1 / ridge[ridge > 0]).sum())
            self.top, self.ratio = top, min(1e-7, self.ratio * (self.top or top) / top)
        elif self.pull < 1e-12:  # the free terms leave only rounding error, which nothing may fit
            self.top = problem.design.outcome.unit ** (1 + adaptive)
        self.top = self.top * (1 + 1e-10) or 1.0
        self.lam = self.top
        self.status = DONE
        shaped = (blocks.kind == NORM) | (blocks.selects_within)
        self.smooth = bool(
            (np.diff(blocks.start)[shaped] > 1).any()
            or blocks.ridge.any()
            or blocks.quadratic is not None
        )

    def grid(self, start: int = 0, stop: int = GRID) -> Array:
        return self.top * self.ratio ** (np.arange(start, stop) / (GRID - 1))

    def resume(self, lam: float, theta: Array) -> None:
        self.lam, self.theta = lam, theta
        self._load(lam)

    def priors_at(self, lam: float) -> list[Prior]:
        return [prior for prior in self.priors if prior.onset >= lam]

    def _load(self, lam: float) -> None:
        precisions = (prior.precision for prior in self.priors_at(lam))
        self.solver.load(with_priors(self.blocks, precisions), self.theta)

    def _solve(
        self, lams: Array, tolerances: Array, floor: float = -np.inf, strict: bool = False
    ) -> Solutions:
        """Solve at each lam in turn. A term that runs away gets a prior, and is tried again."""
        stretches = []
        solved = 0
        while True:
            stretch = self.solver.solve(lams[solved:], tolerances[solved:], floor, strict)
            stretches.append(stretch)
            if len(stretch.losses):
                solved += len(stretch.losses)
                self.lam = lams[solved - 1]
                self.theta = stretch.theta(-1, len(self.theta))
            if stretch.status != SEPARATED or not self._add_priors(lams[solved]):
                return Solutions.joined(stretches)
            self._load(lams[solved])

    def _add_priors(self, lam: float) -> bool:
        """Give the terms that just ran away their priors. False if that cannot mend the fit."""
        runaway = find_runaway(self.problem)
        terms = set(runaway.terms) - {prior.term for prior in self.priors_at(lam)}
        if not (runaway.partial and terms):
            return False
        self.priors = [prior for prior in self.priors if prior.term not in terms]
        for term in sorted(terms):
            self.priors.append(Prior(term, lam, prior_precision(self.problem.coordinates, term)))
        return True

    def _tolerances(self, lams: Array, tolerance: float) -> Array:
        """Far down the path, the tolerance has to stay small beside lam itself."""
        return np.clip(2e-4 * self.pull * lams / self.top, 1e-13, tolerance)

    def _stepping_stones(self, lams: Array) -> Array:
        """Add lams in long gaps: screening needs them, and a nonconvex fit is defined by them."""
        step = np.log(0.7) if self.blocks.shape == LASSO else 1.5 * np.log(self.ratio) / (GRID - 1)
        above = np.minimum(np.append(self.lam, lams[:-1]), self.top)
        gaps = np.flatnonzero(np.log(lams / above) < step)
        if not len(gaps):
            return lams
        stride = step if self.blocks.shape == LASSO else step / 1.5
        stones = self.top * np.exp(stride * np.arange(1, 1 + np.log(1e-14) / stride))
        inside = (
            (stones[:, None] < above[gaps] * 0.999) & (stones[:, None] > lams[gaps] * 1.001)
        ).any(axis=1)
        return np.sort(np.append(lams, stones[inside]))[::-1].copy()

    def walk(self, lams: Array, saturate: bool = False) -> Solutions:
        """Solve at the descending lams, of which the last may be 0. It ends early if it must.

        With `saturate`, it also ends when a wide model leaves under 0.1% of the deviance.
        """
        stretches, positive = [], lams[lams > 0]
        if len(positive):
            stones = self._stepping_stones(positive)
            floor = 1e-3 * self.null_loss if saturate and self.wide else -np.inf
            found = self._solve(stones, self._tolerances(stones, PATH_TOLERANCE), floor)
            if len(stones) > len(positive):
                found = found.take(np.isin(stones[: len(found.losses)], positive))
            stretches.append(found)
            if found.status == DONE and found.losses[-1] < floor:
                self.status = SATURATED
                return found
        if len(positive) < len(lams) and all(stretch.status == DONE for stretch in stretches):
            nothing = Solutions(np.empty(0, int), np.empty((0, 0)), np.empty(0), SATURATED)
            stretches.append(nothing if self.wide else self.problem.unpenalized(None, self.theta))
        self.status = stretches[-1].status
        return Solutions.joined(stretches)

    def walk_with_df(
        self, lams: Array, saturate: bool, most: float = np.inf
    ) -> tuple[Solutions, Array]:
        """`walk`, with each fit's degrees of freedom. It pauses soon after they pass `most`."""
        stretches, dfs = [], []
        step = 1 if self.smooth else 10 if most < self.problem.parameters else len(lams)
        for at in range(0, len(lams), step):
            stretch = self.walk(lams[at : at + step], saturate)
            stretches.append(stretch)
            dfs += [self._df(stretch, k, lams[at + k]) for k in range(len(stretch.losses))]
            if self.status != DONE or dfs[-1] > most:
                break
        return Solutions.joined(stretches), np.array(dfs)

    def _df(self, stretch: Solutions, k: int, lam: float) -> float:
        if lam == 0:  # which drops a network too
            return self.problem.smoother_trace(self.problem.free, lam)
        if self.smooth:
            return self.problem.smoother_trace(self.blocks, lam)
        return self.problem.count(
            self.problem.pattern(self.blocks, stretch.theta(k, len(self.theta)))
        )

    def polish(self, lam: float, rough: Solutions, df: float) -> Polished:
        """Take the path's solution at lam, which has `df`, to the final tolerance.

        If rounding error keeps that out of reach, the path's solution stands.
        """
        self.resume(lam, rough.theta(0, len(self.theta)))
        lams = np.array([lam])
        stretch = self._solve(lams, self._tolerances(lams, FINAL_TOLERANCE), strict=True)
        if stretch.status == SEPARATED:
            raise FitError(f"There is no fit at lam = {lam:.4g}: {ENDINGS[SEPARATED]}.")
        if stretch.status != DONE:
            return Polished(rough, df, exact=False)
        return Polished(stretch, self._df(stretch, 0, lam), exact=True)

    def active(self, stretch: Solutions) -> tuple[int, ...]:
        """The Layout's blocks that the stretch's one solution has in."""
        coordinates = self.problem.coordinates
        full = coordinates.full or coordinates
        theta = Coefficients(*coordinates.unrotated(stretch.columns, stretch.thetas)).dense(
            full.width
        )[:, 0]
        for start, stop in zip(full.start, full.start[1 : len(full.levels) + 1]):
            theta[start:stop] -= theta[start]
        return tuple(sorted(set(full.column_owner[theta != 0].tolist()) - {UNPENALIZED}))
