"""Confidence intervals for an unpenalized fit's predictions, by the delta method."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..data.table import Table
from ..fitting.likelihood.estimability import estimable
from ..results.without_rows import FitWithoutRows
from .wald import wald_table


def mean_intervals(fitted: FitWithoutRows, new: Any, alpha: float) -> pd.DataFrame:
    """Return each new row's `predict()` with Wald's interval, formed on the scale of the link.

    The limits are NaN where the data do not determine the prediction.
    """
    assert fitted.covariance is not None
    predictor = fitted.predictor
    family = predictor.spec.family
    table = Table(new)
    eta = predictor.spec.linear_predictor(predictor.coefficients, table)
    complete, x = predictor.spec.new_rows(table)
    is_known = complete & predictor.is_finite(x) & estimable(x, fitted.null)
    wald = wald_table(family, fitted.covariance, np.where(is_known, eta, np.nan), x, alpha)
    columns = {
        "estimate": eta,
        "lower": wald["lower"].to_numpy(),
        "upper": wald["upper"].to_numpy(),
    }
    return pd.DataFrame(
        {name: family.mean(own) for name, own in columns.items()}, table.frame.index
    )
