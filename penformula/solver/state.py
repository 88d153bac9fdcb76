"""The arguments of the driver: the objective, the solver's state and the requested path.

Everything that must survive a pause of the driver is held in a `State` or a `PathRequest`.
"""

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

# The driver's own counters and switches.
CONTROL = record_type(
    steps=np.int64,  # the steps tried at the current lam
    violation=float,  # the worst violation before the last step
    damping=float,  # Levenberg-Marquardt damping: times rms^2, added to the Hessian's diagonal
    scale=float,  # the size of the gradient at the null model, which scales the tolerances
    needs_newton=bool,  # the last model needed a Newton step, so the next model starts with one
    columnwise=bool,  # a wide working set may be solved without its Hessian (columnwise.py)
)
# The options of a PathRequest, and how far the driver has got.
PROGRESS = record_type(
    solved=np.int64,  # the number of lams solved so far
    floor=float,  # the path ends once the mean loss is below this value
    # Compute every gradient from the rows, and probe with a Newton step (see divergence.py) even if
    # separation is not suspected.
    strict=bool,
    budget=float,  # the work after which the driver pauses
)


class Objective(NamedTuple):
    """The function to minimize: a loss of X theta, plus a penalty. The solver never changes it."""

    matrix: Matrix
    loss: Loss
    penalty: Penalty


class State(NamedTuple):
    """Everything that the solver keeps between calls of the driver. Kernels change it in place."""

    control: Record  # a CONTROL record
    working: WorkingSet
    iterate: Iterate
    derivatives: Derivatives  # the loss's derivatives at the last linear predictor that was tried
    screening: Screening
    hessian: Hessian
    model: Quadratic
    equations: Equations
    scratch: Scratch
    history: History
    divergence: Divergence


class PathRequest(NamedTuple):
    """The lams to solve at, with the arrays into which the driver writes the solutions."""

    progress: Record  # a PROGRESS record
    lams: Floats  # in descending order
    tolerances: Floats  # for each lam, the largest violation that a solution may have
    thetas: Floats  # the solutions, with shape (columns, lams)
    used: Mask  # for each column, whether any solution has a non-zero coefficient there
    losses: Floats  # the mean loss of each solution
