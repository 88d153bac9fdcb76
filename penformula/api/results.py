"""`Results`, whose methods call the modules that report on, test and validate a fit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..design.classes import by_row, params_index
from ..errors import OptionError, UnavailableError, check_alpha, check_count, check_numbers
from ..fitting.penalized.procedure import with_criteria
from ..fitting.resampling.parallel import running
from ..inference import export, hazards, odds, wald
from ..inference.anova import anova
from ..inference.infer import infer
from ..inference.means import By, Levels
from ..inference.means_table import means_table
from ..inference.posthoc import Method
from ..inference.table import intervals_need_rows
from ..report import forest, lam_plots, residuals
from ..report.posthoc import Posthoc, posthoc
from ..report.summary import summarize
from ..report.tables import Summary
from ..results.fit import Fit
from ..results.predictor import Predictor
from ..results.without_rows import FitWithoutRows
from ..storage import privacy
from ..storage.model import ALWAYS, SAVED_GROUPS, SOMETIMES, Saved
from ..validation.compare import compare, rival_fits
from ..validation.grouping import cut_points
from ..validation.misgrouping import Misgrouping, misgrouping
from ..validation.stability import Stability, stability, stability_selection
from .base import BaseResults, check_resampling, compare_fits, named

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Stands for Model, whose module imports this one. Results only keeps the model for users.
ModelType = TypeVar("ModelType")


class Results(BaseResults, Generic[ModelType]):
    """A fitted model, with methods to report it, predict from it and validate it.

    `Model.fit`, `Model.fit_unpenalized` and `Model.fit_stepwise` return Results. Start with
    `summary`. Ordinary standard errors are not valid after selection or shrinkage, so only a fit
    from `Model.fit_unpenalized` has `bse`, `pvalues`, `conf_int` and `cov_params`. For other fits,
    use `infer`.

    A *block* is a term, or a group of terms, that enters or leaves the model as a whole.

    With imputed values, an unpenalized fit and one from ``select="test"`` are pooled over the
    imputations. Their `llf`, `aic`, `bic` and `rsquared` are then means over the imputations.

    Attributes
    ----------
    model : Model
        The model that was fitted.
    method : str
        The name of the fitting method, such as "lasso", "group MCP" or "stepwise".
    params : Series or DataFrame
        The coefficients of the columns of `Model.exog`, in the data's units. A block that was not
        selected has coefficients of exactly 0. In an unpenalized fit, an aliased column (a linear
        combination of the others) also has 0, and a coefficient that separation leaves without an
        estimate is NaN. An ordinal model has its thresholds last, and no intercept. A multinomial
        model has a column for each class, here and in `bse` and `pvalues`, and each row sums to 0.
        `conf_int` and `cov_params` are then indexed by class and name.
    selected : list of str
        The names of the penalized blocks that are in the model. Terms in ``free()`` are always in
        the model, and are not listed.
    lam : float
        The strength of the penalty, which is 0 for an unpenalized fit, a stepwise fit or a `refit`.
        After ``select="ebic"`` or ``select="test"``, the coefficients are not shrunk, and `lam`
        only locates the selected model on the path of penalized fits.
    gamma : float or None
        The concavity parameter of MCP or SCAD, or None if the fit has no such penalty.
    smoothing : float or None
        The strength of the network's penalty, or None if the fit has no such penalty.
    l1_ratio : float or None
        The mix of the penalty with ridge, from 1 for no ridge to 0 for ridge alone, or None if no
        penalty chose the fit.
    steps : DataFrame or None
        The moves of a stepwise fit, or None for any other fit. Each row has the `action`, the
        `term` that entered or left, the model's `df` after the move, and the `pvalue`, `aic` or
        `bic` that decided the move.
    nobs : int
        The number of rows used, whatever their weights.
    df_model : float
        The degrees of freedom, without the intercept. For the lasso on single columns, this is the
        number of non-zero coefficients. With a ridge penalty, a network, or shrunken blocks of
        several columns, it is the effective degrees of freedom, and need not be a whole number.
    df_resid : float
        The residual degrees of freedom: ``nobs - df_model``, less 1 for any intercept.
    llf : float
        The log-likelihood, without the penalty. For a Cox model, it is the log partial likelihood.
        For the gamma and Tweedie families, it is evaluated at the dispersion that maximizes it,
        whereas statsmodels uses Pearson's estimate. With ``Error()``, it is the ordinary and not
        the restricted log-likelihood, at the variances that maximize it.
    llnull : float
        The log-likelihood of the null model, which has only the intercept and the offset, if any.
    aic : float
        Akaike's information criterion, ``-2 llf + 2 k``. The number of parameters k is `df_model`,
        plus 1 for any intercept, plus 1 for a negative binomial's `theta`, plus 1 for each error
        stratum.
    bic : float
        The Bayesian information criterion, ``-2 llf + k log(N)``. N is the number of rows, or of
        events in a Cox model. With frequency weights and no ``cluster()``, N counts people.
    rsquared : float
        Cox and Snell's R squared, ``1 - exp(-2 (llf - llnull) / n)``, where n counts the rows, or
        the binomial trials or people that they stand for. For the gaussian family, this is the
        ordinary R squared. It describes the training rows, and so is optimistic; see `validate`.

    Examples
    --------
    >>> import penformula as pf
    >>> fit = pf.glm("bwt ~ age + lwt + smoke + ht + ui", pf.datasets.birthwt()).fit(select="bic")
    >>> fit.selected
    ['lwt', 'smoke', 'ht', 'ui']
    >>> print(fit.params["age"])
    0.0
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
        self.l1_ratio = estimate.l1_ratio
        self.steps = estimate.steps
        self.nobs = fit.design.outcome.nobs
        self.df_model = estimate.df
        self.df_resid = self.nobs - estimate.df - fit.design.n_constants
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

    @property
    def _risk_predictor(self) -> Predictor:
        return self._fit.risk_predictor

    def _with_rows(self, purpose: str) -> Fit:
        return self._fit

    def _cut_points(self, groups: int) -> Floats:
        return cut_points(self._fit.predicted, self._fit.design.outcome.people, groups)

    def _saved(self) -> Saved:
        """Collect what a saved file holds, without the factors that were not selected."""
        fitted = replace(self._without_rows, predictor=self._risk_predictor)
        table = None
        # If the intervals' degrees of freedom need the rows, the file gets the finished table in
        # place of the covariance, whose intervals would be too narrow.
        if intervals_need_rows(fitted):
            table = self.table()
            fitted = replace(fitted, covariance=None)
        names = [*ALWAYS, *(name for name in SOMETIMES if hasattr(self, name))]
        left_out = privacy.left_out_factors(fitted)
        params = self._predictor.params
        shown = np.ones(len(params), bool)  # any thresholds come after the columns
        shown[: len(self._fit.layout.names)] = ~self._fit.layout.are_columns_of(left_out)
        return Saved(
            without_rows=fitted,
            params=params[shown],
            attributes={name: getattr(self, name) for name in names},
            summary=summarize(self._fit, left_out),
            table=table,
            small_cells=privacy.small_cells(self._fit, fitted),
            cut_points={k: self._cut_points(k) for k in SAVED_GROUPS if self._predictor.baseline},
        )

    @cached_property
    def tuning(self) -> pd.DataFrame | None:
        """The criteria of every penalized fit that was tried, as a DataFrame.

        Each row has the fit's `gamma` (NaN for the lasso), any `smoothing`, its `l1_ratio` if that
        was tuned, its `lam`, its degrees of freedom `df`, and its `aic`, `bic` and `gcv`.
        ``select="ebic"`` adds `ebic`.
        Cross-validation adds the held-out deviance `cv`, its standard error `cv_se`, and for a Cox
        model the cross-validated partial log-likelihood `cvl`. The value is None for an unpenalized
        fit, a stepwise fit or a `refit`.

        Cross-validation does not need `df`, so the first use of `tuning` after cross-validation
        computes the path of fits again.
        """
        fit = self._fit
        tuning = fit.estimate.tuning
        if tuning is None or "df" in tuning:
            return tuning
        with running():
            return with_criteria(fit.design, fit.options, fit.estimate.setting, tuning)

    @property
    def rsquared_nagelkerke(self) -> float:
        """Nagelkerke's R squared, which is `rsquared` divided by its largest possible value.

        Gaussian, gamma and Tweedie models do not have this attribute.
        """
        if self._fit.statistics.rsquared_nagelkerke is None:
            raise UnavailableError("Nagelkerke's R squared is not for a continuous response.")
        return self._fit.statistics.rsquared_nagelkerke

    @property
    def dispersion(self) -> float:
        """The estimated dispersion, which is Pearson's chi-squared divided by `df_resid`.

        With frequency weights, the divisor counts people and not rows. Every generalized linear
        model has this attribute, but Cox, ordinal and multinomial models do not.
        """
        if self._fit.dispersion is None:
            raise UnavailableError(f"A {self._predictor.spec.family.name} model has no dispersion.")
        return self._fit.dispersion

    @property
    def theta(self) -> float:
        """The estimated shape of a negative binomial fit, whose variance is mean + mean^2 / theta.

        Other families do not have this attribute.
        """
        family = self._fit.design.outcome.family
        if not family.shape_parameters:
            raise UnavailableError('Only family="negbin" has a theta.')
        return family.shape

    @cached_property
    def fittedvalues(self) -> pd.Series | pd.DataFrame:
        """The fitted mean of each row used, or for a Cox model the row's hazard ratio.

        These are the values of `predict` for the training rows.
        """
        return self.predict()

    @cached_property
    def resid(self) -> pd.Series | pd.DataFrame:
        """The residual of each row used, which is the response minus the fitted mean.

        For a Cox model, these are the martingale residuals. An ordinal or multinomial model has a
        column for each class, which holds the class's indicator minus its probability.
        """
        outcome = self._fit.design.outcome
        residuals = outcome.family.residuals(outcome, self._fit.predicted)
        return by_row(outcome.family, residuals, self._fit.index)

    @property
    def bse(self) -> pd.Series | pd.DataFrame:
        """The standard errors of `params`, for a fit from `Model.fit_unpenalized`.

        They are sandwich (robust) standard errors if the model has ``cluster()``, ``robust=True``
        or sampling weights. A coefficient that is aliased or not estimable has NaN.
        """
        return wald.like_params(self._fit, wald.params_table(self._fit)["std err"])

    @property
    def pvalues(self) -> pd.Series | pd.DataFrame:
        """The two-sided Wald p-values of `params`, for a fit from `Model.fit_unpenalized`.

        For p-values after selection, see `infer`.
        """
        return wald.like_params(self._fit, wald.params_table(self._fit)["p"])

    @property
    def fmi(self) -> pd.Series | pd.DataFrame:
        """The fraction of the information on each of `params` that the missing values have cost.

        A fit from `Model.fit_unpenalized` has this attribute. It is 0 if no value was imputed.
        """
        table = wald.params_table(self._fit)
        return wald.like_params(self._fit, table.get("fmi", 0 * table["std err"]))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the Wald confidence intervals of `params`, for a fit from `Model.fit_unpenalized`.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals have the confidence level 1 - `alpha`.

        Returns
        -------
        DataFrame
            A row for each coefficient, with the lower limit in column 0 and the upper limit in
            column 1, as in statsmodels. Both are NaN if the coefficient is aliased or not
            estimable.
        """
        check_alpha(alpha)
        return wald.params_table(self._fit, alpha)[["lower", "upper"]].set_axis([0, 1], axis=1)

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance matrix of `params`, for a fit from `Model.fit_unpenalized`.

        Returns
        -------
        DataFrame
            A row and a column for each coefficient. The entries are 0 for an aliased coefficient,
            and NaN for a coefficient that separation leaves without an estimate.
        """
        root = wald.params_root(self._fit)
        index = params_index(self._fit.layout, self._predictor.spec.family)
        return pd.DataFrame(root @ root.T, index, index)

    def anova(self) -> pd.DataFrame:
        """Test each term as a whole, such as a factor or an interaction, by type II tests.

        A type II test adjusts for all the terms that do not contain the tested one. The tests are
        made in the model with every term, and with no levels fused. They are available for a fit
        from `Model.fit_unpenalized` or from ``select="test"``; for other fits, use `infer`.

        Logistic and Cox models get likelihood-ratio tests, which are corrected if there are few
        events for each parameter. A model with a dispersion, with possible overdispersion, or with
        sandwich standard errors gets F tests. Those are Welch's if the variances may be unequal,
        and have Satterthwaite's degrees of freedom with ``Error()``. With imputed values, the tests
        are pooled over the imputations, and are all F tests.

        Returns
        -------
        DataFrame
            A row for each term, or for each group of terms, with the `statistic`, its degrees of
            freedom `df` and `df_resid`, and its p-value `p`. The statistic is F, or chi-squared if
            `df_resid` is NaN, and the table's top left corner names the test. If a term has no
            test, a column `note` says why.

        Examples
        --------
        >>> import penformula as pf
        >>> fit = pf.glm("bwt ~ race * smoke", pf.datasets.birthwt()).fit_unpenalized()
        >>> fit.anova().round(3)
        F           df  df_resid  statistic      p
        race         2       183      9.321  0.000
        smoke        1       183     15.667  0.000
        race:smoke   2       183      2.249  0.108
        """
        with running():
            return anova(self._fit)

    def means(self, factor: str, by: By = None) -> pd.DataFrame:
        """Estimate the adjusted mean response at each level of a factor, as R's emmeans does.

        The means come from the unpenalized model with every term, whatever this fit selected. They
        average equally over the levels of other factors and the two values of 0/1 variables, and
        hold other covariates at their means.

        Parameters
        ----------
        factor : str
            The name of the factor's column, or its term in the formula.
        by : str or list of str, optional
            Other factors, or numeric columns with few values. The means are then given at each of
            their levels, and so are the clusters, as in `partition`.

        Returns
        -------
        DataFrame
            A row for each level, with its count `n`, its `raw` mean, its adjusted `mean` with a 95%
            interval from `lower` to `upper`, and the letter of its `cluster` of levels in this fit.
            The means are on the scale of the response. For a Cox model, `mean` is the hazard ratio
            relative to the average row, and `raw` is the ratio of observed to expected events. A
            mean that the data do not determine, as in an empty cell, is NaN. If a linear model's
            response is ``log(y)``, the columns `geometric`, `geometric_lower` and `geometric_upper`
            give the geometric mean of y.

        References
        ----------
        Searle, S. R., Speed, F. M. and Milliken, G. A. (1980). Population marginal means in the
        linear model: an alternative to least squares means. *The American Statistician* 34,
        216–221.

        Examples
        --------
        >>> import penformula as pf
        >>> fit = pf.anova("bwt ~ race + lwt", pf.datasets.birthwt()).fit()
        >>> fit.means("race")["mean"].round().to_dict()
        {'black': 2640.0, 'other': 2851.0, 'white': 3092.0}
        """
        with running():
            return means_table(self._fit, Levels.of(self._fit, factor, by), self._fit.full_model())

    def summary(self) -> Summary:
        """Summarize the model, how it was chosen, its statistics and its coefficients.

        Returns
        -------
        Summary
            Tables, with notes on how to read them. A Summary prints as text, renders in a notebook,
            and exports to HTML, LaTeX or CSV.

        Examples
        --------
        >>> import penformula as pf
        >>> fit = pf.glm("bwt ~ age + lwt + ui", pf.datasets.birthwt()).fit(lam=50)
        >>> summary = fit.summary()  # print(summary) shows every table and note
        >>> summary.tables[1]["coef"].round(1).to_dict()
        {'Intercept': 2739.3, 'age': 0.0, 'lwt': 2.1, 'ui': -413.6}
        """
        with running():
            return summarize(self._fit)

    def refit(self) -> Results[ModelType]:
        """Fit the selected model again, without shrinkage.

        The refit has the terms that this fit selected, and keeps fused levels fused. It removes the
        shrinkage but not the bias from selection, so it has no p-values; see `infer`. If a term
        predicts some rows perfectly, a weak ridge penalty keeps its coefficients finite.

        Returns
        -------
        Results
            The maximum-likelihood fit of the selected model.

        Examples
        --------
        >>> import penformula as pf
        >>> fit = pf.glm("bwt ~ age + lwt + ui", pf.datasets.birthwt()).fit(lam=100)
        >>> print(round(fit.params["ui"]), round(fit.refit().params["ui"]))
        -291 -536
        """
        with running():
            return Results(self._fit.refit(), self.model)

    def to_statsmodels(self) -> Any:
        """Return the selected model as an unpenalized statsmodels fit, for its diagnostics.

        The exported model is that of `refit`, and has penformula's sandwich standard errors if the
        model uses them. A weighted Cox model cannot be exported, nor can a model with ``Error()``,
        with imputed values, or with a term that predicts some rows perfectly. A linear model is
        exported with one variance, even if its own tests are Welch's.

        Returns
        -------
        object
            The results of statsmodels' OLS, WLS, GLM or PHReg. Their p-values take no account of
            the selection.
        """
        with running():
            return export.to_statsmodels(self._fit)

    def to_lifelines(self) -> Any:
        """Return the selected Cox model as an unpenalized lifelines fit, for its diagnostics.

        The exported model is that of `refit`, and has penformula's sandwich standard errors if the
        model uses them. lifelines must be installed. A model cannot be exported if it has an
        offset, imputed values, Breslow's method with tied events, or a term that predicts some rows
        perfectly.

        Returns
        -------
        lifelines.CoxPHFitter
            The fitted model, whose p-values take no account of the selection. Its attribute
            `training_data` is the frame to pass to its ``check_assumptions`` method.
        """
        with running():
            return export.to_lifelines(self._fit)

    def check_hazards(self) -> pd.DataFrame:
        """Test a Cox model's assumption of proportional hazards, as R's ``cox.zph`` does.

        The score test is applied to the unpenalized refit of the selected terms. The tests of an
        interaction and of its main effects depend on the contrasts; to match R's default, write
        each factor as ``C(f, Treatment)``.

        Returns
        -------
        DataFrame
            The statistic `chisq`, its `df` and its p-value `p`, for each term in the model and for
            all terms together ("GLOBAL"). A small p-value is evidence that the hazard ratio changes
            with time.

        References
        ----------
        Grambsch, P. M. and Therneau, T. M. (1994). Proportional hazards tests and diagnostics based
        on weighted residuals. *Biometrika* 81, 515–526.

        Examples
        --------
        >>> import penformula as pf
        >>> model = pf.cox("Surv(time, status == 2) ~ age + edema", pf.datasets.pbc())
        >>> model.fit().check_hazards()["p"].round(2).to_dict()
        {'age': 0.99, 'edema': 0.01, 'GLOBAL': 0.03}
        """
        with running():
            return hazards.check_hazards(self._fit)

    def check_odds(self) -> pd.DataFrame:
        """Test an ordinal model's assumption of proportional odds.

        The score test is applied to the unpenalized refit of the selected terms. It asks whether a
        term needs another odds ratio at each threshold. Rare classes would make it reject too
        often, so they are first joined to their neighbours, and at most seven classes remain. The
        test allows for clusters of rows, sampling weights and imputed values.

        Returns
        -------
        DataFrame
            The statistic `chisq`, its `df` and its p-value `p`, for each term in the model and for
            all terms together ("GLOBAL"). A small p-value is evidence that the odds ratio differs
            between thresholds. If classes were joined, the table's top left corner says so. A test
            is NaN if it has under two clusters of rows for each degree of freedom.

        References
        ----------
        Peterson, B. and Harrell, F. E. (1990). Partial proportional odds models for ordinal
        response variables. *Applied Statistics* 39, 205–217.

        Examples
        --------
        >>> import penformula as pf
        >>> model = pf.glm("stage ~ age + hepato", pf.datasets.pbc(), family="ordinal")
        >>> model.fit().check_odds()["p"].round(2).to_dict()
        {'age': 0.1, 'hepato': 0.07, 'GLOBAL': 0.04}
        """
        with running():
            return odds.check_odds(self._fit)

    def posthoc(
        self,
        factor: str,
        method: Method | None = None,
        control: Any = None,
        alpha: float = 0.05,
        *,
        by: By = None,
    ) -> Posthoc:
        """Compare a factor's levels in pairs, by a classical multiple comparison procedure.

        The tests compare the adjusted `means` of the unpenalized model, and the result sets them
        beside this fit's clusters of levels. The model must be gaussian.

        Parameters
        ----------
        factor : str
            The name of the factor's column, or its term in the formula.
        method : {"tukey", "games-howell", "bonferroni", "snk", "dunnett"}, optional
            The procedure. "tukey" pools the levels' variances, and "games-howell" gives each level
            its own. The default and the other procedures use the model's own variances, so the
            default is Games-Howell if Welch's test is used, and otherwise Tukey. "snk" is
            Student-Newman-Keuls. "dunnett" compares each level with `control`, and not all pairs.
        control : object, optional
            The control level, which "dunnett" requires and no other procedure takes.
        alpha : float, default 0.05
            The significance level of the procedure.
        by : str or list of str, optional
            Other factors, or numeric columns with few values. The levels are then compared, and the
            tests adjusted, within each of their levels. `means` and `pairs` gain their columns.

        Returns
        -------
        Posthoc
            A summary with the ANOVA table `anova`, a test of equal `variances`, the levels' `means`
            with their `letters`, the tests of `pairs`, and any `contradictions` among those tests.

        References
        ----------
        Hochberg, Y. and Tamhane, A. C. (1987). *Multiple Comparison Procedures*. New York: Wiley.

        Examples
        --------
        >>> import penformula as pf
        >>> fit = pf.anova("bwt ~ race", pf.datasets.birthwt()).fit()
        >>> fit.posthoc("race", method="bonferroni").means["letters"].to_dict()
        {'black': 'a', 'other': 'a', 'white': 'b'}
        """
        with running():
            return posthoc(self._fit, Levels.of(self._fit, factor, by), method, control, alpha)

    def compare(
        self,
        *others: Any,
        folds: Any = 5,
        data: Any = None,
        times: Any = None,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Compare the penalized, unpenalized and stepwise fits of this model.

        The table shows whether the penalty predicts better than the familiar alternatives. It
        always includes this fit, and for a model with groups it adds an "ungrouped" fit that
        ignores them. If the unpenalized fit does not exist, a "ridge" fit of every term shows how
        much prediction the selection costs. Every fitting procedure is cross-validated on the same
        folds, with its tuning and selection repeated in each fold.

        With `data`, this fit and the `others` are instead scored as they are on an external cohort.
        If there are no others, the penalized, unpenalized and stepwise fits are.

        Parameters
        ----------
        *others
            More fits to the same rows, from penformula, statsmodels or lifelines. The fits of other
            libraries are scored only on the training rows. With `data`, they are penformula's fits
            or loaded models of the same response, from any rows.
        folds : int, "loo", array-like or None, default 5
            The folds of cross-validation: their number, "loo" for leave-one-out, or a fold label
            for each row. None skips the cross-validation.
        data : DataFrame or dict, optional
            An external cohort. Only the rows that every fit can predict are used.
        times : float or list of float, optional
            For Cox models, the times at which to add `brier`, `auc` and `observed_expected`.
        seed : int, default 0
            The seed for the random assignment of rows to folds, or to the jackknife's groups.
        n_jobs : int, optional
            The number of parallel workers, or -1 for all cores. The default is 1, unless
            ``joblib.parallel_config`` sets another. The result does not depend on the number.
        progress : bool, optional
            Whether to show a progress bar. By default, a bar appears during long work in a
            terminal or a notebook.

        Returns
        -------
        DataFrame
            A row for each fit. `terms` counts the selected blocks (terms, or groups of terms), and
            `df`, `llf`, `aic`, `bic` and `rsquared` describe the training rows. The held-out
            metrics follow, as in `validate` but without calibration. Each metric also has a column
            ending in `_diff_se`, the standard error over the folds of its difference from the first
            row. If a fit or a metric could not be computed, `note` says why.

            With `data`, the columns are the cohort's metrics. Each metric's difference from the
            first row follows in a column ending in `_diff`, with its jackknife standard error
            `_diff_se` and its 95% interval from `_diff_lower` to `_diff_upper`.

        Examples
        --------
        >>> import penformula as pf
        >>> fit = pf.glm("bwt ~ age + lwt + smoke + ht + ui", pf.datasets.birthwt()).fit(lam=50)
        >>> fit.compare()["terms"].to_dict()
        {'penalized': 4, 'unpenalized': 5, 'stepwise': 4}
        """
        check_count("seed", seed, 0)
        with running(n_jobs, progress):
            if data is None:
                fits = [other._fit if isinstance(other, Results) else other for other in others]
                return compare(self._fit, fits, folds, times, seed)
            if others:
                return compare_fits(named([self, *others]), data, times, seed)
            rivals = {name: Results(fit, self.model) for name, fit in rival_fits(self._fit).items()}
            return compare_fits(rivals, data, times, seed)

    def stability(
        self,
        repeats: int = 200,
        *,
        false: float | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Stability:
        """Estimate how often other samples would select the same terms and fuse the same levels.

        The whole fitting procedure, including any tuning, is repeated on random halves of the
        rows. The halves are drawn without replacement, and keep each cluster of rows together.

        Given `false`, this method instead performs stability selection, which gives a short list of
        blocks (terms, or groups of terms) with a bound on its errors. Each half then keeps the
        first few blocks that enter its path. That needs no tuning, and so is much quicker.

        Parameters
        ----------
        repeats : int, default 200
            The number of half-samples.
        false : float, optional
            The most blocks without an effect that the result's `selected` may be expected to hold.
        seed : int, default 0
            The seed for drawing the half-samples.
        n_jobs : int, optional
            The number of parallel workers, or -1 for all cores. The default is 1, unless
            ``joblib.parallel_config`` sets another. The result does not depend on the number.
        progress : bool, optional
            Whether to show a progress bar. By default, a bar appears during long work in a
            terminal or a notebook.

        Returns
        -------
        Stability
            The share of half-samples that select each block, and the share that fuse each pair of
            levels of a collapsed factor. Given `false`, its `selected` lists the stable blocks.

        References
        ----------
        Meinshausen, N. and Bühlmann, P. (2010). Stability selection. *Journal of the Royal
        Statistical Society, Series B* 72, 417–473.

        Shah, R. D. and Samworth, R. J. (2013). Variable selection with error control: another look
        at stability selection. *Journal of the Royal Statistical Society, Series B* 75, 55–80.

        Examples
        --------
        >>> import penformula as pf
        >>> fit = pf.glm("bwt ~ age + lwt + ui", pf.datasets.birthwt()).fit(lam=100)
        >>> fit.stability(repeats=20).frequency.to_dict()
        {'age': 0.2, 'lwt': 0.6, 'ui': 0.95}
        """
        check_resampling(repeats, seed)
        with running(n_jobs, progress):
            if false is None:
                return stability(self._fit, repeats, seed)
            if isinstance(false, bool) or not isinstance(false, Real) or not 0 < false < math.inf:
                raise OptionError(f"false must be a number above 0, such as 1, not {false!r}.")
            return stability_selection(self._fit, float(false), repeats, seed)

    def infer(
        self,
        repeats: int = 50,
        *,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Estimate effects, with intervals and p-values that are valid after selection.

        If there are enough rows or events to trust the unpenalized model with every term, the
        result is that of the full model, and `repeats` has no effect. So it always is with
        ``Error()``. Otherwise the penalized blocks (terms, or groups of terms) are selected on
        one half of the rows and tested on the other, over many random splits. Each test then
        adjusts both for the predictors of the outcome and for the predictors of the tested block,
        so that a confounder is not lost.

        The p-values and intervals hold simultaneously for all penalized blocks, which costs power.
        A term in ``free()`` is tested on all rows, with no correction for multiple testing, so make
        a treatment of interest free.

        Parameters
        ----------
        repeats : int, default 50
            The number of random splits of the rows.
        seed : int, default 0
            The seed for drawing the splits, and any imputed values.
        n_jobs : int, optional
            The number of parallel workers, or -1 for all cores. The default is 1, unless
            ``joblib.parallel_config`` sets another. The result does not depend on the number.
        progress : bool, optional
            Whether to show a progress bar. By default, a bar appears during long work in a
            terminal or a notebook.

        Returns
        -------
        DataFrame
            A row for each block. A factor with over two levels has its joint test, followed by a
            row such as ``rx[Lev]`` for each level against the reference. In a multinomial model,
            those rows are repeated for each class, as in ``rx[Lev] (High)``. The columns are:

            - `estimate`, on the scale of the coefficients, such as a log odds ratio. It is NaN for
              a block of several columns, and under splitting for a block that neither the fit nor a
              quarter of the splits selected.
            - `lower` and `upper`, the limits of a 95% interval. They are NaN for a block of several
              columns, and infinite for an effect that too few splits could test.
            - `pvalue`, which tests that there is no effect.
            - `tested`, the share of the splits that selected the block, or 1 without splitting.
            - `failed`, the number of splits that had no fit.
            - `comparison`, which names the levels compared. It is present if a factor is a block.
            - `method`, which is "full model" or "splitting", or "double selection" for a free term
              of a model that is too large to fit in full.

        References
        ----------
        Meinshausen, N., Meier, L. and Bühlmann, P. (2009). P-values for high-dimensional
        regression. *Journal of the American Statistical Association* 104, 1671–1681.

        Belloni, A., Chernozhukov, V. and Hansen, C. (2014). Inference on treatment effects after
        selection among high-dimensional controls. *Review of Economic Studies* 81, 608–650.

        Fei, Z. and Li, Y. (2021). Estimation and inference for high dimensional generalized linear
        models: a splitting and smoothing approach. *Journal of Machine Learning Research* 22.

        Examples
        --------
        >>> import penformula as pf
        >>> fit = pf.glm("bwt ~ free(smoke) + age + lwt + race", pf.datasets.birthwt()).fit(lam=50)
        >>> fit.infer()[["estimate", "lower", "upper"]].round().loc["smoke"].to_dict()
        {'estimate': -402.0, 'lower': -617.0, 'upper': -186.0}
        """
        check_resampling(repeats, seed)
        with running(n_jobs, progress):
            return infer(self._fit, repeats, seed)

    def misgrouping(
        self,
        rates: Sequence[float] = (0, 0.05, 0.1, 0.2),
        repeats: int = 100,
        *,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Misgrouping:
        """Measure how the selection and the predictions change if the groups are partly wrong.

        Each *regrouping* moves a share of the grouped variables to other groups at random, and
        repeats the whole fitting procedure, including any tuning. The model needs at least two
        groups, from ``group()`` or ``groups=``.

        Parameters
        ----------
        rates : list of float, default (0, 0.05, 0.1, 0.2)
            The shares of the grouped variables to move, from 0 to 1. Any positive rate moves at
            least one variable.
        repeats : int, default 100
            The number of regroupings at each rate.
        seed : int, default 0
            The seed for drawing the regroupings and the held-out rows.
        n_jobs : int, optional
            The number of parallel workers, or -1 for all cores. The default is 1, unless
            ``joblib.parallel_config`` sets another. The result does not depend on the number.
        progress : bool, optional
            Whether to show a progress bar. By default, a bar appears during long work in a
            terminal or a notebook.

        Returns
        -------
        Misgrouping
            How often each variable is selected at each rate, and how well the fits predict.

        Examples
        --------
        Only the first three of these six groups affect the outcome. When variables are misplaced,
        those of a group without an effect, such as g6, are sometimes selected too:

        >>> import penformula as pf
        >>> data = pf.datasets.make_grouped(300, seed=1)
        >>> fit = pf.glm("y ~ .", data, groups=data.attrs["groups"], penalty="mcp").fit(lam=0.3)
        >>> result = fit.misgrouping(rates=[0, 0.2], repeats=5)
        >>> result.frequency.groupby(result.groups).mean().loc["g6"].round(2).to_dict()
        {0.0: 0.0, 0.2: 0.1}
        """
        check_resampling(repeats, seed)
        shares = check_numbers("rates", rates, at_least=0)
        with running(n_jobs, progress):
            return misgrouping(self._fit, shares, repeats, seed)

    def plot_path(self, ax: Axes | None = None) -> Axes:
        """Plot the coefficients against `lam`, the strength of the penalty.

        The selected terms are named, and a dashed line marks this fit's `lam`. A numeric column's
        effect is drawn per standard deviation, and a factor has a curve for each level. An
        unpenalized fit, a stepwise fit and a `refit` have no path to plot.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, a new figure is made.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that hold the plot.
        """
        with running():
            return lam_plots.plot_path(self._fit, ax)

    def plot_tuning(self, ax: Axes | None = None) -> Axes:
        """Plot the criterion that chose this fit against `lam`, the strength of the penalty.

        There is a curve for each `l1_ratio`, `gamma` and `smoothing` that was tried, and a dashed
        line marks the chosen `lam`. After ``select="test"``, the plot instead shows each selected
        collapsed factor's lack-of-fit p-values against its number of clusters of levels.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, a new figure is made.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that hold the plot.
        """
        return lam_plots.plot_tuning(self._fit, ax)

    def plot_effects(
        self, factor: str | None = None, ax: Axes | None = None, *, by: By = None
    ) -> Axes:
        """Draw a forest plot of the effects in `table`, or plot the effect of one variable.

        Parameters
        ----------
        factor : str, optional
            The factor or numeric column to plot. By default, all terms in the model but splines
            and polynomials go into one forest plot; a model with a single factor or a single curve
            is plotted as if you had named it.

            - A collapsed factor, or any factor in `anova`, shows its adjusted `means` and its
              clusters of levels.
            - Any other factor gets a forest plot of its levels.
            - A numeric column shows its fitted curve, relative to the column's median. The
              unpenalized fit adds a 95% band.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, a new figure is made.
        by : str or list of str, optional
            Other factors, or numeric columns with few values. The factor's `means` and clusters of
            levels are then drawn at each of their levels, side by side.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that hold the plot.
        """
        with running():
            return forest.plot_effects(self._fit, factor, by, ax)

    def plot_residuals(self, term: str | None = None, ax: Sequence[Axes] | None = None) -> Any:
        """Plot the residuals, to check the model's assumptions.

        A `glm` or `anova` fit gets its Pearson residuals against the fitted values, and their
        normal plot. With ``Error()``, the fitted values include the units' predicted effects.

        A Cox model gets a plot for each hazard ratio, of the scaled Schoenfeld residuals over time.
        Their trend estimates the log hazard ratio at each time, and is flat if the hazards are
        proportional. As in `check_hazards`, they come from the unpenalized refit.

        Parameters
        ----------
        term : str, optional
            The term of a Cox model to plot. By default, the strongest terms are plotted. There are
            at most 12 plots.
        ax : list of matplotlib.axes.Axes, optional
            The axes to draw on, one for each plot. By default, a new figure is made.

        Returns
        -------
        ndarray of matplotlib.axes.Axes
            The axes that hold the plots.
        """
        with running():
            return residuals.plot_residuals(self._fit, term, ax)
