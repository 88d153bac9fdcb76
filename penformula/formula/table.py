"""The one place where users' data enters: frames in, clean columns out."""

from __future__ import annotations

import re
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from ..design import Factor
from ..errors import DataError, FormulaError, listing, nearest
from ..solver.arrays import Array

_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NUMBER_LIKE = re.compile(r"[<>≤≥~]?=?\s*[-+−$€£]?[\d.,]*\d[\d.,' ]*([eE][-+]?\d+)?\s*%?")


def quoted(name: str) -> str:
    """A column's name as one would write it in a formula."""
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"


def as_factor(values: Any, name: str) -> Factor:
    """Levels in their own type and order, without outer spaces; a blank is missing."""
    values = pd.Series(values)
    declared = isinstance(values.dtype, pd.CategoricalDtype)
    try:
        codes, found = (values.cat.codes, values.cat.categories) if declared else values.factorize()
    except (TypeError, NotImplementedError):
        raise DataError(f"{name!r} holds lists or other nested values; flatten it.") from None
    tidy = [normalize("NFC", v.strip()) if isinstance(v, str) else v for v in found.tolist()]
    levels = [level for level in dict.fromkeys(tidy) if level != ""]
    if not declared:
        levels.sort(key=lambda v: (0, v, "") if isinstance(v, Real | Decimal) else (1, 0, str(v)))
    factor = Factor(np.asarray(codes), tuple(tidy), declared and values.cat.ordered, declared)
    return recode(factor, tuple(levels))


def recode(factor: Factor, levels: tuple[Any, ...]) -> Factor:
    """The factor on other levels. Rows at a level that is not among them become missing."""
    place = {level: k for k, level in enumerate(levels)}
    codes = np.array([*(place.get(level, -1) for level in factor.levels), -1], np.int32)
    return replace(factor, codes=codes[factor.codes], levels=levels)


def observed(factor: Factor) -> Factor:
    """The factor without the levels that no row has."""
    counts = np.bincount(factor.codes + 1, minlength=len(factor.levels) + 1)[1:]
    return recode(factor, tuple(level for level, n in zip(factor.levels, counts) if n))


def as_numbers(factor: Factor) -> Array | None:
    """The values, if all are numbers or spell one. "007" is a label, not a number."""
    if factor.declared or not all(
        _NUMBER.fullmatch(level) if isinstance(level, str) else isinstance(level, Real | Decimal)
        for level in factor.levels
    ):
        return None
    return np.array([*map(float, factor.levels), np.nan])[factor.codes]


def check_case(factor: Factor, name: str) -> None:
    seen: dict[str, str] = {}
    for level in () if factor.declared else factor.levels:
        if isinstance(level, str):
            twin = seen.setdefault(normalize("NFKC", level).casefold(), level)
            if twin != level:
                raise DataError(
                    f"{name!r} has the levels {twin!r} and {level!r}, which differ only in case or "
                    "width. Recode them, or make the column a Categorical if they do differ."
                )


def check_not_numbers(factor: Factor, name: str) -> None:
    """Refuse text that is probably a numeric column with some bad entries."""
    counts = np.bincount(factor.codes + 1, minlength=len(factor.levels) + 1)[1:]
    texts = [str(level) for level in factor.levels]
    alike = np.array([bool(_NUMBER_LIKE.fullmatch(text)) for text in texts], bool)
    if not factor.declared and 2 * counts[alike].sum() > counts.sum():
        odd = [text for text in texts if not _NUMBER.fullmatch(text)]
        raise DataError(
            f"{name!r} is mostly numbers, but holds the text {listing(odd)}. Convert it "
            f"(pandas.to_numeric), or write C({quoted(name)}) if it is a factor."
        )


def check_bare_text(factor: Factor, name: str) -> None:
    """Refuse text that nothing marks as a factor, and that does not look like one."""
    if factor.declared:
        return
    if not all(isinstance(level, str | Real | Decimal) for level in factor.levels):
        raise DataError(
            f"{name!r} holds values that are neither numbers nor text, such as dates: "
            f"{listing(factor.levels, 2)}. Convert it to numbers, or write C({quoted(name)})."
        )
    check_not_numbers(factor, name)
    if len(factor.levels) > max((factor.codes >= 0).sum() / 2, 4):
        raise DataError(
            f"{name!r} is text with {len(factor.levels):,} distinct values "
            f"({listing(factor.levels, 3)}), like an ID or a date. Leave it out "
            f"(- {quoted(name)}), or write C({quoted(name)}) if it is a factor."
        )


class Table:
    """A frame's columns by name, on the rows in use. The frame itself is never changed."""

    def __init__(self, data: Any) -> None:
        if hasattr(data, "to_pandas") and not isinstance(data, pd.DataFrame | pd.Series):
            data = data.to_pandas()
        if isinstance(data, pd.Series):  # one row of a frame
            data = data.to_frame().T
        if isinstance(data, Mapping):
            try:
                data = pd.DataFrame(data, index=None if any(map(np.ndim, data.values())) else [0])
            except ValueError as error:
                raise DataError(f"The data cannot be made a frame: {error}.") from None
        if not isinstance(data, pd.DataFrame):
            raise DataError(f"The data must be a data frame or a dict, not {type(data).__name__}.")
        self.frame = data.copy(deep=False)
        self.frame.attrs = {}  # pandas would copy them deeply with every column taken
        names = list(map(str, data.columns.tolist()))
        self.places = dict(zip(names, range(len(names))))
        self._repeated = {name for i, name in enumerate(names) if self.places[name] != i}
        self._kinds = [dtype.kind for dtype in data.dtypes.tolist()]
        self._factors: dict[str, Factor] = {}
        self.rows: Array | slice = slice(None)

    def __len__(self) -> int:
        return len(self.frame) if isinstance(self.rows, slice) else len(self.rows)

    def select(self, keep: Array) -> Table:
        """The table on the frame's rows that are marked True."""
        table = copy(self)
        table.rows = slice(None) if keep.all() else np.flatnonzero(keep)
        return table

    def at(self, faults: Array) -> str:
        """Name the first rows at fault."""
        labels = self.frame.index[self.rows][faults]
        return f"row{'s' * (len(labels) > 1)} {listing(labels)}"

    def place(self, name: str) -> int:
        if name not in self.places:
            raise FormulaError(f"The data has no column {name!r}. {nearest(name, self.places)}")
        if name in self._repeated:
            raise DataError(
                f"The data has more than one column named {name!r}; rename or drop one."
            )
        return self.places[name]

    def is_numeric(self, name: str) -> bool:
        return self._kinds[self.place(name)] in "fiub"

    def numbers(self, names: list[str]) -> tuple[pd.DataFrame, Array]:
        """Numeric columns as one column-major array of all rows, with the frame that it may view.

        While that frame lives, pandas copies before any write to the user's own.
        """
        places = [self.places[name] for name in names]
        run = bool(places) and places == list(range(places[0], places[-1] + 1))
        part = self.frame.iloc[:, slice(places[0], places[-1] + 1) if run else places]
        if int(pd.__version__.split(".")[0]) < 3:  # no copy-on-write
            part = part.copy()
        plain = all(isinstance(dtype, np.dtype) for dtype in set(part.dtypes))
        values = part.to_numpy(float) if plain else part.to_numpy(float, na_value=np.nan)
        return part, np.asfortranarray(values)

    def factor(self, name: str) -> Factor:
        if name not in self._factors:
            self._factors[name] = as_factor(self.frame.iloc[:, self.place(name)], name)
        return replace(self._factors[name], codes=self._factors[name].codes[self.rows])

    def column(self, name: str) -> Array | Factor:
        """Numbers where the column holds numbers, else a factor."""
        if self.is_numeric(name):
            return self.frame.iloc[:, self.place(name)].to_numpy(float, na_value=np.nan)[self.rows]
        if self._kinds[self.place(name)] in "Mmc":
            raise DataError(
                f"{name!r} holds {self.frame.dtypes.iloc[self.place(name)]} values. Convert it to "
                f"a number (days, say), or leave it out (- {quoted(name)})."
            )
        factor = self.factor(name)
        numbers = as_numbers(observed(factor))
        return factor if numbers is None else numbers

    def is_boolean(self, name: str) -> bool:
        if self.is_numeric(name):
            return self._kinds[self.place(name)] == "b"
        return all(isinstance(level, bool) for level in self.factor(name).levels)

    def missing(self, name: str) -> Array:
        if self.is_numeric(name):
            return np.isnan(np.asarray(self.column(name)))
        return self.factor(name).codes < 0


def per_row(values: Any, index: pd.Index, option: str) -> pd.Series:
    """One value for each row of the user's frame; a Series is matched by its index."""
    if np.ndim(values) != 1 or len(values) != len(index):
        raise DataError(f"{option} must have one value for each of the data's {len(index):,} rows.")
    if not isinstance(values, pd.Series) or values.index.equals(index):
        return pd.Series(values).reset_index(drop=True)
    if not (values.index.is_unique and index.is_unique and index.isin(values.index).all()):
        raise DataError(
            f"The index of {option} is not the data's. To go by position, pass an array."
        )
    return values.reindex(index).reset_index(drop=True)
