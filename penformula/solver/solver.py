"""The solver's Python interface: `Solver` allocates the state and calls the compiled driver."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Frozen, Indices, Mask, read_only
from ..limits import MAX_ACTIVE
from . import costs, hessian, working
from .blocks.data import FREE, FUSED, HELD, LASSO, Blocks, new_scratch
from .blocks.fusion import fusion_entry
from .blocks.joint_fusion import joint_entry
from .cholesky import DPOTRF
from .compiling import announcing, new_record
from .divergence import UNCHECKED, new_divergence
from .driver import DONE, FULL, PAUSED, descend
from .history import new_history
from .iterate import new_iterate
from .losses.data import Loss, new_derivatives
from .losses.evaluate import mean_losses
from .matrix import Matrix
from .mixed import extend_mixed_hessian
from .newton import add_penalty, new_equations, number_unknowns
from .quadratic import new_quadratic
from .screening import new_screening
from .sparse_hessian import extend_sparse_hessian
from .state import CONTROL, PROGRESS, Objective, PathRequest, State

# The first capacity is one dense column for each row, up to _FIRST_CELLS numbers in all, but at
# least _LEAST_CAPACITY columns. Memory that is reserved costs nothing until it is written to.
_LEAST_CAPACITY = 160
_FIRST_CELLS = 4_000_000
_ARRAYS_BY_ROW = 16  # roughly how many arrays in a State have an element for each row
_ARRAYS_BY_COLUMN = 40  # roughly how many have one for each column, with Blocks and coordinates


@dataclass(frozen=True, eq=False)
class Solutions(Frozen):
    """The solutions at consecutive lams. Some lams may be missing unless `status` is DONE."""

    columns: Indices  # the columns that are non-zero in at least one solution
    thetas: Floats  # the coefficients of `columns`, with shape (columns, lams)
    losses: Floats  # the mean loss of each solution
    status: int  # why the driver stopped: one of the codes in driver.py

    @classmethod
    def joined(cls, parts: list[Solutions]) -> Solutions:
        """Join consecutive parts of a path. The result has the status of the last part."""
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
        """Return solution k as a full vector of `width` coefficients."""
        out = np.zeros(width)
        out[self.columns] = self.thetas[:, k]
        return out

    def take(self, lams: Mask | Indices | slice) -> Solutions:
        """Return the solutions at the lams that a mask, indices or a slice picks."""
        return Solutions(self.columns, self.thetas[:, lams], self.losses[lams], self.status)


class Solver:
    """A minimizer of one loss on one matrix, which keeps its working set between solves.

    Call `load` to set the penalty and the starting point, and then `solve`. Every penalty that is
    loaded must divide the columns into the same blocks. `scale` is the size of the gradient at the
    null model, and tolerances are relative to `scale`.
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
            iterate=new_iterate(blocks.width, len(loss.offset)),
            derivatives=new_derivatives(loss),
            screening=new_screening(matrix, loss, blocks),
            hessian=hessian.new_hessian(
                loss, len(matrix.codes), blocks.width if matrix.density == 1 else 0
            ),
            model=new_quadratic(0),
            equations=new_equations(0),
            scratch=new_scratch(blocks),
            history=new_history(blocks.width),
            divergence=new_divergence(blocks.width),
        )
        self._reserve(
            matrix.coded + blocks.depth * max(_LEAST_CAPACITY, min(rows, _FIRST_CELLS // rows))
        )

    def _reserve(self, capacity: int) -> None:
        """Enlarge the state to hold `capacity` working columns, or as many as are allowed."""
        capacity = min(capacity, self._blocks.width, MAX_ACTIVE)
        self._state = self._state._replace(
            working=working.enlarged(self._state.working, capacity, self._matrix.coded),
            hessian=hessian.enlarged(self._state.hessian, capacity),
            model=new_quadratic(capacity),
            equations=new_equations(capacity),
        )

    @property
    def scale(self) -> float:
        """Return the size of the null model's gradient, to which tolerances are relative."""
        return float(self._state.control.scale)

    @property
    def theta(self) -> Floats:
        """Return a copy of the current coefficients, whether or not they are a solution."""
        return self._state.iterate.theta.copy()

    @property
    def loss(self) -> float:
        """Return the mean loss at the current coefficients."""
        return float(self._state.iterate.status.loss)

    @property
    def memory(self) -> int:
        """Estimate how many bytes of memory the solver has written to."""
        working = self._state.working
        width = working.size.width
        by_row = _ARRAYS_BY_ROW * len(self._loss.offset) + self._state.hessian.panel.size
        cells = width // self._blocks.depth * working.z.shape[1] + 2 * width * len(working.column)
        return 8 * (cells + by_row + _ARRAYS_BY_COLUMN * self._blocks.width)

    @property
    def drift(self) -> Floats:
        """Return the last step of the diverging coefficients, after a solve ends as SEPARATED."""
        return self._state.divergence.drift.copy()

    @property
    def has_hessian(self) -> bool:
        """Return whether the Hessian has been formed for the whole working set."""
        return bool(self._state.hessian.status.filled == self._state.working.size.width)

    def load(self, blocks: Blocks, theta: Floats, admit: Mask | bool = False) -> None:
        """Set the penalty to `blocks` and the starting point to `theta`.

        The next solve first admits to the working set the collapsed factors, the free blocks that
        can move, and the blocks with a column that is non-zero or marked in `admit`. The Hessian is
        kept unless the penalty's quadratic term has changed.
        """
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

    def tilt(self, slopes: Floats) -> None:
        """Set the linear term of a loss that is a quadratic form, and start again from theta."""
        self._loss = self._loss._replace(y=read_only(slopes))
        self._state.iterate.status.unevaluated = True
        self._state.history.lams.previous = 0.0  # the earlier solutions are of another loss

    def solve(
        self, lams: Floats, tolerances: Floats, floor: float = -np.inf, strict: bool = False
    ) -> Solutions:
        """Solve at each of the descending `lams`, starting each from the solution before.

        `tolerances` bounds each lam's violation, relative to `scale`. The path ends early if the
        mean loss falls below `floor`, or if a lam cannot be solved. `strict` is for final fits: see
        `state.PROGRESS`.
        """
        progress = new_record(PROGRESS)
        progress.floor = floor
        progress.strict = strict
        progress.budget = self.budget
        request = PathRequest(
            progress=progress,
            lams=np.array(lams),
            tolerances=tolerances * self.scale,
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
        columns = np.flatnonzero(request.used)
        solved = progress.solved
        return Solutions(columns, request.thetas[columns, :solved], request.losses[:solved], status)

    def largest_gradient(self) -> float:
        """Return the largest |gradient| / rms of any column, relative to `scale`.

        Call this after a solve at lam = INFINITE, which computes the gradient of every column.
        """
        gradient = self._state.iterate.gradient / self._blocks.rms
        return float(np.abs(gradient).max(initial=0) / self.scale)

    def highest_entry(self) -> float:
        """Return the smallest lam at which all penalized blocks stay zero or wholly fused.

        Call this after a solve at lam = INFINITE.
        """
        blocks = self._blocks
        highest = float(self._state.screening.entry[blocks.selectable].max(initial=0.0))
        for g in np.flatnonzero(
            (blocks.kind == FUSED) & (np.diff(blocks.start) > blocks.depth)
        ).tolist():
            w = blocks.pairs[blocks.levels(g)]
            gradient = self._state.iterate.gradient[blocks.columns(g)]
            if blocks.depth > 1:
                highest = max(highest, joint_entry(w, gradient.reshape(-1, blocks.depth)))
            else:
                highest = fusion_entry(w, gradient, highest, self._state.scratch)
        return highest

    def _extend_hessian(self) -> None:
        """Compute the next rows of the Hessian, with the kernel that suits the matrix."""
        matrix = self._matrix
        rest = (self._loss, self._blocks.packed, self._state.working, self._state.hessian)
        if len(matrix.mixing):
            extend_mixed_hessian(matrix, *rest)
        elif matrix.density < 1 and self._state.hessian.status.filled >= matrix.coded:
            extend_sparse_hessian(matrix, *rest)
        else:
            hessian.extend_hessian(matrix.codes, matrix.coded, *rest)

    def hessian(self) -> tuple[Indices, Floats]:
        """Return the working columns, and their Hessian at the current coefficients.

        The Hessian is that of the mean loss plus the penalty's quadratic term, without the ridge.
        Both arrays are views, which the next solve overwrites.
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
        """Return each working column's unknown, and the block penalties' Hessian in the unknowns.

        An unknown is a parameter that is free to move (see `newton.py`), and a column without one
        gets HELD. The Hessian leaves out the concave part of MCP and SCAD, and is a view that the
        next solve overwrites.
        """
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
