"""The penalized procedure: a path for each setting, a choice among their fits, and its polish."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..design import Design
from ..errors import FitError
from ..estimate import Estimate, Trace
from ..folds import generator, make_folds
from ..likelihood import Likelihood, full_structure
from ..problem.penalty import Penalty, Setting
from ..solver.arrays import Array
from .crossval import CrossValidation, Folds
from .search import Search, ending
from .start import Start

SELECTIONS = ("cv", "cv1se", "aic", "bic", "ebic", "gcv")


def trace_path(design: Design, penalty: Penalty, setting: Setting, lams: Array | None) -> Trace:
    route = Start(design, penalty).route(setting)
    grid = route.grid() if lams is None else lams
    stretch = route.walk(grid, saturate=lams is None)
    if not len(stretch.values):
        raise FitError(f"There is no fit at lam = {grid[0]:.4g}. {ending(route)}")
    return Trace(grid[: len(stretch.values)], route.problem.coefficients(stretch), ending(route))


@dataclass(frozen=True, eq=False)
class Penalized:
    penalty: Penalty
    lams: Array | None  # descending; None for the path's own grid
    select: str | None  # None: there is one lam and one setting, so nothing to choose
    folds: int | str | Array
    seed: int

    def __call__(self, design: Design) -> Estimate:
        start, folds = Start(design, self.penalty), None
        criterion = "cv" if self.select == "cv1se" else self.select or "bic"
        if criterion == "cv":
            labels = make_folds(design, self.folds, generator(self.seed))
            if labels.max() < 1:
                raise FitError("These rows all have one fold label, so they cannot be tuned by CV.")
            folds = Folds(design, self.penalty, labels)
        searches = {}
        for setting in self.penalty.settings(design.outcome.curvature):
            search = Search(
                start.route(setting), criterion, folds and CrossValidation(folds, setting)
            )
            if self.lams is None:
                search.walk_own_grid()
            else:
                search.walk(self.lams, own=False)
            if len(search.allowed):
                searches[setting] = search
        if not searches:
            raise FitError(
                f"There is no fit at the lam given. {ending(search.route)} Use a larger lam."
            )

        setting, search = min(searches.items(), key=lambda item: item[1].scores().min())
        k = search.within_one_error() if self.select == "cv1se" else search.best()
        lam, route, stretch = float(search.table["lam"][k]), search.route, search.stretch()
        method = self.penalty.method(design.layout)
        notes = [f"Adaptive weights come from {start.pilot_name}."] * bool(start.pilot_name)
        notes += search.notes(k) if self.select else []  # before polishing moves the route
        if lam == 0:
            estimate = Likelihood(design, full_structure(design)).estimate(method)
        else:
            fit, df = route.polish(lam, stretch.theta(k, len(route.theta)))
            coefficients = route.problem.coefficients(fit).dense(design.layout.size)[:, 0]
            estimate = Estimate(method, coefficients, route.active(fit), df)
        return replace(
            estimate,
            lam=lam,
            gamma=setting.gamma,
            smoothing=setting.smoothing,
            chosen_by=self._rule(folds),
            notes=tuple(notes),
            tuning=_tuning_table(searches),
            criterion=criterion if self.select else None,
            trace=Trace(search.table["lam"], route.problem.coefficients(stretch)),
        )

    def _rule(self, folds: Folds | None) -> str | None:
        if folds is None:
            return self.select and self.select.upper()
        count = folds.labels.max() + 1
        rule = "leave-one-out" if count == folds.design.outcome.nobs else f"{count}-fold"
        rule += " CVL" if folds.design.outcome.risk else " CV"
        return rule + ", 1-SE rule" * (self.select == "cv1se")


def _tuning_table(searches: dict[Setting, Search]) -> pd.DataFrame:
    frames = []
    for (gamma, smoothing), search in searches.items():
        head = {"gamma": gamma or np.nan} | ({} if smoothing is None else {"smoothing": smoothing})
        frames.append(pd.DataFrame(head | search.table))
    return pd.concat(frames, ignore_index=True) if len(frames) > 1 else frames[0]
