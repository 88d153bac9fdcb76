"""Conversion of older file formats to the current one, without changing a model's results."""

from .privacy import FEWEST_IN_LEVEL
from .transforms import encode_transform
from .values import Json, decode


def from_version_1(model: Json) -> Json:
    """Return a version 1 `model` field in the form of version 2. The argument is modified too."""
    for variable in model["variables"]:
        if "expression" in variable:
            variable["known"] = {}
            variable["transforms"] = {
                call: encode_transform(call.partition("(")[0], decode(state))
                for call, state in variable.pop("learnt").items()
            }
    factors = [term["factor"] for term in model["terms"] if "factor" in term]
    for factor in factors:
        factor["people"] = factor["rows"]
    if baseline := model["baseline"]:
        baseline["default_times"] = baseline.pop("observed")
        baseline["mean_time"] = float(decode(baseline["default_times"]).mean())
    has_rare_level = any(min(factor["rows"]) < FEWEST_IN_LEVEL for factor in factors)
    # Version 1 does not record the sizes of strata, so any stratum may be small.
    small_cells = has_rare_level or model["strata"] is not None
    return model | {"frequencies": False, "held": None, "runaway": None, "small_cells": small_cells}
