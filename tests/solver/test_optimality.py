"""Optimality conditions along whole paths, and where paths end."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from support import clinic, model, noise, partial_loglike, wide

import penformula as pf


def slope(penalty, size, t, gamma):
    if penalty == "lasso":
        return t
    return (
        max(t - size / gamma, 0)
        if penalty == "mcp"
        else min(t, max(gamma * t - size, 0) / (gamma - 1))
    )


def gradient(family, eta, data):
    if family != "cox":
        return eta - data.y if family == "gaussian" else expit(eta) - data.ill
    risk, at_risk = np.exp(eta - eta.max()), data.time.to_numpy() >= data.time.to_numpy()[:, None]
    return risk * ((data.event.to_numpy() / (at_risk @ risk)) @ at_risk) - data.event


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
@pytest.mark.parametrize("penalty", ["lasso", "mcp", "scad"])
@settings(max_examples=4)
@given(st.integers(0, 10_000), st.sampled_from([(40, 300), (150, 30)]), st.sampled_from([1, 3]))
def test_every_fit_on_a_path_is_stationary(family, penalty, seed, shape, size):
    (n, p), (x, outcomes) = shape, noise(*shape, seed)
    x = x.add(x["x0"], axis=0)
    groups = dict(enumerate(x.columns.to_numpy().reshape(-1, size).tolist()))
    gamma = {} if penalty == "lasso" else {"gamma": 9}
    path = model(family, "1", x.join(outcomes), groups=groups, penalty=penalty, **gamma).fit_path()
    centred = (x - x.mean()).to_numpy().T.reshape(-1, size, n).transpose(0, 2, 1)
    bases, roots = np.linalg.qr(centred / np.sqrt(n))
    assert not path.params.iloc[0][x.columns].any() and path.params.iloc[1][x.columns].any()
    assert "could not be met" not in (path.ending or "")
    for lam, params in path.params.iloc[::7].iterrows():
        b = params[x.columns].to_numpy()
        pulls = (
            -np.asarray(gradient(family, x.to_numpy() @ b + params.get("Intercept", 0), outcomes))
            @ bases
            / np.sqrt(n)
        )
        for pull, root, own in zip(pulls, roots, b.reshape(p // size, size)):
            norm = np.linalg.norm(root @ own)
            reach = slope(penalty, norm, lam * np.sqrt(size), 9)
            off = (
                np.linalg.norm(pull - reach * root @ own / norm)
                if norm
                else np.linalg.norm(pull) - reach
            )
            assert off < 2e-6


@pytest.mark.parametrize("seed", range(5))
def test_an_elastic_net_stays_optimal_once_every_column_is_in(seed):
    """From there on a gaussian gradient is carried along, and never computed afresh."""
    x, outcomes = noise(100, 30, seed)
    x, y = (x - x.mean()) / x.std(ddof=0), outcomes.y
    built = model("gaussian", ".", x.join(y), l1_ratio=0.1)
    path = built.fit_path(np.geomspace(5, 1e-3, 25))
    assert path.params.iloc[-1].all()
    for lam, params in path.params.iterrows():
        b = params[x.columns]
        pull = (y - x @ b) @ x / 100 - 0.9 * lam * b / y.std(ddof=0)
        off = np.where(b, abs(pull - 0.1 * lam * np.sign(b)), abs(pull) - 0.1 * lam)
        assert off.max() < 2e-6


@pytest.mark.parametrize("penalty", ["mcp", "scad", "composite_mcp"])
@pytest.mark.parametrize("family", ["binomial", "cox"])
def test_selection_within_groups_is_a_local_minimum(family, penalty):
    data, names, lam, gamma = clinic(150), list("abcde"), 0.06, 15
    option = "" if penalty == "composite_mcp" else ", sparse=0.5"
    fit = model(
        family, f"group(a, b, c{option}) + group(d, e{option})", data, penalty=penalty, gamma=gamma
    ).fit(lam)
    sd, x = data[names].std(ddof=0).to_numpy(), data[names].to_numpy()

    def rho(size, t, shape="mcp"):
        grid = np.linspace(0, size, 4001)
        heights = np.array([slope(shape, value, t, gamma) for value in grid])
        return (heights[1:] + heights[:-1]).mean() * size / 2

    def objective(u):
        eta = x @ (u / sd) + fit.params.get("Intercept", 0)
        total = (
            -partial_loglike(eta, data) / 150
            if family == "cox"
            else (np.logaddexp(0, eta) - data.ill * eta).mean()
        )
        for own in (u[:3], u[3:]):
            if penalty == "composite_mcp":
                inner = sum(rho(abs(value), np.sqrt(lam)) for value in own)
                total += np.sqrt(lam) * (inner - inner**2 / (len(own) * gamma * lam))
            else:
                total += rho(np.linalg.norm(own), lam * np.sqrt(len(own)) / 2, penalty)
                total += sum(rho(abs(value), lam / 2, penalty) for value in own)
        return total

    u = fit.params[names].to_numpy() * sd
    assert 0 < np.count_nonzero(u) < 5
    assert min(
        objective(u + step) for step in 1e-3 * np.vstack([np.eye(5), -np.eye(5)])
    ) > objective(u)


@pytest.mark.parametrize("family", ["binomial", "cox"])
def test_a_nonconvex_path_ends_at_separation(family):
    data = clinic(60).assign(ill=lambda d: d.a > 0, time=lambda d: np.exp(-d.a))
    separated = model(family, "a + b + c", data, penalty="mcp")
    assert "separated" in separated.fit_path().ending
    assert "path ends" in str(separated.fit(select="bic").summary())
    with pytest.raises(pf.FitError, match="separated"):
        separated.fit(1e-4)
    with pytest.raises(pf.FitError, match=r"separation, by 'a'"):
        separated.fit_unpenalized()
    assert "a" in model(family, "a + b + c", data).fit().selected


@pytest.mark.parametrize("family", ["binomial", "poisson", "cox"])
def test_a_level_without_events(family):
    data = clinic(200)
    data.loc[data.f == "p", ["ill", "count", "event"]] = 0
    assert np.isnan(model(family, "a + f", data).fit_unpenalized().table().estimate["f", "p"])
    assert model(family, "a + free(f)", data).fit().effects("f").effect.idxmin() == "p"
    for select in ("cv", "ebic"):
        fit = model(family, "a + collapse(f)", data).fit(select=select)
        assert fit.partition("f")[0] == ["p"]
        assert "ridge" in str(fit.summary())


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
@pytest.mark.parametrize("options", [{}, {"penalty": "mcp"}, {"adaptive": True}, {"l1_ratio": 0}])
def test_more_columns_than_rows(family, options):
    crowded = wide(family, **options)
    assert crowded.fit(select="aic").df_model <= 15
    assert np.isfinite(crowded.fit(folds=5).llf)
    with pytest.raises(pf.FitError, match="p >= n"):
        crowded.fit_unpenalized()


def test_many_copies_of_one_column():
    x, outcomes = noise(20, 1)
    data = x[["x0"] * 3000].set_axis(range(3000), axis=1).assign(y=outcomes.y + x.x0)
    one, many = pf.glm("y ~ `0`", data).fit(0.1), pf.glm("y ~ .", data).fit(0.1)
    np.testing.assert_allclose(one.fittedvalues, many.fittedvalues)
