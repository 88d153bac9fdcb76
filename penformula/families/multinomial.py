"""Multinomial logistic regression, for classes in no order."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.linalg import helmert
from scipy.special import log_softmax

from ..arrays import Floats, read_only
from ..solver.losses.data import MULTINOMIAL
from ..solver.losses.evaluate import derivatives_at
from .base import Predicted, leaves_enough
from .many_classes import ManyClasses
from .observations import Observations


class Multinomial(ManyClasses):
    """The symmetric multinomial model, in which P(Y = k) is proportional to exp(eta_k).

    Each class has an equation of its own, and a column's coefficients sum to zero over the classes.
    """

    name = "multinomial"
    title = "Multinomial logistic"
    metrics = ("accuracy", "brier", "deviance")
    kernel = MULTINOMIAL
    has_events = True
    is_ordered = False

    @cached_property
    def mixing(self) -> Floats:
        """An orthonormal basis of the vectors that sum to zero, as classes by depth."""
        return read_only(np.ascontiguousarray(helmert(len(self.classes)).T))

    @property
    def n_equations(self) -> int:
        return len(self.classes)

    def log_probabilities(self, eta: Floats) -> Floats:
        return log_softmax(eta, axis=0)

    def log_probability_changes(self, eta: Floats, columns: Floats) -> Floats:
        return columns - np.einsum("jki,ki->ji", columns, self.mean(eta))[:, None]

    def information_parts(
        self, data: Observations, eta: Floats, columns: Floats
    ) -> tuple[Floats, Floats]:
        """Return a part for each class, since the information is the variance of the score."""
        curvature = derivatives_at(self.loss(data), eta).diagonal.reshape(eta.shape)
        return self.log_probability_changes(eta, columns), curvature

    def by_equation(self, eta: Floats, gradient: Floats, diagonal: Floats) -> tuple[Floats, Floats]:
        return gradient.reshape(eta.shape), diagonal.reshape(eta.shape) * (1 - self.mean(eta))

    def curvature(self, data: Observations) -> float:
        """Return the mean of the K - 1 non-zero eigenvalues of diag(p) - p p'."""
        shares = self.shares(data)
        return float(shares @ (1 - shares) / self.depth)

    def null_intercept(self, data: Observations) -> tuple[Floats, bool]:
        log_shares = np.log(self.shares(data))
        return (log_shares - log_shares.mean())[:, None], True

    def scarce_outcomes(self, data: Observations) -> float:
        """Return twice the rows outside the largest class, as for two classes, times sqrt(K - 1).

        That factor is from simulation: the inflation grows more slowly than the parameters do.
        """
        return float(2 * (1 - self.shares(data).max()) * data.represented * self.depth**0.5)

    def is_ordinary_limit(self, data: Observations, loss: float, terms: int, size: int) -> bool:
        """Return whether some classes still overlap, however many terms separate the others."""
        return leaves_enough(loss, self.null_loss(data), terms=1)

    def score(self, data: Observations, held_out: Predicted) -> dict[str, float]:
        """Add the accuracy, which is the share of rows whose class is the likeliest."""
        test = held_out.test
        eta = held_out.eta[:, test]
        likeliest = eta >= eta.max(axis=0) - 1e-9  # classes that tie share the credit
        credit = (likeliest & self.indicators(data)[:, test]).sum(axis=0) / likeliest.sum(axis=0)
        accuracy = float(np.average(credit, weights=data.weights[test]))
        return {"accuracy": accuracy, **super().score(data, held_out)}
