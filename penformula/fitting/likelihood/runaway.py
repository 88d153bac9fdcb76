"""The limit of an unpenalized fit in which a few terms separate the outcome."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh

from ...arrays import Floats, Indices, Mask
from ...design.design import Coefficients, Design
from ...penalties.scaling import Scaling
from ..problem import Problem
from ..separation import LEAST_DRIFT, Separation
from .estimability import Runaway

# The limit is approximated by taking this many more steps from where the solver stopped. Each step
# divides the separated rows' information by about e.
_FURTHER_STEPS = 5
_VANISHED = 1e-6  # information below this share of the null model's counts as zero


def _without_rounding(directions: Floats, scaling: Scaling) -> Floats:
    """Return the directions, given as columns, with entries that are rounding error set to 0."""
    dense = len(scaling.sd)
    layout = scaling.design.layout
    slopes = layout.slopes(directions)
    sizes = np.abs(slopes) * np.append(scaling.sd, np.ones(layout.n_slopes - dense))[:, None]
    least = _VANISHED * sizes.max(axis=(0, 1))
    noise = np.where(sizes < least, slopes, 0.0)
    # An intercept has absorbed each slope's error times the column's mean, which may be large.
    intercepts = directions[layout.intercepts] + scaling.mean[:dense] @ noise[:, :dense]
    return np.vstack([*(slopes - noise), np.where(np.abs(intercepts) < least, 0.0, intercepts)])


def _lost_levels(design: Design, at_null: Floats, at_limit: Floats) -> dict[int, Mask]:
    """Mark each factor's levels whose rows all carry no information in the limit.

    `at_null` and `at_limit` are linear predictors. A factor that loses no level, or every level, is
    left out of the result.
    """
    outcome = design.outcome
    before = outcome.derivatives(at_null)[1]
    after = outcome.derivatives(at_limit)[1]
    informative = (after > _VANISHED * before).any(axis=0)
    lost = {t: np.bincount(codes, informative) == 0 for t, codes in design.codes.items()}
    return {t: levels for t, levels in lost.items() if levels.any() and not levels.all()}


def find_runaway(
    problem: Problem,
    scaling: Scaling,
    separation: Separation,
    limit: Floats,
    information: Callable[[Floats], tuple[Indices, Floats]],
) -> Runaway:
    """Find the directions whose information vanishes as the coefficients diverge from `limit`.

    `information` returns the fit's columns and their Fisher information at a linear predictor.
    """
    design = problem.design
    at_null = design.eta(problem.vector(problem.null))
    at_limit = design.eta(limit + _FURTHER_STEPS * separation.drift)
    columns, left = information(at_limit)
    shares, vectors = eigh(left, information(at_null)[1])
    vanished = Coefficients(columns, vectors[:, shares <= max(_VANISHED, shares[0])])
    directions = problem.coordinates.coefficients(vanished).dense(design.layout.size)
    return Runaway(
        terms=separation.terms,
        drift=separation.drift,
        directions=_without_rounding(directions, scaling),
        lost=_lost_levels(design, at_null, at_limit),
    )


def recentred(design: Design, limit: Floats, runaway: Runaway) -> Floats:
    """Return a separated Cox fit's coefficients, with the arbitrary constant chosen again.

    The new constant gives a mean linear predictor of zero to the rows that stay finite, which are
    taken to be the rows that move with the median row.
    """
    outcome = design.outcome
    moves = design.eta(runaway.drift) - outcome.offset
    usual = np.quantile(moves[outcome.rows], 0.5, method="higher")
    stays = np.abs(moves - usual) < LEAST_DRIFT
    shift = np.average(design.eta(limit), weights=outcome.weights * stays)
    return np.append(limit[:-1], limit[-1] - shift)
