"""lam = 0, refits and exports, against statsmodels and lifelines."""

import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import CoxPHFitter
from support import FAMILIES, RESPONSES, clinic, model

import penformula as pf

DATA = clinic()
THEIRS = {
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}


def same_errors(fit, other):
    for name in ("params", "bse", "pvalues"):
        np.testing.assert_allclose(getattr(fit, name), getattr(other, name), rtol=1e-5, atol=1e-12)
    np.testing.assert_allclose(fit.conf_int(0.1), other.conf_int(0.1), rtol=1e-5)


def same_inference(fit, other):
    same_errors(fit, other)
    bic = other.bic_llf if hasattr(other, "bic_llf") else other.bic
    assert (fit.llf, fit.aic, fit.bic, fit.df_model) == pytest.approx(
        (other.llf, other.aic, bic, other.df_model)
    )


@pytest.mark.parametrize("right", ["a + f*b", "0 + f + a", "0 + a + b", "collapse(f) + a", "1"])
def test_least_squares(right):
    fit = model("gaussian", right, DATA, weights="w", equal_var=True).fit(0)
    other = sm.WLS(DATA.y, fit.model.exog, DATA.w).fit()
    same_inference(fit, other)
    assert fit.rsquared == pytest.approx(other.rsquared, abs=1e-12)


@pytest.mark.parametrize("family", THEIRS)
def test_glm(family):
    y = RESPONSES[family]
    fit = pf.glm(
        f"{y} ~ a + f + offset(d / 9)", DATA, family=THEIRS[family], weights="w", robust=False
    ).fit_unpenalized()
    other = sm.GLM(DATA[y], fit.model.exog, THEIRS[family], DATA.d / 9, var_weights=DATA.w).fit(
        tol=1e-13
    )
    same_errors(fit, other)
    if family != "gamma":  # whose likelihood statsmodels takes at Pearson's dispersion
        same_inference(fit, other)
        assert fit.rsquared == pytest.approx(other.pseudo_rsquared("cs"), rel=1e-5)


def test_successes_and_failures():
    data = DATA.assign(losses=DATA.event + 2 * DATA.ill)
    fit = pf.glm("count + losses ~ a + f", data, family="binomial").fit(0)
    counts = data.loc[data["count"] + data.losses > 0, ["count", "losses"]]
    same_inference(fit, sm.GLM(counts, fit.model.exog, THEIRS["binomial"]).fit(tol=1e-13))
    same_inference(fit, fit.to_statsmodels())


def test_another_link_is_refused():
    with pytest.raises(pf.OptionError, match="Log link"):
        pf.glm("cost ~ a", DATA, family=sm.families.Gamma())


def test_cox():
    fit = model("cox", "a + f + strata(g)", DATA).fit_unpenalized()
    frame = fit.model.exog.join(DATA[["time", "event", "g"]])
    other = CoxPHFitter().fit(
        frame, "time", "event", strata="g", fit_options={"precision": 1e-12, "r_precision": 1e-15}
    )
    np.testing.assert_allclose(
        np.c_[fit.params, fit.bse, fit.pvalues], other.summary[["coef", "se(coef)", "p"]], rtol=1e-4
    )
    assert (fit.llf, fit.aic) == pytest.approx((other.log_likelihood_, other.AIC_partial_))
    assert fit.bic == pytest.approx(-2 * fit.llf + 4 * np.log(DATA.event.sum()))


def test_an_ill_conditioned_polynomial():
    data = DATA.assign(year=1990 + DATA.index // 4)
    raw, orthogonal = (
        model("gaussian", right, data).fit(0)
        for right in ("year + I(year**2) + I(year**3)", "poly(year, 3)")
    )
    np.testing.assert_allclose(raw.fittedvalues, orthogonal.fittedvalues, atol=1e-5)


def test_a_column_that_the_strata_absorb_is_aliased():
    fit = model("cox", "a + I(g == 'u') + strata(g)", DATA).fit(0)
    assert fit.df_model == 1 and fit.params.iloc[1] == 0 and np.isnan(fit.bse.iloc[1])


@pytest.mark.parametrize("family", FAMILIES)
def test_the_export_is_the_refit(family):
    data = clinic(300, seed=1)
    chosen = model(family, "a + b + c + d + collapse(f)", data).fit(select="ebic")
    fit = chosen.model.fit(chosen.lam)
    refit, other = fit.refit(), fit.to_statsmodels()
    assert refit.partition("f") == fit.partition("f") and 1 < len(fit.partition("f")) < 4
    assert refit.selected == fit.selected and refit.llf > fit.llf
    if family in ("gamma", "tweedie"):  # whose likelihoods statsmodels does not maximize
        np.testing.assert_allclose(other.fittedvalues, refit.fittedvalues, rtol=1e-6)
    else:
        assert other.llf == pytest.approx(refit.llf)
    assert len(other.params) == refit.df_model + (family != "cox")
    assert not hasattr(refit, "pvalues") and "p" not in refit.summary().tables[1]
    if family != "cox":
        assert len(other.get_influence().cooks_distance[0]) == 300


@pytest.mark.filterwarnings("ignore")
def test_cox_exports_with_entry_and_strata():
    data = DATA.assign(start=np.floor(DATA.time * (DATA.c > 0) / 2))
    fit = pf.cox("Surv(start, time, event) ~ a + b + strata(g)", data).fit(0.01)
    want = fit.refit().params
    np.testing.assert_allclose(fit.to_statsmodels().params, want, rtol=1e-5)
    pd.testing.assert_series_equal(fit.to_lifelines().params_, want, rtol=1e-3, check_names=False)
    fitter = model("cox", "a + f", DATA).fit(0.01).to_lifelines()
    assert fitter.check_assumptions(fitter.training_data, p_value_threshold=1e-9) == []


def test_without_lifelines(monkeypatch):
    monkeypatch.setitem(sys.modules, "lifelines", None)
    with pytest.raises(ImportError, match="pip install lifelines"):
        model("cox", "a", DATA).fit(0).to_lifelines()


@pytest.mark.parametrize("family", FAMILIES)
def test_an_export_shares_nothing_with_the_model(family):
    fitted = model(family, "a + b + offset(d / 9)", DATA)
    before = fitted.fit(0.01)
    theirs = before.to_statsmodels().model
    for name in ("endog", "exog", "offset", "status", "var_weights"):
        array = getattr(theirs, name, None)
        if isinstance(array, np.ndarray) and array.flags.writeable:
            array[...] = 0
    assert fitted.fit(0.01).params.equals(before.params)


@pytest.mark.filterwarnings("ignore:::lifelines")
def test_cox_exports_with_a_skewed_column():
    fit = model("cox", "x", DATA.assign(x=np.exp(2 * DATA.a), time=np.exp(-DATA.y))).fit(1e-4)
    for theirs in (fit.to_statsmodels().params, fit.to_lifelines().params_):
        np.testing.assert_allclose(theirs, fit.refit().params, rtol=1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("right", ["a + b", "a + b + strata(g)"])
def test_exported_curves_allow_for_late_entry(right):
    data = DATA.assign(start=np.floor(DATA.time * (DATA.c > 0) / 2))
    fit = pf.cox(f"Surv(start, time, event) ~ {right}", data, weights="w").fit(0.01)
    new, times = data.head(6), [2, 5, 9]
    fitter = fit.to_lifelines()
    theirs = fitter.predict_survival_function(new, times)[new.index]
    np.testing.assert_allclose(theirs, fit.refit().predict_survival_function(new, times), 1e-6)
    assert fit.compare(fitter, folds=None).llf.iloc[-1] == pytest.approx(fit.refit().llf)
