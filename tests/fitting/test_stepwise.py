import numpy as np
import pytest
import statsmodels.api as sm
from lifelines.statistics import multivariate_logrank_test
from support import clinic, model, wide

DATA = clinic(200)


def test_gaussian_steps_are_partial_f_tests():
    fit = model("gaussian", "free(e) + a + b + c + f + g", DATA).fit_stepwise()
    inside = ["e"]
    for term, p in fit.steps[["term", "pvalue"]].to_numpy():
        smaller, larger = (
            sm.OLS.from_formula(f"y ~ {'+'.join(own)}", DATA).fit()
            for own in (inside, [*inside, term])
        )
        assert p == pytest.approx(larger.compare_f_test(smaller)[1], rel=1e-6)
        inside.append(term)
    assert fit.selected == ["a", "b", "f"] and fit.params["e"] != 0


def test_logistic_entry_is_the_score_test():
    step = model("binomial", "free(a) + f", DATA).fit_stepwise(enter=0.9, remove=0.95).steps.iloc[0]
    null = sm.GLM.from_formula("ill ~ a", DATA, family=sm.families.Binomial()).fit(tol=1e-12)
    extra = np.column_stack([DATA.f == level for level in "qrs"]) * 1.0
    assert step.pvalue == pytest.approx(np.ravel(null.score_test(exog_extra=extra)[1])[0], rel=1e-6)


def test_cox_entry_is_the_logrank_test():
    data = DATA.assign(time=DATA.time + DATA.index / 1000)
    step = model("cox", "f", data).fit_stepwise().steps.iloc[0]
    assert step.pvalue == pytest.approx(
        multivariate_logrank_test(data.time, data.f, data.event).p_value, rel=1e-6
    )


@pytest.mark.parametrize("rule", ["pvalue", "aic", "bic"])
def test_a_proxy_enters_and_leaves(rule):
    data = DATA.assign(y=3 * (DATA.c + DATA.d) + DATA.w, proxy=DATA.c + DATA.d + 0.1 * DATA.b)
    fit = model("gaussian", "proxy + c + d", data).fit_stepwise(rule)
    assert fit.selected == ["c", "d"]
    assert fit.steps.action.tolist() == ["enter"] * 3 + ["remove"]


def test_main_effects_come_before_their_interaction():
    fit = model("gaussian", "a * c", DATA.assign(y=DATA.y + 9 * DATA.a * DATA.c)).fit_stepwise(
        enter=0.999, remove=1
    )
    assert fit.steps.term.iloc[-1] == "a:c"


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
def test_it_stops_before_the_fit_ceases_to_exist(family):
    fit = wide(family, p=300).fit_stepwise(enter=0.5, remove=0.6)
    assert np.isfinite(fit.params).all() and fit.df_model < 29
    assert "Steps" in str(fit.summary())
