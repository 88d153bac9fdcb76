"""Adjusted means of the unpenalized model, beside the raw ones and a fit's clusters."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import OptionError
from ..fitting.covariance import critical_value
from ..fitting.estimate import Structure
from ..fitting.likelihood import Likelihood
from ..results.effects import effects_table
from ..results.findings import estimable, null_space
from ..results.fit import Fit
from .grid import Profiles, ReferenceGrid


class Means(NamedTuple):
    """On the scale of the linear predictor. Those that the rows leave open are NaN."""

    values: Floats
    root: Floats  # of their covariance, with any correction for few clusters
    df: Floats  # of each one's variance


def adjusted_means(full: Likelihood, profiles: Profiles) -> Means:
    design = full.design
    contrasts = profiles.contrasts
    if full.aliased():
        contrasts = np.where(estimable(contrasts, null_space(design))[:, None], contrasts, np.nan)
    values = contrasts @ full.coefficients + profiles.offset
    errors = full.covariance.errors(contrasts)
    correction = np.nan_to_num(errors.tested / errors.plain, nan=1.0)
    return Means(values, full.covariance.contrast_root(contrasts) * correction[:, None], errors.df)


class Levels(NamedTuple):
    """The cells that means are asked for."""

    profiles: Profiles
    term: int | None  # the factor's main effect, if it has one

    @classmethod
    def of(cls, fit: Fit, factor: str, by: str | None = None) -> "Levels":
        grid = ReferenceGrid(fit.training)
        axes = [grid.find(factor)]
        if by is not None:
            axes.append(grid.find(by, numeric=True))
            if axes[0] == axes[1]:
                raise OptionError(f"by= must name another factor than {factor!r}.")
        return cls(grid.profiles(axes), grid.main_effect(axes[0]))

    def against(self, level: int) -> "Levels":
        """With means that are differences from one level's, or ratios to it."""
        contrasts = self.profiles.contrasts
        offset = self.profiles.offset
        profiles = self.profiles._replace(
            contrasts=contrasts - contrasts[level], offset=offset - offset[level]
        )
        return self._replace(profiles=profiles)

    def counts(self) -> pd.DataFrame:
        index = self.profiles.index
        return pd.DataFrame(
            {"n": np.bincount(self.profiles.cell_of_row, minlength=len(index))}, index
        )

    def clusters(self, fit: Fit) -> np.ndarray:
        """Their letters in this fit. Without a main effect, they have none."""
        if self.term is None:
            return np.full(len(self.profiles.index), "", object)
        effects = effects_table(fit.layout, self.term, fit.estimate.coefficients)
        return effects["cluster"].to_numpy()[self.profiles.first]

    def raw_means(self, fit: Fit) -> Floats:
        outcome = fit.design.outcome
        cells = self.profiles.cell_of_row
        count = len(self.profiles.index)
        observed = np.bincount(cells, outcome.weights * outcome.y, count)
        exposed = np.bincount(cells, outcome.weights * outcome.family.exposure(outcome), count)
        return np.divide(observed, exposed, out=np.full(count, np.nan), where=exposed > 0)

    def fitted_means(self, fit: Fit) -> Floats:
        """Those of the fit itself, and not of the unpenalized model."""
        eta = self.profiles.contrasts @ fit.estimate.coefficients + self.profiles.offset
        return fit.design.outcome.family.mean(eta)


def means_table(fit: Fit, levels: Levels, alpha: float = 0.05) -> pd.DataFrame:
    design = fit.design
    family = design.outcome.family
    full = Likelihood(design, Structure.full(fit.layout))
    means = adjusted_means(full, levels.profiles)
    margin = critical_value(alpha, means.df) * np.linalg.norm(means.root, axis=1)
    return levels.counts().assign(
        raw=levels.raw_means(fit),
        mean=family.mean(means.values),
        lower=family.mean(means.values - margin),
        upper=family.mean(means.values + margin),
        cluster=levels.clusters(fit),
    )
