"""What the three estimators share: their options, and the steps from X and y to a fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from ..api.constructors import Options
from ..api.model import Model
from ..data.table import Table
from ..errors import DataError, OptionError, listing


@dataclass(eq=False, repr=False)
class FormulaEstimator(BaseEstimator):
    """The base of the estimators. `Regressor` describes the options, which are its fields."""

    formula: str = "."
    _: KW_ONLY
    penalty: Any = "lasso"
    gamma: Any = None
    l1_ratio: Any = 1.0
    adaptive: Any = None
    standardize: Any = True
    weights: Any = None
    groups: Any = None
    network: Any = None
    smoothing: Any = None
    missing: Any = "raise"
    imputations: Any = None
    robust: Any = None
    context: Any = None
    lam: Any = None
    select: Any = None
    folds: Any = None
    repeats: Any = None
    seed: Any = 0
    n_jobs: Any = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = self.missing != "raise"
        return tags

    def _frame(self, X: Any, fitting: bool = False) -> pd.DataFrame:
        """Return X as a frame with the training columns' names: for an array, x0, x1 and so on."""
        if not fitting:
            check_is_fitted(self)
        if hasattr(X, "columns"):  # a frame may hold factors, so it stays as it is
            validate_data(self, X, reset=fitting, skip_check_array=True)
            frame = Table(X).frame
        else:
            array = validate_data(
                self,
                X,
                reset=fitting,
                dtype=float,
                ensure_all_finite=self.missing == "raise" or "allow-nan",
                ensure_min_samples=2 if fitting else 1,
            )
            frame = pd.DataFrame(array).add_prefix("x")
        if fitting:
            self._columns = frame.columns
        return frame.set_axis(self._columns, axis=1)

    def _with_response(
        self, frame: pd.DataFrame, **response: Any
    ) -> tuple[pd.DataFrame, list[str]]:
        """Return the frame with the response's columns added by position, and their free names."""
        check_consistent_length(frame, *response.values())
        names = []
        for name in response:
            while name in frame:
                name += "_"
            names.append(name)
        added = pd.DataFrame(dict(zip(names, response.values()))).set_axis(frame.index)
        return pd.concat([frame, added], axis=1), names

    def _fit(
        self,
        constructor: Callable[..., Model],
        left: str,
        data: pd.DataFrame,
        weights: Any,
    ) -> None:
        """Fit the model whose left side is `left`, and set the fitted attributes."""
        if not isinstance(self.formula, str) or "~" in self.formula.lstrip()[1:]:
            raise OptionError(f'formula is only a right side, like "a + b", not {self.formula!r}.')
        parameters = self.get_params(deep=False)
        options = {name: parameters.get(name) for name in Options.__annotations__}
        options["context"] = self.context or {}
        if weights is not None:
            if self.weights is not None:
                raise OptionError("Give weights either to the estimator or to fit(), not to both.")
            options["weights"] = np.asarray(weights)
        given = {name: value for name, value in options.items() if value is not None}
        model = constructor(f"{left} ~ {self.formula.lstrip(' ~')}", data, **given)
        self.results_ = model.fit(
            self.lam,
            select=self.select,
            folds=self.folds,
            repeats=self.repeats,
            seed=self.seed,
            n_jobs=self.n_jobs,
            progress=False,
        )
        self.lam_ = self.results_.lam

        layout = self.results_._fit.layout
        params = self.results_.params.to_numpy().T
        self.coef_ = params[..., layout.firsts[0] : layout.firsts[-1]].copy()
        self.coef_names_ = np.array(layout.names[layout.firsts[0] :], object)
        self.intercept_ = params[..., : layout.firsts[0]].sum(axis=-1)
        if thresholds := self.results_._fit.design.outcome.family.thresholds:
            self.intercept_ = -params[-thresholds:]

    def _predict(self, X: Any, which: Any) -> pd.Series | pd.DataFrame:
        """Return the predictions of `results_`, or raise an error if a row can have none."""
        frame = self._frame(X)
        predicted = self.results_.predict(frame, which)
        lacking = pd.DataFrame(predicted).isna().any(axis=1).to_numpy()
        if lacking.any():
            raise DataError(
                f"The rows {listing(frame.index[lacking])} lack a value (NaN) that the model "
                'needs. Fit it with missing="impute".'
            )
        return predicted

    def get_support(self, indices: bool = False) -> Any:
        """Return which columns of X the fitted model's terms use.

        Parameters
        ----------
        indices : bool, default False
            Whether to return the columns' positions, in place of a mask.

        Returns
        -------
        ndarray
            True for each column that is part of a selected or a free term, or their positions.
        """
        check_is_fitted(self)
        fit = self.results_._fit
        used = set(fit.training.spec.columns_of(fit.nonzero_terms))
        support = np.array(
            [name in used for name in Table(pd.DataFrame(columns=self._columns)).places]
        )
        return np.flatnonzero(support) if indices else support
