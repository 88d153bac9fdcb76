"""The codes of a status column, as in Surv(time, status == 1): which censor, and which compete."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats, Indices
from ...data.factors import Factor, observed, spells_number, tidy
from ...data.table import Table, quoted
from ...errors import FormulaError, OptionError, listing
from ..own_holes import handled_columns
from ..syntax import Expression, Source, Variable, columns_of, split_outside_brackets

# A column with more values than this, such as a dose in `dose > 50`, is not read as a status.
_MOST_ORDERED_CODES = 10
# A code such as -9 or 99 may mean "unknown", and so does not compete unless `censored=` is given.
_MISSING_CODE = re.compile(r"-\d+|99+")


class Status(NamedTuple):
    """The meaning of the codes in a status column, apart from the event's.

    If `censored` is None and there are `competing` codes, it is not known which of them censor.
    """

    column: str
    censored: tuple[Any, ...] | None  # None if neither the user nor the code 0 settles them
    competing: tuple[Any, ...] = ()  # cause k of `Observations.competing` is the code k - 1 here

    @property
    def is_unclear(self) -> bool:
        return self.censored is None and bool(self.competing)

    def require_clear(self) -> None:
        """Raise an error that asks for the censoring codes, if they are not known."""
        if self.is_unclear:
            raise OptionError(
                f"Which values of {quoted(self.column)} mean censored, and which are competing "
                "events? An absolute risk and a Fine-Gray model depend on that. Besides the event, "
                f"it holds {listing(self.competing, 10)}. Add censored= inside Surv(), with the "
                "value or the list of values that mean censored. The others then compete. Replace "
                "any code for a missing value with NaN."
            )


def _code(level: Any) -> Any:
    """Return a level in the form in which codes are compared, so that 1, 1.0 and "1" are equal."""
    if not spells_number(level):
        return tidy(level)
    number = float(level)
    return int(number) if number.is_integer() else number


def _codes(levels: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(map(_code, levels)))


def _only_column(event: Variable) -> str | None:
    """Return the column from which alone the event is computed, or None if there is none."""
    name, *others = set(columns_of(event))
    return None if others or handled_columns([event]) else name


def _picks_codes(event: Variable) -> bool:
    """Return whether the event is chosen by ==, != or %in%, and not by order or by arithmetic."""
    if not isinstance(event, Expression):
        return False
    nodes = ast.walk(ast.parse(event.code))
    tests = [test for node in nodes if isinstance(node, ast.Compare) for test in node.ops]
    if not tests:
        return ".isin(" in event.code
    return all(isinstance(test, ast.Eq | ast.NotEq) for test in tests)


def _written_codes(source: Source, text: str) -> tuple[Any, ...]:
    """Return the codes in the masked text of `censored=`: one value, a list, or c(...)."""
    listed = re.fullmatch(r"\s*(?:c?\((.*)\)|\[(.*)\])\s*", text, re.DOTALL)
    parts = [text]
    if listed:
        parts = list(filter(str.strip, split_outside_brackets(listed[1] or listed[2] or "", ",")))
    values = map(source.literal, parts)
    nested = (value if np.ndim(value) or isinstance(value, set) else [value] for value in values)
    return _codes(code for own in nested for code in own)


def parse_status(source: Source, event: Variable, censored: str | None) -> Status | None:
    """Return the event's status column with any `censored=` codes, or None if there is none."""
    name = _only_column(event)
    if censored is None:
        return Status(name, None) if name and isinstance(event, Expression) else None
    if name is None:
        raise FormulaError(
            f"censored= needs an event that tests one column of codes, such as status == 1, not "
            f"{event}. Compute such a column, with a code for each way that follow-up can end."
        )
    codes = _written_codes(source, censored)
    held = _codes(source.table.factor(name).levels)
    known = (*held, 0) if all(map(spells_number, held)) else held  # perhaps nobody is censored
    if unknown := [code for code in codes if code not in known]:
        found = listing(held, 10) or "no value"
        raise FormulaError(f"censored= names {listing(unknown)}, but {name!r} holds {found}.")
    return Status(name, codes)


def read_status(
    status: Status, event: Variable, table: Table, y: Floats
) -> tuple[Status, Indices | None]:
    """Return the status with these rows' competing codes, and each row's competing cause.

    `y` is 1 for the rows with the event. The causes are None if no row has a competing event.
    """
    column = observed(table.factor(status.column))
    others = observed(Factor(np.where(y > 0, -1, column.codes), column.levels))
    codes = _codes(others.levels)
    censored = status.censored
    if censored is None:
        picks_codes = _picks_codes(event)
        if len(codes) < 2 or not (picks_codes or len(column.levels) <= _MOST_ORDERED_CODES):
            return Status(status.column, None), None
        has_missing_code = any(_MISSING_CODE.fullmatch(str(code)) for code in codes)
        censored = (0,) if picks_codes and 0 in codes and not has_missing_code else None
    elif both := [own for own in censored if own in _codes(column.levels) and own not in codes]:
        raise FormulaError(f"censored= names {listing(both)}, which is the event in {event}.")
    competing = tuple(code for code in codes if code not in (censored or ()))
    cause_of = {code: k for k, code in enumerate(competing, 1)}
    causes = np.array([*(cause_of.get(_code(level), 0) for level in others.levels), 0])
    return Status(status.column, censored, competing), causes[others.codes] if competing else None
