"""A fit's numbers: parameters, statistics and predictions. `Results` adds what is built on them."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import OptionError, check_choice
from ..families.baseline import read_times, survival_curves
from ..fitting.estimate import Estimate, Procedure
from ..fitting.likelihood import Statistics
from ..formula.table import Table
from . import effects

if TYPE_CHECKING:
    from ..api.model import Model


class _Unavailable(OptionError, AttributeError):
    """This kind of fit has no such attribute."""


class Fitted:
    def __init__(self, model: Model, estimate: Estimate, procedure: Procedure) -> None:
        self.model, self._estimate, self._procedure = model, estimate, procedure
        self._built, self._design, self._layout = model._built, model._design, model._design.layout
        self.method, self.df_model = estimate.method, estimate.df
        self.lam, self.gamma, self.smoothing = estimate.lam, estimate.gamma, estimate.smoothing
        self.tuning, self.steps = estimate.tuning, estimate.steps
        self.selected = [self._layout.blocks[b].name for b in estimate.active]
        self.params = pd.Series(self._layout.to_params @ estimate.coefficients, self._layout.names)
        self.nobs, self.df_resid = (
            self._design.outcome.nobs,
            effects.residual_df(self._design, estimate.df),
        )
        self._eta = self._design.eta(estimate.coefficients)
        self._statistics = statistics = Statistics.of(self._design, self._eta, estimate.df)
        self.llf, self.llnull = statistics.llf, statistics.llnull
        self.aic, self.bic, self.rsquared = statistics.aic, statistics.bic, statistics.rsquared

    def __repr__(self) -> str:
        return (
            f"<Results: {self.method}, lam = {self.lam:.4g}, "
            f"{len(self.selected):,} of {self._layout.choices:,} selected>"
        )

    @property
    def rsquared_nagelkerke(self) -> float:
        if self._statistics.rsquared_nagelkerke is None:
            raise _Unavailable("Nagelkerke's R squared is for binomial, poisson and Cox models.")
        return self._statistics.rsquared_nagelkerke

    @cached_property
    def fittedvalues(self) -> pd.Series:
        """`predict` on the training rows."""
        return pd.Series(self._design.outcome.mean(self._eta), self._built.sample.index)

    @cached_property
    def resid(self) -> pd.Series:
        """Response minus fit; for Cox, the martingale residuals."""
        return pd.Series(self._design.outcome.residual(self._eta), self._built.sample.index)

    def _root(self) -> Array:
        root = self._estimate.root
        if root is None:
            raise _Unavailable(
                "Classical errors and p-values are not valid after selection or shrinkage. "
                "Use infer(), or the model's fit_unpenalized()."
            )
        return self._layout.to_params[:, root.rows] @ root.values

    def _wald(self, alpha: float = 0.05) -> pd.DataFrame:
        table = effects.wald_table(
            self._design, self.df_model, self.params.to_numpy(), self._root(), alpha
        )
        return table.set_axis(self.params.index)

    @property
    def bse(self) -> pd.Series:
        """Standard errors, for the unpenalized fit."""
        return self._wald()["std err"].rename(None)

    @property
    def pvalues(self) -> pd.Series:
        """Wald p-values, for the unpenalized fit."""
        return self._wald()["p"].rename(None)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals in columns 0 and 1, for the unpenalized fit."""
        if not 0 < alpha < 1:
            raise OptionError(f"alpha must be between 0 and 1, not {alpha!r}.")
        return self._wald(alpha)[["lower", "upper"]].set_axis([0, 1], axis=1)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`, for the unpenalized fit."""
        root = self._root()
        return pd.DataFrame(root @ root.T, self.params.index, self.params.index)

    def effects(self, factor: str) -> pd.DataFrame:
        """A row for every level: its count `n`, its `effect` (they sum to zero) and `cluster`."""
        term = self._layout.find_factor(factor)
        return effects.effects_table(self._layout, term, self._estimate.coefficients)

    def partition(self, factor: str) -> list[list[Any]]:
        """The levels in clusters of exactly equal effect, from the lowest effect up."""
        term = self._layout.find_factor(factor)
        return effects.partition(self._layout, term, self._estimate.coefficients)

    def predict(self, new: Any = None, which: str = "mean") -> pd.Series:
        """Predictions on `new`'s index; by default for the training rows.

        Parameters
        ----------
        new : DataFrame or dict, optional
            It needs only the columns that the fit selected. A row that lacks one gets NaN.
        which : {"mean", "linear"}
            For Cox, "mean" is the hazard ratio to the average training row.
        """
        check_choice("which", which, ("mean", "linear"))
        if new is None:
            eta, index = self._eta, self._built.sample.index
        else:
            table = Table(new)
            eta = self._built.encoder.linear(self._layout, self._estimate.coefficients, table)
            index = table.frame.index
        return pd.Series(
            self._design.outcome.mean(eta) if which == "mean" else eta, index, copy=True
        )

    def predict_survival_function(self, new: Any, times: Any = None) -> pd.DataFrame:
        """Survival curves of a Cox fit: a row for each time, and a column for each row of `new`.

        The default times are all those of the training rows. Past the longest follow-up in a row's
        stratum, its survival is NaN.
        """
        risk = self._design.outcome.risk
        if not risk:
            raise OptionError("Survival curves need a Cox model.")
        eta, stratum = self.predict(new, "linear"), self._built.encoder.stratum(Table(new))
        times = np.unique(risk.stop) if times is None else read_times(times)
        curves = survival_curves(self._design.outcome, self._eta, np.asarray(eta), stratum, times)
        return pd.DataFrame(curves, times, eta.index)
