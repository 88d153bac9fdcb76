"""A design's fitting problem in the solver's coordinates, and the maximization of its likelihood.

Here `theta` is a vector of coefficients in the solver's coordinates. A family's own parameter, such
as the negative binomial's theta, is called the family's *shape*.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..arrays import Floats, Indices, Mask, read_only, tie_labels
from ..design.cross_products import CrossProducts
from ..design.design import Coefficients, Design
from ..errors import FitError, OptionError
from ..limits import MAX_ACTIVE
from ..penalties.coordinates import Coordinates, to_multipliers
from ..penalties.free import free_blocks
from ..penalties.scaling import ALIASED
from ..solver.blocks.data import FREE, FUSED, HELD, Blocks
from ..solver.driver import DONE, FULL, SATURATED, SEPARATED, UNCONVERGED
from ..solver.losses.data import Loss
from ..solver.matrix import Matrix
from ..solver.solver import Solutions, Solver

# Tolerances on the optimality conditions, relative to the size of the null model's gradient.
PATH_TOLERANCE = 1e-6
FINAL_TOLERANCE = 1e-10
SATURATION = 1e-3  # a fit that leaves less than this share of the null deviance is saturated
ENDINGS = {  # the reason to report for each status with which the solver stops early
    SEPARATED: "the outcome is separated, so some coefficients would be infinite",
    SATURATED: "the fit is saturated, with as many parameters as these rows can support",
    UNCONVERGED: "the optimality conditions could not be met",
    FULL: f"more than {MAX_ACTIVE:,} columns would be active at once",
}

_MOST_SHAPE_UPDATES = 100  # rounds of estimating the coefficients and the family's shape in turn


def refuse_error_strata(design: Design, method: str) -> None:
    """Raise an OptionError if the model has error strata, which this method would ignore."""
    if design.outcome.error_strata:
        raise OptionError(
            f'{method} cannot allow for Error() or (1 | id). Use fit(select="test") or '
            "fit_unpenalized(), or else write cluster(id) in place of the random effects."
        )


class Problem:
    """One design's loss and columns in the solver's coordinates. A Problem is never modified.

    `free` holds the blocks with no penalty, and `null` is the theta from which fits start: zero,
    apart from the null model's intercept. If `products` of the rows in use are given, a linear
    model's solvers read those and not the rows.

    A *pattern* describes a submodel in the format of `Blocks.leader`. A column that is fixed has
    HELD. Any other column has the offset, within its block, of the first column that it is tied to,
    which may be the column itself.
    """

    def __init__(self, coordinates: Coordinates, products: CrossProducts | None = None) -> None:
        self.coordinates = coordinates
        self.products = products if coordinates.design.outcome.family.least_squares else None
        self.design = coordinates.design
        outcome = self.design.outcome
        family = outcome.family
        if not (family.varies(outcome) and outcome.unit > 0 and outcome.curvature > 1e-14):
            raise FitError("The response takes only one value in these rows.")
        self.free = free_blocks(
            outcome, coordinates.start, coordinates.rms, len(coordinates.levels), coordinates.depth
        )
        self.loss = outcome.loss
        self.shift = 0.0  # added to the intercept when theta is mapped to coefficients
        null = np.zeros(coordinates.width)
        if not family.has_intercept:  # the average row gets a linear predictor of zero
            self.shift = -float(outcome.share @ outcome.offset)
        elif self.design.has_constant:
            intercept, _ = family.null_intercept(outcome)
            if family.least_squares:  # centre y, or a large mean would cost the residuals digits
                self.shift = intercept
                self.loss = self.loss._replace(y=read_only(self.loss.y - intercept))
            else:
                null[coordinates.intercepts] = coordinates.to_depth(np.ravel(intercept))
        self.null = read_only(null)

    @property
    def parameters(self) -> int:
        """The number of parameters in the full model, counting aliased ones and any intercept."""
        return self.coordinates.original.width - len(self.coordinates.levels) * self.free.depth

    @property
    def is_wide(self) -> bool:
        """Whether the full model has as many parameters as rows, in each equation."""
        slopes = self.parameters - max(self.coordinates.matrix.thresholds - 1, 0)
        return slopes >= self.design.outcome.nobs * self.free.depth

    def under(self, design: Design) -> Problem:
        """Return this problem for a design that differs only in its family's shape."""
        return Problem(replace(self.coordinates, design=design))

    def adapted(self, theta: Floats) -> Problem:
        """Return this problem with the family's shape estimated at theta, or self if unchanged."""
        if not self.design.outcome.family.shape_parameters:
            return self
        design = self.design.adapted(self.design.eta(self.vector(theta)))
        return self if design is self.design else self.under(design)

    def summed(self, products: CrossProducts) -> tuple[Matrix, Loss]:
        """Return the matrix and the loss with which a solver reads cross products."""
        origin = products.origin
        offset = np.zeros(len(origin) + 1)  # the multipliers at theta = 0
        offset[0] = self.shift + origin[-1]
        offset[-1] = 1.0
        loss = products.loss._replace(offset=read_only(offset))
        return to_multipliers(self.coordinates.matrix, origin), loss

    def new_solver(self, loss: Loss | None = None) -> Solver:
        """Return a new solver on this problem's columns, for `loss` or else the problem's loss."""
        outcome = self.design.outcome
        scale = outcome.unit * np.sqrt(outcome.curvature * self.free.depth)
        if self.products and loss is None:
            return Solver(*self.summed(self.products), self.free, scale)
        return Solver(self.coordinates.matrix, loss or self.loss, self.free, scale)

    def solver_at(self, eta: Floats, loss: Loss) -> Solver:
        """Return a new solver that can give the Hessian of `loss` at eta, on all columns."""
        solver = self.new_solver(loss._replace(offset=read_only(eta.ravel())))
        self._hold(solver, np.zeros(len(self.null)), np.ones(len(self.null), bool))
        return solver

    def _hold(self, solver: Solver, theta: Floats, admit: Mask) -> None:
        """Evaluate the solver at theta without moving, and add `admit` to its working set."""
        solver.load(self.restricted(np.full(len(theta), HELD)), theta, admit)
        solver.solve(np.ones(1), np.ones(1))

    def coefficients(self, solutions: Solutions) -> Coefficients:
        """Return the coefficient vectors of the solver's solutions, in the data's units."""
        thetas = Coefficients(solutions.columns, solutions.thetas)
        return self.coordinates.coefficients(thetas, self.shift)

    def vector(self, theta: Floats) -> Floats:
        """Return the coefficient vector of one theta, in the data's units."""
        coefficients = self.coordinates.coefficients(Coefficients.of(theta), self.shift)
        return coefficients.vector(self.design.layout.size)

    def restricted(self, pattern: Indices) -> Blocks:
        """Return unpenalized blocks in which the columns move only as the pattern allows."""
        return replace(self.free, leader=pattern)

    def pattern(self, blocks: Blocks, theta: Floats) -> Indices:
        """Return the pattern that keeps theta's zero blocks and fused sets, and frees the rest.

        `blocks` is the penalty under which theta was found. A zero member of a group is held too.
        """
        members = self.coordinates.members
        nonzero = np.repeat(np.logical_or.reduceat(theta != 0, members[:-1]), np.diff(members))
        pattern = np.where(blocks.by_column(blocks.kind == FREE) | nonzero, self.free.leader, HELD)
        for f in np.flatnonzero(blocks.kind == FUSED).tolist():
            own = blocks.columns(f)
            fused_set = tie_labels(theta[own].reshape(-1, blocks.depth))
            first = np.unique(fused_set, return_index=True)[1][fused_set, None]
            leaders = first * blocks.depth + np.arange(blocks.depth)
            pattern[own] = np.where(first > 0, leaders, HELD).ravel()
        return pattern

    def count(self, pattern: Indices) -> int:
        """Return the number of parameters that a pattern leaves free, without the intercept."""
        leads_itself = pattern == self.free.offsets
        return int(leads_itself.sum()) - self.design.n_constants

    def independent(self, solver: Solver, pattern: Indices) -> Mask:
        """Mark the columns that the pattern lets move and that are not aliased with earlier ones.

        The intercepts count as the first columns. `solver` is left at the null model, with the
        Hessian of the moving columns.
        """
        moving = pattern != HELD
        self._hold(solver, self.null, moving)
        columns, hessian = solver.hessian()
        order = np.argsort(np.where(np.isin(columns, self.coordinates.intercepts), -1, columns))
        order = order[moving[columns[order]]]
        least = ALIASED * self.free.curvature * self.coordinates.rms[columns[order]] ** 2
        kept = np.zeros(len(pattern), bool)
        kept[columns[order]] = _pivots(hessian[order][:, order], least)
        return kept


def maximize(solver: Solver, blocks: Blocks, theta: Floats, final: bool) -> Solutions:
    """Maximize the likelihood, starting from theta, under `blocks` that do not depend on lam.

    `final` asks for the tolerance of a reported fit, and not the looser tolerance of a path.
    """
    solver.load(blocks, theta)
    tolerance = FINAL_TOLERANCE if final else PATH_TOLERANCE
    return solver.solve(np.ones(1), np.array([tolerance]), strict=final)


class Optimizer:
    """A Problem together with its solver. Both are replaced when the family's shape is updated.

    The shape is a family's own parameter, such as the negative binomial's theta.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.solver = problem.new_solver()

    def shape_updates(self) -> Iterator[Floats]:
        """Re-estimate the family's shape at the solver's solution until the estimate settles.

        Each update installs a new solver and yields the old solver's theta. The caller must then
        solve again, before asking for the next update.
        """
        for _ in range(_MOST_SHAPE_UPDATES):
            theta = self.solver.theta
            problem = self.problem.adapted(theta)
            if problem is self.problem:
                return
            self.problem = problem
            self.solver = problem.new_solver()
            yield theta

    def maximize_from_null(self, blocks: Blocks, adapt: bool) -> int:
        """Maximize the likelihood, over the shape too if `adapt`. Return the solver's status."""
        status = maximize(self.solver, blocks, self.problem.null, final=True).status
        if not adapt or status not in (DONE, SEPARATED):
            return status
        for theta in self.shape_updates():
            start = theta if status == DONE else self.problem.null
            status = maximize(self.solver, blocks, start, final=True).status
            if status not in (DONE, SEPARATED):
                break
        return status


def _pivots(hessian: Floats, least: Floats) -> Mask:
    """Mark the columns that a Cholesky factorization keeps if it skips pivots up to `least`."""
    least = np.maximum(least, ALIASED * hessian.diagonal())
    with suppress(np.linalg.LinAlgError):
        if (np.linalg.cholesky(hessian).diagonal() ** 2 > least).all():
            return np.ones(len(least), bool)
    factor = np.zeros_like(hessian)
    kept = np.zeros(len(least), bool)
    for j in range(len(least)):
        column = hessian[j:, j] - factor[j:, :j] @ factor[j, :j]
        if column[0] > least[j]:
            factor[j:, j] = column / np.sqrt(column[0])
            kept[j] = True
    return kept
