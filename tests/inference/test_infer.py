"""infer(). docs/examples/validity_study.py measures its error rates at full size."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from lifelines import CoxPHFitter
from scipy import stats
from scipy.optimize import linprog
from support import FAMILIES, clinic, model, noise, wide

import penformula as pf
from penformula.inference.findings import rank_levels

NUMBERS = ["estimate", "lower", "upper", "pvalue"]


@pytest.mark.parametrize("repeats", [1, 7, 20, 50])
def test_the_levels_of_the_ranks_are_as_high_as_any_dependence_allows(repeats):
    """A scenario puts k of the p-values at the k-th level, which rejects. Each p is uniform."""
    levels = rank_levels(repeats)
    ranks = np.flatnonzero(levels) + 1
    share_below = np.tril(np.tile(ranks / repeats, (len(ranks), 1)))
    worst = linprog(-np.ones(len(ranks)), share_below, levels[ranks - 1])
    assert -worst.fun == pytest.approx(1)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
def test_infer_finds_the_effect_and_nothing_else(family):
    x, outcomes = noise(200, 100)
    signal = 1.5 * x.x3
    outcomes = outcomes.assign(
        y=outcomes.y + signal, ill=outcomes.y + signal > 0, time=outcomes.time * np.exp(-signal)
    )
    table = model(family, " + ".join(x), x.join(outcomes)).fit(select="bic").infer(10)
    assert table.index[table.pvalue < 0.05].tolist() == ["x3"]


def confounded(seed, effect=0.0):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(300, 100))).add_prefix("x")
    z = data.iloc[:, :4].sum(axis=1)
    data["trt"] = (z + random.normal(size=300) > 0) * 1.0
    return data.assign(y=effect * data.trt + 0.22 * z + data.x4 + random.normal(size=300))


def test_a_free_term_is_adjusted_for_its_confounders():
    errors = []
    for seed in range(10):
        data = confounded(seed, effect=0.5)
        fit = pf.glm("y ~ free(trt) + .", data).fit(select="bic")
        row = fit.infer(1).loc["trt"]
        oracle = smf.ols("y ~ trt + x0 + x1 + x2 + x3 + x4", data).fit()
        errors.append(row.estimate - oracle.params["trt"])
        assert row.upper - row.lower == pytest.approx(np.ptp(oracle.conf_int().loc["trt"]), rel=0.1)
    assert np.abs(errors).mean() < 0.05  # leaving the confounders out adds 0.6
    assert "not an adjusted effect" in " ".join(fit.summary().notes)


def test_a_penalized_stand_in_is_not_found():
    for seed in range(3):
        data = confounded(seed)
        data["y"] += 0.1 * data.iloc[:, :4].sum(axis=1)
        table = pf.glm("y ~ .", data).fit(select="ebic").infer(10)
        assert table.loc["trt", "pvalue"] > 0.05


def test_with_few_covariates_a_free_term_gets_the_full_models_answer():
    data = clinic(400).assign(trt=np.tile(["yes", "no"], 200))
    row = model("gaussian", "free(trt) + a + b + f", data).fit().infer(2).loc["trt"]
    ols = smf.ols("y ~ trt + a + b + f", data).fit()
    name = "trt[T.yes]"
    want = [ols.params[name], *ols.conf_int().loc[name], ols.pvalues[name]]
    np.testing.assert_allclose(row[["estimate", "lower", "upper", "pvalue"]].astype(float), want)
    assert row["comparison"] == "yes vs no"


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("idle", [0, 80])
def test_an_interval_excludes_zero_exactly_if_the_p_value_is_small(family, idle):
    data = clinic(300).join(noise(300, idle)[0])
    right = " + ".join(["free(c) + a + b + d + e + f", *data.filter(like="x")])
    table = model(family, right, data).fit(select="bic").infer(8)
    assert table.method["a"] == ("splitting" if idle else "full model")
    assert table.loc["f", ["estimate", "lower", "upper"]].isna().all()
    single = table.drop("f")
    assert ((single.lower > 0) | (single.upper < 0)).equals(single.pvalue < 0.05)
    assert single.lower["a"] < 0.6 < single.upper["a"]


def test_the_bounds_invert_the_aggregated_p_value():
    data = clinic(300).join(noise(300, 80)[0])
    right = " + ".join(data.filter(like="x"))

    def at(slope):
        formula = f"y ~ a + group({right.replace(' +', ',')}, weight=1e6) + offset(shift)"
        return pf.glm(formula, data.assign(shift=slope * data.a)).fit(1e-5).infer(20).loc["a"]

    row = at(0.0)
    assert row.method == "splitting"
    assert at(row.lower).pvalue == pytest.approx(0.05)
    assert at(row.upper).pvalue == pytest.approx(0.05)


@pytest.mark.parametrize("factor", ["f", "collapse(f)", "C(f, Helmert)"])
def test_a_linear_full_model_has_bonferronis_intervals(factor):
    data = clinic(200)
    right = f"free(g) + a + b + c + {factor}"
    fit = model("gaussian", right, data, weights="w", equal_var=True).fit()
    table = fit.infer()
    wls = smf.wls("y ~ g + a + b + c + f", data, weights=data.w).fit()
    for name, tests in {"g[v]": 1, "g[w]": 1, "a": 4, "c": 4, "f[q]": 12, "f[s]": 12}.items():
        theirs = name.replace("[", "[T.")
        pvalue = min(tests * wls.pvalues[theirs], 1)
        want = [wls.params[theirs], *wls.conf_int(0.05 / tests).loc[theirs], pvalue]
        np.testing.assert_allclose(table.loc[name, NUMBERS].astype(float), want, rtol=1e-6)
    joint = wls.wald_test_terms(scalar=True).table.pvalue
    np.testing.assert_allclose(table.pvalue.iloc[[0, 6]], [joint["g"], 4 * joint["f"]], rtol=1e-6)
    assert table.comparison["f[s]"] == "s vs p"
    assert (table.method == "full model").all()
    pd.testing.assert_frame_equal(table, fit.infer(3, seed=1))


def test_a_cox_full_model_has_lifelines_estimates_and_likelihood_ratios():
    data = clinic(600)
    table = model("cox", "a + c + g", data).fit().infer()

    def cox(formula):
        return CoxPHFitter().fit(data, "time", "event", formula=formula)

    full = cox("a + c + g")
    np.testing.assert_allclose(table.estimate.dropna(), full.params_, atol=1e-4)
    ratio = 2 * (full.log_likelihood_ - cox("c + g").log_likelihood_)
    assert np.log(table.pvalue["a"]) == pytest.approx(np.log(3 * stats.chi2.sf(ratio, 1)), rel=1e-4)


def test_a_main_effect_is_tested_without_its_interaction():
    data = clinic(200)
    table = model("gaussian", "a * g + b", data).fit().infer()
    assert table.estimate["a"] == pytest.approx(smf.ols("y ~ a + g + b", data).fit().params["a"])
    assert table.estimate["b"] == pytest.approx(smf.ols("y ~ a * g + b", data).fit().params["b"])
    assert table.method["a"] == "full model, without its interactions"


@pytest.mark.parametrize("family", ["binomial", "cox"])
@pytest.mark.parametrize("barren", ["p", "r"])
def test_a_level_without_events_costs_only_its_own_row(family, barren):
    data = clinic(400)
    data.loc[data.f == barren, ["ill", "event"]] = 0
    built = model(family, "free(f) + a + b", data)
    table = built.fit_unpenalized().infer()
    want = np.log(built.fit_unpenalized().table().loc["f", "estimate"])
    want = want[want != 0].rename(lambda level: f"f[{level}]")
    assert want.isna().sum() == 1
    np.testing.assert_allclose(table.estimate[want.index], want, rtol=1e-6)


def test_duplicate_columns_have_no_estimates():
    table = model("gaussian", "a + twice + b", clinic().eval("twice = 2 * a")).fit().infer()
    assert table.estimate.isna().tolist() == [True, True, False]
    assert table.pvalue[["a", "twice"]].tolist() == [1, 1]


def test_splitting_estimates_each_selected_term_with_the_sign_of_its_evidence():
    x, outcomes = noise(150, 100)
    data = x.assign(f=clinic(150).f, y=outcomes.y + 0.2 * x.iloc[:, :8].sum(axis=1))
    data["y"] += 0.9 * (data.f == "s")
    fit = pf.glm("y ~ .", data).fit(0.13)
    table = fit.infer(20)
    numeric = [name for name in fit.selected if name != "f"]
    assert table.tested[numeric].min() < 0.3
    assert (np.sign(table.estimate[numeric]) == np.sign(fit.params[numeric])).all()
    assert np.isfinite(table.loc[[*numeric, "f[q]", "f[s]"], NUMBERS]).all(axis=None)
    refit = smf.ols(f"y ~ {' + '.join(fit.selected)}", data).fit()
    assert table.estimate["f[s]"] == pytest.approx(refit.params["f[T.s]"], abs=0.2)


def test_few_clusters_allow_the_full_model_only_for_terms_that_vary_within_them():
    x, outcomes = noise(600, 8)
    data = x.assign(y=outcomes.y, site=np.arange(600) % 12)
    assert set(pf.glm("y ~ . + cluster(site)", data).fit(0.1).infer(2).method) == {"full model"}
    data[x.columns] = x.groupby(data.site).transform("mean")
    assert set(pf.glm("y ~ . + cluster(site)", data).fit(0.1).infer(2).method) == {"splitting"}


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_overdispersion_is_not_taken_for_effects(family):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.integers(5, size=(600, 5))).add_prefix("f").astype("category")
    data["y"] = random.binomial(40, random.beta(0.7, 3, 600))
    left = "y" if family == "poisson" else "cbind(y, 40 - y)"
    glm = pf.glm(f"{left} ~ {' + '.join(data.columns[:5])}", data, family=family)
    classical = glm.fit_unpenalized()
    assert (classical.pvalues.iloc[1:] < 0.001).sum() >= 3
    assert "Pass robust=True" in " ".join(classical.summary().notes)
    assert glm.fit(select="bic").infer(10).pvalue.min() > 0.05
    assert glm.fit(select="ebic").selected == []
    assert glm.fit(select="test", alpha=0.01).selected == []
    assert glm.fit_stepwise(enter=0.01).selected == []


def test_a_small_table_of_large_counts_still_splits():
    table = {"f": list("abcdef"), "y": [10, 12, 9, 1000, 990, 1020]}
    fit = pf.glm("y ~ collapse(C(f))", table, family="poisson").fit(select="test")
    assert fit.partition("f") == [list("abc"), list("def")]


def test_a_flag_with_one_outcome_gets_about_the_chance_of_that_extreme():
    data = clinic(2000).assign(flag=0).join(noise(2000, 1, seed=1)[0])
    data.loc[data.index[data.ill == 1][:5], "flag"] = 1
    row = model("binomial", "free(flag) + x0", data).fit_unpenalized().infer().loc["flag"]
    assert row.pvalue == pytest.approx(data.ill.mean() ** 5, rel=0.15)
    assert np.isnan(row.estimate)


def test_splits_select_with_the_sparsest_of_the_tuned_penalties():
    tuned, lasso = (wide("gaussian", l1_ratio=own).fit().infer(4) for own in ("auto", 1))
    pd.testing.assert_series_equal(tuned.tested, lasso.tested)
