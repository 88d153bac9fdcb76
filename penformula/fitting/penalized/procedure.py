"""The penalized procedure: compute a path for each setting, choose one fit, and refine that fit.

A *setting* is a value of l1_ratio, gamma and smoothing, the options that are tuned besides lam.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from ...arrays import Floats, Frozen
from ...design.completion import on_rows_in_use
from ...design.cross_products import CrossProducts
from ...design.design import Design
from ...errors import FitError
from ...penalties.options import PenaltyOptions, Setting
from ..estimate import CoefficientPath, Estimate
from ..likelihood.fit import UnpenalizedFit
from ..resampling.folds import FoldSpec, make_folds
from ..resampling.people import by_person
from ..structure import Structure
from ..unpenalized import estimate_of, fit_structure
from .crossval import CrossValidation, Folds
from .path import GRID, ending
from .preparation import Preparation
from .repeats import RepeatedCrossValidation, most_repeats
from .search import Criterion, Search, tie_tolerance
from .tall import products_by_fold, products_of_all_rows

SelectRule = Literal["cv", "cv1se", "aic", "bic", "ebic", "gcv"]

# Tuning is repeated, at most _MOST_RETUNINGS times, if the negative binomial's theta at the chosen
# fit changes the variance by more than the share _RETUNING_CHANGE.
_MOST_RETUNINGS = 2
_RETUNING_CHANGE = 0.1
_MOST_TO_COPY = 2 / 3  # if no larger a share of the rows is in use, the folds get a copy of those
_ROUGH = (
    "The problem is nearly singular at this lam, so the optimality conditions "
    "hold to 1e-6, and not to the usual 1e-10."
)


def fit_path(
    design: Design, options: PenaltyOptions, setting: Setting, lams: Floats | None
) -> CoefficientPath:
    """Return the fits at the given lams, or on the default grid if `lams` is None."""
    design = design.adapted_to_null()
    products = products_of_all_rows(design, lams)
    path_solver = Preparation(design, options, products).path_solver(setting)
    grid = path_solver.grid() if lams is None else lams
    solutions = path_solver.solve_adapting_shape(grid, saturate=lams is None)
    end = ending(path_solver.lam, path_solver.status)
    if not len(solutions):
        raise FitError(f"There is no fit at lam = {grid[0]:.4g}. {end}")
    grid = grid[: len(solutions)]
    onsets = {prior.term: min(prior.onset, grid[0]) for prior in path_solver.priors_at(grid[-1])}
    return CoefficientPath(grid, path_solver.problem.coefficients(solutions), end, onsets)


@dataclass(frozen=True, eq=False)
class Penalized(Frozen):
    """The procedure that fits a penalized path, and chooses lam and the setting by `select`."""

    options: PenaltyOptions
    lams: Floats | None  # the lams to try, in descending order; None for the default grid
    select: SelectRule | None  # None if there is only one lam and one setting to choose from
    folds: FoldSpec = 10
    seed: int = 0
    repeats: int | None = None  # of cross-validation; None repeats until the choice is settled
    may_stop_early: bool = True  # whether cross-validation may stop before the default grid's end

    @property
    def criterion(self) -> Criterion:
        """The column of the tuning table by which fits are scored."""
        if self.select is None:
            return "bic"  # with only one fit, the criterion does not matter
        return "cv" if self.select == "cv1se" else self.select

    def __call__(self, design: Design) -> Estimate:
        design = design.adapted_to_null()
        folds = self._make_folds(design)
        if folds and folds.products:
            products: CrossProducts | None = folds.products[-1]
        else:
            products = products_of_all_rows(design, self.lams)
        preparation = Preparation(design, self.options, products)
        if self._was_given_the_grid(preparation):
            return replace(self, lams=None, may_stop_early=False)._fit(preparation, folds)
        return self._fit(preparation, folds)

    def _fit(self, preparation: Preparation, folds: Folds | None) -> Estimate:
        """Tune with the family's shape held fixed, and again if the chosen fit changes the shape.

        The shape is the negative binomial's theta.
        """
        design = preparation.problem.design
        estimate = self._tune(preparation, folds)
        if self.select is None or not design.outcome.family.shape_parameters:
            return estimate
        for _ in range(_MOST_RETUNINGS):
            adapted = design.adapted(design.eta(estimate.coefficients), _RETUNING_CHANGE)
            if adapted is design:
                break
            design = adapted
            preparation.problem = preparation.problem.under(design)
            estimate = self._tune(preparation, self._make_folds(design))
        return estimate

    def _was_given_the_grid(self, preparation: Preparation) -> bool:
        """Return whether `lams` is the default grid, as taken from `fit_path()`.

        Passing that grid asks for the default search, with its extension but with no early stop.
        """
        if self.lams is None or len(self.lams) != GRID:
            return False
        setting = self.options.settings(preparation.problem.design.outcome.curvature)[0]
        return np.allclose(self.lams, preparation.path_solver(setting).grid(), rtol=1e-9, atol=0)

    def _tune(self, preparation: Preparation, folds: Folds | None) -> Estimate:
        """Search every setting's path, and return the best fit with its tuning table and notes."""
        searches = self._search(preparation, folds)
        repeats, notes = self._repeat(searches, folds)
        setting, k, estimate = self._choose(searches)
        search = searches[setting]
        rule = self._rule(folds)
        if preparation.pilot:
            notes.append(f"Adaptive weights come from {preparation.pilot.name}.")
        if self.select:
            notes += search.notes(k)
        if self.select and search.at_the_end(k):
            notes.append(f"That is the lam reported: {rule} had not yet turned.")
            rule = "the path's end"
        coefficients = search.path_solver.problem.coefficients(search.solutions())
        return replace(
            estimate,
            gamma=setting.gamma,
            smoothing=setting.smoothing,
            l1_ratio=setting.l1_ratio,
            chosen_by=rule,
            repeats=repeats,
            notes=(*notes, *estimate.notes),
            tuning=tuning_table(searches),
            criterion=self.criterion if self.select else None,
            path=CoefficientPath(search.table["lam"], coefficients),
        )

    def _can_repeat(self, folds: Folds) -> bool:
        """Return whether the folds are random, so that another deal would differ."""
        return isinstance(self.folds, int) and not folds.leave_one_out

    def _repeat(
        self, searches: dict[Setting, Search], folds: Folds | None
    ) -> tuple[int | None, list[str]]:
        """Average the searches' scores over further repeats. Return their number, and any notes.

        The number is None unless the fit is chosen by cross-validation on random folds.
        """
        if folds is None or not self._can_repeat(folds):
            return None, []
        if self.repeats == 1:
            return 1, []
        validation = RepeatedCrossValidation(searches, folds, self.select == "cv1se")
        notes = validation.run(self.repeats)
        return validation.repeats, notes

    def _make_folds(self, design: Design) -> Folds | None:
        """Return the first folds of the cross-validation, or None under any other criterion."""
        if self.criterion != "cv":
            return None
        design = by_person(design)
        random = np.random.default_rng(self.seed)
        labels = make_folds(design, self.folds, random)
        if labels.max() < 1:
            raise FitError("These rows all have one fold label, so they cannot be tuned by CV.")
        if design.outcome.nobs <= _MOST_TO_COPY * len(labels):
            labels = labels[design.outcome.rows]
            design = on_rows_in_use(design)
        return Folds(design, self.options, labels, products_by_fold(design, labels), random)

    def _search(self, preparation: Preparation, folds: Folds | None) -> dict[Setting, Search]:
        """Search each setting's path, and return the searches that found any fit."""
        searches = {}
        is_repeated = False
        if folds and self._can_repeat(folds):
            is_repeated = (self.repeats or most_repeats(folds.design)) > 1
        for setting in self.options.settings(preparation.problem.design.outcome.curvature):
            validation = CrossValidation(folds, setting) if folds else None
            search = Search(preparation.path_solver(setting), self.criterion, validation)
            if self.lams is None:
                search.search_own_grid(self.may_stop_early, is_repeated)
            else:
                search.extend(self.lams, own_grid=False)
            if validation:
                validation.finish()
            if len(search):
                searches[setting] = search
        if not searches:
            raise FitError(f"There is no fit at the lam given. {search.ending} Use a larger lam.")
        return searches

    def _choose(self, searches: dict[Setting, Search]) -> tuple[Setting, int, Estimate]:
        """Return the best setting, the index of its chosen lam, and the estimate there.

        If the final fit proves not to exist, that path is cut short and the choice is made again.
        """
        while True:
            scores = {setting: search.scores().min() for setting, search in searches.items()}
            best = min(scores.values())
            # Settings often tie by reaching the same fit. The first wins, despite rounding error.
            bar = best + tie_tolerance(self.criterion, best)
            setting = next(setting for setting, score in scores.items() if score <= bar)
            search = searches[setting]
            k = search.within_one_error() if self.select == "cv1se" else search.best()
            try:
                return setting, k, self._estimate(search, setting, k)
            except FitError:
                if k == 0:
                    raise
                search.end_above(k)

    def _estimate(self, search: Search, setting: Setting, k: int) -> Estimate:
        """Return the final fit at lam k of a search, or for EBIC the refit of its structure."""
        path_solver = search.path_solver
        design = path_solver.problem.design
        method = self.options.method(design.layout, setting.l1_ratio)
        lam = float(search.table["lam"][k])
        rough = search.theta(k)
        if self.select == "ebic":  # EBIC scored the refit, not the penalized fit
            structure = Structure.of_fit(design.layout, path_solver.problem.vector(rough))
            refit = fit_structure(design, structure, f"refit after {method}")
            return replace(refit, active=path_solver.active(rough), lam=lam)
        if lam == 0:
            return estimate_of(UnpenalizedFit(design, Structure.full(design.layout)), method)
        fit = path_solver.polish(lam, rough)
        coefficients = path_solver.problem.vector(fit.theta)
        separating = [prior.term for prior in path_solver.priors_at(lam)]
        return Estimate(
            method,
            coefficients,
            path_solver.active(fit.theta),
            fit.df,
            lam,
            shrunken=True,
            notes=() if fit.exact else (_ROUGH,),
            separating=tuple(
                t for t in sorted(separating) if coefficients[design.layout.span(t)].any()
            ),
        )

    def _rule(self, folds: Folds | None) -> str | None:
        """Return the rule that chose lam, in words, or None if there was no choice."""
        if self.select is None:
            return None
        if folds is None:
            return self.select.upper()
        kind = "leave-one-out" if folds.leave_one_out else f"{folds.n_folds}-fold"
        rule = f"{kind} {folds.design.outcome.family.cv_name}"
        return f"{rule}, 1-SE rule" if self.select == "cv1se" else rule


def tuning_table(searches: dict[Setting, Search]) -> pd.DataFrame:
    """Return the searches' scores as one table, with a row for each setting and lam."""
    frames = []
    tunes_l1_ratio = len({setting.l1_ratio for setting in searches}) > 1
    for setting, search in searches.items():
        head = {"gamma": setting.gamma or np.nan}
        if setting.smoothing is not None:
            head["smoothing"] = setting.smoothing
        if tunes_l1_ratio:
            head["l1_ratio"] = setting.l1_ratio
        frames.append(pd.DataFrame(head | search.table))
    return pd.concat(frames, ignore_index=True) if len(frames) > 1 else frames[0]


def with_criteria(
    design: Design, options: PenaltyOptions, chosen: Setting, tuning: pd.DataFrame
) -> pd.DataFrame:
    """Return a cross-validation's tuning table with the columns df, aic, bic and gcv added.

    Cross-validation does not need these columns, so the paths are computed again to get them.
    The `chosen` setting supplies the values of any options that the table has no column for.
    """
    preparation = Preparation(design, options, products_of_all_rows(design))
    head = [name for name in Setting._fields if name in tuning]
    parts = []
    for values, rows in tuning.groupby(head, sort=False, dropna=False):
        own = {name: value for name, value in zip(head, values) if not np.isnan(value)}
        setting = chosen._replace(**own)
        search = Search(preparation.path_solver(setting), "bic", None)
        search.extend(rows["lam"].to_numpy(), own_grid=False)
        parts.append(pd.DataFrame(search.table, rows.index[: len(search)]).drop(columns="lam"))
    first = [*head, "lam"]
    return pd.concat([tuning[first], pd.concat(parts), tuning.drop(columns=first)], axis=1)
