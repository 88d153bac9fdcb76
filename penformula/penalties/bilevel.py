"""Selection within groups: sparse groups, and the composite MCP. Each term is a member."""

from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..solver.blocks.data import COMPOSITE, SPARSE, Blocks
from .coordinates import Coordinates
from .norm import given_weights, rank_weights, selectable_blocks
from .options import PenaltyOptions


def _with_members(blocks: Blocks, coordinates: Coordinates, pilot: Floats | None) -> Blocks:
    starts = coordinates.members[:-1]
    widths = np.zeros(blocks.width, np.int64)
    widths[starts] = np.diff(coordinates.members)
    weights = np.zeros(blocks.width)
    weights[starts] = rank_weights(coordinates, coordinates.members, pilot)
    return replace(blocks, member_width=widths, member_weight=weights)


def as_composite(blocks: Blocks, coordinates: Coordinates, options: PenaltyOptions) -> Blocks:
    """Breheny and Huang (2009): an outer MCP of the sum of the members' MCPs."""
    return replace(
        _with_members(blocks, coordinates, None),
        kind=np.where(selectable_blocks(coordinates), COMPOSITE, blocks.kind),
        weight=given_weights(coordinates, options),
    )


def with_sparse_groups(
    blocks: Blocks, coordinates: Coordinates, options: PenaltyOptions, pilot: Floats | None
) -> Blocks:
    """Simon and others (2013): the share `sparse` of a group's penalty goes to its members."""
    layout = coordinates.design.layout
    shares = {b: layout.blocks[b].sparse for b in layout.wide_blocks if layout.blocks[b].sparse}
    if not shares:
        return blocks
    share = np.array([shares.get(b, 0.0) for b in coordinates.owner.tolist()])
    blocks = _with_members(blocks, coordinates, pilot)
    to_members = blocks.by_column(given_weights(coordinates, options) * share)
    return replace(
        blocks,
        kind=np.where(share > 0, SPARSE, blocks.kind),
        weight=blocks.weight * (1 - share),
        member_weight=blocks.member_weight * to_members,
    )
