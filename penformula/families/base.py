"""What every family has to say. One that leaves anything out cannot be made."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask
from ..solver.losses.data import Loss
from .baseline import BaselineHazard
from .observations import Observations


class Export(NamedTuple):
    """What another library needs to fit a model again."""

    exog: pd.DataFrame
    start: Floats  # the solution: from zero, Newton's method can diverge on a skewed column
    sandwich: Floats | None  # its covariance. Other libraries' own ignore ties, entry or weights.
    response: str  # as written
    variables: list[str]  # of the response


class HeldOutLoss(NamedTuple):
    """The held-out loss is a signed sum of total losses, at the linear predictor of `rows`."""

    rows: Any  # positions, or a slice
    terms: list[tuple[int, Loss]]


class Predicted(NamedTuple):
    """A fit's predictions for rows that it has not seen."""

    eta: Floats  # of all rows
    test: Mask
    loss: float  # half the deviance of the rows in `test`
    cutoff: float  # from the fit's own rows


# The log-likelihood of one set of observations, from a mean loss or from an array of them.
LogLikelihood = Callable[[Any], Any]


class Family(ABC):
    """A likelihood, with all that depends on which one it is."""

    name: str
    title: str  # of the model, in a summary
    ratio: str | None  # what exp(coefficient) is called, if it is a ratio
    response: Literal["number", "binary", "survival"]  # the form of a formula's left side
    metrics: tuple[str, ...]  # of held-out rows
    has_intercept: bool
    takes_strata: bool  # the likelihood conditions on strata, which absorb what is constant in each
    has_follow_up: bool  # rows have survival times, so that risks are by a given time
    has_classes: bool  # each observation is an event or none, and not a count or an amount
    has_events: bool  # does y count them?
    explains_deviance: bool  # is the share explained the usual measure of its fit?
    has_dispersion: bool  # so tests are F tests, and the likelihood is a density
    least_squares: bool  # so t and F tests are exact
    shape_parameters: int  # that are estimated beside the coefficients, as theta is
    shape: float  # for the kernel, if it takes one
    size_name: str  # what `effective_size` counts
    cv_name: str  # the held-out criterion

    def __init__(self) -> None:
        declared = (name for cls in type(self).__mro__ for name in inspect.get_annotations(cls))
        if missing := [name for name in declared if not hasattr(self, name)]:
            raise TypeError(f"{type(self).__name__} does not say: {', '.join(missing)}.")

    def adapted(self, data: Observations, eta: Floats, tolerance: float) -> Family:
        """The family with its shape parameters estimated at eta.

        It is this one if the variance would change by no more than `tolerance`, as a share.
        """
        assert not self.shape_parameters
        return self

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """The inverse link."""

    @abstractmethod
    def check(self, data: Observations) -> tuple[Mask, str]:
        """The rows whose response is impossible, and what is wrong with a response called {}."""

    @abstractmethod
    def varies(self, data: Observations) -> bool:
        """Do the rows in use leave anything to explain?"""

    @abstractmethod
    def loss(self, data: Observations) -> Loss:
        """The solver's mean loss: half the deviance over the sum of the weights."""

    @abstractmethod
    def fisher_loss(self, loss: Loss, eta: Floats) -> Loss:
        """A loss whose Hessian at eta is the expected information."""

    @abstractmethod
    def scores(self, data: Observations, eta: Floats, columns: Floats) -> Floats:
        """Columns by rows, as `columns` is: each row's part of the mean loss's gradient."""

    @abstractmethod
    def sandwich_factor(self, data: Observations, clusters: int, residual_df: float) -> float:
        """What R multiplies a sandwich covariance by."""

    @abstractmethod
    def may_be_overdispersed(self, data: Observations) -> bool:
        """Does it fix a variance that such data often exceed, and that they can estimate?"""

    @abstractmethod
    def pearson(self, data: Observations, eta: Floats, parameters: float) -> float | None:
        """Pearson's estimate of the dispersion, if the family has one."""

    def unit(self, data: Observations) -> float:
        """Return the scale of the linear predictor, which is 1 if that is a log ratio."""
        return 1.0

    @abstractmethod
    def curvature(self, data: Observations) -> float:
        """The null model's mean curvature, v."""

    @abstractmethod
    def null_intercept(self, data: Observations) -> tuple[float, bool]:
        """The intercept of the null model, and whether it is exact or only a start."""

    @abstractmethod
    def effective_size(self, data: Observations) -> int:
        """The n of BIC, and of the limit on degrees of freedom."""

    @abstractmethod
    def most_parameters(self, data: Observations) -> int:
        """That maximum likelihood can estimate."""

    @abstractmethod
    def testable_parameters(self, data: Observations) -> float:
        """As many as tests can be trusted with."""

    @abstractmethod
    def scarce_outcomes(self, data: Observations) -> float:
        """What has to be many beside the parameters, for a fall in deviance to be chi-squared.

        It is infinite where the residual degrees of freedom see to that.
        """

    @abstractmethod
    def is_ordinary_limit(self, data: Observations, loss: float, terms: int, size: int) -> bool:
        """If so many terms of a model of `size` parameters run away, is the rest ordinary?

        `loss` is the bound that the mean loss approaches.
        """

    def dispersion(self, data: Observations, eta: Floats, parameters: float) -> float:
        """Return the dispersion that scales the covariance: Pearson's estimate, or 1 if known."""
        estimate = self.pearson(data, eta, parameters) if self.has_dispersion else None
        return 1.0 if estimate is None else estimate

    @abstractmethod
    def log_likelihood(self, data: Observations, loss: Loss) -> LogLikelihood:
        """With all its constants, and at the dispersion that maximizes it."""

    def best_loglike(self, data: Observations) -> float:
        """Return the log-likelihood of a model that foretells each person's outcome for certain."""
        return 0.0

    @abstractmethod
    def residuals(self, data: Observations, eta: Floats) -> Floats: ...

    @abstractmethod
    def raw_parts(self, data: Observations) -> tuple[Floats, Floats]:
        """Return two values by row. The ratio of their sums is a raw mean, at an offset of 0."""

    def response_columns(self, data: Observations) -> Floats:
        """Return the response as rows by columns. Rows that agree in these have one outcome."""
        return data.y[:, None]

    @abstractmethod
    def observed_means(self, data: Observations, weights: Floats, times: Floats) -> Floats:
        """Return what a calibration plot sets against the predictions, for each row of `weights`.

        That is the weighted mean of the response, or with follow-up the risk by the one time given.
        """

    @abstractmethod
    def baseline(self, data: Observations, eta: Floats) -> BaselineHazard | None:
        """What survival curves need beside the linear predictor, if the family has them."""

    @abstractmethod
    def held_out_losses(
        self, data: Observations, test: Mask, whole: Loss, training: Loss
    ) -> HeldOutLoss:
        """How to find half the deviance of the rows in `test`, for a fit to the others.

        The losses are those of all rows, and of the others.
        """

    def cutoff(self, data: Observations, eta: Floats) -> float:
        """The linear predictor above which the metrics call a row a case, if they call any."""
        assert "sensitivity" not in self.metrics
        return np.nan

    @abstractmethod
    def score(self, data: Observations, held_out: Predicted) -> dict[str, float]:
        """Its `metrics`."""

    @abstractmethod
    def to_statsmodels(self, data: Observations, export: Export) -> Any:
        """Its fit, on copies of the arrays, so that nothing done to it can reach the model."""


# Shares of the null model's deviance that the limit of a separated fit leaves unexplained.
_COMPLETE = 1e-3  # below this, the separation is complete
_ORDINARY = 0.05  # above this, there is an ordinary model beside the terms that run away


def leaves_enough(deviance: float, null_deviance: float, terms: int) -> bool:
    """The usual test for `is_ordinary_limit`. Both are measured from a perfect fit."""
    least = _COMPLETE if terms == 1 else _ORDINARY
    return deviance > least * null_deviance
