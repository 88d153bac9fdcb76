"""Lay terms out as columns: the dense matrix, the names, and the map to `params`."""

from collections import Counter

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..errors import FormulaError, LimitError
from ..limits import MAX_COLLAPSED_LEVELS, MAX_LEVELS, MAX_TERMS
from .coding import code_variable, product_names, width
from .design import Block, Factor, Layout, MainEffect, Term, check_cells
from .encoder import Encoder
from .expressions import Numbers
from .syntax import Cells, Expression, Variable, columns_of
from .table import quoted
from .terms import Terms


def term_names(terms: Terms) -> list[str]:
    """As written. A column that is called `Intercept`, or like another term, gets backticks."""
    names = [
        str(term[0]) if len(term) == 1 else ":".join(map(str, term)) for term in terms.values()
    ]
    counts = Counter([*names, "Intercept"])
    return [
        f"`{name}`" if counts[name] > 1 and term == (name,) else name
        for name, term in zip(names, terms.values())
    ]


def _keeps_levels(variable: Variable) -> bool:
    """Are its levels the values of its columns, as in C(race) but not C(race == "white")?"""
    if isinstance(variable, Cells):
        return all(map(_keeps_levels, variable.parts))
    return not isinstance(variable, Expression) or variable.factor_of is not None


def check_levels(variable: Variable, factor: Factor, collapsed: bool) -> None:
    name = str(variable)
    written = quoted(name) if isinstance(variable, str) else name
    most = MAX_COLLAPSED_LEVELS if collapsed else MAX_LEVELS
    if len(factor.levels) > most:
        raise LimitError(
            f"{name!r} has {len(factor.levels):,} levels; the limit is {most:,}"
            f"{' for a collapsed factor' * collapsed}. Merge levels, "
            f"or leave it out (- {written})."
        )


def lay_out(
    terms: Terms, names: list[str], blocks: list[Block], encoder: Encoder,
    values: dict[Variable, Numbers | Factor], plain: Array, intercept: bool, cox: bool,
) -> tuple[Layout, Array]:  # fmt: skip
    """`plain` holds the terms that are numeric columns; it is not copied if they are all."""
    collapsed = {block.terms[0] for block in blocks if block.role == "collapsed"}
    variables = list(terms.values())
    labels = {variables[t][0]: names[t] for t in encoder.parts if len(variables[t]) == 1}
    for parts in encoder.parts.values():
        for variable, reduced in (key for part in parts for key in part):
            if (variable, reduced) not in encoder.codings:
                label = labels.get(variable, str(variable))
                encoder.codings[variable, reduced] = code_variable(label, values[variable], reduced)
    coded = {
        t: [[encoder.codings[key] for key in part] for part in parts]
        for t, parts in encoder.parts.items()
    }
    widths = [sum(map(width, coded[t])) if t in coded else 1 for t in range(len(names))]
    dense = sum(widths) - sum(widths[t] for t in collapsed)
    if dense > plain.shape[1]:
        check_cells(len(plain), dense)
        if dense > MAX_TERMS:
            raise LimitError(
                f"The design would have {dense:,} columns; the limit is {MAX_TERMS:,}."
            )

    laid, factors, columns = [], {}, ["Intercept"] * (intercept and not cox)
    firsts, at, size = [], 0, dense
    for t, (name, term) in enumerate(zip(names, variables)):
        firsts.append(len(columns))
        if t not in coded:
            columns.append(name)
        else:
            columns += [column for part in coded[t] for column in product_names(part)]
            factor = values[term[0]]
            if len(term) == 1 and isinstance(factor, Factor):
                coding = np.asarray(coded[t][0][0].matrix)
                columns_used = ":".join(dict.fromkeys(columns_of(term[0])))
                label = columns_used if _keeps_levels(term[0]) else name
                factors[t] = MainEffect(factor, coding, label, columns_used)
        if t in collapsed:
            laid.append(Term(name, term, size, size + len(factors[t].factor.levels)))
            size = laid[-1].stop
        else:
            laid.append(Term(name, term, at, at + widths[t]))
            at += widths[t]

    x = plain
    if dense > plain.shape[1]:
        x = np.empty((len(plain), dense), order="F")
        x[:, [term.start for t, term in enumerate(laid) if t not in coded]] = plain
        for t in coded.keys() - collapsed:
            x.T[laid[t].start : laid[t].stop] = np.concatenate(
                [np.empty((0, len(x))), *encoder.term_columns(t, values)]
            )
    constant, height = (None, 1.0) if intercept else _find_constant(laid, factors, collapsed, x)
    to_params = _map_to_params(laid, factors, collapsed, firsts, (len(columns), size + 1))
    if intercept and not cox:
        to_params += _in_last_column([0], 1.0, to_params.shape)
    elif constant is not None:
        rows = list(range(firsts[constant], firsts[constant] + widths[constant]))
        to_params += _in_last_column(rows, 1 / height, to_params.shape)
    to_params = _absorb_shifts(to_params, laid, factors, collapsed, firsts)
    centred = intercept or constant is not None
    return Layout(
        laid,
        blocks,
        factors,
        dense,
        size + 1,
        columns,
        [*firsts, len(columns)],
        to_params,
        constant,
        centred,
    ), x


def _find_constant(
    terms: list[Term], factors: dict[int, MainEffect], collapsed: set[int], x: Array
) -> tuple[int | None, float]:
    """With `0 +`, the first term whose columns add up to a constant, and that constant."""
    for t, term in enumerate(terms):
        total = (
            factors[t].coding.sum(axis=1)
            if t in collapsed
            else x[:, term.start : term.stop].sum(axis=1)
        )
        if total[0] != 0 and np.ptp(total) <= 1e-13 * abs(total[0]):
            return t, total[0]
    return None, 1.0


def _in_last_column(rows: list[int], value: float, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array(([value] * len(rows), (rows, [shape[1] - 1] * len(rows))), shape)


def _level_map(term: Term, main: MainEffect) -> Array:
    """From centred level effects to a shift of the intercept (first row) and the term's params."""
    levels, columns = main.coding.shape
    if main.factor.contrasts is None or columns == levels:
        return np.eye(columns + 1, levels, k=-1)
    square = np.column_stack([np.ones(levels), main.coding])
    if columns != levels - 1 or np.linalg.matrix_rank(square) < levels:
        raise FormulaError(f"To be collapsed, {term.name} needs a full set of contrasts.")
    return np.linalg.inv(square)


def _map_to_params(
    terms: list[Term], factors: dict[int, MainEffect], collapsed: set[int], firsts: list[int],
    shape: tuple[int, int],
) -> sparse.csr_array:  # fmt: skip
    outside = np.ones(shape[0], bool)
    outside[: firsts[0] if firsts else None] = False
    for t in collapsed:
        outside[firsts[t] : firsts[t] + factors[t].coding.shape[1]] = False
    rows = np.flatnonzero(outside)
    return sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), shape)


def _absorb_shifts(
    to_params: sparse.csr_array, terms: list[Term], factors: dict[int, MainEffect],
    collapsed: set[int], firsts: list[int],
) -> sparse.csr_array:  # fmt: skip
    """Add the collapsed factors, whose contrasts may move part of an effect to the intercept."""
    for t in collapsed:
        level_map = sparse.coo_array(_level_map(terms[t], factors[t]))
        carriers = sparse.eye_array(to_params.shape[0], level_map.shape[0] - 1, k=-firsts[t])
        left = sparse.hstack([to_params[:, [-1]], carriers])
        right = sparse.eye_array(level_map.shape[1], to_params.shape[1], k=terms[t].start)
        to_params = sparse.csr_array(to_params + left @ level_map @ right)
    return to_params
