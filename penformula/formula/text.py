"""What a column of text seems to be: numbers with stray entries, an ID, dates, or a factor."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from .factors import Factor, level_counts

_DIGITS = r"\d+([.,]\d+)?"
_BOUND = re.compile(rf"[<>≤≥~]=?\s*-?{_DIGITS}\s*%?")
_RANGE = re.compile(rf"{_DIGITS}%?\s*(\+|(-|–|—|to)\s*{_DIGITS})\D*")
_WITH_COMMA = re.compile(r"[-+]?[\d.]*\d,[\d.,]+")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_SYMBOLS = r"[%$€£'\s]"
_LOOKALIKES = list(zip("−．０１２３４５６７８９", "-.0123456789"))
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
_PLACEHOLDER = re.compile(
    r"\[\D*\]|[?.*'-]+|#?n/?a|nan|null|nd|unk|unknown|missing"
    r"|not (available|applicable|reported|done|known|evaluated)",
    re.IGNORECASE,
)


def is_placeholder(level: Any) -> bool:
    """Does it stand for a missing value, as "?" and "[Not Available]" do?"""
    return isinstance(level, str) and bool(_PLACEHOLDER.fullmatch(level))


class Conversion(NamedTuple):
    """How text becomes numbers: these patterns are replaced, and other text is missing."""

    replacements: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, texts: list[str]) -> Conversion:
        replacements = []
        numeric = [
            text for text in texts if not re.search(r"[^\W\d]", text) and not is_placeholder(text)
        ]
        if any(re.search(_SYMBOLS, text) for text in numeric):
            replacements.append((_SYMBOLS, ""))
        replacements += [pair for pair in _LOOKALIKES if any(pair[0] in text for text in numeric)]
        stripped = (re.sub(_SYMBOLS, "", text).replace("−", "-") for text in numeric)
        commas = [text for text in stripped if _WITH_COMMA.fullmatch(text)]
        if commas and all(map(_THOUSANDS.fullmatch, commas)):
            replacements.append((",", ""))
        elif commas:
            if any("." in text for text in commas):
                replacements.append((r"\.", ""))
            replacements.append((",", "."))
        return cls(tuple(replacements))

    def apply(self, texts: list[str]) -> np.ndarray:
        values = pd.Series(texts, dtype=object).replace(dict(self.replacements), regex=True)
        return pd.to_numeric(values, errors="coerce").to_numpy(float)

    def code(self, column: str) -> str:
        """The same as `apply`, for a user to run on `column`."""
        if self.replacements:
            column = f"{column}.astype(object).replace({dict(self.replacements)!r}, regex=True)"
        return f"pd.to_numeric({column}, errors='coerce')"


def holds_numbers(factor: Factor, numbers: np.ndarray) -> bool:
    """Is it probably a numeric column? `numbers` has each level as one, or NaN."""
    is_number = np.isfinite(numbers)
    if not is_number.any():
        return False
    texts = [str(level) for level in factor.levels]
    is_bound = np.array([bool(_BOUND.fullmatch(text)) for text in texts])
    is_range = np.array([bool(_RANGE.fullmatch(text)) for text in texts])
    if is_range.any() and is_number.sum() <= max((is_range | is_bound).sum(), 5):
        return False  # bands, such as 0, 1, 2-3 and >3
    counts = level_counts(factor)
    if 2 * counts[is_number | is_bound].sum() > counts.sum():
        return True
    # A placeholder may fill most of the rows, but it is only one of the distinct values.
    words = [text for text, known in zip(texts, is_number | is_bound) if not known]
    if all(map(is_placeholder, words)):
        return bool(is_number.sum() > 1)
    return bool(is_number.sum() >= max(10, 3 * len(words)))


def holds_codes(factor: Factor) -> bool:
    """Is it a few codes such as 1, 2, 3a and 3b, which would be lost as numbers?"""
    texts = [str(level) for level in factor.levels if not is_placeholder(level)]
    coded = all(re.fullmatch(r"\d|\d?[A-Za-z]+", text) for text in texts)
    return coded and not all(map(str.isdigit, texts))


def holds_iso_dates(factor: Factor) -> bool:
    texts = [str(level) for level in factor.levels if not is_placeholder(level)]
    return bool(texts) and all(map(_ISO_DATE.fullmatch, texts))


def is_mostly_unique(factor: Factor) -> bool:
    """As an ID or a date is. Placeholders are not counted."""
    real = np.array([not is_placeholder(level) for level in factor.levels], bool)
    counts = level_counts(factor)
    if len(counts) > max(counts.sum() / 2, 4):
        return True
    return bool(real.sum() > max(0.9 * counts[real].sum(), 20))


def case_twins(factor: Factor) -> list[list[str]]:
    """Sets of levels that differ only in case or character width, each with its commonest first."""
    spellings = defaultdict(list)
    for k in np.argsort(-level_counts(factor), kind="stable"):
        level = factor.levels[k]
        if isinstance(level, str):
            spellings[normalize("NFKC", level).casefold()].append(level)
    return [twins for twins in spellings.values() if len(twins) > 1]
