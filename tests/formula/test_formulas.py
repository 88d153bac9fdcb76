import pickle
import re

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import clinic, model

import penformula as pf

DATA = clinic()


@pytest.mark.parametrize(
    "right",
    [
        "a*f",
        "f*g + a",
        "f:g",
        "a + f:a",
        "0 + f + g",
        "0 + a:f",
        "f/a",
        "(a + b + g)**2 - a:b",
        "bs(a, df=4) + poly(b, 2):g",
        "log(w) + I(a * b) + {c + 1} + scale(d)",
        "a - 1",
        "1",
        "C(count > 1, contr.treatment) + cr(a, df=3)",
    ],
)
def test_the_design_is_formulaics_with_sum_contrasts(right):
    ours = model("gaussian", right, DATA).exog
    theirs = formulaic.model_matrix(
        re.sub(r"\b([fg])\b", r"C(\1, contr.sum)", right), DATA.astype({"f": object, "g": object})
    )
    assert list(ours) == [re.sub(r"C\((.), contr.sum\)", r"\1", name) for name in theirs]
    np.testing.assert_allclose(ours, np.asarray(theirs, float), atol=1e-12)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
@pytest.mark.parametrize(
    "right",
    [
        "f*a + bs(b, df=4)",
        "0 + f + a",
        "0 + collapse(f) + collapse(g)",
        "0 + a",
        "collapse(C(f, Treatment('q'))) + g:a",
    ],
)
def test_params_exog_and_predict_agree(family, right):
    fit = pickle.loads(pickle.dumps(model(family, right, DATA).fit(0.01)))
    eta = fit.model.exog @ fit.params
    np.testing.assert_allclose(
        fit.predict(DATA.iloc[::-3], "linear"),
        (eta - eta.mean() * (family == "cox")).iloc[::-3],
        atol=1e-10,
    )
    np.testing.assert_allclose(fit.predict(DATA), fit.fittedvalues)


def test_the_fit_does_not_depend_on_the_coding():
    fits = [
        model("poisson", right, DATA).fit(0.05)
        for right in ("f + a", "0 + f + a", "C(f, Helmert) + a")
    ]
    for other in fits[1:]:
        np.testing.assert_allclose(other.fittedvalues, fits[0].fittedvalues)
        np.testing.assert_allclose(other.effects("f").effect, fits[0].effects("f").effect)


def test_what_the_dot_leaves_out():
    data = DATA[["time", "event", "w", *"abcdefg"]].rename(
        columns={"time": "t.x", "event": "scale"}
    )
    fit = pf.cox(
        "Surv(`t.x`, scale) ~ . - b + free(a) + C(f) + strata(g) + offset(c) + exp(d)",
        data,
        weights="w",
    ).fit(1e-4)
    assert fit.selected == ["d", "e", "C(f)", "exp(d)"]
    assert list(fit.params.index).count("a") == 1


def test_the_spellings_of_a_group():
    fits = [
        model("gaussian", "group(a, b, C(f), name='n') + c", DATA),
        model("gaussian", 'group(a + b, C(f), name="n") + c + a', DATA),
        model("gaussian", ". + C(f)", DATA[["y", *"abcf"]], groups={"n": ["a", "b", "f"]}),
    ]
    first, *rest = (own.fit(0.02) for own in fits)
    for other in rest:
        assert set(other.selected) == set(first.selected) >= {"n"}
        pd.testing.assert_series_equal(other.params, first.params, check_like=True)
    assert model("gaussian", "group(a*b, name=':) ~')", DATA).fit(0.01).selected == [":) ~"]


def test_a_long_sum():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(10, 3000))).add_prefix("x")
    assert pf.glm("x0 ~ " + " + ".join(data.columns[1:]), data).exog.shape == (10, 3000)


def test_the_callers_names():
    import numpy as numbers

    cutoff, agee = 0.5, DATA.a
    fit = pf.glm("y ~ I(a > cutoff) + numbers.tanh(b)", DATA).fit(0)
    assert f"cutoff = {cutoff} comes from the calling code" in str(fit.summary())
    np.testing.assert_allclose(fit.model.exog.iloc[:, 2], numbers.tanh(DATA.b))
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fit)).predict(DATA), fit.fittedvalues)
    for formula in ("y ~ agee", "y ~ log(agee)", "y ~ I(agee * b)", "y ~ cutoff"):
        with pytest.raises(pf.FormulaError, match="no column"):
            pf.glm(formula, DATA.assign(age=agee))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ cots", "Did you mean 'cost'"),
        ("y ~ . - cots", "Did you mean 'cost'"),
        ("y ~ log(cots)", "Did you mean 'cost'"),
        ("y ~ a +", "Cannot read"),
        ("y ~ group(a", "Cannot read"),
        ("a + b", "one ~"),
        ("y ~ a + y", "also a term"),
        ("y ~ free(a) + group(a, b)", "either free"),
        ("y ~ group(a, nam='x')", "no option"),
        ("y ~ group(a, name='b') + b", "named 'b'"),
        ("y ~ a:offset(b)", "do not interact"),
        ("y ~ a + strata(g)", "Cox"),
        ("Surv(time, event) ~ a", "penformula.cox"),
        ("y ~ log(a)", "undefined in rows"),
        ("y ~ log(free(w))", "no function"),
        ("y + a ~ b", "one column"),
    ],
)
def test_formula_errors(formula, message):
    with pytest.raises(pf.PenformulaError, match=message):
        pf.glm(formula, DATA)


NAMES = st.one_of(
    st.sampled_from(
        [
            "os.time",
            "x-z",
            "class",
            "µg",
            "年龄",
            "1",
            "Intercept",
            "group",
            "C",
            "scale",
            "np",
            "_pf0_",
            "a:b",
            ".",
            "log(a)",
            "exit(9)",
            "{exit(9)}",
            "`+exit(9)+`",
            "",
            "'",
            "\\",
        ]
    ),
    st.text(max_size=6),
    st.integers(2, 9),
)


@settings(max_examples=150)
@given(
    st.lists(NAMES, min_size=3, max_size=3, unique_by=str).filter(lambda names: "y" not in names)
)
def test_any_name_is_just_a_name(names):
    clean = DATA[["y", "a", "b", "f"]]
    data, state = clean.set_axis(["y", *names], axis=1), np.random.get_state()[1].copy()
    want, before = pf.glm("y ~ .", clean).fit(0.02).fittedvalues, data.copy()
    fits = [
        pf.glm("y ~ .", data).fit(0.02),
        pf.glm("y ~ 1", data, groups={f"g{k}": [name] for k, name in enumerate(names)}).fit(0.02),
    ]
    if "`" not in "".join(map(str, names)):
        fits.append(pf.glm("y ~ `{}` + I(2 * `{}`) + C(`{}`)".format(*names), data).fit(0.02))
    for fit in fits:
        np.testing.assert_allclose(fit.predict(data), want)
        assert fit.params.index.is_unique and fit.summary().as_html()
    pd.testing.assert_frame_equal(data, before)
    assert (np.random.get_state()[1] == state).all()


ATOMS = st.sampled_from(
    ["a", "b", "f", "g", ".", "1", "0", "C(g)", "log(w)", "bs(a, df=3)", "typo", "`b`", "'s'", "2"]
)
RIGHTS = st.recursive(
    ATOMS,
    lambda inner: st.one_of(
        st.builds("{} {} {}".format, inner, st.sampled_from([*"+++-*:/|,", "**"]), inner),
        st.builds(
            "{}({})".format,
            st.sampled_from(["", "group", "free", "collapse", "offset", "strata"]),
            inner,
        ),
    ),
    max_leaves=5,
)


def check_fit(fit, data):
    np.testing.assert_allclose(fit.predict(data), fit.fittedvalues, rtol=1e-6, atol=1e-8)
    assert "_pf" not in str(fit.summary())


def test_any_formula_gives_a_fit_or_a_clear_error():
    fitted = []

    @settings(max_examples=400)
    @given(RIGHTS, st.sampled_from(["gaussian", "cox", "anova"]))
    def attempt(right, family):
        data = DATA[[*"abfgw", *(["time", "event"] if family == "cox" else ["y"])]]
        try:
            fit = model(family, right, data).fit(0.05)
        except pf.PenformulaError as error:
            assert "_pf" not in str(error)
            fitted.append(False)
        else:
            check_fit(fit, data)
            fitted.append(True)

    attempt()
    assert 0.1 < np.mean(fitted) < 0.9


SOUND_TERMS = ["a", "log(w)", "bs(b, df=3)", "f", "C(g)", "c:d", "I(e**2)"]


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from(SOUND_TERMS), min_size=1, max_size=4, unique=True),
    st.sampled_from(["{}", "({})", "group({})", "free({})", "count * ({})"]),
)
def test_a_sound_formula_is_fitted_and_spans_formulaics_design(terms, frame):
    right = frame.format(" + ".join(terms))
    fit = model("gaussian", right, DATA).fit_unpenalized()
    check_fit(fit, DATA)
    plain = re.sub(r"^(group|free)", "", right)
    x = np.asarray(formulaic.model_matrix(plain, DATA.astype({"f": object, "g": object})), float)
    np.testing.assert_allclose(
        fit.fittedvalues, x @ np.linalg.lstsq(x, DATA.y, rcond=None)[0], atol=1e-6
    )
