"""How often a procedure makes the same choices on half of the rows.

Halves are drawn without replacement: a bootstrap's duplicates would leak across the inner folds.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..fitting.estimate import Rerun
from ..fitting.resampling.folds import half_sample
from ..fitting.resampling.parallel import resample, successes
from ..report import frequencies
from ..report.tables import Summarized, Summary, failure_notes
from ..results.effects import effects_table
from ..results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BLOCKS = 30  # that a summary lists
_MOST_LEVELS = 12  # whose pairs it lists


@dataclass(frozen=True, repr=False)
class Stability(Summarized):
    """What `Results.stability` returns.

    Attributes
    ----------
    frequency : Series
        The share of half-samples that select each block.
    fused : dict of DataFrame
        For each collapsed factor, the share that fuse each pair of levels, of those that hold both.
    selected : list of str
        The blocks of the fit to all rows.
    repeats : int
    failures : list of str
        Why half-samples had no fit. They are not counted in the shares.
    """

    frequency: pd.Series
    fused: dict[str, pd.DataFrame]
    selected: list[str]
    repeats: int
    failures: list[str]

    def summary(self) -> Summary:
        """The blocks most often selected, and the pairs of levels fused.

        Returns
        -------
        Summary
        """
        top = self.frequency.sort_values(ascending=False, kind="stable").head(_MOST_BLOCKS)
        table = top.to_frame()
        table["in the fit"] = top.index.isin(self.selected)
        sections = [("Share selected", table)]
        notes = []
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
        """Draw the blocks most often selected, or how often a collapsed factor's levels are fused.

        Parameters
        ----------
        factor : str, optional
            A collapsed factor. It may be left out if the model has nothing else.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        if factor is None and len(self.fused) == len(self.frequency) == 1:
            (factor,) = self.fused
        if factor is None:
            return frequencies.plot_selection(self.frequency, self.selected, ax)
        return frequencies.plot_fusion(self.fused, factor, ax)


class _Choices(NamedTuple):
    active: tuple[int, ...]
    effects: dict[int, Floats]  # by collapsed term, with NaN for a level that the half lacks


def _fit_half(rerun: Rerun, repeat: int) -> _Choices:
    design = rerun.design
    half = half_sample(design, rerun.seed, repeat)
    estimate = rerun.procedure(design.take(half))
    effects = {}
    for t in design.layout.collapsed.values():
        present = np.bincount(design.codes[t], half) > 0
        effects[t] = np.where(present, estimate.coefficients[design.layout.span(t)], np.nan)
    return _Choices(estimate.active, effects)


def _fused_shares(fit: Fit, term: int, halves: list[_Choices]) -> pd.DataFrame:
    """Levels by levels, in the order of their effects in the fit to all rows."""
    effects = np.array([half.effects[term] for half in halves])
    together = sum(row[:, None] == row for row in effects)
    present = np.isfinite(effects).astype(float)
    table = effects_table(fit.layout, term, fit.estimate.coefficients)
    shares = pd.DataFrame(together, table.index, table.index.rename(None)) / (present.T @ present)
    order = np.argsort(table["effect"].to_numpy(), kind="stable")
    return shares.iloc[order, order]


def stability(fit: Fit, repeats: int, seed: int) -> Stability:
    layout = fit.layout
    rerun = Rerun(fit.by_person, fit.procedure, seed)
    results = resample(_fit_half, rerun, range(repeats), "stability")
    halves, failures = successes(results, "half-samples")
    counts = np.bincount([b for half in halves for b in half.active], minlength=len(layout.blocks))
    names = [block.name for block in layout.blocks]
    frequency = pd.Series(counts / len(halves), names, name="frequency")
    frequency = frequency.loc[[block.role != "free" for block in layout.blocks]]
    fused = {
        layout.factors[t].label: _fused_shares(fit, t, halves) for t in layout.collapsed.values()
    }
    return Stability(frequency, fused, fit.selected, repeats, failures)
