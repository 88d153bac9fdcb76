"""Detecting columns of whole numbers that only number the rows or the patients.

Tables are often sorted by outcome or by date, so such a column can predict the outcome spuriously.
"""

import re

import numpy as np

from ..arrays import Columns, Floats, column, dense

# A word that marks an ID wherever it occurs in a column's name.
_ID_WORD = re.compile(
    r"id|ids|mrn|seqn|rownames?|idn|idn[or]|idnum|idcode"
    r"|(p|pt|pat|patient|u?subj|subject|case|rec|record|sample|study|person|hh|fam|row|u|s|e)id"
)
# A whole name that suggests an ID, such as "patient no".
_ID_NAME = re.compile(
    r"(patient|pat|subject|subj|participant|person|record|row|obs|index|sample|case|chart|serial)"
    r"( (no|nr|number|code))?|unnamed \d+"
)
# A word that marks a measurement, even if the column has one row for each value.
_QUANTITY = re.compile(
    r"(age|year|yr|quarter|month|week|day|hour|time|trend|period|dose|rank|score|dist|distance)s?"
)

_FEWEST = 10  # an ID needs this many distinct values, unless its name matches _ID_WORD
# A measurement that is expected to have this many tied pairs has none with probability exp(-20).
_UNLIKELY_TIES = 20


def _words(name: str) -> list[str]:
    """Split a name into lower-case words: patientID and patient_id both give patient and id."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _numbers_the_rows(values: Floats, distinct: Floats) -> bool:
    """Return whether whole numbers count up, are consecutive, or have implausibly few ties.

    `distinct` holds the sorted distinct values. As in the birthday problem, n uniform draws from
    `span` integers are expected to have n(n - 1) / (2 span) tied pairs.
    """
    n = len(values)
    span = distinct[-1] - distinct[0] + 1
    counts_up = span == len(distinct) and distinct[0] in (0, 1) and (np.diff(values) >= 0).all()
    if len(distinct) < n:  # values repeat, as when each patient has several rows
        return bool(counts_up and len(distinct) >= 3 * _FEWEST)
    consecutive = span == n and n >= 2 * _FEWEST
    expected_ties = n * (n - 1) / (2 * span)
    return bool(counts_up or consecutive or expected_ties > _UNLIKELY_TIES)


def _is_identifier(name: str, x: Columns, j: int, could_count: bool) -> bool:
    """Return whether column j of x is an ID, judging by its name and its values.

    `could_count` is False if the first rows already show that the column does not count the rows.
    """
    words = _words(name)
    called_id = any(map(_ID_WORD.fullmatch, words))
    called_unit = bool(_ID_NAME.fullmatch(" ".join(words)))
    if not (called_id or called_unit or could_count):
        return False
    values = column(x, j)
    values = values[np.isfinite(values)]
    distinct = np.unique(values)
    if len(distinct) < (3 if called_id else _FEWEST) or (distinct != np.round(distinct)).any():
        return False
    if called_id or called_unit:
        return True
    years = distinct[0] >= 1500 and distinct[-1] <= 2200
    if years or any(map(_QUANTITY.fullmatch, words)):
        return False
    return _numbers_the_rows(values, distinct)


def find_identifiers(names: list[str], x: Columns) -> list[str]:
    """Return the names of the columns of x that are row counters or IDs."""
    # Wide tables of counts or genotypes are common, so the first rows dismiss most columns.
    first = dense(x[:8])
    with np.errstate(invalid="ignore"):
        whole = np.flatnonzero(((first == np.round(first)) | np.isnan(first)).all(axis=0))
        top = dense(x[:64])[:, whole]
        untied = ~(np.diff(np.sort(top, axis=0), axis=0) == 0).any(axis=0)
        rising = (np.diff(top, axis=0) >= 0).all(axis=0) & (
            dense(x[x.shape[0] - 1 :])[0, whole] >= _FEWEST
        )
    return [
        names[j]
        for j, could_count in zip(whole.tolist(), (untied | rising).tolist())
        if _is_identifier(names[j], x, j, could_count)
    ]
