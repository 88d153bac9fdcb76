"""The grouping of rows by quantiles of their predictions, for calibration and risk-group plots."""

import numpy as np

from ..arrays import Floats, Indices, Mask, ranks_apart_from_rounding


def quantile_groups(values: Floats, people: Floats, count: int) -> Indices:
    """Return each row's group, from the lowest values up, in sizes as even as ties allow.

    A row counts for its number of `people`, and equal values share a group. There are fewer than
    `count` groups only if there are fewer distinct values.
    """
    place = ranks_apart_from_rounding(values)
    reached = np.cumsum(np.bincount(place, people))  # people up to each distinct value
    total = reached[-1]
    count = min(count, len(reached))
    targets = np.floor((total - 1) * np.arange(1, count) / count) + 1
    ends = [-1]  # the last distinct value of each group
    for k in range(count - 1):
        allowed = np.arange(ends[-1] + 1, len(reached) - (count - 1 - k))
        end = int(allowed[np.argmin(np.abs(reached[allowed] - targets[k]))])
        ends.append(end)
        if reached[end] != targets[k]:  # ties moved the cut, so share out the rest anew
            targets[k:] = np.linspace(reached[end], total, count - k)[:-1]
    return np.searchsorted(ends[1:], place)


def cut_points(values: Floats, people: Floats, count: int) -> Floats:
    """Return the values that lie midway between neighbouring `quantile_groups`."""
    order = np.argsort(values)
    ascending = values[order]
    lasts = np.flatnonzero(np.diff(quantile_groups(ascending, people[order], count)))
    return (ascending[lasts] + ascending[lasts + 1]) / 2


def held_out_groups(predictions: Floats, tests: Mask, people: Floats, count: int) -> Indices:
    """Return each row's quantile group among all rows, as ranked by the fit that did not see it.

    `predictions` and `tests` are fits by rows, and `tests` marks each fit's held-out rows.
    Predictions of different fits are never compared, because the fit that left out the most events
    predicts the least risk for the very rows that have those events.
    """
    by_fit = [quantile_groups(own, people, count) for own in predictions]
    most = max(groups.max() for groups in by_fit) + 1
    group = np.empty(len(people), int)
    for groups, test in zip(by_fit, tests):
        if groups.max() + 1 < most:  # ties left this fit fewer groups: place each by its middle row
            shares = np.bincount(groups, people) / people.sum()
            middles = np.cumsum(shares) - shares / 2
            groups = np.floor(most * middles).astype(int)[groups]
        group[test] = groups[test]
    return np.unique(group, return_inverse=True)[1]
