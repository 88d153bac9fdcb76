"""The classical analysis of variance of a linear model."""

import numpy as np
import pandas as pd

from ..arrays import Indices
from ..fitting.criteria import residual_df
from ..fitting.estimate import Structure
from ..fitting.likelihood import Likelihood
from ..fitting.significance import tail


def anova_table(full: Likelihood) -> pd.DataFrame:
    """Type II sums of squares: each term after all those that do not contain it."""
    design = full.design
    layout = design.layout
    structure = Structure.full(layout)
    to_squares = 2 * design.outcome.total  # from a mean loss
    error_df = residual_df(design, full.df)
    error_squares = to_squares * full.loss
    rows: list[tuple[float, float, float, float]] = []
    for t, term in enumerate(layout.terms):
        variables = set(term.variables)
        above = [u for u, other in enumerate(layout.terms) if variables < set(other.variables)]
        smaller = Likelihood(design, structure.without(layout, [t, *above]))
        larger = Likelihood(design, structure.without(layout, above)) if above else full
        squares = to_squares * (smaller.loss - larger.loss)
        df = larger.df - smaller.df
        statistic = squares / (error_squares / error_df)
        f = statistic / df if df else np.nan
        rows.append((squares, df, f, float(tail(design, statistic, df, error_df))))
    rows.append((error_squares, error_df, np.nan, np.nan))
    names = [*(term.name for term in layout.terms), "Residual"]
    return pd.DataFrame(rows, names, ["sum_sq", "df", "F", "p"])


def equal_variances(full: Likelihood, codes: Indices) -> pd.DataFrame:
    """The Brown-Forsythe test on the residuals, among the levels that have over two rows."""
    from scipy.stats import levene

    outcome = full.design.outcome
    residuals = outcome.family.residuals(outcome, full.design.eta(full.coefficients))
    residuals = residuals * np.sqrt(outcome.weights)
    samples = [residuals[codes == k] for k in np.flatnonzero(np.bincount(codes) > 2)]
    with np.errstate(all="ignore"):
        result = tuple(levene(*samples)) if len(samples) > 1 else (np.nan, np.nan)
    return pd.DataFrame([result], ["Brown-Forsythe"], ["F", "p"])
