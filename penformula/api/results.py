"""Results: a thin face on the modules that report, compare and judge a fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..fitting.parallel import running
from ..fitting.unpenalized import Refit, refit
from ..inference import export
from ..inference.posthoc import Posthoc, posthoc
from ..inference.splitting import infer
from ..report import lam_plots as plots
from ..report.summary import summarize
from ..report.tables import Summary
from ..results.fit import Fitted
from ..validation.compare import compare
from ..validation.misgrouping import Misgrouping, misgrouping
from ..validation.stability import Stability, stability
from ..validation.validate import validate

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Results(Fitted):
    """A fitted model.

    The resampling methods repeat the whole procedure, tuning included, in every resample. They
    take `seed`, `n_jobs` and `progress` as `Model.fit` does.

    Attributes
    ----------
    params : Series
        In the data's units, aligned with ``model.exog``. Zeros are exact.
    selected : list of str
        The penalized blocks that are in.
    lam, gamma, smoothing : float
    nobs, df_model, df_resid, llf, llnull, aic, bic, rsquared : float
        As in statsmodels. `llf` never includes the penalty.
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

    def summary(self) -> Summary:
        """The model, the fit and its coefficients, as tables that print and render."""
        with running():
            return summarize(self)

    def refit(self) -> Results:
        """The selected structure, with fused levels merged, fitted without shrinkage."""
        with running():
            return Results(self.model, refit(self._design, self._estimate), Refit(self._procedure))

    def to_statsmodels(self) -> Any:
        """statsmodels' own unpenalized fit of the selected structure: OLS, WLS, GLM or PHReg."""
        with running():
            return export.to_statsmodels(self)

    def to_lifelines(self) -> Any:
        """lifelines' own unpenalized fit of the selected structure.

        Its ``training_data`` is the frame to pass to ``check_assumptions``.
        """
        with running():
            return export.to_lifelines(self)

    def posthoc(
        self, factor: str, method: str = "tukey", control: Any = None, alpha: float = 0.05
    ) -> Posthoc:
        """Classical pairwise tests of a factor's adjusted means, beside this fit's clusters.

        Parameters
        ----------
        factor : str
        method : {"tukey", "bonferroni", "snk", "dunnett"}
        control : optional
            The level that Dunnett's test compares the others with.
        alpha : float
        """
        with running():
            return posthoc(self, factor, method, control, alpha)

    def validate(
        self, folds: Any = 5, repeats: int = 1, *, seed: int = 0, n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:  # fmt: skip
        """Held-out metrics: `mean` and `sd` over the `folds` scored, and the number `failed`."""
        with running(n_jobs, progress):
            return validate(self, folds, repeats, seed)

    def compare(
        self, *others: Any, folds: Any = 5, seed: int = 0, n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:  # fmt: skip
        """This fit beside the unpenalized and stepwise fits, in sample and held out.

        Parameters
        ----------
        *others
            More fits to the same rows: penformula's, statsmodels' or lifelines'.
        folds : int, array of labels or None
            None skips the held-out columns.
        """
        with running(n_jobs, progress):
            return compare(self, others, folds, seed)

    def stability(
        self,
        repeats: int = 200,
        *,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Stability:
        """How often each block is selected, and each pair of levels fused, over half-samples."""
        with running(n_jobs, progress):
            return stability(self, repeats, seed)

    def infer(
        self,
        repeats: int = 50,
        *,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """A `pvalue` for each block that is valid after selection, by repeated sample splitting.

        The p-values are adjusted for all blocks together, so they need no further correction.
        """
        with running(n_jobs, progress):
            return infer(self, repeats, seed)

    def misgrouping(
        self, rates: Sequence[float] = (0, 0.05, 0.1, 0.2), repeats: int = 100, *, seed: int = 0,
        n_jobs: int | None = None, progress: bool | None = None,
    ) -> Misgrouping:  # fmt: skip
        """What is selected, and how well it predicts, when variables are put in wrong groups."""
        with running(n_jobs, progress):
            return misgrouping(self, rates, repeats, seed)

    def plot_path(self, ax: Axes | None = None) -> Axes:
        """The coefficients against lam, with the selected terms labelled and the choice marked."""
        return plots.plot_path(self, ax)

    def plot_tuning(self, ax: Axes | None = None) -> Axes:
        """The criterion against lam, with a curve for each gamma."""
        return plots.plot_tuning(self, ax)

    def plot_effects(self, factor: str | None = None, ax: Axes | None = None) -> Axes:
        """A forest plot of the selected terms, or of one factor's levels."""
        return plots.plot_effects(self, factor, ax)
