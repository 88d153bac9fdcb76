"""`Model`, whose methods each run one fitting procedure, and the `Path` that one returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from ..arrays import Floats, Indices
from ..design.build import Training
from ..design.classes import params_index
from ..design.spec import Spec
from ..errors import OptionError, check_alpha, check_choice, check_count, check_numbers
from ..fitting.defaults import default_procedure
from ..fitting.estimate import CoefficientPath, Procedure
from ..fitting.penalized.procedure import Penalized, SelectRule, fit_path
from ..fitting.problem import refuse_error_strata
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
    """Check the user's `lam`, and return its distinct values from the largest down, or None."""
    if lam is None:
        return None
    return np.array(sorted(check_numbers("lam", lam, at_least=0), reverse=True))


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """The penalized fits of a model at a decreasing sequence of `lam`, the penalty's strength.

    `Model.fit_path` returns a Path. It holds the coefficients at every `lam`, and does not choose
    among them.
    """

    _spec: Spec
    _path: CoefficientPath

    @property
    def lam(self) -> Floats:
        """The values of `lam` at which the model was fitted, from the largest down."""
        return self._path.lams.copy()

    @property
    def ending(self) -> str | None:
        """A sentence that says where and why the path ended early, or None if it did not."""
        return self._path.ending

    @property
    def separating(self) -> dict[str, float]:
        """The terms that separate the outcome, each with the `lam` at which it starts to diverge.

        A term separates the outcome if it predicts some rows perfectly, as a level with no events
        does. From that `lam` down, a weak ridge penalty keeps the term's coefficients finite. A
        term under the lasso is not listed, because the lasso itself keeps it finite.
        """
        return {self._spec.layout.terms[t].name: float(lam) for t, lam in self._path.onsets.items()}

    @cached_property
    def params(self) -> pd.DataFrame:
        """The coefficients, with a row for each `lam` and the columns of `Model.exog`.

        A multinomial model has those columns for each class. An ordinal model adds its thresholds.
        """
        coefficients = self._path.coefficients
        layout = self._spec.layout
        params = layout.to_params[:, coefficients.rows] @ coefficients.values
        return pd.DataFrame(
            params.T,
            pd.Index(self.lam, name="lam"),
            params_index(layout, self._spec.family),
            copy=False,
        )

    def __repr__(self) -> str:
        span = f"{len(self.lam)} lams from {self.lam[0]:.4g} to {self.lam[-1]:.4g}"
        return f"<Path: {span}. {self.ending}>" if self.ending else f"<Path: {span}>"


class Model:
    """A formula with its data and penalty, ready to be fitted.

    `glm`, `cox` and `anova` return a Model. Fitting does not change it, so one Model can be fitted
    in several ways. The fits select *blocks*: terms, or groups of terms, that enter or leave the
    model as a whole.

    Attributes
    ----------
    formula : str
        The formula, as it was written.
    family : str
        The name of the family, such as "gaussian", "binomial" or "cox".
    """

    def __init__(self, training: Training, options: PenaltyOptions) -> None:
        self.formula = training.spec.formula
        self.family = training.spec.family.name
        self._training = training
        self._options = options

    def __repr__(self) -> str:
        rows = self._training.design.outcome.nobs
        return f"<Model: {self.formula} ({self.family}, {rows:,} rows)>"

    @property
    def exog(self) -> pd.DataFrame:
        """The design matrix, as a DataFrame with the index of the rows that the model uses.

        Factors have sum-to-zero contrasts, unless the formula gives them others. Any imputed values
        are those that selection and prediction use.
        """
        design = self._training.design
        return pd.DataFrame(design.exog(), self._training.sample.index, design.layout.names)

    def fit(
        self,
        lam: Lams = None,
        *,
        select: SelectRule | Literal["test"] | None = None,
        alpha: float | None = None,
        folds: Any = None,
        repeats: int | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Results[Model]:
        """Fit the penalized model, and choose the strength of the penalty unless it is given.

        With no arguments, a `glm` or `cox` model is tuned by repeated 10-fold cross-validation,
        and an `anova` model is selected by F tests. A `glm` or `cox` model with ``collapse()`` is
        selected by tests too, if its full model can be tested. A model with ``Error()`` can be
        selected only by tests.

        Parameters
        ----------
        lam : float or list of float, optional
            The strength of the penalty, which R packages call lambda. A number is used as it is,
            and 0 gives the unpenalized fit. Given a list, `select` chooses among its values. By
            default, `select` searches a grid of 100 values, which is extended if necessary.
            Cross-validation may stop that search early, once it is well past the best value; pass
            ``model.fit_path().lam`` to search the same grid without stopping.
        select : {"cv", "cv1se", "aic", "bic", "ebic", "gcv", "test"}, optional
            The rule that chooses the fit. The default is "cv" for `glm` and `cox`. For `anova` it
            is "test", or "ebic" if `lam` is a list. For a `glm` or `cox` model with ``collapse()``
            it is "test", unless you give `lam`, `folds`, `repeats` or a penalty other than the
            lasso, or the model is too large to test.

            - "cv" minimizes the cross-validated deviance. For a Cox model, it maximizes the
              cross-validated partial likelihood of Verweij and van Houwelingen (1993).
            - "cv1se" takes the largest `lam` within one standard error of the best "cv" score.
            - "aic", "bic" and "gcv" minimize AIC, BIC and the generalized cross-validation score.
            - "ebic" minimizes the extended BIC of Chen and Chen (2008), which aims to find the true
              terms among many.
            - "test" keeps the blocks (terms, or groups of terms) whose tests reject at `alpha`, and
              the margins of their interactions. It gives each collapsed factor the fewest clusters
              of levels that a lack-of-fit test does not reject. This rule takes no `lam`.

            "ebic" and "test" return the selected model without shrinkage.
        alpha : float, optional
            The significance level of the tests of ``select="test"``. The default is 0.05. For
            glmnet's ``alpha``, see the option `l1_ratio` of `glm`.
        folds : int, "loo" or array-like, optional
            The folds of cross-validation: their number, "loo" for leave-one-out, or a fold label
            for each row. The default is 10. A cluster of rows always stays in one fold. Rows with
            the same label also stay together when the fit is resampled later, as by
            `Results.validate`.
        repeats : int, optional
            How many times to deal random folds. The scores are averaged over the repeats, so that
            the choice depends less on `seed`. By default, the repeats continue until another seed
            would select nearly the same terms, up to 20 times. Tables of over 500 rows get fewer,
            and tables of 2,000 rows or more get one. Methods that fit again on resamples, such as
            `Results.validate`, use one repeat in each resample unless you give a number here.
        seed : int, default 0
            The seed for the random assignment of rows to folds, and for the draws of any imputed
            values.
        n_jobs : int, optional
            The number of parallel workers, or -1 for all cores. The default is 1, unless
            ``joblib.parallel_config`` sets another. The result does not depend on the number.
        progress : bool, optional
            Whether to show a progress bar. By default, a bar appears during long work in a
            terminal or a notebook.

        Returns
        -------
        Results
            The chosen fit. Its `tuning` table holds the criteria at every `lam` that was tried.

        References
        ----------
        Verweij, P. J. M. and van Houwelingen, H. C. (1993). Cross-validation in survival analysis.
        *Statistics in Medicine* 12, 2305–2314.

        Chen, J. and Chen, Z. (2008). Extended Bayesian information criteria for model selection
        with large model spaces. *Biometrika* 95, 759–771.

        Examples
        --------
        >>> import penformula as pf
        >>> pf.glm("bwt ~ age + lwt + ui", pf.datasets.birthwt()).fit(select="bic").selected
        ['lwt', 'ui']
        """
        options = self._options
        lams = _descending(lam)
        if select is None:
            select = self._default_rule(lams, gives_folds=folds is not None or repeats is not None)
        self._check_rule(select, lams, alpha)
        check_count("seed", seed, 0)
        fold_spec = check_folds(10 if folds is None else folds, self._training)
        if repeats is not None:
            check_count("repeats", repeats, 1)
            if repeats > 1 and not (select in ("cv", "cv1se") and isinstance(fold_spec, int)):
                raise OptionError(
                    'repeats deals random folds again, so it needs select="cv" or "cv1se", and a '
                    "number of folds."
                )
        one_lam = lam is not None and np.ndim(lam) == 0
        if (one_lam and lam == 0) or not self._training.spec.layout.n_selectable:
            procedure: Procedure = Unpenalized(seed)
        elif select == "test":
            procedure = SelectionByTests(options, alpha or ALPHA, seed)
        elif one_lam and len(options.settings(curvature=1.0)) == 1:
            procedure = Penalized(options, lams, None)
        else:
            procedure = Penalized(options, lams, select, fold_spec, seed, repeats)
        if isinstance(procedure, Penalized):
            rule = f'select="{procedure.select}"' if procedure.select else "lam"
            refuse_error_strata(self._training.design, f"A penalized fit, with {rule},")
        with running(n_jobs, progress):
            return self._run(procedure, fold_spec if isinstance(fold_spec, np.ndarray) else None)

    def _default_rule(self, lams: Floats | None, gives_folds: bool) -> SelectRule | Literal["test"]:
        """Return the default of `select`. `gives_folds` says that the user set folds or repeats."""
        if self._training.anova:
            return "test" if lams is None else "ebic"
        if lams is not None or gives_folds:
            return "cv"
        with running():
            procedure = default_procedure(self._training, self._options)
        return "test" if isinstance(procedure, SelectionByTests) else "cv"

    def _check_rule(self, select: Any, lams: Floats | None, alpha: Any) -> None:
        """Raise an OptionError unless `select` is a rule that suits the other arguments."""
        check_choice("select", select, (*get_args(SelectRule), "test"))
        if select in ("ebic", "test") and self._options.tries_ridge:
            raise OptionError(
                f'Ridge selects nothing for select="{select}"; use select="cv" or "gcv", or give '
                "l1_ratio only values above 0."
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

    def fit_path(self, lam: Lams = None) -> Path:
        """Fit the model at a sequence of penalty strengths, without choosing among the fits.

        A path has one `l1_ratio`, `gamma` and `smoothing`, so none may be left to be tuned.

        Parameters
        ----------
        lam : float or list of float, optional
            The strengths of the penalty, in any order. The default is a grid of 100 values, evenly
            spaced on the log scale, that descends from the smallest `lam` at which nothing is
            selected. (Ridge never drops a term, so its grid starts at 0.01 degrees of freedom.)

        Returns
        -------
        Path
            The coefficients at each `lam`, from the largest `lam` down. The path may end before
            the smallest, and `Path.ending` then says why.

        Examples
        --------
        >>> import penformula as pf
        >>> path = pf.glm("bwt ~ age + lwt", pf.datasets.birthwt()).fit_path([10, 100])
        >>> path.params["lwt"].round(2).to_dict()
        {100.0: 1.15, 10.0: 3.9}
        """
        design = self._training.design
        options = self._options
        setting, *others = options.settings(design.outcome.curvature)
        if others:
            raise OptionError(
                "A path has one l1_ratio, gamma and smoothing; give the model a number for each."
            )
        with running():
            return Path(self._training.spec, fit_path(design, options, setting, _descending(lam)))

    def fit_unpenalized(self, *, seed: int = 0) -> Results[Model]:
        """Fit every term by maximum likelihood, with standard errors, intervals and p-values.

        Use this fit for a model that was specified in advance. It is the same as ``fit(0)``.

        An *aliased* column, which is a linear combination of the others, gets a coefficient of 0
        in `params` and NaN in `bse`. If some rows are predicted perfectly (*separation*), as when
        a level has no events, the coefficients that this leaves without an estimate are NaN, and
        the others are estimated as usual.

        With ``missing="impute"``, the fit is pooled over the model's `imputations` by Rubin's
        rules, and `Results.fmi` gives each coefficient's fraction of missing information.

        Parameters
        ----------
        seed : int, default 0
            The seed for the draws of any imputed values.

        Returns
        -------
        Results
            A fit that also has Wald's inference: `bse`, `pvalues`, `conf_int` and `cov_params`.

        Raises
        ------
        FitError
            If no maximum-likelihood fit exists, as when the terms together predict the whole
            outcome perfectly.

        Examples
        --------
        >>> import penformula as pf
        >>> fit = pf.glm("bwt ~ lwt", pf.datasets.birthwt()).fit_unpenalized()
        >>> print(round(fit.pvalues["lwt"], 4))
        0.0105
        """
        check_count("seed", seed, 0)
        with running():
            return self._run(Unpenalized(seed))

    def fit_stepwise(
        self, criterion: StepRule = "pvalue", *, enter: float = 0.05, remove: float = 0.10
    ) -> Results[Model]:
        """Select terms stepwise, and fit them without a penalty.

        Selection starts from the ``free()`` terms alone. Each step adds or removes one block, that
        is, a whole term or group of terms. Main effects enter before their interactions, and leave
        after them. The levels of a collapsed factor are not fused.

        Parameters
        ----------
        criterion : {"pvalue", "aic", "bic"}, default "pvalue"
            The rule for each step. "pvalue" tests the blocks, as SAS does. "aic" and "bic" make
            the move that lowers that criterion most, as R's ``step`` does.
        enter : float, default 0.05
            With "pvalue", a block enters if the p-value of its score test is below this level.
        remove : float, default 0.10
            With "pvalue", a block leaves if the p-value of its Wald test is above this level,
            which must be at least `enter`.

        Returns
        -------
        Results
            The fit of the selected terms. Its `steps` table lists the moves.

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

    def _run(self, procedure: Procedure, resampling_units: Indices | None = None) -> Results[Model]:
        """Run a fitting procedure on the training rows, and return its Results.

        Rows with the same label in `resampling_units` stay together in every resample of the fit.
        """
        training = self._training
        if resampling_units is not None:
            training = replace(
                training, design=training.design.with_outcome(resampling_units=resampling_units)
            )
        estimate = procedure(training.design)
        return Results(Fit(training, procedure, estimate, self._options), self)
