"""Finding missing values, and refusing data in which they would drop too many rows."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..arrays import Mask
from ..data.table import Table
from ..errors import DataError, PenformulaError, listing
from ..formula.syntax import Variable
from ..formula.variables import Reader


class Gap(NamedTuple):
    """The missing values of one column."""

    column: str | None  # the column's name, or None for weights that were passed as an array
    rows: Mask  # True where the value is missing


def find_gaps(table: Table, names: Iterable[str]) -> list[Gap]:
    """Return a Gap for each of these columns that has missing values."""
    gaps = []
    for name in dict.fromkeys(map(table.name, names)):
        with suppress(DataError):  # nested values are reported when the column is read
            gaps.append(Gap(name, table.missing(name)))
    return [gap for gap in gaps if gap.rows.any()]


def gaps_left_by(variables: Iterable[Variable], table: Table, reader: Reader) -> list[Gap]:
    """Return a Gap for each expression that handles missing values itself, but leaves some."""
    with suppress(PenformulaError):  # a faulty column or expression is reported when it is read
        left = reader.left_missing(variables, table)
        return [Gap(name, rows) for name, rows in left.items() if rows.any()]
    return []


def count_by_column(gaps: list[Gap], most: int = 8) -> str:
    """Return text such as "'bmi' (12), 'age' (3)", for the columns with most missing values."""
    counts = sorted((-int(gap.rows.sum()), _label(gap)) for gap in gaps)
    text = ", ".join(f"{label} ({-count:,})" for count, label in counts[:most])
    return f"{text} and {len(counts) - most:,} more" if len(counts) > most else text


def _label(gap: Gap) -> str:
    return "the weights" if gap.column is None else repr(gap.column)


def incomplete_rows(gaps: list[Gap], rows: int) -> Mask:
    """Mark the rows that have a missing value in any column. `rows` is the number of rows."""
    incomplete = np.zeros(rows, bool)
    for gap in gaps:
        incomplete |= gap.rows
    return incomplete


def _lost_class(classes: dict[str, Mask], incomplete: Mask) -> str | None:
    """Return the name of an outcome class whose rows are all incomplete, or None."""
    for name, rows in classes.items():
        if rows.any() and incomplete[rows].all():
            return name
    return None


def _is_too_much(classes: dict[str, Mask], incomplete: Mask) -> bool:
    """Return whether over half of the rows, or all rows of an outcome class, are incomplete."""
    return bool(2 * incomplete.sum() > len(incomplete) or _lost_class(classes, incomplete))


def _columns_to_blame(gaps: list[Gap], classes: dict[str, Mask], rows: int) -> list[Gap]:
    """Return the gaps of the columns to leave out so that enough complete rows remain.

    The choice is greedy. Columns are taken from the fewest missing values to the most, and each is
    kept unless too many rows would then be dropped.
    """
    incomplete = np.zeros(rows, bool)
    blamed = []
    for gap in sorted(gaps, key=lambda gap: gap.rows.sum()):
        if _is_too_much(classes, incomplete | gap.rows):
            blamed.append(gap)
        else:
            incomplete |= gap.rows
    return blamed


def too_many_gaps(
    gaps: list[Gap], classes: dict[str, Mask], rows: int, imputable: set[str]
) -> list[str]:
    """Return a list of one fault if most rows, or a whole outcome class, would be dropped.

    The list is otherwise empty. `classes` is from `LeftSide.classes`, and `rows` is the row count.
    `imputable` holds the columns that missing="impute" would fill in.
    """
    incomplete = incomplete_rows(gaps, rows)
    if not _is_too_much(classes, incomplete):
        return []
    blamed = _columns_to_blame(gaps, classes, rows)
    names = {gap.column for gap in blamed}
    kept = rows - incomplete_rows([gap for gap in gaps if gap.column not in names], rows).sum()
    loss = f"{incomplete.sum():,} of {rows:,} rows"
    remedy = "Fill them in"
    lost = _lost_class(classes, incomplete)
    if names <= imputable and not any(_lost_class(classes, gap.rows) for gap in blamed):
        remedy = 'Pass missing="impute"'
    if lost and not incomplete.all():
        loss = f"every {lost}"
        if "censored" in lost and not names <= imputable:
            remedy += " (a censored row's time is its last follow-up)"
    return [
        f"Missing values would drop {loss}. Most are in {count_by_column(blamed, 40)}. {remedy}, "
        f"drop those rows yourself, or leave those columns out, which keeps {kept:,} rows."
    ]


def check_sparse_fill(table: Table, names: list[str]) -> None:
    """Refuse sparse columns that are filled with NaN and store no 0, since NaN may mean 0.

    pandas 3.0's from_spmatrix makes such columns from an ordinary sparse matrix.
    """
    unclear = []
    for name in table.filled_with_nan(names):
        values = table.given(name).array
        if values.npoints < len(values) and values.sp_values.all():
            unclear.append(name)
    if unclear:
        raise DataError(
            f"The sparse columns {listing(unclear)} are filled with NaN, and hold no 0. If the "
            "gaps are zeros, call .fillna(0) on those columns. If they are missing values, make "
            "the columns dense."
        )
