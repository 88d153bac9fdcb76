"""A binomial response in matched sets, as in case ~ x + strata(set)."""

from dataclasses import replace

import numpy as np

from ...arrays import all_whole, ranks_apart_from_rounding
from ...data.factors import Factor, determines
from ...data.table import Table
from ...errors import DataError
from ...families.matched import MatchedSets
from ...families.outcome import Outcome
from ..variables import Reader
from .events import BinaryResponse


def _with_members(outcome: Outcome) -> Outcome:
    """Return the outcome with `trials` that count each row's members of its set.

    Weights that are the same throughout each set are the sets' own. Others count members.
    """
    trials = np.ones(len(outcome.y)) if outcome.trials is None else outcome.trials
    if not determines(outcome.strata, ranks_apart_from_rounding(outcome.weights / trials)):
        trials = outcome.weights
        outcome = replace(outcome, trials=trials)
    if not (all_whole(trials) and all_whole(trials * outcome.y)):
        raise DataError(
            "In matched sets, weights must be the same for all the rows of a set, or else count "
            "people, and the cases must be whole numbers."
        )
    return outcome


class MatchedResponse(BinaryResponse):
    """The cases and controls of matched sets, which no resample splits."""

    def _read(
        self, blank: Outcome, table: Table, reader: Reader, strata: Factor | None
    ) -> tuple[Outcome, str]:
        assert strata is not None
        outcome, event = super()._read(blank, table, reader, strata)
        outcome = outcome.in_clusters(strata.codes)
        outcome = _with_members(replace(outcome, sets=outcome.clusters))
        if not MatchedSets.of(outcome).informative.any():
            raise DataError(
                f"No set in strata() has both a case and a control of {self.name!r}, so there is "
                "nothing to compare. strata() must name the matched sets, not the people."
            )
        return outcome, event
