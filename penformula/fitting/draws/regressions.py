"""Random draws of one column from its regression on other columns, for many chains at once.

An array's first axis is the chain. A matrix of regressors is chains by regressors by cases, and its
first regressor is the constant. The others should be centred, and of about unit size.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ...arrays import Floats, Indices

_RIDGE = 1e-6  # relative to the total weight, so that a collinear regressor does no harm
_FEWEST_NEIGHBOURS = 10  # the fewest cases among which a residual is drawn
_TIE_BREAK = 1e-9  # the random shift that orders the cases with the same fitted value
_PRIOR_SD = 2.5  # of each slope of a logistic regression, which keeps it finite under separation
_MOST_NEWTON_STEPS = 30
_LONGEST_STEP = 2.0
_LAST_STEP = 0.25  # Newton's method does not stop before its step is this short


class Regression(NamedTuple):
    """One column's regression. A case of weight 0 can get a draw, but teaches nothing."""

    regressors: Floats
    used: Indices  # the regressors that this regression has
    codes: Indices  # each case's value or level, by its index; chains by cases
    weights: Floats  # each case's weight, the same in every chain
    # The number of people that each case stands for. Any more weight is a sampling weight.
    people: Floats

    @property
    def size(self) -> float:
        """The number of people from whom the regression is learnt."""
        return float(self.people @ (self.weights > 0))


def _times(matrices: Floats, vectors: Floats) -> Floats:
    """Return each chain's matrix times its vector."""
    return (matrices @ vectors[:, :, None])[:, :, 0]


def _fitted(coefficients: Floats, regressors: Floats) -> Floats:
    """Return each chain's linear predictor for each case."""
    return (coefficients[:, None, :] @ regressors)[:, 0, :]


def gram_of(regressors: Floats, weights: Floats) -> Floats:
    """Return each chain's X' W X. `weights` is by case, or chains by cases."""
    scaled = regressors * np.sqrt(weights)[..., None, :]
    return scaled @ scaled.transpose(0, 2, 1)


def _neighbours(
    fitted: Floats, wanted: Floats, weights: Floats, count: int, random: np.random.Generator
) -> Indices:
    """Draw `count` cases near each `wanted` fitted value, with chances in proportion to `weights`.

    The cases are among the k nearest, for k the square root of their number. The result is chains
    by wanted values by `count`.
    """
    chains, cases = fitted.shape
    k = min(max(round(cases**0.5), _FEWEST_NEIGHBOURS), cases)
    fitted = fitted + _TIE_BREAK * random.random(fitted.shape)
    wanted = wanted + _TIE_BREAK * random.random(wanted.shape)
    order = np.argsort(fitted, axis=1)
    ordered = np.take_along_axis(fitted, order, 1)
    # The k nearest cases are consecutive, and move up by one as each of these points is passed.
    switches = (ordered[:, : cases - k] + ordered[:, k:]) / 2
    first = np.array([own.searchsorted(at) for own, at in zip(switches, wanted)])[:, :, None]
    first += cases * np.arange(chains)[:, None, None]
    chances = random.random((*wanted.shape, count))
    if np.ptp(weights) == 0:
        return order.ravel()[first + (chances * k).astype(int)]
    total = np.append(0.0, np.cumsum(weights[order]))
    drawn = total.searchsorted(total[first] + chances * (total[first + k] - total[first])) - 1
    return order.ravel()[np.clip(drawn, first, first + k - 1)]


def _rounded(drawn: Floats, values: Floats, random: np.random.Generator) -> Indices:
    """Round each number to one of the two `values` around it, at random so as to keep its mean."""
    place = np.interp(drawn, values, np.arange(len(values)))
    return np.minimum(place + random.random(drawn.shape), len(values) - 1).astype(int)


def draw_numbers(
    regression: Regression,
    gram: Floats,
    values: Floats,
    new: Indices,
    count: int,
    random: np.random.Generator,
) -> Indices:
    """Draw `count` of the ascending `values` for each `new` case, and return their indices.

    A draw is a linear regression's prediction, at coefficients drawn from their sampling
    distribution, plus the residual of a case with a similar fitted value. Those local residuals
    carry any skewness, curvature or unequal spread (Schenker and Taylor 1996). `gram` is X' W X.
    """
    regressors, used, codes, weights, people = regression
    y = values[codes]
    # The regression of unit noise on X has the estimate's sampling distribution, per unit of sd.
    noise = random.standard_normal(y.shape) / np.sqrt(people)
    sides = np.stack([y * weights, noise * weights], axis=1) @ regressors.transpose(0, 2, 1)
    system = gram[:, used[:, None], used] + _RIDGE * weights.sum() * np.eye(len(used))
    solved = np.zeros(sides.shape)
    solved[:, :, used] = np.linalg.solve(system, sides[:, :, used].swapaxes(1, 2)).swapaxes(1, 2)
    fitted, errors = (solved @ regressors).swapaxes(0, 1)

    known = np.flatnonzero(weights)
    df = max(regression.size - len(used), 3)
    inflation = np.sqrt(regression.size / random.chisquare(df, (len(y), 1)))
    residuals = (y - fitted).take(known, axis=1) * inflation
    sd = np.sqrt(residuals**2 @ weights[known] / weights.sum())
    predicted = fitted[:, new] + sd[:, None] * errors[:, new]
    near = _neighbours(fitted.take(known, axis=1), fitted[:, new], weights[known], count, random)
    local = np.take_along_axis(residuals[:, None, :], near, 2)
    return _rounded(predicted[:, :, None] + local, values, random)


def _logistic_coefficients(
    regressors: Floats,
    y: Floats,
    weights: Floats,
    people: Floats,
    estimate: Floats,
    random: np.random.Generator,
) -> Floats:
    """Draw logistic coefficients from the normal approximation to their posterior.

    Newton's method starts from `estimate`, and leaves the posterior mode there.
    """
    prior = np.full(estimate.shape[1], _PRIOR_SD**-2)
    prior[0] /= 10  # the constant must be able to describe a rare level
    # The error after a step is of the order of its square, and a standard error of 1 / sqrt(n).
    last_step = min(_LAST_STEP, 1.5 * (people.sum() + 1) ** -0.25)
    for _ in range(_MOST_NEWTON_STEPS):
        mean = expit(_fitted(estimate, regressors))
        variance = mean * (1 - mean)
        inverse = np.linalg.inv(gram_of(regressors, weights * variance) + np.diag(prior))
        step = _times(inverse, _times(regressors, weights * (y - mean)) - prior * estimate)
        length = np.abs(step).max(axis=1, keepdims=True)
        estimate += step / np.maximum(length / _LONGEST_STEP, 1)
        if length.max() < last_step:
            break
    errors = weights * np.sqrt(variance / people) * random.standard_normal(variance.shape)
    from_prior = np.sqrt(prior) * random.standard_normal(estimate.shape)
    return estimate + _times(inverse, _times(regressors, errors) + from_prior)


def draw_levels(
    regression: Regression, estimates: Floats, new: Indices, count: int, random: np.random.Generator
) -> Indices:
    """Draw `count` levels for each `new` case, and return their indices.

    Each level but the last has a logistic regression for being that level, and not a later one.
    `estimates` has a row of starting coefficients for each of those, and is updated.
    """
    regressors, used, codes, weights, people = regression
    regressors = regressors.take(used, axis=1)
    of_new = regressors.take(new, axis=2)
    drawn = np.zeros((len(codes), len(new), count), int)
    for level, start in enumerate(estimates):
        open_weights = weights * (codes >= level)
        cases = np.flatnonzero(open_weights.any(axis=0))
        estimate = np.tile(start, (len(codes), 1))
        coefficients = _logistic_coefficients(
            regressors.take(cases, axis=2),
            1.0 * (codes[:, cases] == level),
            open_weights[:, cases],
            people[cases],
            estimate,
            random,
        )
        start[:] = estimate.mean(axis=0)
        chance = expit(_fitted(coefficients, of_new))[:, :, None]
        drawn += (drawn == level) & (random.random(drawn.shape) >= chance)
    return drawn
