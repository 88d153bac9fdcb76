"""plot_residuals(), against statsmodels' residuals and the frozen ones of R's cox.zph."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats
from support import FAMILIES, clinic, model

import penformula as pf

FROZEN = json.loads((Path(__file__).parents[1] / "frozen" / "strata.json").read_text("utf-8"))


def points(ax):
    return np.array(ax.collections[0].get_offsets()).T


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "cox"])
def test_pearson_residuals_and_their_normal_plot(family):
    fit = model(family, "a + f", clinic(), weights="w").fit_unpenalized()
    theirs = fit.to_statsmodels()
    want = theirs.wresid if family == "gaussian" else theirs.resid_pearson
    against_fitted, normal = fit.plot_residuals()
    np.testing.assert_allclose(points(against_fitted), [theirs.fittedvalues, want], atol=1e-5)
    quantiles = stats.norm.ppf((np.arange(120) + 0.5) / 120)
    np.testing.assert_allclose(points(normal), [quantiles, np.sort(want) / np.std(want)], atol=1e-5)


def test_under_welchs_test_each_level_is_standardized_by_its_own_sd():
    data = clinic().assign(y=lambda d: d.y * np.where(d.f == "p", 9, 1))
    _, normal = pf.anova("y ~ f", data).fit_unpenalized().plot_residuals()
    want = data.groupby("f").y.transform(stats.zscore, ddof=1)
    np.testing.assert_allclose(points(normal)[1], np.sort(want))


def test_scaled_schoenfeld_residuals():
    data = pf.datasets.pbc().head(120).assign(time=lambda d: d.time // 100)
    fit = pf.cox("Surv(time, status == 2) ~ age + C(edema)", data).fit_unpenalized()
    panels = fit.plot_residuals()
    assert [ax.get_title() for ax in panels] == ["age", "edema[0.5]", "edema[1.0]"]
    for ax, want in zip(panels, np.transpose(FROZEN["schoenfeld"])):
        times, residuals = points(ax)
        np.testing.assert_allclose(residuals[np.argsort(times, kind="stable")], want, atol=1e-6)
    _, ax = plt.subplots()
    assert fit.plot_residuals("age", ax)[0] is ax
    with pytest.raises(pf.OptionError, match="needs 3 axes"):
        fit.plot_residuals(ax=ax)
    with pytest.raises(pf.OptionError, match="age"):
        fit.plot_residuals("aeg")


def test_a_cox_model_with_strata_fused_levels_or_no_terms():
    cox = model("cox", "collapse(f) + a + strata(g)", clinic(600))
    fit = cox.fit()
    assert fit.partition("f") == [["p", "q"], ["r", "s"]]
    panels = fit.plot_residuals()
    assert [ax.get_title() for ax in panels] == ["f[r]", "a"]
    assert points(panels[1])[1].mean() == pytest.approx(fit.params["a"])
    assert cox.fit(99).plot_residuals()[0].texts[0].get_text() == "No term is selected."
