"""Weighted measures of how well a linear predictor ranks the rows: the AUC and Harrell's C.

`w` holds the rows' weights. `y` is each row's share of cases, so a row with trials counts partly as
a case and partly as a control.
"""

import numpy as np

from ..arrays import Floats, Indices, Mask
from ..solver.pairs import weigh_pairs


def ratio(part: float, whole: float) -> float:
    """Return part / whole, or NaN unless `whole` is positive."""
    return float(part / whole) if whole > 0 else np.nan


def _by_score(eta: Floats, y: Floats, w: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the sorted distinct values of eta, and the cases' and controls' weight at each."""
    scores, place = np.unique(eta, return_inverse=True)
    cases = np.bincount(place, w * y).astype(float)
    controls = np.bincount(place, w * (1 - y)).astype(float)
    return scores, cases, controls


def auc(eta: Floats, y: Floats, w: Floats) -> float:
    """Return the area under the ROC curve, or NaN if there are no cases or no controls.

    The area is the probability that a case has a higher eta than a control, with ties as a half.
    """
    _, cases, controls = _by_score(eta, y, w)
    outranked = np.cumsum(controls) - controls / 2
    return ratio(float(cases @ outranked), cases.sum() * controls.sum())


def youden_cutoff(eta: Floats, y: Floats, w: Floats) -> float:
    """Return the cut-off on eta that maximizes sensitivity + specificity (Youden's index).

    The cut-off lies midway between two observed values, and rows above it are classed as cases.
    """
    scores, cases, controls = _by_score(eta, y, w)
    best = np.argmax(np.cumsum(controls) / controls.sum() - np.cumsum(cases) / cases.sum())
    return float(scores[best : best + 2].mean())


def concordance(enters: Indices, leaves: Indices, event: Mask, w: Floats, eta: Floats) -> float:
    """Return Harrell's C, or NaN if no pair of rows is comparable.

    Each event is paired with the rows of its stratum that are at risk at its time and have no event
    at that time. A pair is weighted by the product of its rows' weights. It is concordant if the
    event has the higher eta, and a tie in eta counts as a half. `enters` and `leaves` are the slots
    of `RiskSets`.
    """
    scores, ranks = np.unique(eta, return_inverse=True)
    # Going back through a slot, its censored rows join those at risk, its events are paired, and
    # then they join too. The rows that enter in a slot are not at risk there, and go first.
    steps = np.concatenate([4 * enters + 3, 4 * leaves + 2 * ~event, 4 * leaves[event] + 1])
    order = np.argsort(-steps)
    concordant, comparable = weigh_pairs(
        np.concatenate([ranks, ranks, ranks[event]])[order],
        np.concatenate([-w, w, w[event]])[order],
        order >= 2 * len(w),
        np.zeros(len(scores) + 1),
    )
    return concordant / comparable if comparable > 1e-9 * w.min() ** 2 else np.nan
