"""Every convex penalty, in every family, against cvxpy."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FAMILIES, Convex, clinic, model, noise, wide

import penformula as pf

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
seeds, lams = st.integers(0, 10_000), st.floats(0.005, 0.15)
every_family = pytest.mark.parametrize("family", FAMILIES)


def fitted(family, right, data, lam, **options):
    ties = {"ties": "breslow"} if family == "cox" else {}
    return model(family, right, data, weights="w", **ties, **options).fit(lam)


@every_family
@settings(max_examples=4)
@given(seeds, lams, st.sampled_from([1, 0.5]))
def test_groups_singles_and_free_terms(family, seed, lam, l1_ratio):
    data = clinic(80, seed)
    fit = fitted(family, "free(e) + group(a, b, weight=0.5) + c + f", data, lam, l1_ratio=l1_ratio)
    problem = Convex(family, data, data.w)
    problem.block("e")
    norms = [problem.block(*names)[1] for names in ("ab", "c", "f")]
    unit = np.sqrt(np.cov(data.y, aweights=data.w, ddof=0)) if family == "gaussian" else 1
    lasso = 0.5 * np.sqrt(2) * norms[0] + norms[1] + np.sqrt(3) * norms[2]
    ridge = sum(map(cp.square, norms)) / 2 / unit
    problem.check(lam * (l1_ratio * lasso + (1 - l1_ratio) * ridge), fit)


@every_family
@settings(max_examples=6)
@given(seeds, lams, st.booleans(), st.booleans())
def test_fusion(family, seed, lam, ordered, adaptive):
    data = clinic(120, seed).assign(h=lambda d: np.argsort(np.argsort(d.d)) % 7)
    right = f"collapse(h, ordered={ordered}) + collapse(f) + a"
    fit, problem = (
        fitted(family, right, data, lam / 3, adaptive=adaptive),
        Convex(family, data, data.w),
    )
    pilot = fit.model.fit_unpenalized()
    sizes = {name: pilot.effects(name).effect.to_numpy() if adaptive else None for name in "hf"}
    (h, first), (_, second) = (
        problem.fused("h", ordered, sizes["h"]),
        problem.fused("f", False, sizes["f"]),
    )
    size = (
        abs(pilot.params["a"]) * np.sqrt(np.cov(data.a, aweights=data.w, ddof=0)) if adaptive else 1
    )
    problem.check(lam / 3 * (first + second + problem.block("a")[1] / size), fit)
    ours, theirs = (
        np.abs(np.subtract.outer(b, b)) for b in (fit.effects("h").effect.to_numpy(), h.value)
    )
    assert (ours[theirs < 1e-7] == 0).all()


def test_fusion_of_many_levels_along_a_path():
    data = pf.datasets.make_levels(np.arange(40) % 5 * 0.5, rows=4)
    anova = pf.anova("y ~ f1", data, adaptive=False)
    path = anova.fit_path()
    for k in (5, 15, 30):
        problem, fit = Convex("gaussian", data), anova.fit(path.lam[k])
        problem.check(path.lam[k] * problem.fused("f1")[1], fit, 1e-5)
        np.testing.assert_allclose(path.params.iloc[k], fit.params, atol=1e-5)


@every_family
@settings(max_examples=3)
@given(seeds, lams, st.sampled_from([0.3, 1]))
def test_sparse_groups(family, seed, lam, share):
    data = clinic(80, seed)
    fit = fitted(family, f"group(a, b, c, f, sparse={share}) + d", data, lam)
    problem = Convex(family, data, data.w)
    a, b, c, f, d = (problem.block(name)[1] for name in "abcfd")
    whole = np.sqrt(6) * cp.norm(cp.hstack([a, b, c, f]))
    problem.check(lam * ((1 - share) * whole + share * (a + b + c + np.sqrt(3) * f) + d), fit)


@every_family
def test_overlapping_groups(family):
    data = clinic(80)
    fit = fitted(
        family,
        "group(a, b, name='1') + group(b, c, name='2') + group(a, d, e, name='3')",
        data,
        0.03,
    )
    problem = Convex(family, data, data.w)
    problem.check(
        0.03 * sum(np.sqrt(len(g)) * problem.block(*g)[1] for g in ("ab", "bc", "ade")), fit
    )
    assert [name for name in fit.params.index if name != "Intercept"] == list("abcde")


@every_family
@pytest.mark.parametrize("standardize", [True, False])
def test_network(family, standardize):
    data, edges = clinic(80), [("a", "b", -1.0), ("c", "a", 2.0), ("d", "e", 0.5)]
    fit = fitted(
        family,
        "a + b + c + d + e",
        data,
        0.03,
        network=edges,
        smoothing=0.2,
        standardize=standardize,
    )
    problem = Convex(family, data, data.w)
    sd = {
        name: np.sqrt(np.cov(data[name], aweights=data.w, ddof=0)) ** standardize
        for name in "abcde"
    }
    u = {name: problem.block(name)[0][0] * sd[name] for name in "abcde"}
    laplacian = sum(abs(a) * cp.square(u[j] - np.sign(a) * u[k]) for j, k, a in edges)
    problem.check(0.03 * sum(map(cp.abs, u.values())) + 0.2 * laplacian / 2, fit)


def test_an_adjacency_frame_is_its_edge_list():
    frame = pd.DataFrame([[0, 1, 0], [1, 0, 2], [0, 2, 0]], list("abc"), list("abc"))
    forms = (
        frame,
        [("a", "b"), ("b", "c", 2)],
        pd.DataFrame({"x": ["a", "c"], "y": "b", "w": [1, 2]}),
    )
    first, *rest = (model("gaussian", "a + b + c", clinic(), network=form).fit() for form in forms)
    assert first.tuning["smoothing"].nunique() == 4
    assert all(first.params.equals(other.params) for other in rest)


def test_unstandardized_group():
    data = clinic()
    problem = Convex("binomial", data, data.w)
    penalty = np.sqrt(3) * cp.norm(problem.block("a", "b", "c")[0]) + cp.abs(
        problem.block("e")[0][0]
    )
    problem.check(
        0.02 * penalty, fitted("binomial", "group(a, b, c) + e", data, 0.02, standardize=False)
    )


@pytest.mark.parametrize("standardize", [True, False])
def test_ridge_with_more_columns_than_rows(standardize):
    x, outcomes = noise(30, 80)
    fit = wide("gaussian", l1_ratio=0, standardize=standardize).fit(0.7)
    sd = x.std(ddof=0).to_numpy() ** standardize
    z = ((x - x.mean()) / sd).to_numpy()
    solve = np.linalg.solve(z.T @ z / 30 + 0.7 / outcomes.y.std(ddof=0) * np.eye(80), z.T / 30)
    np.testing.assert_allclose(fit.params.iloc[1:], solve @ outcomes.y / sd, atol=1e-9)
    assert fit.df_model == pytest.approx(np.trace(z @ solve), abs=1e-5)
    assert len(fit.selected) == 80
