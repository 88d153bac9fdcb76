"""A term's effects against reference levels, as R's default contrasts would give them.

Where a term is in an interaction, they hold with the other factors at their reference levels, and
the other numbers at 0 (or at their means, if the interaction is centred).
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Floats
from ..errors import OptionError, listing, nearest
from ..formula.factors import event_meaning
from ..formula.spec import Spec
from ..formula.syntax import Expression, Variable, label_of

References = dict[Variable, int]  # by factor: the place of its reference level


def reference_level(spec: Spec, variable: Variable) -> int:
    """The place of the one that Treatment() names; else of "no" or False; else the first."""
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


def choose_references(spec: Spec, given: Mapping[str, Any] | None = None) -> References:
    factors = [variable for variable, _ in spec.encoder.codings if variable in spec.encoder.levels]
    references = {variable: reference_level(spec, variable) for variable in factors}
    if given is not None and not isinstance(given, Mapping):
        raise OptionError('reference must be a dict, such as {"race": "white"}.')
    for name, level in (given or {}).items():
        named = [v for v in references if str(name) in (str(v), label_of(v))]
        if not named:
            choices = nearest(str(name), map(label_of, references))
            raise OptionError(f"{name!r} is not a factor in this model. {choices}")
        for variable in named:
            levels = spec.encoder.levels[variable]
            if level not in levels:
                raise OptionError(f"{name!r} has no level {level!r}; it has {listing(levels, 10)}.")
            references[variable] = levels.index(level)
    return references


def factors_of(spec: Spec, term: int) -> list[Variable]:
    return [v for v in spec.layout.terms[term].variables if v in spec.encoder.levels]


def is_curve(spec: Spec, term: int) -> bool:
    """Has it a spline or polynomial basis, whose coefficients mean nothing one by one?"""
    return any(
        isinstance(v, Expression) and spec.encoder.codings[v, False].names != [str(v)]
        for v in spec.layout.terms[term].variables
        if v not in spec.encoder.levels
    )


class Comparisons(NamedTuple):
    cells: list[tuple[int, ...]]  # the levels of the term's factors; () for a number
    contrasts: sparse.csr_array  # cells by coefficients; a reference level's row is empty


def _columns(spec: Spec, term: int, weights: Mapping[Variable, Floats]) -> Floats:
    """Cells by the term's coefficients. `weights` has, for each factor, cells by its levels."""
    encoder = spec.encoder
    variables = spec.layout.terms[term].variables
    cells = max((len(own) for own in weights.values()), default=1)
    if spec.layout.is_collapsed(term):
        return weights[variables[0]]
    parts = []
    for part in encoder.parts.get(term, [[]]):
        columns = [np.ones((cells, 1))]
        columns += [
            weights[v] @ np.asarray(encoder.codings[v, r].matrix) for v, r in part if v in weights
        ]
        others = (v for v in variables if v in weights and v not in dict(part))
        columns += [weights[v].sum(axis=1, keepdims=True) for v in others]
        # The first variable varies fastest.
        parts.append(reduce(lambda a, b: (b[:, :, None] * a[:, None]).reshape(cells, -1), columns))
    return np.hstack(parts)


def _against(spec: Spec, term: int) -> list[Variable]:
    """The term's factors that are set against their reference; not f in f:x without x."""
    variables = spec.layout.terms[term].variables
    if len(variables) == 1:
        return factors_of(spec, term)
    keys = spec.layout.term_keys
    return [v for v in factors_of(spec, term) if frozenset(variables) - {v} in keys]


def comparisons(spec: Spec, term: int, references: References) -> Comparisons:
    """For a term that is no curve. An interaction lists no cell at a reference level."""
    layout = spec.layout
    variables = set(layout.terms[term].variables)
    factors = factors_of(spec, term)
    against = _against(spec, term)
    skipped = {v: references[v] for v in against} if len(variables) > 1 else {}
    counts = {v: len(spec.encoder.levels[v]) for v in references}
    choices = [[k for k in range(counts[v]) if k != skipped.get(v)] for v in factors]
    cells = list(itertools.product(*choices))
    if not cells:
        return Comparisons([], sparse.csr_array((0, layout.size)))

    numbers = variables.difference(factors)
    moved = numbers.union(against) or variables
    involved = [term]
    if layout.interactions:
        keys = layout.term_keys.items()
        involved = [t for key, t in keys if moved <= key and key - references.keys() == numbers]
    places = []
    blocks = []
    for t in involved:
        at_reference = {
            v: np.eye(counts[v])[[references[v]] * len(cells)] for v in factors_of(spec, t)
        }
        weights = dict(at_reference)
        for v, levels in zip(factors, zip(*cells)):
            if v in weights:
                weights[v] = np.eye(counts[v])[list(levels)] - (v in against) * at_reference[v]
        block: Floats = np.broadcast_to(
            _columns(spec, t, weights), (len(cells), len(layout.places(t)))
        )
        if not (numbers or against):  # cells with no margins are set against the reference cell
            block = np.subtract(block, _columns(spec, t, at_reference))
        places.append(layout.places(t))
        blocks.append(block)
    part = sparse.coo_array(np.hstack(blocks))
    entries = (part.data, (part.row, np.concatenate(places)[part.col]))
    return Comparisons(cells, sparse.csr_array(entries, (len(cells), layout.size)))
