"""Interactions of collapsed factors: their margins, and the clusters within each level."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import clinic, model

import penformula as pf


def crossed(means, rows=15, seed=0):
    """A factor f for the rows of `means`, and g for its columns."""
    rows = np.broadcast_to(rows, np.shape(means)).ravel()
    f, g = (np.repeat(own.ravel(), rows) for own in np.indices(np.shape(means)))
    y = np.asarray(means)[f, g] + np.random.default_rng(seed).normal(size=len(f))
    return pd.DataFrame({"f": np.array(list("abcd"))[f], "g": np.array(list("uvw"))[g], "y": y})


# f has no main effect, and no effect where g is w.
MEANS = [[3, 0, 9], [0, 3, 9], [0, 3, 9]]


def test_margins_stay_in_and_the_fit_predicts_the_cells_means(tmp_path):
    data = crossed(MEANS)
    fit = pf.anova("y ~ f * g", data).fit()
    assert fit.anova().p["f"] > 0.05
    assert fit.selected == ["f", "g", "f:g"]
    np.testing.assert_allclose(fit.fittedvalues, data.groupby(["f", "g"]).y.transform("mean"))
    fit.save(tmp_path / "m")
    for own in (fit, fit.refit(), pf.load(tmp_path / "m")):
        assert own.partition("f") == [["a", "b", "c"]]
        assert own.effects("f").cluster.tolist() == ["A", "A", "A"]
    assert fit.stability(10).fused["f"].to_numpy().min() > 0.7


def test_equal_marginal_means_are_one_cluster_whatever_the_cells_sizes():
    data = crossed([[0, 4], [4, 0]], rows=[[60, 10], [60, 10]])
    fit = pf.anova("y ~ f * g", data).fit()
    assert fit.anova().p["f"] < 1e-6
    assert fit.partition("f") == [["a", "b"]]


@pytest.mark.parametrize("right", ["a * c + d", "free(a:c) + a + c + d"])
def test_margins_that_are_not_collapsed_stay_in_too(right):
    data = clinic(400).assign(y=lambda d: d.a * d.c + np.sin(d.index))
    assert {"a", "c"} <= set(model("gaussian", right, data).fit(select="test").selected)


WITHIN = {"u": [["b", "c"], ["a"]], "v": [["a"], ["b", "c"]], "w": [["a", "b", "c"]]}


def test_clusters_are_found_within_each_level():
    fit = pf.anova("y ~ f * g", crossed(MEANS)).fit()
    assert fit.partition("f", by="g") == WITHIN
    means = fit.means("f", by="g")
    assert "".join(means.cluster) == "BAA" + "ABB" + "AAA"
    assert fit.posthoc("f", by="g").means.cluster.tolist() == means.cluster.tolist()
    np.testing.assert_array_equal(fit.summary().tables[1], means.drop(columns="raw"))

    ax = fit.plot_effects("f", by="g")
    np.testing.assert_allclose(ax.collections[-1].get_offsets()[:, 1], means["mean"])
    assert "".join(text.get_text() for text in ax.texts) == "BA" + "AB" + "A"
    assert "".join(label.get_text() for label in ax.get_xticklabels()) == "abc" * 3


@pytest.mark.parametrize("family", ["binomial", "poisson", "cox"])
def test_other_families_have_simple_effects(family):
    data = crossed(np.array(MEANS) / 3, rows=300)
    eta = data.groupby(["f", "g"]).y.transform("mean").round() - 1
    random = np.random.default_rng(1)
    data = data.assign(
        ill=random.logistic(eta) > 0,
        count=random.poisson(np.exp(eta)),
        time=random.exponential(np.exp(-eta)),
        event=1,
    )
    assert model(family, "collapse(f) * g", data).fit(alpha=0.01).partition("f", by="g") == WITHIN


def test_two_levels_split_exactly_when_their_simple_effect_is_significant():
    data = crossed([[0, 0], [0.6, 3]])
    anova = pf.anova("y ~ f * g", data, equal_var=True)
    cells = data.groupby(["g", "f"]).y
    t = cells.mean()["u"].diff()["b"] / np.sqrt(cells.var().mean() * 2 / 15)
    p = 2 * stats.t.sf(abs(t), 56)
    assert anova.fit().posthoc("f", by="g").pairs.p[0] == pytest.approx(p)
    assert len(anova.fit(alpha=p * 1.001).partition("f", by="g")["u"]) == 2
    assert len(anova.fit(alpha=p * 0.999).partition("f", by="g")["u"]) == 1


def test_without_an_interaction_each_level_has_the_fits_own_clusters():
    fit = pf.anova("y ~ f + g", crossed([[0, 1], [0, 1], [3, 4]])).fit()
    assert fit.partition("f", by="g") == dict.fromkeys("uv", fit.partition("f"))
    assert pf.anova("y ~ collapse(f:g)", crossed(MEANS)).fit().partition("f", by="g") == WITHIN


def test_by_several_factors():
    data = crossed(MEANS, rows=20).assign(h=lambda d: np.where(d.index % 2, "x", "z"))
    data["y"] = data.y.where(data.h == "x", np.sin(data.index))
    fit = pf.anova("y ~ f * g * h", data).fit(alpha=0.01)
    found = fit.partition("f", by=["g", "h"])
    assert {g: found[g, "x"] for g in "uvw"} == WITHIN
    assert all(len(found[g, "z"]) == 1 for g in "uvw")
    assert list(fit.posthoc("f", by=["g", "h"]).pairs)[:3] == ["g", "h", "level 1"]
    assert len(fit.summary().tables[1]) == 18


@pytest.mark.parametrize("log", ["log", "np.log", "log10", "log2"])
def test_a_log_response_has_geometric_means(log):
    data = clinic()
    means = pf.anova(f"{log}(cost) ~ f", data, equal_var=True).fit().means("f")
    np.testing.assert_allclose(means["geometric"], data.groupby("f").cost.agg(stats.gmean))
    natural = pf.anova("y ~ f", data.assign(y=np.log(data.cost)), equal_var=True).fit().means("f")
    np.testing.assert_allclose(means["geometric_upper"], np.exp(natural["upper"]))
    assert "geometric" not in natural
