"""Measure how often collapsing ANOVA finds the true clusters, in experiments as they are run.

The designs have unequal variances, plots within blocks, or an interaction. Each is analysed by the
default, and by two tests that take the rows as independent: the classical F test, and Welch's test
with a variance for each cell, however small. docs/study-collapsing.md reports the results.

Each design function takes a random generator, and returns the data and the formula. The data has
the factor f whose clusters are wanted, and f's true effect in the column `truth`.
"""

import argparse
import re
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import penformula as pf


def one_way(random, means, rows, sds, skewed=False):
    """Draw a single factor whose levels have these means, numbers of rows and sds."""
    means, rows, sds = np.broadcast_arrays(means, rows, sds)
    f = np.repeat(np.arange(len(rows)), rows)
    noise = random.exponential(size=len(f)) - 1 if skewed else random.normal(size=len(f))
    data = pd.DataFrame({"f": f, "truth": means[f], "y": means[f] + sds[f] * noise})
    return data, "y ~ C(f)"


def two_way(random, noisy):
    """Draw correlated factors f and g, and a covariate. The rarest level of `noisy` has sd 3."""
    f = random.choice(4, 120, p=[0.1, 0.3, 0.3, 0.3])
    g = np.where(
        random.random(120) < 0.5, np.minimum(f, 2), random.choice(3, 120, p=[0.1, 0.4, 0.5])
    )
    data = pd.DataFrame({"f": f, "g": g, "x": random.normal(size=120) + f, "truth": 0})
    data["y"] = g + data["x"] + np.where(data[noisy] == 0, 3, 1) * random.normal(size=120)
    return data, "y ~ C(f) + C(g) + x"


def split_plot(random, tested, blocks=4, block_sd=1.0, plot_sd=1.0, lost=0.0, means=(0, 0, 0, 0)):
    """Draw blocks of four whole plots with four sub-plots each, and lose a share of the rows.

    `tested` says whether f is applied to the "whole" plots or to the "sub" plots.
    """
    block, whole, sub = np.indices((blocks, 4, 4)).reshape(3, -1)
    f, g = (whole, sub) if tested == "whole" else (sub, whole)
    data = pd.DataFrame({"block": block, "plot": whole, "f": f, "g": g, "truth": np.take(means, f)})
    plots = plot_sd * random.normal(size=(blocks, 4))[block, whole]
    noise = block_sd * random.normal(size=blocks)[block] + plots + random.normal(size=len(data))
    data["y"] = data["truth"] + g / 2 + noise
    return data[random.random(len(data)) >= lost], "y ~ C(f) * C(g) + Error(block/plot)"


def tanks(random, per_level, tank_sd):
    """Draw three treatments, each given to a few tanks that hold from 2 to 12 fish."""
    tank = np.repeat(np.arange(3 * per_level), random.integers(2, 13, 3 * per_level))
    y = tank_sd * random.normal(size=3 * per_level)[tank] + random.normal(size=len(tank))
    return pd.DataFrame({"tank": tank, "f": tank % 3, "truth": 0, "y": y}), "y ~ C(f) + (1 | tank)"


def drifting(random):
    """Draw 20 people at 6 times, as random walks, so that nearby times are the most correlated."""
    person, f = np.indices((20, 6)).reshape(2, -1)
    y = random.normal(size=(20, 6)).cumsum(axis=1).ravel()
    return pd.DataFrame({"id": person, "f": f, "truth": 0, "y": y}), "y ~ C(f) + (1 | id)"


def interacting(random):
    """Draw cells of unequal sizes, in which f has an effect except at the first level of g."""
    f, g = np.repeat(np.indices((4, 3)).reshape(2, -1), [6, 20, 10] + [20, 10, 20] * 3, axis=1)
    y = 2 * (f > 1) * g + np.where(f == 0, 3, 1) * random.normal(size=len(f))
    return pd.DataFrame({"f": f, "g": g, "truth": 0, "y": y}), "y ~ C(f) * C(g)"


def levels(means, rows, sds, **options):
    return partial(one_way, means=means, rows=rows, sds=sds, **options)


DESIGNS = {
    "equal; 6, 30, 30, 30; 3, 1, 1, 1": levels(0, [6, 30, 30, 30], [3, 1, 1, 1]),
    "equal; 5, 10, 20, 40; 2, 1.5, 1, 1": levels(0, [5, 10, 20, 40], [2, 1.5, 1, 1]),
    "equal; 10, 40, 40, 40; 1.5, 1, 1, 1": levels(0, [10, 40, 40, 40], [1.5, 1, 1, 1]),
    "equal; 12 each; 1, 1, 1, 1, 3, 3": levels(0, 12, [1, 1, 1, 1, 3, 3]),
    "0, 0, 1, 1, 6, 6; 25 each; 1, 1, 1, 1, 4, 4": levels(
        [0, 0, 1, 1, 6, 6], 25, [1] * 4 + [4] * 2
    ),
    "ten equal; 3 each; 1": levels(0, [3] * 10, 1),
    "30 equal; 5 each; 1": levels(0, [5] * 30, 1),
    "0, 1.5, 3, four levels each; 10 each; 1": levels(np.repeat([0, 1.5, 3], 4), 10, 1),
    "0, 0, 1, 1; 6, 30, 30, 30; 1": levels([0, 0, 1, 1], [6, 30, 30, 30], 1),
    "equal; 2, 30, 30, 30; 3, 1, 1, 1": levels(0, [2, 30, 30, 30], [3, 1, 1, 1]),
    "32 equal; 4, 6, 10, 20; 2, 1.5, 1, 1": levels(0, [4, 6, 10, 20] * 8, [2, 1.5, 1, 1] * 8),
    "ten equal; 4 each; two with 3": levels(0, 4, [3, 3] + [1] * 8),
    "equal; 6, 30, 30, 30; skewed": levels(0, [6, 30, 30, 30], 1, skewed=True),
    "two factors, f noisy": partial(two_way, noisy="f"),
    "two factors, g noisy": partial(two_way, noisy="g"),
    "within a level of g": interacting,
    "whole plots": partial(split_plot, tested="whole"),
    "whole plots, a fifth lost": partial(split_plot, tested="whole", lost=0.2),
    "whole plots, 2 blocks, sd 0.5": partial(split_plot, tested="whole", blocks=2, plot_sd=0.5),
    "whole plots, 2 blocks, sd 0.5, a tenth lost": partial(
        split_plot, tested="whole", blocks=2, plot_sd=0.5, lost=0.1
    ),
    "whole plots, 3 like blocks": partial(split_plot, tested="whole", blocks=3, block_sd=0),
    "whole plots, 3 like blocks, a fifth lost": partial(
        split_plot, tested="whole", blocks=3, block_sd=0, lost=0.2
    ),
    "sub-plots": partial(split_plot, tested="sub"),
    "sub-plots, a fifth lost": partial(split_plot, tested="sub", lost=0.2),
    "whole plots; 0, 0, 3, 3": partial(split_plot, tested="whole", lost=0.2, means=(0, 0, 3, 3)),
    "sub-plots; 0, 0, 1.5, 1.5": partial(
        split_plot, tested="sub", lost=0.2, means=(0, 0, 1.5, 1.5)
    ),
    "4 tanks for each level": partial(tanks, per_level=4, tank_sd=0.7),
    "2 tanks for each level": partial(tanks, per_level=2, tank_sd=0.7),
    "random walks": drifting,
}


def is_right(design, seed):
    """Return whether the classical test, Welch's and the default find the true clusters of f."""
    data, formula = design(np.random.default_rng(seed))
    truth = sorted(sorted(own) for own in data.groupby("truth")["f"].unique())
    independent = re.sub(r" \+ (Error)?\(.*", "", formula)
    models = [pf.anova(independent, data, equal_var=equal) for equal in (True, False)]
    right = []
    for model in [*models, pf.anova(formula, data)]:
        fit = model.fit()
        found = fit.partition("f", by="g")[0] if design is interacting else fit.partition("f")
        right.append(sorted(found) == truth)
    return right


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    print(f"{'':46} classical     Welch   default")
    for name, design in DESIGNS.items():
        jobs = (delayed(is_right)(design, seed) for seed in range(options.repeats))
        classical, welch, default = np.mean(Parallel(options.jobs)(jobs), axis=0)
        print(f"{name:46} {classical:9.3f} {welch:9.3f} {default:9.3f}", flush=True)
