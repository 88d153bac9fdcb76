"""Calibration, accuracy at given times, and validation on another cohort."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from lifelines import KaplanMeierFitter
from support import FAMILIES, clinic, model, noise

import penformula as pf

R = json.loads((Path(__file__).parents[1] / "frozen" / "validation.json").read_text())
PBC = pf.datasets.pbc().assign(dead=lambda d: d.status == 2, month=lambda d: d.time // 30 + 1)
TRIAL = PBC.iloc[:312]
OTHER = PBC.iloc[312:]


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: case["formula"])
def test_against_survival_and_riskregression(case):
    if "times" in case:
        fit = pf.cox(case["formula"], TRIAL).fit_unpenalized()
    else:
        fit = pf.glm(case["formula"], TRIAL, family="binomial").fit_unpenalized()
    table = fit.validate(data=OTHER, times=case.get("times"))
    for name, (estimate, error) in case["metrics"].items():
        assert table.loc[name, "estimate"] == pytest.approx(estimate, rel=1e-6)
        margin = table.loc[name, "estimate"] - table.loc[name, "lower"]
        assert margin == pytest.approx(1.96 * error, rel=0.25)  # the jackknife's is a little wider


@pytest.mark.parametrize("family", FAMILIES)
def test_a_fit_is_calibrated_on_its_own_rows(family):
    data = clinic()
    fit = model(family, "a + f + offset(d / 9)", data, weights="w").fit_unpenalized()
    estimates = fit.validate(data=data)["estimate"]
    assert estimates["calibration_slope"] == pytest.approx(1)
    assert estimates.get("calibration_intercept", 0) == pytest.approx(0, abs=1e-7)


def test_folds_are_scored_as_other_cohorts_would_be():
    data = clinic(300)
    labels = np.arange(300) % 3
    inside = model("binomial", "a + b", data).fit(0.01).validate(labels)["mean"]
    outside = [
        model("binomial", "a + b", data[labels != k]).fit(0.01).validate(data=data[labels == k])
        for k in range(3)
    ]
    np.testing.assert_allclose(inside, sum(table["estimate"] for table in outside) / 3, 1e-6)


def test_without_censoring_a_folds_brier_score_is_a_mean_square():
    data = clinic(200).assign(event=1)
    labels = np.arange(200) % 2
    squares = []
    for k in range(2):
        new = data[labels == k]
        fit = model("cox", "a + f", data[labels != k]).fit(0.01)
        squares.append(
            ((fit.predict_survival_function(new, 8).iloc[0] - (new.time > 8)) ** 2).mean()
        )
    table = model("cox", "a + f", data).fit(0.01).validate(labels, times=8)
    assert table.loc["brier(8)", "mean"] == pytest.approx(np.mean(squares))


def test_the_linear_slope_and_incomplete_rows():
    fit = model("gaussian", "a + b", clinic()).fit(0.2)
    other = clinic(seed=1).assign(eta=lambda d: fit.predict(d))
    other.loc[:9, "a"] = np.nan
    table = fit.validate(data=other)
    slope = smf.ols("y ~ eta", other.iloc[10:]).fit().params["eta"]
    assert table.loc["calibration_slope", "estimate"] == pytest.approx(slope)
    assert table.columns.name == "110 of 120 rows"


def test_intervals_allow_for_clusters():
    fit = model("gaussian", "a + cluster(id)", clinic().assign(id=range(120))).fit(0)
    other = clinic(seed=1).assign(id=range(120))
    once, thrice = (fit.validate(data=pd.concat([other] * k)) for k in (1, 3))
    np.testing.assert_allclose(once, thrice, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"times": 1e6}, "end of follow-up"),
        ({"data": OTHER.drop(columns="dead")}, "no column 'dead'"),
        ({"data": OTHER.assign(age=np.nan)}, "missing in 'age'"),
        ({"folds": OTHER}, "data="),
    ],
)
def test_refusals(options, message):
    with pytest.raises(pf.PenformulaError, match=message):
        pf.cox("Surv(time, dead) ~ age", TRIAL).fit(0).validate(**options)


def test_compare_has_the_errors_of_differences():
    data = clinic()
    labels = np.arange(120) % 4
    table = model("gaussian", "a + b + c", data).fit(0.3).compare(folds=labels)

    def error(lam, k):
        fit = model("gaussian", "a + b + c", data[labels != k]).fit(lam)
        return ((fit.predict(data) - data.y)[labels == k] ** 2).mean()

    differences = pd.Series([error(0, k) - error(0.3, k) for k in range(4)])
    assert table.loc["unpenalized", "mse_diff_se"] == pytest.approx(differences.sem())


def test_the_calibration_plot_on_another_cohort():
    fit = pf.cox("Surv(time, dead) ~ age + log(bili)", TRIAL).fit(0)
    predicted, observed = fit.plot_calibration(OTHER, 1826).lines[0].get_data()
    risk = 1 - fit.predict_survival_function(OTHER, 1826).iloc[0]
    highest = OTHER[risk > risk.quantile(0.75, "lower")]
    assert predicted[-1] == pytest.approx(risk[highest.index].mean())
    curve = KaplanMeierFitter().fit(highest.time, highest.dead)
    assert observed[-1] == pytest.approx(1 - curve.predict(1826))


def test_risk_groups_on_another_cohort():
    fit = pf.cox("Surv(time, dead) ~ age + log(bili)", TRIAL).fit(0)
    ax = fit.plot_risk_groups(OTHER, groups=2)
    high = OTHER[fit.predict(OTHER) > fit.predict(TRIAL).median()]
    times, survival = ax.lines[1].get_data()
    np.testing.assert_allclose(
        survival, KaplanMeierFitter().fit(high.time, high.dead).predict(times)
    )
    ticks = ax.get_xticks()
    shown = [text.get_text() for text in ax.texts[-len(ticks) :]]
    assert shown == [str((high.time >= tick).sum()) for tick in ticks]


def test_plots_of_the_training_rows_are_held_out():
    x, outcomes = noise(150, 100)
    data = x.join(outcomes)
    cox = model("cox", " + ".join(x), data).fit(0.02)
    gaps = []
    for ax in (cox.plot_risk_groups(groups=2), cox.plot_risk_groups(data, groups=2)):
        low, high = (np.interp(0.7, *line.get_data()) for line in ax.lines)
        gaps.append(low - high)
    assert abs(gaps[0]) < 0.2 < 0.5 < gaps[1]
    _, observed = (
        model("binomial", " + ".join(x), data).fit(0.02).plot_calibration().lines[0].get_data()
    )
    assert observed[-1] - observed[0] < 0.3


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
def test_differences_between_folds_make_no_groups(family):
    data = clinic(300).assign(arm=lambda d: np.where(d.a > 0.5, "A", "B"))
    empty = model(family, "a + b", data).fit(100.0)
    predicted, observed = empty.plot_calibration().lines[0].get_data()
    assert observed == pytest.approx(predicted, abs=0.02) and len(predicted) == 1
    two_arms = model(family, "arm", data).fit(0)
    assert len(two_arms.plot_calibration().lines[0].get_xdata()) == 2
    if family == "cox":
        _, high = two_arms.plot_risk_groups().lines
        times, survival = high.get_data()
        curve = KaplanMeierFitter().fit(*data.loc[data.arm == "A", ["time", "event"]].T.to_numpy())
        np.testing.assert_allclose(survival, curve.predict(times))


@pytest.mark.parametrize(
    ("scores", "sizes"),
    [
        (np.repeat([0, 1, 2], [99, 101, 100]), [99, 101, 100]),
        (np.repeat([0, 1, 2], [280, 10, 10]), [280, 10, 10]),
        (np.maximum(np.arange(300) - 199, 0) / 50, [200, 50, 50]),
    ],
)
def test_risk_groups_keep_distinct_scores_apart(scores, sizes):
    time = np.random.default_rng(0).exponential(np.exp(-scores))
    data = pd.DataFrame({"x": scores, "time": time, "event": 1})
    ax = model("cox", "x", data).fit(0).plot_risk_groups(data)
    assert [len(line.get_xdata()) - 2 for line in ax.lines] == sizes


def test_the_close_of_follow_up_is_a_time_like_any_other():
    closed = PBC.assign(dead=PBC.dead & (PBC.time <= 1826), time=PBC.time.clip(upper=1826))
    fit = pf.cox("Surv(time, dead) ~ age", closed).fit(0)
    for options in ({}, {"data": closed}):
        at, before = (fit.validate(times=time, **options) for time in (1826, 1825.5))
        np.testing.assert_allclose(at, before)


def test_times_at_which_the_fit_has_no_risk():
    short = PBC.assign(time=PBC.time.where(PBC.sex == "f", PBC.time.clip(upper=1000)))
    fit = pf.cox("Surv(time, dead) ~ age + strata(sex)", short).fit(0)
    for data in (None, PBC):
        with pytest.raises(pf.OptionError, match="'sex' = 'm' ends by 1000"):
            fit.validate(data=data, times=1826)
        with pytest.raises(pf.OptionError, match="Every predicted risk by time 5 is 0"):
            fit.validate(data=data, times=5)
    with pytest.raises(pf.OptionError, match="same unit"):
        fit.plot_calibration(PBC.assign(time=PBC.time / 365.25))
