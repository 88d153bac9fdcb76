"""Cross-validation along a path.

Each fold estimates the scaling and the adaptive weights from its own training rows. The path can be
computed in *stages* of a few lams each, so that the search can stop early.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Indices
from ...design.design import Coefficients, Design
from ...errors import FitError
from ...families.base import HeldOutLoss
from ...penalties.options import PenaltyOptions, Setting
from ...solver.driver import DONE
from ...solver.losses.evaluate import mean_losses
from ..resampling.parallel import resample, run_tasks
from .path import PathSolver, Position
from .preparation import Preparation

_MOST_CELLS = 2_000_000  # the most elements of linear predictors that are held at once
_MEMORY = 300e6  # the most bytes, over all folds, for solvers that are kept between stages


def _total_losses(design: Design, held_out: HeldOutLoss, coefficients: Coefficients) -> Floats:
    """Return half the held-out deviance of each coefficient vector, working in batches."""
    total = np.zeros(coefficients.values.shape[1])
    at_once = max(_MOST_CELLS // len(held_out.terms[0][1].offset), 1)
    for start in range(0, len(total), at_once):
        vectors = slice(start, start + at_once)
        etas = design.linear(coefficients.take(vectors), held_out.rows)
        for sign, loss in held_out.terms:
            total[vectors] += sign * loss.total * mean_losses(loss, etas)
    return total


def _held_out(design: Design, training: Design) -> HeldOutLoss:
    """Return the loss of the rows that are in use in `design` but not in `training`."""
    outcome = design.outcome
    test = outcome.rows & ~training.outcome.rows
    return outcome.family.held_out_losses(outcome, test, outcome.loss, training.outcome.loss)


def held_out_loss(design: Design, training: Design, coefficients: Coefficients) -> Floats:
    """Return for each coefficient vector half the deviance of the rows that `training` omits."""
    return _total_losses(design, _held_out(design, training), coefficients)


class Folds(NamedTuple):
    """The inputs that all folds of a cross-validation share."""

    design: Design
    options: PenaltyOptions
    labels: Indices  # each row's fold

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
    kept: tuple[PathSolver, HeldOutLoss] | None  # for the next stage, if memory allows


class _Job(NamedTuple):
    """A request to extend one fold's path by one stage."""

    fold: int
    setting: Setting
    lams: Floats
    saturate: bool  # whether a wide model's path ends once the fit is saturated
    memory: float  # the most bytes that the fold may keep for the next stage
    before: _Progress | None  # None at the first stage


def _start_fold(folds: Folds, job: _Job) -> tuple[PathSolver, HeldOutLoss]:
    """Return a fold's path solver and held-out loss, either as kept or newly built."""
    if job.before and job.before.kept:
        return job.before.kept
    training = folds.design.take(folds.labels != job.fold)
    path_solver = Preparation(training, folds.options).path_solver(job.setting)
    if job.before:
        path_solver.resume(job.before.position)
    return path_solver, _held_out(folds.design, training)


def _extend_fold(folds: Folds, job: _Job) -> _Progress:
    """Solve and score one fold at the job's lams. If its path ends, its last fit is reused."""
    before = job.before
    if before and before.reached < len(before.losses):
        return before._replace(losses=np.pad(before.losses, (0, len(job.lams)), mode="edge"))
    path_solver, held_out = _start_fold(folds, job)
    solutions = path_solver.solve(job.lams, job.saturate)
    losses = _total_losses(folds.design, held_out, path_solver.problem.coefficients(solutions))
    reached = len(losses)
    if path_solver.status != DONE:
        last = Coefficients.of(path_solver.problem.vector(path_solver.theta))
        stand_in = _total_losses(folds.design, held_out, last)
        losses = np.append(losses, np.repeat(stand_in, len(job.lams) - reached))
    if before:
        losses = np.append(before.losses, losses)
        reached += before.reached
    keep = path_solver.status == DONE and path_solver.solver.memory <= job.memory
    return _Progress(
        path_solver.position, losses, reached, (path_solver, held_out) if keep else None
    )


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

    @property
    def resumes_at_once(self) -> bool:
        """Return whether every fold whose path can continue has kept its solver."""
        going = (own for own in self._progress.values() if own and own.reached == len(own.losses))
        return all(own.kept for own in going)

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
        """Run a job for each fold, either in threads or on the user's workers with a bar."""
        jobs = [
            _Job(fold, self._setting, lams, saturate, memory, before)
            for fold, before in self._progress.items()
        ]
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
