"""The internal record of a fitted model that still has its training rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ..arrays import Floats, Frozen, read_only
from ..design.build import Training
from ..design.completion import refilled
from ..design.design import Design
from ..design.layout import Layout
from ..errors import FitError
from ..families.baseline import BaselineHazard
from ..families.incidence import CauseHazards
from ..fitting.causes import fit_causes
from ..fitting.criteria import pearson_dispersion
from ..fitting.draws.draw import with_draws
from ..fitting.estimate import Estimate, Procedure
from ..fitting.likelihood.pooled import Maximized, fit_of
from ..fitting.reruns import Rerun, for_resamples
from ..fitting.resampling.people import People, people_of
from ..fitting.structure import Structure
from ..fitting.unpenalized import Refit, refit
from ..imputation.imputer import Imputer
from ..penalties.options import PenaltyOptions
from .predictor import CauseModel, Causes, Predictor
from .statistics import Statistics
from .without_rows import FitWithoutRows


@dataclass(frozen=True, eq=False)
class Fit(Frozen):
    """An estimate, together with the training rows and the procedure that produced it.

    Reports, tests and validation all work on a `Fit`. Users see it through `Results`.
    """

    training: Training
    procedure: Procedure  # the procedure that produced `estimate`, which resampling repeats
    estimate: Estimate
    options: PenaltyOptions  # the model's penalty, whether or not `procedure` uses it

    @cached_property
    def design(self) -> Design:
        """The training design, with the family's shape, such as theta, estimated at this fit.

        A pooled fit has the median of its tables' shapes.
        """
        design = self.training.design
        if not design.outcome.family.shape_parameters:
            return design
        families = [own.outcome.family for own, _ in self._tables]
        families.sort(key=lambda family: family.shape)
        return design.with_outcome(family=families[len(families) // 2])

    @cached_property
    def _tables(self) -> list[tuple[Design, Floats]]:
        """The fit's linear predictor, or each pooled fit's, with the design at its own shape."""
        if pooling := self.estimate.pooling:
            return [(pooling.design.adapted(eta), eta) for eta in pooling.etas]
        return [(self.training.design.adapted(self.eta), self.eta)]

    def mean_over_tables(self, statistic: Callable[[Design, Floats], float]) -> float:
        """Return a statistic of a design and a linear predictor, averaged if the fit is pooled."""
        return float(np.mean([statistic(*own) for own in self._tables]))

    @cached_property
    def drawn(self) -> Design:
        """The design for intervals and tests, which has draws of any missing predictors."""
        if pooling := self.estimate.pooling:
            return pooling.design
        return with_draws(self.design, seed=0)

    @cached_property
    def typical(self) -> Training:
        """The training rows with each missing number at the mean of its draws, for adjusted means.

        The columns then have the means of the completed tables.
        """
        holes = self.design.holes
        if holes is None:
            return self.training
        try:
            drawn = self.drawn.holes
        except FitError:  # there is no full model, and so there are no adjusted means
            return self.training
        assert drawn is not None
        completed = holes.at_means_of(drawn.donors)
        inputs = holes.inputs_from(completed).frame
        return replace(self.training, design=refilled(self.design, completed), inputs=inputs)

    @cached_property
    def people(self) -> People | None:
        """The split of a frequency table into people for resampling, or None if rows stay whole."""
        return people_of(self.design)

    @cached_property
    def by_person(self) -> Design:
        """The design from which resamples are drawn, with any frequency table split into people."""
        return self.people.design(self.design) if self.people else self.design

    @property
    def layout(self) -> Layout:
        return self.training.spec.layout

    @property
    def index(self) -> pd.Index:
        """The labels that the training rows have in the user's data frame."""
        return self.training.sample.index

    @property
    def selected(self) -> list[str]:
        """The names of the selected blocks, which do not include the free terms."""
        return [self.layout.blocks[b].name for b in self.estimate.active]

    @property
    def nonzero_terms(self) -> list[int]:
        return self.layout.nonzero_terms(self.estimate.coefficients)

    @property
    def structure(self) -> Structure:
        return Structure.of_fit(self.layout, self.estimate.coefficients)

    @cached_property
    def eta(self) -> Floats:
        """The linear predictor of the training rows, with the offset included."""
        return read_only(self.training.design.eta(self.estimate.coefficients))

    @cached_property
    def statistics(self) -> Statistics:
        return Statistics.mean([Statistics.of(*own, self.estimate.df) for own in self._tables])

    @cached_property
    def _imputer(self) -> Imputer | None:
        """The Imputer for new rows, which is the training rows' without any unselected factor.

        A saved model must not hold the levels of such a factor, and must predict as the fit does.
        """
        spec = self.training.spec
        if spec.imputer is None:
            return None
        terms = range(len(self.layout.terms)) if self.estimate.is_classical else self.nonzero_terms
        return spec.imputer.for_columns(spec.columns_of(list(terms)))

    @cached_property
    def predicted(self) -> Floats:
        """The linear predictor that `predictor` gives the training rows."""
        design = self.training.design
        imputer = self.training.spec.imputer
        if not (design.holes and imputer and self._imputer):
            return self.eta
        unused = imputer.levels.keys() - self._imputer.levels.keys()
        if not unused:
            return self.eta
        completed = imputer.complete(design.holes.predictors.without(unused))
        return read_only(refilled(design, completed).eta(self.estimate.coefficients))

    @cached_property
    def predictor(self) -> Predictor:
        outcome = self.design.outcome
        baselines = [outcome.family.baseline(own.outcome, eta) for own, eta in self._tables]
        baseline = baselines[0] and BaselineHazard.mean(list(filter(None, baselines)))
        spec = replace(self.training.spec, family=outcome.family, imputer=self._imputer)
        estimate = self.estimate
        return Predictor(
            spec, estimate.coefficients, baseline, estimate.runaway, estimate.marginal_sets
        )

    @cached_property
    def causes(self) -> list[Fit]:
        """The same procedure's fit to each competing cause, if an absolute risk needs them."""
        spec = self.training.spec
        if not spec.needs_causes:
            return []
        shared = replace(self.training, spec=replace(spec, offsets=[], status=None))
        return [
            replace(self, training=replace(shared, design=design), estimate=estimate)
            for design, estimate in fit_causes(self.design, self.procedure)
        ]

    @cached_property
    def risk_predictor(self) -> Predictor:
        """The `predictor` with any competing causes, unless no absolute risk is defined."""
        spec = self.training.spec
        outcome = self.design.outcome
        if not spec.needs_causes or (spec.status and spec.status.is_unclear):
            return self.predictor
        if outcome.has_continued_rows():
            return self.predictor
        fits = [self, *self.causes]
        events = [fit.design.outcome.y for fit in fits]
        # A pooled fit may have added rows, after the training rows.
        etas = [np.array([eta[: len(outcome.y)] for _, eta in fit._tables]) for fit in fits]
        models = [CauseModel(fit.estimate.coefficients, fit._imputer) for fit in self.causes]
        causes = Causes(models, CauseHazards.of(outcome, events, etas))
        return replace(self.predictor, causes=causes)

    @cached_property
    def without_rows(self) -> FitWithoutRows:
        return FitWithoutRows.of(self.training, self.predictor, self.estimate, self.eta)

    @cached_property
    def dispersion(self) -> float | None:
        """Pearson's estimate of the dispersion, or None if the family has no variance."""
        each = [pearson_dispersion(*own, self.estimate.df) for own in self._tables]
        return None if each[0] is None else float(np.array(each).mean())

    def full_model(self) -> Maximized:
        """Return the unpenalized fit of every term, with no levels fused, pooled over any draws."""
        return fit_of(self.drawn)

    def rerun(self, seed: int) -> Rerun:
        """Return what resampling tasks need to repeat this fit's procedure on part of the rows."""
        return Rerun(self.by_person, for_resamples(self.procedure), seed)

    def refit(self) -> Fit:
        """Return the unpenalized fit of the structure that this fit selected."""
        estimate = refit(self.design, self.estimate)
        return replace(self, procedure=Refit(self.procedure), estimate=estimate)
