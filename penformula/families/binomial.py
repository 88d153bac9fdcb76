"""Logistic regression, for a 0/1 response or for successes out of trials."""

import numpy as np
import pandas as pd
from scipy.special import expit, gammaln, logit, xlogy

from ..arrays import Floats, Mask
from ..solver.losses.data import BINOMIAL, Loss
from .base import Export, Family, LogLikelihood, Predicted, leaves_enough
from .glm import ROWS_PER_PARAMETER, Glm
from .matched import ConditionalLogistic
from .observations import Observations
from .ranking import auc, ratio, youden_cutoff


class Binomial(Glm):
    """The binomial likelihood with the logit link. `data.y` is each row's share of successes."""

    name = "binomial"
    title = "Logistic"
    ratio = "odds ratio"
    response = "binary"
    metrics = ("auc", "sensitivity", "specificity", "brier", "deviance")
    has_dispersion = False
    explains_deviance = False
    has_events = True
    has_classes = True
    least_squares = False
    kernel = BINOMIAL
    link_name = "Logit"
    separable = True

    def in_strata(self) -> Family:
        return ConditionalLogistic()

    def link(self, mean: Floats) -> Floats:
        return logit(mean)

    def mean(self, eta: Floats) -> Floats:
        return expit(eta)

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def deviance_constant(self, data: Observations) -> float:
        y = data.y
        if np.array_equal(y, y > 0):
            return 0.0
        return float(data.share @ (xlogy(y, y) + xlogy(1 - y, 1 - y)))

    def check(self, data: Observations) -> tuple[Mask, str]:
        return (data.y < 0) | (data.y > 1), "The share {} is not between 0 and 1"

    def varies(self, data: Observations) -> bool:
        return bool(np.ptp(data.y[data.rows]) > 0)

    def may_be_overdispersed(self, data: Observations) -> bool:
        return data.trials is not None and bool(data.trials.max() > 1)

    def curvature(self, data: Observations) -> float:
        return data.average * (1 - data.average)

    def null_intercept(self, data: Observations) -> tuple[float, bool]:
        return float(logit(data.average) - data.share @ data.offset), not data.offset.any()

    def most_parameters(self, data: Observations) -> int:
        """Return n for a response with trials, and n - 1 for 0/1, which has no saturated fit."""
        return data.nobs - 1 if data.trials is None else data.nobs

    def testable_parameters(self, data: Observations) -> float:
        """Return n / 5 for a response with trials, and the rarer outcome's count / 2.5 for 0/1."""
        balance = 2 * min(data.average, 1 - data.average) if data.trials is None else 1.0
        return data.nobs / ROWS_PER_PARAMETER * balance

    def scarce_outcomes(self, data: Observations) -> float:
        """Return twice the number of successes or of failures, whichever are fewer."""
        return 2 * min(data.average, 1 - data.average) * data.represented

    def is_ordinary_limit(self, data: Observations, loss: float, terms: int, size: int) -> bool:
        # A model that predicted every trial perfectly would have this mean loss, at most 0.
        perfect = self.deviance_constant(data)
        return leaves_enough(loss - perfect, self.null_loss(data) - perfect, terms)

    def best_loglike(self, data: Observations) -> float:
        """Return the weighted sum of log choose(trials, successes), or 0 for a 0/1 response."""
        if data.trials is None:
            return 0.0
        n = data.trials[data.rows]
        successes = n * data.y[data.rows]
        log_choose = gammaln(n + 1) - gammaln(successes + 1) - gammaln(n - successes + 1)
        return float(data.weights[data.rows] / n @ log_choose)

    def log_likelihood(self, data: Observations, loss: Loss) -> LogLikelihood:
        saturated = loss.constant * data.total + self.best_loglike(data)
        return lambda value: saturated - value * data.total

    def raw_parts(self, data: Observations) -> tuple[Floats, Floats]:
        """Return y and ones, so that the unadjusted mean is the observed share at any offset."""
        return data.y, np.ones(len(data.y))

    def cutoff(self, data: Observations, eta: Floats) -> float:
        return youden_cutoff(eta[data.rows], data.y[data.rows], data.weights[data.rows])

    def score(self, data: Observations, held_out: Predicted) -> dict[str, float]:
        eta, test, _, cutoff = held_out
        y = data.y[test]
        share = data.weights[test] / data.weights[test].sum()
        risk = self.mean(eta[test])
        called = eta[test] > cutoff
        cases = share * y
        controls = share * (1 - y)
        return {
            "auc": auc(eta[test], y, share),
            "sensitivity": ratio(cases[called].sum(), cases.sum()),
            "specificity": ratio(controls[~called].sum(), controls.sum()),
            "brier": float(cases @ (1 - risk) ** 2 + controls @ risk**2),
            **super().score(data, held_out),
        }

    def endog(self, data: Observations, export: Export) -> pd.Series | pd.DataFrame:
        """Return successes and failures as two columns, if the response has trials."""
        if data.trials is None:
            return super().endog(data, export)
        counts = np.column_stack([data.y, 1 - data.y]) * data.trials[:, None]
        names = export.variables if len(export.variables) == 2 else ["successes", "failures"]
        return pd.DataFrame(counts, export.exog.index, names)
