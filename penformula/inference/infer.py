"""The table of `infer()`: estimates, intervals and p-values that are valid after selection."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..design.layout import Layout
from ..fitting.likelihood.estimability import Runaway
from ..results.contrasts import choose_references
from ..results.fit import Fit
from .evidence import factor_of
from .findings import Finding, Row
from .full_model import full_model_findings, trusted_full_model
from .splitting import free_findings, split_findings


def _references(fit: Fit, runaway: Runaway | None) -> dict[int, int]:
    """Return the reference level of each block that is a factor, as `table()` would choose it."""
    layout = fit.layout
    by_variable = choose_references(replace(fit.predictor, runaway=runaway))
    terms = ((b, factor_of(layout, b)) for b in range(len(layout.blocks)))
    return {b: by_variable[layout.terms[t].variables[0]] for b, t in terms if t is not None}


def _block_rows(
    layout: Layout, block: int, finding: Finding, reference: int | None
) -> list[tuple[str, Row, str]]:
    """Return the label, numbers and comparison of a block's row, and of its levels' rows."""
    name = layout.blocks[block].name
    joint = finding.whole._replace(lower=np.nan, upper=np.nan)
    if reference is None:
        return [(name, finding.whole if len(layout.columns(block)) == 1 else joint, "")]
    main = layout.factors[layout.blocks[block].terms[0]]
    others = [level for k, level in enumerate(main.levels) if k != reference]
    comparisons = [f"{level} vs {main.levels[reference]}" for level in others]
    if len(others) == 1:
        return [(name, finding.whole, comparisons[0])]
    labels = [f"{main.label}[{level}]" for level in others]
    return [(name, joint, ""), *zip(labels, finding.levels or [Row()] * len(others), comparisons)]


def _table(
    layout: Layout, findings: dict[int, Finding], references: dict[int, int]
) -> pd.DataFrame:
    """Return the findings as one table, in the order of the blocks."""
    labels = []
    rows: list[tuple[Any, ...]] = []
    for b, finding in sorted(findings.items()):
        for label, row, comparison in _block_rows(layout, b, finding, references.get(b)):
            labels.append(label)
            rows.append((*row, finding.tested, finding.failed, comparison, finding.method))
    table = pd.DataFrame(rows, labels, [*Row._fields, "tested", "failed", "comparison", "method"])
    return table if references else table.drop(columns="comparison")


def infer(fit: Fit, repeats: int, seed: int) -> pd.DataFrame:
    """Return the table of `infer()`, from the full model if that can be trusted."""
    layout = fit.layout
    full = trusted_full_model(fit.by_person, seed)
    references = _references(fit, full.runaway if full else None)
    if full:
        return _table(layout, full_model_findings(full, references), references)
    findings: dict[int, Finding] = {}
    if layout.blocks_with_role("free"):
        findings |= free_findings(fit.by_person, references, seed)
    if layout.n_selectable:
        findings |= split_findings(fit, references, repeats, seed)
    return _table(layout, findings, references)
