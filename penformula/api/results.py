"""Results: a thin face on the modules that predict from, report on and judge a fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pandas as pd

from ..errors import UnavailableError, check_alpha, check_count, check_numbers
from ..fitting.criteria import residual_df
from ..fitting.penalized.procedure import with_criteria
from ..fitting.resampling.parallel import running
from ..inference import export, hazards, splitting, wald
from ..inference.means import Levels, means_table
from ..inference.posthoc import Method
from ..inference.table import is_corrected
from ..report import forest, lam_plots
from ..report.posthoc import Posthoc, posthoc
from ..report.summary import summarize
from ..report.tables import Summary
from ..results.fit import Fit
from ..results.without_rows import FitWithoutRows
from ..storage import privacy
from ..storage.model import ALWAYS, SOMETIMES, Saved
from ..validation.compare import compare
from ..validation.misgrouping import Misgrouping, misgrouping
from ..validation.stability import Stability, stability
from .base import BaseResults, check_resampling

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ModelType = TypeVar("ModelType")  # the model is kept for users, and never used here


class Results(BaseResults, Generic[ModelType]):
    """A fitted model.

    Attributes
    ----------
    model : Model
    method : str
    params : Series
        In the data's units, aligned with ``model.exog``. Zeros are exact.
    selected : list of str
        The penalized blocks that are in.
    lam, gamma, smoothing : float
    nobs, df_model, df_resid, llf, llnull, aic, bic, rsquared : float
        As in statsmodels, except that the gamma and Tweedie `llf` is at the dispersion that
        maximizes it. `llf` never includes the penalty.
    tuning : DataFrame
        The criteria at each lam that was tried; None if the fit is not penalized.
    steps : DataFrame
        The steps of a stepwise fit; otherwise None.

    Examples
    --------
    >>> import penformula as pf
    >>> fit = pf.glm("bwt ~ age + lwt + smoke + ht + ui", pf.datasets.birthwt()).fit(select="bic")
    >>> fit.compare(folds=None).index.tolist()
    ['penalized', 'unpenalized', 'stepwise']
    """

    def __init__(self, fit: Fit, model: ModelType) -> None:
        self._fit = fit
        self._predictor = fit.predictor
        self.model = model
        self.params = fit.predictor.params
        self.selected = fit.selected
        estimate = fit.estimate
        self.method = estimate.method
        self.lam = estimate.lam
        self.gamma = estimate.gamma
        self.smoothing = estimate.smoothing
        self.steps = estimate.steps
        self.nobs = fit.design.outcome.nobs
        self.df_model = estimate.df
        self.df_resid = residual_df(fit.design, estimate.df)
        statistics = fit.statistics
        self.llf = statistics.llf
        self.llnull = statistics.llnull
        self.aic = statistics.aic
        self.bic = statistics.bic
        self.rsquared = statistics.rsquared

    def __repr__(self) -> str:
        return (
            f"<Results: {self.method}, lam = {self.lam:.4g}, "
            f"{len(self.selected):,} of {self._fit.layout.n_selectable:,} selected>"
        )

    @property
    def _without_rows(self) -> FitWithoutRows:
        return self._fit.without_rows

    def _with_rows(self, purpose: str) -> Fit:
        return self._fit

    def _saved(self) -> Saved:
        fitted = self._without_rows
        table = None
        if is_corrected(fitted):
            table = self.table()
            fitted = replace(fitted, covariance=None)
        names = [*ALWAYS, *(name for name in SOMETIMES if hasattr(self, name))]
        left_out = privacy.left_out_factors(fitted)
        return Saved(
            without_rows=fitted,
            params=self._predictor.params[~self._fit.layout.are_columns_of(left_out)],
            attributes={name: getattr(self, name) for name in names},
            summary=summarize(self._fit, left_out),
            table=table,
            small_cells=privacy.small_cells(self._fit),
        )

    @cached_property
    def tuning(self) -> pd.DataFrame | None:
        """The criteria at each lam that was tried. After CV, it walks the path again for the df."""
        fit = self._fit
        tuning = fit.estimate.tuning
        if tuning is None or "df" in tuning:
            return tuning
        with running():
            return with_criteria(fit.design, fit.default.options, tuning)

    @property
    def rsquared_nagelkerke(self) -> float:
        """R squared over the largest that it could be, for binomial, count and Cox models."""
        if self._fit.statistics.rsquared_nagelkerke is None:
            raise UnavailableError("Nagelkerke's R squared is for binomial, count and Cox models.")
        return self._fit.statistics.rsquared_nagelkerke

    @property
    def dispersion(self) -> float:
        """Pearson's chi-squared over the residual degrees of freedom. Cox models have none."""
        if self._fit.dispersion is None:
            raise UnavailableError("A Cox model has no dispersion.")
        return self._fit.dispersion

    @property
    def theta(self) -> float:
        """Of a negative binomial fit, whose variance is mean + mean^2 / theta."""
        family = self._fit.design.outcome.family
        if not family.shape_parameters:
            raise UnavailableError('Only family="negbin" has a theta.')
        return family.shape

    @cached_property
    def fittedvalues(self) -> pd.Series:
        """`predict` on the training rows."""
        return self.predict()

    @cached_property
    def resid(self) -> pd.Series:
        """Response minus fit; for Cox, the martingale residuals."""
        outcome = self._fit.design.outcome
        return pd.Series(outcome.family.residuals(outcome, self._fit.eta), self._fit.index)

    @property
    def bse(self) -> pd.Series:
        """Standard errors, for the unpenalized fit."""
        return wald.params_table(self._fit)["std err"].rename(None)

    @property
    def pvalues(self) -> pd.Series:
        """Wald p-values, for the unpenalized fit."""
        return wald.params_table(self._fit)["p"].rename(None)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals, for the unpenalized fit.

        Parameters
        ----------
        alpha : float, default 0.05

        Returns
        -------
        DataFrame
            The lower bounds in column 0, and the upper ones in column 1.
        """
        check_alpha(alpha)
        return wald.params_table(self._fit, alpha)[["lower", "upper"]].set_axis([0, 1], axis=1)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`, for the unpenalized fit.

        Returns
        -------
        DataFrame
        """
        root = wald.params_root(self._fit)
        return pd.DataFrame(root @ root.T, self.params.index, self.params.index)

    def means(self, factor: str, by: str | None = None) -> pd.DataFrame:
        """A factor's adjusted means in the unpenalized model, as R's emmeans gives them.

        Other factors' levels count equally, and covariates are at their means.

        Parameters
        ----------
        factor : str
            Its column, or its term.
        by : str, optional
            Another factor, for means at each of its levels.

        Returns
        -------
        DataFrame
            A row for each level: its count `n`, its `raw` mean, the adjusted `mean` with its 95%
            interval from `lower` to `upper`, and its `cluster` in this fit. Means are on the
            response's scale; for Cox they are hazard ratios to the average row. One that the data
            leave open, as in an empty cell, is NaN.

        References
        ----------
        Searle, Speed and Milliken (1980). Population marginal means in the linear model.
        The American Statistician 34, 216-221.

        Examples
        --------
        >>> import penformula as pf
        >>> fit = pf.anova("bwt ~ race + lwt", pf.datasets.birthwt()).fit()
        >>> fit.means("race")["mean"].round().tolist()
        [2640.0, 2851.0, 3092.0]
        """
        with running():
            return means_table(self._fit, Levels.of(self._fit, factor, by))

    def summary(self) -> Summary:
        """The model, the fit and its coefficients.

        Returns
        -------
        Summary
            Tables and notes that print, render in a notebook, and export.
        """
        with running():
            return summarize(self._fit)

    def refit(self) -> Results[ModelType]:
        """The selected structure, with fused levels merged, fitted without shrinkage.

        Returns
        -------
        Results
        """
        with running():
            return Results(self._fit.refit(), self.model)

    def to_statsmodels(self) -> Any:
        """statsmodels' own unpenalized fit of the selected structure.

        Returns
        -------
        results of OLS, WLS, GLM or PHReg
            Its p-values take no account of the selection.
        """
        with running():
            return export.to_statsmodels(self._fit)

    def to_lifelines(self) -> Any:
        """lifelines' own unpenalized fit of the selected structure.

        Returns
        -------
        CoxPHFitter
            Its ``training_data`` is the frame to pass to ``check_assumptions``.
        """
        with running():
            return export.to_lifelines(self._fit)

    def check_hazards(self) -> pd.DataFrame:
        """The test of proportional hazards in the refit, by the method of R's ``cox.zph``.

        The rows of an interaction and its margins depend on the contrasts. They are R's if the
        factor is written as ``C(f, Treatment)``.

        Returns
        -------
        DataFrame
            `chisq`, `df` and `p` for each term that is in, and for all of them as "GLOBAL". A
            small p says that the hazard ratio changes with time.

        References
        ----------
        Grambsch and Therneau (1994). Proportional hazards tests and diagnostics based on weighted
        residuals. Biometrika 81, 515-526.

        Examples
        --------
        >>> import penformula as pf
        >>> model = pf.cox("Surv(time, status == 2) ~ age + edema", pf.datasets.pbc())
        >>> model.fit().check_hazards().index.tolist()
        ['age', 'edema', 'GLOBAL']
        """
        with running():
            return hazards.check_hazards(self._fit)

    def posthoc(
        self, factor: str, method: Method = "tukey", control: Any = None, alpha: float = 0.05
    ) -> Posthoc:
        """Classical pairwise tests of a factor's adjusted means, beside this fit's clusters.

        Parameters
        ----------
        factor : str
        method : {"tukey", "games-howell", "bonferroni", "snk", "dunnett"}, default "tukey"
            Games-Howell allows each level its own variance, in a model of one factor.
        control : optional
            The level that Dunnett's test compares the others with.
        alpha : float, default 0.05

        Returns
        -------
        Posthoc
            A summary with `anova`, `variances`, `means`, `pairs` and `contradictions`. Levels
            that share one of the `letters` in `means` do not differ in the tests.

        References
        ----------
        Hochberg and Tamhane (1987). Multiple Comparison Procedures. Wiley.
        """
        with running():
            return posthoc(self._fit, factor, method, control, alpha)

    def compare(
        self,
        *others: Any,
        folds: Any = 5,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """This fit beside the unpenalized and stepwise fits, in sample and held out.

        Parameters
        ----------
        *others
            More fits to the same rows: penformula's, statsmodels' or lifelines'.
        folds : int, array of labels or None, default 5
            None skips the held-out columns.
        seed, n_jobs, progress
            As for `Model.fit`.

        Returns
        -------
        DataFrame
            A row for each fit. Each held-out metric has a column ending in `_diff_se`: the
            standard error over folds of its difference from the first row's. A fit that does
            not exist has its reason in `note`.
        """
        check_count("seed", seed, 0)
        fits = [other._fit if isinstance(other, Results) else other for other in others]
        with running(n_jobs, progress):
            return compare(self._fit, fits, folds, seed)

    def stability(
        self,
        repeats: int = 200,
        *,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Stability:
        """How often each block is selected, and each pair of levels fused, over half-samples.

        Parameters
        ----------
        repeats : int, default 200
        seed, n_jobs, progress
            As for `Model.fit`.

        Returns
        -------
        Stability

        References
        ----------
        Meinshausen and Bühlmann (2010). Stability selection. JRSS B 72, 417-473.
        """
        check_resampling(repeats, seed)
        with running(n_jobs, progress):
            return stability(self._fit, repeats, seed)

    def infer(
        self,
        repeats: int = 50,
        *,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Adjusted effects, with intervals and p-values that are valid after selection.

        Each block is adjusted for the predictors of the outcome and for its own. Free terms are
        tested on all rows, and the others by repeated sample splitting.

        Parameters
        ----------
        repeats : int, default 50
        seed, n_jobs, progress
            As for `Model.fit`.

        Returns
        -------
        DataFrame
            A row for each block: its `pvalue`, the share of splits that `tested` it, and the
            number of splits that `failed`. A block of one column has an `estimate`, on the scale
            of the coefficients, and a 95% interval from `lower` to `upper`, which is infinite if
            too few splits bound it. For a factor of two levels, `comparison` says which is set
            against which. Penalized blocks' p-values and intervals hold for all of them together.

        References
        ----------
        Meinshausen, Meier and Bühlmann (2009). P-values for high-dimensional regression.
        JASA 104, 1671-1681.

        Belloni, Chernozhukov and Hansen (2014). Inference on treatment effects after selection
        among high-dimensional controls. Review of Economic Studies 81, 608-650.
        """
        check_resampling(repeats, seed)
        with running(n_jobs, progress):
            return splitting.infer(self._fit, repeats, seed)

    def misgrouping(
        self,
        rates: Sequence[float] = (0, 0.05, 0.1, 0.2),
        repeats: int = 100,
        *,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Misgrouping:
        """What is selected, and how well it predicts, when variables are put in wrong groups.

        Parameters
        ----------
        rates : list of float, default (0, 0.05, 0.1, 0.2)
            The shares of the grouped variables to move.
        repeats : int, default 100
            Regroupings at each rate.
        seed, n_jobs, progress
            As for `Model.fit`.

        Returns
        -------
        Misgrouping
        """
        check_resampling(repeats, seed)
        shares = check_numbers("rates", rates, at_least=0)
        with running(n_jobs, progress):
            return misgrouping(self._fit, shares, repeats, seed)

    def plot_path(self, ax: Axes | None = None) -> Axes:
        """Draw the coefficients against lam, with the selected terms named and the choice marked.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        with running():
            return lam_plots.plot_path(self._fit, ax)

    def plot_tuning(self, ax: Axes | None = None) -> Axes:
        """Draw the criterion against lam, with a curve for each gamma.

        After ``select="test"``, draw the tests that decided, against the number of clusters.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        return lam_plots.plot_tuning(self._fit, ax)

    def plot_effects(self, factor: str | None = None, ax: Axes | None = None) -> Axes:
        """Draw a forest plot of `table`, or the effect of one column.

        Parameters
        ----------
        factor : str, optional
            A factor gives the forest plot of its levels; if it is collapsed, or in `anova`, its
            `means` and clusters. A numeric column gives its fitted curve against its median, with
            a band if the fit is unpenalized.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        return forest.plot_effects(self._fit, factor, ax)
