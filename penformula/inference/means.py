"""Adjusted means: other factors' levels count equally, and covariates are at their means."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..errors import FitError
from ..fitting.likelihood import Likelihood
from ..formula.build import Training
from ..formula.design import Design
from ..formula.syntax import Variable, columns_of


class Means(NamedTuple):
    values: Floats  # by level
    root: Floats  # of their covariance


def _row_products(a: Floats, b: Floats) -> Floats:
    """For each row, the products of its entries in a and in b. a's vary fastest."""
    return (b[:, :, None] * a[:, None]).reshape(len(a), -1)


def _contrasts(training: Training, term: int) -> Floats:
    """Levels by coefficients."""
    layout = training.spec.layout
    encoder = training.spec.encoder
    target = columns_of(layout.terms[term].variables[0])
    levels = layout.factors[term].levels
    average_row = np.append(training.design.x.mean(axis=0), np.ones(layout.size - layout.dense))
    contrasts = np.tile(average_row, (len(levels), 1))

    def profile(variable: Variable, reduced: bool) -> Floats:
        """A variable's columns at each level of the target."""
        coding = encoder.codings[variable, reduced].matrix
        if coding is None:
            return np.tile(encoder.means[variable], (len(levels), 1))
        if columns_of(variable) == target and encoder.levels[variable] == levels:
            return coding
        return np.tile(coding.mean(axis=0), (len(levels), 1))

    for t, parts in encoder.parts.items():
        span = layout.span(t)
        if layout.is_collapsed(t):
            contrasts[:, span] = np.eye(len(levels)) if t == term else 1 / (span.stop - span.start)
        elif any(variable in encoder.levels for variable in layout.terms[t].variables):
            products = [reduce(_row_products, (profile(*key) for key in part)) for part in parts]
            contrasts[:, span] = np.hstack(products)
    return contrasts


def _are_estimable(design: Design, contrasts: Floats) -> bool:
    """Are their differences orthogonal to the design's null space?"""
    x = design.matrix(np.arange(design.layout.size))
    size = np.maximum(np.linalg.norm(x, axis=1), 1e-300)
    x /= size[:, None]
    values, vectors = np.linalg.eigh(x @ x.T)
    differences = (contrasts[1:] - contrasts[0]) / size
    undetermined = np.abs(differences @ vectors[:, values < 1e-11]).max(initial=0)
    return bool(undetermined <= 1e-6 * np.abs(differences).max())


def adjusted_means(training: Training, full: Likelihood, term: int) -> Means:
    design = training.design
    contrasts = _contrasts(training, term)
    if full.aliased() and not _are_estimable(design, contrasts):
        raise FitError(
            f"The adjusted means of {design.layout.factors[term].label!r} are not determined: it "
            "is confounded with other terms, or an interaction has empty cells. Leave those "
            "terms out."
        )
    values = contrasts @ full.coefficients + design.outcome.offset.mean()
    return Means(values, contrasts @ full.root.dense(design.layout.size))
