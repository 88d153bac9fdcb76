"""What a partly wrong grouping does to the answer, on the user's own data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..errors import FitError, OptionError, check_count
from ..families.ranking import held_out_metrics
from ..fitting.estimate import Procedure
from ..fitting.folds import balanced_folds
from ..fitting.parallel import resample, successes
from ..formula.design import Block, Design, Layout
from ..penalties.penalty import numbers
from ..report import frequencies
from ..report.tables import Summarized, Summary, failure_notes
from ..results.fit import Fitted

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class Misgrouping(Summarized):
    """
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
        by_group = (
            self.frequency.groupby(self.groups, sort=False).mean().rename(columns="{:.0%}".format)
        )
        scores = pd.concat([self.moved, self.scores], axis=1).rename(index="{:.0%}".format)
        sections = [
            ("Share of each group's variables selected, by rate", by_group),
            ("Held out", scores),
        ]
        return Summary(
            f"Misgrouping: {self.repeats} regroupings at each rate",
            sections,
            failure_notes(self.failures),
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each variable's selection frequency at each rate, in the order of the groups."""
        return frequencies.plot_misgrouping(self.frequency, self.groups, ax)


def regroup(design: Design, members: dict[int, list[int]] | None) -> Design:
    """The design with new terms in its groups; with None, each of those terms stands alone."""
    layout = design.layout
    blocks = [block for block in layout.blocks if not block.grouped]
    if members is None:
        terms = {t for block in layout.blocks if block.grouped for t in block.terms}
        blocks += [Block(layout.terms[t].name, (t,)) for t in sorted(terms)]
    else:
        blocks += [layout.blocks[b]._replace(terms=tuple(own)) for b, own in members.items() if own]
    return replace(
        design, layout=replace(layout, blocks=sorted(blocks, key=lambda block: min(block.terms)))
    )


def _members(layout: Layout) -> dict[int, list[int]]:
    return {b: list(block.terms) for b, block in enumerate(layout.blocks) if block.grouped}


def _shuffle(layout: Layout, count: int, random: np.random.Generator) -> dict[int, list[int]]:
    """Move `count` variables, each from one of its groups to one that does not hold it."""
    members = _members(layout)
    for t in random.choice(sorted(set().union(*members.values())), count, replace=False).tolist():
        homes, others = (
            [b for b in members if (t in members[b]) == inside] for inside in (True, False)
        )
        if others:
            members[random.choice(homes)].remove(t)
            members[random.choice(others)].append(t)
    return members


def _fit_regrouped(
    shared: tuple[Design, Procedure, int], job: tuple[int, int]
) -> tuple[list[str], dict[str, float]]:
    (design, procedure, seed), (count, repeat) = shared, job
    test = (
        balanced_folds(design, 5, np.random.default_rng([seed, repeat])) == 0
    )  # the same at every rate
    design = regroup(
        design, _shuffle(design.layout, count, np.random.default_rng([seed, repeat, count]))
    )
    terms = design.layout.nonzero_terms(procedure(design).coefficients) if count else []
    return design.layout.term_names(terms), held_out_metrics(design, procedure, test)


def misgrouping(fit: Fitted, rates: Sequence[float], repeats: int, seed: int) -> Misgrouping:
    check_count("repeats", repeats, 1)
    check_count("seed", seed, 0)
    layout, rates, members = fit._layout, numbers("rates", rates, 0, True), _members(fit._layout)
    if len(members) < 2 or max(rates) > 1:
        raise OptionError(
            "misgrouping() needs at least two groups (group() or groups=), and rates from 0 to 1."
        )
    home: dict[str, str] = {}
    for b, terms in members.items():
        home |= {
            layout.terms[t].name: home.get(layout.terms[t].name, layout.blocks[b].name)
            for t in terms
        }
    moved = {rate: max(round(rate * len(home)), int(rate > 0)) for rate in rates}
    jobs = [(count, repeat) for count in moved.values() for repeat in range(repeats)]
    results: list[tuple[list[str], dict[str, float]] | FitError]
    results = resample(_fit_regrouped, (fit._design, fit._procedure, seed), jobs, "misgrouping")
    frequency, scores, failures, index = {}, {}, [], pd.Index(list(home), name="variable")
    own = layout.term_names(layout.nonzero_terms(fit._estimate.coefficients))
    for k, rate in enumerate(rates):
        fits, failed = successes(results[k * repeats : (k + 1) * repeats], "regroupings")
        frequency[rate] = np.mean([index.isin(names if rate else own) for names, _ in fits], axis=0)
        scores[rate] = pd.DataFrame([metrics for _, metrics in fits]).mean()
        failures += failed
    return Misgrouping(
        pd.DataFrame(frequency, index).rename_axis(columns="rate"),
        pd.DataFrame(scores).T.rename_axis("rate"),
        pd.Series(list(home.values()), index, name="group"),
        pd.Series(moved, name="moved").rename_axis("rate"),
        repeats,
        failures,
    )
