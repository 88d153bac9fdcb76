"""The extended BIC (Chen and Chen 2008) of the structures along a path.

EBIC is the BIC of a structure's unpenalized refit, plus a charge for the number of structures of
the same size. Here `theta` is a solution in the solver's coordinates, and a *pattern* is as
`Problem` defines it.
"""

from __future__ import annotations

import math
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Indices, read_only
from ...design.design import Coefficients
from ...errors import FitError
from ...solver.blocks.data import FREE, FUSED, HELD, Blocks
from ...solver.driver import DONE, SEPARATED
from ..criteria import df_limit, information_criteria
from ..problem import SATURATION, Problem, maximize
from .quasi import OverdispersedGains, SandwichGains


@cache
def log_stirling(levels: int) -> Floats:
    """Return log S(L, k) for k = 0 to L = `levels`, with S the Stirling number of the second kind.

    S(L, k) is the number of ways to partition L levels into k fused sets.
    """
    row = np.zeros(1)
    for size in range(1, levels + 1):
        joined = row[1:] + np.log(np.arange(1, size))
        row = np.append(-np.inf, np.logaddexp(np.append(joined, -np.inf), row))
    return read_only(row)


def log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


class Score(NamedTuple):
    """The EBIC of one structure, with the size of the structure's refit."""

    ebic: float  # infinite if the refit is too large or does not exist
    df: int  # the refit's degrees of freedom, without the intercept


class ExtendedBic:
    """A scorer of one path's solutions by EBIC, which must be called on them in the path's order.

    `blocks` is the path's penalty, and `null_loss` is the mean loss of the free terms alone. The
    refits have a separate solver, so they do not disturb the path.
    """

    def __init__(self, problem: Problem, blocks: Blocks, null_loss: float) -> None:
        self._problem = problem
        self._blocks = blocks
        self._null_loss = null_loss
        self._solver = problem.new_solver()
        self._known: dict[bytes, Score] = {}
        self._gains: OverdispersedGains | SandwichGains | None = None
        # With a sandwich, only the columns that `_admit` has accepted are scored.
        self._admitted = blocks.by_column(blocks.kind == FREE)
        # The blocks or group members, with their patterns, refused since the last admission.
        self._refused: set[tuple[int, bytes]] = set()
        self.scored: list[Coefficients] = []  # for each call, the solver's theta that was scored
        if problem.design.outcome.robust:
            self._gains = SandwichGains(problem.design)
        elif problem.design.outcome.needs_overdispersion:
            self._gains = OverdispersedGains(problem.design)

    def __call__(self, theta: Floats) -> Score:
        """Return the score of the structure of the solver's solution theta."""
        if isinstance(self._gains, SandwichGains):
            self._admit(theta, self._gains)
            theta = theta * self._admitted
        self.scored.append(Coefficients.of(theta))
        pattern = self._problem.pattern(self._blocks, theta)
        moving = np.flatnonzero(pattern != HELD)
        key = moving.tobytes() + pattern[moving].tobytes()
        if key not in self._known:
            self._known[key] = self._score(pattern, theta)
        return self._known[key]

    def _admit(self, theta: Floats, gains: SandwichGains) -> None:
        """Admit to the scored structure each new block of theta that lowers the sandwich EBIC.

        A path ranks terms as if the rows were independent, so null terms that are constant in each
        cluster enter early. Without this filter, a real term that enters later could be chosen only
        together with those null terms.
        """
        problem = self._problem
        members = problem.coordinates.members
        pattern = problem.pattern(self._blocks, theta)
        waiting = np.flatnonzero((pattern != HELD) & ~self._admitted)
        for m in np.unique(np.searchsorted(members, waiting, "right") - 1).tolist():
            own = slice(members[m], members[m + 1])
            key = (m, pattern[own].tobytes())
            if key in self._refused:
                continue
            trial = self._admitted.copy()
            trial[own] = True
            before = theta * self._admitted
            after = theta * trial
            charge = self._charge(problem.pattern(self._blocks, after))
            charge -= self._charge(problem.pattern(self._blocks, before))
            self._refused.add(key)
            with suppress(FitError):  # a block whose refit does not exist stays refused
                gains.step_to(problem.vector(before))
                if gains.step_to(problem.vector(after), max(charge, 0.0)):
                    self._admitted = trial
                    self._refused.clear()

    def _score(self, pattern: Indices, theta: Floats) -> Score:
        """Refit the pattern with no penalty, starting from theta, and return the refit's score."""
        problem = self._problem
        design = problem.design
        df = problem.count(pattern)
        if design.layout.overlaps:  # a term's copies in overlapping groups count once
            df = problem.count(np.where(problem.independent(self._solver, pattern), pattern, HELD))
        if df > df_limit(design):
            return Score(np.inf, df)
        refit = maximize(self._solver, problem.restricted(pattern), theta, final=False)
        # A level with no events has no finite effect, but the likelihood has a finite bound.
        bounded = refit.status == SEPARATED and self._solver.loss > SATURATION * self._null_loss
        if refit.status != DONE and not bounded:
            return Score(np.inf, df)
        llf = design.outcome.log_likelihood(self._solver.loss)
        if self._gains:
            try:
                llf = self._gains.loglike(problem.vector(self._solver.theta), llf, df)
            except FitError:
                return Score(np.inf, df)
        return Score(float(information_criteria(design, llf, df).bic) + self._charge(pattern), df)

    def _charge(self, pattern: Indices) -> float:
        """Return EBIC - BIC: the charge for the number of structures of the pattern's size.

        The charge is 2 log C(Q, q) for q of Q blocks, plus 2 log C(T, T1) for T1 of the T terms in
        the selected groups that select within themselves, plus the log of each collapsed factor's
        number of partitions into as many fused sets.
        """
        blocks = self._blocks
        coordinates = self._problem.coordinates
        inside = blocks.any_column(pattern != HELD)
        charge = 2 * log_choose(int(blocks.selectable.sum()), int(inside[blocks.selectable].sum()))

        members = coordinates.members[:-1]
        members = members[blocks.by_column(inside & blocks.selects_within)[members]]
        charge += 2 * log_choose(len(members), int((pattern[members] != HELD).sum()))

        for f in np.flatnonzero(blocks.kind == FUSED).tolist():
            leaders = pattern[blocks.columns(f)][:: blocks.depth]
            if coordinates.design.layout.blocks[coordinates.owner[f]].ordered:
                charge += log_choose(len(leaders) - 1, int(np.count_nonzero(np.diff(leaders))))
            else:
                charge += log_stirling(len(leaders))[len(set(leaders.tolist()))]
        return charge
