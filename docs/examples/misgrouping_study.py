"""Measure how group MCP does when some variables are in the wrong group, or groups are ignored.

docs/study-misgrouping.md reports the results.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import penformula as pf

FIGURES = Path(__file__).parents[1] / "figures"
RATES = {"0%": 0, "5%": 3, "10%": 6, "20%": 12, "no groups": None}  # how many of 60 are moved
TRAINING, TEST = 500, 2000


def misgrouped(names, count, random):
    """Return the six groups after moving `count` variables to other groups at random."""
    group = np.arange(60) // 10
    moved = random.choice(60, count, replace=False)
    group[moved] = (group[moved] + random.integers(1, 6, count)) % 6
    return {f"g{g + 1}": list(names[group == g]) for g in range(6)}


def scores(family, fit, test):
    """Return the measures of the fit's predictive accuracy on the `test` rows."""
    predicted = fit.predict(test)
    if family == "gaussian":
        error = predicted - test.y
        return {"bias": error.mean(), "variance": error.var(ddof=0), "MSE": (error**2).mean()}
    cases, controls = predicted[test.y == 1], predicted[test.y == 0]
    auc = (predicted.rank()[test.y == 1].mean() - (len(cases) + 1) / 2) / len(controls)
    return {
        "AUC": auc,
        "sensitivity": (cases > 0.5).mean(),
        "specificity": (controls <= 0.5).mean(),
    }


def repeat(family, seed, mixed):
    """Draw one data set, and return a row of results for each rate of misgrouping."""
    data = pf.datasets.make_grouped(TRAINING + TEST, family, mixed=mixed, seed=seed)
    data.attrs, names, rows = {}, data.columns[1:], []
    for rate, count in RATES.items():
        groups = (
            None
            if count is None
            else misgrouped(names, count, np.random.default_rng([seed, count]))
        )
        model = pf.glm(
            "y ~ .", data.head(TRAINING), family=family, penalty="mcp", gamma="auto", groups=groups
        )
        fit = model.fit(select="bic")
        inside = names.isin(fit.params.index[fit.params != 0].str.split("[").str[0])
        row = {
            "real": inside[:30].mean(),
            "idle": inside[30:].mean(),
            "exact": inside[:30].all() and not inside[30:].any(),
        }
        rows.append(
            {"family": family, "misgrouped": rate}
            | row
            | scores(family, fit, data.tail(TEST))
            | dict(zip(names, inside))
        )
    return pd.DataFrame(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--figures", type=Path, default=FIGURES)
    parser.add_argument("--continuous", action="store_true", help="no binary or nominal predictors")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    figure, axes = plt.subplots(2, sharex=True, figsize=(8, 5), layout="constrained")
    for family, ax in zip(("gaussian", "binomial"), axes):
        jobs = (
            delayed(repeat)(family, seed, not options.continuous) for seed in range(options.repeats)
        )
        means = (
            pd.concat(Parallel(options.jobs)(jobs))
            .groupby(["family", "misgrouped"], sort=False)
            .mean()
        )
        frequency = means.filter(regex=r"^x\d")
        print(means.drop(columns=frequency.columns).round(3), end="\n\n")
        print("at 5%, the least for a real variable and the most for an idle one:")
        print(frequency.iloc[1, :30].min(), frequency.iloc[1, 30:].max(), end="\n\n")
        ax.plot(np.arange(1, 61), frequency.T.to_numpy(), ".-", linewidth=0.8, label=list(RATES))
        ax.set(title=family, ylabel="share selected")
    axes[1].set_xlabel("variable (1 to 30 have an effect)")
    figure.legend(
        *axes[0].get_legend_handles_labels(),
        title="misgrouped",
        loc="outside right center",
        frameon=False,
    )
    figure.savefig(options.figures / "misgrouping.png", dpi=90)
