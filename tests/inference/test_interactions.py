"""Interactions of collapsed factors: their margins, and the clusters within each level."""

import numpy as np
import pandas as pd
import pytest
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
