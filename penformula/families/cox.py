"""The family of Cox's proportional hazards model. risk_sets.py defines its *slots*."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln

from ..arrays import Floats, Indices, Mask, read_only
from ..errors import OptionError
from ..solver.losses.cox import risk_set_sums
from ..solver.losses.data import COX, SLOT, Derivatives, Loss
from ..solver.losses.evaluate import derivatives_at, hessian_products, mean_loss
from .base import Export, HeldOutLoss, Predicted, leaves_enough
from .baseline import BaselineHazard
from .conditioned import Conditioned
from .glm import ROWS_PER_PARAMETER, exp
from .kaplan_meier import aalen_johansen
from .observations import Observations
from .ranking import concordance
from .risk_sets import RiskSets

Ties = Literal["efron", "breslow"]


def partial_likelihood(data: Observations, risk_sets: RiskSets, efron: bool) -> Loss:
    """Return the Loss of Cox's partial likelihood on these risk sets."""
    cells: list[Floats | Indices] = [2 * risk_sets.leaves + data.y]
    if risk_sets.start is not None:
        cells.append(2 * risk_sets.enters)
    events = data.weights * data.y
    slots = np.zeros(len(risk_sets.times), SLOT)
    slots["opens"] = np.isinf(risk_sets.times)
    slots["events"] = np.bincount(risk_sets.leaves[events > 0], minlength=len(slots))
    slots["weight"] = np.bincount(risk_sets.leaves, events, len(slots))
    return data.as_loss(
        COX, efron=efron, cells=read_only(np.array(cells, np.uint32)), slots=read_only(slots)
    )


def with_slot_weights(loss: Loss, weights: Floats) -> Loss:
    """Return the partial likelihood `loss` with another weight for each slot's events."""
    slots = loss.slots.copy()
    slots["weight"] = weights
    return loss._replace(slots=read_only(slots))


class TieSteps(NamedTuple):
    """The steps in which the events leave the risk sets, with an element for each step.

    Under Efron's rule, a slot with d tied events has d steps, before which 0, 1/d, ..., (d - 1)/d
    of those events' weight has left. Under Breslow's rule, a slot with events has one step.
    """

    slot: Indices
    gone: Floats  # the share of the tied events' weight that has left
    at_risk: Floats  # the sum of w exp(eta) over what is left of the risk set, divided by exp(top)
    derivatives: Derivatives

    @property
    def log_at_risk(self) -> Floats:
        return np.log(self.at_risk) + self.derivatives.sums["top"][self.slot]


def _slot_sums(loss: Loss, derivatives: Derivatives, columns: Floats) -> tuple[Floats, Floats]:
    """Return the sums of w exp(eta) times each column over each slot's risk set, and its events."""
    sums = np.empty((len(columns), len(derivatives.cells)))
    risk_set_sums(loss.cells, derivatives, np.require(columns, float, ["C", "W"]), sums)
    slots = len(loss.slots)
    return sums[:, 0 : 2 * slots : 2], sums[:, 1 : 2 * slots : 2]


def tie_steps(loss: Loss, eta: Floats) -> TieSteps:
    """Return the steps of the partial likelihood `loss` at a linear predictor."""
    derivatives = derivatives_at(loss, eta)
    (at_risk,), (tied,) = _slot_sums(loss, derivatives, np.ones((1, len(eta))))
    steps = loss.slots["events"] if loss.efron else np.minimum(loss.slots["events"], 1)
    slot = np.repeat(np.arange(len(steps)), steps)
    gone = (np.arange(len(slot)) - (np.cumsum(steps) - steps)[slot]) / steps[slot]
    return TieSteps(slot, gone, at_risk[slot] - gone * tied[slot], derivatives)


def means_at_risk(loss: Loss, eta: Floats, columns: Floats) -> Floats:
    """Return each column's mean over each slot's risk set, with weights w exp(eta).

    `columns` is columns by rows, and the result is columns by slots. A slot's mean is the average
    over its `TieSteps`.
    """
    slot, gone, left, derivatives = tie_steps(loss, eta)
    at_risk, tied = _slot_sums(loss, derivatives, columns)
    share = 1 / left / np.bincount(slot)[slot]
    of_at_risk = np.bincount(slot, share, len(loss.slots))
    of_tied = np.bincount(slot, gone * share, len(loss.slots))
    return at_risk * of_at_risk - tied * of_tied


def schoenfeld_residuals(data: Observations, loss: Loss, eta: Floats, columns: Floats) -> Floats:
    """Return each row's columns less their means over the risk set at the row's last event time.

    `columns` and the result are columns by rows. For an event, that time is the row's own.
    """
    return columns - means_at_risk(loss, eta, columns)[:, data.follow_up.leaves]


class Cox(Conditioned):
    """Cox's partial likelihood, with Efron's or Breslow's rule for tied event times."""

    name = "cox"
    ratio = "hazard ratio"
    response = "survival"
    metrics = ("concordance", "cvl")
    has_follow_up = True
    cv_name = "CVL"

    def __init__(self, ties: Ties) -> None:
        self.ties = ties
        self.title = f"Cox ({ties.capitalize()} ties)"
        super().__init__()

    def check(self, data: Observations) -> tuple[Mask, str]:
        return data.follow_up.stop < 0, "The time of {} is negative"

    def varies(self, data: Observations) -> bool:
        """Return True even for rows with no events, as in a fold, whose fit is the null model."""
        return True

    def loss(self, data: Observations) -> Loss:
        return partial_likelihood(data, data.follow_up, efron=self.ties == "efron")

    def scores(self, data: Observations, eta: Floats, columns: Floats) -> Floats:
        """Return the weighted score residuals of Lin and Wei (1989), divided by -W."""
        loss = self.loss(data)
        own = data.share * data.y * schoenfeld_residuals(data, loss, eta, columns)
        return hessian_products(loss, derivatives_at(loss, eta), columns) - own

    def curvature(self, data: Observations) -> float:
        """Return the weighted share of rows that end in an event, or 1 if there are no events."""
        return data.average or 1.0

    def effective_size(self, data: Observations) -> int:
        """Return the number of events."""
        return int(data.y @ data.copies)

    def most_parameters(self, data: Observations) -> int:
        """Return n - 2, since the constant that the baseline hazard absorbs still costs a row."""
        return data.nobs - 2

    def testable_parameters(self, data: Observations) -> float:
        return self.effective_size(data) / ROWS_PER_PARAMETER

    def scarce_outcomes(self, data: Observations) -> float:
        """Return the number of events that the rows stand for."""
        return data.average * data.represented

    def is_ordinary_limit(self, data: Observations, loss: float, terms: int, size: int) -> bool:
        # If a model predicts the order of the events perfectly, each risk set shrinks to its tied
        # events. `perfect` is the mean loss in that limit.
        partial = self.loss(data)
        slots = partial.slots[partial.slots["events"] > 0]
        per_event = np.log(slots["weight"])
        if self.ties == "efron":
            per_event += gammaln(slots["events"] + 1) / slots["events"] - np.log(slots["events"])
        perfect = float(slots["weight"] @ per_event / data.total)
        return leaves_enough(loss - perfect, mean_loss(partial, data.offset) - perfect, terms)

    def outcome_regressors(self, data: Observations) -> Floats:
        """Return the event, and the Nelson-Aalen cumulative hazard (White and Royston 2009).

        Any competing events, taken together, add their own event and hazard.
        """
        causes = [data]
        if data.competing is not None:
            others = data.with_events(1.0 * (data.competing > 0))
            causes.append(replace(others, offset=0 * data.offset))
        return np.vstack([self.raw_parts(own) for own in causes])

    def row_deviances(
        self, data: Observations, fitted: Floats, rows: Indices, eta: Floats
    ) -> Floats:
        """Return the Poisson deviances of the events, up to a constant for each row."""
        expected = (data.y - self.residuals(data, fitted))[rows, None]
        change = eta - fitted[rows, None]
        return 2 * (expected * exp(change) - data.y[rows, None] * change)

    def response_columns(self, data: Observations) -> Floats:
        return np.column_stack([data.follow_up.stop, data.y])

    def observed_means(self, data: Observations, weights: Floats, times: Floats) -> Floats:
        """Return each group's Aalen-Johansen risk of the event by the one time in `times`."""
        return np.array([aalen_johansen(data, own).at(times)[0] for own in weights])

    def baseline(self, data: Observations, eta: Floats) -> BaselineHazard:
        """Return the baseline hazard by Breslow's or Efron's estimator, according to `ties`."""
        sums = derivatives_at(self.loss(data), eta).sums
        with np.errstate(divide="ignore"):
            log_jumps = np.log(np.maximum(sums["hazard"], 0.0)) - sums["top"]
        return BaselineHazard.of(data.follow_up, log_jumps)

    def held_out_losses(
        self, data: Observations, test: Mask, whole: Loss, training: Loss
    ) -> HeldOutLoss:
        """Return the recipe for l_training - l_all, after Verweij and van Houwelingen (1993)."""
        return HeldOutLoss(slice(None), whole, training)

    def last_slots(self, data: Observations) -> Indices:
        """Return the last slot in which each row can be the event-free one of a ranked pair."""
        return data.follow_up.leaves

    def score(self, data: Observations, held_out: Predicted) -> dict[str, float]:
        eta, test, loss, _ = held_out
        risk_sets = data.follow_up
        harrell = concordance(
            risk_sets.enters[test],
            self.last_slots(data)[test],
            data.y[test] > 0,
            data.weights[test],
            eta[test],
        )
        return {"concordance": harrell, "cvl": -loss}

    def to_statsmodels(self, data: Observations, export: Export) -> Any:
        import statsmodels.api as sm
        from statsmodels.duration.hazard_regression import PHRegResults

        if (data.weights != 1).any():
            raise OptionError("statsmodels' Cox model takes no weights; use to_lifelines().")
        risk_sets = data.follow_up
        time = pd.Series(risk_sets.stop, export.exog.index, name=export.variables[-2], copy=True)
        model = sm.PHReg(
            time,
            export.exog,
            status=data.y.copy(),
            # PHReg counts a row as at risk at its entry time, and penformula only after that time.
            entry=None if risk_sets.start is None else np.nextafter(risk_sets.start, np.inf),
            strata=risk_sets.stratum.copy() if risk_sets.stratum.any() else None,
            offset=data.offset.copy() if data.offset.any() else None,
            ties=self.ties,
        )
        if export.sandwich is None:
            return model.fit(start_params=export.start)
        params = model.fit(data.cluster_labels(), start_params=export.start).params
        return PHRegResults(model, params, export.sandwich)
