"""Confidence intervals for an unpenalized fit's predictions, by the delta method."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from ..arrays import Floats
from ..data.table import Table
from ..design.classes import by_predictor, class_index
from ..design.spec import Spec
from ..families.many_classes import ManyClasses
from ..fitting.likelihood.estimability import estimable
from ..results.without_rows import FitWithoutRows
from .wald import wald_table


def _class_logits(spec: Spec, eta: Floats, x: Floats) -> tuple[Floats, Floats]:
    """Return the logit of each row's probability of each class, and the logit's gradient.

    `x` is from `Spec.new_rows`. The results have a row for each class of each row in turn.
    """
    family = spec.family
    assert isinstance(family, ManyClasses)
    log_p = family.log_probabilities(eta)
    rest = np.maximum(-np.expm1(log_p), 1e-300)
    columns = by_predictor(spec.layout, x.T[: spec.layout.n_slopes])
    gradients = np.nan_to_num(family.log_probability_changes(eta, columns) / rest)
    return (log_p - np.log(rest)).T.ravel(), gradients.T.reshape(log_p.size, -1)


def mean_intervals(fitted: FitWithoutRows, new: Any, alpha: float) -> pd.DataFrame:
    """Return each new row's `predict()` with Wald's interval, formed on the scale of the link.

    A class's probability takes the logit scale. The limits are NaN where the data do not determine
    the prediction.
    """
    assert fitted.covariance is not None
    predictor = fitted.predictor
    spec = predictor.spec
    family = spec.family
    table = Table(new)
    index = table.frame.index
    eta = spec.linear_predictor(predictor.coefficients, table)
    complete, x = spec.new_rows(table)
    inverse_link = family.mean
    if family.classes:
        eta, x = _class_logits(spec, eta, x)
        complete = complete.repeat(len(family.classes))
        inverse_link = expit
        by_class = pd.DataFrame(0, index, class_index(family).rename("class"))
        index = by_class.stack(future_stack=True).index
    is_known = complete & predictor.is_finite(x) & estimable(x, fitted.null)
    wald = wald_table(family, fitted.covariance, np.where(is_known, eta, np.nan), x, alpha)
    columns = {
        "estimate": eta,
        "lower": wald["lower"].to_numpy(),
        "upper": wald["upper"].to_numpy(),
    }
    return pd.DataFrame({name: inverse_link(own) for name, own in columns.items()}, index)
