"""Maximum likelihood as a procedure: of the full model, or of a selected structure."""

from dataclasses import dataclass, replace

from ..formula.design import Design
from .estimate import Estimate, Procedure, Structure
from .likelihood import Likelihood


@dataclass(frozen=True)
class Unpenalized:
    def __call__(self, design: Design) -> Estimate:
        likelihood = Likelihood(design, Structure.full(design.layout))
        return likelihood.estimate("unpenalized", classical=True)


def refit(design: Design, selection: Estimate) -> Estimate:
    structure = Structure.of_fit(design.layout, selection.coefficients)
    estimate = Likelihood(design, structure).estimate(f"refit after {selection.method}")
    return replace(estimate, active=selection.active)


@dataclass(frozen=True)
class Refit:
    selection: Procedure

    def __call__(self, design: Design) -> Estimate:
        return refit(design, self.selection(design))
