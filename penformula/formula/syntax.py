"""The text of a formula. Columns and strings become placeholders before anything is parsed.

So a column may have any name, even that of a function, and no name is ever run as code.
"""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from ..data.table import Table, quoted
from ..errors import FormulaError, nearest
from .functions import FUNCTIONS
from .operators import parse

DOT = "_pfdot_"
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_PIECE = re.compile(
    rf"\bQ\(\s*(?P<q>{_STRING})\s*\)|(?P<string>{_STRING})|`(?P<ticked>[^`]*)`"
    r"|(?P<word>[\w.]+)(?P<next>\s*(?:\(|=(?!=)))?"
)
_PLACEHOLDER = re.compile(r"_pf\d+_")

_R_WORDS = {"TRUE": "True", "FALSE": "False", "as.factor": "factor"}
_ACCESSOR = re.compile(r"\.((dt|str|cat)\b|(values|iloc)$)")


class Module(str):
    """The name of a module that the caller lends: the module itself would not pickle."""


@dataclass(frozen=True)
class Expression:
    """Python code on columns, such as log(x)."""

    label: str
    code: str = field(compare=False)
    columns: dict[str, str] = field(compare=False)  # by placeholder
    constants: dict[str, Any] = field(compare=False)  # strings, and what the caller lends

    @property
    def is_factor(self) -> bool:
        return self.code.startswith(("C(", "factor(", "relevel("))

    @property
    def factor_of(self) -> str | None:
        """The placeholder x in C(x, ...)."""
        inner = re.match(r"(?:relevel\()?(C|factor|relevel)\((_pf\d+_)[,)]", self.code)
        return inner[2] if inner else None

    def __str__(self) -> str:
        return self.label


@dataclass(frozen=True)
class Cells:
    """The observed combinations of several factors, as one factor."""

    parts: tuple[Variable, ...]

    def __str__(self) -> str:
        return ":".join(map(str, self.parts))


Variable = str | Expression | Cells  # a str is a column


def leaves_of(variables: Iterable[Variable]) -> Iterator[str | Expression]:
    """Yield the columns and expressions among these variables, and those inside their cells."""
    for variable in variables:
        if isinstance(variable, Cells):
            yield from leaves_of(variable.parts)
        else:
            yield variable


def columns_of(variable: Variable) -> list[str]:
    if isinstance(variable, Cells):
        return [name for part in variable.parts for name in columns_of(part)]
    return [variable] if isinstance(variable, str) else list(variable.columns.values())


def is_stratum(variables: frozenset[Variable], strata: Cells | None) -> bool:
    """Are these variables all strata() as it stands in an interaction?"""
    parts = set(strata.parts) if strata else set()
    return all(isinstance(v, Cells) and parts.issuperset(v.parts) for v in variables)


def as_written(variable: Variable) -> str:
    """Return the variable as one would write it in a formula, with backticks if it needs them."""
    return quoted(variable) if isinstance(variable, str) else str(variable)


def label_of(variable: Variable) -> str:
    """Its column's name, if it has that column's levels."""
    if isinstance(variable, Cells):
        return ":".join(map(label_of, variable.parts))
    if isinstance(variable, Expression) and variable.factor_of:
        return variable.columns[variable.factor_of]
    return str(variable)


def split_outside_brackets(text: str, separator: str) -> list[str]:
    parts = []
    depth = 0
    start = 0
    for found in re.finditer(rf"[][(){{}}{separator}]", text):
        if found[0] in "([{":
            depth += 1
        elif found[0] in ")]}":
            depth -= 1
        elif depth == 0:
            parts.append(text[start : found.start()])
            start = found.end()
    return [*parts, text[start:]]


class Source:
    """A formula with its columns and strings masked. `scope` holds the caller's variables."""

    def __init__(self, formula: str, table: Table, scope: Mapping[str, Any]) -> None:
        self.table = table
        self.scope = scope
        self.columns: dict[str, str] = {}
        self.strings: dict[str, str] = {}
        self.borrowed: dict[str, Any] = {}  # the caller's values that the formula uses
        self.text = _PIECE.sub(self._mask, formula)

    def _mask(self, piece: re.Match[str]) -> str:
        if piece["string"]:
            return self._placeholder(self.strings, self.literal(piece["string"]))
        if not piece["word"]:
            name = self.literal(piece["q"]) if piece["q"] else piece["ticked"]
            return self._placeholder(self.columns, self.table.name(name))
        word = piece["word"]
        rest = piece["next"] or ""
        if word == ".":
            return DOT + rest
        if re.fullmatch(r"[\d.]+|True|False|None", word) or word.startswith(("np.", "contr.")):
            return piece[0]
        if word in self.table.places and not rest:
            return self._placeholder(self.columns, word)
        if word in _R_WORDS:
            return _R_WORDS[word] + rest
        while "." in word:  # a method of a column, as in ph.ecog.clip(0, 2) or stay.dt.days
            word, _, attribute = word.rpartition(".")
            rest = f".{attribute}{rest}"
            if word in self.table.places and (piece["next"] or _ACCESSOR.match(rest)):
                return self._placeholder(self.columns, word) + rest
        return piece[0]

    def _placeholder(self, kind: dict[str, str], value: str) -> str:
        name = f"_pf{len(self.columns) + len(self.strings)}_"
        kind[name] = value
        return name

    def unmask(self, text: str) -> str:
        def restore(found: re.Match[str]) -> str:
            name = found[0]
            if name in self.columns:
                return quoted(self.columns[name])
            return repr(self.strings.get(name))

        return _PLACEHOLDER.sub(restore, text).replace(DOT, ".")

    def literal(self, text: str) -> Any:
        """The value of an annotation's option, such as name="g"."""
        text = text.strip()
        if text in self.strings:
            return self.strings[text]
        try:
            return self.scope[text] if text in self.scope else ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError):
            raise FormulaError(
                f"{self.unmask(text)} is not a number, a bool or a string."
            ) from None

    def column(self, word: str) -> str:
        return self.table.name(self.columns.get(word, self.unmask(word)))

    def column_or_expression(self, word: str) -> Variable:
        """A bare word is a column, unless it reaches into one, as stay.dt.days does."""
        head, dot, _ = word.partition(".")
        return self.variable(word) if dot and head in self.columns else self.column(word)

    def variable(self, code: str) -> Variable:
        """A column, or an expression whose every name has been resolved."""
        try:
            tree = parse(code.strip())
        except FormulaError as error:
            raise FormulaError(f"In {self.unmask(code).strip()}, {error}") from None
        except (SyntaxError, ValueError):
            raise FormulaError(
                f"Cannot read {self.unmask(code).strip()!r} in the formula."
            ) from None
        if isinstance(tree, ast.Name):
            return self.column(tree.id)
        nodes = list(ast.walk(tree))
        code = ast.unparse(tree)
        names = [node for node in nodes if isinstance(node, ast.Name)]
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
        bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
        columns = {node.id: self.columns[node.id] for node in names if node.id in self.columns}
        constants: dict[str, Any] = {}
        for node in names:
            if node.id in self.strings:
                constants[node.id] = self.strings[node.id]
            elif node.id not in columns and node.id not in bound:
                dotted = re.search(rf"\b{re.escape(node.id)}(\.\w+)*", code)
                written = dotted[0] if dotted else node.id
                constants |= self._resolve(node.id, written, node in called, bool(columns))
        if not columns:
            raise FormulaError(f"{self.unmask(code)} uses no column of the data.")
        return Expression(self.unmask(code), code, columns, constants)

    def _resolve(self, name: str, written: str, called: bool, has_columns: bool) -> dict[str, Any]:
        """Bind a name that is not a column. Values by row must come from the data."""
        value = self.scope.get(name)
        if called and callable(value) and name not in ("C", "I"):
            return {name: value}
        if called and (name in FUNCTIONS or hasattr(builtins, name)):
            return {}
        if name in ("np", "contr") or isinstance(FUNCTIONS.get(name), type) or name == "Treatment":
            return {}
        if name in ("int", "float", "str", "bool"):
            return {}
        if called:
            raise FormulaError(
                f"There is no function {name}() here; annotations such as free() cannot stand "
                f"inside other calls. {nearest(name, FUNCTIONS)}"
            )
        by_row = isinstance(value, pd.Series | pd.DataFrame) or (
            isinstance(value, np.ndarray | list | tuple)
            and np.shape(value)[:1] == (len(self.table),)
        )
        if name in FUNCTIONS and name not in self.scope:  # passed on, as in x.apply(sqrt)
            return {}
        if name not in self.scope or by_row or not has_columns:
            self.table.place(self.unmask(written))
        if isinstance(value, ModuleType):
            return {name: Module(value.__name__)}
        if not callable(value):
            self.borrowed[name] = value
        return {name: value}
