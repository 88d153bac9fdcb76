"""What a partly wrong grouping does to the answer, on the user's own data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from ..design.layout import Layout
from ..design.regrouping import group_members, regrouped
from ..errors import OptionError
from ..fitting.estimate import Rerun
from ..fitting.resampling.folds import balanced_folds
from ..fitting.resampling.parallel import resample, successes
from ..report import frequencies
from ..report.tables import Summarized, Summary, failure_notes
from ..results.fit import Fit
from .metrics import Metrics
from .validate import held_out_metrics

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FOLDS = 5  # one of which is held out


@dataclass(frozen=True, repr=False)
class Misgrouping(Summarized):
    """What `Results.misgrouping` returns.

    Attributes
    ----------
    frequency : DataFrame
        Variables by rates: the share of regroupings in which each is selected, on all rows.
    scores : DataFrame
        Rates by metrics: their means on a fifth of the rows held out from each regrouped fit.
    groups : Series
        Each variable's own group.
    moved : Series
        The number of variables moved at each rate.
    repeats : int
    failures : list of str
        Why regroupings had no fit. They are not counted.
    """

    frequency: pd.DataFrame
    scores: pd.DataFrame
    groups: pd.Series
    moved: pd.Series
    repeats: int
    failures: list[str]

    def summary(self) -> Summary:
        """Selection by group, and the held-out metrics, at each rate.

        Returns
        -------
        Summary
        """
        percent = "{:.0%}".format
        by_group = self.frequency.groupby(self.groups, sort=False).mean().rename(columns=percent)
        scores = pd.concat([self.moved, self.scores], axis=1).rename(index=percent)
        sections = [
            ("Share of each group's variables selected, by rate", by_group),
            ("HeldValue out", scores),
        ]
        title = f"Misgrouping: {self.repeats} regroupings at each rate"
        return Summary(title, sections, failure_notes(self.failures))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each variable's selection frequency at each rate, in the order of the groups.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        return frequencies.plot_misgrouping(self.frequency, self.groups, ax)


def _shuffle(layout: Layout, count: int, random: np.random.Generator) -> dict[int, list[int]]:
    """Move `count` variables, each from one of its groups to one that does not hold it."""
    members = group_members(layout)
    grouped = sorted(set().union(*members.values()))
    for t in random.choice(grouped, count, replace=False).tolist():
        homes = [b for b in members if t in members[b]]
        others = [b for b in members if t not in members[b]]
        if others:
            members[random.choice(homes)].remove(t)
            members[random.choice(others)].append(t)
    return members


class _Trial(NamedTuple):
    terms: list[int]  # those that a fit to all rows has in; not asked for if nothing was moved
    metrics: Metrics


def _fit_regrouped(rerun: Rerun, job: tuple[int, int]) -> _Trial:
    design, procedure, seed = rerun
    count, repeat = job
    # The rows held out are the same at every rate.
    test = balanced_folds(design, _FOLDS, np.random.default_rng([seed, repeat])) == 0
    random = np.random.default_rng([seed, repeat, count])
    design = regrouped(design, _shuffle(design.layout, count, random))
    terms = design.layout.nonzero_terms(procedure(design).coefficients) if count else []
    return _Trial(terms, held_out_metrics(design, procedure, test))


def misgrouping(fit: Fit, rates: tuple[float, ...], repeats: int, seed: int) -> Misgrouping:
    layout = fit.layout
    members = group_members(layout)
    if len(members) < 2 or max(rates) > 1:
        raise OptionError(
            "misgrouping() needs at least two groups (group() or groups=), and rates from 0 to 1."
        )
    home: dict[int, str] = {}  # each term's first group
    for b, terms in members.items():
        for t in terms:
            home.setdefault(t, layout.blocks[b].name)
    moved = {rate: max(round(rate * len(home)), int(rate > 0)) for rate in rates}
    jobs = [(count, repeat) for count in moved.values() for repeat in range(repeats)]
    rerun = Rerun(fit.by_person, fit.procedure, seed)
    results = resample(_fit_regrouped, rerun, jobs, "misgrouping")

    frequency = {}
    scores = {}
    failures = []
    for k, rate in enumerate(rates):
        trials, failed = successes(results[k * repeats : (k + 1) * repeats], "regroupings")
        selections = [trial.terms for trial in trials] if rate else [fit.nonzero_terms]
        frequency[rate] = np.mean([np.isin(list(home), terms) for terms in selections], axis=0)
        scores[rate] = pd.DataFrame([trial.metrics for trial in trials]).mean()
        failures += failed
    variables = pd.Index(layout.term_names(home), name="variable")
    return Misgrouping(
        frequency=pd.DataFrame(frequency, variables).rename_axis(columns="rate"),
        scores=pd.DataFrame(scores).T.rename_axis("rate"),
        groups=pd.Series(list(home.values()), variables, name="group"),
        moved=pd.Series(moved, name="moved").rename_axis("rate"),
        repeats=repeats,
        failures=failures,
    )
