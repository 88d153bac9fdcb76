"""Collapsed factors: lam sum w |b_k - b_m| over pairs of levels (Bondell and Reich 2009)."""

from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..solver.blocks.data import FUSED, Blocks
from .coordinates import Coordinates
from .norm import pilot_size


def fusion_weights(share: Floats, ordered: bool) -> Floats:
    """w = sqrt((n_k + n_m) / n) / (L + 1), or for the neighbours in an ordered factor / 2."""
    places = np.arange(len(share))
    distance = np.abs(np.subtract.outer(places, places))
    root = np.sqrt(np.add.outer(share, share))
    if ordered:
        return np.where(distance == 1, root / 2, 0.0)
    return np.where(distance > 0, root / (len(share) + 1), 0.0)


def with_fusion(blocks: Blocks, coordinates: Coordinates, pilot: Floats | None) -> Blocks:
    layout = coordinates.design.layout
    kind = blocks.kind.copy()
    pairs = blocks.pairs.copy()
    for f in range(len(coordinates.levels)):
        own = blocks.columns(f)
        ordered = layout.blocks[coordinates.owner[f]].ordered
        weights = fusion_weights(coordinates.rms[own] ** 2, ordered)
        if pilot is not None:
            weights /= pilot_size(coordinates, np.abs(np.subtract.outer(pilot[own], pilot[own])))
        kind[f] = FUSED
        pairs[own, : len(weights)] = weights
    return replace(blocks, kind=kind, pairs=pairs)
