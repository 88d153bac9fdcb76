"""The extended BIC: that of a structure's unpenalized refit, plus a charge for its like."""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from ..arrays import Floats, Indices, read_only
from ..solver.blocks.data import FUSED, HELD, Blocks
from ..solver.driver import DONE, SEPARATED
from .criteria import df_limit, information_criteria
from .overdispersion import overdispersion
from .path import SATURATION
from .problem import Problem, maximize


@cache
def log_stirling(levels: int) -> Floats:
    """log S(L, k) for k = 0..L: the number of ways to sort L levels into k clusters."""
    row = np.zeros(1)
    for size in range(1, levels + 1):
        joined = row[1:] + np.log(np.arange(1, size))
        row = np.append(-np.inf, np.logaddexp(np.append(joined, -np.inf), row))
    return read_only(row)


def log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


class Score(NamedTuple):
    ebic: float
    df: int  # of the refit


class _Quasi(NamedTuple):
    llf: float
    overdispersion: float
    quasi_llf: float


class ExtendedBic:
    """Scores the solutions of one path. Its refits have a solver of their own."""

    def __init__(self, problem: Problem, blocks: Blocks, null_loss: float) -> None:
        self._problem = problem
        self._blocks = blocks
        self._null_loss = null_loss
        self._solver = problem.new_solver()
        self._known: dict[bytes, Score] = {}
        self._last: _Quasi | None = None

    def __call__(self, theta: Floats) -> Score:
        pattern = self._problem.pattern(self._blocks, theta)
        moving = np.flatnonzero(pattern != HELD)
        key = moving.tobytes() + pattern[moving].tobytes()
        if key not in self._known:
            self._known[key] = self._score(pattern, theta)
        return self._known[key]

    def _score(self, pattern: Indices, theta: Floats) -> Score:
        problem = self._problem
        design = problem.design
        df = problem.count(pattern)
        if design.layout.overlaps:  # a term's copies count once
            df = problem.count(np.where(problem.independent(self._solver, pattern), pattern, HELD))
        if df > df_limit(design):
            return Score(np.inf, df)
        refit = maximize(self._solver, problem.restricted(pattern), theta, final=False)
        # A level with no events has no finite effect, but the likelihood has a finite bound.
        bounded = refit.status == SEPARATED and self._solver.loss > SATURATION * self._null_loss
        if refit.status != DONE and not bounded:
            return Score(np.inf, df)
        llf = design.outcome.log_likelihood(self._solver.loss)
        if design.outcome.needs_overdispersion:
            eta = design.eta(problem.vector(self._solver.theta))
            llf = self._quasi(llf, overdispersion(design, eta, df))
        return Score(float(information_criteria(design, llf, df).bic) + self._charge(pattern), df)

    def _quasi(self, llf: float, factor: float) -> float:
        """Each gain along the path is divided by the overdispersion before and after it.

        Their logarithmic mean is what turns a fall in RSS into n log RSS for least squares.
        """
        last = self._last or _Quasi(llf, factor, llf)
        mean = factor * exprel(np.log(last.overdispersion / factor))
        self._last = _Quasi(llf, factor, last.quasi_llf + (llf - last.llf) / mean)
        return self._last.quasi_llf

    def _charge(self, pattern: Indices) -> float:
        """For the number of structures like this one."""
        blocks = self._blocks
        coordinates = self._problem.coordinates
        inside = blocks.any_column(pattern != HELD)
        charge = 2 * log_choose(int(blocks.selectable.sum()), int(inside[blocks.selectable].sum()))

        members = coordinates.members[:-1]
        members = members[blocks.by_column(inside & blocks.selects_within)[members]]
        charge += 2 * log_choose(len(members), int((pattern[members] != HELD).sum()))

        for f in np.flatnonzero(blocks.kind == FUSED).tolist():
            leaders = pattern[blocks.columns(f)]
            if coordinates.design.layout.blocks[coordinates.owner[f]].ordered:
                charge += log_choose(len(leaders) - 1, int(np.count_nonzero(np.diff(leaders))))
            else:
                charge += log_stirling(len(leaders))[len(set(leaders.tolist()))]
        return charge
