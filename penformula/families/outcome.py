"""Observations joined to their family, which is how the rest of the package holds a response."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from ..arrays import Floats, Indices
from ..solver.losses.data import Loss
from ..solver.losses.evaluate import derivatives_at
from .base import Family, LogLikelihood
from .many_classes import ManyClasses
from .observations import Observations


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome(Observations):
    """Observations with their family.

    Quantities that every fit to these rows needs, such as `loss`, are computed once and cached.
    `Family` documents the members that share a name with its methods.
    """

    family: Family

    @cached_property
    def loss(self) -> Loss:
        return self.family.loss(self)

    def fisher_loss(self, eta: Floats) -> Loss:
        return self.family.fisher_loss(self.loss, eta)

    def in_groups_of_classes(self, groups: Indices) -> Outcome:
        """Return the outcome whose classes are 0, 1 and so on, given each old class's new one."""
        assert isinstance(self.family, ManyClasses)
        family = type(self.family)(tuple(range(groups.max() + 1)))
        return replace(self, y=groups[self.y.astype(int)].astype(float), family=family)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        """Return the mean loss's gradient and its Fisher curvature, as equations by rows."""
        observed = derivatives_at(self.loss, eta)
        fisher_loss = self.fisher_loss(eta)
        expected = observed if fisher_loss is self.loss else derivatives_at(fisher_loss, eta)
        return self.family.by_equation(eta, observed.gradient, expected.diagonal)

    @cached_property
    def needs_overdispersion(self) -> bool:
        """Whether a fall in deviance may overstate the evidence, beyond the family's dispersion."""
        return self.robust or self.family.may_be_overdispersed(self)

    @property
    def is_ordinary_linear(self) -> bool:
        """Whether the model is fitted by least squares to independent rows, without a sandwich."""
        return self.family.least_squares and not (self.robust or self.error_strata)

    @property
    def has_f_tests(self) -> bool:
        """Whether tests of terms are F tests, as when a dispersion or overdispersion is fitted."""
        return self.family.has_dispersion or self.needs_overdispersion

    @cached_property
    def unit(self) -> float:
        return self.family.unit(self)

    @cached_property
    def curvature(self) -> float:
        return self.family.curvature(self)

    @cached_property
    def effective_size(self) -> int:
        return self.family.effective_size(self)

    @cached_property
    def log_likelihood(self) -> LogLikelihood:
        return self.family.log_likelihood(self, self.loss)
