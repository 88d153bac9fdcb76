"""Formula text and a frame in; a Design, and the means to encode new rows, out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, FormulaError
from .audit import Uses, why_not_a_factor
from .blocks import add_groups, make_blocks
from .coding import find_parts
from .columns import check_levels, lay_out, term_names
from .design import Design, Factor
from .encoder import Encoder
from .expressions import Numbers
from .response import LeftSide, Response, read_left_side
from .rows import Sample, choose_rows, weights_column
from .syntax import Cells, Expression, Source, Variable, split_outside_brackets
from .table import Table, quoted
from .terms import RightSide, read_right_side
from .variables import Reader


@dataclass(frozen=True, eq=False)
class Built:
    design: Design
    encoder: Encoder
    sample: Sample
    response: str  # as written
    left: list[Variable]
    event: str | None
    weights: str | None  # how they were given, if they were
    borrowed: dict[str, Any]  # values that the formula took from the calling code
    unused: dict[str, list[Any]]  # categories that no row has
    owner: pd.DataFrame | None  # see Table.numbers


def _arguments(side: RightSide, kind: str) -> list[Variable]:
    notes = (note for note in side.annotations if note.kind == kind)
    return list(dict.fromkeys(term[0] for note in notes for term in note.terms.values()))


def _weights_label(weights: Any, column: str | None) -> str | None:
    if weights is None:
        return None
    return "the weights given" if column is None else repr(column)


def _add_response(uses: Uses, left: LeftSide, table: Table) -> None:
    event = left.event(table)
    for variable in left.variables:
        uses.add(variable, "event" if variable is event else "number")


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
    left = read_left_side(source, sides[0], family, weights is not None)
    weights_name = weights_column(weights, table)
    taken = left.columns if weights_name is None else left.columns | {weights_name}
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
    for variable in left.variables:
        if frozenset([variable]) in terms and (family != "cox" or variable == left.variables[-1]):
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
    dotted = set(side.dot) - side.named - set(source.columns.values())
    uses = Uses(plain, x, dotted, left.event_template)
    _add_response(uses, left, table)
    for variable in others:
        uses.add(variable, "levels" if variable in fused else "term")
    for variable in offsets if weights_name is None else [*offsets, weights_name]:
        uses.add(variable, "number")
    for variable in strata:
        uses.add(variable, "levels")
    sample, row_weights = choose_rows(table, uses, left, weights, missing, data, scope)
    table = table.select(sample.kept)
    x = x if sample.kept.all() else x.T.compress(sample.kept, axis=1).T

    values = {v: reader.read(v, table, categorical=v in fused) for v in others}
    factors = {v: value for v, value in values.items() if isinstance(value, Factor)}
    for variable, factor in factors.items():
        undeclared = isinstance(variable, Expression) and variable not in fused
        if undeclared and (reason := why_not_a_factor(factor)):
            raise DataError(f"{variable} {reason}. If it is a factor, write C({variable}).")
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

    response = Response(left, table, reader)
    if family == "cox":
        outcome = response.survival(row_weights, encoder.offset(table), stratum, ties)
    else:
        outcome = response.glm(row_weights, encoder.offset(table))
    layout, x = lay_out(terms, names, blocks, encoder, values, x, intercept, family == "cox")
    shared = np.may_share_memory(x, owner.iloc[:, 0].to_numpy()) if plain else False
    return Built(
        design=Design(layout, x, outcome),
        encoder=encoder,
        sample=sample,
        response=source.unmask(sides[0]).strip(),
        left=left.variables,
        event=response.event,
        weights=_weights_label(weights, weights_name),
        borrowed=source.borrowed,
        unused=reader.unused,
        owner=owner if shared else None,
    )
