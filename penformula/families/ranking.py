"""Weighted measures of how well a linear predictor ranks the rows: the AUC and Harrell's C.

`w` holds the rows' weights. `y` is each row's share of cases, so a row with trials counts partly as
a case and partly as a control.
"""

import numpy as np

from ..arrays import Floats, Indices, Mask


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


def _weight_beyond(keys: Indices, ranks: Indices, w: Floats, key: Indices, rank: Indices) -> Floats:
    """Return, for each query, the total weight of the items with a larger key and a smaller rank.

    `keys`, `ranks` and `w` describe the items, and `key` and `rank` describe the queries. As in a
    Fenwick tree, the ranks below r split into one run for each set bit of r, so one sort for each
    bit answers all the queries.
    """
    total = np.zeros(len(key))
    stride = keys.max() + 2
    for bit in range(int(rank.max(initial=0)).bit_length()):
        places = (ranks >> bit) * stride + keys
        order = np.argsort(places)
        sums = np.append(0, np.cumsum(w[order]))
        run = ((rank >> bit) - 1) * stride
        low = np.searchsorted(places[order], run + key, "right")
        high = np.searchsorted(places[order], run + stride - 1, "right")
        total += (rank >> bit & 1) * (sums[high] - sums[low])
    return total


def concordance(enters: Indices, leaves: Indices, event: Mask, w: Floats, eta: Floats) -> float:
    """Return Harrell's C, or NaN if no pair of rows is comparable.

    Each event is paired with the rows of its stratum that are at risk at its time and have no event
    at that time. A pair is weighted by the product of its rows' weights. It is concordant if the
    event has the higher eta, and a tie in eta counts as a half. `enters` and `leaves` are the slots
    of `RiskSets`.
    """
    ranks = np.unique(eta, return_inverse=True)[1]
    # Each row is two items: +w at its exit and -w at its entry. Beyond an event's key, the two
    # cancel unless the row is at risk at the event.
    keys = np.append(2 * leaves + ~event, 2 * enters + 1)
    signed = np.append(w, -w)

    def pairs_ranked_below(rank: Indices) -> float:
        """Return the weight of the pairs whose other row ranks below the event's `rank`."""
        beyond = _weight_beyond(keys, np.tile(ranks, 2), signed, 2 * leaves[event], rank)
        return float(w[event] @ beyond)

    comparable = pairs_ranked_below(np.full(event.sum(), len(ranks)))
    if comparable <= 1e-9 * w.min() ** 2:
        return np.nan
    concordant = pairs_ranked_below(ranks[event])
    concordant_or_tied = pairs_ranked_below(ranks[event] + 1)
    return (concordant + concordant_or_tied) / 2 / comparable
