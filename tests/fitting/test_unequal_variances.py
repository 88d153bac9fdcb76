"""Unequal variances, against Welch's tests in SciPy and statsmodels, and against HC2."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.oneway import anova_oneway
from support import clinic, model

import penformula as pf


def one_way(means, rows, sds, seed=0):
    f = np.repeat(np.arange(len(rows)), rows)
    noise = np.random.default_rng(seed).normal(size=len(f))
    return pd.DataFrame({"f": pd.Categorical(f), "y": np.take(means, f) + np.take(sds, f) * noise})


UNEQUAL = one_way([0, 0, 1, 1], [6, 30, 30, 30], [3, 1, 1, 1])
SAMPLES = [rows for _, rows in UNEQUAL.groupby("f", observed=True).y]


def test_one_factor_gets_welchs_test_and_intervals():
    fit = pf.anova("y ~ f", UNEQUAL).fit()
    want = anova_oneway(SAMPLES)
    np.testing.assert_allclose(fit.anova().loc["f"], [*want.df, want.statistic, want.pvalue])
    assert "Welch" in fit.anova().columns.name
    assert "each level of f its own variance" in " ".join(fit.summary().notes)
    own = [stats.ttest_1samp(rows, 0).confidence_interval() for rows in SAMPLES]
    np.testing.assert_allclose(fit.means("f")[["lower", "upper"]], own)
    welch = stats.ttest_ind(SAMPLES[2], SAMPLES[0], equal_var=False)
    row = fit.model.fit_unpenalized().table().loc[("f", 2), ["lower", "upper", "p"]]
    np.testing.assert_allclose(row.astype(float), [*welch.confidence_interval(), welch.pvalue])
    assert fit.infer().pvalue["f"] == pytest.approx(want.pvalue)


def test_the_option_forces_either_test():
    classical = pf.anova("y ~ f", UNEQUAL, equal_var=True).fit().anova()
    assert classical.p["f"] == pytest.approx(stats.f_oneway(*SAMPLES).pvalue)
    assert pf.glm("y ~ f", UNEQUAL).fit_unpenalized().anova().p["f"] == pytest.approx(
        classical.p["f"]
    )
    small = one_way(range(8), [3] * 8, [1] * 8)
    welch = pf.glm("y ~ f", small, equal_var=False).fit_unpenalized().anova()
    assert welch.p["f"] == pytest.approx(anova_oneway(small.y, small.f.astype(int)).pvalue)


@pytest.mark.parametrize(
    ("rows", "sds", "name"),
    [
        ([20] * 4, [1] * 4, "F"),
        ([20] * 4, [1, 1, 4, 4], "Welch's F"),
        ([10, 40, 40, 40], [1] * 4, "Welch's F"),
        ([3] * 10, [1] * 5 + [9] * 5, "F"),
    ],
)
def test_which_test_is_the_default(rows, sds, name):
    data = one_way([0] * len(rows), rows, sds, seed=2)
    assert pf.anova("y ~ f", data).fit().anova().columns.name == name


def test_a_partition_is_tested_by_welchs_statistic():
    data = one_way([0, 0, 0, 9], [8, 30, 15, 20], [3, 1, 1, 5], seed=1)
    fit = pf.anova("y ~ f", data).fit()
    assert fit.partition("f") == [[0, 1, 2], [3]]
    inside = data[data.f != 3]
    want = anova_oneway(inside.y, inside.f.astype(int)).pvalue
    assert fit.plot_tuning().lines[0].get_ydata()[1] == pytest.approx(want)


def test_a_noisy_cluster_does_not_hide_a_small_difference():
    data = one_way([0, 0, 1, 1, 6, 6], [25] * 6, [1, 1, 1, 1, 4, 4])
    assert pf.anova("y ~ f", data).fit().partition("f") == [[0, 1], [2, 3], [4, 5]]


def test_the_cells_of_two_factors_have_the_errors_of_hc2():
    data = clinic(240)
    data["y"] *= np.where((data.f == "p") & (data.g == "u"), 6, 1)
    fit = pf.anova("y ~ f * g", data).fit_unpenalized()
    want = smf.ols("y ~ C(f, Sum) * C(g, Sum)", data).fit(cov_type="HC2")
    np.testing.assert_allclose(fit.params, want.params)
    np.testing.assert_allclose(fit.bse, want.bse)
    assert "each cell of f:g" in " ".join(fit.summary().notes)


def test_variances_of_one_factor_leave_a_crossed_factors_test_near_the_classical_one():
    data = pf.datasets.make_levels(np.arange(30) / 20, [0, 0, 0, 0], rows=1)
    data["y"] *= np.where(data.f2 == 0, 1.5, 1)
    classical = pf.anova("y ~ f2 + f1", data, equal_var=True).fit().anova().loc["f1"]
    welch = pf.anova("y ~ f2 + f1", data, equal_var=False).fit().anova().loc["f1"]
    assert welch["statistic"] == pytest.approx(classical["statistic"], rel=0.01)
    assert 0.7 < welch["df_resid"] / classical["df_resid"] <= 1


def test_units_order_and_the_scale_of_weights_change_nothing():
    data = clinic(200).iloc[:170].query("f != 'p' or a > 0.7")
    want = pf.anova("y ~ f * g + a", data, weights="w").fit().anova()
    other = data.assign(y=data.y * 1e-6, a=data.a * 1e6 + 1e9, w=data.w * 50).iloc[::-1]
    other["f"] = other.f.map(dict(zip("pqrs", "zyxw")))
    found = pf.anova("y ~ f * g + a", other, weights="w").fit().anova()
    assert want.columns.name == "Welch's F"
    np.testing.assert_allclose(found, want, rtol=1e-6)


@pytest.mark.parametrize("rows", [[1, 20, 20, 9], [2, 2, 3, 20], [12, 12, 12, 12]])
def test_constant_and_tiny_levels_borrow_a_variance(rows):
    fit = pf.anova("y ~ f", one_way([0, 0, 0, 5], rows, [0, 0, 1, 1])).fit()
    assert fit.partition("f") == [[0, 1, 2], [3]]
    means = fit.means("f")
    assert (means.upper - means.lower > 0.1).all()
    assert "borrows" in " ".join(fit.summary().notes)


@pytest.mark.parametrize(("rows", "is_whole"), [(12, True), (2, False)])
def test_a_file_holds_no_variance_of_a_very_small_cell(rows, is_whole, tmp_path):
    data = one_way([0, 0, 1], [rows, 30, 30], [3, 1, 1]).assign(x=lambda d: np.sin(d.index))
    fit = pf.anova("y ~ f + x", data).fit_unpenalized()
    fit.save(tmp_path / "m", small_cells=True)
    loaded = pf.load(tmp_path / "m")
    pd.testing.assert_frame_equal(loaded.table(), fit.table())
    if is_whole:
        np.testing.assert_allclose(loaded.contrast(f=(1, 2)), fit.contrast(f=(1, 2)))
    else:
        with pytest.raises(pf.PenformulaError, match="very small cells"):
            loaded.contrast(f=(1, 2))


@pytest.mark.parametrize(
    ("family", "right", "value", "message"),
    [
        ("poisson", "f", False, "gaussian"),
        ("gaussian", "f + cluster(g)", True, "cluster"),
        ("gaussian", "a", False, "no factor"),
        ("gaussian", "f", "no", "True, False or None"),
    ],
)
def test_refusals(family, right, value, message):
    with pytest.raises(pf.OptionError, match=message):
        model(family, right, clinic(), equal_var=value)
