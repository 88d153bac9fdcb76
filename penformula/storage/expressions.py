"""Conversion of an expression to and from JSON: its code, constants and estimated state."""

import ast
from typing import Any, get_args

from ..errors import FormulaError
from ..formula.expressions import Learnt, runnable
from ..formula.inputs import ColumnKind, ColumnType
from ..formula.syntax import Expression, Module
from .rules import is_allowed
from .transforms import decode_transform, encode_transform
from .values import decode, encode, require


def _calls(tree: ast.expr, expression: Expression) -> dict[str, str]:
    """Map the text of each call in the tree to the key under which formulaic keeps its state."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return {ast.unparse(call): runnable(call, expression) for call in calls}


def encode_expression(learnt: Learnt) -> dict[str, Any]:
    """Return the stored form of an expression, or raise a FormulaError if a file may not hold it.

    The expression must pass `is_allowed`, and each row's value must depend on that row alone.
    """
    expression = learnt.expression
    tree = ast.parse(learnt.source, mode="eval").body
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    every = expression.constants | learnt.summaries
    constants = {name: value for name, value in every.items() if name in used}
    if not (learnt.by_row and is_allowed(tree, expression.columns, constants, learnt.types)):
        raise FormulaError(
            f"The model cannot be saved: a file holds no code, and {expression} goes beyond "
            "arithmetic, comparisons and the usual transforms. Make it a column of the data, and "
            "fit again."
        )
    modules = [name for name, value in constants.items() if isinstance(value, Module)]
    calls = _calls(tree, expression)
    return {
        "expression": expression.label,
        "code": learnt.source,
        "columns": expression.columns,
        "types": {
            name: {"kind": own.kind, "levels": encode(list(own.levels)), "ordered": own.ordered}
            for name, own in learnt.types.items()
        },
        "constants": {
            name: encode(value) for name, value in constants.items() if name not in modules
        },
        "known": {name: encode(list(levels)) for name, levels in learnt.known.items()},
        "pandas_as": modules,
        "transforms": {
            call: encode_transform(call.partition("(")[0], learnt.state[key])
            for call, key in calls.items()
            if key in learnt.state
        },
    }


def decode_expression(stored: dict[str, Any]) -> Learnt:
    """Return a stored expression, ready to evaluate, after checking that it passes `is_allowed`."""
    constants = {name: decode(value) for name, value in stored["constants"].items()}
    constants |= dict.fromkeys(stored["pandas_as"], Module("pandas"))
    tree = ast.parse(stored["code"], mode="eval").body
    types = {
        name: ColumnType(own["kind"], tuple(decode(own["levels"])), bool(own["ordered"]))
        for name, own in stored["types"].items()
    }
    require(
        is_allowed(tree, stored["columns"], constants, types),
        f"the expression {stored['code'][:200]!r} is not one that a model may hold",
    )
    names = [stored["expression"], *stored["columns"].values()]
    require(all(isinstance(name, str) for name in names), "a name is not text")
    require(all(own.kind in get_args(ColumnKind) for own in types.values()), "a type is not known")
    for own in types.values():
        require(len(set(own.levels)) == len(own.levels), "a column's levels repeat")
    source = ast.unparse(tree)
    expression = Expression(stored["expression"], source, stored["columns"], constants)
    calls = _calls(tree, expression)
    return Learnt(
        expression=expression,
        types=types,
        known={name: tuple(decode(levels)) for name, levels in stored["known"].items()},
        source=source,
        code=runnable(tree, expression),
        state={
            calls[call]: decode_transform(call.partition("(")[0], own)
            for call, own in stored["transforms"].items()
        },
    )
