"""Stability selection: how often a procedure makes the same choices on random halves of the rows.

The halves are drawn without replacement. A bootstrap would put copies of one row in both the
training and the test folds of the procedure's own cross-validation.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..design.completion import resampled
from ..errors import OptionError, listing
from ..fitting.reruns import Rerun
from ..fitting.resampling.folds import half_sample
from ..fitting.resampling.parallel import resample, successes
from ..report import frequencies
from ..report.tables import Summarized, Summary, failure_notes
from ..results.effects import effect_columns, effects_table
from ..results.fit import Fit
from .false_terms import FalseTermsBound, FirstBlocks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BLOCKS = 30  # the most blocks that a summary lists
_MOST_LEVELS = 12  # a summary leaves out the pairs of a factor with more levels than this


@dataclass(frozen=True, repr=False)
class Stability(Summarized):
    """How often random halves of the rows select each term, and fuse each pair of levels.

    `Results.stability` returns this object, which prints as its `summary`. A *block* is a term, or
    a group of terms, that is selected as a whole.

    Attributes
    ----------
    frequency : Series
        For each penalized block, the share of half-samples that select it.
    fused : dict of DataFrame
        For each collapsed factor, a table of its levels by its levels. Each entry is the share of
        half-samples that give the two levels the same effect, among those that contain both. The
        dict is empty if `false` was given.
    selected : list of str
        If `false` was given, the blocks whose `frequency` reaches `threshold`, most frequent first.
        Otherwise the blocks that the fit to all rows selected.
    threshold : float or None
        The share of half-samples that a block needs, if `false` was given.
    repeats : int
        The number of half-samples that were drawn.
    failures : list of str
        The error message of each half-sample that had no fit. The shares leave these out.
    """

    frequency: pd.Series
    fused: dict[str, pd.DataFrame]
    selected: list[str]
    repeats: int
    failures: list[str]
    _in_fit: list[str]  # the blocks that the fit to all rows selected
    _bound: FalseTermsBound | None

    @property
    def threshold(self) -> float | None:
        return self._bound.threshold if self._bound else None

    def _bound_notes(self, bound: FalseTermsBound) -> list[str]:
        """Return notes on how the stable blocks were selected, and what the bound assumes."""
        return [
            f"Selected: {listing(self.selected, _MOST_BLOCKS) or 'none'}.",
            f"Each half-sample kept the first blocks on its path, at most {bound.kept:,}. A block "
            f"is selected if {100 * bound.threshold:.3g}% of the halves kept it, so that the "
            f"expected number of false selections is at most {bound.false:g}.",
            "A block that is not selected may still have an effect. The bound can fail if a block "
            "without an effect is so correlated with real ones that it stands in for them.",
        ]

    def summary(self) -> Summary:
        """Summarize which blocks are selected most often, and which levels are fused.

        Returns
        -------
        Summary
            A table of the 30 blocks with the highest `frequency`, and the table in `fused` of each
            collapsed factor with at most 12 levels.
        """
        top = self.frequency.sort_values(ascending=False, kind="stable").head(_MOST_BLOCKS)
        table = top.to_frame()
        notes = []
        if self._bound:
            table["selected"] = top.index.isin(self.selected)
            notes += self._bound_notes(self._bound)
        table["in the fit"] = top.index.isin(self._in_fit)
        sections = [("Share selected", table)]
        if rest := len(self.frequency) - len(top):
            notes.append(f"{rest:,} more blocks are in .frequency.")
        for name, pairs in self.fused.items():
            if len(pairs) <= _MOST_LEVELS:
                sections.append((f"Share fused: {name}", pairs))
            else:
                notes.append(f"The pairs of {name} are in .fused.")
        title = f"Stability over {self.repeats} half-samples"
        return Summary(title, sections, notes + failure_notes(self.failures))

    def plot(self, factor: str | None = None, ax: Axes | None = None) -> Axes:
        """Plot how often each block is selected, or how often a factor's levels are fused.

        Parameters
        ----------
        factor : str, optional
            A collapsed factor, whose table in `fused` is drawn as a heat map. By default, the plot
            is a bar chart of the 30 blocks with the highest `frequency`, or the heat map if the
            model's only penalized block is a collapsed factor.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, a new figure is made.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that hold the plot.
        """
        if factor is None and len(self.fused) == len(self.frequency) == 1:
            (factor,) = self.fused
        if factor is None:
            return frequencies.plot_selection(self.frequency, self._in_fit, self.threshold, ax)
        return frequencies.plot_fusion(self.fused, factor, ax)


class _Choices(NamedTuple):
    """What the fit to one half-sample selected and fused."""

    active: tuple[int, ...]  # the indices of the selected blocks
    # For each collapsed term, a value by level that is equal within fused sets, or NaN for a level
    # that the half-sample lacks.
    effects: dict[int, Floats]


def _fit_half(rerun: Rerun, job: tuple[int, bool]) -> _Choices:
    """Run the procedure on one half-sample, and return what it chose.

    `job` holds the number of the half-sample, and whether to take the other half of the rows.
    """
    design = rerun.design
    repeat, other_half = job
    half = design.outcome.rows & (half_sample(design, rerun.seed, repeat) != other_half)
    estimate = rerun.procedure(resampled(design, half))
    effects = {}
    for t in design.layout.collapsed.values():
        present = np.bincount(design.codes[t], half) > 0
        own = estimate.marginal_sets.get(t, design.layout.fused_labels(t, estimate.coefficients))
        effects[t] = np.where(present, own, np.nan)
    return _Choices(estimate.active, effects)


def _fused_shares(fit: Fit, term: int, halves: list[_Choices]) -> pd.DataFrame:
    """Return the share of `halves` that fuse each pair of levels, among those that have both.

    The rows and columns are the levels of collapsed `term`, sorted by their effects in `fit`.
    """
    effects = np.array([half.effects[term] for half in halves])
    n_fused = sum(row[:, None] == row for row in effects)
    present = np.isfinite(effects).astype(float)
    table = effects_table(fit.predictor, term)
    shares = pd.DataFrame(n_fused, table.index, table.index.rename(None)) / (present.T @ present)
    order = np.argsort(table[effect_columns(fit.training.spec)[0]].to_numpy(), kind="stable")
    return shares.iloc[order, order]


def _frequency(fit: Fit, halves: list[_Choices]) -> pd.Series:
    """Return the share of `halves` that select each block, apart from the free blocks."""
    blocks = fit.layout.blocks
    counts = np.bincount([b for half in halves for b in half.active], minlength=len(blocks))
    frequency = pd.Series(counts / len(halves), [block.name for block in blocks], name="frequency")
    return frequency.loc[[block.role != "free" for block in blocks]]


def stability(fit: Fit, repeats: int, seed: int) -> Stability:
    """Run the fit's procedure on `repeats` half-samples, and count what they select and fuse."""
    layout = fit.layout
    jobs = [(repeat, False) for repeat in range(repeats)]
    results = resample(_fit_half, fit.rerun(seed), jobs, "stability")
    halves, failures = successes(results, "half-samples")
    fused = {
        layout.factors[t].label: _fused_shares(fit, t, halves) for t in layout.collapsed.values()
    }
    frequency = _frequency(fit, halves)
    return Stability(frequency, fused, fit.selected, repeats, failures, fit.selected, None)


def stability_selection(fit: Fit, false: float, repeats: int, seed: int) -> Stability:
    """Select the blocks that enter early in most half-samples, with at most `false` expected false.

    The half-samples come in complementary pairs, so an odd number of `repeats` is rounded up.
    """
    if fit.options.is_ridge:
        raise OptionError("Ridge selects nothing; give the model an l1_ratio above 0.")
    pairs = math.ceil(repeats / 2)
    bound = FalseTermsBound.of(fit.by_person, false, pairs)
    rerun = Rerun(fit.by_person, FirstBlocks(fit.options, bound.kept), seed)
    jobs = [(pair, other_half) for pair in range(pairs) for other_half in (False, True)]
    halves, failures = successes(resample(_fit_half, rerun, jobs, "stability"), "half-samples")
    frequency = _frequency(fit, halves)
    stable = frequency[frequency >= bound.threshold].sort_values(ascending=False, kind="stable")
    return Stability(frequency, {}, stable.index.tolist(), len(jobs), failures, fit.selected, bound)
