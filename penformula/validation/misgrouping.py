"""Sensitivity to a partly wrong grouping: refit with some variables moved to other groups."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from ..design.layout import Layout
from ..design.regrouping import group_members, regrouped
from ..errors import OptionError
from ..fitting.reruns import Rerun
from ..fitting.resampling.folds import balanced_folds
from ..fitting.resampling.parallel import resample, successes
from ..report import frequencies
from ..report.tables import Summarized, Summary, failure_notes
from ..results.fit import Fit
from .held_out import held_out_metrics
from .metrics import Metrics

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FOLDS = 5  # each regrouping is scored on one held-out fold out of this many


@dataclass(frozen=True, repr=False)
class Misgrouping(Summarized):
    """How the selection and the predictions change when variables are put in wrong groups.

    `Results.misgrouping` returns this object, which prints as its `summary`. A *regrouping* moves
    some of the grouped variables to other groups at random, and its *rate* is the share moved.

    Attributes
    ----------
    frequency : DataFrame
        The share of regroupings that select each variable in a fit to all rows, with a row for
        each grouped variable and a column for each rate. At rate 0, it is 1 or 0 according to the
        original fit.
    scores : DataFrame
        The mean held-out metrics, with a row for each rate and a column for each metric. Each
        regrouping is fitted again without a random fifth of the rows, and scored on that fifth.
    groups : Series
        The name of each variable's original group, or of its first if it is in several.
    moved : Series
        The number of variables that are moved at each rate.
    repeats : int
        The number of regroupings at each rate.
    failures : list of str
        The error message of each regrouping that had no fit. `frequency` and `scores` leave these
        out.
    """

    frequency: pd.DataFrame
    scores: pd.DataFrame
    groups: pd.Series
    moved: pd.Series
    repeats: int
    failures: list[str]

    def summary(self) -> Summary:
        """Summarize the selection and the held-out metrics at each rate.

        Returns
        -------
        Summary
            A table of `frequency` averaged within each original group, and a table of `moved` and
            `scores`.
        """
        percent = "{:.0%}".format
        by_group = self.frequency.groupby(self.groups, sort=False).mean().rename(columns=percent)
        scores = pd.concat([self.moved, self.scores], axis=1).rename(index=percent)
        sections = [
            ("Share of each group's variables selected, by rate", by_group),
            ("Held out", scores),
        ]
        title = f"Misgrouping: {self.repeats} regroupings at each rate"
        return Summary(title, sections, failure_notes(self.failures))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot a heat map of how often each variable is selected at each rate.

        The variables are in the order of their original groups.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, a new figure is made.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that hold the plot.
        """
        return frequencies.plot_misgrouping(self.frequency, self.groups, ax)


def _shuffle(layout: Layout, count: int, random: np.random.Generator) -> dict[int, list[int]]:
    """Return each group's terms, by block, after moving `count` random terms to other groups.

    Each term leaves one of its groups for a group that lacks it. A term in every group stays put.
    """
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
    """What one regrouping selected, and how well it predicted."""

    # The terms selected on all rows. Empty if nothing was moved: the original fit then has them.
    terms: list[int]
    metrics: Metrics  # the scores on the held-out fold


def _fit_regrouped(rerun: Rerun, job: tuple[int, int]) -> _Trial:
    """Regroup the design, and fit it both to all rows and without a held-out fold.

    `job` holds the number of terms to move, and the number of the repeat.
    """
    design, procedure, seed = rerun
    count, repeat = job
    # This seed omits `count`, so that a repeat holds out the same rows at every rate.
    test = balanced_folds(design, _FOLDS, np.random.default_rng([seed, repeat])) == 0
    random = np.random.default_rng([seed, repeat, count])
    design = regrouped(design, _shuffle(design.layout, count, random))
    terms = design.layout.nonzero_terms(procedure(design).coefficients) if count else []
    return _Trial(terms, held_out_metrics(design, procedure, test))


def misgrouping(fit: Fit, rates: tuple[float, ...], repeats: int, seed: int) -> Misgrouping:
    """Run the fit's procedure on `repeats` random regroupings at each rate."""
    layout = fit.layout
    members = group_members(layout)
    if len(members) < 2 or max(rates) > 1:
        raise OptionError(
            "misgrouping() needs at least two groups (group() or groups=), and rates from 0 to 1."
        )
    home: dict[int, str] = {}  # the name of each grouped term's first group
    for b, terms in members.items():
        for t in terms:
            home.setdefault(t, layout.blocks[b].name)
    moved = {rate: max(round(rate * len(home)), 1) if rate else 0 for rate in rates}
    jobs = [(count, repeat) for count in moved.values() for repeat in range(repeats)]
    rerun = fit.rerun(seed)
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
