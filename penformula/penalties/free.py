"""No penalty at all. Every other penalty starts from this one."""

import numpy as np

from ..solver.blocks.data import FREE, HELD, Blocks
from .coordinates import Coordinates


def free_blocks(coordinates: Coordinates) -> Blocks:
    start = coordinates.start
    width = coordinates.width
    factors = len(coordinates.levels)
    leader = np.arange(width) - np.repeat(start[:-1], np.diff(start))  # each column leads itself
    leader[start[:factors]] = HELD  # the constant is fitted once, not by each factor
    most_levels = np.diff(start[: factors + 1]).max(initial=0)
    outcome = coordinates.design.outcome
    return Blocks(
        start=start,
        kind=np.full(len(start) - 1, FREE),
        weight=np.ones(len(start) - 1),
        leader=leader,
        member_width=np.zeros(width, np.int64),
        member_weight=np.zeros(width),
        rms=coordinates.rms,
        ridge=np.zeros(width),
        pairs=np.zeros((coordinates.matrix.coded, most_levels)),
        unit=outcome.unit,
        curvature=outcome.curvature,
    )
