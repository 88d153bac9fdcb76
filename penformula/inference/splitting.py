"""Inference after selection, for a model with too many terms to fit at once.

Penalized blocks are tested by repeated sample splitting (Meinshausen, Meier and Bühlmann 2009): one
half of the rows selects blocks, and the other half tests them. A block's effect is estimated in
every split (Fei and Li 2021). The splits that select a weak block are those whose other half shows
the least of its effect, so their estimates alone would often have the wrong sign.

Free terms were not chosen by the data, so they are tested once, on all rows.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..design.completion import resampled
from ..design.design import Design
from ..errors import FitError
from ..fitting.draws.draw import with_draws
from ..fitting.estimate import Estimate
from ..fitting.likelihood.pooled import fit_of
from ..fitting.likelihood.significance import small_sample_factor
from ..fitting.reruns import Rerun, for_screening
from ..fitting.resampling.folds import half_sample
from ..fitting.resampling.parallel import resample, successes
from ..fitting.selection.stepwise import Stepwise
from ..penalties.scaling import Scaling
from ..results.fit import Fit
from .confounders import Confounders, entry_level, most_parameters
from .evidence import BlockEvidence, block_evidence, for_testing
from .findings import Finding, Row, least_rank, separate_finding, simultaneous_finding

_FOR_SELECTED = 0.75  # selected blocks' share of `most_parameters`; the rest is for confounders
_MOST_ESTIMATED = 100  # the most of the fit's own blocks that are estimated in every split
_FREQUENT = 0.25  # any other block is estimated in every split if this share of them select it
# In each split, this share of the error rate is spread over all blocks, so that a block has an
# interval even if no split selects it. The rest goes to the blocks that the split selected.
_FOR_ALL_BLOCKS = 0.03
_HOPELESS_T = 3.0  # with so small a statistic, a block that the split did not select has p = 1


def _by_strength(design: Design, estimate: Estimate) -> list[int]:
    """Return the selected blocks, from the strongest to the weakest."""
    layout = design.layout

    def strength(block: int) -> float:
        """Return the variance of the block's part of the linear predictor, per column."""
        columns = layout.columns(block)
        part = layout.slopes(estimate.coefficients)[:, columns] @ design.matrix(columns)
        return float(part[:, design.outcome.rows].var(axis=1).sum() / len(columns))

    return sorted(estimate.active, key=strength, reverse=True)


def _testable(selecting: Design, testing: Design, estimate: Estimate) -> list[int]:
    """Return as many of the selected blocks as the testing rows can support, strongest first.

    The strongest block is always kept.
    """
    layout = selecting.layout
    order = _by_strength(selecting, estimate)
    used = len(layout.free_columns) + np.cumsum([len(layout.columns(b)) for b in order])
    most = _FOR_SELECTED * most_parameters(testing)
    return order[: max(int((used <= most).sum()), 1)]


def _halves(rerun: Rerun, repeat: int) -> tuple[Design, Design]:
    """Return the rows that select and the rows that test, in the split numbered `repeat`."""
    half = half_sample(rerun.design, rerun.seed, repeat)
    selecting = resampled(rerun.design, half)
    return selecting, for_testing(replace(selecting, outcome=rerun.design.outcome.take(~half)))


def _select(rerun: Rerun, repeat: int) -> list[int]:
    """Return the blocks that one split selects for testing."""
    selecting, testing = _halves(rerun, repeat)
    return _testable(selecting, testing, for_screening(rerun.procedure)(selecting))


class _Testing(NamedTuple):
    """The inputs that the tests of all splits share."""

    rerun: Rerun
    blocks: list[int]  # the blocks that can be significant, which are tested where selected
    estimated: set[int]  # those of the blocks that are tested in every split
    references: dict[int, int]  # the reference level of each block that is a factor


class _Split(NamedTuple):
    """The tests from one random split of the rows."""

    selected: list[int]
    evidence: dict[int, BlockEvidence]  # by block; a block whose test failed is absent

    def factor(self, block: int, candidates: int) -> float:
        """Return the Bonferroni factor on a block's p-value, among so many candidate blocks."""
        share = _FOR_ALL_BLOCKS / candidates
        if block in self.selected:
            share += (1 - _FOR_ALL_BLOCKS) / len(self.selected)
        return 1 / share


def _test(shared: _Testing, job: tuple[int, list[int]]) -> _Split:
    """Test blocks on one split's second half. `job` holds the split's number and its selection.

    The split fails with a FitError if all of its tests fail.
    """
    repeat, selected = job
    selecting, testing = _halves(shared.rerun, repeat)
    confounders = Confounders(selecting, testing, selected)
    scaling = Scaling(testing)
    evidence = {}
    full = None
    failure = None
    own = [b for b in shared.blocks if b in selected]
    for b in own + sorted(shared.estimated.difference(own)):
        structure = confounders.structure_for(b)
        least_t = 0.0 if b in selected else _HOPELESS_T
        try:
            if full is None or full.structure != structure:
                drawn = with_draws(testing, shared.rerun.seed + repeat, structure)
                full = fit_of(drawn, structure, scaling)
            evidence[b] = block_evidence(full, b, shared.references.get(b, 0), least_t=least_t)
        except FitError as error:
            failure = error
    if failure and not evidence:
        raise failure
    return _Split(selected, evidence)


def split_findings(
    fit: Fit, references: dict[int, int], repeats: int, seed: int
) -> dict[int, Finding]:
    """Return the finding of every penalized block.

    A block has an estimate if the fit, or many splits, selected it. A block that few splits
    selected has only their tests.
    """
    layout = fit.layout
    rerun = fit.rerun(seed)
    selections = resample(_select, rerun, range(repeats), "selecting")
    counts = Counter(b for selected in successes(selections, "splits")[0] for b in selected)
    estimated = set(_by_strength(fit.design, fit.estimate)[:_MOST_ESTIMATED])
    estimated.update(b for b, count in counts.items() if count >= _FREQUENT * repeats)
    blocks = sorted(estimated.union(b for b in counts if counts[b] >= least_rank(repeats)))

    jobs = [job for job in enumerate(selections) if not isinstance(job[1], FitError)]
    results = resample(_test, _Testing(rerun, blocks, estimated, references), jobs, "testing")
    splits, _ = successes(results, "splits")
    findings = {}
    for b in blocks:
        own = [split for split in splits if b in split.evidence]
        factors = np.array([split.factor(b, layout.n_selectable) for split in own])
        evidence = [split.evidence[b] for split in own]
        findings[b] = simultaneous_finding("splitting", evidence, factors, repeats)
        if b not in estimated:
            findings[b] = findings[b].without_estimates()
    untested = Finding("splitting", Row(), [])
    failed = repeats - len(splits)
    return {
        b: findings.get(b, untested)._replace(tested=counts[b] / repeats, failed=failed)
        for b, block in enumerate(layout.blocks)
        if block.role != "free"
    }


def free_findings(design: Design, references: dict[int, int], seed: int) -> dict[int, Finding]:
    """Return the finding of every free block, from one test on all rows.

    The test adjusts for the predictors of the outcome, and for the predictors of the block.
    """
    layout = design.layout
    testing = for_testing(design)
    level = entry_level(layout.n_selectable)
    blocks = _testable(design, design, Stepwise("pvalue", level, 2 * level)(design))
    confounders = Confounders(design, testing, blocks)
    findings = {}
    for b in layout.blocks_with_role("free"):
        structure = confounders.structure_for(b)
        full = fit_of(for_testing(with_draws(design, seed, structure)), structure)
        inflation = small_sample_factor(design, full.df)
        evidence = block_evidence(full, b, references.get(b, 0), inflation)
        findings[b] = separate_finding("double selection", evidence)
    return findings
