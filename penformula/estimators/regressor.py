"""The estimator for a numeric response."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_array, column_or_1d

from ..api.constructors import glm
from ..arrays import Floats
from ..errors import check_choice
from ..families import GLM_FAMILIES
from .base import FormulaEstimator

_FAMILIES = [name for name, family in GLM_FAMILIES.items() if not family.has_classes]


@dataclass(eq=False, repr=False, kw_only=True)
class Regressor(RegressorMixin, FormulaEstimator):
    """A penalized linear or generalized linear model, as a scikit-learn regressor.

    X is an array, whose columns are called x0, x1 and so on, or a frame, which may hold factors. By
    default, `fit` tunes `lam` by cross-validation, as `Model.fit` does.

    Parameters
    ----------
    formula : str, default "."
        The right side of a formula, as for `penformula.glm`. The default is every column of X.
    family, power, penalty, gamma, l1_ratio, adaptive, standardize, groups, network, smoothing
        As in `penformula.glm`. For a response of classes, use `Classifier`.
    imputations, robust, equal_var
        As in `penformula.glm`.
    weights : str, optional
        The column of X that holds the weights. Other weights go to ``fit(X, y, weights=w)``. They
        are not called `sample_weight`, which promises the fit of repeated rows.
    missing : {"raise", "impute", "drop"}, default "raise"
        As in `penformula.glm`. Only with "impute" can a row with a missing value be predicted.
    context : dict, optional
        The values and functions that `formula` may name. The caller's variables are never used.
    lam, select, folds, repeats, seed, n_jobs
        As in `penformula.Model.fit`.

    Attributes
    ----------
    results_ : Results
        The fit, with its summary, tables and plots.
    coef_ : ndarray
        A coefficient for each of `coef_names_`, in the data's units.
    coef_names_ : ndarray
        The columns of `Model.exog` but the intercept. For numeric columns and the default
        `formula`, those are the columns of X.
    intercept_ : float
        The intercept.
    lam_ : float
        The strength of the penalty, whether chosen or given.

    Examples
    --------
    >>> import penformula as pf
    >>> from penformula.estimators import Regressor
    >>> births = pf.datasets.birthwt()
    >>> X = births[["age", "lwt", "race", "ui"]]
    >>> X.columns[Regressor(lam=100).fit(X, births["bwt"]).get_support()].tolist()
    ['lwt', 'race', 'ui']
    """

    family: Any = "gaussian"
    power: Any = None
    equal_var: Any = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        family = GLM_FAMILIES.get(self.family)
        tags.target_tags.positive_only = not (family and family.least_squares)
        return tags

    def fit(self, X: Any, y: Any, weights: Any = None) -> Self:
        """Fit the model to the rows of X and the response y, with any weights, and return self."""
        check_choice("family", self.family, _FAMILIES)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=float, input_name="y")
        data, (name,) = self._with_response(self._frame(X, fitting=True), y=y)
        self._fit(partial(glm, family=self.family, power=self.power), name, data, weights)
        return self

    def predict(self, X: Any) -> Floats:
        """Return the expected response of each row of X."""
        return self._predict(X, "mean").to_numpy(copy=True)
