"""A formula means what a statistician takes it to mean, or is refused."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import clinic, model

import penformula as pf

DATA = clinic().assign(u=lambda d: d.a > 0, v=lambda d: d.c > 0, n=lambda d: d["count"] + d.event)
DATA = DATA.assign(told=np.where(DATA.u, "yes", "no"))
U, V = DATA.u * 1, DATA.v * 1


@pytest.mark.parametrize(
    ("term", "want"),
    [
        ("I(u + v)", U + V),
        ("I(u - v)", U - V),
        ("I(-u)", -U),
        ("np.add(a > 0, v)", U + V),
        ("u.add(v)", U + V),
        ("log1p(u)", np.log1p(U)),
        ("a.apply(lambda x: np.tanh(x - a.max()))", np.tanh(DATA.a - DATA.a.max())),
        ("I((a > 0) + (c > 0) + u * v)", U + V + U * V),
        ("I(u + v > 1)", U * V),
        ("I(u & ~v)", U * (1 - V)),
        ("I(1 - 2*a^2 + b)", 1 - 2 * DATA.a**2 + DATA.b),
        ("I(-w^-2)", -1 / DATA.w**2),
        ("log(w, 2)", np.log2(DATA.w)),
        ("I(f %in% c('p', 's'))", (DATA.f == "p") | (DATA.f == "s")),
        ("I(a * count %in% c(0, 2))", DATA.a * DATA["count"].isin([0, 2])),
        ("I((2 * count) %in% c(0, 2))", DATA["count"] < 2),
        ("ifelse(u == TRUE, pmax(a, b, 1), pmin(a, -1))",
         np.where(U, np.maximum(np.maximum(DATA.a, DATA.b), 1), np.minimum(DATA.a, -1))),
    ],
)  # fmt: skip
def test_arithmetic(term, want):
    np.testing.assert_allclose(model("gaussian", term, DATA).exog.iloc[:, 1], want)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("factor(event) + as.factor(ill)", "C(event) + C(ill)"),
        ("factor(g, levels=c('w', 'v', 'u'))", "C(g, levels=['w', 'v', 'u'])"),
        ("C(f, Treatment)", "C(f, contr.treatment)"),
        ("relevel(f, ref='r')", "C(f, Treatment('r'))"),
        ("relevel(factor(event), 1)", "C(event, Treatment(1))"),
        ("ns(a, knots=quantile(a, c(0.25, 0.5, 0.75)))", "ns(a, df=4)"),
        ("poly(a, 2, raw=TRUE)", "a + I(a**2)"),
        ("a %in% f", "a:f"),
        ("(a + b) %in% (f + g)", "a:f:g + b:f:g"),
        ("a * b %in% f", "a + b:f + a:b:f"),
        ("(a + b + c)^2", "a*b + a*c + b*c"),
    ],
)
def test_rs_spellings(theirs, ours):
    first, second = (model("gaussian", right, DATA).exog for right in (theirs, ours))
    assert sorted(map(tuple, first.T.to_numpy())) == sorted(map(tuple, second.T.to_numpy()))


def test_natural_splines_are_rs():
    frozen = json.loads((Path(__file__).parents[1] / "frozen" / "splines.json").read_text())
    births = pf.datasets.birthwt()
    for term, want in frozen["terms"].items():
        fit = pf.glm(f"bwt ~ {term}", births).fit_unpenalized()
        np.testing.assert_allclose(fit.params, want["params"], rtol=1e-7)
        np.testing.assert_allclose(fit.predict({"lwt": frozen["new"]}), want["predicted"], 1e-7)


def test_three_spellings_of_successes_out_of_trials():
    data = DATA[DATA.n > 0].assign(share=lambda d: d["count"] / d.n)
    want = pf.glm("count + event ~ a", data, family="binomial").fit(0)
    for fit in (
        pf.glm("cbind(count, n - count) ~ a", DATA, family="binomial").fit(0),
        pf.glm("share ~ a", data, family="binomial", weights="n").fit(0),
    ):
        assert (fit.nobs, fit.aic, *fit.bse) == pytest.approx((want.nobs, want.aic, *want.bse))
        assert fit.to_statsmodels().aic == pytest.approx(want.aic)
    with pytest.raises(pf.DataError, match="trials as weights="):
        pf.glm("share ~ a", data, family="binomial")


def test_surv_takes_keywords():
    fit = pf.cox("Surv(event=event, time=time) ~ a", DATA).fit(0)
    assert fit.llf == model("cox", "a", DATA).fit(0).llf


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("a + a**2", r"I\(a\*\*2\)"),
        ("a^3", r"I\(a\*\*3\)"),
        ("a + a:a", r"I\(a\*\*2\)"),
        ("group(a*a)", r"I\(a\*\*2\)"),
        ("log(w)^2", r"I\(log\(w\)\*\*2\)"),
        ("b / w^2", r"I\(w\*\*2\)"),
        ("a + (a | f)", "Random slopes"),
        ("(1 + a || f)", "Random slopes"),
        ("a + frailty(f)", "frailty"),
        ("I(a > 0 & v)", "brackets"),
        ("I(u | a == 1)", "brackets"),
        ("a:b:a", r"I\(a\*\*2\)"),
        ("I(event == '1')", "omit the quotes"),
        ("I(told + told)", r"write \(told == 'yes'\)"),
        ("I(u ^ v)", "a != b"),
        ("poly(event, 2)", "distinct values"),
        ("bs(w, knots=[0, 1])", "strictly between"),
    ],
)
def test_what_would_mislead_is_refused(right, message):
    with pytest.raises(pf.FormulaError, match=message):
        model("gaussian", right, DATA)


def with_levels(*levels):
    return DATA.assign(dose=DATA.g.map(dict(zip("uvw", levels))))


@pytest.mark.parametrize(
    "levels",
    [
        ("L", "M", "H"),
        ("low", "medium", "high"),
        ("5 mg", "10 mg", "20 mg"),
        ("3 weeks", "6 months", "1 year"),
        ("<1 week", "2-3 months", "4-5 years"),
        ("-2 sd", "-1 sd", "3 sd"),
    ],
)
@pytest.mark.parametrize("dtype", [object, "category"])
def test_an_order_is_not_taken_from_the_alphabet(levels, dtype):
    data = with_levels(*levels).astype({"dose": dtype})
    for right in ("collapse(dose, ordered=True)", "C(dose, Poly)"):
        with pytest.raises(pf.DataError, match=r"order of .* not known"):
            model("gaussian", right, data)
    with pytest.raises(pf.PenformulaError):
        model("gaussian", f"I(dose >= {levels[1]!r})", data)
    declared = data.assign(dose=pd.Categorical(data.dose, levels, ordered=True))
    assert " < ".join(levels) in " ".join(model("anova", "dose", declared).fit().summary().notes)


@pytest.mark.parametrize("levels", ["ABC", ("I", "II", "III"), ("T1", "T2", "T3"), (5, 10, 20)])
def test_an_evident_order_is_taken_and_stated(levels):
    fit = model("anova", "collapse(dose, ordered=True)", with_levels(*levels)).fit()
    assert f"ordered ({' < '.join(map(str, levels))})" in " ".join(fit.summary().notes)


def test_the_summary_says_when_rows_are_weighted():
    assert "weighted by 'w'" in str(model("cox", "a", DATA, weights="w").fit(0).summary())
    assert "weight" not in str(model("cox", "a", DATA).fit(0).summary())


def test_names_that_collide():
    data = DATA.assign(weights=DATA.y.where(DATA.index > 0))
    assert pf.glm("weights ~ a", data, weights=DATA.w).fit(0).nobs == 119
    fit = model("gaussian", "C(f == 'p') + collapse(f) + C(g == 'u') + C(g == 'v')", DATA).fit(0.01)
    assert fit.effects("f").index.tolist() == list("pqrs")
    with pytest.raises(pf.OptionError, match="could be"):
        fit.effects("g")
    mean, scale = 2.0, 4.0
    column = pf.glm("y ~ I((a - mean) / scale)", DATA).exog.iloc[:, 1]
    np.testing.assert_allclose(column, (DATA.a - mean) / scale)
