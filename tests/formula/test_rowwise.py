"""A row's prediction never depends on the rows beside it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import zscore  # noqa: F401 (a formula calls it)
from support import clinic, model

import penformula as pf

DATA = clinic().assign(
    flag=lambda d: d.c > 0,
    stage=lambda d: d.g.map({"u": "1", "v": "2", "w": "3a"}),
    grade=lambda d: pd.Categorical(d.f, list("srqp"), ordered=True),
)

NUMBERS = st.recursive(
    st.sampled_from(["a", "b", "w", "flag", "(stage == '1')", "(grade >= 'q')", "grade.cat.codes"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*>"), inner),
        st.builds(
            str.format,
            st.sampled_from(
                [
                    "center({0} + a)",
                    "scale({0} + b)",
                    "({0} - np.mean({0}))",
                    "({0} + a - mean(a))",
                    "({0} / w.max())",
                    "({0} * (b > b.quantile(0.3)))",
                    "({0} - a.iloc[0] / len(a))",
                    "({0} + g.map(a.groupby(g).mean()))",
                    "np.clip({0} + a, *np.percentile(a, [10, 90]))",
                    "np.tanh({0} + b)",
                ]
            ),
            inner,
        ),
    ),
    max_leaves=4,
)
VARIABLES = st.one_of(
    st.builds(
        str.format,
        st.sampled_from(
            [
                "I({})",
                "center({} + d)",
                "poly({} + d, 2)",
                "bs({} + d, df=4)",
                "ns({} + d, df=2)",
                "cr({} + d, df=3)",
                "C({} + d > d.median())",
            ]
        ),
        NUMBERS,
    ),
    st.sampled_from(["C(stage)", "grade", "center(a)", "pd.cut(a, [-9, a.median(), 9])"]),
)


@settings(max_examples=120)
@given(
    VARIABLES,
    VARIABLES,
    st.sampled_from(["{0} + {1}", "{0} + e:{0} + e:{1}", "group({0}, {1}) + free(e) + e:{1}"]),
    st.sampled_from(["gaussian", "cox"]),
    st.lists(st.integers(0, 119), min_size=1, max_size=6),
)
def test_any_subset_predicts_its_own_fitted_values(first, second, pattern, family, rows):
    left = "y" if family == "gaussian" else "Surv(time, event)"
    formula = f"{left} ~ {pattern.format(first, second)}"
    fit = (pf.glm if family == "gaussian" else pf.cox)(formula, DATA, l1_ratio=0).fit(0.1)
    np.testing.assert_allclose(fit.predict(DATA.iloc[rows]), fit.fittedvalues.iloc[rows], 1e-8)


def test_a_summary_is_the_training_rows():
    fit = model("gaussian", "I((a - a.mean()) / sd(a)) + offset(b - median(b))", DATA).fit(0)
    z = (7 - DATA.a.mean()) / DATA.a.std()
    want = fit.params @ [1, z] + 2 - DATA.b.median()
    assert fit.predict({"a": 7, "b": 2})[0] == pytest.approx(want)


def winsorize(x):
    return x.clip(upper=x.quantile(0.98))


@pytest.mark.parametrize(
    "term",
    [
        "a.rank()",
        "pd.qcut(a, 3)",
        "pd.cut(a, 3)",
        "I(b * a.cumsum())",
        "zscore(a)",
        "winsorize(a)",
        "I(a.groupby(g).transform('mean'))",
        "I(a.shift(fill_value=0))",
        "I(g.astype('category').cat.codes)",
        "offset(a.rank() / 99)",
        "collapse(g:pd.qcut(a, 2))",
    ],
)
def test_a_term_that_mixes_rows_fits_but_does_not_predict(term):
    fit = pf.glm(f"y ~ c + {term}", DATA).fit(0)
    assert np.isfinite(fit.fittedvalues).all()
    with pytest.raises(pf.FormulaError, match=r"\w\(.* cannot be applied to new rows"):
        fit.predict(DATA)


def test_a_rank_that_is_not_selected_does_not_matter():
    fit = model("gaussian", "a + group(c.rank(), weight=1000)", DATA).fit(0.01)
    np.testing.assert_allclose(fit.predict(DATA[["a"]]), fit.fittedvalues)


def test_new_rows_are_read_as_the_training_rows_were():
    fit = model("gaussian", "C(stage) + I(stage == '2'):a + I(grade >= 'q') + I(~flag)", DATA).fit(
        0
    )
    rows = DATA[DATA.stage != "3a"].head(9)
    from_a_file = rows.astype({"stage": int, "grade": str, "flag": int})
    np.testing.assert_allclose(fit.predict(from_a_file), fit.fittedvalues[rows.index])


@pytest.mark.parametrize("basis", ["bs", "ns"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_spline_on_many_zeros_is_whole_and_continuous(basis, sign):
    x = sign * np.maximum(clinic(400).a, 0)
    fit = pf.glm(f"y ~ {basis}(x, df=6)", {"x": x, "y": np.sin(x)}).fit(0)
    assert fit.df_model == 6
    new = np.array([-0.01, 0, 0.01])
    np.testing.assert_allclose(fit.predict({"x": new}), np.sin(new), atol=0.002)


def test_survival_is_unknown_past_a_stratums_follow_up():
    last = DATA.groupby("g").time.max()
    fit = model("cox", "a + strata(g)", DATA).fit(0)
    curves = fit.predict_survival_function({"a": 0, "g": list(last.index)}, last.tolist())
    assert (curves.isna() == (last.to_numpy()[:, None] > last.to_numpy())).all(axis=None)
    assert last.nunique() > 1


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ I(g.map(y.groupby(g).mean()))",
        "y ~ I(y.groupby(g).transform('mean'))",
        "log(cost) ~ a + offset(g.map(cost.groupby(g).median()))",
        "I(y - a) ~ a + I(g.map(y.groupby(g).mean()))",
        "Surv(time, event == 1) ~ I(g.map(event.groupby(g).mean()))",
        "Surv(time, event) ~ a + strata(time > median(time))",
    ],
)
def test_a_summary_of_the_response_is_refused(formula):
    with pytest.raises(pf.FormulaError, match="other rows' values of"):
        (pf.cox if "Surv" in formula else pf.glm)(formula, DATA)


@pytest.mark.parametrize(
    "formula", ["I(y - a) ~ I(a - a.mean())", "I(y - y.mean()) ~ I(g.map(a.groupby(g).mean()))"]
)
def test_a_summary_of_a_predictor_is_sound(formula):
    assert pf.glm(formula, DATA).fit(0).validate()["failed"].max() == 0


@pytest.mark.parametrize("kind", [object, "category"])
@pytest.mark.parametrize(
    "term", ["I(f == 'p')", "I(f %in% c('p', 'q')):a", "ifelse('p' != f, a, 0)"]
)
def test_another_spelling_in_a_comparison(term, kind):
    data = DATA.astype({"f": kind})
    fit = model("gaussian", term, data).fit(0)
    for unknown in ("error", "average"):
        with pytest.raises(pf.DataError, match=r"holds 'P', but .* with 'p'"):
            fit.predict({"f": "P", "a": 1}, unknown=unknown)
    with pytest.raises(pf.DataError, match="never saw: 'pp'"):
        fit.predict({"f": "pp", "a": 1})
    assert fit.predict({"f": "new", "a": 1}, unknown="average").equals(
        fit.predict({"f": "s", "a": 1})
    )
    with pytest.raises(pf.DataError, match="Spell them alike"):
        model("gaussian", term.replace("'p'", "'P'"), data)


def test_another_spelling_of_the_event_in_a_cohort():
    data = DATA.assign(status=np.where(DATA.event, "dead", "alive"))
    fit = pf.cox("Surv(time, status == 'dead') ~ a", data).fit(0)
    with pytest.raises(pf.DataError, match="never saw: 'died'"):
        fit.validate(data=data.assign(status=data.status.mask(data.index < 9, "died")))


def test_a_column_of_many_levels_may_bring_new_ones():
    data = DATA.assign(icd=[f"C{k % 30}" for k in range(120)])
    fit = model("gaussian", "I(icd == 'C7')", data).fit(0)
    assert fit.predict({"icd": "D1"})[0] == fit.params["Intercept"]
