"""The solver as Python sees it: it owns the state, and calls the driver until it is done."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Frozen, Indices, Mask
from ..limits import MAX_ACTIVE
from . import costs, hessian, working
from .blocks.data import FREE, FUSED, HELD, LASSO, Blocks, new_scratch
from .blocks.fusion import fusion_entry
from .cholesky import DPOTRF
from .compiling import announcing, new_record
from .divergence import UNCHECKED, new_divergence
from .driver import DONE, FULL, PAUSED, SPARSE_ROWS, descend
from .history import new_history
from .iterate import new_iterate
from .losses.data import Loss, new_derivatives
from .losses.evaluate import mean_losses
from .matrix import Matrix
from .newton import add_penalty, new_equations, number_unknowns
from .quadratic import new_quadratic
from .screening import new_screening
from .sparse_hessian import extend_sparse_hessian
from .state import CONTROL, PROGRESS, Objective, PathRequest, State

# Room for dense working columns at the start. It costs nothing until it is used.
_LEAST_ROOM = 160
_FIRST_CELLS = 4_000_000
_ARRAYS_BY_ROW = 16  # in a State, roughly
_ARRAYS_BY_COLUMN = 40  # and in the Blocks and coordinates that go with it


@dataclass(frozen=True, eq=False)
class Solutions(Frozen):
    """Those at consecutive lams; fewer than were asked for unless `status` is DONE."""

    columns: Indices  # those that are ever non-zero
    thetas: Floats  # those columns by lams
    losses: Floats  # mean losses
    status: int

    @classmethod
    def joined(cls, parts: list[Solutions]) -> Solutions:
        if len(parts) == 1:
            return parts[0]
        columns = np.unique(np.concatenate([part.columns for part in parts]))
        losses = np.concatenate([part.losses for part in parts])
        thetas = np.zeros((len(columns), len(losses)))
        at = 0
        for part in parts:
            thetas[np.searchsorted(columns, part.columns), at : at + len(part)] = part.thetas
            at += len(part)
        return cls(columns, thetas, losses, parts[-1].status)

    def __len__(self) -> int:
        return len(self.losses)

    def theta(self, k: int, width: int) -> Floats:
        out = np.zeros(width)
        out[self.columns] = self.thetas[:, k]
        return out

    def take(self, lams: Mask | list[int] | slice) -> Solutions:
        """The solutions at some of the lams."""
        return Solutions(self.columns, self.thetas[:, lams], self.losses[lams], self.status)


class Solver:
    """Minimizes one loss on one matrix, for any blocks that share one partition of the columns.

    `scale` is the size of the gradient at the null model: tolerances are relative to it.
    """

    budget = costs.BUDGET

    def __init__(self, matrix: Matrix, loss: Loss, blocks: Blocks, scale: float) -> None:
        self._matrix = matrix
        self._loss = loss
        self._blocks = blocks
        rows = len(loss.y)
        control = new_record(CONTROL)
        control.scale = scale
        self._state = State(
            control=control,
            working=working.new_working_set(blocks.width, matrix),
            iterate=new_iterate(blocks.width, rows),
            derivatives=new_derivatives(loss),
            screening=new_screening(matrix, loss, blocks),
            hessian=hessian.new_hessian(loss, blocks.width if matrix.density == 1 else 0),
            model=new_quadratic(0),
            equations=new_equations(0),
            scratch=new_scratch(blocks),
            history=new_history(blocks.width),
            divergence=new_divergence(blocks.width),
        )
        self._reserve(matrix.coded + max(_LEAST_ROOM, min(rows, _FIRST_CELLS // rows)))

    def _reserve(self, capacity: int) -> None:
        capacity = min(capacity, self._blocks.width, MAX_ACTIVE)
        self._state = self._state._replace(
            working=working.enlarged(self._state.working, capacity, self._matrix.coded),
            hessian=hessian.enlarged(self._state.hessian, capacity),
            model=new_quadratic(capacity),
            equations=new_equations(capacity),
        )

    @property
    def theta(self) -> Floats:
        """Where the solver stands, whether or not that is a solution."""
        return self._state.iterate.theta.copy()

    @property
    def loss(self) -> float:
        """The mean loss there."""
        return float(self._state.iterate.status.loss)

    @property
    def memory(self) -> int:
        """About how many bytes it has written to."""
        working = self._state.working
        width = working.size.width
        by_row = (_ARRAYS_BY_ROW + len(self._state.hessian.panel)) * len(self._loss.y)
        cells = width * working.z.shape[1] + 2 * width * len(working.column)
        return 8 * (cells + by_row + _ARRAYS_BY_COLUMN * self._blocks.width)

    @property
    def drift(self) -> Floats:
        """After SEPARATED: the last step on the way to infinity."""
        return self._state.divergence.drift.copy()

    @property
    def has_hessian(self) -> bool:
        """Has it formed the Hessian of its whole working set?"""
        return bool(self._state.hessian.status.filled == self._state.working.size.width)

    def load(self, blocks: Blocks, theta: Floats, admit: Mask | bool = False) -> None:
        """Start from theta, with the columns `admit` in the working set. The Hessian is kept."""
        state = self._state
        if not np.array_equal(blocks.packed.entries, self._blocks.packed.entries):
            state.hessian.status.invalid = True
        self._blocks = blocks
        state.iterate.theta[:] = theta
        state.iterate.status.unevaluated = True
        needed = (blocks.kind == FREE) & blocks.any_column(blocks.leader != HELD)
        needed |= blocks.any_column((theta != 0) | admit)
        needed |= blocks.start[:-1] < self._matrix.coded
        state.screening.entry[:] = np.where(needed, np.inf, 0.0)
        state.screening.status.horizon = 0.0
        state.divergence.status.checked = UNCHECKED
        state.history.lams.previous = 0.0
        state.history.lams.earlier = 0.0
        state.control.damping = 0.0
        state.control.columnwise = (
            blocks.shape == LASSO
            and blocks.quadratic is None
            and self._matrix.coded == 0
            and self._matrix.density == 1
            and self._loss.diagonal
            and (blocks.kind != FREE).any()
        )

    def solve(
        self, lams: Floats, tolerances: Floats, floor: float = -np.inf, strict: bool = False
    ) -> Solutions:
        """Go on to each of the descending lams, until the loss is below `floor`."""
        progress = new_record(PROGRESS)
        progress.floor = floor
        progress.strict = strict
        progress.budget = self.budget
        request = PathRequest(
            progress=progress,
            lams=np.array(lams),
            tolerances=tolerances * self._state.control.scale,
            thetas=np.zeros((self._blocks.width, len(lams))),
            used=np.zeros(self._blocks.width, bool),
            losses=np.empty(len(lams)),
        )
        self._state.control.steps = 0
        self._state.divergence.status.drifts = 0
        self._state.screening.status.waiting = True
        objective = Objective(self._matrix, self._loss, self._blocks.packed)
        status = PAUSED if len(lams) else DONE
        while status == PAUSED:
            with announcing(descend):
                status = descend(objective, self._state, request, DPOTRF)
            wanted = self._state.working.size.wanted
            if status == FULL and wanted <= MAX_ACTIVE:
                self._reserve(max(wanted, 2 * len(self._state.model.b)))
                status = PAUSED
            elif status == SPARSE_ROWS:
                self._extend_hessian()
                status = PAUSED
        columns = np.flatnonzero(request.used)
        solved = progress.solved
        return Solutions(columns, request.thetas[columns, :solved], request.losses[:solved], status)

    def largest_gradient(self) -> float:
        """After a solve at INFINITE: the largest of any column, over `scale`."""
        gradient = self._state.iterate.gradient / self._blocks.rms
        return float(np.abs(gradient).max(initial=0) / self._state.control.scale)

    def highest_entry(self) -> float:
        """After a solve at INFINITE: the smallest lam at which that solution still holds."""
        blocks = self._blocks
        highest = float(self._state.screening.entry[blocks.selectable].max(initial=0.0))
        for g in np.flatnonzero((blocks.kind == FUSED) & (np.diff(blocks.start) > 1)).tolist():
            own = blocks.columns(g)
            gradient = self._state.iterate.gradient[own]
            highest = fusion_entry(blocks.pairs[own], gradient, highest, self._state.scratch)
        return highest

    def _extend_hessian(self) -> None:
        matrix = self._matrix
        rest = (self._loss, self._blocks.packed, self._state.working, self._state.hessian)
        if matrix.density < 1 and self._state.hessian.status.filled >= matrix.coded:
            extend_sparse_hessian(matrix, *rest)
        else:
            hessian.extend_hessian(matrix.codes, matrix.coded, *rest)

    def hessian(self) -> tuple[Indices, Floats]:
        """The working columns, and on them the Hessian at theta of the loss and the quadratic term.

        Both are views, which the next solve overwrites.
        """
        state = self._state
        status = state.hessian.status
        if status.invalid or not (status.fresh or self._loss.quadratic):
            mean_losses(self._loss, state.iterate.eta[None], state.hessian.anchor)
            hessian.restart(status)
        width = state.working.size.width
        while status.filled < width:
            self._extend_hessian()
        square = state.hessian.matrix[:width, :width]
        np.fill_diagonal(square, state.hessian.diagonal[:width])
        return state.working.column[:width], square

    def penalty_curvature(self, lam: float) -> tuple[Indices, Floats]:
        """Each working column's free parameter or HELD, and the blocks' convex Hessian on those."""
        state = self._state
        penalty = self._blocks.packed
        members = state.working.members[: state.working.size.blocks]
        b = state.iterate.theta[state.working.column[: state.working.size.width]]
        slot = np.empty(len(b), np.int64)
        count = number_unknowns(penalty, members, b, slot)
        system = state.equations.system[: count * count]
        system[:] = 0.0
        gradient = np.zeros(count)
        add_penalty(penalty, members, lam, 0.0, b, slot, system, gradient, state.scratch.reals)
        return slot, system.reshape(count, count)
