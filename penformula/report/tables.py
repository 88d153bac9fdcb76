"""Titled tables with notes, as text, HTML, LaTeX and CSV."""

from __future__ import annotations

import csv
import html
import io
import re
import textwrap
import unicodedata
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

WIDTH = 78
_LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # after a line break, these two would be read as its options
    "*": "{*}",
}


def plain(text: Any) -> str:
    """One line, without control characters."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", str(text))


def number(value: Any) -> str:
    """Four significant digits, and no exponent at ordinary sizes."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return plain(value)
    if value == 0 or not np.isfinite(value):
        return "" if np.isnan(value) else f"{value + 0.0:g}"
    if 1e-3 <= abs(value) < 1e7:
        return f"{value:.{max(3 - int(np.floor(np.log10(abs(value)))), 0)}f}"
    return f"{value:.3e}"


def _width(text: str) -> int:
    """In a terminal's cells: East Asian characters take two, and combining marks none."""
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(bool(unicodedata.combining(char)) for char in text)


def _latex(text: str) -> str:
    return "".join(_LATEX.get(char, char) for char in text).replace("--", "-{}-")


def _html(text: str) -> str:
    return html.escape(text).replace("$", "<span>$</span>")  # a notebook would see mathematics


def _inert(cell: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe leads."""
    if isinstance(cell, Real | np.bool_):
        return "" if cell != cell else cell
    return re.sub(r"^(?=\s*[-=+@])", "'", plain(cell))


class _Grid(NamedTuple):
    header: list[Any] | None
    rows: list[list[Any]]
    right: list[bool]  # by column: is it aligned to the right?

    @classmethod
    def of(cls, table: pd.DataFrame) -> _Grid:
        columns = [table.iloc[:, j].tolist() for j in range(table.shape[1])]
        header, right = list(table.columns), [dtype.kind in "fiu" for dtype in table.dtypes]
        if not isinstance(table.index, pd.RangeIndex) or table.index.name:
            columns = [table.index.tolist(), *columns]
            header, right = [table.index.name or "", *header], [False, *right]
        return cls(
            None if header == ["", "value"] else header, [list(row) for row in zip(*columns)], right
        )

    def text(self, show: Any = plain) -> list[list[str]]:
        """The header, if any, and the rows. Only numeric columns are rounded, not levels."""
        body = [
            [
                number(cell) if right or isinstance(cell, bool) else plain(cell)
                for cell, right in zip(row, self.right)
            ]
            for row in self.rows
        ]
        lines = [[plain(cell) for cell in self.header], *body] if self.header else body
        return [[show(cell) for cell in line] for line in lines]


@dataclass(frozen=True, repr=False)
class Summary:
    """Prints in a terminal and renders in a notebook. `tables` holds the unrounded DataFrames."""

    title: str
    sections: list[tuple[str, pd.DataFrame]]
    notes: list[str]

    @property
    def tables(self) -> list[pd.DataFrame]:
        return [table for _, table in self.sections]

    def _grids(self) -> list[tuple[str, _Grid]]:
        return [(plain(caption), _Grid.of(table)) for caption, table in self.sections]

    def as_text(self) -> str:
        blocks = []
        for caption, grid in self._grids():
            lines = grid.text()
            if grid.header is None and len(lines) > 1:  # labelled values go two abreast
                half = (len(lines) + 1) // 2
                lines = [[*a, "", *b] for a, b in zip(lines[:half], [*lines[half:], ["", ""]])]
                grid = grid._replace(right=[False, True, False, False, True])
            widths = [max(map(_width, column)) for column in zip(*lines)]
            padded = [
                "  ".join(
                    " " * (width - _width(cell)) * right
                    + cell
                    + " " * (width - _width(cell)) * (not right)
                    for cell, width, right in zip(line, widths, grid.right)
                ).rstrip()
                for line in lines
            ]
            blocks.append((caption, grid.header is not None, padded))
        width = max([WIDTH, *(_width(line) for *_, lines in blocks for line in lines)])
        out = [plain(self.title).center(width).rstrip()]
        for caption, headed, rows in blocks:
            out += [
                "=" * width,
                *[caption] * bool(caption),
                *rows[:headed],
                *["-" * width] * headed,
                *rows[headed:],
            ]
        out.append("=" * width)
        out += [
            textwrap.fill(plain(note), width, initial_indent="- ", subsequent_indent="  ")
            for note in self.notes
        ]
        return "\n".join(out)

    def as_html(self) -> str:
        out = [
            '<div class="penformula tex2jax_ignore '
            f'mathjax_ignore"><h4>{_html(plain(self.title))}</h4>'
        ]
        for caption, grid in self._grids():
            out.append('<table style="margin: 0 0 1em; border-collapse: collapse">')
            out.append(
                '<caption style="caption-side: top; text-align: left; white-space: '
                f'nowrap">{_html(caption)}</caption>'
            )
            for i, line in enumerate(grid.text(_html)):
                tag, rule = (
                    ("th", "; border-bottom: 1px solid") if i == 0 and grid.header else ("td", "")
                )
                cells = (
                    f'<{tag} style="padding: 0.1em 0.6em; text-align: '
                    f'{"right" if right else "left"}{rule}">{cell}</{tag}>'
                    for cell, right in zip(line, grid.right)
                )
                out.append(f"<tr>{''.join(cells)}</tr>")
            out.append("</table>")
        out += [f"<p><small>{_html(plain(note))}</small></p>" for note in self.notes]
        return "\n".join([*out, "</div>"])

    def as_latex(self) -> str:
        """Plain `tabular`s, which need no package."""
        out = [r"\begin{center}", rf"\textbf{{{_latex(plain(self.title))}}}"]
        for caption, grid in self._grids():
            lines = [" & ".join(line) + r" \\" for line in grid.text(_latex)]
            head, body = (lines[:1], lines[1:]) if grid.header else ([], lines)
            columns = "".join("r" if right else "l" for right in grid.right)
            out.append(rf"\par\medskip {_latex(caption)}")
            for at in range(0, len(body), 40):  # a tabular cannot break across pages
                out += [
                    rf"\par\nopagebreak\begin{{tabular}}{{{columns}}}",
                    r"\hline",
                    *head,
                    *[r"\hline"] * len(head),
                ]
                out += [*body[at : at + 40], r"\hline", r"\end{tabular}"]
        out.append(r"\end{center}")
        return "\n".join(
            out + [rf"\par\noindent{{\small {_latex(plain(note))}}}" for note in self.notes]
        )

    def as_csv(self) -> str:
        """Numbers are not rounded."""
        rows: list[list[Any]] = [[self.title]]
        for caption, grid in self._grids():
            rows += [
                [],
                *[[caption]] * bool(caption),
                *([grid.header] if grid.header else []),
                *grid.rows,
            ]
        out = io.StringIO()
        rows += [[], *([note] for note in self.notes)]
        csv.writer(out, lineterminator="\n").writerows(
            [_inert(cell) for cell in row] for row in rows
        )
        return out.getvalue()

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


class Summarized:
    """Shows as its summary."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def failure_notes(failures: list[str]) -> list[str]:
    return (
        [f"{len(failures)} resamples had no fit and are not counted. {failures[0]}"]
        if failures
        else []
    )
