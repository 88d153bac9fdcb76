"""How often Tukey's test and collapsing ANOVA find exactly the true clusters."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import studentized_range

import penformula as pf

FIGURES = Path(__file__).parents[1] / "figures"
DESIGNS = {  # each factor's effects by level, and the rows in a cell
    "9.5, 9.5, 10; 10 rows": ([[9.5, 9.5, 10]], 10),
    "9.5, 9.5, 10; 100 rows": ([[9.5, 9.5, 10]], 100),
    "10 equal levels; 30 rows": ([[0] * 10], 30),
    "0, 1, 2, four levels each; 40 rows": ([np.repeat([0, 1, 2], 4)], 40),
    "0, 1.5, 3, ten levels each; 30 rows": ([np.repeat([0, 1.5, 3], 10)], 30),
    "8x4x3 factorial; n = 192": ([[0, 0, -3, -3, -3, -3, -2, -2], [0] * 4, [0] * 3], 2),
}


def tukey_is_right(data, means, rows, critical):
    levels = data.groupby("f1", observed=True)["y"]
    gaps = np.abs(np.subtract.outer(*[levels.mean().to_numpy()] * 2))
    return np.array_equal(
        gaps > critical * np.sqrt(levels.var().mean() / rows), np.not_equal.outer(means, means)
    )


def recovery(means, rows, repeats):
    count, found = len(means[0]), []
    critical = studentized_range.ppf(0.95, count, count * (rows - 1))
    for seed in range(repeats):
        data = pf.datasets.make_levels(*means, rows=rows, seed=seed)
        model, truth = pf.anova("y ~ .", data), data.attrs["partition"]
        row = {
            "Tukey": tukey_is_right(data, means[0], rows, critical) if len(means) == 1 else np.nan
        }
        for rule in ("bic", "ebic"):
            fit = model.fit(select=rule)
            row[rule] = all(sorted(fit.partition(f)) == sorted(truth[f]) for f in truth)
        found.append(row)
    return pd.DataFrame(found).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=500)
    parser.add_argument("--figures", type=Path, default=FIGURES)
    options = parser.parse_args()
    print(
        pd.DataFrame(
            {name: recovery(*design, options.repeats) for name, design in DESIGNS.items()}
        ).T.round(3)
    )

    fit = pf.anova("weight ~ feed", pf.datasets.chickwts()).fit()
    print(fit.posthoc("feed"))
    fit.plot_path().figure.savefig(options.figures / "chickwts_path.png", dpi=90)
