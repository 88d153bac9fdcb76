"""Intervals and tests that are pooled over completed tables."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from support import FAMILIES, clinic, model, noise, with_holes

import penformula as pf
from penformula.design.completion import completed_tables

FROZEN = Path(__file__).parents[1] / "frozen"
MICE = json.loads((FROZEN / "mice.json").read_text())
WHOLE = clinic(240).assign(id=np.arange(240) // 4, fw=np.arange(240) % 3 + 1)
DATA = with_holes(WHOLE, ["a", "b", "f"], 0.25)


def imputing(family="gaussian", right="a + b + f", data=DATA, **options):
    return model(family, right, data, missing="impute", **options)


def tables_of(fit):
    """The design matrix of each completed table."""
    return [table.exog() for table in completed_tables(fit._fit.drawn)]


@pytest.mark.parametrize("case", MICE)
def test_against_mice(case):
    pbc = pf.datasets.pbc()
    options = {"missing": "impute", "imputations": 200}
    if case == "logistic":
        own = pf.glm("type ~ .", pd.read_csv(FROZEN / "pima.csv"), family="binomial", **options)
    elif case == "linear":
        own = pf.glm("albumin ~ age + bili + chol + ast + C(hepato)", pbc, **options)
    else:
        right = "age + bili + copper + platelet + C(hepato) + C(stage)"
        own = pf.cox(f"Surv(time, status == 2) ~ {right}", pbc, **options)
    fit = own.fit_unpenalized()
    theirs = MICE[case]
    assert (np.abs(fit.params - theirs["estimate"]) < np.array(theirs["error"]) / 4).all()
    np.testing.assert_allclose(fit.bse, theirs["error"], rtol=0.08)
    np.testing.assert_allclose(fit.fmi, theirs["fmi"], atol=0.15)


@pytest.mark.parametrize("clustered", [False, True])
def test_rubins_rules_by_hand(clustered):
    right = "a + b + f" + clustered * " + cluster(id)"
    fit = imputing("binomial", right, imputations=7).fit_unpenalized()
    options = {"cov_type": "cluster", "cov_kwds": {"groups": DATA["id"]}} if clustered else {}
    each = [sm.Logit(DATA["ill"], x).fit(disp=False, **options) for x in tables_of(fit)]
    estimates = np.array([own.params for own in each])
    # statsmodels' sandwich has the factor (n - 1) / (n - k), which R's lacks.
    within = np.mean([own.cov_params() for own in each], axis=0) * (234 / 239 if clustered else 1)
    total = within + (1 + 1 / 7) * np.cov(estimates.T)
    np.testing.assert_allclose(fit.params, estimates.mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(fit.cov_params(), total, rtol=1e-4)
    share = 1 - within.diagonal() / total.diagonal()
    df = 1 / (share**2 / 6 + 1 / (235 / 237 * 234 * (1 - share)))
    np.testing.assert_allclose(
        fit.pvalues, 2 * stats.t.sf(abs(fit.params / fit.bse), df), rtol=1e-3
    )
    assert fit.llf == pytest.approx(np.mean([own.llf for own in each]))


def test_a_factors_test_is_d1():
    fit = imputing().fit_unpenalized()
    each = [sm.OLS(DATA["y"].to_numpy(), x).fit() for x in tables_of(fit)]
    estimates = np.array([own.params[3:] for own in each])
    inverse = np.linalg.inv(np.mean([own.cov_params()[3:, 3:] for own in each], axis=0))
    r = (1 + 1 / 20) * np.trace(np.cov(estimates.T) @ inverse) / 3
    d1 = estimates.mean(axis=0) @ inverse @ estimates.mean(axis=0) / 3 / (1 + r)
    assert fit.anova().loc["f", "statistic"] == pytest.approx(d1)
    assert fit.anova().loc["a", "p"] == pytest.approx(fit.pvalues["a"])
    # A collapsed factor is tested by the fall in deviance, on the same draws.
    collapsed = imputing(right="a + b + collapse(f)", equal_var=True).fit_unpenalized()
    assert collapsed.anova().loc["f", "statistic"] == pytest.approx(d1, rel=0.05)


@pytest.mark.parametrize(
    ("family", "right", "options"),
    [
        *((family, "a * b + collapse(f)", {}) for family in FAMILIES),
        ("gaussian", "ns(a, df=3) + collapse(f) + (1 | id)", {}),
        ("gaussian", "ns(a, df=3) + collapse(f)", {"equal_var": False}),
        ("poisson", "ns(a, df=3) + collapse(f) + cluster(g) + offset(w)", {}),
        ("cox", "a + collapse(f) + strata(g)", {"weights": "w"}),
    ],
)
def test_one_hole_gives_nearly_the_complete_tables_results(family, right, options, tmp_path):
    data = WHOLE.assign(a=WHOLE["a"].mask(WHOLE.index == 9))
    ours = imputing(family, right, data, imputations=5, **options)
    theirs = model(family, right, WHOLE, **options)
    fit, whole = ours.fit_unpenalized(), theirs.fit_unpenalized()
    assert (np.abs(fit.params - whole.params) < 0.3 * whole.bse).all()
    if "cluster" not in right:  # three clusters give errors that are far from stable
        np.testing.assert_allclose(fit.bse, whole.bse, rtol=0.1)
        np.testing.assert_allclose(fit.means("f")["upper"], whole.means("f")["upper"], atol=0.1)
        np.testing.assert_allclose(fit.infer()["lower"], whole.infer()["lower"], atol=0.05)
        z, expected = (stats.norm.isf(own.anova()["p"] / 2) for own in (fit, whole))
        np.testing.assert_allclose(z, expected, rtol=0.1, atol=0.2)
    assert ours.fit(select="test").partition("f") == theirs.fit(select="test").partition("f")
    fit.save(tmp_path / "fit.json")
    loaded = pf.load(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(loaded.table(), fit.table(), check_index_type=False)


def test_every_interval_and_test_allows_for_the_imputation():
    fit = imputing(equal_var=True).fit_unpenalized()
    as_if_seen = np.mean([sm.OLS(DATA["y"], x).fit().bse["x1"] for x in tables_of(fit)])
    assert fit.bse["a"] > 1.05 * as_if_seen
    lower, upper = fit.conf_int().loc["a"]
    assert fit.contrast(a=(0, 1))["upper"] == pytest.approx(upper)
    assert fit.table().loc["a", "lower"].item() == pytest.approx(lower)
    pairs = fit.posthoc("f", "bonferroni").pairs
    assert pairs["p"][0] == pytest.approx(min(6 * fit.table().loc[("f", "q"), "p"], 1))
    free = imputing(right="free(a) + b + f").fit(0.1).infer().loc["a"]
    assert (free["lower"], free["upper"]) == pytest.approx((lower, upper))


def test_draws_are_seeded_and_are_observed_values():
    own = imputing()
    fit = own.fit_unpenalized()
    assert fit.params.equals(own.fit_unpenalized().params)
    assert not fit.params.equals(own.fit_unpenalized(seed=1).params)
    for x in tables_of(fit):
        assert np.isin(x[:, 1], DATA["a"]).all()
        np.testing.assert_array_equal(x[DATA["a"].notna(), 1], DATA["a"].dropna())


@pytest.mark.parametrize("right", ["x * z", "x + I(x**2)"])
def test_draws_keep_an_interaction_or_a_curve(right):
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, 4000))
    y = x + x * (z if "z" in right else x) + random.normal(size=4000)
    holes = random.random(4000) < np.where(y > 0.5, 0.6, 0.2)
    data = pd.DataFrame({"x": np.where(holes, np.nan, x), "z": z, "y": y})
    fit = imputing(right=right, data=data, imputations=5).fit_unpenalized()
    assert fit.params.iloc[-1] == pytest.approx(1, abs=0.05)


def test_frequency_weights_act_as_repeated_rows():
    repeated = DATA.loc[DATA.index.repeat(3 * DATA["fw"])]
    ours = imputing("binomial", weights=3 * DATA["fw"], imputations=150).fit_unpenalized()
    theirs = imputing("binomial", data=repeated, imputations=150).fit_unpenalized()
    assert (np.abs(ours.params - theirs.params) < theirs.bse / 4).all()
    np.testing.assert_allclose(ours.bse, theirs.bse, rtol=0.08)


def test_a_patients_own_value_fills_the_patients_other_rows():
    patient = WHOLE.groupby("id")["a"].transform("first")
    data = with_holes(WHOLE.assign(a=patient.mask(WHOLE["id"] < 10)), ["a"])
    fit = imputing(right="a + b + cluster(id)", data=data, imputations=3).fit_unpenalized()
    known = data.groupby("id")["a"].transform("count") > 0
    for x in tables_of(fit):
        assert (pd.Series(x[:, 1]).groupby(data["id"]).nunique() == 1).all()
        np.testing.assert_array_equal(x[known, 1], patient[known])


def test_a_level_without_events_leaves_the_other_estimates():
    data = DATA.assign(ill=DATA["ill"].mask(DATA["g"] == "u", 0))
    fit = imputing("binomial", "a + g", data).fit_unpenalized()
    rest = imputing("binomial", "a + g", data[data["g"] != "u"]).fit_unpenalized()
    assert fit.params["a"] == pytest.approx(rest.params["a"], abs=rest.bse["a"] / 2)
    assert fit.table().loc[("g", "u"), "note"] == "not estimable"


def test_proportional_hazards_and_survival_are_near_the_complete_tables():
    data = with_holes(WHOLE, ["a"], 0.02)
    fit, whole = imputing("cox", data=data).fit(0), model("cox", "a + b + f", WHOLE).fit(0)
    np.testing.assert_allclose(fit.check_hazards()["p"], whole.check_hazards()["p"], atol=0.15)
    curves = (own.predict_survival_function(WHOLE[:5], [3, 10]) for own in (fit, whole))
    np.testing.assert_allclose(*curves, atol=0.02)


def test_splitting_pools_its_tests():
    x, outcomes = noise(100, 150)
    data = x.mask(np.random.default_rng(1).random(x.shape) < 0.03)
    data = data.assign(y=outcomes["y"] + 2 * x["x0"] + x["x1"])
    table = imputing(right="free(x1) + .", data=data).fit(repeats=1).infer(4)
    assert table.index[table["pvalue"] < 0.05].tolist() == ["x1", "x0"]
    assert table.loc["x0", "lower"] < 2 < table.loc["x0", "upper"]


def test_what_cannot_be_pooled_is_refused():
    with pytest.raises(pf.OptionError, match="imputed values cannot be exported"):
        imputing().fit_unpenalized().to_statsmodels()
    with pytest.raises(pf.OptionError, match="imputed values cannot be exported"):
        imputing("cox").fit(0.01).to_lifelines()
    with pytest.raises(pf.OptionError, match="equal_var=False"):
        imputing().fit_unpenalized().posthoc("f", "games-howell")
    empty_cell = WHOLE.assign(f=WHOLE["f"].mask((WHOLE["f"] == "p") & (WHOLE["g"] == "u")))
    with pytest.raises(pf.FitError, match="only imputed values bear on part of 'f:g'"):
        imputing(right="f * g", data=empty_cell[:80], imputations=50).fit_unpenalized()


def test_draws_that_leave_a_term_undefined_are_not_used():
    data = DATA.assign(high=WHOLE["a"] + 2 * WHOLE["w"])
    fit = imputing(right="log(high - a) + b", data=data).fit_unpenalized()
    whole = model("gaussian", "log(2 * w) + b", WHOLE).fit_unpenalized()
    assert (np.abs(fit.params - whole.params.to_numpy()) < 2 * fit.bse).all()
