"""Cross-validation along a path.

Each fold estimates the scaling and the adaptive weights from its own training rows. The path can be
computed in *stages* of a few lams each, so that the search can stop early.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Indices
from ...design.cross_products import CrossProducts
from ...design.design import Coefficients, Design
from ...errors import FitError
from ...families.base import HeldOutLoss
from ...penalties.options import PenaltyOptions, Setting
from ...solver.driver import DONE
from ...solver.losses.evaluate import mean_losses
from ..resampling.folds import balanced_folds
from ..resampling.parallel import resample, run_tasks
from .lockstep import Lockstep
from .path import PathSolver, Position
from .preparation import Preparation
from .tall import lockstep_pays, products_by_fold

_MOST_CELLS = 2_000_000  # the most elements of linear predictors that are held at once
_MEMORY = 300e6  # the most bytes, over all folds, for solvers that are kept between stages


class _Scorer(NamedTuple):
    """The held-out loss of one fold, with the map from coefficients to what that loss takes."""

    linear: Callable[[Coefficients], Floats]
    held_out: HeldOutLoss

    @classmethod
    def of_rows(cls, design: Design, training: Design) -> _Scorer:
        """Return the scorer of the rows that are in use in `design` but not in `training`."""
        outcome = design.outcome
        test = outcome.rows & ~training.outcome.rows
        own = outcome.family.held_out_losses(outcome, test, outcome.loss, training.outcome.loss)
        return cls(partial(design.linear, rows=own.rows), own)

    @classmethod
    def of_products(cls, whole: CrossProducts, training: CrossProducts) -> _Scorer:
        """Return the scorer of the rows that are summed in `whole` but not in `training`."""
        return cls(whole.multipliers, HeldOutLoss(None, whole.loss, training.loss))

    def totals(self, coefficients: Coefficients, fitted: Floats | None = None) -> Floats:
        """Return half the held-out deviance of each coefficient vector, working in batches.

        `fitted` holds the vectors' mean losses on the training rows, if those are known.
        """
        _, loss, training = self.held_out
        total = np.zeros(coefficients.values.shape[1])
        at_once = max(_MOST_CELLS // len(loss.offset), 1)
        for start in range(0, len(total), at_once):
            vectors = slice(start, start + at_once)
            etas = self.linear(coefficients.take(vectors))
            total[vectors] = loss.total * mean_losses(loss, etas)
            if training:
                own = mean_losses(training, etas) if fitted is None else fitted[vectors]
                total[vectors] -= training.total * own
        return total


def held_out_loss(design: Design, training: Design, coefficients: Coefficients) -> Floats:
    """Return for each coefficient vector half the deviance of the rows that `training` omits."""
    return _Scorer.of_rows(design, training).totals(coefficients)


class Folds(NamedTuple):
    """The inputs that all folds of a cross-validation share."""

    design: Design
    options: PenaltyOptions
    labels: Indices  # each row's fold
    products: list[CrossProducts] | None  # from `products_by_fold`
    random: np.random.Generator  # the source of any later deals

    def dealt_again(self) -> Folds:
        """Return as many new random folds."""
        labels = balanced_folds(self.design, self.n_folds, self.random)
        return self._replace(labels=labels, products=products_by_fold(self.design, labels))

    @property
    def n_folds(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def leave_one_out(self) -> bool:
        """Whether each fold is a single row, or a single cluster of rows."""
        return self.n_folds == self.design.outcome.n_independent


class Curve(NamedTuple):
    """The scores of one cross-validation, with a column for each lam."""

    mean: Floats  # the held-out deviance per unit of weight
    # Each fold's departure from `mean`, scaled so that a column's norm is the standard error of its
    # mean. A fold that has no fit has a row of zeros.
    deviations: Floats

    @property
    def error(self) -> Floats:
        """The standard error of `mean` over the folds."""
        with np.errstate(over="ignore"):
            return np.linalg.norm(self.deviations, axis=0)


class _Progress(NamedTuple):
    """The state of one fold's path at the end of a stage."""

    position: Position
    losses: Floats  # half the held-out deviance at each lam so far
    reached: int  # the number of lams that were solved; any later losses repeat the last fit's
    kept: tuple[PathSolver, _Scorer] | None  # for the next stage, if memory allows


class _Job(NamedTuple):
    """A request to extend one fold's path by one stage."""

    fold: int
    setting: Setting
    lams: Floats
    saturate: bool  # whether a wide model's path ends once the fit is saturated
    memory: float  # the most bytes that the fold may keep for the next stage
    before: _Progress | None  # None at the first stage


def _start_fold(folds: Folds, job: _Job) -> tuple[PathSolver, _Scorer]:
    """Return a fold's path solver and scorer, either as kept or newly built."""
    if job.before and job.before.kept:
        return job.before.kept
    training = folds.design.take(folds.labels != job.fold)
    products = folds.products[job.fold] if folds.products else None
    path_solver = Preparation(training, folds.options, products).path_solver(job.setting)
    if job.before:
        path_solver.resume(job.before.position)
    if folds.products:
        return path_solver, _Scorer.of_products(folds.products[-1], folds.products[job.fold])
    return path_solver, _Scorer.of_rows(folds.design, training)


def _extend_fold(folds: Folds, job: _Job) -> _Progress:
    """Solve and score one fold at the job's lams. If its path ends, its last fit is reused."""
    before = job.before
    if before and before.reached < len(before.losses):
        return before._replace(losses=np.pad(before.losses, (0, len(job.lams)), mode="edge"))
    path_solver, scorer = _start_fold(folds, job)
    solutions = path_solver.solve(job.lams, job.saturate)
    losses = scorer.totals(path_solver.problem.coefficients(solutions), solutions.losses)
    reached = len(losses)
    if path_solver.status != DONE:
        last = Coefficients.of(path_solver.problem.vector(path_solver.theta))
        stand_in = scorer.totals(last)
        losses = np.append(losses, np.repeat(stand_in, len(job.lams) - reached))
    if before:
        losses = np.append(before.losses, losses)
        reached += before.reached
    keep = path_solver.status == DONE and path_solver.solver.memory <= job.memory
    return _Progress(path_solver.position, losses, reached, (path_solver, scorer) if keep else None)


class CrossValidation:
    """The cross-validation of one penalty setting, which can be extended down the path in stages.

    A fold that has no fit is left out, and is reported in `notes`.
    """

    def __init__(self, folds: Folds, setting: Setting) -> None:
        outcome = folds.design.outcome
        self._folds = folds
        self._setting = setting
        self._weights = np.bincount(folds.labels[outcome.rows], outcome.weights[outcome.rows])
        self._progress: dict[int, _Progress | None] = dict.fromkeys(range(len(self._weights)))
        self._failures: list[FitError] = []
        self._n_lams = 0
        self._lockstep = None
        if lockstep_pays(folds.design, folds.options, folds.n_folds):
            self._lockstep = Lockstep(folds.design, folds.labels, folds.options, setting)

    @property
    def resumes_at_once(self) -> bool:
        """Return whether every fold whose path can continue has kept its solver."""
        return all(
            own.kept or fold in (self._lockstep or ())
            for fold, own in self._progress.items()
            if own and own.reached == len(own.losses)
        )

    def extend(self, lams: Floats, saturate: bool, staged: bool) -> None:
        """Score every fold at these further lams.

        `saturate` is passed to `PathSolver.solve`. If `staged`, more lams will follow soon, so the
        folds keep their solvers if memory allows.
        """
        memory = _MEMORY / len(self._progress) if staged else 0.0
        self._extend(lams, saturate, memory, threaded=staged)

    def score_once(self, lams: Floats, saturate: bool) -> None:
        """Score every fold at these lams alone, as one of many short cross-validations."""
        self._extend(lams, saturate, memory=0.0, threaded=True)

    def _extend(self, lams: Floats, saturate: bool, memory: float, threaded: bool) -> None:
        """Score the folds in lockstep if they can be, and run a job for any lams that are left.

        The jobs run either in threads, or on the user's workers with a bar.
        """
        self._n_lams += len(lams)
        if self._lockstep:
            for fold, (position, new) in self._lockstep.extend(lams).items():
                before = self._progress[fold]
                losses = np.append(before.losses if before else [], new)
                self._progress[fold] = _Progress(position, losses, len(losses), None)
        jobs = []
        for fold, before in self._progress.items():
            if left := self._n_lams - (len(before.losses) if before else 0):
                jobs.append(_Job(fold, self._setting, lams[-left:], saturate, memory, before))
        if threaded:
            results = list(run_tasks(_extend_fold, self._folds, jobs, backend="threading"))
        else:
            results = resample(_extend_fold, self._folds, jobs, "cross-validation")
        for job, result in zip(jobs, results):
            if isinstance(result, FitError):
                self._failures.append(result)
                del self._progress[job.fold]
            else:
                self._progress[job.fold] = result
        if len(self._progress) < 2:
            raise FitError(f'Too few folds have a fit; try select="bic". {self._failures[0]}')

    def finish(self) -> None:
        """Release the solvers that the folds have kept."""
        self._lockstep = None
        for fold, progress in self._progress.items():
            self._progress[fold] = progress._replace(kept=None) if progress else None

    def _losses(self) -> Floats:
        """Return half the held-out deviances, as an array of folds by lams."""
        return np.array([progress.losses for progress in self._progress.values() if progress])

    def _curve_of(self, losses: Floats) -> Curve:
        """Return the curve of these losses, which have a row for each fold that has a fit."""
        fitted = list(self._progress)
        weights = self._weights[fitted]
        share = weights / weights.sum()
        deviances = 2 * losses / weights[:, None]
        deviations = np.zeros((len(self._weights), losses.shape[1]))
        with np.errstate(invalid="ignore", over="ignore"):  # a held-out prediction may overflow
            mean = share @ deviances
            deviations[fitted] = np.sqrt(share / (len(share) - 1))[:, None] * (deviances - mean)
        return Curve(mean, deviations)

    def curve(self) -> Curve:
        """Return the scores at the lams so far."""
        return self._curve_of(self._losses())

    def columns(self, mean: Floats, error: Floats) -> dict[str, Floats]:
        """Return these scores as the tuning table's columns `cv`, `cv_se` and, for Cox, `cvl`."""
        columns = {"cv": mean, "cv_se": error}
        if "cvl" in self._folds.design.outcome.family.metrics:
            columns["cvl"] = -mean * self._weights[list(self._progress)].sum() / 2
        return columns

    def excess(self, k: int, best: int) -> float:
        """Return how far lam k scores above lam `best`, in standard errors of the difference.

        The difference is paired by fold.
        """
        losses = self._losses()
        with np.errstate(invalid="ignore"):  # a held-out prediction may overflow at both lams
            difference = self._curve_of(losses[:, [k]] - losses[:, [best]])
        excess = difference.mean[0]
        if not np.isfinite(excess):
            return np.inf
        return float(excess / max(difference.error[0], 1e-12 * abs(excess), 1e-300))

    def notes(self, k: int) -> list[str]:
        """Return notes on the folds that have no fit, or whose paths end before lam k."""
        count = len(self._weights)
        notes = []
        if self._failures:
            notes.append(
                f"{len(self._failures)} of {count} folds have no fit and were left out. "
                f"{self._failures[0]}"
            )
        short = sum(progress.reached <= k for progress in self._progress.values() if progress)
        if short:
            notes.append(
                f"In {short} of {count} folds the path ends above this lam; "
                "their last fits are used in its place."
            )
        return notes
