"""The reference grid of adjusted means, as R's emmeans lays it out.

Factors' levels count equally, and so do the two values of a flag. Other columns are at their
means. A nested factor is averaged within its parent, over the levels that it has there.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Floats, Indices, column
from ..data.factors import Factor, determines, observed
from ..data.table import Table
from ..design.build import Training
from ..design.coding import term_columns
from ..errors import DataError, FormulaError, OptionError, nearest
from ..formula.expressions import Numbers
from ..formula.syntax import Cells, Variable, columns_of, label_of

_MOST_VALUES = 20  # of a numeric column, for it to have means by value
_WEIGHT = -1  # a grid's column of weights; its others are numbered by axis


class Profiles(NamedTuple):
    """The linear predictor of each target cell is `contrasts @ coefficients + offset`."""

    index: pd.Index
    first: Indices  # by cell: its level of the first target
    cell_of_row: Indices  # of the training rows
    contrasts: Floats
    offset: Floats


class ReferenceGrid:
    """An *axis* is a variable or a column whose levels the grid runs over."""

    def __init__(self, training: Training) -> None:
        self._spec = training.spec
        self._design = training.design
        self._layout = training.spec.layout
        self._inputs = training.inputs
        self._table = Table(training.inputs)
        self._keys: list[Variable] = []
        self._axes: list[Factor] = []
        encoder = self._spec.encoder
        variables = [v for t in encoder.parts for v in self._layout.terms[t].variables]
        for variable in dict.fromkeys(variables + self._spec.offsets):
            if variable in encoder.levels:
                self._add_factor(variable)
            else:
                for name in filter(self._is_discrete, columns_of(variable)):
                    self._add_column(name)

    def _add(self, key: Variable, factor: Factor) -> int:
        if key not in self._keys:
            self._keys.append(key)
            self._axes.append(factor)
        return self._keys.index(key)

    def _add_column(self, name: str) -> int:
        return self._add(name, observed(self._table.factor(name)))

    def _add_factor(self, variable: Variable) -> None:
        encoder = self._spec.encoder
        factor = encoder.read(variable, self._table)
        assert isinstance(factor, Factor)
        self._add(variable, factor)
        for part in variable.parts if isinstance(variable, Cells) else ():
            self._add(part, encoder.reader.factor(part, self._table))

    def _is_discrete(self, name: str) -> bool:
        """Is the column text, a flag, or a factor elsewhere in the formula?"""
        if self._table.is_date(name):
            return False
        values = self._table.column(name)
        if isinstance(values, Factor) or np.isin(values, (values.min(), values.max())).all():
            return True
        return any(label_of(variable) == name for variable in self._spec.encoder.levels)

    def find(self, name: str, numeric: bool = False) -> int:
        """The axis of a factor's column or term. A `numeric` column of few values gets one."""
        layout = self._layout
        name = str(name)
        for main_effect in (t for t, main in layout.factors.items() if main.label == name):
            return self._keys.index(layout.terms[main_effect].variables[0])
        for a, key in enumerate(self._keys):
            if name in (str(key), label_of(key)):
                return a
        if numeric and name in self._plain and name not in self._table.places:
            self._inputs = self._inputs.assign(**{name: column(self._design.x, self._plain[name])})
            self._table = Table(self._inputs)
        if numeric and name in self._table.places:
            if self._table.given(name).nunique() > _MOST_VALUES:
                raise OptionError(f"{name!r} has over {_MOST_VALUES} values; by= needs a factor.")
            return self._add_column(name)
        if name in self._plain or not layout.factors:
            choices = nearest(name, map(label_of, self._keys))
            raise OptionError(f"{name!r} is not a factor in this model. {choices}")
        return self._keys.index(layout.terms[layout.find_factor(name)].variables[0])

    def of_term(self, term: int) -> int:
        return self._keys.index(self._layout.terms[term].variables[0])

    def main_effect(self, axis: int) -> int | None:
        """The term that is this axis alone."""
        terms = self._layout.terms
        return next(
            (t for t in self._layout.factors if terms[t].variables[0] == self._keys[axis]), None
        )

    @cached_property
    def _plain(self) -> dict[str, int]:
        """The numeric columns that are terms as they stand, and their places."""
        terms = enumerate(self._layout.terms)
        return {
            term.variables[0]: term.start for t, term in terms if t not in self._spec.encoder.parts
        }

    def _written_within(self, inner: int, outer: int) -> bool:
        """Does the formula have the one only together with the other, as b in a/b?"""
        terms = [self._layout.terms[t].variables for t in self._spec.encoder.parts]
        with_inner = {term for term in terms if self._keys[inner] in term}
        return bool(with_inner) and with_inner < {
            term for term in terms if self._keys[outer] in term
        }

    @cached_property
    def _parents(self) -> list[list[int]]:
        """By axis, those that it is nested in."""
        codes = [axis.codes for axis in self._axes]
        every = range(len(codes))
        return [
            [
                b
                for b in every
                if b != a and (determines(codes[a], codes[b]) or self._written_within(a, b))
            ]
            for a in every
        ]

    def _with_parents(self, axes: Iterable[int]) -> set[int]:
        found = set(axes)
        while more := {b for a in found for b in self._parents[a]} - found:
            found |= more
        return found

    def _grid(self, axes: set[int]) -> pd.DataFrame:
        """The combinations of these axes' codes that count, each with its weight."""
        grid = pd.DataFrame({_WEIGHT: [1.0]})
        for a in sorted(axes, key=lambda a: len(self._with_parents([a]))):
            given = [b for b in self._parents[a] if b in grid]
            seen = pd.DataFrame({b: self._axes[b].codes for b in [*given, a]}).drop_duplicates()
            if given:
                grid = grid.merge(seen, on=given)
                grid[_WEIGHT] /= grid.merge(
                    seen.groupby(given).size().rename("n"), "left", left_on=given, right_index=True
                )["n"]
            else:
                grid = grid.merge(seen, "cross")
        return grid

    def _axes_of(self, variables: Iterable[Variable]) -> set[int]:
        keys: list[Any] = []
        for variable in variables:
            keys += [variable] if variable in self._spec.encoder.levels else columns_of(variable)
        return self._with_parents(a for a, key in enumerate(self._keys) if key in keys)

    def _column(self, name: str, grid: pd.DataFrame) -> pd.Series:
        table = self._table
        if name in self._keys:
            a = self._keys.index(name)
            examples = np.unique(self._axes[a].codes, return_index=True)[1]
            return table.given(name).iloc[examples[grid[a]]].reset_index(drop=True)
        if table.is_date(name) or table.is_duration(name):
            return pd.Series([table.times(name).mean()] * len(grid))
        return pd.Series(np.full(len(grid), np.mean(np.asarray(table.column(name)))))

    def _values(self, variable: Variable, grid: pd.DataFrame) -> Numbers | Factor:
        encoder = self._spec.encoder
        if variable in encoder.levels:
            return Factor(grid[self._keys.index(variable)].to_numpy(), encoder.levels[variable])
        columns = {name: self._column(name, grid) for name in columns_of(variable)}
        try:
            encoder.reader.require_by_row([variable])
            return encoder.read(variable, Table(pd.DataFrame(columns, range(len(grid)))))
        except (FormulaError, DataError):  # it has no value at the mean, as a rank has not
            value = encoder.read(variable, self._table)
            assert isinstance(value, Numbers)
            return Numbers(np.tile(value.values.mean(axis=1)[:, None], len(grid)), value.fields)

    def _averaging(
        self, variables: Iterable[Variable], cells: pd.DataFrame
    ) -> tuple[pd.DataFrame, sparse.csr_array]:
        """A grid for these variables, and the map from its rows to the cells' means.

        If the variables have nothing to do with the cells, the map has one row that serves all.
        """
        own = self._axes_of(variables)
        targets = self._with_parents(cells.columns)
        if own.isdisjoint(targets):
            grid = self._grid(own)
            cell = np.zeros(len(grid), int)
        else:
            grid = self._grid(own | targets)
            cell = _positions(cells, grid)
        weights = grid[_WEIGHT].to_numpy()
        shares = weights / np.bincount(cell, weights)[cell]
        return grid, sparse.csr_array((shares, (cell, np.arange(len(grid)))))

    def _term_means(self, term: int, cells: pd.DataFrame) -> Floats:
        """Cells by the term's coefficients."""
        layout = self._layout
        variables = layout.terms[term].variables
        if term not in self._spec.encoder.parts and variables[0] not in self._keys:
            x = column(self._design.x, layout.terms[term].start)
            ends = np.array([x.min(), x.max()])
            return np.array([[ends.mean() if np.isin(x, ends).all() else x.mean()]])
        grid, averaging = self._averaging(variables, cells)
        values = {variable: self._values(variable, grid) for variable in variables}
        return averaging @ term_columns(self._spec.products(term, values)).T

    def _offset(self, cells: pd.DataFrame) -> Floats:
        total = np.zeros(len(cells))
        for variable in self._spec.offsets:
            grid, averaging = self._averaging([variable], cells)
            value = self._values(variable, grid)
            assert isinstance(value, Numbers)
            total += averaging @ value.values[0]
        return total

    def _index(self, cells: pd.DataFrame) -> pd.Index:
        parts = []
        for a in cells.columns:
            levels = pd.Index(list(self._axes[a].levels), tupleize_cols=False)
            parts.append(levels[cells[a]].rename(label_of(self._keys[a])))
        return parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)

    def profiles(self, axes: list[int]) -> Profiles:
        """For each combination of these axes' levels. The first varies fastest.

        A level that means nothing outside its parent, as in a/b, comes with that parent.
        """
        targets = list(axes)
        for parent in self._parents[axes[0]]:
            parent_codes = self._axes[parent].codes
            if not any(determines(self._axes[a].codes, parent_codes) for a in targets):
                targets.append(parent)
        cells = self._grid(self._with_parents(targets))[targets].drop_duplicates()
        cells = cells.sort_values(targets[::-1], ignore_index=True)
        contrasts = np.ones((len(cells), self._layout.size))
        for t in range(len(self._layout.terms)):
            contrasts[:, self._layout.span(t)] = self._term_means(t, cells)
        rows = pd.DataFrame({a: self._axes[a].codes for a in targets})
        return Profiles(
            index=self._index(cells),
            first=cells[axes[0]].to_numpy(),
            cell_of_row=_positions(cells, rows),
            contrasts=contrasts,
            offset=self._offset(cells),
        )


def _positions(cells: pd.DataFrame, rows: pd.DataFrame) -> Indices:
    """Where each row's codes stand among the cells."""
    return pd.MultiIndex.from_frame(cells).get_indexer(
        pd.MultiIndex.from_frame(rows[cells.columns])
    )
