"""Recognizing and sorting levels that are numeric bands, such as "<=20", "20-50" and ">50"."""

import re
from itertools import pairwise
from typing import Any, NamedTuple

_NUMBER = r"[$€£]?(-?(?:\d{1,3}(?:,\d{3})+|\d+(?:\.\d+)?|\.\d+)k?|-?inf)"
_UNIT = r"\s*([^\W\d][\w/ ]*?|%)?"
_NAME = r"(?:[^\W\d]+[ _]*?)??"  # an optional word before the band, as in "age <40"
_BELOW = r"(?:<=?|≤|under|below|less than|up to)"
_ABOVE = r"(?:>=?|≥|over|above|more than)"
_ONWARDS = r"(?:\+|plus|(?:or|and) (?:more|over|older|above))"

_RANGE = re.compile(rf"{_NAME}\s*>?=?{_NUMBER}{_UNIT}\s*(?:-|–|—|to)\s*<?=?{_NUMBER}{_UNIT}")
_INTERVAL = re.compile(rf"[(\[]\s*(-?[\d.]+|-inf),\s*{_NUMBER}\s*[)\]]")
_UPPER_BOUND = re.compile(rf"{_NAME}\s*{_BELOW}\s*{_NUMBER}{_UNIT}")
_LOWER_BOUND = re.compile(rf"{_NAME}\s*{_ABOVE}\s*{_NUMBER}{_UNIT}")
_OPEN_ENDED = re.compile(rf"{_NAME}\s*{_NUMBER}{_UNIT}\s*{_ONWARDS}{_UNIT}")
_POINT = re.compile(rf"{_NUMBER}{_UNIT}")


class _Band(NamedTuple):
    """The interval that a level describes. An open end is infinite, and `unit` may be empty."""

    low: float
    high: float
    unit: str


def _value(text: str) -> float:
    """Return the number in text such as "1,200" or "50k"."""
    return float(text.replace(",", "").replace("k", "e3"))


def _read_band(text: str) -> _Band | None:
    """Return the band that lower-case text describes, or None if the text is not a band."""
    infinity = float("inf")
    if found := _INTERVAL.fullmatch(text):
        return _Band(_value(found[1]), _value(found[2]), "")
    if found := _RANGE.fullmatch(text):
        return _Band(_value(found[1]), _value(found[3]), found[4] or "")
    if found := _UPPER_BOUND.fullmatch(text):
        return _Band(-infinity, _value(found[1]), found[2] or "")
    if found := _LOWER_BOUND.fullmatch(text):
        return _Band(_value(found[1]), infinity, found[2] or "")
    if found := _OPEN_ENDED.fullmatch(text):
        return _Band(_value(found[1]), infinity, found[2] or found[3] or "")
    if found := _POINT.fullmatch(text):
        return _Band(_value(found[1]), _value(found[1]), found[2] or "")
    return None


def band_order(levels: list[Any]) -> tuple[list[Any], list[Any]] | None:
    """Return the bands from the lowest up, and the levels that hold no digit, such as "Unknown".

    Return None unless the levels with digits are two or more bands, in one unit, that do not
    overlap. A single number counts as a band, but at least one band must be a range.
    """
    numbered = [level for level in levels if re.search(r"\d", str(level))]
    bands = {}
    for level in numbered:
        try:
            band = _read_band(str(level).lower()) if len(str(level)) < 50 else None
        except ValueError:  # a malformed number, as in "(1.2.3, 4]"
            band = None
        if band is None or band.low > band.high:
            return None
        bands[level] = band
    units = {band.unit.removesuffix("s") for band in bands.values()} - {""}
    if len(bands) < 2 or len(units) > 1 or all(band.low == band.high for band in bands.values()):
        return None
    numbered.sort(key=bands.__getitem__)
    if any(bands[below].high > bands[above].low for below, above in pairwise(numbered)):
        return None
    return numbered, [level for level in levels if level not in bands]
