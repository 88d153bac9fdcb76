"""How well scores rank the rows: the AUC and Harrell's C. Both honour the weights."""

import numpy as np

from ..arrays import Floats, Indices, Mask


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole > 0 else np.nan


def _by_score(eta: Floats, y: Floats, w: Floats) -> tuple[Floats, Floats, Floats]:
    """The distinct scores, with the weight of the cases and of the controls at each."""
    scores, place = np.unique(eta, return_inverse=True)
    cases = np.bincount(place, w * y).astype(float)
    controls = np.bincount(place, w * (1 - y)).astype(float)
    return scores, cases, controls


def auc(eta: Floats, y: Floats, w: Floats) -> float:
    _, cases, controls = _by_score(eta, y, w)
    outranked = np.cumsum(controls) - controls / 2
    return ratio(float(cases @ outranked), cases.sum() * controls.sum())


def youden_cutoff(eta: Floats, y: Floats, w: Floats) -> float:
    """The score above which calling a case maximizes sensitivity + specificity."""
    scores, cases, controls = _by_score(eta, y, w)
    best = np.argmax(np.cumsum(controls) / controls.sum() - np.cumsum(cases) / cases.sum())
    return float(scores[best : best + 2].mean())


def _weight_beyond(keys: Indices, ranks: Indices, w: Floats, key: Indices, rank: Indices) -> Floats:
    """For each (key, rank), the weight of the items with a larger key and a smaller rank.

    The ranks below r fall into one run for each bit of r, so there is one sort for each bit.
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
    """Each event against the rows of its stratum that are at risk then, and outlive it."""
    ranks = np.unique(eta, return_inverse=True)[1]
    # A row counts from the slot in which it leaves, and is taken off again where it enters.
    keys = np.append(2 * leaves + ~event, 2 * enters + 1)
    signed = np.append(w, -w)

    def pairs_ranked_below(rank: Indices) -> float:
        beyond = _weight_beyond(keys, np.tile(ranks, 2), signed, 2 * leaves[event], rank)
        return float(w[event] @ beyond)

    comparable = pairs_ranked_below(np.full(event.sum(), len(ranks)))
    if comparable <= 1e-9 * w.min() ** 2:
        return np.nan
    concordant = pairs_ranked_below(ranks[event])
    concordant_or_tied = pairs_ranked_below(ranks[event] + 1)
    return (concordant + concordant_or_tied) / 2 / comparable
