"""What a fitted model can do without its training rows, and so also after it has been saved."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, get_args

import pandas as pd

from ..errors import check_alpha, check_choice
from ..fitting.parallel import running
from ..inference.table import contrast, paper_table
from ..results import effects
from ..results.findings import Findings
from ..results.fit import Fit
from ..results.predictor import Predictor, Scale, Unknown


class Portable(ABC):
    _predictor: Predictor

    @property
    @abstractmethod
    def _findings(self) -> Findings: ...

    @abstractmethod
    def _with_rows(self, purpose: str) -> Fit:
        """The fit with its training rows, or an error that says what needed them."""

    def table(
        self, reference: Mapping[str, Any] | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """The table of a paper: each term that is in, with factors against a reference level.

        Where a term is in an interaction, its rows hold at the other factors' reference levels, as
        R's default contrasts have it.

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
            model the difference. `lower`, `upper` and `p` are NaN unless the fit is unpenalized. A
            spline is one row, with a joint `p`.

        Examples
        --------
        >>> import penformula as pf
        >>> fit = pf.glm("low ~ race", pf.datasets.birthwt(), family="binomial").fit_unpenalized()
        >>> fit.table({"race": "white"}).loc["race", "estimate"].round(2).to_dict()
        {'black': 2.33, 'other': 1.89, 'white': 1.0}
        """
        check_alpha(alpha)
        with running():
            return paper_table(self._findings, reference, alpha)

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
            return contrast(self._findings, values)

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
        return effects.effects_table(
            layout, layout.find_factor(factor), self._predictor.coefficients
        )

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
            By default, all those of the training rows. Durations are taken as days.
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
