"""The shortcuts for tall tables give the results of fits that read every row."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import lasso_path
from support import FAMILIES, clinic, model, noise

import penformula as pf
from penformula.design.cross_products import cross_products
from penformula.fitting.penalized import crossval, lockstep, tall

RIGHT = "a + b + group(c, d) + f"


def columns(n=3000, p=12, sd=1.0, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(n, p)) + 0.5 * random.normal(size=(n, 1))
    y = x[:, :3] @ [1, -0.5, 0.2] + sd * random.normal(size=n)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def by_rows(monkeypatch, call):
    with monkeypatch.context() as patch:
        patch.setattr(tall, "_FEWEST_CELLS", np.inf)
        return call()


def assert_same_tuning(fit, expected, rtol=1e-5):
    assert fit.lam == pytest.approx(expected.lam, rel=1e-8)
    np.testing.assert_allclose(fit.params, expected.params, rtol=1e-6, atol=1e-8)
    pd.testing.assert_frame_equal(fit.tuning, expected.tuning, rtol=rtol, atol=1e-6)


@pytest.fixture
def any_size(monkeypatch):
    """Let tables of a few hundred rows take the shortcuts."""
    monkeypatch.setattr(tall, "_FEWEST_CELLS", 0)
    monkeypatch.setattr(tall, "_FEWEST_CELLS_IN_LOCKSTEP", 0)


@pytest.fixture
def lone_folds(monkeypatch):
    """The list of the folds that have been given a solver of their own."""
    folds = []
    start = crossval._start_fold
    monkeypatch.setattr(
        crossval, "_start_fold", lambda shared, job: folds.append(job.fold) or start(shared, job)
    )
    return folds


def test_cross_products_give_each_training_sets_covariance_despite_an_outlier():
    data, folds = columns(500, 4).assign(w=np.arange(500) % 3 + 0.5), np.arange(500) % 5
    data.loc[0, "x1"] = 1e9
    data["x2"] += 1e7
    data["x3"] = 0.1 * (folds == 0)
    design = pf.glm("y ~ . - w", data, weights="w")._training.design
    without_first = cross_products(design, folds)[0]
    rest = data[folds != 0]
    expected = np.cov(rest.filter(like="x").T, aweights=rest.w, ddof=0)
    np.testing.assert_allclose(without_first.covariance(np.arange(4)), expected, atol=1e-9)
    assert without_first.moments()[1][3] == 0


def test_linear_cv_from_cross_products_equals_scikit_learns_paths():
    data, folds, lams = columns(), np.arange(3000) % 4, [0.3, 0.05, 0.004]
    built = pf.glm("y ~ .", data)
    assert tall.products_by_fold(built._training.design, folds)
    x, y = data.drop(columns="y").to_numpy(), data.y.to_numpy()
    squares = 0
    for k in range(4):
        train = folds != k
        z = (x - x[train].mean(axis=0)) / x[train].std(axis=0)
        centred = y - y[train].mean()
        slopes = lasso_path(z[train], centred[train], alphas=lams, tol=1e-12)[1]
        squares += ((z[~train] @ slopes - centred[~train, None]) ** 2).sum(axis=0)
    np.testing.assert_allclose(built.fit(lams, folds=folds).tuning["cv"], squares / 3000, rtol=1e-6)


@pytest.mark.parametrize("choice", [{"repeats": 2}, {"select": "bic"}, {"select": "ebic"}])
@pytest.mark.parametrize(
    ("right", "options"),
    [
        (RIGHT, {"weights": "w"}),
        (RIGHT, {"penalty": "mcp"}),
        (RIGHT, {"adaptive": True, "l1_ratio": 0.5}),
        (RIGHT, {"l1_ratio": 0.1, "standardize": False}),
        ("0 + f + a + b + offset(d)", {}),
        ("free(a) + b + I(a + b) + f * c", {}),
        ("a + b + c + d", {"groups": {"g": ["a", "b"], "h": ["b", "c"]}}),
    ],
)
def test_cross_products_give_the_fit_of_the_rows(any_size, monkeypatch, right, options, choice):
    built = model("gaussian", right, clinic(300), **options)
    assert tall.products_of_all_rows(built._training.design)
    fit = built.fit(**choice)
    expected = by_rows(monkeypatch, lambda: built.fit(**choice))
    assert fit.lam == pytest.approx(expected.lam, rel=1e-8)
    np.testing.assert_allclose(fit.fittedvalues, expected.fittedvalues, atol=1e-7)
    assert fit.df_model == pytest.approx(expected.df_model)


def test_an_exact_fit_is_left_to_the_rows():
    built = pf.glm("y ~ .", columns(sd=0))
    assert tall.products_of_all_rows(built._training.design) is None
    assert built.fit(select="ebic").selected == ["x0", "x1", "x2"]


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma", "negbin", "tweedie"])
@pytest.mark.parametrize("right", [RIGHT, "free(a) + b + f + offset(d / 10)"])
def test_folds_in_lockstep_equal_lone_folds(any_size, lone_folds, monkeypatch, family, right):
    built = model(family, right, clinic(2000), weights="w", l1_ratio=0.9)
    lams = built.fit_path().lam[:70:2]
    fit = built.fit(lams)
    assert not lone_folds
    assert_same_tuning(fit, by_rows(monkeypatch, lambda: built.fit(lams)))


def test_a_fold_that_drops_out_goes_on_alone(any_size, lone_folds, monkeypatch):
    monkeypatch.setattr(lockstep, "_MOST_PASSES", 1)
    built = model("binomial", RIGHT, clinic(2000))
    lams = [*built.fit_path().lam[:60:3], 0]
    fit = built.fit(lams)
    assert sorted(lone_folds) == list(range(10))
    assert_same_tuning(fit, by_rows(monkeypatch, lambda: built.fit(lams)))


def test_a_fold_that_a_free_term_separates_is_not_in_lockstep(any_size, lone_folds, monkeypatch):
    data = columns(2000, 5).assign(y=lambda d: d.y > 0, rare=0)
    data.loc[[data.y.idxmax(), data.y.idxmin()], "rare"] = 1
    built = pf.glm("y ~ free(rare) + x0 + x1 + x2 + x3", data, family="binomial")
    lams = built.fit_path().lam[:50:2]
    fit = built.fit(lams)
    assert len(lone_folds) == 2
    assert_same_tuning(fit, by_rows(monkeypatch, lambda: built.fit(lams)))


@pytest.mark.parametrize("family", FAMILIES)
def test_thinning_the_flat_end_keeps_the_choice(family):
    data = clinic(2000).join(noise(2000, 20, seed=1)[0])
    built = model(family, " + ".join(["a + b + f", *data.filter(regex=r"^x\d")]), data)
    fit, whole = built.fit(), built.fit(built.fit_path().lam)
    assert fit.lam == pytest.approx(whole.lam, rel=1e-8)
    assert len(fit.tuning) < 80
    assert fit.tuning["lam"].min() == pytest.approx(whole.tuning["lam"].iloc[99])
    scores = np.interp(-fit.tuning["lam"], -whole.tuning["lam"], whole.tuning["cv"])
    np.testing.assert_allclose(fit.tuning["cv"], scores, rtol=1e-5)


def test_repeated_folds_score_the_whole_grid():
    assert len(pf.glm("y ~ .", columns(p=30)).fit(repeats=2).tuning) >= 100


def test_a_thinned_search_still_finds_the_difference_of_two_columns():
    data = columns(p=30, sd=2)
    difference = np.random.default_rng(1).normal(size=3000)
    data = data.assign(x29=data.x28 + 1e-4 * difference, y=data.y + difference)
    assert pf.glm("y ~ .", data).fit().resid.var() == pytest.approx(4, rel=0.1)


def test_workers_get_the_same_result_from_cross_products():
    built = pf.glm("y ~ .", columns(), penalty="mcp")
    pd.testing.assert_frame_equal(built.fit(n_jobs=2).tuning, built.fit().tuning, check_exact=True)
