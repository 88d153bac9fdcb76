"""Factors: their levels, and whether the order of those is known."""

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

NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")

_MOST_BANDS = 200
_FIRST_LOOK = 2_000  # rows, which usually settle that two factors are crossed
_WORDS = {"yes": 1, "true": 1, "1": 1, "1.0": 1, "no": 0, "false": 0, "0": 0, "0.0": 0}
_ROMAN = {text: k for k, text in enumerate(["I", "II", "III", "IV", "V", "VI", "VII", "VIII"], 1)}
_UNITS = re.compile(r"(?<![a-z])(min|h|hour|d|day|w|wk|week|m|mo|month|y|yr|year|[mkuµ]?[gl])s?\b")


@dataclass(frozen=True, eq=False)
class Factor:
    """A categorical variable on some rows."""

    codes: Indices  # by row; -1 is missing
    levels: tuple[Any, ...]
    ordered: bool = False
    declared: bool = False  # by a Categorical column
    arranged: bool = False  # the order of the levels is that of the user or of bands
    contrasts: Any = None  # as given to C(); None is sum-to-zero


def tidy(value: Any) -> Any:
    """Text without outer spaces, and with its accents in one encoding."""
    return normalize("NFC", value.strip()) if isinstance(value, str) else value


def _sort_key(level: Any) -> tuple[int, Any, str]:
    return (0, level, "") if isinstance(level, Real | Decimal) else (1, 0, str(level))


def as_factor(values: Any, name: str) -> Factor:
    """Levels in their own type and order, without outer spaces; a blank is missing."""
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
    """The factor on other levels. Rows at a level that is not among them become missing."""
    place = {level: k for k, level in enumerate(levels)}
    codes = np.array([*(place.get(level, -1) for level in factor.levels), -1], np.int32)
    return replace(factor, codes=codes[factor.codes], levels=levels)


def level_counts(factor: Factor) -> Indices:
    return np.bincount(factor.codes + 1, minlength=len(factor.levels) + 1)[1:]


def determines(inner: Indices, outer: Indices) -> bool:
    """Do the rows with one code in `inner` all have one code in `outer`?"""
    if len(inner) > _FIRST_LOOK and not determines(inner[:_FIRST_LOOK], outer[:_FIRST_LOOK]):
        return False
    outer_of = np.zeros(inner.max() + 1, outer.dtype)
    outer_of[inner] = outer
    return bool(np.array_equal(outer_of[inner], outer))


def observed(factor: Factor) -> Factor:
    """The factor without the levels that no row has."""
    present = [level for level, n in zip(factor.levels, level_counts(factor)) if n]
    return recode(factor, tuple(present))


def spells_number(level: Any) -> bool:
    """Is it a number, or the text of one? "007" is a label."""
    if isinstance(level, str):
        return bool(NUMBER.fullmatch(level))
    return isinstance(level, Real | Decimal)


def as_numbers(factor: Factor) -> Floats | None:
    """The values, if all are numbers or spell one."""
    if factor.declared or not all(map(spells_number, factor.levels)):
        return None
    return np.array([*map(float, factor.levels), np.nan])[factor.codes]


def event_meaning(level: Any) -> int | None:
    """1 for an event, 0 for none, and None for a value that does not say."""
    return _WORDS.get(str(level).casefold())


def is_binary(levels: Iterable[Any]) -> bool:
    return all(event_meaning(level) is not None for level in levels)


def respell(factor: Factor, known: tuple[Any, ...]) -> Factor:
    """The factor with its levels spelt as the known ones are.

    A file reads "1", "2" and "3a" as text, but as numbers if its rows happen to lack the last.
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
    numbers = re.findall(r"(?:^-)?\d+(?:\.\d+)?", text)
    numerals = [_ROMAN[word] for word in re.findall(r"\w+", text) if word in _ROMAN]
    return [float(number) for number in numbers or numerals]


def level_number(level: Any) -> float | None:
    """The number that it is, or the only one that its text holds, as "stage IV" does."""
    if spells_number(level):
        return float(level)
    numbers = (
        _numbers_in(level) if isinstance(level, str) and not _UNITS.search(level.lower()) else []
    )
    return numbers[0] if len(numbers) == 1 else None


def _order_is_evident(texts: list[str]) -> bool:
    """Are they consecutive letters, or do they hold rising numbers of one unit?"""
    if all(len(text) == 1 and text.isalpha() for text in texts):
        return all(ord(b) == ord(a) + 1 for a, b in pairwise(texts))
    units = {unit for text in texts for unit in _UNITS.findall(text.lower())}
    numbers = [_numbers_in(text) for text in texts]
    below = any(text.startswith(("<", "≤")) for text in texts[1:])  # it sorts after the digits
    return (
        all(numbers) and len(units) < 2 and not below and all(a < b for a, b in pairwise(numbers))
    )


def as_sorted_text(factor: Factor) -> Factor:
    """Return the factor with its levels in the order in which Python compares text."""
    return replace(recode(factor, tuple(sorted(factor.levels, key=_sort_key))), arranged=False)


def check_order(factor: Factor, name: str) -> None:
    """Refuse to rely on the alphabet, which puts high, low and medium in that order."""
    if factor.arranged or len(factor.levels) < 3:
        return
    if not any(isinstance(level, str) for level in factor.levels):
        return
    if not _order_is_evident([str(level) for level in factor.levels]):
        raise DataError(
            f"The order of {name}'s levels is not known: as text they sort as "
            f"{listing(factor.levels)}. Make the column an ordered Categorical, with its "
            "categories from lowest to highest."
        )
