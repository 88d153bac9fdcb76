"""Fitting an expression to the training rows, so that it can be applied to new rows one by one.

Whatever an expression takes from a whole column, such as x.mean() or a spline's knots, is estimated
from the training data and stored. The expression is then evaluated on subsets of the training rows.
If a row's value changes, as a rank does, the expression cannot be used to predict.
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
from .own_holes import handled_placeholders
from .spelling import check_known, check_spelling, compared_texts
from .syntax import Expression, Module

_SUBSET_ROWS = 40  # the most rows in a subset on which an expression is tested
_FEW_LEVELS = 20  # a column with more levels, such as a diagnosis, may have new levels in new data
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


class Numbers(NamedTuple):
    """The values of a numeric variable, which may have several columns, as a spline does."""

    values: Floats  # transposed: values[j, i] is column j in row i of the data
    fields: list[Any] | None  # the label of each column, or None for a single unlabelled column


def _evaluate(code: str, scope: dict[str, Any], state: dict[str, Any]) -> Any:
    """Run the code. Stateful transforms, such as bs(), keep their fitted constants in `state`."""
    with np.errstate(all="ignore"):
        return stateful_eval(code, scope, None, state, None)


def _is_summary(value: Any, rows: int) -> bool:
    """Return whether the value is a scalar, or a collection without one element for each row."""
    if np.isscalar(value) or isinstance(value, datetime.date | datetime.timedelta):
        return True
    if isinstance(value, np.ndarray | pd.Series | pd.DataFrame | pd.Index):
        return value.shape[:1] != (rows,)
    return isinstance(value, list | tuple) and len(value) != rows


class _Summaries(ast.NodeTransformer):
    """A transformer that replaces each summary of a column, such as x.mean(), by a constant.

    The summaries' values are collected in `constants`, under the names that replace them.
    """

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
        """Evaluate an attribute, call or subscript, and replace the node if it is a summary."""
        names = {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}
        if names.isdisjoint(self.expression.columns):
            return node
        try:
            value = _evaluate(runnable(node, self.expression), self.scope, {})
        except Exception:  # the node may use a lambda's argument; real errors are raised later
            return self.generic_visit(node)
        if not _is_summary(value, self.rows):
            return self.generic_visit(node)
        name = f"_pfsummary{len(self.constants)}_"
        self.constants[name] = value
        return ast.Name(name)

    visit_Subscript = visit_Attribute


def runnable(tree: ast.AST, expression: Expression) -> str:
    """Return the code to run for an expression's tree, as rewritten by `Arithmetic`."""
    copy = ast.parse(ast.unparse(tree), mode="eval")
    return ast.unparse(Arithmetic(expression.constants).visit(copy))


@dataclass
class Learnt:
    """An expression together with everything that was estimated for it from the training data."""

    expression: Expression
    types: dict[str, ColumnType]  # each column's type, by placeholder; the x in C(x) has none
    source: str = ""  # the expression's code, with a name in the place of each summary
    code: str = ""  # the code that is run: `source` as rewritten by `runnable`
    summaries: dict[str, Any] = field(default_factory=dict)  # each summary's value, by its name
    state: dict[str, Any] = field(default_factory=dict)  # transforms' constants, such as knots
    by_row: bool = True  # no row's value was found to depend on the other rows
    # The training levels, by placeholder, of each column that is compared with text and has at
    # most _FEW_LEVELS levels.
    known: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    # The number of training rows at each (column, level) that `types` or `known` stores. The
    # privacy check on saving uses these counts.
    level_rows: dict[tuple[str, Any], int] = field(default_factory=dict)

    def check_levels(self, table: Table, strict: bool) -> None:
        """Refuse levels in new rows that may be other spellings of a text in a comparison.

        A difference of case or width is always refused. If `strict`, so is any unseen level in the
        columns of `known`.
        """
        for placeholder, texts in compared_texts(self.expression).items():
            name = self.expression.columns[placeholder]
            known = self.known.get(placeholder, ())
            if placeholder in self.types and self.types[placeholder].kind in ("text", "category"):
                check_spelling(self.expression, table, name, texts, known)
            if strict and known:
                check_known(self.expression, table, name, known)

    def scope(self, table: Table) -> dict[str, Any]:
        """Return the names that `code` can use: functions, constants and the table's columns."""
        scope = FUNCTIONS | HELPERS | self.summaries
        for name, value in self.expression.constants.items():
            scope[name] = importlib.import_module(value) if isinstance(value, Module) else value
        handled = handled_placeholders(self.expression.code)
        for placeholder, name in self.expression.columns.items():
            if placeholder in handled:
                name = table.as_given(name)
            if placeholder in self.types:
                scope[placeholder] = self.types[placeholder].read(table, name)
            else:
                scope[placeholder] = as_categorical(table.factor(name))
        return scope

    def __call__(self, table: Table) -> Numbers | Factor:
        """Return the expression's value on the table's rows."""
        scope = self.scope(table)
        try:
            value = in_days(_evaluate(self.code, scope, self.state))
        except PenformulaError:
            raise
        except Exception as error:  # the expression is the user's code, and may raise anything
            raise FormulaError(
                f"Cannot compute {self.expression}: {error}.{self._text_among_inputs(table)}"
            ) from error
        # A Categorical that the expression created is a factor. A Categorical that only inherits
        # its dtype from an input, as through pandas' map(), may hold numbers.
        inherited = any(own.kind == "category" for own in self.types.values())
        if isinstance(getattr(value, "dtype", None), pd.CategoricalDtype) and not inherited:
            value = as_factor(value, str(self.expression))
        return _as_variable(value, str(self.expression), len(table))

    def _text_among_inputs(self, table: Table) -> str:
        """Return a sentence for an error that names the first text column, or "" if none."""
        for placeholder, column_type in self.types.items():
            if column_type.kind == "text":
                name = self.expression.columns[placeholder]
                return f" {name!r} is text: {listing(observed(table.factor(name)).levels, 3)}."
        return ""


def _as_variable(value: Any, name: str, rows: int) -> Numbers | Factor:
    """Convert an expression's result to Numbers or a Factor, with one value for each row."""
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
    """Refuse operations on text that Python would carry out with a misleading result.

    The cases are adding yes/no text, ordering text by the alphabet, and comparing a number with
    text.
    """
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
    """Return the expression's value, recomputed as a count if it adds up Boolean columns.

    numpy adds Booleans by logical OR. If reading the columns as 0 and 1 turns a Boolean result into
    one that exceeds 1, `learnt.types` is changed so that they are always read as numbers.
    """
    handled = handled_placeholders(learnt.expression.code)
    flags = [name for name, own in learnt.types.items() if own.kind == "flag"]
    flags = [name for name in flags if name not in handled]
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
    """Yield subsets of the rows on which a dependence on other rows is likely to show.

    The subsets are single rows (the first, middle and last, and the extremes of the value and the
    numeric inputs), a random sample, and the rows that rank highest on one variable.
    """
    keys = [value.codes] if isinstance(value, Factor) else list(value.values[:1])
    numeric = (column for column in inputs if column.dtype.kind in "fb")
    keys += [column.to_numpy(float, na_value=np.nan) for column in numeric]
    rows = len(keys[0])
    extremes = {int(pick(key)) for key in keys for pick in (np.argmin, np.argmax)}
    for row in sorted(extremes | {0, rows // 2, rows - 1}):
        yield np.array([row])
    scattered = np.random.default_rng(0).permutation(rows)
    yield scattered[: min(_SUBSET_ROWS, rows // 2)]
    yield np.argsort(keys[-1], kind="stable")[-min(_SUBSET_ROWS, rows // 2) :]


def _agree(whole: Numbers | Factor, part: Numbers | Factor, rows: Indices) -> bool:
    """Return whether `part`, computed from `rows` alone, matches `whole` on those rows."""
    if isinstance(whole, Factor) and isinstance(part, Factor):
        return [whole.levels[k] for k in whole.codes[rows]] == [part.levels[k] for k in part.codes]
    if isinstance(whole, Factor) or isinstance(part, Factor) or whole.fields != part.fields:
        return False
    expected = whole.values[:, rows].astype(float)
    size = np.abs(expected).max(initial=0.0, where=np.isfinite(expected))
    return bool(np.allclose(part.values, expected, 1e-10, 1e-12 * size, equal_nan=True))


def _goes_by_row(learnt: Learnt, table: Table, whole: Numbers | Factor, inputs: list[Any]) -> bool:
    """Return whether the expression reproduces `whole`, its value on all rows, on each subset."""
    for rows in _subsets(whole, inputs):
        try:
            part = learnt(table.take(rows))
        except PenformulaError:
            return False
        if not _agree(whole, part, rows):
            return False
    return True


def _learn_levels(learnt: Learnt, table: Table) -> None:
    """Fill in `learnt.known` and `learnt.level_rows`, and refuse text that misspells a level."""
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
    """Fit an expression to the training rows, and return it with its value on those rows."""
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
