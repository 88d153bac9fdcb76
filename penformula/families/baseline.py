"""Survival curves from a Cox fit."""

from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import OptionError
from ..formula.table import in_days
from .outcome import Outcome, time_tolerance


def read_times(times: Any) -> Array:
    """One time or several, as numbers. Durations are days."""
    try:
        values = in_days(pd.Series(times if np.ndim(times) else [times]))
        numbers = values.to_numpy(float) if values.dtype.kind != "M" else np.array([np.nan])
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if np.isnan(numbers).any():
        raise OptionError("times must be a number or a list of numbers.")
    return numbers


def log_cumulative_hazards(outcome: Outcome, fitted: Array, times: Array) -> Array:
    """The baseline's, as times by strata. `fitted` is the training rows' linear predictor."""
    risk = outcome.risk
    assert risk is not None
    jumps = outcome.log_hazard(fitted)
    edges = np.append(np.flatnonzero(np.isinf(risk.times)), len(jumps))
    reached = times + time_tolerance(times, risk.stop.mean())
    hazards = np.empty((len(times), len(edges) - 1))
    for s in range(len(edges) - 1):
        own = slice(edges[s], edges[s + 1])
        latest = np.searchsorted(risk.times[own], reached, "right") - 1
        hazards[:, s] = np.logaddexp.accumulate(jumps[own])[latest]
    return hazards


def survival_curves(
    outcome: Outcome, fitted: Array, eta: Array, stratum: Array, times: Array
) -> Array:
    """exp(-H(t) exp(eta)), as times by subjects. Past a stratum's follow-up it is not known."""
    risk = outcome.risk
    assert risk is not None
    hazards = log_cumulative_hazards(outcome, fitted, times)
    follow_up = np.zeros(hazards.shape[1])
    np.maximum.at(follow_up, risk.stratum, risk.stop)
    follow_up += time_tolerance(follow_up, risk.stop.mean())
    hazards[times[:, None] > follow_up] = np.nan
    curves = np.full((len(times), len(eta)), np.nan)
    for s in np.unique(stratum[stratum >= 0]):
        with np.errstate(over="ignore"):
            curves[:, stratum == s] = np.exp(-np.exp(hazards[:, [s]] + eta[stratum == s]))
    return curves
