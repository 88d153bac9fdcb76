"""Chained equations: each incomplete column is drawn in turn, from a regression on the others."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ...arrays import Floats, Indices, Mask
from ...design.design import Design
from ...design.holes import Holes
from .columns import (
    ChainColumn,
    chain_columns,
    complete_regressors,
    groupings,
    outcome_regressors,
    varying,
)
from .regressions import Cases, draw_levels, draw_numbers

_CASES_PER_REGRESSOR = 2  # with fewer cases, only the most correlated regressors are used


def _unit_means(x: Floats, units: Indices) -> Floats:
    """Return the means of x within units, along its last axis."""
    shares = 1 / np.bincount(units)[units]
    averaging = sparse.csr_array((shares, (units, np.arange(len(units)))))
    return (averaging @ x.reshape(-1, len(units)).T).T.reshape(*x.shape[:-1], averaging.shape[0])


def _strongest(regressors: Floats, target: Floats, count: int, first: int) -> Indices:
    """Return the `first` regressors, and the others most correlated with any row of `target`.

    Both arrays have a column for each case. There are `count` regressors in all.
    """
    centred = regressors - regressors.mean(axis=1, keepdims=True)
    sizes = np.maximum(np.linalg.norm(centred, axis=1), 1e-300)
    strength = np.linalg.norm(centred @ target.T, axis=1) / sizes
    strength[:first] = np.inf
    return np.sort(np.argsort(-strength, kind="stable")[:count])


class ChainedEquations:
    """The regressions by which the missing values of some of a design's terms are drawn.

    `columns` are the `chain_columns`. All arrays cover only the rows in use.
    """

    def __init__(self, design: Design, holes: Holes, terms: list[int]) -> None:
        outcome = design.outcome
        self.columns = chain_columns(design, holes, terms)
        self.outcome = outcome_regressors(outcome)
        self.complete = complete_regressors(design, holes, terms, self.columns)
        self.units = next(reversed(groupings(outcome)), None)  # the finest sets of correlated rows
        if self.units is not None:  # a patient's events and hazard add up over the patient's rows
            sums = np.array([np.bincount(self.units, own) for own in self.outcome], float)
            self.totals = varying(sums[:, self.units])
        self.weights = outcome.share[outcome.rows] * outcome.n_copies
        self.noise = self.weights / np.sqrt(outcome.copies[outcome.rows])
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
    def is_monotone(self) -> bool:
        """Whether a row that lacks a column lacks all later ones, so that one sweep is exact."""
        missing = np.array([column.missing for column in self.columns])
        return self.units is None and bool((missing[:-1] <= missing[1:]).all())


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
        self._drawn = 0  # the columns before this one have values in every row

    def _span(self, j: int) -> slice:
        return slice(self._starts[j], self._starts[j + 1])

    def assign(self, j: int, drawn: Indices) -> None:
        """Give column j's missing rows the codes `drawn`, which are chains by those rows."""
        column = self.equations.columns[j]
        rows = np.flatnonzero(column.missing)
        self.codes[j][:, rows] = drawn
        self._regressors[:, self._span(j), rows] = column.regressors[:, drawn].transpose(1, 0, 2)
        self._drawn = max(self._drawn, j + 1)

    def _products(self, j: int, others: list[int]) -> list[Floats]:
        """Return the outcome times each of the `others` that shares a term with column j.

        In an interaction, what the outcome says of one column depends on the other column.
        """
        columns = self.equations.columns
        partners = (k for k in others if not set(columns[k].terms).isdisjoint(columns[j].terms))
        outcome = self.equations.outcome
        return [self._regressors[:, self._span(k)] * own for k in partners for own in outcome]

    def _regressors_for(self, j: int, with_outcome: bool) -> Floats:
        """Return the regressors of column j: all that have values in every row, but its own.

        With correlated rows, the regressors' means in each unit are added, and so is the column's
        own mean in the unit's other rows.
        """
        equations = self.equations
        column = equations.columns[j]
        others = [k for k in range(max(self._drawn, j)) if k != j]
        used = np.arange(self._starts[max(self._drawn, j)]) >= 0
        used[self._span(j)] = False
        used[1 : 1 + len(equations.outcome)] = with_outcome
        parts = [self._regressors.take(np.flatnonzero(used), axis=1)]
        if with_outcome and not column.is_additive:
            parts += self._products(j, others)
        units = equations.units
        if units is not None and column.units is None:
            means = _unit_means(np.concatenate(parts, axis=1), units)[:, :, units]
            differs = np.abs(means[0] - np.vstack([part[0] for part in parts])).max(axis=1) > 1e-9
            parts.append(means[:, differs])
            if j < self._drawn:
                own = self._regressors[:, self._span(j)]
                sizes = np.bincount(units)[units]
                sums = _unit_means(own, units)[:, :, units] * sizes
                parts.append((sums - own) / np.maximum(sizes - 1, 1))
        elif units is not None and with_outcome:
            parts.append(np.tile(equations.totals, (len(parts[0]), 1, 1)))
        return np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]

    def _draw(self, j: int, cases: Cases, new: Floats, count: int) -> Indices:
        """Return `count` codes of column j for each `new` case, from a regression on the cases."""
        equations = self.equations
        column = equations.columns[j]
        people = np.sum((cases.weights / cases.noise) ** 2)
        most = max(int(people // _CASES_PER_REGRESSOR), 2)
        if new.shape[1] > most:
            target = column.regressors[:, cases.codes[0]]
            kept = _strongest(cases.regressors[0], target, most, 1 + len(equations.outcome))
            cases = cases._replace(regressors=cases.regressors[:, kept])
            new = new[:, kept]
        if not column.has_levels:
            return draw_numbers(cases, column.regressors[0], new, count, self.random)
        start = np.zeros((len(column.regressors), new.shape[1]))
        estimates = equations.estimates.setdefault((j, new.shape[1]), start)
        return draw_levels(cases, estimates, new, count, self.random)

    def _cases(self, j: int, regressors: Floats, rows: Mask) -> Cases:
        """Return the marked rows as the cases of column j's regression."""
        weights = self.equations.weights[rows]
        noise = self.equations.noise[rows]
        return Cases(regressors.compress(rows, axis=2), self.codes[j][:, rows], weights, noise)

    def _draw_by_unit(self, j: int, column: ChainColumn, regressors: Floats) -> Indices:
        """Return a code for each missing row of a column that has one value in each unit."""
        units = column.units
        assert units is not None
        observed = np.full(units.max() + 1, -1)
        np.maximum.at(observed, units, column.codes)
        known = observed >= 0
        codes = np.tile(observed, (len(regressors), 1))
        if not known.all():
            means = _unit_means(regressors, units)
            weights = _unit_means(self.equations.weights, units)[known]
            weights /= weights.mean()
            cases = Cases(means[:, :, known], codes[:, known], weights, weights)
            codes[:, ~known] = self._draw(j, cases, means[:, :, ~known], 1)[:, :, 0]
        return codes[:, units[column.missing]]

    def redraw(self, j: int) -> None:
        """Draw column j again, from its regression on the outcome and on the other columns."""
        column = self.equations.columns[j]
        regressors = self._regressors_for(j, with_outcome=True)
        if column.units is not None:
            self.assign(j, self._draw_by_unit(j, column, regressors))
            return
        cases = self._cases(j, regressors, ~column.missing)
        self.assign(
            j, self._draw(j, cases, regressors.compress(column.missing, axis=2), 1)[:, :, 0]
        )

    def candidates(self, j: int, count: int) -> Indices:
        """Return `count` codes of column j for each missing row, given the other columns alone.

        The result is chains by rows by `count`. The observed rows may be unusual in their outcomes,
        so the regression is learnt from all rows, with their current values.
        """
        missing = self.equations.columns[j].missing
        regressors = self._regressors_for(j, with_outcome=False)
        cases = self._cases(j, regressors, np.ones(len(missing), bool))
        return self._draw(j, cases, regressors.compress(missing, axis=2), count)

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
