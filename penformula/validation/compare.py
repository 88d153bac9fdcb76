"""One table of a fit and its alternatives, in sample and on the same held-out folds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from ..arrays import Array
from ..errors import FitError, PenformulaError, numerical_failures
from ..families.ranking import METRICS
from ..fitting.estimate import Estimate, Procedure
from ..fitting.likelihood import Statistics
from ..fitting.parallel import successes
from ..fitting.penalized import Penalized
from ..fitting.stepwise import Stepwise
from ..fitting.unpenalized import Refit, Unpenalized
from ..formula.design import Design
from ..results.fit import Fitted
from .foreign import foreign_fit, match_rows, response_of
from .misgrouping import regroup
from .validate import draw_splits, score_folds

_ROLES = {Penalized: "penalized", Unpenalized: "unpenalized", Stepwise: "stepwise", Refit: "refit"}
_IN_SAMPLE = ["terms", "df", "llf", "aic", "bic", "rsquared"]


def _row(
    design: Design, procedure: Procedure, estimate: Estimate | None, splits: list[Array]
) -> dict[str, Any]:
    row: dict[str, Any] = {}
    try:
        with numerical_failures():
            estimate = estimate or procedure(design)
            statistics = Statistics.of(design, design.eta(estimate.coefficients), estimate.df)
        row = asdict(statistics) | {"terms": len(estimate.active), "df": estimate.df}
        notes = list(estimate.notes if isinstance(procedure, Stepwise) else ())
        if splits:
            scores, failures = successes(score_folds(design, procedure, splits), "folds")
            if failures:  # a mean over fewer folds could not be set beside the others'
                raise FitError(
                    f"No held-out figures: {len(failures)} of the folds have no fit. {failures[0]}"
                )
            table = pd.DataFrame(scores)
            row |= table.mean().to_dict()
            # A fold without cases or comparable pairs lacks the same metrics for every fit.
            if undefined := int(table.isna().any(axis=1).sum()):
                names = ", ".join(table.columns[table.isna().any()])
                notes.append(f"{undefined} of the folds have too few events for {names}.")
    except PenformulaError as error:
        notes = [str(error)]
    return row | {"note": " ".join(notes)}


def _rivals(fit: Fitted) -> dict[str, tuple[Design, Procedure, Estimate | None]]:
    design, model = fit._design, fit.model
    own = fit._procedure.selection if isinstance(fit._procedure, Refit) else fit._procedure
    penalized = (
        own if isinstance(own, Penalized) else Penalized(model._penalty, None, model._select, 10, 0)
    )
    rivals: dict[str, tuple[Design, Procedure, Estimate | None]] = {
        "penalized": (design, penalized, None),
        "unpenalized": (design, Unpenalized(), None),
        "stepwise": (design, own if isinstance(own, Stepwise) else Stepwise(), None),
    }
    if any(block.grouped for block in design.layout.blocks):
        name = penalized.penalty.name.removeprefix("composite_")
        ungrouped = replace(penalized, penalty=replace(penalized.penalty, name=name))
        rivals["ungrouped"] = (regroup(design, None), ungrouped, None)
    return rivals | {_ROLES[type(fit._procedure)]: (design, fit._procedure, fit._estimate)}


def compare(fit: Fitted, others: Sequence[Any], folds: Any, seed: int) -> pd.DataFrame:
    splits = [] if folds is None else draw_splits(fit, folds, 1, seed)
    rows = []
    for other in others:
        if isinstance(other, Fitted):
            order = match_rows(
                fit, other.method, other.model.family, response_of(other), other._built.sample.index
            )
            theirs = [labels[order.argsort()] for labels in splits]
            rows.append(
                (other.method, _row(other._design, other._procedure, other._estimate, theirs))
            )
        else:
            name, eta, df = foreign_fit(fit, other)
            rows.append(
                (
                    name,
                    asdict(Statistics.of(fit._design, eta, df))
                    | {"df": df, "note": "In sample only."},
                )
            )
    table = {name: _row(*rival, splits) for name, rival in _rivals(fit).items()}
    for k, (name, row) in enumerate(rows, 1):
        table[f"{name} ({k})" if name in table else name] = row
    columns = [*_IN_SAMPLE, *(METRICS[fit.model.family] if splits else ()), "note"]
    return pd.DataFrame(list(table.values()), list(table), columns)
