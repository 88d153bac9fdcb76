"""The one row mask: which of the user's rows a model uses, and with what weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import DataError, listing
from .audit import Uses, audit
from .cures import Faults
from .design import Factor
from .gaps import Gap, check_gaps, count_by_column, incomplete_rows
from .response import LeftSide
from .table import Table, per_row


@dataclass(frozen=True, eq=False)
class Sample:
    given: pd.Index  # of the user's frame
    kept: Array
    incomplete: int
    gaps: str  # the columns that made rows incomplete, in words

    @property
    def index(self) -> pd.Index:
        return self.given[self.kept]

    @property
    def weightless(self) -> int:
        return int((~self.kept).sum()) - self.incomplete


def weights_column(weights: Any, table: Table) -> str | None:
    """The column that `weights` names, if it is a name."""
    return table.name(weights) if weights is not None and np.ndim(weights) == 0 else None


def read_weights(weights: Any, table: Table) -> Array:
    if weights is None:
        return np.ones(len(table))
    name = weights_column(weights, table)
    if name is not None:
        values = table.column(name)
    else:
        name = "weights"
        values = Table({name: per_row(weights, table.frame.index, name)}).column(name)
    if isinstance(values, Factor):
        raise DataError(f"The weights {name!r} must be numbers, not {listing(values.levels)}.")
    if (faults := (values < 0) | np.isinf(values)).any():
        raise DataError(f"The weights {name!r} are negative or infinite in {table.at(faults)}.")
    return values


def _find_gaps(table: Table, uses: Uses) -> dict[str, Array]:
    gaps = {}
    for name in uses.roles:
        try:
            gaps[name] = table.missing(name)
        except DataError:  # nested values, which the audit reports
            continue
    with np.errstate(all="ignore"):
        suspects = np.flatnonzero(~np.isfinite(np.ones(len(table)) @ uses.x))
    for j in suspects:
        gaps[uses.plain[j]] = np.isnan(uses.x[:, j])
    return {name: rows for name, rows in gaps.items() if rows.any()}


def _all_faults(table: Table, uses: Uses, left: LeftSide, found: dict[str, Array]) -> Faults:
    """The columns' own faults, and those of the gaps that mending them would leave."""
    faults = audit(table, uses)
    none = np.zeros(len(table), bool)
    gaps = [
        Gap(name, found.get(name, none) | faults.gaps.get(name, none))
        for name in found | faults.gaps
        if name not in faults.dropped
    ]
    gaps = [gap for gap in gaps if gap.rows.any()]
    check_gaps(gaps, left.classes(table), uses.dotted, faults)
    return faults


def choose_rows(
    table: Table,
    uses: Uses,
    left: LeftSide,
    weights: Any,
    missing: str,
    data: Any,
    scope: Mapping[str, Any],
) -> tuple[Sample, Array]:
    """The complete rows of positive weight, and their weights.

    If the data has faults, one error lists them all. `data` and `scope` serve to word its cure.
    """
    found = _find_gaps(table, uses)
    try:
        row_weights = read_weights(weights, table)
    except DataError:
        if (faults := _all_faults(table, uses, left, found)).reasons:
            raise faults.error(data, scope) from None
        raise
    gaps = [Gap(name, rows) for name, rows in found.items()]
    if np.ndim(weights) and np.isnan(row_weights).any():
        gaps.append(Gap(None, np.isnan(row_weights)))
    incomplete = incomplete_rows(gaps, len(table))
    kept = ~incomplete & (row_weights > 0)

    # What stands in a row that is dropped anyway does not matter, unless a cure brings it back.
    faults = audit(table.select(kept), uses) if kept.any() else Faults(table)
    if missing == "raise" and gaps and not faults.reasons:
        raise DataError(
            f"Values are missing in {count_by_column(gaps)}: see {table.at(incomplete)}. "
            'Fill them in, or pass missing="drop".'
        )
    if gaps and not faults.reasons:
        check_gaps(gaps, left.classes(table), uses.dotted, faults := Faults(table))
    if faults.reasons:
        whole = _all_faults(table, uses, left, found)
        raise (whole if whole.reasons else faults).error(data, scope)

    if kept.any():
        kept[kept] = left.has_trials(table.select(kept))
    if kept.sum() < 2:
        raise DataError("The data has fewer than two complete rows of positive weight.")
    sample = Sample(table.frame.index, kept, int(incomplete.sum()), count_by_column(gaps))
    return sample, row_weights[kept]
