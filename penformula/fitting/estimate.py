"""What a fitting procedure returns, whether it is penalized, unpenalized or stepwise."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

import pandas as pd

from ..arrays import Floats, Frozen, Indices
from ..design.design import Coefficients, Design
from ..penalties.options import Setting
from .likelihood.covariance import Covariance
from .likelihood.estimability import Runaway


@dataclass(frozen=True, eq=False)
class CoefficientPath(Frozen):
    """The penalized fits at descending lams, with a column of `coefficients` for each lam."""

    lams: Floats
    coefficients: Coefficients
    ending: str | None = None  # a message that says where and why the path ended early, if it did
    # For each term that separates the outcome, the largest lam at which its weak prior applies.
    onsets: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Pooling(Frozen):
    """The completed tables whose fits were pooled into an estimate."""

    design: Design  # the design with the draws
    etas: Floats  # each table's own linear predictor, as tables by that design's rows


@dataclass(frozen=True, eq=False)
class Estimate(Frozen):
    """The coefficients that a procedure fitted, with a record of how the model was chosen.

    Terms and blocks are given by their indices in the Layout. A field that does not apply to the
    procedure keeps its default.
    """

    method: str  # the name of the method, as users see it
    coefficients: Floats  # the coefficient vector, in the Layout's order
    active: tuple[int, ...]  # the selected blocks, not counting free blocks
    df: float  # the degrees of freedom, without the intercept
    lam: float = 0.0
    shrunken: bool = False  # whether the penalty at `lam` has shrunk the coefficients
    gamma: float | None = None
    smoothing: float | None = None
    l1_ratio: float | None = None
    chosen_by: str | None = None  # the rule that chose the model, in words
    repeats: int | None = None  # the number of repeats of a cross-validation on random folds
    notes: tuple[str, ...] = ()
    aliased: tuple[int, ...] = ()  # the positions of the aliased coefficients
    separating: tuple[int, ...] = ()  # the terms that a weak prior keeps finite
    # How the coefficients diverge, if the outcome is partly separated and no prior is applied.
    runaway: Runaway | None = field(default=None, repr=False)
    covariance: Covariance | None = field(default=None, repr=False)
    tuning: pd.DataFrame | None = field(default=None, repr=False)
    criterion: str | None = None  # the column of `tuning` that decided
    path: CoefficientPath | None = field(default=None, repr=False)
    steps: pd.DataFrame | None = field(default=None, repr=False)  # the moves of stepwise selection
    alpha: float | None = None  # the significance level, if `select="test"` chose the model
    # The tests that `select="test"` made of each collapsed factor's number of fused sets.
    partition_tests: pd.DataFrame | None = field(default=None, repr=False)
    # For each collapsed term that an interaction keeps unfused, a label for each level. Tests did
    # not tell apart the marginal means of the levels with the same label.
    marginal_sets: dict[int, Indices] = field(default_factory=dict, repr=False)
    # A linear model's variances by name, in the model with every term, if that model was fitted.
    variances: dict[str, float] | None = None
    pooling: Pooling | None = field(default=None, repr=False)  # None unless the fit is pooled

    @property
    def setting(self) -> Setting:
        """The values of the penalty's options besides lam, for an estimate that has a `path`."""
        return Setting(self.gamma, self.smoothing, 1.0 if self.l1_ratio is None else self.l1_ratio)

    @property
    def is_classical(self) -> bool:
        """Return whether ordinary standard errors are valid, as for a full unpenalized fit."""
        return self.covariance is not None


class Procedure(Protocol):
    """A callable that performs every step from a design's rows to a fit, tuning included."""

    def __call__(self, design: Design) -> Estimate: ...
