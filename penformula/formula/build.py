"""Formula text and a frame in; a Design, and the means to encode new rows, out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..design import Design, Factor
from ..errors import DataError, FormulaError
from .blocks import add_groups, make_blocks
from .coding import find_parts
from .encoder import Encoder
from .layout import check_levels, lay_out, term_names
from .response import Response, read_left_side
from .rows import Sample, choose_rows, read_weights
from .syntax import Cells, Source, Variable, columns_of, split_outside_brackets
from .table import Table, quoted
from .terms import RightSide, read_right_side
from .variables import Numbers, Reader


@dataclass(frozen=True, eq=False)
class Built:
    design: Design
    encoder: Encoder
    sample: Sample
    response: str  # as written
    left: list[Variable]
    event: str | None
    borrowed: dict[str, Any]  # values that the formula took from the calling code
    unused: dict[str, list[Any]]  # categories that no row has
    owner: pd.DataFrame | None  # see Table.numbers


def _arguments(side: RightSide, kind: str) -> list[Variable]:
    notes = (note for note in side.annotations if note.kind == kind)
    return list(dict.fromkeys(term[0] for note in notes for term in note.terms.values()))


def build(
    formula: str, data: Any, scope: Mapping[str, Any], *, family: str, ties: str, anova: bool,
    weights: Any, groups: Any, missing: str,
) -> Built:  # fmt: skip
    table, reader = Table(data), Reader()
    if not len(table):
        raise DataError("The data has no rows.")
    source = Source(formula, table, scope) if isinstance(formula, str) else None
    if source is None or len(sides := split_outside_brackets(source.text, "~")) != 2:
        raise FormulaError(
            f'A formula is text with one ~ and paired brackets, like "y ~ a + b", not {formula!r}.'
        )
    left = read_left_side(source, sides[0], family)
    outcomes = {name for variable in left for name in columns_of(variable)}
    taken = outcomes | ({str(weights)} if weights is not None and np.ndim(weights) == 0 else set())
    terms, side = read_right_side(source, sides[1], taken)
    intercept = terms.pop(frozenset(), None) is not None or family == "cox"
    if groups is not None:
        terms = add_groups(groups, terms, side, taken)
    offsets, strata = _arguments(side, "offset"), _arguments(side, "strata")
    if strata and family != "cox":
        raise FormulaError(
            "strata() belongs in a Cox model. To adjust for a factor, use free(C(f))."
        )
    if not terms and not intercept:
        raise FormulaError("The formula has neither terms nor an intercept.")
    for variable in left:
        if frozenset([variable]) in terms and (family != "cox" or variable == left[-1]):
            raise FormulaError(f"The response {str(variable)!r} is also a term; remove it.")

    # Numeric columns that are terms of their own are taken in one slice; the rest are evaluated.
    fused = set(_arguments(side, "collapse"))
    simple = {
        t: term[0]
        for t, term in enumerate(terms.values())
        if len(term) == 1
        and isinstance(term[0], str)
        and term[0] not in fused
        and table.is_numeric(term[0])
    }
    plain = list(simple.values())
    others = dict.fromkeys(
        v for t, term in enumerate(terms.values()) if t not in simple for v in term
    )
    owner, x = table.numbers(plain)
    row_weights = read_weights(weights, table)
    if len(left) == 2 and family == "binomial":  # a row of no trials weighs nothing
        counts = (table.column(v) if isinstance(v, str) else None for v in left)
        none = [isinstance(count, np.ndarray) and count == 0 for count in counts]
        row_weights = np.where(none[0] & none[1], 0, row_weights)
    used = outcomes | {name for v in [*others, *offsets, *strata] for name in columns_of(v)}
    sample = choose_rows(table, plain, x, used, row_weights, missing)
    table = table.select(sample.kept)
    x = x if sample.kept.all() else x.T.compress(sample.kept, axis=1).T

    values = {v: reader.read(v, table, categorical=v in fused) for v in others}
    factors = {v: value for v, value in values.items() if isinstance(value, Factor)}
    if anova and not factors:
        example = quoted(plain[0]) if plain else "code"
        raise FormulaError(
            f"anova needs a factor. If numbers stand for levels, write C({example})."
        )
    for variable, factor in factors.items():
        check_levels(
            variable, factor, variable in fused or (anova and frozenset([variable]) in terms)
        )
    names = term_names(terms)
    blocks = make_blocks(terms, names, side.annotations, factors, anova)
    mixed = find_parts(terms, factors, intercept) if factors else {}
    parts = {
        t: mixed.get(key, [[(v, False) for v in term]])
        for t, (key, term) in enumerate(terms.items())
        if t not in simple
    }
    cells = Cells(tuple(strata)) if strata else None
    stratum = reader.factor(cells, table) if cells else None
    levels = {v: factor.levels for v, factor in factors.items()}
    if cells and stratum:
        levels[cells] = stratum.levels
    means = {
        v: value.values.mean(axis=1) for v, value in values.items() if isinstance(value, Numbers)
    }
    encoder = Encoder(reader, levels, parts, {}, means, offsets, cells)

    response, row_weights, offset = (
        Response(left, table, reader),
        row_weights[sample.kept],
        encoder.offset(table),
    )
    if family == "cox":
        outcome = response.survival(row_weights, offset, stratum, ties)
    else:
        outcome = response.glm(family, row_weights, offset, weights is not None)
    layout, x = lay_out(terms, names, blocks, encoder, values, x, intercept, family == "cox")
    shared = np.may_share_memory(x, owner.iloc[:, 0].to_numpy()) if plain else False
    return Built(
        Design(layout, x, outcome), encoder, sample, source.unmask(sides[0]).strip(),
        left, response.event, source.borrowed, reader.unused, owner if shared else None,
    )  # fmt: skip
