"""Measure how misleading ordinary statistics are after variable selection.

The first study compares the error rates of infer() with those of the ordinary p-values of a refit.
The second fits lasso and stepwise Cox models to pure noise. docs/trust.md reports the results.
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import penformula as pf


def error_rates(seed):
    """Return whether each kind of p-value finds a null term, and the share of real terms found.

    The linear data set has 200 rows and 500 predictors with correlation 0.3. Five coefficients are
    0.7, the rest are 0, and the noise has variance 1.
    """
    random = np.random.default_rng(seed)
    x = np.sqrt(0.7) * random.normal(size=(200, 500)) + np.sqrt(0.3) * random.normal(size=(200, 1))
    data = (
        pd.DataFrame(x)
        .add_prefix("x")
        .assign(y=0.7 * x[:, :5].sum(axis=1) + random.normal(size=200))
    )
    fit, real = pf.glm("y ~ .", data).fit(folds=5), [f"x{j}" for j in range(5)]
    naive = fit.to_statsmodels().pvalues.drop("Intercept")
    pvalues = {
        "infer()": fit.infer(25).pvalue,
        "refit": naive,
        "refit, Bonferroni": naive * len(naive),
    }
    found = {name: p.index[p < 0.05] for name, p in pvalues.items()}
    return pd.DataFrame(
        {
            name: {"any false": not own.isin(real).all(), "real found": own.isin(real).sum() / 5}
            for name, own in found.items()
        },
        dtype=float,
    ).T


def noise(seed):
    """Score lasso and stepwise Cox models on 100 rows of 300 predictors that have no effect."""
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(100, 300))).add_prefix("x")
    data = data.assign(time=random.exponential(size=100), event=random.random(100) < 0.7)
    table = pf.cox("Surv(time, event) ~ .", data).fit().compare()
    return table.loc[["penalized", "stepwise"], ["terms", "rsquared", "concordance"]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    for study, repeats in ((error_rates, options.repeats), (noise, -(-options.repeats // 5))):
        tables = Parallel(options.jobs)(delayed(study)(seed) for seed in range(repeats))
        print(pd.concat(tables).groupby(level=0).mean().round(3), end="\n\n")
