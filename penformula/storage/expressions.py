"""The expressions that a saved model may hold. Each is checked on saving, and again on loading."""

import ast
import re
from typing import Any

from ..errors import FormulaError
from ..formula.expressions import Learnt, runnable
from ..formula.inputs import ColumnType
from ..formula.syntax import Expression, Module
from .values import decode, encode

# docs/saving.md lists these. A later release may add to them, but never take one away.
_OF_NUMPY = (
    "abs arcsin arctan ceil clip cos digitize exp exp2 expm1 floor log log10 log1p log2 maximum "
    "minimum power round sign sin sqrt square tanh where"
)
_OF_FORMULAS = (
    "C I abs bs c cc center cr cs exp exp10 exp2 factor ifelse log log10 log1p log2 ns pmax pmin "
    "poly relevel scale sqrt standardize"
)
_CONTRASTS = (
    "Diff Helmert Poly Sum Treatment contr.diff contr.helmert contr.poly contr.sum contr.treatment"
)
_FUNCTIONS = {
    *_OF_FORMULAS.split(),
    *_CONTRASTS.split(),
    *(f"np.{name}" for name in _OF_NUMPY.split()),
}
_VALUES = {*_CONTRASTS.split(), "bool", "float", "int", "str", "np.e", "np.inf", "np.pi"}
_METHODS = {"abs", "astype", "between", "clip", "isin", "round"}
_DATE_PARTS = {"day", "days", "dayofweek", "month", "year"}
_OPERATORS = (
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr),
    *(ast.UAdd, ast.USub, ast.Invert, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
_PLACEHOLDER = re.compile(r"_pf\d+_")
_CONSTANT = re.compile(r"_pf(summary)?\d+_|[^\W\d_]\w*")


class _Rules:
    def __init__(self, columns: set[str], constants: dict[str, Any]) -> None:
        self._columns = columns
        self._pandas = {name for name, value in constants.items() if isinstance(value, Module)}
        self._names = columns | (constants.keys() - self._pandas)

    def _has_column(self, node: ast.AST) -> bool:
        return any(isinstance(n, ast.Name) and n.id in self._columns for n in ast.walk(node))

    def _allows_function(self, node: ast.expr) -> bool:
        match node:
            case ast.Attribute(value=ast.Name(id=name), attr="cut") if name in self._pandas:
                return True
            case ast.Attribute(value=value, attr=method) if self._has_column(value):
                return method in _METHODS and self.allows(value)
        name = ast.unparse(node)
        return name in _FUNCTIONS and name.partition(".")[0] not in self._names | self._pandas

    def _allows_argument(self, node: ast.expr) -> bool:
        if isinstance(node, ast.List | ast.Tuple):
            return all(map(self._allows_argument, node.elts))
        return self.allows(node)

    def allows(self, node: ast.AST) -> bool:
        match node:
            case ast.Constant(value=value):
                return value is None or isinstance(value, int | float)
            case ast.Name(id=name):
                return name in self._names or name in _VALUES
            case ast.Attribute(value=ast.Attribute(value=value, attr="dt"), attr=part):
                return part in _DATE_PARTS and self._has_column(value) and self.allows(value)
            case ast.Attribute():
                return ast.unparse(node) in _VALUES
            case ast.UnaryOp(op=op, operand=operand):
                return isinstance(op, _OPERATORS) and self.allows(operand)
            case ast.BinOp(left=left, op=op, right=right):
                # Python would work out 9**9**9 to the last digit.
                unbounded = isinstance(op, ast.Pow) and not self._has_column(node)
                if unbounded and not re.fullmatch(
                    r"[\d.]+ \*\* \(?-?[\d.]{1,3}\)?", ast.unparse(node)
                ):
                    return False
                return isinstance(op, _OPERATORS) and self.allows(left) and self.allows(right)
            case ast.Compare(left=left, ops=ops, comparators=others):
                known = all(isinstance(op, _OPERATORS) for op in ops)
                return known and all(map(self.allows, [left, *others]))
            case ast.Call(func=function, args=arguments, keywords=keywords):
                named = all(k.arg and k.arg != "out" and k.arg[0] != "_" for k in keywords)
                given = [*arguments, *(keyword.value for keyword in keywords)]
                return (
                    named
                    and self._allows_function(function)
                    and all(map(self._allows_argument, given))
                )
        return False


def _is_allowed(tree: ast.expr, columns: dict[str, str], constants: dict[str, Any]) -> bool:
    return (
        all(map(_PLACEHOLDER.fullmatch, columns))
        and all(map(_CONSTANT.fullmatch, constants))
        and not any(map(callable, constants.values()))
        and all(value == "pandas" for value in constants.values() if isinstance(value, Module))
        and _Rules(set(columns), constants).allows(tree)
    )


def _calls(tree: ast.expr, expression: Expression) -> dict[str, str]:
    """The text of each call, and that under which formulaic keeps what it learnt for it."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return {ast.unparse(call): runnable(call, expression) for call in calls}


def encode_expression(learnt: Learnt) -> dict[str, Any]:
    expression = learnt.expression
    tree = ast.parse(learnt.source, mode="eval").body
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    every = expression.constants | learnt.summaries
    constants = {name: value for name, value in every.items() if name in used}
    if not (learnt.by_row and _is_allowed(tree, expression.columns, constants)):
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
        "learnt": {
            call: encode(learnt.state[key]) for call, key in calls.items() if key in learnt.state
        },
    }


def decode_expression(stored: dict[str, Any]) -> Learnt:
    constants = {name: decode(value) for name, value in stored["constants"].items()}
    constants |= dict.fromkeys(stored["pandas_as"], Module("pandas"))
    tree = ast.parse(stored["code"], mode="eval").body
    if not _is_allowed(tree, stored["columns"], constants):
        raise ValueError(f"the expression {stored['code']!r} is not one that a model may hold")
    source = ast.unparse(tree)
    expression = Expression(stored["expression"], source, stored["columns"], constants)
    calls = _calls(tree, expression)
    return Learnt(
        expression=expression,
        types={
            name: ColumnType(own["kind"], tuple(decode(own["levels"])), own["ordered"])
            for name, own in stored["types"].items()
        },
        known={name: tuple(decode(levels)) for name, levels in stored.get("known", {}).items()},
        source=source,
        code=runnable(tree, expression),
        state={calls[call]: decode(state) for call, state in stored["learnt"].items()},
    )
