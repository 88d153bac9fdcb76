"""table(), contrast() and the summary's ratios, against statsmodels with R's default contrasts."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import clinic, model

import penformula as pf

DATA = clinic(400).assign(smokes=lambda d: np.where(d.c > 0, "Yes", "no"))
ESTIMATES = ["estimate", "lower", "upper", "p"]


def ratios(other, names):
    table = np.exp(pd.concat([other.params, other.conf_int()], axis=1)).assign(p=other.pvalues)
    return table.loc[names].to_numpy()


def logit(right, data=DATA):
    return smf.logit(f"ill ~ {right}", data).fit(disp=False)


@pytest.mark.parametrize(
    "right",
    [
        "C(f) + a",
        "collapse(f) + a",
        "C(f, Poly) + a",
        "0 + f + a",
        "f * g + a",
        "f * a",
        "a * g * f",
    ],
)
def test_any_coding_gives_the_ratios_of_treatment_contrasts(right):
    table = model("binomial", right, DATA).fit_unpenalized().table()
    other = logit(right if "*" in right else "f + a", DATA.assign(a=DATA.a - DATA.a.median()))
    names = []
    for term, level in table.index[table.estimate != 1]:
        levels = iter(level.split(":"))
        names.append(":".join(v if v == "a" else f"{v}[T.{next(levels)}]" for v in term.split(":")))
    assert len(names) == len(other.params) - 1
    np.testing.assert_allclose(
        table.loc[table.estimate != 1, ESTIMATES], ratios(other, names), 1e-5
    )
    assert table.loc[("f", "p"), ["lower", "upper", "p"]].isna().all()


def test_slopes_by_level_and_nested_factors():
    table = model("binomial", "f + f:a + f:g", DATA).fit_unpenalized().table()
    other = logit("f + f:a + f:g")
    want = ratios(other, ["f[p]:a", "f[s]:g[T.w]"])
    np.testing.assert_allclose(table.loc[[("f:a", "p"), ("f:g", "s:w")], ESTIMATES], want, 1e-5)


def test_counts_events_and_exposure():
    table = pf.glm("count ~ f + a + offset(log(w))", DATA, family="poisson").fit(0.01).table()
    want = DATA.groupby("f").agg(n=("y", "size"), events=("count", "sum"), exposure=("w", "sum"))
    np.testing.assert_allclose(table.loc["f"][["n", "events", "exposure"]], want)
    assert table.loc[("a", ""), "n"] == 400
    assert table[["lower", "upper", "p"]].isna().all(axis=None)
    assert list(model("gaussian", "f", DATA).fit(0).table()) == ["n", *ESTIMATES]


@pytest.mark.parametrize(
    ("right", "given", "want"),
    [
        ("f", {"f": "r"}, ("f", "r")),
        ("C(f, Treatment('q'))", None, ("f", "q")),
        ("collapse(C(f, Treatment('s')))", None, ("f", "s")),
        ("smokes", None, ("smokes", "no")),
    ],
)
def test_the_reference_level(right, given, want):
    fit = model("cox", right, DATA, adaptive=False).fit(1e-6)
    table = fit.table(given)
    assert table.index[table.estimate == 1].tolist() == [want]
    if not given:
        shown = fit.summary().tables[2]
        assert shown.loc[shown.note == "reference", "hazard ratio"].tolist() == [1]
        np.testing.assert_allclose(np.sort(shown["hazard ratio"]), np.sort(table.estimate))


def test_a_two_level_factor_has_the_ratio_of_a_flag():
    data = DATA.assign(flag=DATA.smokes == "Yes")
    factor, flag = (
        model("cox", right, data).fit(0).summary().tables[-1] for right in ("C(smokes)", "flag")
    )
    columns = ["hazard ratio", "lower", "upper", "p"]
    np.testing.assert_allclose(
        *(t.loc[row, columns].astype(float) for t, row in ((factor, "smokes[Yes]"), (flag, "flag")))
    )
    assert "coef" not in factor


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_spline_has_one_row_and_a_joint_test(family):
    fit = model(family, "bs(a, df=4) + b", DATA).fit_unpenalized()
    row = fit.table().loc[("bs(a, df=4)", "")]
    other = fit.to_statsmodels()
    assert row.p == pytest.approx(other.wald_test(np.eye(6)[1:5], scalar=True).pvalue, rel=1e-5)
    assert row[["estimate", "lower", "upper"]].isna().all()
    if family == "binomial":
        assert fit.summary().tables[1]["odds ratio"].notna().tolist() == [False] * 5 + [True]


def test_an_empty_cell_has_no_ratio():
    table = model("gaussian", "f * g", DATA.query("f != 'q' or g != 'v'")).fit(0).table()
    assert table.index[table.estimate.isna()].tolist() == [("f:g", "q:v")]


def test_a_contrast_through_a_spline_and_an_interaction():
    fit = model("binomial", "poly(a, 2) * g + f", DATA).fit_unpenalized()
    other = logit("(a + I(a**2)) * g + f")
    test = other.t_test("2 * a + 8 * I(a ** 2) + 2 * a:g[T.v] + 8 * I(a ** 2):g[T.v]")
    want = [*np.exp([*test.effect, *test.conf_int()[0]]), test.pvalue]
    np.testing.assert_allclose(fit.contrast(a=(1, 3), g="v"), want, rtol=1e-5)
    np.testing.assert_allclose(fit.contrast(f=("p", "r")), fit.table().loc[("f", "r"), ESTIMATES])
    assert fit.model.fit(10).contrast(a=(1, 3))["estimate"] == 1


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"a": (1, 2)}, "depends on 'g'"),
        ({"aa": (1, 2)}, "Did you mean 'a'"),
        ({"a": 1}, "two values"),
        ({"f": ("p", "z")}, "never saw"),
        ({"f": ("p", None)}, "missing"),
    ],
)
def test_contrasts_that_are_refused(values, message):
    with pytest.raises(pf.PenformulaError, match=message):
        model("gaussian", "a * g + f", DATA).fit(0).contrast(**values)


def test_a_reference_that_is_refused():
    fit = model("gaussian", "a + f", DATA).fit(0)
    for reference, message in (({"a": 1}, "not a factor"), ({"f": "z"}, "no level")):
        with pytest.raises(pf.OptionError, match=message):
            fit.table(reference)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
@pytest.mark.parametrize("right", ["f + a", "collapse(f) + a", "a * b", "a + b"])
@pytest.mark.parametrize("lam", [0, 0.002])
def test_a_summary_keeps_coefficients_and_effects_apart(family, right, lam):
    fit = model(family, right, DATA).fit(lam)
    tables = fit.summary().tables
    name = {"gaussian": "difference", "binomial": "odds ratio", "cox": "hazard ratio"}[family]
    np.testing.assert_allclose(tables[1].coef["a"], fit.params["a"])
    if right != "a + b":
        assert sorted(tables[2][name]) == sorted(fit.table().estimate)
        assert not any({"coef", name} <= set(t) or {"effect", name} <= set(t) for t in tables)
    elif family != "gaussian":
        np.testing.assert_allclose(tables[1][name][["a", "b"]], np.exp(fit.params[["a", "b"]]))


def test_a_reader_can_rebuild_a_penalized_model():
    random = np.random.default_rng(0)
    data = DATA.assign(y=random.normal(DATA.a * np.where(DATA.smokes == "Yes", 1, -1), 0.3))
    fit = pf.glm("y ~ group(smokes, weight=99) + group(a, weight=99) + smokes:a", data).fit(0.05)
    assert fit.selected == ["smokes:a"]
    table = fit.table()
    median = data.a.median()
    assert table.note.tolist() == [f"at a = {median:.6g}", "", "at smokes = no", ""]
    smokes, _, slope, product = table.estimate
    yes = data.smokes == "Yes"
    rebuilt = smokes * yes + (slope + product * yes) * (data.a - median)
    assert np.ptp(fit.fittedvalues - rebuilt) < 1e-10


@pytest.mark.parametrize("term", ["ns(b, df=3)", "log(b + 20)", "b", "center(b)"])
@pytest.mark.parametrize("other", ["flag", "collapse(g)"])
def test_an_interacting_column_is_at_its_median(term, other):
    fit = model("cox", f"{other} * {term}", DATA.assign(flag=1 * (DATA.c > 0))).fit(0)
    row, pair = (("flag", ""), (0, 1)) if other == "flag" else (("g", "v"), ("u", "v"))
    want = fit.contrast(**{row[0]: pair, "b": DATA.b.median()})
    np.testing.assert_allclose(fit.table()[ESTIMATES].loc[row], want)
    assert fit.table().note[row] == f"at b = {DATA.b.median():.6g}"


def test_a_curve_in_an_interaction_is_tested_at_the_reference_level():
    table = model("binomial", "poly(a, 2) * g", DATA).fit(0).table()
    want = logit("(a + I(a**2)) * g").wald_test("a = 0, I(a ** 2) = 0", scalar=True).pvalue
    assert table.p["poly(a, 2)", ""] == pytest.approx(want, rel=1e-5)


def test_a_flag_counts_those_who_have_it():
    data = DATA.assign(flag=1 * (DATA.c > 0))
    table = model("binomial", "flag * g + I(a > 1)", data).fit(0).table()[["n", "events"]]
    rows = {
        ("flag", ""): "flag == 1",
        ("I(a > 1)", ""): "a > 1",
        ("flag:g", "v"): "flag == 1 and g == 'v'",
    }
    for row, condition in rows.items():
        exposed = data.query(condition)
        assert table.loc[row].tolist() == [len(exposed), exposed.ill.sum()]


@pytest.mark.parametrize("right", ["smokes * strata(g)", "smokes * g + strata(g)"])
def test_an_effect_within_each_stratum(right):
    table = model("cox", right, DATA).fit(0).table()
    u, v = (model("cox", "smokes", DATA[DATA.g == g]).fit(0).table().estimate.iloc[0] for g in "uv")
    assert table.estimate["smokes", "Yes"] == pytest.approx(u)
    assert table.estimate["smokes:g", "Yes:v"] == pytest.approx(v / u)
    assert np.isnan(table.estimate.get(("g", "v"), np.nan))
    assert ("g", "v") not in model("cox", right, DATA).fit(1e-4).table().index


def test_a_slope_for_each_numbered_stratum():
    data = DATA.assign(site=np.arange(400) % 3)
    table = model("cox", "a:strata(site)", data).fit(0).table()
    want = [np.exp(model("cox", "a", rows).fit(0).params["a"]) for _, rows in data.groupby("site")]
    np.testing.assert_allclose(table.estimate, want)


def test_an_interaction_with_strata_can_be_free():
    fit = model("cox", "free(a * strata(g)) + b", DATA).fit(10)
    assert fit.params.iloc[[0, 2, 3]].all() and not fit.params["b"]
