"""The table of `infer()`: estimates, intervals and p-values that are valid after selection."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..design.layout import Layout
from ..design.spec import Spec
from ..results.contrasts import References, choose_references
from ..results.fit import Fit
from .evidence import factor_of
from .findings import Finding, Row
from .full_model import full_model_findings, trusted_full_model
from .splitting import free_findings, split_findings
from .table import reference_class


def _by_block(layout: Layout, references: References) -> dict[int, int]:
    """Return the reference level of each block that is a factor."""
    terms = ((b, factor_of(layout, b)) for b in range(len(layout.blocks)))
    return {b: references[layout.terms[t].variables[0]] for b, t in terms if t is not None}


def _effects(spec: Spec, block: int, references: References) -> list[tuple[str, str]]:
    """Return the label of each of a block's effects, and what the effect compares."""
    layout = spec.layout
    name = layout.blocks[block].name
    effects = [(name, "")] * (len(layout.columns(block)) == 1)
    if (term := factor_of(layout, block)) is not None:
        main = layout.factors[term]
        reference = references[layout.terms[term].variables[0]]
        others = [level for k, level in enumerate(main.levels) if k != reference]
        effects = [(f"{main.label}[{own}]", f"{own} vs {main.levels[reference]}") for own in others]
    if layout.n_equations == 1:
        return effects
    base = reference_class(spec, references)
    classes = [own for own in spec.family.classes if own != base]
    return [
        (f"{label} ({own})", "; ".join(filter(None, [levels, f"class {own} vs {base}"])))
        for own in classes
        for label, levels in effects
    ]


def _block_rows(
    spec: Spec, block: int, finding: Finding, references: References
) -> list[tuple[str, Row, str]]:
    """Return the label, numbers and comparison of a block's row, and of its effects' rows."""
    name = spec.layout.blocks[block].name
    effects = _effects(spec, block, references)
    if len(effects) == 1:
        return [(name, finding.whole, effects[0][1])]
    joint = finding.whole._replace(lower=np.nan, upper=np.nan)
    rows = finding.levels or [Row()] * len(effects)
    return [(name, joint, ""), *((label, row, what) for (label, what), row in zip(effects, rows))]


def _table(spec: Spec, findings: dict[int, Finding], references: References) -> pd.DataFrame:
    """Return the findings as one table, in the order of the blocks."""
    labels = []
    rows: list[tuple[Any, ...]] = []
    for b, finding in sorted(findings.items()):
        for label, row, comparison in _block_rows(spec, b, finding, references):
            labels.append(label)
            rows.append((*row, finding.tested, finding.failed, comparison, finding.method))
    table = pd.DataFrame(rows, labels, [*Row._fields, "tested", "failed", "comparison", "method"])
    return table if any(table["comparison"]) else table.drop(columns="comparison")


def infer(fit: Fit, repeats: int, seed: int) -> pd.DataFrame:
    """Return the table of `infer()`, from the full model if that can be trusted."""
    layout = fit.layout
    full = trusted_full_model(fit.by_person, seed)
    spec = fit.training.spec
    # The references are those that table() would choose for the model that is tested.
    references = choose_references(replace(fit.predictor, runaway=full.runaway if full else None))
    by_block = _by_block(layout, references)
    if full:
        base_class = references.get(spec.response_variables[0], 0)
        return _table(spec, full_model_findings(full, by_block, base_class), references)
    findings: dict[int, Finding] = {}
    if layout.blocks_with_role("free"):
        findings |= free_findings(fit.by_person, by_block, seed)
    if layout.n_selectable:
        findings |= split_findings(fit, by_block, repeats, seed)
    return _table(spec, findings, references)
