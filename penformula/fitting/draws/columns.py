"""The columns that the chains draw, and the fixed regressors from which they are drawn.

Arrays here cover only the rows in use, unless they say otherwise.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ...arrays import Floats, Indices, Mask
from ...data.factors import Factor, determines
from ...design.design import Design
from ...design.holes import Holes, Value
from ...errors import FitError, LimitError
from ...families.outcome import Outcome
from ...formula.own_holes import required_columns
from ...formula.syntax import Variable, columns_of
from ...imputation.imputer import suits_log_scale
from ...limits import MAX_IMPUTED_LEVELS

# A column is taken to be constant within clusters of rows if at least so many rows confirm that.
_FEWEST_REPEATS = 5


def varying(x: Floats) -> Floats:
    """Return the rows of x that are not constant, centred and scaled.

    A row is divided by its sd, or by its range if it has two values.
    """
    x = x[np.ptp(x, axis=1) > 0]
    x = x - x.mean(axis=1, keepdims=True)
    low = x.min(axis=1, keepdims=True)
    high = x.max(axis=1, keepdims=True)
    is_binary = ((x == low) | (x == high)).all(axis=1, keepdims=True)
    scale = np.where(is_binary, high - low, x.std(axis=1, keepdims=True))
    return x / np.where(scale > 0, scale, np.inf)


@dataclass(frozen=True, eq=False)
class ChainColumn:
    """A data column as the chains see it: a code in each row, for one of its observed values."""

    name: str
    variable: Variable | None  # its `_own_variable`, if it has one
    codes: Indices  # -1 where the value is missing; numbers ascend, and levels get rarer
    donors: Indices  # for each code, one of all the design's rows that has it
    regressors: Floats  # the column's regressors for other columns, as regressors by codes
    has_levels: bool  # whether it is drawn as a level, or else as the number `regressors[0]`
    terms: list[int]  # the terms that read the column
    # Whether it has one term, a main effect that is linear in `regressors`. A regression on the
    # outcome then suits the model.
    is_additive: bool
    # Each row's unit, if the column is constant within clusters of rows or error strata.
    units: Indices | None

    @cached_property
    def missing(self) -> Mask:
        return self.codes < 0


def _own_variable(holes: Holes, name: str, terms: list[int]) -> Variable | None:
    """Return the variable through which alone these terms read a column, such as log(x), or None.

    The variable must read no other column, and be one factor or one number.
    """
    variables = holes.spec.variables_of(terms)
    variable, *others = (v for v in variables if name in required_columns([v]))
    if others or set(columns_of(variable)) != {name}:
        return None
    value = holes.first_value(variable)
    return variable if isinstance(value, Factor) or len(value.values) == 1 else None


def groupings(outcome: Outcome) -> list[Indices]:
    """Return each row's unit in every grouping of correlated rows, the widest first."""
    every: list[Indices | None] = [stratum.units for stratum in outcome.error_strata]
    every = every or [outcome.clusters, outcome.sets]
    used = (pd.factorize(units[outcome.rows])[0] for units in every if units is not None)
    return [units for units in used if units.max() + 1 < len(units)]


def _constant_within(outcome: Outcome, codes: Indices) -> Indices | None:
    """Return the widest of the `groupings` in which a column's observed values are constant."""
    known = codes >= 0
    for units in groupings(outcome):
        repeats = known.sum() - len(np.unique(units[known]))
        if repeats >= _FEWEST_REPEATS and determines(units[known], codes[known]):
            return units
    return None


def _chain_column(design: Design, holes: Holes, name: str, terms: list[int]) -> ChainColumn:
    """Return the ChainColumn of a data column, which these terms read."""
    variable = _own_variable(holes, name, terms)
    if variable is None and name in holes.predictors.factors:
        value: Value = holes.predictors.factors[name]
    else:
        value = holes.first_value(name if variable is None else variable)
    is_main_effect = len(terms) == 1 and len(design.layout.terms[terms[0]].variables) == 1
    is_additive = is_main_effect and variable is not None
    is_known = ~holes.predictors.missing(name) & design.outcome.rows
    known = np.flatnonzero(is_known)
    if not len(known):
        raise FitError(f"None of these rows has a value in {name!r}.")
    keys = value.codes[known] if isinstance(value, Factor) else value.values[0, known]
    distinct, firsts, own = np.unique(keys, return_index=True, return_inverse=True)
    has_levels = isinstance(value, Factor) or len(distinct) <= 2
    if has_levels:
        if len(distinct) > MAX_IMPUTED_LEVELS and name in holes.predictors.counts:
            raise LimitError(
                f"{name!r} has {len(distinct):,} levels; for intervals and tests, a factor with "
                f"missing values may have {MAX_IMPUTED_LEVELS}. Merge levels, or drop those rows."
            )
        order = np.lexsort((firsts, -np.bincount(own)))  # so that the levels' names play no part
        firsts = firsts[order]
        own = order.argsort()[own]
        regressors = np.eye(len(distinct))[1:] - np.bincount(own)[1:, None] / len(own)
    else:
        # Only an additive column needs the scale of its term. Any other gets one that suits it.
        values = np.log(distinct) if not is_additive and suits_log_scale(1.0 * keys) else distinct
        regressors = (values[None] - values[own].mean()) / values[own].std()
    codes = np.full(len(is_known), -1)
    codes[known] = own
    codes = codes[design.outcome.rows]
    return ChainColumn(
        name=name,
        variable=variable,
        codes=codes,
        donors=known[firsts],
        regressors=regressors,
        has_levels=has_levels,
        terms=terms,
        is_additive=is_additive,
        units=_constant_within(design.outcome, codes),
    )


def chain_columns(design: Design, holes: Holes, terms: list[int]) -> list[ChainColumn]:
    """Return the incomplete columns of these terms, and all others that share a term with one.

    The columns are sorted by their number of missing values, from the fewest up.
    """
    readers: dict[str, list[int]] = {}
    wanted: dict[str, None] = {}
    for t in terms:
        variables = design.layout.terms[t].variables
        names = [name for name in required_columns(variables) if name in holes.predictors]
        for name in names:
            readers.setdefault(name, []).append(t)
        if holes.imputed_columns(variables):
            wanted |= dict.fromkeys(names)
    columns = [_chain_column(design, holes, name, readers[name]) for name in wanted]
    return sorted(columns, key=lambda column: column.missing.sum())


def complete_regressors(design: Design, terms: list[int], columns: list[ChainColumn]) -> Floats:
    """Return the regressors from the strata, and from those of these terms that have no holes.

    A term is left out if one of the `columns` gives the same regressors.
    """
    layout = design.layout
    outcome = design.outcome
    covered = {frozenset([own.variable]) for own in columns}
    complete = [
        t
        for t in terms
        if not design.is_imputed([t]) and frozenset(layout.terms[t].variables) not in covered
    ]
    rows = np.flatnonzero(outcome.rows)
    strata = outcome.strata[rows] * (outcome.sets is None)  # matched sets are `groupings` instead
    # A stratum with few rows says little, and there may be thousands of those.
    largest = np.argsort(-np.bincount(strata), kind="stable")[1:MAX_IMPUTED_LEVELS]
    parts = [design.matrix(layout.places_of(complete), rows), strata == largest[:, None]]
    return varying(np.vstack([*parts, outcome.offset[rows]]))


def outcome_regressors(design: Design, unequal: tuple[int, ...]) -> Floats:
    """Return the regressors that carry the outcome, and any weights that are not frequencies.

    `unequal` are the terms of factors whose levels have their own variances. The outcome says less
    of a predictor where it is noisier, so it gets a slope for each level of any complete one.
    """
    outcome = design.outcome
    with np.errstate(all="ignore"):  # a row that is not in use may have no value
        regressors = varying(outcome.family.outcome_regressors(outcome)[:, outcome.rows])
    parts = [regressors, (outcome.weights / np.maximum(outcome.copies, 1))[outcome.rows]]
    for t in unequal:
        if not design.is_imputed([t]):
            codes = design.codes[t][outcome.rows]
            parts += [regressors * (codes == level) for level in np.unique(codes)[1:]]
    return varying(np.vstack(parts))
