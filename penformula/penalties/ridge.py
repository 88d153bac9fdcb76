"""Ridge penalties for the elastic net and the pilot fit, and a shortcut for wide designs."""

from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import aslinearoperator

from ..arrays import dense, read_only
from ..limits import check_cells
from ..solver.blocks.data import Blocks
from .coordinates import UNPENALIZED, Coordinates, deepened, plain_matrix
from .norm import selectable_blocks
from .scaling import Scaling

_ROUNDING = 1e-13  # an eigenvalue below this share of the largest counts as zero


def with_ridge(blocks: Blocks, coordinates: Coordinates, l1_ratio: float, adaptive: bool) -> Blocks:
    """Return `blocks` with the ridge part of the elastic net on the selectable blocks.

    With rho = `l1_ratio`, and u the unit of the linear predictor, the ridge part is

        lam (1 - rho) / (2 u) sum_j |b_j|^2.

    With adaptive weights the divisor is 2 u^2. The power of u gives the ridge part the same units
    as the rest of the penalty.
    """
    shrunk = blocks.by_column(selectable_blocks(coordinates))
    ridge = np.where(shrunk, (1 - l1_ratio) * coordinates.scale**2, 0.0)
    unit = blocks.unit**2 if adaptive else blocks.unit
    return replace(blocks, ridge=ridge / unit)


def pilot_ridge(coordinates: Coordinates, blocks: Blocks) -> Blocks:
    """Return `blocks` with the pilot fit's penalty, lam sum_j |b_j|^2 / 2.

    The sum covers every penalized block, including the collapsed factors.
    """
    penalized = coordinates.column_owner != UNPENALIZED
    # For a collapsed factor, sum_l p_l beta_l^2 is least when the effects are centred, and then
    # equals the block's squared norm. No level therefore has to be held still.
    ridge = np.where(penalized, (coordinates.rms * coordinates.scale) ** 2, 0.0)
    return replace(blocks, leader=blocks.offsets, ridge=ridge)


def in_row_space(coordinates: Coordinates) -> Coordinates:
    """Return coordinates for the same ridge problem with at most one penalized column per row.

    The ridge solution lies in the span of the rows, and a rotation keeps its norm, so the penalized
    columns are replaced by their principal components. Collapsed factors and free columns stay as
    they are. If the penalized columns do not outnumber the rows, `coordinates` is returned
    unchanged.
    """
    if coordinates.one_equation:
        shallow = in_row_space(coordinates.one_equation)
        return deepened(shallow) if shallow.unrotated else coordinates
    matrix = coordinates.matrix
    penalized = np.flatnonzero(coordinates.column_owner != UNPENALIZED)[coordinates.n_levels :]
    if len(penalized) <= len(coordinates.design.outcome.y):
        return coordinates
    head = int(penalized[0])  # the number of columns that are not rotated
    scale = coordinates.scale[head:, None]
    design = coordinates.design
    check_cells(len(design.outcome.y), coordinates.width)
    z = dense(coordinates.transform.T @ design.x.T)  # the solver's columns, as rows
    means = coordinates.transform.T @ Scaling(design).mean[: design.layout.n_dense]
    z -= means[:, None] * design.layout.centred
    z[head:] /= scale
    values, vectors = np.linalg.eigh(z[head:].T @ z[head:])
    kept = values > _ROUNDING * values[-1]
    singular = np.sqrt(values[kept])
    vectors = vectors[:, kept]
    rms = singular / np.sqrt(len(vectors))

    without_entries = coordinates.n_levels + design.n_constants // design.outcome.family.depth
    x = np.vstack([z[without_entries:head], (vectors * (singular / rms)).T])
    pointer = np.append(np.zeros(without_entries, np.int64), np.arange(len(x) + 1))
    rotated = plain_matrix(x)._replace(
        pointer=read_only(pointer),
        codes=matrix.codes,
        coded=matrix.coded,
        orthonormal=matrix.orthonormal,
        mixing=matrix.mixing,
        thresholds=matrix.thresholds,
    )
    unchanged = np.searchsorted(coordinates.start, head)  # the number of blocks not rotated
    owner = coordinates.owner
    return replace(
        coordinates,
        matrix=rotated,
        start=np.append(coordinates.start[:unchanged], head + np.arange(len(rms) + 1)),
        owner=np.append(owner[:unchanged], np.full(len(rms), owner[unchanged])),
        scale=np.append(coordinates.scale[:head], 1 / rms),
        rms=np.append(coordinates.rms[:head], np.ones(len(rms))),
        unrotated=coordinates,
        rotation=aslinearoperator(z[head:] / scale) @ aslinearoperator(vectors / (singular * rms)),
    )
