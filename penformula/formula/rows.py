"""The one row mask: which of the user's rows a model uses, and with what weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..design import Factor
from ..errors import DataError, listing
from ..solver.arrays import Array
from .table import Table, per_row
from .variables import check_finite


@dataclass(frozen=True, eq=False)
class Sample:
    given: pd.Index  # of the user's frame
    kept: Array
    incomplete: int

    @property
    def index(self) -> pd.Index:
        return self.given[self.kept]

    @property
    def weightless(self) -> int:
        return int((~self.kept).sum()) - self.incomplete


def read_weights(weights: Any, table: Table) -> Array:
    if weights is None:
        return np.ones(len(table))
    name = str(weights) if np.ndim(weights) == 0 else "weights"
    source = (
        table if np.ndim(weights) == 0 else Table({name: per_row(weights, table.frame.index, name)})
    )
    values = source.column(name)
    if isinstance(values, Factor):
        raise DataError(f"The weights {name!r} must be numbers, not {listing(values.levels)}.")
    if (faults := (values < 0) | np.isinf(values)).any():
        raise DataError(f"The weights {name!r} are negative or infinite in {table.at(faults)}.")
    return values


def choose_rows(
    table: Table, plain: list[str], x: Array, others: set[str], weights: Array, missing: str
) -> Sample:
    """Keep the complete rows of positive weight. `x` holds the numeric columns `plain`."""
    gaps = {name: table.missing(name) for name in sorted(others)} | {"weights": np.isnan(weights)}
    with np.errstate(all="ignore"):
        suspects = np.flatnonzero(~np.isfinite(np.ones(len(x)) @ x))
    gaps |= {plain[j]: np.isnan(x[:, j]) for j in suspects}
    gaps["weights"] |= np.isnan(weights)
    incomplete = np.logical_or.reduce(list(gaps.values()))
    counts = sorted(((-int(gap.sum()), name) for name, gap in gaps.items() if gap.any()))
    culprits = ", ".join(f"{name!r} ({-count:,})" for count, name in counts[:8])
    culprits += f" and {len(counts) - 8:,} more" * (len(counts) > 8)
    if missing == "raise" and counts:
        raise DataError(
            f"Values are missing in {culprits}: see {table.at(incomplete)}. "
            'Fill them in, or pass missing="drop".'
        )
    if 2 * incomplete.sum() > len(table):
        raise DataError(
            f"Missing values would drop {incomplete.sum():,} of {len(table):,} rows. They are in "
            f"{culprits}. Leave those columns out, impute them, or drop the rows yourself."
        )
    kept = ~incomplete & (weights > 0)
    if kept.sum() < 2:
        raise DataError("The data has fewer than two complete rows of positive weight.")
    for j in suspects:
        check_finite(x[kept, j], plain[j], table.select(kept))
    return Sample(table.frame.index, kept, int(incomplete.sum()))
