"""The first imputation of the training rows, from which the model's terms are learnt."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Columns, Floats, Indices, Mask, dense
from ..data.factors import Factor
from ..data.table import Table
from ..errors import DataError, listing
from ..families.outcome import Outcome
from ..formula.own_holes import handled_columns, required_columns
from ..formula.syntax import Cells, Expression, Variable, leaves_of
from ..imputation.imputer import Imputer
from ..imputation.predictors import Predictors
from ..limits import check_cells
from .holes import Holes, Value
from .layout import Layout
from .spec import Spec

_FEWEST_VALUES = 5  # a column with fewer observed values cannot be imputed
# A numeric column in an expression is imputed as levels if it has no more values than this, so
# that a comparison such as stage == 2 keeps its meaning.
_MOST_AS_LEVELS = 10


class FirstImputation(NamedTuple):
    """The training rows' predictors, their Imputer, and the columns that it has completed."""

    predictors: Predictors
    imputer: Imputer
    bare: list[str]  # the first numeric predictors, which are plain terms and part of no other
    may_log: Mask
    plain: Floats  # the completed columns of the plain terms
    inputs: Table  # the completed columns of all other terms, and of the offsets

    def counted_as_observed(
        self, layout: Layout, codes: dict[int, Indices], people: Floats
    ) -> Layout:
        """Return the layout in which the people at a factor's level are those observed there."""
        factors = {}
        for t, main in layout.factors.items():
            imputed = self.predictors.lacking(required_columns(layout.terms[t].variables))
            counts = np.bincount(codes[t], people * ~imputed, len(main.levels))
            factors[t] = replace(main, people=counts.astype(float))
        return replace(layout, factors=factors)

    def holes(self, spec: Spec, values: dict[Variable, Value], imputations: int) -> Holes | None:
        """Return the Holes for the model's Design, or None if no training value was missing."""
        if not self.predictors.counts:
            return None
        place = {}
        terms_of: dict[str, list[int]] = {}
        for t, term in enumerate(spec.layout.terms):
            if t not in spec.encoder.parts:
                place[term.variables[0]] = term.start
            for name in self.predictors.counts.keys() & required_columns(term.variables):
                terms_of.setdefault(name, []).append(t)
        return Holes(
            spec=spec,
            predictors=self.predictors,
            places=np.array([place[name] for name in self.bare], np.int64),
            terms_of=terms_of,
            may_log=self.may_log,
            inputs=self.inputs.frame.reset_index(drop=True),
            values=values,
            imputations=imputations,
        )


def can_be_imputed(table: Table, name: str) -> bool:
    """Return whether a column holds numbers or levels, and not dates or durations."""
    return not (table.is_date(name) or table.is_duration(name))


def _named_as_factors(variables: list[Variable], collapsed: set[Variable]) -> set[Variable]:
    """Return the variables and columns that the formula declares to be factors."""
    declared = set(leaves_of([*collapsed, *(v for v in variables if isinstance(v, Cells))]))
    for leaf in leaves_of(variables):
        if isinstance(leaf, Expression) and leaf.factor_of:
            declared.add(leaf.columns[leaf.factor_of])
    return {*declared}


def _read_inputs(
    table: Table, variables: list[Variable], collapsed: set[Variable]
) -> dict[str, Floats | Factor]:
    """Return the columns that these variables need, each as it is imputed: numbers or levels."""
    declared = _named_as_factors(variables, collapsed)
    computed = required_columns(v for v in leaves_of(variables) if isinstance(v, Expression))
    inputs: dict[str, Floats | Factor] = {}
    for name in required_columns(variables):
        if can_be_imputed(table, name):
            values = table.column(name)
            has_levels = name in declared or isinstance(values, Factor)
            if has_levels or (name in computed and pd.Series(values).nunique() <= _MOST_AS_LEVELS):
                values = table.factor(name)
            inputs[name] = values
    return inputs


def _check_observed(predictors: Predictors, classes: dict[str, Mask]) -> None:
    """Refuse columns with too few values to impute from, in all or in one of the outcome's classes.

    `classes` is from `LeftSide.classes`.
    """
    rows = len(predictors.numbers)
    if few := [name for name, count in predictors.counts.items() if rows - count < _FEWEST_VALUES]:
        raise DataError(
            f"There are under {_FEWEST_VALUES} values in {listing(few, 20)}, which is too few to "
            "impute from. Leave those columns out."
        )
    for label, own in classes.items():
        size = int(own.sum())
        suspects = (name for name, count in predictors.counts.items() if count >= size)
        empty = [name for name in suspects if predictors.missing(name)[own].all()]
        if empty and size >= _FEWEST_VALUES:
            raise DataError(
                f"Values are missing for every {label} in {listing(empty, 20)}, so the data do not "
                "show how they relate to the outcome. Leave those columns out."
            )


def impute_training(
    table: Table,
    plain: list[str],
    x: Columns,
    others: list[Variable],
    collapsed: set[Variable],
    outcome: Outcome,
    classes: dict[str, Mask],
) -> FirstImputation:
    """Learn the Imputer of the training rows, and fill in their missing predictors.

    `x` holds the `plain` columns, and `others` are the variables of all other terms. `table`
    has the columns that those variables and the offsets read.
    """
    check_cells(*x.shape)
    x = dense(x)
    inputs = _read_inputs(table, others, collapsed)
    factors = {name: own for name, own in inputs.items() if isinstance(own, Factor)}
    columns = {name: own for name, own in inputs.items() if not isinstance(own, Factor)}
    read = table.places
    for j, name in enumerate(plain):
        if name in read and name not in inputs:  # an offset or x.isna() reads it too
            columns[name] = x[:, j]
    is_bare = np.array([name not in read for name in plain], bool)
    bare = [name for name in plain if name not in read]
    numbers = np.column_stack([x[:, is_bare], *columns.values()]) if read else x
    names = [*bare, *columns]
    predictors = Predictors(dict(zip(names, range(len(names)))), numbers, factors)
    _check_observed(predictors, classes)

    as_they_stand = {*plain, *others}
    may_log = np.array([name not in as_they_stand for name in names], bool)
    imputer = Imputer.learn(predictors, outcome.weights, outcome.n_copies, may_log)
    if not predictors.counts:
        return FirstImputation(predictors, imputer, bare, may_log, x, table)
    completed = imputer.complete(predictors)
    lacking = [name for name in table.places if name in predictors.counts]
    filled = completed.written_into(table, lacking, handled_columns(others))
    x = np.empty(x.shape, order="F")
    x[:, is_bare] = completed.numbers[:, : len(bare)]
    for j in np.flatnonzero(~is_bare).tolist():
        x[:, j] = filled.column(plain[j])
    return FirstImputation(predictors, imputer, bare, may_log, x, filled)
