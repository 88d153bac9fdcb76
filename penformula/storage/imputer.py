"""Conversion of a model's Imputer to and from JSON."""

from __future__ import annotations

import numpy as np

from ..imputation.imputer import SCALE, Imputer
from ..imputation.normal import NormalModel
from .values import Json, decode, encode, finite_array, require

_FIELDS = ("low", "high", "binary", "logged")
_MOST_COMPONENTS = 1_000


def encode_imputer(imputer: Imputer | None) -> Json | None:
    if imputer is None:
        return None
    return {
        "numeric": imputer.numeric,
        **{name: imputer.scales[name].tolist() for name in _FIELDS},
        "levels": [[name, encode(list(levels))] for name, levels in imputer.levels.items()],
        "mean": imputer.normal.mean.tolist(),
        "sd": imputer.normal.sd.tolist(),
        "components": imputer.normal.loadings.T.tolist(),
    }


def decode_imputer(stored: Json | None) -> Imputer | None:
    """Return the stored Imputer, after checking that its parts agree."""
    if stored is None:
        return None
    numeric = list(stored["numeric"])
    levels = {name: tuple(decode(own)) for name, own in stored["levels"]}
    names = [*numeric, *levels]
    require(all(isinstance(name, str) for name in names), "a name is not text")
    require(len(set(names)) == len(names), "an imputed column is listed twice")
    require(all(0 < len(set(own)) == len(own) for own in levels.values()), "levels repeat")

    scales = np.zeros(len(numeric), SCALE)
    for name in _FIELDS:
        scales[name] = finite_array(stored[name]).reshape(len(numeric))
    require((scales["low"] <= scales["high"]).all(), "an imputed column has no range")
    require((scales["low"][scales["logged"]] > 0).all(), "a logged column is not positive")

    size = len(numeric) + sum(map(len, levels.values()))
    rank = len(stored["components"])
    require(rank <= _MOST_COMPONENTS, "the imputation model is too large")
    mean, sd = (finite_array(stored[name]).reshape(size) for name in ("mean", "sd"))
    loadings = finite_array(stored["components"]).reshape(rank, size).T
    require((sd > 0).all() and ((loadings**2).sum(axis=1) < 1).all(), "a variance is not positive")
    return Imputer(numeric, scales, levels, NormalModel(mean, sd, loadings))
