"""The parts of `Family` that ordinal and multinomial models share.

`data.y` holds each row's class, as its position in `Family.classes`. A row has several linear
predictors, so eta is predictors by rows.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, NoReturn

import numpy as np
from scipy.special import entr

from ..arrays import Floats, Indices, Mask, read_only
from ..errors import OptionError
from ..solver.losses.data import Loss
from ..solver.losses.evaluate import derivatives_at
from .base import Export, Family, LogLikelihood, Predicted
from .glm import ROWS_PER_PARAMETER
from .observations import Observations

_ABSENT_ROWS = 0.5  # the rows that a class is taken to have if the rows in use lack it
_ALL_ABSENT_ROWS = 1.0  # the most such rows of all classes together


class ManyClasses(Family):
    """A likelihood of which of K classes each row is in. The mean loss is -l / W.

    A resample may lack a rare class, which would then have a probability of 0 and infinite
    coefficients. Such a class is given half a row, which is spread evenly over all the rows.
    """

    ratio = "odds ratio"
    response = "classes"
    has_intercept = True
    takes_strata = False
    has_follow_up = False
    is_subdistribution = False
    has_classes = True
    has_dispersion = False
    explains_deviance = False
    least_squares = False
    shape_parameters = 0
    shape = 0.0
    size_name = "n"
    cv_name = "CV"
    kernel: int  # the constant that selects the loss in solver/losses
    is_ordered: bool  # whether the order of the classes matters

    def __init__(self, classes: tuple[Any, ...] = ()) -> None:
        self.classes = classes
        super().__init__()

    @abstractmethod
    def log_probabilities(self, eta: Floats) -> Floats:
        """Return the log of each class's probability, with the classes on the first axis."""

    @abstractmethod
    def log_probability_changes(self, eta: Floats, columns: Floats) -> Floats:
        """Return the derivatives of `log_probabilities` along each of some changes in eta.

        `columns` is changes by predictors by rows, and the result is changes by classes by rows.
        """

    @abstractmethod
    def information_parts(
        self, data: Observations, eta: Floats, columns: Floats
    ) -> tuple[Floats, Floats]:
        """Return z and c such that the columns' Hessian is the sum of c z z' over parts and rows.

        `columns` is as for `scores`, z is columns by parts by rows, and c is parts by rows.
        """

    def mean(self, eta: Floats) -> Floats:
        """Return the probabilities, as classes by rows."""
        return np.exp(self.log_probabilities(eta))

    def indicators(self, data: Observations) -> Mask:
        """Mark each row's class, as classes by rows."""
        return data.y == np.arange(len(self.classes))[:, None]

    def people(self, data: Observations) -> Floats:
        """Return the number of people in each class."""
        return np.bincount(data.y.astype(int), data.people, len(self.classes)).astype(float)

    def _observed_shares(self, data: Observations) -> Floats:
        return np.bincount(data.y.astype(int), data.share, len(self.classes)).astype(float)

    def _added_shares(self, data: Observations) -> Floats:
        """Return the share of the weight that is added for each class, which is 0 if it occurs."""
        absent = self._observed_shares(data) == 0
        rows = min(_ABSENT_ROWS, _ALL_ABSENT_ROWS / max(absent.sum(), 1))
        return absent * rows / data.people.sum()

    def shares(self, data: Observations) -> Floats:
        """Return each class's probability under the null model, which is never 0."""
        shares = self._observed_shares(data) + self._added_shares(data)
        return shares / shares.sum()

    def null_loss(self, data: Observations) -> float:
        """Return the mean loss of the model with only the intercepts, which is the entropy."""
        return float(entr(self.shares(data)).sum())

    def check(self, data: Observations) -> tuple[Mask, str]:
        return np.zeros(len(data.y), bool), "{} is not a class"

    def varies(self, data: Observations) -> bool:
        return bool(np.ptp(data.y[data.rows]) > 0)

    def loss(self, data: Observations) -> Loss:
        loss = data.as_loss(self.kernel, counts=read_only(self._added_shares(data)))
        return loss._replace(offset=read_only(np.tile(data.offset, self.predictors)))

    def scoring_loss(self, data: Observations) -> Loss:
        """Return the rows' own loss, with nothing added for the classes that they lack."""
        return self.loss(data)._replace(counts=read_only(np.zeros(len(self.classes))))

    def fisher_loss(self, loss: Loss, eta: Floats) -> Loss:
        """Return `loss` itself, so that errors come from the observed information, as in R."""
        return loss

    def scores(self, data: Observations, eta: Floats, columns: Floats) -> Floats:
        """Return the rows' scores, for `columns` that are columns by predictors by rows."""
        gradient = derivatives_at(self.loss(data), eta).gradient.reshape(eta.shape)
        return np.einsum("jmi,mi->ji", columns, gradient)

    def sandwich_factor(self, data: Observations, clusters: int, residual_df: float) -> float:
        """Return G / (G - 1), as in R's vcovCL."""
        return clusters / max(clusters - 1, 1)

    def may_be_overdispersed(self, data: Observations) -> bool:
        return False

    def pearson(self, data: Observations, eta: Floats, parameters: float) -> None:
        return None

    def effective_size(self, data: Observations) -> int:
        return data.n_copies

    def most_parameters(self, data: Observations) -> int:
        """Return n - 1 for each of `depth`, and any thresholds but the first."""
        return (data.nobs - 1) * self.depth + max(self.thresholds - 1, 0)

    def testable_parameters(self, data: Observations) -> float:
        return self.scarce_outcomes(data) / data.represented * data.nobs / ROWS_PER_PARAMETER

    def log_likelihood(self, data: Observations, loss: Loss) -> LogLikelihood:
        return lambda value: -value * data.total

    def residuals(self, data: Observations, eta: Floats) -> Floats:
        """Return each class's indicator minus its probability, as classes by rows."""
        return self.indicators(data) - self.mean(eta)

    def outcome_regressors(self, data: Observations) -> Floats:
        return 1.0 * self.indicators(data)[1:]

    def row_deviances(
        self, data: Observations, fitted: Floats, rows: Indices, eta: Floats
    ) -> Floats:
        """Return the deviances, for an `eta` with a row's predictors on a further first axis."""
        return -2 * self.log_probabilities(eta)[data.y[rows].astype(int), np.arange(len(rows))]

    def baseline(self, data: Observations, eta: Floats) -> None:
        return None

    def fold_kinds(self, data: Observations, units: Indices) -> Indices:
        """Return the rarest class among each unit's rows, by its rank from the rarest up."""
        codes = data.y[data.rows].astype(int)
        _, first_rows, codes = np.unique(codes, return_index=True, return_inverse=True)
        # Classes of one size are ranked in order of appearance, so that their names play no part.
        ranks = np.lexsort((first_rows, np.bincount(codes))).argsort()
        kinds = np.full(units.max() + 1, len(ranks))
        np.minimum.at(kinds, units, ranks[codes])
        return kinds

    def score(self, data: Observations, held_out: Predicted) -> dict[str, float]:
        """Return the Brier score, summed over the classes, and the deviance per unit of weight."""
        rows = np.flatnonzero(held_out.test)
        share = data.weights[rows] / data.weights[rows].sum()
        eta = held_out.eta[:, rows]
        errors = self.indicators(data)[:, rows] - self.mean(eta)
        return {
            "brier": float((errors**2).sum(axis=0) @ share),
            "deviance": float(self.row_deviances(data, eta, rows, eta) @ share),
        }

    def raw_parts(self, data: Observations) -> NoReturn:
        raise OptionError(f"The classes of {self.described} have no mean.")

    def observed_means(self, data: Observations, weights: Floats, times: Floats) -> NoReturn:
        self.raw_parts(data)

    def to_statsmodels(self, data: Observations, export: Export) -> NoReturn:
        raise OptionError(f"The fit of {self.described} cannot be exported.")
