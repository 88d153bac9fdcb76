"""Conversion of a fit's terms and variables to and from JSON.

Each variable is stored once, in a list, and other fields refer to it by its position in the list.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Floats
from ..design.coding import Coding, deviation_coding
from ..design.encoder import Encoder
from ..design.layout import Block, Layout, MainEffect, Term
from ..families import Family
from ..formula.syntax import Cells, Expression, Variable, columns_of, label_of, leaves_of
from ..formula.variables import Reader
from ..limits import MAX_LEVELS
from ..results.without_rows import FitWithoutRows
from .expressions import decode_expression, encode_expression
from .values import Json, decode, encode, finite_array, require

# The field name of each of a variable's two codings, with the coding's `reduced` key in `Encoder`.
_CODINGS = {"contrasts": True, "indicators": False}
_MOST_CONTRASTS = 100_000_000  # the most entries in all of a file's coding matrices, expanded
_MOST_PARTS = 50  # the most variables that one `Cells` variable may cross


def _encode_matrix(matrix: Floats | None) -> Any:
    """Return a coding matrix as lists, or as the name "sum" or "identity" if it is one of those.

    The names save space: a factor with a thousand levels would take a million numbers.
    """
    if matrix is None:
        return None
    if np.array_equal(matrix, deviation_coding(len(matrix))):
        return "sum"
    return "identity" if np.array_equal(matrix, np.eye(len(matrix))) else matrix.tolist()


def _decode_matrix(stored: Any, levels: int) -> Floats | None:
    if stored == "sum":
        return deviation_coding(levels)
    if stored == "identity":
        return np.eye(levels)
    return None if stored is None else finite_array(stored).reshape(levels, -1)


class VariableWriter:
    """A builder of the file's list of variables, `stored`. A call returns a variable's position."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._places: dict[Variable, int] = {}
        self.stored: list[Json] = []

    def __call__(self, variable: Variable) -> int:
        """Return the variable's position in `stored`, and append the variable if it is new."""
        if variable not in self._places:
            stored = self._identity(variable) | self._as_fitted(variable)
            self._places[variable] = len(self.stored)
            self.stored.append(stored)
        return self._places[variable]

    def _identity(self, variable: Variable) -> Json:
        """Return the fields that define the variable: a column, an expression or crossed cells."""
        if isinstance(variable, Cells):
            return {"cells": [self(part) for part in variable.parts]}
        if isinstance(variable, Expression):
            return encode_expression(self._encoder.reader.learnt[variable])
        return {"column": variable}

    def _as_fitted(self, variable: Variable) -> Json:
        """Return the fields that come from the training data: levels, order, mean and codings."""
        encoder = self._encoder
        stored: Json = {}
        if variable in encoder.levels:
            stored["levels"] = encode(list(encoder.levels[variable]))
        if variable in encoder.orders:
            stored["order"] = encode(list(encoder.orders[variable]))
        if any(variable in centred for centred in encoder.centred.values()):
            stored["mean"] = encoder.means[variable].tolist()
        for name, reduced in _CODINGS.items():
            if coding := encoder.codings.get((variable, reduced)):
                stored[name] = {"names": coding.names, "matrix": _encode_matrix(coding.matrix)}
        return stored


def encode_term(fitted: FitWithoutRows, term: int, place_of: VariableWriter) -> Json:
    """Return the stored form of a term. `place_of` records any variables that are new to it."""
    spec = fitted.predictor.spec
    layout = spec.layout
    by_equation = layout.slopes(fitted.predictor.coefficients)[:, layout.span(term)]
    stored: Json = {
        "name": layout.terms[term].name,
        "variables": [place_of(variable) for variable in layout.terms[term].variables],
        "coefficients": (by_equation.T if layout.n_equations > 1 else by_equation[0]).tolist(),
    }
    if term in fitted.counts:
        stored["counts"] = encode(fitted.counts[term].tolist())
    if term in spec.encoder.parts:
        parts = spec.encoder.parts[term]
        stored["products"] = [[[place_of(v), reduced] for v, reduced in part] for part in parts]
    if term in spec.encoder.centred:
        stored["centred"] = [place_of(variable) for variable in spec.encoder.centred[term]]
    if main := layout.factors.get(term):
        stored["factor"] = {
            "rows": main.counts.tolist(),
            "people": main.people.tolist(),
            "sums_to_zero": main.sums_to_zero,
            "collapsed": layout.is_collapsed(term),
        }
    return stored


def decode_variables(stored: list[Json]) -> tuple[list[Variable], Encoder]:
    """Return the stored variables, and an encoder for them to which `decode_terms` adds terms."""
    encoder = Encoder(Reader(), levels={}, parts={}, codings={}, means={}, centred={}, orders={})
    variables: list[Variable] = []
    coded = [len(own.get("levels", ())) for own in stored if _CODINGS.keys() & own.keys()]
    require(max(coded, default=0) <= MAX_LEVELS, "a factor has too many levels")
    require(sum(levels**2 for levels in coded) <= _MOST_CONTRASTS, "the factors are too large")
    for own in stored:
        if "cells" in own:
            variable: Variable = Cells(tuple(variables[part] for part in own["cells"]))
            parts = len(list(leaves_of([variable])))
            require(0 < parts <= _MOST_PARTS, "some cells have too many parts")
        elif "expression" in own:
            learnt = decode_expression(own)
            variable = learnt.expression
            encoder.reader.learnt[variable] = learnt
        else:
            variable = str(own["column"])
        variables.append(variable)
        require(variable not in encoder.levels, "a variable is listed twice")
        if "levels" in own:
            encoder.levels[variable] = tuple(decode(own["levels"]))
        if "order" in own:
            encoder.orders[variable] = tuple(decode(own["order"]))
        if "mean" in own:
            encoder.means[variable] = finite_array(own["mean"])
        for name in _CODINGS.keys() & own.keys():
            matrix = _decode_matrix(own[name]["matrix"], len(own.get("levels", ())))
            encoder.codings[variable, _CODINGS[name]] = Coding(list(own[name]["names"]), matrix)
    return variables, encoder


class DecodedTerms(NamedTuple):
    """The parts of a fit that are rebuilt from a file's list of terms."""

    layout: Layout
    coefficients: Floats  # in the order of `layout`
    counts: dict[int, Floats]  # as in `FitWithoutRows.counts`


def decode_terms(
    stored: list[Json], intercept: Any, family: Family, variables: list[Variable], encoder: Encoder
) -> DecodedTerms:
    """Return the stored terms, each as a block of its own, and add their products to `encoder`."""
    terms = []
    blocks = []
    factors = {}
    coefficients: list[Any] = []  # a number for each slope, or with equations a list of them
    for t, own in enumerate(stored):
        used = tuple(variables[place] for place in own["variables"])
        start = len(coefficients)
        coefficients += own["coefficients"]
        terms.append(Term(own["name"], used, start, len(coefficients)))
        collapsed = own.get("factor", {}).get("collapsed")
        blocks.append(Block(own["name"], (t,), "collapsed" if collapsed else "penalized"))
        if "products" in own:
            encoder.parts[t] = [[(variables[v], r) for v, r in part] for part in own["products"]]
        if "centred" in own:
            encoder.centred[t] = [variables[place] for place in own["centred"]]
        if "factor" in own:
            factors[t] = MainEffect(
                levels=encoder.levels[used[0]],
                counts=np.array(own["factor"]["rows"], np.int64),
                people=np.array(own["factor"]["people"], float),
                coding=np.asarray(encoder.term_codings(t)[0][0].matrix),
                sums_to_zero=own["factor"]["sums_to_zero"],
                label=label_of(used[0]),
                source=":".join(dict.fromkeys(columns_of(used[0]))),
            )
    intercepts = np.array(intercept, float).reshape(family.predictors)
    slopes = np.array(coefficients, float).reshape(len(coefficients), family.n_equations)
    vector = np.append(slopes.T, intercepts)
    layout = Layout(
        terms=terms,
        blocks=blocks,
        factors=factors,
        n_dense=len(coefficients),
        n_slopes=len(coefficients),
        names=[],  # the file stores `params` itself, so the layout need not derive it
        firsts=[],
        to_params=sparse.csr_array((0, len(vector))),
        constant=None,
        centred=True,
        n_intercepts=intercepts.size,
        n_equations=family.n_equations,
    )
    counts = {
        t: np.array(decode(own["counts"]), float) for t, own in enumerate(stored) if "counts" in own
    }
    return DecodedTerms(layout, vector, counts)
