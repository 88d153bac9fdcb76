"""Lay terms out as columns: the design matrix, the column names, and the map to `params`.

Throughout, `plain` is the matrix of the terms that are numeric columns as they stand, and `values`
holds the variables of all other terms on the training rows.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Columns, Floats, Indices, dense, read_only
from ..data.factors import Factor, level_counts
from ..data.numeric import sparse_pays
from ..errors import FormulaError, LimitError
from ..formula.expressions import Numbers
from ..formula.syntax import Variable, as_written, columns_of, label_of
from ..formula.terms import Terms
from ..limits import MAX_ACTIVE, MAX_COLLAPSED_LEVELS, MAX_LEVELS, MAX_TERMS, check_cells
from .coding import product_names, term_columns, width
from .encoder import Encoder
from .layout import Block, Layout, MainEffect, Term

Values = dict[Variable, Numbers | Factor]


def term_names(terms: Terms) -> list[str]:
    """Return each term's name as written.

    A data column gets backticks if it is called `Intercept`, or has the same name as another term.
    """
    names = [
        str(term[0]) if len(term) == 1 else ":".join(map(str, term)) for term in terms.values()
    ]
    if len({*names, "Intercept"}) > len(names):
        return names
    counts = Counter([*names, "Intercept"])
    return [
        f"`{name}`" if counts[name] > 1 and term == (name,) else name
        for name, term in zip(names, terms.values())
    ]


def check_levels(variable: Variable, factor: Factor, collapsed: bool) -> None:
    """Raise a LimitError if a factor has too many levels."""
    most = MAX_COLLAPSED_LEVELS if collapsed else MAX_LEVELS
    if len(factor.levels) <= most:
        return
    kind = " for a collapsed factor" if collapsed else ""
    raise LimitError(
        f"{str(variable)!r} has {len(factor.levels):,} levels; the limit is {most:,}{kind}. "
        f"Merge levels, or leave it out (- {as_written(variable)})."
    )


def _main_effect(variable: Variable, factor: Factor, coding: Floats, people: Floats) -> MainEffect:
    source = ":".join(dict.fromkeys(columns_of(variable)))
    return MainEffect(
        levels=factor.levels,
        counts=level_counts(factor),
        people=np.bincount(factor.codes, people, len(factor.levels)).astype(float),
        coding=coding,
        sums_to_zero=factor.contrasts is None,
        label=label_of(variable),
        source=source,
    )


class _Placed(NamedTuple):
    """The terms' places in the coefficient vector and among the columns of `exog`.

    `Layout` explains the fields that it shares with this class.
    """

    terms: list[Term]
    factors: dict[int, MainEffect]
    collapsed: set[int]  # the indices of the terms that are collapsed factors
    n_dense: int
    n_slopes: int
    names: list[str]
    firsts: list[int]


def _place(
    terms: Terms,
    names: list[str],
    collapsed: set[int],
    encoder: Encoder,
    values: Values,
    intercept: bool,
    plain: Columns,
    people: Floats,
) -> _Placed:
    """Give each term its places and column names, or raise a LimitError if there are too many."""
    codings = {t: encoder.term_codings(t) for t in encoder.parts}
    widths = {t: sum(map(width, parts)) for t, parts in codings.items()}
    stored = plain.shape[1] + sum(widths[t] for t in widths.keys() - collapsed)
    if stored > max(plain.shape[1], MAX_TERMS):
        raise LimitError(f"The design would have {stored:,} columns; the limit is {MAX_TERMS:,}.")
    if widths and widths[widest := max(widths, key=widths.__getitem__)] > MAX_ACTIVE:
        raise LimitError(
            f"{names[widest]} would have {widths[widest]:,} columns; the limit for one term is "
            f"{MAX_ACTIVE:,}."
        )
    # A factor's main effect can be built as sparse, but other coded terms are first built in full.
    every = list(terms.values())
    written = (t for t in widths if len(every[t]) > 1 or every[t][0] not in encoder.levels)
    check_cells(plain.shape[0], sum(widths[t] for t in written))

    placed = []
    factors = {}
    columns = ["Intercept"] if intercept else []
    firsts = []
    next_dense = 0
    next_level = stored
    for t, (name, variables) in enumerate(zip(names, terms.values())):
        firsts.append(len(columns))
        if t not in codings:
            columns.append(name)
            placed.append(Term(name, variables, next_dense, next_dense + 1))
            next_dense += 1
            continue
        columns += [column for part in codings[t] for column in product_names(part)]
        value = values[variables[0]]
        if len(variables) == 1 and isinstance(value, Factor):
            coding = np.asarray(codings[t][0][0].matrix)
            factors[t] = _main_effect(variables[0], value, coding, people)
        if t in collapsed:
            placed.append(Term(name, variables, next_level, next_level + len(factors[t].levels)))
            next_level = placed[-1].stop
        else:
            placed.append(Term(name, variables, next_dense, next_dense + widths[t]))
            next_dense = placed[-1].stop
    firsts.append(len(columns))
    return _Placed(placed, factors, collapsed, stored, next_level, columns, firsts)


def _nonzeros(placed: _Placed, encoder: Encoder, plain: Columns) -> float:
    """Return about how many non-zero values the design would store if it were sparse.

    A factor that is not collapsed counts both its own columns and its level indicators.
    """
    rows = plain.shape[0]
    count = plain.nnz if sparse.issparse(plain) else plain.size
    for t in encoder.parts.keys() - placed.collapsed:
        if main := placed.factors.get(t):
            count += main.counts @ np.count_nonzero(main.coding, axis=1) + rows
        else:
            count += rows * (placed.terms[t].stop - placed.terms[t].start)
    return count


def _sparse_matrix(placed: _Placed, encoder: Encoder, values: Values, plain: Columns) -> Columns:
    """Return the design matrix as a csc_array, without writing out any factor's main effect."""
    parts = [sparse.csc_array(plain)]
    places = [term.start for t, term in enumerate(placed.terms) if t not in encoder.parts]
    for t in sorted(encoder.parts.keys() - placed.collapsed):
        term = placed.terms[t]
        places += range(term.start, term.stop)
        if isinstance(value := values[term.variables[0]], Factor) and t in placed.factors:
            parts.append(sparse.csr_array(placed.factors[t].coding)[value.codes].tocsc())
        elif term.stop > term.start:
            parts.append(sparse.csc_array(term_columns(encoder.products(t, values)).T))
    return sparse.csc_array(sparse.hstack(parts, "csc"))[:, np.argsort(places)]


def _matrix(placed: _Placed, encoder: Encoder, values: Values, plain: Columns) -> Columns:
    """Return the columns of all terms but collapsed factors, stored as sparse if that pays.

    A dense `plain` is not copied if it already holds all of those columns.
    """
    rows = plain.shape[0]
    nonzeros = _nonzeros(placed, encoder, plain)
    if sparse_pays(nonzeros, rows, placed.n_dense):
        check_cells(rows, math.ceil(nonzeros / rows))
        return _sparse_matrix(placed, encoder, values, plain)
    if placed.n_dense > plain.shape[1] or sparse.issparse(plain):
        check_cells(rows, placed.n_dense)
    if placed.n_dense == plain.shape[1]:
        return dense(plain)
    x = np.empty((rows, placed.n_dense), order="F")
    x[:, [term.start for t, term in enumerate(placed.terms) if t not in encoder.parts]] = dense(
        plain
    )
    for t in encoder.parts.keys() - placed.collapsed:
        term = placed.terms[t]
        if term.stop > term.start:
            x.T[term.start : term.stop] = term_columns(encoder.products(t, values))
    return x


def _find_constant(placed: _Placed, x: Columns) -> tuple[int | None, float]:
    """Return the first term whose columns add up to a non-zero constant, and that constant.

    Such a term stands in for the intercept after `0 +`. If there is no such term, the result is
    (None, 1.0).
    """
    for t, term in enumerate(placed.terms):
        if t in placed.collapsed:
            total = placed.factors[t].coding.sum(axis=1)
        else:
            total = x[:, term.start : term.stop].sum(axis=1)
        if total[0] != 0 and np.ptp(total) <= 1e-13 * abs(total[0]):
            return t, total[0]
    return None, 1.0


def level_map(term: Term, main: MainEffect) -> Floats:
    """Return the matrix that maps a collapsed factor's centred level effects to `params`.

    The first row gives a shift of the intercept, and the other rows give the term's own parameters.
    """
    levels, columns = main.coding.shape
    if main.sums_to_zero or columns == levels:
        return np.eye(columns + 1, levels, k=-1)
    square = np.column_stack([np.ones(levels), main.coding])
    if columns != levels - 1 or np.linalg.matrix_rank(square) < levels:
        raise FormulaError(f"To be collapsed, {term.name} needs a full set of contrasts.")
    return np.linalg.inv(square)


def _map_to_params(placed: _Placed, constant_rows: range, height: float) -> sparse.csr_array:
    """Return the matrix that maps the coefficient vector to `params`.

    `constant_rows` are the parameters whose columns add up to the constant `height`: the intercept,
    or a term that stands in for it. Each of them receives the vector's intercept divided by
    `height`.
    """
    shape = (len(placed.names), placed.n_slopes + 1)
    is_dense = np.ones(len(placed.names), bool)
    is_dense[: placed.firsts[0]] = False
    for t in placed.collapsed:
        is_dense[placed.firsts[t] : placed.firsts[t + 1]] = False
    rows = np.append(np.flatnonzero(is_dense), constant_rows).astype(int)
    columns = np.append(np.arange(placed.n_dense), np.full(len(constant_rows), placed.n_slopes))
    entries = np.append(np.ones(placed.n_dense), np.full(len(constant_rows), 1 / height))
    to_params = sparse.csr_array((entries, (rows, columns)), shape)

    # A collapsed factor's contrasts may move part of an effect to the intercept.
    for t in placed.collapsed:
        own_map = sparse.coo_array(level_map(placed.terms[t], placed.factors[t]))
        own_rows = sparse.eye_array(shape[0], own_map.shape[0] - 1, k=-placed.firsts[t])
        targets = sparse.hstack([to_params[:, [-1]], own_rows])
        own_levels = sparse.eye_array(own_map.shape[1], shape[1], k=placed.terms[t].start)
        to_params = sparse.csr_array(to_params + targets @ own_map @ own_levels)
    return to_params


def lay_out(
    terms: Terms,
    names: list[str],
    blocks: list[Block],
    encoder: Encoder,
    values: Values,
    plain: Columns,
    centred: bool,
    intercept: bool,
    people: Floats,
) -> tuple[Layout, Columns, dict[int, Indices]]:
    """Return the layout, the design matrix, and the rows' level codes for each factor's term.

    `centred` is False if `0 +` removed an intercept, and `intercept` says whether `params` has one.
    `people` holds the number of people that each row stands for.
    """
    collapsed = {block.terms[0] for block in blocks if block.role == "collapsed"}
    placed = _place(terms, names, collapsed, encoder, values, intercept, plain, people)
    x = _matrix(placed, encoder, values, plain)
    constant, height = (None, 1.0) if centred else _find_constant(placed, x)
    constant_rows = range(placed.firsts[0])
    if constant is not None:
        constant_rows = range(placed.firsts[constant], placed.firsts[constant + 1])
    layout = Layout(
        terms=placed.terms,
        blocks=blocks,
        factors=placed.factors,
        n_dense=placed.n_dense,
        n_slopes=placed.n_slopes,
        names=placed.names,
        firsts=placed.firsts,
        to_params=_map_to_params(placed, constant_rows, height),
        constant=constant,
        centred=centred or constant is not None,
    )
    codes = {}
    for t in placed.factors:
        factor = values[placed.terms[t].variables[0]]
        assert isinstance(factor, Factor)
        codes[t] = read_only(factor.codes)
    return layout, x, codes
