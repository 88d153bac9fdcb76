"""Standard errors of any statistic of a cohort, by the grouped jackknife."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask
from ..families.outcome import Outcome
from ..fitting.likelihood.covariance import critical_value

_GROUPS = 200  # with no more rows or clusters than this, each is left out alone
_FEWEST_GROUPS = 30  # _MOST_ROWS never reduces the number of groups below this
_MOST_ROWS = 2_000_000  # a limit on rows times groups, which bounds the time for a large cohort


class JackknifeErrors(NamedTuple):
    """The standard error of each element of a statistic, and the errors' degrees of freedom."""

    errors: Floats
    df: int

    @property
    def margins(self) -> Floats:
        """Half the widths of the 95% intervals."""
        return critical_value(0.05, np.array(float(self.df))) * self.errors


def jackknife(statistic: Callable[[Mask], Floats], outcome: Outcome, seed: int) -> JackknifeErrors:
    """Return the standard errors of `statistic`, which takes a mask of the rows to keep.

    The rows are assigned at random to G groups, without splitting a resampling unit, and each group
    is left out in turn. With s_g the statistic without group g, the variance is (G - 1) / G times
    the sum of (s_g - mean(s))^2. An error is NaN if any s_g is NaN.
    """
    units = outcome.units
    count = units.max() + 1
    groups = min(count, int(np.clip(_MOST_ROWS // len(units), _FEWEST_GROUPS, _GROUPS)))
    group = (np.random.default_rng(seed).permutation(count) % groups)[units]
    values = pd.DataFrame([statistic(group != g) for g in range(groups)])
    errors = values.std(ddof=0, skipna=False).to_numpy() * np.sqrt(groups - 1)
    return JackknifeErrors(errors, groups - 1)
