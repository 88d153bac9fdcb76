"""The estimator for a response of two or more classes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from ..api.constructors import glm
from ..arrays import Floats
from ..data.factors import tidy
from ..errors import check_choice
from ..families import CLASS_FAMILIES
from .base import FormulaEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, FormulaEstimator):
    """A penalized logistic, multinomial or ordinal model, as a scikit-learn classifier.

    The other parameters and attributes are those of `Regressor`, without `power` and `equal_var`.

    Parameters
    ----------
    family : {"binomial", "multinomial", "ordinal"}, optional
        The default is "binomial" for two classes, and "multinomial" for more. For "ordinal", y must
        be whole numbers, or an ordered Categorical.

    Attributes
    ----------
    classes_ : ndarray
        The sorted classes, in the order of the columns of `predict_proba`.
    coef_ : ndarray
        A row of coefficients for each class of a multinomial model, and otherwise one row. A
        binomial model's are for the second class.
    intercept_ : ndarray
        An intercept for each row of `coef_`, or minus an ordinal model's thresholds.

    Examples
    --------
    >>> import penformula as pf
    >>> from penformula.estimators import Classifier
    >>> births = pf.datasets.birthwt()
    >>> estimator = Classifier("age + lwt + smoke", lam=0.02).fit(births, births["race"])
    >>> estimator.classes_.tolist(), estimator.coef_.shape
    (['black', 'other', 'white'], (3, 3))
    """

    family: Any = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        family = CLASS_FAMILIES.get(self.family)
        tags.classifier_tags.poor_score = bool(family and family.is_ordered)  # on unordered classes
        return tags

    def fit(self, X: Any, y: Any, weights: Any = None) -> Self:
        """Fit the model to the rows of X and their classes y, with any weights, and return self."""
        labels = column_or_1d(y, warn=True)
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        name = self.family or ("binomial" if len(self.classes_) <= 2 else "multinomial")
        check_choice("family", name, ["binomial", *CLASS_FAMILIES])
        response: Any = codes
        if family := CLASS_FAMILIES.get(name):
            response = pd.Categorical.from_codes(codes, self.classes_)
            if family.is_ordered and isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
                response = pd.Categorical(y)
        data, (left,) = self._with_response(self._frame(X, fitting=True), y=response)
        self._fit(partial(glm, family=name), left, data, weights)
        self.coef_ = np.atleast_2d(self.coef_)
        self.intercept_ = np.atleast_1d(self.intercept_)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's probability of each of `classes_`."""
        predicted = self._predict(X, "mean")
        if isinstance(predicted, pd.Series):
            return np.column_stack([1 - predicted, predicted])
        classes = [tidy(label) for label in self.classes_.tolist()]
        return predicted.reindex(columns=classes, fill_value=0.0).to_numpy(copy=True)

    def predict(self, X: Any) -> Any:
        """Return the likeliest class of each row of X."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
