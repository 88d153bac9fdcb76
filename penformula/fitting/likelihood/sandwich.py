"""Sandwich variances: they hold for rows that are correlated in clusters, or unequally sampled."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...arrays import Floats, Frozen, Indices
from ...design.design import Coefficients, Design, check_cells
from ...families.outcome import Outcome
from ...solver.losses.evaluate import derivatives_at, hessian_products

_MOST_LEVERAGE = 0.9  # that a cluster's score is corrected for
_FEWEST_DF = 0.5  # below this, one cluster alone decides, and there is nothing to test it against


def cluster_sums(outcome: Outcome) -> sparse.csr_array:
    """Clusters in use by all rows."""
    rows = np.flatnonzero(outcome.rows)
    labels = np.unique(outcome.cluster_labels()[rows], return_inverse=True)[1]
    shape = (labels.max() + 1, len(outcome.y))
    return sparse.csr_array((np.ones(len(rows)), (labels, rows)), shape)


def pooled_variance(outcome: Outcome, eta: Floats, parameters: float) -> float:
    """The variance of a score, for a unit of information, if all rows are alike and independent."""
    gradient = derivatives_at(outcome.loss, eta).gradient
    curvature = derivatives_at(outcome.fisher_loss(eta), eta).diagonal
    lost = outcome.nobs / max(outcome.nobs - parameters, 1)
    return float(lost * (gradient @ gradient) / max(curvature.sum(), 1e-300))


def variance_floor(outcome: Outcome, eta: Floats, parameters: float) -> float:
    """Return the least variance to grant a score. A sandwich sees none where events are few."""
    return pooled_variance(outcome, eta, parameters) if outcome.loss.separable else 0.0


class Spread(NamedTuple):
    """Of estimates in some directions, with the corrections that few clusters need."""

    variance: float  # their mean
    numerator_df: float  # fewer than the directions, if their variances differ
    df: float  # of `variance`; NaN if it has none
    design_df: float  # the same, from the design alone


@dataclass(frozen=True, eq=False)
class Sandwich(Frozen):
    """It works in the coordinates of `basis`, in which the mean loss has unit information."""

    basis: Coefficients
    rows: Indices  # those in use
    z: Floats  # those rows by coordinates; for Cox, centred in their risk sets
    curvature: Floats  # by such row
    sums: sparse.csr_array  # clusters by such rows
    scores: Floats  # clusters by coordinates
    least: float  # a floor for variances. A sandwich sees none where events are few.

    @classmethod
    def of(cls, design: Design, eta: Floats, basis: Coefficients) -> Sandwich:
        outcome = design.outcome
        check_cells(len(eta), basis.values.shape[1])
        columns = design.linear(basis) - outcome.offset
        expected = outcome.fisher_loss(eta)
        derivatives = derivatives_at(expected, eta)
        rows = np.flatnonzero(outcome.rows)
        curvature = np.maximum(derivatives.diagonal[rows], 1e-300)
        sums = cluster_sums(outcome)
        return cls(
            basis=basis,
            rows=rows,
            z=hessian_products(expected, derivatives, columns).T[rows] / curvature[:, None],
            curvature=curvature,
            sums=sums[:, rows],
            scores=sums @ outcome.family.scores(outcome, eta, columns).T,
            least=variance_floor(outcome, eta, len(columns)),
        )

    @property
    def clusters(self) -> int:
        return len(self.scores)

    def beyond(self, design: Design, smaller: Coefficients) -> Floats:
        """Orthonormal directions that this model has, and one with the basis `smaller` lacks."""
        columns = (design.linear(smaller) - design.outcome.offset)[:, self.rows]
        inside = (columns * self.curvature) @ self.z
        return np.linalg.qr(inside.T, mode="complete").Q[:, len(inside) :]

    def spread(self, directions: Floats, floor: bool = True) -> Spread:
        """`directions` are orthonormal columns.

        Each cluster's score is divided by sqrt(1 - its leverage), as in Bell and McCaffrey (2002).
        The df are Satterthwaite's: those of the design, or of the scores if they have fewer.
        """
        count = directions.shape[1]
        along = self.z @ directions
        share = self.sums @ (self.curvature * (along**2).sum(axis=1))
        pull = np.zeros(self.clusters)
        for column in along.T:
            pull += (((self.sums * (self.curvature * column)) @ self.z) ** 2).sum(axis=1)
        leverage = np.minimum(pull / np.maximum(share, 1e-300), 1.0)
        scores = self.scores @ directions
        scores /= np.sqrt(1 - np.minimum(leverage, _MOST_LEVERAGE))[:, None]

        squares = (scores**2).sum(axis=1)
        total = squares.sum()
        design_df = share.sum() * (share @ (1 - leverage)) / (share @ share)
        scores_df = 2 * total**2 / max(len(squares) * squares.var(), 1e-300)
        df = min(design_df, max(scores_df, 1.0))

        # Rao and Scott's (tr M)^2 / tr M^2, without each cluster's product with itself.
        between = ((scores.T @ scores) ** 2).sum() - squares @ squares
        numerator_df = (total**2 - squares @ squares) / between if between > 0 else count
        return Spread(
            variance=max(total / count, self.least if floor else 0.0),
            numerator_df=float(np.clip(numerator_df, 1, count)),
            df=df if df >= _FEWEST_DF else np.nan,
            design_df=design_df,
        )
