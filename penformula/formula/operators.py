"""Giving the operators inside an expression, such as I(x^2), the meanings that they have in R.

^ is a power, %in% tests membership, and Booleans add up to a count. Durations count as days.
"""

import ast
import datetime
from typing import Any

import numpy as np

from ..data.table import in_days, is_duration
from ..errors import FormulaError
from .functions import BY_ROW, FUNCTIONS

_IN = "_pfin_"  # x %in% y is parsed as x % _pfin_ % y


class _Membership(ast.NodeTransformer):
    """A transformer that turns x %in% y, which is parsed as x % _pfin_ % y, into x.isin(y)."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        match node:
            case ast.BinOp(left=ast.BinOp(left=left, right=ast.Name(id=name))) if name == _IN:
                unbracketed = left.col_offset == node.col_offset
                if unbracketed and isinstance(left, ast.BinOp):  # a * x %in% y is a * (x %in% y)
                    left.right = _is_in(left.right, node)
                    return left
                return _is_in(left, node)
        return node


def _is_in(values: ast.expr, node: ast.BinOp) -> ast.expr:
    """Return the tree of values.isin(y), where y is the right operand of `node`."""
    return ast.copy_location(ast.Call(ast.Attribute(values, "isin"), [node.right], []), node)


def _check_brackets(comparison: ast.Compare) -> None:
    """Refuse a comparison like a > 1 & b, which is (a > 1) & b in R but a > (1 & b) in Python."""
    for side in (comparison.left, *comparison.comparators):
        if isinstance(side, ast.BinOp) and isinstance(side.op, ast.BitAnd | ast.BitOr):
            opens = side.col_offset == comparison.col_offset
            closes = side.end_col_offset == comparison.end_col_offset
            if opens or closes or len(comparison.ops) > 1:
                raise FormulaError("put each comparison in brackets, as in (a > 1) & (b < 2).")


def parse(code: str) -> ast.expr:
    """Return the syntax tree of an expression whose strings and columns have been masked."""
    code = code.replace("^", "**").replace("%in%", f"% {_IN} %")
    tree = ast.parse(code, mode="eval")
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare):
            _check_brackets(node)
    return _Membership().visit(tree).body


def _is_flag(value: Any) -> bool:
    return getattr(getattr(value, "dtype", None), "kind", None) == "b"


def _is_date(value: Any) -> bool:
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    return kind == "M" or isinstance(value, datetime.date)


def _as_number(value: Any) -> Any:
    """Return Booleans as 0 and 1, durations as days, and any other value unchanged."""
    return value.astype(float) if _is_flag(value) else in_days(value)


def _summands(a: Any, b: Any) -> tuple[Any, Any]:
    """Return the operands of + or - as numbers, unless either is a date or both are durations."""
    if _is_date(a) or _is_date(b) or (is_duration(a) and is_duration(b)):
        return a, b
    return _as_number(a), _as_number(b)


def _add(a: Any, b: Any) -> Any:
    a, b = _summands(a, b)
    return a + b


def _subtract(a: Any, b: Any) -> Any:
    a, b = _summands(a, b)
    return a - b


def _negate(a: Any) -> Any:
    return -_as_number(a)


def _power(base: Any, exponent: Any) -> Any:
    if _is_flag(base) and _is_flag(exponent):
        raise ValueError("^ is a power here. For one flag or the other, write a != b")
    return _as_number(base) ** _as_number(exponent)


# The functions that code rewritten by `Arithmetic` calls, under the names that it uses for them.
HELPERS = {
    "_pfadd_": _add,
    "_pfsubtract_": _subtract,
    "_pfnegate_": _negate,
    "_pfpower_": _power,
    "_pfdays_": in_days,
    "_pfcount_": _as_number,
}
_BINARY = {ast.Add: "_pfadd_", ast.Sub: "_pfsubtract_", ast.Pow: "_pfpower_"}
# The functions whose Boolean arguments must first become floats. numpy would add Booleans by
# logical OR, refuse to subtract them, and compute the other functions in half precision.
_OF_NUMBERS = {"add", "subtract", "exp", "exp2", "log", "log2", "log10", "log1p", "sqrt"}


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name), list(arguments), [])


def is_by_row(function: ast.expr, constants: Any) -> bool:
    """Return whether a function is known to treat each row on its own.

    `constants` is `Expression.constants`. A function named there comes from the calling code, so it
    does not count, even if BY_ROW has a function of the same name.
    """
    match function:
        case ast.Name(id=name):
            return name in BY_ROW and name not in constants
        case ast.Attribute(value=ast.Name(id="np"), attr=name):
            ufunc = getattr(np, name, None)
            return isinstance(ufunc, np.ufunc) and ufunc.signature is None
    return False


def is_elementwise(node: ast.AST, constants: Any) -> bool:
    """Return whether a tree has only operators and calls that are known to work row by row."""
    if isinstance(node, ast.Call):
        arguments = [*node.args, *node.keywords]
        return is_by_row(node.func, constants) and all(
            is_elementwise(a, constants) for a in arguments
        )
    if isinstance(node, ast.Attribute | ast.Subscript | ast.MatMult | ast.comprehension):
        return False
    return all(is_elementwise(child, constants) for child in ast.iter_child_nodes(node))


class Arithmetic(ast.NodeTransformer):
    """A transformer that routes an expression's operators and arguments through HELPERS.

    Code inside a lambda or a comprehension stays plain Python. `constants` is
    `Expression.constants`.
    """

    def __init__(self, constants: Any) -> None:
        self.constants = constants

    def visit_Lambda(self, node: ast.expr) -> ast.expr:
        """Wrap the node in a call that passes in its outer names, which eval() would hide."""
        used = {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}
        outer = [
            n for n in sorted(used) if n in FUNCTIONS or n in self.constants or n.startswith("_pf")
        ]
        names = ", ".join(outer)
        return ast.parse(f"(lambda {names}: {ast.unparse(node)})({names})", mode="eval").body

    visit_ListComp = visit_DictComp = visit_SetComp = visit_GeneratorExp = visit_Lambda

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if type(node.op) in _BINARY:
            return _call(_BINARY[type(node.op)], node.left, node.right)
        return ast.BinOp(_call("_pfdays_", node.left), node.op, _call("_pfdays_", node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return _call("_pfnegate_", node.operand) if isinstance(node.op, ast.USub) else node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        left, *rest = (_call("_pfdays_", side) for side in (node.left, *node.comparators))
        return ast.Compare(left, node.ops, list(rest))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if is_by_row(node.func, self.constants):
            function = ast.unparse(node.func).removeprefix("np.")
            helper = "_pfcount_" if function in _OF_NUMBERS else "_pfdays_"
            node.args = [
                argument if isinstance(argument, ast.Starred) else _call(helper, argument)
                for argument in node.args
            ]
        return node
