"""The steps that the score tests of proportional hazards and of proportional odds share.

Each test refits the selected terms without a penalty, and asks whether further columns that let a
term's ratio vary should be added.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ..arrays import Floats, Indices
from ..design.completion import completed_tables
from ..design.design import Design
from ..errors import FitError
from ..fitting.draws.draw import with_draws
from ..fitting.likelihood.covariance import f_tail
from ..fitting.likelihood.fit import UnpenalizedFit
from ..fitting.likelihood.rubin import pooled_df
from ..fitting.likelihood.significance import quadratic_form
from ..fitting.structure import Structure
from ..results.fit import Fit

NO_INFORMATION = 1e-9  # a direction with less relative information than this counts as aliased


class AddedScores(NamedTuple):
    """The efficient scores of the columns that could be added, per unit of the sample's size."""

    score: Floats  # U
    variance: Floats  # V
    terms: Indices  # each column's term


def standardized_columns(design: Design, structure: Structure) -> tuple[Floats, Indices]:
    """Return a structure's centred and scaled design, as columns by rows, and each column's term.

    A collapsed factor has an indicator for each of its fused sets but the first.
    """
    layout = design.layout
    parts = [design.matrix(structure.columns)]
    terms = layout.term_at[structure.columns].tolist()
    for b, labels in structure.partitions.items():
        t = layout.collapsed[b]
        parts.append(labels[design.codes[t]] == np.unique(labels)[1:, None])
        terms += [t] * len(parts[-1])
    x = np.vstack(parts)
    x -= x.mean(axis=1, keepdims=True)
    return x / np.maximum(x.std(axis=1, keepdims=True), 1e-300), np.array(terms, int)


def selected_refit(fit: Fit, design: Design) -> tuple[UnpenalizedFit, Floats]:
    """Return the unpenalized fit of the selected terms, and its coefficients kept finite."""
    if not fit.nonzero_terms:
        ratio = design.outcome.family.ratio
        raise FitError(f"The fit selected nothing, so there are no {ratio}s to check.")
    refit = UnpenalizedFit(design, fit.structure)
    return refit, refit.with_priors()[0]


def _score_test(
    scores: Floats, variance: Floats, size: float, least: float
) -> tuple[float, int, float]:
    """Return the statistic U' V^- U, its df and its p-value. Variances below `least` count as 0.

    `scores` has a row for each completed table. Several are pooled, as Wald's tests are.
    """
    mean = scores.mean(axis=0)
    statistic, df = quadratic_form(mean, variance, least)
    chisq = size * statistic
    m = len(scores)
    if not df or m == 1:
        return chisq, df, chdtrc(df, chisq) if df else np.nan
    between = size * sum(quadratic_form(own - mean, variance, least)[0] for own in scores) / (m - 1)
    r = (1 + 1 / m) * between / df
    chisq /= 1 + r
    return chisq, df, float(f_tail(chisq / df, df, pooled_df(r, m, np.inf, df)))


def score_table(fit: Fit, scores_of: Callable[[Design], AddedScores], size: float) -> pd.DataFrame:
    """Return the test of each term in the model and the global test, pooled over any imputations.

    `scores_of` gives the scores in one completed table, per unit of the sample's `size`.
    """
    design = fit.drawn if fit.estimate.pooling else with_draws(fit.design, 0, fit.structure)
    each = [scores_of(table) for table in completed_tables(design)]
    scores = np.array([own.score for own in each])
    variance = np.mean([own.variance for own in each], axis=0)
    terms = each[0].terms
    least = NO_INFORMATION * fit.design.outcome.curvature
    tested = {fit.layout.terms[t].name: terms == t for t in sorted(set(terms.tolist()))}
    rows = [
        _score_test(scores[:, own], variance[np.ix_(own, own)], size, least)
        for own in [*tested.values(), terms >= 0]
    ]
    return pd.DataFrame(rows, [*tested, "GLOBAL"], ["chisq", "df", "p"])
