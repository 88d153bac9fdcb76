"""Results take the memory that they need, or are refused before they take it."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support import clinic, model

import penformula as pf


def with_peak(work):
    """What `work` returns, and its most megabytes."""
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("right", ["f", "C(f, Treatment(7))", "f:a", "f * g"])
def test_predicting_a_large_factor(right):
    data = clinic(1800).assign(f=pd.Categorical(np.arange(1800) % 150))
    fit = model("gaussian", right, data).fit(1e-4)
    many = pd.concat([data] * 30)
    predicted, peak = with_peak(lambda: fit.predict(many))
    np.testing.assert_allclose(predicted[:1800], fit.fittedvalues)
    assert peak < 15  # its columns would take 65 or more


def test_one_curve_among_many_strata():
    data = clinic(4000).assign(pair=np.arange(4000) // 2, time=lambda d: d.time + d.w)
    fit = model("cox", "a + strata(pair)", data).fit(0)
    curve, peak = with_peak(lambda: fit.predict_survival_function(data[:1]))
    assert curve.iloc[0, 0] == 1
    assert peak < 5  # all strata would take 64


def test_too_many_curves_are_refused():
    fit = model("cox", "a", clinic()).fit(0)
    with pytest.raises(pf.LimitError, match="times="):
        fit.predict_survival_function({"a": np.zeros(30_000)}, np.linspace(0, 9, 30_000))


@pytest.mark.parametrize(
    "term",
    [
        "bs(a, df=6000)",
        "ns(a, 6000)",
        "cr(a, df=6000)",
        "cc(a, 6000)",
        "bs(a, degree=900)",
        "poly(a, 10**9, raw=True)",
        "C(b):C(c)",
    ],
)
def test_a_term_past_the_limits(term):
    with pytest.raises(pf.LimitError, match="limit"):
        model("gaussian", term, clinic())
