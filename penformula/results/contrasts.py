"""The contrasts of the coefficients that give a term's effects against reference levels.

The effects are those that R's default treatment contrasts would give, however the model was coded.
If a term is part of an interaction, the interaction's other factors are held at their reference
levels, and its other numeric variables at the values in `FitWithoutRows.held`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Floats
from ..data.factors import event_meaning
from ..design.spec import Spec
from ..errors import OptionError, listing, nearest
from ..formula.syntax import Expression, Variable, is_stratum, label_of
from ..limits import check_cells
from .predictor import Predictor
from .without_rows import FitWithoutRows

References = dict[Variable, int]  # for each factor, and a multinomial response, its reference level


def reference_level(spec: Spec, variable: Variable) -> int:
    """Return the index of a factor's default reference level.

    That level is the base of Treatment() contrasts if the factor has them. Otherwise it is the
    first level that means "no event", such as "no" or False, or failing that the first level.
    """
    coding = spec.encoder.codings.get((variable, True))
    if coding is not None and coding.matrix is not None and np.isin(coding.matrix, (0, 1)).all():
        bases = np.flatnonzero(~coding.matrix.any(axis=1))
        if len(bases) == 1:
            return int(bases[0])
    for k, level in enumerate(spec.encoder.levels[variable]):
        if (
            isinstance(level, str | bool)
            and not str(level)[0].isdigit()
            and event_meaning(level) == 0
        ):
            return k
    return 0


def _reference_class(predictor: Predictor) -> int:
    """Return the first of the classes against which separation leaves the most slopes finite."""
    if predictor.runaway is None:
        return 0
    directions = predictor.spec.layout.slopes(predictor.runaway.directions)
    moves_apart = (~np.isclose(directions, own, rtol=2e-5, atol=0) for own in directions)
    return int(np.argmin([apart.any(axis=2).sum() for apart in moves_apart]))


def class_contrasts(spec: Spec, references: References) -> dict[int, sparse.csr_array]:
    """Return a matrix for each class but the reference, which turns contrasts into that class's.

    A contrast of the slopes times the matrix is that contrast in the class's equation, less the
    same in the reference class's. A model with one equation has only the key 0, with the identity.
    """
    layout = spec.layout
    identity = sparse.eye_array(layout.size, format="csr")
    if layout.n_equations == 1:
        return {0: identity}
    places = layout.slopes(np.arange(layout.size))
    first = identity[:, places[0]]
    reference = references[spec.response_variables[0]]
    return {
        k: first @ (identity[own] - identity[places[reference]])
        for k, own in enumerate(places)
        if k != reference
    }


def choose_references(predictor: Predictor, given: Mapping[str, Any] | None = None) -> References:
    """Return each factor's reference level: the level that `given` names, or else a default.

    `given` maps factors' names to levels. If separation leaves the default level of a factor with
    sum-to-zero contrasts without an estimate, the first level that has an estimate is used. The
    response of a multinomial model counts as a factor, whose levels are the classes.
    """
    spec = predictor.spec
    references = {
        variable: reference_level(spec, variable)
        for variable, _ in spec.encoder.codings
        if variable in spec.encoder.levels
    }
    known_levels = dict(spec.encoder.levels)
    if spec.layout.n_equations > 1:
        references[spec.response_variables[0]] = _reference_class(predictor)
        known_levels[spec.response_variables[0]] = spec.family.classes
    lost_levels = predictor.runaway.lost if predictor.runaway else {}
    for t, lost in lost_levels.items():
        (variable,) = spec.layout.terms[t].variables
        if spec.layout.factors[t].sums_to_zero and lost[references[variable]]:
            references[variable] = int(np.argmin(lost))
    if given is not None and not isinstance(given, Mapping):
        raise OptionError('reference must be a dict, such as {"race": "white"}.')
    for name, level in (given or {}).items():
        named = [v for v in references if str(name) in (str(v), label_of(v))]
        if not named:
            choices = nearest(str(name), map(label_of, references))
            raise OptionError(f"{name!r} is not a factor in this model. {choices}")
        for variable in named:
            levels = known_levels[variable]
            if level not in levels:
                raise OptionError(f"{name!r} has no level {level!r}; it has {listing(levels, 10)}.")
            references[variable] = levels.index(level)
    return references


def factors_of(spec: Spec, term: int) -> list[Variable]:
    """Return the term's variables that are factors."""
    return [v for v in spec.layout.terms[term].variables if v in spec.encoder.levels]


def is_curve(spec: Spec, term: int) -> bool:
    """Return whether the term has a spline or polynomial, whose coefficients mean little singly."""
    return any(
        isinstance(v, Expression) and spec.encoder.codings[v, False].names != [str(v)]
        for v in spec.layout.terms[term].variables
        if v not in spec.encoder.levels
    )


class TermContrasts(NamedTuple):
    """The effects of one term, as contrasts of the model's coefficients.

    A spline or polynomial has an effect for each column of its basis, in each cell of the factors.
    """

    # For each effect, the index of the level of each of the term's factors; () if there are none.
    cells: list[tuple[int, ...]]
    contrasts: sparse.csr_array  # effects by coefficients; a reference level's row is all zero
    conditions: list[str]  # the values at which other variables are held, such as "sex = F"


def variable_width(spec: Spec, variable: Variable) -> int:
    """Return a factor's number of levels, or a numeric variable's number of columns."""
    encoder = spec.encoder
    if variable in encoder.levels:
        return len(encoder.levels[variable])
    coding = encoder.codings.get((variable, False))
    return len(coding.names) if coding else 1


def _columns(spec: Spec, term: int, weights: Mapping[Variable, Floats]) -> Floats:
    """Return the term's part of each contrast, as effects by the term's coefficients.

    `weights[v]` is a matrix of effects by `variable_width(spec, v)`. Its rows hold weights on a
    factor's levels, or values of a numeric variable's columns.
    """
    encoder = spec.encoder
    variables = spec.layout.terms[term].variables
    if term not in encoder.parts or spec.layout.is_collapsed(term):
        return weights[variables[0]]
    effects = len(weights[variables[0]])
    parts = []
    for part in encoder.parts[term]:
        columns = []
        for variable, reduced in part:
            matrix = encoder.codings[variable, reduced].matrix
            columns.append(weights[variable] if matrix is None else weights[variable] @ matrix)
        columns += [weights[v].sum(axis=1, keepdims=True) for v in variables if v not in dict(part)]
        # The first variable varies fastest.
        parts.append(
            reduce(lambda a, b: (b[:, :, None] * a[:, None]).reshape(effects, -1), columns)
        )
    return np.hstack(parts)


def _compared_factors(spec: Spec, term: int) -> list[Variable]:
    """Return the term's factors whose levels are compared with their reference level.

    In an interaction, a factor is compared only if the rest of the interaction is itself a term, or
    a stratum. For example, f:x without x gives a slope for each level of f, not differences.
    """
    variables = spec.layout.terms[term].variables
    if len(variables) == 1:
        return factors_of(spec, term)
    rests = {v: frozenset(variables) - {v} for v in factors_of(spec, term)}
    keys = spec.layout.term_keys
    return [v for v, rest in rests.items() if rest in keys or is_stratum(rest, spec.strata)]


def _held_weights(
    fitted: FitWithoutRows, term: int, variable: Variable, references: References
) -> Floats:
    """Return the weights that hold a variable fixed within a term.

    A factor gets the indicator of its reference level. A numeric variable gets its held value,
    centred if the term centres it, or zeros if it has no held value.
    """
    spec = fitted.predictor.spec
    if variable in references:
        return 1.0 * (np.arange(variable_width(spec, variable)) == references[variable])
    if fitted.held is None or variable not in fitted.held:
        return np.zeros(variable_width(spec, variable))
    is_centred = variable in spec.encoder.centred.get(term, ())
    return fitted.held[variable].values - (spec.encoder.means[variable] if is_centred else 0.0)


def _conditions(
    fitted: FitWithoutRows, variables: list[Variable], references: References
) -> list[str]:
    """Return a text, such as "sex = F", for the value at which each variable is held."""
    if fitted.held is None:
        return []
    levels = fitted.predictor.spec.encoder.levels
    texts = [
        f"{label_of(v)} = {levels[v][references[v]]}" if v in references else fitted.held[v].text
        for v in variables
    ]
    return list(dict.fromkeys(texts))


def term_contrasts(fitted: FitWithoutRows, term: int, references: References) -> TermContrasts:
    """Return the effects of a term in `fitted.listed`.

    A factor's main effect includes its reference level, with an effect of zero. An interaction
    omits the cells in which a compared factor is at its reference level.
    """
    spec = fitted.predictor.spec
    layout = spec.layout
    factors = factors_of(spec, term)
    numbers = [v for v in layout.terms[term].variables if v not in factors]
    own = factors + numbers
    compared = _compared_factors(spec, term)
    skipped = {v: references[v] for v in compared} if len(own) > 1 else {}
    choices = [[k for k in range(variable_width(spec, v)) if k != skipped.get(v)] for v in own]
    check_cells(math.prod(map(len, choices)), len(layout.places(term)))
    effects = list(itertools.product(*choices))
    if not effects:
        return TermContrasts([], sparse.csr_array((0, layout.size)), [])

    moved = {}
    for variable, places in zip(own, zip(*effects)):
        moved[variable] = np.eye(variable_width(spec, variable))[list(places)]
        if variable in compared:
            moved[variable] -= _held_weights(fitted, term, variable, references)
    changing = {*numbers, *compared} or set(own)
    involved = [term]
    if layout.interactions:
        listed = sorted({term, *fitted.listed})
        involved = [t for t in listed if changing.issubset(layout.terms[t].variables)]
    blocks = []
    for t in involved:
        held = {
            v: np.tile(_held_weights(fitted, t, v, references), (len(effects), 1))
            for v in layout.terms[t].variables
        }
        block = _columns(spec, t, held | moved)
        # An interaction of factors that has no margins compares each cell with the reference cell.
        if not (numbers or compared):
            block = block - _columns(spec, t, held)
        blocks.append(block)
    part = sparse.coo_array(np.hstack(blocks))
    entries = (part.data, (part.row, layout.places_of(involved)[part.col]))
    others = [v for t in involved for v in layout.terms[t].variables if v not in own]
    return TermContrasts(
        cells=[effect[: len(factors)] for effect in effects],
        contrasts=sparse.csr_array(entries, (len(effects), layout.size)),
        conditions=_conditions(fitted, others, references),
    )
