"""The rendering of a summary's title, tables and notes as text, HTML, LaTeX or CSV."""

from __future__ import annotations

import csv
import io
import textwrap
from typing import Any

from .cells import Grid, display_width, for_html, for_latex, for_spreadsheet, plain

Sections = list[tuple[str, Grid]]  # each table with its caption

WIDTH = 78  # the least width of a text summary, in characters
_ROWS_PER_TABULAR = 40  # a tabular cannot break across pages


def _padded(cell: str, width: int, right: bool) -> str:
    space = " " * (width - display_width(cell))
    return space + cell if right else cell + space


def _text_lines(grid: Grid) -> list[str]:
    """Return a table as lines of text, with its columns aligned."""
    lines = grid.lines()
    right = grid.numeric
    if grid.header is None and len(lines) > 1:  # labelled values go two abreast
        half = (len(lines) + 1) // 2
        lines = [[*a, "", *b] for a, b in zip(lines[:half], [*lines[half:], ["", ""]])]
        right = [False, True, False, False, True]
    widths = [max(map(display_width, column)) for column in zip(*lines)]
    return ["  ".join(map(_padded, line, widths, right)).rstrip() for line in lines]


def as_text(title: str, sections: Sections, notes: list[str]) -> str:
    tables = [_text_lines(grid) for _, grid in sections]
    width = max([WIDTH, *(display_width(line) for lines in tables for line in lines)])
    out = [plain(title).center(width).rstrip()]
    for (caption, grid), lines in zip(sections, tables):
        out.append("=" * width)
        if caption:
            out.append(plain(caption))
        if grid.header is not None:
            lines.insert(1, "-" * width)
        out += lines
    out.append("=" * width)
    for note in notes:
        out.append(textwrap.fill(plain(note), width, initial_indent="- ", subsequent_indent="  "))
    return "\n".join(out)


def _html_cell(cell: str, right: bool, heading: bool) -> str:
    style = f"padding: 0.1em 0.6em; text-align: {'right' if right else 'left'}"
    if heading:
        return f'<th style="{style}; border-bottom: 1px solid">{cell}</th>'
    return f'<td style="{style}">{cell}</td>'


def as_html(title: str, sections: Sections, notes: list[str]) -> str:
    out = [f'<div class="penformula tex2jax_ignore mathjax_ignore"><h4>{for_html(title)}</h4>']
    for caption, grid in sections:
        out.append('<table style="margin: 0 0 1em; border-collapse: collapse">')
        style = "caption-side: top; text-align: left; white-space: nowrap"
        out.append(f'<caption style="{style}">{for_html(caption)}</caption>')
        for i, line in enumerate(grid.lines(for_html)):
            heading = i == 0 and bool(grid.header)
            cells = (_html_cell(cell, right, heading) for cell, right in zip(line, grid.numeric))
            out.append(f"<tr>{''.join(cells)}</tr>")
        out.append("</table>")
    out += [f"<p><small>{for_html(note)}</small></p>" for note in notes]
    out.append("</div>")
    return "\n".join(out)


def as_latex(title: str, sections: Sections, notes: list[str]) -> str:
    out = [r"\begin{center}", rf"\textbf{{{for_latex(title)}}}"]
    for caption, grid in sections:
        body = [" & ".join(line) + r" \\" for line in grid.lines(for_latex)]
        head = [body.pop(0), r"\hline"] if grid.header else []
        columns = "".join("r" if right else "l" for right in grid.numeric)
        out.append(rf"\par\medskip {for_latex(caption)}")
        for at in range(0, len(body), _ROWS_PER_TABULAR):
            out += [rf"\par\nopagebreak\begin{{tabular}}{{{columns}}}", r"\hline", *head]
            out += [*body[at : at + _ROWS_PER_TABULAR], r"\hline", r"\end{tabular}"]
    out.append(r"\end{center}")
    out += [rf"\par\noindent{{\small {for_latex(note)}}}" for note in notes]
    return "\n".join(out)


def as_csv(title: str, sections: Sections, notes: list[str]) -> str:
    """Return the summary as comma-separated values, with the numbers unrounded."""
    rows: list[list[Any]] = [[title]]
    for caption, grid in sections:
        rows.append([])
        if caption:
            rows.append([caption])
        if grid.header:
            rows.append(grid.header)
        rows += grid.rows
    rows.append([])
    rows += [[note] for note in notes]
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerows([for_spreadsheet(cell) for cell in row] for row in rows)
    return out.getvalue()
