"""Penalized regression by formula: group MCP, lasso Cox and collapsing ANOVA."""

from . import datasets
from .api.constructors import anova, cox, glm
from .api.loaded import LoadedResults, load
from .api.model import Model, Path
from .api.results import Results
from .errors import (
    DataError,
    FileError,
    FitError,
    FormulaError,
    LimitError,
    OptionError,
    PenformulaError,
)
from .version import VERSION as __version__

__all__ = [
    "DataError",
    "FileError",
    "FitError",
    "FormulaError",
    "LimitError",
    "LoadedResults",
    "Model",
    "OptionError",
    "Path",
    "PenformulaError",
    "Results",
    "__version__",
    "anova",
    "cox",
    "datasets",
    "glm",
    "load",
]
