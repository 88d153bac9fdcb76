"""The functions that a formula may call without importing them."""

from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS

from ..data.factors import Factor, as_factor, observed, recode
from ..errors import listing
from .splines import b_spline, cubic_regression_spline, natural_spline, polynomial


def _categorical(data: Any, contrasts: Any = None, *, levels: Any = None) -> Factor:
    """Return the data as a factor. This function is C() in a formula."""
    values = data if hasattr(data, "dtype") else np.asarray(data)
    factor = replace(as_factor(values, "C()"), contrasts=contrasts)
    if levels is None:
        return factor
    levels = tuple(levels)
    if extra := [level for level in observed(factor).levels if level not in levels]:
        raise ValueError(f"the data has levels that levels= lacks: {listing(extra)}")
    return replace(recode(factor, levels), declared=True, arranged=True)


def _factor(data: Any, levels: Any = None, ordered: bool | None = None) -> Factor:
    """Return the data as a factor, with the arguments of R's factor()."""
    factor = _categorical(data, levels=levels)
    return factor if ordered is None else replace(factor, ordered=ordered)


def _relevel(data: Any, ref: Any) -> Factor:
    """Return a factor with treatment contrasts against the level `ref`, like R's relevel()."""
    factor = data if isinstance(data, Factor) else _categorical(data)
    return replace(factor, contrasts=TRANSFORMS["Treatment"](ref))


def _log(x: Any, base: Any = None) -> Any:
    """Return the logarithm. As in R, the second argument is the base, not numpy's `out`."""
    return np.log(x) if base is None else np.log(x) / np.log(base)


# The functions whose value for a row, once they are fitted, depends on that row alone. Two of
# formulaic's are left out: lag() would create missing values after the complete rows have been
# chosen, and hashed() needs an encoder of its own.
BY_ROW = {name: value for name, value in TRANSFORMS.items() if name not in ("lag", "hashed")}
BY_ROW |= {
    "C": _categorical,
    "factor": _factor,
    "relevel": _relevel,
    "bs": b_spline,
    "ns": natural_spline,
    **{name: cubic_regression_spline(name) for name in ("cc", "cr", "cs")},
    "poly": polynomial,
    "log": _log,
    "log1p": np.log1p,
    "exp10": partial(np.power, 10.0),
    "sqrt": np.sqrt,
    "ifelse": np.where,
    "pmin": lambda *columns: reduce(np.minimum, columns),
    "pmax": lambda *columns: reduce(np.maximum, columns),
}

# All the functions: those that work row by row, R's c(), and summaries of a whole column.
FUNCTIONS = BY_ROW | {
    "c": lambda *values: list(values),
    "mean": np.mean,
    "median": np.median,
    "quantile": np.quantile,
    "sd": partial(np.std, ddof=1),
}
