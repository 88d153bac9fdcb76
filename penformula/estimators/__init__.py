"""penformula's models as scikit-learn estimators, which need the extra `sklearn`."""

from .classifier import Classifier
from .regressor import Regressor
from .survival import SurvivalModel

__all__ = ["Classifier", "Regressor", "SurvivalModel"]
