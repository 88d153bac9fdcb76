"""What each transform learnt from the training rows, in the fields of docs/saving.md.

The file does not depend on how formulaic keeps that state: only this module knows both forms.
"""

from typing import Any

from .values import Json, decode, encode

_CENTRING = ("center", "scale", "standardize")
_CUBIC = ("cc", "cr", "cs")


def encode_transform(function: str, state: dict[Any, Any]) -> Json:
    """Return the stored form of the state of one call of this function."""
    if not state:
        return {}
    if not all(isinstance(key, str) for key in state):  # it was applied to each column of a basis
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
    """Return the state in the form that the function takes."""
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
