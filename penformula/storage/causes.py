"""Conversion of a Cox model's status codes and competing causes to and from JSON."""

from __future__ import annotations

import numpy as np

from ..arrays import Indices
from ..families.incidence import CauseHazards
from ..formula.responses.status import Status
from ..limits import check_cells
from ..results.predictor import CauseModel, Causes
from .imputer import decode_imputer, encode_imputer
from .values import Json, decode, encode, finite_array


def encode_status(status: Status | None) -> Json | None:
    if status is None:
        return None
    return {name: encode(value) for name, value in status._asdict().items()}


def decode_status(stored: Json | None) -> Status | None:
    if stored is None:
        return None
    censored = None if stored["censored"] is None else tuple(decode(stored["censored"]))
    return Status(str(stored["column"]), censored, tuple(decode(stored["competing"])))


def encode_causes(causes: Causes | None, places: Indices) -> Json | None:
    """Return the stored form of the competing causes, with their coefficients at `places`."""
    if causes is None:
        return None
    models = [
        {"coefficients": own.coefficients[places].tolist(), "imputer": encode_imputer(own.imputer)}
        for own in causes.models
    ]
    hazards = causes.hazards
    return {
        "models": models,
        "edges": hazards.edges.tolist(),
        "times": hazards.times.tolist(),
        # A cause has no hazard at the others' events, so only its own steps are stored.
        "steps": [np.flatnonzero(np.isfinite(own)).tolist() for own in hazards.log_jumps],
        "log_jumps": [own[np.isfinite(own)].tolist() for own in hazards.log_jumps],
    }


def decode_causes(stored: Json | None) -> Causes | None:
    if stored is None:
        return None
    models = [
        CauseModel(finite_array(own["coefficients"]), decode_imputer(own["imputer"]))
        for own in stored["models"]
    ]
    times = finite_array(stored["times"])
    check_cells(len(times), 1 + len(models))
    log_jumps = np.full((1 + len(models), len(times)), -np.inf)
    for own, steps, values in zip(log_jumps, stored["steps"], stored["log_jumps"], strict=True):
        own[np.array(steps, np.int64)] = finite_array(values)
    return Causes(models, CauseHazards(np.array(stored["edges"], np.int64), times, log_jumps))
