"""Checks on the text that a formula compares with a column, as in I(race == "black").

If the data spells the level in another way, the comparison is false in those rows, with no warning.
"""

import ast
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..data.factors import observed, respell
from ..data.table import Table
from ..data.text import folded
from ..errors import DataError, listing
from .syntax import Expression


def _texts(node: ast.AST, expression: Expression) -> set[str]:
    """Return the strings in part of an expression, including strings in the caller's lists."""
    names = (name.id for name in ast.walk(node) if isinstance(name, ast.Name))
    values: list[Any] = [expression.constants.get(name) for name in names]
    lists = (own if isinstance(own, list | tuple | set | np.ndarray) else [own] for own in values)
    return {text for own in lists for text in own if isinstance(text, str)}


def _comparisons(tree: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Yield the two sides of each test by ==, !=, .isin(), .eq() or .ne().

    The first of each pair is the side that may be a column, so an operator yields both orders.
    """
    for node in ast.walk(tree):
        match node:
            case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq()], comparators=[right]):
                yield left, right
                yield right, left
            case ast.Call(func=ast.Attribute(value=left, attr="isin" | "eq" | "ne"), args=[right]):
                yield left, right


def compared_texts(expression: Expression) -> dict[str, set[str]]:
    """Return the strings that each column is compared with, by the column's placeholder."""
    found: dict[str, set[str]] = {}
    for side, other in _comparisons(ast.parse(expression.code)):
        is_column = isinstance(side, ast.Name) and side.id in expression.columns
        if is_column and (texts := _texts(other, expression)):
            found.setdefault(ast.unparse(side), set()).update(texts)
    return found


def check_spelling(
    expression: Expression, table: Table, name: str, texts: set[str], known: tuple[Any, ...]
) -> None:
    """Refuse a level of column `name` that is a variant spelling of one of `texts`.

    A variant differs only in case, character width or outer spaces. The levels in `known` are
    accepted.
    """
    by_folded = {folded(text).strip(): text for text in texts}
    for level in observed(table.factor(name)).levels:
        text = by_folded.get(folded(level)) if isinstance(level, str) else None
        if text is not None and level not in texts and level not in known:
            raise DataError(
                f"{name!r} holds {level!r}, but {expression} compares it with {text!r}. "
                "Spell them alike."
            )


def check_known(expression: Expression, table: Table, name: str, known: tuple[Any, ...]) -> None:
    """Refuse any level of column `name` that is not `known`, since a new "M" may mean "male"."""
    levels = respell(observed(table.factor(name)), known).levels
    if unseen := [level for level in levels if level not in known]:
        raise DataError(
            f"{name!r} has levels that the fit never saw: {listing(unseen)}. It knows "
            f"{listing(known, 10)}, and {expression} may mean one of those. Spell them alike, or "
            'if they are new, pass unknown="average" to predict.'
        )
