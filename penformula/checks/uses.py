"""Recording the role of each column in a model, which decides what values the column may hold."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from numbers import Real
from typing import Literal

import numpy as np
from scipy import sparse

from ..arrays import Columns, Floats, column
from ..formula.operators import is_elementwise
from ..formula.own_holes import required_columns
from ..formula.syntax import Cells, Expression, Variable

# The roles that a column can have:
#   term: a predictor, which is numeric or a factor according to its values
#   number: a numeric response, time, count, offset or weight
#   event: the 0/1 variable of a binary or survival response
#   arithmetic: an input to an expression that needs numbers or dates
#   levels: any other use, such as in C(), collapse(), strata() or cluster()
ColumnRole = Literal["term", "number", "event", "arithmetic", "levels"]


@dataclass
class Uses:
    """The columns that a model reads, and the roles in which it reads them."""

    plain: list[str]  # the numeric columns that are terms by themselves, and are checked together
    x: Columns  # the values of the `plain` columns, on all of the frame's rows
    dotted: set[str]  # columns that only `.` brings in
    event_template: str  # the response, with ? in the place of the event
    roles: dict[str, set[ColumnRole]] = field(default_factory=lambda: defaultdict(set))
    # The columns that, like `plain`, may be quantities, and so are checked for codes such as 999.
    measured: set[str] = field(default_factory=set)
    # The columns that the formula exempts from the check for codes. See `taken_as_they_are`.
    as_they_are: set[str] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)  # the strings in the formula's expressions
    variables: list[Variable] = field(default_factory=list)  # all that were passed to `add`
    # The columns whose missing values can be imputed, because only the terms need them.
    imputable: set[str] = field(default_factory=set)

    def plain_with(self, test: np.ufunc) -> Iterator[tuple[str, Floats]]:
        """Yield the name and all values of each `plain` column with NaN, or with infinity.

        `test` is np.isnan or np.isinf. The columns that have `roles` too are left out.
        """
        x = self.x
        if sparse.issparse(x):
            entries = np.flatnonzero(test(x.data))
            found = np.unique(np.searchsorted(x.indptr, entries, "right") - 1)
        else:
            with np.errstate(all="ignore"):
                suspects = np.flatnonzero(~np.isfinite(np.ones(len(x)) @ x))
            found = suspects[test(x[:, suspects]).any(axis=0)]
        return ((self.plain[j], column(x, j)) for j in found if self.plain[j] not in self.roles)

    @property
    def required(self) -> list[str]:
        """The columns with `roles` in which a row needs a value, since no expression handles it."""
        needed = {*self.plain, *required_columns(self.variables)}
        return [name for name in self.roles if name in needed]

    def add(self, variable: Variable, role: ColumnRole) -> None:
        """Record the roles of a variable's columns.

        `role` applies only if the variable is itself a column. An expression or Cells sets its own.
        """
        self.variables.append(variable)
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
    """Return whether the expression cannot use text: it is elementwise, with numeric constants."""
    numeric = all(isinstance(value, Real) for value in expression.constants.values())
    return numeric and is_elementwise(ast.parse(expression.code), expression.constants)


def taken_as_they_are(expression: Expression) -> set[str]:
    """Return the columns that the expression exempts from the check for codes for "missing".

    A column is exempt if it stands alone in I(), or if the expression handles its individual
    values, as with ==, .isin() or .replace().
    """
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
