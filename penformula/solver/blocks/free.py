"""Blocks with no penalty, whose columns may be tied together or held still. A refit is one."""

from ...arrays import Floats, Records
from ..compiling import inner
from .data import CURVATURES, HELD, SLOPES, STEP


@inner
def free_step(columns: Records, b: Floats, q: Floats, h: Floats, reals: Floats) -> None:
    """Each set of tied columns moves by its total gradient over its total curvature."""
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
