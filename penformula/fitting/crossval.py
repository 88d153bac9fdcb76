"""Cross-validation along a path. Each fold learns its scaling and adaptive weights again."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import FitError
from ..formula.design import Coefficients, Design
from ..penalties.penalty import Penalty, Setting
from ..solver.driver import DONE
from ..solver.losses.evaluate import mean_losses
from .parallel import resample
from .path import Prior
from .preparation import Start


def held_out_loss(design: Design, training: Design, coefficients: Coefficients) -> Array:
    """For each coefficient vector, half the deviance of the rows that `training` leaves out.

    For Cox that is Verweij and van Houwelingen's l_training - l_all.
    """
    outcome, (places, values) = design.outcome, coefficients
    rows: Array | slice = slice(None)
    signed = [(1, outcome.loss), (-1, training.outcome.loss)]
    if not outcome.risk:
        rows = np.flatnonzero(outcome.rows & ~training.outcome.rows)
        signed = [(1, outcome.subset(rows).loss)]
    losses, step = np.zeros(values.shape[1]), max(2_000_000 // len(signed[0][1].y), 1)
    for at in range(0, len(losses), step):
        etas = design.linear(Coefficients(places, values[:, at : at + step]), rows)
        for sign, loss in signed:
            losses[at : at + step] += sign * loss.total * mean_losses(loss, etas)
    return losses


class Folds(NamedTuple):
    design: Design
    penalty: Penalty
    labels: Array


class Progress(NamedTuple):
    """How far one fold's path has come."""

    lam: float
    theta: Coefficients
    priors: list[Prior]
    losses: Array
    reached: int  # how many of `losses` are at their own lam


def _walk_fold(folds: Folds, job: tuple[int, Setting, Array, bool, Progress | None]) -> Progress:
    """Go on along `lams`. Past the end of the fold's path, its last fit stands in."""
    fold, setting, lams, saturate, before = job
    if before and before.reached < len(before.losses):
        return before._replace(
            losses=np.append(before.losses, np.full(len(lams), before.losses[-1]))
        )
    training = folds.design.take(folds.labels != fold)
    route = Start(training, folds.penalty).route(setting)
    if before:
        route.priors = before.priors
        route.resume(before.lam, before.theta.dense(len(route.theta))[:, 0])
    stretch = route.walk(lams, saturate)
    losses = held_out_loss(folds.design, training, route.problem.coefficients(stretch))
    reached = len(losses)
    if route.status != DONE:
        last = route.problem.coordinates.coefficients(
            *Coefficients.of(route.theta), route.problem.shift
        )
        losses = np.append(
            losses, np.repeat(held_out_loss(folds.design, training, last), len(lams) - reached)
        )
    if before:
        losses, reached = np.append(before.losses, losses), before.reached + reached
    return Progress(route.lam, Coefficients.of(route.theta), route.priors, losses, reached)


class CrossValidation:
    """One setting's folds, which can be taken further down the path in stages."""

    def __init__(self, folds: Folds, setting: Setting) -> None:
        self.folds, self.setting, outcome = folds, setting, folds.design.outcome
        self.weights = np.bincount(folds.labels[outcome.rows], outcome.weights[outcome.rows])
        self.progress: dict[int, Progress | None] = dict.fromkeys(range(len(self.weights)))
        self.failures: list[FitError] = []

    def extend(self, lams: Array, saturate: bool) -> None:
        jobs = [(fold, self.setting, lams, saturate, done) for fold, done in self.progress.items()]
        for job, result in zip(jobs, resample(_walk_fold, self.folds, jobs, "cross-validation")):
            if isinstance(result, FitError):
                self.failures.append(result)
                del self.progress[job[0]]
            else:
                self.progress[job[0]] = result
        if len(self.progress) < 2:
            raise FitError(f'Too few folds have a fit; try select="bic". {self.failures[0]}')

    def _losses(self) -> Array:
        return np.array([done.losses for done in self.progress.values() if done])

    def _mean_and_error(self, losses: Array) -> tuple[Array, Array]:
        weights = self.weights[list(self.progress)]
        share, means = weights / weights.sum(), 2 * losses / weights[:, None]
        with np.errstate(invalid="ignore", over="ignore"):  # a held-out prediction may overflow
            mean = share @ means
            return mean, np.sqrt(share @ (means - mean) ** 2 / (len(share) - 1))

    def columns(self) -> dict[str, Array]:
        """The mean held-out deviance, its standard error, and for Cox the cvl."""
        cv, error = self._mean_and_error(self._losses())
        cvl = {"cvl": -self._losses().sum(axis=0)} if self.folds.design.outcome.risk else {}
        return {"cv": cv, "cv_se": error} | cvl

    def clearly_worse(self, k: int, best: int) -> bool:
        """Is lam k's score over two standard errors of the difference above the best's?"""
        losses = self._losses()
        excess, error = self._mean_and_error(losses[:, [k]] - losses[:, [best]])
        return not excess[0] <= 2 * error[0]

    def notes(self, k: int) -> list[str]:
        notes, count = [], len(self.weights)
        if self.failures:
            notes.append(
                f"{len(self.failures)} of {count} folds have no fit and "
                f"were left out. {self.failures[0]}"
            )
        if short := sum(done.reached <= k for done in self.progress.values() if done):
            notes.append(
                f"In {short} of {count} folds the path ends above this "
                "lam; their last fits stand in."
            )
        return notes
