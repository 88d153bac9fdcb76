"""Measure how often select="test" gives a factor too many clusters of levels.

Each design has a factor f of eight levels, whose true means take one value or two. The other
factors have effects of about the size that is hardest to detect, because an effect that the model
fails to detect could be mistaken for an effect of f.

Each design function returns the columns, the part of the linear predictor that is not due to f,
and the right-hand side of the formula. docs/study-collapsing.md reports the results.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit

import penformula as pf

FAMILIES = ["gaussian", "binomial", "poisson", "cox"]
TRUTHS = {"idle": [0.0] * 8, "two clusters": [0.0] * 4 + [1.5] * 4}


def correlated(random, rows):
    """Draw an unbalanced factor f, and a factor g and a covariate x that are correlated with f.

    The commonest level of f is eight times as likely as the rarest. f determines g in 70% of rows.
    """
    shares = random.permutation(np.arange(1, 9)) / 36
    f = np.append(np.arange(8), random.choice(8, rows - 8, p=shares))
    g = np.where(random.random(rows) < 0.7, f // 2, random.integers(4, size=rows))
    x = random.normal(size=rows) + f / 4
    rest = 6 / np.sqrt(rows) * (g % 2) + 0.3 * (x - x.mean())
    return {"f": f, "g": g, "x": x}, rest, "collapse(f) + collapse(g) + free(x)"


def crowded(random, rows):
    """Draw f and five more factors, of which the first is correlated with f.

    Together, the five factors have one level for every three rows.
    """
    levels = rows // 15
    f = np.append(np.arange(8), random.integers(8, size=rows - 8))
    others = random.integers(levels, size=(5, rows))
    others[0] = np.where(random.random(rows) < 0.5, f % levels, others[0])
    rest = 7 / np.sqrt(rows) * (others % 2).sum(axis=0)
    columns = {"f": f} | {f"g{j}": codes for j, codes in enumerate(others)}
    return columns, rest, " + ".join(f"collapse({name})" for name in columns)


def noisy(random, rows):
    """Give each row a random effect that the model lacks, which makes counts overdispersed."""
    f = random.permutation(np.arange(rows) % 8)
    return {"f": f}, np.log(random.gamma(2, size=rows)), "collapse(f)"


def caged(random, rows):
    """Assign the levels of f to whole cages of five rows, and give each cage a random effect."""
    cage = np.arange(rows) // 5
    rest = 0.7 * random.normal(size=rows // 5)[cage]
    return {"f": cage % 8, "cage": cage}, rest, "collapse(f) + cluster(cage)"


DESIGNS = {  # each design's function and number of rows
    "correlated, n = 60": (correlated, 60),
    "correlated, n = 300": (correlated, 300),
    "crowded, n = 150": (crowded, 150),
    "noisy, n = 200": (noisy, 200),
    "40 cages, n = 200": (caged, 200),
}


def draw_model(random, family, columns, eta, right):
    """Draw a response from the linear predictor `eta`, and return the unfitted model."""
    eta = eta - eta.mean()
    data = pd.DataFrame(columns)
    if family == "cox":
        time = random.exponential(np.exp(-eta))
        censoring = random.exponential(3, len(eta))
        data = data.assign(time=np.minimum(time, censoring), event=time < censoring)
        return pf.cox(f"Surv(time, event) ~ {right}", data)
    if family == "binomial":
        data["y"] = random.binomial(1, expit(eta - 0.5))
    elif family == "poisson":
        data["y"] = random.poisson(np.exp(eta))
    else:
        data["y"] = random.normal(eta)
    return pf.glm(f"y ~ {right}", data, family=family)


def too_many(design, rows, family, truth, repeats):
    """Return the proportion of data sets in which f gets more distinct effects than it has."""
    count = 0
    for seed in range(repeats):
        random = np.random.default_rng(seed)
        columns, rest, right = design(random, rows)
        model = draw_model(random, family, columns, np.array(truth)[columns["f"]] + rest, right)
        count += len(model.fit(select="test").partition("f")) > len(set(truth))
    return count / repeats


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=400)
    repeats = parser.parse_args().repeats
    print(f"{'':36}", *(f"{family:>9}" for family in FAMILIES))
    for name, (design, rows) in DESIGNS.items():
        for label, truth in TRUTHS.items():
            shares = (too_many(design, rows, family, truth, repeats) for family in FAMILIES)
            print(f"{f'{name}; {label}':36}", *(f"{share:9.3f}" for share in shares), flush=True)
