"""What a fitting procedure returns, whether it is penalized, unpenalized or stepwise."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import pandas as pd

from ..arrays import Floats, Frozen
from ..design.design import Coefficients, Design
from .likelihood.covariance import Covariance
from .likelihood.estimability import Runaway


@dataclass(frozen=True, eq=False)
class CoefficientPath(Frozen):
    """The fits at descending lams."""

    lams: Floats
    coefficients: Coefficients
    ending: str | None = None  # where and why it ended early
    onsets: dict[int, float] = field(default_factory=dict)  # by separating term: its prior's lam


@dataclass(frozen=True, eq=False)
class Estimate(Frozen):
    method: str
    coefficients: Floats
    active: tuple[int, ...]  # the penalized blocks that are in
    df: float  # without the intercept
    lam: float = 0.0
    shrunken: bool = False  # by the penalty at that lam
    gamma: float | None = None
    smoothing: float | None = None
    chosen_by: str | None = None
    notes: tuple[str, ...] = ()
    aliased: tuple[int, ...] = ()  # coefficients
    separating: tuple[int, ...] = ()  # the terms that a weak prior keeps finite
    runaway: Runaway | None = field(default=None, repr=False)  # if no prior keeps them so
    covariance: Covariance | None = field(default=None, repr=False)
    tuning: pd.DataFrame | None = field(default=None, repr=False)
    criterion: str | None = None  # the column of `tuning` that decided
    path: CoefficientPath | None = field(default=None, repr=False)
    steps: pd.DataFrame | None = field(default=None, repr=False)
    alpha: float | None = None  # the level of the tests, if they decided
    partition_tests: pd.DataFrame | None = field(default=None, repr=False)

    @property
    def is_classical(self) -> bool:
        """Are ordinary standard errors valid for it?"""
        return self.covariance is not None


class Procedure(Protocol):
    def __call__(self, design: Design) -> Estimate: ...


class Rerun(NamedTuple):
    """What each task of a resampling needs, to run a procedure again on part of a design."""

    design: Design
    procedure: Procedure
    seed: int
