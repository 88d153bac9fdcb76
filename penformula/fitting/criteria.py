"""AIC, BIC, GCV and the extended BIC along a path."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from ..arrays import Array
from ..formula.design import Coefficients, Design
from ..solver.blocks.data import FREE, FUSED
from ..solver.driver import DONE, SEPARATED
from ..solver.solver import Solutions
from .likelihood import has_constant, information_criteria, loglike
from .path import Route


def df_limit(design: Design) -> float:
    """Criteria look no further: with p near n, they would choose the saturated fit."""
    return design.outcome.information / 2


def gcv(design: Design, losses: Array, df: Array) -> Array:
    left = 1 - (df + has_constant(design)) / design.outcome.nobs
    return np.divide(2 * losses, left**2, out=np.full(len(df), np.inf), where=left > 0)


def path_loglike(route: Route, stretch: Solutions, df: Array) -> Array:
    design = route.problem.design
    if design.outcome.family != "gamma":
        return np.array([design.outcome.loglike_of_loss(value) for value in stretch.losses])
    rows, values = route.problem.coefficients(stretch)
    etas = (design.linear(Coefficients(rows, values[:, [k]]))[0] for k in range(len(df)))
    return np.array([loglike(design, eta, own) for eta, own in zip(etas, df)])


@cache
def log_stirling(levels: int) -> Array:
    """log S(L, k) for k = 0..L: the number of ways to sort L levels into k clusters."""
    row = np.zeros(1)
    for size in range(1, levels + 1):
        joined = row[1:] + np.log(np.arange(1, size))
        row = np.append(-np.inf, np.logaddexp(np.append(joined, -np.inf), row))
    return row


def log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


class ExtendedBic:
    """The BIC of each structure's unpenalized refit, plus a charge for its like."""

    def __init__(self, route: Route) -> None:
        self.route, self.problem = route, route.problem
        self.known: dict[bytes, tuple[float, int]] = {}

    def __call__(self, stretch: Solutions) -> tuple[Array, Array]:
        """Each fit's score and its refit's df. The route is left where it was."""
        scores, route = [], self.route
        for k in range(len(stretch.losses)):
            theta = stretch.theta(k, len(route.theta))
            link = self.problem.pattern(route.blocks, theta)
            key = np.flatnonzero(link >= 0).tobytes() + link[link >= 0].tobytes()
            if key not in self.known:
                self.known[key] = self._score(link, theta)
            scores.append(self.known[key])
        route.resume(route.lam, route.theta)
        return np.array([score for score, _ in scores]), np.array([df for _, df in scores])

    def _score(self, link: Array, theta: Array) -> tuple[float, int]:
        problem, design = self.problem, self.problem.design
        df = problem.count(link)
        if problem.design.layout.overlaps:
            df = problem.count(np.where(problem.independent(link), link, -1))
        if df > df_limit(design):
            return np.inf, df
        fit = problem.unpenalized(link, theta)
        loss = float(problem.solver.loss)
        if fit.status == DONE:
            llf = path_loglike(self.route, fit, np.array([df]))[0]
        elif fit.status == SEPARATED and loss > 1e-3 * self.route.null_loss:
            # A level with no events has no finite effect, but the likelihood has a finite bound.
            llf = design.outcome.loglike_of_loss(loss)
        else:
            return np.inf, df
        return float(information_criteria(design, llf, df)[1]) + self._charge(link), df

    def _charge(self, link: Array) -> float:
        blocks, coordinates = self.route.blocks, self.problem.coordinates
        inside = np.logical_or.reduceat(link >= 0, blocks.start[:-1])
        choice = (blocks.kind != FREE) & (blocks.kind != FUSED)
        charge = 2 * log_choose(int(choice.sum()), int(inside[choice].sum()))
        members = coordinates.members[:-1]
        open_to_choice = np.repeat(inside & (blocks.selects_within), np.diff(blocks.start))[members]
        charge += 2 * log_choose(
            int(open_to_choice.sum()), int((link[members[open_to_choice]] >= 0).sum())
        )
        for f in np.flatnonzero(blocks.kind == FUSED):
            own = link[blocks.start[f] : blocks.start[f + 1]]
            if self.problem.design.layout.blocks[coordinates.owner[f]].ordered:
                charge += log_choose(len(own) - 1, int((np.diff(own) != 0).sum()))
            else:
                charge += log_stirling(len(own))[len(set(own.tolist()))]
        return charge
