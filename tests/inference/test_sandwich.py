"""cluster() and robust=, against R's sandwich and survival."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import FAMILIES, clinic, model

import penformula as pf

FROZEN = Path(__file__).parents[1] / "frozen"
R = json.loads((FROZEN / "robust.json").read_text())
BIRTHS = pf.datasets.birthwt().assign(ward=lambda d: d.lwt % 60, w=lambda d: d.age / 7)
PBC = pf.datasets.pbc().head(312)
DATA = {
    "cgd": pd.read_csv(FROZEN / "cgd.csv"),
    "pbc": PBC.assign(month=PBC.time // 30 + 1, w=PBC.albumin / PBC.albumin.mean()),
}


def name(case):
    return f"{case.get('family', 'cox')}: {case['formula']}"


@pytest.mark.parametrize("case", R["glm"], ids=name)
def test_against_vcovcl(case):
    formula = case["formula"] + (" + cluster(ward)" if case["cluster"] else "")
    options = {"family": case["family"], "weights": case["weights"]}
    fit = pf.glm(formula, BIRTHS, robust=True, **options).fit_unpenalized()
    np.testing.assert_allclose(fit.params, case["coef"], rtol=1e-6)
    np.testing.assert_allclose(fit.bse, case["robust"], rtol=1e-6)
    np.testing.assert_allclose(np.diag(fit.cov_params()), fit.bse**2)
    classical = pf.glm(case["formula"], BIRTHS, robust=False, **options).fit_unpenalized()
    np.testing.assert_allclose(classical.bse, case["se"], rtol=1e-6)
    assert classical.dispersion == pytest.approx(case["pearson"])
    if case["theta"]:
        assert (classical.theta, classical.aic) == pytest.approx((case["theta"], case["aic"]), 1e-5)
    if case["family"] not in ("gaussian", "binomial"):
        shown = classical.summary().tables[0].loc["Deviance explained:", "value"]
        assert shown == f"{case['explained']:.4f}"


@pytest.mark.parametrize("case", R["cox"], ids=name)
def test_against_coxph_and_cox_zph(case):
    options = {"ties": case["ties"], "weights": case["weights"]}
    fit = pf.cox(case["formula"], DATA[case["data"]], robust=True, **options).fit_unpenalized()
    np.testing.assert_allclose(fit.params, case["coef"], rtol=1e-6)
    np.testing.assert_allclose(fit.bse, case["robust"], rtol=1e-6)
    if case["weights"]:
        fit = pf.cox(case["formula"], DATA[case["data"]], robust=False, **options).fit(0)
    table = fit.check_hazards()
    assert table.index.tolist() == case["terms"]
    np.testing.assert_allclose(table, np.transpose([case[key] for key in table]), rtol=1e-6)


def test_cgd():
    formula = "Surv(tstart, tstop, status) ~ C(treat, Treatment('placebo')) + cluster(id)"
    fit = pf.cox(formula, DATA["cgd"]).fit_unpenalized()
    ratios = np.exp([fit.params.iloc[0], *fit.conf_int().iloc[0]])
    assert ratios.round(3).tolist() == [0.334, 0.181, 0.616]
    assert fit.summary().tables[0].loc["Row clusters:", "value"] == "128"


def cages(levels, seed=0):
    """Four cages of five animals at each level."""
    random = np.random.default_rng(seed)
    cage = np.repeat(np.arange(4 * levels), 5)
    y = random.normal(size=4 * levels)[cage] + random.normal(size=len(cage))
    return pd.DataFrame({"y": y, "f": pd.Categorical(cage % levels), "cage": cage})


def test_few_balanced_clusters_give_the_t_test_of_their_means():
    data = cages(2)
    means = data.groupby("cage").y.mean()
    want = stats.ttest_ind(means[::2], means[1::2]).pvalue
    fit = pf.anova("y ~ f + cluster(cage)", data).fit_unpenalized()
    assert fit.pvalues.iloc[1] == pytest.approx(want)
    assert fit.summary().tables[2].loc["f", "p"] == pytest.approx(want)
    assert fit.posthoc("f").pairs.p[0] > 0.99 * want
    assert "few clusters" in " ".join(fit.summary().notes)


def test_several_levels_give_the_f_of_their_cages_means():
    data = cages(5)
    means = data.groupby("cage").y.mean()
    want = stats.f_oneway(*(means[k::5] for k in range(5)))
    table = pf.anova("y ~ f + cluster(cage)", data).fit().summary().tables[2]
    assert table.loc["f", "statistic"] == pytest.approx(want.statistic)
    assert table.loc["f", "p"] == pytest.approx(want.pvalue, abs=0.1)


def test_a_term_that_one_cluster_decides_has_no_p_value():
    data = clinic(300).assign(id=np.arange(300) // 3, rare=np.arange(300) < 3)
    fit = model("gaussian", "a + rare + cluster(id)", data).fit_unpenalized()
    assert fit.pvalues.isna().tolist() == [False, False, True]


@pytest.mark.parametrize("family", ["binomial", "cox"])
def test_sampling_weights_have_no_scale(family):
    data = clinic(300)
    first, second = (model(family, "a + f", data, weights=data.w * k).fit(0) for k in (1, 1000))
    np.testing.assert_allclose(first.bse, second.bse)
    for statistic in ("llf", "aic", "bic", "rsquared"):
        assert getattr(first, statistic) == pytest.approx(getattr(second, statistic))
    assert "sandwich" in " ".join(first.summary().notes)


@pytest.mark.parametrize("family", FAMILIES)
def test_copies_of_a_row_add_nothing(family):
    once = clinic(150).assign(id=np.arange(150))
    options = {"ties": "breslow"} if family == "cox" else {}
    right = "a + b + c + d + collapse(f) + cluster(id)"
    first, second = (model(family, right, pd.concat([once] * k), **options) for k in (1, 3))
    np.testing.assert_allclose(first.fit(0).bse, second.fit(0).bse, rtol=0.03)
    assert first.fit().lam == pytest.approx(second.fit().lam, rel=1e-3)
    assert first.fit_stepwise().selected == second.fit_stepwise().selected
    for select in ("test", "ebic"):
        assert first.fit(select=select).selected == second.fit(select=select).selected
    fits = [own.fit(0.05) for own in (first, second)]
    assert fits[0].stability(5).frequency.equals(fits[1].stability(5).frequency)


@pytest.mark.parametrize("said", ["formula", "folds"])
def test_resamples_keep_a_patients_rows_together(said):
    random = np.random.default_rng(0)
    once = pd.DataFrame(random.normal(size=(80, 60))).assign(ill=np.arange(80) % 2, id=range(80))
    data = pd.concat([once] * 3, ignore_index=True)
    if said == "formula":
        fit = model("binomial", ". + cluster(id)", data).fit(0.01)
    else:
        fit = model("binomial", ". - id", data).fit(0.01, folds=data.id)
    assert fit.validate(5, 1).loc["auc", "mean"] < 0.65
    assert fit.compare().loc["penalized", "auc"] < 0.65
    assert fit.validate("loo").loc["brier", "folds"] == 80
    leaky = model("binomial", ". - id", data).fit(0.01)
    assert leaky.validate(5, 1).loc["auc", "mean"] > 0.9


@pytest.mark.parametrize("case", R["glm"], ids=name)
def test_statsmodels_gets_the_sandwich_of_vcovcl(case):
    formula = case["formula"] + (" + cluster(ward)" if case["cluster"] else "")
    glm = pf.glm(formula, BIRTHS, family=case["family"], weights=case["weights"], robust=True)
    np.testing.assert_allclose(glm.fit(0).to_statsmodels().bse, case["robust"], rtol=1e-6)


@pytest.mark.parametrize("case", [case for case in R["cox"] if not case["weights"]], ids=name)
def test_statsmodels_gets_the_sandwich_of_coxph(case):
    fit = pf.cox(case["formula"], DATA[case["data"]], ties=case["ties"], robust=True).fit(0)
    np.testing.assert_allclose(fit.to_statsmodels().bse, case["robust"], rtol=1e-6)


@pytest.mark.parametrize("family", ["binomial", "poisson", "negbin", "gamma", "tweedie"])
def test_the_sandwich_from_statsmodels_own_scores(family):
    data = clinic(300).assign(id=np.arange(300) // 3)
    fit = model(family, "a + f + cluster(id)", data).fit(0)
    exported = fit.to_statsmodels()
    params = exported.params.to_numpy()
    scores = pd.DataFrame(exported.model.score_obs(params, scale=1)).groupby(data.id).sum()
    bread = np.linalg.inv(exported.model.hessian(params, scale=1, observed=False))
    want = bread @ scores.T.to_numpy() @ scores.to_numpy() @ bread * 100 / 99
    np.testing.assert_allclose(exported.cov_params(), want, rtol=1e-5)
    np.testing.assert_allclose(fit.cov_params(), want, rtol=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_lifelines_gets_the_sandwich():
    case = R["cox"][1]
    fit = pf.cox(case["formula"], DATA["cgd"]).fit(0)
    table = fit.to_lifelines().summary
    np.testing.assert_allclose(table["se(coef)"], case["robust"], rtol=1e-6)
    assert table["coef upper 95%"]["age"] == pytest.approx(fit.conf_int()[1]["age"], rel=1e-4)


def test_a_cluster_is_no_term_and_new_rows_need_none():
    data = clinic()[["y", "a"]].assign(id=[f"P{k // 2}" for k in range(120)])
    data.loc[0, "id"] = None
    fit = pf.glm("y ~ . + cluster(id)", data).fit()
    assert fit.params.index.tolist() == ["Intercept", "a"]
    assert fit.nobs == 119
    assert fit.predict({"a": [1.0]}).notna().all()


@pytest.mark.parametrize(
    ("right", "options", "folds", "message"),
    [
        ("a + cluster(f) + cluster(g)", {}, 3, "one cluster"),
        ("a * cluster(f)", {}, 3, "do not interact"),
        ("a + cluster(a > 99)", {}, 3, "one value"),
        ("a + cluster(f)", {"robust": False}, 3, "leave out robust"),
        ("a", {"robust": "yes"}, 3, "True, False or None"),
        ("a + cluster(f)", {}, np.arange(120) % 5, "split the rows of one f"),
    ],
)
def test_refusals(right, options, folds, message):
    with pytest.raises(pf.PenformulaError, match=message):
        model("gaussian", right, clinic(), **options).fit(folds=folds)


def wards(seed):
    """A treatment that varies within 60 wards, and six idle terms that are constant in each."""
    random = np.random.default_rng(seed)
    ward = np.repeat(np.arange(60), 30)
    data = pd.DataFrame(random.normal(size=(60, 6))[ward]).add_prefix("idle")
    data = data.assign(ward=ward, treated=np.arange(1800) % 2, z=random.normal(size=1800))
    return data, 0.6 * data.treated + random.normal(size=60)[ward], random


def test_ebic_weighs_each_term_by_its_own_sandwich():
    for seed in range(4):
        data, eta, random = wards(seed)
        data["y"] = random.normal(eta + data.idle0)
        assert pf.glm("y ~ . + cluster(ward)", data).fit(select="ebic").selected == [
            "idle0",
            "treated",
        ]


def test_ebic_fuses_levels_within_clusters():
    data, eta, random = wards(0)
    data["arm"] = np.array(list("abcd"))[np.arange(1800) % 4]
    data["region"] = np.array(list("uvw"))[data.ward % 3]
    data["y"] = random.normal(eta)
    fit = pf.glm("y ~ collapse(arm) + collapse(region) + cluster(ward)", data).fit(select="ebic")
    assert fit.partition("arm") == [["a", "c"], ["b", "d"]]
    assert len(fit.partition("region")) == 1
