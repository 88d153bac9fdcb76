"""The negative binomial's theta, and Tweedie's power."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from support import clinic, model

import penformula as pf

DATA = clinic(300)


def negbin_llf(mean, theta):
    return stats.nbinom.logpmf(DATA.visits, theta, theta / (theta + mean)).sum()


@pytest.mark.parametrize("penalty", ["lasso", "mcp"])
def test_theta_is_the_best_for_the_fit_however_it_was_reached(penalty):
    negbin = model("negbin", "a + b + c + d + f", DATA, penalty=penalty)
    fit = negbin.fit()
    best = optimize.minimize_scalar(lambda t: -negbin_llf(fit.fittedvalues, t), bounds=(0.1, 50))
    assert (fit.theta, fit.llf) == pytest.approx((best.x, -best.fun), rel=1e-4)
    np.testing.assert_allclose(negbin.fit(fit.lam).params, fit.params, atol=1e-7)
    np.testing.assert_allclose(negbin.fit_path([1, fit.lam]).params.iloc[1], fit.params, atol=1e-5)


def test_against_statsmodels_negative_binomial():
    negbin = model("negbin", "a + f", DATA)
    fit = negbin.fit_unpenalized()
    other = sm.NegativeBinomial(DATA.visits, negbin.exog).fit(method="newton", disp=False)
    np.testing.assert_allclose([*fit.params, 1 / fit.theta], other.params, rtol=1e-6)
    assert (fit.aic, fit.llnull) == pytest.approx((other.aic, other.llnull))
    assert fit.compare(other, folds=None).llf.iloc[-1] == pytest.approx(fit.llf)
    np.testing.assert_allclose(negbin.fit_path([1, 0]).params.iloc[1], fit.params, atol=1e-5)


def test_counts_that_are_not_overdispersed_give_the_poisson_fit():
    data = DATA.assign(visits=DATA.ill + DATA.event, count=DATA.ill + DATA.event)
    negbin, poisson = (model(family, "a + f", data).fit(0) for family in ("negbin", "poisson"))
    np.testing.assert_allclose(negbin.params, poisson.params, atol=1e-6)
    assert negbin.llf == pytest.approx(poisson.llf)


def test_a_tweedie_fit_does_not_depend_on_the_currency():
    data = DATA.assign(claim=DATA.claim * (DATA.f != "p"))  # which separates
    first, second = (
        model("tweedie", "a + b + c + f", data.assign(claim=data.claim * unit), penalty="mcp").fit()
        for unit in (1, 1000)
    )
    np.testing.assert_allclose(1000 * first.fittedvalues, second.fittedvalues, rtol=1e-5)
    assert first.rsquared == pytest.approx(second.rsquared)


def test_the_power_may_come_from_statsmodels():
    family = sm.families.Tweedie(var_power=1.3)
    fit = pf.glm("claim ~ a + f", DATA, family=family).fit(0)
    other = sm.GLM(DATA.claim, fit.model.exog, family).fit(tol=1e-13)
    np.testing.assert_allclose(np.c_[fit.params, fit.bse], np.c_[other.params, other.bse], 1e-6)


@pytest.mark.parametrize(("family", "power"), [("tweedie", 2), ("tweedie", "1.5"), ("gamma", 1.5)])
def test_a_power_that_makes_no_sense(family, power):
    with pytest.raises(pf.OptionError, match="power"):
        model(family, "a", DATA, power=power)
