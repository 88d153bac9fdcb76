"""Sandwich (robust) variances, for rows that are correlated in clusters or unequally sampled."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...arrays import Floats, Frozen, Indices
from ...design.design import Coefficients, Design
from ...families.many_classes import ManyClasses
from ...families.outcome import Outcome
from ...limits import check_cells
from ...solver.losses.evaluate import derivatives_at, hessian_products

_MOST_LEVERAGE = 0.9  # the cap on a cluster's leverage h, in the correction 1 / sqrt(1 - h)
_FEWEST_DF = 0.5  # with fewer df, one cluster determines the estimate, and no test is possible
_LIGHT = 0.05  # the largest trace of the information of a cluster that counts as light
_MOST_STORED = 1e6  # the most elements of the clusters' information matrices that are stored


def cluster_sums(outcome: Outcome) -> sparse.csr_array:
    """Return the 0/1 matrix, clusters in use by all rows, that sums the rows of each cluster."""
    rows = np.flatnonzero(outcome.rows)
    labels = np.unique(outcome.cluster_labels()[rows], return_inverse=True)[1]
    shape = (labels.max() + 1, len(outcome.y))
    return sparse.csr_array((np.ones(len(rows)), (labels, rows)), shape)


def by_cluster(outcome: Outcome, scores: Floats) -> Floats:
    """Return the rows' scores, which are parameters by rows, as clusters in use by parameters.

    The result's cross product is the sandwich's meat. Without clusters, a row with a frequency of c
    stands for c independent rows, each with 1 / c of its score.
    """
    if outcome.clusters is None:
        scores = scores / np.sqrt(np.maximum(outcome.copies, 1))
    return cluster_sums(outcome) @ scores.T


def pooled_variance(outcome: Outcome, eta: Floats, parameters: float) -> float:
    """Return a score's variance per unit of information, if all rows are alike and independent.

    In the symbols of docs/methods.md, the value is n / (n - k) sum (w e)^2 / (W sum w h), with k =
    `parameters`. A row with a frequency weight counts as that many rows.
    """
    gradient, curvature = outcome.derivatives(eta)
    lost = outcome.n_copies / max(outcome.n_copies - parameters, 1)
    squares = np.vdot(gradient, gradient / np.maximum(outcome.copies, 1))
    return float(lost * squares / max(curvature.sum(), 1e-300))


def variance_floor(outcome: Outcome, eta: Floats, parameters: float) -> float:
    """Return the least variance allowed for a score, per unit of information.

    A sandwich estimates no variance where there are no events, so families that can be separated
    have the pooled variance as a floor. For other families the floor is 0.
    """
    return pooled_variance(outcome, eta, parameters) if outcome.loss.separable else 0.0


class Spread(NamedTuple):
    """The sandwich variance of the estimates in some directions, corrected for few clusters."""

    variance: float  # the mean of the directions' variances
    numerator_df: float  # the number of directions, reduced if their variances differ
    df: float  # Satterthwaite's degrees of freedom for `variance`; NaN if too few for a test
    design_df: float  # Satterthwaite's degrees of freedom from the design alone


@dataclass(frozen=True, eq=False)
class Sandwich(Frozen):
    """A fit's scores by cluster, with the parts of the design that give the clusters' leverages.

    The *coordinates* are the coefficients of the vectors in `basis`. In these coordinates the
    Fisher information of the mean loss, which is the sandwich's bread, is the identity matrix.

    The information is a sum over *parts*. A part is a row in use or, if the response has classes,
    one of the row's `ManyClasses.information_parts`.
    """

    basis: Coefficients
    eta: Floats
    parts: Indices  # the positions of the parts, among those of all rows
    z: Floats  # the design, parts by coordinates; for Cox, centred within the risk sets
    curvature: Floats  # for each part, the expected second derivative of the mean loss
    sums: sparse.csr_array  # the 0/1 matrix of clusters by parts
    scores: Floats  # each cluster's part of the mean loss's gradient, clusters by coordinates
    least: float  # the floor on variances, from `variance_floor`

    @classmethod
    def of(cls, design: Design, eta: Floats, basis: Coefficients) -> Sandwich:
        """Return the sandwich of the fit with linear predictor eta and this orthonormal basis."""
        outcome = design.outcome
        check_cells(eta.size, basis.values.shape[1])
        columns = design.changes(basis)
        if isinstance(outcome.family, ManyClasses):
            z, curvature = outcome.family.information_parts(outcome, eta, columns)
            parts = np.flatnonzero(curvature)
            z = z.reshape(len(z), -1).T[parts]
            curvature = curvature.ravel()[parts]
        else:
            expected = outcome.fisher_loss(eta)
            derivatives = derivatives_at(expected, eta)
            parts = np.flatnonzero(outcome.rows)
            curvature = np.maximum(derivatives.diagonal[parts], 1e-300)
            z = hessian_products(expected, derivatives, columns).T[parts] / curvature[:, None]
        return cls(
            basis=basis,
            eta=eta,
            parts=parts,
            z=z,
            curvature=curvature,
            sums=cluster_sums(outcome)[:, parts % len(outcome.y)],
            scores=by_cluster(outcome, outcome.family.scores(outcome, eta, columns)),
            least=variance_floor(outcome, eta, len(columns)),
        )

    @property
    def clusters(self) -> int:
        """The number of clusters in use, G."""
        return len(self.scores)

    def beyond(self, design: Design, smaller: Coefficients) -> Floats:
        """Return orthonormal columns for the directions that this model adds to a nested model.

        `smaller` is the basis of the nested model.
        """
        columns = design.changes(smaller)
        if isinstance(family := design.outcome.family, ManyClasses):
            columns = family.information_parts(design.outcome, self.eta, columns)[0]
        columns = columns.reshape(len(columns), math.prod(columns.shape[1:]))[:, self.parts]
        inside = (columns * self.curvature) @ self.z
        return np.linalg.qr(inside.T, mode="complete").Q[:, len(inside) :]

    @cached_property
    def _information(self) -> Floats:
        """Each cluster's part of the information matrix, as clusters by coordinates twice."""
        roots = self.z * np.sqrt(self.curvature)[:, None]
        each = np.split(roots[self.sums.indices], self.sums.indptr[1:-1])
        return np.array([own.T @ own for own in each])

    def _information_times(self, direction: Floats) -> Floats:
        """Return each cluster's part of the information matrix, times a direction."""
        if self.clusters * len(direction) <= min(len(self.z), _MOST_STORED / len(direction)):
            return self._information @ direction
        return (self.sums * (self.curvature * (self.z @ direction))) @ self.z

    def least_design_df(self, directions: Floats) -> Floats:
        """Return a lower bound on the `design_df` of each direction, given as a row.

        A cluster's share of any direction's information, and its leverage, are at most the trace
        of its information. The bound uses that for the clusters whose trace is small, and assumes
        that one cluster of leverage 1 has all the information of the others.
        """
        traces = self.sums @ (self.curvature * np.einsum("ij,ij->i", self.z, self.z))
        is_light = (traces <= _LIGHT) @ self.sums > 0
        lengths = (directions**2).sum(axis=1)
        shares = []
        for parts in (is_light, ~is_light):
            information = (self.z[parts].T * self.curvature[parts]) @ self.z[parts]
            shares.append((directions @ information * directions).sum(axis=1) / lengths)
        light, heavy = shares
        return (light + heavy) * light * (1 - _LIGHT) / (heavy**2 + _LIGHT * light + 1e-300)

    def spread(self, directions: Floats, floor: bool = True) -> Spread:
        """Return the corrected variance of the estimates along the orthonormal `directions`.

        The directions are columns, in the sandwich's coordinates. Each cluster's score is divided
        by sqrt(1 - leverage), as in Bell and McCaffrey (2002). The degrees of freedom are
        Satterthwaite's, from the design or from the scores, whichever gives fewer. If `floor`, the
        variance is at least `self.least`.
        """
        count = directions.shape[1]
        share = np.zeros(self.clusters)
        pull = np.zeros(self.clusters)
        for direction in directions.T:
            informed = self._information_times(direction)
            share += informed @ direction
            pull += np.einsum("gj,gj->g", informed, informed)
        leverage = np.minimum(pull / np.maximum(share, 1e-300), 1.0)
        scores = self.scores @ directions
        scores /= np.sqrt(1 - np.minimum(leverage, _MOST_LEVERAGE))[:, None]

        squares = (scores**2).sum(axis=1)
        total = squares.sum()
        design_df = share.sum() * (share @ (1 - leverage)) / max(share @ share, 1e-300)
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
