"""Conditional logistic regression, for cases and controls in matched sets."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from ..arrays import Floats, Indices, Mask, read_only
from ..errors import OptionError
from ..solver.losses.data import CONDITIONAL, SLOT, Loss
from ..solver.losses.evaluate import derivatives_at, mean_loss
from .base import Export, Predicted, leaves_enough
from .conditioned import Conditioned
from .cox import partial_likelihood
from .glm import ROWS_PER_PARAMETER
from .observations import Observations
from .ranking import concordance
from .risk_sets import RiskSets


class MatchedSets(NamedTuple):
    """The totals of each matched set, which are 0 for a set that is not in use."""

    people: Floats
    cases: Floats
    weight: Floats  # the set's own weight, which all its rows share

    @classmethod
    def of(cls, data: Observations) -> MatchedSets:
        in_set = _people_in_set(data)
        people = np.bincount(data.strata, in_set).astype(float)
        cases = np.bincount(data.strata, in_set * data.y).astype(float).round()
        return cls(people, cases, np.bincount(data.strata, data.weights) / np.maximum(people, 1))

    @property
    def controls(self) -> Floats:
        return self.people - self.cases

    @property
    def informative(self) -> Mask:
        """Marks the sets with both a case and a control. No other set affects the likelihood."""
        return (self.cases > 0) & (self.controls > 0)


def _people_in_set(data: Observations) -> Floats:
    """Return the number of its set's members that each row stands for."""
    return data.rows * (1.0 if data.trials is None else data.trials.round())


class ConditionalLogistic(Conditioned):
    """The binomial likelihood, given the number of cases in each set of `data.strata`.

    A row with `data.trials` stands for that many members of its set. Any other weight belongs to
    the whole set.
    """

    name = "conditional binomial"
    title = "Conditional logistic"
    ratio = "odds ratio"
    response = "matched"
    metrics = ("concordance", "deviance")
    has_follow_up = False
    cv_name = "CV"

    def check(self, data: Observations) -> tuple[Mask, str]:
        return (data.y < 0) | (data.y > 1), "The share {} is not between 0 and 1"

    def varies(self, data: Observations) -> bool:
        return bool(MatchedSets.of(data).informative.any())

    def loss(self, data: Observations) -> Loss:
        sets = MatchedSets.of(data)
        is_unweighted = data.trials is None and bool((data.weights[data.rows] == 1).all())
        if is_unweighted and sets.cases.max() <= 1:  # Cox's kernel is then exact, and quicker
            at_one_time = RiskSets.of(None, np.ones(len(data.y)), data.y, data.strata)
            return partial_likelihood(data, at_one_time, efron=False)
        used = sets.informative
        slots = np.zeros(used.sum(), SLOT)
        slots["events"] = sets.cases[used]
        slots["weight"] = sets.weight[used]
        slots["stop"] = np.cumsum(np.bincount(data.strata)[used])
        order = np.lexsort((data.strata, ~used[data.strata]))
        return data.as_loss(
            CONDITIONAL,
            cells=read_only(order[None].astype(np.uint32)),
            slots=read_only(slots),
            counts=read_only(_people_in_set(data)),
        )

    def scores(self, data: Observations, eta: Floats, columns: Floats) -> Floats:
        """Return terms whose sum over a set is the set's score. No cluster splits a set."""
        return columns * derivatives_at(self.loss(data), eta).gradient

    def curvature(self, data: Observations) -> float:
        """Return the mean of p (1 - p), where p is the share of cases in a row's set."""
        sets = MatchedSets.of(data)
        variances = sets.cases * sets.controls / np.maximum(sets.people, 1)
        return float(sets.weight @ variances / data.total)

    def effective_size(self, data: Observations) -> int:
        """Return the number of cases."""
        return round(float(data.y @ data.people))

    def most_parameters(self, data: Observations) -> int:
        """Return the number of rows, less one for each set."""
        return data.nobs - int(np.count_nonzero(MatchedSets.of(data).people))

    def testable_parameters(self, data: Observations) -> float:
        return self.scarce_outcomes(data) / ROWS_PER_PARAMETER

    def scarce_outcomes(self, data: Observations) -> float:
        """Return the sum over the sets of their cases or their controls, whichever are fewer."""
        sets = MatchedSets.of(data)
        copies = np.bincount(data.strata, data.people) / np.maximum(sets.people, 1)
        return float(copies @ np.minimum(sets.cases, sets.controls))

    def is_ordinary_limit(self, data: Observations, loss: float, terms: int, size: int) -> bool:
        return leaves_enough(loss, mean_loss(self.loss(data), data.offset), terms)

    def row_deviances(
        self, data: Observations, fitted: Floats, rows: Indices, eta: Floats
    ) -> Floats:
        """Return logistic deviances, at the intercept that gives each row its fitted chance."""
        chance = np.clip(data.y - self.residuals(data, fitted), 1e-15, 1 - 1e-15)
        logits = eta + (logit(chance) - fitted)[rows, None]
        return 2 * (np.logaddexp(0, logits) - data.y[rows, None] * logits)

    def observed_means(self, data: Observations, weights: Floats, times: Floats) -> Floats:
        raise OptionError("The share of cases in matched sets is fixed by the design.")

    def baseline(self, data: Observations, eta: Floats) -> None:
        return None

    def score(self, data: Observations, held_out: Predicted) -> dict[str, float]:
        """Return the held-out deviance per unit of weight, and the concordance within sets."""
        eta, test, loss, _ = held_out
        # Each row is a case and a control, and a pair counts for the weight of its set.
        cases = (data.weights * data.y)[test]
        controls = (_people_in_set(data) * (1 - data.y))[test]
        weights = np.append(cases, controls)
        kept = weights > 0
        enters = np.tile(2 * data.strata[test], 2)[kept]
        is_case = np.repeat([True, False], len(cases))[kept]
        return {
            "concordance": concordance(
                enters, enters + 1, is_case, weights[kept], np.tile(eta[test], 2)[kept]
            ),
            "deviance": float(2 * loss / data.weights[test].sum()),
        }

    def to_statsmodels(self, data: Observations, export: Export) -> Any:
        raise OptionError("A conditional logistic model cannot be exported.")
