"""The table of `compare()`: a fit and its alternatives, in sample and on the same folds."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import pandas as pd

from ..arrays import Floats, Indices
from ..design.design import Design
from ..design.regrouping import ungrouped
from ..errors import FitError, OptionError, PenformulaError, numerical_failures
from ..fitting.defaults import default_procedure
from ..fitting.estimate import Estimate, Procedure
from ..fitting.penalized.procedure import Penalized
from ..fitting.resampling.parallel import successes
from ..fitting.resampling.people import People
from ..fitting.selection.by_tests import SelectionByTests
from ..fitting.selection.stepwise import Stepwise
from ..fitting.unpenalized import Refit, Unpenalized
from ..penalties.options import PenaltyOptions
from ..results.fit import Fit
from ..results.statistics import Statistics
from .foreign import check_family, foreign_fit, match_rows, response_of
from .held_out import Validation, draw_splits, score_folds
from .metrics import check_times, names_at

Row = dict[str, Any]  # one fit's row of the table, by column name
# The row of the table that the user's own fit takes, by the type of its procedure.
_ROLES = {
    Penalized: "penalized",
    SelectionByTests: "penalized",
    Unpenalized: "unpenalized",
    Stepwise: "stepwise",
    Refit: "refit",
}
_IN_SAMPLE = ["terms", "df", "llf", "aic", "bic", "rsquared"]
_MOST_FOR_RIDGE = 1_000  # the time for ridge grows as the cube of the fewer of rows and columns


class _Rival(NamedTuple):
    """One of the procedures that are compared, with the design to which it is applied."""

    design: Design
    procedure: Procedure
    estimate: Estimate | None = None  # the fit to all rows, if that has been computed already


class _Splits(NamedTuple):
    """The assignment of rows to folds, which is the same for all the fits that are compared."""

    labels: list[Indices]  # one array with the fold of each row or part; empty for `folds=None`
    people: People | None  # the parts into which rows are split, if they are a table of frequencies
    times: Floats  # the times at which a Cox model's risks are scored too


def _held_out(rival: _Rival, splits: _Splits) -> tuple[Row, list[str]]:
    """Return a rival's held-out metrics, averaged over the folds, and any notes about them.

    The entry "by fold" holds the metrics of each fold. A fold without a fit raises a FitError.
    """
    design = rival.design
    if splits.people:
        if design.outcome.resampling_units is not None:
            raise FitError("In sample only: its rows stay together, but these folds split them.")
        design = splits.people.design(design)
    validation = Validation(design, rival.procedure, splits.labels, splits.times)
    scores, failures = successes(score_folds(validation), "folds")
    if failures:  # a mean over fewer folds would not be comparable with the other rivals' means
        raise FitError(
            f"No held-out figures: {len(failures)} of the folds have no fit. {failures[0]}"
        )
    table = pd.DataFrame(scores)
    notes = []
    # A fold without cases or comparable pairs lacks the same metrics for every fit.
    if undefined := int(table.isna().any(axis=1).sum()):
        names = ", ".join(table.columns[table.isna().any()])
        notes.append(f"{undefined} of the folds have too few events for {names}.")
    return table.mean().to_dict() | {"by fold": table}, notes


def _row(rival: _Rival, splits: _Splits) -> Row:
    """Return a rival's row of the table. The `note` says why any figures are missing."""
    design = rival.design
    row: Row = {}
    try:
        with numerical_failures():
            estimate = rival.estimate or rival.procedure(design)
            statistics = Statistics.of(design, design.eta(estimate.coefficients), estimate.df)
        row = asdict(statistics) | {"terms": len(estimate.active), "df": estimate.df}
        notes = list(estimate.notes) if isinstance(rival.procedure, Stepwise) else []
        if estimate.pooling:
            notes.append("In sample, as for every row here, imputations ignore the outcome.")
        if splits.labels:
            metrics, more = _held_out(rival, splits)
            row |= metrics
            notes += more
    except PenformulaError as error:
        notes = [str(error)]
    return row | {"note": " ".join(notes)}


def _rivals(fit: Fit) -> dict[str, _Rival]:
    """Return the penalized, unpenalized and stepwise rivals, and an ungrouped one for groups.

    The user's own fit replaces the rival of its kind. A refit is added as a further rival.
    """
    design = fit.design
    own = fit.procedure.selection if isinstance(fit.procedure, Refit) else fit.procedure
    if isinstance(own, Penalized | SelectionByTests):
        penalized = own
    else:
        penalized = default_procedure(fit.training, fit.options)
    rivals = {
        "penalized": _Rival(design, penalized),
        "unpenalized": _Rival(design, Unpenalized()),
        "stepwise": _Rival(design, own if isinstance(own, Stepwise) else Stepwise()),
    }
    if design.layout.has_groups:
        options = penalized.options
        if options.is_composite:
            options = replace(options, name="mcp")
        rivals["ungrouped"] = _Rival(ungrouped(design), replace(penalized, options=options))
    rivals[_ROLES[type(fit.procedure)]] = _Rival(design, fit.procedure, fit.estimate)
    return rivals


def rival_fits(fit: Fit) -> dict[str, Fit]:
    """Return those of the penalized, unpenalized and stepwise fits that exist, and this fit."""
    fits = {}
    for name, (design, procedure, estimate) in _rivals(fit).items():
        if design is fit.design:  # not the ungrouped rival, whose design has no Spec
            with suppress(FitError), numerical_failures():
                fits[name] = replace(
                    fit, procedure=procedure, estimate=estimate or procedure(design)
                )
    return fits


def _ridge_row(fit: Fit, splits: _Splits) -> Row:
    """Return the row of ridge regression on every term, tuned by cross-validation."""
    design = ungrouped(fit.design) if fit.layout.has_groups else fit.design
    if min(design.outcome.nobs, design.layout.size) > _MOST_FOR_RIDGE:
        note = (
            f"With over {_MOST_FOR_RIDGE:,} rows and columns, ridge is slow and was not fitted. "
            "To include it, pass a fit with l1_ratio=0."
        )
        return {"note": note}
    options = PenaltyOptions(
        l1_ratios=(0.0,), adaptive=bool(fit.layout.collapsed), standardize=fit.options.standardize
    )
    return _row(_Rival(design, Penalized(options, None, "cv")), splits)


def _other_row(fit: Fit, other: Any, splits: _Splits) -> tuple[str, Row]:
    """Return the name and the row of a further fit that the user passed to `compare()`.

    A penformula fit is scored on the same folds, even if its rows are in another order. Another
    library's fit is scored in sample only.
    """
    if not isinstance(other, Fit):
        name, statistics, df = foreign_fit(fit, other)
        return name, asdict(statistics) | {"df": df, "note": "In sample only."}
    name = other.estimate.method
    check_family(fit.design.outcome.family, name, other.design.outcome.family.name)
    order = match_rows(fit, name, response_of(other), other.index)
    if (
        len(splits.times)
        and (other.design.outcome.censored[order] != fit.design.outcome.censored).any()
    ):
        raise OptionError(f"{name} has other censoring codes, so its risks cannot be compared.")
    if splits.people:
        theirs = splits._replace(people=splits.people._replace(rows=order[splits.people.rows]))
    else:
        theirs = splits._replace(labels=[labels[order.argsort()] for labels in splits.labels])
    return name, _row(_Rival(other.design, other.procedure, other.estimate), theirs)


def compare(fit: Fit, others: Sequence[Any], folds: Any, times: Any, seed: int) -> pd.DataFrame:
    """Return the table of `compare()`, with a row for each rival and for each of `others`.

    Where the unpenalized fit does not exist, ridge is added as the model that keeps every term.
    A `_diff_se` column is the standard error, over the folds, of the difference from the first row.
    """
    labels = [] if folds is None else draw_splits(fit, folds, 1, seed)
    splits = _Splits(labels, fit.people, check_times(times, fit.design.outcome, fit.predictor))
    # The user's other fits are scored first, so that an unsuitable one is refused early.
    given = [_other_row(fit, other, splits) for other in others]
    rows = {name: _row(rival, splits) for name, rival in _rivals(fit).items()}
    has_terms_to_shrink = fit.layout.blocks_with_role("penalized") and not fit.options.is_ridge
    if "llf" not in rows["unpenalized"] and has_terms_to_shrink:
        rows["ridge"] = _ridge_row(fit, splits)
    for k, (name, row) in enumerate(given, 1):
        rows[f"{name} ({k})" if name in rows else name] = row
    at_times = [name for time in splits.times for name in names_at(time)]
    metrics = [*fit.design.outcome.family.metrics, *at_times] if labels else []
    first, *rest = rows.values()
    for row in rest:
        if "by fold" in first and "by fold" in row:
            row |= (row["by fold"] - first["by fold"]).sem().add_suffix("_diff_se").to_dict()
    errors = [f"{metric}_diff_se" for metric in metrics]
    return pd.DataFrame(list(rows.values()), list(rows), [*_IN_SAMPLE, *metrics, *errors, "note"])
