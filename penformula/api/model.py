"""A Model: a formula on its data, ready to be fitted in several ways."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from ..arrays import Floats, Indices
from ..design.build import Training
from ..design.layout import Layout
from ..errors import OptionError, check_alpha, check_choice, check_count, check_numbers
from ..fitting.estimate import CoefficientPath, Procedure
from ..fitting.penalized.procedure import Penalized, SelectRule, fit_path
from ..fitting.resampling.folds import check_folds
from ..fitting.resampling.parallel import running
from ..fitting.selection.by_tests import ALPHA, SelectionByTests
from ..fitting.selection.stepwise import StepRule, Stepwise
from ..fitting.unpenalized import Unpenalized
from ..penalties.options import PenaltyOptions
from ..results.fit import Fit
from .results import Results

Lams = float | Sequence[float] | Floats | None


def _descending(lam: Lams) -> Floats | None:
    if lam is None:
        return None
    return np.array(sorted(check_numbers("lam", lam, at_least=0), reverse=True))


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """Solutions from the largest lam down, with no choice among them.

    Attributes
    ----------
    lam : ndarray
    params : DataFrame
        A row for each lam.
    ending : str or None
        Where and why the path ended early, if it did.
    separating : dict
        The terms that separate the outcome, each with the lam from which it has a weak ridge.
    """

    _layout: Layout
    _path: CoefficientPath

    @property
    def lam(self) -> Floats:
        """The lams, from the largest down."""
        return self._path.lams.copy()

    @property
    def ending(self) -> str | None:
        """Where and why the path ended early, if it did."""
        return self._path.ending

    @property
    def separating(self) -> dict[str, float]:
        """The lam from which each separating term has a weak ridge."""
        return {self._layout.terms[t].name: float(lam) for t, lam in self._path.onsets.items()}

    @cached_property
    def params(self) -> pd.DataFrame:
        """A row for each lam."""
        coefficients = self._path.coefficients
        params = self._layout.to_params[:, coefficients.rows] @ coefficients.values
        return pd.DataFrame(
            params.T, pd.Index(self.lam, name="lam"), self._layout.names, copy=False
        )

    def __repr__(self) -> str:
        span = f"{len(self.lam)} lams from {self.lam[0]:.4g} to {self.lam[-1]:.4g}"
        return f"<Path: {span}. {self.ending}>" if self.ending else f"<Path: {span}>"


class Model:
    """A formula on its data. It is made by `glm`, `cox` or `anova`.

    Attributes
    ----------
    formula : str
    family : str
    exog : DataFrame
    """

    def __init__(self, training: Training, options: PenaltyOptions) -> None:
        self.formula = training.spec.formula
        self.family = training.spec.family.name
        self._training = training
        self._default: Penalized | SelectionByTests = Penalized(options, None, "cv")
        if training.anova:
            self._default = SelectionByTests(options)

    def __repr__(self) -> str:
        rows = self._training.design.outcome.nobs
        return f"<Model: {self.formula} ({self.family}, {rows:,} rows)>"

    @property
    def exog(self) -> pd.DataFrame:
        """The design, with sum-to-zero contrasts."""
        design = self._training.design
        return pd.DataFrame(design.exog(), self._training.sample.index, design.layout.names)

    def fit(
        self,
        lam: Lams = None,
        *,
        select: SelectRule | Literal["test"] | None = None,
        alpha: float | None = None,
        folds: Any = 10,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Results[Model]:
        """Fit at one lam, or tune it.

        Parameters
        ----------
        lam : float or list of float, optional
            A number is fitted as it is (0 is the unpenalized fit), and a list is tuned over.
            By default lam is tuned over the model's own grid, and the search may stop early.
            ``fit_path().lam`` asks for the same search without that stop.
        select : {"cv", "cv1se", "aic", "bic", "ebic", "gcv", "test"}, optional
            The default is "cv"; for `anova` it is "test", or "ebic" if lams are given. "test"
            gives each collapsed factor the fewest clusters that a lack-of-fit test allows. It and
            "ebic" return the structure that they choose without shrinkage.
        alpha : float, optional
            The level of the tests of ``select="test"``. The default is 0.05.
        folds : int, "loo" or array of labels, default 10
            Rows with one label also stay together in the fit's later resamples.
        seed : int, default 0
            For dealing rows into folds.
        n_jobs : int, optional
            joblib's number of workers. It does not change the result.
        progress : bool, optional
            By default a bar shows for long work, in a terminal or a notebook.

        Returns
        -------
        Results

        References
        ----------
        Verweij and van Houwelingen (1993). Cross-validation in survival analysis.
        Statistics in Medicine 12, 2305-2314.

        Chen and Chen (2008). Extended Bayesian information criteria for model selection with
        large model spaces. Biometrika 95, 759-771.

        Examples
        --------
        >>> import penformula as pf
        >>> pf.glm("bwt ~ age + lwt + ui", pf.datasets.birthwt()).fit(select="bic").selected
        ['lwt', 'ui']
        """
        options = self._default.options
        lams = _descending(lam)
        select = self._rule(select, lams, alpha)
        check_count("seed", seed, 0)
        spec = check_folds(folds, self._training)
        one_lam = lam is not None and np.ndim(lam) == 0
        if (one_lam and lam == 0) or not self._training.spec.layout.n_selectable:
            procedure: Procedure = Unpenalized()
        elif select == "test":
            procedure = SelectionByTests(options, alpha or ALPHA)
        elif one_lam and len(options.settings(curvature=1.0)) == 1:
            procedure = Penalized(options, lams, None)
        else:
            procedure = Penalized(options, lams, select, spec, seed)
        with running(n_jobs, progress):
            return self._run(procedure, spec if isinstance(spec, np.ndarray) else None)

    def _rule(self, select: Any, lams: Floats | None, alpha: Any) -> SelectRule | Literal["test"]:
        """The rule that was asked for, or the default, checked against the other arguments."""
        if select is None and not self._training.anova:
            select = "cv"
        elif select is None:
            select = "test" if lams is None else "ebic"
        check_choice("select", select, (*get_args(SelectRule), "test"))
        if select in ("ebic", "test") and self._default.options.is_ridge:
            raise OptionError(
                f'Ridge selects nothing for select="{select}"; use select="cv" or "gcv".'
            )
        if select == "test" and lams is not None:
            raise OptionError('select="test" takes no lam; its strictness is alpha.')
        if alpha is not None and select != "test":
            raise OptionError(
                'alpha is the level of select="test". The strength of a penalty is lam, and its '
                "mix with ridge is the model's l1_ratio."
            )
        if alpha is not None:
            check_alpha(alpha)
        return select

    def fit_path(self, lam: Lams = None) -> Path:
        """The solutions along a path, with no choice among them.

        Parameters
        ----------
        lam : list of float, optional
            By default, the model's own grid.

        Returns
        -------
        Path

        Examples
        --------
        >>> import penformula as pf
        >>> pf.glm("bwt ~ age + lwt", pf.datasets.birthwt()).fit_path([10, 100]).params.shape
        (2, 3)
        """
        design = self._training.design
        options = self._default.options
        setting, *others = options.settings(design.outcome.curvature)
        if others:
            raise OptionError(
                "A path has one gamma and one smoothing; give the model a number for each."
            )
        with running():
            return Path(design.layout, fit_path(design, options, setting, _descending(lam)))

    def fit_unpenalized(self) -> Results[Model]:
        """Maximum likelihood, with standard errors, and Wald's intervals and p-values.

        A level with no events is marked as not estimable, and whatever depends on it is NaN. If
        the terms foretell the outcome completely, there is no fit, and a `FitError` says so.

        Returns
        -------
        Results

        Examples
        --------
        >>> import penformula as pf
        >>> fit = pf.glm("bwt ~ lwt", pf.datasets.birthwt()).fit_unpenalized()
        >>> print(round(fit.pvalues["lwt"], 4))
        0.0105
        """
        with running():
            return self._run(Unpenalized())

    def fit_stepwise(
        self, criterion: StepRule = "pvalue", *, enter: float = 0.05, remove: float = 0.10
    ) -> Results[Model]:
        """Stepwise selection of whole blocks, from the model of the free terms.

        Parameters
        ----------
        criterion : {"pvalue", "aic", "bic"}, default "pvalue"
            "pvalue" is SAS's rule; the others follow R's ``step``.
        enter, remove : float, default 0.05 and 0.10
            The levels of the score test to enter, and of the Wald test to leave.

        Returns
        -------
        Results
            Its `steps` lists the moves.

        Examples
        --------
        >>> import penformula as pf
        >>> pf.glm("bwt ~ age + lwt + ui", pf.datasets.birthwt()).fit_stepwise().selected
        ['lwt', 'ui']
        """
        check_choice("criterion", criterion, get_args(StepRule))
        levels = check_numbers("enter", enter, above=0) + check_numbers("remove", remove, above=0)
        if len(levels) != 2 or not enter <= remove <= 1:
            raise OptionError(f"enter ({enter}) must not exceed remove ({remove}), nor remove 1.")
        with running():
            return self._run(Stepwise(criterion, enter, remove))

    def _run(self, procedure: Procedure, together: Indices | None = None) -> Results[Model]:
        """Rows with one label in `together` stay so in every resample of this fit."""
        training = self._training
        if together is not None:
            training = replace(
                training, design=training.design.with_outcome(resampling_units=together)
            )
        estimate = procedure(training.design)
        return Results(Fit(training, procedure, estimate, self._default), self)
