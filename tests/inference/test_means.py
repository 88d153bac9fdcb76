import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from lifelines.statistics import multivariate_logrank_test
from support import clinic, model

import penformula as pf

CASES = json.loads((Path(__file__).parents[1] / "frozen" / "emmeans.json").read_text())["cases"]


def births():
    """As tests/frozen/emmeans.R makes them."""
    data = pf.datasets.birthwt()
    place = data.lwt % np.where(data.race == "white", 3, 2)
    return data.assign(
        visits=np.array(["none", "one", "more"])[np.minimum(data.ftv, 2)],
        ward=data.race.astype(str) + place.astype(str),
        bed=np.array(list("abc"))[place],
        band=np.where((data.age > 30) & (data.race != "black"), "old", "young"),
    )


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['formula']}, {case['factor']}")
def test_against_emmeans(case):
    data = births()
    fits = [pf.glm(case["formula"], data, family=case["family"], weights=case["weights"]).fit(0.01)]
    if case["family"] == "gaussian":
        classical = pf.anova(case["formula"], data, weights=case["weights"], equal_var=True)
        fits.append(classical.fit())
    keys = [tuple(map(str, levels)) for levels in case["levels"]]
    want = pd.DataFrame({name: case[name] for name in ("mean", "lower", "upper")}, dtype=float)
    for fit in fits:
        table = fit.means(case["factor"], case["by"])
        ours = [tuple(map(str, np.atleast_1d(np.array(key, object)))) for key in table.index]
        assert sorted(ours) == sorted(keys)
        got = table[want.columns].iloc[[ours.index(key) for key in keys]]
        np.testing.assert_allclose(got, want, rtol=1e-6)


def test_counts_raw_means_and_clusters():
    data = clinic()
    fit = pf.anova("y ~ f * g + a", data, weights="w").fit()
    table = fit.means("f", by="g")
    cells = data.assign(wy=data.w * data.y).groupby(["f", "g"])
    assert list(table) == ["n", "raw", "mean", "lower", "upper", "cluster"]
    assert table.n.to_dict() == cells.size().to_dict()
    np.testing.assert_allclose(table.raw.sort_index(), cells.wy.sum() / cells.w.sum())
    assert table.cluster.xs("u", level="g").to_dict() == fit.effects("f").cluster.to_dict()


def test_the_margins_of_collapsed_cells_and_means_by_a_number():
    data = clinic().assign(dose=np.arange(120) % 3 / 2)
    cells = pf.anova("y ~ collapse(f:g)", data).fit().means("f")
    np.testing.assert_allclose(cells["mean"], data.groupby(["f", "g"]).y.mean().groupby("f").mean())
    for right in ("f * dose", "f + dose"):
        table = pf.anova(f"y ~ {right}", data).fit().means("f", by="dose")
        ols = smf.ols(f"y ~ {right}", data).fit()
        np.testing.assert_allclose(table["mean"], ols.predict(table.reset_index()))


def test_cox_means_are_hazard_ratios_to_the_average_row():
    data = clinic().assign(time=lambda d: d.time + np.arange(120) / 1000)
    fit = model("cox", "f + a", data).fit_unpenalized()
    table = fit.means("f")
    np.testing.assert_allclose(table["mean"], fit.predict({"f": list("pqrs"), "a": data.a.mean()}))
    events = data.groupby("f").event.sum()
    pearson = ((events - events / table.raw) ** 2 / (events / table.raw)).sum()
    logrank = multivariate_logrank_test(data.time, data.f, data.event).test_statistic
    assert 0.85 * logrank < pearson <= logrank


@pytest.mark.parametrize(
    ("factor", "by", "message"),
    [
        ("a", None, "not a factor"),
        ("ff", None, "Did you mean"),
        ("f", "a", "over 20"),
        ("f", "f", "another"),
    ],
)
def test_refusals(factor, by, message):
    with pytest.raises(pf.OptionError, match=message):
        pf.anova("y ~ f + a", clinic()).fit().means(factor, by)


def test_cox_means_lie_around_one_beside_a_rare_flag():
    data = clinic(300).assign(flag=lambda d: (d.a > 1.5) * 1)
    fit = model("cox", "f + flag", data).fit_unpenalized()
    table = fit.means("f")
    average = fit.predict({"f": list("pqrs"), "flag": data.flag.mean()})
    np.testing.assert_allclose(table["mean"], average)
    assert table.n @ np.log(table["mean"]) == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize(("family", "offset"), [("poisson", "log(size)"), ("gaussian", "size")])
def test_raw_means_are_at_the_same_offset(family, offset):
    """With one factor alone, nothing else is adjusted for."""
    data = clinic().assign(size=lambda d: d.w * np.where(d.f == "p", 10, 1))
    table = model(family, f"f + offset({offset})", data).fit(0).means("f")
    np.testing.assert_allclose(table["raw"], table["mean"])


@pytest.mark.parametrize("empty", ["f != 'p' or g != 'u'", "f != 's' or g != 'w'"])
def test_collapsed_cells_have_no_mean_for_a_cell_without_rows(empty):
    data = clinic().query(empty)
    means = pf.anova("y ~ collapse(f:g)", data).fit().means("f", by="g")["mean"]
    assert means.to_dict() == pytest.approx(data.groupby(["f", "g"]).y.mean().to_dict())
