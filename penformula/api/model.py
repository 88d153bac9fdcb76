"""A Model: a formula on its data, ready to be fitted in several ways."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import OptionError, check_choice, check_count
from ..fitting.estimate import Procedure, Trace
from ..fitting.folds import check_folds
from ..fitting.parallel import running
from ..fitting.penalized import SELECTIONS, Penalized, trace_path
from ..fitting.stepwise import Stepwise
from ..fitting.unpenalized import Unpenalized
from ..formula.build import Built
from ..formula.design import Layout, check_cells
from ..penalties.penalty import Penalty, numbers
from .results import Results


def _descending(lam: Any) -> Array | None:
    return None if lam is None else np.array(sorted(numbers("lam", lam, 0, True), reverse=True))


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
    _trace: Trace

    @property
    def lam(self) -> Array:
        return self._trace.lams

    @property
    def ending(self) -> str | None:
        return self._trace.ending

    @property
    def separating(self) -> dict[str, float]:
        onsets = self._trace.onsets or {}
        return {self._layout.terms[t].name: float(lam) for t, lam in onsets.items()}

    @cached_property
    def params(self) -> pd.DataFrame:
        rows, values = self._trace.coefficients
        params = self._layout.to_params[:, rows] @ values
        return pd.DataFrame(params.T, pd.Index(self.lam, name="lam"), self._layout.names)

    def __repr__(self) -> str:
        span = f"{len(self.lam)} lams from {self.lam[0]:.4g} to {self.lam[-1]:.4g}"
        return f"<Path: {span}. {self.ending}>" if self.ending else f"<Path: {span}>"


class Model:
    """Made by `glm`, `cox` or `anova`."""

    def __init__(self, formula: str, built: Built, penalty: Penalty, select: str) -> None:
        self.formula, self.family = formula, built.design.outcome.family
        self._built, self._design, self._penalty, self._select = (
            built,
            built.design,
            penalty,
            select,
        )

    def __repr__(self) -> str:
        return f"<Model: {self.formula} ({self.family}, {self._design.outcome.nobs:,} rows)>"

    @property
    def exog(self) -> pd.DataFrame:
        """The design, with sum-to-zero contrasts."""
        layout, x = self._design.layout, self._design.x
        check_cells(len(x), len(layout.names))
        parts = [x[:, layout.span(t)] for t in range(len(layout.terms))]
        for t in layout.collapsed.values():
            parts[t] = layout.factors[t].coding[layout.factors[t].factor.codes]
        ones = np.ones((len(x), len(layout.names) - sum(part.shape[1] for part in parts)))
        return pd.DataFrame(np.hstack([ones, *parts]), self._built.sample.index, layout.names)

    def fit(
        self, lam: Any = None, *, select: str | None = None, folds: Any = 10, seed: int = 0,
        n_jobs: int | None = None, progress: bool | None = None,
    ) -> Results:  # fmt: skip
        """Fit at one lam, or tune it.

        Parameters
        ----------
        lam : float or list of float, optional
            A number is fitted as it is (0 is the unpenalized fit), and a list is tuned over.
            By default lam is tuned over the model's own grid.
        select : {"cv", "cv1se", "aic", "bic", "ebic", "gcv"}, optional
            The default is "ebic" for `anova`, and "cv" otherwise.
        folds : int, "loo" or array of labels
        seed : int
            For dealing rows into folds.
        n_jobs : int, optional
            joblib's number of workers. It never changes the result.
        progress : bool, optional
            By default a bar shows for long work, in a terminal or a notebook.
        """
        lams, rule = _descending(lam), self._select if select is None else select
        check_choice("select", rule, SELECTIONS)
        check_count("seed", seed, 0)
        if rule == "ebic" and self._penalty.l1_ratio == 0:
            raise OptionError('Ridge selects nothing for ebic to score; use select="cv" or "gcv".')
        spec, fixed = check_folds(folds, self._built.sample), lam is not None and np.ndim(lam) == 0
        if (fixed and lam == 0) or not self._design.layout.choices:
            return self.fit_unpenalized()
        alone = fixed and len(self._penalty.settings(1.0)) == 1
        with running(n_jobs, progress):
            return self._run(Penalized(self._penalty, lams, None if alone else rule, spec, seed))

    def fit_path(self, lam: Any = None) -> Path:
        """The solutions at each of the given lams, or on the model's own grid."""
        setting, *others = self._penalty.settings(self._design.outcome.curvature)
        if others:
            raise OptionError(
                "A path has one gamma and one smoothing; give the model a number for each."
            )
        with running():
            return Path(
                self._design.layout,
                trace_path(self._design, self._penalty, setting, _descending(lam)),
            )

    def fit_unpenalized(self) -> Results:
        """Maximum likelihood, with classical standard errors, intervals and p-values."""
        with running():
            return self._run(Unpenalized())

    def fit_stepwise(
        self, criterion: str = "pvalue", *, enter: float = 0.05, remove: float = 0.10
    ) -> Results:
        """Stepwise selection of whole blocks, from the model of the free terms.

        Parameters
        ----------
        criterion : {"pvalue", "aic", "bic"}
            "pvalue" is SAS's rule; the others follow R's ``step``.
        enter, remove : float
            The levels of the score test to enter, and of the Wald test to leave.
        """
        check_choice("criterion", criterion, ("pvalue", "aic", "bic"))
        if not numbers("enter", enter, 0, False) <= numbers("remove", remove, 0, False) <= (1,):
            raise OptionError(f"enter ({enter}) must not exceed remove ({remove}), nor remove 1.")
        with running():
            return self._run(Stepwise(criterion, enter, remove))

    def _run(self, procedure: Procedure) -> Results:
        return Results(self, procedure(self._design), procedure)
