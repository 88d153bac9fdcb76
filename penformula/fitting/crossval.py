"""Cross-validation along a path. Each fold learns its scaling and adaptive weights again."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Indices, Mask
from ..errors import FitError
from ..formula.design import Coefficients, Design
from ..penalties.options import PenaltyOptions, Setting
from ..solver.driver import DONE
from ..solver.losses.evaluate import mean_losses
from .parallel import resample
from .path import Position
from .preparation import Preparation

_MOST_CELLS = 2_000_000  # of linear predictors that are held at once


def held_out_loss(design: Design, test: Mask, coefficients: Coefficients) -> Floats:
    """For each coefficient vector, half the deviance of the rows in `test`."""
    outcome = design.outcome
    rows, terms = outcome.family.held_out_losses(outcome, test)
    total = np.zeros(coefficients.values.shape[1])
    at_once = max(_MOST_CELLS // len(outcome.y[rows]), 1)
    for start in range(0, len(total), at_once):
        vectors = slice(start, start + at_once)
        etas = design.linear(coefficients.take(vectors), rows)
        for sign, loss in terms:
            total[vectors] += sign * loss.total * mean_losses(loss, etas)
    return total


class Folds(NamedTuple):
    design: Design
    options: PenaltyOptions
    labels: Indices


class _Progress(NamedTuple):
    """How far one fold's path has come."""

    position: Position
    losses: Floats
    reached: int  # how many of `losses` are at their own lam


class _Job(NamedTuple):
    fold: int
    setting: Setting
    lams: Floats
    saturate: bool
    before: _Progress | None


def _walk_fold(folds: Folds, job: _Job) -> _Progress:
    """Go on along the lams. Past the end of the fold's path, its last fit stands in."""
    before = job.before
    if before and before.reached < len(before.losses):
        return before._replace(losses=np.pad(before.losses, (0, len(job.lams)), mode="edge"))
    test = folds.labels == job.fold
    walker = Preparation(folds.design.take(~test), folds.options).walker(job.setting)
    if before:
        walker.resume(before.position)
    solutions = walker.walk(job.lams, job.saturate)
    losses = held_out_loss(folds.design, test, walker.problem.coefficients(solutions))
    reached = len(losses)
    if walker.status != DONE:
        last = Coefficients.of(walker.problem.vector(walker.theta))
        stand_in = held_out_loss(folds.design, test, last)
        losses = np.append(losses, np.repeat(stand_in, len(job.lams) - reached))
    if before:
        losses = np.append(before.losses, losses)
        reached += before.reached
    return _Progress(walker.position, losses, reached)


class CrossValidation:
    """One setting's folds, which can be taken further down the path in stages."""

    def __init__(self, folds: Folds, setting: Setting) -> None:
        outcome = folds.design.outcome
        self._folds = folds
        self._setting = setting
        self._weights = np.bincount(folds.labels[outcome.rows], outcome.weights[outcome.rows])
        self._progress: dict[int, _Progress | None] = dict.fromkeys(range(len(self._weights)))
        self._failures: list[FitError] = []

    def extend(self, lams: Floats, saturate: bool) -> None:
        jobs = [
            _Job(fold, self._setting, lams, saturate, before)
            for fold, before in self._progress.items()
        ]
        for job, result in zip(jobs, resample(_walk_fold, self._folds, jobs, "cross-validation")):
            if isinstance(result, FitError):
                self._failures.append(result)
                del self._progress[job.fold]
            else:
                self._progress[job.fold] = result
        if len(self._progress) < 2:
            raise FitError(f'Too few folds have a fit; try select="bic". {self._failures[0]}')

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

    def clearly_worse(self, k: int, best: int) -> bool:
        """Is lam k's score over two standard errors of the difference above the best's?"""
        losses = self._losses()
        excess, error = self._mean_and_error(losses[:, [k]] - losses[:, [best]])
        return not excess[0] <= 2 * error[0]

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
