"""Choose which of the user's rows a model uses, and read their weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Frozen, Mask
from ..checks.audit import audit
from ..checks.faults import Faults
from ..checks.missing_values import (
    Gap,
    count_by_column,
    find_gaps,
    gaps_left_by,
    incomplete_rows,
    too_many_gaps,
)
from ..checks.uses import Uses
from ..data.factors import Factor
from ..data.table import Table, per_row
from ..errors import DataError, listing
from ..formula.responses import LeftSide
from ..formula.variables import Reader

Missing = Literal["drop", "raise", "impute"]


class DataArguments(NamedTuple):
    """The user's data, and the options that say how to read its rows."""

    data: Any
    weights: Any  # a column's name, a value for each row, or None
    missing: Missing
    scope: Mapping[str, Any]  # the calling code's variables, which the formula may name
    # Whether to use sandwich standard errors. None lets cluster() and the weights decide.
    robust: bool | None = None
    equal_var: bool | None = None  # whether a linear model has one variance; None for the default
    imputations: int = 0  # the number of draws behind intervals and tests, if `missing` imputes


@dataclass(frozen=True, eq=False)
class Sample(Frozen):
    """A record of which of the user's rows a model uses, and why the others were dropped."""

    given: pd.Index  # the index of the user's whole frame
    kept: Mask  # for each row of that frame, whether the model uses the row
    incomplete: int  # the number of rows that were dropped for missing values
    gaps: str  # the columns that made rows incomplete, in words
    could_impute: bool  # whether missing="impute" would fill in any of those columns
    weighted_by: str | None  # the source of the weights, in words; None without weights

    @property
    def index(self) -> pd.Index:
        """The index labels of the rows that the model uses."""
        return self.given[self.kept]

    @property
    def weightless(self) -> int:
        """The number of complete rows that were dropped for a weight of 0, or for no trials."""
        return int((~self.kept).sum()) - self.incomplete


def weights_column(weights: Any, table: Table) -> str | None:
    """Return the column that `weights` names, or None if `weights` is not a name."""
    return table.name(weights) if weights is not None and np.ndim(weights) == 0 else None


def read_weights(weights: Any, table: Table) -> Floats:
    """Return each row's checked weight: NaN where it is missing, and 1 if `weights` is None."""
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


def usable_rows(
    table: Table, complete: Mask, weights: Floats, left: LeftSide, reader: Reader
) -> Mask:
    """Return for each row whether it is complete, has a positive weight, and has some trials."""
    kept = complete & (weights > 0)
    if kept.any():
        kept[kept] = left.has_trials(table.select(kept), reader)
    return kept


def _weights_label(weights: Any, table: Table) -> str | None:
    if weights is None:
        return None
    name = weights_column(weights, table)
    return "the weights given" if name is None else repr(name)


def choose_rows(
    table: Table, uses: Uses, left: LeftSide, arguments: DataArguments
) -> tuple[Sample, Floats]:
    """Return the sample of `usable_rows`, and the weights of those rows.

    If the data has faults, one error lists them all.
    """
    imputes = arguments.missing == "impute"
    gaps = find_gaps(table, (n for n in uses.required if not (imputes and n in uses.imputable)))
    gaps += gaps_left_by(uses.variables, table, Reader())
    if not imputes:
        gaps += [Gap(name, np.isnan(x)) for name, x in uses.plain_with(np.isnan)]
    could_impute = any(gap.column in uses.imputable for gap in gaps)
    try:
        weights = read_weights(arguments.weights, table)
    except DataError:
        faults = audit(table, uses)
        if faults.reasons:
            raise faults.error(arguments.data, arguments.scope) from None
        raise
    if np.ndim(arguments.weights) and np.isnan(weights).any():
        gaps.append(Gap(None, np.isnan(weights)))
    incomplete = incomplete_rows(gaps, len(table))
    kept = ~incomplete & (weights > 0)

    # A fault in a dropped row is no error by itself. If there is an error anyway, it covers all
    # rows, because a repair may bring the dropped rows back.
    faults = audit(table.select(kept), uses) if kept.any() else Faults(table)
    if gaps and not faults.reasons and arguments.missing == "raise":
        raise DataError(
            f"Values are missing in {count_by_column(gaps)}: see {table.at(incomplete)}. "
            + ('Pass missing="impute" or' if could_impute else "Fill them in, or pass")
            + ' missing="drop".'
        )
    missing_reasons = []
    if gaps:
        missing_reasons = too_many_gaps(gaps, left.classes(table), len(table), uses.imputable)
    if faults.reasons or missing_reasons:
        on_all_rows = faults if kept.all() else audit(table, uses)
        faults = on_all_rows if on_all_rows.reasons else faults
        faults.reasons += missing_reasons
        raise faults.error(arguments.data, arguments.scope)

    kept = usable_rows(table, ~incomplete, weights, left, Reader())
    if kept.sum() < 2:
        raise DataError("The data has fewer than two complete rows of positive weight.")
    sample = Sample(
        given=table.frame.index,
        kept=kept,
        incomplete=int(incomplete.sum()),
        gaps=count_by_column(gaps),
        could_impute=could_impute,
        weighted_by=_weights_label(arguments.weights, table),
    )
    return sample, weights[kept]
