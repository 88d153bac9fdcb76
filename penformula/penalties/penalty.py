"""The penalty of docs/methods.md, put together from its parts."""

from ..arrays import Floats
from ..solver.blocks.data import Blocks
from .bilevel import as_composite, with_sparse_groups
from .coordinates import Coordinates
from .fusion import with_fusion
from .network import laplacian
from .norm import selectable_blocks, with_norms
from .options import PenaltyOptions, Setting
from .ridge import with_ridge


def penalized_blocks(
    coordinates: Coordinates,
    blocks: Blocks,
    options: PenaltyOptions,
    setting: Setting,
    pilot: Floats | None,
) -> Blocks:
    """Penalize the free `blocks`. `pilot` is the solution whose sizes make that adaptive."""
    if coordinates.levels:
        blocks = with_fusion(blocks, coordinates, pilot)
    if options.l1_ratio < 1:
        blocks = with_ridge(blocks, coordinates, options)
    if options.network is not None and setting.smoothing:
        blocks = blocks.plus(laplacian(coordinates, options.network * setting.smoothing))
    if options.is_ridge or not selectable_blocks(coordinates).any():
        return blocks
    blocks = with_norms(blocks, coordinates, options, setting.gamma, pilot)
    if options.is_composite:
        return as_composite(blocks, coordinates, options)
    return with_sparse_groups(blocks, coordinates, options, pilot)
