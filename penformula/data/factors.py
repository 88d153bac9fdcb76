"""Factors: making one from a column, recoding its levels, and judging their order."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from ..arrays import Floats, Indices
from ..errors import DataError, listing
from .bands import band_order

# The text of a plain number. A leading zero, as in "007", marks a label and does not match.
NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")

_MOST_BANDS = 200  # a factor with more levels is not examined for numeric bands
_FIRST_LOOK = 2_000  # this many rows are usually enough to show that two factors are crossed
_WORDS = {"yes": 1, "true": 1, "1": 1, "1.0": 1, "no": 0, "false": 0, "0": 0, "0.0": 0}
_ROMAN = {text: k for k, text in enumerate(["I", "II", "III", "IV", "V", "VI", "VII", "VIII"], 1)}
_UNITS = re.compile(r"(?<![a-z])(min|h|hour|d|day|w|wk|week|m|mo|month|y|yr|year|[mkuµ]?[gl])s?\b")


@dataclass(frozen=True, eq=False)
class Factor:
    """A categorical variable, stored as its levels and an integer code for each row."""

    codes: Indices  # for each row, the index of its level, or -1 if the value is missing
    levels: tuple[Any, ...]
    ordered: bool = False  # the factor is ordinal, as an ordered Categorical is
    declared: bool = False  # the levels come from a Categorical or from levels=
    arranged: bool = False  # the levels are in the user's order, or are bands from low to high
    contrasts: Any = None  # the contrasts given to C(); None means sum-to-zero


def tidy(value: Any) -> Any:
    """Return text stripped of outer spaces and in Unicode form NFC, and other values unchanged."""
    return normalize("NFC", value.strip()) if isinstance(value, str) else value


def _sort_key(level: Any) -> tuple[int, Any, str]:
    """Return a key that sorts numbers first, by value, and then other levels as text."""
    return (0, level, "") if isinstance(level, Real | Decimal) else (1, 0, str(level))


def as_factor(values: Any, name: str) -> Factor:
    """Return a column as a factor. Text is tidied, and blank text is a missing value.

    Levels keep their type. They are sorted, with numeric bands from low to high, unless a
    Categorical gives them an order. `name` is for error messages.
    """
    values = pd.Series(values)
    declared = isinstance(values.dtype, pd.CategoricalDtype)
    try:
        codes, found = (values.cat.codes, values.cat.categories) if declared else values.factorize()
    except (TypeError, NotImplementedError):
        raise DataError(f"{name!r} holds lists or other nested values; flatten it.") from None
    tidied = [tidy(value) for value in found.tolist()]
    given = [level for level in dict.fromkeys(tidied) if level != ""]
    levels = given if declared else sorted(given, key=_sort_key)
    ordered = declared and bool(values.cat.ordered)
    arranged = ordered or (declared and given != sorted(given, key=_sort_key))
    may_be_bands = not arranged and len(levels) <= _MOST_BANDS
    if may_be_bands and (bands := band_order(levels)):
        numbered, others = bands
        levels = numbered + others
        arranged = not others
    factor = Factor(np.asarray(codes), tuple(tidied), ordered, declared, arranged)
    return recode(factor, tuple(levels))


def recode(factor: Factor, levels: tuple[Any, ...]) -> Factor:
    """Return the factor with exactly these levels. A row at any other level becomes missing."""
    place = {level: k for k, level in enumerate(levels)}
    codes = np.array([*(place.get(level, -1) for level in factor.levels), -1], np.int32)
    return replace(factor, codes=codes[factor.codes], levels=levels)


def level_counts(factor: Factor) -> Indices:
    """Return the number of rows at each level, ignoring missing values."""
    return np.bincount(factor.codes + 1, minlength=len(factor.levels) + 1)[1:]


def determines(inner: Indices, outer: Indices) -> bool:
    """Return whether `inner` is nested in `outer`: each inner code occurs with one outer code."""
    if len(inner) > _FIRST_LOOK and not determines(inner[:_FIRST_LOOK], outer[:_FIRST_LOOK]):
        return False
    outer_of = np.zeros(inner.max() + 1, outer.dtype)
    outer_of[inner] = outer
    return bool(np.array_equal(outer_of[inner], outer))


def observed(factor: Factor) -> Factor:
    """Return the factor without the levels that no row has."""
    present = [level for level, n in zip(factor.levels, level_counts(factor)) if n]
    return recode(factor, tuple(present))


def spells_number(level: Any) -> bool:
    """Return whether a level is a number or the text of one. "007" is a label, not a number."""
    if isinstance(level, str):
        return bool(NUMBER.fullmatch(level))
    return isinstance(level, Real | Decimal)


def as_numbers(factor: Factor) -> Floats | None:
    """Return each row's level as a float, or NaN if the level is missing.

    Return None if the factor is declared, or if any level does not spell a number.
    """
    if factor.declared or not all(map(spells_number, factor.levels)):
        return None
    return np.array([*map(float, factor.levels), np.nan])[factor.codes]


def event_meaning(level: Any) -> int | None:
    """Return 1 for a level that means yes, true or 1; 0 for no, false or 0; and otherwise None."""
    return _WORDS.get(str(level).casefold())


def is_binary(levels: Iterable[Any]) -> bool:
    """Return whether every level is a form of 0/1, yes/no or true/false."""
    return all(event_meaning(level) is not None for level in levels)


def respell(factor: Factor, known: tuple[Any, ...]) -> Factor:
    """Return the factor with each numeric level spelt like the `known` level of equal value.

    A column of "1", "2" and "3a" is read from a file as text, but as numbers if no row has "3a".
    """
    exact = set(known)
    by_value = {float(level): level for level in known if spells_number(level)}
    levels = []
    for level in factor.levels:
        if level not in exact and spells_number(level):
            level = by_value.get(float(level), level)
        levels.append(level)
    return recode(replace(factor, levels=tuple(levels)), tuple(dict.fromkeys(levels)))


def _numbers_in(text: str) -> list[float]:
    """Return the numbers in the text or, if it has no digits, its Roman numerals up to VIII."""
    numbers = re.findall(r"(?:^-)?\d+(?:\.\d+)?", text)
    numerals = [_ROMAN[word] for word in re.findall(r"\w+", text) if word in _ROMAN]
    return [float(number) for number in numbers or numerals]


def level_number(level: Any) -> float | None:
    """Return the level's numeric value, or the one number in its text, as 4 for "stage IV".

    Return None if the text has no number, several numbers, or a unit such as "mg" or "weeks".
    """
    if spells_number(level):
        return float(level)
    numbers = (
        _numbers_in(level) if isinstance(level, str) and not _UNITS.search(level.lower()) else []
    )
    return numbers[0] if len(numbers) == 1 else None


def _order_is_evident(texts: list[str]) -> bool:
    """Return whether the texts are consecutive letters, or hold rising numbers in one unit."""
    if all(len(text) == 1 and text.isalpha() for text in texts):
        return all(ord(b) == ord(a) + 1 for a, b in pairwise(texts))
    units = {unit for text in texts for unit in _UNITS.findall(text.lower())}
    numbers = [_numbers_in(text) for text in texts]
    # As text, "<" sorts after the digits, so the lowest level may have been put last.
    below = any(text.startswith(("<", "≤")) for text in texts[1:])
    return (
        all(numbers) and len(units) < 2 and not below and all(a < b for a, b in pairwise(numbers))
    )


def as_sorted_text(factor: Factor) -> Factor:
    """Return the factor with its levels in the order in which Python compares text."""
    return replace(recode(factor, tuple(sorted(factor.levels, key=_sort_key))), arranged=False)


def check_order(factor: Factor, name: str, fewest: int = 3, advice: str = "") -> None:
    """Refuse a factor whose levels are needed in order, if they are merely sorted as text.

    Alphabetical order gives high, low, medium. An evident order passes, and so do fewer levels
    than `fewest`. `advice` is added to the error.
    """
    if factor.arranged or len(factor.levels) < fewest:
        return
    if not any(isinstance(level, str) for level in factor.levels):
        return
    if not _order_is_evident([str(level) for level in factor.levels]):
        raise DataError(
            f"The order of {name}'s levels is not known: as text they sort as "
            f"{listing(factor.levels)}. Make the column an ordered Categorical, with its "
            f"categories from lowest to highest.{advice}"
        )
