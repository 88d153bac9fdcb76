"""predict(unknown="average"), and the memory of survival curves."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support import clinic, model

import penformula as pf

DATA = clinic(200).iloc[:190]


@pytest.mark.parametrize("right", ["f * a", "collapse(f) + a", "C(f, Treatment('q')) + a"])
def test_a_new_level_gets_the_average_effect(right):
    fit = model("poisson", right, DATA).fit(0.001)
    new = {"f": [*"pqrs", "new", None], "a": 1.5}
    eta = fit.predict(new, "linear", unknown="average")
    assert eta[4] == pytest.approx(eta[:4].mean())
    assert np.isnan(eta[5])
    with pytest.raises(pf.DataError, match="never saw"):
        fit.predict(new)


def test_an_ordered_factor_takes_the_nearest_level():
    doses = DATA.assign(dose=DATA.f.map({"p": 1, "q": 2, "r": 5, "s": 10}))
    fit = model("gaussian", "collapse(dose, ordered=True)", doses).fit(0)
    got = fit.predict({"dose": [0, 4, 7, 99]}, unknown="average")
    assert got.equals(fit.predict({"dose": [1, 5, 5, 10]}))

    order = ["none", "p", "q", "r", "s", "worst"]
    for categories in (order, order[1:-1]):  # the fit's rows declare the order, or only the new do
        data = DATA.assign(f=pd.Categorical(DATA.f, categories, ordered=True))
        fit = model("gaussian", "f", data).fit(0)
        new = ["none", "worst"] if categories == order else pd.Categorical(order[::5], order, True)
        assert fit.predict({"f": new}, unknown="average").equals(fit.predict({"f": ["p", "s"]}))


def test_survival_curves_take_little_more_memory_than_their_result():
    fit = model("cox", "a + strata(g)", DATA).fit(0)
    new = DATA.sample(5000, replace=True, random_state=0)
    tracemalloc.start()
    curves = fit.predict_survival_function(new, np.arange(400) / 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * curves.size * 8
