"""Build a model's Spec and Design from the text of a formula and a data frame."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Floats, column
from ..checks.audit import why_not_a_factor
from ..checks.leaks import check_leaks
from ..checks.missing_values import check_sparse_fill
from ..data.factors import Factor
from ..data.table import Table, quoted
from ..errors import DataError, FormulaError
from ..families import Family
from ..families.outcome import Outcome
from ..formula.expressions import Numbers
from ..formula.responses.base import ReadOutcome
from ..formula.syntax import (
    Cells,
    Expression,
    Variable,
    columns_of,
    is_stratum,
)
from ..formula.terms import Terms, single
from ..formula.unseen import declared_order
from ..formula.variables import Reader
from .blocks import make_blocks
from .classes import for_classes
from .coding import Part, code_variable, find_parts
from .columns import Values, check_levels, lay_out, term_names
from .design import Design
from .encoder import Encoder
from .error_strata import with_error_strata
from .imputing import impute_training
from .layout import Block
from .parsed import Parsed, column_uses, not_plain, parse_formula, plain_terms
from .rows import DataArguments, Sample, choose_rows, weights_column
from .sampling import with_sampling, with_variances
from .sparsity import SparseVariables
from .spec import Spec


@dataclass(frozen=True, eq=False)
class Training:
    """A formula applied to its training data: the Spec, the Design, and which rows were used."""

    spec: Spec
    design: Design
    sample: Sample
    anova: bool  # whether `anova()` made the model
    # The data columns behind the offsets and the terms, apart from the plain numeric terms.
    inputs: pd.DataFrame
    # The frame whose memory the design shares, or None. While this frame lives, pandas copies
    # before any write to the user's frame, so the design cannot change.
    owner: pd.DataFrame | None

    def columns(self, names: list[str]) -> pd.DataFrame:
        """Return some of the data columns behind the terms and offsets, on the rows in use."""
        layout = self.spec.layout
        plain = {
            name: column(self.design.x, layout.terms[layout.term_keys[frozenset([name])]].start)
            for name in names
            if name not in self.inputs
        }
        return pd.concat([self.inputs, pd.DataFrame(plain)], axis=1)[names]


def _check_factors(
    parsed: Parsed, factors: dict[Variable, Factor], plain: list[str], anova: bool
) -> None:
    """Raise an error if a factor looks unintended or has too many levels, or anova() has none."""
    for variable, factor in factors.items():
        undeclared = isinstance(variable, Expression) and variable not in parsed.collapsed
        if undeclared and (reason := why_not_a_factor(factor)):
            raise DataError(f"{variable} {reason}. If it is a factor, write C({variable}).")
        main_effect = frozenset([variable]) in parsed.terms
        check_levels(variable, factor, variable in parsed.collapsed or (anova and main_effect))
    if anova and not factors:
        example = quoted(plain[0]) if plain else "code"
        raise FormulaError(
            f"anova needs a factor. If numbers stand for levels, write C({example})."
        )


def _to_centre(parsed: Parsed, values: Values, anova: bool) -> dict[int, list[Variable]]:
    """Return the numeric variables to centre in each interaction, by the interaction's index.

    This applies to interactions with a collapsed factor, and to all interactions in `anova()`, so
    that fused sets compare the levels at the covariates' means. Variables are centred only if the
    formula has the margins that absorb the shift, because centring then changes no fitted value.
    """
    if not (anova or parsed.collapsed):
        return {}
    known = set(parsed.terms)
    if parsed.centred:
        known.add(frozenset())
    centred = {}
    for t, (key, term) in enumerate(parsed.terms.items()):
        if len(term) < 2 or not (anova or key & parsed.collapsed):
            continue
        numeric = [v for v in term if isinstance(values[v], Numbers) and key - {v} in known]
        sizes = range(2, len(numeric) + 1)
        others = (key - set(some) for size in sizes for some in combinations(numeric, size))
        if numeric and known.issuperset(others):
            centred[t] = numeric
    return centred


def _orders(
    terms: list[tuple[Variable, ...]],
    blocks: list[Block],
    factors: dict[Variable, Factor],
    table: Table,
) -> dict[Variable, tuple[Any, ...]]:
    """Return each ordered factor's levels, including a Categorical's unused categories."""
    fused_in_order = {terms[block.terms[0]][0] for block in blocks if block.ordered}
    return {
        variable: declared_order(variable, table) or factor.levels
        for variable, factor in factors.items()
        if factor.ordered or variable in fused_in_order
    }


def _encoder(
    parsed: Parsed,
    names: list[str],
    plain: dict[int, str],
    values: Values,
    strata: Mapping[Cells, Factor],
    reader: Reader,
    anova: bool,
    orders: dict[Variable, tuple[Any, ...]],
) -> Encoder:
    """Return the Encoder that records how each term is coded, given the training `values`.

    `names` are the terms' names, and `plain` holds the terms that need no coding.
    """
    factors = {variable: value for variable, value in values.items() if isinstance(value, Factor)}
    # If a strata() stands in an interaction, the baseline hazards already span its main effect.
    spanned: Terms = {}
    for variable in factors:
        if is_stratum(frozenset([variable]), Cells(tuple(parsed.strata))):
            spanned |= single(variable)
    with_factors = find_parts(spanned | parsed.terms, factors, parsed.centred) if factors else {}
    parts: dict[int, list[Part]] = {}
    labels = {}  # a variable that is a term has that term's name, backticks and all
    keys = list(parsed.terms)
    for t in not_plain(parsed, plain):
        term = parsed.terms[keys[t]]
        parts[t] = with_factors.get(keys[t], [[(variable, False) for variable in term]])
        if len(term) == 1:
            labels[term[0]] = names[t]
    codings = {}
    for variable, reduced in dict.fromkeys(key for own in parts.values() for p in own for key in p):
        label = labels.get(variable, str(variable))
        codings[variable, reduced] = code_variable(label, values[variable], reduced)
    return Encoder(
        reader=reader,
        levels={v: factor.levels for v, factor in chain(factors.items(), strata.items())},
        parts=parts,
        codings=codings,
        means={v: own.values.mean(axis=1) for v, own in values.items() if isinstance(own, Numbers)},
        centred=_to_centre(parsed, values, anova),
        orders=orders,
    )


def _cluster_name(parsed: Parsed, outcome: Outcome) -> str | None:
    """Return the variable of cluster() as written, or the outermost unit of Error(), or None."""
    if outcome.error_strata:
        return outcome.error_strata[0].name
    return str(parsed.clusters[0]) if parsed.clusters else None


def _read_outcome(
    parsed: Parsed, table: Table, reader: Reader, weights: Floats, robust: bool | None
) -> tuple[ReadOutcome, dict[Cells, Factor]]:
    """Return the outcome with its meaning, and the crossed factor of any strata()."""
    strata = {}
    if parsed.strata:
        cells = Cells(tuple(parsed.strata))
        strata[cells] = reader.factor(cells, table)
    offset = reader.total(parsed.offsets, table, "The offset")
    stratum = next(iter(strata.values()), None)
    read = parsed.left.read_outcome(table, reader, weights, offset, stratum)
    has_codes = read.status is not None and read.status.censored is not None
    if read.outcome.family.is_subdistribution and not has_codes:
        raise DataError(
            f'competing="fine-gray" needs competing events, and {parsed.left.written} has none. '
            "Give the status a code for each way that follow-up ends, with 0 for censored, and "
            "write Surv(time, status == 1)."
        )
    outcome = with_sampling(read.outcome, parsed.clusters, table, robust)
    return read._replace(outcome=with_error_strata(outcome, parsed.units, table)), strata


def build(
    formula: str, family: Family, arguments: DataArguments, groups: Any, anova: bool
) -> Training:
    """Parse a formula, check the data, choose the rows, and code the terms as columns.

    `groups` is the user's `groups=`, or None. `anova` says whether `anova()` is the caller, which
    collapses factors by default.
    """
    table = Table(arguments.data)
    if not len(table):
        raise DataError("The data has no rows.")
    parsed = parse_formula(formula, table, family, arguments, groups)
    terms = parsed.terms

    plain = plain_terms(parsed, table)
    plain_names = list(plain.values())
    variables = list(terms.values())
    others = list(dict.fromkeys(v for t in not_plain(parsed, plain) for v in variables[t]))
    check_sparse_fill(table, plain_names)
    owner, x = table.numbers(plain_names)
    uses = column_uses(parsed, table, plain_names, x, others, arguments.weights)
    sample, weights = choose_rows(table, uses, parsed.left, arguments)
    classes = parsed.left.classes(table) if arguments.missing == "impute" else {}
    table = table.select(sample.kept)
    if not sample.kept.all():
        x = x[sample.kept] if sparse.issparse(x) else x.T.compress(sample.kept, axis=1).T

    reader = Reader()
    (outcome, event, status), strata = _read_outcome(
        parsed, table, reader, weights, arguments.robust
    )

    inputs = table.extract(name for v in others + parsed.offsets for name in columns_of(v))
    first = None
    completed = table
    if arguments.missing == "impute":
        given = Table(inputs.set_axis(sample.index))
        classes = {name: rows[sample.kept] for name, rows in classes.items()}
        first = impute_training(given, plain_names, x, others, parsed.collapsed, outcome, classes)
        x = first.plain
        completed = first.inputs
        inputs = completed.frame.reset_index(drop=True)

    values = {v: reader.read(v, completed, categorical=v in parsed.collapsed) for v in others}
    factors = {variable: value for variable, value in values.items() if isinstance(value, Factor)}
    _check_factors(parsed, factors, plain_names, anova)
    names = term_names(terms)
    blocks = make_blocks(terms, names, parsed.right.annotations, factors, anova)
    orders = _orders(variables, blocks, factors, table)
    # Matched sets have no parameters, and another cohort has its own, so their labels are not kept.
    with_baselines = strata if outcome.sets is None else {}
    encoder = _encoder(parsed, names, plain, values, with_baselines, reader, anova, orders)
    predictors = [*plain_names, *others, *parsed.offsets, *parsed.strata]
    check_leaks(parsed.left.outcomes, predictors, reader)

    family = outcome.family
    intercept = parsed.centred and family.has_intercept
    layout, x, codes = lay_out(
        terms, names, blocks, encoder, values, x, parsed.centred, intercept, outcome.people
    )
    if family.classes:
        layout = for_classes(layout, family)
    if first:
        layout = first.counted_as_observed(layout, codes, outcome.people)
    outcome = with_variances(outcome, arguments.equal_var, bool(codes), bool(layout.collapsed))
    spec = Spec(
        formula=formula,
        family=family,
        layout=layout,
        encoder=encoder,
        offsets=parsed.offsets,
        strata=next(iter(strata), None),
        cluster=_cluster_name(parsed, outcome),
        weights=weights_column(arguments.weights, table),
        columns=list(
            dict.fromkeys([*plain_names, *(name for v in others for name in columns_of(v))])
        ),
        response=parsed.left.written,
        response_variables=parsed.left.variables,
        event=event,
        borrowed=parsed.source.borrowed,
        has_frequencies=outcome.frequencies is not None,
        imputer=first.imputer if first else None,
        status=status,
    )
    held_sparse = SparseVariables.of(layout, x, codes) if sparse.issparse(x) else None
    shared = bool(plain) and not held_sparse and np.may_share_memory(x, owner.iloc[:, 0].to_numpy())
    holes = first.holes(spec, values, arguments.imputations) if first else None
    design = Design(layout, x, codes, outcome, held_sparse, holes).adapted_to_null()
    return Training(spec, design, sample, anova, inputs, owner if shared or holes else None)
