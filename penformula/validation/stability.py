"""How often a procedure makes the same choices on half of the rows.

Halves are drawn without replacement: a bootstrap's duplicates would leak across the inner folds.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import check_count
from ..fitting.estimate import Procedure
from ..fitting.folds import half_sample
from ..fitting.parallel import resample, successes
from ..formula.design import Design
from ..report import frequencies
from ..report.tables import Summarized, Summary, failure_notes
from ..results.fit import Fitted

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class Stability(Summarized):
    """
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
        top = self.frequency.sort_values(ascending=False, kind="stable").head(30)
        table = top.to_frame().assign(**{"in the fit": top.index.isin(self.selected)})
        sections = [("Share selected", table)]
        sections += [
            (f"Share fused: {name}", pairs)
            for name, pairs in self.fused.items()
            if len(pairs) <= 12
        ]
        rest = len(self.frequency) - len(top)
        notes = [f"{rest:,} more blocks are in .frequency."] * (rest > 0)
        notes += [
            f"The pairs of {name} are in .fused."
            for name, pairs in self.fused.items()
            if len(pairs) > 12
        ]
        return Summary(
            f"Stability over {self.repeats} half-samples",
            sections,
            notes + failure_notes(self.failures),
        )

    def plot(self, factor: str | None = None, ax: Axes | None = None) -> Axes:
        """The blocks most often selected; or how often a collapsed factor's levels are fused."""
        if factor is None and len(self.fused) == len(self.frequency) == 1:
            (factor,) = self.fused
        if factor is None:
            return frequencies.plot_selection(self.frequency, self.selected, ax)
        return frequencies.plot_fusion(self.fused, factor, ax)


def _fit_half(
    shared: tuple[Design, Procedure, int], repeat: int
) -> tuple[tuple[int, ...], list[Array]]:
    """The blocks selected, and each collapsed factor's effects, with NaN for an absent level."""
    design, procedure, seed = shared
    layout, half = design.layout, half_sample(design, seed, repeat)
    estimate, effects = procedure(design.take(half)), []
    for t in layout.collapsed.values():
        present = np.bincount(layout.factors[t].factor.codes, half) > 0
        effects.append(np.where(present, estimate.coefficients[layout.span(t)], np.nan))
    return estimate.active, effects


def stability(fit: Fitted, repeats: int, seed: int) -> Stability:
    check_count("repeats", repeats, 1)
    check_count("seed", seed, 0)
    layout = fit._layout
    results = resample(_fit_half, (fit._design, fit._procedure, seed), range(repeats), "stability")
    fits, failures = successes(results, "half-samples")
    counts = np.bincount([b for active, _ in fits for b in active], minlength=len(layout.blocks))
    frequency = pd.Series(
        counts / len(fits), [block.name for block in layout.blocks], name="frequency"
    )
    fused = {}
    for f, t in enumerate(layout.collapsed.values()):
        effects = np.array([own[f] for _, own in fits])
        together, present = sum(row[:, None] == row for row in effects), np.isfinite(effects) * 1.0
        table = fit.effects(layout.terms[t].name)
        order = np.argsort(table["effect"].to_numpy(), kind="stable")
        shares = pd.DataFrame(together, table.index, table.index.rename(None)) / (
            present.T @ present
        )
        fused[str(table.index.name)] = shares.iloc[order, order]
    chosen = [block.role != "free" for block in layout.blocks]
    return Stability(frequency.loc[chosen], fused, fit.selected, repeats, failures)
