"""Inference after selection.

Penalized blocks are tested by repeated sample splitting (Meinshausen, Meier and Bühlmann 2009):
one half of the rows selects them, and the other half, which had no say in that, tests them. Free
terms were not chosen by the data, and are tested on all rows.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..design.design import Design
from ..design.spec import Spec
from ..errors import FitError
from ..fitting.estimate import Estimate, Rerun
from ..fitting.likelihood.fit import UnpenalizedFit
from ..fitting.likelihood.significance import small_sample_factor
from ..fitting.resampling.folds import half_sample
from ..fitting.resampling.parallel import resample, successes
from ..fitting.selection.stepwise import Stepwise
from ..penalties.scaling import Scaling
from ..results.contrasts import reference_level
from ..results.fit import Fit
from .confounders import Confounders, entry_level, is_small, most_parameters
from .evidence import Evidence, has_one_estimate, weigh

ALPHA = 0.05  # of the intervals
LEAST_QUANTILE = 0.05

_PRICE = 1 - np.log(LEAST_QUANTILE)  # of choosing the best quantile
_FOR_SELECTED = 0.75  # of the parameters that can be tested; the rest is kept for confounders


class _Split(NamedTuple):
    tests: int  # how many were made, which each p-value is multiplied by
    evidence: dict[int, Evidence]  # by block


def _testable(selecting: Design, testing: Design, estimate: Estimate) -> list[int]:
    """The strongest selected blocks that the testing rows are enough for."""
    layout = selecting.layout

    def strength(block: int) -> float:
        columns = layout.columns(block)
        part = estimate.coefficients[columns] @ selecting.matrix(columns)
        return float(part[selecting.outcome.rows].var() / len(columns))

    order = sorted(estimate.active, key=strength, reverse=True)
    used = len(layout.free_columns) + np.cumsum([len(layout.columns(b)) for b in order])
    most = _FOR_SELECTED * most_parameters(testing)
    return order[: max(int((used <= most).sum()), 1)]


def _for_testing(design: Design) -> Design:
    """Counts get the sandwich, which holds whatever the form of their overdispersion."""
    return design.with_outcome(robust=design.outcome.needs_overdispersion)


def _split(rerun: Rerun, repeat: int) -> _Split:
    design = rerun.design
    half = half_sample(design, rerun.seed, repeat)
    selecting = design.take(half)
    testing = _for_testing(design.take(~half))
    blocks = _testable(selecting, testing, rerun.procedure(selecting))
    confounders = Confounders(selecting, testing, blocks)
    scaling = Scaling(testing)
    evidence = {}
    full = None
    failure = None
    for b in blocks:
        structure = confounders.structure_for(b)
        try:
            if full is None or full.structure != structure:
                full = UnpenalizedFit(testing, structure, scaling)
            evidence[b] = weigh(full, b)
        except FitError as error:
            failure = error
    if failure and not evidence:
        raise failure
    return _Split(len(blocks), evidence)


def _quantile_levels(repeats: int) -> Floats:
    """By rank among the splits; 0 for those that are passed over."""
    levels = np.arange(1, repeats + 1) / repeats
    return np.where(levels > LEAST_QUANTILE, levels, 0.0)


def aggregate(pvalues: Floats) -> Floats:
    """Combine splits (rows): the best of their quantiles over the quantile's level, at a price."""
    levels = _quantile_levels(len(pvalues))
    ratios = np.sort(pvalues, axis=0)[levels > 0] / levels[levels > 0, None]
    return np.minimum(_PRICE * ratios.min(axis=0), 1.0)


def _interval(splits: list[_Split], block: int, repeats: int) -> tuple[float, float]:
    """The values that `aggregate` does not reject (Dezeure, Bühlmann, Meier and Meinshausen 2015).

    A value is rejected if, for some k, the intervals of k splits at the k-th level all miss it.
    """
    levels = _quantile_levels(repeats)[: len(splits)]
    ranks = np.flatnonzero(levels)
    alphas = ALPHA * levels[ranks] / _PRICE
    bounds = np.array([split.evidence[block].bounds(alphas / split.tests) for split in splits])
    lower = np.sort(bounds[:, 0], axis=0)[::-1][ranks, np.arange(len(ranks))]
    upper = np.sort(bounds[:, 1], axis=0)[ranks, np.arange(len(ranks))]
    return lower.max(initial=-np.inf), upper.min(initial=np.inf)


def _penalized_row(splits: list[_Split], block: int, repeats: int) -> dict[str, float]:
    """A split that failed, or did not test the block, counts as p = 1."""
    splits = [split for split in splits if block in split.evidence]
    pvalues = np.ones((repeats, 1))
    pvalues[: len(splits), 0] = [split.tests * split.evidence[block].pvalue for split in splits]
    lower, upper = _interval(splits, block, repeats)
    return {
        "estimate": pd.Series([split.evidence[block].estimate for split in splits])
        .dropna()
        .median(),
        "lower": lower,
        "upper": upper,
        "pvalue": aggregate(pvalues)[0],
        "tested": len(splits) / repeats,
    }


def _free_rows(design: Design) -> dict[int, dict[str, float]]:
    """Each is adjusted for the outcome's predictors and for its own."""
    layout = design.layout
    testing = _for_testing(design)
    blocks = []
    if not is_small(design):
        level = entry_level(layout.n_selectable)
        blocks = _testable(design, design, Stepwise("pvalue", level, 2 * level)(design))
    confounders = Confounders(design, testing, blocks)
    rows = {}
    for b in layout.blocks_with_role("free"):
        full = UnpenalizedFit(testing, confounders.structure_for(b))
        evidence = weigh(full, b, small_sample_factor(design, full.df))
        (lower,), (upper,) = evidence.bounds(np.array([ALPHA]))
        rows[b] = {
            "estimate": evidence.estimate,
            "lower": lower,
            "upper": upper,
            "pvalue": evidence.pvalue,
            "tested": 1.0,
        }
    return rows


def _against_references(table: pd.DataFrame, spec: Spec) -> pd.DataFrame:
    """Turn each two-level factor's row to be against its reference level, and say so."""
    layout = spec.layout
    single = [has_one_estimate(layout, b) for b in range(len(layout.blocks))]
    table.loc[np.logical_not(single), ["lower", "upper"]] = np.nan
    comparisons = [""] * len(table)
    for b in np.flatnonzero(single):
        (term,) = layout.blocks[b].terms
        if main := layout.factors.get(term):
            reference = reference_level(spec, layout.terms[term].variables[0])
            comparisons[b] = f"{main.levels[1 - reference]} vs {main.levels[reference]}"
            if reference == 1:
                turned = -table.loc[b, ["estimate", "upper", "lower"]].to_numpy(float)
                table.loc[b, ["estimate", "lower", "upper"]] = turned
    return table.assign(comparison=comparisons) if any(comparisons) else table


def infer(fit: Fit, repeats: int, seed: int) -> pd.DataFrame:
    layout = fit.layout
    rows = _free_rows(fit.by_person) if layout.blocks_with_role("free") else {}
    failed = np.zeros(len(layout.blocks), int)
    if layout.n_selectable:
        rerun = Rerun(fit.by_person, fit.procedure, seed)
        splits, failures = successes(resample(_split, rerun, range(repeats), "splitting"), "splits")
        failed[[block.role != "free" for block in layout.blocks]] = len(failures)
        for b in set().union(*(split.evidence for split in splits)):
            rows[b] = _penalized_row(splits, b, repeats)
    untested = {"estimate": np.nan, "lower": -np.inf, "upper": np.inf, "pvalue": 1.0, "tested": 0.0}
    table = pd.DataFrame(
        [rows.get(b, untested) for b in range(len(layout.blocks))], columns=list(untested)
    )
    table["failed"] = failed
    table = _against_references(table, fit.training.spec)
    return table.set_axis([block.name for block in layout.blocks])
