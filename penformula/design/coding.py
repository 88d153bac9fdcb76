"""Code a term as columns: contrasts for factors, and products for interactions."""

import itertools
import math
from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.formula import SimpleFormula
from formulaic.parser.types import Factor as FormulaicFactor
from formulaic.parser.types import Term as FormulaicTerm
from formulaic.transforms.contrasts import (
    Contrasts,
    CustomContrasts,
    DiffContrasts,
    PolyContrasts,
    SumContrasts,
)

from ..arrays import Floats, Indices
from ..data.factors import Factor, check_order
from ..errors import FormulaError
from ..formula.expressions import Numbers
from ..formula.syntax import Variable
from ..formula.terms import Key, Terms

# A term's columns come from one or more parts, and each part is a product of variables. A variable
# is paired with True if it is *reduced*: a factor coded by contrasts, not by an indicator for each
# level.
Part = list[tuple[Variable, bool]]


class Coding(NamedTuple):
    """The columns that one variable contributes to a product."""

    names: list[str]
    matrix: Floats | None  # a factor's coding, as levels by columns; None for a numeric variable


class Product(NamedTuple):
    """One part of a term on some rows: the coding and the values of each variable in the part."""

    codings: list[Coding]
    values: list[Numbers | Factor]


def find_parts(
    terms: Terms, factors: Container[Variable], intercept: bool
) -> dict[Key, list[Part]]:
    """Return, for each term with a factor, the parts that span what earlier terms do not.

    formulaic chooses between contrasts and indicators, given a stand-in frame of two rows.
    """
    mixed = {key: term for key, term in terms.items() if any(v in factors for v in term)}
    if intercept and all(len(key) == 1 for key in mixed):
        return {key: [[(term[0], True)]] for key, term in mixed.items()}
    margins = {frozenset(v for v in key if v not in factors) for key in mixed}
    asked = {key: term for key, term in terms.items() if key in mixed or key in margins}
    alias = {v: f"v{i}" for i, v in enumerate(dict.fromkeys(itertools.chain(*asked.values())))}
    frame = pd.DataFrame(
        {name: pd.Categorical([0, 1]) if v in factors else [0.0, 1.0] for v, name in alias.items()}
    )
    formula = []
    if intercept:
        formula.append(FormulaicTerm([FormulaicFactor("1", eval_method="literal")]))
    for term in asked.values():
        formula.append(FormulaicTerm(FormulaicFactor(alias[v], eval_method="lookup") for v in term))
    spec = ModelSpec(SimpleFormula(formula, _ordering="none"), output="numpy")
    structure = spec.get_model_matrix(frame).model_spec.structure[intercept:]
    variable = {name: v for v, name in alias.items()}
    return {
        key: [
            [(variable[f.factor.expr], f.reduced) for f in part.factors]
            for part in row.scoped_terms
        ]
        for key, row in zip(asked, structure)
        if key in mixed
    }


def code_variable(label: str, value: Numbers | Factor, reduced: bool) -> Coding:
    """Return a variable's coding, with column names that start with `label`.

    A `reduced` factor gets its contrasts, which are sum-to-zero by default. Any other factor gets
    an indicator for each level.
    """
    if isinstance(value, Numbers):
        return Coding(
            [f"{label}[{key}]" for key in value.fields] if value.fields else [label], None
        )
    levels = list(value.levels)
    if not reduced:
        return Coding([f"{label}[{level}]" for level in levels], np.eye(len(levels)))
    if len(levels) == 1:
        return Coding([], np.empty((1, 0)))
    contrasts: Any = SumContrasts if value.contrasts is None else value.contrasts
    try:
        contrasts = contrasts() if callable(contrasts) else contrasts
        contrasts = contrasts if isinstance(contrasts, Contrasts) else CustomContrasts(contrasts)
        fields = contrasts.get_coding_column_names(levels)
        matrix = np.asarray(
            contrasts.get_coding_matrix(pd.Index(levels, tupleize_cols=False).tolist()), float
        )
    except (ValueError, TypeError, IndexError, AttributeError) as error:
        raise FormulaError(f"Cannot make the contrasts of {label}: {error}") from error
    if isinstance(contrasts, PolyContrasts | DiffContrasts):
        check_order(value, label)
    pattern = contrasts.get_factor_format(levels)
    return Coding([pattern.format(name=label, field=key) for key in fields], matrix)


def deviation_coding(levels: int) -> Floats:
    """Return the sum-to-zero contrasts (R's contr.sum), as levels by columns."""
    matrix = np.eye(levels, levels - 1)
    matrix[-1] = -1
    return matrix


def width(codings: list[Coding]) -> int:
    """Return the number of columns in the product of these codings."""
    return math.prod(len(coding.names) for coding in codings)


def product_names(codings: list[Coding]) -> list[str]:
    """Return the names of a product's columns, with the first variable varying fastest."""
    choices = itertools.product(*(coding.names for coding in reversed(codings)))
    return [":".join(reversed(choice)) for choice in choices]


def with_average(by_level: Floats) -> Floats:
    """Return the levels' rows followed by their mean, which the code AVERAGE (-1) then indexes."""
    rows = np.ascontiguousarray(by_level)
    return np.concatenate([rows, rows.mean(axis=0, keepdims=True)])


def _product_columns(codings: list[Coding], values: list[Numbers | Factor]) -> Floats:
    """Return the columns of one product, as rows."""
    product = None
    for coding, value in zip(codings, values):
        if isinstance(value, Factor):
            assert coding.matrix is not None
            columns = with_average(coding.matrix).T[:, value.codes]
        else:
            columns = value.values
        if product is not None:
            columns = (columns[:, None] * product).reshape(-1, columns.shape[1])
        product = columns
    assert product is not None
    return product


def _product_sum(
    codings: list[Coding], values: list[Numbers | Factor], coefficients: Floats
) -> Floats:
    """Return `coefficients @ _product_columns(...)`, in the memory of a few columns.

    Each factor's contrasts are turned into effects by level, which the rows then look up.
    """
    # The effects have an axis for each variable, and the first variable varies fastest.
    effects = coefficients.reshape([len(coding.names) for coding in codings], order="F")
    # For each axis, the pairs of an index into the effects and the multiplier of those effects.
    choices: list[list[tuple[Indices | int, Floats | float]]] = []
    for axis, (coding, value) in enumerate(zip(codings, values)):
        if isinstance(value, Factor):
            assert coding.matrix is not None
            by_level = np.tensordot(coding.matrix, effects, (1, axis))
            effects = np.moveaxis(with_average(by_level), 0, axis)
            choices.append([(value.codes, 1.0)])
        else:
            choices.append(list(enumerate(value.values)))
    first = values[0]
    total = np.zeros(len(first.codes) if isinstance(first, Factor) else first.values.shape[1])
    for choice in itertools.product(*choices):
        places, multipliers = zip(*choice)
        total += effects[places] * math.prod(multipliers)
    return total


def term_columns(products: list[Product]) -> Floats:
    """Return the columns of the term that is made of these products, as rows."""
    columns = np.concatenate([_product_columns(*product) for product in products])
    return np.ascontiguousarray(columns)  # a fixed memory order makes sums round the same way


def term_sum(products: list[Product], coefficients: Floats) -> Floats:
    """Return a term's contribution to the linear predictor, without writing out its columns."""
    sums = []
    for codings, values in products:
        sums.append(_product_sum(codings, values, coefficients[: width(codings)]))
        coefficients = coefficients[width(codings) :]
    return sum(sums[1:], start=sums[0])
