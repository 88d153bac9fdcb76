"""The exact conditional logistic likelihood of matched sets, in O(n) for any number of cases.

Let each person in a set be a case independently, with probability p = expit(eta + a), and let S
count the cases. Given that S = m, the likelihood is the logistic one divided by P(S = m), whatever
the intercept a. That probability comes from the characteristic function of S at K angles:

    P(S = m) = (1 / K) sum over k of z^-m prod over people of (1 - p + p z),  z = exp(2 pi i k / K)

The sum also counts S = m + K, m - K and so on. With a chosen so that S has a mean near m, those are
below rounding error once K is ten standard deviations of S. So are the terms of all but the first
few angles. The usual recursion (Gail, Lubin and Rubinstein 1981) takes O(n m) instead.

Each slot is a set. Its `events` is m, its `weight` is the set's, and its rows are those of
`Loss.cells[0]` from the previous slot's `stop` to its own. Row i stands for `Loss.counts[i]`
people, and `Derivatives.risk[0]` holds p.
"""

import math

from ...arrays import Floats, Indices
from ..compiling import inner
from .data import Derivatives, Loss

_NEGLIGIBLE = 40.0  # a term below exp(-40) is lost in rounding error
_MOST_STEPS = 100  # in the search for a set's intercept
_NEAR = 0.25  # the mean of S may differ from m by this share of its standard deviation, or of 1


@inner
def _set_intercept(rows: Indices, counts: Floats, cases: int, eta: Floats, p: Floats) -> float:
    """Return an intercept at which the set expects about its number of cases, and fill in p."""
    people = 0.0
    total = 0.0
    least = math.inf
    most = -math.inf
    for i in rows:
        people += counts[i]
        total += counts[i] * eta[i]
        least = min(least, eta[i])
        most = max(most, eta[i])
    log_odds = math.log(cases / (people - cases))
    low = log_odds - most
    high = log_odds - least
    intercept = log_odds - total / people
    for _ in range(_MOST_STEPS):
        excess = -1.0 * cases
        variance = 0.0
        for i in rows:
            p[i] = 1.0 / (1.0 + math.exp(-eta[i] - intercept))
            excess += counts[i] * p[i]
            variance += counts[i] * p[i] * (1.0 - p[i])
        if not excess * excess > _NEAR * _NEAR * max(variance, 1.0):  # true for NaN too
            break
        if excess > 0.0:
            high = intercept
        else:
            low = intercept
        intercept -= excess / variance  # Newton's step, or else bisection
        if not low < intercept < high:
            intercept = 0.5 * (low + high)
    return intercept


@inner
def _product_moments(
    rows: Indices, counts: Floats, cases: int, p: Floats, v: Floats, out: Floats
) -> float:
    """Return P(S = m), and set `out` to E(y y' | S = m) v on the set's rows.

    y counts each row's cases. Each angle adds the second derivatives of its term in eta.
    """
    people = 0.0
    variance = 0.0
    for i in rows:
        people += counts[i]
        variance += counts[i] * p[i] * (1.0 - p[i])
        out[i] = 0.0
    enough = min(max(cases, people - cases) + 1.5, 10.0 * math.sqrt(variance) + 20.0)
    angles = int(enough) // 2 * 2 + 1  # odd, so that no factor 1 - p + p z is zero
    step = _on_circle(1 / angles)
    step_of_phase = _on_circle(-(cases % angles) / angles)
    z = 1 + 0j
    phase = 1 + 0j  # z^-m
    total = 0.0
    for k in range(angles // 2 + 1):  # the other angles give the complex conjugates
        if variance * (1.0 - z.real) > _NEGLIGIBLE:
            break
        term = 2 * phase if k else phase
        along = 0j
        for i in rows:
            factor = complex(1.0 - p[i] + p[i] * z.real, p[i] * z.imag)
            term *= factor if counts[i] == 1.0 else factor ** counts[i]
            along += _scaled(counts[i] * v[i], _tilted(p[i], z))
        total += term.real
        for i in rows:
            tilted = _tilted(p[i], z)
            out[i] += counts[i] * (term * tilted * (_scaled(v[i], 1.0 - tilted) + along)).real
        z *= step
        phase *= step_of_phase
    for i in rows:
        out[i] /= total
    return total / angles


@inner
def _on_circle(turns: float) -> complex:
    return complex(math.cos(2 * math.pi * turns), math.sin(2 * math.pi * turns))


@inner
def _scaled(x: float, z: complex) -> complex:
    """Return x z, without the work of treating x as a complex number."""
    return complex(x * z.real, x * z.imag)


@inner
def _tilted(p: float, z: complex) -> complex:
    """Return p z / (1 - p + p z), for z on the unit circle."""
    q = 1.0 - p
    scale = p / (p * p + q * q + 2.0 * p * q * z.real)
    return _scaled(scale, complex(p + q * z.real, q * z.imag))


@inner
def conditional_likelihood(loss: Loss, eta: Floats, derivatives: Derivatives) -> float:
    """Return minus the conditional log-likelihood over the total weight, and fill `derivatives`.

    As for Cox, `diagonal` holds each row's expected cases, over the total weight.
    """
    gradient = derivatives.gradient
    expected = derivatives.diagonal
    p = derivatives.risk[0]
    weights = loss.weights
    for i in range(len(eta)):
        expected[i] = weights[i] * loss.y[i] / loss.total  # right for a set without information
        gradient[i] = 0.0
    total = 0.0
    start = 0
    for slot in loss.slots:
        rows = loss.cells[0, start : slot.stop]
        start = slot.stop
        intercept = _set_intercept(rows, loss.counts, slot.events, eta, p)
        for i in rows:
            logit = eta[i] + intercept
            total += weights[i] * (math.log1p(math.exp(-abs(logit))) + max(logit, 0.0))
            total -= weights[i] * loss.y[i] * logit
            gradient[i] = slot.weight / slot.events / loss.total  # E(y y') 1 is m E(y)
        chance = _product_moments(rows, loss.counts, slot.events, p, gradient, expected)
        total += slot.weight * math.log(chance)
        for i in rows:
            gradient[i] = expected[i] - weights[i] * loss.y[i] / loss.total
    return total / loss.total


@inner
def hessian_product(loss: Loss, derivatives: Derivatives, v: Floats, out: Floats) -> None:
    """Set `out` to H v, where H is the covariance of y given S, over the total weight.

    v is first centred so that E(y)' v = 0, in `derivatives.cells`. H v is then E(y y') v.
    """
    expected = derivatives.diagonal
    p = derivatives.risk[0]
    centred = derivatives.cells
    for i in range(len(v)):
        out[i] = 0.0
    start = 0
    for slot in loss.slots:
        rows = loss.cells[0, start : slot.stop]
        start = slot.stop
        scale = slot.weight / loss.total
        mean = 0.0
        for i in rows:
            mean += expected[i] * (v[i] - v[rows[0]]) / (scale * slot.events)
        for i in rows:
            centred[i] = scale * (v[i] - v[rows[0]] - mean)
        _product_moments(rows, loss.counts, slot.events, p, centred, out)
