"""The estimator for a survival time."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags, check_array, column_or_1d

from ..api.constructors import cox
from ..arrays import Floats
from ..errors import DataError
from ..validation.external import cohort_scores
from .base import FormulaEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class SurvivalModel(FormulaEstimator):
    """A penalized Cox model, as a scikit-learn estimator with scikit-survival's conventions.

    y is a structured array with two fields: whether the event was observed, and the time. A plain
    vector of times means that none is censored. The other parameters and attributes are those of
    `Regressor`, without `family`, `power` and `equal_var`. For survival curves, use
    ``results_.predict_survival_function``.

    Parameters
    ----------
    ties : {"efron", "breslow"}, default "efron"
        As in `penformula.cox`.

    Examples
    --------
    >>> import penformula as pf
    >>> from penformula.estimators import SurvivalModel
    >>> pbc = pf.datasets.pbc()
    >>> y = pbc.assign(died=pbc["status"] == 2)[["died", "time"]].to_records(index=False)
    >>> print(round(SurvivalModel("age + log(bili)").fit(pbc, y).score(pbc, y), 2))
    0.81
    """

    ties: Any = "efron"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def _data(self, frame: pd.DataFrame, y: Any) -> tuple[pd.DataFrame, list[str]]:
        """Return the frame with y's time and event, and the names of those two columns."""
        fields = getattr(getattr(y, "dtype", None), "names", None)
        if fields is None:
            time = check_array(
                column_or_1d(y, warn=True), ensure_2d=False, dtype=float, input_name="y"
            )
            return self._with_response(frame, time=time, event=np.ones(len(time), bool))
        if len(fields) != 2 or y.dtype[0].kind != "b":
            raise DataError("y must have two fields: the event, as True or False, then the time.")
        return self._with_response(frame, time=y[fields[1]], event=y[fields[0]])

    def fit(self, X: Any, y: Any, weights: Any = None) -> Self:
        """Fit the model to the rows of X and the outcomes y, with any weights, and return self."""
        data, (time, event) = self._data(self._frame(X, fitting=True), y)
        left = f"Surv({time}, {event})"
        self._fit(partial(cox, ties=self.ties), left, data, weights)
        return self

    def predict(self, X: Any) -> Floats:
        """Return each row's risk score, which is its log hazard ratio against the average row."""
        return self._predict(X, "linear").to_numpy(copy=True)

    def score(self, X: Any, y: Any) -> float:
        """Return Harrell's concordance of the risk scores, within any strata."""
        data, _ = self._data(self._frame(X), y)
        return cohort_scores(self.results_._without_rows, data)["concordance"]
