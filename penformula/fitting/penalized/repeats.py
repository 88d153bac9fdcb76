"""Repeated cross-validation: deal the folds again, and average, until the choice is settled.

The first repeat is the search itself, which scores every candidate (one lam of one setting). Later
repeats score only the candidates that could still be chosen.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Indices, Mask
from ...design.design import Design
from ...errors import FitError
from ...penalties.options import Setting
from ..resampling.parallel import with_progress
from .crossval import CrossValidation, Curve, Folds
from .doubt import Doubt, OtherSeeds, Scores, contenders, luck_of
from .search import Search

_MOST_REPEATS = 20
_MOST_ROWS_IN_ALL = 10_000  # the default limit on the rows times the repeats
_LARGE_TABLE = 2_000  # by default, a table with this many rows gets one repeat
_SETTLED = 0.95  # a choice is settled if another seed's model is expected to overlap it this much
_FEW_REPEATS = 5  # with fewer repeats the overlap is itself uncertain, so it has to be higher
# A candidate is in doubt within this many standard deviations of the best. A repeat scores the
# candidates within a wider margin, since returning to its folds later costs more than a few lams.
_IN_DOUBT = 2.5
_WORTH_SCORING = 4.0
_OVERFLOW = 1e100  # a larger deviance counts as infinite, since sums of its squares could overflow


def most_repeats(design: Design) -> int:
    """Return the default limit on the number of repeats, which falls as the rows increase."""
    rows = design.outcome.nobs
    return 1 if rows >= _LARGE_TABLE else min(_MOST_ROWS_IN_ALL // rows, _MOST_REPEATS)


class _Window(NamedTuple):
    """The scores of some of one setting's lams in one repeat."""

    repeat: int
    setting: Setting
    lams: Indices  # positions in the setting's search
    curve: Curve


def _average(curves: Floats, known: Mask, spans: list[slice]) -> Floats:
    """Return the mean of `curves`, which are repeats by candidates, and are not all `known`.

    Where a repeat has no score, its curve is taken to run parallel to the mean of the earlier
    repeats, from the nearest lam that it did score. `spans` holds each setting's candidates.
    """
    mean = curves[0].copy()
    for repeat in range(1, len(curves)):
        usable = known[repeat] & np.isfinite(curves[repeat]) & np.isfinite(mean)
        gap = np.subtract(curves[repeat], mean, out=np.zeros(len(mean)), where=usable)
        usual_gap = np.median(gap[usable]) if usable.any() else 0.0
        for span in spans:
            own = np.flatnonzero(usable[span])
            places = np.arange(span.stop - span.start)
            gap[span] = np.interp(places, own, gap[span][own]) if len(own) else usual_gap
        mean += gap / (repeat + 1)
        mean[known[repeat] & np.isinf(curves[repeat])] = np.inf
    return mean


class RepeatedCrossValidation:
    """Further repeats of the cross-validation by which some searches were scored.

    `run` replaces the scores in the searches' tables by their averages over the repeats. `first`
    holds the searches' folds. `one_error` says that the choice is by the one-standard-error rule.
    """

    def __init__(
        self,
        searches: dict[Setting, Search],
        first: Folds,
        one_error: bool,
    ) -> None:
        self._searches = searches
        self._folds = [first]
        self._one_error = one_error
        self._other_seeds = OtherSeeds(searches, one_error)
        self._later: list[_Window] = []

    @property
    def repeats(self) -> int:
        return len(self._folds)

    def _spans(self) -> dict[Setting, slice]:
        """Return each setting's place among the candidates of all settings."""
        stops = np.cumsum([len(search) for search in self._searches.values()]).tolist()
        return dict(zip(self._searches, map(slice, [0, *stops], stops)))

    def _scores(self) -> Scores:
        """Combine the repeats so far, and write the averages into the searches' tables."""
        spans = self._spans()
        count = sum(len(search) for search in self._searches.values())
        curves = np.zeros((self.repeats, count))
        deviations = np.zeros((self.repeats, self._folds[0].n_folds, count))
        known = np.zeros((self.repeats, count), bool)
        first = [
            _Window(0, setting, np.arange(len(search)), search.first_curve())
            for setting, search in self._searches.items()
        ]
        for repeat, setting, lams, curve in first + self._later:
            places = spans[setting].start + lams
            finite = (np.abs(curve.deviations) < _OVERFLOW).all(axis=0)
            curves[repeat, places] = np.where(finite, curve.mean, np.inf)
            deviations[repeat][:, places] = np.where(finite, curve.deviations, 0.0)
            known[repeat, places] = True
        mean = _average(curves, known, list(spans.values()))
        error = np.sqrt((deviations**2).sum(axis=(0, 1)) / known.sum(axis=0))
        if self.repeats > 1:
            for setting, span in spans.items():
                self._searches[setting].rescore(mean[span], error[span])
        return Scores(mean, error, deviations, known, luck_of(self._folds[0]))

    def _contenders(self, scores: Scores, margin: float) -> Mask:
        """Mark the candidates that could be chosen, if luck moves scores by `margin` deviations."""
        marked = contenders(scores, margin)
        if self._one_error:  # any larger lam may be within one standard error of the best
            for span in self._spans().values():
                marked[span] = np.logical_or.accumulate(marked[span][::-1])[::-1]
        return marked

    def _score(self, repeat: int, folds: Folds, scores: Scores, missing: Mask) -> list[_Window]:
        """Cross-validate on one repeat's folds the `missing` candidates that are worth scoring."""
        needed = self._contenders(scores, _IN_DOUBT) & missing
        wanted = self._contenders(scores, _WORTH_SCORING) & missing
        scored = []
        for setting, span in self._spans().items():
            if needed[span].any():
                lams = np.flatnonzero(wanted[span])
                search = self._searches[setting]
                validation = CrossValidation(folds, setting)
                validation.score_once(search.table["lam"][lams], search.on_own_grid)
                scored.append(_Window(repeat, setting, lams, validation.curve()))
        return scored

    def _up_to_date(self) -> Scores:
        """Return the scores, once every repeat has scored every candidate that is in doubt.

        Averaging can bring a candidate back into doubt, or move the best lam to a search's end.
        """
        while True:
            scores = self._scores()
            if (self._contenders(scores, _IN_DOUBT) & ~scores.known).any():
                for repeat, folds in enumerate(self._folds):
                    self._later += self._score(repeat, folds, scores, ~scores.known[repeat])
                continue
            leader = min(self._searches.values(), key=lambda search: search.scores().min())
            if self.repeats == 1 or not leader.extend_if_best_is_near_the_end():
                return scores

    def _add_repeat(self, scores: Scores) -> None:
        """Deal new folds and score them, or raise a FitError if too few of them have a fit."""
        folds = self._folds[0].dealt_again()
        self._later += self._score(self.repeats, folds, scores, np.ones(len(scores.mean), bool))
        self._folds.append(folds._replace(products=None))  # they are large, and seldom read again

    def _doubt(self, scores: Scores) -> Doubt:
        return self._other_seeds.doubt(scores, self._contenders(scores, _IN_DOUBT))

    def _is_settled(self, scores: Scores) -> bool:
        """Return whether more repeats are unlikely to change the model much."""
        allowed = (1 - _SETTLED) * min(self.repeats / _FEW_REPEATS, 1)
        return self._doubt(scores).overlap >= 1 - allowed

    def run(self, repeats: int | None) -> list[str]:
        """Make `repeats` repeats in all, or by default as many as it takes to settle the choice.

        Returns a note for the user if the choice is still in doubt.
        """
        later = (repeats or most_repeats(self._folds[0].design)) - 1
        scores = self._up_to_date()
        for _ in with_progress(range(later), later, "repeats of cross-validation"):
            if repeats is None and self._is_settled(scores):
                return []
            try:
                self._add_repeat(scores)
            except FitError:  # the earlier repeats have to do
                break
            scores = self._up_to_date()
        doubt = self._doubt(scores)
        return [] if doubt.overlap >= _SETTLED else [self._note(doubt)]

    def _note(self, doubt: Doubt) -> str:
        """Return the note that the choice is in doubt, with the range of the models' sizes."""
        blocks = "terms or groups" if self._folds[0].design.layout.has_groups else "terms"
        other = f"select from {doubt.fewest:,} to {doubt.most:,} {blocks}"
        if doubt.fewest == doubt.most:
            other = "give a somewhat different fit"
        advice = "stability() shows which terms are reliable."
        if self.repeats < _MOST_REPEATS:
            advice = f"fit(repeats={_MOST_REPEATS}) would narrow the choice."
        return f"The choice of lam is still in doubt: another seed could {other}. {advice}"
