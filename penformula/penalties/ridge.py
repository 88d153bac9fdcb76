"""Ridge: as a part of the elastic net, as a pilot, and on more columns than rows."""

from dataclasses import replace

import numpy as np

from ..arrays import dense, read_only
from ..solver.blocks.data import Blocks
from ..solver.matrix import NO_NONZEROS
from .coordinates import UNPENALIZED, Coordinates
from .norm import selectable_blocks
from .options import PenaltyOptions
from .scaling import Scaling

_ROUNDING = 1e-13  # an eigenvalue, relative to the largest


def with_ridge(blocks: Blocks, coordinates: Coordinates, options: PenaltyOptions) -> Blocks:
    """lam (1 - l1_ratio) |b|^2 / 2, in units that make it comparable with the L1 part."""
    shrunk = blocks.by_column(selectable_blocks(coordinates))
    ridge = np.where(shrunk, (1 - options.l1_ratio) * coordinates.scale**2, 0.0)
    unit = blocks.unit**2 if options.adaptive else blocks.unit
    return replace(blocks, ridge=ridge / unit)


def pilot_ridge(coordinates: Coordinates, blocks: Blocks) -> Blocks:
    """Ridge on every penalized term, collapsed factors too."""
    penalized = coordinates.column_owner != UNPENALIZED
    # On levels, sum n_k b_k^2 / n is least when they are centred, and is then the block's norm.
    # So no level has to be held still.
    ridge = np.where(penalized, (coordinates.rms * coordinates.scale) ** 2, 0.0)
    return replace(blocks, leader=np.maximum(blocks.leader, 0), ridge=ridge)


def in_row_space(coordinates: Coordinates) -> Coordinates:
    """With more penalized columns than rows: the same ridge problem on at most n columns.

    The solution lies in the span of the rows, and a rotation leaves its norm as it is.
    """
    matrix = coordinates.matrix
    penalized = np.flatnonzero(coordinates.column_owner != UNPENALIZED)[matrix.coded :]
    if len(penalized) <= len(coordinates.design.outcome.y):
        return coordinates
    head = int(penalized[0])
    scale = coordinates.scale[head:, None]
    design = coordinates.design
    z = dense(coordinates.transform.T @ design.x.T)
    means = coordinates.transform.T @ Scaling(design).mean[: design.layout.n_dense]
    z -= means[:, None] * design.layout.centred
    z[head:] /= scale
    values, vectors = np.linalg.eigh(z[head:].T @ z[head:])
    kept = values > _ROUNDING * values[-1]
    singular = np.sqrt(values[kept])
    vectors = vectors[:, kept]
    rms = singular / np.sqrt(len(vectors))

    without_entries = matrix.coded + (coordinates.intercept is not None)
    x = np.vstack([z[without_entries:head], (vectors * (singular / rms)).T])
    pointer = np.append(np.zeros(without_entries, np.int64), np.arange(len(x) + 1))
    rotated = matrix._replace(
        x=read_only(np.ascontiguousarray(x)),
        centre=read_only(np.zeros(len(x))),
        pointer=read_only(pointer),
        variable=read_only(np.arange(len(x))),
        value=read_only(np.ones(len(x))),
        nonzeros=NO_NONZEROS,
        density=1.0,
    )
    unchanged = np.searchsorted(coordinates.start, head)  # blocks
    owner = coordinates.owner
    return replace(
        coordinates,
        matrix=rotated,
        start=np.append(coordinates.start[:unchanged], head + np.arange(len(rms) + 1)),
        owner=np.append(owner[:unchanged], np.full(len(rms), owner[unchanged])),
        scale=np.append(coordinates.scale[:head], 1 / rms),
        rms=np.append(coordinates.rms[:head], np.ones(len(rms))),
        unrotated=coordinates,
        rotation=z[head:] @ (vectors / (singular * rms)) / scale,
    )
