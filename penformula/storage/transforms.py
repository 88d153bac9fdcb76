"""Conversion to and from JSON of the state of transforms, such as a spline's knots.

The *state* is what a transform estimated from the training data. Only this module knows both
formulaic's form of the state and the form in docs/saving.md, so the file format does not depend on
formulaic's internals.
"""

from typing import Any

from .values import Json, decode, encode

_CENTRING = ("center", "scale", "standardize")
_CUBIC = ("cc", "cr", "cs")


def encode_transform(function: str, state: dict[Any, Any]) -> Json:
    """Return the stored form of the state of one call, where `function` is the name called."""
    if not state:
        return {}
    # A transform that was applied to a spline basis has a separate state for each column.
    if not all(isinstance(key, str) for key in state):
        return {"by_column": [[key, encode_transform(function, own)] for key, own in state.items()]}
    if function in _CENTRING:
        return {"centre": encode(state["center"]), "scale": encode(state["scale"])}
    if function == "poly":
        return {
            "recurrence": encode([value for _, value in sorted(state["alpha"].items())]),
            "squared_norms": encode([value for _, value in sorted(state["norms2"].items())]),
        }
    stored = {"knots": encode(list(state["knots"]))}
    if function in _CUBIC:
        stored["constraints"] = encode(state["constraints"])
    return stored


def decode_transform(function: str, stored: Json) -> dict[Any, Any]:
    """Return a stored state in the form that the transform named `function` expects."""
    if not stored:
        return {}
    if "by_column" in stored:
        return {key: decode_transform(function, own) for key, own in stored["by_column"]}
    if function in _CENTRING:
        return {"center": decode(stored["centre"]), "scale": decode(stored["scale"])}
    if function == "poly":
        return {
            "alpha": dict(enumerate(map(float, stored["recurrence"]))),
            "norms2": dict(enumerate(map(float, stored["squared_norms"]))),
        }
    knots = list(map(float, stored["knots"]))
    if function not in _CUBIC:
        return {"knots": knots}
    return {
        "knots": knots,
        "lower_bound": knots[0],
        "upper_bound": knots[-1],
        "constraints": decode(stored["constraints"]),
    }
