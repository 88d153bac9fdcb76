"""A response that puts each row in one of several classes, which may be ordered."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ...arrays import Mask, all_whole
from ...data.factors import (
    Factor,
    as_factor,
    as_numbers,
    check_order,
    is_binary,
    level_counts,
    recode,
    respell,
)
from ...data.table import Table
from ...errors import DataError, FormulaError, LimitError, listing
from ...families.many_classes import ManyClasses
from ...families.outcome import Outcome
from ...limits import MAX_CLASSES, check_cells
from ..variables import Reader
from .base import LeftSide, factor_with_holes, refuse_rows

_FEWEST_TO_LOSE = 5  # missing values may drop all of a smaller class without an error


def _from_lowest(factor: Factor, name: str) -> Factor:
    """Return the factor with its levels from the lowest up, or refuse if no order is evident."""
    if factor.ordered:
        return factor
    # The categories of an unordered Categorical may be in the order in which they first appear.
    plain = as_factor(list(factor.levels), name)
    if (numbers := as_numbers(plain)) is not None:
        return recode(factor, tuple(factor.levels[k] for k in np.argsort(numbers)))
    if not is_binary(plain.levels):
        advice = ' If the classes have no order, use family="multinomial".'
        check_order(plain, name, fewest=2, advice=advice)
    return recode(factor, plain.levels)


def _plain(level: Any) -> Any:
    """Return a whole float as an int, since a missing value turns a column of classes to floats."""
    return int(level) if isinstance(level, float) and level.is_integer() else level


class ClassResponse(LeftSide):
    """One column of classes: a Categorical, text or whole numbers."""

    role = "term"  # numbers or levels, either of which is checked as a predictor's would be

    def classes(self, table: Table) -> dict[str, Mask]:
        (variable,) = self.variables
        factor = factor_with_holes(variable, table)
        if factor is None:
            return {}
        codes = factor.codes
        large = np.flatnonzero(level_counts(factor) >= _FEWEST_TO_LOSE)[:MAX_CLASSES]
        return {f"row in which {variable} is {factor.levels[k]!r}": codes == k for k in large}

    def _new_classes(self, factor: Factor, family: ManyClasses) -> Factor:
        """Return the training rows' classes, checked, and in order if the family needs that."""
        numbers = as_numbers(factor)
        if numbers is not None and not all_whole(numbers):
            raise DataError(
                f"The response {self.name!r} has values that are not whole numbers, such as "
                f"{numbers[numbers % 1 != 0][0]:g}. If each value is a class, make the column an "
                "ordered Categorical."
            )
        if len(factor.levels) > MAX_CLASSES:
            raise LimitError(
                f"The response {self.name!r} has {len(factor.levels):,} classes; the limit is "
                f"{MAX_CLASSES}. Merge classes, or model it as a number."
            )
        check_cells(len(factor.codes), len(factor.levels))
        factor = _from_lowest(factor, self.name) if family.is_ordered else factor
        return replace(factor, levels=tuple(map(_plain, factor.levels)))

    def _read(
        self, blank: Outcome, table: Table, reader: Reader, strata: Factor | None
    ) -> tuple[Outcome, None]:
        family = self.family
        assert isinstance(family, ManyClasses)
        if blank.offset.any() and not family.is_ordered:
            raise FormulaError(
                "A multinomial model takes no offset(), since adding the same to every class "
                "changes no probability."
            )
        factor = reader.factor(self.variables[0], table)
        if len(factor.levels) < 2:
            raise DataError(f"The response {self.name!r} has only one class, {factor.levels[0]!r}.")
        if family.classes:  # these rows are another cohort's
            factor = recode(respell(factor, family.classes), family.classes)
            what = f"{self.name!r} is none of the model's classes, {listing(family.classes, 10)}"
            refuse_rows(factor.codes < 0, what, table)
        else:
            factor = self._new_classes(factor, family)
            family = type(family)(factor.levels)
        return replace(blank, y=factor.codes.astype(float), family=family), None
