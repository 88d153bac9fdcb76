"""Measure how often the 95% intervals of a prediction paper cover the truth.

The designs have competing events, matched sets, clusters of rows, tied times and missing values.
docs/study-prognosis.md reports the results.
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from scipy import special

import penformula as pf

SUBJECTS = pd.DataFrame({"x": [-1.0, 0.0, 1.5], "z": [0, 1, 1]})
HORIZON = 1.0
RESPONSE = "Surv(time, status == 1)"


def predictors(random, rows):
    return pd.DataFrame({"x": random.normal(size=rows), "z": random.binomial(1, 0.4, rows)})


def hazards(data):
    """The constant hazards of the event, and of a competing event."""
    return 0.3 * np.exp(0.6 * data["x"] + 0.5 * data["z"]), 0.5 * np.exp(0.7 * data["x"])


def cause_specific_risk(data, time):
    own, other = hazards(data)
    return own / (own + other) * -np.expm1(-(own + other) * time)


def fine_gray_risk(data, time):
    return 1 - (1 + 0.35 * np.expm1(-time)) ** np.exp(0.6 * data["x"] + 0.5 * data["z"])


def cohort(random, rows, fine_gray=False, together=1):
    """Draw patients. Each run of `together` patients shares the chance that decides their fate."""
    data = predictors(random, rows).assign(id=np.arange(rows) // together)
    chance, timing = random.random((2, rows))[:, data["id"]]
    if fine_gray:
        is_event = chance < fine_gray_risk(data, np.inf)
        ratio = np.exp(0.6 * data["x"] + 0.5 * data["z"])
        share = (1 - (1 - chance * is_event) ** (1 / ratio)) / 0.35
        time = np.where(is_event, -np.log1p(-share), -np.log(timing) / np.exp(0.7 * data["x"]))
    else:
        is_event = chance < cause_specific_risk(data, np.inf)
        time = -np.log(timing) / sum(hazards(data))
    end = random.uniform(0.2, 3, rows)
    return data.assign(time=np.minimum(time, end), status=(time < end) * (2 - is_event))


def covers(table, truth):
    return ((table["lower"] <= truth) & (truth <= table["upper"])).to_numpy()


def risk_trial(design, rows, seed):
    """Are the two log ratios covered, and the risks of the three subjects?"""
    random = np.random.default_rng(seed)
    fine_gray = design.startswith("Fine-Gray")
    data = cohort(random, rows, fine_gray, together=4 if "clusters" in design else 1)
    options = {"competing": "fine-gray"} if fine_gray else {}
    if "ties" in design:  # rows are seen at visits, and one who is censored was last seen earlier
        visit = np.where(data["status"] > 0, np.ceil(5 * data["time"]), np.floor(5 * data["time"]))
        data = data.assign(time=visit / 5)
    if "holes" in design:
        is_lost = random.random(rows) < np.where(data["status"] > 0, 0.4, 0.1)
        data = data.assign(x=data["x"].mask(is_lost))
        options["missing"] = "impute"
    right = "x + z" + (" + cluster(id)" if "clusters" in design else "")
    fit = pf.cox(f"{RESPONSE} ~ {right}", data, **options).fit_unpenalized()
    truth = (fine_gray_risk if fine_gray else cause_specific_risk)(SUBJECTS, HORIZON)
    risks = covers(fit.predict_interval(SUBJECTS, HORIZON), truth)
    return [
        *covers(fit.table(), np.exp([0.6, 0.5])),
        *risks,
        fit.check_hazards()["p"].iloc[-1] > 0.05,
    ]


def matched_sets(random, sets, size, cases):
    """Draw the cases and controls of each set from a large population of the set's own."""
    level = random.normal(size=(sets, 1))
    x = level + random.normal(size=(sets, 600))
    z, noise = random.binomial(1, 0.4, (2, sets, 600))
    is_case = random.random(x.shape) < special.expit(0.6 * (x - level) + 0.5 * z - 1.5)
    order = np.argsort(~is_case, axis=1, kind="stable")
    chosen = np.hstack([order[:, :cases], order[:, cases - size :]])
    columns = {"x": x, "z": z, "noise": noise, "case": is_case, "set": np.indices(x.shape)[0]}
    return pd.DataFrame({k: np.take_along_axis(v, chosen, 1).ravel() for k, v in columns.items()})


def matched_trial(design, rows, seed):
    """Are the two odds ratios covered, and does anova() spare a term without an effect?"""
    random = np.random.default_rng(seed)
    cases, controls = map(int, design.split(",")[0].split(":"))
    data = matched_sets(random, rows // (cases + controls), cases + controls, cases)
    options = {}
    if "holes" in design:
        data["x"] = data["x"].mask(random.random(len(data)) < np.where(data["case"], 0.1, 0.3))
        options["missing"] = "impute"
    model = pf.glm("case ~ x + z + noise + strata(set)", data, family="binomial", **options)
    fit = model.fit_unpenalized()
    return [*covers(fit.table(), np.exp([0.6, 0.5, 0]))[:2], fit.anova()["p"]["noise"] > 0.05]


def with_outcome(random, rows, family):
    if family == "cox":
        return cohort(random, rows).assign(u=random.normal(size=rows))
    data = predictors(random, rows).assign(u=random.normal(size=rows))
    return data.assign(
        ill=random.random(rows) < special.expit(0.8 * data["x"] + 0.5 * data["z"] - 2)
    )


def large_sample_metrics(fit, data, family):
    """The fit's Brier score, AUC and observed over expected risk, from the true risks."""
    if family == "cox":
        risk = fit.predict_risk(data, HORIZON).iloc[0].to_numpy()
        truth = cause_specific_risk(data, HORIZON).to_numpy()
    else:
        risk = fit.predict(data).to_numpy()
        truth = special.expit(0.8 * data["x"] + 0.5 * data["z"] - 2).to_numpy()
    cases = truth[np.argsort(risk)]
    outranked = np.cumsum(1 - cases) - (1 - cases) / 2
    auc = cases @ outranked / cases.sum() / (1 - cases).sum()
    brier = np.mean((risk - truth) ** 2 + truth * (1 - truth))
    return np.array([brier, auc, truth.mean() / risk.mean()]), risk, truth


def validation_trial(family, rows, seed):
    """Are a fit's true metrics covered by cross-validation, a cohort, compare() and the band?"""
    random = np.random.default_rng(seed)
    data, other, large = (with_outcome(random, n, family) for n in (rows, rows, 20_000))
    time = HORIZON if family == "cox" else None
    names = [name + ("(1)" if time else "") for name in ("brier", "auc", "observed_expected")]
    fit, rival = (
        pf.cox(f"{RESPONSE} ~ {right}", data).fit(0)
        if time
        else pf.glm(f"ill ~ {right}", data, family="binomial").fit(0)
        for right in ("x + z + u", "z + u")
    )
    true, risk, truth = large_sample_metrics(fit, large, family)
    difference = large_sample_metrics(rival, large, family)[0] - true
    compared = fit.compare(rival, data=other, times=time).iloc[1]
    limits = {
        end: [compared[f"{name}_diff_{end}"] for name in names[:2]] for end in ("lower", "upper")
    }
    band = fit.plot_calibration(other, time, Figure().subplots()).collections[-1]
    inside = []
    for point in np.quantile(risk, [0.1, 0.5, 0.9]):
        nearest = np.argsort(np.abs(risk - point))[:400]
        inside.append(band.get_paths()[0].contains_point((point, truth[nearest].mean())))
    return [
        *covers(fit.validate(times=time).loc[names], true),
        *covers(fit.validate(data=other, times=time).loc[names], true),
        *covers(pd.DataFrame(limits), difference[:2]),
        *inside,
    ]


STUDIES = {
    "risks": (
        risk_trial,
        "x z low middle high hazards",
        [
            f"{model}{design}"
            for model in ("cause-specific", "Fine-Gray")
            for design in ("", ", ties", ", clusters", ", holes")
        ],
    ),
    "matched": (
        matched_trial,
        "x z anova",
        ["1:1", "1:4", "3:5", "30:50", "1:1, holes", "1:4, holes"],
    ),
    "validation": (
        validation_trial,
        "cv:brier auc o/e cohort:brier auc o/e diff:brier auc band:low middle high",
        ["binomial", "cox"],
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=400)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--studies", nargs="+", default=list(STUDIES))
    options = parser.parse_args()
    for study in options.studies:
        trial, columns, designs = STUDIES[study]
        print(f"{study:26}{columns}")
        for design in designs:
            jobs = (delayed(trial)(design, options.rows, seed) for seed in range(options.repeats))
            shares = np.mean(Parallel(options.jobs)(jobs), axis=0)
            print(f"{design:25}", *(f"{share:.3f}" for share in shares), flush=True)
