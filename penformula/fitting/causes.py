"""The models of the competing causes, which a cause-specific Cox fit needs for absolute risks."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..arrays import Mask
from ..design.design import Design
from ..errors import FitError, numerical_failures
from .estimate import Estimate, Procedure

FEWEST_EVENTS = 10  # a competing cause with fewer events than this gets no terms


class FittedCause(NamedTuple):
    """The fit to one competing cause, or to all the rare causes together."""

    design: Design  # the design in which this cause is the event
    estimate: Estimate


def _design_for(design: Design, events: Mask) -> Design:
    """Return the design in which the marked rows have the event, and the original event competes.

    An offset is a known effect on the original event alone, so it is left out.
    """
    outcome = design.outcome
    assert outcome.competing is not None
    others = np.where(outcome.y > 0, outcome.competing[events].min(), outcome.competing * ~events)
    own = replace(outcome.with_events(1.0 * events), competing=others, offset=0 * outcome.offset)
    return replace(design, outcome=own)


def _without_terms(design: Design) -> FittedCause:
    return FittedCause(design, Estimate("no terms", np.zeros(design.layout.size), (), 0.0))


def _fitted(design: Design, procedure: Procedure) -> FittedCause:
    """Return the procedure's fit, or no terms if the events are too few for that fit to exist."""
    with suppress(FitError), numerical_failures():
        return FittedCause(design, procedure(design))
    return _without_terms(design)


def fit_causes(design: Design, procedure: Procedure) -> list[FittedCause]:
    """Run the procedure for each competing cause that has enough events in the rows in use.

    The other causes come last, as one. Without terms their hazards add up, so nothing is lost.
    """
    causes = design.outcome.competing
    assert causes is not None
    is_common = np.bincount(causes, design.outcome.people) >= FEWEST_EVENTS
    common = np.flatnonzero(is_common[1:]) + 1
    fits = [_fitted(_design_for(design, causes == k), procedure) for k in common]
    if (rare := (causes > 0) & ~is_common[causes]).any():
        fits.append(_without_terms(_design_for(design, rare)))
    return fits
