"""The function `load`, and the `LoadedResults` that it reads from a saved model's file."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NoReturn

import pandas as pd

from ..arrays import Floats
from ..errors import UnavailableError, check_count
from ..fitting.resampling.parallel import running
from ..inference.table import Per
from ..report.tables import Summary
from ..results.predictor import Predictor
from ..results.without_rows import FitWithoutRows
from ..storage import file
from ..storage.model import SOMETIMES, Saved
from .base import BaseResults, compare_fits, named
from .results import Results


class LoadedResults(BaseResults):
    """A fitted model that `load` has read from a file, without its training rows.

    A loaded model can predict new rows, report its effects, and be validated on an external cohort.
    The members of `Results` that are not listed here need the training rows, and raise an error
    that says so. The small-sample correction for few clusters of rows needs them too, as does the
    variance of a very small cell. Such a model keeps only the intervals of the default `table`.

    The statistics below have exactly the values of the saved fit, and `Results` defines them.

    Attributes
    ----------
    formula : str
        The formula, as it was written.
    family : str
        The name of the family, such as "gaussian", "binomial" or "cox".
    method : str
        The name of the fitting method, such as "lasso".
    params : Series or DataFrame
        The coefficients. Factors that were not selected are left out of the file, and so of
        `params`.
    selected : list of str
        The names of the selected blocks (penalized terms, or groups of terms).
    lam : float
        The strength of the penalty.
    gamma : float or None
        The concavity parameter of MCP or SCAD.
    smoothing : float or None
        The strength of the network's penalty.
    l1_ratio : float or None
        The mix of the penalty with ridge. A file that does not record it gives None.
    nobs : int
        The number of training rows that were used.
    df_model : float
        The model's degrees of freedom, without the intercept.
    df_resid : float
        The residual degrees of freedom.
    llf : float
        The log-likelihood.
    llnull : float
        The log-likelihood of the null model.
    aic : float
        Akaike's information criterion.
    bic : float
        The Bayesian information criterion.
    rsquared : float
        Cox and Snell's R squared, on the training rows.
    rsquared_nagelkerke : float
        Nagelkerke's R squared. Gaussian, gamma and Tweedie models do not have it.
    dispersion : float
        Pearson's estimate of the dispersion. Cox, ordinal and multinomial models do not have it.
    theta : float
        The negative binomial's shape parameter. Other families do not have it.
    """

    def __init__(self, saved: Saved) -> None:
        self._stored = saved
        self._predictor = replace(self._risk_predictor, causes=None)
        self.formula = self._predictor.spec.formula
        self.family = self._predictor.spec.family.name
        self.params = saved.params.copy()

    def __repr__(self) -> str:
        return f"<LoadedResults: {self.method}, {self.formula}>"

    def __getattr__(self, name: str) -> Any:
        """Return a saved statistic, or explain why a member of `Results` is not available."""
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

    @property
    def _risk_predictor(self) -> Predictor:
        return self._stored.without_rows.predictor

    def _with_intervals(self) -> FitWithoutRows:
        # A stored table replaces the covariance if the intervals' degrees of freedom need the rows.
        if self._stored.table is not None:
            self._with_rows(
                "With few clusters or very small cells, any interval but those of table()"
            )
        return self._without_rows

    def _cut_points(self, groups: int) -> Floats | None:
        stored = self._stored.cut_points
        if stored and groups not in stored:
            self._with_rows(f"plot_risk_groups() with over {max(stored)} groups")
        return stored.get(groups)

    def _saved(self) -> Saved:
        return self._stored

    def _with_rows(self, purpose: str) -> NoReturn:
        raise UnavailableError(
            f"{purpose} needs the training rows, and a saved model holds none. Fit the model again."
        )

    def table(
        self, reference: Mapping[str, Any] | None = None, alpha: float = 0.05, *, per: Per = "unit"
    ) -> pd.DataFrame:
        if self._stored.table is not None and not reference and alpha == 0.05 and per == "unit":
            return self._stored.table.copy()
        return super().table(reference, alpha, per=per)

    def compare(
        self, *others: Any, data: Any = None, times: Any = None, seed: int = 0
    ) -> pd.DataFrame:
        """Compare this model with others on an external cohort, as `Results.compare` does.

        Parameters
        ----------
        *others
            Other fits or loaded models of the same response.
        data : DataFrame or dict
            The external cohort. Only the rows that every model can predict are used.
        times : float or list of float, optional
            For Cox models, the times at which to add `brier`, `auc` and `observed_expected`.
        seed : int, default 0
            The seed for the random assignment of rows to the jackknife's groups.

        Returns
        -------
        DataFrame
            A row for each model, with its metrics and their differences from this model's.
        """
        if data is None or not others:
            self._with_rows("compare() without both other models and data")
        check_count("seed", seed, 0)
        with running():
            return compare_fits(named([self, *others]), data, times, seed)

    def summary(self) -> Summary:
        """Return the summary that was saved with the model.

        Returns
        -------
        Summary
            The tables and notes of `Results.summary`, without the factors that were not selected.
        """
        return copy.deepcopy(self._stored.summary)


def load(path: str | os.PathLike[str]) -> LoadedResults:
    """Load a model that `Results.save` wrote, in this release or an earlier one.

    Loading runs no arbitrary code from the file.

    Parameters
    ----------
    path : str or path-like
        The JSON file to read.

    Returns
    -------
    LoadedResults
        The fitted model, which can predict, report its effects, and be validated on new data.

    Raises
    ------
    FileError
        If the file is not a saved model, is damaged or edited, or has a later format.

    Examples
    --------
    >>> import tempfile
    >>> import penformula as pf
    >>> fit = pf.glm("bwt ~ lwt", pf.datasets.birthwt()).fit_unpenalized()
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/model.json")
    ...     loaded = pf.load(f"{folder}/model.json")
    >>> loaded.predict({"lwt": [100, 150]}).round().tolist()
    [2813.0, 3034.0]
    """
    return LoadedResults(file.read(path))
