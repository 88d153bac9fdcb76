"""Survival curves from a Cox fit."""

from typing import Any

import numpy as np

from .errors import OptionError
from .outcome import Outcome
from .solver.arrays import Array


def survival_curves(
    outcome: Outcome, fitted: Array, eta: Array, stratum: Array, times: Any
) -> tuple[Array, Array]:
    """The times, and exp(-H(t) exp(eta)) by subject. `fitted` is the training rows' eta."""
    risk = outcome.risk
    assert risk is not None
    try:
        times = np.unique(risk.stop) if times is None else np.atleast_1d(np.asarray(times, float))
    except (TypeError, ValueError):
        times = np.array([np.nan])
    if times.ndim != 1 or np.isnan(times).any():
        raise OptionError("times must be a number or a list of numbers.")
    jumps, curves = outcome.log_hazard(fitted), np.full((len(times), len(eta)), np.nan)
    edges = np.append(np.flatnonzero(np.isinf(risk.times)), len(jumps))
    for s in np.unique(stratum[stratum >= 0]):
        own = slice(edges[s], edges[s + 1])
        log_hazard = np.logaddexp.accumulate(jumps[own])
        log_hazard = log_hazard[np.searchsorted(risk.times[own], times, "right") - 1]
        with np.errstate(over="ignore"):
            curves[:, stratum == s] = np.exp(-np.exp(log_hazard[:, None] + eta[stratum == s]))
    return times, curves
