"""The search for the best lam along one path."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..solver.blocks.data import LASSO
from ..solver.driver import DONE, SEPARATED
from ..solver.solver import Solutions
from .criteria import ExtendedBic, df_limit, gcv, path_loglike
from .crossval import CrossValidation
from .likelihood import information_criteria
from .path import ENDINGS, GRID, Route

FIRST_STAGE, STAGE = 40, 20  # lams walked before, and between, looks at the criterion
PATIENCE = 15  # lams past the best one, before cross-validation may stop early


def ending(lam: float, status: int) -> str | None:
    if status == DONE:
        return None
    return f"The path ends at lam = {lam:.4g}: below it {ENDINGS[status]}."


class Search:
    """Walks a route while its criterion may still improve. `table` has a row for each lam."""

    def __init__(self, route: Route, criterion: str, folds: CrossValidation | None) -> None:
        self.route, self.criterion, self.folds = route, criterion, folds
        self.design = route.problem.design
        self.limit = np.inf if folds else df_limit(self.design)
        self.ebic = ExtendedBic(route) if criterion == "ebic" else None
        self.stretches: list[Solutions] = []
        self.table: dict[str, Array] = {}
        self.allowed = np.empty(0, bool)
        self.stopped_early = False
        self.ending: str | None = None  # where and why the path ended early

    def walk(self, lams: Array, own: bool) -> bool:
        """Score these lams too. False if the path cannot, or need not, go further."""
        route = self.route
        most = self.limit + 1 if own and route.wide else np.inf
        stretch, df = route.walk_with_df(lams, own, most)
        aic, bic = information_criteria(self.design, path_loglike(route, stretch, df), df)
        new = {"lam": lams[: len(df)], "df": df, "aic": aic, "bic": bic}
        new["gcv"] = gcv(self.design, stretch.losses, df)
        if self.ebic:
            new["ebic"], df = self.ebic(stretch)
        self.stretches.append(stretch)
        self.ending = ending(route.lam, route.status)
        self.allowed = np.append(self.allowed, df <= self.limit)
        self.table |= {name: np.append(self.table.get(name, []), new[name]) for name in new}
        if self.folds and len(df):
            self.folds.extend(new["lam"], own)
            self.table |= self.folds.columns()
        return route.status == DONE and len(df) == len(lams)

    def walk_own_grid(self) -> None:
        route = self.route
        # Near saturation fits are slow and poor, so there it pays to look before going on.
        crowded = self.folds and 4 * route.problem.parameters > self.design.outcome.information
        at, stop = 0, FIRST_STAGE if crowded and route.problem.parameters > 100 else GRID
        while self.walk(route.grid(at, stop), own=True):
            at, stop, best = stop, stop + STAGE, self.best()
            if at < GRID:
                if self.folds and at - best > PATIENCE and self.folds.clearly_worse(at - 1, best):
                    self.stopped_early = True
                    return
            elif not self._tied()[-1]:
                return
            elif not route.wide and self._settled():
                if not route.priors:  # with them, there is no unpenalized fit
                    self.walk(np.zeros(1), own=True)
                return
            elif route.lam < 1e-10 * route.top:
                return

    def _settled(self) -> bool:
        """Is everything in, and the fit as good as unpenalized?"""
        problem, (*_, before, last) = self.route.problem, self.stretches[-1].losses
        full = (problem.pattern(self.route.blocks, self.route.theta) == problem.free.leader).all()
        return bool(full and before - last <= 1e-8 * abs(last))

    def scores(self) -> Array:
        scores = self.table[self.criterion]
        scores = np.where(self.allowed & np.isfinite(scores), scores, np.inf)
        return scores if np.isfinite(scores).any() else np.where(np.arange(len(scores)), np.inf, 0)

    def _tied(self) -> Array:
        """The lams whose score is the best, up to the precision of the fits."""
        scores = self.scores()
        relative = self.criterion in ("cv", "gcv")
        return scores <= scores.min() + (1e-9 * abs(scores.min()) if relative else 1e-7)

    def best(self) -> int:
        """Of tied lams the largest; but the smallest for ebic, or where a lasso tends to 0."""
        tied = np.flatnonzero(self._tied())
        limit = self.table["lam"][tied[-1]] == 0 and self.route.blocks.shape == LASSO
        return int(tied[-1] if self.ebic or limit else tied[0])

    def within_one_error(self) -> int:
        best, scores = self.best(), self.scores()
        return int(np.argmax(scores <= scores[best] + np.nan_to_num(self.table["cv_se"][best])))

    def stretch(self) -> Solutions:
        return Solutions.joined(self.stretches)

    def end_above(self, k: int) -> None:
        """Forget lam k and those below it: its fit has proved to be separated."""
        self.stretches = [self.stretch().take(slice(k))]
        self.table = {name: column[:k] for name, column in self.table.items()}
        self.allowed = self.allowed[:k]
        self.stopped_early = False
        self.ending = ending(self.table["lam"][-1], SEPARATED)

    def at_the_end(self, k: int) -> bool:
        """Is lam k the last that has a fit, so that the criterion could not turn?"""
        return self.ending is not None and k == len(self.allowed) - 1

    def notes(self, k: int) -> list[str]:
        notes = self.folds.notes(k) if self.folds else []
        scores, after = self.table[self.criterion], self.allowed[k + 1 : k + 2]
        beaten = (scores[~self.allowed] < scores[k]).any()
        if beaten or (len(after) and not after[0]):
            rows = "events" if self.design.outcome.risk else "n"
            notes.append(
                f"The limit df <= {rows}/2 = {self.limit:g} decided: "
                "larger fits were not considered."
            )
        if self.ebic and np.isinf(scores[self.allowed]).any():
            notes.append("Structures whose refit is completely separated were not considered.")
        if self.stopped_early:
            notes.append(
                f"The search stopped at lam = {self.table['lam'][-1]:.4g}, "
                "well past the best score."
            )
        if self.ending:
            notes.append(self.ending)
        return notes
