"""The search for the best lam along one path.

The score has *turned* once the latest lam is well past the best lam, and scores clearly worse.
"""

from __future__ import annotations

from typing import Literal

import numpy as np

from ...arrays import Floats, Mask
from ...solver.blocks.data import LASSO
from ...solver.driver import DONE, SEPARATED
from ...solver.solver import Solutions
from ..criteria import df_limit, gcv, information_criteria
from ..likelihood.sandwich import pooled_variance
from ..resampling.parallel import with_progress
from .crossval import CrossValidation, Curve
from .ebic import ExtendedBic
from .lookahead import could_explain_more
from .path import GRID, PathSolver, ending
from .tall import FEW_COLUMNS

Criterion = Literal["cv", "aic", "bic", "ebic", "gcv"]

# Far past the best lam, fits are slow and poor. Cross-validation therefore computes the path in
# stages, and after each stage takes a *look* at whether the score has turned clearly worse.
_FIRST_STAGE = 12  # the number of lams before the first look
_LEAST_STAGE = 2  # the fewest lams between looks
_LONG_STAGE = 12  # the fewest lams between looks if fits are quick, or if the folds must restart
_QUICK_CELLS = 10_000  # a fit is quick if its rows times non-zero columns are at most this
_EXTENSION = 20  # the number of lams that are added at a time past the grid's end
# Each pair is (lams, errors). The score has turned if, for some pair, the latest lam is at least
# that many lams past the best, and is worse by more than that many standard errors.
_TURNS = ((4, 2.0), (8, 1.5), (15, 1.0))
# Stricter pairs apply to MCP and SCAD, whose curves often turn twice, and to any curve whose best
# lam is among the first _NEAR_NULL, because its fit has hardly left the null model.
_CAUTIOUS_TURNS = ((5, 3.0), (10, 2.0), (20, 1.0))
_NEAR_NULL = 5
# A narrow path has a long flat end. Once no lam there could score best, only a few are scored.
_NEARLY_FLAT = 0.5  # the first look is where the deviance has this chi-squared left to fall
_GAIN_FACTOR = 2.0  # held-out deviance is assumed to fall by at most this times training deviance
_FLAT_STRIDE = 10  # the steps of the grid between the lams that are scored on the flat end
_LEAST_RATIO = 1e-10  # the grid is not extended once lam is below this share of the first lam


def tie_tolerance(criterion: Criterion, score: float) -> float:
    """Return the difference below which scores near `score` tie, given the fits' precision."""
    return 1e-9 * abs(score) if criterion in ("cv", "gcv") else 1e-7


class Search:
    """The scores of the fits along one path, which is extended while the criterion may improve.

    `table` holds the columns of the tuning table, with an element for each lam. Lower scores are
    better, and "lam k" is the lam at index k. `folds` is None unless the criterion is "cv".
    """

    def __init__(
        self, path_solver: PathSolver, criterion: Criterion, folds: CrossValidation | None
    ) -> None:
        self.path_solver = path_solver
        self.criterion = criterion
        self.table: dict[str, Floats] = {}
        self.ending: str | None = None  # where and why the path ended early
        self.on_own_grid = False  # whether the lams are the default grid's, and not the user's
        self._folds = folds
        self._design = path_solver.problem.design
        self._limit = df_limit(self._design)
        self._ebic = None
        if criterion == "ebic":
            self._ebic = ExtendedBic(path_solver.problem, path_solver.blocks, path_solver.null_loss)
        self._parts: list[Solutions] = []
        self._allowed: Mask = np.empty(0, bool)  # whether each fit is within the limit on df
        self._stopped_early = False
        self._skipped = 0  # the number of the grid's lams that were passed over on the flat end

    def __len__(self) -> int:
        return len(self._allowed)

    def extend(self, lams: Floats, own_grid: bool, staged: bool = False) -> bool:
        """Solve and score these further lams, and return whether the path can continue.

        `own_grid` says that the lams come from the default grid, on which a wide model's path ends
        once the fit is saturated or too large to be chosen. `staged` says that more lams follow
        soon.
        """
        path_solver = self.path_solver
        if self._folds:  # CV needs no df, which for groups can cost more than the fits
            solutions = path_solver.solve(lams, own_grid)
            self._cross_validate(lams[: len(solutions)], solutions, own_grid, staged)
        else:
            most = self._limit + 1 if own_grid and path_solver.wide else np.inf
            solutions, df = path_solver.solve_with_df(lams, own_grid, most)
            self._add(solutions, *self._criteria(lams[: len(df)], solutions, df))
        return path_solver.status == DONE and len(solutions) == len(lams)

    def _add(self, solutions: Solutions, columns: dict[str, Floats], allowed: Mask) -> None:
        """Append some fits, with their `columns` of the table."""
        self._parts.append(solutions)
        self.ending = ending(self.path_solver.lam, self.path_solver.status)
        self._allowed = np.append(self._allowed, allowed)
        for name, values in columns.items():
            self.table[name] = np.append(self.table.get(name, []), values)

    def _cross_validate(
        self, lams: Floats, solutions: Solutions, own_grid: bool, staged: bool
    ) -> None:
        """Append the fits of all rows at these lams, and score the lams in the folds."""
        assert self._folds is not None
        self._add(solutions, {"lam": lams}, np.ones(len(lams), bool))
        if len(lams):
            self._folds.extend(lams, own_grid, staged)
            curve = self._folds.curve()
            self.rescore(curve.mean, curve.error)

    def first_curve(self) -> Curve:
        """Return the scores on this search's own folds, before any averaging over repeats."""
        assert self._folds is not None
        return self._folds.curve()

    def rescore(self, mean: Floats, error: Floats) -> None:
        """Set each lam's held-out deviance and its standard error."""
        assert self._folds is not None
        self.table |= self._folds.columns(mean, error)

    def _criteria(
        self, lams: Floats, solutions: Solutions, df: Floats
    ) -> tuple[dict[str, Floats], Mask]:
        """Return the table's columns for these fits, and whether the limit on df allows each."""
        path_solver = self.path_solver
        design = self._design
        criteria = information_criteria(design, design.outcome.log_likelihood(solutions.losses), df)
        new = {
            "lam": lams,
            "df": df,
            "aic": criteria.aic,
            "bic": criteria.bic,
            "gcv": gcv(design, solutions.losses, df),
        }
        if self._ebic:
            scores = [
                self._ebic(solutions.theta(k, path_solver.blocks.width)) for k in range(len(df))
            ]
            new["ebic"] = np.array([score.ebic for score in scores])
            df = np.array([score.df for score in scores])
        return new, df <= self._limit

    def search_own_grid(self, may_stop_early: bool, is_repeated: bool) -> None:
        """Score the default grid, and continue past its end while the criterion may improve.

        `is_repeated` says that later repeats of the cross-validation may move the best lam.
        """
        path_solver = self.path_solver
        self.on_own_grid = True
        folds = self._folds if may_stop_early else None
        staged = True
        if folds and path_solver.problem.parameters > FEW_COLUMNS:
            going = self._search_until_turned(folds)
        elif folds and path_solver.is_narrow and not is_repeated:
            going = self._search_until_flat(folds)
        else:
            staged = False
            going = self.extend(path_solver.grid(), own_grid=True)
        while going and (self._tied_for_best()[-1] or self._has_more_to_find()):
            going = self._extend_past_the_end(staged)

    def _extend_past_the_end(self, staged: bool = False) -> bool:
        """Score some smaller lams if any are worth trying, and return whether more could follow."""
        path_solver = self.path_solver
        if not path_solver.wide and self._is_as_good_as_unpenalized():
            if not path_solver.priors:  # if a term needs a prior, there is no unpenalized fit
                self.extend(np.zeros(1), own_grid=True)
            return False
        if path_solver.lam < _LEAST_RATIO * path_solver.lam_max:
            return False
        start = len(self) + self._skipped
        lams = path_solver.grid(start, start + _EXTENSION)
        return self.extend(lams, own_grid=True, staged=staged)

    def extend_if_best_is_near_the_end(self) -> bool:
        """Continue the default grid if new scores call for that. Return whether lams were added."""
        before = len(self)
        if not self.on_own_grid or self.ending or self.table["lam"][-1] == 0:
            return False
        if self._stopped_early and before - self.best() <= _TURNS[0][0]:
            self.extend(self.path_solver.grid(before, before + _LONG_STAGE), own_grid=True)
        elif self._tied_for_best()[-1]:
            self._extend_past_the_end()
        return len(self) > before

    def _has_more_to_find(self) -> bool:
        """Return whether an allowed fit further down could explain much more than the latest."""
        problem = self.path_solver.problem
        latest = problem.vector(self.path_solver.theta)
        return bool(self._allowed[-1]) and could_explain_more(
            self._design, latest, problem.products
        )

    def _search_until_turned(self, folds: CrossValidation) -> bool:
        """Cross-validate the grid in stages, and return whether the grid's end was reached.

        The search stops early if the score has turned and the residuals show nothing more to find.
        """
        going = True
        soonest = _FIRST_STAGE
        for start in with_progress(range(GRID), GRID, "cross-validation"):
            if start < len(self):
                continue
            stop = max(self._next_look(folds), soonest) if start else soonest
            if GRID - stop < _LEAST_STAGE:
                stop = GRID
            going = self.extend(self.path_solver.grid(start, stop), own_grid=True, staged=True)
            if going and stop < GRID and self._has_turned(folds):
                self._stopped_early = not self._has_more_to_find()
                soonest = stop + _LONG_STAGE
            if self._stopped_early or not going:
                break
        return going and not self._stopped_early

    def _search_until_flat(self, folds: CrossValidation) -> bool:
        """Cross-validate the grid, thinly once it is flat, and return whether its end was reached.

        A smaller lam adds to a fit's optimism, so the held-out deviance falls by less than the
        training deviance. No later lam can be the best once the latest one is further behind than
        the training deviance has left to fall.
        """
        path_solver = self.path_solver
        grid = path_solver.grid()
        solutions = path_solver.solve(grid, saturate=True)
        self.ending = ending(path_solver.lam, path_solver.status)
        left_to_fall = 2 * (solutions.losses - solutions.losses[-1:])
        eta = self._design.eta(path_solver.problem.vector(path_solver.theta))
        chi_squared = left_to_fall / max(pooled_variance(self._design.outcome, eta, 0), 1e-300)
        count = 1 + int((chi_squared > _NEARLY_FLAT).sum())
        waiting = np.arange(len(solutions))
        for start in with_progress(range(len(solutions)), len(solutions), "cross-validation"):
            if start not in waiting[:1]:
                continue
            stage, waiting = np.split(waiting, [count])
            self._cross_validate(grid[stage], solutions.take(stage), own_grid=True, staged=True)
            scores = self.scores()
            if scores[-1] - scores.min() > _GAIN_FACTOR * left_to_fall[stage[-1]]:
                thinned = waiting[::-_FLAT_STRIDE][::-1]
                self._skipped = len(waiting) - len(thinned)
                waiting = thinned
            count = _LONG_STAGE if folds.resumes_at_once else GRID
        return path_solver.status == DONE

    def _turns(self) -> tuple[tuple[int, float], ...]:
        """Return the pairs (lams, errors) that decide whether the score has turned."""
        is_convex = self.path_solver.blocks.shape == LASSO
        return _TURNS if is_convex and self.best() >= _NEAR_NULL else _CAUTIOUS_TURNS

    def _next_look(self, folds: CrossValidation) -> int:
        """Return the number of lams to have scored by the next look.

        That is the first point at which the score could have turned, but at least a stage ahead.
        """
        soonest = self.best() + 1 + self._turns()[0][0]
        products = self.path_solver.problem.products
        rows = len(products.sums) if products else self._design.outcome.nobs
        cells = rows * np.count_nonzero(self.path_solver.theta)
        short = folds.resumes_at_once and cells > _QUICK_CELLS
        return max(soonest, len(self) + (_LEAST_STAGE if short else _LONG_STAGE))

    def _has_turned(self, folds: CrossValidation) -> bool:
        """Return whether the latest lam is well past the best lam, and scores clearly worse."""
        last = len(self) - 1
        best = self.best()
        scores = self.scores()
        if scores[last] < scores[last - 1]:  # the score is improving again
            return False
        excess = folds.excess(last, best)
        return any(last - best >= lams and excess > errors for lams, errors in self._turns())

    def _is_as_good_as_unpenalized(self) -> bool:
        """Return whether nothing is zero or fused any more, and the loss has stopped falling."""
        path_solver = self.path_solver
        pattern = path_solver.problem.pattern(path_solver.blocks, path_solver.theta)
        everything_in = (pattern == path_solver.problem.free.leader).all()
        before, last = self.solutions().losses[-2:]
        return bool(everything_in and before - last <= 1e-8 * abs(last))

    def scores(self) -> Floats:
        """Return each lam's score, or infinity where the fit may not be chosen.

        If no fit may be chosen, the first gets a score of 0, so that there is always a best lam.
        """
        scores = self.table[self.criterion]
        scores = np.where(self._allowed & np.isfinite(scores), scores, np.inf)
        if np.isinf(scores).all():
            scores[0] = 0.0
        return scores

    def _tied_for_best(self) -> Mask:
        scores = self.scores()
        return scores <= scores.min() + tie_tolerance(self.criterion, scores.min())

    def best(self) -> int:
        """Return the index of the lam with the best score.

        A tie goes to the largest lam, but a lasso that ties with lam = 0 gets 0, and EBIC takes the
        smallest lam. With a sandwich, EBIC takes the largest lam, because it scores only part of
        the path's structure, and the fit at the largest lam is nearest to that part.
        """
        tied = np.flatnonzero(self._tied_for_best())
        if self._ebic and self._design.outcome.robust:
            return int(tied[0])
        tends_to_zero = self.table["lam"][tied[-1]] == 0 and self.path_solver.blocks.shape == LASSO
        return int(tied[-1] if self._ebic or tends_to_zero else tied[0])

    def within_one_error(self) -> int:
        """Return the index of the largest lam that scores within one standard error of the best."""
        best = self.best()
        scores = self.scores()
        return int(np.argmax(scores <= scores[best] + np.nan_to_num(self.table["cv_se"][best])))

    def solutions(self) -> Solutions:
        return Solutions.joined(self._parts)

    def theta(self, k: int) -> Floats:
        """Return the solution that was scored at lam k, in the solver's coordinates."""
        width = self.path_solver.blocks.width
        if self._ebic:
            return self._ebic.scored[k].vector(width)
        return self.solutions().theta(k, width)

    def end_above(self, k: int) -> None:
        """Discard lam k and all smaller lams, because the fit at lam k has proved separated."""
        self._parts = [self.solutions().take(slice(k))]
        self._allowed = self._allowed[:k]
        self._stopped_early = False
        self.table = {name: column[:k] for name, column in self.table.items()}
        self.ending = ending(self.table["lam"][-1], SEPARATED)

    def at_the_end(self, k: int) -> bool:
        """Return whether the path ended early at lam k, before the criterion could turn."""
        return self.ending is not None and k == len(self) - 1

    def notes(self, k: int) -> list[str]:
        """Return notes for the user on whatever limited the choice of lam k."""
        notes = self._folds.notes(k) if self._folds else []
        scores = self.table[self.criterion]
        beaten = (scores[~self._allowed] < scores[k]).any()
        next_is_barred = k + 1 < len(self) and not self._allowed[k + 1]
        if beaten or next_is_barred:
            size = self._design.outcome.family.size_name
            notes.append(
                f"The limit df <= {size}/2 = {self._limit:g} decided: "
                "larger fits were not considered."
            )
        if self._ebic and np.isinf(scores[self._allowed]).any():
            notes.append("Structures whose refit is completely separated were not considered.")
        if self._stopped_early:
            last = self.table["lam"][-1]
            notes.append(
                f"The search stopped at lam = {last:.4g}: the score had got worse, and a test of "
                "the terms left out found nothing more."
            )
        if self.ending:
            notes.append(self.ending)
        return notes
