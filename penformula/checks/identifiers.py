"""Columns of whole numbers that only number the rows or the patients.

Tables are often sorted by outcome or by date, so such a column can predict what it has no right to.
"""

import re

import numpy as np

from ..arrays import Columns, Floats, column, dense

_ID_WORD = re.compile(
    r"id|ids|mrn|seqn|rownames?|idn|idn[or]|idnum|idcode"
    r"|(p|pt|pat|patient|u?subj|subject|case|rec|record|sample|study|person|hh|fam|row|u|s|e)id"
)
_ID_NAME = re.compile(
    r"(patient|pat|subject|subj|participant|person|record|row|obs|index|sample|case|chart|serial)"
    r"( (no|nr|number|code))?|unnamed \d+"
)
# Each of these is measured, even in a table that has one row for each of its values.
_QUANTITY = re.compile(
    r"(age|year|yr|quarter|month|week|day|hour|time|trend|period|dose|rank|score|dist|distance)s?"
)

_FEWEST = 10  # distinct values: fewer tell nothing
_UNLIKELY_TIES = 20  # a measurement that should have this many ties has none once in 1e8


def _words(name: str) -> list[str]:
    """patientID and patient_id are both "patient" and "id"."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _numbers_the_rows(values: Floats, distinct: Floats) -> bool:
    n = len(values)
    span = distinct[-1] - distinct[0] + 1
    counts_up = span == len(distinct) and distinct[0] in (0, 1) and (np.diff(values) >= 0).all()
    if len(distinct) < n:  # several rows for each patient
        return bool(counts_up and len(distinct) >= 3 * _FEWEST)
    consecutive = span == n and n >= 2 * _FEWEST
    expected_ties = n * (n - 1) / (2 * span)
    return bool(counts_up or consecutive or expected_ties > _UNLIKELY_TIES)


def _is_identifier(name: str, x: Columns, j: int, could_count: bool) -> bool:
    """By its name, or else by its values, which need a look only if they `could_count` rows."""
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
    """The names of the columns of x that are row counters or IDs."""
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
