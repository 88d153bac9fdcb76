"""Measure how often collapsing ANOVA finds exactly the true clusters of levels.

Three selection rules are compared with Tukey's test and with Scott and Knott's test.
docs/study-collapsing.md reports the results.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import chi2, studentized_range

import penformula as pf

FIGURES = Path(__file__).parents[1] / "figures"
DESIGNS = {  # each factor's true effects by level, and the number of rows in each cell
    "3 equal levels; 3 rows": ([[0] * 3], 3),
    "4 equal levels; 5 rows": ([[0] * 4], 5),
    "10 equal levels; 30 rows": ([[0] * 10], 30),
    "0, 1.5, 3, four levels each; 10 rows": ([np.repeat([0, 1.5, 3], 4)], 10),
    "0, 1, 2, four levels each; 40 rows": ([np.repeat([0, 1, 2], 4)], 40),
    "0, 1.5, 3, ten levels each; 30 rows": ([np.repeat([0, 1.5, 3], 10)], 30),
    "9.5, 9.5, 10; 100 rows": ([[9.5, 9.5, 10]], 100),
    "9.5, 9.5, 10; 10 rows": ([[9.5, 9.5, 10]], 10),
    "8x4x3 factorial; n = 192": ([[0, 0, -3, -3, -3, -3, -2, -2], [0] * 4, [0] * 3], 2),
}


def tukey_is_right(means, error, truth, critical):
    """Return whether Tukey's test rejects exactly the pairs of levels whose true means differ.

    `error` is the standard error of one mean, and `critical` is the studentized range's quantile.
    """
    differ = np.abs(np.subtract.outer(means, means)) > critical * error
    return np.array_equal(differ, np.not_equal.outer(truth, truth))


def scott_knott(means, error, df, levels):
    """Return the partition of `levels` that Scott and Knott's test finds.

    `levels` must be sorted by mean. They are split in two where the sum of squares between the
    parts is largest, and each part is split again for as long as the split is significant at 5%.
    See Scott and Knott (1974), Biometrics 30, 507-512.
    """
    k = len(levels)
    if k == 1:
        return [levels]
    deviations = means[levels] - means[levels].mean()
    left = np.arange(1, k)
    between = np.cumsum(deviations)[:-1] ** 2 * k / (left * (k - left))
    variance = (deviations @ deviations + df * error**2) / (k + df)
    statistic = np.pi / (2 * (np.pi - 2)) * between.max() / variance
    if chi2.sf(statistic, k / (np.pi - 2)) >= 0.05:
        return [sorted(levels)]
    cut = left[np.argmax(between)]
    return scott_knott(means, error, df, levels[:cut]) + scott_knott(means, error, df, levels[cut:])


def classical(data, effects, df, critical):
    """Return whether each classical test finds the true partition of every factor.

    Both tests use the residual variance of the additive model.
    """
    truth = data.attrs["partition"]
    centred = data["y"] - data["y"].mean()
    residuals = centred - sum(
        centred.groupby(data[f], observed=True).transform("mean") for f in truth
    )
    right = {"Tukey": True, "Scott-Knott": True}
    for f, true_means, q in zip(truth, effects, critical):
        means = centred.groupby(data[f], observed=True).mean().to_numpy()
        error = np.sqrt(residuals @ residuals / df * len(means) / len(data))
        clusters = scott_knott(means, error, df, means.argsort().tolist())
        right["Tukey"] &= tukey_is_right(means, error, true_means, q)
        right["Scott-Knott"] &= sorted(clusters) == sorted(truth[f])
    return right


def recovery(effects, rows, repeats):
    """Return the proportion of data sets in which each method finds every true partition."""
    levels = np.array([len(own) for own in effects])
    df = rows * levels.prod() - (levels - 1).sum() - 1
    critical = studentized_range.ppf(0.95, levels, df)
    rules = {"bic": {"select": "bic"}, "ebic": {"select": "ebic"}, "test": {}}
    if len(effects) > 1:
        rules["test, alpha / factors"] = {"alpha": 0.05 / len(effects)}
    found = []
    for seed in range(repeats):
        data = pf.datasets.make_levels(*effects, rows=rows, seed=seed)
        model = pf.anova("y ~ .", data)
        truth = data.attrs["partition"]
        right = classical(data, effects, df, critical)
        for rule, options in rules.items():
            fit = model.fit(**options)
            right[rule] = all(sorted(fit.partition(f)) == sorted(truth[f]) for f in truth)
        found.append(right)
    return pd.DataFrame(found).mean()


def ten_factors(variance, repeats):
    """Return each selection rule's mean squared error against the true means.

    The data has ten factors of 24 levels, and three of the factors have an effect.
    """
    effects = np.repeat([-3, 0, 3], [10, 4, 10])
    rules = {"bic": {"select": "bic"}, "ebic": {"select": "ebic"}, "test": {}}
    rules["test, alpha 0.005"] = {"alpha": 0.005}
    errors = []
    for seed in range(repeats):
        random = np.random.default_rng(seed)
        codes = random.integers(24, size=(500, 10))
        mean = effects[codes[:, :3]].sum(axis=1)
        data = pd.DataFrame(codes).add_prefix("f").astype("category")
        data["y"] = mean + np.sqrt(variance) * random.normal(size=500)
        model = pf.anova("y ~ .", data)
        fits = {rule: model.fit(**options) for rule, options in rules.items()}
        errors.append({rule: np.mean((fit.fittedvalues - mean) ** 2) for rule, fit in fits.items()})
    return pd.DataFrame(errors).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--figures", type=Path, default=FIGURES)
    options = parser.parse_args()
    shares = {name: recovery(*design, options.repeats) for name, design in DESIGNS.items()}
    print(pd.DataFrame(shares.values(), shares).round(3).to_string())
    errors = {f"variance {v}": ten_factors(v, -(-options.repeats // 10)) for v in (6.25, 25)}
    print(pd.DataFrame(errors).T.round(2).to_string())

    fit = pf.anova("weight ~ feed", pf.datasets.chickwts()).fit()
    print(fit.posthoc("feed"))
    fit.plot_path().figure.savefig(options.figures / "chickwts_path.png", dpi=90)
