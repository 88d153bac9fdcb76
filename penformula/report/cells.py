"""The cells of a summary's tables: how they are rounded, and escaped for each output format."""

from __future__ import annotations

import html
import re
import unicodedata
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

_LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    # After the line break \\, LaTeX would read a bare [ or * as an option of the break.
    "[": "{[}",
    "*": "{*}",
}


def plain(text: Any) -> str:
    """Return text as one line without control characters. A tuple of levels is joined, as a:b."""
    if isinstance(text, tuple):
        return ":".join(map(plain, text))
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", str(text))


def number(value: Any) -> str:
    """Format a float to four significant digits, keeping every digit before the decimal point.

    Very large or small values get an exponent, and NaN is blank. A boolean is "yes" or "no", and
    any other value is passed to `plain`.
    """
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return plain(value)
    if np.isnan(value):
        return ""
    if value == 0 or np.isinf(value):
        return f"{value + 0.0:g}"
    if 1e-3 <= abs(value) < 1e7:
        decimals = max(3 - int(np.floor(np.log10(abs(value)))), 0)
        return f"{value:.{decimals}f}"
    return f"{value:.3e}"


def display_width(text: str) -> int:
    """Return text's width in a terminal: 2 for a wide character, and 0 for a combining mark."""
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(bool(unicodedata.combining(char)) for char in text)


def for_latex(text: str) -> str:
    return "".join(_LATEX.get(char, char) for char in plain(text)).replace("--", "-{}-")


def for_html(text: str) -> str:
    return html.escape(plain(text)).replace("$", "<span>$</span>")  # a notebook would see maths


def for_spreadsheet(cell: Any) -> Any:
    """Return a cell for CSV, with an apostrophe before text that a spreadsheet would evaluate."""
    if isinstance(cell, Real | np.bool_):
        return "" if pd.isna(cell) else cell
    return re.sub(r"^(?=\s*[-=+@])", "'", plain(cell))


class Grid(NamedTuple):
    """A table as plain lists of unrounded cells, which every output format starts from."""

    header: list[Any] | None  # None for a list of labelled values, such as a summary's overview
    rows: list[list[Any]]
    numeric: list[bool]  # for each column, whether its cells are rounded and aligned to the right

    @classmethod
    def of(cls, table: pd.DataFrame) -> Grid:
        """Return a frame's grid. The index is the first column, unless it is an unnamed range."""
        columns = [table.iloc[:, j].tolist() for j in range(table.shape[1])]
        header = list(table.columns)
        numeric = [dtype.kind in "fiu" for dtype in table.dtypes]
        if not isinstance(table.index, pd.RangeIndex) or table.index.name:
            columns.insert(0, table.index.tolist())
            header.insert(0, ":".join(name or "" for name in table.index.names))
            numeric.insert(0, False)
        rows = [list(row) for row in zip(*columns)]
        return cls(None if header == ["", "value"] else header, rows, numeric)

    def _with_least_p(self, row: list[Any]) -> list[Any]:
        """Return the row with "<1e-300" in place of a p-value that has underflowed to 0."""
        names = self.header or [""] * len(row)
        return ["<1e-300" if name == "p" and cell == 0 else cell for name, cell in zip(names, row)]

    def lines(self, escape: Callable[[str], str] = plain) -> list[list[str]]:
        """Return any header and the rows, as escaped text. Only numeric columns are rounded."""
        lines = [[plain(cell) for cell in self.header]] if self.header else []
        for row in map(self._with_least_p, self.rows):
            lines.append(
                [
                    number(cell) if numeric or isinstance(cell, bool) else plain(cell)
                    for cell, numeric in zip(row, self.numeric)
                ]
            )
        return [[escape(cell) for cell in line] for line in lines]
