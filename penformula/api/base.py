"""The methods that a fit shares with a saved model, which has no training rows."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import OptionError, UnavailableError, check_alpha, check_choice, check_count
from ..fitting.resampling.parallel import running
from ..inference.means import By
from ..inference.prediction import mean_intervals
from ..inference.risk_intervals import risk_intervals
from ..inference.simple_effects import partitions_by
from ..inference.table import Per, contrast, paper_table
from ..results import effects
from ..results.fit import Fit
from ..results.predictor import Predictor, Scale, Unknown
from ..results.without_rows import FitWithoutRows
from ..storage import file
from ..storage.model import Saved
from ..validation.calibration import plot_calibration
from ..validation.decision import plot_decision_curve
from ..validation.external import compare_on, validate_on
from ..validation.risk_groups import plot_risk_groups
from ..validation.validate import validate

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def check_resampling(repeats: int, seed: int) -> None:
    """Raise an OptionError unless `repeats` and `seed` are valid whole numbers."""
    check_count("repeats", repeats, 1)
    check_count("seed", seed, 0)


class BaseResults(ABC):
    """A fitted model that may lack its training rows: the base of `Results` and `LoadedResults`."""

    method: str
    _predictor: Predictor

    @property
    @abstractmethod
    def _without_rows(self) -> FitWithoutRows: ...

    @property
    @abstractmethod
    def _risk_predictor(self) -> Predictor:
        """The `_predictor` with any competing causes, which are fitted when first needed."""

    @abstractmethod
    def _with_rows(self, purpose: str) -> Fit:
        """Return the fit with its training rows, or raise an error that `purpose` needs them."""

    @abstractmethod
    def _saved(self) -> Saved: ...

    @abstractmethod
    def _cut_points(self, groups: int) -> Floats | None:
        """Return the linear predictors that divide the training rows into groups, if known."""

    def _with_intervals(self) -> FitWithoutRows:
        """Return the fit without its rows, or raise an error if that cannot give intervals."""
        return self._without_rows

    @property
    def variances(self) -> pd.Series:
        """The variance of each ``Error()`` term's units, and the "Residual" variance.

        They are estimated by REML in the model with every term. A gaussian fit from
        `Model.fit_unpenalized` or from ``select="test"`` has this attribute.
        """
        if self._without_rows.variances is None:
            raise UnavailableError(
                'Only a gaussian fit from fit_unpenalized() or select="test" has variances.'
            )
        return pd.Series(self._without_rows.variances, name="variance")

    def table(
        self, reference: Mapping[str, Any] | None = None, alpha: float = 0.05, *, per: Per = "unit"
    ) -> pd.DataFrame:
        """Tabulate the effects as a paper reports them: ratios or differences, with counts.

        The table lists the terms in the model. A numeric term's effect is per unit, and a factor's
        effects are against a reference level. A spline or polynomial has one row, with a joint
        p-value but no estimate; use `contrast` to compare two of its values.

        An interaction is listed with its lower-order terms, such as `a` and `b` for ``a:b``. Their
        effects are given with each interacting factor at its reference level, each interacting 0/1
        variable at 0, and any other interacting column at its median.

        An ordinal model's odds ratios are for being in a higher class. A multinomial model has a
        set of rows for each class, whose odds are against those of a reference class.

        Parameters
        ----------
        reference : dict, optional
            Reference levels by factor, such as ``{"race": "white"}``. By default, the reference is
            the level that ``Treatment()`` or ``relevel()`` names in the formula, or else a level
            such as "no" or False, or else the first level. In a multinomial model, the response's
            name sets the reference class in the same way.
        alpha : float, default 0.05
            The intervals have the confidence level 1 - `alpha`.
        per : {"unit", "sd"}, default "unit"
            The change in a numeric variable whose effect is given: one unit, or one standard
            deviation of its observed training values. Factors and 0/1 variables are not affected.

        Returns
        -------
        DataFrame
            A table indexed by `term` and `level`, after `class` in a multinomial model, with these
            columns:

            - `n` is the number of people. For a 0/1 variable, it counts those with the value 1. A
              level or a 0/1 value that was imputed is not counted.
            - `events` is their number of events, if the response has events or counts.
            - `exposure` is their total exposure, for counts with an offset.
            - `sd` is the standard deviation that was used, with ``per="sd"``.
            - `estimate` is the difference in a linear model, and otherwise the ratio of odds,
              rates, means or hazards.
            - `lower`, `upper` and `p` are Wald's interval and p-value. They are NaN unless the fit
              comes from `Model.fit_unpenalized`, because they are not valid after selection.
            - `note` gives the values at which an effect holds, or says that the effect is not
              estimable. The column is present only if some row needs it.

        Examples
        --------
        >>> import penformula as pf
        >>> fit = pf.glm("low ~ race", pf.datasets.birthwt(), family="binomial").fit_unpenalized()
        >>> fit.table({"race": "white"}).loc["race", "estimate"].round(2).to_dict()
        {'black': 2.33, 'other': 1.89, 'white': 1.0}
        """
        check_alpha(alpha)
        check_choice("per", per, get_args(Per))
        with running():
            return paper_table(self._with_intervals(), reference, alpha, per)

    def contrast(self, /, **values: Any) -> pd.Series | pd.DataFrame:
        """Estimate the effect of changing a column from one value to another.

        The values are in the data's own units, and the comparison passes through every transform,
        spline and interaction that uses the column.

        Parameters
        ----------
        **values
            The values to compare, by column name. A pair, as in ``age=(50, 60)``, compares the
            second value with the first. Every column that interacts with the compared column needs
            a single value, as in ``sex="f"``.

        Returns
        -------
        Series
            The `estimate`, which is a difference in a linear model and a ratio otherwise, with
            Wald's 95% interval from `lower` to `upper` and the p-value `p`. The last three are NaN
            unless the fit comes from `Model.fit_unpenalized`. A multinomial model gives a
            DataFrame, with such a row for each class against the reference class.

        Examples
        --------
        >>> import penformula as pf
        >>> fit = pf.glm("bwt ~ log(lwt)", pf.datasets.birthwt()).fit_unpenalized()
        >>> print(round(fit.contrast(lwt=(100, 150))["estimate"]))
        279
        """
        with running():
            return contrast(self._with_intervals(), values)

    def effects(self, factor: str) -> pd.DataFrame:
        """Return the fitted effect of every level of a factor.

        The effects are on the scale of the linear predictor. They sum to zero, so each compares a
        level with the average level.

        Parameters
        ----------
        factor : str
            The name of the factor's column, or its term in the formula.

        Returns
        -------
        DataFrame
            A row for each level, with its count `n`, its `effect` and its `cluster`. Levels with
            exactly the same effect form a cluster of levels, and the clusters are lettered from
            "A", which has the lowest effect. For the margin of an interaction, see `partition`. A
            multinomial model has a column such as ``effect[High]`` for each class.

        Examples
        --------
        >>> import penformula as pf
        >>> fit = pf.anova("bwt ~ race", pf.datasets.birthwt()).fit()
        >>> fit.effects("race")["effect"].round().to_dict()
        {'black': -107.0, 'other': -107.0, 'white': 214.0}
        """
        layout = self._predictor.spec.layout
        return effects.estimable_effects(self._predictor, layout.find_factor(factor))

    def partition(self, factor: str, by: By = None) -> Any:
        """Return a factor's clusters of levels: the sets of levels with exactly the same effect.

        If ``select="test"`` kept an interaction of the factor, its levels have separate effects.
        Its clusters are then those of the marginal means, and `by` gives its simple effects.

        Parameters
        ----------
        factor : str
            The name of the factor's column, or its term in the formula.
        by : str or list of str, optional
            Other factors, or numeric columns with few values. If the formula has their interaction
            with `factor`, the levels get the fewest clusters that a lack-of-fit test allows within
            each level of `by`. A level whose mean is not estimable there is left out.

        Returns
        -------
        list of list, or dict
            The levels in each cluster, from the cluster with the lowest effect to that with the
            highest. A factor that was not selected has a single cluster. With `by`, the result is a
            dict with such a list for each level of `by`.

        Examples
        --------
        >>> import penformula as pf
        >>> pf.anova("bwt ~ race", pf.datasets.birthwt()).fit().partition("race")
        [['black', 'other'], ['white']]
        """
        if by is not None:
            with running():
                return partitions_by(self._with_rows("partition() with by="), factor, by)
        return effects.partition(self._predictor, self._predictor.spec.layout.find_factor(factor))

    def predict(
        self, new: Any = None, which: Scale = "mean", unknown: Unknown = "error"
    ) -> pd.Series | pd.DataFrame:
        """Predict the outcome for new rows, or for the training rows.

        With ``Error()``, the prediction is for an average unit, and uses no unit's own effect.

        Parameters
        ----------
        new : DataFrame or dict, optional
            The rows to predict, which need only the columns of the terms in the fitted model and
            of any offset. A row with a missing value in one of those columns gets NaN, unless the
            model has ``missing="impute"``. A missing predictor is then imputed from the row's
            other predictors. The default is the training rows, which a loaded model does not have.
        which : {"mean", "linear", "class"}, default "mean"
            The scale of the predictions. "mean" is the expected response, such as a probability,
            or for a Cox model the hazard ratio relative to the average training row. "linear" is
            the linear predictor. "class" is the likeliest class of an ordinal or multinomial model.
        unknown : {"error", "average"}, default "error"
            How to treat a level that was not in the training data. "error" raises an error.
            "average" gives the level the mean effect of the factor's levels, or in an ordered
            factor the effect of the nearest level.

        Returns
        -------
        Series or DataFrame
            A prediction for each row, with the rows' index. The probabilities of an ordinal or
            multinomial model have a column for each class, as do a multinomial model's linear
            predictors.

        Examples
        --------
        >>> import penformula as pf
        >>> fit = pf.glm("bwt ~ lwt", pf.datasets.birthwt()).fit_unpenalized()
        >>> fit.predict({"lwt": [100, 150]}).round().tolist()
        [2813.0, 3034.0]
        """
        check_choice("which", which, get_args(Scale))
        check_choice("unknown", unknown, get_args(Unknown))
        if new is None:
            fit = self._with_rows("predict() without new rows")
            return self._predictor.on_scale(fit.predicted, fit.index, which)
        return self._predictor.predict(new, which, unknown)

    def predict_survival_function(
        self, new: Any, times: Any = None, unknown: Unknown = "error"
    ) -> pd.DataFrame:
        """Predict a survival curve for each new row, from a Cox model.

        The curve is 1 minus `predict_risk`. With competing events it is therefore the chance of
        not having had this event, which includes the chance of having had a competing one.

        Parameters
        ----------
        new : DataFrame or dict
            The subjects, one in each row, with the predictors, any offset and any strata.
        times : float or list of float, optional
            The times at which to evaluate the curves. Durations (timedeltas) are read as days. The
            default is every follow-up time of the training rows, or for a loaded model every event
            time.
        unknown : {"error", "average"}, default "error"
            How to treat a level that was not in the training data, as in `predict`. An unknown
            stratum is always an error.

        Returns
        -------
        DataFrame
            The probabilities of survival, with a row for each time and a column for each subject.
            A probability is NaN past the longest follow-up in the subject's stratum.

        Examples
        --------
        >>> import penformula as pf
        >>> fit = pf.cox("Surv(time, status == 2) ~ age", pf.datasets.pbc()).fit_unpenalized()
        >>> fit.predict_survival_function({"age": [40, 60]}, times=[365, 1825]).round(2)
                   0     1
        365.0   0.96  0.91
        1825.0  0.81  0.62
        """
        check_choice("unknown", unknown, get_args(Unknown))
        with running():
            return self._risk_predictor.survival_function(new, times, unknown)

    def predict_risk(self, new: Any, times: Any = None, unknown: Unknown = "error") -> pd.DataFrame:
        """Predict each new row's absolute risk of the event by given times, from a Cox model.

        The risk allows for competing events: a patient who dies first does not have the event. A
        cause-specific fit needs a model of each competing cause for that, and fits them by its own
        procedure when a risk is first asked for. They may select other predictors.

        Parameters
        ----------
        new : DataFrame or dict
            The subjects, one in each row, with the predictors, any offset and any strata.
        times : float or list of float, optional
            The times, as in `predict_survival_function`.
        unknown : {"error", "average"}, default "error"
            How to treat a level that was not in the training data, as in `predict`.

        Returns
        -------
        DataFrame
            The risks, with a row for each time and a column for each subject. A risk is NaN past
            the longest follow-up in the subject's stratum.

        References
        ----------
        Benichou, J. and Gail, M. H. (1990). Estimates of absolute cause-specific risk in cohort
        studies. *Biometrics* 46, 813–826.

        Examples
        --------
        The risk of a transplant (status 1), with which death (status 2) competes:

        >>> import penformula as pf
        >>> fit = pf.cox("Surv(time, status == 1) ~ age", pf.datasets.pbc()).fit_unpenalized()
        >>> fit.predict_risk({"age": [40, 60]}, times=3650).round(2)
                   0     1
        3650.0  0.15  0.02
        """
        return 1 - self.predict_survival_function(new, times, unknown)

    def predict_interval(self, new: Any, time: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Predict each new row's mean or risk, with a confidence interval.

        The fit must come from `Model.fit_unpenalized`. The interval is for the expected value of
        rows like this one, and not for one row's outcome. It allows for whatever the fit's standard
        errors allow for, such as clusters of rows or imputed values.

        Parameters
        ----------
        new : DataFrame or dict
            The rows to predict, as for `predict`.
        time : float, optional
            For a Cox model, the prediction is `predict_risk` by this time, and the interval allows
            for the baseline hazard and any competing causes too. That needs the training rows,
            which a loaded model does not have. By default, the prediction is that of `predict`.
        alpha : float, default 0.05
            The intervals have the confidence level 1 - `alpha`.

        Returns
        -------
        DataFrame
            A row for each new row, with the `estimate` and its limits `lower` and `upper`. The
            limits are NaN if the data do not determine them, as for a level without events. An
            ordinal or multinomial model has a row for each new row and `class`.

        Examples
        --------
        >>> import penformula as pf
        >>> fit = pf.cox("Surv(time, status == 2) ~ age", pf.datasets.pbc()).fit_unpenalized()
        >>> fit.predict_interval({"age": [40, 60]}, time=1825).round(2)
           estimate  lower  upper
        0      0.19   0.15   0.25
        1      0.38   0.32   0.44
        """
        check_alpha(alpha)
        with running():
            fitted = self._with_intervals()
            if fitted.covariance is None:
                raise UnavailableError(
                    "Intervals for predictions are not valid after selection or shrinkage. Use the "
                    "model's fit_unpenalized(), or see validate() for how well this fit predicts."
                )
            if time is None:
                return mean_intervals(fitted, new, alpha)
            return risk_intervals(self._with_rows("An interval for a risk"), new, time, alpha)

    def validate(
        self,
        folds: Any = 5,
        repeats: int | None = None,
        *,
        data: Any = None,
        times: Any = None,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Measure how well the model predicts rows that it has not seen.

        By default, the model is cross-validated: the whole fitting procedure, including any tuning
        and selection, is repeated without each fold, and scored on that fold. With `data`, the
        existing fit is scored on an external cohort, and nothing is fitted again.

        The metrics depend on the family:

        - Every family has `calibration_slope`, for which 1 is ideal.
        - Every family but Cox has `deviance`.
        - A model with one intercept has `calibration_intercept`, for which 0 is ideal.
        - The gaussian family adds `bias`, `residual_variance` and the mean squared error `mse`.
        - The binomial family adds `observed_expected` (the observed over the mean predicted risk),
          `auc`, `brier`, `sensitivity` and `specificity`. The last two use the cut-off that
          maximizes Youden's index in the training rows.
        - The ordinal family adds `brier` and `concordance`, and the multinomial family adds `brier`
          and `accuracy`. Their Brier score is a sum over the classes, from 0 to 2.
        - A conditional logistic model has the `concordance` within matched sets.
        - A Cox model has Harrell's `concordance` and, without `data`, the cross-validated partial
          log-likelihood `cvl`.

        Parameters
        ----------
        folds : int, "loo" or array-like, default 5
            The folds of cross-validation: their number, "loo" for leave-one-out, or a fold label
            for each row.
        repeats : int, optional
            How many times to cross-validate, each time with new random folds. It has no effect
            unless `folds` is a number. The default is 5,000 divided by the number of rows, rounded
            up, but at most 20, or at most 5 if there are more columns than rows.
        data : DataFrame or dict, optional
            An external cohort, with the response and the predictors. Its incomplete rows are
            dropped, unless the model imputes what they lack. A loaded model can be validated only
            in this way.
        times : float or list of float, optional
            For a Cox model, the times at which to add `brier`, `auc` and `observed_expected`. They
            allow for censoring and for competing events.
        seed : int, default 0
            The seed for the random assignment of rows to folds or, in a cohort of over 200 rows,
            to the groups that the jackknife leaves out.
        n_jobs : int, optional
            The number of parallel workers, or -1 for all cores. The default is 1, unless
            ``joblib.parallel_config`` sets another. The result does not depend on the number.
        progress : bool, optional
            Whether to show a progress bar. By default, a bar appears during long work in a
            terminal or a notebook.

        Returns
        -------
        DataFrame
            A row for each metric. After cross-validation, the columns are the metric's `mean` and
            `sd` over the folds, the number of `folds` that were scored, and the number that
            `failed` to give a fit or a finite metric. The mean's standard error `se` and its 95%
            interval from `lower` to `upper` follow. With repeats, the mean of `calibration_slope`
            is that of the middle half of the folds. With `data`, the columns are the `estimate`
            and its 95% jackknife interval from `lower` to `upper`, and the table's top left corner
            says how many rows were used.

        Examples
        --------
        >>> import penformula as pf
        >>> pbc = pf.datasets.pbc()
        >>> fit = pf.cox("Surv(time, status == 2) ~ age + log(bili)", pbc[:312]).fit(lam=0.01)
        >>> print(fit.validate().loc["concordance", "mean"].round(2))
        0.82
        >>> print(fit.validate(data=pbc[312:]).loc["concordance", "estimate"].round(2))
        0.78
        """
        check_resampling(1 if repeats is None else repeats, seed)
        if data is None and np.ndim(folds) == 2:
            raise OptionError("To validate on another cohort, write validate(data=...).")
        with running(n_jobs, progress):
            if data is not None:
                return validate_on(self._for_cohort(times), data, times, seed)
            fit = self._with_rows("validate() without data")
            return validate(fit, folds, repeats, seed, times)

    def _for_cohort(self, times: Any) -> FitWithoutRows:
        """Return the fit without its rows, with any competing causes if there are `times`."""
        predictor = self._predictor if times is None else self._risk_predictor
        return replace(self._without_rows, predictor=predictor)

    def plot_calibration(self, data: Any = None, time: Any = None, ax: Axes | None = None) -> Axes:
        """Plot observed against predicted outcomes, for rows that the fit has not seen.

        The rows are divided into at most ten groups by quantiles of their predictions, and each
        group's observed mean or risk is drawn with a 95% interval. If the predictions take more
        than ten values, a smooth curve with a 95% band is drawn too. A well calibrated model lies
        near the diagonal. Observed risks allow for censoring and for competing events.

        Parameters
        ----------
        data : DataFrame or dict, optional
            An external cohort, with the response and the predictors. By default, the training rows
            are predicted by 5-fold cross-validation, which a loaded model cannot do.
        time : float, optional
            For a Cox model, the plot shows the risk of an event by this time. The default is a
            round number near the median event time, which the axes name.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, a new figure is made.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that hold the plot.
        """
        with running():
            return plot_calibration(self._source(data, "plot_calibration"), data, time, ax)

    def plot_decision_curve(
        self, data: Any = None, time: Any = None, ax: Axes | None = None
    ) -> Axes:
        """Plot the net benefit of treating those whose predicted risk reaches a threshold.

        The net benefit at the threshold p is the share of rows that are true positives, less the
        share that are false positives times p / (1 - p). A logistic or Cox model is useful at the
        thresholds where it beats both treating all and treating none.

        Parameters
        ----------
        data : DataFrame or dict, optional
            An external cohort, with the response and the predictors. By default, the training rows
            are predicted by 5-fold cross-validation, which a loaded model cannot do.
        time : float, optional
            For a Cox model, the risk is that of the event by this time, as in `plot_calibration`.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, a new figure is made.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that hold the plot.

        References
        ----------
        Vickers, A. J. and Elkin, E. B. (2006). Decision curve analysis: a novel method for
        evaluating prediction models. *Medical Decision Making* 26, 565–574.
        """
        with running():
            return plot_decision_curve(self._source(data, "plot_decision_curve"), data, time, ax)

    def plot_risk_groups(self, data: Any = None, groups: int = 3, ax: Axes | None = None) -> Axes:
        """Plot Kaplan-Meier curves for groups of rows ranked by a Cox model's linear predictor.

        With competing events, the curves are the Aalen-Johansen risks of the event. The plot also
        gives each group's numbers at risk.

        Parameters
        ----------
        data : DataFrame or dict, optional
            An external cohort, with the response and the predictors. By default, the training rows
            are predicted by 5-fold cross-validation, which a loaded model cannot do.
        groups : int, default 3
            The number of risk groups. They are of equal size in the training rows, as far as tied
            predictions allow, and an external cohort is divided at the same cut-points. A loaded
            model has the cut-points of up to 10 groups.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, a new figure is made.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that hold the plot.
        """
        check_count("groups", groups, 2)
        if not self._predictor.spec.family.has_follow_up:
            raise OptionError("plot_risk_groups() is for Cox models; see plot_calibration().")
        with running():
            if data is not None:
                return plot_risk_groups(self._predictor, data, groups, self._cut_points(groups), ax)
            fit = self._with_rows("plot_risk_groups() without data")
            return plot_risk_groups(fit, None, groups, None, ax)

    def _source(self, data: Any, purpose: str) -> Fit | Predictor:
        """Return what a validation plot needs: the fit to cross-validate, or `data`'s predictor."""
        return (
            self._with_rows(f"{purpose}() without data") if data is None else self._risk_predictor
        )

    def save(self, path: str | os.PathLike[str], *, small_cells: bool = False) -> None:
        """Save the fitted model as one JSON file, which `penformula.load` opens.

        The file holds no training rows, and loading it runs no arbitrary code. A term that calls
        a function of your own therefore cannot be saved: compute it as a column, and fit again.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing file is replaced, but is left intact if saving fails.
        small_cells : bool, default False
            Whether the file may describe a level or a value of a 0/1 variable with under 3 rows,
            or a stratum with under 10. Such small cells could identify a person, so by default
            they raise a `DataError`. Pass True once you have checked that they may be shared.

        Returns
        -------
        None
            The model is written to `path`.
        """
        if not isinstance(small_cells, bool | np.bool_):
            raise OptionError(f"small_cells must be True or False, not {small_cells!r}.")
        with running():
            file.write(self._saved(), path, bool(small_cells))


def named(fits: list[Any]) -> dict[str, BaseResults]:
    """Return the fits by their methods' names, to which a repeated one adds its position."""
    by_name: dict[str, BaseResults] = {}
    for k, fit in enumerate(fits):
        if not isinstance(fit, BaseResults):
            raise OptionError(
                f"With data=, compare() takes penformula's fits, not a {type(fit).__name__}."
            )
        by_name[f"{fit.method} ({k})" if fit.method in by_name else fit.method] = fit
    return by_name


def compare_fits(fits: Mapping[str, BaseResults], data: Any, times: Any, seed: int) -> pd.DataFrame:
    """Return the table of `compare()` for these fits on an external cohort."""
    fitted = {name: fit._for_cohort(times) for name, fit in fits.items()}
    return compare_on(fitted, data, times, seed)
