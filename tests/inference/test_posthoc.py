import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from support import clinic

import penformula as pf

CHICKS = pf.datasets.chickwts()
SAMPLES = [rows.to_numpy() for _, rows in CHICKS.groupby("feed").weight]


@pytest.fixture(scope="module")
def fit():
    return pf.anova("weight ~ feed", CHICKS).fit()


def test_tukey(fit):
    result, want, pairs = fit.posthoc("feed"), stats.tukey_hsd(*SAMPLES), np.triu_indices(6, 1)
    np.testing.assert_allclose(result.pairs.p, want.pvalue[pairs], atol=1e-9)
    np.testing.assert_allclose(result.pairs.lower, want.confidence_interval().low.T[pairs])
    assert result.anova.loc["feed", "F"] == pytest.approx(stats.f_oneway(*SAMPLES).statistic)
    assert result.variances.p.iloc[0] == pytest.approx(stats.levene(*SAMPLES).pvalue)
    assert ("horsebean", "linseed", "soybean") in result.contradictions


def test_tukey_with_many_pairs():
    data = pf.datasets.make_levels(np.arange(22) / 8, rows=4)
    pairs = pf.anova("y ~ f1", data).fit().posthoc("f1").pairs.iloc[::25]
    want = stats.studentized_range.sf(
        np.sqrt(2) * (pairs.difference / pairs["std err"]).abs(), 22, 66
    )
    np.testing.assert_allclose(pairs.p, want, atol=1e-5)


def test_dunnett(fit):
    pairs = fit.posthoc("feed", "dunnett", control="casein").pairs
    np.testing.assert_allclose(
        pairs.p, stats.dunnett(*SAMPLES[1:], control=SAMPLES[0], random_state=0).pvalue, atol=2e-3
    )
    with pytest.raises(pf.OptionError, match="control="):
        fit.posthoc("feed", "dunnett")


def test_newman_keuls(fit):
    snk, tukey = (fit.posthoc("feed", method).pairs for method in ("snk", "tukey"))
    widest, nearest = snk.difference.abs().idxmax(), snk.difference.abs().idxmin()
    assert (snk.p <= tukey.p + 1e-12).all() and snk.p[widest] == pytest.approx(tukey.p[widest])
    assert snk.p[nearest] == pytest.approx(
        2 * stats.t.sf(abs(snk.difference / snk["std err"])[nearest], 65)
    )


def test_adjusted_means_and_type_two_table():
    data = clinic().iloc[:100]
    result = pf.anova("y ~ f * g + f * b", data).fit().posthoc("f", "bonferroni")
    ols = sm.OLS.from_formula("y ~ f * g + f * b", data).fit()
    means = [
        ols.predict(data.drop_duplicates("g").assign(f=level, b=data.b.mean())).mean()
        for level in "pqrs"
    ]
    np.testing.assert_allclose(result.means["mean"], means)
    table = sm.stats.anova_lm(ols, typ=2)
    np.testing.assert_allclose(result.anova.loc[table.index], table, rtol=1e-6)
    additive = pf.anova("y ~ f + b", data).fit().posthoc("f", "bonferroni").pairs
    plain = sm.OLS.from_formula("y ~ f + b", data).fit().pvalues.filter(like="f[")
    np.testing.assert_allclose(additive.p[:3], np.minimum(6 * plain, 1))


def test_confounded_means_are_refused():
    with pytest.raises(pf.FitError, match="confounded"):
        pf.anova(
            "y ~ f + half", clinic().assign(half=lambda d: np.where(d.f < "r", "x", "z"))
        ).fit().posthoc("f")
