import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm
from support import clinic

import penformula as pf

# Dobson (1983), An Introduction to Statistical Modelling: R's PlantGrowth.
PLANTS = pd.DataFrame(
    {
        "group": np.repeat(["ctrl", "trt1", "trt2"], 10),
        "weight": np.array(
            [
                "4.17",
                "5.58",
                "5.18",
                "6.11",
                "4.5",
                "4.61",
                "5.17",
                "4.53",
                "5.33",
                "5.14",
                "4.81",
                "4.17",
                "4.41",
                "3.59",
                "5.87",
                "3.83",
                "6.03",
                "4.89",
                "4.32",
                "4.69",
                "6.31",
                "5.12",
                "5.54",
                "5.5",
                "5.37",
                "5.29",
                "4.92",
                "6.15",
                "5.8",
                "5.26",
            ],
            float,
        ),
    }
)


def test_plant_growth():
    fit = pf.anova("weight ~ group", PLANTS).fit()
    assert fit.partition("group") == [["ctrl", "trt1"], ["trt2"]]
    assert fit.posthoc("group").contradictions == [("trt1", "ctrl", "trt2")]
    assert "not a test that they are equal" in " ".join(fit.summary().notes)
    table = fit.summary().tables[-1]
    assert table["cluster"].tolist() == ["A", "A", "B"]
    np.testing.assert_allclose(table["fitted mean"], fit.fittedvalues.groupby(PLANTS.group).mean())
    np.testing.assert_allclose(
        fit.refit().fittedvalues, PLANTS.weight.groupby(PLANTS.group == "trt2").transform("mean")
    )


def test_two_levels_in_closed_form():
    # With equal shares w = 1/3, and the difference d shrinks by 4 lam w.
    data = pd.DataFrame({"f": [1, 1, 2, 2], "y": [0.0, 2, 4, 6]})
    anova = pf.anova("y ~ C(f)", data, adaptive=False)
    assert anova.fit(1.5).effects("f").effect.tolist() == pytest.approx([-1, 1])
    assert anova.fit_path().lam[0] == pytest.approx(3)
    assert anova.fit(3.01).partition("f") == [[1, 2]]


def test_idle_factors_drop_out_and_covariates_are_free():
    data = pf.datasets.make_levels([0, 0, 3, 3], [0, 0, 0], rows=10).assign(x=np.arange(120) % 7)
    fit = pf.anova("y ~ .", data).fit()
    assert fit.selected == ["f1"] and fit.params["x"] != 0
    assert fit.partition("f1") == [[0, 1], [2, 3]] and fit.df_model == 2
    assert not fit.effects("f2").effect.any()


def test_an_ordered_categorical_fuses_neighbours_only():
    data = pf.datasets.make_levels([0, 3, 0], rows=30)
    assert len(pf.anova("y ~ f1", data).fit().partition("f1")) == 2
    assert (
        len(pf.anova("y ~ f1", data.assign(f1=data.f1.cat.as_ordered())).fit().partition("f1")) == 3
    )


def test_fused_cells_and_selected_interactions():
    data = pf.datasets.make_levels([0, 0], [0, 0], rows=30)
    data["y"] += 4 * ((data.f1 == 1) & (data.f2 == 1))
    cells = pf.anova("y ~ collapse(f1:f2)", data).fit()
    assert cells.partition("f1:f2") == [[(0, 0), (0, 1), (1, 0)], [(1, 1)]]
    np.testing.assert_allclose(cells.predict(data), cells.fittedvalues)
    assert "main effects only" in " ".join(pf.anova("y ~ f1 * f2", data).fit().summary().notes)


def test_identical_pilots_and_a_level_of_one_row():
    data = pd.DataFrame({"f": list("aaabbbcccd"), "y": [1.0, 2, 3, 3, 2, 1, 8, 9, 10, 9.1]})
    assert pf.anova("y ~ f", data).fit().partition("f") == [["a", "b"], ["c", "d"]]
    assert pf.anova("y ~ f", data.head(6)).fit().partition("f") == [["a", "b"]]


def test_a_collapsed_factor_of_one_level():
    assert "No information" in str(
        pf.anova("y ~ f + only", clinic().assign(only="x")).fit().summary()
    )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [("y ~ count", {}, r"C\(count\)"), ("y ~ f + a", {"penalty": "mcp"}, "Fusion is always L1")],
)
def test_refusals(formula, options, message):
    with pytest.raises(pf.PenformulaError, match=message):
        pf.anova(formula, clinic(), **options)


def test_text_is_ordered_only_where_the_order_is_evident():
    data = pf.datasets.make_levels([0, 0, 3], rows=30)

    def clusters(*names):
        named = data.assign(f1=np.array(names)[data.f1.cat.codes])
        return pf.anova("y ~ collapse(f1, ordered=True)", named).fit().partition("f1")

    assert clusters("25-34", "35-44", "45+") == [["25-34", "35-44"], ["45+"]]
    for names in (("low", "medium", "high"), ("5 mg", "10 mg", "20 mg")):
        with pytest.raises(pf.DataError, match="ordered Categorical"):
            clusters(*names)


def test_rounding_error_is_not_split_into_clusters():
    data = clinic().assign(y=lambda d: 3 * d.a + 0.1)
    assert pf.anova("y ~ a + f + g", data).fit().selected == []
    assert pf.glm("y ~ free(a) + b + f", data).fit().selected == []


def growth(origin=0.0):
    """Lines that meet at day 0, and then part."""
    diet, day = np.indices((3, 40)).reshape(2, -1)
    y = np.array([1, 1, 1.3])[diet] * day + np.random.default_rng(0).normal(size=120)
    return pd.DataFrame({"diet": pd.Categorical(diet), "day": day + origin, "y": y})


@pytest.mark.parametrize("select", ["test", "bic"])
@pytest.mark.parametrize("right", ["diet * day", "diet + diet:day"])
def test_effects_are_at_the_covariates_means(right, select):
    fit, shifted = (pf.anova(f"y ~ {right}", growth(o)).fit(select=select) for o in (0, 1000))
    np.testing.assert_allclose(fit.effects("diet").effect, shifted.effects("diet").effect, 1e-6)
    assert fit.partition("diet")[-1] == [2]
    np.testing.assert_allclose(fit.predict(growth()), fit.fittedvalues)
    ols = smf.ols(f"y ~ {right}", growth()).fit()
    at_mean = ols.predict({"diet": [0, 1, 2], "day": [19.5] * 3})
    effects = fit.model.fit_unpenalized().effects("diet").effect
    np.testing.assert_allclose(effects, at_mean - at_mean.mean())
    assert "day is centred: main effects hold at its mean, 19.50" in " ".join(fit.summary().notes)


def test_centring_never_changes_the_model():
    fit = pf.anova("y ~ day + diet:day", growth()).fit_unpenalized()
    assert fit.llf == pytest.approx(smf.ols("y ~ day + diet:day", growth()).fit().llf)


def test_codes_that_are_fitted_as_a_slope_get_a_note():
    data = clinic().assign(block=np.arange(120) % 3 + 1)
    notes = " ".join(pf.anova("y ~ f + block + a + ill", data).fit().summary().notes)
    assert notes.count("fitted as a slope") == 1
    assert "write C(block)" in notes


def test_the_summary_has_the_table_and_the_raw_means():
    data = clinic().iloc[:101]
    summary = pf.anova("y ~ f + a", data).fit().summary()
    _, _, table, _, clusters = summary.tables
    want = anova_lm(smf.ols("y ~ f + a", data).fit(), typ=2)
    np.testing.assert_allclose(table[["df", "statistic", "p"]], want.iloc[:-1, 1:])
    assert (table["df_resid"] == want.loc["Residual", "df"]).all()
    np.testing.assert_allclose(clusters["raw mean"].sort_index(), data.groupby("f").y.mean())
    assert clusters["fitted mean"].round(9).nunique() == clusters["cluster"].nunique()
    assert "with probability at most 0.05" in " ".join(summary.notes)


def test_an_aliased_term_says_so():
    data = pf.datasets.make_levels([0, 2], [0, 0], rows=8)
    data["block"] = pd.Categorical(2 * (data.f1 == data.f2) + np.arange(32) % 2)
    table = pf.anova("y ~ block + f1 * f2", data).fit().summary().tables[2]
    assert table["note"].tolist() == ["", "", "", "aliased"]
    assert table["df"].tolist() == [3, 1, 1, 0]
    assert table["df_resid"].dropna().tolist() == [26] * 3


def test_an_ordered_factor_keeps_its_order():
    data = pf.datasets.make_levels([3, 3, 0, 0, 6], rows=20)
    fit = pf.anova("y ~ collapse(f1, ordered=True)", data).fit()
    assert fit.summary().tables[-1]["cluster"].tolist() == list("BBAAC")
    ax = fit.plot_effects()
    assert [label.get_text() for label in ax.get_xticklabels()] == list("01234")
    (step,) = ax.lines
    np.testing.assert_allclose(step.get_ydata()[:-1], fit.fittedvalues[::20])


def test_the_plot_has_means_intervals_clusters_and_letters():
    fit = pf.anova("y ~ collapse(f:g) + a + b", clinic(600)).fit(alpha=0.001)
    means = fit.means("f:g").sort_values(["cluster", "mean"])
    ax = fit.plot_effects("f:g")
    *bars, intervals, points = ax.collections
    np.testing.assert_allclose(points.get_offsets()[:, 1], means["mean"])
    np.testing.assert_allclose(
        np.array(intervals.get_segments())[..., 1], means[["lower", "upper"]]
    )
    assert [text.get_text() for text in ax.texts] == ["A", "B"]
    assert len(bars) == 2
    assert [label.get_text() for label in ax.get_xticklabels()] == list(map(":".join, means.index))


@pytest.mark.parametrize("levels", [56, 200])
def test_every_level_is_labelled_and_no_labels_overlap(levels):
    data = pf.datasets.make_levels(np.arange(levels) % 4 * 3, rows=4)
    ax = pf.anova("y ~ f1", data).fit().plot_effects()
    ax.figure.canvas.draw()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert len(boxes) == levels
    assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))
