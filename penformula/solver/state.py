"""What the driver works on, by owner. Each part is defined beside the kernels that change it."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Mask, Record
from .blocks.data import Penalty, Scratch
from .compiling import record_type
from .divergence import Divergence
from .hessian import Hessian
from .history import History
from .iterate import Iterate
from .losses.data import Derivatives, Loss
from .matrix import Matrix
from .newton import Equations
from .quadratic import Quadratic
from .screening import Screening
from .working import WorkingSet

CONTROL = record_type(
    steps=np.int64,  # taken at this lam
    violation=float,  # before the last of them
    damping=float,
    scale=float,  # of the gradient at the null model
    needs_newton=bool,  # the last model did, so the next one on these blocks will
    columnwise=bool,  # a wide working set may do without its Hessian
)
PROGRESS = record_type(
    solved=np.int64,  # lams
    floor=float,  # the loss below which the path ends
    strict=bool,  # finish each lam with a Newton step
    budget=float,  # the work after which the driver pauses
)


class Objective(NamedTuple):
    """What is minimized. The solver never changes it."""

    matrix: Matrix
    loss: Loss
    penalty: Penalty


class State(NamedTuple):
    """What the solver keeps between calls."""

    control: Record  # CONTROL
    working: WorkingSet
    iterate: Iterate
    derivatives: Derivatives  # at the last linear predictor that was tried
    screening: Screening
    hessian: Hessian
    model: Quadratic
    equations: Equations
    scratch: Scratch
    history: History
    divergence: Divergence


class PathRequest(NamedTuple):
    """The lams to solve at, and the room for their solutions."""

    progress: Record  # PROGRESS
    lams: Floats
    tolerances: Floats
    thetas: Floats  # columns by lams
    used: Mask  # by column: is it ever non-zero?
    losses: Floats
