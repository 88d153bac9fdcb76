"""A Problem: one Design's rows in the solver's coordinates, with a solver to fit them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dpotri

from ..arrays import Array
from ..errors import FitError
from ..formula.design import Coefficients
from ..penalties.coordinates import RANK, Coordinates
from ..penalties.penalty import free_blocks
from ..solver.blocks.data import FREE, FUSED, Blocks
from ..solver.solver import Solutions, Solver

PATH_TOLERANCE = 1e-6  # on the optimality conditions, relative to the null model's gradient
FINAL_TOLERANCE = 1e-10


class Problem:
    def __init__(self, coordinates: Coordinates) -> None:
        self.coordinates, self.design = coordinates, coordinates.design
        outcome = self.design.outcome
        y = outcome.y[outcome.rows]
        if (
            not outcome.unit > 0
            or not outcome.curvature > 1e-14
            or (outcome.family == "binomial" and np.ptp(y) == 0)
        ):
            raise FitError("The response takes only one value in these rows.")
        loss, self.null, self.shift = outcome.loss, np.zeros(coordinates.width), 0.0
        if outcome.risk:  # so that the average row has a linear predictor of zero
            self.shift = -float(outcome.share @ outcome.offset)
        elif coordinates.intercept is not None and outcome.family == "gaussian":
            self.shift = outcome.null_intercept  # a large mean would cost the residuals digits
            loss = loss._replace(y=loss.y - self.shift)
        elif coordinates.intercept is not None:
            self.null[coordinates.intercept] = outcome.null_intercept
        self.free = free_blocks(coordinates)
        scale = outcome.unit * np.sqrt(outcome.curvature)
        self.loss = loss
        self.solver = Solver(coordinates.matrix, loss, self.free, scale)

    @property
    def parameters(self) -> int:
        """The number of free parameters in the full model, were none aliased."""
        return (self.coordinates.full or self.coordinates).width - len(self.coordinates.levels)

    def coefficients(self, stretch: Solutions) -> Coefficients:
        return self.coordinates.coefficients(stretch.columns, stretch.thetas, self.shift)

    def unpenalized(self, link: Array | None, theta: Array, final: bool = False) -> Solutions:
        """Maximum likelihood from theta, moving the columns as `link` allows (None: all)."""
        self.solver.load(self.free if link is None else replace(self.free, leader=link), theta)
        tolerance = FINAL_TOLERANCE if final else PATH_TOLERANCE
        return self.solver.solve(np.ones(1), np.array([tolerance]), strict=final)

    def pattern(self, blocks: Blocks, theta: Array) -> Array:
        """The link that keeps theta's zeros and ties, and frees the rest."""
        free = np.repeat(blocks.kind == FREE, np.diff(blocks.start))
        whole = np.logical_or.reduceat(theta != 0, self.coordinates.members[:-1])
        link = np.where(
            free | np.repeat(whole, np.diff(self.coordinates.members)), self.free.leader, -1
        )
        for f in np.flatnonzero(blocks.kind == FUSED):
            own = slice(blocks.start[f], blocks.start[f + 1])
            _, first, cluster = np.unique(theta[own], return_index=True, return_inverse=True)
            link[own] = np.where(first > 0, first, -1)[cluster]
        return link

    def count(self, link: Array) -> int:
        """The free parameters under a link, without the intercept."""
        offsets = np.maximum(self.free.leader, 0)
        return int((link == offsets).sum()) - (self.coordinates.intercept is not None)

    def smoother_trace(self, blocks: Blocks, lam: float) -> float:
        """Degrees of freedom at the solver's solution: tr (H + P'')^-1 H, without the intercept.

        P is the penalty `blocks`. A prior that the solver holds besides counts as part of H.
        """
        columns, hessian = self.solver.hessian()
        slot, curvature = self.solver.penalty_curvature(lam)
        moving = np.flatnonzero(slot >= 0)
        if not len(moving):
            return 0.0
        columns, hessian = columns[moving], hessian[np.ix_(moving, moving)]
        whole = hessian.copy()
        whole.flat[:: len(whole) + 1] += lam * blocks.ridge[columns]
        if blocks.quadratic is not None:
            hessian = hessian - blocks.quadratic[columns][:, columns].toarray()
        if len(curvature) < len(moving):
            merge = slot[moving] == np.arange(len(curvature))[:, None]
            whole, hessian = merge @ whole @ merge.T, merge @ hessian @ merge.T
        whole += curvature
        whole.flat[:: len(whole) + 1] += 1e-10 * (whole.diagonal() + 1e-3 * blocks.curvature)
        # Where columns are aliased the inverse is huge, and its product with H would lose digits.
        penalty = whole - hessian
        half = dpotri(cholesky(whole.T, overwrite_a=True, check_finite=False), overwrite_c=True)[0]
        trace = len(whole) - 2 * np.vdot(half.T, penalty) + half.diagonal() @ penalty.diagonal()
        return max(round(float(trace), 6) - (self.coordinates.intercept is not None), 0.0)

    def independent(self, link: Array) -> Array:
        """By column: is it free under `link`, and not aliased with those before it?"""
        self.solver.load(
            replace(self.free, leader=np.full(len(link), -1)), self.null, admit=link >= 0
        )
        self.solver.solve(np.ones(1), np.ones(1))
        columns, hessian = self.solver.hessian()
        order = np.argsort(np.where(columns == self.coordinates.intercept, -1, columns))
        order = order[link[columns[order]] >= 0]
        least = RANK * self.free.curvature * self.coordinates.size[columns[order]] ** 2
        keep = np.zeros(len(link), bool)
        keep[columns[order]] = _pivots(hessian[order][:, order], least)
        return keep


def _pivots(hessian: Array, least: Array) -> Array:
    """Cholesky's method, passing over the columns whose pivot is below `least`."""
    least = np.maximum(least, RANK * hessian.diagonal())
    try:
        if (np.linalg.cholesky(hessian).diagonal() ** 2 > least).all():
            return np.ones(len(least), bool)
    except np.linalg.LinAlgError:
        pass
    factor, keep = np.zeros_like(hessian), np.zeros(len(least), bool)
    for j in range(len(least)):
        column = hessian[j:, j] - factor[j:, :j] @ factor[j, :j]
        if column[0] > least[j]:
            factor[j:, j], keep[j] = column / np.sqrt(column[0]), True
    return keep
