"""Missing values: the rows that they take, and when that is too much to pass over."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..arrays import Mask
from .cures import Faults


class Gap(NamedTuple):
    column: str | None  # None for weights that were given apart from the data
    rows: Mask


def count_by_column(gaps: list[Gap]) -> str:
    """The columns with the most missing values, and how many each has."""
    counts = sorted((-int(gap.rows.sum()), _label(gap)) for gap in gaps)
    text = ", ".join(f"{label} ({-count:,})" for count, label in counts[:8])
    return f"{text} and {len(counts) - 8:,} more" if len(counts) > 8 else text


def _label(gap: Gap) -> str:
    return "the weights" if gap.column is None else repr(gap.column)


def incomplete_rows(gaps: list[Gap], rows: int) -> Mask:
    incomplete = np.zeros(rows, bool)
    for gap in gaps:
        incomplete |= gap.rows
    return incomplete


def _lost_class(classes: dict[str, Mask], incomplete: Mask) -> str | None:
    for name, rows in classes.items():
        if rows.any() and incomplete[rows].all():
            return name
    return None


def _is_too_much(classes: dict[str, Mask], incomplete: Mask) -> bool:
    return bool(2 * incomplete.sum() > len(incomplete) or _lost_class(classes, incomplete))


def check_gaps(gaps: list[Gap], classes: dict[str, Mask], dotted: set[str], faults: Faults) -> None:
    """Add a fault if most rows, or a whole class of the outcome, would be dropped.

    `classes` marks the rows of each class. The cure leaves out the columns of `.` that are most
    to blame. The other columns were asked for, so it drops their incomplete rows instead.
    """
    rows = len(faults.table)
    incomplete = incomplete_rows(gaps, rows)
    if not _is_too_much(classes, incomplete):
        return
    named = [gap for gap in gaps if gap.column not in dotted]
    certain = incomplete_rows(named, rows)
    lost = _lost_class(classes, certain)
    if lost:
        culprits = [Gap(gap.column, gap.rows & classes[lost]) for gap in named]
        faults.reasons.append(
            f"Missing values would drop every {lost}. They are in "
            f"{count_by_column([gap for gap in culprits if gap.rows.any()])}. Fill them in (a "
            "censored row's time is its last follow-up), or leave those columns out."
        )
        certain = np.zeros(rows, bool)
    elif 2 * certain.sum() > rows:
        faults.reasons.append(
            f"Missing values would drop {certain.sum():,} of {rows:,} rows. They are in "
            f"{count_by_column(named)}. Leave those columns out, impute them, or drop the rows."
        )
        if (~certain).sum() > 1:
            _drop_rows(named, faults)
    else:
        _drop_columns(gaps, classes, dotted, faults, np.ones(rows, bool))
        return
    optional = [gap for gap in gaps if gap.column in dotted]
    _drop_columns(optional, classes, dotted, faults, ~certain)


def _drop_rows(gaps: list[Gap], faults: Faults) -> None:
    for gap in gaps:
        if gap.column is None:
            continue
        faults.required.append(gap.column)
        blank = gap.rows & faults.table.given(gap.column).notna().to_numpy()
        if blank.any() and gap.column not in faults.gaps:
            code = r"{column}.astype(object).replace(r'^\s*$', None, regex=True)"
            faults.rewrite(gap.column, code, "a blank is missing")


def _drop_columns(
    gaps: list[Gap], classes: dict[str, Mask], dotted: set[str], faults: Faults, among: Mask
) -> None:
    """Keep the columns with the fewest gaps, for as long as the rows `among` can bear them."""
    classes = {name: rows[among] for name, rows in classes.items()}
    gaps = [Gap(gap.column, gap.rows[among]) for gap in gaps]
    whole = incomplete_rows(gaps, int(among.sum()))
    incomplete = incomplete_rows([gap for gap in gaps if gap.column not in dotted], len(whole))
    dropped = []
    for gap in sorted(gaps, key=lambda gap: gap.rows.sum()):
        if gap.column in dotted and _is_too_much(classes, incomplete | gap.rows):
            dropped.append(gap)
        else:
            incomplete |= gap.rows
    if not dropped:
        return
    lost = _lost_class(classes, whole)
    loss = (
        f"every {lost}" if lost and not whole.all() else f"{whole.sum():,} of {len(whole):,} rows"
    )
    faults.reasons.append(
        f"Missing values would drop {loss}. Most are in {count_by_column(dropped)}. "
        f"Impute them, or leave those columns out, which keeps {(~incomplete).sum():,} rows."
    )
    faults.dropped += [str(gap.column) for gap in dropped]
