"""Checks of every column that a formula uses, made before any of them is evaluated."""

from __future__ import annotations

import ast
from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np

from ..arrays import Columns, Floats, Mask, column
from ..errors import DataError, listing
from .cures import Faults
from .factors import Factor, is_binary, observed, spells_number, tidy
from .identifiers import find_identifiers
from .operators import is_elementwise
from .response import event_question
from .syntax import Cells, Expression, Variable
from .table import Table, quoted
from .text import (
    Conversion,
    case_twins,
    holds_codes,
    holds_iso_dates,
    holds_numbers,
    is_mostly_unique,
    is_placeholder,
)

# term: numbers or a factor, whichever it holds. number: a time, count, offset or weight.
# arithmetic: inside an expression that treats it as numbers or dates. levels: anything else.
Role = Literal["term", "number", "event", "arithmetic", "levels"]


@dataclass
class Uses:
    """The columns that a model reads, and what for."""

    plain: list[str]  # numeric terms, which are checked together
    x: Columns  # their values
    dotted: set[str]  # columns that only `.` brings in
    event_template: str  # the response, with ? in the place of the event
    roles: dict[str, set[Role]] = field(default_factory=lambda: defaultdict(set))

    def add(self, variable: Variable, role: Role) -> None:
        if isinstance(variable, Cells):
            for part in variable.parts:
                self.add(part, "levels")
        elif isinstance(variable, Expression):
            role = "arithmetic" if _is_arithmetic(variable) else "levels"
            for placeholder, name in variable.columns.items():
                self.roles[name].add("levels" if placeholder == variable.factor_of else role)
        else:
            self.roles[variable].add(role)


def _is_arithmetic(expression: Expression) -> bool:
    """Has it no way to make use of text: no string, and no function that might take one?"""
    numeric = all(isinstance(value, Real) for value in expression.constants.values())
    return numeric and is_elementwise(ast.parse(expression.code), expression.constants)


def why_not_a_factor(factor: Factor) -> str | None:
    """What speaks against taking text as a factor that nothing has declared to be one."""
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
    return None


class _Audit:
    def __init__(self, table: Table, uses: Uses, faults: Faults) -> None:
        self.table = table
        self.uses = uses
        self.faults = faults

    def _leave_out(self, name: str, reason: str, otherwise: str) -> None:
        self.faults.reasons.append(
            f"{name!r} {reason}. Leave it out (- {quoted(name)}), or {otherwise}."
        )
        if name in self.uses.dotted:
            self.faults.dropped.append(name)

    def _spellings(self, name: str, levels: list[Any]) -> list[Any]:
        """The values of the user's column that were read as these levels."""
        return [
            value for value in self.table.given(name).dropna().unique() if tidy(value) in levels
        ]

    def _lose(self, name: str, factor: Factor, lost: Mask) -> None:
        """Record that a cure makes the levels marked `lost` missing."""
        self.faults.gaps[name] = np.append(lost, True)[factor.codes]

    def column(self, name: str, roles: set[Role]) -> None:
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
        infinite = np.isinf(values)
        if infinite.any():
            self.faults.reasons.append(f"{name!r} is infinite in {self.table.at(infinite)}.")
            code = "{column}.replace([float('inf'), -float('inf')], float('nan'))"
            self.faults.rewrite(name, code, "makes them missing")
            self.faults.gaps[name] = infinite

    def identifiers(self, names: list[str], x: Columns) -> None:
        if len(self.uses.dotted) < 2:
            return
        for name in find_identifiers(names, x):
            if name in self.uses.dotted:
                reason = "looks like a row counter or an ID, which `.` would use as a number"
                self._leave_out(name, reason, f"name it (+ {quoted(name)}) if it is a predictor")

    def _event(self, name: str) -> None:
        factor = observed(self.table.factor(name))
        unknown = np.array([is_placeholder(level) for level in factor.levels], bool)
        known = [level for level, lost in zip(factor.levels, unknown) if not lost]
        if unknown.any():
            levels = [level for level in factor.levels if level not in known]
            self.faults.reasons.append(f"{name!r} holds {listing(levels)}, for no known outcome.")
            code = f"{{column}}.astype(object).replace({self._spellings(name, levels)!r}, None)"
            self.faults.rewrite(name, code, "makes them missing")
            self._lose(name, factor, unknown)
        if not is_binary(known):
            question = event_question(name, quoted(name), known, self.uses.event_template)
            self.faults.reasons.append(question)

    def _text(self, name: str, factor: Factor, roles: set[Role]) -> None:
        if factor.declared:
            return
        if "arithmetic" in roles and holds_iso_dates(factor):
            self.faults.reasons.append(f"{name!r} holds dates as text.")
            code = "pd.to_datetime({column}, format='ISO8601', errors='coerce')"
            self.faults.rewrite(name, code, "other text becomes missing")
            self._lose(name, factor, np.array([is_placeholder(v) for v in factor.levels]))
            return
        if roles != {"levels"} and self._numbers_as_text(name, factor, roles):
            return
        if "term" in roles and (reason := why_not_a_factor(factor)):
            self._leave_out(name, reason, f"write C({quoted(name)}) if it is a factor")
        elif twins := case_twins(factor):
            self._twins(name, twins)

    def _numbers_as_text(self, name: str, factor: Factor, roles: set[Role]) -> bool:
        needed = "number" in roles
        texts = [str(level) for level in factor.levels]
        conversion = Conversion.of(texts)
        numbers = conversion.apply(texts)
        if not (holds_numbers(factor, numbers) or (needed and np.isfinite(numbers).any())):
            return False
        odd = [k for k, level in enumerate(factor.levels) if not spells_number(level)]
        reason = f"{name!r} is mostly numbers, but holds the text {listing(texts[k] for k in odd)}."
        if not needed:
            reason += f" If it is a factor, write C({quoted(name)})."
        self.faults.reasons.append(reason)
        if roles <= {"term", "levels"} and holds_codes(factor):
            self.faults.rewrite(name, "{column}.astype('category')", "makes it a factor")
            return True
        remarks = [f"reads {texts[k]!r} as {numbers[k]:g}" for k in odd if np.isfinite(numbers[k])]
        remarks = remarks[:1]
        if np.isnan(numbers).any():
            remarks.append("text that is not a number becomes missing")
        self.faults.rewrite(name, conversion.code("{column}"), "; ".join(remarks))
        self._lose(name, factor, np.isnan(numbers))
        return True

    def _twins(self, name: str, twins: list[list[str]]) -> None:
        first, second = sorted(twins[0])[:2]
        self.faults.reasons.append(
            f"{name!r} has the levels {first!r} and {second!r}, which differ only in case or "
            "width. If they do differ, make the column a Categorical."
        )
        merged = {
            spelling: commonest
            for commonest, *others in twins
            for spelling in self._spellings(name, others)
        }
        self.faults.rewrite(name, f"{{column}}.replace({merged!r})", "if they are one level")


def audit(table: Table, uses: Uses) -> Faults:
    """The faults of the columns, on the table's rows."""
    faults = Faults(table)
    check = _Audit(table, uses, faults)
    for name in sorted(uses.roles, key=table.place):
        check.column(name, uses.roles[name])
    with np.errstate(all="ignore"):
        suspects = np.flatnonzero(~np.isfinite(np.ones(uses.x.shape[0]) @ uses.x))
    for j in suspects:
        if uses.plain[j] not in uses.roles:
            check.numbers(uses.plain[j], column(uses.x, j)[table.rows])
    check.identifiers(uses.plain, uses.x)
    for name in sorted(uses.dotted & uses.roles.keys() - {*uses.plain, *faults.dropped}):
        values = table.column(name)
        if not isinstance(values, Factor):
            check.identifiers([name], values[:, None])
    return faults
