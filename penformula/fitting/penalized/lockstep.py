"""The folds of a tall GLM, solved side by side so that one pass over the rows serves them all.

Each fold's solver reads no rows. It minimizes a quadratic *model* of the fold's loss, in the
multipliers of design/cross_products.py. A pass then finds every fold's true gradient and held-out
loss, by two matrix products. The error in the model's gradient is added to the model as a linear
term, its *tilt*, and the model is minimized again: one step of a proximal Newton method. Along the
path the tilts are extrapolated, so that most lams take a single pass.
"""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...arrays import Floats, Indices, read_only
from ...design.cross_products import CrossProducts, batches_of, origin_of, sums_by_fold
from ...design.design import Coefficients, Design
from ...errors import FitError, numerical_failures
from ...penalties.options import PenaltyOptions, Setting
from ...solver.driver import DONE
from ...solver.losses.evaluate import derivatives_at, losses_and_gradients
from ...solver.solver import Solver
from .path import PathSolver, Position
from .preparation import Preparation

# A Newton step leaves a few per cent of the error in the gradient. If that error is at most this
# multiple of the tolerance, the step is therefore taken without another pass.
_LAST_STEP = 25.0
_MOST_PASSES = 8  # a fold that needs more at one lam goes on alone
_COLUMNS_PER_PASS = 40  # new Hessians cost a pass, and another for each so many columns
_REMEMBERED = 3  # the number of earlier lams from which the next tilt is extrapolated


class _Exact(NamedTuple):
    """What a pass finds for one fold. The gradients are those of total losses."""

    multipliers: Floats
    training_gradient: Floats
    held_out_loss: float
    held_out_gradient: Floats

    def held_out_loss_at(self, multipliers: Floats) -> float:
        """Return the held-out loss at multipliers that are very near to the pass's own."""
        return float(self.held_out_loss + self.held_out_gradient @ (multipliers - self.multipliers))


class _BatchedRows:
    """A copy of a design's rows, in batches that each lie in one fold."""

    def __init__(self, design: Design, labels: Indices) -> None:
        outcome = design.outcome
        self.origin = origin_of(design)
        self._n_folds = int(labels.max()) + 1
        self._n_rows = len(labels)
        self._batches = list(batches_of(design, labels, self.origin))
        self._losses = [outcome.family.loss(outcome.subset(own.rows)) for own in self._batches]

    def sums(self, weights: Floats) -> Floats:
        """Return `sums_by_fold` under these weights."""
        return sums_by_fold(self._batches, weights, self._n_folds, len(self.origin) + 1)

    def hessians(self, multipliers: Floats) -> Floats:
        """Return the Hessian of each fold's total training loss, all at the same multipliers."""
        curvatures = np.zeros(self._n_rows)
        for (_, rows, values), loss in zip(self._batches, self._losses):
            curvatures[rows] = loss.total * derivatives_at(loss, multipliers @ values).diagonal
        return self.sums(curvatures)

    def evaluate(self, folds: list[int], multipliers: Floats) -> list[_Exact]:
        """Make a pass for some folds, which each have a row of `multipliers`."""
        losses = np.zeros((self._n_folds, len(folds)))  # of each fold's rows, at each fit
        gradients = np.zeros((self._n_folds, *multipliers.shape))
        for (fold, _, values), loss in zip(self._batches, self._losses):
            means, residuals = losses_and_gradients(loss, multipliers @ values)
            losses[fold] += loss.total * means
            gradients[fold] += loss.total * (residuals @ values.T)
        return [
            _Exact(
                multipliers=multipliers[fit],
                training_gradient=np.delete(gradients[:, fit], fold, axis=0).sum(axis=0),
                held_out_loss=losses[fold, fit],
                held_out_gradient=gradients[fold, fit],
            )
            for fit, fold in enumerate(folds)
        ]


class _FoldModel:
    """One fold's quadratic model, with its solver. `theta` is the model's latest minimum."""

    def __init__(self, path_solver: PathSolver, products: CrossProducts) -> None:
        self._blocks = path_solver.blocks
        self._tolerance = path_solver.tolerance
        self._scale = path_solver.solver.scale
        self._matrix, self._loss = path_solver.problem.summed(products)
        entries = (self._matrix.value, self._matrix.variable, self._matrix.pointer)
        shape = (len(self._loss.offset), self._blocks.width)
        self._to_multipliers = sparse.csc_array(entries, shape)
        self._to_columns = self._to_multipliers.T
        self._tilt: Floats = np.zeros(len(self._loss.offset))
        self.theta = path_solver.theta
        self.passes: list[_Exact] = []  # the last pass at each of the latest lams

    @property
    def multipliers(self) -> Floats:
        return self._to_multipliers @ self.theta + self._loss.offset

    def renew(self, hessian: Floats) -> None:
        """Give the model a new Hessian, which is that of the total loss."""
        self._loss = self._loss._replace(form=read_only(hessian))
        self._solver = Solver(self._matrix, self._loss, self._blocks, self._scale)
        self._solver.load(self._blocks, self.theta)

    def tilt_for(self, exact: _Exact) -> Floats:
        """Return the tilt that gives the model the gradient that a pass found."""
        return (exact.training_gradient - exact.multipliers @ self._loss.form) / self._loss.total

    def error(self, exact: _Exact, lam: float) -> float:
        """Return the largest error in a block's gradient, as a multiple of the tolerance."""
        errors = self._to_columns @ (self.tilt_for(exact) - self._tilt)
        worst = np.sqrt(np.add.reduceat(errors**2, self._blocks.start[:-1]).max())
        return float(worst / self._scale / self._tolerance.at(np.array(lam)))

    def minimize(self, lam: float, tilt: Floats) -> bool:
        """Minimize the model under a new tilt, and return whether that succeeded."""
        self._tilt = tilt
        self._solver.tilt(tilt)
        lams = np.array([lam])
        status = self._solver.solve(lams, self._tolerance.at(lams) / 4).status
        self.theta = self._solver.theta
        return status == DONE


def _extrapolation(known: list[float], lam: float) -> Floats:
    """Return the weights that take a polynomial from its values at the `known` lams to lam."""
    powers = np.vander(np.append(known, lam) / lam - 1, len(known))
    return np.linalg.solve(powers[:-1].T, powers[-1])


class Lockstep:
    """The paths of one setting in all folds. `labels` gives each row's fold.

    A fold drops out if it has no fit, needs a prior, or is slow to converge, as it can be when a
    level is rare. It then has to continue by a PathSolver of its own.
    """

    def __init__(
        self, design: Design, labels: Indices, options: PenaltyOptions, setting: Setting
    ) -> None:
        self._rows = _BatchedRows(design, labels)
        self._models: dict[int, _FoldModel] = {}
        self._lams: list[float] = []
        self._waste = np.inf  # the passes that newer Hessians might have saved
        for fold, sums in enumerate(self._rows.sums(design.outcome.weights)[:-1]):
            products = CrossProducts(self._rows.origin, sums)
            training = design.take(labels != fold)
            with suppress(FitError), numerical_failures():
                path_solver = Preparation(training, options, products).path_solver(setting)
                if not path_solver.priors:
                    self._models[fold] = _FoldModel(path_solver, products)

    def __contains__(self, fold: int) -> bool:
        return fold in self._models

    def _renew(self) -> None:
        """Give every model its Hessian at the folds' mean multipliers."""
        multipliers = np.mean([model.multipliers for model in self._models.values()], axis=0)
        hessians = self._rows.hessians(multipliers)
        for fold, model in self._models.items():
            model.renew(hessians[fold])
        self._waste = 0

    def _pass(self, folds: list[int]) -> dict[int, _Exact]:
        """Make a pass for these folds, and return the results of those that do not overflow."""
        multipliers = np.array([self._models[fold].multipliers for fold in folds])
        found = zip(folds, self._rows.evaluate(folds, multipliers))
        return {fold: own for fold, own in found if np.isfinite(np.hstack(own)).all()}

    def _first_tilts(self, lam: float) -> dict[int, Floats]:
        """Return each model's expected tilt at the next lam."""
        models = self._models
        if not self._lams:
            return {k: models[k].tilt_for(own) for k, own in self._pass(list(models)).items()}
        weights = _extrapolation(self._lams[-_REMEMBERED:], lam)
        return {
            fold: weights @ np.array([model.tilt_for(own) for own in model.passes])
            for fold, model in models.items()
        }

    def _solve(self, lam: float) -> dict[int, float]:
        """Return the held-out loss at lam of each fold that gets there, and drop the others."""
        if self._waste > 1 + len(self._rows.origin) / _COLUMNS_PER_PASS:
            self._renew()
        models = self._models
        waiting = [k for k, tilt in self._first_tilts(lam).items() if models[k].minimize(lam, tilt)]
        losses = {}
        for _ in range(_MOST_PASSES):
            found = self._pass(waiting) if waiting else {}
            waiting = []
            for fold, exact in found.items():
                model = models[fold]
                error = model.error(exact, lam)
                if error > 1 and not model.minimize(lam, model.tilt_for(exact)):
                    continue
                if error > _LAST_STEP:
                    waiting.append(fold)
                else:
                    losses[fold] = exact.held_out_loss_at(model.multipliers)
                    model.passes = [*model.passes, exact][-_REMEMBERED:]
            self._waste += bool(waiting)
        self._models = {fold: models[fold] for fold in models if fold in losses}
        self._lams.append(lam)
        return losses

    def extend(self, lams: Floats) -> dict[int, tuple[Position, list[float]]]:
        """Return, for each fold that solves any of these lams, its last position and its losses.

        The losses are half the held-out deviances at the first so many lams. No fold solves at 0.
        """
        reached: dict[int, tuple[Position, list[float]]] = {}
        for lam in lams[lams > 0].tolist():
            if not self._models:
                break
            with np.errstate(over="ignore", invalid="ignore"):  # a fold that overflows drops out
                solved = self._solve(lam)
            for fold, loss in solved.items():
                losses = reached[fold][1] if fold in reached else []
                position = Position(lam, Coefficients.of(self._models[fold].theta), ())
                reached[fold] = (position, [*losses, loss])
        return reached
