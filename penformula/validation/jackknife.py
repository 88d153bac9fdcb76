"""Standard errors of any statistic of a cohort, by the grouped jackknife."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask
from ..families.outcome import Outcome

_GROUPS = 200  # with no more rows or clusters than this, each is left out alone
_FEWEST_GROUPS = 30
_MOST_ROWS = 2_000_000  # over all groups, which bounds the time for a large cohort


class JackknifeErrors(NamedTuple):
    errors: Floats
    df: int


def jackknife(statistic: Callable[[Mask], Floats], outcome: Outcome, seed: int) -> JackknifeErrors:
    """`statistic` takes the rows to keep. Rows that stay together are left out together."""
    units = (
        outcome.cluster_labels() if outcome.resampling_units is None else outcome.resampling_units
    )
    count = units.max() + 1
    groups = min(count, int(np.clip(_MOST_ROWS // len(units), _FEWEST_GROUPS, _GROUPS)))
    group = (np.random.default_rng(seed).permutation(count) % groups)[units]
    values = pd.DataFrame([statistic(group != g) for g in range(groups)])
    errors = values.std(ddof=0, skipna=False).to_numpy() * np.sqrt(groups - 1)
    return JackknifeErrors(errors, groups - 1)
