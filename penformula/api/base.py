"""What a fitted model can do without its training rows, and so also after it has been saved."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pandas as pd

from ..errors import OptionError, check_alpha, check_choice, check_count
from ..fitting.resampling.parallel import running
from ..inference.table import contrast, paper_table
from ..results import effects
from ..results.fit import Fit
from ..results.predictor import Predictor, Scale, Unknown
from ..results.without_rows import FitWithoutRows
from ..storage import file
from ..storage.model import Saved
from ..validation import curves
from ..validation.external import validate_on
from ..validation.validate import validate

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def check_resampling(repeats: int, seed: int) -> None:
    check_count("repeats", repeats, 1)
    check_count("seed", seed, 0)


class BaseResults(ABC):
    _predictor: Predictor

    @property
    @abstractmethod
    def _without_rows(self) -> FitWithoutRows: ...

    @abstractmethod
    def _with_rows(self, purpose: str) -> Fit:
        """The fit with its training rows, or an error that says what needed them."""

    @abstractmethod
    def _saved(self) -> Saved: ...

    def _with_intervals(self) -> FitWithoutRows:
        """Return the fit without its rows, or raise an error if that cannot give intervals."""
        return self._without_rows

    def table(
        self, reference: Mapping[str, Any] | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """The table of a paper: each term that is in, with factors against a reference level.

        An interaction comes with its margins. Their rows hold with the interacting factors at their
        reference levels, flags at 0, and other columns at their medians.

        Parameters
        ----------
        reference : dict, optional
            Such as ``{"race": "white"}``. By default a factor's reference is the level that
            ``Treatment()`` names; else "no" or False; else the first.
        alpha : float, default 0.05

        Returns
        -------
        DataFrame
            By `term` and `level`: `n`, `events` if the response counts any, and `exposure` for
            counts with an offset. `estimate` is the odds, rate or hazard ratio, or for a linear
            model the difference. `lower`, `upper` and `p` are Wald's, and are NaN unless the fit is
            unpenalized. A spline is one row, with a joint `p`. Counts are of people, and for a 0/1
            column of those who have it. If any row holds at certain values, or is not estimable,
            a `note` column says so.

        Examples
        --------
        >>> import penformula as pf
        >>> fit = pf.glm("low ~ race", pf.datasets.birthwt(), family="binomial").fit_unpenalized()
        >>> fit.table({"race": "white"}).loc["race", "estimate"].round(2).to_dict()
        {'black': 2.33, 'other': 1.89, 'white': 1.0}
        """
        check_alpha(alpha)
        with running():
            return paper_table(self._with_intervals(), reference, alpha)

    def contrast(self, /, **values: Any) -> pd.Series:
        """One comparison, through any transform, spline or interaction.

        Parameters
        ----------
        **values
            By column. A pair, as in ``age=(50, 60)``, sets the second value against the first. A
            column that interacts with it needs one value, as in ``sex="f"``.

        Returns
        -------
        Series
            `estimate`, `lower`, `upper` and `p`, as in `table`.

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
        """A factor's effects, which sum to zero.

        Parameters
        ----------
        factor : str
            Its column, or its term.

        Returns
        -------
        DataFrame
            A row for every level: its count `n`, its `effect` and its `cluster`.

        Examples
        --------
        >>> import penformula as pf
        >>> pf.glm("bwt ~ race", pf.datasets.birthwt()).fit(10).effects("race")["n"].tolist()
        [26, 67, 96]
        """
        layout = self._predictor.spec.layout
        return effects.estimable_effects(self._predictor, layout.find_factor(factor))

    def partition(self, factor: str) -> list[list[Any]]:
        """A factor's levels, in clusters of exactly equal effect.

        Parameters
        ----------
        factor : str
            Its column, or its term.

        Returns
        -------
        list of list
            From the lowest effect up.
        """
        layout = self._predictor.spec.layout
        return effects.partition(layout, layout.find_factor(factor), self._predictor.coefficients)

    def predict(
        self, new: Any = None, which: Scale = "mean", unknown: Unknown = "error"
    ) -> pd.Series:
        """Predictions for new rows, or by default for the training rows.

        Parameters
        ----------
        new : DataFrame or dict, optional
            It needs only the columns that the fit selected. A row that lacks one gets NaN.
        which : {"mean", "linear"}, default "mean"
            For Cox, "mean" is the hazard ratio to the average training row.
        unknown : {"error", "average"}, default "error"
            What a level that the fit never saw leads to. "average" gives it the mean effect of the
            factor's levels; in an ordered factor, it takes the nearest level's.

        Returns
        -------
        Series
            On the index of `new`.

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
            return self._predictor.on_scale(fit.eta, fit.index, which)
        return self._predictor.predict(new, which, unknown)

    def predict_survival_function(
        self, new: Any, times: Any = None, unknown: Unknown = "error"
    ) -> pd.DataFrame:
        """Survival curves of a Cox fit.

        Parameters
        ----------
        new : DataFrame or dict
        times : float or list of float, optional
            By default, all those of the training rows; for a loaded model, those of its events.
            Durations are taken as days.
        unknown : {"error", "average"}, default "error"
            As for `predict`. A stratum has to be known.

        Returns
        -------
        DataFrame
            A row for each time, and a column for each row of `new`. Past the longest follow-up in
            a row's stratum, its survival is NaN.
        """
        check_choice("unknown", unknown, get_args(Unknown))
        return self._predictor.survival_function(new, times, unknown)

    def validate(
        self,
        folds: Any = 5,
        repeats: int = 1,
        *,
        data: Any = None,
        times: Any = None,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Discrimination and calibration, on held-out rows or on another cohort.

        Without `data`, the whole procedure, tuning included, is run again in each fold.

        Parameters
        ----------
        folds : int, "loo" or array of labels, default 5
        repeats : int, default 1
        data : DataFrame or dict, optional
            Another cohort, with the response. Nothing is fitted again. Incomplete rows are dropped,
            and the table's corner counts the others.
        times : float or list of float, optional
            For Cox: the times at which to give the Brier score and the AUC.
        seed, n_jobs, progress
            As for `Model.fit`.

        Returns
        -------
        DataFrame
            A row for each metric: its `mean` and `sd` over the `folds` scored, and the number
            `failed`. With `data`: its `estimate`, and a 95% interval from `lower` to `upper`.

        Examples
        --------
        >>> import penformula as pf
        >>> pf.glm("bwt ~ lwt + ui", pf.datasets.birthwt()).fit(10).validate().index.tolist()[2:]
        ['mse', 'deviance', 'calibration_slope', 'calibration_intercept']
        """
        check_resampling(repeats, seed)
        if data is None and np.ndim(folds) == 2:
            raise OptionError("To validate on another cohort, write validate(data=...).")
        with running(n_jobs, progress):
            if data is not None:
                return validate_on(self._without_rows, data, times, seed)
            fit = self._with_rows("validate() without data")
            return validate(fit, folds, repeats, seed, times)

    def plot_calibration(self, data: Any = None, time: Any = None, ax: Axes | None = None) -> Axes:
        """Draw observed against predicted outcomes, in up to ten groups of predictions.

        Parameters
        ----------
        data : DataFrame or dict, optional
            Another cohort. By default, each training row is predicted by a fit that did not see it.
        time : float, optional
            For Cox: risks are those by this time. The default is the median time of the events.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        with running():
            return curves.plot_calibration(self._source(data, "plot_calibration"), data, time, ax)

    def plot_risk_groups(self, data: Any = None, groups: int = 3, ax: Axes | None = None) -> Axes:
        """Draw Kaplan-Meier curves by a Cox fit's predicted risk, with the numbers at risk.

        Parameters
        ----------
        data : DataFrame or dict, optional
            As for `plot_calibration`.
        groups : int, default 3
            They are of equal size, as far as ties allow.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        check_count("groups", groups, 2)
        with running():
            return curves.plot_risk_groups(self._source(data, "plot_risk_groups"), data, groups, ax)

    def _source(self, data: Any, purpose: str) -> Fit | Predictor:
        return self._with_rows(f"{purpose}() without data") if data is None else self._predictor

    def save(self, path: str | os.PathLike[str], *, small_cells: bool = False) -> None:
        """Write the model as one JSON file, which `penformula.load` opens.

        It holds no training rows and no code. If saving fails, an older file is left whole.

        Parameters
        ----------
        path : str or Path
        small_cells : bool, default False
            A level of under 3 rows, or a stratum of under 10, could tell of one person, and is
            refused. Pass True once you have checked that the file may hold those.

        Returns
        -------
        None
        """
        if not isinstance(small_cells, bool | np.bool_):
            raise OptionError(f"small_cells must be True or False, not {small_cells!r}.")
        with running():
            file.write(self._saved(), path, bool(small_cells))
