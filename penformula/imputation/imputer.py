"""The Imputer, which replaces a missing predictor by its expectation given the row's others."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from ..arrays import Floats, Frozen, Indices, Mask, Records, dense
from ..data.factors import Factor, level_counts, recode, respell
from ..data.table import Table
from ..errors import DataError, listing
from ..formula.inputs import numbers_as_before
from ..formula.own_holes import handled_columns, required_columns
from ..formula.syntax import Variable, columns_of
from .normal import NormalModel, fit_normal
from .predictors import Predictors

# No number in an Imputer describes fewer rows than this, so that it holds no person's values.
_FEWEST_ROWS = 3
_MOST_LEVELS = 30  # only so many of a factor's commonest levels get an indicator
_SKEWED = 1.0  # a positive column with a larger skewness may be modelled on the log scale

# How one numeric column is imputed. Its values are kept between `low` and `high`. If it is
# `binary`, it has only those two values, and if it is `logged`, its feature is its logarithm.
SCALE = np.dtype([("low", float), ("high", float), ("binary", bool), ("logged", bool)])


def suits_log_scale(values: Floats) -> bool:
    """Return whether the values are positive, and skewed to the right."""
    third_moment = np.mean((values - values.mean()) ** 3)
    return bool(values.min() > 0 and third_moment > _SKEWED * values.std() ** 3)


def _scales(numbers: Floats, may_log: Mask) -> Records:
    """Return the SCALE of each numeric column. A column that hardly varies has low == high.

    The limits are the means of the _FEWEST_ROWS lowest and highest values.
    """
    ordered = np.sort(numbers, axis=0)  # NaN sorts last
    last = np.maximum(np.count_nonzero(~np.isnan(numbers), axis=0) - 1, 0)
    steps = np.minimum(np.arange(_FEWEST_ROWS)[:, None], last)
    lowest = np.take_along_axis(ordered, steps, 0)
    highest = np.take_along_axis(ordered, last - steps, 0)
    median = np.nan_to_num(np.take_along_axis(ordered, last[None] // 2, 0)[0])
    varies = (highest[-1] > lowest[0]) & (lowest[-1] < highest[0])
    scales = np.zeros(len(last), SCALE)
    scales["binary"] = ~((numbers > lowest[0]) & (numbers < highest[0])).any(axis=0)
    for name, end in (("low", lowest), ("high", highest)):
        limit = np.where(end[0] == end[-1], end[0], end.mean(axis=0))
        scales[name] = np.where(varies, limit, median)
    for j in np.flatnonzero(may_log & varies & ~scales["binary"]):
        scales["logged"][j] = suits_log_scale(ordered[: last[j] + 1, j])
    return scales


def _common_levels(factor: Factor) -> tuple[Any, ...]:
    """Return the levels that get an indicator, the commonest first. There is at least one."""
    counts = level_counts(factor)
    order = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
    return tuple(factor.levels[k] for k in order if counts[k] >= _FEWEST_ROWS or k == order[0])


def _features(
    predictors: Predictors, scales: Records, levels: dict[str, tuple[Any, ...]]
) -> Floats:
    """Return the features: the numeric columns, and then an indicator for each of the `levels`.

    A row with any other level counts as missing in that factor.
    """
    numbers = np.clip(predictors.numbers, scales["low"], scales["high"])
    numbers[:, scales["logged"]] = np.log(numbers[:, scales["logged"]])
    parts = [numbers]
    for name, own in levels.items():
        by_code = np.vstack([np.eye(len(own)), np.full(len(own), np.nan)])
        parts.append(by_code[recode(predictors.factors[name], own).codes])
    return np.hstack(parts) if levels else numbers


def _with_levels(factor: Factor, levels: tuple[Any, ...], chosen: Indices) -> Factor:
    """Return the factor with each missing value replaced by the row's `chosen` one of `levels`."""
    every = tuple(dict.fromkeys((*factor.levels, *levels)))
    imputed = recode(Factor(chosen, levels), every).codes
    return replace(factor, codes=np.where(factor.codes < 0, imputed, factor.codes), levels=every)


@dataclass(frozen=True, eq=False)
class Imputer(Frozen):
    """A model of the predictors alone, learnt from the training rows, that fills in any row.

    A number gets its conditional mean, within its limits. A factor or a column of two values gets
    its likeliest value.
    """

    numeric: list[str]
    scales: Records  # the SCALE of each numeric column
    levels: dict[str, tuple[Any, ...]]  # for each factor, the levels that have an indicator
    normal: NormalModel  # the distribution of the `_features`

    @classmethod
    def learn(
        cls, predictors: Predictors, weights: Floats, people: float, may_log: Mask
    ) -> Imputer:
        """Return the Imputer of the rows with positive `weights`, which stand for `people` people.

        `may_log` marks the numeric columns that are modelled on the log scale if they are skewed.
        """
        rows = weights > 0
        predictors = predictors if rows.all() else predictors.take(rows)
        scales = _scales(predictors.numbers, may_log)
        levels = {name: _common_levels(factor) for name, factor in predictors.factors.items()}
        linked = [scales["low"] < scales["high"]]
        linked += [np.full(len(own), len(own) > 1) for own in levels.values()]
        features = _features(predictors, scales, levels)
        normal = fit_normal(features, weights[rows], people, np.concatenate(linked))
        return cls(list(predictors.numeric), scales, levels, normal)

    @property
    def columns(self) -> list[str]:
        return [*self.numeric, *self.levels]

    def restricted(self, names: Collection[str]) -> Imputer:
        """Return the Imputer that reads and fills in only those of its columns that are named."""
        numeric = np.array([name in names for name in self.numeric], bool)
        features = [
            numeric,
            *(np.full(len(own), name in names) for name, own in self.levels.items()),
        ]
        return Imputer(
            numeric=[name for name in self.numeric if name in names],
            scales=self.scales[numeric],
            levels={name: own for name, own in self.levels.items() if name in names},
            normal=self.normal.marginal(np.concatenate(features)),
        )

    def for_columns(self, names: Iterable[str]) -> Imputer:
        """Return the Imputer of these columns, and of the numeric columns that help fill them."""
        helps = np.count_nonzero(self.normal.loadings[: len(self.numeric)], axis=1)
        return self.restricted({*names, *compress(self.numeric, helps)})

    def complete(self, predictors: Predictors) -> Predictors:
        """Return predictors that have this Imputer's columns, with every missing value filled."""
        scales = self.scales
        expected = self.normal.expected(_features(predictors, scales, self.levels))
        ends = np.cumsum([len(self.numeric), *map(len, self.levels.values())])
        numbers, *indicators = np.split(expected, ends[:-1], axis=1)
        numbers[:, scales["logged"]] = np.exp(numbers[:, scales["logged"]])
        np.clip(numbers, scales["low"], scales["high"], out=numbers)
        binary = scales[scales["binary"]]
        is_high = numbers[:, scales["binary"]] > (binary["low"] + binary["high"]) / 2
        numbers[:, scales["binary"]] = np.where(is_high, binary["high"], binary["low"])
        np.copyto(numbers, predictors.numbers, where=~np.isnan(predictors.numbers))
        factors = {
            name: _with_levels(predictors.factors[name], own, chances.argmax(axis=1))
            for (name, own), chances in zip(self.levels.items(), indicators)
        }
        return Predictors(predictors.numeric, numbers, factors)

    def _read(self, table: Table, needed: Collection[str]) -> Predictors:
        """Return this Imputer's columns in new rows.

        A column that was numeric and is now text is an error if it is `needed`. Otherwise it counts
        as missing.
        """
        numbers = np.full((len(table), len(self.numeric)), np.nan)
        places = {name: j for j, name in enumerate(self.numeric)}
        is_numeric = table.numeric_names()
        plain = [name for name in places if name in is_numeric]
        numbers[:, [places[name] for name in plain]] = dense(table.numbers(plain)[1])[table.rows]
        for name in places.keys() - is_numeric:
            with suppress(*(() if name in needed else (DataError,))):
                numbers[:, places[name]] = numbers_as_before(table.column(name), name)
        factors = {name: respell(table.factor(name), own) for name, own in self.levels.items()}
        return Predictors(places, numbers, factors)

    def fill(self, table: Table, variables: list[Variable], least_cohort: int) -> Table:
        """Return a table of the columns that the variables read, with missing values filled in.

        The table's other predictors help to fill them in. If the table has at least `least_cohort`
        rows, a column without any value is an error.
        """
        own = set(self.columns)
        missing = {name: table.missing(name) for name in required_columns(variables) if name in own}
        lacking = [name for name, rows in missing.items() if rows.any()]
        if not lacking:
            return table
        empty = [name for name in lacking if missing[name].all()]
        if empty and len(table) >= least_cohort:
            raise DataError(
                f"None of these {len(table):,} rows has a value in {listing(empty)}, which the "
                "model uses. If that was not measured, fit a model without it. If you picked out "
                "the incomplete rows of a table, pass the whole table."
            )
        imputer = self.restricted(table.places)
        completed = imputer.complete(imputer._read(table, missing))
        columns = table.extract(name for variable in variables for name in columns_of(variable))
        columns = columns.set_axis(table.frame.index[table.rows])
        return completed.written_into(Table(columns), lacking, handled_columns(variables))
