"""The effective degrees of freedom of a penalized fit."""

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dpotri

from ...solver.blocks.data import HELD, Blocks
from ...solver.solver import Solver

_JITTER = 1e-10  # the relative increase of the diagonal, so that aliased columns can be factorized


def smoother_trace(solver: Solver, blocks: Blocks, lam: float) -> float:
    """Return the effective number of parameters, tr((H + D)^-1 H), at the solver's solution.

    H is the Hessian of the loss, and D is the Hessian of the penalty `blocks` without its concave
    part. Both are restricted to the parameters that are free to move at the solution. Any weak
    prior that the solver holds in addition to `blocks` counts as part of H.
    """
    columns, hessian = solver.hessian()
    slot, block_curvature = solver.penalty_curvature(lam)
    moving = np.flatnonzero(slot != HELD)
    if not len(moving):
        return 0.0
    columns = columns[moving]
    h = hessian[np.ix_(moving, moving)]
    h_plus_d = h.copy()
    h_plus_d.flat[:: len(h) + 1] += lam * blocks.ridge[columns]
    if blocks.quadratic is not None:  # the solver's Hessian includes the network penalty
        h -= blocks.quadratic[columns][:, columns].toarray()
    if len(block_curvature) < len(moving):  # fused levels share a parameter
        merge = slot[moving] == np.arange(len(block_curvature))[:, None]
        h = merge @ h @ merge.T
        h_plus_d = merge @ h_plus_d @ merge.T
    h_plus_d += block_curvature
    h_plus_d.flat[:: len(h) + 1] += _JITTER * (h_plus_d.diagonal() + 1e-3 * blocks.curvature)

    # Where columns are aliased the inverse is huge, and its product with H would lose digits.
    # Instead compute len(D) - tr((H + D)^-1 D), from the triangle of the inverse that LAPACK gives.
    d = h_plus_d - h
    factor = cholesky(h_plus_d.T, overwrite_a=True, check_finite=False)
    triangle = dpotri(factor, overwrite_c=True)[0]
    lost = 2 * np.vdot(triangle.T, d) - triangle.diagonal() @ d.diagonal()
    return round(float(len(d) - lost), 6)
