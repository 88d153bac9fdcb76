"""The response side of a model: its loss for the solver, and its likelihood for the user."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, logit, xlogy

from ..arrays import Array
from ..solver.losses.data import SLOT, Loss
from ..solver.losses.evaluate import derivatives_at, mean_loss

FAMILIES = ("gaussian", "binomial", "poisson", "gamma", "cox")  # in the order of Loss.family


# Times are tied if coxph would tie them, by their gap over the mean time. They must also agree to
# five digits, since very skewed times have real gaps that are small beside their mean.
TIME_ROUNDING = float(np.sqrt(np.finfo(float).eps))
TIME_DIGITS = 1e-5


def time_tolerance(times: Array, mean: float) -> Array:
    """How far below each of these a time may lie, and differ from it only by rounding."""
    return np.minimum(TIME_ROUNDING * mean, TIME_DIGITS * np.abs(times))


def tie_close_times(times: Array) -> Array:
    """Times that differ only by rounding, each replaced by the least of its run."""
    distinct, place = np.unique(times.ravel(), return_inverse=True)
    apart = np.diff(distinct) > time_tolerance(distinct[1:], distinct.mean())
    opens = np.append(True, apart)
    return distinct[opens][np.cumsum(opens) - 1][place].reshape(times.shape)


class RiskSets(NamedTuple):
    """Survival times, and their slots as `Loss` describes them."""

    start: Array | None
    stop: Array
    stratum: Array
    efron: bool
    first: Array
    last: Array
    times: Array  # by slot; -inf for a stratum's empty one

    @classmethod
    def of(
        cls, start: Array | None, stop: Array, event: Array, stratum: Array, efron: bool
    ) -> RiskSets:
        distinct = np.append(-np.inf, np.unique(stop[event > 0]))

        def key(times: Array) -> Array:
            return stratum * len(distinct) + np.searchsorted(distinct, times, "right") - 1

        exits, empty = key(stop), stratum * len(distinct)
        slots = np.unique(np.append(exits[event > 0], empty))
        first = np.searchsorted(slots, empty if start is None else key(start), "right") - 1
        last = np.searchsorted(slots, exits, "right") - 1
        return cls(start, stop, stratum, efron, first, last, distinct[slots % len(distinct)])


@dataclass(frozen=True, eq=False)
class Outcome:
    family: str
    y: Array  # binomial: the share of successes; Cox: 1 for an event
    weights: Array  # times the trials, if any
    offset: Array
    trials: Array | None = None
    risk: RiskSets | None = None

    def take(self, rows: Array) -> Outcome:
        return replace(self, weights=self.weights * rows)

    def subset(self, rows: Array) -> Outcome:
        """A GLM's outcome with the other rows removed."""
        trials = None if self.trials is None else self.trials[rows]
        return Outcome(self.family, self.y[rows], self.weights[rows], self.offset[rows], trials)

    @cached_property
    def rows(self) -> Array:
        return self.weights > 0

    @cached_property
    def nobs(self) -> int:
        return int(self.rows.sum())

    @cached_property
    def information(self) -> int:
        """What BIC and the limit on df count: rows, or for Cox events."""
        return int(self.y[self.rows].sum()) if self.risk else self.nobs

    @cached_property
    def sample_size(self) -> float:
        """The observations that the rows stand for. Weights count only if they are whole."""
        weights = self.weights[self.rows]
        if np.array_equal(weights, np.round(weights)):
            return float(weights.sum())
        return float(self.nobs if self.trials is None else self.trials[self.rows].sum())

    @cached_property
    def share(self) -> Array:
        return self.weights / self.weights.sum()

    @cached_property
    def average(self) -> float:
        return float(self.share @ self.y)

    @property
    def curvature(self) -> float:
        """The null model's mean curvature v."""
        mean = self.average
        by_family = {"binomial": mean * (1 - mean), "poisson": mean, "cox": mean or 1.0}
        return by_family.get(self.family, 1.0)

    @cached_property
    def unit(self) -> float:
        """The unit of the linear predictor: sd(y) for gaussian, else 1."""
        if self.family != "gaussian":
            return 1.0
        y = self.y - self.offset
        return float(np.sqrt(self.share @ (y - self.share @ y) ** 2))

    @property
    def null_intercept(self) -> float:
        """The intercept-only fit; with a binomial offset, a value near it."""
        if self.family == "gaussian":
            return self.average - self.share @ self.offset
        if self.family == "binomial":
            return logit(self.average) - self.share @ self.offset
        if self.family == "poisson":
            return np.log(self.average / (self.share @ np.exp(self.offset)))
        return np.log(self.share @ (self.y * np.exp(-self.offset))) if not self.risk else 0.0

    @cached_property
    def loss(self) -> Loss:
        y, w, constant = self.y, self.weights, 0.0
        if self.family == "binomial" and not np.array_equal(y, y > 0):
            constant = self.share @ (xlogy(y, y) + xlogy(1 - y, 1 - y))
        elif self.family == "poisson":
            constant = self.share @ (xlogy(y, y) - y)
        elif self.family == "gamma":
            constant = -self.share @ np.log(y) - 1
        cells = np.empty((0, 0), np.uint32)
        slots = np.empty(0, SLOT)
        if risk := self.risk:
            both = [2 * risk.last + y] + ([] if risk.start is None else [2 * risk.first])
            cells = np.array(both, np.uint32)
            slots = np.empty(len(risk.times), SLOT)
            slots["opens"] = np.isinf(risk.times)
            slots["events"] = np.bincount(risk.last[w * y > 0], minlength=len(slots))
            slots["weight"] = np.bincount(risk.last, w * y, len(slots))
        # Workers may be handed read-only arrays, which numba would compile for anew.
        y, w, offset = (
            np.require(np.asarray(array), requirements=["C", "W"]) for array in (y, w, self.offset)
        )
        kernel = FAMILIES.index(self.family)
        separable = self.family in ("binomial", "poisson", "cox")
        efron = bool(risk and risk.efron)
        total = float(w.sum())
        return Loss(
            kernel,
            self.family == "gaussian",
            not risk,
            separable,
            y,
            w,
            offset,
            total,
            float(constant),
            efron,
            cells,
            slots,
        )

    @cached_property
    def perfect_loss(self) -> float:
        """The mean loss of a model that foretells each trial, or the order of all events."""
        loss = self.loss
        if not self.risk:
            return loss.constant
        # Each risk set is then its tied events alone, with equal hazards.
        slots = loss.slots[loss.slots["events"] > 0]
        ties = slots["events"]
        mass = slots["weight"]
        efron = gammaln(ties + 1) / ties - np.log(ties) if loss.efron else 0.0
        return float(mass @ (np.log(mass) + efron) / loss.total)

    def mean(self, eta: Array) -> Array:
        """The inverse link; for Cox, the hazard ratio."""
        if self.family == "gaussian":
            return eta
        with np.errstate(over="ignore"):
            return expit(eta) if self.family == "binomial" else np.exp(eta)

    def dispersion(self, eta: Array, parameters: float) -> float:
        """Pearson's estimate for gaussian and gamma, else 1."""
        if self.family not in ("gaussian", "gamma"):
            return 1.0
        y, eta = self.y[self.rows], eta[self.rows]
        residual = y - eta if self.family == "gaussian" else y * np.exp(-eta) - 1
        return float(self.weights[self.rows] @ residual**2 / max(self.nobs - parameters, 1))

    @cached_property
    def _likelihood_constant(self) -> float:
        y, w = self.y[self.rows], self.weights[self.rows]
        if self.family == "gaussian":
            return np.log(w).sum() / 2
        if self.family == "poisson":
            return w @ (xlogy(y, y) - y - gammaln(y + 1))
        constant = self.loss.constant * self.loss.total
        if self.trials is not None:
            n = self.trials[self.rows]
            constant += w / n @ (gammaln(n + 1) - gammaln(n * y + 1) - gammaln(n - n * y + 1))
        return constant

    def loglike_of_loss(self, value: float) -> float:
        """statsmodels' log-likelihood from the mean loss, for every family but gamma."""
        half_deviance = value * self.loss.total
        if self.family != "gaussian":
            return float(self._likelihood_constant - half_deviance)
        # The floor is the rounding error of a perfect fit, whose likelihood is infinite.
        variance = max(2 * half_deviance, 1e-28 * self.unit**2 * self.loss.total) / self.nobs
        return float(self._likelihood_constant - self.nobs / 2 * (np.log(2 * np.pi * variance) + 1))

    def loglike(self, eta: Array, dispersion: float) -> float:
        """The log-likelihood. Only gamma's depends on the dispersion."""
        if self.family != "gamma":
            return self.loglike_of_loss(mean_loss(self.loss, eta))
        y, shape = self.y[self.rows], self.weights[self.rows] / max(dispersion, 1e-28)
        log_ratio = np.log(shape * y) - eta[self.rows]
        return float((shape * log_ratio - np.exp(log_ratio) - gammaln(shape) - np.log(y)).sum())

    def residual(self, eta: Array) -> Array:
        """Response minus fit; for Cox, the martingale residual."""
        if not self.risk:
            return self.y - self.mean(eta)
        point = derivatives_at(self.loss, eta)
        return -point.gradient / self.share

    def log_hazard(self, eta: Array) -> Array:
        """By slot, the log of the baseline hazard's jump, with the fit's rule for ties."""
        point = derivatives_at(self.loss, eta)
        jumps = point.sums["hazard"]
        logs = np.log(jumps, out=np.full(len(jumps), -np.inf), where=jumps > 0)
        return logs - point.sums["top"]
