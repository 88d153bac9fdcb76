"""The entry point of multiple imputation, which gives a design its completed tables."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from ...arrays import Indices
from ...design.completion import on_rows
from ...design.design import Design
from ...errors import FitError
from ..likelihood.fit import UnpenalizedFit
from ..structure import Structure
from .chains import ChainedEquations, Chains
from .compatible import make_compatible

_BATCH_CELLS = 1_000_000  # chains run together until they hold about this many numbers
_MOST_ADDED_ROWS = 200_000  # the most rows that splitting the frequencies may add


def _one_person_per_hole(design: Design) -> Design:
    """Return the design with each incomplete row that has a frequency split into its people.

    Each person then gets a draw of their own. The added rows come last. If there are very many
    people, a row is split into fewer parts, which makes the intervals too wide. So do the
    frequencies of matched sets, which stay whole.
    """
    holes = design.holes
    assert holes is not None
    outcome = design.outcome
    incomplete = holes.predictors.incomplete
    most = 1 + _MOST_ADDED_ROWS // incomplete.sum()
    parts = np.where(incomplete, np.clip(outcome.copies, 1, most), 1).astype(int)
    if parts.max() == 1 or outcome.sets is not None:
        return design
    every = np.arange(len(parts))
    rows = np.append(every, np.repeat(every, parts - 1))
    # The parts share the people as equally as whole numbers allow.
    part_number = pd.Series(rows).groupby(rows).cumcount().to_numpy()
    people = (outcome.copies[rows] + part_number) // parts[rows]
    split = outcome.subset(rows)
    weights = split.weights * people / np.maximum(outcome.copies[rows], 1)
    return on_rows(design, rows, replace(split, weights=weights, frequencies=people))


def _with_own_variances(design: Design, structure: Structure) -> tuple[int, ...]:
    """Return the terms of the factors whose levels the model gives variances of their own."""
    if design.outcome.equal_variances:
        return ()
    with suppress(FitError):
        components = UnpenalizedFit(design, structure).components
        return components.factors if components else ()
    return ()


def _run(
    equations: ChainedEquations,
    design: Design,
    structure: Structure,
    count: int,
    random: np.random.Generator,
) -> dict[str, Indices]:
    """Run `count` chains to their end, and return their donors."""
    chains = Chains(equations, count, random)
    incomplete = [equations.columns[j] for j in equations.incomplete]
    needs_model = not design.outcome.error_strata and any(
        column.units is None and not column.is_additive for column in incomplete
    )
    for _ in range(equations.sweeps):
        for j in equations.incomplete:
            chains.redraw(j)
    if needs_model:
        # If the model has no fit, that is reported when the completed tables are fitted.
        with suppress(FitError):
            make_compatible(chains, design, structure)
    return chains.donors(design)


def with_draws(design: Design, seed: int, structure: Structure | None = None) -> Design:
    """Return the design with completed tables, over which `fit_of` pools a model's fits.

    The tables are valid for any model within `structure`, which by default has every term. If those
    terms have no missing values, the design is returned as it is. Otherwise the result may have
    more rows, after the design's own.
    """
    if design.holes is None:
        return design
    if structure is None:
        structure = Structure.full(design.layout)
        if design.layout.size > design.outcome.nobs / 2:
            # If there is no fit to pool, this raises the error at once, and saves the long draws.
            UnpenalizedFit(design, structure).require(allow_partial=True)
    terms = structure.terms(design.layout)
    if not design.is_imputed(terms):
        return design
    design = _one_person_per_hole(design)
    holes = design.holes
    assert holes is not None
    equations = ChainedEquations(design, holes, terms, _with_own_variances(design, structure))
    random = np.random.default_rng(seed)
    size = max(_BATCH_CELLS // equations.cells, 1)
    counts = np.diff([*range(0, holes.imputations, size), holes.imputations])
    batches = [_run(equations, design, structure, count, random) for count in counts]
    donors = {name: np.vstack([batch[name] for batch in batches]) for name in batches[0]}
    return replace(design, holes=replace(holes, donors=donors))
