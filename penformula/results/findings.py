"""Findings: all that a fit needs to report its effects, and to be validated on other rows."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Frozen, Mask
from ..families.glm import exp
from ..fitting.covariance import Covariance
from ..fitting.estimate import Estimate
from ..formula.build import Training
from ..formula.design import Design
from ..formula.factors import Factor
from ..formula.table import Table
from .comparisons import factors_of
from .predictor import Predictor

COUNTS = ("n", "events", "exposure")


def null_space(design: Design) -> Floats:
    """As columns, the directions in which coefficients can move and leave every row's fit alone."""
    x = design.matrix(np.arange(design.layout.size))
    size = np.linalg.norm(x, axis=1)
    size[size == 0] = 1.0
    x /= size[:, None]
    values, vectors = np.linalg.eigh(x @ x.T)
    null = vectors[:, values < 1e-11]
    return np.where(np.abs(null) > 1e-8, null, 0.0) / size[:, None]


def estimable(contrasts: Floats, null: Floats) -> Mask:
    """By row: is it orthogonal to that null space?"""
    return np.all(np.abs(contrasts @ null) <= 1e-5 * (np.abs(contrasts) @ np.abs(null)), axis=1)


def _counts(training: Training, terms: list[int]) -> dict[int, Floats]:
    spec = training.spec
    outcome = training.design.outcome
    people = outcome.people
    exposure = exp(outcome.offset) if outcome.family.response == "number" else np.zeros(len(people))
    by_row = people * np.array(
        [np.ones(len(people)), outcome.y, exposure * outcome.family.has_events]
    )
    totals = by_row.sum(axis=1)
    table = Table(training.inputs)
    counts = {}
    for t in terms:
        factors = [spec.encoder.read(variable, table) for variable in factors_of(spec, t)]
        if not factors:
            counts[t] = totals
            continue
        shape = [len(factor.levels) for factor in factors if isinstance(factor, Factor)]
        cells = np.ravel_multi_index([f.codes for f in factors if isinstance(f, Factor)], shape)
        sums = [np.bincount(cells, values, math.prod(shape)) for values in by_row]
        counts[t] = np.transpose(sums).reshape(*shape, len(COUNTS))
    return counts


@dataclass(frozen=True, eq=False)
class Findings(Frozen):
    predictor: Predictor
    counts: dict[int, Floats]  # by term that is in: the levels of each of its factors, by COUNTS
    covariance: Covariance | None  # if the fit is unpenalized
    null: Floats  # then its null space
    cutoff: float  # of the linear predictor, above which a case is called; NaN if there are none

    @classmethod
    def of(
        cls, training: Training, predictor: Predictor, estimate: Estimate, eta: Floats
    ) -> Findings:
        design = training.design
        layout = design.layout
        terms = layout.nonzero_terms(estimate.coefficients)
        null: Floats = np.empty((layout.size, 0))
        if estimate.is_classical:
            terms = list(range(len(layout.terms)))
            null = null_space(design) if estimate.aliased else null
        cutoff = design.outcome.family.cutoff(design.outcome, eta)
        return cls(predictor, _counts(training, terms), estimate.covariance, null, cutoff)
