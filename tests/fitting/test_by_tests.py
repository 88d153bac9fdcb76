"""select="test", against searches by brute force and statsmodels' tests."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from support import clinic, model, noise

import penformula as pf


def partitions(levels, ordered):
    """Every partition, as labels."""
    found = [[0]]
    for _ in range(levels - 1):
        found = [
            [*labels, label]
            for labels in found
            for label in range(labels[-1] if ordered else 0, max(labels) + 2)
        ]
    return [np.array(labels) for labels in found]


def fewest_by_brute_force(data, deviance, tail, ordered=False):
    """`deviance` takes the columns for f, and `tail` its excess over the separate levels'."""
    codes = data.f.cat.codes.to_numpy()
    levels = codes.max() + 1
    least = deviance(np.eye(levels)[codes])
    for k in range(1, levels + 1):
        options = [labels for labels in partitions(levels, ordered) if labels.max() == k - 1]
        excess = [deviance(np.eye(k)[labels[codes]]) - least for labels in options]
        if k == levels or tail(min(excess), levels - k, least) >= 0.05:
            best = options[np.argmin(excess)]
            return sorted(np.flatnonzero(best == label).tolist() for label in range(k))


def tangled(seed, rows=90, ordered=False):
    """An unbalanced f, with a factor, a covariate and weights that all depend on it."""
    random = np.random.default_rng(seed)
    f = np.append(np.arange(6), random.choice(6, rows - 6, p=random.dirichlet(np.full(6, 4))))
    g = np.where(random.random(rows) < 0.6, f // 2, random.integers(3, size=rows))
    x = random.normal(size=rows) + f / 2
    w = random.uniform(0.5, 2, rows)
    eta = random.normal(0, 0.8, 6)[f] + 0.4 * (g == 1) + 0.3 * (x - x.mean())
    columns = {"f": pd.Categorical(f, ordered=ordered), "g": pd.Categorical(g), "x": x, "w": w}
    return pd.DataFrame(columns).assign(
        y=eta + random.normal(size=rows) / np.sqrt(w),
        ill=random.random(rows) < 1 / (1 + np.exp(-eta)),
    )


def others(data):
    return np.column_stack([data.g == 1, data.g == 2, data.x])


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_least_squares_against_every_partition(seed, ordered):
    data = tangled(seed, ordered=ordered)
    root = np.sqrt(data.w.to_numpy())
    df = len(data) - 9

    def squares(columns):
        x = np.column_stack([columns, others(data)]) * root[:, None]
        return np.linalg.lstsq(x, data.y * root, rcond=None)[1][0]

    def tail(excess, k, least):
        return stats.f.sf(excess / k / (least / df), k, df)

    fit = pf.anova("y ~ f + g + x", data, weights="w", equal_var=True).fit()
    assert sorted(fit.partition("f")) == fewest_by_brute_force(data, squares, tail, ordered)


@pytest.mark.parametrize("seed", range(4))
def test_logistic_against_every_partition(seed):
    data = tangled(seed, rows=600)

    def deviance(columns):
        x = np.column_stack([columns, others(data)])
        return -2 * sm.Logit(data.ill.astype(float), x).fit(disp=False).llf

    fit = pf.glm("ill ~ collapse(f) + g + x", data, family="binomial").fit(select="test")
    want = fewest_by_brute_force(data, deviance, lambda excess, k, _: stats.chi2.sf(excess, k))
    assert sorted(fit.partition("f")) == want


def test_chickwts():
    chicks = pf.datasets.chickwts()
    fit = pf.anova("weight ~ feed", chicks).fit()
    clusters = [["horsebean"], ["linseed", "meatmeal", "soybean"], ["casein", "sunflower"]]
    assert fit.partition("feed") == clusters
    means = [chicks.weight[chicks.feed.isin(cluster)].mean() for cluster in clusters]
    np.testing.assert_allclose(np.unique(fit.fittedvalues), means)
    np.testing.assert_allclose(fit.refit().params, fit.params)
    assert len(fit.model.fit(fit.lam).partition("feed")) == 3


@pytest.mark.parametrize("seed", range(5))
def test_a_term_is_in_exactly_when_its_test_rejects_or_it_is_a_margin(seed):
    data = tangled(seed, rows=200)
    data["h"] = pd.Categorical(np.arange(200) % 3)
    formula = "y ~ g * h + f + g:x + x"
    table = sm.stats.anova_lm(smf.ols(formula, data).fit(), typ=2)
    anova = pf.anova(formula, data, equal_var=True)
    for term, p in table["PR(>F)"].drop(["Residual", "x"]).items():
        if 1e-12 < p < 0.99:
            assert term in anova.fit(alpha=p * 1.001).selected
            stricter = anova.fit(alpha=p * 0.999).selected
            is_margin = any(term in own.split(":") for own in stricter if own != term)
            assert (term in stricter) == is_margin


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma", "cox"])
def test_other_families_find_the_clusters_and_do_not_shrink_them(family):
    fit = model(family, "collapse(f) + collapse(g) + a + b + c", clinic(1500)).fit(
        select="test", alpha=0.01
    )
    assert fit.partition("f") == [["p", "q"], ["r", "s"]]
    assert fit.selected == ["collapse(f)", "a", "b"]
    theirs = fit.to_statsmodels()
    assert fit.params["a"] == pytest.approx(np.asarray(theirs.params)[-2], rel=1e-6)


@pytest.mark.parametrize("family", ["binomial", "cox"])
def test_few_events_for_many_levels_do_not_split_an_idle_factor(family):
    # The plain likelihood-ratio test rejects in a sixth of such data sets.
    splits = 0
    for seed in range(30):
        _, data = noise(120, 1, seed)
        data["ill"] = np.random.default_rng(seed).random(120) < 0.5
        fit = model(family, "collapse(f)", data.assign(f=np.arange(120) % 24)).fit(select="test")
        splits += len(fit.selected)
    assert splits <= 3
    assert "small-sample factor" in " ".join(fit.summary().notes)


def test_a_level_without_events_gets_its_own_cluster():
    events = {"a": 0, "b": 30, "c": 32, "d": 70, "e": 68}
    rows = [(level, k < count) for level, count in events.items() for k in range(100)]
    data = pd.DataFrame(rows, columns=["f", "ill"])
    fit = model("binomial", "collapse(f)", data).fit(select="test")
    assert fit.partition("f") == [["a"], ["b", "c"], ["d", "e"]]
    assert "separated" in " ".join(fit.summary().notes)


def test_without_a_variance_ebic_decides():
    data = pd.DataFrame({"f": list("abcdefgh"), "y": [0, 0.1, -0.1, 0.2, 9, 9.1, 8.9, 9.2]})
    anova = pf.anova("y ~ C(f)", data)
    assert anova.fit().params.equals(anova.fit(select="ebic").params)
    assert "EBIC decided" in " ".join(anova.fit().summary().notes)


def sites(seed=0):
    """Four sites in two clusters, each with three plots that are alike."""
    plot = np.repeat(np.arange(12), 6)
    y = 3.0 * (plot >= 6) + np.random.default_rng(seed).normal(size=72)
    return pd.DataFrame({"plot": pd.Categorical(plot), "site": pd.Categorical(plot // 3), "y": y})


@pytest.mark.parametrize("right", ["site + plot", "plot + site", "site / plot"])
def test_a_factor_is_not_lost_to_one_that_is_nested_in_it(right):
    fit = pf.anova(f"y ~ {right}", sites()).fit()
    assert fit.selected == ["site"]
    assert fit.partition("site") == [[0, 1], [2, 3]]


def test_an_interaction_with_empty_cells_leaves_the_clusters_their_means():
    data = sites()
    data["y"] += np.array([-2, 0, 2])[data["plot"].cat.codes % 3]
    fit = pf.anova("y ~ site / plot", data).fit()
    assert fit.selected == ["site", "site:plot"]
    assert fit.partition("site") == [[0, 1], [2, 3]]
    sites_means = data.y.groupby(np.arange(72) // 18).mean()
    np.testing.assert_allclose(fit.effects("site").effect, sites_means - data.y.mean())
    np.testing.assert_allclose(
        fit.fittedvalues, data.y.groupby(np.arange(72) // 6).transform("mean")
    )


def test_of_two_twins_the_first_is_kept():
    fit = pf.anova("y ~ site + twin", sites().assign(twin=lambda d: d.site)).fit()
    assert fit.selected == ["site"]


def test_a_resample_may_lack_a_level():
    data = pf.datasets.make_levels([0, 0, 4, 4, 4], rows=10).iloc[:41]
    table = pf.anova("y ~ f1", data).fit().validate("loo")
    assert table.loc["mse", "failed"] == 0
    assert table.loc["mse", "mean"] < 1.5


def test_ebic_returns_the_refit_that_it_scored():
    data = clinic()
    fit = model("gaussian", "a + b + c + d + e", data).fit(select="ebic")
    ols = smf.ols(f"y ~ {' + '.join(fit.selected)}", data).fit()
    np.testing.assert_allclose(fit.params[ols.params.index], ols.params)
    assert fit.model.fit(fit.lam).selected == fit.selected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"select": "test", "lam": 0.1}, "takes no lam"),
        ({"select": "bic", "alpha": 0.1}, "l1_ratio"),
        ({"alpha": 5}, "between 0 and 1"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(pf.OptionError, match=message):
        model("anova", "f", clinic()).fit(**options)


def test_given_lams_are_chosen_among():
    lams = [0.1, 0.01]
    assert model("anova", "f", clinic()).fit(lams).lam in lams


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "cox"])
def test_a_model_with_collapse_is_selected_by_tests(family):
    built = model(family, "collapse(f) + a + c", clinic(400))
    fit = built.fit(seed=3)
    assert fit.partition("f") == [["p", "q"], ["r", "s"]]
    pd.testing.assert_series_equal(fit.params, built.fit(select="test").params)
    assert built.fit_unpenalized().compare(folds=None).llf["penalized"] == fit.llf
    assert built.fit(alpha=1e-200).selected == []


@pytest.mark.parametrize(
    ("penalty", "options"),
    [({}, {"folds": 10}), ({}, {"repeats": 1}), ({"penalty": "mcp"}, {}), ({"l1_ratio": 0}, {})],
)
def test_options_of_cross_validation_or_of_the_penalty_keep_cv(penalty, options):
    fit = model("poisson", "collapse(f) + a + c", clinic(), **penalty).fit(**options)
    assert "cv" in fit.tuning
    assert 'use select="test"' in " ".join(fit.summary().notes)


def test_a_treatment_beside_tested_terms_points_to_infer():
    notes = model("cox", "free(g) + collapse(f) + a", clinic()).fit().summary().notes
    assert "not an adjusted effect" in " ".join(notes)


def test_a_model_that_cannot_be_tested_keeps_cv():
    x, outcomes = noise(60, 28)
    data = x.assign(f=clinic(60).f, time=outcomes.time, event=np.arange(60) % 2)
    assert "cvl" in model("cox", "collapse(f) + .", data).fit().tuning
