"""infer(). docs/examples/validity_study.py measures its error rates at full size."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import FAMILIES, clinic, model, noise

import penformula as pf
from penformula.inference.splitting import aggregate


def test_aggregation_follows_the_published_formula():
    p = np.random.default_rng(0).uniform(size=(40, 3)) ** 9
    levels = np.linspace(0.0501, 1, 4000)
    quantiles = np.quantile(p, levels, axis=0, method="inverted_cdf") / levels[:, None]
    np.testing.assert_allclose(aggregate(p), (1 - np.log(0.05)) * quantiles.min(axis=0), rtol=5e-3)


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
def test_an_interval_excludes_zero_exactly_if_the_p_value_is_small(family):
    table = model(family, "free(c) + a + b + d + e + f", clinic(300)).fit(select="bic").infer(8)
    assert table.loc["f", ["estimate", "lower", "upper"]].isna().all()
    single = table.drop("f")
    assert ((single.lower > 0) | (single.upper < 0)).equals(single.pvalue < 0.05)
    assert single.lower["a"] < 0.6 < single.upper["a"]


def test_the_bounds_invert_the_aggregated_p_value():
    data = clinic(300)

    def at(slope):
        fit = pf.glm("y ~ a + b + offset(shift)", data.assign(shift=slope * data.a)).fit(0)
        return fit.infer(20).loc["a"]

    row = at(0.0)
    assert at(row.lower).pvalue == pytest.approx(0.05)
    assert at(row.upper).pvalue == pytest.approx(0.05)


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
