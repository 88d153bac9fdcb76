"""Prediction from a fitted model, which needs none of the training rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..arrays import Floats, Frozen, Indices, Mask
from ..data.table import Table, in_days
from ..design.spec import Spec
from ..errors import OptionError
from ..families.baseline import BaselineHazard
from ..fitting.likelihood.estimability import Runaway, estimable

Scale = Literal["mean", "linear"]  # whether to predict the inverse link of eta, or eta itself
# How to treat a level that the training rows lacked: raise an error, or give it the factor's
# average effect (in an ordered factor, the nearest level's effect).
Unknown = Literal["error", "average"]


@dataclass(frozen=True, eq=False)
class Predictor(Frozen):
    """Everything that a fitted model needs in order to predict new rows."""

    spec: Spec
    coefficients: Floats  # in the order of `spec.layout`, with the intercept last
    baseline: BaselineHazard | None  # None unless the model is a Cox model
    # Under partial separation, the directions in which the coefficients diverge. Some values in
    # `coefficients` then stand for infinite ones.
    runaway: Runaway | None = None
    marginal_sets: dict[int, Indices] = field(default_factory=dict)  # as in `Estimate`

    def is_finite(self, contrasts: Floats) -> Mask:
        """Return, for each row of `contrasts`, whether separation leaves the contrast finite."""
        if self.runaway is None:
            return np.ones(contrasts.shape[0], bool)
        return estimable(contrasts, self.runaway.directions)

    @property
    def params(self) -> pd.Series:
        """The named coefficients that users see, with NaN where separation leaves no estimate."""
        layout = self.spec.layout
        params = pd.Series(layout.to_params @ self.coefficients, layout.names)
        return params.where(self.is_finite(layout.to_params))

    def lost_levels(self, term: int) -> Mask:
        """Mark the levels of a factor that separate the outcome, as one with no events does."""
        none = np.zeros(len(self.spec.layout.factors[term].levels), bool)
        return self.runaway.lost.get(term, none) if self.runaway else none

    def on_scale(self, eta: Floats, index: pd.Index, which: Scale) -> pd.Series:
        """Return eta as a new Series, after applying the inverse link if `which` is "mean"."""
        values = self.spec.family.mean(eta) if which == "mean" else eta
        return pd.Series(values, index, copy=True)

    def predict(self, new: Any, which: Scale, unknown: Unknown = "error") -> pd.Series:
        """Return a prediction for each row of `new`, or NaN where a needed value is missing."""
        table = Table(new)
        eta = self.spec.linear_predictor(self.coefficients, table, strict=unknown == "error")
        return self.on_scale(eta, table.frame.index, which)

    def survival_function(self, new: Any, times: Any, unknown: Unknown) -> pd.DataFrame:
        """Return survival probabilities as times by rows of `new`. None means the default times."""
        if self.baseline is None:
            raise OptionError("Survival curves need a Cox model.")
        table = Table(new)
        eta = self.spec.linear_predictor(self.coefficients, table, strict=unknown == "error")
        times = self.baseline.default_times if times is None else read_times(times)
        curves = self.baseline.survival(eta, self.spec.stratum(table), times)
        return pd.DataFrame(curves, times, table.frame.index, copy=False)


def read_times(times: Any) -> Floats:
    """Return the user's time or times as an array of numbers, with durations converted to days."""
    error = OptionError("times must be a number or a list of numbers.")
    try:
        values = in_days(pd.Series(times if np.ndim(times) else [times]))
        numbers = values.to_numpy(float)
    except (TypeError, ValueError):
        raise error from None
    if values.dtype.kind == "M" or np.isnan(numbers).any():
        raise error
    return numbers
