"""Chained equations: each incomplete column is drawn in turn, from a regression on the others."""

from __future__ import annotations

import numpy as np

from ...arrays import Floats, Indices, Mask, group_means
from ...design.design import Design
from ...design.holes import Holes
from .columns import (
    chain_columns,
    complete_regressors,
    groupings,
    outcome_regressors,
    varying,
)
from .regressions import Regression, draw_levels, draw_numbers, gram_of

_CASES_PER_REGRESSOR = 2  # with fewer cases, only the most correlated regressors are used
_SWEEPS = 5
# If no more than this share of the rows lack several values, the columns hardly depend on each
# other's draws, and two sweeps are enough.
_FEW_TOGETHER = 0.1


def _strongest(regression: Regression, target: Floats, count: int, first: int) -> Indices:
    """Return `count` of the regressors: the `first`, and those most correlated with the target.

    `target` has a row for each of a column's own regressors, and a column for each code.
    """
    known = np.flatnonzero(regression.weights)
    x = regression.regressors[0][np.ix_(regression.used, known)]
    x -= x.mean(axis=1, keepdims=True)
    strength = np.linalg.norm(x @ target[:, regression.codes[0, known]].T, axis=1)
    strength /= np.maximum(np.linalg.norm(x, axis=1), 1e-300)
    strength[regression.used < first] = np.inf
    return np.sort(regression.used[np.argsort(-strength, kind="stable")[:count]])


class ChainedEquations:
    """The regressions by which the missing values of some of a design's terms are drawn.

    `columns` are the `chain_columns`, and `unequal` is as for `outcome_regressors`. All
    arrays cover only the rows in use.
    """

    def __init__(
        self, design: Design, holes: Holes, terms: list[int], unequal: tuple[int, ...]
    ) -> None:
        outcome = design.outcome
        self.columns = chain_columns(design, holes, terms)
        self.outcome = outcome_regressors(design, unequal)
        self.complete = complete_regressors(design, terms, self.columns)
        self.units = next(reversed(groupings(outcome)), None)  # the finest sets of correlated rows
        if self.units is not None:  # a patient's events and hazard add up over the patient's rows
            sums = np.array([np.bincount(self.units, own) for own in self.outcome], float)
            self.totals = varying(sums[:, self.units])
        self.weights = outcome.share[outcome.rows] * outcome.n_copies
        self.people = outcome.copies[outcome.rows]
        # The latest logistic coefficients for each column and set of regressors, to start from.
        self.estimates: dict[tuple[int, int], Floats] = {}

    @property
    def incomplete(self) -> list[int]:
        """The positions of the columns that have missing values."""
        return [j for j, column in enumerate(self.columns) if column.missing.any()]

    @property
    def cells(self) -> int:
        """About how many numbers one chain holds."""
        size = len(self.outcome) + len(self.complete)
        size += sum(len(column.regressors) for column in self.columns)
        return size * len(self.weights)

    @property
    def sweeps(self) -> int:
        """The number of sweeps that a chain needs.

        One is exact if the pattern is monotone: a row that lacks a column lacks all later ones.
        """
        if self.units is not None:
            return _SWEEPS
        missing = np.array([column.missing for column in self.columns])
        if (missing[:-1] <= missing[1:]).all():
            return 1
        return 2 if np.mean(missing.sum(axis=0) > 1) <= _FEW_TOGETHER else _SWEEPS


class Chains:
    """The current state of several chains, in which every column has a code in every row.

    `codes[j]` is chains by rows, for the column `equations.columns[j]`. Each chain's regressors are
    the constant, the outcome's, the complete terms' and then each column's.
    """

    def __init__(
        self, equations: ChainedEquations, count: int, random: np.random.Generator
    ) -> None:
        self.equations = equations
        self.random = random
        columns = equations.columns
        self.codes = [np.tile(column.codes, (count, 1)) for column in columns]
        fixed = [np.ones((1, len(equations.weights))), equations.outcome, equations.complete]
        own = [column.regressors[:, column.codes] for column in columns]
        self._starts = np.cumsum([sum(map(len, fixed)), *map(len, own)])
        self._regressors = np.tile(np.vstack(fixed + own), (count, 1, 1))
        self._gram = gram_of(self._regressors, equations.weights)  # kept up to date, for speed
        self._drawn = 0  # the columns before this one have values in every row

    def _span(self, j: int) -> slice:
        return slice(self._starts[j], self._starts[j + 1])

    def assign(self, j: int, drawn: Indices) -> None:
        """Give column j's missing rows the codes `drawn`, which are chains by those rows."""
        column = self.equations.columns[j]
        rows = np.flatnonzero(column.missing)
        self.codes[j][:, rows] = drawn
        self._regressors[:, self._span(j), rows] = column.regressors[:, drawn].transpose(1, 0, 2)
        weighted = self._regressors[:, self._span(j)] * self.equations.weights
        cross = self._regressors @ weighted.transpose(0, 2, 1)
        self._gram[:, :, self._span(j)] = cross
        self._gram[:, self._span(j)] = cross.transpose(0, 2, 1)
        self._drawn = max(self._drawn, j + 1)

    def _products(self, j: int, others: list[int]) -> list[Floats]:
        """Return the outcome times each of the `others` that shares a term with column j.

        In an interaction, what the outcome says of one column depends on the other column.
        """
        columns = self.equations.columns
        partners = (k for k in others if not set(columns[k].terms).isdisjoint(columns[j].terms))
        outcome = self.equations.outcome
        return [self._regressors[:, self._span(k)] * own for k in partners for own in outcome]

    def _within_units(self, j: int, regressors: Floats, units: Indices) -> list[Floats]:
        """Return the means in each unit of the regressors that vary within units.

        Column j's own mean in the unit's other rows is added too, once it has been drawn.
        """
        means = group_means(regressors, units)[:, :, units]
        parts = [means[:, ~np.isclose(means[0], regressors[0]).all(axis=1)]]
        if j < self._drawn:
            own = self._regressors[:, self._span(j)]
            sizes = np.bincount(units)[units]
            sums = group_means(own, units)[:, :, units] * sizes
            parts.append((sums - own) / np.maximum(sizes - 1, 1))
        return parts

    def _regression(self, j: int, with_outcome: bool) -> Regression:
        """Return column j's regression on all the regressors that have values, in all rows."""
        equations = self.equations
        column = equations.columns[j]
        ready = max(self._drawn, j)
        is_used = np.arange(self._starts[-1]) < self._starts[ready]
        is_used[self._span(j)] = False
        is_used[1 : 1 + len(equations.outcome)] = with_outcome
        added = []
        if with_outcome and not column.is_additive:
            added += self._products(j, [k for k in range(ready) if k != j])
        if equations.units is not None and column.units is None:
            own = np.concatenate([self._regressors[:, is_used], *added], axis=1)
            added += self._within_units(j, own, equations.units)
        elif equations.units is not None:
            added.append(np.tile(equations.totals, (len(self._regressors), 1, 1)))
        regressors = self._regressors
        if added:
            regressors = np.concatenate([regressors, *added], axis=1)
        used = np.append(np.flatnonzero(is_used), np.arange(len(is_used), regressors.shape[1]))
        return Regression(regressors, used, self.codes[j], equations.weights, equations.people)

    def _gram_of(self, regression: Regression) -> Floats:
        """Return a regression's X' W X, if possible from that of all rows."""
        if regression.regressors is not self._regressors:
            return gram_of(regression.regressors, regression.weights)
        left_out = np.flatnonzero(regression.weights == 0)
        weights = self.equations.weights[left_out]
        return self._gram - gram_of(self._regressors.take(left_out, axis=2), weights)

    def _draw(self, j: int, regression: Regression, new: Mask, count: int) -> Indices:
        """Return `count` codes of column j for each `new` case of the regression."""
        equations = self.equations
        column = equations.columns[j]
        most = max(int(regression.size // _CASES_PER_REGRESSOR), 2)
        if len(regression.used) > most:
            used = _strongest(regression, column.regressors, most, 1 + len(equations.outcome))
            regression = regression._replace(used=used)
        cases = np.flatnonzero(new)
        if not column.has_levels:
            gram = self._gram_of(regression)
            return draw_numbers(regression, gram, column.regressors[0], cases, count, self.random)
        start = np.zeros((len(column.regressors), len(regression.used)))
        estimates = equations.estimates.setdefault((j, len(regression.used)), start)
        return draw_levels(regression, estimates, cases, count, self.random)

    def _draw_by_unit(self, j: int, by_row: Regression, units: Indices) -> Indices:
        """Return a code for each missing row of a column that has one value in each unit."""
        column = self.equations.columns[j]
        observed = np.full(units.max() + 1, -1)
        np.maximum.at(observed, units, column.codes)
        unknown = observed < 0
        codes = np.tile(observed, (len(by_row.codes), 1))
        if unknown.any():
            weights = group_means(by_row.weights, units)
            weights *= ~unknown / weights.mean()
            means = group_means(by_row.regressors, units)
            by_unit = Regression(means, by_row.used, codes, weights, np.ones(len(weights)))
            codes[:, unknown] = self._draw(j, by_unit, unknown, 1)[:, :, 0]
        return codes[:, units[column.missing]]

    def redraw(self, j: int) -> None:
        """Draw column j again, from its regression on the outcome and on the other columns."""
        column = self.equations.columns[j]
        regression = self._regression(j, with_outcome=True)
        if column.units is not None:
            self.assign(j, self._draw_by_unit(j, regression, column.units))
            return
        observed = regression._replace(weights=regression.weights * ~column.missing)
        self.assign(j, self._draw(j, observed, column.missing, 1)[:, :, 0])

    def candidates(self, j: int, count: int) -> Indices:
        """Return `count` codes of column j for each missing row, given the other columns alone.

        The result is chains by rows by `count`. The observed rows may be unusual in their outcomes,
        so the regression is learnt from all rows, with their current values.
        """
        missing = self.equations.columns[j].missing
        return self._draw(j, self._regression(j, with_outcome=False), missing, count)

    def donors(self, design: Design) -> dict[str, Indices]:
        """Return the donor of each of the design's rows, as chains by rows, for each column.

        A row is its own donor if it has a value. A row that is not in use gets any value.
        """
        assert design.holes is not None
        used = np.flatnonzero(design.outcome.rows)
        donors: dict[str, Indices] = {}
        for column, codes in zip(self.equations.columns, self.codes):
            if column.name in design.holes.predictors.counts:
                missing = design.holes.predictors.missing(column.name)
                own = np.where(missing, column.donors[0], np.arange(len(missing))).astype(np.int32)
                own = np.tile(own, (len(codes), 1))
                own[:, used[column.missing]] = column.donors[codes[:, column.missing]]
                donors[column.name] = own
        return donors
