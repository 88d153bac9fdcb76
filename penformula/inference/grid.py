"""The reference grid over which adjusted means are averaged, as in R's emmeans.

The levels of a factor count equally, and so do the two values of a binary variable. Other columns
are held at their means. A nested factor is averaged within each level of its parent, over the
levels that occur there.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Floats, Indices, Mask, column
from ..data.factors import Factor, determines, observed
from ..data.table import Table
from ..design.build import Training
from ..design.coding import term_columns
from ..errors import DataError, FormulaError, OptionError, nearest
from ..formula.expressions import Numbers
from ..formula.syntax import Cells, Variable, columns_of, label_of

_MOST_VALUES = 20  # the most distinct values that a numeric column may have in `by=`
_WEIGHT = -1  # the label of a grid's column of weights; other columns are labelled by axis number


class Profiles(NamedTuple):
    """The cells whose adjusted means are wanted, each as a linear function of the coefficients.

    The cells' means on the scale of the linear predictor are `contrasts @ coefficients + offset`.
    """

    index: pd.Index  # the cells' labels
    first: Indices  # for each cell, the level of the factor whose means were asked for
    cell_of_row: Indices  # for each training row, the position of its cell
    imputed: Mask  # marks the training rows whose cell was imputed
    contrasts: Floats  # cells by coefficients
    offset: Floats  # for each cell, the model's offset averaged over the grid


class ReferenceGrid:
    """The combinations of a model's factor levels, over which its predictions are averaged.

    An *axis* is a factor or a discrete column whose levels the grid runs over, and is known by its
    position in `_axes`. A *grid* is a frame with a column of level codes for each of some axes, and
    a column of weights. The *cells* are the combinations of levels whose means are wanted, in a
    frame of the same form without weights. Each term is averaged over a grid of only the axes that
    it needs, so the full grid is never built.
    """

    def __init__(self, training: Training) -> None:
        self._spec = training.spec
        self._design = training.design
        self._layout = training.spec.layout
        self._inputs = training.inputs
        self._table = Table(training.inputs)
        self._keys: list[Variable] = []  # for each axis, its variable or its column's name
        self._axes: list[Factor] = []  # for each axis, its levels in the training rows
        encoder = self._spec.encoder
        variables = [v for t in encoder.parts for v in self._layout.terms[t].variables]
        for variable in dict.fromkeys(variables + self._spec.offsets):
            if variable in encoder.levels:
                self._add_factor(variable)
            else:
                for name in filter(self._is_discrete, columns_of(variable)):
                    self._add_column(name)

    def _add(self, key: Variable, factor: Factor) -> int:
        """Return the axis of `key`, after adding the axis if it is new."""
        if key not in self._keys:
            self._keys.append(key)
            self._axes.append(factor)
        return self._keys.index(key)

    def _add_column(self, name: str) -> int:
        """Add a column's axis. Missing values, which an expression may handle, form a level."""
        factor = observed(self._table.factor(name))
        if (missing := factor.codes < 0).any():
            codes = np.where(missing, len(factor.levels), factor.codes)
            factor = Factor(codes, (*factor.levels, np.nan))
        return self._add(name, factor)

    def _add_factor(self, variable: Variable) -> None:
        """Add an axis for a factor of the formula, and for each part of a crossed factor."""
        encoder = self._spec.encoder
        factor = encoder.read(variable, self._table)
        assert isinstance(factor, Factor)
        self._add(variable, factor)
        if isinstance(variable, Cells):
            for part in variable.parts:
                self._add(part, encoder.reader.factor(part, self._table))

    def _is_discrete(self, name: str) -> bool:
        """Return whether the column is categorical, binary, or used as a factor in the formula."""
        if self._table.is_date(name):
            return False
        values = self._table.column(name)
        if isinstance(values, Factor) or pd.Series(values).nunique() <= 2:
            return True
        return any(label_of(variable) == name for variable in self._spec.encoder.levels)

    def find(self, name: str, numeric: bool = False) -> int:
        """Return the axis of the factor that the user calls `name`, by its column or its term.

        If `numeric` is True, a numeric column with few values is accepted too, and becomes an axis.
        """
        layout = self._layout
        name = str(name)
        for t, main in layout.factors.items():
            if main.label == name:
                return self.of_term(t)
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
        return self.of_term(layout.find_factor(name))

    def has_levels(self, variable: Variable) -> bool:
        """Return whether a variable of an interaction is a factor, or a column of two values."""
        return variable in self._keys

    def of_term(self, term: int) -> int:
        """Return the axis of a term that is a factor's main effect."""
        return self._keys.index(self._layout.terms[term].variables[0])

    def main_effect(self, axis: int) -> int | None:
        """Return the term that is the main effect of this axis, or None if the model has none."""
        terms = self._layout.terms
        return next(
            (t for t in self._layout.factors if terms[t].variables[0] == self._keys[axis]), None
        )

    def interact(self, axis: int, others: list[int]) -> bool:
        """Return whether an interaction joins this axis to any of the others."""
        own = set(columns_of(self._keys[axis]))
        theirs = {name for a in others for name in columns_of(self._keys[a])}
        used = (self._spec.columns_of([t]) for t in self._layout.interactions)
        return any(own.intersection(names) and theirs.intersection(names) for names in used)

    @cached_property
    def _plain(self) -> dict[str, int]:
        """The position in the design of each numeric column that is a term by itself, by name."""
        terms = enumerate(self._layout.terms)
        return {
            term.variables[0]: term.start for t, term in terms if t not in self._spec.encoder.parts
        }

    def _written_within(self, inner: int, outer: int) -> bool:
        """Return whether the formula nests axis `inner` in axis `outer`, as a/b nests b in a."""
        terms = [self._layout.terms[t].variables for t in self._spec.encoder.parts]
        with_inner = {term for term in terms if self._keys[inner] in term}
        return bool(with_inner) and with_inner < {
            term for term in terms if self._keys[outer] in term
        }

    @cached_property
    def _parents(self) -> list[list[int]]:
        """For each axis, the axes in which it is nested, either by the data or by the formula."""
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
        """Return these axes with their parents, their parents' parents, and so on."""
        found = set(axes)
        while more := {b for a in found for b in self._parents[a]} - found:
            found |= more
        return found

    def _grid(self, axes: set[int]) -> pd.DataFrame:
        """Return the grid of these axes, with a row for each combination of levels.

        Axes are crossed, except that a nested axis has only the levels that occur with its parents'
        levels. Those nested levels share their parent's weight equally.
        """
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
        """Return the axes on which these variables depend, with the axes' parents."""
        keys: list[Any] = []
        for variable in variables:
            keys += [variable] if variable in self._spec.encoder.levels else columns_of(variable)
        return self._with_parents(a for a, key in enumerate(self._keys) if key in keys)

    def _column(self, name: str, grid: pd.DataFrame) -> pd.Series:
        """Return a data column in each row of the grid: its level if it is an axis, or its mean."""
        table = self._table
        if name in self._keys:
            a = self._keys.index(name)
            examples = np.unique(self._axes[a].codes, return_index=True)[1]
            return table.given(name).iloc[examples[grid[a]]].reset_index(drop=True)
        if table.is_date(name) or table.is_duration(name):
            return pd.Series([table.times(name).mean()] * len(grid))
        return pd.Series(np.full(len(grid), np.nanmean(np.asarray(table.column(name)))))

    def _values(self, variable: Variable, grid: pd.DataFrame) -> Numbers | Factor:
        """Return a variable of the formula, such as log(x), evaluated in each row of the grid."""
        encoder = self._spec.encoder
        if variable in encoder.levels:
            return Factor(grid[self._keys.index(variable)].to_numpy(), encoder.levels[variable])
        columns = {name: self._column(name, grid) for name in columns_of(variable)}
        try:
            encoder.reader.require_by_row([variable])
            return encoder.read(variable, Table(pd.DataFrame(columns, range(len(grid)))))
        except (FormulaError, DataError):
            # A variable such as a rank has no value at the mean, so its training mean is used.
            value = encoder.read(variable, self._table)
            assert isinstance(value, Numbers)
            return Numbers(np.tile(value.values.mean(axis=1)[:, None], len(grid)), value.fields)

    def _averaging(
        self, variables: Iterable[Variable], cells: pd.DataFrame
    ) -> tuple[pd.DataFrame, sparse.csr_array]:
        """Return a grid for these variables, and the matrix that averages its rows within cells.

        The matrix is cells by grid rows. If the variables share no axis with the cells, the matrix
        has a single row, which serves every cell.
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
        """Return the means of a term's columns in each cell, or one row that serves all cells."""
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
        """Return the model's offset in each cell, averaged over the grid."""
        total = np.zeros(len(cells))
        for variable in self._spec.offsets:
            grid, averaging = self._averaging([variable], cells)
            value = self._values(variable, grid)
            assert isinstance(value, Numbers)
            total += averaging @ value.values[0]
        return total

    def _index(self, cells: pd.DataFrame) -> pd.Index:
        """Return the cells' labels, as a MultiIndex if the cells have several axes."""
        parts = []
        for a in cells.columns:
            levels = pd.Index(list(self._axes[a].levels), tupleize_cols=False)
            parts.append(levels[cells[a]].rename(label_of(self._keys[a])))
        return parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)

    def profiles(self, axes: list[int]) -> Profiles:
        """Return the profile of each combination of these axes' levels, the first varying fastest.

        If a level of the first axis means nothing without its parent, as for b in a/b, the cells
        are split by that parent too.
        """
        targets = list(axes)
        for parent in self._parents[axes[0]]:
            parent_codes = self._axes[parent].codes
            if not any(determines(self._axes[a].codes, parent_codes) for a in targets):
                targets.append(parent)
        # A crossed factor, as in collapse(a:b), has no level for a cell without rows.
        wanted = {self._keys[a] for a in targets}
        keys = enumerate(self._keys)
        crossed = [a for a, key in keys if isinstance(key, Cells) and wanted.issuperset(key.parts)]
        cells = self._grid(self._with_parents(targets + crossed))[targets].drop_duplicates()
        cells = cells.sort_values(targets[::-1], ignore_index=True)
        contrasts = np.ones((len(cells), self._layout.size))
        for t in range(len(self._layout.terms)):
            contrasts[:, self._layout.span(t)] = self._term_means(t, cells)
        rows = pd.DataFrame({a: self._axes[a].codes for a in targets})
        holes = self._design.holes
        imputed = holes.imputed_rows(wanted) if holes else np.zeros(len(rows), bool)
        return Profiles(
            index=self._index(cells),
            first=cells[axes[0]].to_numpy(),
            cell_of_row=_positions(cells, rows),
            imputed=imputed,
            contrasts=contrasts,
            offset=self._offset(cells),
        )


def _positions(cells: pd.DataFrame, rows: pd.DataFrame) -> Indices:
    """Return, for each of `rows`, the position of the cell that has the same level codes."""
    return pd.MultiIndex.from_frame(cells).get_indexer(
        pd.MultiIndex.from_frame(rows[cells.columns])
    )
