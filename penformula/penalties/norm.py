"""The lasso, MCP and SCAD of a block's norm: P(|b|; lam weight sqrt(rank))."""

from dataclasses import replace

import numpy as np

from ..arrays import Floats, Indices, Mask
from ..solver.blocks.data import LASSO, MCP, NORM, SCAD, Blocks
from .coordinates import UNPENALIZED, Coordinates
from .options import PenaltyOptions

_SHAPES = {"lasso": LASSO, "mcp": MCP, "scad": SCAD, "composite_mcp": MCP}
_LEAST_PILOT = 1e-10  # stands in for a pilot size of zero, whose weight is infinite


def selectable_blocks(coordinates: Coordinates) -> Mask:
    """By solver block: is it neither free nor a collapsed factor?"""
    after_factors = np.arange(len(coordinates.owner)) >= len(coordinates.levels)
    return after_factors & (coordinates.owner != UNPENALIZED)


def pilot_size(coordinates: Coordinates, size: Floats) -> Floats:
    """What an adaptive weight is divided by."""
    return np.maximum(size, _LEAST_PILOT * coordinates.design.outcome.unit)


def rank_weights(coordinates: Coordinates, edges: Indices, pilot: Floats | None) -> Floats:
    """sqrt(rank) for the runs of columns between `edges`, over their size in the pilot fit."""
    weights = coordinates.scale[edges[:-1]] * np.sqrt(np.diff(edges))
    if pilot is None:
        return weights
    squares = np.add.reduceat((pilot * coordinates.scale) ** 2, edges[:-1])
    return weights / pilot_size(coordinates, np.sqrt(squares))


def given_weights(coordinates: Coordinates, options: PenaltyOptions) -> Floats:
    """By solver block: the user's weight, times the share of the penalty that is not ridge."""
    layout = coordinates.design.layout
    weights = np.ones(len(layout.blocks))
    weights[layout.singles.blocks] = layout.singles.weights
    weights[layout.wide_blocks] = [layout.blocks[b].weight for b in layout.wide_blocks]
    return weights[coordinates.owner] * options.l1_ratio


def with_norms(
    blocks: Blocks,
    coordinates: Coordinates,
    options: PenaltyOptions,
    gamma: float | None,
    pilot: Floats | None,
) -> Blocks:
    return replace(
        blocks,
        kind=np.where(selectable_blocks(coordinates), NORM, blocks.kind),
        weight=given_weights(coordinates, options) * rank_weights(coordinates, blocks.start, pilot),
        shape=_SHAPES[options.name],
        gamma=gamma or 1.0,
    )
