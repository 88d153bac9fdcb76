"""Checks that the parts of a loaded model agree with each other.

The checksum is not enough, because anyone who edits a file can recompute it. `file.read` reports
any exception from these checks as a damaged file.
"""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np

from ..arrays import Floats
from ..data.table import Table
from ..design.coding import width
from ..design.spec import Spec
from ..errors import DataError, FormulaError
from ..families.baseline import BaselineHazard
from ..fitting.likelihood.components import VarianceComponents
from ..fitting.likelihood.covariance import Covariance
from ..fitting.likelihood.rubin import PooledCovariance
from ..formula.expressions import Numbers
from ..formula.responses import RESPONSE_FORMS
from ..formula.syntax import Cells, Expression, Variable
from ..results.contrasts import factors_of, variable_width
from ..results.predictor import Causes
from ..results.without_rows import FitWithoutRows, n_counts
from .values import require

_MOST_EFFECTS = 50_000_000  # the most effects in one term, over all combinations of its levels


def _is_finite(values: Floats, shape: tuple[int, ...]) -> bool:
    """Return whether the array has this shape, and only finite values."""
    return values.shape == shape and bool(np.isfinite(values).all())


def _has_rows(matrix: Floats, rows: int) -> bool:
    """Return whether the array is a finite matrix with this number of rows."""
    return matrix.ndim == 2 and _is_finite(matrix, (rows, matrix.shape[1]))


def _check_variable(spec: Spec, variable: Variable) -> None:
    """Check a factor's levels, or that a numeric expression gives as many columns as are stored."""
    encoder = spec.encoder
    levels = encoder.levels.get(variable)
    require(levels is None or 0 < len(set(levels)) == len(levels), "a factor's levels repeat")
    require(levels is not None or not isinstance(variable, Cells), "some cells have no levels")
    if isinstance(variable, Cells) and len(variable.parts) > 1:
        cells = (isinstance(own, tuple) and len(own) == len(variable.parts) for own in levels or ())
        require(all(cells), "some cells lack a part")
    if isinstance(variable, Expression) and levels is None:
        ones = Table(dict.fromkeys(variable.columns.values(), 1.0))
        # The expression may be undefined at 1. A LimitError is not suppressed, so loading fails.
        with suppress(DataError, FormulaError):
            value = encoder.reader.learnt[variable](ones)
            columns = len(value.values) if isinstance(value, Numbers) else None
            require(columns in (None, variable_width(spec, variable)), "a basis has other columns")


def _check_products(spec: Spec, t: int) -> int:
    """Check the products of variables that make term t's columns, and return the column count."""
    encoder = spec.encoder
    variables = spec.layout.terms[t].variables
    factors = factors_of(spec, t)
    if t not in encoder.parts:
        is_plain = len(variables) == 1 and not factors and isinstance(variables[0], str)
        require(is_plain, "a term has no products")
        return 1
    require(encoder.parts[t], "a term has no products")
    for part in encoder.parts[t]:
        inside = [variable for variable, _ in part]
        require(0 < len(set(inside)) == len(inside), "a product's variables repeat")
        require({*inside, *factors} == set(variables), "a product has other variables")
        for variable, reduced in part:
            names, matrix = encoder.codings[variable, reduced]
            if variable in factors:
                shape = (variable_width(spec, variable), len(names))
                require(matrix is not None and _is_finite(matrix, shape), "contrasts are amiss")
            else:
                require(matrix is None and not reduced and names, "a number has contrasts")
    return sum(map(width, encoder.term_codings(t)))


def _check_term(spec: Spec, t: int) -> None:
    """Check that term t's variables, codings, means and number of coefficients agree."""
    encoder = spec.encoder
    term = spec.layout.terms[t]
    variables = term.variables
    require(0 < len(set(variables)) == len(variables), "a term's variables repeat")
    effects = math.prod(variable_width(spec, variable) + 1 for variable in variables)
    require(effects <= _MOST_EFFECTS, "a term is too large")
    for variable in variables:
        _check_variable(spec, variable)
    factors = factors_of(spec, t)
    columns = _check_products(spec, t)
    main = spec.layout.factors.get(t)
    require((main is not None) == (len(variables) == len(factors) == 1), "a factor is amiss")
    if main:
        require(len(encoder.parts[t]) == 1, "a factor has several codings")
        require(_is_finite(main.people, (len(main.levels),)), "a factor's counts are amiss")
        columns = len(main.levels) if spec.layout.is_collapsed(t) else columns
    require(term.stop - term.start == columns, "a term has too few or too many coefficients")
    for variable in encoder.centred.get(t, ()):
        require(variable in variables and variable not in factors, "a factor is centred")
        shape = (variable_width(spec, variable),)
        require(_is_finite(encoder.means[variable], shape), "a mean is amiss")


def _check_listed_term(fitted: FitWithoutRows, t: int) -> None:
    """Check the counts and held values that a table of effects needs for term t."""
    spec = fitted.predictor.spec
    variables = spec.layout.terms[t].variables
    factors = factors_of(spec, t)
    shape = (*(variable_width(spec, variable) for variable in factors), n_counts(spec.family))
    require(_is_finite(fitted.counts[t], shape), "a term's counts are amiss")
    if fitted.held is not None and len(variables) > 1:
        for variable in set(variables).difference(factors):
            values = fitted.held[variable].values
            require(_is_finite(values, (variable_width(spec, variable),)), "a value is amiss")


def _check_baseline(baseline: BaselineHazard, strata: int) -> None:
    """Check that the baseline hazard has one well-formed run of steps for each of the strata."""
    edges = baseline.edges
    steps = len(baseline.times)
    require(edges.shape == (strata + 1,) and _is_finite(baseline.follow_up, (strata,)), "strata")
    require(edges[0] == 0 and edges[-1] == steps and (np.diff(edges) > 0).all(), "strata overlap")
    require(baseline.times.shape == baseline.log_cumulative.shape == (steps,), "steps are amiss")
    require(np.isneginf(baseline.times[edges[:-1]]).all(), "a baseline has no start")
    require(baseline.default_times.ndim == 1, "the times are amiss")


def _check_causes(causes: Causes, strata: int, size: int) -> None:
    """Check the competing causes' coefficients, and that each stratum has one run of steps."""
    require(all(_is_finite(own.coefficients, (size,)) for own in causes.models), "a cause is amiss")
    edges = causes.hazards.edges
    steps = causes.hazards.times.shape
    require(edges.shape == (strata + 1,) and steps == (edges[-1],), "the causes' steps are amiss")
    require(edges[0] == 0 and (np.diff(edges) >= 0).all(), "strata overlap")


def _check_components(components: VarianceComponents, size: int) -> None:
    """Check that the matrices of several variances have shapes that fit together."""
    count = len(components.variances)
    height, rank = components.roots.shape
    shapes = [
        (components.basis.values, (size, rank)),
        (components.to_coordinates, (rank, size)),
        (components.uncertainty, (count, count)),
        (components.starts, (count,)),
    ]
    require(all(array.shape == shape for array, shape in shapes), "the variances are amiss")
    heights = np.diff(components.starts, append=height)
    require(components.starts[0] == 0 and (heights > 0).all(), "the variances overlap")
    require(components.variances.ndim == 1 and components.variances.min() >= 0, "a bad variance")


def _check_covariance(covariance: Covariance, size: int) -> None:
    require(_has_rows(covariance.root.values, size), "the covariance is amiss")
    if covariance.components:
        _check_components(covariance.components, size)
    if isinstance(covariance, PooledCovariance):
        columns = covariance.root.values.shape[1]
        require(1 < covariance.imputations <= columns, "the imputations are amiss")
        for part in covariance.parts:
            _check_covariance(part, size)


def _are_texts(*values: Any) -> bool:
    return all(isinstance(value, str) for value in values)


def check_consistency(fitted: FitWithoutRows) -> None:
    """Raise an exception, such as a ValueError or LookupError, if the fit's parts do not agree."""
    predictor = fitted.predictor
    spec = predictor.spec
    layout = spec.layout
    size = layout.size
    names = [name for name in (spec.weights, spec.cluster) if name is not None] + spec.columns
    names += [term.name for term in layout.terms]
    require(_are_texts(spec.formula, spec.response, *names), "a name is not text")
    require(_is_finite(predictor.coefficients, (size,)), "a coefficient is not a number")
    for t in range(len(layout.terms)):
        _check_term(spec, t)
    for t in fitted.listed:
        _check_listed_term(fitted, t)
    for variable in spec.offsets:
        _check_variable(spec, variable)

    family = spec.family
    sizes = RESPONSE_FORMS[family.response].sizes
    require(len(spec.response_variables) in sizes, "the response does not suit the family")
    has_baseline = predictor.baseline is not None
    require(has_baseline == family.has_follow_up, "the baseline does not suit the family")
    require(family.takes_strata or spec.strata is None, "the strata do not suit the family")
    if predictor.baseline:
        if spec.strata:
            _check_variable(spec, spec.strata)
        strata = len(spec.encoder.levels[spec.strata]) if spec.strata else 1
        _check_baseline(predictor.baseline, strata)
    if predictor.causes:
        require(predictor.baseline and spec.needs_causes, "the causes do not suit the model")
        _check_causes(predictor.causes, strata, size)
    if fitted.covariance:
        _check_covariance(fitted.covariance, size)
    require(_has_rows(fitted.null, size), "the null space is amiss")
    for t, labels in predictor.marginal_sets.items():
        require(labels.shape == (len(layout.factors[t].levels),), "the clusters are amiss")
    if runaway := predictor.runaway:
        require(_has_rows(runaway.directions, size), "the directions are amiss")
        require(_is_finite(runaway.drift, (size,)), "the drift is amiss")
        require(set(runaway.terms) <= set(range(len(layout.terms))), "a term is not listed")
        for t, lost in runaway.lost.items():
            fits = lost.shape == (len(layout.factors[t].levels),)
            require(fits and not lost.all(), "the levels without an estimate are amiss")
