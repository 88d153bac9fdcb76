"""The path of one penalty on one Problem, computed from the largest lam down.

Here `theta` is a solution in the solver's coordinates. A family's own parameter, such as the
negative binomial's theta, is called the family's *shape*. `Blocks.shape` is unrelated, and says
whether the penalty is the lasso, MCP or SCAD.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...arrays import Floats
from ...design.design import Coefficients
from ...errors import FitError
from ...penalties.coordinates import UNPENALIZED
from ...penalties.prior import prior_precision
from ...solver.blocks.data import FREE, LASSO, Blocks
from ...solver.driver import DONE, INFINITE, SATURATED, SEPARATED
from ...solver.solver import Solutions
from ..problem import (
    ENDINGS,
    FINAL_TOLERANCE,
    PATH_TOLERANCE,
    SATURATION,
    Optimizer,
    Problem,
    maximize,
)
from ..separation import find_separation
from .degrees import smoother_trace
from .tall import is_narrow

GRID = 100  # the number of lams in the default grid, before any extension

_RIDGE_RATIO = 1e-7  # the largest ratio of a ridge grid's last lam to its first
_RIDGE_FIRST_DF = 0.01  # a ridge grid starts at about this many degrees of freedom
_TOLERANCE_PER_LAM = 2e-4  # far down a path, the tolerance has to stay small beside lam itself
_LEAST_TOLERANCE = 1e-13
_LASSO_STRIDE = 0.7  # screening does poorly if a lam is less than this share of the lam before
_LEAST_RATIO = 1e-14  # the least ratio to `lam_max` of a lam that is inserted to fill a gap
_LAMS_PER_LOOK = 10  # the number of lams between checks of a limit on the degrees of freedom


def ending(lam: float, status: int) -> str | None:
    """Return a message that says why a path ended at lam, or None if it did not end early."""
    if status == DONE:
        return None
    return f"The path ends at lam = {lam:.4g}: below it {ENDINGS[status]}."


class Prior(NamedTuple):
    """The weak prior of a term that separates the outcome, which applies where lam <= `onset`."""

    term: int
    onset: float
    precision: sparse.csr_array  # the matrix Q of the prior's penalty, theta' Q theta / 2


class Position(NamedTuple):
    """A point on a path, from which another PathSolver on the same rows can resume."""

    lam: float
    theta: Coefficients
    priors: tuple[Prior, ...]


class Tolerance(NamedTuple):
    """The rule for a path's tolerances, which far down the path are proportional to lam."""

    per_lam: float

    def at(self, lams: Floats, most: float = PATH_TOLERANCE) -> Floats:
        """Return each lam's tolerance, which is no larger than `most`."""
        return np.minimum(np.maximum(self.per_lam * lams, _LEAST_TOLERANCE), most)


class Polished(NamedTuple):
    """A solution from the path, after an attempt to refine it to the final tolerance."""

    theta: Floats
    df: float
    exact: bool  # whether theta meets the final tolerance, and not only the path's


class PathSolver(Optimizer):
    """A solver that follows one penalty's path, starting each fit from the fit before.

    `theta` is the solution at `lam`, the latest positive lam that was solved. `status` is DONE
    unless the path has ended early. `lam_max` is the grid's first lam: except for ridge, the
    smallest lam at which every penalized block is zero or wholly fused. A problem is `wide` if it
    has at least as many parameters as rows. A path `is_narrow` if its penalty is convex and not
    adaptive, and its table has few columns and many rows. `adaptive` says whether `blocks` has
    adaptive weights.
    """

    def __init__(self, problem: Problem, blocks: Blocks, adaptive: bool = False) -> None:
        super().__init__(problem)
        self.blocks = blocks
        self.wide = problem.is_wide
        self.is_narrow = blocks.shape == LASSO and not adaptive and is_narrow(problem)
        self.priors: tuple[Prior, ...] = ()
        self.status = DONE
        self.theta: Floats = problem.null
        self._load(INFINITE)
        null = self._solve(np.array([INFINITE]), np.array([FINAL_TOLERANCE]))
        if null.status != DONE:
            raise FitError(
                f"The free terms alone have no fit: {ENDINGS[null.status]}. "
                "Penalize them, or merge rare levels."
            )
        self.null_loss = float(null.losses[0])
        self._null_gradient = self.solver.largest_gradient()
        self.lam_max, self._ratio = self._grid_range(adaptive)
        self.lam = self.lam_max
        self.tolerance = Tolerance(_TOLERANCE_PER_LAM * self._null_gradient / self.lam_max)
        widths = np.diff(blocks.start)[blocks.selectable]
        # The df are a count of the free parameters, unless there is a penalized block of several
        # columns, a ridge or a network.
        self._needs_trace = (widths > 1).any() or blocks.ridge.any() or blocks.quadratic is not None

    def _grid_range(self, adaptive: bool) -> tuple[float, float]:
        """Return the grid's first lam, and the ratio of its last lam to the first."""
        blocks = self.blocks
        decades = (2.0 if self.wide else 4.0) + adaptive  # adaptive weights add one decade
        if blocks.shape != LASSO:  # MCP and SCAD stop shrinking sooner
            decades -= 0.7 if self.wide else 1.0
        ratio = 10.0**-decades
        first = self.solver.highest_entry()
        ridge = blocks.ridge[blocks.by_column(blocks.kind == FREE)]
        if ridge.any():  # pure ridge never sets a coefficient to zero
            nearly_zero = blocks.curvature * (1 / ridge[ridge > 0]).sum() / _RIDGE_FIRST_DF
            if 0 < first < nearly_zero:  # keep the last lam that the collapsed factors need
                ratio *= first / nearly_zero
            ratio = min(ratio, _RIDGE_RATIO)
            first = max(first, nearly_zero)
        elif self._null_gradient < 1e-12:  # the free terms leave only rounding error to fit
            first = blocks.unit**2 if adaptive else blocks.unit
        return first * (1 + 1e-10) or 1.0, ratio

    def grid(self, start: int = 0, stop: int = GRID) -> Floats:
        """Return lams `start` to `stop` - 1 of the geometric grid, which continues past GRID."""
        return self.lam_max * self._ratio ** (np.arange(start, stop) / (GRID - 1))

    @property
    def position(self) -> Position:
        return Position(self.lam, Coefficients.of(self.theta), self.priors)

    def resume(self, position: Position) -> None:
        """Move to a saved position, so that the next solve continues from there."""
        self.lam = position.lam
        self.theta = position.theta.vector(self.blocks.width)
        self.priors = position.priors
        self._load(self.lam)

    def priors_at(self, lam: float) -> list[Prior]:
        return [prior for prior in self.priors if prior.onset >= lam]

    def _load(self, lam: float) -> None:
        """Load the solver with the penalty and the priors that apply at lam, starting at theta."""
        blocks = self.blocks
        for prior in self.priors_at(lam):
            blocks = blocks.plus(prior.precision)
        self.solver.load(blocks, self.theta)

    def _solve(
        self, lams: Floats, tolerances: Floats, floor: float = -np.inf, strict: bool = False
    ) -> Solutions:
        """Solve at each lam in turn. If a term diverges, give it a prior and retry the lam.

        The arguments are those of `Solver.solve`.
        """
        parts = []
        solved = 0
        while True:
            part = self.solver.solve(lams[solved:], tolerances[solved:], floor, strict)
            parts.append(part)
            if len(part):
                solved += len(part)
                self.lam = lams[solved - 1]
                self.theta = part.theta(-1, self.blocks.width)
            if part.status != SEPARATED or not self._add_priors(lams[solved]):
                return Solutions.joined(parts)
            self._load(lams[solved])

    def _add_priors(self, lam: float) -> bool:
        """Give priors to the terms that have just diverged. Return False if priors cannot help."""
        separation = find_separation(self.problem, self.solver)
        terms = set(separation.terms) - {prior.term for prior in self.priors_at(lam)}
        if not (separation.partial and terms):
            return False
        others = [prior for prior in self.priors if prior.term not in terms]
        new = [Prior(t, lam, prior_precision(self.problem.coordinates, t)) for t in sorted(terms)]
        self.priors = (*others, *new)
        return True

    def _with_gaps_filled(self, lams: Floats) -> Floats:
        """Return the lams with more inserted wherever consecutive lams are far apart.

        Screening many columns needs short steps, and an MCP or SCAD fit is defined by following the
        grid.
        """
        if self.is_narrow:
            return lams
        if self.blocks.shape == LASSO:
            longest = np.log(_LASSO_STRIDE)
            stride = longest
        else:  # the lams of the grid itself
            stride = np.log(self._ratio) / (GRID - 1)
            longest = 1.5 * stride
        above = np.minimum(np.append(self.lam, lams[:-1]), self.lam_max)
        gaps = np.flatnonzero(np.log(lams / above) < longest)
        if not len(gaps):
            return lams
        extra = self.lam_max * np.exp(stride * np.arange(1, 1 + np.log(_LEAST_RATIO) / stride))
        inside = (extra[:, None] < above[gaps] * 0.999) & (extra[:, None] > lams[gaps] * 1.001)
        return np.sort(np.append(lams, extra[inside.any(axis=1)]))[::-1]

    def solve(self, lams: Floats, saturate: bool = False) -> Solutions:
        """Solve at the descending lams, of which the last may be 0.

        If the path ends early, fewer solutions are returned, and `status` gives the reason. With
        `saturate`, a wide model's path also ends once the fit leaves almost none of the deviance.
        """
        positive = lams[lams > 0]
        parts = []
        if len(positive):
            filled = self._with_gaps_filled(positive)
            floor = SATURATION * self.null_loss if saturate and self.wide else -np.inf
            found = self._solve(filled, self.tolerance.at(filled), floor)
            if len(filled) > len(positive):
                found = found.take(np.isin(filled[: len(found)], positive))
            self.status = found.status
            if found.status == DONE and found.losses[-1] < floor:
                self.status = SATURATED
            if self.status != DONE or len(positive) == len(lams):
                return found
            parts.append(found)
        if self.wide:
            parts.append(Solutions(np.empty(0, int), np.empty((0, 0)), np.empty(0), SATURATED))
        else:
            parts.append(maximize(self.solver, self.problem.free, self.theta, final=False))
        self.status = parts[-1].status
        return Solutions.joined(parts)

    def solve_with_df(
        self, lams: Floats, saturate: bool, most: float = np.inf
    ) -> tuple[Solutions, Floats]:
        """Return the solutions of `solve`, with each fit's degrees of freedom.

        The remaining lams are skipped soon after the degrees of freedom exceed `most`.
        """
        if self._needs_trace:  # the trace is available only at the solver's current solution
            at_once = 1
        elif most < self.problem.parameters:
            at_once = _LAMS_PER_LOOK
        else:
            at_once = len(lams)
        parts = []
        dfs = []
        for at in range(0, len(lams), at_once):
            part = self.solve(lams[at : at + at_once], saturate)
            parts.append(part)
            for k in range(len(part)):
                dfs.append(self._df(part.theta(k, self.blocks.width), lams[at + k]))
            if self.status != DONE or dfs[-1] > most:
                break
        return Solutions.joined(parts), np.array(dfs)

    def _df(self, theta: Floats, lam: float) -> float:
        """Return the degrees of freedom of the solution theta at lam, without the intercept.

        Where the df are a trace, the solver must be at theta.
        """
        problem = self.problem
        if lam > 0 and not self._needs_trace:
            return problem.count(problem.pattern(self.blocks, theta))
        blocks = self.blocks if lam > 0 else problem.free  # lam = 0 drops a network too
        return max(smoother_trace(self.solver, blocks, lam) - problem.design.n_constants, 0.0)

    def polish(self, lam: float, theta: Floats) -> Polished:
        """Refine the path's solution theta at lam to the final tolerance.

        The family's shape is estimated again too. If rounding error puts the final tolerance out of
        reach, theta is returned unchanged. If the fit proves separated, a FitError is raised.
        """
        rough = Position(lam, Coefficients.of(theta), self.priors)
        self.resume(rough)
        lams = np.array([lam])
        status = self._solve(lams, self.tolerance.at(lams, FINAL_TOLERANCE), strict=True).status
        if status == SEPARATED:
            raise FitError(f"There is no fit at lam = {lam:.4g}: {ENDINGS[SEPARATED]}.")
        if status != DONE:
            self.resume(rough)
            self._solve(lams, np.array([np.inf]))  # only restores the working set, for `_df`
            return Polished(theta, self._df(theta, lam), exact=False)
        self._adapt(lam)
        return Polished(self.theta, self._df(self.theta, lam), exact=True)

    def _adapt(self, lam: float) -> Solutions | None:
        """Estimate the family's shape and the solution at lam in turn, until the shape settles.

        Returns the last new solution, or None if there is none, as when the shape did not change.
        """
        lams = np.array([lam])
        found = None
        for _ in self.shape_updates():
            if lam > 0:
                self._load(lam)
                again = self._solve(lams, self.tolerance.at(lams, FINAL_TOLERANCE), strict=True)
            else:
                again = self.solve(lams)
            if again.status != DONE:
                break
            found = again
        return found

    def solve_adapting_shape(self, lams: Floats, saturate: bool) -> Solutions:
        """Return the solutions of `solve`, but with the family's shape estimated at each lam."""
        if not self.problem.design.outcome.family.shape_parameters:
            return self.solve(lams, saturate)
        parts = []
        for lam in lams:
            parts.append(self.solve(np.array([lam]), saturate))
            if self.status != DONE:
                break
            parts[-1] = self._adapt(lam) or parts[-1]
        return Solutions.joined(parts)

    def active(self, theta: Floats) -> tuple[int, ...]:
        """Return the Layout's blocks that the solution theta selects, not counting free blocks."""
        coordinates = self.problem.coordinates
        original = coordinates.original
        theta = coordinates.unrotate(Coefficients.of(theta)).vector(original.width)
        for start, stop in pairwise(original.start[: len(original.levels) + 1]):
            effects = theta[start:stop].reshape(-1, original.depth)
            effects -= effects[0].copy()  # a factor is selected if its levels differ
        return tuple(sorted(set(original.column_owner[theta != 0].tolist()) - {UNPENALIZED}))
