"""Answers frozen from R by frozen/make.R."""

import json
from pathlib import Path

import numpy as np
import pytest

import penformula as pf

FROZEN = Path(__file__).with_name("frozen")
R = json.loads((FROZEN / "glmnet.json").read_text()) | json.loads(
    (FROZEN / "grpreg.json").read_text()
)
BIRTHS, PBC = (
    pf.datasets.birthwt(),
    pf.datasets.pbc().head(312).assign(month=lambda d: d.time // 30),
)
PLAIN = "age + lwt + smoke + ptl + ht + ui"
GROUPED = "group(age, lwt) + smoke + group(ptl, ht, ui)"


def agrees(fit, name):
    want = R[name]
    assert fit.params[list(want)].to_dict() == pytest.approx(want, rel=2e-6, abs=0)


@pytest.mark.parametrize(
    ("name", "formula", "lam", "options"),
    [
        ("lasso", f"bwt ~ {PLAIN}", 60, {}),
        ("weighted_net", f"bwt ~ {PLAIN}", 60, {"l1_ratio": 0.4, "weights": BIRTHS.ftv + 1}),
        ("ridge", f"bwt ~ {PLAIN}", 300, {"l1_ratio": 0}),
        ("unstandardized", f"low ~ {PLAIN}", 0.02, {"family": "binomial", "standardize": False}),
        ("poisson", f"ftv ~ {PLAIN} + offset(log(bwt))", 0.04, {"family": "poisson"}),
        ("group_lasso", f"bwt ~ {GROUPED}", 80, {}),
        ("group_mcp", f"bwt ~ {GROUPED}", 80, {"penalty": "mcp"}),
        ("group_scad", f"bwt ~ {GROUPED}", 60, {"penalty": "scad"}),
        (
            "logistic_group_mcp",
            f"low ~ {GROUPED}",
            0.045,
            {"family": "binomial", "penalty": "mcp", "gamma": 12},
        ),
        ("composite", f"I(bwt / bwt.std(ddof=0)) ~ {GROUPED}", 0.06, {"penalty": "composite_mcp"}),
    ],
)
def test_glm(name, formula, lam, options):
    agrees(pf.glm(formula, BIRTHS, **options).fit(lam), name)


def test_cox_lasso():
    agrees(
        pf.cox("Surv(time, status == 2) ~ age + bili + albumin + protime + edema + trt", PBC).fit(
            0.05
        ),
        "cox",
    )


def test_weighted_stratified_efron():
    fit = pf.cox("Surv(month, status == 2) ~ age + bili + strata(sex)", PBC, weights="stage").fit(0)
    agrees(fit, "coxph")
    assert fit.llf == pytest.approx(R["coxph_llf"])


def test_survival_curves():
    fit = pf.cox("Surv(month, status == 2, censored=[0, 1]) ~ age + bili", PBC).fit(0)
    np.testing.assert_allclose(
        fit.predict_survival_function(PBC.head(2), [12, 60, 120]), R["survival"], rtol=1e-6
    )


@pytest.mark.parametrize("rule", ["aic", "bic"])
def test_step(rule):
    model = pf.glm(f"low ~ {PLAIN} + race + ftv + smoke:ui + age:ftv", BIRTHS, family="binomial")
    kept = {frozenset(term.split(":")) for term in np.atleast_1d(R[f"step_{rule}"])}
    assert {frozenset(term.split(":")) for term in model.fit_stepwise(rule).selected} == kept
