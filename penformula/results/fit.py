"""A Fit: an estimate together with the rows and the procedure that gave it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from ..arrays import Floats, Frozen, read_only
from ..design.build import Training
from ..design.design import Design
from ..design.layout import Layout
from ..fitting.criteria import pearson_dispersion
from ..fitting.estimate import Estimate, Procedure
from ..fitting.penalized.procedure import Penalized
from ..fitting.resampling.people import People, people_of
from ..fitting.selection.by_tests import SelectionByTests
from ..fitting.structure import Structure
from ..fitting.unpenalized import Refit, refit
from .predictor import Predictor
from .statistics import Statistics
from .without_rows import FitWithoutRows


@dataclass(frozen=True, eq=False)
class Fit(Frozen):
    """What reports, tests and validation work on. Users meet it through `Results`."""

    training: Training
    procedure: Procedure
    estimate: Estimate
    default: Penalized | SelectionByTests  # what the model's fit() does with no arguments

    @cached_property
    def design(self) -> Design:
        """With the family's shape as this fit estimates it."""
        design = self.training.design
        return design.adapted(self.eta) if design.outcome.family.shape_parameters else design

    @cached_property
    def people(self) -> People | None:
        """The parts into which resamples split the rows, if those are a table of frequencies."""
        return people_of(self.design)

    @cached_property
    def by_person(self) -> Design:
        """The design that resamples are drawn from."""
        return self.people.design(self.design) if self.people else self.design

    @property
    def layout(self) -> Layout:
        return self.training.spec.layout

    @property
    def index(self) -> pd.Index:
        """Of the rows in use."""
        return self.training.sample.index

    @property
    def selected(self) -> list[str]:
        return [self.layout.blocks[b].name for b in self.estimate.active]

    @property
    def nonzero_terms(self) -> list[int]:
        return self.layout.nonzero_terms(self.estimate.coefficients)

    @property
    def structure(self) -> Structure:
        return Structure.of_fit(self.layout, self.estimate.coefficients)

    @cached_property
    def eta(self) -> Floats:
        return read_only(self.training.design.eta(self.estimate.coefficients))

    @cached_property
    def statistics(self) -> Statistics:
        return Statistics.of(self.design, self.eta, self.estimate.df)

    @cached_property
    def predictor(self) -> Predictor:
        outcome = self.design.outcome
        baseline = outcome.family.baseline(outcome, self.eta)
        spec = replace(self.training.spec, family=outcome.family)
        return Predictor(spec, self.estimate.coefficients, baseline, self.estimate.runaway)

    @cached_property
    def without_rows(self) -> FitWithoutRows:
        return FitWithoutRows.of(self.training, self.predictor, self.estimate, self.eta)

    @cached_property
    def dispersion(self) -> float | None:
        """Pearson's estimate, if the family has one."""
        return pearson_dispersion(self.design, self.eta, self.estimate.df)

    def refit(self) -> Fit:
        estimate = refit(self.design, self.estimate)
        return replace(self, procedure=Refit(self.procedure), estimate=estimate)
