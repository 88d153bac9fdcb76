"""Deciding which contrasts of an unpenalized fit the data can estimate.

A direction of the coefficients is undetermined if columns are aliased along it, or if the
likelihood keeps rising along it, as for a level with no events. A contrast is estimable if it is
orthogonal to every undetermined direction.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Frozen, Mask
from ...design.design import Design
from ...penalties.scaling import ALIASED


@dataclass(frozen=True, eq=False)
class Runaway(Frozen):
    """A description of how the coefficients of a partly separated fit diverge."""

    terms: tuple[int, ...]  # the terms that separate the outcome
    drift: Floats  # one step of the coefficient vector as it diverges
    directions: Floats  # columns that span the directions that are undetermined in the limit
    # A mask of the levels whose rows carry no information in the limit, for each factor's term that
    # has such levels.
    lost: dict[int, Mask]


def null_vectors(information: Floats) -> tuple[Floats, Floats]:
    """Return the null space of a Gram matrix that is scaled to a unit diagonal, and that scale.

    The null space is orthonormal columns. The scale is the norm of each of the design's columns.
    """
    norms = np.sqrt(np.maximum(information.diagonal(), 1e-300))
    values, vectors = np.linalg.eigh(information / norms / norms[:, None])
    return vectors[:, values < ALIASED], norms


def null_space(design: Design) -> Floats:
    """Return, as columns, the directions of the coefficients that do not affect the likelihood."""
    x = design.whole_matrix().reshape(design.layout.size, -1)
    if design.outcome.family.takes_strata:  # each stratum absorbs a constant
        _, first_rows, stratum = np.unique(
            design.outcome.strata, return_index=True, return_inverse=True
        )
        x -= x[:, first_rows[stratum]]
    null, norms = null_vectors(x @ x.T)
    return np.where(np.abs(null) > 1e-8, null, 0.0) / np.where(x.any(axis=1), norms, 1.0)[:, None]


def undetermined(design: Design, is_aliased: bool, runaway: Runaway | None) -> Floats:
    """Return the directions, as columns, that aliasing or separation leaves undetermined."""
    parts: list[Floats] = [np.empty((design.layout.size, 0))]
    if is_aliased:
        parts.append(null_space(design))
    if runaway:
        parts.append(runaway.directions)
    return np.hstack(parts)


def estimable(contrasts: Floats, directions: Floats) -> Mask:
    """Mark the rows of `contrasts`, dense or sparse, that are orthogonal to all `directions`."""
    size = abs(contrasts) @ np.abs(directions)
    return np.all(np.abs(contrasts @ directions) <= 1e-5 * size, axis=1)
