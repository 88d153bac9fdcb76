"""A model that has been loaded from a file."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping
from typing import Any, NoReturn

import pandas as pd

from ..errors import UnavailableError
from ..report.tables import Summary
from ..results.without_rows import FitWithoutRows
from ..storage import file
from ..storage.model import SOMETIMES, Saved
from .base import BaseResults
from .results import Results


class LoadedResults(BaseResults):
    """A fit without its training rows. It is made by `load`.

    Attributes
    ----------
    formula, family : str
    params, selected, method, lam, nobs, llf, aic, bic, rsquared
        And the other numbers of `Results`.
    """

    def __init__(self, saved: Saved) -> None:
        self._stored = saved
        self._predictor = saved.without_rows.predictor
        self.formula = self._predictor.spec.formula
        self.family = self._predictor.spec.family.name
        self.params = saved.params.copy()

    def __repr__(self) -> str:
        return f"<LoadedResults: {self.method}, {self.formula}>"

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name in self._stored.attributes:
            return self._stored.attributes[name]
        if name in SOMETIMES:
            raise UnavailableError(f"A {self.family} model has no {name}.")
        if name in ("model", "steps") or (name[0] != "_" and hasattr(Results, name)):
            self._with_rows(name)
        raise AttributeError(f"'LoadedResults' object has no attribute {name!r}")

    @property
    def _without_rows(self) -> FitWithoutRows:
        return self._stored.without_rows

    def _with_intervals(self) -> FitWithoutRows:
        if self._stored.table is not None:
            self._with_rows("With few clusters of rows, any interval but those of table()")
        return self._without_rows

    def _saved(self) -> Saved:
        return self._stored

    def _with_rows(self, purpose: str) -> NoReturn:
        raise UnavailableError(
            f"{purpose} needs the training rows, and a saved model holds none. Fit the model again."
        )

    def table(
        self, reference: Mapping[str, Any] | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        if self._stored.table is not None and not reference and alpha == 0.05:
            return self._stored.table.copy()
        return super().table(reference, alpha)

    def summary(self) -> Summary:
        """The summary as it was when the model was saved.

        Returns
        -------
        Summary
        """
        return copy.deepcopy(self._stored.summary)


def load(path: str | os.PathLike[str]) -> LoadedResults:
    """Open a file that `Results.save` wrote. It runs no code from the file.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    LoadedResults
        It predicts, prints its summary and table, and validates on new data.
    """
    return LoadedResults(file.read(path))
