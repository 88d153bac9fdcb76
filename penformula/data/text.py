"""Heuristics for what a column of text holds: numbers, dates, IDs or missing values.

In this module a *placeholder* is text that stands for a missing value, such as "NA" or "?".
"""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any
from unicodedata import normalize

import numpy as np

from .factors import Factor, level_counts

_DIGITS = r"\d+([.,]\d+)?"
_BOUND = re.compile(rf"[<>≤≥~]=?\s*-?{_DIGITS}\s*%?")
_RANGE = re.compile(rf"{_DIGITS}%?\s*(\+|(-|–|—|to)\s*{_DIGITS})\D*")
_SYMBOLS = r"[%$€£'\s]"
# Unicode characters that may stand in a number, each paired with its ASCII equivalent.
_LOOKALIKES = list(zip("−．０１２３４５６７８９", "-.0123456789"))
# The styles 1234.5, 1,234.5 and 1.234,5, each with the replacements that let float() read it.
_STYLES: dict[str, dict[str, str]] = {
    r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?": {},
    r"[-+]?([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d+)?": {",": ""},
    r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?": {".": "", ",": "."},
}

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|[0-3]?\d([-/.])[0-3]?\d\3(\d\d){1,2}"
    rf"|\d\d?[-/ ]?{_MONTH}[-/ ]?(\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}})([ T]\d\d?:\d\d.*)?",
    re.IGNORECASE,
)

# The text that software writes for a missing value. Case matters: "Na" and "null" may be levels.
_NO_VALUE = re.compile(
    r"NA|[nN]/[aA]|[nN]\.[aA]\.|NaN|nan|<NA>|NULL|#N/A|#[A-Z/0]+[!?]|[?.]+|-+"
    r"|(?i:\[(not [a-z ]+|unknown|discrepancy|pending|missing)\])"
)
# The text that people type for a missing value. In a factor, such text may be a real level.
_NOT_KNOWN = re.compile(
    r"\[\D*\]|[*']+|na|nan|null|unk|unknown|missing"
    r"|not (available|applicable|reported|done|known|evaluated)",
    re.IGNORECASE,
)


def is_placeholder(level: Any) -> bool:
    """Return whether a level, such as "?" or "unknown", means missing among numbers or outcomes."""
    return isinstance(level, str) and bool(
        _NO_VALUE.fullmatch(level) or _NOT_KNOWN.fullmatch(level)
    )


def placeholder_levels(factor: Factor) -> list[str]:
    """Return the levels, such as "NA", that mean missing even in a factor. "Unknown" does not."""
    texts = [level for level in factor.levels if isinstance(level, str)]
    is_sign = any("+" in text for text in texts)  # beside "+", "-" means negative, not missing
    found = [text for text in texts if _NO_VALUE.fullmatch(text)]
    return [text for text in found if not (is_sign and text[0] == "-")]


def _bare(text: str) -> str:
    """Return a number's text in plain characters, without %, currency, apostrophes or spaces."""
    return re.sub(_SYMBOLS, "", normalize("NFKC", text)).replace("−", "-")


def looks_like_number(level: Any) -> bool:
    """Return whether a level is a number in some style, such as "1,5", "12%" or "$1,200"."""
    bare = _bare(str(level))
    return any(re.fullmatch(style, bare) for style in _STYLES)


def replacements_for_numbers(texts: list[str]) -> dict[str, str] | None:
    """Return the replacements, keyed by regular expression, that make the texts plain numbers.

    Return None if converting would lose or guess something: for "<0.1", for "12%" beside "0.5", and
    for "1,234" where nothing says whether the comma is a decimal one.
    """
    if len({frozenset(re.findall("[%$€£]", text)) for text in texts}) > 1:
        return None
    bare = [_bare(text) for text in texts]
    styles = [own for style, own in _STYLES.items() if all(re.fullmatch(style, t) for t in bare)]
    if not styles or (len(styles) > 1 and styles[0]):
        return None
    joined = "".join(texts)
    replacements = {_SYMBOLS: ""} if re.search(_SYMBOLS, joined) else {}
    replacements |= {odd: plain for odd, plain in _LOOKALIKES if odd in joined}
    return replacements | {re.escape(old): new for old, new in styles[0].items() if old in joined}


def holds_numbers(factor: Factor) -> bool:
    """Return whether the factor is probably a numeric column, perhaps with some stray text."""
    is_number = np.array([looks_like_number(level) for level in factor.levels], bool)
    if not is_number.any():
        return False
    texts = [str(level) for level in factor.levels]
    is_bound = np.array([bool(_BOUND.fullmatch(text)) for text in texts])
    is_range = np.array([bool(_RANGE.fullmatch(text)) for text in texts])
    if is_range.any() and is_number.sum() <= max((is_range | is_bound).sum(), 5):
        return False  # the levels are bands, such as 0, 1, 2-3 and >3
    counts = level_counts(factor)
    if 2 * counts[is_number | is_bound].sum() > counts.sum():
        return True
    # A placeholder may fill most of the rows, but it is only one of the distinct values.
    words = [text for text, known in zip(texts, is_number | is_bound) if not known]
    if all(is_placeholder(word) or word.upper() == "ND" for word in words):
        return bool(is_number.sum() > 1)
    return bool(is_number.sum() >= max(10, 3 * len(words)))


def holds_dates(factor: Factor) -> bool:
    """Return whether most levels, apart from placeholders, are dates in a common style."""
    texts = [str(level) for level in factor.levels if not is_placeholder(level)]
    return 2 * sum(bool(_DATE.fullmatch(text)) for text in texts) > len(texts)


def holds_iso_dates(factor: Factor) -> bool:
    """Return whether the levels, apart from placeholders, are all ISO dates like 2020-01-31."""
    texts = [str(level) for level in factor.levels if not is_placeholder(level)]
    return bool(texts) and all(map(_ISO_DATE.fullmatch, texts))


def is_mostly_unique(factor: Factor) -> bool:
    """Return whether the factor has so many levels for its rows that it resembles an ID.

    The levels must number over 4 and over half of the rows or, with placeholders left out, over 20
    and over 90% of the rows.
    """
    real = np.array([not is_placeholder(level) for level in factor.levels], bool)
    counts = level_counts(factor)
    if len(counts) > max(counts.sum() / 2, 4):
        return True
    return bool(real.sum() > max(0.9 * counts[real].sum(), 20))


def folded(text: str) -> str:
    """Return the text without differences of case or character width."""
    return normalize("NFKC", text).casefold()


def case_twins(factor: Factor) -> list[list[str]]:
    """Return the sets of levels that differ only in case or in character width."""
    spellings = defaultdict(list)
    for level in factor.levels:
        if isinstance(level, str):
            spellings[folded(level)].append(level)
    return [twins for twins in spellings.values() if len(twins) > 1]
