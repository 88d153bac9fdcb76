"""Measure how often 95% intervals cover the truth, when predictors are missing.

Each data set has a skewed column x, a normal column z and a factor f, which are correlated. x and f
each lack about a third of their values, and a row with a bad outcome lacks them far more often.
Every design is fitted to the complete cases, and with missing="impute". A second table has the
error rates of tests of a factor without any effect. docs/study-imputation.md reports the results.
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import penformula as pf

FACTOR = "C(f, Treatment)"
MAIN = {"x": 0.5, "z": 0.5, f"{FACTOR}[T.b]": 0.5, f"{FACTOR}[T.c]": -0.5}
# For each design, the terms beyond x + z + f, and their coefficients.
DESIGNS = {
    "main effects": ("", {}),
    "x:z": (" + x:z", {"x:z": 0.3}),
    "z:f": (f" + z:{FACTOR}", {f"z:{FACTOR}[T.b]": 0.5, f"z:{FACTOR}[T.c]": -0.5}),
    "curve": (" + I((x - 1)**2)", {"I((x - 1) ** 2)": -0.25}),
    "weights": (" + x:z", {"x:z": 0.3}),
    "clusters": (" + cluster(id)", {}),
    "Error()": (" + Error(id)", {}),
}
FAMILIES = {
    "gaussian": list(DESIGNS),
    "binomial": ["main effects", "x:z", "z:f", "curve", "weights"],
    "cox": ["main effects", "x:z", "z:f", "curve"],
    "poisson": ["main effects", "x:z"],
}
PER_CLUSTER = 5


def predictors(random, rows, clustered):
    """Draw x, z and f. In clusters of rows, f has one value and x is correlated."""
    cluster = np.arange(rows) // (PER_CLUSTER if clustered else 1)
    shared = random.normal(size=(rows, 3))[cluster]
    z = random.normal(size=rows)
    x = np.exp(0.5 * (0.4 * z + 0.65 * shared[:, 0] + 0.65 * random.normal(size=rows)))
    f = np.digitize(0.4 * shared[:, 0] + shared[:, 1], [-0.3, 0.7])
    data = pd.DataFrame({"x": x, "z": z, "f": np.array(list("abc"))[f], "id": cluster})
    return data, shared[:, 2]


def linear_predictor(data, truth):
    b, c = data["f"] == "b", data["f"] == "c"
    columns = {
        "x": data["x"],
        "z": data["z"],
        f"{FACTOR}[T.b]": b,
        f"{FACTOR}[T.c]": c,
        "x:z": data["x"] * data["z"],
        f"z:{FACTOR}[T.b]": data["z"] * b,
        f"z:{FACTOR}[T.c]": data["z"] * c,
        "I((x - 1) ** 2)": (data["x"] - 1) ** 2,
    }
    return sum(value * columns[name] for name, value in truth.items()).to_numpy() - 0.7


def with_outcome(random, data, eta, family):
    """Return the data with a response, and how bad each row's outcome is, in standard units."""
    if family == "cox":
        death = random.exponential(np.exp(-eta))
        time = np.minimum(death, random.exponential(2, len(eta)))
        data = data.assign(time=time, event=time == death)
        bad = 1.0 * data["event"] - data["time"].rank(pct=True)
    else:
        if family == "gaussian":
            y = random.normal(eta)
        elif family == "binomial":
            y = random.binomial(1, special.expit(eta))
        else:
            y = random.poisson(np.exp(eta))
        data = data.assign(y=y)
        bad = np.sqrt(data["y"]) if family == "poisson" else data["y"]
    return data, np.asarray((bad - bad.mean()) / bad.std())


def chance_of_hole(risk, steep):
    """Return a chance between 0 and 65%, or if `steep` one that comes close to 100%."""
    return special.expit(risk - 1) if steep else 0.65 * special.expit(1.5 * risk)


def draw(random, family, design, rows, steep=False):
    """Return a data set with holes, its formula and options, and the true coefficients."""
    extra, more = DESIGNS[design]
    truth = MAIN | more
    clustered = "id" in extra
    data, effects = predictors(random, 2 * rows if design == "weights" else rows, clustered)
    eta = linear_predictor(data, truth) + clustered * effects
    data, bad = with_outcome(random, data, eta, family)
    # The chance of a hole depends on z too. With a 0/1 outcome alone, complete cases are unbiased.
    risk = bad * (0.8 + 0.6 * data["z"].to_numpy())
    data["x"] = data["x"].mask(random.random(len(data)) < chance_of_hole(risk, steep))
    if clustered:
        risk = pd.Series(risk).groupby(data["id"]).transform("mean").to_numpy()
    chance = random.random(len(data))[data["id"]]
    data["f"] = data["f"].mask(chance < chance_of_hole(risk, steep))
    options = {}
    if design == "weights":  # rows with a bad outcome are sampled more often
        sampled = np.where(bad > 0, 0.7, 0.3)
        data = data.assign(w=1 / sampled)[random.random(len(data)) < sampled]
        options = {"weights": "w", "robust": True}
    left = "Surv(time, event)" if family == "cox" else "y"
    return data, f"{left} ~ x + z + {FACTOR}{extra}", options, pd.Series(truth)


def fitted_model(family, formula, data, **options):
    if family == "cox":
        return pf.cox(formula, data, **options)
    return pf.glm(formula, data, family=family, **options)


def coverage_trial(family, design, rows, steep, seed):
    """Return each coefficient's error and whether it is covered, by complete cases and imputed."""
    random = np.random.default_rng(seed)
    data, formula, options, truth = draw(random, family, design, rows, steep)
    results = []
    for own, missing in ((data.dropna(), "drop"), (data, "impute")):
        fit = fitted_model(family, formula, own, missing=missing, **options).fit_unpenalized(
            seed=seed
        )
        limits = fit.conf_int().loc[truth.index]
        results.append([fit.params[truth.index] - truth, truth.between(limits[0], limits[1])])
    return np.array(results, float)


def error_rate_trial(family, rows, seed):
    """Return whether anova(), select="test" and infer() each find a factor without an effect.

    The factor g is correlated with z, and is missing more often where f is.
    """
    random = np.random.default_rng(seed)
    data, formula, _, _ = draw(random, family, "main effects", rows)
    g = pd.Series(np.digitize(data["z"] + random.normal(size=rows), [-1, 0, 1]))
    data["g"] = g.mask(random.random(rows) < np.where(data["f"].isna(), 0.6, 0.2))
    left = formula.split("~")[0]
    model = fitted_model(family, f"{left} ~ free(x, z, f) + collapse(g)", data, missing="impute")
    fit = model.fit(select="test", seed=seed)
    by_anova = fit.anova().loc["g", "p"] < 0.05
    by_infer = fit.infer(seed=seed).loc["collapse(g)", "pvalue"] < 0.05
    return by_anova, len(fit.partition("g")) > 1, by_infer


def print_coverage(options):
    print(f"{'':24} complete cases        imputed")
    print(f"{'':24}", "  mean  least   bias " * 2)
    for family in options.families:
        for design in (name for name in FAMILIES[family] if name in options.designs):
            arguments = (family, design, options.rows, options.steep)
            jobs = (delayed(coverage_trial)(*arguments, seed) for seed in range(options.repeats))
            errors, covered = np.transpose(Parallel(options.jobs)(jobs), (2, 1, 0, 3))
            coverage = covered.mean(axis=1)
            # The largest bias of any coefficient, in standard deviations of its estimate.
            bias = np.abs(errors.mean(axis=1) / errors.std(axis=1)).max(axis=1)
            figures = np.column_stack([coverage.mean(axis=1), coverage.min(axis=1), bias])
            print(f"{family + ', ' + design:24}", *(f"{v:6.3f}" for v in figures.flat), flush=True)


def print_tests(options):
    print(f"{'':24}  anova   test  infer")
    for family in options.families:
        jobs = (
            delayed(error_rate_trial)(family, options.rows, seed) for seed in range(options.repeats)
        )
        shares = np.mean(Parallel(options.jobs)(jobs), axis=0)
        print(f"{family + ', no effect':24}", *(f"{v:6.3f}" for v in shares), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--families", nargs="+", default=list(FAMILIES))
    parser.add_argument("--designs", nargs="+", default=[*DESIGNS, "tests"])
    parser.add_argument("--steep", action="store_true", help="let the chance of a hole near 100%%")
    options = parser.parse_args()
    print_coverage(options)
    if "tests" in options.designs:
        print_tests(options)
