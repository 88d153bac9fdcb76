"""Which contrasts of an unpenalized fit the rows determine.

They leave a direction open if its columns are aliased, or if the likelihood rises along it without
end, as it does for a level with no events. A contrast is estimable if it is orthogonal to all such
directions.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Frozen, Mask
from ...design.design import Design
from ...penalties.scaling import ALIASED


@dataclass(frozen=True, eq=False)
class Runaway(Frozen):
    """How the coefficients of a partly separated fit go to infinity."""

    terms: tuple[int, ...]  # that separate the outcome
    drift: Floats  # a step of the coefficients on their way there
    directions: Floats  # as columns: all those in which the limit leaves the coefficients open
    lost: dict[int, Mask]  # by factor's term: the levels whose rows say nothing in the limit


def null_vectors(information: Floats) -> tuple[Floats, Floats]:
    """Return the null space of a Gram matrix that is scaled to a unit diagonal, and that scale.

    The null space is orthonormal columns. The scale is the norm of each of the design's columns.
    """
    norms = np.sqrt(np.maximum(information.diagonal(), 1e-300))
    values, vectors = np.linalg.eigh(information / norms / norms[:, None])
    return vectors[:, values < ALIASED], norms


def null_space(design: Design) -> Floats:
    """Return, as columns, the directions of the coefficients that leave the likelihood alone."""
    x = design.matrix(np.arange(design.layout.size))
    if design.outcome.family.takes_strata:  # each of which absorbs a constant
        _, first_rows, stratum = np.unique(design.outcome.strata, True, True)
        x -= x[:, first_rows[stratum]]
    null, norms = null_vectors(x @ x.T)
    return np.where(np.abs(null) > 1e-8, null, 0.0) / np.where(x.any(axis=1), norms, 1.0)[:, None]


def estimable(contrasts: Floats, directions: Floats) -> Mask:
    """By row of `contrasts`, which may be sparse: is it orthogonal to these directions?"""
    size = abs(contrasts) @ np.abs(directions)
    return np.all(np.abs(contrasts @ directions) <= 1e-5 * size, axis=1)
