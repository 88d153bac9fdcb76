"""Copies of a design in which the missing predictors have other values, or the rows are others."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse

from ..arrays import Floats, Indices, Mask, read_only
from ..data.factors import Factor
from ..families.outcome import Outcome
from ..formula.syntax import Variable
from ..imputation.imputer import Imputer
from ..imputation.predictors import Predictors
from .coding import term_columns
from .design import Design
from .holes import Holes, Value
from .sparsity import SparseVariables

_FEWEST_IMPUTATIONS = 5  # in a resample, unless the user asked for fewer still


def on_rows(design: Design, rows: Indices, outcome: Outcome) -> Design:
    """Return the design of the rows at these positions, which may repeat, with their `outcome`."""
    codes = {term: levels[rows] for term, levels in design.codes.items()}
    holes = design.holes.take(rows) if design.holes else None
    if design.sparse_variables is None:
        return Design(design.layout, design.x.T.take(rows, axis=1).T, codes, outcome, None, holes)
    x = sparse.csc_array(design.x[rows])
    held_sparse = SparseVariables.of(design.layout, x, codes)
    return Design(design.layout, x, codes, outcome, held_sparse, holes)


def on_rows_in_use(design: Design) -> Design:
    """Return a copy without the rows of weight 0, for fits that need no further imputation."""
    outcome = design.outcome
    rows = np.flatnonzero(outcome.rows)
    clusters, units = outcome.clusters, outcome.resampling_units
    own = replace(
        outcome.subset(rows),
        clusters=None if clusters is None else clusters[rows],
        resampling_units=None if units is None else units[rows],
    )
    return on_rows(replace(design, holes=None), rows, own)


def _recoded(
    design: Design,
    holes: Holes,
    terms: set[int],
    values: dict[Variable, Value],
    plain: Floats | None = None,
) -> Design:
    """Return the design with these terms coded from `values`.

    `plain` holds new values for the columns at `holes.places`, if they change.
    """
    layout = design.layout
    codes = dict(design.codes)
    changes = [] if plain is None else [(holes.places, plain)]
    for t in sorted(terms):
        if t in codes:
            factor = values[layout.terms[t].variables[0]]
            assert isinstance(factor, Factor)
            codes[t] = read_only(factor.codes.astype(codes[t].dtype))
        if len(layout.places(t)) and not layout.is_collapsed(t):
            changes.append((layout.places(t), term_columns(holes.spec.products(t, values)).T))
    if design.sparse_variables is None:
        x = design.x.copy(order="F")
        for places, columns in changes:
            x[:, places] = columns
        return replace(design, x=x, codes=codes)
    parts = [design.x]
    order = np.arange(layout.n_dense)
    for places, columns in changes:
        order[places] = sum(part.shape[1] for part in parts) + np.arange(len(places))
        parts.append(sparse.csc_array(columns))
    x = sparse.csc_array(sparse.hstack(parts, "csc"))[:, order]
    return replace(design, x=x, codes=codes, sparse_variables=SparseVariables.of(layout, x, codes))


def refilled(design: Design, completed: Predictors) -> Design:
    """Return the design with the values of the `completed` predictors."""
    holes = design.holes
    assert holes is not None
    inputs = holes.inputs_from(completed)
    terms = {t for name in inputs.places for t in holes.terms_of.get(name, ())}
    variables = holes.spec.variables_of(sorted(terms))
    values = {variable: holes.value_in(variable, inputs) for variable in variables}
    return _recoded(design, holes, terms, values, completed.numbers[:, : len(holes.places)])


def with_donors(design: Design, donors: Mapping[str, Indices]) -> Design:
    """Return the design in which each row takes some columns' values from its `donors`.

    The result is a completed table, and so has no holes.
    """
    holes = design.holes
    assert holes is not None
    terms = {t for name in donors for t in holes.terms_of[name]}
    rows = np.arange(len(design.outcome.y))
    variables = holes.spec.variables_of(sorted(terms))
    values = {variable: holes.donated(variable, rows, donors) for variable in variables}
    return replace(_recoded(design, holes, terms, values), holes=None)


def by_table(donors: Mapping[str, Indices]) -> list[dict[str, Indices]]:
    """Return each table's own donors, as views of arrays that are tables by rows."""
    return [dict(zip(donors, own)) for own in zip(*donors.values())]


def completed_tables(design: Design) -> Iterator[Design]:
    """Yield each of the design's completed tables, or the design itself if it has no draws."""
    if not (design.holes and design.has_draws):
        yield design
        return
    for donors in by_table(design.holes.donors):
        yield with_donors(design, donors)


def resampled(design: Design, rows: Mask) -> Design:
    """Return the design that a procedure would get if the marked rows were all of its data.

    Any missing predictors are imputed again, by a model of the marked rows alone. That model also
    fills in the other rows, which have weight 0, as it would fill in new rows.

    A resampling method averages over many fits, so each needs fewer draws for its tests: one for
    each per cent that is missing in the average incomplete column.
    """
    design = design.take(rows)
    holes = design.holes
    if holes is None:
        return design
    outcome = design.outcome
    imputer = Imputer.learn(holes.predictors, outcome.weights, outcome.n_copies, holes.may_log)
    percent = math.ceil(100 * np.mean(list(holes.predictors.counts.values())) / len(rows))
    imputations = min(holes.imputations, max(percent, _FEWEST_IMPUTATIONS))
    design = refilled(design, imputer.complete(holes.predictors))
    return replace(design, holes=replace(holes, imputations=imputations))
