"""Clinical tables as they are kept. Every cure that an error prints is run here."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import clinic, model

import penformula as pf

DATA = clinic()
UNKNOWN = "[Not Available]"


def refusal(formula, cohort, **options):
    with pytest.raises(pf.DataError) as caught:
        (pf.cox if formula.startswith("Surv") else pf.glm)(formula, cohort, **options)
    return str(caught.value)


def cured(formula, cohort, **options):
    """The frame after pasting the error's code into a session that holds only it and pandas."""
    scope = {"cohort": cohort.copy() if hasattr(cohort, "copy") else cohort, "pd": pd}
    exec(refusal(formula, cohort, **options).split("run:\n\n")[1], scope)
    return scope["cohort"]


def registry():
    rows = DATA.index
    return pd.DataFrame(
        {
            "barcode": [f"TCGA-{row:04}" for row in rows],
            "patient_id": 7 * rows + 100,
            "days": DATA.time.astype(str).where(rows != 3, "[Discrepancy]"),
            "status": np.where(rows == 5, UNKNOWN, np.where(DATA.event, "DECEASED", "LIVING")),
            " age ": DATA.a.astype(str).where(rows != 7, "?"),
            "packs": DATA.b.astype(str).where(rows < 40, UNKNOWN),
            "days_to_death": DATA.time.astype(str).where(DATA.event == 1, "[Not Applicable]"),
            "sex": np.where(rows == 9, "male ", np.where(DATA.ill, "Male", "Female")),
            "seen": pd.date_range("2020", periods=120),
            "ratio": DATA.c.where(rows != 11, np.inf),
        }
    )


@pytest.mark.parametrize("form", [pd.DataFrame, pd.DataFrame.convert_dtypes, dict, pl.from_pandas])
def test_one_error_names_every_column_and_its_code_loses_nothing(form):
    cohort = form(registry())
    message = refusal("Surv(days, status) ~ .", cohort)
    assert all(repr(name.strip()) in message.split("To fix")[0] for name in registry())
    assert "status == 'DECEASED'" in message and "status == 'LIVING'" in message
    mended = cured("Surv(days, status) ~ .", cohort)
    assert mended.shape == registry().shape
    assert (mended.sex[9], mended.ratio[11], mended.packs.count()) == ("male ", np.inf, 40)
    fit = pf.cox("Surv(days, status == 'DECEASED') ~ age", mended).fit(0)
    assert fit.llf == pytest.approx(model("cox", "a", DATA.drop([3, 5, 7])).fit(0).llf)


def test_the_cure_stands_alone():
    scope = {"pf": pf, "frames": [registry()]}
    with pytest.raises(pf.DataError, match="call the table `data`") as caught:
        exec("pf.glm('days ~ age', frames[0])", scope)
    scope["data"] = registry()
    exec(str(caught.value).split("run:\n\n")[1], scope)
    assert pf.glm("days ~ age", scope["data"]).fit(0).nobs == 118


@pytest.mark.parametrize(
    ("texts", "want"),
    [
        (["1,5", "2,25", "-3"], [1.5, 2.25, -3]),
        (["1,234", "12,345.5", "7"], [1234, 12345.5, 7]),
        (["1.234,5", "2,5", "3"], [1234.5, 2.5, 3]),
        (["12%", "5.5 %", "n/a"], [12, 5.5, np.nan]),
        (["$1,200.5", "−$4", "$1 000"], [1200.5, -4, 1000]),
        (["１２", "３．５", "7"], [12, 3.5, 7]),
        (["1,234,567", "1,234", "?"], [1234567, 1234, np.nan]),
    ],
)
@pytest.mark.parametrize("right", ["x", "I(x > 1)", "offset(x)"])
def test_the_cure_keeps_the_numbers(texts, want, right):
    mended = cured(f"y ~ {right}", DATA.assign(x=texts * 40))
    np.testing.assert_allclose(mended.x.head(3), want)


@pytest.mark.parametrize(
    "levels",
    [
        ["<40", "40-60", ">60"],
        ["0", "0", "0", "1", "2-3", "4+"],
        ["<5", ">=5"],
        ["0", "1+", "2+", "3+"],
        ["None", "None", "None", "1", "2"],
    ],
)
def test_bands_are_levels(levels):
    data = DATA.assign(x=np.resize(levels, 120))
    assert set(model("gaussian", "x", data).fit(0).effects("x").index) == set(levels)


@pytest.mark.parametrize(
    "texts",
    [
        ["<0.1", "0.4", "0.7"],
        ["ND", "0.4", "0.7"],
        ["1", "2", "3a"],
        ["4ER+", "2", "3"],
        ["12%", "0.5", "7"],
        ["1,234", "2,500", "7"],
        ["1,5", "2.25", "?"],
    ],
)
def test_no_code_is_printed_that_would_lose_or_guess(texts):
    message = refusal("y ~ x", DATA.assign(x=texts * 40))
    assert "C(x)" in message and "run:" not in message


def test_too_many_gaps_name_their_columns():
    data = DATA[["y", "a", "b", "f"]].assign(f=DATA.f.where(DATA.index < 50, " "))
    message = refusal("y ~ .", data.assign(a=data.a.where(data.index > 1)))
    assert "drop 72 of 120 rows. Most are in 'f' (70)." in message
    assert message.endswith("which keeps 118 rows.")


@pytest.mark.parametrize(
    ("formula", "column", "lost", "message"),
    [
        ("Surv(time, event) ~ a", "time", DATA.event == 0, "every censored row.*'time'"),
        ("Surv(time, event == 1) ~ a", "a", DATA.event == 0, "every censored row.*'a'"),
        ("Surv(time, event) ~ a", "event", DATA.event == 0, "every censored row.*'event'"),
        ("Surv(time, event) ~ a", "a", DATA.event == 1, "every event"),
        ("event ~ a", "a", DATA.event == 0, "every row of the class 0"),
    ],
)
def test_gaps_that_take_a_whole_class(formula, column, lost, message):
    data = DATA.assign(**{column: DATA[column].mask(lost)})
    with pytest.raises(pf.DataError, match=message):
        pf.cox(formula, data) if "Surv" in formula else pf.glm(formula, data, family="binomial")


def test_the_summary_names_the_columns_that_dropped_rows():
    data = DATA.assign(a=DATA.a.where(DATA.index > 2), f=DATA.f.where(DATA.index != 9))
    notes = model("cox", "a + b + f", data).fit(0).summary().notes
    assert "Rows dropped for missing values: 4. They are in 'a' (3), 'f' (1)." in notes


DATES = DATA.assign(span=pd.to_timedelta(DATA.time, "D"), begun=pd.Timestamp("2020-01-01"))
DATES = DATES.assign(ended=DATES.begun + DATES.span)
FORMS_OF_DATES = {
    "pandas": DATES,
    "objects": DATES.astype({"span": object}).assign(
        begun=DATES.begun.dt.date, ended=DATES.ended.dt.date
    ),
    "arrow": DATES.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas(DATES).cast({"begun": pl.Date, "ended": pl.Date}),
}


@pytest.mark.parametrize("form", FORMS_OF_DATES)
@pytest.mark.parametrize(
    "days", ["span", "ended - begun", "span.dt.days", "(ended - begun).dt.days"]
)
def test_durations_are_days(form, days):
    data = FORMS_OF_DATES[form]
    fit = pf.cox(f"Surv({days}, event) ~ a", data).fit(0)
    want = model("cox", "a", DATA).fit(0).predict_survival_function({"a": 1}, [4, 9])
    times = pd.to_timedelta([4, 9], "D")
    pd.testing.assert_frame_equal(fit.predict_survival_function({"a": 1}, times), want)
    right = "I(({0}) / 7) + I(({0}) > 5) + offset(log({0}))"
    fit, want = (model("poisson", right.format(x), data).fit(0) for x in (days, "time"))
    np.testing.assert_allclose(fit.predict(data), want.fittedvalues)


def test_dates_as_text_and_dates_as_times():
    formula = "Surv(ended - begun, event) ~ a"
    mended = cured(formula, DATES.astype({"begun": str, "ended": str}))
    assert pf.cox(formula, mended).fit(0).llf == model("cox", "a", DATA).fit(0).llf
    assert "subtract another date" in refusal("Surv(ended, event) ~ a", DATES)


def test_times_that_differ_by_rounding_are_tied():
    age = np.round(50 + 10 * DATA.a, 1)
    exact = DATA.assign(start=np.floor(DATA.time / 2) / 10, time=DATA.time / 10)
    rough = exact.assign(start=age + exact.start - age, time=(age + exact.time) - age)
    assert rough.time.nunique() > exact.time.nunique()
    fit, want = (pf.cox("Surv(start, time, event) ~ a", data).fit(0) for data in (rough, exact))
    assert fit.llf == pytest.approx(want.llf, rel=1e-12)
    times = np.unique(exact.time)
    np.testing.assert_allclose(*(f.predict_survival_function({"a": 0}, times) for f in (fit, want)))


def test_very_skewed_times_keep_their_order():
    rank = DATA.y.rank()
    fits = [model("cox", "a", DATA.assign(time=time)).fit(0) for time in (rank, np.exp(rank - 60))]
    assert fits[0].llf == pytest.approx(fits[1].llf)


SHUFFLED = np.random.default_rng(0).permutation(120)


@pytest.mark.parametrize(
    ("name", "values", "refused"),
    [
        ("Unnamed: 0", np.arange(120), True),
        ("X", SHUFFLED + 1001, True),
        ("X", np.sort(np.random.default_rng(0).permutation(200)[:120]), True),
        ("X", np.arange(120) // 3 + 1, True),
        ("X", np.arange(120).astype(str), True),
        ("patientID", SHUFFLED // 2 * 7919, True),
        ("MRN", SHUFFLED * 104729, True),
        ("diagnosed", np.arange(1900, 2020), False),
        ("age", np.arange(120), False),
        ("income", SHUFFLED * 977, False),
        ("lipid", SHUFFLED // 2, False),
        ("ID2", SHUFFLED // 3, False),
    ],
)
def test_identifiers_under_a_dot(name, values, refused):
    data = DATA[["y", "a"]].assign(**{name: values})
    if refused:
        message = refusal("y ~ .", data)
        assert message.startswith(f"{name!r} looks like") and "run:" not in message
        assert name in pf.glm("y ~ .", data, groups={"g": [name]}).exog
    else:
        assert name in pf.glm("y ~ .", data).exog
    assert name in pf.glm(f"y ~ . + `{name}`", data).exog
    assert name not in pf.glm(f"y ~ . - `{name}`", data).exog


CSV = DATA[["y", "a", "f"]].round(2).to_csv(index=False)


@pytest.mark.parametrize(
    ("text", "option"),
    [
        (CSV.replace(",", ";"), "sep=';'"),
        (CSV.replace(",", ";").replace(".", ","), "sep=';'"),
        (CSV.replace(",", "\t"), r"sep='\t'"),
        ("Trial 7,,\n" + CSV, "header=1"),
        ("Trial 7\n" + CSV, "header=1"),
        ("Trial 7,,\nin May,,\n" + CSV, "header=2"),
        ("Trial 7\n" + CSV.replace(",", ";"), "header=1 and sep=';'"),
    ],
    ids=range(7),
)
def test_a_misread_file_is_named_as_such(text, option):
    with pytest.raises(pf.FormulaError) as caught:
        pf.glm("y ~ a", pd.read_csv(io.StringIO(text), on_bad_lines="skip"))
    assert f"again with {option}" in str(caught.value)


def test_spaces_in_a_header():
    spaced = pd.read_csv(io.StringIO(CSV.replace(",", " , ")))
    fit, want = (pf.glm("y ~ .", data).fit(0) for data in (spaced, pd.read_csv(io.StringIO(CSV))))
    pd.testing.assert_series_equal(fit.params, want.params)
    assert pf.glm("y ~ ` a `", spaced).exog.shape == (120, 2)


def test_polars_without_pyarrow_and_its_enum():
    code = """
import sys; sys.modules["pyarrow"] = None
import penformula as pf, polars as pl
chicks = pf.datasets.chickwts().astype({"feed": str})
frame = pl.DataFrame(chicks.to_dict("list"))
want = pf.anova("weight ~ feed", chicks).fit()
for kind in pl.String, pl.Categorical, pl.Enum(sorted(set(chicks.feed))):
    data = frame.cast({"feed": kind})
    print(pf.anova("weight ~ feed", data).fit().predict(data).equals(want.predict(chicks)))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["True"] * 3
