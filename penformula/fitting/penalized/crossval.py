"""Cross-validation along a path. Each fold learns its scaling and adaptive weights again."""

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

_MOST_CELLS = 2_000_000  # of linear predictors that are held at once
_MEMORY = 300e6  # bytes, for the solvers that all folds keep between stages


def _total_losses(design: Design, held_out: HeldOutLoss, coefficients: Coefficients) -> Floats:
    total = np.zeros(coefficients.values.shape[1])
    at_once = max(_MOST_CELLS // len(design.outcome.y[held_out.rows]), 1)
    for start in range(0, len(total), at_once):
        vectors = slice(start, start + at_once)
        etas = design.linear(coefficients.take(vectors), held_out.rows)
        for sign, loss in held_out.terms:
            total[vectors] += sign * loss.total * mean_losses(loss, etas)
    return total


def _held_out(design: Design, training: Design) -> HeldOutLoss:
    outcome = design.outcome
    test = outcome.rows & ~training.outcome.rows
    return outcome.family.held_out_losses(outcome, test, outcome.loss, training.outcome.loss)


def held_out_loss(design: Design, training: Design, coefficients: Coefficients) -> Floats:
    """For each coefficient vector, half the deviance of the rows that `training` leaves out."""
    return _total_losses(design, _held_out(design, training), coefficients)


class Folds(NamedTuple):
    design: Design
    options: PenaltyOptions
    labels: Indices


class _Progress(NamedTuple):
    """How far one fold's path has come."""

    position: Position
    losses: Floats
    reached: int  # how many of `losses` are at their own lam
    kept: tuple[PathSolver, HeldOutLoss] | None  # to go on with, if there was memory for them


class _Job(NamedTuple):
    fold: int
    setting: Setting
    lams: Floats
    saturate: bool
    memory: float  # in bytes, that it may keep for the next stage
    before: _Progress | None


def _start_fold(folds: Folds, job: _Job) -> tuple[PathSolver, HeldOutLoss]:
    if job.before and job.before.kept:
        return job.before.kept
    training = folds.design.take(folds.labels != job.fold)
    path_solver = Preparation(training, folds.options).path_solver(job.setting)
    if job.before:
        path_solver.resume(job.before.position)
    return path_solver, _held_out(folds.design, training)


def _extend_fold(folds: Folds, job: _Job) -> _Progress:
    """Go on along the lams. Past the end of the fold's path, its last fit stands in."""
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
    """One setting's folds, which can be taken further down the path in stages."""

    def __init__(self, folds: Folds, setting: Setting) -> None:
        outcome = folds.design.outcome
        self._folds = folds
        self._setting = setting
        self._weights = np.bincount(folds.labels[outcome.rows], outcome.weights[outcome.rows])
        self._progress: dict[int, _Progress | None] = dict.fromkeys(range(len(self._weights)))
        self._failures: list[FitError] = []

    @property
    def resumes_at_once(self) -> bool:
        """Has every fold that can go on kept its solver?"""
        going = (own for own in self._progress.values() if own and own.reached == len(own.losses))
        return all(own.kept for own in going)

    def extend(self, lams: Floats, saturate: bool, staged: bool) -> None:
        """If `staged`, more lams will follow soon, so the folds keep their solvers if they can."""
        memory = staged * _MEMORY / len(self._progress)
        jobs = [
            _Job(fold, self._setting, lams, saturate, memory, before)
            for fold, before in self._progress.items()
        ]
        if staged:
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
        """Let the folds' solvers go."""
        for fold, progress in self._progress.items():
            self._progress[fold] = progress and progress._replace(kept=None)

    def _losses(self) -> Floats:
        """Folds by lams."""
        return np.array([progress.losses for progress in self._progress.values() if progress])

    def _mean_and_error(self, losses: Floats) -> tuple[Floats, Floats]:
        weights = self._weights[list(self._progress)]
        share = weights / weights.sum()
        deviances = 2 * losses / weights[:, None]
        with np.errstate(invalid="ignore", over="ignore"):  # a held-out prediction may overflow
            mean = share @ deviances
            return mean, np.sqrt(share @ (deviances - mean) ** 2 / (len(share) - 1))

    def columns(self) -> dict[str, Floats]:
        """The mean held-out deviance, its standard error, and the cvl where the family has one."""
        losses = self._losses()
        mean, error = self._mean_and_error(losses)
        columns = {"cv": mean, "cv_se": error}
        if "cvl" in self._folds.design.outcome.family.metrics:
            columns["cvl"] = -losses.sum(axis=0)
        return columns

    def excess(self, k: int, best: int) -> float:
        """How far lam k's score is above the best's, in standard errors of their difference."""
        losses = self._losses()
        excess, error = self._mean_and_error(losses[:, [k]] - losses[:, [best]])
        if not np.isfinite(excess[0]):
            return np.inf
        return float(excess[0] / max(error[0], 1e-12 * abs(excess[0]), 1e-300))

    def notes(self, k: int) -> list[str]:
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
                "their last fits stand in."
            )
        return notes
