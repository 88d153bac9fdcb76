"""The log-likelihood is a maximum, over the dispersion too."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import minimize_scalar
from support import FAMILIES, clinic, model

DATA = clinic(200)


def maximum(loglike):
    """Over the log of the dispersion."""
    best = max(np.arange(-6, 3, 0.1), key=lambda t: loglike(np.exp(t)))
    return -minimize_scalar(lambda t: -loglike(np.exp(t)), bounds=(best - 0.1, best + 0.1)).fun


@pytest.mark.parametrize("power", [1.02, 1.2, 1.5, 1.9])
def test_the_tweedie_likelihood_is_a_poisson_sum_of_gammas(power):
    data = DATA.assign(claim=DATA.claim.where(DATA.index > 0, 1e-12))
    fit = model("tweedie", "a + f", data, power=power, weights="w").fit(0)
    mean = fit.fittedvalues.to_numpy()
    count = np.arange(1, 300)[:, None]

    def loglike(phi):
        dispersion = phi / data.w.to_numpy()
        rate = mean ** (2 - power) / (dispersion * (2 - power))
        scale = dispersion * (power - 1) * mean ** (power - 1)
        amounts = stats.gamma.logpdf(data.claim, count * (2 - power) / (power - 1), scale=scale)
        series = np.logaddexp.reduce(stats.poisson.logpmf(count, rate) + amounts)
        return np.where(data.claim > 0, series, -rate).sum()

    assert fit.llf == pytest.approx(maximum(loglike))


def test_the_gamma_likelihood_and_its_null_model():
    fit, null = (model("gamma", right, DATA, weights="w").fit(0) for right in ("a + f", "1"))
    for llf, mean in ((fit.llf, fit.fittedvalues), (fit.llnull, null.fittedvalues)):

        def loglike(phi, mean=mean):
            return stats.gamma.logpdf(DATA.cost, DATA.w / phi, scale=mean * phi / DATA.w).sum()

        assert llf == pytest.approx(maximum(loglike))


@pytest.mark.parametrize("family", FAMILIES)
@given(seed=st.integers(0, 1000), skew=st.sampled_from([1, 3]), weighted=st.booleans())
def test_adding_a_term_never_lowers_the_likelihood(family, seed, skew, weighted):
    data = clinic(80, seed)
    data[["cost", "claim"]] **= skew
    options = {"weights": "w"} if weighted else {}
    fits = [model(family, right, data, **options).fit(0) for right in ("c", "c + d", "c + d + g")]
    assert np.diff([fits[0].llnull, *(fit.llf for fit in fits)]).min() > -1e-7
