"""Check infer() and validate() under confounding, correlated rows, overdispersion and weights.

In each data set, trt is the treatment and x4 has a real effect. The treatment is first tested as a
free (unpenalized) term, with and without an effect. On a fifth as many data sets, a treatment with
no effect is then tested as one of many penalized terms.

Each design returns the data, any addition to the formula, the name of the weights column, and the
true coefficients of any confounders. docs/trust.md reports the results.
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special, stats

import penformula as pf

EFFECT = 0.7  # the coefficient of x4, and of the treatment when the treatment has an effect


def response(family, eta, uniform):
    """Draw the response by inverting its distribution function at `uniform`.

    The model for each single row then stays true even if the uniform values are correlated.
    """
    if family == "cox":
        time = -np.log(uniform) * np.exp(-eta)
        return {"time": np.minimum(time, 1.5), "event": time < 1.5}
    if family == "binomial":
        return {"y": uniform < special.expit(eta - 0.5)}
    if family == "gaussian":
        return {"y": stats.norm.ppf(uniform, eta)}
    return {"y": stats.nbinom.ppf(uniform, 1, 1 / (1 + 4 * np.exp(eta)))}  # dispersion about 7


def covariates(random, rows, columns):
    data = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    return data.assign(trt=random.integers(2, size=rows))


def confounded(random, family, effect):
    """Draw 100 covariates, four of which affect the treatment strongly and the outcome modestly."""
    data = covariates(random, 300, 100)
    z = data[["x0", "x1", "x2", "x3"]].sum(axis=1)
    data["trt"] = (z + random.normal(size=300) > 0) * 1
    eta = effect * data["trt"] + EFFECT * data["x4"] + 0.22 * z
    data = data.assign(**response(family, eta, random.random(300)))
    return data, "", None, dict.fromkeys(["x0", "x1", "x2", "x3"], 0.22)


def in_clusters(clusters, size, columns):
    """Return a design in which the rows come in clusters of `size`.

    Every predictor is constant within a cluster, and errors within a cluster have correlation 0.7.
    """

    def draw(random, family, effect):
        data = covariates(random, clusters, columns).assign(id=range(clusters))
        data = data.loc[data.index.repeat(size)].reset_index(drop=True)
        shared = np.repeat(random.normal(size=clusters), size)
        errors = np.sqrt(0.7) * shared + np.sqrt(0.3) * random.normal(size=len(data))
        eta = effect * data["trt"] + EFFECT * data["x4"]
        return (
            data.assign(**response(family, eta, stats.norm.cdf(errors))),
            "+ cluster(id)",
            None,
            {},
        )

    return draw


def overdispersed(random, family, effect):
    """Draw overdispersed counts. The predictors include five factors that have no effect."""
    data = covariates(random, 500, 10)
    for j in range(5):
        data[f"f{j}"] = pd.Categorical(random.integers(4, size=500))
    eta = effect * data["trt"] + EFFECT * data["x4"]
    return data.assign(**response(family, eta, random.random(500))), "", None, {}


def sampled(random, family, effect):
    """Sample about 600 of 6,000 rows, and weight each by the inverse of its sampling probability.

    That probability depends on the outcome, on x0 and on random noise.
    """
    data = covariates(random, 6000, 20)
    eta = effect * data["trt"] + EFFECT * data["x4"] - 1.5
    data = data.assign(**response(family, eta, random.random(6000)))
    event = data["event" if family == "cox" else "y"]
    chance = special.expit(-3.2 + 1.5 * event + 0.5 * data["x0"] + 0.7 * random.normal(size=6000))
    return data.assign(w=1 / chance)[random.random(6000) < chance], "", "w", {}


THREE = ["gaussian", "binomial", "cox"]
STUDIES = {
    "confounded": (confounded, THREE),
    "two rows per patient": (in_clusters(200, 2, 50), THREE),
    "20 clusters of 15": (in_clusters(20, 15, 10), THREE),
    "overdispersed": (overdispersed, ["poisson", "negbin"]),
    "sampling weights": (sampled, ["binomial", "cox"]),
}


def make_model(family, right, data, weights=None):
    if family == "cox":
        return pf.cox(f"Surv(time, event) ~ {right}", data, weights=weights)
    return pf.glm(f"y ~ {right}", data, family=family, weights=weights)


def as_free_term(draw, family, seed):
    """Return whether infer() gives a false positive, covers a real effect, and detects it."""
    rows = []
    for effect in (0.0, EFFECT):
        data, more, weights, _ = draw(np.random.default_rng([seed, effect > 0]), family, effect)
        # A free term's result depends on neither lam nor the sample splits. A large lam and a
        # single split are therefore enough, and are the quickest to compute.
        fit = make_model(family, f"free(trt) + . {more}", data, weights).fit(100)
        rows.append(fit.infer(1).loc["trt"])
    idle, real = rows
    covered = real["lower"] <= EFFECT <= real["upper"]
    return {"false": idle["pvalue"] < 0.05, "covered": covered, "power": real["pvalue"] < 0.05}


def as_penalized_term(draw, family, seed):
    """Return whether infer() finds any null term, covers every coefficient, and detects x4."""
    data, more, weights, truth = draw(np.random.default_rng(seed), family, 0.0)
    table = make_model(family, f". {more}", data, weights).fit(folds=5).infer(20)
    truth = pd.Series(truth | {"x4": EFFECT}).reindex(table.index, fill_value=0.0)
    found = table["pvalue"] < 0.05
    missed = (table["lower"] > truth) | (table["upper"] < truth)
    return {
        "any false": found[truth == 0].any(),
        "all covered": ~missed.any(),
        "x4 found": found["x4"],
    }


def concordance_of_noise(seed):
    """Return the held-out concordance of a model of noise, with and without cluster(id).

    Each patient has two rows, and the markers in the model are unrelated to survival.
    """
    data, more, _, _ = in_clusters(200, 2, 100)(np.random.default_rng(seed), "cox", 0.0)
    scores = {}
    for name, right in {"with cluster(id)": f". - x4 {more}", "without": ". - x4 - id"}.items():
        fit = make_model("cox", right, data).fit(folds=5)
        scores[name] = fit.validate(repeats=1).loc["concordance", "mean"]
    return scores


def mean_over_seeds(task, arguments, repeats, jobs):
    results = Parallel(jobs)(delayed(task)(*arguments, seed) for seed in range(repeats))
    return pd.DataFrame(results).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=250)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--studies", nargs="*", default=list(STUDIES), choices=list(STUDIES))
    options = parser.parse_args()
    fewer = -(-options.repeats // 5)
    print(f"{'':32} free: false, covered, power; penalized: any false, all covered, x4 found")
    for name in options.studies:
        draw, families = STUDIES[name]
        for family in families:
            free = mean_over_seeds(as_free_term, (draw, family), options.repeats, options.jobs)
            penalized = mean_over_seeds(as_penalized_term, (draw, family), fewer, options.jobs)
            shares = (f"{share:7.3f}" for share in [*free, *penalized])
            print(f"{f'{name}, {family}':32}", *shares, flush=True)
    print(
        mean_over_seeds(concordance_of_noise, (), -(-fewer // 4), options.jobs).round(3).to_string()
    )
