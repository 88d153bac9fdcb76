"""The step for a block with no penalty, such as the intercept or the terms of a refit.

The columns of such a block may be tied together or held still, as `Blocks.leader` says.
"""

from ...arrays import Floats, Records
from ..compiling import inner
from .data import CURVATURES, HELD, SLOPES, STEP


@inner
def free_step(columns: Records, b: Floats, q: Floats, h: Floats, reals: Floats) -> None:
    """Write the new coefficients into reals[STEP], given the gradient q and curvatures h at b.

    Each set of tied columns moves by -sum(q) / sum(h). `columns` starts at the block's first
    column.
    """
    for i in range(len(b)):
        reals[SLOPES, i] = 0.0
        reals[CURVATURES, i] = 0.0
        leader = columns[i].leader
        if leader != HELD:
            reals[SLOPES, leader] += q[i]
            reals[CURVATURES, leader] += h[i]
    for i in range(len(b)):
        leader = columns[i].leader
        reals[STEP, i] = b[i]
        if leader != HELD:
            reals[STEP, i] -= reals[SLOPES, leader] / reals[CURVATURES, leader]
