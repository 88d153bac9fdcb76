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


def logit(right):
    return smf.logit(f"ill ~ {right}", DATA).fit(disp=False)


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
    other = logit(right if "*" in right else "f + a")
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
        shown = fit.summary().tables[-1]
        assert shown.loc[shown.note == "reference", "hazard ratio"].tolist() == [1]
        np.testing.assert_allclose(np.sort(shown["hazard ratio"]), np.sort(table.estimate))


def test_a_two_level_factor_has_the_ratio_of_a_flag():
    data = DATA.assign(flag=DATA.smokes == "Yes")
    factor, flag = (
        model("cox", right, data).fit(0).summary().tables[1] for right in ("C(smokes)", "flag")
    )
    columns = ["hazard ratio", "lower", "upper", "p"]
    np.testing.assert_allclose(
        *(t.loc[row, columns].astype(float) for t, row in ((factor, "smokes[Yes]"), (flag, "flag")))
    )
    assert factor["coef"].sum() == pytest.approx(0)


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
