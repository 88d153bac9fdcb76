"""The score test of proportional odds (Peterson and Harrell 1990).

For each column x of the model, the test asks whether x needs another coefficient at each threshold.
The test rejects far too often if a class is rare. Joining neighbouring classes leaves proportional
odds as they are, so rare classes are first joined to their neighbours.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import helmert
from scipy.special import betainc, chdtri

from ..arrays import Floats, Indices
from ..design.design import Design
from ..errors import FitError, OptionError
from ..families.ordinal import Ordinal
from ..fitting.likelihood.sandwich import by_cluster
from ..results.fit import Fit
from .assumptions import (
    NO_INFORMATION,
    AddedScores,
    score_table,
    selected_refit,
    standardized_columns,
)

_MOST_CLASSES = 7  # more would spread the evidence over too many degrees of freedom
_FEWEST_PEOPLE = 10  # in a class, after joining
_PEOPLE_PER_COLUMN = 3  # replaces _FEWEST_PEOPLE in a larger model, while over three classes remain


def _joined(people: Floats, columns: float) -> Indices:
    """Return each class's group, after joining the rarest to their rarer neighbours."""
    groups = np.arange(len(people))
    while True:
        sizes = np.bincount(groups, people)
        rarest = int(np.argmin(sizes))
        fewest = max(_FEWEST_PEOPLE, _PEOPLE_PER_COLUMN * columns * (len(sizes) > 3))
        if len(sizes) < 3 or (sizes[rarest] >= fewest and len(sizes) <= _MOST_CLASSES):
            return groups
        below, _, above = np.pad(sizes, 1, constant_values=np.inf)[rarest : rarest + 3]
        upper = rarest if below <= above else rarest + 1
        groups -= groups >= upper


def _efficient_score(fit: Fit, groups: Indices, table: Design) -> AddedScores:
    """Return the scores for each column's departures from one coefficient at all thresholds.

    The information is the expected one. With a sandwich, the variance is that of the clusters' own
    scores instead.
    """
    outcome = table.outcome.in_groups_of_classes(groups)
    family = outcome.family
    assert isinstance(family, Ordinal)
    layout = replace(table.layout, n_intercepts=family.thresholds)
    design = replace(table, layout=layout, outcome=outcome)
    eta = design.eta(selected_refit(fit, design)[1])
    x, terms = standardized_columns(design, fit.structure)
    x = np.vstack([np.ones(len(outcome.y)), x])

    # Each column of x moves eta in these directions: first all thresholds alike, and then apart.
    count = family.thresholds
    directions = np.broadcast_to(helmert(count, full=True)[:, :, None], (count, *eta.shape))
    changes = family.log_probability_changes(eta, directions)
    by_row = np.einsum("aki,bki,ki->abi", changes, changes, family.mean(eta) * outcome.share)
    information = np.block([[(x * own) @ x.T for own in row] for row in by_row])
    observed = (changes * family.indicators(outcome)).sum(axis=1) * outcome.share
    scores = (observed[:, None] * x).reshape(len(information), -1)

    direction, column = np.divmod(np.arange(len(information)), len(x))
    added = (direction > 0) & (column > 0)
    cross = information[np.ix_(added, ~added)]
    inverse = np.linalg.pinv(information[np.ix_(~added, ~added)], NO_INFORMATION, hermitian=True)
    efficient = scores[added] - cross @ inverse @ scores[~added]
    variance = information[np.ix_(added, added)] - cross @ inverse @ cross.T
    if outcome.robust:
        sums = by_cluster(outcome, efficient)
        variance = outcome.total * sums.T @ sums
    return AddedScores(efficient.sum(axis=1), variance, terms[column[added] - 1])


def _for_few_clusters(table: pd.DataFrame, clusters: int) -> pd.DataFrame:
    """Return the tests with p-values from a beta distribution, as for Hotelling's T squared.

    A statistic whose variance comes from the G clusters' own scores cannot exceed G, so against
    chi-squared it would hardly ever reject. Divided by G, it is Beta(df / 2, (G - df) / 2).
    """
    df = table["df"]
    statistic = chdtri(df, table["p"])  # this keeps any allowance for imputations
    remainder = np.maximum(1 - statistic / clusters, 0)
    table = table.assign(p=betainc((clusters - df) / 2, df / 2, remainder))
    table.loc[2 * df > clusters, ["chisq", "p"]] = np.nan
    return table


def check_odds(fit: Fit) -> pd.DataFrame:
    """Return the test of proportional odds for each term in the model, and the global test."""
    outcome = fit.design.outcome
    family = outcome.family
    if not isinstance(family, Ordinal):
        raise OptionError('check_odds() is for family="ordinal".')
    groups = _joined(family.people(outcome), fit.estimate.df)
    if groups.max() < 2:
        raise FitError(
            f"The check of proportional odds needs three classes with {_FEWEST_PEOPLE} rows each, "
            "even after joining neighbours."
        )
    table = score_table(fit, partial(_efficient_score, fit, groups), outcome.total)
    if outcome.robust:
        table = _for_few_clusters(table, outcome.n_independent)
    if groups.max() == family.thresholds:
        return table
    return table.rename_axis(columns=f"{len(groups)} classes joined into {groups.max() + 1}")
