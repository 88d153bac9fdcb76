"""Parse a whole formula against a table, and find the role of each column that it reads."""

from itertools import chain
from typing import Any, NamedTuple

from ..arrays import Columns
from ..checks.uses import Uses
from ..data.table import Table
from ..errors import FormulaError
from ..families import Family
from ..formula.own_holes import required_columns
from ..formula.responses import RESPONSE_FORMS, LeftSide
from ..formula.syntax import (
    Source,
    Variable,
    split_outside_brackets,
)
from ..formula.terms import RightSide, Terms, read_right_side
from .blocks import add_groups
from .imputing import can_be_imputed
from .rows import DataArguments, weights_column


class Parsed(NamedTuple):
    """The parts of a formula, as parsed before any row is read."""

    source: Source
    left: LeftSide
    right: RightSide
    terms: Terms  # the terms, without the intercept
    centred: bool  # whether the formula keeps its intercept, or the family cannot drop it
    offsets: list[Variable]
    strata: list[Variable]
    collapsed: set[Variable]  # the variables inside collapse()
    clusters: list[Variable]  # the variable inside cluster(), if there is one
    units: list[tuple[Variable, ...]]  # the terms inside Error()


def _terms_in(side: RightSide, kind: str) -> list[tuple[Variable, ...]]:
    """Return the distinct terms inside the annotations of one kind, such as "Error"."""
    notes = (note for note in side.annotations if note.kind == kind)
    return list(dict.fromkeys(term for note in notes for term in note.terms.values()))


def _variables_in(side: RightSide, kind: str) -> list[Variable]:
    """Return the distinct variables inside the annotations of one kind, such as "offset"."""
    return list(dict.fromkeys(term[0] for term in _terms_in(side, kind)))


def _in_strata(left: LeftSide) -> LeftSide:
    """Return the left side with the family that conditions on strata(), or refuse them."""
    family = left.family.in_strata()
    if family is None:
        raise FormulaError(
            "strata() belongs in a Cox model, or in a binomial model of matched sets. To adjust "
            "for a factor with a few large levels, use free(C(f))."
        )
    form = RESPONSE_FORMS[family.response]
    return form(left.variables, left.written, family, left.weighted, left.status)


def parse_formula(
    formula: str, table: Table, family: Family, arguments: DataArguments, groups: Any
) -> Parsed:
    """Parse a formula and the option `groups=`, and raise an error if their parts conflict."""
    source = Source(formula, table, arguments.scope) if isinstance(formula, str) else None
    sides = split_outside_brackets(source.text, "~") if source else []
    if source is None or len(sides) != 2:
        raise FormulaError(
            f'A formula is text with one ~ and paired brackets, like "y ~ a + b", not {formula!r}.'
        )
    form = RESPONSE_FORMS[family.response]
    left = form.parse(source, sides[0], family, arguments.weights is not None)
    weights = weights_column(arguments.weights, table)
    taken = left.columns if weights is None else left.columns | {weights}
    terms, right = read_right_side(source, sides[1], taken)
    strata = _variables_in(right, "strata")
    if strata:
        left = _in_strata(left)
    centred = terms.pop(frozenset(), None) is not None or not left.family.may_drop_intercept
    if groups is not None:
        terms = add_groups(groups, terms, right, taken)
    if not terms and not centred:
        raise FormulaError("The formula has neither terms nor an intercept.")
    for variable in left.barred_terms:
        if frozenset([variable]) in terms:
            raise FormulaError(f"The response {str(variable)!r} is also a term; remove it.")
    offsets = _variables_in(right, "offset")
    collapsed = set(_variables_in(right, "collapse"))
    clusters = _variables_in(right, "cluster")
    if len(clusters) > 1:
        raise FormulaError(
            "A formula takes one cluster(), of one column. If one kind of cluster lies within "
            "another, as patients within hospitals, name the wider one."
        )
    units = _terms_in(right, "Error")
    return Parsed(source, left, right, terms, centred, offsets, strata, collapsed, clusters, units)


def plain_terms(parsed: Parsed, table: Table) -> dict[int, str]:
    """Return the column name of each *plain* term, by the term's index.

    A plain term is a numeric column as it stands. Plain terms need no coding, so they are all read
    from the frame in one slice.
    """
    numeric = table.numeric_names() - parsed.collapsed
    return {
        t: str(term[0])
        for t, term in enumerate(parsed.terms.values())
        if len(term) == 1 and term[0] in numeric
    }


def not_plain(parsed: Parsed, plain: dict[int, str]) -> list[int]:
    """Return the indices of the terms that are not plain numeric columns, in order."""
    return sorted(range(len(parsed.terms)) - plain.keys())


def column_uses(
    parsed: Parsed,
    table: Table,
    plain: list[str],
    x: Columns,
    others: list[Variable],
    weights: Any,
) -> Uses:
    """Return which columns the model reads and in what roles, for the checks of the data.

    `x` holds the values of the `plain` columns, and `others` are the variables of all other terms.
    """
    dotted = set(parsed.right.dot) - parsed.right.named - set(parsed.source.columns.values())
    uses = Uses(plain, x, dotted, parsed.left.event_template)
    event = parsed.left.event(table)
    for variable in parsed.left.variables:
        uses.add(variable, "event" if variable is event else parsed.left.role)
    for variable in others:
        uses.add(variable, "levels" if variable in parsed.collapsed else "term")
    for variable in parsed.offsets:
        uses.add(variable, "number")
    for variable in chain(parsed.strata, parsed.clusters, *parsed.units):
        uses.add(variable, "levels")
    if (name := weights_column(weights, table)) is not None:
        uses.roles[name].add("number")
        uses.variables.append(name)
    asides = [*parsed.offsets, *parsed.strata, *parsed.clusters, *chain(*parsed.units)]
    essential = {name, *required_columns([*parsed.left.variables, *asides])}
    uses.imputable.update(plain)
    uses.imputable.update(own for own in required_columns(others) if can_be_imputed(table, own))
    uses.imputable -= essential
    return uses
