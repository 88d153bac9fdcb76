"""Expressions as fitted: a row's value never depends on the rows beside it.

Whatever an expression takes from a whole column, such as x.mean() or a spline's knots, is learnt
on the training rows and kept. What is left is tried on parts of those rows. If it gives them
other values than it gave on the whole, as a rank does, it cannot be used to predict.
"""

from __future__ import annotations

import ast
import datetime
import importlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.utils.cast import as_columns
from formulaic.utils.stateful_transforms import stateful_eval

from ..arrays import Floats, Indices
from ..data.factors import (
    Factor,
    as_factor,
    as_sorted_text,
    check_order,
    is_binary,
    level_counts,
    observed,
)
from ..data.table import Table, in_days, quoted
from ..errors import DataError, FormulaError, PenformulaError, listing
from .functions import FUNCTIONS
from .inputs import ColumnType, as_categorical
from .operators import HELPERS, Arithmetic, is_by_row, is_elementwise
from .spelling import check_known, check_spelling, compared_texts
from .syntax import Expression, Module

_SUBSET_ROWS = 40  # rows in a part that an expression is tried on
_FEW_LEVELS = 20  # a column with more, such as a diagnosis, is expected to bring new ones
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


class Numbers(NamedTuple):
    values: Floats  # fields by rows
    fields: list[Any] | None  # None for one plain column


def _evaluate(code: str, scope: dict[str, Any], state: dict[str, Any]) -> Any:
    with np.errstate(all="ignore"):
        return stateful_eval(code, scope, None, state, None)


def _is_summary(value: Any, rows: int) -> bool:
    """Is it data, but not a value for each row?"""
    if np.isscalar(value) or isinstance(value, datetime.date | datetime.timedelta):
        return True
    if isinstance(value, np.ndarray | pd.Series | pd.DataFrame | pd.Index):
        return value.shape[:1] != (rows,)
    return isinstance(value, list | tuple) and len(value) != rows


class _Summaries(ast.NodeTransformer):
    """Puts a constant in the place of each summary of a column."""

    def __init__(self, expression: Expression, scope: dict[str, Any], rows: int) -> None:
        self.expression = expression
        self.scope = scope
        self.rows = rows
        self.constants: dict[str, Any] = {}

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if is_by_row(node.func, self.expression.constants):
            return self.generic_visit(node)
        return self.visit_Attribute(node)

    def visit_Attribute(self, node: ast.expr) -> ast.AST:
        names = {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}
        if names.isdisjoint(self.expression.columns):
            return node
        try:
            value = _evaluate(runnable(node, self.expression), self.scope, {})
        except Exception:  # it may use a lambda's argument; a true fault is reported later
            return self.generic_visit(node)
        if not _is_summary(value, self.rows):
            return self.generic_visit(node)
        name = f"_pfsummary{len(self.constants)}_"
        self.constants[name] = value
        return ast.Name(name)

    visit_Subscript = visit_Attribute


def runnable(tree: ast.AST, expression: Expression) -> str:
    """Its code, with the operators that `Arithmetic` rewrites."""
    copy = ast.parse(ast.unparse(tree), mode="eval")
    return ast.unparse(Arithmetic(expression.constants).visit(copy))


@dataclass
class Learnt:
    """An expression with all that it took from the training rows."""

    expression: Expression
    types: dict[str, ColumnType]  # by placeholder; C(x) needs none
    source: str = ""  # its code, with constants in the place of summaries
    code: str = ""  # the same, as it is run
    summaries: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)  # of formulaic's transforms
    by_row: bool = True
    # By placeholder of a column that is compared with text: its levels, if they are few.
    known: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    level_rows: dict[tuple[str, Any], int] = field(default_factory=dict)  # of levels that it keeps

    def check_levels(self, table: Table, strict: bool) -> None:
        """Refuse other spellings in the columns that it compares with text.

        If `strict`, any level that the training rows lacked may be such a spelling.
        """
        for placeholder, texts in compared_texts(self.expression).items():
            name = self.expression.columns[placeholder]
            known = self.known.get(placeholder, ())
            if placeholder in self.types and self.types[placeholder].kind in ("text", "category"):
                check_spelling(self.expression, table, name, texts, known)
            if strict and known:
                check_known(self.expression, table, name, known)

    def scope(self, table: Table) -> dict[str, Any]:
        scope = FUNCTIONS | HELPERS | self.summaries
        for name, value in self.expression.constants.items():
            scope[name] = importlib.import_module(value) if isinstance(value, Module) else value
        for placeholder, name in self.expression.columns.items():
            if placeholder in self.types:
                scope[placeholder] = self.types[placeholder].read(table, name)
            else:
                scope[placeholder] = as_categorical(table.factor(name))
        return scope

    def __call__(self, table: Table) -> Numbers | Factor:
        """Its value on these rows."""
        scope = self.scope(table)
        try:
            value = in_days(_evaluate(self.code, scope, self.state))
        except PenformulaError:
            raise
        except Exception as error:  # the expression is the user's code, and may raise anything
            raise FormulaError(
                f"Cannot compute {self.expression}: {error}.{self._text_among_inputs(table)}"
            ) from error
        # A Categorical that the expression made is a factor. pandas' map() only hands one on.
        inherited = any(own.kind == "category" for own in self.types.values())
        if isinstance(getattr(value, "dtype", None), pd.CategoricalDtype) and not inherited:
            value = as_factor(value, str(self.expression))
        return _as_variable(value, str(self.expression), len(table))

    def _text_among_inputs(self, table: Table) -> str:
        for placeholder, column_type in self.types.items():
            if column_type.kind == "text":
                name = self.expression.columns[placeholder]
                return f" {name!r} is text: {listing(observed(table.factor(name)).levels, 3)}."
        return ""


def _as_variable(value: Any, name: str, rows: int) -> Numbers | Factor:
    if np.ndim(value) == 1 and np.asarray(value).dtype.kind not in "fiub":
        value = as_factor(getattr(value, "__wrapped__", value), name)
    if isinstance(value, Factor):
        if len(value.codes) != rows or (value.codes < 0).any():
            raise DataError(
                f"{name!r} does not give a level for every row; compute it as a column."
            )
        return value
    try:
        columns = as_columns(value)
        fields = list(columns) if isinstance(columns, dict) else None
        values = np.array([columns[key] for key in fields] if fields else [columns])
        values = values if values.dtype.kind in "biuf" else values.astype(float)
    except (TypeError, ValueError):
        raise FormulaError(f"{name} does not give numbers or levels.") from None
    if values.shape[1:] != (rows,):
        raise FormulaError(f"{name} does not give one value for each row.")
    return Numbers(values, fields)


def _check_operands(tree: ast.AST, learnt: Learnt, table: Table) -> None:
    """Refuse what Python would do with text in silence: sort it, join it, or find it unequal."""
    expression = learnt.expression

    def columns(kind: str, *sides: ast.expr) -> list[str]:
        placeholders = [side.id for side in sides if isinstance(side, ast.Name)]
        typed = [name for name in placeholders if name in learnt.types]
        return [expression.columns[name] for name in typed if learnt.types[name].kind == kind]

    for node in ast.walk(tree):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            for name in columns("text", node.left, node.right):
                levels = observed(table.factor(name)).levels
                if is_binary(levels):
                    raise FormulaError(
                        f"In {expression}, {name!r} is text. To count it, write "
                        f"({quoted(name)} == {levels[-1]!r}) in its place."
                    )
        elif isinstance(node, ast.Compare):
            sides = (node.left, *node.comparators)
            if isinstance(node.ops[0], _ORDERINGS):
                for name in columns("text", *sides):
                    check_order(as_sorted_text(observed(table.factor(name))), name)
            values = (expression.constants.get(getattr(side, "id", "")) for side in sides)
            if any(isinstance(value, str) for value in values):
                for name in columns("number", *sides) + columns("flag", *sides):
                    raise FormulaError(f"In {expression}, {name!r} is not text; omit the quotes.")


def _count_flags(learnt: Learnt, table: Table, value: Numbers | Factor) -> Numbers | Factor:
    """A function that adds flags up gets them as 0 and 1, since numpy would take their OR."""
    flags = [name for name, own in learnt.types.items() if own.kind == "flag"]
    if not flags or isinstance(value, Factor) or value.values.dtype != bool:
        return value
    types = learnt.types | dict.fromkeys(flags, ColumnType("number"))
    try:
        counts = replace(learnt, types=types, state={})(table)
    except PenformulaError:
        return value
    if isinstance(counts, Factor) or counts.values.max() <= 1:
        return value
    learnt.types = types
    return learnt(table)


def _subsets(value: Numbers | Factor, inputs: list[pd.Series]) -> Iterator[Indices]:
    """Rows on which a dependence would show: the extremes alone, and scattered runs."""
    keys = [value.codes] if isinstance(value, Factor) else list(value.values[:1])
    keys += [column.to_numpy() for column in inputs if column.dtype.kind in "fb"]
    rows = len(keys[0])
    extremes = {int(pick(key)) for key in keys for pick in (np.argmin, np.argmax)}
    for row in sorted(extremes | {0, rows // 2, rows - 1}):
        yield np.array([row])
    scattered = np.random.default_rng(0).permutation(rows)
    yield scattered[: min(_SUBSET_ROWS, rows // 2)]
    yield np.argsort(keys[-1], kind="stable")[-min(_SUBSET_ROWS, rows // 2) :]


def _agree(whole: Numbers | Factor, part: Numbers | Factor, rows: Indices) -> bool:
    if isinstance(whole, Factor) and isinstance(part, Factor):
        return [whole.levels[k] for k in whole.codes[rows]] == [part.levels[k] for k in part.codes]
    if isinstance(whole, Factor) or isinstance(part, Factor) or whole.fields != part.fields:
        return False
    expected = whole.values[:, rows].astype(float)
    return bool(np.allclose(part.values, expected, 1e-10, 1e-12 * np.abs(expected).max()))


def _goes_by_row(learnt: Learnt, table: Table, whole: Numbers | Factor, inputs: list[Any]) -> bool:
    for rows in _subsets(whole, inputs):
        try:
            part = learnt(table.take(rows))
        except PenformulaError:
            return False
        if not _agree(whole, part, rows):
            return False
    return True


def _learn_levels(learnt: Learnt, table: Table) -> None:
    """Record the levels of each column that is compared with text, and check that text."""
    expression = learnt.expression
    for placeholder, texts in compared_texts(expression).items():
        if learnt.types[placeholder].kind not in ("text", "category"):
            continue
        name = expression.columns[placeholder]
        levels = observed(table.factor(name)).levels
        absent = texts.difference(levels)
        check_spelling(expression, table, name, absent, known=tuple(texts))
        if len(levels) <= _FEW_LEVELS:
            learnt.known[placeholder] = levels
    for placeholder, column_type in learnt.types.items():
        if kept := {*column_type.levels, *learnt.known.get(placeholder, ())}:
            name = expression.columns[placeholder]
            factor = table.factor(name)
            for level, count in zip(factor.levels, level_counts(factor).tolist()):
                if level in kept:
                    learnt.level_rows[name, level] = count


def learn(expression: Expression, table: Table) -> tuple[Learnt, Numbers | Factor]:
    """The expression as fitted to these rows, and its value on them."""
    types = {
        placeholder: ColumnType.of(table, name)
        for placeholder, name in expression.columns.items()
        if placeholder != expression.factor_of
    }
    learnt = Learnt(expression, types)
    tree: ast.AST = ast.parse(expression.code, mode="eval")
    _check_operands(tree, learnt, table)
    _learn_levels(learnt, table)
    if is_elementwise(tree, expression.constants):
        learnt.source = ast.unparse(tree)
        learnt.code = runnable(tree, expression)
        return learnt, learnt(table)
    scope = learnt.scope(table)
    summaries = _Summaries(expression, scope, len(table))
    tree = summaries.visit(tree)
    learnt.source = ast.unparse(tree)
    learnt.code = runnable(tree, expression)
    learnt.summaries = summaries.constants
    value = _count_flags(learnt, table, learnt(table))
    inputs = [scope[placeholder] for placeholder in expression.columns]
    learnt.by_row = _goes_by_row(learnt, table, value, inputs)
    return learnt, value
