"""How well a fit predicts rows that it has not seen. All metrics honour the weights."""

import numpy as np

from ..arrays import Array
from ..errors import FitError
from ..fitting.crossval import held_out_loss
from ..fitting.estimate import Procedure
from ..formula.design import Coefficients, Design
from .outcome import Outcome

METRICS = {
    "gaussian": ("bias", "residual_variance", "mse", "deviance"),
    "binomial": ("auc", "sensitivity", "specificity", "brier", "deviance"),
    "poisson": ("deviance",),
    "gamma": ("deviance",),
    "cox": ("concordance", "cvl"),
}


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole > 0 else np.nan


def _by_score(eta: Array, y: Array, w: Array) -> tuple[Array, Array, Array]:
    """The distinct scores, with the weight of the cases and of the controls at each."""
    scores, place = np.unique(eta, return_inverse=True)
    return scores, np.bincount(place, w * y), np.bincount(place, w * (1 - y))


def auc(eta: Array, y: Array, w: Array) -> float:
    _, cases, controls = _by_score(eta, y, w)
    return _ratio(cases @ (np.cumsum(controls) - controls / 2), cases.sum() * controls.sum())


def youden_cutoff(eta: Array, y: Array, w: Array) -> float:
    """The score above which calling a case maximizes sensitivity + specificity."""
    scores, cases, controls = _by_score(eta, y, w)
    best = np.argmax(np.cumsum(controls) / controls.sum() - np.cumsum(cases) / cases.sum())
    return float(scores[best : best + 2].mean())


def _weight_beyond(keys: Array, ranks: Array, w: Array, key: Array, rank: Array) -> Array:
    """For each (key, rank), the weight of the items with a larger key and a smaller rank."""
    total, stride = np.zeros(len(key)), keys.max() + 2
    for bit in range(
        int(rank.max(initial=0)).bit_length()
    ):  # ranks below r are one run per bit of r
        places = (ranks >> bit) * stride + keys
        order = np.argsort(places)
        sums, run = np.append(0, np.cumsum(w[order])), ((rank >> bit) - 1) * stride
        low, high = np.searchsorted(places[order], [run + key, run + stride - 1], "right")
        total += (rank >> bit & 1) * (sums[high] - sums[low])
    return total


def concordance(outcome: Outcome, eta: Array, rows: Array) -> float:
    """Harrell's C: each event against the rows of its stratum that are at risk and outlive it."""
    assert outcome.risk is not None
    first, last = outcome.risk.first[rows], outcome.risk.last[rows]
    event, w = outcome.y[rows] > 0, outcome.weights[rows]
    ranks = np.unique(eta[rows], return_inverse=True)[1]
    items = np.append(2 * last + ~event, 2 * first + 1), np.tile(ranks, 2), np.append(w, -w)
    below, up_to, comparable = (
        w[event] @ _weight_beyond(*items, 2 * last[event], rank)
        for rank in (ranks[event], ranks[event] + 1, np.full(event.sum(), len(ranks)))
    )
    return (
        _ratio((below + up_to) / 2, float(comparable))
        if comparable > 1e-9 * w.min() ** 2
        else np.nan
    )


def held_out_metrics(design: Design, procedure: Procedure, test: Array) -> dict[str, float]:
    """Run the procedure without the rows marked in `test`, and score it on them."""
    outcome, training = design.outcome, design.take(~test)
    coefficients = procedure(training).coefficients
    eta, loss = (
        design.eta(coefficients),
        held_out_loss(design, training, Coefficients.of(coefficients))[0],
    )
    if not (np.isfinite(loss) and np.isfinite(eta[test]).all()):
        raise FitError("The held-out deviance is not finite: a prediction overflows.")
    if outcome.risk:
        return {"concordance": concordance(outcome, eta, test), "cvl": -loss}
    y, w = outcome.y[test], outcome.weights[test] / outcome.weights[test].sum()
    deviance, mean = {"deviance": 2 * loss / outcome.weights[test].sum()}, outcome.mean(eta[test])
    if outcome.family == "gaussian":
        bias = w @ (mean - y)
        return {
            "bias": bias,
            "residual_variance": w @ (mean - y - bias) ** 2,
            "mse": w @ (mean - y) ** 2,
        } | deviance
    if outcome.family != "binomial":
        return deviance
    called = eta[test] > youden_cutoff(eta[~test], outcome.y[~test], outcome.weights[~test])
    return {
        "auc": auc(eta[test], y, w),
        "sensitivity": _ratio((w * y) @ called, w @ y),
        "specificity": _ratio((w * (1 - y)) @ ~called, w @ (1 - y)),
        "brier": w @ (y * (1 - mean) ** 2 + (1 - y) * mean**2),
    } | deviance
