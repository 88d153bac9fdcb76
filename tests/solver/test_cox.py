"""The partial likelihood: cases solved on paper, and the definition written out."""

import numpy as np
import pandas as pd
import pytest
from support import clinic, partial_loglike

import penformula as pf

THREE = pd.DataFrame({"time": [1, 2, 3], "event": [1, 1, 0], "x": [1, 0, 1]})
TIED = pd.DataFrame({"time": [1, 1, 2], "event": [1, 1, 0], "x": [1, 0, 0]})


def test_three_patients():
    # With r = exp(b), L = r / (2r + 1) * 1 / (r + 1), whose maximum has 2r^2 = 1.
    fit, r = pf.cox("Surv(time, event) ~ x", THREE).fit(0), 0.5**0.5
    assert fit.params["x"] == pytest.approx(np.log(r))
    assert fit.llf == pytest.approx(np.log(r / (2 * r + 1) / (r + 1)))
    hazard = np.cumsum([1 / (2 * r + 1), 1 / (r + 1)])
    assert list(fit.resid) == pytest.approx(
        [1 - r * hazard[0], 1 - hazard[1], -r * hazard[1]], 1e-7
    )
    np.testing.assert_allclose(
        fit.predict_survival_function({"x": [0]}, [0.5, 1, 3, 9])[0],
        np.exp([0, *-hazard, np.nan]),
    )


def test_the_lasso_threshold_of_three_patients():
    # The score at 0 is 1 - 2/3 - 1/2 = -1/6, and sd(x) = sqrt(2)/3.
    assert pf.cox("Surv(time, event) ~ x", THREE).fit_path().lam[0] == pytest.approx(
        1 / 6 / 3 / (2**0.5 / 3)
    )


@pytest.mark.parametrize(("ties", "ratio"), [("breslow", 2), ("efron", 6**0.5)])
def test_two_tied_deaths(ties, ratio):
    # Breslow: L = r / (r + 2)^2. Efron: L = r / ((r + 2)(r + 3) / 2).
    assert np.exp(
        pf.cox("Surv(time, event) ~ x", TIED, ties=ties).fit(0).params["x"]
    ) == pytest.approx(ratio)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_weights_strata_entry_and_offset_together(ties):
    data = clinic().assign(start=lambda d: np.floor(d.time * (d.c > 0) / 2), stratum=lambda d: d.g)
    fit = pf.cox(
        "Surv(start, time, event) ~ a + b + offset(d / 5) + strata(g)",
        data,
        weights="w",
        ties=ties,
        robust=False,
    ).fit(0)

    def loglike(b):
        eta = (data[["a", "b"]] @ b + data.d / 5).to_numpy()
        return partial_loglike(eta, data, data.w.to_numpy(), ties == "efron")

    b = fit.params.to_numpy()
    assert fit.llf == pytest.approx(loglike(b))
    steps = 1e-4 * np.eye(2)
    assert [loglike(b + h) - loglike(b - h) for h in steps] == pytest.approx([0, 0], abs=1e-8)
    hessian = [
        [
            loglike(b + h + k) - loglike(b + h - k) - loglike(b - h + k) + loglike(b - h - k)
            for h in steps
        ]
        for k in steps
    ]
    np.testing.assert_allclose(
        np.linalg.inv(fit.cov_params()), -np.array(hessian) / 4e-8, rtol=1e-4
    )
    assert np.average(fit.predict(data, "linear"), weights=data.w) == pytest.approx(0, abs=1e-12)


def test_an_extreme_linear_predictor_does_not_overflow():
    data = clinic().assign(shift=lambda d: 2000.0 * (d.g == "u"))
    plain, shifted = (
        pf.cox(f"Surv(time, event) ~ a + strata(g){more}", data).fit(0.02)
        for more in ("", "+ offset(shift)")
    )
    assert shifted.params["a"] == pytest.approx(plain.params["a"])
    np.testing.assert_allclose(
        shifted.predict_survival_function(data), plain.predict_survival_function(data)
    )
