"""The classical analysis of variance of a balanced design with error strata, as in R's aov.

The strata of such a design divide the space of the rows into orthogonal parts, and each effect lies
within one part. Each part's residual mean square then gives an exact F test, even where it is
smaller than that of the stratum inside it, which REML cannot allow.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Indices, group_means, triangular_root
from ...data.factors import determines

_ROUNDING = 1e-9  # a smaller number counts as 0, among columns of length 1


class MeanSquares(NamedTuple):
    """The residual mean square of each stratum, from the outermost in. The last is the rows'."""

    values: Floats
    df: Floats
    roots: list[Floats]  # for each stratum, R such that R' R is the columns' cross product there


def _unit_means(data: Floats, units: Indices) -> Floats:
    """Return the data with each row replaced by the mean of its unit."""
    return group_means(data.T, units).T[units]


def mean_squares(strata: list[Indices], data: Floats) -> MeanSquares | None:
    """Return the strata's mean squares, or None if the design is not balanced or one of them is 0.

    `strata` holds each row's unit in each stratum, from the outermost in. The columns of `data` are
    orthonormal. They are the model's columns, and lastly its least-squares residuals.
    """
    if any(np.ptp(np.bincount(units)) for units in strata):
        return None
    parts: list[Floats] = []
    ranks: list[int] = []
    remainder = data
    for units in strata:
        rank = units.max() + 1
        for earlier, part, earlier_rank in zip(strata, parts, ranks):
            if determines(units, earlier):
                rank -= earlier_rank
            elif np.abs(_unit_means(part, units)).max() > _ROUNDING:  # crossed, but not evenly
                return None
        parts.append(_unit_means(remainder, units))
        ranks.append(rank)
        remainder = remainder - parts[-1]
    parts.append(remainder)
    ranks.append(len(data) - sum(ranks))

    roots = [triangular_root(part[:, :-1]) for part in parts]
    # These are the shares of each effect's information that a stratum holds. All must be 0 or 1.
    efficiencies = np.array([np.linalg.svd(root, compute_uv=False) ** 2 for root in roots])
    in_stratum = efficiencies.round()
    if np.abs(efficiencies - in_stratum).max() > _ROUNDING:
        return None
    df = ranks - in_stratum.sum(axis=1)
    squares = np.array([np.sum(part[:, -1] ** 2) for part in parts])
    if df.min() < 1 or squares.min() < _ROUNDING**2:
        return None
    return MeanSquares(squares / df, df, roots)
