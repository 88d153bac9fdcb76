"""Finding the columns whose missing values an expression handles itself, as x.fillna(0) does.

A missing value in such a column neither drops its row nor is imputed for that expression. The
expression's code decides, and not its result, because x > 5 turns a missing x into False.
"""

import ast
from collections.abc import Iterable
from functools import lru_cache

from .syntax import Expression, Variable, leaves_of

# The methods and functions of pandas and numpy that test for missing values, or fill them in.
_HANDLERS = {
    *("isna", "isnull", "notna", "notnull", "isnan"),
    *("fillna", "nan_to_num", "combine_first", "ffill", "bfill", "interpolate"),
}


@lru_cache(maxsize=1_000)
def handled_placeholders(code: str) -> frozenset[str]:
    """Return the names in an expression's code that stand inside a call of one of _HANDLERS."""
    names: set[str] = set()
    for node in ast.walk(ast.parse(code)):
        match node:
            case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)) if name in _HANDLERS:
                names.update(inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name))
    return frozenset(names)


def handled_columns(variables: Iterable[Variable]) -> list[str]:
    """Return the distinct columns whose missing values one of these variables handles itself."""
    names = []
    for leaf in leaves_of(variables):
        if isinstance(leaf, Expression):
            handled = handled_placeholders(leaf.code)
            names += [name for key, name in leaf.columns.items() if key in handled]
    return list(dict.fromkeys(names))


def required_columns(variables: Iterable[Variable]) -> list[str]:
    """Return the distinct columns in which one of these variables needs a value in every row."""
    names = []
    for leaf in leaves_of(variables):
        if isinstance(leaf, Expression):
            handled = handled_columns([leaf])
            names += [name for name in leaf.columns.values() if name not in handled]
        else:
            names.append(leaf)
    return list(dict.fromkeys(names))
