"""The proportional odds model, for ordered classes (McCullagh 1980)."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.special import expit, log_expit

from ..arrays import Floats, read_only
from ..solver.losses.data import ORDINAL
from ..solver.losses.evaluate import derivatives_at
from .base import Predicted, leaves_enough
from .many_classes import ManyClasses
from .observations import Observations
from .ranking import concordance

_MOST_INDICATORS = 10  # with more classes, predictors are imputed from a cubic in the rank


def _sides(values: Floats, axis: int, beyond: float) -> tuple[Floats, Floats]:
    """Return the values at each class's lower and upper threshold, from those of the thresholds.

    The lowest class gets `beyond` for its lower threshold, and the highest gets -`beyond`.
    """
    edge = np.full_like(values.take([0], axis), beyond)
    return np.concatenate([edge, values], axis), np.concatenate([values, -edge], axis)


class Ordinal(ManyClasses):
    """The cumulative logit model: eta_m is the logit of P(Y > m), which is x'b - zeta_m.

    All the linear predictors share one equation, and the intercepts are minus the thresholds zeta.
    """

    name = "ordinal"
    title = "Proportional odds"
    metrics = ("concordance", "brier", "deviance")
    kernel = ORDINAL
    has_events = False
    is_ordered = True

    @cached_property
    def mixing(self) -> Floats:
        return read_only(np.ones((self.thresholds, 1)))

    @property
    def thresholds(self) -> int:
        return len(self.classes) - 1

    @property
    def may_drop_intercept(self) -> bool:
        return False

    def log_probabilities(self, eta: Floats) -> Floats:
        """Return log(expit(a) - expit(b)) for each class's two predictors, without cancellation."""
        a, b = _sides(eta, 0, np.inf)
        with np.errstate(divide="ignore", invalid="ignore"):  # a row may have no prediction
            return log_expit(a) + log_expit(-b) + np.log(-np.expm1(b - a))

    def log_probability_changes(self, eta: Floats, columns: Floats) -> Floats:
        a, b = _sides(eta, 0, np.inf)
        in_a, in_b = _sides(columns, 1, 0.0)
        with np.errstate(over="ignore"):
            return expit(-a) * in_a - expit(b) * in_b + (in_a - in_b) / np.expm1(a - b)

    def information_parts(
        self, data: Observations, eta: Floats, columns: Floats
    ) -> tuple[Floats, Floats]:
        """Return a part for each linear predictor, and one for each gap between two of them."""
        derivatives = derivatives_at(self.loss(data), eta)
        curvature = np.vstack([derivatives.diagonal.reshape(eta.shape), derivatives.risk[:-1]])
        return np.concatenate([columns, np.diff(columns, axis=1)], axis=1), curvature

    def by_equation(self, eta: Floats, gradient: Floats, diagonal: Floats) -> tuple[Floats, Floats]:
        gradient, diagonal = (own.reshape(eta.shape) for own in (gradient, diagonal))
        return gradient.sum(axis=0, keepdims=True), diagonal.sum(axis=0, keepdims=True)

    def curvature(self, data: Observations) -> float:
        """Return (1 - sum p^3) / 3, the information on a shift of all thresholds."""
        return float(1 - (self.shares(data) ** 3).sum()) / 3

    def null_intercept(self, data: Observations) -> tuple[Floats, bool]:
        shares = self.shares(data)
        logits = np.log(np.cumsum(shares[::-1])[::-1][1:] / np.cumsum(shares)[:-1])
        return logits[:, None] - data.share @ data.offset, not data.offset.any()

    def scarce_outcomes(self, data: Observations) -> float:
        """Return twice the number of rows on the rarer side of the most even threshold."""
        below = np.cumsum(self.shares(data))[:-1]
        return float(2 * np.minimum(below, 1 - below).max() * data.represented)

    def is_ordinary_limit(self, data: Observations, loss: float, terms: int, size: int) -> bool:
        return leaves_enough(loss, self.null_loss(data), terms)

    def outcome_regressors(self, data: Observations) -> Floats:
        if len(self.classes) <= _MOST_INDICATORS:
            return super().outcome_regressors(data)
        shares = self.shares(data)
        rank = (np.cumsum(shares) - shares / 2)[data.y.astype(int)] - 0.5
        return np.array([rank, rank**2, rank**3])

    def score(self, data: Observations, held_out: Predicted) -> dict[str, float]:
        """Add the concordance: the share of pairs in different classes that eta ranks rightly."""
        test = held_out.test
        # As survival data, each row has an event, and the higher its class the sooner.
        times = len(self.classes) - data.y[test].astype(int)
        events = np.ones(len(times), bool)
        harrell = concordance(0 * times, times, events, data.weights[test], held_out.eta[0, test])
        return {"concordance": harrell, **super().score(data, held_out)}
