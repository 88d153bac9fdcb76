"""The lasso, MCP and SCAD as penalties on each block's norm, with optional adaptive weights.

The penalty of block j, which has penalty weight c_j and rank r_j, is

    P(|b_j|; t_j),  where t_j = lam c_j sqrt(r_j).

This module sets the weights t_j / lam, and `shape_at` in `solver/blocks/norm.py` evaluates P.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Floats, Indices, Mask
from ..solver.blocks.data import LASSO, MCP, NORM, SCAD, Blocks
from .coordinates import UNPENALIZED, Coordinates
from .options import PenaltyOptions, Setting

_SHAPES = {"lasso": LASSO, "mcp": MCP, "scad": SCAD, "composite_mcp": MCP}
_LEAST_PILOT = 1e-10  # the least divisor of an adaptive weight, as a multiple of the unit u


def selectable_blocks(coordinates: Coordinates) -> Mask:
    """Return for each solver block whether it is penalized and is not a collapsed factor."""
    after_factors = np.arange(len(coordinates.owner)) >= len(coordinates.levels)
    return after_factors & (coordinates.owner != UNPENALIZED)


def pilot_size(coordinates: Coordinates, size: Floats) -> Floats:
    """Return max(size, 1e-10 u), the divisor of an adaptive weight for a size in the pilot fit."""
    return np.maximum(size, _LEAST_PILOT * coordinates.design.outcome.unit)


def rank_weights(coordinates: Coordinates, edges: Indices, pilot: Floats | None) -> Floats:
    """Return sqrt(r) for each run of r design columns between consecutive `edges`.

    For adaptive weights, `pilot` is the pilot fit's theta, and each weight is divided by the run's
    norm |b| in that fit. Each weight is also multiplied by the `scale` of the run's first column,
    because the solver penalizes |theta| and not |b|.
    """
    weights = coordinates.scale[edges[:-1]] * np.sqrt(np.diff(edges) / coordinates.depth)
    if pilot is None:
        return weights
    squares = np.add.reduceat((pilot * coordinates.scale) ** 2, edges[:-1])
    return weights / pilot_size(coordinates, np.sqrt(squares))


def given_weights(coordinates: Coordinates, l1_ratio: float) -> Floats:
    """Return rho c_j for each solver block: `l1_ratio` times the user's penalty weight.

    The value is meaningless for an UNPENALIZED block.
    """
    layout = coordinates.design.layout
    weights = np.ones(len(layout.blocks))
    weights[layout.singles.blocks] = layout.singles.weights
    weights[layout.wide_blocks] = [layout.blocks[b].weight for b in layout.wide_blocks]
    return weights[coordinates.owner] * l1_ratio


def with_norms(
    blocks: Blocks,
    coordinates: Coordinates,
    options: PenaltyOptions,
    setting: Setting,
    pilot: Floats | None,
) -> Blocks:
    """Return `blocks` with the penalty P(|b_j|; lam rho c_j sqrt(r_j)) on each selectable block.

    Here rho is the setting's `l1_ratio`, and `pilot` is None unless the penalty has adaptive
    weights. The solver applies gamma to |theta_j|, so gamma keeps its standardized scale even with
    `standardize=False`.
    """
    return replace(
        blocks,
        kind=np.where(selectable_blocks(coordinates), NORM, blocks.kind),
        weight=given_weights(coordinates, setting.l1_ratio)
        * rank_weights(coordinates, blocks.start, pilot),
        shape=_SHAPES[options.name],
        gamma=setting.gamma or 1.0,
    )
