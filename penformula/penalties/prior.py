"""The weak normal prior that keeps a separating term finite.

The prior's scale is that of Gelman, Jakulin, Pittau and Su (2008).
"""

import numpy as np
from scipy import sparse

from ..arrays import Floats, dense
from .coordinates import ABSENT, Coordinates

PRIOR_SD = 2.5  # the prior standard deviation of the log ratio between two levels or values


def _distinct_rows(coordinates: Coordinates, term: int) -> tuple[Floats, sparse.csr_array]:
    """Return the distinct rows of a term's columns, and the map from theta to its coefficients."""
    design = coordinates.design
    if term in coordinates.levels:
        place = coordinates.levels[term]
        columns = np.unique(place[place != ABSENT])  # one column for each fused set
        return np.eye(len(columns)), sparse.eye_array(coordinates.width, format="csr")[columns]
    span = design.layout.span(term)
    if main := design.layout.factors.get(term):
        rows = np.unique(main.coding[np.unique(design.codes[term][design.outcome.rows])], axis=0)
    else:
        rows = np.unique(dense(design.x[:, span])[design.outcome.rows], axis=0)
    # Ridge may have rotated the penalized columns, but never the free ones, which come first.
    return rows, sparse.csr_array(coordinates.original.transform[span, : coordinates.width])


def prior_precision(coordinates: Coordinates, term: int) -> sparse.csr_array:
    """Return the matrix Q for which theta'Q theta / 2 is the prior's addition to the mean loss.

    With b the term's coefficients, S the sample covariance of the distinct rows of the term's
    columns, and M the sample size over the null model's dispersion, that addition is

        rank(S) b'S b / (2.5^2 M).

    The log ratio between two distinct rows then has a prior standard deviation of 2.5, whatever the
    contrasts or units: exactly for a 0/1 variable or a factor, and otherwise on average.
    """
    rows, to_coefficients = _distinct_rows(coordinates.shallow, term)
    centred = rows - rows.mean(axis=0)
    spread = np.ptp(rows, axis=0)
    rank = np.linalg.matrix_rank(centred / np.where(spread > 0, spread, 1.0))
    covariance = centred.T @ centred / max(len(rows) - 1, 1)
    outcome = coordinates.design.outcome
    null = outcome.offset + outcome.family.null_intercept(outcome)[0]
    size = outcome.represented / outcome.family.dispersion(outcome, null, 1)
    precision = 2 * rank * covariance / (PRIOR_SD**2 * size)
    if outcome.family.n_equations > 1:  # a ratio is then the difference of two coefficients
        precision *= 2
    return coordinates.at_depth(to_coefficients.T @ sparse.csr_array(precision) @ to_coefficients)
