"""Observations together with their family."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from ..solver.losses.data import Loss
from .base import Family, LogLikelihood
from .observations import Observations


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome(Observations):
    """It remembers the answers that every fit to these rows asks of the family."""

    family: Family

    @cached_property
    def loss(self) -> Loss:
        return self.family.loss(self)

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
