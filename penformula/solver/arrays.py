"""The tuples of arrays that kernels work on.

A *column* is a coordinate of the solver's coefficient vector theta. Columns that stand for the
levels of a collapsed factor come first, and are never stored: they are read from `codes`.
A *position* is a column's place in the working set.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .reference import by_reference

Array = NDArray[Any]

GAUSSIAN, BINOMIAL, POISSON, GAMMA, COX = range(5)  # Loss.family
FREE, NORM, FUSED, SPARSE, COMPOSITE = range(5)  # Blocks.kind
LASSO, MCP, SCAD = range(3)  # Blocks.shape


@by_reference
class Loss(NamedTuple):
    """Mean loss as a function of the linear predictor. Rows of weight 0 are ignored.

    For Cox, each stratum is a run of *slots*: an empty one, then one for each event time.
    A row is at risk in the slots after the one in which it enters, up to the one in which it
    leaves. Slot t has two *cells*: 2t + 1 for its events, and 2t for other rows.
    """

    family: int
    y: Array  # Cox: 1 for an event
    w: Array
    offset: Array
    total: float  # the sum of w
    constant: float  # makes the loss of a saturated GLM zero
    efron: bool
    first: Array  # by row: the cell in which it enters; empty if none enters late
    last: Array  # by row: the cell in which it leaves
    opens: Array  # by slot: is it a stratum's empty one?
    ties: Array  # by slot: the number of events
    mass: Array  # by slot: their total weight


@by_reference
class Point(NamedTuple):
    """A loss's derivatives at one linear predictor."""

    gradient: Array
    diagonal: Array  # the Hessian, less Cox's risk-set terms
    risk: Array  # Cox: w exp(eta) on the scale of each row's last slot, then of its first
    sums: Array  # Cox, (6, slots)
    cells: Array  # Cox: room


@by_reference
class Matrix(NamedTuple):
    """The solver's columns, as sparse combinations of the centred rows of `x`."""

    x: Array  # (variables, n)
    centre: Array
    pointer: Array  # by column, as in CSC; a dense column with no entries is the intercept
    variable: Array
    value: Array
    codes: Array  # (n, factors): the column in which a row has its 1
    coded: int  # the number of such columns
    orthonormal: bool  # is each NORM block, under the rows' weights?


@by_reference
class Blocks(NamedTuple):
    """The penalty: a partition of the columns into blocks, and a quadratic term."""

    start: Array  # by block, and one past the end
    kind: Array
    weight: Array  # by block: multiplies lam
    # By column. FREE: the offset of the column that it moves with, or -1 if it is held still.
    # SPARSE, COMPOSITE: the width of the member that starts here.
    link: Array
    member_weight: Array  # by column, where a member starts
    size: Array  # by column: its root mean square
    pairs: Array  # (coded, levels): fusion weights
    shape: int
    gamma: float
    unit: float  # of the response, in which the composite penalty is measured
    curvature: float  # of the null model
    ridge: Array  # by column: multiplies lam
    net_pointer: Array  # the quadratic term of a network and of priors, as in CSR
    net_index: Array
    net_value: Array


@by_reference
class Scratch(NamedTuple):
    """Room for one block's step."""

    reals: Array  # (4, widest block)
    ints: Array  # (8, most levels + 1)
    capacity: Array  # (most levels, most levels)
    neighbours: Array


@by_reference
class Model(NamedTuple):
    """The quadratic model of the loss on the working set. Vectors go by position."""

    members: Array  # the working blocks, in order
    column: Array
    hessian: Array
    diagonal: Array  # of the Hessian, before ridge and damping
    b: Array  # the coefficients
    q: Array  # the model's gradient at b
    bound: Array  # a diagonal that dominates each block of the Hessian
    slot: Array  # the unknown that moves a position in a Newton step, or -1
    moving: Array  # room for the positions that have a slot
    system: Array  # flat room for the Newton equations
    vectors: Array  # (4, positions) of room
    info: Array


@by_reference
class Work(NamedTuple):
    """What the solver keeps between calls."""

    state: Array  # one STATE record
    theta: Array
    gradient: Array  # by column: of the loss and the Laplacian term
    entry: Array  # by block: the lam below which it would leave zero
    position: Array  # by column; -1 outside the working set
    z: Array  # the dense working columns, as rows
    panel: Array  # room for a few columns times the curvature
    eta: Array
    trial: Array
    products: Array  # room, by variable
    variables: Array  # room to list them
    listed: Array  # room to list blocks
    precision: Array  # by row: 1 over its share of the weight, or 0
    residuals: Array  # (2, n): the last two at which every gradient was computed
    gradients: Array  # (2, columns): those gradients
    # (columns, 2, 3): theta and its gradient at the last lam, each with its first and second
    # divided difference along the path. NaN where a gradient is not known.
    history: Array
    drift: Array  # by column: the last long step taken with no gradient left


STATE = np.dtype(
    [
        (name, np.int64)
        for name in (
            "blocks",  # in the working set
            "width",  # its columns
            "filled",  # those whose Hessian rows are known
            "wanted",  # the width that did not fit
            "k",  # the lam in hand
            "steps",  # taken at this lam
            "drifts",  # long steps taken with no gradient left
            "doubted",  # gradients computed one by one since all were
            "checked",  # signature of the unpenalized columns known not to separate
        )
    ]
    + [
        (name, np.float64)
        for name in (
            "value",  # the mean loss
            "previous",  # the last lam solved
            "earlier",  # the one before it
            "earliest",  # and before that
            "horizon",  # entry values below it may be mere bounds
            "highest",  # the largest entry value outside the working set
            "damping",
            "waste",  # work that a newer Hessian might have saved
            "worst",  # violation before the last step
            "scale",  # of the gradient
            "floor",  # the loss below which the path ends
        )
    ]
    + [
        (name, np.bool_)
        for name in (
            "loaded",  # theta was set from outside
            "screen",  # blocks are waiting to be admitted
            "scanned",  # entry values are those of theta
            "fresh",  # the Hessian is that of theta
            "renew",  # it has to be computed again
            "strict",  # finish with a Newton step
            "crawled",  # the last model needed Newton's method, so the next on these blocks will
            "direct",  # a wide working set may do without its Hessian
        )
    ],
    align=True,
)
