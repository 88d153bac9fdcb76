"""Detecting numeric codes for "missing", such as -9 and 999. docs/formulas.md states the rule."""

import numpy as np
from scipy import sparse

from ..arrays import Columns, Floats, Indices

_NINES = [10.0**digits - 1 for digits in range(1, 10)] + [99.9, 99.99, 999.9, 999.99, 9999.9]
# Surveys code "refused" and "don't know" near the nines: 7, 8, 77, 88, 96, 97, 98, 777 and so on.
_BESIDE_NINES = [nines // 9 * digit for nines in _NINES[:9] for digit in (7, 8)]
_BESIDE_NINES += [nines - less for nines in _NINES[1:9] for less in (1, 2, 3)]

# In a column with other negative values, a code must be this low. A higher value may be a real
# floor, such as -5 for log ratios of gene expression.
_HIGHEST_AMONG_NEGATIVES = -7
_MOST_CODES = 5  # the most distinct codes at one end of a column
_NEAREST = 10  # the spacing is the median step among this many ordinary values next to the codes


def _is_high_code(values: Floats) -> np.ndarray:
    """Mark the values that look like codes at a column's high end, such as 98, 99 or 999.9."""
    return np.isin(np.round(values, 3), _NINES + _BESIDE_NINES)  # float32 holds 99.9 roughly


def _is_low_code(values: Floats) -> np.ndarray:
    """Mark the values that look like codes at a column's low end, such as -1 or -99.9."""
    return (values < 0) & ((values == np.round(values)) | _is_high_code(-values))


def _stands_apart(codes: Floats, others: Floats) -> bool:
    """Return whether the candidate codes lie far outside the column's other values.

    Both arrays hold distinct values, sorted inwards from the end of the column that has the codes.
    """
    gap = abs(codes[-1] - others[0])
    extent = np.ptp(others)
    spacing = np.median(np.abs(np.diff(others[:_NEAREST])))
    if codes[0] < 0:  # the other values must be non-negative, or lie far above the codes
        is_far_below = gap > extent and codes[0] <= _HIGHEST_AMONG_NEGATIVES
        return bool(gap >= 2 * max(spacing, 1) and (others[0] >= 0 or is_far_below))
    has_nines = np.isin(np.round(codes, 3), _NINES).any()
    return bool(gap >= 3 * spacing and gap > (extent / 2 if has_nines else 2 * extent))


def _least_repeats(distinct: Floats) -> int:
    """Return how often a code must occur, if `distinct` is sorted inwards from that code.

    A single digit needs more repeats, because among thousands of columns of small counts, some will
    have a few 9s after a gap by chance.
    """
    if not 0 < distinct[0] < 10:
        return 2
    could_be_count = distinct[-1] == 0 and len(distinct) > 4
    return 10 if could_be_count else 3


def missing_codes(values: Floats) -> list[float]:
    """Return the repeated codes for "missing" at the two ends of a column."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    found: list[float] = []
    for is_code in (_is_low_code, _is_high_code):
        # Count the consecutive values at this end that look like codes.
        candidates = int(np.cumprod(is_code(distinct[:_MOST_CODES])).sum())
        for k in range(min(candidates, len(distinct) - 2), 0, -1):
            repeated = counts[:k].max() >= _least_repeats(distinct)
            if repeated and _stands_apart(distinct[:k], distinct[k:]):
                found += distinct[:k].tolist()
                distinct = distinct[k:]
                counts = counts[k:]
                break
        distinct = distinct[::-1]
        counts = counts[::-1]
    return sorted(found)


def may_hold_codes(x: Columns) -> Indices:
    """Return the indices of the columns whose minimum or maximum looks like a code.

    This quick screen spares most columns the sort in `missing_codes`.
    """
    if not x.shape[1]:
        return np.empty(0, int)
    if sparse.issparse(x):
        least, greatest = (end.toarray().ravel() for end in (x.nanmin(axis=0), x.nanmax(axis=0)))
    else:
        known = ~np.isnan(x)  # fmin would not skip R's NA, which is a signalling NaN
        least = x.min(axis=0, where=known, initial=np.inf)
        greatest = x.max(axis=0, where=known, initial=-np.inf)
    return np.flatnonzero(_is_low_code(least) | _is_high_code(greatest))
