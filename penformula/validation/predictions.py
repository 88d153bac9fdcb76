"""Out-of-sample predictions, for the plots that set outcomes against them.

A `source` is either a Fit, whose training rows are predicted by cross-validation, or a Predictor,
which predicts the other cohort in `data`.
"""

from __future__ import annotations

from decimal import ROUND_FLOOR, ROUND_HALF_EVEN, Context
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats, Mask
from ..errors import OptionError
from ..families.baseline import BaselineHazard
from ..families.outcome import Outcome
from ..results.fit import Fit
from ..results.predictor import Predictor
from .cohort import by_person, read_cohort
from .held_out import Scored, held_out_predictions
from .metrics import Risks, check_times

Source = Fit | Predictor


class Predictions(NamedTuple):
    """Some rows' outcomes, with predictions from fits that did not see those rows."""

    outcome: Outcome
    fits: list[Scored]  # each row is a test row of exactly one of these fits
    origin: str  # where the predictions come from, in words for the plot's title

    @property
    def times(self) -> Floats:
        """The one time by which risks are predicted, or no time."""
        return self.fits[0].risks.times

    @property
    def tests(self) -> Mask:
        """Each fit's test rows, as fits by rows."""
        return np.array([fit.test for fit in self.fits])

    @property
    def means_by_fit(self) -> Floats:
        """Each fit's predicted mean or risk for all rows, as fits by rows."""
        if len(self.times):
            return np.array([fit.risks.values[0] for fit in self.fits])
        return np.array([self.outcome.family.mean(fit.eta) for fit in self.fits])

    @property
    def means(self) -> Floats:
        """Each row's predicted mean or risk, from the fit that did not see it."""
        return self.means_by_fit.sum(axis=0, where=self.tests)

    @property
    def what(self) -> str:
        """The name of `means`, for an axis."""
        if len(self.times):
            return f"risk by {self.times[0]:.10g}"
        return "risk" if self.outcome.family.has_classes else "mean"


def predictor_of(source: Source) -> Predictor:
    return source.predictor if isinstance(source, Fit) else source


def _round_time(outcome: Outcome, baseline: BaselineHazard) -> float:
    """Return a round number near the median event time, within every stratum's follow-up."""
    stop = outcome.follow_up.stop
    first = baseline.times[np.isfinite(baseline.times)].min()
    last = min(stop.max(), baseline.follow_up[outcome.strata].min())
    target = float(min(np.quantile(stop[outcome.y > 0], 0.5, method="lower"), last))
    for digits, rounding in product((1, 2, 3), (ROUND_HALF_EVEN, ROUND_FLOOR)):
        time = float(Context(digits, rounding).create_decimal(repr(target)))
        if first <= time < last:
            return time
    return target


def _times(outcome: Outcome, predictor: Predictor, time: Any, needed: bool) -> Floats:
    """Return the time at which risks are predicted, as an array with one element or none."""
    if time is None and needed and predictor.baseline:
        time = _round_time(outcome, predictor.baseline)
    if np.ndim(time):
        raise OptionError("time must be one number.")
    return check_times(time, outcome, predictor)


def predict_unseen(source: Source, data: Any, time: Any, at_a_time: bool) -> Predictions:
    """Return out-of-sample predictions. With `at_a_time`, a Cox model also predicts risks."""
    if isinstance(source, Fit):
        outcome = source.by_person.outcome
        times = _times(outcome, source.predictor, time, at_a_time)
        fits = held_out_predictions(source, times)
        if any(np.isnan(fit.risks.values).any() for fit in fits):
            raise OptionError(
                f"Too few rows are followed to time {times[0]:g}: without one of the folds, "
                "follow-up ends earlier. Give an earlier time."
            )
        return Predictions(outcome, fits, "held-out predictions")
    (cohort,) = by_person([read_cohort(source, data)])
    cohort.require_observed_risks()
    outcome = cohort.outcome
    risks = Risks.of(source, cohort.etas, outcome, _times(outcome, source, time, at_a_time))
    origin = f"{len(cohort.rows):,} new rows"
    return Predictions(outcome, [Scored(outcome.rows, cohort.etas[0], risks)], origin)
