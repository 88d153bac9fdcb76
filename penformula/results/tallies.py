"""The counts and typical values that a table of effects takes from the training rows."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Indices, Mask, column
from ..data.factors import Factor, determines
from ..data.table import Table
from ..design.build import Training
from ..errors import PenformulaError
from ..formula.expressions import Numbers
from ..formula.syntax import Variable, columns_of


class HeldValue(NamedTuple):
    """The value at which a numeric variable is held, for the effects that interact with it."""

    values: Floats  # a value for each of the variable's columns, before any centring
    text: str  # the value in words, such as "age = 61"


def _is_zero_one(value: Numbers) -> bool:
    """Return whether a numeric variable is a single column of zeros and ones."""
    return len(value.values) == 1 and bool(((value.values == 0) | (value.values == 1)).all())


def _median(values: Floats, weights: Floats) -> float:
    """Return the weighted median. A whole weight acts as that many repeats of its value."""
    order = np.argsort(values)
    order = order[(weights[order] > 0) & ~np.isnan(values[order])]
    below = np.cumsum(weights[order])
    lower = np.searchsorted(below, below[-1] / 2, "left")
    upper = np.searchsorted(below, below[-1] / 2, "right")
    return float(values[order[[lower, upper]]].mean())


def _sd(values: Floats, people: Floats) -> float:
    """Return the sample standard deviation, in which each value counts for its `people`."""
    total = people.sum()
    deviations = values - people @ values / total
    return math.sqrt(people @ deviations**2 / max(total - 1, 1))


class TermRows:
    """A reader of the training rows that tallies them by each term's variables."""

    def __init__(self, training: Training) -> None:
        self._spec = training.spec
        self._design = training.design
        self._table = Table(training.inputs)
        self._known: dict[Variable, Numbers | Factor] = {}

    def _values(self, term: int) -> list[Numbers | Factor]:
        """Return the training values of each of the term's variables."""
        own = self._spec.layout.terms[term]
        if term not in self._spec.encoder.parts:
            return [Numbers(column(self._design.x, own.start)[None], None)]
        for variable in set(own.variables).difference(self._known):
            self._known[variable] = self._spec.encoder.read(variable, self._table)
        return [self._known[variable] for variable in own.variables]

    def _exposed(self, values: list[Numbers | Factor]) -> Mask:
        """Mark the rows in which every 0/1 variable among `values`, if there are any, is 1."""
        exposed = np.ones(len(self._table), bool)
        for value in values:
            if isinstance(value, Numbers) and _is_zero_one(value):
                exposed &= value.values[0] == 1
        return exposed

    def imputed(self, term: int) -> Mask:
        """Mark the rows in which one of the term's factors or 0/1 variables was imputed."""
        if self._design.holes is None:
            return np.zeros(len(self._table), bool)
        pairs = zip(self._spec.layout.terms[term].variables, self._values(term))
        counted = [v for v, own in pairs if isinstance(own, Factor) or _is_zero_one(own)]
        return self._design.holes.imputed_rows(counted)

    def totals(self, term: int, by_row: Floats) -> Floats:
        """Return the sums of some quantities in each cell of the term's factors.

        `by_row` is quantities by training rows. Only rows in which all the term's 0/1 variables are
        1 are summed, and an imputed level or 0/1 value counts nowhere. The result has an axis for
        each factor, and a last axis for the quantities.
        """
        values = self._values(term)
        factors = [value for value in values if isinstance(value, Factor)]
        exposed = self._exposed(values) & ~self.imputed(term)
        if not factors:
            return by_row.sum(axis=1, where=exposed)
        shape = [len(factor.levels) for factor in factors]
        cells = np.ravel_multi_index([factor.codes for factor in factors], shape)
        sums = [np.bincount(cells, own * exposed, math.prod(shape)) for own in by_row]
        return np.array(sums, float).T.reshape(*shape, len(by_row))

    def is_absorbed(self, term: int) -> bool:
        """Return whether the term is constant in each stratum, so that the baselines absorb it."""
        outcome = self._design.outcome
        if not outcome.family.takes_strata:
            return False
        for value in self._values(term):
            keys = value.codes[None] if isinstance(value, Factor) else value.values
            codes: Indices = np.unique(keys, axis=1, return_inverse=True)[1].ravel()
            if not determines(outcome.strata, codes):
                return False
        return True

    def _people_with(self, variable: Variable) -> Floats:
        """Return each row's number of people, or 0 if its value of the variable was imputed."""
        people = self._design.outcome.people
        holes = self._design.holes
        return people * ~holes.imputed_rows([variable]) if holes else people

    def _hold(self, variable: Variable, value: Numbers) -> HeldValue:
        """Return the value at which to hold a numeric variable: 0 if it is 0/1, or else a median.

        A function of one numeric column, such as a spline, is evaluated at that column's median. If
        that cannot be done, each of the variable's own columns is held at its median.
        """
        if _is_zero_one(value):
            return HeldValue(np.zeros(1), f"{variable} = 0")
        encoder = self._spec.encoder
        people = self._people_with(variable)
        name, *others = set(columns_of(variable))
        if not others and self._table.is_numeric(name):
            median = _median(np.asarray(self._table.column(name)), people)
            # Some expressions, such as a rank, cannot be evaluated at a single value.
            with suppress(PenformulaError):
                encoder.reader.require_by_row([variable])
                found = encoder.read(variable, Table({name: [median]}))
                assert isinstance(found, Numbers)
                return HeldValue(found.values[:, 0], f"{name} = {median:.6g}")
        medians = np.array([_median(own, people) for own in value.values])
        where = f"= {medians[0]:.6g}" if len(medians) == 1 else "at its columns' medians"
        return HeldValue(medians, f"{variable} {where}")

    def sds(self, terms: list[int]) -> dict[Variable, float]:
        """Return the sd of the observed values of each of these terms' numeric variables.

        Variables with several columns, and 0/1 variables, are left out.
        """
        sds = {}
        for t in terms:
            for variable, value in zip(self._spec.layout.terms[t].variables, self._values(t)):
                if (
                    isinstance(value, Numbers)
                    and len(value.values) == 1
                    and not _is_zero_one(value)
                ):
                    sds[variable] = _sd(value.values[0], self._people_with(variable))
        return sds

    def held_values(self, terms: list[int]) -> dict[Variable, HeldValue]:
        """Return where to hold each numeric variable of the interactions among these terms."""
        held = {}
        for t in sorted(set(terms).intersection(self._spec.layout.interactions)):
            for variable, value in zip(self._spec.layout.terms[t].variables, self._values(t)):
                if isinstance(value, Numbers) and variable not in held:
                    held[variable] = self._hold(variable, value)
        return held
