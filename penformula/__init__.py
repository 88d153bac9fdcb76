"""Penalized regression by formula: group MCP, lasso Cox and collapsing ANOVA."""

from . import datasets
from .api import anova, cox, glm
from .errors import DataError, FitError, FormulaError, LimitError, OptionError, PenformulaError
from .model import Model, Path
from .results import Results

__all__ = [
    "DataError",
    "FitError",
    "FormulaError",
    "LimitError",
    "Model",
    "OptionError",
    "Path",
    "PenformulaError",
    "Results",
    "anova",
    "cox",
    "datasets",
    "glm",
]
