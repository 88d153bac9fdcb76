"""The table of `means()`: counts, raw and adjusted means, intervals and fused sets."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from ..fitting.likelihood.covariance import critical_value
from ..fitting.likelihood.pooled import Maximized
from ..results.effects import set_letters
from ..results.fit import Fit
from .means import Levels, adjusted_means
from .simple_effects import cell_ranks


def _base_of_log(fit: Fit) -> float | None:
    """Return the base of the logarithm if a linear model's response is the log of a column."""
    spec = fit.training.spec
    code = getattr(spec.response_variables[0], "code", "")
    call = re.fullmatch(r"(?:np\.)?log(2|10)?\(\w+\)", code)
    if not (call and spec.family.least_squares):
        return None
    return float(call[1] or np.e)


def means_table(fit: Fit, levels: Levels, full: Maximized) -> pd.DataFrame:
    """Return the table of `means()`, whose `cluster` column names each cell's fused set."""
    family = fit.design.outcome.family
    means = adjusted_means(full, levels.profiles)
    margin = critical_value(0.05, means.df) * np.linalg.norm(means.root, axis=1)
    table = levels.counts(fit).assign(
        raw=levels.raw_means(fit),
        mean=family.mean(means.values),
        lower=family.mean(means.values - margin),
        upper=family.mean(means.values + margin),
    )
    if base := _base_of_log(fit):
        geometric = base ** table[["mean", "lower", "upper"]].to_numpy()
        table[["geometric", "geometric_lower", "geometric_upper"]] = geometric
    return table.assign(cluster=set_letters(cell_ranks(fit, levels, full)))
