"""The description of a model that lets it code new rows and compute their linear predictors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Floats, Indices, Mask
from ..data.factors import Factor
from ..data.table import Table
from ..families import Family
from ..formula.expressions import Numbers
from ..formula.own_holes import required_columns
from ..formula.responses.status import Status
from ..formula.syntax import Cells, Variable, columns_of
from ..imputation.imputer import Imputer
from ..limits import check_cells
from .coding import Product, code_variable, term_columns, term_sum
from .encoder import Encoder
from .layout import Layout

# In predictions for this many rows, a column without any value is an error, and is not imputed.
_LEAST_COHORT = 20


@dataclass(frozen=True, eq=False)
class Spec:
    """A formula as fitted: its names, codings and estimated constants, without any rows."""

    formula: str
    family: Family
    layout: Layout
    encoder: Encoder
    offsets: list[Variable]
    strata: Cells | None  # the variables of strata(), crossed into one factor
    cluster: str | None  # the name of cluster(), or of the outermost Error(); no values are kept
    weights: str | None  # the weights' column, if the weights were given by name
    columns: list[str]  # the data columns that the terms are made of
    response: str  # the left side of the formula, as written
    response_variables: list[Variable]
    event: str | None  # what counts as an event, in words, if the response has events
    borrowed: dict[str, Any]  # values that the formula took from the calling code
    has_frequencies: bool  # whether the weights are frequency weights, which count people
    imputer: Imputer | None = None  # fills in missing predictors, under missing="impute"
    # The censoring and competing codes of a survival response. If None, every row without the event
    # is censored.
    status: Status | None = None

    @property
    def needs_causes(self) -> bool:
        """Whether an absolute risk needs the hazards of competing causes too."""
        return bool(self.status and self.status.competing) and not self.family.is_subdistribution

    def completed(self, terms: list[int], table: Table, least_cohort: int = _LEAST_COHORT) -> Table:
        """Return a table for these terms, with their missing values imputed if the model imputes.

        `least_cohort` is as for `Imputer.fill`.
        """
        if self.imputer is None:
            return table
        return self.imputer.fill(table, self.variables_of(terms), least_cohort)

    def _complete_rows(self, table: Table, variables: list[Variable]) -> Mask:
        """Return for each row whether it has every value that these variables need.

        An error is raised if a variable's value in one row depends on the other rows.
        """
        self.encoder.reader.require_by_row(variables)
        complete = table.complete(required_columns(variables))
        for rows in self.encoder.reader.left_missing(variables, table).values():
            complete &= ~rows
        return complete

    def variables_of(self, terms: list[int]) -> list[Variable]:
        """Return the distinct variables of these terms."""
        return list(dict.fromkeys(v for t in terms for v in self.layout.terms[t].variables))

    def columns_of(self, terms: list[int]) -> list[str]:
        """Return the names of the data columns that these terms are made of."""
        return list(dict.fromkeys(name for v in self.variables_of(terms) for name in columns_of(v)))

    def term_part(self, term: int, products: list[Product], coefficients: Floats) -> Floats:
        """Return a term's part of the linear predictor, as equations by rows."""
        slopes = self.layout.slopes(coefficients)[:, self.layout.span(term)]
        return np.array([term_sum(products, own) for own in slopes])

    def products(self, term: int, values: dict[Variable, Numbers | Factor]) -> list[Product]:
        """Return the parts of a term at these values, for `term_columns` or `term_sum`."""
        if term in self.encoder.parts and not self.layout.is_collapsed(term):
            return self.encoder.products(term, values)
        # A numeric column has one coefficient, and a collapsed factor has one for each level.
        value = values[self.layout.terms[term].variables[0]]
        return [Product([code_variable("", value, reduced=False)], [value])]

    def _evaluate(self, terms: list[int], rows: Table, strict: bool) -> dict[int, list[Product]]:
        """Return the products of each term on complete rows. `strict` is as for `Encoder.read`."""
        variables = self.variables_of(terms)
        self.encoder.reader.check_levels(variables, rows, strict)
        values = {variable: self.encoder.read(variable, rows, strict) for variable in variables}
        return {t: self.products(t, values) for t in terms}

    def design_rows(self, terms: list[int], table: Table) -> Floats:
        """Return these terms' columns on complete rows, as a matrix of rows by coefficients.

        The columns of all other terms, and of the intercept, are zero.
        """
        self.encoder.reader.require_by_row(self.variables_of(terms))
        rows = np.zeros((len(table), self.layout.size))
        for t, products in self._evaluate(terms, table, strict=True).items():
            rows[:, self.layout.span(t)] = term_columns(products).T
        return rows

    def new_rows(self, table: Table) -> tuple[Mask, Floats]:
        """Return which rows have every term, after any imputation, and all rows' whole design.

        The design is rows by coefficients, and is zero in the other rows.
        """
        terms = list(range(len(self.layout.terms)))
        check_cells(len(table), self.layout.size)
        filled = self.completed(terms, table)
        complete = self._complete_rows(filled, self.variables_of(terms))
        rows = np.zeros((len(table), self.layout.size))
        if complete.any():
            rows[complete] = self.design_rows(terms, filled.select(complete))
        rows[:, -1] = complete
        return complete, rows

    def linear_predictor(self, coefficients: Floats, table: Table, strict: bool = True) -> Floats:
        """Return each row's linear predictor, or NaN if the row lacks a value that is needed.

        The offsets are included, and terms whose coefficients are all zero need no values. Missing
        predictors are imputed first, if the model imputes. `strict` is as for `Encoder.read`.
        """
        terms = self.layout.nonzero_terms(coefficients)
        filled = self.completed(terms, table)
        complete = self._complete_rows(filled, self.variables_of(terms))
        complete &= self._complete_rows(table, self.offsets)
        eta = np.full((*self.family.predictors, len(table)), np.nan)
        if not complete.any():
            return eta

        layout = self.layout
        by_term = self._evaluate(terms, filled.select(complete), strict)
        rows = table.select(complete)
        self.encoder.reader.check_levels(self.offsets, rows, strict)
        offset = self.encoder.reader.total(self.offsets, rows, "The offset")
        total = offset + coefficients[layout.intercepts, None]
        for t, products in by_term.items():
            total += self.term_part(t, products, coefficients)
        eta[..., complete] = total if self.family.classes else total[0]
        return eta

    def stratum(self, table: Table) -> Indices:
        """Return each row's stratum: -1 if it is missing, and 0 throughout without strata()."""
        if self.strata is None:
            return np.zeros(len(table), int)
        complete = self._complete_rows(table, [self.strata])
        self.encoder.reader.check_levels([self.strata], table.select(complete), strict=True)
        factor = self.encoder.read(self.strata, table.select(complete))
        assert isinstance(factor, Factor)
        codes = np.full(len(table), -1)
        codes[complete] = factor.codes
        return codes
