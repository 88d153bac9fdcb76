"""The losses of a response with K classes: multinomial, and ordinal with proportional odds.

`Loss.y` holds each row's class, from 0. A row has several linear predictors, so eta and the arrays
of derivatives are predictors by rows, flattened. Besides its own class, each row counts for
`Loss.counts[k]` of a row of class k. Those counts are 0 unless a resample lacks the class.
"""

import math

from ...arrays import Floats
from ..compiling import inlined, inner, summing
from .data import Derivatives, Loss
from .series import exp, log1p


@summing
def _exponentiate(eta: Floats, top: Floats, out: Floats, sums: Floats) -> None:
    """Set `out` to exp(eta - top), and add it to `sums`."""
    for i in range(len(out)):
        out[i] = exp(eta[i] - top[i])
        sums[i] += out[i]


@inner
def multinomial(loss: Loss, eta: Floats, derivatives: Derivatives) -> float:
    """Return the mean of log(sum_k exp(eta_k)) - eta_y, and fill `derivatives`.

    `derivatives.risk` gets the probabilities p, and `diagonal` gets p times the rows' shares.
    """
    y, weights, counts = loss.y, loss.weights, loss.counts
    gradient, diagonal, p, _, cells = derivatives
    classes, rows = p.shape
    top = cells[:rows]
    sums = cells[rows:]
    for i in range(rows):
        top[i] = -math.inf
        sums[i] = 0.0
    trials = 1.0
    for k in range(classes):
        trials += counts[k]
        own = eta[k * rows :]
        for i in range(rows):
            top[i] = max(top[i], own[i])
    for k in range(classes):
        _exponentiate(eta[k * rows :], top, p[k], sums)
    for i in range(rows):
        top[i] += math.log(sums[i])
        sums[i] = 1.0 / sums[i]

    mean = 0.0
    for k in range(classes):
        at = k * rows
        mean += _class_terms(
            y, weights, loss.total, k, counts[k], trials, eta[at:], top, sums, p[k], gradient[at:]
        )
        own = diagonal[at:]
        for i in range(rows):
            own[i] = weights[i] * (trials / loss.total) * p[k, i]
    return mean


@summing
def _class_terms(
    y: Floats,
    weights: Floats,
    total: float,
    k: int,
    count: float,
    trials: float,
    eta: Floats,
    log_sums: Floats,
    inverse_sums: Floats,
    p: Floats,
    gradient: Floats,
) -> float:
    """Return class k's part of the multinomial loss, normalize its p, and fill its gradient."""
    mean = 0.0
    scale = 1.0 / total
    for i in range(len(y)):
        share = scale * weights[i]
        observed = share * ((y[i] == k) + count)
        p[i] *= inverse_sums[i]
        gradient[i] = share * trials * p[i] - observed
        mean += observed * (log_sums[i] - eta[i])
    return mean


@inner
def multinomial_product(derivatives: Derivatives, v: Floats, out: Floats) -> None:
    """Set `out` to H v, where a row's Hessian is its share times diag(p) - p p'."""
    _, diagonal, p, _, mean = derivatives
    classes, rows = p.shape
    for i in range(rows):
        mean[i] = 0.0
    for k in range(classes):
        own = v[k * rows :]
        for i in range(rows):
            mean[i] += p[k, i] * own[i]
    for k in range(classes):
        at = k * rows
        for i in range(rows):
            out[at + i] = diagonal[at + i] * (v[at + i] - mean[i])


@summing
def _threshold_terms(
    y: Floats,
    weights: Floats,
    total: float,
    counts: Floats,
    m: int,
    below: float,
    above: float,
    eta: Floats,
    gradient: Floats,
    diagonal: Floats,
    coupling: Floats,
) -> float:
    """Return the part of the ordinal loss in eta_m, and fill its derivatives.

    `below` and `above` are `_narrowness` for the classes m and m + 1, on either side of eta_m.
    """
    mean = 0.0
    scale = 1.0 / total
    log_above = math.log1p(above)
    count_below = counts[m]
    count_above = counts[m + 1]
    for i in range(len(y)):
        failures = scale * weights[i] * ((y[i] == m) + count_below)
        successes = scale * weights[i] * ((y[i] == m + 1) + count_above)
        trials = failures + successes
        odds = exp(-abs(eta[i]))
        likelier = 1.0 / (1.0 + odds)
        chance = likelier if eta[i] > 0.0 else odds * likelier
        mean += trials * (log1p(odds) + max(eta[i], 0.0)) + successes * (log_above - eta[i])
        gradient[i] = trials * chance - successes * (1.0 + above) + failures * below
        diagonal[i] = trials * odds * likelier * likelier
        coupling[i] = successes * above * (1.0 + above)
    return mean


@inlined
def _narrowness(gap: float) -> float:
    """Return 1 / (exp(gap) - 1) for the gap between a class's two thresholds, or NaN if crossed."""
    return 1.0 / math.expm1(gap) if gap > 0.0 else math.nan


@inner
def ordinal(loss: Loss, eta: Floats, derivatives: Derivatives) -> float:
    """Return the mean of -log P(y), where eta_m is the logit of P(Y > m), and fill `derivatives`.

    With a = eta_{y-1} and b = eta_y, P(y) is expit(a) expit(-b) (1 - exp(b - a)). The loss is thus
    that of a success at a and a failure at b, plus a term in the gap a - b, which is the same in
    all rows. `diagonal` gets the two logistic curvatures, and `risk` the curvature in the gap.
    """
    gradient, diagonal, coupling = derivatives[:3]
    thresholds, rows = coupling.shape
    used = 0
    while used < rows - 1 and loss.weights[used] == 0.0:
        used += 1
    mean = 0.0
    below = 0.0
    for m in range(thresholds):
        at = m * rows
        above = _narrowness(eta[at + used] - eta[at + rows + used]) if m + 1 < thresholds else 0.0
        mean += _threshold_terms(
            loss.y,
            loss.weights,
            loss.total,
            loss.counts,
            m,
            below,
            above,
            eta[at:],
            gradient[at:],
            diagonal[at:],
            coupling[m],
        )
        below = above
    return mean


@inner
def ordinal_product(derivatives: Derivatives, v: Floats, out: Floats) -> None:
    """Set `out` to H v, where a row's Hessian is tridiagonal in its linear predictors."""
    _, diagonal, coupling = derivatives[:3]
    thresholds, rows = coupling.shape
    for j in range(len(diagonal)):
        out[j] = diagonal[j] * v[j]
    for m in range(thresholds - 1):
        at = m * rows
        for i in range(rows):
            pull = coupling[m, i] * (v[at + i] - v[at + rows + i])
            out[at + i] += pull
            out[at + rows + i] -= pull
