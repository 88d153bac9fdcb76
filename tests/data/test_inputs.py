"""Frames as users bring them: the clean frame's answer, or an error that names the cause."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import clinic, model, noise

import penformula as pf

DATA = clinic().assign(flag=lambda d: (d.c > 0) * 1)
RIGHT, FOLDS = "a + b + flag + f", np.arange(120) % 5
everywhere = pytest.mark.parametrize("family", ["binomial", "cox", "anova"])

SAME = {
    "convert_dtypes": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda d: d.astype(object),
    "numbers as text": lambda d: d.assign(a=d.a.map(" {!r}".format), time=d.time.astype(str)),
    "bool": lambda d: d.astype({"flag": bool, "ill": bool, "event": "boolean"}),
    "categorical": lambda d: d.assign(
        f=pd.Categorical(d.f, [*"pqrs", "unused"]), ill=d.ill.astype("category")
    ),
    "polars": pl.from_pandas,
    "dict": lambda d: d.to_dict("list"),
    "duplicate index": lambda d: d.set_axis(np.arange(120) // 2),
    "shuffled index": lambda d: d.set_axis(np.arange(120)[::-1]),
    "multi-index": lambda d: d.set_index(["g", "count"]),
    "spaces": lambda d: d.assign(f=[f" {v}" if i % 2 else f"{v} " for i, v in enumerate(d.f)]),
    "yes and no": lambda d: d.assign(
        ill=np.where(d.ill, "Yes", ["NO", "no"] * 60), event=np.where(d.event, "TRUE", "false")
    ),
}


@everywhere
@pytest.mark.parametrize("variant", SAME)
def test_the_same_data_in_another_form(family, variant):
    data = SAME[variant](DATA)
    want, fit = (model(family, RIGHT, frame).fit(0.01) for frame in (DATA, data))
    pd.testing.assert_series_equal(fit.params, want.params)
    np.testing.assert_allclose(fit.predict(data), want.fittedvalues)
    pd.testing.assert_frame_equal(fit.compare(want, folds=2), want.compare(want, folds=2))
    np.testing.assert_allclose(fit.to_statsmodels().params, want.to_statsmodels().params)
    if family == "cox":
        np.testing.assert_allclose(fit.to_lifelines().params_, want.to_lifelines().params_)
    if isinstance(data, pd.DataFrame):
        assert fit.resid.index.equals(data.index) and fit.predict(data).index.equals(data.index)


@everywhere
def test_one_row_mask_for_everything(family):
    data = DATA.set_axis(np.arange(120) // 2).astype({"flag": "Int64"})
    for row, (column, gap) in enumerate(
        {"a": np.nan, "b": np.nan, "f": " ", "w": np.nan, "flag": pd.NA, "g": None}.items()
    ):
        data.iloc[row, data.columns.get_loc(column)] = gap
    data.iloc[6, data.columns.get_loc("w")] = 0
    right = "a + scale(b) + flag + f + " + ("strata(g)" if family == "cox" else "g")
    fit = model(family, right, data, weights="w").fit(folds=FOLDS)
    want = model(family, right, DATA.iloc[7:], weights=DATA.w.to_numpy()[7:]).fit(folds=FOLDS[7:])
    pd.testing.assert_series_equal(fit.params, want.params)
    assert fit.nobs == 113 and fit.fittedvalues.index.equals(data.index[7:])
    assert "dropped for missing values: 6" in str(fit.summary())
    with pytest.raises(pf.DataError, match="'a'"):
        model(family, right, data, missing="raise")


def test_weights_in_a_series_go_by_index():
    want, fit = (
        model("gaussian", RIGHT, DATA, weights=w).fit(0.02) for w in ("w", 1e3 * DATA.w.iloc[::-1])
    )
    pd.testing.assert_series_equal(fit.params, want.params)
    assert (fit.llf, fit.bic, fit.rsquared) == pytest.approx((want.llf, want.bic, want.rsquared))


def test_later_changes_to_the_frame_do_not_reach_the_model():
    data = DATA[["a", "b", "y"]].copy()
    glm = pf.glm("y ~ .", data)
    before = glm.fit(0.1).params
    data.iloc[:60, 0] = 0.0
    assert glm.fit(0.1).params.equals(before)


def first(column, *values):
    return lambda d: d.assign(**{column: [*values, *d[column].iloc[len(values) :]]})


REFUSED = {
    "mostly missing": (lambda d: d.assign(b=d.b.where(d.index < 40)), "drop 80 of 120 rows.*'b'"),
    "case": (first("f", "P"), "'P' and 'p'"),
    "width": (first("f", "ｐ"), "only in case or width"),
    "question mark": (first("a", "?"), r"'a' is mostly numbers.*'\?'"),
    "below a limit": (first("a", "<0.1"), "<0.1"),
    "decimal commas": (
        lambda d: d.assign(a=d.a.round(1).astype(str).str.replace(".", ",")),
        "'a' is mostly numbers",
    ),
    "identifier": (
        lambda d: d.assign(b=[f"id{i}" for i in d.index]),
        "'b' is text with 120 distinct",
    ),
    "infinity": (first("a", 1, np.inf), "'a' is infinite.*row 1"),
    "datetime": (lambda d: d.assign(b=pd.date_range("2020", periods=120)), "'b' holds datetime"),
    "lists": (lambda d: d.assign(b=[[1]] * 120), "'b' holds lists"),
    "duplicate names": (lambda d: d.rename(columns={"c": "a"}), "more than one column named 'a'"),
    "no rows": (lambda d: d.head(0), "no rows"),
    "negative weight": (first("w", 1, -1), "negative.*row 1"),
    "not a frame": (lambda d: d.to_numpy(), "data frame"),
}


@everywhere
@pytest.mark.parametrize("variant", REFUSED)
def test_ambiguous_data_is_refused(family, variant):
    change, message = REFUSED[variant]
    with pytest.raises(pf.DataError, match=message):
        model(family, RIGHT, change(DATA), weights="w")


@pytest.mark.parametrize(
    ("family", "change", "message"),
    [
        ("cox", lambda d: d.assign(event=d.event + 1), r"Surv\(time, event == 2\)"),
        ("cox", first("event", 2), r"Surv\(time, event == 2\)"),
        ("cox", first("time", 1, -1), "negative: see row 1"),
        ("cox", lambda d: d.assign(event=0), "no events"),
        ("binomial", lambda d: d.assign(ill=np.where(d.ill, "case", "control")), r"I\(ill == 'c"),
        ("binomial", lambda d: d.assign(ill=1), "one class"),
        ("poisson", first("count", -1), "negative: see row 0"),
        ("gamma", first("cost", 0), "not positive: see row 0"),
        ("gaussian", lambda d: d.assign(y=3), "constant"),
    ],
)
def test_bad_responses(family, change, message):
    with pytest.raises(pf.DataError, match=message):
        model(family, "a", change(DATA))


def test_start_and_stop():
    assert model("cox", "a", first("time", 0)(DATA)).fit(0).nobs == 120
    with pytest.raises(pf.DataError, match="not before the stop time: see row 0"):
        pf.cox("Surv(start, time, event) ~ a", first("time", 0)(DATA).assign(start=0))


def test_accents_are_one_level_however_they_are_encoded():
    assert (
        model("gaussian", "f", first("f", "\u00e9", "e\u0301")(DATA)).fit(0).effects("f").n["é"]
        == 2
    )


def test_text_in_a_dropped_row_does_not_matter():
    data = first("y", None)(first("a", "kg")(DATA))
    assert model("gaussian", "a", data).fit(0).llf == pytest.approx(
        model("gaussian", "a", DATA[1:]).fit(0).llf
    )


def test_confirmed_factors():
    genes = DATA.assign(f=pd.Categorical(DATA.f.map({"p": "AA", "q": "Aa", "r": "aa", "s": "aa"})))
    assert model("gaussian", "f", genes).fit(0).effects("f").index.tolist() == ["AA", "Aa", "aa"]
    assert (
        model("gaussian", "C(count)", first("count", "?")(DATA)).fit(0.1).effects("count").index[-1]
        == "?"
    )


def test_the_event_is_named_and_dotted_names_are_bare():
    data = DATA.assign(status=np.where(DATA.ill, "case", "control")).rename(
        columns={"w": "ph.ecog"}
    )
    fit = pf.glm('I(status == "case") ~ ph.ecog + log(ph.ecog)', data, family="binomial").fit(0)
    assert list(fit.params.index) == ["Intercept", "ph.ecog", "log(ph.ecog)"]
    assert fit.summary().tables[0].loc["Event:", "value"] == "status == 'case'"


@everywhere
def test_columns_without_information(family):
    data = DATA.assign(one=1.0, only="x", twin=DATA.a, f=pd.Categorical(DATA.f, [*"pqrs", "never"]))
    messy, clean = (
        model(family, "group(a, twin, b) + one + only + f", data),
        model(family, "group(a, b) + f", DATA),
    )
    for lam in (0, 0.01):
        fit = messy.fit(lam)
        np.testing.assert_allclose(fit.fittedvalues, clean.fit(lam).fittedvalues, rtol=1e-6)
        assert all(
            name in " ".join(fit.summary().notes) for name in ("'one'", "'only'", "twin", "never")
        )
    assert messy.fit(0).df_model == 5


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox", "anova"])
@pytest.mark.parametrize("options", [{}, {"penalty": "mcp", "l1_ratio": 0.8}, {"adaptive": True}])
def test_units_names_and_order_do_not_matter(family, options):
    right, order = "a + group(b, c) + d + f", np.random.default_rng(0).permutation(120)
    want = model(family, right, DATA, **options).fit(folds=FOLDS)
    for origin, unit in ((1000, 1), (0, 1e-6)):
        data = DATA.assign(y=DATA.y * unit + origin, a=DATA.a * 1e6 + 1e9, b=DATA.b * 1e-6)
        data = data.assign(f=data.f.map(dict(zip("pqrs", "zxwy")))).iloc[order]
        fit = model(family, right, data, **options).fit(folds=FOLDS[order])
        got = fit.fittedvalues.sort_index()
        assert fit.selected == want.selected
        np.testing.assert_allclose(
            (got - origin) / unit if family in ("gaussian", "anova") else got,
            want.fittedvalues,
            atol=1e-6,
        )


@everywhere
def test_predicting_new_rows(family):
    fit = model(family, "a + group(d, e, weight=1000) + f", DATA).fit(0.005)
    new = DATA.head(3)[["f", "a"]]
    np.testing.assert_allclose(fit.predict(new), fit.fittedvalues.head(3))
    np.testing.assert_allclose(fit.predict(new.iloc[0].to_dict()), fit.fittedvalues.head(1))
    assert fit.predict(new.assign(a=[1, None, 1], f=["p", "p", ""])).isna().tolist() == [
        False,
        True,
        True,
    ]
    with pytest.raises(pf.DataError, match="never saw: 'novel'"):
        fit.predict(new.assign(f="novel"))
    with pytest.raises(pf.FormulaError, match="no column 'a'"):
        fit.predict(new[["f"]])


def test_a_spline_extends_past_its_range():
    fit = pf.glm("y ~ bs(a, df=3)", DATA.assign(y=DATA.a**3)).fit(0)
    assert fit.predict({"a": [10]})[0] == pytest.approx(1000)


@pytest.mark.parametrize("right", [".**3", ". * .", "C(x0):C(x1):C(x2):C(x3)", "(.):(.):(.)"])
def test_huge_designs_are_refused_before_memory_is_taken(right):
    x, outcomes = noise(100, 5000)
    data = x.assign(y=outcomes.y)
    tracemalloc.start()
    with pytest.raises(pf.LimitError, match=r"\d,\d\d\d,\d\d\d"):
        pf.glm(f"y ~ {right}", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


@pytest.mark.parametrize(("family", "limit"), [("anova", "1,000"), ("gaussian", "2,000")])
def test_too_many_levels_are_refused(family, limit):
    with pytest.raises(pf.LimitError, match=rf"2,500 levels; the limit is {limit}.*- C\(k\)"):
        model(family, "C(k)", pd.DataFrame({"k": np.arange(5000) // 2, "y": np.arange(5000.0)}))
