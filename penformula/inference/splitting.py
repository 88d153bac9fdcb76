"""P-values after selection, by repeated sample splitting (Meinshausen, Meier and Bühlmann 2009).

One half of the rows selects blocks. The other half, which had no say in that, tests them.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import FitError
from ..fitting.estimate import Estimate, Procedure, Structure
from ..fitting.folds import half_sample
from ..fitting.likelihood import Likelihood
from ..fitting.parallel import resample, successes
from ..fitting.path import SATURATION
from ..fitting.significance import nested_test
from ..formula.design import Design
from ..penalties.scaling import Scaling
from ..results.fit import Fit

LEAST_QUANTILE = 0.05


class _Splitting(NamedTuple):
    design: Design
    procedure: Procedure
    seed: int


def _testable(selecting: Design, testing: Design, estimate: Estimate) -> list[int]:
    """The strongest selected blocks that the testing half is large enough for."""
    layout = selecting.layout

    def strength(block: int) -> float:
        columns = layout.columns(block)
        part = estimate.coefficients[columns] @ selecting.matrix(columns)
        return float(part[selecting.outcome.rows].var() / len(columns))

    order = sorted(estimate.active, key=strength, reverse=True)
    used = len(layout.free_columns) + np.cumsum([len(layout.columns(b)) for b in order])
    most = testing.outcome.family.testable_parameters(testing.outcome)
    return order[: max(int((used <= most).sum()), 1)]


def _split_pvalues(splitting: _Splitting, repeat: int) -> dict[int, float]:
    """Likelihood-ratio p-values on the testing half, times the number of tests made."""
    design = splitting.design
    layout = design.layout
    half = half_sample(design, splitting.seed, repeat)
    selecting = design.take(half)
    testing = design.take(~half)
    blocks = _testable(selecting, testing, splitting.procedure(selecting))
    scaling = Scaling(testing)
    structure = Structure.of_blocks(layout, blocks)
    full = Likelihood(testing, structure, scaling)
    if full.separation and full.loss < SATURATION * testing.outcome.curvature and len(blocks) > 1:
        raise FitError("The selected blocks separate the outcome completely in the testing half.")
    tested = blocks + layout.having("free")
    pvalues = {}
    for b in tested:
        rest = Likelihood(testing, structure.without(layout, layout.blocks[b].terms), scaling)
        pvalues[b] = len(tested) * nested_test(rest, full).pvalue
    return pvalues


def aggregate(pvalues: Floats) -> Floats:
    """Combine splits (rows): the best of their quantiles over the quantile's level, at a price."""
    levels = np.arange(1, len(pvalues) + 1) / len(pvalues)
    ratios = (np.sort(pvalues, axis=0) / levels[:, None])[levels > LEAST_QUANTILE]
    return np.minimum((1 - np.log(LEAST_QUANTILE)) * ratios.min(axis=0), 1.0)


def infer(fit: Fit, repeats: int, seed: int) -> pd.DataFrame:
    splitting = _Splitting(fit.design, fit.procedure, seed)
    results = resample(_split_pvalues, splitting, range(repeats), "splitting")
    splits, failures = successes(results, "splits")
    blocks = fit.layout.blocks
    pvalues = np.ones((repeats, len(blocks)))  # a split that failed counts as p = 1
    tested = np.zeros(len(blocks))
    for row, split in zip(pvalues, splits):
        row[list(split)] = list(split.values())
        tested[list(split)] += 1
    columns = {"pvalue": aggregate(pvalues), "tested": tested / repeats, "failed": len(failures)}
    return pd.DataFrame(columns, [block.name for block in blocks])
