import itertools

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
        pf.anova("y ~ f * g", clinic().query("f != 'p' or g != 'u'")).fit().posthoc("f")


@pytest.mark.parametrize("right", ["half + f", "half / f"])
def test_nested_factors(right):
    data = clinic().assign(half=lambda d: np.where(d.f < "r", "x", "z"))
    fit = pf.anova(f"y ~ {right}", data, equal_var=True).fit()
    want = stats.tukey_hsd(*(rows for _, rows in data.groupby("f").y))
    np.testing.assert_allclose(
        fit.posthoc("f").pairs.p, want.pvalue[np.triu_indices(4, 1)], atol=1e-9
    )
    outer = fit.posthoc("half")
    sequential = sm.stats.anova_lm(sm.OLS.from_formula("y ~ half", data).fit())
    assert outer.anova.loc["half", "sum_sq"] == pytest.approx(sequential.loc["half", "sum_sq"])
    assert outer.anova["df"].tolist() == [1, 2, 116]
    assert outer.pairs.p[0] == pytest.approx(outer.anova.loc["half", "p"], rel=1e-4)


def test_games_howell(fit):
    pairs = fit.posthoc("feed", "games-howell").pairs
    for (first, second), row in zip(itertools.combinations(SAMPLES, 2), pairs.itertuples()):
        welch = stats.ttest_ind(second, first, equal_var=False)
        assert row.p == pytest.approx(
            stats.studentized_range.sf(2**0.5 * abs(welch.statistic), 6, welch.df)
        )
    critical = stats.studentized_range.isf(0.05, 6, welch.df) / 2**0.5
    assert row.upper == pytest.approx(row.difference * (1 + critical / welch.statistic))
    with pytest.raises(pf.OptionError, match="one factor"):
        pf.anova("y ~ f + g", clinic()).fit().posthoc("f", "games-howell")
    with pytest.raises(pf.DataError, match="does not vary at 'horsebean'"):
        pf.anova("weight ~ feed", CHICKS.iloc[9:]).fit().posthoc("feed", "games-howell")


def test_games_howell_with_many_pairs():
    data = pf.datasets.make_levels(np.arange(8), rows=3)
    pairs = pf.anova("y ~ f1", data).fit().posthoc("f1", "games-howell").pairs
    samples = [rows for _, rows in data.groupby("f1", observed=True).y]
    for k in (1, 2, 3):
        df = stats.ttest_ind(samples[0], samples[k], equal_var=False).df
        critical = (pairs.upper - pairs.difference) / pairs["std err"]
        assert critical[k - 1] == pytest.approx(
            stats.studentized_range.isf(0.05, 8, df) / 2**0.5, rel=1e-5
        )


def test_the_letters_of_chickwts(fit):
    # As multcomp::cld gives them, from the lowest mean up.
    letters = fit.posthoc("feed").means.sort_values("mean").letters
    assert letters.tolist() == ["a", "ab", "b", "bc", "c", "c"]


@pytest.mark.parametrize("seed", range(5))
def test_levels_share_a_letter_exactly_when_they_do_not_differ(seed):
    random = np.random.default_rng(seed)
    f = np.repeat(np.arange(12), random.integers(2, 40, 12))
    data = {"f": f, "y": random.normal(size=12)[f] / 2 + random.normal(size=len(f))}
    result = pf.anova("y ~ C(f)", data).fit().posthoc("f", "bonferroni")
    letters = result.means.letters.map(set)
    for first, second, differ in result.pairs[["level 1", "level 2", "differ"]].to_numpy():
        assert letters[first].isdisjoint(letters[second]) == differ
