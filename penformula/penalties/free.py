"""Blocks with no penalty, to which the other modules of this package add their penalties."""

import numpy as np

from ..arrays import Floats, Indices
from ..families.outcome import Outcome
from ..solver.blocks.data import FREE, HELD, Blocks


def free_blocks(outcome: Outcome, start: Indices, rms: Floats, factors: int, depth: int) -> Blocks:
    """Return unpenalized blocks that begin at the columns `start`, as in `Blocks.start`.

    The first `factors` blocks are collapsed factors. `rms` is each column's root mean square.
    """
    width = start[-1]
    leader = np.arange(width) - np.repeat(start[:-1], np.diff(start))  # each column leads itself
    # Each factor's first level is held still, so that only the intercept fits the constant.
    leader[start[:factors, None] + np.arange(depth)] = HELD
    most_levels = np.diff(start[: factors + 1]).max(initial=0) // depth
    return Blocks(
        start=start,
        kind=np.full(len(start) - 1, FREE),
        weight=np.ones(len(start) - 1),
        leader=leader,
        member_width=np.zeros(width, np.int64),
        member_weight=np.zeros(width),
        rms=rms,
        ridge=np.zeros(width),
        pairs=np.zeros((start[factors] // depth, most_levels)),
        unit=outcome.unit,
        curvature=outcome.curvature,
        depth=depth,
    )
