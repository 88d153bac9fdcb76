"""Measure the error rates of tests and intervals for ordinal and multinomial outcomes.

The designs have few rows, many predictors, rare classes, clusters of rows, sampling weights and
missing values. docs/study-classes.md reports the results.
"""

import argparse
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import penformula as pf

EFFECT = 0.7  # the log odds ratio of x: for a higher class, or for class 1 against class 0
EVEN = (0.25, 0.25, 0.25, 0.25)


class Design(NamedTuple):
    """How a data set is drawn."""

    rows: int
    shares: tuple[float, ...] = EVEN  # of the classes, where x is 0
    noise: int = 0  # further predictors without an effect
    together: int = 1  # the rows in a cluster
    weighted: bool = False
    holes: bool = False


DESIGNS = {
    "400 rows": Design(400),
    "80 rows": Design(80),
    "200 rows, 15 more predictors": Design(200, noise=15),
    "300 rows, a class of 1%": Design(300, (0.4, 0.3, 0.29, 0.01)),
    "300 rows, a class of 85%": Design(300, (0.85, 0.05, 0.05, 0.05)),
    "300 rows, ten classes": Design(300, (0.1,) * 10),
    "100 clusters of 5": Design(500, together=5),
    "20 clusters of 25": Design(500, together=25),
    "500 rows, sampling weights": Design(500, weighted=True),
    "300 rows, 30% of x missing": Design(300, holes=True),
}


def chances(family, shares, x):
    """Return each row's probability of each class."""
    if family == "ordinal":
        thresholds = special.logit(np.cumsum(shares)[:-1])
        return np.diff(special.expit(thresholds - EFFECT * x[:, None]), prepend=0, append=1)
    slopes = EFFECT * (np.arange(len(shares)) % 2)
    return special.softmax(np.log(shares) + x[:, None] * slopes, axis=1)


def draw(family, design, random):
    """Draw rows in which only x has an effect. In clusters, the factor f is constant in each."""
    rows = design.rows * (2 if design.weighted else 1)
    cluster = np.arange(rows) // design.together

    def correlated():
        return (random.normal(size=rows)[cluster] + random.normal(size=rows)) / 2**0.5

    x = correlated()
    below = chances(family, design.shares, x).cumsum(axis=1)[:, :-1]
    y = (special.ndtr(correlated())[:, None] > below).sum(axis=1)
    data = pd.DataFrame(random.normal(size=(rows, design.noise))).add_prefix("n")
    data = data.assign(y=y, x=x, z=0.5 * x + correlated(), f=cluster % 4, id=cluster)
    if design.holes:
        data["x"] = data["x"].mask(random.random(rows) < np.where(y % 2, 0.45, 0.15))
    if design.weighted:
        chance = np.where((y == 1) & (x > 0), 0.9, 0.4)
        data = data.assign(w=1 / chance)[random.random(rows) < chance]
    return data


def trial(family, design, seed):
    """Return which of the tests err, and whether the interval covers, in one data set."""
    data = draw(family, design, np.random.default_rng(seed))
    formula = "y ~ . - id - f + collapse(f)" + " + cluster(id)" * (design.together > 1)
    options = {"weights": "w"} if design.weighted else {}
    options |= {"missing": "impute", "imputations": 10} if design.holes else {}
    model = pf.glm(formula, data, family=family, **options)
    found = {}
    with suppress(pf.FitError):
        fit = model.fit_unpenalized()
        table = fit.table() if family == "ordinal" else fit.table({"y": 0}).loc[1]
        lower, upper = table.loc["x", ["lower", "upper"]].to_numpy().ravel()
        if np.isfinite(lower):
            found["covers"] = lower <= np.exp(EFFECT) <= upper
        rejects = fit.anova()["p"] < 0.05
        found |= {"z": rejects["z"], "f": rejects["f"]}
        if family == "ordinal":
            p = fit.check_odds()["p"]
            rejects = (p < 0.05).where(p.notna())
            found |= {"odds of x": rejects["x"], "odds of all": rejects["GLOBAL"]}
    return found


def too_many_clusters(family, seed):
    """Return whether six levels in two true clusters get more, and whether they get those two."""
    random = np.random.default_rng(seed)
    level = np.arange(600) % 6
    below = chances(family, EVEN, 2.0 * (level > 2)).cumsum(axis=1)[:, :-1]
    data = {"y": (random.random((600, 1)) > below).sum(axis=1), "f": level}
    partition = pf.glm("y ~ collapse(f)", data, family=family).fit().partition("f")
    return {"too many": len(partition) > 2, "right": sorted(partition) == [[0, 1, 2], [3, 4, 5]]}


def validation_covers(family, seed):
    """Return whether validate()'s intervals hold the metrics of the fit in a large new cohort."""
    random = np.random.default_rng(seed)
    design = Design(300, (0.5, 0.25, 0.15, 0.1))
    fit = pf.glm("y ~ x + z", draw(family, design, random), family=family).fit(0.01)
    new = draw(family, design._replace(rows=20_000), random)
    predicted = fit.predict(new).to_numpy()
    observed = np.eye(4)[new["y"]]
    truth = {
        "deviance": -2 * np.log(predicted[observed > 0]).mean(),
        "brier": ((predicted - observed) ** 2).sum(axis=1).mean(),
    }
    table = fit.validate(repeats=3)
    return {
        name: table["lower"][name] <= own <= table["upper"][name] for name, own in truth.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()

    def shares(task, *settings):
        runs = (delayed(task)(*settings, seed) for seed in range(arguments.repeats))
        found = pd.DataFrame(Parallel(arguments.jobs)(runs), dtype=float)
        return found.mean().to_dict() | {"no result": found.iloc[:, 0].isna().mean()}

    for family in ("ordinal", "multinomial"):
        table = pd.DataFrame({name: shares(trial, family, own) for name, own in DESIGNS.items()}).T
        print(f"{family}\n{table.to_string(float_format='{:.3f}'.format)}")
        others = shares(too_many_clusters, family) | shares(validation_covers, family)
        print(pd.Series(others).to_string(float_format="{:.3f}".format), flush=True)
