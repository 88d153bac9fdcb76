"""Pausing, the limit on active columns, and the kernels as plain Python."""

import json
import subprocess
import sys

import numpy as np
import pytest
from support import clinic, model, noise, wide

import penformula as pf
from penformula.solver import solver
from penformula.solver.driver import PAUSED
from penformula.solver.losses.evaluate import derivatives_at, hessian_products

RIGHT = "free(e) + group(a, b, sparse=0.3) + group(c, g) + d + collapse(f)"


@pytest.mark.parametrize(
    "build",
    [
        lambda: model("gaussian", RIGHT, clinic()),
        lambda: model("cox", RIGHT, clinic(), penalty="mcp"),
        lambda: wide("binomial", 80, 400),
    ],
)
def test_a_paused_path_resumes_to_the_same_bits(build, monkeypatch):
    want = build().fit_path().params
    descend, statuses = solver.descend, []

    def watched(*arguments):
        statuses.append(descend(*arguments))
        return statuses[-1]

    monkeypatch.setattr(solver, "descend", watched)
    monkeypatch.setattr(solver.Solver, "budget", 1.0)
    assert build().fit_path().params.equals(want)
    assert statuses.count(PAUSED) > len(want)


def test_a_path_ends_at_the_limit_on_active_columns(monkeypatch):
    x, outcomes = noise(200, 60)
    glm = pf.glm("y ~ .", x.assign(y=outcomes.y))
    whole = glm.fit_path().params
    monkeypatch.setattr(solver, "MAX_ACTIVE", 20)
    path = glm.fit_path()
    assert "columns would be active at once" in path.ending
    assert 10 < np.count_nonzero(path.params.iloc[-1]) <= 20
    np.testing.assert_allclose(path.params, whole.head(len(path.lam)), atol=1e-6)
    with pytest.raises(pf.FitError, match="columns would be active at once"):
        glm.fit(1e-5)


def test_the_working_set_outgrows_its_first_capacity(monkeypatch):
    want = wide("gaussian", 60, 300).fit(0.01).params
    monkeypatch.setattr(solver, "_LEAST_CAPACITY", 2)
    monkeypatch.setattr(solver, "_FIRST_CELLS", 0)
    np.testing.assert_allclose(wide("gaussian", 60, 300).fit(0.01).params, want, atol=1e-9)


def small_fits():
    data = clinic(40)
    fits = [model(family, RIGHT, data).fit(0.02) for family in ("gaussian", "poisson", "gamma")]
    fits.append(model("cox", RIGHT, data).fit(0.02))
    fits.append(model("binomial", "a + group(b, c)", data, penalty="mcp").fit(0.1))
    return [[*fit.params.tolist(), float(fit.df_model)] for fit in fits]


@pytest.mark.skipif(np.__version__.startswith("1."), reason="there, uint64 + int is a float")
def test_the_kernels_run_as_plain_python(monkeypatch, pytestconfig):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    folders = [str(pytestconfig.rootpath / folder) for folder in ("tests", "tests/solver", ".")]
    code = f"import sys; sys.path[:0] = {folders}; import test_driver as t; print(t.small_fits())"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    for got, want in zip(json.loads(done.stdout), small_fits(), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-7)


def test_a_loss_with_no_hessian_product_is_not_taken_for_cox():
    loss = model("poisson", "a", clinic()).fit(0)._fit.design.outcome.loss
    derivatives = derivatives_at(loss, np.zeros(120))
    with pytest.raises(NotImplementedError, match="no Hessian product"):
        hessian_products(loss._replace(diagonal=False), derivatives, np.ones((1, 120)))
