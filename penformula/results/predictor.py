"""A Predictor: all that a fit needs to predict. It holds no training rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..arrays import Floats, Frozen, Mask
from ..data.table import Table, in_days
from ..design.spec import Spec
from ..errors import OptionError
from ..families.baseline import BaselineHazard
from ..fitting.likelihood.estimability import Runaway, estimable

Scale = Literal["mean", "linear"]
Unknown = Literal["error", "average"]


@dataclass(frozen=True, eq=False)
class Predictor(Frozen):
    spec: Spec
    coefficients: Floats
    baseline: BaselineHazard | None
    runaway: Runaway | None = None  # if some coefficients stand for infinite ones

    def is_finite(self, contrasts: Floats) -> Mask:
        """By row: does this contrast of the coefficients have a finite limit?"""
        if self.runaway is None:
            return np.ones(contrasts.shape[0], bool)
        return estimable(contrasts, self.runaway.directions)

    @property
    def params(self) -> pd.Series:
        layout = self.spec.layout
        params = pd.Series(layout.to_params @ self.coefficients, layout.names)
        return params.where(self.is_finite(layout.to_params))

    def lost_levels(self, term: int) -> Mask:
        """Mark the levels of a factor that separate the outcome, as one with no events does."""
        none = np.zeros(len(self.spec.layout.factors[term].levels), bool)
        return self.runaway.lost.get(term, none) if self.runaway else none

    def on_scale(self, eta: Floats, index: pd.Index, which: Scale) -> pd.Series:
        values = self.spec.family.mean(eta) if which == "mean" else eta
        return pd.Series(values, index, copy=True)

    def predict(self, new: Any, which: Scale, unknown: Unknown = "error") -> pd.Series:
        table = Table(new)
        eta = self.spec.linear_predictor(self.coefficients, table, strict=unknown == "error")
        return self.on_scale(eta, table.frame.index, which)

    def survival_function(self, new: Any, times: Any, unknown: Unknown) -> pd.DataFrame:
        if self.baseline is None:
            raise OptionError("Survival curves need a Cox model.")
        table = Table(new)
        eta = self.spec.linear_predictor(self.coefficients, table, strict=unknown == "error")
        times = self.baseline.default_times if times is None else read_times(times)
        curves = self.baseline.survival(eta, self.spec.stratum(table), times)
        return pd.DataFrame(curves, times, table.frame.index, copy=False)


def read_times(times: Any) -> Floats:
    """One time or several, as numbers. Durations are days."""
    error = OptionError("times must be a number or a list of numbers.")
    try:
        values = in_days(pd.Series(times if np.ndim(times) else [times]))
        numbers = values.to_numpy(float)
    except (TypeError, ValueError):
        raise error from None
    if values.dtype.kind == "M" or np.isnan(numbers).any():
        raise error
    return numbers
