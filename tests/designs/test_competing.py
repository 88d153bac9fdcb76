"""Absolute risks with competing events. R's answers are from frozen/designs.R."""

import numpy as np
import pandas as pd
import pytest
from support import DESIGNS, MGUS_TERMS, mgus2, with_holes

import penformula as pf

MGUS = mgus2()
TIMES = [120, 240, 360]
FEW = MGUS.head(5)


def fitted(left="Surv(untied, ev == 1)", right=MGUS_TERMS, data=MGUS, **options):
    return pf.cox(f"{left} ~ {right}", data, **options).fit_unpenalized()


def header(fit):
    return fit.summary().tables[0]["value"]


def test_without_ties_the_risks_are_those_of_csc():
    risks = fitted().predict_risk(MGUS.head(40), TIMES)
    want = DESIGNS["csc"]["untied"]["risks"]
    np.testing.assert_allclose(risks.iloc[:2], want[:2], rtol=1e-6)
    np.testing.assert_allclose(risks, want, atol=2e-5)  # CSC lets a step's hazard exceed 1
    stratified = fitted(right="age + mspike + strata(sex)").predict_risk(FEW, TIMES)
    np.testing.assert_allclose(stratified, DESIGNS["stratified"], atol=2e-4)


def test_with_ties_they_are_near_those_of_csc():
    fit = fitted("Surv(t, ev == 1)")
    risks = fit.predict_risk(MGUS, TIMES)
    np.testing.assert_allclose(risks.mean(axis=1), DESIGNS["csc"]["t"]["means"], atol=5e-4)
    np.testing.assert_allclose(risks.iloc[:, :40], DESIGNS["csc"]["t"]["risks"], atol=2e-3)
    np.testing.assert_allclose(fit.predict_survival_function(MGUS, TIMES), 1 - risks)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_without_terms_the_risk_is_the_aalen_johansen_estimate(ties):
    fit = pf.cox("Surv(t, ev == 1) ~ age", MGUS, weights="w", ties=ties).fit(10.0)
    np.testing.assert_allclose(fit.predict_risk(FEW, TIMES)[0], DESIGNS["aalen_johansen"])


def test_the_risks_of_all_causes_leave_a_probability():
    coarse = MGUS.assign(t=np.ceil(MGUS.t / 60))
    each = [fitted(f"Surv(t, ev == {k})", data=coarse).predict_risk(coarse) for k in (1, 2)]
    assert all((risks.diff().iloc[1:] >= 0).all(axis=None) for risks in each)
    assert 0.99 < sum(each).max(axis=None) <= 1 + 1e-12


def test_hazard_ratios_do_not_change_and_censored_gives_the_old_risks():
    competing = fitted()
    ignoring = fitted("Surv(untied, ev == 1, censored=[0, 2])")
    plain = fitted("Surv(untied, progressed)", data=MGUS.assign(progressed=MGUS.ev == 1))
    pd.testing.assert_frame_equal(competing.table(), plain.table())
    pd.testing.assert_frame_equal(ignoring.predict_risk(FEW), plain.predict_risk(FEW))
    assert header(competing)[["Censored:", "Competing:"]].tolist() == [
        "ev = 0 (388)",
        "ev = 2 (838)",
    ]
    assert header(ignoring)["Censored:"] == "ev = 0, 2 (1,226)"


CODED = MGUS.assign(
    word=np.array(["alive", "progressed", "dead"])[MGUS.ev],
    unknown=MGUS.ev.mask(MGUS.id % 50 == 0, -9),
    shifted=MGUS.ev + 1,
    text=MGUS.ev.astype(str),
    split=np.where(MGUS.ev == 0, 9 * (MGUS.id % 2), MGUS.ev),
)


@pytest.mark.parametrize(
    "status",
    [
        "word == 'progressed', censored='alive'",
        "event=shifted == 2, censored=1",
        "text == 1",
        "I(1 == ev)",
        "ev %in% c(1, 7)",
        "split == 1, censored=c(0, 9)",
        "split == 1, censored=codes",
    ],
)
def test_ways_to_write_the_status(status):
    codes = [0, 9]  # noqa: F841
    fit = pf.cox(f"Surv(untied, {status}) ~ {MGUS_TERMS}", CODED).fit_unpenalized()
    np.testing.assert_allclose(fit.predict_risk(FEW, TIMES), fitted().predict_risk(FEW, TIMES))


@pytest.mark.parametrize(
    "status", ["word == 'progressed'", "shifted == 2", "ev == 0", "ev > 1", "unknown == 1"]
)
def test_a_risk_asks_which_codes_censor(status, tmp_path):
    fit = fitted(f"Surv(t, {status})", data=CODED)
    assert fit.table()["p"].notna().any() and "Censored or competing:" in header(fit)
    assert fit.validate(data=CODED).loc["calibration_slope", "estimate"] == pytest.approx(1)
    fit.save(tmp_path / "model.json")
    for call in (
        lambda: fit.predict_risk(FEW, 120),
        lambda: fit.predict_interval(FEW, 120),
        lambda: fit.validate(times=120),
        lambda: fit.validate(data=CODED, times=120),
        lambda: pf.load(tmp_path / "model.json").predict_survival_function(FEW),
        lambda: fitted(f"Surv(t, {status})", data=CODED, competing="fine-gray"),
        fit.plot_calibration,
        fit.plot_risk_groups,
        fit.plot_decision_curve,
    ):
        with pytest.raises(pf.OptionError, match="censored="):
            call()


@pytest.mark.parametrize(
    ("status", "message"),
    [
        ("word == 'progressed', censored='Alive'", "names 'Alive', but"),
        ("word == 'progressed', censored=0", "names 0, but"),
        ("ev == 1, censored=[0, 1]", "which is the event"),
        ("(ev == 1) & (age > 50), censored=0", "one column of codes"),
    ],
)
def test_wrong_censoring_codes(status, message):
    with pytest.raises(pf.FormulaError, match=message):
        fitted(f"Surv(t, {status})", data=CODED)


def test_a_study_in_which_nobody_is_censored():
    ended = MGUS[MGUS.ev > 0]
    fit = pf.cox("Surv(t, ev == 1, censored=0) ~ age", ended).fit(10.0)
    assert fit.predict_risk(FEW, 120).iloc[0, 0] == pytest.approx(
        ((ended.ev == 1) & (ended.t <= 120)).mean()
    )


def test_a_rare_cause_gets_no_terms_and_the_offset_stays_with_the_event():
    rare = MGUS[(MGUS.ev < 2) | (MGUS.id % 150 == 0)]
    fit = fitted(right="mspike + offset(age / 50)", data=rare)
    assert "gets no terms" in " ".join(fit.summary().notes)
    # Each event's step of the product limit, from the definition.
    ratios = np.exp(fit.predict(rare, "linear"))
    event_free, risk = 1.0, 0.0
    for row in rare[(rare.ev > 0) & (rare.untied <= 240)].sort_values("untied").itertuples():
        at_risk = rare.untied >= row.untied
        hazard = ratios.iloc[0] / ratios[at_risk].sum() if row.ev == 1 else 1 / at_risk.sum()
        risk += event_free * hazard * (row.ev == 1)
        event_free *= 1 - hazard
    assert fit.predict_risk(rare.head(1), 240).iloc[0, 0] == pytest.approx(risk)


def test_each_cause_is_fitted_by_the_fits_own_procedure(tmp_path):
    model = pf.cox(f"Surv(untied, ev == 1) ~ {MGUS_TERMS}", MGUS)
    fit = model.fit_stepwise()
    assert "sex" not in fit.selected
    with pytest.raises(pf.DataError, match="competing events too"):
        fit.predict_risk(FEW.drop(columns="sex"), 120)
    death = pf.cox(f"Surv(untied, ev == 2) ~ {MGUS_TERMS}", MGUS).fit_stepwise()
    either = fit.predict_risk(MGUS, 120) + death.predict_risk(MGUS, 120)
    hazards = [
        -np.log(
            fitted(
                f"Surv(untied, ev == {k}, censored=[0, {3 - k}])", " + ".join(own.selected)
            ).predict_survival_function(MGUS, 120)
        )
        for k, own in ((1, fit), (2, death))
    ]
    np.testing.assert_allclose(either, 1 - np.exp(-sum(hazards)), atol=2e-3)
    fit.save(tmp_path / "model.json")
    loaded = pf.load(tmp_path / "model.json")
    pd.testing.assert_frame_equal(loaded.predict_risk(MGUS, TIMES), fit.predict_risk(MGUS, TIMES))
    assert loaded.predict(FEW.drop(columns="sex")).equals(fit.predict(FEW))


def test_a_model_that_imputes_predicts_every_risk(tmp_path):
    holes = with_holes(MGUS, ["hgb", "sex"], 0.1)
    fit = fitted(data=holes, missing="impute", imputations=5)
    risks = fit.predict_risk(holes, 120)
    assert risks.mean(axis=None, skipna=False) == pytest.approx(0.064, abs=0.002)
    fit.save(tmp_path / "model.json")
    np.testing.assert_allclose(pf.load(tmp_path / "model.json").predict_risk(holes, 120), risks)


def test_scores_on_another_cohort_are_those_of_riskregression():
    fit = fitted(data=MGUS[MGUS.id % 2 == 1])
    other = MGUS[MGUS.id % 2 == 0]
    table = fit.validate(data=other, times=120)["estimate"]
    assert table["brier(120)"] == pytest.approx(DESIGNS["score"]["brier"])
    assert table["auc(120)"] == pytest.approx(DESIGNS["score"]["auc"])


def test_observed_risks_are_aalen_johansen_estimates():
    fit = fitted("Surv(t, ev == 1)", weights="w")
    expected = np.average(fit.predict_risk(MGUS, 240).iloc[0], weights=MGUS.w)
    table = fit.validate(data=MGUS, times=240)["estimate"]
    assert table["observed_expected(240)"] * expected == pytest.approx(DESIGNS["aalen_johansen"][1])
    empty = pf.cox("Surv(t, ev == 1) ~ age", MGUS, weights="w").fit(10.0)
    (observed,) = empty.plot_calibration(MGUS, 240).lines[0].get_ydata()
    times, risks = empty.plot_risk_groups().lines[0].get_data()
    assert [observed, risks[times <= 240][-1]] == pytest.approx([DESIGNS["aalen_johansen"][1]] * 2)


def test_held_out_risks_use_no_held_out_row():
    labels = MGUS.id % 2
    ended = MGUS.assign(ev=MGUS.ev.replace(0, 2))  # no weights for censoring are then needed
    formula = "Surv(t, ev == 1, censored=0) ~ age + mspike"
    inside = pf.cox(formula, ended).fit(0.002).validate(labels, times=120)["mean"]
    outside = [
        pf.cox(formula, ended[labels != k]).fit(0.002).validate(data=ended[labels == k], times=120)
        for k in range(2)
    ]
    assert inside["brier(120)"] == pytest.approx(sum(outside).loc["brier(120)", "estimate"] / 2)


def test_late_entry_has_risks_and_changing_covariates_have_none():
    split = MGUS[MGUS.untied > 30]
    pieces = pd.concat(
        [
            MGUS.assign(
                start=0.0, untied=MGUS.untied.clip(upper=30), ev=MGUS.ev * (MGUS.untied <= 30)
            ),
            split.assign(start=30.0),
        ]
    )
    left = "Surv(start, untied, ev == 1)"
    for right in (MGUS_TERMS, f"{MGUS_TERMS} + cluster(id)"):
        with pytest.raises(pf.OptionError, match="change over time"):
            fitted(left, right, pieces).predict_risk(FEW, 120)
    apart = fitted(left, f"{MGUS_TERMS} + cluster(id)", pieces.assign(id=range(len(pieces))))
    np.testing.assert_allclose(apart.predict_risk(FEW, TIMES), fitted().predict_risk(FEW, TIMES))
