"""The fusion penalty of a collapsed factor (Bondell and Reich 2009).

With beta_l the effect of level l, the penalty is

    lam sum_{l<m} w_lm |beta_l - beta_m|.

In a multinomial model, |.| is the Euclidean norm over the classes. This module sets the weights
w_lm, and `solver/blocks/fusion.py` evaluates the penalty.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..solver.blocks.data import FUSED, Blocks
from .coordinates import Coordinates
from .norm import pilot_size


def fusion_weights(share: Floats, ordered: bool) -> Floats:
    """Return the matrix of weights w_lm = sqrt(p_l + p_m) / (L + 1) for a factor with L levels.

    `share` holds each level's share p_l of the total weight. For an ordered factor, w_lm is
    sqrt(p_l + p_m) / 2 for neighbouring levels, and 0 for all other pairs.
    """
    places = np.arange(len(share))
    distance = np.abs(np.subtract.outer(places, places))
    root = np.sqrt(np.add.outer(share, share))
    if ordered:
        return np.where(distance == 1, root / 2, 0.0)
    return np.where(distance > 0, root / (len(share) + 1), 0.0)


def with_fusion(blocks: Blocks, coordinates: Coordinates, pilot: Floats | None) -> Blocks:
    """Return `blocks` with the fusion penalty on each collapsed factor.

    For adaptive weights, `pilot` is the pilot fit's theta, and each w_lm is divided by
    |beta_l - beta_m| in that fit.
    """
    layout = coordinates.design.layout
    kind = blocks.kind.copy()
    pairs = blocks.pairs.copy()
    for f in range(len(coordinates.levels)):
        own = blocks.columns(f)
        ordered = layout.blocks[coordinates.owner[f]].ordered
        weights = fusion_weights(coordinates.rms[own][:: blocks.depth] ** 2, ordered)
        if pilot is not None:
            effects = pilot[own].reshape(-1, blocks.depth)
            weights /= pilot_size(coordinates, np.linalg.norm(effects[:, None] - effects, axis=2))
        kind[f] = FUSED
        pairs[blocks.levels(f), : len(weights)] = weights
    return replace(blocks, kind=kind, pairs=pairs)
