"""P-values after selection, by repeated sample splitting (Meinshausen, Meier and Bühlmann 2009).

One half of the rows selects blocks. The other half, which had no say in that, tests them.
"""

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import FitError, check_count
from ..fitting.estimate import Estimate, Procedure, Structure
from ..fitting.folds import half_sample
from ..fitting.likelihood import Likelihood, has_constant
from ..fitting.parallel import resample, successes
from ..fitting.significance import tail
from ..formula.design import Design
from ..penalties.coordinates import Scaling
from ..results.effects import residual_df
from ..results.fit import Fitted

LEAST_QUANTILE = 0.05


def _testable(first: Design, second: Design, estimate: Estimate) -> list[int]:
    """The strongest selected blocks that the second half is large enough to test.

    The F test is exact. The others are asymptotic, and get five events or rows per parameter.
    """
    layout, outcome = first.layout, second.outcome
    room = outcome.information / (2 if outcome.family == "gaussian" else 5)
    if outcome.family == "binomial" and outcome.trials is None:
        room *= min(outcome.average, 1 - outcome.average) * 2

    def strength(block: int) -> float:
        columns = layout.columns(block)
        part = (estimate.coefficients[columns] @ first.matrix(columns))[first.outcome.rows]
        return float(part.var() / len(columns))

    order = sorted(estimate.active, key=strength, reverse=True)
    used = len(layout.free_columns) + np.cumsum([len(layout.columns(b)) for b in order])
    return order[: max(int((used <= room).sum()), 1)]


def _split_pvalues(shared: tuple[Design, Procedure, int], repeat: int) -> dict[int, float]:
    """Likelihood-ratio p-values on the second half, times the number of tests made."""
    design, procedure, seed = shared
    layout, half = design.layout, half_sample(design, seed, repeat)
    first, second = design.take(half), design.take(~half)
    blocks, scaling, outcome = (
        _testable(first, second, procedure(first)),
        Scaling(second),
        second.outcome,
    )
    structure = Structure.of_blocks(layout, blocks)
    full = Likelihood(second, structure, scaling)
    if full.separated and full.loss < 1e-3 * outcome.curvature and len(blocks) > 1:
        raise FitError("The selected blocks separate the outcome completely in the testing half.")
    dispersion = 1.0
    if outcome.family in ("gaussian", "gamma"):
        dispersion = outcome.dispersion(
            second.eta(full.coefficients), full.df + has_constant(second)
        )
    tested, pvalues = blocks + layout.having("free"), {}
    for b in tested:
        clusters = {c: labels * (c != b) for c, labels in structure.clusters.items()}
        rest = Likelihood(
            second, Structure(np.setdiff1d(structure.columns, layout.columns(b)), clusters), scaling
        )
        statistic = (
            2
            * outcome.loss.total
            * (rest.loss - full.loss)
            / max(dispersion, 1e-24 * outcome.unit**2)
        )
        pvalues[b] = len(tested) * float(
            tail(second, statistic, full.df - rest.df, residual_df(second, full.df))
        )
    return pvalues


def aggregate(pvalues: Array) -> Array:
    """Combine splits (rows): the best of their quantiles over the quantile's level, at a price."""
    levels = np.arange(1, len(pvalues) + 1) / len(pvalues)
    ratios = (np.sort(pvalues, axis=0) / levels[:, None])[levels > LEAST_QUANTILE]
    return np.minimum((1 - np.log(LEAST_QUANTILE)) * ratios.min(axis=0), 1.0)


def infer(fit: Fitted, repeats: int, seed: int) -> pd.DataFrame:
    check_count("repeats", repeats, 1)
    check_count("seed", seed, 0)
    results = resample(
        _split_pvalues, (fit._design, fit._procedure, seed), range(repeats), "splitting"
    )
    splits, failures = successes(results, "splits")
    blocks = fit._layout.blocks
    pvalues, tested = (
        np.ones((repeats, len(blocks))),
        np.zeros(len(blocks)),
    )  # a failed split counts as p = 1
    for row, split in zip(pvalues, splits):
        row[list(split)] = list(split.values())
        tested[list(split)] += 1
    table = {"pvalue": aggregate(pvalues), "tested": tested / repeats, "failed": len(failures)}
    return pd.DataFrame(table, [block.name for block in blocks])
