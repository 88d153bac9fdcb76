"""The contract between a likelihood and the rest of the package: the class `Family`.

To add a generalized linear model (GLM):

- write a row's loss and its derivatives as a kernel in solver/losses;
- subclass `Glm`, or `LogLink` as poisson.py does, and list an instance in `GLM_FAMILIES`;
- if the family has a `shape`, list its class in storage/model.py too, so that the shape is saved.

Throughout this folder, `eta` is the linear predictor, with the offset included. `eta` has a value
for every row of `data`, even for rows of weight 0, which are not in use and must not affect a
result. The symbols are those of docs/methods.md: n counts the rows in use, W is their total weight,
and l is the log-likelihood. If the response has `classes`, eta is predictors by rows.
"""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Indices, Mask
from ..errors import OptionError
from ..solver.losses.data import Loss
from ..solver.matrix import UNMIXED
from .baseline import BaselineHazard
from .observations import Observations

_NO_EVENTS, _SOME_EVENTS, _ALL_EVENTS = range(3)


class Export(NamedTuple):
    """The inputs with which another library can repeat an unpenalized fit."""

    exog: pd.DataFrame  # the design matrix, rows by columns
    # The starting values, which are penformula's own solution. From zero, Newton's method can
    # diverge on a skewed column.
    start: Floats
    # The sandwich covariance of the coefficients, or None if the fit has model-based errors. Other
    # libraries' sandwiches ignore ties, late entry or weights.
    sandwich: Floats | None
    response: str  # the left side of the formula, as written
    variables: list[str]  # the names of the variables in the response


class HeldOutLoss(NamedTuple):
    """A recipe for the total loss of held-out rows, at any coefficients.

    The total is that of `loss` at eta[rows], less that of `training` if there is one.
    """

    rows: Any  # the rows that both losses cover, as positions or a slice
    loss: Loss
    training: Loss | None = None  # the loss of the training rows, if `loss` includes them


class Predicted(NamedTuple):
    """A fit's predictions for rows that the fit has not seen."""

    eta: Floats  # the linear predictor of all rows, whether held out or not
    test: Mask  # marks the held-out rows
    loss: float  # the held-out rows' total loss, as `Family.held_out_losses` defines it
    cutoff: float  # the value of `Family.cutoff` on the training rows


# A function from a mean loss to the log-likelihood, for one fixed set of observations. Given an
# array of mean losses, the function returns an array.
LogLikelihood = Callable[[Any], Any]


class Family(ABC):
    """A likelihood, with everything that depends on the choice of likelihood.

    A family holds no data, and does not change once made. A subclass must define every abstract
    method and set every attribute below, in its class body or before calling `super().__init__()`.
    Otherwise, making an instance raises a TypeError that names what is missing.
    """

    name: str  # the identifier in `family=` and in saved files, such as "binomial"
    title: str  # the model's name in a summary, such as "Logistic"
    # The name of exp(coefficient), such as "odds ratio", which tables then report. None means that
    # effects are reported as differences.
    ratio: str | None
    # The form of the formula's left side, as a key of `formula.responses.RESPONSE_FORMS`.
    response: Literal["number", "binary", "classes", "matched", "survival"]
    metrics: tuple[str, ...]  # the keys of the dict that `score` returns
    # Whether a model can have an intercept. False means that adding a constant to eta leaves the
    # likelihood unchanged, as for Cox.
    has_intercept: bool
    # Whether the likelihood conditions on any strata(), which then absorb every term that is
    # constant within each stratum.
    takes_strata: bool
    # Whether the rows have survival times, in `data.follow_up`. If so, `baseline` must return a
    # baseline hazard, and a predicted risk is the risk by a given time.
    has_follow_up: bool
    # Whether the hazard is that of the subdistribution, as in Fine and Gray's model. It then gives
    # absolute risks by itself, whatever events compete, and standard errors need the sandwich.
    is_subdistribution: bool
    # Whether each person or trial either has an event or has none, as in logistic and Cox models,
    # or else is in one of the `classes`.
    # If so, folds are balanced on the events, and fractional weights on a response without trials
    # are sampling weights by default.
    has_classes: bool
    # Whether y counts events, so that tables of effects get an `events` column. If `has_classes` is
    # False, the events are counts, and exp(offset) is their exposure.
    has_events: bool
    explains_deviance: bool  # whether the summary reports the share of the deviance explained
    # Whether the variance has an unknown factor, the dispersion phi. If so, tests of terms are F
    # tests, weights are never frequencies, and there is no Nagelkerke R^2, because the likelihood
    # is a density.
    has_dispersion: bool
    least_squares: bool  # whether the loss is half the squared error, so t and F tests are exact
    # The number of parameters that `adapted` estimates: 1 for the negative binomial's theta, and 0
    # for a fixed shape or none. AIC and BIC count these parameters, but not a dispersion.
    shape_parameters: int
    shape: float  # the kernel's parameter, `Loss.shape`, such as theta or a power; 0.0 if unused
    size_name: str  # the word for `effective_size` in messages: "n" or "events"
    cv_name: str  # the name of the cross-validation criterion in a summary: "CV" or "CVL"
    classes: tuple[Any, ...] = ()  # an ordinal or multinomial response's classes, in order

    def __init__(self) -> None:
        declared = (name for cls in type(self).__mro__ for name in inspect.get_annotations(cls))
        if missing := [name for name in declared if not hasattr(self, name)]:
            raise TypeError(f"{type(self).__name__} does not say: {', '.join(missing)}.")

    @property
    def described(self) -> str:
        """The model's name in a sentence, such as "an ordinal model"."""
        return f"{'an' if self.name[0] in 'aeiou' else 'a'} {self.name} model"

    @property
    def mixing(self) -> Floats:
        """The solver's map from a column's coordinates to a row's several linear predictors."""
        return UNMIXED

    @property
    def depth(self) -> int:
        """The number of parameters that each column of the design has."""
        return self.mixing.shape[1]

    @property
    def predictors(self) -> tuple[int, ...]:
        """The shape of one row's linear predictors, which is () unless there are `classes`."""
        return self.mixing.shape[:1] if self.classes else ()

    @property
    def n_equations(self) -> int:
        """The number of coefficients that each column has: one, or else one for each class."""
        return 1

    @property
    def thresholds(self) -> int:
        """The number of thresholds, which take the place of the intercept."""
        return 0

    @property
    def may_drop_intercept(self) -> bool:
        """Whether `0 +` in a formula has any effect."""
        return self.has_intercept

    def refuse_classes(self, what: str, advice: str) -> None:
        """Raise an error if the response has `classes`, to which `what` does not apply."""
        if self.classes:
            raise OptionError(f"{what} does not apply to {self.described}. {advice}")

    def by_equation(self, eta: Floats, gradient: Floats, diagonal: Floats) -> tuple[Floats, Floats]:
        """Return the loss's first and second derivatives in each equation, as equations by rows.

        `gradient` and `diagonal` are those of the kernel's `Derivatives` at eta.
        """
        return gradient[None], diagonal[None]

    def fold_kinds(self, data: Observations, units: Indices) -> Indices:
        """Return the kind of each resampling unit, if folds are balanced because it `has_classes`.

        `units` numbers the unit of each row in use. A unit's kind says whether none, some or all of
        its rows are events. Sorting by the exact share of events would leave nothing to chance.
        """
        share = np.bincount(units, data.y[data.rows]) / np.bincount(units)
        return np.select([share == 0, share == 1], [_NO_EVENTS, _ALL_EVENTS], _SOME_EVENTS)

    def in_strata(self) -> Family | None:
        """Return the family to fit if the formula has strata(), or None if there is none."""
        return self if self.takes_strata else None

    def adapted(self, data: Observations, eta: Floats, tolerance: float) -> Family:
        """Return the family with its shape estimated by maximum likelihood, with eta held fixed.

        Return `self`, and not a copy, if the new shape would change the log of the variance at the
        mean response by at most `tolerance`: callers test for convergence with `is`. A family with
        `shape_parameters` must override this method.
        """
        assert not self.shape_parameters
        return self

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """Return the inverse link of eta, which for a GLM is the mean response."""

    @abstractmethod
    def check(self, data: Observations) -> tuple[Mask, str]:
        """Return a mask of the rows whose response is impossible, and the error message for them.

        The message has {} in place of the response's name, and no full stop.
        """

    @abstractmethod
    def varies(self, data: Observations) -> bool:
        """Return whether the response varies enough among the rows in use to fit a model."""

    @abstractmethod
    def loss(self, data: Observations) -> Loss:
        """Return the `Loss` from which the solver computes the mean loss and its derivatives.

        The mean loss is deviance / (2 W) for a GLM, and -l / W for Cox.
        """

    def scoring_loss(self, data: Observations) -> Loss:
        """Return the `Loss` by which predictions for these rows are scored."""
        return self.loss(data)

    @abstractmethod
    def fisher_loss(self, loss: Loss, eta: Floats) -> Loss:
        """Return a `Loss` whose Hessian at eta is the expected Hessian of `loss`.

        That Hessian is the Fisher information divided by W, at a dispersion of 1. Only the result's
        Hessian is meaningful, and only at this eta.
        """

    @abstractmethod
    def scores(self, data: Observations, eta: Floats, columns: Floats) -> Floats:
        """Return each row's contribution to the gradient of the mean loss, for the sandwich.

        `columns` is the transpose of a design matrix, and the result has the same shape. Its entry
        [j, i] is row i's part of the derivative in column j's coefficient. The entries therefore
        include w_i / W, and have the opposite sign to the log-likelihood's scores.
        """

    @abstractmethod
    def sandwich_factor(self, data: Observations, clusters: int, residual_df: float) -> float:
        """Return the small-sample factor by which R multiplies the plain sandwich covariance.

        `clusters` is G, the number of clusters of rows in use. `residual_df` is n - k, for a model
        with k parameters.
        """

    @abstractmethod
    def may_be_overdispersed(self, data: Observations) -> bool:
        """Return whether tests of terms should estimate an overdispersion factor from these data.

        That is so if the family fixes a variance which such data can exceed, as counts can and 0/1
        responses cannot. A family that `has_dispersion` returns False.
        """

    @abstractmethod
    def pearson(self, data: Observations, eta: Floats, parameters: float) -> float | None:
        """Return Pearson's X^2 / (n - parameters), or None if the family has no variance function.

        `parameters` includes any intercept. A family with a known dispersion, such as the Poisson,
        returns the estimate too, as a measure of overdispersion.
        """

    def unit(self, data: Observations) -> float:
        """Return u, the unit of the linear predictor, which is 1 on a log or logit scale."""
        return 1.0

    @abstractmethod
    def curvature(self, data: Observations) -> float:
        """Return v, the mean second derivative in eta of a row's loss at the null model.

        An approximation will do. v scales the solver's tolerance and the default gamma of MCP and
        SCAD, and must be positive whenever the response `varies`.
        """

    @abstractmethod
    def null_intercept(self, data: Observations) -> tuple[Any, bool]:
        """Return the intercept of the null model, and whether that value is exact.

        The null model has only the intercept and the offset. An inexact value serves as a start for
        the solver. A family with no intercept returns (0.0, True). With `classes`, the intercepts
        are a column, with an element for each linear predictor.
        """

    @abstractmethod
    def effective_size(self, data: Observations) -> int:
        """Return N, the sample size in BIC and in the limit df <= N / 2."""

    @abstractmethod
    def most_parameters(self, data: Observations) -> int:
        """Return the largest rank, intercept included, that an unpenalized fit may have."""

    @abstractmethod
    def testable_parameters(self, data: Observations) -> float:
        """Return the most parameters that these rows can test reliably, for `infer()`."""

    @abstractmethod
    def scarce_outcomes(self, data: Observations) -> float:
        """Return the number of "events" in the small-sample factor of likelihood-ratio tests.

        The factor is (1 - x)^-1.5, where x is the number of parameters divided by this count.
        Return infinity if the family's tests need no such correction.
        """

    @abstractmethod
    def is_ordinary_limit(self, data: Observations, loss: float, terms: int, size: int) -> bool:
        """Return whether a separation is partial, so that an ordinary model remains in the limit.

        `loss` is the lower bound that the mean loss approaches, `terms` is the number of terms that
        diverge, and `size` is the number of non-zero parameters. False means that the separation is
        complete. This method is called only if the family's `Loss` is `separable`. The usual rule
        is `leaves_enough`.
        """

    def dispersion(self, data: Observations, eta: Floats, parameters: float) -> float:
        """Return the dispersion that scales the covariance: Pearson's estimate, or 1 if known."""
        estimate = self.pearson(data, eta, parameters) if self.has_dispersion else None
        return 1.0 if estimate is None else estimate

    @abstractmethod
    def log_likelihood(self, data: Observations, loss: Loss) -> LogLikelihood:
        """Return the function that turns a mean loss on these rows into the log-likelihood l.

        `loss` is `self.loss(data)`. l includes all its constants, and any dispersion takes the
        value that maximizes l.
        """

    def best_loglike(self, data: Observations) -> float:
        """Return l for a model that predicts each person's outcome perfectly.

        This value sets the upper bound in Nagelkerke's R^2, and is unused if `has_dispersion`.
        """
        return 0.0

    @abstractmethod
    def residuals(self, data: Observations, eta: Floats) -> Floats:
        """Return each row's unweighted residual: y - mean, or for Cox the martingale residual."""

    @abstractmethod
    def raw_parts(self, data: Observations) -> tuple[Floats, Floats]:
        """Return each row's numerator and denominator for the unadjusted means in `means()`.

        A group's unadjusted mean, at an offset of 0, is the weighted sum of its numerators over the
        weighted sum of its denominators. The caller applies the weights.
        """

    def outcome_regressors(self, data: Observations) -> Floats:
        """Return the functions of the outcome from which to impute a predictor, as rows."""
        return data.y[None]

    @abstractmethod
    def row_deviances(
        self, data: Observations, fitted: Floats, rows: Indices, eta: Floats
    ) -> Floats:
        """Return the unweighted deviance of each of `rows` at each of several linear predictors.

        `eta` and the result have a row for each of `rows`. Anything besides eta that the deviance
        needs, such as a baseline hazard, is estimated at the linear predictor `fitted`.
        """

    def response_columns(self, data: Observations) -> Floats:
        """Return the response as rows by columns: y, and for survival data the stop time too.

        Callers compare these rows to tell whether two observations have the same outcome.
        """
        return data.y[:, None]

    @abstractmethod
    def observed_means(self, data: Observations, weights: Floats, times: Floats) -> Floats:
        """Return each group's observed outcome, which a calibration plot sets against predictions.

        `weights` is groups by rows, with 0 for the rows outside a group. The observed outcome is
        the weighted mean of y, or with follow-up the risk of an event by the one time in `times`.
        """

    @abstractmethod
    def baseline(self, data: Observations, eta: Floats) -> BaselineHazard | None:
        """Return the baseline hazard estimated at eta, or None unless `has_follow_up`."""

    def held_out_losses(
        self, data: Observations, test: Mask, whole: Loss, training: Loss
    ) -> HeldOutLoss:
        """Return the recipe for the total loss of the `test` rows, under a fit to the other rows.

        `whole` is the `Loss` of all rows, and `training` is the `Loss` with weight 0 on the `test`
        rows. The total is half the held-out deviance for a GLM, and minus the fold's part of the
        cross-validated partial log-likelihood (CVL) for Cox. By default, it is the `test` rows' own
        loss.
        """
        rows = np.flatnonzero(test)
        return HeldOutLoss(rows, self.scoring_loss(data.subset(rows)))

    def cutoff(self, data: Observations, eta: Floats) -> float:
        """Return the value of eta above which a row is classed as a case, or NaN for no classes.

        `data` holds the training rows. Only a family with "sensitivity" among its `metrics` classes
        rows, and such a family must override this method.
        """
        assert "sensitivity" not in self.metrics
        return np.nan

    @abstractmethod
    def score(self, data: Observations, held_out: Predicted) -> dict[str, float]:
        """Return the value of each of `metrics` on the rows that `held_out.test` marks."""

    @abstractmethod
    def to_statsmodels(self, data: Observations, export: Export) -> Any:
        """Return statsmodels' results for the unpenalized model that `export` describes.

        Give statsmodels copies of the arrays in `data`, so that changes to its model cannot reach
        penformula's.
        """


# A separation is partial if its limit leaves more than a certain share of the null deviance
# unexplained. That share is _COMPLETE if one term diverges, and _ORDINARY if several do.
_COMPLETE = 1e-3
_ORDINARY = 0.05


def leaves_enough(deviance: float, null_deviance: float, terms: int) -> bool:
    """Return whether a separated fit's limit leaves enough deviance for an ordinary model.

    Both deviances are measured from a model that predicts every outcome perfectly, and only their
    ratio matters. `terms` is the number of terms that diverge.
    """
    least = _COMPLETE if terms == 1 else _ORDINARY
    return deviance > least * null_deviance
