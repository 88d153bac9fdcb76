"""anova(), against statsmodels' tests of nested fits."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from support import FAMILIES, clinic, model

import penformula as pf

# For each term, the two models of its type II test.
NESTED = {
    "f": ("g + a", "f + g + a"),
    "a": ("f * g", "f * g + a"),
    "f:g": ("f + g + a", "f * g + a"),
}


@pytest.mark.parametrize("family", ["binomial", "cox"])
def test_likelihood_ratio_tests(family):
    data = clinic(1500)

    def llf(right):
        if family == "cox":
            return smf.phreg(f"time ~ {right}", data, status="event", ties="efron").fit().llf
        return smf.logit(f"ill ~ {right}", data).fit(disp=False).llf

    table = model(family, "f * g + a", data).fit_unpenalized().anova()
    assert table["df"].to_dict() == {"f": 3, "g": 2, "a": 1, "f:g": 6}
    assert table["df_resid"].isna().all()
    assert table.columns.name == "LR chi-squared"
    for term, (smaller, larger) in NESTED.items():
        assert table.loc[term, "statistic"] == pytest.approx(2 * (llf(larger) - llf(smaller)))


def test_f_tests_of_a_gamma_model():
    data = clinic()
    family = sm.families.Gamma(sm.families.links.Log())
    table = model("gamma", "f * g + a", data).fit_unpenalized().anova()
    full = smf.glm("cost ~ f * g + a", data, family=family).fit(tol=1e-12)
    for term, rights in NESTED.items():
        smaller, larger = (smf.glm(f"cost ~ {own}", data, family=family).fit() for own in rights)
        f = (smaller.deviance - larger.deviance) / table.loc[term, "df"] / full.scale
        assert table.loc[term, "statistic"] == pytest.approx(f, rel=1e-5)
    assert (table["df_resid"] == full.df_resid).all()


@pytest.mark.parametrize("right", ["collapse(f) * g + a", "collapse(f) + a + cluster(cage)"])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_p_follows_from_the_numbers_beside_it(family, right):
    fit = model(family, right, clinic(240).assign(cage=np.arange(240) // 10)).fit(select="test")
    table = fit.anova()
    by_f = stats.f.sf(table["statistic"], table["df"], table["df_resid"])
    by_chi_squared = stats.chi2.sf(table["statistic"], table["df"])
    np.testing.assert_allclose(table["p"], np.where(np.isnan(by_f), by_chi_squared, by_f))
    assert any(table.equals(own) for own in fit.summary().tables)
    if "cluster" in right:
        assert (table["df_resid"] < 24).all()


@pytest.mark.parametrize("rule", ["cv", "bic", "ebic"])
def test_a_penalized_fit_points_to_infer(rule):
    with pytest.raises(pf.PenformulaError, match=r"infer\(\)"):
        model("gaussian", "f + a", clinic()).fit(select=rule).anova()
