"""The solver as Python sees it: it owns the arrays, and calls the driver until it is done."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..limits import MAX_ACTIVE
from .arrays import (
    COX,
    FREE,
    FUSED,
    GAUSSIAN,
    LASSO,
    STATE,
    Array,
    Blocks,
    Loss,
    Matrix,
    Model,
    Scratch,
    Work,
)
from .driver import DONE, FULL, PAUSED, descend
from .fusion import fuse
from .loss import evaluate, new_point
from .matrix import extend_hessian
from .newton import add_penalty, assign_slots


@dataclass(frozen=True)
class Stretch:
    """Solutions at consecutive lams; fewer than were asked for unless `status` is DONE."""

    columns: Array  # those that are ever non-zero
    thetas: Array  # those columns by lams
    values: Array  # mean losses
    status: int

    def theta(self, k: int, width: int) -> Array:
        out = np.zeros(width)
        out[self.columns] = self.thetas[:, k]
        return out

    def take(self, lams: Array | list[int] | slice) -> "Stretch":
        """The solutions at some of the lams."""
        return Stretch(self.columns, self.thetas[:, lams], self.values[lams], self.status)


class Solver:
    """Minimizes one loss on one matrix, for any blocks that share one partition of the columns.

    `scale` is the size of the gradient at the null model: tolerances are relative to it.
    """

    def __init__(self, matrix: Matrix, loss: Loss, blocks: Blocks, scale: float) -> None:
        self.matrix, self.loss, self.blocks = matrix, loss, blocks
        self.point, self.anchor = new_point(loss), new_point(loss)
        n, width, levels = len(loss.y), int(blocks.start[-1]), blocks.pairs.shape[1]
        self.scratch = Scratch(
            np.empty((4, np.diff(blocks.start).max(initial=1))),
            np.empty((8, levels + 1), np.int64),
            np.empty((levels, levels)),
            np.empty((levels, levels), np.int32),
        )
        self.work = Work(
            state=np.zeros(1, STATE),
            theta=np.zeros(width),
            gradient=np.zeros(width),
            entry=np.zeros(len(blocks.kind)),
            position=np.full(width, -1),
            z=np.empty((0, n)),
            panel=np.empty((max(min(2_000_000 // n, 48, width), 2), n)),
            eta=np.empty(n),
            trial=np.empty(n),
            products=np.empty(len(matrix.x)),
            variables=np.empty(len(matrix.x), np.uint32),
            listed=np.empty(len(blocks.kind), np.int64),
            precision=np.divide(loss.total, loss.w, out=np.zeros(n), where=loss.w > 0),
            residuals=np.zeros((2, n)),
            gradients=np.zeros((2, width)),
            history=np.zeros((width, 2, 3)),
            drift=np.zeros(width),
        )
        self.state: Any = self.work.state[0]
        self.state["scale"], self.state["renew"] = scale, True
        self.model = _new_model(0)
        self._reserve(matrix.coded + max(160, min(n, 4_000_000 // n)))  # unused room costs nothing

    def _reserve(self, room: int) -> None:
        room = min(room, len(self.work.theta), MAX_ACTIVE)
        old, width, filled = self.model, self.state["width"], self.state["filled"]
        self.model = _new_model(room)
        for name in ("members", "column", "diagonal"):
            getattr(self.model, name)[:width] = getattr(old, name)[:width]
        self.model.hessian[:filled, :filled] = old.hessian[:filled, :filled]
        z = np.empty((max(room - self.matrix.coded, 0), len(self.loss.y)))
        dense = max(width - self.matrix.coded, 0)
        z[:dense] = self.work.z[:dense]
        self.work = self.work._replace(z=z)

    def load(self, blocks: Blocks, theta: Array, admit: Array | bool = False) -> None:
        """Start from theta, with the columns `admit` in the working set. The Hessian is kept."""
        s, starts = self.state, blocks.start[:-1]
        s["renew"] |= not np.array_equal(blocks.net_value, self.blocks.net_value)
        self.blocks, self.work.theta[:] = blocks, theta
        moves = (blocks.kind == FREE) & np.logical_or.reduceat(blocks.link >= 0, starts)
        needed = moves | np.logical_or.reduceat((theta != 0) | admit, starts)
        needed |= starts < self.matrix.coded
        self.work.entry[:] = np.where(needed, np.inf, 0.0)
        s["loaded"], s["checked"] = True, -1
        s["damping"] = s["previous"] = s["earlier"] = s["horizon"] = 0.0
        plain = blocks.shape == LASSO and not (self.matrix.coded or len(blocks.net_value))
        s["direct"] = plain and self.loss.family != COX and (blocks.kind != FREE).any()

    def solve(self, lams: Array, tols: Array, floor: float = 0.0, strict: bool = False) -> Stretch:
        """Go on to each of the descending lams, until the loss is below `floor`."""
        s, width = self.state, len(self.work.theta)
        thetas, used = np.zeros((width, len(lams))), np.zeros(width, bool)
        values = np.empty(len(lams))
        s["k"] = s["steps"] = s["drifts"] = 0
        s["screen"], s["strict"], s["floor"] = True, strict, floor or -np.inf
        status = PAUSED if len(lams) else DONE
        while status == PAUSED:
            status = descend(
                self.matrix, self.loss, self.blocks, self.work, self.model, self.scratch,
                self.point, self.anchor, lams, tols * s["scale"], thetas, used, values,
            )  # fmt: skip
            if status == FULL and s["wanted"] <= MAX_ACTIVE:
                self._reserve(max(s["wanted"], 2 * len(self.model.b)))
                status = PAUSED
        columns = np.flatnonzero(used)
        return Stretch(columns, thetas[columns, : s["k"]], values[: s["k"]], status)

    def largest_gradient(self) -> float:
        """After a solve at INFINITE: the strongest pull on any column, over `scale`."""
        return float(
            np.abs(self.work.gradient / self.blocks.size).max(initial=0) / self.state["scale"]
        )

    def highest_entry(self) -> float:
        """After a solve at INFINITE: the smallest lam at which that solution still holds."""
        blocks, entry = self.blocks, self.work.entry
        highest = entry[(blocks.kind != FREE) & (blocks.kind != FUSED)].max(initial=0.0)
        for g in np.flatnonzero((blocks.kind == FUSED) & (np.diff(blocks.start) > 1)):
            own = slice(blocks.start[g], blocks.start[g + 1])
            q = self.work.gradient[own] - self.work.gradient[own].mean()
            w, h, step = blocks.pairs[own], np.ones(len(q)), np.empty(len(q))
            square = w[:, : len(q)]
            lam = max(highest, (np.abs(q) / square.sum(axis=1)).max())
            while lam > 0:  # Dinkelbach's iteration for the largest -q.b / penalty(b)
                fuse(w, lam, np.zeros(len(q)), q, h, step, self.scratch)
                penalty = (square * np.abs(step[:, None] - step)).sum() / 2
                better = -q @ (step - step.mean()) / penalty if penalty else 0.0
                if better <= lam * (1 + 1e-12):
                    break
                lam = better
            highest = lam
        return float(highest)

    def hessian(self) -> tuple[Array, Array]:
        """The working columns, and on them the Hessian at theta of the loss and the network."""
        s, model = self.state, self.model
        if s["renew"] or not (s["fresh"] or self.loss.family == GAUSSIAN):
            evaluate(self.loss, self.work.eta, self.anchor)
            s["filled"], s["fresh"], s["renew"], s["waste"] = 0, True, False, 0.0
        width = s["width"]
        while s["filled"] < width:
            extend_hessian(self.matrix, self.loss, self.anchor, self.blocks, self.work, model)
        hessian = model.hessian[:width, :width]
        np.fill_diagonal(hessian, model.diagonal[:width])
        return model.column[:width], hessian

    def penalty_curvature(self, lam: float) -> tuple[Array, Array]:
        """Each working column's free parameter (or -1), and the blocks' convex Hessian on those."""
        model, width = self.model, self.state["width"]
        members = model.members[: self.state["blocks"]]
        model.b[:width] = self.work.theta[model.column[:width]]
        count = assign_slots(self.blocks, members, model)
        system = model.system[: count * count]
        system[:] = 0.0
        add_penalty(self.blocks, members, lam, 0.0, count, model, self.scratch)
        return model.slot[:width], system.reshape(count, count)


def _new_model(room: int) -> Model:
    members, column, slot, moving = np.zeros((4, room), np.int64)
    diagonal, b, q, bound = np.zeros((4, room))
    hessian, system, vectors = np.empty((room, room)), np.empty(room * room), np.zeros((4, room))
    info = np.zeros(1, np.int32)
    return Model(
        members, column, hessian, diagonal, b, q, bound, slot, moving, system, vectors, info
    )
