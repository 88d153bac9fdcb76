"""Intervals for predictions, decision and calibration curves, and comparisons on a cohort."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from lifelines import KaplanMeierFitter
from scipy.special import expit
from support import DESIGNS, MGUS_TERMS, clinic, mgus2, model, with_holes

import penformula as pf

MGUS = mgus2()
FEW = MGUS.head(5)
DATA = clinic(300)
OTHER = clinic(400, seed=1)


def reloaded(fit, folder):
    fit.save(folder / "model.json")
    return pf.load(folder / "model.json")


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_intervals_for_means_are_those_of_statsmodels(family, tmp_path):
    fit = model(family, "a * f + b + offset(d / 5)", DATA).fit_unpenalized()
    new = OTHER.head(6)
    formula = fit.model.formula.replace(" + offset(d / 5)", "")
    theirs = smf.glm(
        formula, DATA, family=getattr(sm.families, family.title())(), offset=DATA.d / 5
    )
    theirs = theirs.fit(use_t=family == "gaussian", tol=1e-12).get_prediction(new, offset=new.d / 5)
    want = theirs.summary_frame(0.1)[["mean", "mean_ci_lower", "mean_ci_upper"]]
    for own in (fit, reloaded(fit, tmp_path)):
        np.testing.assert_allclose(own.predict_interval(new, alpha=0.1), want, rtol=1e-5)


def test_intervals_for_risks_are_those_of_survfit():
    formula = "Surv(t, ev == 1, censored=[0, 2]) ~ age + mspike + strata(sex)"
    table = pf.cox(formula, MGUS).fit_unpenalized().predict_interval(FEW, 120)
    np.testing.assert_allclose(table, DESIGNS["survfit"], rtol=1e-4)


@pytest.mark.parametrize(("robust", "tolerance"), [(True, 0.02), (None, 0.15)])
def test_intervals_with_competing_events_have_the_errors_of_riskregression(robust, tolerance):
    fit = pf.cox(f"Surv(untied, ev == 1) ~ {MGUS_TERMS}", MGUS, robust=robust).fit_unpenalized()
    table = fit.predict_interval(FEW, 120)
    hazards = -np.log1p(-table)
    errors = (
        np.log(hazards.upper / hazards.estimate) / 1.96 * hazards.estimate * (1 - table.estimate)
    )
    np.testing.assert_allclose(errors, DESIGNS["risk_errors"], rtol=tolerance)


def test_copies_of_a_patient_in_one_cluster_do_not_narrow_an_interval():
    formula = "Surv(t, ev == 1) ~ age + mspike + cluster(id)"
    once, twice = (pf.cox(formula, pd.concat([MGUS] * k), ties="breslow").fit(0) for k in (1, 2))
    pd.testing.assert_frame_equal(once.predict_interval(FEW, 120), twice.predict_interval(FEW, 120))


@pytest.mark.parametrize("clusters", [12, 60, 400])
def test_a_rows_interval_does_not_depend_on_the_other_new_rows(clusters):
    data = clinic(1600).assign(id=np.arange(1600) % clusters)
    data["rare"] = data.id < 2  # its effect rests on two clusters
    fit = model("binomial", "a + b + rare + cluster(id)", data).fit(0)
    new = data.head(6)
    singly = pd.concat([fit.predict_interval(new.iloc[[i]]) for i in range(6)])
    pd.testing.assert_frame_equal(fit.predict_interval(new), singly)


def test_far_from_the_data_a_pooled_interval_is_that_of_the_coefficient():
    fit = model("cox", "a + b", with_holes(DATA, ["a"], 0.5), missing="impute").fit_unpenalized()
    hazards = -np.log1p(-fit.predict_interval({"a": [-20.0], "b": [5.0]}, 8).iloc[0])
    low, high = fit.conf_int().loc["a"]
    assert np.log(hazards.upper / hazards.lower) == pytest.approx(20 * (high - low), rel=0.05)
    assert fit.fmi["a"] > 0.3


@pytest.mark.parametrize(("family", "time"), [("binomial", None), ("cox", 5)])
def test_no_interval_without_a_value_or_an_estimate(family, time):
    data = DATA.assign(ill=DATA.ill * (DATA.f != "p"), event=DATA.event * (DATA.f != "p"))
    new = pd.DataFrame({"a": [0, np.nan, 0], "f": ["p", "q", "q"]}, list("xyz"))
    table = model(family, "a + f", data).fit_unpenalized().predict_interval(new, time)
    assert table["lower"].isna().to_dict() == {"x": True, "y": True, "z": False}
    with pytest.raises(pf.OptionError, match="not valid after selection"):
        model(family, "a + f", data).fit(0.01).predict_interval(new, time)


def test_effects_per_sd_are_those_of_standardized_columns(tmp_path):
    data = DATA.assign(a=DATA.a / 1000, flag=1 * (DATA.c > 0))
    scaled = data.assign(a=data.a / data.a.std(), b=data.b / data.b.std())
    right = "a * b + flag + f + ns(d, df=2)"
    fit = model("binomial", right, data).fit_unpenalized()
    want = model("binomial", right, scaled).fit_unpenalized().table().drop(columns="note")
    for own in (fit, reloaded(fit, tmp_path)):
        table = own.table(per="sd")
        pd.testing.assert_frame_equal(table[want.columns], want)
        assert table["sd"].dropna().tolist() == pytest.approx(
            [data.a.std(), data.b.std(), data.a.std() * data.b.std()]
        )
    assert 'table(per="sd")' in " ".join(fit.summary().notes)


def test_net_benefit_from_its_definition():
    fit = model("binomial", "a + b", DATA).fit_unpenalized()
    lines = fit.plot_decision_curve(OTHER).lines
    thresholds = lines[0].get_xdata()
    gains = np.where(OTHER.ill.to_numpy()[:, None], 1, -thresholds / (1 - thresholds))
    treated = fit.predict(OTHER).to_numpy()[:, None] >= thresholds
    want = [(gains * treated).mean(axis=0), gains.mean(axis=0), 0 * thresholds]
    np.testing.assert_allclose([line.get_ydata() for line in lines], want, atol=1e-12)
    with pytest.raises(pf.OptionError, match="absolute risks"):
        model("gaussian", "a", DATA).fit(0).plot_decision_curve()


def test_net_benefit_allows_for_censoring():
    fit = model("cox", "a + b", DATA).fit_unpenalized()
    treated = OTHER[fit.predict_risk(OTHER, 8).iloc[0] >= 0.4]
    risk = 1 - KaplanMeierFitter().fit(treated.time, treated.event).predict(8)
    found = np.interp(0.4, *fit.plot_decision_curve(OTHER, 8).lines[0].get_data())
    assert found == pytest.approx(len(treated) / len(OTHER) * (risk - (1 - risk) * 0.4 / 0.6))


def test_the_smooth_curve_finds_a_bend():
    random = np.random.default_rng(0)
    x = random.normal(size=(2, 20_000))
    training, other = (
        pd.DataFrame({"a": own, "ill": random.random(len(own)) < expit(own + bend * own**2)})
        for own, bend in zip(x, (0, 0.2))
    )
    fit = model("binomial", "a", training).fit_unpenalized()
    predicted, observed = fit.plot_calibration(other).lines[2].get_data()
    a = (np.log(predicted / (1 - predicted)) - fit.params["Intercept"]) / fit.params["a"]
    np.testing.assert_allclose(observed, expit(a + 0.2 * a**2), atol=0.03)
    assert np.abs(observed - predicted).max() > 0.1


def test_a_plot_names_the_round_time_that_it_picks():
    fit = pf.cox("Surv(time, status == 2) ~ age", pf.datasets.pbc()).fit_unpenalized()
    assert fit.plot_calibration().get_xlabel() == "predicted risk by 1000"
    assert fit.plot_decision_curve().get_xlabel() == "threshold for the risk by 1000"


def test_a_sicker_cohort_fills_the_higher_risk_groups(tmp_path):
    fit = model("cox", "a", DATA).fit_unpenalized()
    sicker = OTHER[OTHER.a > DATA.a.median()]
    high = (sicker.a > np.sort(DATA.a)[199:201].mean()).sum()
    for own in (fit, reloaded(fit, tmp_path)):
        ax = own.plot_risk_groups(sicker)
        numbers = [text.get_text() for text in ax.texts[2 :: len(ax.get_xticks()) + 1]]
        assert numbers == ["0", str(len(sicker) - high), str(high)]
        assert [line.get_label() for line in ax.lines] == ["middle", "high"]


def test_a_difference_on_a_cohort_is_paired(tmp_path):
    full, small = (model("gaussian", right, DATA).fit_unpenalized() for right in ("a + b", "a"))
    other = OTHER.head(150).assign(b=lambda d: d.b.mask(d.index < 10))
    squares = [(fit.predict(other) - other.y)[10:] ** 2 for fit in (full, small)]
    change = squares[1] - squares[0]
    for first in (full, reloaded(full, tmp_path)):
        table = first.compare(small, data=other)
        assert table.columns.name == "140 of 150 rows"
        assert table["mse"].tolist() == pytest.approx([own.mean() for own in squares])
        row = table.iloc[1]
        assert [row.mse_diff, row.mse_diff_se] == pytest.approx([change.mean(), change.sem()])
        assert row.mse_diff_upper - row.mse_diff_lower == pytest.approx(
            2 * 1.977 * change.sem(), 1e-3
        )
    assert full.compare(data=other).index.tolist() == ["penalized", "unpenalized", "stepwise"]
    with pytest.raises(pf.OptionError, match="another response"):
        full.compare(pf.glm("cost ~ a", DATA).fit(0), data=other)


def test_the_two_models_of_competing_events_can_be_compared_on_a_cohort():
    formula = "Surv(t, ev == 1) ~ age + mspike"
    fits = [pf.cox(formula, MGUS[::2], competing=k).fit(0) for k in ("cause-specific", "fine-gray")]
    other = MGUS[1:300:2]
    table = fits[0].compare(fits[1], data=other, times=[120])
    alone = [fit.validate(data=other, times=[120]).loc["brier(120)", "estimate"] for fit in fits]
    assert table["brier(120)"].tolist() == pytest.approx(alone)
    inside = fits[0].compare(times=120).loc["unpenalized", "brier(120)"]
    assert inside == pytest.approx(fits[0].validate(repeats=1, times=120).loc["brier(120)", "mean"])


def test_on_a_small_table_the_seed_matters_far_less_than_the_sample():
    fit = model("cox", "a + b + c + d", clinic(150)).fit_unpenalized()
    tables = [fit.validate(seed=seed) for seed in range(4)]
    spread = pd.concat([table["mean"] for table in tables], axis=1).std(axis=1)
    assert (spread < 0.2 * tables[0]["se"]).all() and (tables[0]["folds"] == 100).all()


def test_the_interval_allows_for_the_share_of_events_that_the_folds_balance():
    table = model("binomial", "a", DATA).fit(10.0).validate()  # each fold predicts the share
    share = DATA.ill.mean()
    error = np.sqrt((1 - share) / share / len(DATA))
    assert table.loc["observed_expected", "se"] == pytest.approx(error, rel=0.05)
