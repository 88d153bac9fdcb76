"""Paths whose working set is wide enough to be swept without a Hessian."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import RESPONSES, model

from penformula.fitting.penalized.preparation import Preparation
from penformula.penalties.options import PenaltyOptions, Setting

N, P = 600, 480


def study(family, correlation=0.0, rare=False):
    random = np.random.default_rng(0)
    x = np.sqrt(1 - correlation) * random.normal(size=(N, P))
    x += np.sqrt(correlation) * np.repeat(random.normal(size=(N, P // 12)), 12, axis=1)
    eta = x[:, :8].sum(axis=1) / 6
    y = {
        "gaussian": random.normal(eta),
        "binomial": random.binomial(1, expit(eta)),
        "poisson": random.poisson(np.exp(eta)),
        "gamma": random.gamma(3, np.exp(eta) / 3),
    }[family]
    x = pd.DataFrame((x > 2) * 1.0 if rare else x).add_prefix("x")
    return x, y, random.uniform(0.5, 2, N)


@pytest.mark.parametrize(
    ("family", "size", "l1_ratio", "shape"),
    [
        ("binomial", 6, 1, {}),
        ("binomial", 5, 0.2, {}),
        ("binomial", 6, 1, {"correlation": 0.98}),
        ("poisson", 6, 0.5, {"rare": True}),
        ("poisson", 5, 1, {"rare": True}),
        ("gamma", 6, 1, {}),
        ("gaussian", 6, 1, {}),
        ("gaussian", 5, 0.2, {}),
    ],
)
def test_every_fit_is_optimal(family, size, l1_ratio, shape):
    x, y, w = study(family, **shape)
    groups = dict(enumerate(x.columns.to_numpy().reshape(-1, size).tolist()))
    data = x.assign(**{RESPONSES[family]: y})
    built = model(family, "1", data, groups=groups, l1_ratio=l1_ratio, weights=w)
    lams = np.geomspace(1, 0.02, 10) if family == "gaussian" else np.geomspace(1, 0.03, 60)
    path = built.fit_path(built.fit_path().lam[0] * lams)
    assert path.ending is None and np.count_nonzero(path.params.iloc[-1]) > 300
    share, x = w / w.sum(), x.to_numpy()
    centred = ((x - share @ x).T * np.sqrt(share)).reshape(-1, size, N).transpose(0, 2, 1)
    bases, roots = np.linalg.qr(centred)
    ridge = (1 - l1_ratio) / (np.sqrt(share @ (y - share @ y) ** 2) if family == "gaussian" else 1)
    for lam, params in zip(path.lam, path.params.to_numpy()):
        eta = params[0] + x @ params[1:]
        mean = {"gaussian": eta, "binomial": expit(eta)}.get(family, np.exp(eta))
        residual = y / mean - 1 if family == "gamma" else y - mean
        theta = np.einsum("gij,gj->gi", roots, params[1:].reshape(-1, size))
        pull = (np.sqrt(share) * residual) @ bases - lam * ridge * theta
        norms, reach = np.linalg.norm(theta, axis=1), lam * l1_ratio * np.sqrt(size)
        inside = norms > 0
        pull[inside] -= reach * theta[inside] / norms[inside, None]
        assert (np.linalg.norm(pull, axis=1) - reach * ~inside).max() < 2e-6
        assert abs(share @ residual) < 2e-6


@pytest.mark.parametrize(
    ("family", "correlation", "lams", "direct"),
    [
        ("binomial", 0.0, 40, True),
        ("binomial", 0.98, 40, False),
        ("gaussian", 0.0, 5, True),
        ("gaussian", 0.0, 40, False),
    ],
)
def test_a_hessian_is_formed_only_where_it_pays(family, correlation, lams, direct):
    x, y, _ = study(family, correlation)
    groups = dict(enumerate(x.columns.to_numpy().reshape(-1, 6).tolist()))
    built = model(family, "1", x.assign(**{RESPONSES[family]: y}), groups=groups)
    path_solver = Preparation(built._training.design, PenaltyOptions()).path_solver(Setting())
    path_solver.solve(
        path_solver.lam_max * np.geomspace(1, 0.1 if family == "gaussian" else 0.3, lams)
    )
    assert path_solver.solver.has_hessian != direct
