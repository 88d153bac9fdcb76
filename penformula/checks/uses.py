"""Which columns a model reads, and what for. That decides what each may hold."""

from __future__ import annotations

import ast
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Literal

import numpy as np

from ..arrays import Columns
from ..formula.operators import is_elementwise
from ..formula.syntax import Cells, Expression, Variable

# term: numbers or a factor, whichever it holds. number: a time, count, offset or weight.
# arithmetic: inside an expression that treats it as numbers or dates. levels: anything else.
ColumnRole = Literal["term", "number", "event", "arithmetic", "levels"]


@dataclass
class Uses:
    """The columns that a model reads, and what for."""

    plain: list[str]  # numeric terms, which are checked together
    x: Columns  # their values
    dotted: set[str]  # columns that only `.` brings in
    event_template: str  # the response, with ? in the place of the event
    roles: dict[str, set[ColumnRole]] = field(default_factory=lambda: defaultdict(set))
    measured: set[str] = field(default_factory=set)  # beside `plain`: their values count as sizes
    as_they_are: set[str] = field(default_factory=set)  # the formula vouches for all their values
    strings: set[str] = field(default_factory=set)  # that the formula itself mentions

    @cached_property
    def not_finite(self) -> list[str]:
        """The plain columns that may hold NaN or infinity, found by one pass over them all."""
        with np.errstate(all="ignore"):
            sums = np.ones(self.x.shape[0]) @ self.x
        return [self.plain[j] for j in np.flatnonzero(~np.isfinite(sums))]

    def add(self, variable: Variable, role: ColumnRole) -> None:
        if isinstance(variable, Cells):
            for part in variable.parts:
                self.add(part, "levels")
        elif isinstance(variable, Expression):
            role = "arithmetic" if _is_arithmetic(variable) else "levels"
            for placeholder, name in variable.columns.items():
                self.roles[name].add("levels" if placeholder == variable.factor_of else role)
                if placeholder != variable.factor_of:
                    self.measured.add(name)
            self.as_they_are |= taken_as_they_are(variable)
            self.strings |= {own for own in variable.constants.values() if isinstance(own, str)}
        else:
            self.roles[variable].add(role)
            if role in ("term", "number"):
                self.measured.add(variable)


def _is_arithmetic(expression: Expression) -> bool:
    """Has it no way to make use of text: no string, and no function that might take one?"""
    numeric = all(isinstance(value, Real) for value in expression.constants.values())
    return numeric and is_elementwise(ast.parse(expression.code), expression.constants)


def taken_as_they_are(expression: Expression) -> set[str]:
    """Return the columns that stand alone in I(), or whose single values the expression handles."""
    operands: list[ast.expr] = []
    for node in ast.walk(ast.parse(expression.code)):
        match node:
            case ast.Call(func=ast.Name(id="I"), args=arguments):
                operands += arguments
            case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq()], comparators=others):
                operands += [left, *others]
            case ast.Attribute(value=value, attr="isin" | "replace" | "map" | "mask" | "where"):
                operands.append(value)
    names = {operand.id for operand in operands if isinstance(operand, ast.Name)}
    return {name for placeholder, name in expression.columns.items() if placeholder in names}
