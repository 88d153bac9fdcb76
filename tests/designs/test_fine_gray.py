"""Fine and Gray's model. R's answers are from frozen/designs.R."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from support import DESIGNS, MGUS_TERMS, mgus2

import penformula as pf

MGUS = mgus2().assign(sex=lambda d: 1 * (d.sex == "M"), old=lambda d: d.age > 70)
SMALL = MGUS.iloc[::10].assign(ev=lambda d: d.ev.where(d.id % 3 > 0, 1))


def model(time="t", right=MGUS_TERMS, data=MGUS, **options):
    return pf.cox(f"Surv({time}, ev == 1) ~ {right}", data, competing="fine-gray", **options)


def test_without_ties_everything_is_as_in_crr():
    fit = model("untied").fit_unpenalized()
    want = DESIGNS["crr"]["untied"]
    np.testing.assert_allclose(fit.params, want["coef"], rtol=1e-6)
    np.testing.assert_allclose(fit.bse, want["se"], rtol=1e-6)
    np.testing.assert_allclose(fit.predict_risk(MGUS.head(5), [120, 240, 360]), want["risks"], 1e-6)
    assert fit.llf == pytest.approx(want["llf"])


def test_with_ties_the_fit_is_that_of_the_expanded_rows():
    for ties, right in (("efron", MGUS_TERMS), ("breslow", f"{MGUS_TERMS} + strata(old)")):
        fit = model(right=right, ties=ties).fit_unpenalized()
        np.testing.assert_allclose(fit.params, DESIGNS["finegray"][ties]["coef"], rtol=1e-6)
        assert fit.llf == pytest.approx(DESIGNS["finegray"][ties]["llf"])
    fit = model().fit_unpenalized()
    np.testing.assert_allclose(fit.bse, DESIGNS["crr"]["t"]["se"], rtol=1e-3)
    row = fit.table().loc["mspike", ["estimate", "lower", "upper"]]
    np.testing.assert_allclose(row, [[2.476, 1.823, 3.365]], atol=1e-3)
    assert "subdistribution hazard ratio" in fit.summary().tables[1]


def test_the_sandwich_is_the_sum_of_each_rows_squared_influence():
    def estimates(weights):
        fit = model(right="age + mspike + strata(sex)", data=SMALL, weights=weights, ties="breslow")
        return fit.fit_unpenalized()

    w = SMALL.w.to_numpy()
    fit = estimates(w)
    nudged = [estimates(w * (1 + 1e-5 * own)).params for own in np.eye(len(w))]
    influence = (np.array(nudged) - fit.params.to_numpy()) / 1e-5
    np.testing.assert_allclose(fit.cov_params(), influence.T @ influence, rtol=1e-2)


def test_frequencies_stand_for_repeated_rows():
    counts = 1 + MGUS.id % 3
    table = model(weights=counts, ties="breslow").fit_unpenalized()
    people = model(data=MGUS.loc[MGUS.index.repeat(counts)], ties="breslow").fit_unpenalized()
    pd.testing.assert_frame_equal(table.table(), people.table())
    pd.testing.assert_frame_equal(*(own.predict_interval(SMALL, 120) for own in (table, people)))


def test_the_lasso_is_the_minimum_that_cvxpy_finds():
    names = ["age", "hgb", "creat", "mspike"]
    x = ((SMALL[names] - SMALL[names].mean()) / SMALL[names].std(ddof=0)).to_numpy()
    time, ev = SMALL.untied.to_numpy(), SMALL.ev.to_numpy()
    uncensored = KaplanMeierFitter().fit(time, ev == 0).predict(time).to_numpy()
    b = cp.Variable(4)
    loss = 0
    for i in np.flatnonzero(ev == 1):
        weights = np.where(time >= time[i], 1.0, (ev == 2) * uncensored[i] / uncensored.clip(1e-9))
        loss += cp.log_sum_exp(x[weights > 0] @ b + np.log(weights[weights > 0])) - x[i] @ b
    cp.Problem(cp.Minimize(loss / len(x) + 0.03 * cp.norm1(b))).solve("CLARABEL")
    fit = model("untied", " + ".join(names), SMALL).fit(0.03)
    assert 0 < len(fit.selected) < 4
    np.testing.assert_allclose(fit.predict(which="linear"), x @ b.value, atol=1e-3)


def test_concordance_keeps_those_with_a_competing_event_at_risk():
    fit = model().fit_unpenalized()
    eta = fit.predict(SMALL).to_numpy()
    time = np.where(SMALL.ev == 2, np.inf, SMALL.untied)
    pairs = (SMALL.ev.to_numpy() == 1)[:, None] & (time[:, None] < time)
    table = fit.validate(data=SMALL.assign(t=SMALL.untied))
    assert table.loc["concordance", "estimate"] == pytest.approx((eta[:, None] > eta)[pairs].mean())


@pytest.mark.parametrize(
    ("right", "options"),
    [
        (MGUS_TERMS, {"l1_ratio": "auto"}),
        ("group(age, sex) + group(hgb, creat) + mspike", {"penalty": "mcp"}),
        ("collapse(pd.cut(age, [0, 60, 70, 80, 99])) + mspike", {}),
    ],
)
def test_every_penalty_is_tuned_validated_and_saved(right, options, tmp_path):
    fit = model(right=right, **options).fit()
    assert "mspike" in fit.selected
    table = fit.validate(repeats=1, times=120)["mean"]
    assert table["observed_expected(120)"] == pytest.approx(1, abs=0.05) and table["auc(120)"] > 0.6
    fit.save(tmp_path / "model.json")
    loaded = pf.load(tmp_path / "model.json")
    assert loaded.family == "fine-gray"
    pd.testing.assert_frame_equal(loaded.predict_risk(SMALL, 120), fit.predict_risk(SMALL, 120))


def test_a_large_linear_predictor_does_not_overflow():
    fit = model(right="mspike + strata(sex)").fit_unpenalized()
    shifted = model(right="mspike + strata(sex) + offset(900 * sex)").fit_unpenalized()
    pd.testing.assert_frame_equal(shifted.table(), fit.table())


def test_refusals():
    with pytest.raises(pf.DataError, match="needs competing events"):
        model(data=MGUS.assign(ev=MGUS.ev % 2))
    with pytest.raises(pf.FormulaError, match="no late entry"):
        model("start, t", data=MGUS.assign(start=0))
    fit = model().fit_unpenalized()
    for export in (fit.to_lifelines, fit.to_statsmodels):
        with pytest.raises(pf.OptionError, match="no Fine-Gray"):
            export()
    with pytest.raises(pf.OptionError, match="Cannot compare"):
        fit.compare(pf.cox("Surv(t, ev == 1) ~ age", MGUS).fit_unpenalized())
