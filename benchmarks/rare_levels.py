"""Group MCP on 303 patients, about 57 cases, and 40 rare symptoms in 8 groups.

    python benchmarks/rare_levels.py [--repeats 40]

For each family it prints the share of data sets in which the path ends early, its end is the fit
reported, a term has the weak ridge, or the refit or stepwise selection has no fit.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit

import penformula as pf


def draw_model(family: str, seed: int) -> pf.Model:
    random = np.random.default_rng(seed)
    n = 303
    symptoms = random.random((n, 40)) < random.uniform(0.01, 0.12, 40)
    data = pd.DataFrame(symptoms * 1).add_prefix("s")
    groups = {f"g{g}": list(data.columns[5 * g : 5 * g + 5]) for g in range(8)}
    data["age"] = random.normal(size=n)
    eta = 0.5 * data["age"] + symptoms[:, :10] @ np.tile([1.5, -1.0, 1.0, 0.5, 1.0], 2) - 2.1
    if family == "binomial":
        data["y"] = random.binomial(1, expit(eta))
    elif family == "poisson":
        data["y"] = random.poisson(0.6 * np.exp(eta))
    else:
        time = random.exponential(np.exp(-eta))
        data["e"] = time <= np.quantile(time, 57 / n)
        data["t"] = np.minimum(time, np.quantile(time, 57 / n))
        if family == "cox":
            return pf.cox("Surv(t, e) ~ .", data, groups=groups, penalty="mcp")
        data["t0"] = data["t"] * random.random(n) * (random.random(n) < 0.5)
        return pf.cox("Surv(t0, t, e) ~ .", data, groups=groups, penalty="mcp")
    return pf.glm("y ~ .", data, family=family, groups=groups, penalty="mcp")


def endings(model: pf.Model) -> dict[str, bool]:
    fit = model.fit()
    summary = " ".join(fit.summary().notes)
    ended = model.fit_path().ending is not None
    found = {
        "path ends": ended,
        "at its end": ended and fit.lam == fit.tuning["lam"].min(),
        "weak ridge": "weak ridge" in summary,
        "stepwise stops": "stopped before" in " ".join(model.fit_stepwise().summary().notes),
    }
    try:
        fit.refit()
    except pf.FitError:
        return found | {"no refit": True}
    return found | {"no refit": False}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=40)
    repeats = parser.parse_args().repeats
    shares = {
        family: pd.DataFrame(endings(draw_model(family, seed)) for seed in range(repeats)).mean()
        for family in ("binomial", "poisson", "cox", "cox, late entry")
    }
    print(pd.DataFrame(shares).T.round(2))
