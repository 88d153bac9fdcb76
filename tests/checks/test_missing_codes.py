"""Codes for "missing", placeholders and dates are refused, and real values are not."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from support import clinic, model

import penformula as pf

DATA = clinic().assign(
    age=lambda d: np.round(45 + 5 * d.a),
    temperature=lambda d: 8 * d.c,
    answer=lambda d: d.ill + 1,
    likert=np.arange(120) % 5 + 1,
    genotype=np.arange(120) % 3,
)


def coded(column, *codes, data=DATA):
    values = data[column].astype(object if isinstance(codes[0], str) else float)
    for k, code in enumerate(codes):
        values = values.mask(data.index % 20 == k, code)
    return data.assign(**{column: values})


@pytest.mark.parametrize(
    ("column", "codes"),
    [
        ("age", [99]),
        ("age", [-1]),
        ("age", [-9, 777, 999]),
        ("temperature", [-200]),
        ("temperature", [999.9]),
        ("answer", [97, 98]),
        ("likert", [8, 9]),
        ("genotype", [9]),
    ],
)
@pytest.mark.parametrize("formula", ["y ~ {}", "{} ~ a", "y ~ center({}):f", "y ~ I({} > 1)"])
def test_a_code_is_named(column, codes, formula):
    data = coded(column, *codes)
    with pytest.raises(pf.DataError, match=f"'{column}' holds {', '.join(map(str, codes))} in"):
        pf.glm(formula.format(column), data)
    assert pf.glm(formula.format(f"I({column})"), data).fit(0).nobs == 120


@pytest.mark.parametrize("right", ["C(age)", "age + I(age == 999)", "age.replace(999, 45)"])
def test_a_formula_may_handle_a_code_itself(right):
    assert model("gaussian", right, coded("age", 999)).fit(0).nobs == 120


@pytest.mark.parametrize(
    "values",
    [
        [-1, 1],
        [-1, 0, 1],
        [-2, -1, 0, 1, 2],
        [0, 33, 66, 99],
        [*range(60, 96), 99, 99],
        [0, 1, 2, 50],
        [-5, *np.linspace(-1.2, 1.7, 59)],
    ],
)
def test_ordinary_values_pass(values):
    assert model("gaussian", "x", DATA.assign(x=np.resize(values, 120))).fit(0).nobs == 120


def test_thousands_of_small_counts_pass_and_a_code_among_them_does_not():
    random = np.random.default_rng(0)
    counts = random.negative_binomial(1, 1 / (1 + np.exp(random.normal(-3, 2, 9000))), (120, 9000))
    data = pd.DataFrame(counts).add_prefix("gene").assign(y=DATA.y)
    assert pf.glm("y ~ .", data).family == "gaussian"
    with pytest.raises(pf.DataError, match="'gene7' holds -9"):
        pf.glm("y ~ .", coded("gene7", -9, data=data))


def test_another_cohort_is_checked_too():
    fit = model("cox", "ns(age, df=2) + C(likert)", DATA).fit(0)
    for column in ("age", "time"):
        with pytest.raises(pf.DataError, match=f"'{column}' holds 9999"):
            fit.validate(data=coded(column, 9999))


@pytest.mark.parametrize("text", ["NA", "n/a", "#N/A", "#VALUE!", "[Not Available]", "?", "-"])
@pytest.mark.parametrize("right", ["f", "C(f)", "a + strata(f)", "a + cluster(f)", "I(f == 'p')"])
def test_a_placeholder_is_no_level(text, right):
    cohort = coded("f", text)
    with pytest.raises(pf.DataError, match="stands for a missing value") as caught:
        model("cox", right, cohort)
    assert repr(text) in str(caught.value)
    assert model("cox", right, cohort.astype({"f": "category"})).fit(0).nobs == 120
    scope = {"data": cohort}
    exec(str(caught.value).split("run:\n\n")[1], scope)
    assert model("cox", right, scope["data"]).fit(0).nobs == 114


@pytest.mark.parametrize(
    "levels",
    [["Unknown", "None", "Mild"], ["+", "-"], ["Na", "K"], ["null", "present"], ["[a]", "b"]],
)
def test_words_are_levels(levels):
    fit = model("gaussian", "x", DATA.assign(x=np.resize(levels, 120))).fit(0)
    assert set(fit.effects("x").index) == set(levels)


@pytest.mark.parametrize(
    "style",
    ["%d/%m/%Y", "%Y-%m-%d", "%m/%d/%y %H:%M", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%d%b%Y"],
)
def test_dates_that_repeat_are_no_factor(style):
    data = DATA.assign(seen=np.resize(pd.date_range("2017-10-01", periods=4).strftime(style), 120))
    with pytest.raises(pf.DataError, match="'seen' holds dates"):
        model("gaussian", "seen", data)
    assert model("gaussian", "C(seen)", data).fit(0).df_model == 3


def test_polars_keeps_long_ids_and_time_zones():
    ids = [None, *(10**17 + row % 40 for row in range(1, 120))]
    frame = pl.DataFrame({"y": DATA.y.to_numpy(), "a": DATA.a.to_numpy(), "id": ids})
    overview = pf.glm("y ~ a + cluster(id)", frame).fit(0).summary().tables[0]
    assert overview.value["Row clusters:"] == "40"
    when = pd.date_range("2020-01-01", periods=120, freq="7h", tz="Asia/Tokyo")
    hours = pf.glm("y ~ when.dt.hour", pl.from_pandas(DATA[["y"]].assign(when=when))).exog
    assert hours.iloc[:, 1].tolist() == when.hour.tolist()


def test_sparse_columns_of_several_types():
    matrix = sparse.random_array((120, 60), density=0.05, random_state=0)
    data = pd.DataFrame.sparse.from_spmatrix(matrix).fillna(0).add_prefix("x")
    data = data.join(pd.get_dummies(np.arange(120) % 30, "g", sparse=True))
    dense = data.sparse.to_dense().astype(float)
    fit, want = (pf.glm("y ~ .", frame.assign(y=DATA.y)).fit(0.05) for frame in (data, dense))
    pd.testing.assert_series_equal(fit.params, want.params)
    unfilled = dense.replace(0, np.nan).astype(pd.SparseDtype(float, np.nan))
    with pytest.raises(pf.DataError, match=r"sparse columns 'x0'.*fillna\(0\)"):
        pf.glm("y ~ .", unfilled.assign(y=DATA.y))


@pytest.mark.filterwarnings("error")
def test_the_missing_value_of_r_hides_no_code():
    """Readers of R's files keep its NA, which is a signalling NaN."""
    age = coded("age", -9)["age"].to_numpy().copy()
    age[[1, 118]] = np.array([0x7FF00000000007A2], np.uint64).view(float)
    with pytest.raises(pf.DataError, match="'age' holds -9"):
        pf.glm("y ~ age", DATA.assign(age=age))
