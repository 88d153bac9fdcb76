"""A factor's adjusted means in the unpenalized model, beside its raw means and fused sets."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Indices, as_counts
from ..errors import FitError, OptionError, listing
from ..fitting.likelihood.covariance import Covariance
from ..fitting.likelihood.estimability import estimable
from ..fitting.likelihood.pooled import Maximized
from ..results.fit import Fit
from .grid import Profiles, ReferenceGrid

By = str | list[str] | None  # the factor or factors within whose levels another is compared


class Means(NamedTuple):
    """Adjusted means on the scale of the linear predictor. A mean that is not estimable is NaN."""

    values: Floats
    root: Floats  # root @ root.T is the means' covariance, with any correction for few clusters
    df: Floats  # the degrees of freedom of each mean's standard error


def adjusted_means(
    full: Maximized, profiles: Profiles, covariance: Covariance | None = None
) -> Means:
    """Return the cells' adjusted (estimated marginal) means in the unpenalized fit `full`.

    Their errors come from `covariance`, which defaults to the fit's own.
    """
    is_estimable = estimable(profiles.contrasts, full.open_directions)
    if full.separation and not is_estimable.any():
        names = listing(full.design.layout.term_names(full.separation.terms))
        raise FitError(
            f"These means are not estimable: they average over {names}, which separates the "
            "outcome. Merge its rare levels, or see table() for ratios."
        )
    contrasts = np.where(is_estimable[:, None], profiles.contrasts, np.nan)
    values = contrasts @ full.limit + profiles.offset
    covariance = covariance or full.covariance
    errors = covariance.errors(contrasts)
    correction = np.nan_to_num(errors.tested / errors.plain, nan=1.0)
    return Means(values, covariance.contrast_root(contrasts) * correction[:, None], errors.df)


class Levels(NamedTuple):
    """The cells whose means are wanted: a factor's levels, perhaps split by other factors."""

    profiles: Profiles
    term: int | None  # the factor's main effect, if it has one
    n_by: int = 0  # the number of factors in `by=`, which follow the first in the profiles' index
    interacts: bool = False  # whether the formula has an interaction of the factor with those

    @classmethod
    def of(cls, fit: Fit, factor: str, by: By = None) -> "Levels":
        """Return the levels of `factor`, at each level of `by` if that is given.

        A Cox model has no intercept, so its means are taken relative to the average row.
        """
        fit.design.outcome.family.refuse_classes(
            "An adjusted mean, as in means(), posthoc() or by=,",
            "predict() gives each class's probability, and table() compares the levels.",
        )
        grid = ReferenceGrid(fit.typical)
        axis = grid.find(factor)
        names = by if isinstance(by, list | tuple) else [] if by is None else [by]
        others = list(dict.fromkeys(grid.find(name, numeric=True) for name in names))
        if axis in others:
            raise OptionError(f"by= must name another factor than {factor!r}.")
        profiles = grid.profiles([axis, *others])
        levels = cls(profiles, grid.main_effect(axis), len(others), grid.interact(axis, others))
        return levels if fit.design.outcome.family.has_intercept else levels.against_average(fit)

    @property
    def by_axes(self) -> list[int]:
        """The positions of the `by=` factors among the levels of the profiles' index."""
        return list(range(1, 1 + self.n_by))

    @property
    def names(self) -> pd.Index:
        """Each cell's label without its levels of `by=`."""
        return self.profiles.index.droplevel(self.by_axes)

    def panels(self) -> dict[Any, Indices]:
        """Return the cells at each level of `by=`. Without it, all cells are under None."""
        index = self.profiles.index
        if not self.n_by:
            return {None: np.arange(len(index))}
        rest = [0, *range(1 + self.n_by, index.nlevels)]
        codes, labels = index.droplevel(rest).factorize()
        return {label: np.flatnonzero(codes == k) for k, label in enumerate(labels.tolist())}

    def _against(self, shares: Floats) -> "Levels":
        """Return these levels with a weighted average of the cells subtracted from every profile.

        `shares` holds the cells' weights in that average, and sums to 1.
        """
        contrasts = self.profiles.contrasts
        offset = self.profiles.offset
        # Averaging the differences from one cell makes whatever all cells share cancel exactly.
        largest = contrasts[np.argmax(shares)]
        origin = largest + shares @ (contrasts - largest)
        profiles = self.profiles._replace(
            contrasts=contrasts - origin, offset=offset - shares @ offset
        )
        return self._replace(profiles=profiles)

    def against(self, level: int) -> "Levels":
        """Return these levels with each mean as a difference from, or a ratio to, one level's."""
        return self._against((np.arange(len(self.profiles.index)) == level).astype(float))

    def against_average(self, fit: Fit) -> "Levels":
        """Return these levels with each mean as a ratio to the mean of the average row.

        Cells without events are left out of the average, since their log ratios are infinite.
        """
        outcome = fit.design.outcome
        has_events = self._sums(outcome.y) > 0
        shares = self._sums(outcome.weights) * has_events
        return self._against(shares / shares.sum())

    def _sums(self, by_row: Floats) -> Floats:
        """Return the sum of `by_row` over the training rows that were observed in each cell."""
        by_row = by_row * ~self.profiles.imputed
        cells = self.profiles.cell_of_row
        return np.bincount(cells, by_row, len(self.profiles.index)).astype(float)

    def counts(self, fit: Fit) -> pd.DataFrame:
        """Return a table whose column `n` counts the people in each cell."""
        people = self._sums(fit.design.outcome.people)
        return pd.DataFrame({"n": as_counts(people)}, self.profiles.index)

    def raw_means(self, fit: Fit) -> Floats:
        """Return the cells' observed means, at the same offset as the adjusted means.

        For Cox, a raw mean is the ratio of observed to expected events. An empty cell gets NaN.
        """
        outcome = fit.design.outcome
        offset = outcome.offset - self.profiles.offset[self.profiles.cell_of_row]
        parts = outcome.family.raw_parts(replace(outcome, offset=offset))
        observed, exposed = (self._sums(outcome.weights * part) for part in parts)
        return np.divide(observed, exposed, out=np.full(len(exposed), np.nan), where=exposed > 0)

    def fitted_means(self, fit: Fit) -> Floats:
        """Return the cells' adjusted means under the fit's own coefficients, however shrunken."""
        eta = self.profiles.contrasts @ fit.estimate.coefficients + self.profiles.offset
        return fit.design.outcome.family.mean(eta)
