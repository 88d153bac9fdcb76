"""Checks of every column that a formula uses, made before the model's terms are evaluated.

In this module a *placeholder* is text that stands for a missing value, such as "NA" or "?".
"""

from __future__ import annotations

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from ..arrays import Columns, Floats, column
from ..data.factors import Factor, is_binary, observed, spells_number, tidy
from ..data.table import Table, quoted
from ..data.text import (
    case_twins,
    holds_dates,
    holds_iso_dates,
    holds_numbers,
    is_mostly_unique,
    is_placeholder,
    looks_like_number,
    placeholder_levels,
    replacements_for_numbers,
)
from ..errors import DataError, listing
from ..formula.responses.events import event_question
from .faults import Faults
from .identifiers import find_identifiers
from .missing_codes import may_hold_codes, missing_codes
from .uses import ColumnRole, Uses


def why_not_a_factor(factor: Factor) -> str | None:
    """Return why undeclared text should not be used as a factor, or None if it may be.

    The reason is a phrase that follows the variable's name in an error.
    """
    if factor.declared:
        return None
    if not all(isinstance(level, str | Real | Decimal) for level in factor.levels):
        return (
            "holds values that are neither numbers nor text, such as dates: "
            f"{listing(factor.levels, 2)}"
        )
    if is_mostly_unique(factor):
        return (
            f"is text with {len(factor.levels):,} distinct values ({listing(factor.levels, 3)}), "
            "like an ID or a date"
        )
    if holds_dates(factor):
        return f"holds dates as text ({listing(factor.levels, 2)})"
    return None


def _check_codes(name: str, values: Floats, faults: Faults) -> None:
    """Add a fault if the column `name` holds a code for "missing", such as 999."""
    if codes := missing_codes(values):
        faults.add(
            name,
            f"holds {', '.join(f'{code:.10g}' for code in codes)} in "
            f"{np.isin(values, codes).sum():,} rows, far from its other values, like a code for "
            f'"missing". Make those NaN, or write I({quoted(name)}) if they are real values.',
        )


def check_codes(table: Table, uses: Uses, faults: Faults) -> None:
    """Add a fault for each column of measurements that holds a code for "missing"."""
    for j in may_hold_codes(uses.x):
        if uses.plain[j] not in uses.as_they_are:
            _check_codes(uses.plain[j], column(uses.x, j)[table.rows], faults)
    for name in sorted(
        uses.measured.difference(uses.as_they_are, uses.plain, faults.columns), key=table.place
    ):
        if not (table.is_date(name) or table.is_duration(name)):
            values = table.column(name)
            if not isinstance(values, Factor):
                _check_codes(name, values, faults)


class _Audit:
    """The checks of individual columns. Each method adds the faults that it finds to `faults`."""

    def __init__(self, table: Table, uses: Uses, faults: Faults) -> None:
        self.table = table
        self.uses = uses
        self.faults = faults

    def _leave_out(self, name: str, reason: str, otherwise: str) -> None:
        """Add a fault that advises leaving the column out, with `otherwise` as the alternative."""
        self.faults.add(name, f"{reason}. Leave it out (- {quoted(name)}), or {otherwise}.")

    def _without(self, name: str, placeholders: list[Any]) -> str:
        """Return repair code that makes these levels missing, in each of their untidied forms."""
        if not placeholders:
            return "{column}"
        values = self.table.given(name).dropna().unique()
        spellings = [value for value in values if tidy(value) in placeholders]
        return f"{{column}}.astype(object).replace({spellings!r}, None)"

    def column(self, name: str, roles: set[ColumnRole]) -> None:
        """Check that a column's values suit each of its roles in the model."""
        table = self.table
        if table.is_date(name):
            if roles & {"term", "number", "event"}:
                kind = table.times(name).dtype
                otherwise = "subtract another date from it, which gives days"
                self._leave_out(name, f"holds {kind} values", otherwise)
            return
        if table.given(name).dtype.kind == "c":
            self._leave_out(name, "holds complex numbers", "take their real part")
            return
        try:
            column = table.column(name)
        except DataError:
            self._leave_out(name, "holds lists or other nested values", "flatten it")
            return
        if "event" in roles:
            self._event(name)
        elif isinstance(column, Factor):
            self._text(name, observed(column), roles)
        elif roles & {"term", "number"}:
            self.numbers(name, column)

    def numbers(self, name: str, values: Floats) -> None:
        """Add a fault if a numeric column has infinite values."""
        infinite = np.isinf(values)
        if infinite.any():
            where = self.table.at(infinite)
            self.faults.add(name, f"is infinite in {where}. Give them values, or make them NaN.")

    def identifiers(self, names: list[str], x: Columns) -> None:
        """Add a fault for each column of x that looks like an ID, and that only `.` brings in."""
        if len(self.uses.dotted) < 2:
            return
        for name in find_identifiers(names, x):
            if name in self.uses.dotted:
                levels = observed(self.table.factor(name)).levels
                reason = (
                    f"looks like a row counter or an ID ({listing(levels, 3)}), which `.` would "
                    "use as a number"
                )
                written = quoted(name)
                otherwise = f"name it if it is a predictor (+ {written}, or + C({written}))"
                self._leave_out(name, reason, otherwise)

    def _event(self, name: str) -> None:
        """Check that an event column is 0/1, yes/no or true/false, and has no placeholders."""
        levels = observed(self.table.factor(name)).levels
        known = [level for level in levels if not is_placeholder(level)]
        if unknown := [level for level in levels if level not in known]:
            reason = f"holds {listing(unknown)}, for no known outcome."
            self.faults.add(name, reason, self._without(name, unknown))
        if not is_binary(known):
            self.faults.add(name, event_question(quoted(name), known, self.uses.event_template))

    def _text(self, name: str, factor: Factor, roles: set[ColumnRole]) -> None:
        """Check a text column for dates, numbers, IDs, placeholders and inconsistent case."""
        if factor.declared:
            return
        if "arithmetic" in roles and holds_iso_dates(factor):
            column = self._without(name, [v for v in factor.levels if is_placeholder(v)])
            code = f"pd.to_datetime({column}, format='ISO8601')"
            self.faults.add(name, "holds dates as text.", code)
            return
        is_numeric = holds_numbers(factor)
        needs_numbers = "number" in roles and any(map(looks_like_number, factor.levels))
        if roles != {"levels"} and (is_numeric or needs_numbers):
            self._numbers_as_text(name, factor, may_be_factor="number" not in roles)
            return
        if "term" in roles and (reason := why_not_a_factor(factor)):
            self._leave_out(name, reason, f"write C({quoted(name)}) if it is a factor")
            return
        if not is_numeric:  # numeric text gets here only if the formula treats it as levels
            self._placeholders(name, factor)
        if twins := case_twins(factor):
            first, second = sorted(twins[0])[:2]
            self.faults.add(
                name,
                f"has the levels {first!r} and {second!r}, which differ only in case or width. "
                "Spell them alike, or if they do differ, make the column a Categorical.",
            )

    def _placeholders(self, name: str, factor: Factor) -> None:
        """Add a fault for levels such as "NA", unless the formula itself mentions them."""
        found = [text for text in placeholder_levels(factor) if text not in self.uses.strings]
        if found:
            reason = (
                f"holds {listing(found)}, which stands for a missing value. If it is a level, "
                "make the column a Categorical."
            )
            self.faults.add(name, reason, self._without(name, found))

    def _numbers_as_text(self, name: str, factor: Factor, may_be_factor: bool) -> None:
        """Add a fault for numbers mixed with text, with a repair if one would lose nothing."""
        odd = [level for level in factor.levels if not spells_number(level)]
        reason = f"is mostly numbers, but holds the text {listing(map(str, odd))}."
        placeholders = [level for level in odd if is_placeholder(level)]
        texts = [str(level) for level in factor.levels if level not in placeholders]
        replacements = replacements_for_numbers(texts)
        code = None
        if replacements is None:
            reason += " Decide which number each stands for, or that it is missing."
        else:
            column = self._without(name, placeholders)
            if replacements:
                column += f".replace({replacements!r}, regex=True)"
            code = f"pd.to_numeric({column})"
        if may_be_factor:
            reason += f" If it is a factor, write C({quoted(name)})."
        self.faults.add(name, reason, code)


def audit(table: Table, uses: Uses) -> Faults:
    """Check every column that the model uses, on the table's rows, and return the faults."""
    faults = Faults(table)
    check = _Audit(table, uses, faults)
    for name in sorted(uses.roles, key=table.place):
        check.column(name, uses.roles[name])
    for name, numbers in uses.plain_with(np.isinf):
        check.numbers(name, numbers[table.rows])
    check.identifiers(uses.plain, uses.x)
    for name in sorted(uses.dotted & uses.roles.keys() - {*uses.plain, *faults.columns}):
        values = table.column(name)
        if not isinstance(values, Factor):
            check.identifiers([name], values[:, None])
    check_codes(table, uses, faults)
    return faults
