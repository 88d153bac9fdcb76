"""The variables of a formula, and the masking that prepares a formula's text for parsing.

Masking replaces each column and string by a *placeholder*, such as _pf0_. A column may therefore
have any name, even that of a function, and no column's name is ever run as code.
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

DOT = "_pfdot_"  # the masked form of the `.` that stands for all other columns
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
# The pieces of text that may be masked: Q("name"), a string, `name`, or a word. The group `next`
# catches the ( or = that shows a word to be a function or a keyword argument.
_PIECE = re.compile(
    rf"\bQ\(\s*(?P<q>{_STRING})\s*\)|(?P<string>{_STRING})|`(?P<ticked>[^`]*)`"
    r"|(?P<word>[\w.]+)(?P<next>\s*(?:\(|=(?!=)))?"
)
PLACEHOLDER = re.compile(r"_pf\d+_")

_R_WORDS = {"TRUE": "True", "FALSE": "False", "as.factor": "factor"}
_ACCESSOR = re.compile(r"\.((dt|str|cat)\b|(values|iloc)$)")


class Module(str):
    """The name of a module from the calling code, stored because a module cannot be pickled."""


@dataclass(frozen=True)
class Expression:
    """A variable that Python code computes from columns, such as log(x).

    Two expressions are equal if their labels are equal.
    """

    label: str  # the text that users see
    code: str = field(compare=False)  # the text with placeholders for columns and strings
    columns: dict[str, str] = field(compare=False)  # each column's name, by placeholder
    # The strings, by placeholder, and the values and functions from the calling code, by name.
    constants: dict[str, Any] = field(compare=False)

    @property
    def is_factor(self) -> bool:
        """Whether the expression starts with a call of C(), factor() or relevel()."""
        return self.code.startswith(("C(", "factor(", "relevel("))

    @property
    def factor_of(self) -> str | None:
        """The placeholder of the column x in C(x), factor(x) or relevel(x), and otherwise None."""
        inner = re.match(r"(?:relevel\()?(C|factor|relevel)\((_pf\d+_)[,)]", self.code)
        return inner[2] if inner else None

    def __str__(self) -> str:
        return self.label


@dataclass(frozen=True)
class Cells:
    """A factor whose levels are the observed combinations of the levels of several factors."""

    parts: tuple[Variable, ...]

    def __str__(self) -> str:
        return ":".join(map(str, self.parts))


Variable = str | Expression | Cells  # a str is the name of a column


def leaves_of(variables: Iterable[Variable]) -> Iterator[str | Expression]:
    """Yield the columns and expressions among these variables, including the parts of Cells."""
    for variable in variables:
        if isinstance(variable, Cells):
            yield from leaves_of(variable.parts)
        else:
            yield variable


def columns_of(variable: Variable) -> list[str]:
    """Return the names of the columns that a variable reads, possibly with repeats."""
    if isinstance(variable, Cells):
        return [name for part in variable.parts for name in columns_of(part)]
    return [variable] if isinstance(variable, str) else list(variable.columns.values())


def is_stratum(variables: frozenset[Variable], strata: Cells | None) -> bool:
    """Return whether every variable is a strata() factor, as in the term x:strata(s).

    `strata` crosses all of the model's strata variables. An empty set of variables gives True.
    """
    parts = set(strata.parts) if strata else set()
    return all(isinstance(v, Cells) and parts.issuperset(v.parts) for v in variables)


def as_written(variable: Variable) -> str:
    """Return the variable as one would write it in a formula, with backticks if it needs them."""
    return quoted(variable) if isinstance(variable, str) else str(variable)


def label_of(variable: Variable) -> str:
    """Return a variable's label, in which a factor such as C(f) is named after its column, f."""
    if isinstance(variable, Cells):
        return ":".join(map(label_of, variable.parts))
    if isinstance(variable, Expression) and variable.factor_of:
        return variable.columns[variable.factor_of]
    return str(variable)


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """Split the text at each separator, a single character, that is outside all brackets."""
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
    """A formula's masked `text`, with the means to turn pieces of that text into variables.

    `columns` and `strings` map each placeholder to the column name or string that it replaced, and
    `scope` holds the variables of the calling code.
    """

    def __init__(self, formula: str, table: Table, scope: Mapping[str, Any]) -> None:
        self.table = table
        self.scope = scope
        self.columns: dict[str, str] = {}
        self.strings: dict[str, str] = {}
        self.borrowed: dict[str, Any] = {}  # the caller's values that the formula uses
        self.text = _PIECE.sub(self._mask, formula)

    def _mask(self, piece: re.Match[str]) -> str:
        """Return the replacement for one match of _PIECE: a placeholder, or the text to keep."""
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
        """Store `value` under a new placeholder in `kind`, and return the placeholder."""
        name = f"_pf{len(self.columns) + len(self.strings)}_"
        kind[name] = value
        return name

    def unmask(self, text: str) -> str:
        """Return masked text with its columns and strings restored, for a label or a message."""

        def restore(found: re.Match[str]) -> str:
            name = found[0]
            if name in self.columns:
                return quoted(self.columns[name])
            return repr(self.strings.get(name))

        return PLACEHOLDER.sub(restore, text).replace(DOT, ".")

    def literal(self, text: str) -> Any:
        """Return the value of a literal or of a caller's variable, such as the "g" in name="g"."""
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
        """Return the name of the column that a masked word stands for, or refuse the word."""
        return self.table.name(self.columns.get(word, self.unmask(word)))

    def column_or_expression(self, word: str) -> Variable:
        """Return a masked word as a column, or as an expression if it is like stay.dt.days."""
        head, dot, _ = word.partition(".")
        return self.variable(word) if dot and head in self.columns else self.column(word)

    def variable(self, code: str) -> Variable:
        """Parse masked code into a column, or an Expression whose names are all resolved."""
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
        """Return the entry for `Expression.constants` of a name that is not a column.

        A built-in name needs no entry, and gives {}. An unknown name is refused, and so is a
        caller's variable with a value for each row, because such values must come from the data.
        `written` is the name with its attributes, as in ph.ecog, and `has_columns` says whether the
        expression uses any column.
        """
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
        if name in FUNCTIONS and name not in self.scope:  # an argument, as in x.apply(sqrt)
            return {}
        if name not in self.scope or by_row or not has_columns:
            self.table.place(self.unmask(written))  # raises the error for an absent column
        if isinstance(value, ModuleType):
            return {name: Module(value.__name__)}
        if not callable(value):
            self.borrowed[name] = value
        return {name: value}
