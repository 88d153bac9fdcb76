"""The penalized procedure: a path for each setting, a choice among their fits, and its polish."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import FitError
from ..formula.design import Design
from ..penalties.penalty import Penalty, Setting
from .crossval import CrossValidation, Folds
from .estimate import Estimate, Trace
from .folds import generator, make_folds
from .likelihood import Likelihood, full_structure
from .preparation import Start
from .search import Search, ending

SELECTIONS = ("cv", "cv1se", "aic", "bic", "ebic", "gcv")
_ROUGH = (
    "The problem is nearly singular at this lam, so the optimality conditions "
    "hold to 1e-6, and not to the usual 1e-10."
)


def trace_path(design: Design, penalty: Penalty, setting: Setting, lams: Array | None) -> Trace:
    route = Start(design, penalty).route(setting)
    grid = route.grid() if lams is None else lams
    stretch = route.walk(grid, saturate=lams is None)
    end = ending(route.lam, route.status)
    if not len(stretch.losses):
        raise FitError(f"There is no fit at lam = {grid[0]:.4g}. {end}")
    lams = grid[: len(stretch.losses)]
    onsets = {prior.term: min(prior.onset, lams[0]) for prior in route.priors_at(lams[-1])}
    return Trace(lams, route.problem.coefficients(stretch), end, onsets)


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
            raise FitError(f"There is no fit at the lam given. {search.ending} Use a larger lam.")

        setting, k, estimate = self._choose(design, searches)
        search = searches[setting]
        rule = self._rule(folds)
        notes = []
        if start.pilot_name:
            notes.append(f"Adaptive weights come from {start.pilot_name}.")
        if self.select:
            notes += search.notes(k)
        if self.select and search.at_the_end(k):
            notes.append(f"That is the lam reported: {rule} had not yet turned.")
            rule = "the path's end"
        return replace(
            estimate,
            gamma=setting.gamma,
            smoothing=setting.smoothing,
            chosen_by=rule,
            notes=(*notes, *estimate.notes),
            tuning=_tuning_table(searches),
            criterion=criterion if self.select else None,
            trace=Trace(search.table["lam"], search.route.problem.coefficients(search.stretch())),
        )

    def _choose(
        self, design: Design, searches: dict[Setting, Search]
    ) -> tuple[Setting, int, Estimate]:
        """The best setting and lam whose fit exists. Polishing can show that one does not."""
        while True:
            setting = min(searches, key=lambda setting: searches[setting].scores().min())
            search = searches[setting]
            k = search.within_one_error() if self.select == "cv1se" else search.best()
            try:
                return setting, k, self._estimate(design, search, k)
            except FitError:
                if k == 0:
                    raise
                search.end_above(k)

    def _estimate(self, design: Design, search: Search, k: int) -> Estimate:
        method = self.penalty.method(design.layout)
        lam = float(search.table["lam"][k])
        if lam == 0:
            return Likelihood(design, full_structure(design)).estimate(method)
        route = search.route
        fit = route.polish(lam, search.stretch().take([k]), search.table["df"][k])
        coefficients = route.problem.coefficients(fit.stretch).dense(design.layout.size)[:, 0]
        with_prior = {prior.term for prior in route.priors_at(lam)}
        return Estimate(
            method,
            coefficients,
            route.active(fit.stretch),
            fit.df,
            lam,
            notes=() if fit.exact else (_ROUGH,),
            separating=tuple(sorted(with_prior & set(design.layout.nonzero_terms(coefficients)))),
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
