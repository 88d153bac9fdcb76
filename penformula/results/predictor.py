"""Prediction from a fitted model, which needs none of the training rows."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Frozen, Indices, Mask
from ..data.table import Table, in_days
from ..design.classes import as_params, by_row, class_index
from ..design.columns import level_map
from ..design.spec import Spec
from ..errors import DataError, OptionError, listing
from ..families.baseline import BaselineHazard
from ..families.incidence import CauseHazards, one_minus_risk
from ..fitting.likelihood.estimability import Runaway, estimable
from ..imputation.imputer import Imputer

# Whether to predict the inverse link of eta, eta itself, or the likeliest of a response's classes.
Scale = Literal["mean", "linear", "class"]
# How to treat a level that the training rows lacked: raise an error, or give it the factor's
# average effect (in an ordered factor, the nearest level's effect).
Unknown = Literal["error", "average"]

NO_RISK_IN_INTERVALS = (
    "With competing events, no absolute risk is defined for covariates that change over time, and "
    "here some rows start when others stop. If each row is a different patient, who entered late, "
    "add cluster(id) with the patients' ids."
)


@dataclass(frozen=True, eq=False)
class CauseModel(Frozen):
    """The model of a competing cause, which shares the event's Spec but has no offset."""

    coefficients: Floats
    imputer: Imputer | None  # for this model's own terms


class Causes(NamedTuple):
    """What a cause-specific Cox fit needs, besides its own model, to predict absolute risks."""

    models: list[CauseModel]
    hazards: CauseHazards  # those of the event, and then of each of the `models`


@dataclass(frozen=True, eq=False)
class Predictor(Frozen):
    """Everything that a fitted model needs in order to predict new rows."""

    spec: Spec
    coefficients: Floats  # in the order of `spec.layout`, with the intercepts last
    baseline: BaselineHazard | None  # None unless the model is a Cox model
    # Under partial separation, the directions in which the coefficients diverge. Some values in
    # `coefficients` then stand for infinite ones.
    runaway: Runaway | None = None
    marginal_sets: dict[int, Indices] = field(default_factory=dict)  # as in `Estimate`
    # The competing causes, if `spec.needs_causes` and the absolute risks have been asked for.
    causes: Causes | None = None

    def is_finite(self, contrasts: Floats) -> Mask:
        """Return, for each row of `contrasts`, whether separation leaves the contrast finite."""
        if self.runaway is None:
            return np.ones(contrasts.shape[0], bool)
        return estimable(contrasts, self.runaway.directions)

    @property
    def params(self) -> pd.Series | pd.DataFrame:
        """The named coefficients that users see, with NaN where separation leaves no estimate."""
        layout = self.spec.layout
        values = np.where(
            self.is_finite(layout.to_params), layout.to_params @ self.coefficients, np.nan
        )
        return as_params(layout, self.spec.family, values)

    def lost_levels(self, term: int) -> Mask:
        """Mark the levels of a factor that separate the outcome, as one with no events does."""
        none = np.zeros(len(self.spec.layout.factors[term].levels), bool)
        return self.runaway.lost.get(term, none) if self.runaway else none

    def on_scale(self, eta: Floats, index: pd.Index, which: Scale) -> pd.Series | pd.DataFrame:
        """Return the predictions at eta, with a column for each class if they are by class."""
        family = self.spec.family
        if which == "class":
            return self._likeliest(eta, index)
        if which == "linear" and family.thresholds:  # as in R's polr, without the thresholds
            return pd.Series(eta[0] + self._first_threshold, index)
        values = family.mean(eta) if which == "mean" else eta
        return by_row(family, values, index)

    @property
    def _first_threshold(self) -> float:
        """An ordinal model's lowest threshold, as it stands in `params`."""
        layout = self.spec.layout
        intercept = self.coefficients[layout.intercepts][0]
        for t in layout.collapsed.values():  # whose contrasts may move an effect to the intercept
            shift = level_map(layout.terms[t], layout.factors[t])[0]
            intercept += shift @ self.coefficients[layout.span(t)]
        return -intercept

    def _likeliest(self, eta: Floats, index: pd.Index) -> pd.Series:
        """Return each row's likeliest class as a Categorical, or NaN if it has no prediction."""
        family = self.spec.family
        if not family.classes:
            raise OptionError(
                f'which="class" is for ordinal and multinomial models, not for {family.described}.'
            )
        codes = np.where(np.isnan(eta[0]), -1, family.mean(eta).argmax(axis=0))
        classes = pd.Categorical.from_codes(codes, class_index(family), bool(family.thresholds))
        return pd.Series(classes, index)

    def predict(
        self, new: Any, which: Scale, unknown: Unknown = "error"
    ) -> pd.Series | pd.DataFrame:
        """Return a prediction for each row of `new`, or NaN where a needed value is missing."""
        table = Table(new)
        eta = self.spec.linear_predictor(self.coefficients, table, strict=unknown == "error")
        return self.on_scale(eta, table.frame.index, which)

    def require_risks(self) -> BaselineHazard:
        """Return the baseline hazard, or raise an error that says why no risk is defined."""
        if self.baseline is None:
            raise OptionError("A risk by a given time needs a Cox model.")
        if self.spec.status:
            self.spec.status.require_clear()
        if self.spec.needs_causes and self.causes is None:
            raise OptionError(NO_RISK_IN_INTERVALS)
        return self.baseline

    @property
    def models(self) -> list[tuple[Spec, Floats]]:
        """The Spec and the coefficients of the event's own model, and then of any `causes`."""
        models = [(self.spec, self.coefficients)]
        for own in self.causes.models if self.causes else ():
            models.append((replace(self.spec, offsets=[], imputer=own.imputer), own.coefficients))
        return models

    @property
    def terms(self) -> list[int]:
        """The terms that are in any of the `models`."""
        return sorted({t for spec, own in self.models for t in spec.layout.nonzero_terms(own)})

    def require_columns(self, table: Table) -> None:
        """Raise an error if the table lacks a column that only a competing cause's model uses."""
        own, *others = (
            spec.columns_of(spec.layout.nonzero_terms(coefficients))
            for spec, coefficients in self.models
        )
        if absent := set(chain(*others)).difference(own, table.places):
            raise DataError(
                f"The data has no column {listing(sorted(absent))}. An absolute risk needs the "
                "predictors that were selected for the competing events too."
            )

    def linear_predictors(self, table: Table, strict: bool = True) -> Floats:
        """Return `Spec.linear_predictor` for each of the `models`, as models by rows."""
        self.require_columns(table)
        return np.array([spec.linear_predictor(own, table, strict) for spec, own in self.models])

    def survival(self, etas: Floats, stratum: Indices, times: Floats) -> Floats:
        """Return 1 minus the risk of the event, as times by rows, from the `linear_predictors`."""
        hazards = self.causes.hazards if self.causes else None
        return one_minus_risk(self.require_risks(), hazards, etas, stratum, times)

    def survival_function(self, new: Any, times: Any, unknown: Unknown) -> pd.DataFrame:
        """Return `survival` for the rows of `new`, at `times` or else at the default times."""
        baseline = self.require_risks()
        table = Table(new)
        etas = self.linear_predictors(table, strict=unknown == "error")
        times = baseline.default_times if times is None else read_times(times)
        curves = self.survival(etas, self.spec.stratum(table), times)
        return pd.DataFrame(curves, times, table.frame.index, copy=False)


def read_times(times: Any) -> Floats:
    """Return the user's time or times as an array of numbers, with durations converted to days."""
    error = OptionError("times must be a number or a list of numbers.")
    try:
        values = in_days(pd.Series(times if np.ndim(times) else [times]))
        numbers = values.to_numpy(float)
    except (TypeError, ValueError):
        raise error from None
    if values.dtype.kind == "M" or np.isnan(numbers).any():
        raise error
    return numbers
