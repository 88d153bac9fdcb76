"""Maximum likelihood on a few columns that come from no formula, such as a fit's predictions."""

import numpy as np

from ...arrays import Floats, read_only
from ...families.outcome import Outcome
from ...penalties.coordinates import plain_matrix
from ...penalties.free import free_blocks
from ...solver.driver import DONE
from ...solver.solver import Solver
from ..problem import maximize

# An eigenvalue of the Hessian counts as zero below this share of the null model's curvature.
_NO_INFORMATION = 1e-12


def regress(outcome: Outcome, columns: Floats, offset: Floats) -> Floats:
    """Return the maximum-likelihood coefficients of the outcome on `columns`.

    Each row of `columns` is one predictor, and should be of about unit size. No intercept is added,
    and `offset` replaces the outcome's own offset. The coefficients are NaN if the likelihood has
    no unique maximum, as under separation. If the response has classes, each column has the shape
    of eta.
    """
    count = len(columns)
    least = _NO_INFORMATION * outcome.curvature
    if least <= 0:  # the rows are all of one class
        return np.full(count, np.nan)
    blocks = free_blocks(outcome, np.arange(count + 1), np.ones(count), factors=0, depth=1)
    loss = outcome.loss._replace(offset=read_only(offset.ravel()))
    scale = (outcome.unit or 1.0) * np.sqrt(outcome.curvature)
    solver = Solver(plain_matrix(columns.reshape(count, -1)), loss, blocks, scale)
    status = maximize(solver, blocks, np.zeros(count), final=True).status
    if status != DONE or np.linalg.eigvalsh(solver.hessian()[1])[0] <= least:
        return np.full(count, np.nan)
    return solver.theta
