"""A design that is held as sparse gives the dense one's answers."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support import FAMILIES, clinic, model

import penformula as pf
from penformula.data import numeric

FLAGS = [f"m{j}" for j in range(60)]


def mutations(rows=400):
    """Rare flags, a factor of 30 uneven levels, and a number far from zero."""
    random = np.random.default_rng(0)
    data = clinic(rows)
    flags = random.random((rows, 60)) < 0.03
    flags[:, 0] = data.y > data.y.quantile(0.93)
    site = np.minimum(random.geometric(0.06, rows), 29) * 2 + (data.a > 1) * (np.arange(rows) % 2)
    return data.join(pd.DataFrame(flags * 1.0, columns=FLAGS)).assign(
        site=pd.Categorical(site), far=1e6 + data.b, id=np.arange(rows) // 2
    )


DATA = mutations()
RARE = " + ".join(FLAGS)


@pytest.fixture
def both(monkeypatch):
    def make(family, right, **options):
        held_sparse = model(family, right, DATA, **options)
        with monkeypatch.context() as patch:
            patch.setattr(numeric, "_FEWEST_COLUMNS", 10**9)
            held_dense = model(family, right, DATA, **options)
        assert (
            held_sparse._training.design.sparse_variables
            and not held_dense._training.design.sparse_variables
        )
        return held_sparse, held_dense

    return make


def assert_same(ours, theirs):
    assert ours.selected == theirs.selected
    assert (ours.lam, ours.df_model) == pytest.approx((theirs.lam, theirs.df_model), rel=1e-5)
    np.testing.assert_allclose(
        ours.predict(which="linear"), theirs.predict(which="linear"), atol=1e-6
    )
    np.testing.assert_allclose(ours.params, theirs.params, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family(both, family):
    right = f"a + far + C(site, Treatment(2)) + offset(d / 9) + {RARE}"
    ours, theirs = (own.fit(folds=3) for own in both(family, right, weights="w"))
    assert_same(ours, theirs)
    np.testing.assert_allclose(ours.tuning, theirs.tuning, rtol=1e-3, atol=1e-6)
    assert_same(ours.refit(), theirs.refit())
    assert ours.model.exog.equals(theirs.model.exog)


@pytest.mark.parametrize("family", ["gaussian", "cox"])
@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("site + a", {"penalty": "mcp"}),
        ("site + a", {"l1_ratio": 0.5, "standardize": False}),
        ("site + a", {"l1_ratio": 0}),
        ("0 + site + a", {"adaptive": True}),
        ("free(site) + collapse(f) + g:a", {}),
        ("group(site, a, sparse=0.5) + group(m0, m1, m2)", {}),
        ("site + a", {"network": [("m0", "m1")], "smoothing": 0.1}),
    ],
)
def test_every_penalty(both, family, right, options):
    ours, theirs = (own.fit(0.02) for own in both(family, f"{right} + {RARE}", **options))
    assert_same(ours, theirs)


def test_without_an_intercept(both):
    assert_same(*(own.fit(0.02) for own in both("gaussian", f"0 + b + {RARE}")))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_every_method_that_fits_again(both, family):
    models = both(family, f"free(a) + site + cluster(id) + {RARE}")
    assert_same(*(own.fit_stepwise() for own in models))
    assert_same(*(own.fit(select="ebic") for own in models))
    ours, theirs = (own.fit(0.03) for own in models)
    for method in (
        lambda fit: fit.validate(3),
        lambda fit: fit.compare(folds=None).drop(columns="note"),
        lambda fit: fit.stability(3).frequency,
        lambda fit: fit.infer(2).select_dtypes("number"),
        lambda fit: fit.to_statsmodels().params if family == "gaussian" else fit.table(),
    ):
        np.testing.assert_allclose(method(ours), method(theirs), rtol=1e-4, atol=1e-6)
    assert pickle.loads(pickle.dumps(ours)).validate(3).equals(ours.validate(3))


def test_the_unpenalized_fit(both):
    ours, theirs = (own.fit_unpenalized() for own in both("gaussian", f"site + far + {RARE}"))
    np.testing.assert_allclose(ours.bse, theirs.bse, rtol=1e-6)
    np.testing.assert_allclose(ours.means("site")["upper"], theirs.means("site")["upper"], 1e-6)


@pytest.mark.parametrize(
    "dtype", ["Sparse[int8, 0]", "Sparse[float64, nan]", "Sparse[bool]", "int8"]
)
def test_pandas_sparse_columns(dtype):
    plain = DATA[["y", "a", *FLAGS]]
    data = plain.astype(dict.fromkeys(FLAGS, dtype))
    ours, theirs = (pf.glm("y ~ .", frame).fit(0.02) for frame in (data, plain))
    assert_same(ours, theirs)
    np.testing.assert_allclose(ours.predict(data), theirs.fittedvalues)


def test_missing_and_infinite_values_among_sparse_columns():
    data = DATA[["y", *FLAGS]].copy()
    data.loc[3, "m5"] = np.nan
    assert pf.glm("y ~ .", data.astype(pd.SparseDtype(float, 0))).fit(0.02).nobs == len(data) - 1
    data.loc[4, "m6"] = np.inf
    with pytest.raises(pf.DataError, match="m6"):
        pf.glm("y ~ .", data)


def test_a_factor_is_never_written_out():
    rows = 50_000
    data = {
        "f": pd.Categorical(np.arange(rows) % 400),
        "y": np.arange(rows) % 400 % 7 + np.arange(rows) % 3,
    }
    pf.glm("y ~ f", pd.DataFrame(data).head(2000)).fit(0.01)  # compiles
    tracemalloc.start()
    pf.glm("y ~ f", data).fit(0.01).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * 400 * 8 / 3
