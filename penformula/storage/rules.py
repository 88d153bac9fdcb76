"""The rules for which expressions a saved model may hold, checked on saving and on loading.

An allowed expression runs no arbitrary code, and takes time and memory in proportion to the number
of rows. In an expression's syntax tree, placeholders such as _pf0_ stand for columns and strings.
"""

import ast
import datetime
import math
import re
from typing import Any

import numpy as np

from ..formula.inputs import ColumnType
from ..formula.syntax import PLACEHOLDER, Module

# The allowed names, which docs/saving.md lists. A later release may add a name, but must never
# remove one, or existing files would stop loading.
_OF_NUMPY = (
    "abs arcsin arctan ceil clip cos digitize exp exp2 expm1 floor isnan log log10 log1p log2 "
    "maximum minimum power round sign sin sqrt square tanh where"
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
_TESTS_OF_MISSING = ("isna", "isnull", "notna", "notnull")
_METHODS = {"abs", "astype", "between", "clip", "fillna", "isin", "round", *_TESTS_OF_MISSING}
_DATE_PARTS = {"day", "days", "dayofweek", "month", "year"}
_OPERATORS = (
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr),
    *(ast.UAdd, ast.USub, ast.Invert, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
_CONSTANT = re.compile(r"_pf(summary)?\d+_|[^\W\d_]\w*")

_BASES = ("bs", "cc", "cr", "cs", "ns", "poly")
_NUMERIC_TYPE = r"bool(ean)?|([uU]?[iI]nt|[fF]loat)(8|16|32|64)?|double|[fi][48]"
_TEXT_TYPE = r"str|string|category|object|O"
_LARGEST_INTEGER = 2.0**63
_LONGEST_TEXT = 1_000  # the most characters in a string, which numpy may copy for every row
_MOST_NODES = 20_000  # the most nodes in an expression's syntax tree


class _Rules:
    """A check that one expression uses only the allowed syntax, names and functions."""

    def __init__(self, columns: set[str], constants: dict[str, Any]) -> None:
        self._columns = columns
        self._pandas = {name for name, value in constants.items() if isinstance(value, Module)}
        self._names = columns | (constants.keys() - self._pandas)

    def _has_column(self, node: ast.AST) -> bool:
        return any(isinstance(n, ast.Name) and n.id in self._columns for n in ast.walk(node))

    def _allows_function(self, node: ast.expr) -> bool:
        """Return whether the node may be called: pd.cut, or a listed method or function.

        A function is refused if a column or constant shadows its name.
        """
        match node:
            case ast.Attribute(value=ast.Name(id=name), attr="cut") if name in self._pandas:
                return True
            case ast.Attribute(value=value, attr=method) if self._has_column(value):
                return method in _METHODS and self.allows(value)
        name = ast.unparse(node)
        return name in _FUNCTIONS and name.partition(".")[0] not in self._names | self._pandas

    def _allows_argument(self, node: ast.expr) -> bool:
        """Return whether the node may be an argument of a call, where lists are allowed too."""
        if isinstance(node, ast.List | ast.Tuple):
            return all(map(self._allows_argument, node.elts))
        return self.allows(node)

    def allows(self, node: ast.AST) -> bool:
        """Return whether the node, and everything inside it, is allowed."""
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
                # Python would compute 9**9**9 exactly, so a power without a column must be a number
                # raised to a short literal exponent.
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
                named = all(
                    k.arg and k.arg not in ("out", "dtype", "signature") and k.arg[0] != "_"
                    for k in keywords
                )
                given = [*arguments, *(keyword.value for keyword in keywords)]
                return (
                    named
                    and self._allows_function(function)
                    and all(map(self._allows_argument, given))
                )
        return False


def _called_name(node: ast.AST) -> str:
    """Return the name that a node calls, such as "log" for np.log(x), or "" if it is not a call."""
    if not isinstance(node, ast.Call):
        return ""
    return node.func.attr if isinstance(node.func, ast.Attribute) else ast.unparse(node.func)


def _operands(node: ast.AST) -> list[ast.expr]:
    """Return the nodes of a node's operands or arguments. A method's own object comes first."""
    if not isinstance(node, ast.Call):
        return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    is_method = isinstance(node.func, ast.Attribute) and _called_name(node) in _METHODS
    owner = _operands(node.func) if is_method else []
    return [*owner, *node.args, *(keyword.value for keyword in node.keywords)]


def _axes(value: Any) -> int:
    """Return how deeply a constant's lists are nested."""
    if isinstance(value, list | tuple):
        return 1 + max(map(_axes, value), default=0)
    return int(np.ndim(value))


class _Costs:
    """A check that no operation in one expression can take unbounded time or memory.

    There are three main dangers. Python repeats text and lists that are multiplied. Python computes
    powers of integers exactly. numpy broadcasts a column against a matrix, which can give an array
    whose size is the square of the number of rows.
    """

    def __init__(self, constants: dict[str, Any], types: dict[str, ColumnType]) -> None:
        self._constants = constants
        self._types = types

    def _value(self, node: ast.AST) -> Any:
        """Return the value of a literal or constant, a name in _VALUES as text, or else None."""
        if isinstance(node, ast.Name):
            return self._constants.get(node.id, node.id if node.id in _VALUES else None)
        return node.value if isinstance(node, ast.Constant) else None

    def _largest_integer(self, node: ast.AST) -> float:
        """Return a bound on the node's magnitude, in case its value is an unbounded Python int.

        The bound is 0 if no such integer is involved. _LARGEST_INTEGER or more means too large.
        """
        if isinstance(value := self._value(node), int):
            return float(min(abs(value), _LARGEST_INTEGER))
        bounds = [self._largest_integer(operand) for operand in _operands(node)]
        match node:
            case ast.BinOp(op=ast.Mult()):
                return min(math.prod(bounds), _LARGEST_INTEGER)
            case ast.BinOp(op=ast.Pow()):
                bits = bounds[1] * math.log2(max(bounds[0], 1.0))
                return 2.0 ** min(bits, 63)
            case ast.BinOp(op=ast.Div()):
                return 0.0
        return sum(bounds) if isinstance(node, ast.BinOp) else max(bounds, default=0.0)

    def _is_number(self, node: ast.AST) -> bool:
        """Return whether the node's value is sure to be numeric, and not text, levels or a list."""
        function = _called_name(node)
        is_test = function in ("between", "isin", *_TESTS_OF_MISSING)
        if isinstance(node, ast.Compare) or is_test or function == "digitize":
            return True
        if function == "astype":
            return bool(re.fullmatch(_NUMERIC_TYPE, str(self._value(_operands(node)[-1]))))
        if isinstance(node, ast.Call) and function == "cut":
            return any(ast.unparse(keyword) == "labels=False" for keyword in node.keywords)
        if isinstance(node, ast.List | ast.Tuple) or function in ("C", "c", "factor", "relevel"):
            return False
        if isinstance(node, ast.Name) and node.id in self._types:
            return self._types[node.id].kind not in ("text", "category")
        if isinstance(node, ast.Name) and node.id != "np":
            value = self._value(node)
            numbers = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufmM"
            return numbers or isinstance(value, int | float | datetime.date | datetime.timedelta)
        operands = _operands(node)
        return all(map(self._is_number, operands[:1] if function in _BASES else operands))

    def _depth(self, node: ast.AST) -> int:
        """Return the node's number of axes: 0 for a scalar, 1 for a column, and more for a matrix.

        A flat list counts as a column.
        """
        if isinstance(node, ast.Name):
            return 1 if node.id in self._types else _axes(self._value(node))
        deepest = max(map(self._depth, _operands(node)), default=0)
        if isinstance(node, ast.List | ast.Tuple) or _called_name(node) == "c":
            return 1 + deepest
        return {"C": 1, "poly": 2}.get(_called_name(node), deepest)

    def is_bounded(self, node: ast.AST) -> bool:
        """Return whether the node's own operation has a bounded cost. Check each operand too."""
        function = _called_name(node)
        operands = _operands(node)
        multiplies = isinstance(getattr(node, "op", None), ast.Mult | ast.Mod | ast.Pow)
        if multiplies or function in ("exp10", "power", "square"):
            fixed_width = all(self._largest_integer(own) < _LARGEST_INTEGER for own in operands)
            return (
                fixed_width
                and all(map(self._is_number, operands))
                and self._broadcasts_safely(node)
            )
        if function == "astype":
            target = str(self._value(operands[-1]))
            return len(operands) == 2 and bool(
                re.fullmatch(f"{_NUMERIC_TYPE}|{_TEXT_TYPE}", target)
            )
        # A number of bins could be of any size, so pd.cut must be given the bins' edges.
        if isinstance(node, ast.Call) and function == "cut":
            bins = [*node.args[1:2], *(own.value for own in node.keywords if own.arg == "bins")]
            return all(self._depth(own) == 1 for own in bins)
        if isinstance(value := self._value(node), str):
            return len(value) <= _LONGEST_TEXT
        is_list = isinstance(node, ast.List | ast.Tuple)
        return is_list or function in ("C", "c", "cc", "cr", "cs") or self._broadcasts_safely(node)

    def _broadcasts_safely(self, node: ast.AST) -> bool:
        """Return whether any matrix among the node's operands is combined only with scalars."""
        depths = sorted(map(self._depth, _operands(node)))
        return len(depths) < 2 or depths[-1] < 2 or depths[-2] == 0


def is_allowed(
    tree: ast.expr, columns: dict[str, str], constants: dict[str, Any], types: dict[str, ColumnType]
) -> bool:
    """Return whether a saved model may hold this expression.

    `columns` maps placeholders to the names of columns, and `types` maps them to the columns'
    types. `constants` maps the expression's other names to their values.
    """
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.expr)]
    # `types` has no entry for the column in C(x), which is read as a category.
    types = dict.fromkeys(columns, ColumnType("category")) | types
    return (
        len(nodes) <= _MOST_NODES
        and all(map(PLACEHOLDER.fullmatch, columns))
        and all(map(_CONSTANT.fullmatch, constants))
        and not any(map(callable, constants.values()))
        and all(value == "pandas" for value in constants.values() if isinstance(value, Module))
        and _Rules(set(columns), constants).allows(tree)
        and all(map(_Costs(constants, types).is_bounded, nodes))
    )
