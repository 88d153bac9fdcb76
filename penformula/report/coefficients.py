"""The table of coefficients that summaries and forest plots share."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..arrays import Array
from ..formula.design import MainEffect
from ..penalties.coordinates import Scaling
from ..results.effects import level_effects, wald_table
from ..results.fit import Fitted

RATIOS = {
    "binomial": "odds ratio",
    "poisson": "rate ratio",
    "gamma": "mean ratio",
    "cox": "hazard ratio",
}


def spreads(fit: Fitted) -> Array:
    """By coefficient, what puts it on the scale of the linear predictor: a column's sd, or 1."""
    return np.append(Scaling(fit._design).sd, np.ones(fit._layout.size - fit._layout.dense))


def strongest(fit: Fitted, terms: list[int], rows: int) -> list[int]:
    """The terms with the largest standardized coefficients that fill `rows`, in their own order."""
    layout, size = fit._layout, np.abs(fit._estimate.coefficients) * spreads(fit)
    order = sorted(terms, key=lambda t: -size[layout.span(t)].max(initial=0))
    used = np.cumsum([layout.terms[t].stop - layout.terms[t].start for t in order])
    return sorted(order[: max(int((used <= rows).sum()), 1)])


def terms_in(fit: Fitted) -> list[int]:
    return fit._layout.nonzero_terms(fit._estimate.coefficients)


def _by_level(main: MainEffect) -> bool:
    """Do the contrasts give each level a value of its own: sum, treatment, or none at all?"""
    levels = len(main.coding)
    deviation = np.eye(levels, levels - 1) - (np.arange(levels) == levels - 1)[:, None]
    return bool(np.array_equal(main.coding, deviation) or np.isin(main.coding, (0, 1)).all())


def coefficient_table(fit: Fitted, terms: list[int], intercept: bool) -> pd.DataFrame:
    """A row for each column of these terms, or for each level where the contrasts are by level."""
    layout, estimate = fit._layout, fit._estimate
    groups: dict[int, list[str]] = {}
    rank: dict[int, int] = {}
    for b, block in enumerate(layout.blocks):
        for t in block.terms:
            rank.setdefault(t, b)
            if block.grouped or block.role == "free":
                groups.setdefault(t, []).append(block.name if block.grouped else "(free)")
    intercept = intercept and layout.firsts[0] == 1
    labels, names, maps = ["Intercept"] * intercept, [""] * intercept, [(0, np.eye(1))] * intercept
    values = [fit.params.to_numpy()[:intercept]]
    for t in sorted(terms, key=rank.__getitem__):
        first, stop = layout.firsts[t : t + 2]
        own, coding, main = layout.names[first:stop], np.eye(stop - first), layout.factors.get(t)
        if main and _by_level(main):
            own, coding = (
                [f"{layout.terms[t].name}[{level}]" for level in main.factor.levels],
                main.coding,
            )
        values.append(coding @ fit.params.to_numpy()[first:stop] + 0.0)
        if main and main.factor.contrasts is None and t != layout.constant:
            values[-1] = level_effects(layout, t, estimate.coefficients)
        labels += own
        names += [", ".join(groups.get(t, []))] * len(own)
        maps.append((first, coding))
    table = pd.DataFrame({"coef": np.concatenate(values)}, pd.Index(labels, dtype=object))
    if any(names):
        table.insert(0, "group", names)
    if estimate.root is not None and maps:
        root = fit._root()
        roots = np.vstack(
            [coding @ root[first : first + coding.shape[1]] for first, coding in maps]
        )
        table = table.assign(
            **wald_table(fit._design, fit.df_model, table["coef"].to_numpy(), roots).set_axis(
                table.index
            )
        )
    if fit.model.family in RATIOS:
        with np.errstate(over="ignore"):
            table[RATIOS[fit.model.family]] = np.exp(table["coef"].to_numpy())
        table.iloc[:intercept, -1] = np.nan
    return table
