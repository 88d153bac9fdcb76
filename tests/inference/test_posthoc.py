import itertools

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from support import clinic

import penformula as pf
from penformula.inference import pairwise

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


def test_an_empty_cell_costs_only_its_own_pairs():
    data = clinic().query("f != 'p' or g != 'u'")
    fit = pf.anova("y ~ f * g", data, equal_var=True).fit()
    result = fit.posthoc("f")
    assert result.pairs.p.isna().tolist() == [True] * 3 + [False] * 3
    assert (result.means.letters == "").tolist() == [True, False, False, False]
    means = data.groupby(["f", "g"]).y.mean().groupby("f").mean()
    last = result.pairs.iloc[-1]
    assert last.difference == pytest.approx(means["s"] - means["r"])
    q = 2**0.5 * abs(last.difference) / last["std err"]
    assert last.p == pytest.approx(stats.studentized_range.sf(q, 3, len(data) - 11))
    assert fit.posthoc("f", by="g").pairs.p.isna().sum() == 3
    assert sorted(itertools.chain(*fit.partition("f", by="g")["u"])) == ["q", "r", "s"]


def test_confounded_means_are_refused():
    data = clinic().query("(f != 'p' or g != 'u') and (f != 'q' or g != 'v') and f < 'r'")
    with pytest.raises(pf.FitError, match="confounded"):
        pf.anova("y ~ f * g", data).fit().posthoc("f")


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


@pytest.mark.parametrize("method", [None, "games-howell"])
def test_a_constant_level_leaves_the_other_pairs_as_they_were(fit, method):
    data = CHICKS.assign(weight=CHICKS.weight.mask(CHICKS.feed == "sunflower", 300))
    result = pf.anova("weight ~ feed", data).fit().posthoc("feed", method)
    assert result.title.startswith("Games-Howell")
    others = result.pairs["level 2"] != "sunflower"
    want = fit.posthoc("feed", "games-howell").pairs
    np.testing.assert_allclose(result.pairs.p[others], want.p[others])
    assert result.pairs.p.notna().all()


def test_tukey_by_name_pools_the_variances():
    data = CHICKS.iloc[5:]
    fit = pf.anova("weight ~ feed", data).fit()
    assert fit.posthoc("feed").title.startswith("Games-Howell")
    want = stats.tukey_hsd(*(rows for _, rows in data.groupby("feed").weight))
    np.testing.assert_allclose(
        fit.posthoc("feed", "tukey").pairs.p, want.pvalue[np.triu_indices(6, 1)], atol=1e-9
    )


@pytest.mark.parametrize("df", [1, 2.5, 30, 5000])
@pytest.mark.parametrize("means", [2, 7, 200])
def test_the_studentized_range(means, df):
    t = np.array([0.1, 1, 2.5, 4, 20])
    found = pairwise.tukey(t, means, np.full(5, df), 0.05)
    want = stats.studentized_range.sf(2**0.5 * np.append(t, found.critical[0]), means, df)
    np.testing.assert_allclose([*found.p, 0.05], want, atol=1e-6)
    if means == 2:  # far into the tail too
        np.testing.assert_allclose(found.p, 2 * stats.t.sf(t, df), rtol=1e-5)


def test_dunnett_with_many_levels_of_unequal_sizes():
    data = pf.datasets.make_levels(np.arange(56) / 20, rows=6).sample(280, random_state=0)
    fit = pf.anova("y ~ f1", data, equal_var=True).fit()
    control, *samples = (rows for _, rows in data.groupby("f1", observed=True).y)
    pairs = fit.posthoc("f1", "dunnett", 0).pairs
    random = np.random.default_rng(0)
    sizes = np.array([len(rows) for rows in [control, *samples]])
    means = random.normal(size=(100_000, 56)) / np.sqrt(sizes)
    z = (means[:, 1:] - means[:, :1]) / np.sqrt(1 / sizes[1:] + 1 / sizes[0])
    largest = np.abs(z).max(axis=1) / np.sqrt(random.chisquare(224, len(z)) / 224)
    want = [np.mean(largest > t) for t in (pairs.difference / pairs["std err"]).abs()]
    np.testing.assert_allclose(pairs.p, want, atol=5e-3)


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
