"""The maximum-likelihood fits of one structure to several completed tables, seen as one fit."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from ...arrays import Floats, Mask
from ...design.completion import completed_tables
from ...design.design import Design
from ...design.layout import Layout
from ...errors import FitError, LimitError, listing
from ...limits import MAX_CELLS
from ...penalties.scaling import Scaling
from ..separation import Separation
from ..structure import Structure
from .components import VarianceComponents
from .estimability import Runaway, undetermined
from .fit import UnpenalizedFit
from .rubin import PooledCovariance, complete_df


def shared_aliasing(layout: Layout, aliased: list[tuple[int, ...]]) -> tuple[int, ...]:
    """Return the coefficients that every table has aliased, or raise a FitError if they differ."""
    if differing := set().union(*aliased).difference(set(aliased[0]).intersection(*aliased)):
        names = listing(layout.term_names(sorted({layout.term_at[j] for j in differing})))
        raise FitError(
            f"The fits cannot be pooled: only imputed values bear on part of {names}, as with an "
            "empty cell or a nested factor. Merge rare levels, or leave that term out."
        )
    return aliased[0]


def pooled_runaway(runaways: Iterable[Runaway | None]) -> Runaway | None:
    """Return the separation in which a direction diverges if it does so in any of the tables."""
    found = [runaway for runaway in runaways if runaway]
    if not found:
        return None
    lost: dict[int, Mask] = {}
    for runaway in found:
        lost |= {t: levels | lost.get(t, False) for t, levels in runaway.lost.items()}
    return Runaway(
        terms=tuple(sorted({t for runaway in found for t in runaway.terms})),
        drift=np.mean([runaway.drift for runaway in found], axis=0),
        directions=np.hstack([runaway.directions for runaway in found]),
        lost=lost,
    )


def mean_variances(variances: list[dict[str, float] | None]) -> dict[str, float] | None:
    """Return the means over the tables of a linear model's variances, or None if it has none."""
    known = [own for own in variances if own]
    if not known:
        return None
    return {name: float(np.mean([own[name] for own in known])) for name in known[0]}


class PooledFit:
    """The fit of each completed table, in `each`, with the members of `UnpenalizedFit` pooled.

    The tables have the same outcome and layout. `design` is the first, and `components` is the
    first fit's, which says what kind of test the fits have.
    """

    def __init__(self, each: list[UnpenalizedFit]) -> None:
        self.each = each
        first = each[0]
        self.design = first.design
        self.structure = first.structure
        self.df = first.df
        self.loss = float(np.mean([fit.loss for fit in each]))
        self._aliased = shared_aliasing(first.design.layout, [fit.aliased() for fit in each])
        self.separation = None
        if found := [fit.separation for fit in each if fit.separation]:
            terms = tuple(sorted({t for own in found for t in own.terms}))
            self.separation = Separation(terms, all(own.partial for own in found), found[0].drift)

    def with_structure(self, structure: Structure, adapt: bool = False) -> PooledFit:
        return PooledFit([fit.with_structure(structure, adapt) for fit in self.each])

    def without(self, terms: Iterable[int]) -> PooledFit:
        return self.with_structure(self.structure.without(self.design.layout, terms))

    def require(self, allow_partial: bool = False) -> None:
        for fit in self.each:
            fit.require(allow_partial)

    def aliased(self) -> tuple[int, ...]:
        return self._aliased

    @property
    def is_exact(self) -> bool:
        return any(fit.is_exact for fit in self.each)

    @cached_property
    def limit(self) -> Floats:
        return np.mean([fit.limit for fit in self.each], axis=0)

    @property
    def dispersion(self) -> float:
        return float(np.mean([fit.dispersion for fit in self.each]))

    @property
    def components(self) -> VarianceComponents | None:
        return self.each[0].components

    @property
    def variances(self) -> dict[str, float] | None:
        return mean_variances([fit.variances for fit in self.each])

    @cached_property
    def runaway(self) -> Runaway | None:
        return pooled_runaway(fit.runaway for fit in self.each)

    @cached_property
    def open_directions(self) -> Floats:
        return undetermined(self.design, bool(self._aliased), self.runaway)

    @cached_property
    def covariance(self) -> PooledCovariance:
        vectors = [fit.limit for fit in self.each]
        covariances = [fit.covariance for fit in self.each]
        return PooledCovariance.of(vectors, covariances, complete_df(self.design, self.df))


Maximized = UnpenalizedFit | PooledFit


def fit_of(
    design: Design, structure: Structure | None = None, scaling: Scaling | None = None
) -> Maximized:
    """Return the fit of a structure, by default the full one, pooled if the design has draws.

    `scaling` is as for `UnpenalizedFit`, and does not apply to completed tables.
    """
    structure = structure or Structure.full(design.layout)
    if not design.has_draws:
        return UnpenalizedFit(design, structure, scaling)
    assert design.holes is not None
    cells = design.holes.imputations * len(design.outcome.y) * len(structure.columns)
    if cells > MAX_CELLS:
        raise LimitError(
            f"This needs all {design.holes.imputations} completed tables at once, which have "
            f"{cells:,} cells; the limit is {MAX_CELLS:,}. Use fewer imputations."
        )
    return PooledFit([UnpenalizedFit(table, structure) for table in completed_tables(design)])
