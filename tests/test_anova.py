import numpy as np
import pandas as pd
import pytest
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
