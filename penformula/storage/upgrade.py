"""Older formats, rewritten as the present one. They give the numbers that they gave."""

from .privacy import FEWEST_IN_LEVEL
from .transforms import encode_transform
from .values import Json, decode


def from_version_1(model: Json) -> Json:
    """Return the model with the fields that version 2 added. It is changed in place."""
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
    # The sizes of its strata are not known.
    small_cells = has_rare_level or model["strata"] is not None
    return model | {"frequencies": False, "held": None, "runaway": None, "small_cells": small_cells}
