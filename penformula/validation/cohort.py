"""The reading of another cohort's data, for external validation of a fit."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats, Mask
from ..checks.audit import check_codes
from ..checks.faults import Faults
from ..checks.missing_values import Gap, count_by_column, find_gaps, gaps_left_by, incomplete_rows
from ..checks.uses import Uses, taken_as_they_are
from ..data.factors import Factor
from ..data.table import Table
from ..design.rows import read_weights, usable_rows
from ..design.sampling import in_whole_clusters
from ..errors import DataError
from ..families.outcome import Outcome
from ..fitting.resampling.people import People
from ..formula.own_holes import required_columns
from ..formula.responses import RESPONSE_FORMS
from ..formula.responses.status import Status
from ..formula.syntax import Variable, columns_of
from ..formula.variables import Reader
from ..results.predictor import Predictor


class Cohort(NamedTuple):
    """The usable rows of another cohort, with their outcomes and a fit's predictions for them."""

    outcome: Outcome
    etas: Floats  # the fit's `linear_predictors` for the usable rows
    rows: Table  # the data of the usable rows
    kept: Mask  # for each row that the user gave, whether it is usable
    imputed: Mask  # marks the usable rows whose prediction rests on an imputed value
    status: Status | None  # the meaning of this cohort's own codes

    def require_observed_risks(self) -> None:
        """Raise an error if it is not known which of the cohort's rows are censored."""
        if self.status:
            self.status.require_clear()


def by_person(cohorts: list[Cohort]) -> list[Cohort]:
    """Return several fits' cohorts of the same rows, with any frequency table split into people.

    Only each `outcome` and its `etas` are split.
    """
    people = People.of(cohorts[0].outcome, np.sum([own.etas[0] for own in cohorts], axis=0))
    if people is None:
        return cohorts
    return [
        own._replace(outcome=people.outcome(own.outcome), etas=own.etas[..., people.rows])
        for own in cohorts
    ]


def _check_codes(predictor: Predictor, rows: Table) -> None:
    """Refuse missing-value codes in the columns that the fit reads, as for the training data."""
    spec = predictor.spec
    uses = Uses([], np.empty((len(rows), 0)), set(), "")
    variables = spec.variables_of(predictor.terms)
    for variable in [*variables, *spec.offsets, *spec.response_variables]:
        uses.add(variable, "levels" if variable in spec.encoder.levels else "number")
    for expression in spec.encoder.reader.learnt:  # unselected terms' expressions count too
        uses.as_they_are |= taken_as_they_are(expression)
    faults = Faults(rows)
    check_codes(rows, uses, faults)
    if faults.reasons:
        raise DataError(faults.message())


def _gaps(variables: list[Variable], table: Table, reader: Reader) -> list[Gap]:
    """Return the missing values that leave these variables without a value."""
    return find_gaps(table, required_columns(variables)) + gaps_left_by(variables, table, reader)


def _gaps_in_predictors(predictor: Predictor, table: Table) -> list[Gap]:
    """Return the missing values that leave a row without a prediction, after any imputation."""
    predictor.require_columns(table)
    gaps: dict[str | None, Gap] = {}
    for spec, coefficients in predictor.models:
        terms = spec.layout.nonzero_terms(coefficients)
        filled = spec.completed(terms, table, least_cohort=1)
        own = _gaps(spec.variables_of(terms), filled, spec.encoder.reader)
        gaps |= {gap.column: gap for gap in own}
    return list(gaps.values())


def read_cohort(predictor: Predictor, data: Any, among: Mask | bool = True) -> Cohort:
    """Return the cohort of the usable rows in `data`. At least half of the rows must be complete.

    The model's weights and cluster() apply if `data` has their columns. Only the rows marked in
    `among` are used.
    """
    spec = predictor.spec
    reader = spec.encoder.reader
    table = Table(data)
    weights_name = spec.weights if spec.weights in table.places else None
    cluster = spec.cluster if spec.cluster in table.places else None
    form = RESPONSE_FORMS[spec.family.response]
    is_weighted = weights_name is not None
    left = form(spec.response_variables, spec.response, spec.family, is_weighted, spec.status)
    predictors = spec.variables_of(predictor.terms)
    asides = [*spec.offsets, *filter(None, [spec.strata, weights_name, cluster])]
    in_predictors = _gaps_in_predictors(predictor, table)
    gaps = _gaps([*left.variables, *asides], table, reader) + in_predictors
    complete = ~incomplete_rows(gaps, len(table))
    if complete.sum() < max(len(table) / 2, 2):
        advice = ""
        if in_predictors and spec.imputer is None:
            advice = ' A model with missing="impute" takes rows that lack predictors.'
        raise DataError(
            f"Only {complete.sum():,} of {len(table):,} rows are complete. "
            f"Values are missing in {count_by_column(gaps) or 'no column'}.{advice}"
        )
    weights = read_weights(weights_name, table)
    kept = usable_rows(table, complete & among, weights, left, reader)

    if spec.imputer:  # any other predictor may help to fill in a value
        rows = Table(table.frame[kept])
    else:
        names = (name for v in [*left.variables, *predictors, *asides] for name in columns_of(v))
        rows = Table(table.select(kept).extract(names).set_axis(table.frame.index[kept]))
    _check_codes(predictor, rows)
    reader.require_by_row(left.variables)
    reader.check_levels(left.variables, rows, strict=True)
    strata = None
    if spec.strata and predictor.baseline:
        strata = Factor(spec.stratum(rows), ())
    elif spec.strata:  # matched sets need not be those of the training rows
        strata = Reader().factor(spec.strata, rows)
    offset = reader.total(spec.offsets, rows, "The offset")
    outcome, _, status = left.read_outcome(rows, reader, weights[kept], offset, strata)
    if not spec.has_frequencies:
        outcome = replace(outcome, frequencies=None)
    if cluster:
        outcome = in_whole_clusters(outcome, rows.factor(cluster), cluster)
    imputed = ~rows.complete(required_columns(predictors))
    return Cohort(outcome, predictor.linear_predictors(rows), rows, kept, imputed, status)
