from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import comb
from support import FAMILIES, clinic, model, noise, partial_loglike, wide

import penformula as pf
from penformula.fitting.penalized import crossval
from penformula.fitting.penalized.preparation import Preparation
from penformula.penalties.options import PenaltyOptions, Setting
from penformula.solver.driver import UNCONVERGED
from penformula.solver.solver import Solver

LAMS = [0.2, 0.05, 0.01]


@pytest.mark.parametrize("right", ["a + b + group(c, d)", "collapse(f) + a"])
def test_cv_equals_refitting_without_each_fold(right):
    data, folds = clinic(), np.arange(120) % 4
    tuning = model("gaussian", right, data, weights="w").fit(LAMS[::-1], folds=folds).tuning
    assert tuning["lam"].tolist() == LAMS
    for lam, cv, se in tuning[["lam", "cv", "cv_se"]].to_numpy():
        held = (
            model("gaussian", right, data[folds != k], weights="w")
            .fit(lam)
            .predict(data[folds == k])
            for k in range(4)
        )
        squares, weights = (pd.concat(held) - data.y) ** 2 * data.w, data.w.groupby(folds).sum()
        means = squares.groupby(folds).sum() / weights
        assert cv == pytest.approx(squares.sum() / data.w.sum(), rel=1e-5)
        assert se == pytest.approx(np.sqrt(np.cov(means, aweights=weights, ddof=0) / 3), rel=1e-4)


def test_cvl_is_verweij_and_van_houwelingens():
    data, folds = clinic(60), np.arange(60) % 5
    for lam, cvl in (
        model("cox", "a + b + f", data).fit(LAMS, folds=folds).tuning[["lam", "cvl"]].to_numpy()
    ):
        total = 0
        for k in range(5):
            eta = (
                model("cox", "a + b + f", data[folds != k])
                .fit(lam)
                .predict(data, "linear")
                .to_numpy()
            )
            total += partial_loglike(eta, data) - partial_loglike(eta[folds != k], data[folds != k])
        assert cvl == pytest.approx(total, abs=1e-3)


def test_one_standard_error_rule():
    fit = model("gaussian", "a + b + c + d", clinic()).fit(select="cv1se")
    best = fit.tuning.loc[fit.tuning.cv.idxmin()]
    assert fit.lam == fit.tuning.lam[fit.tuning.cv <= best.cv + best.cv_se].max() > best.lam


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("rule", ["aic", "bic", "gcv"])
def test_the_choice_minimizes_the_criterion_over_lam_and_gamma(family, rule):
    fit = model(family, "a + b + group(c, d) + f", clinic(), penalty="mcp", gamma="auto").fit(
        select=rule
    )
    row = fit.tuning[(fit.tuning.lam == fit.lam) & (fit.tuning.gamma == fit.gamma)].iloc[0]
    assert fit.tuning.gamma.nunique() == 4
    assert row[rule] == pytest.approx(fit.tuning[rule].min())
    slack = 0.1 if family == "negbin" else 1e-2  # whose theta is held along the path
    assert (row.aic, row.bic, row.df) == pytest.approx((fit.aic, fit.bic, fit.df_model), abs=slack)


def test_default_gamma_follows_the_curvature():
    data = clinic()
    p = data.ill.mean()
    assert model("binomial", "a", data, penalty="mcp").fit(0.1).gamma == pytest.approx(
        3 / (p * (1 - p))
    )
    assert model("cox", "a", data, penalty="scad").fit(0.1).gamma == pytest.approx(
        1 + 2.7 / data.event.mean()
    )


@pytest.mark.parametrize("right", ["group(a, b, c) + f + d", "group(a, b) + collapse(f) + free(c)"])
def test_df_is_the_divergence_of_the_fit(right):
    data = clinic(40)

    def fitted(y):
        return model("gaussian", right, data.assign(y=y), adaptive=False).fit(0.06)

    fit = fitted(data.y)
    moves = [fitted(data.y + 1e-5 * (data.index == i)).fittedvalues[i] for i in range(40)]
    assert fit.df_model + 1 == pytest.approx((moves - fit.fittedvalues).sum() / 1e-5, abs=1e-3)


def test_df_of_unshrunken_overlapping_groups_is_the_rank():
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.normal(size=(900, 360))).add_prefix("x")
    data = x.assign(y=random.normal(x.sum(axis=1)))
    groups = {j: x.columns[j : j + 6].tolist() for j in range(0, 357, 3)}
    fit = pf.glm("y ~ .", data, groups=groups, penalty="mcp").fit(1e-3)
    assert fit.df_model == pytest.approx(360, abs=5e-5)


def test_ebic_is_the_refits_bic_and_a_charge():
    fit = model(
        "gaussian", "collapse(f) + collapse(g, ordered=True) + a + b + c + d", clinic(300)
    ).fit(select="ebic")
    stirling = {1: 1, 2: 7, 3: 6, 4: 1}[len(fit.partition("f"))]
    singles = len(set(fit.selected) & set("abcd"))
    charge = 2 * np.log(comb(4, singles)) + np.log(stirling * comb(2, len(fit.partition("g")) - 1))
    winners = fit.tuning[np.isclose(fit.tuning.ebic, fit.tuning.ebic.min(), rtol=0, atol=1e-9)]
    assert winners.ebic.iloc[0] == pytest.approx(fit.refit().bic + charge)
    assert fit.lam == winners.lam.min()
    assert sorted(map(sorted, fit.partition("f"))) == [["p", "q"], ["r", "s"]]


@pytest.mark.parametrize("penalty", ["lasso", "mcp"])
@pytest.mark.parametrize("select", ["cv", "bic"])
def test_the_grid_goes_on_past_an_overwhelming_effect(penalty, select):
    data = clinic().assign(y=lambda d: d.y + 1e6 * d.e)
    fit = model("gaussian", "a + b + c + e", data, penalty=penalty).fit(select=select)
    assert {"a", "b", "e"} <= set(fit.selected)
    assert fit.resid.std() < 1.3


def test_the_full_model_is_a_valid_choice():
    fit = model("gaussian", "a + b", clinic()).fit(select="aic")
    assert fit.lam == 0
    pd.testing.assert_series_equal(fit.params, fit.model.fit_unpenalized().params)


def test_the_limit_on_df_is_reported():
    fit = wide("gaussian").fit(select="aic")
    assert fit.tuning.df.max() > 15 >= fit.df_model
    assert "limit df <= n/2" in " ".join(
        fit.summary().notes
    ) or fit.tuning.aic.min() == pytest.approx(fit.aic, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_stopping_early_leaves_the_choice_unchanged(seed):
    cox = pf.cox("Surv(time, event) ~ .", pf.datasets.make_genes(60, seed=seed).iloc[:, :402])
    early, whole = cox.fit(), cox.fit(cox.fit_path().lam)
    assert len(early.tuning) < len(whole.tuning)
    assert early.lam == whole.lam


def test_folds_that_lack_a_level_or_have_few_events():
    data = clinic(60).assign(event=lambda d: d.index < 3, ill=lambda d: d.index < 3)
    data.loc[7, "f"] = "rare"
    for family in ("gaussian", "binomial", "cox"):
        for right in ("a + f", "a + collapse(f)"):
            renamed = data.assign(
                f=data.f.map({"p": "z", "q": "y", "r": "x", "s": "w", "rare": "a"})
            )
            first, second = (
                model(family, right, frame).fit(select="cv").tuning.cv for frame in (data, renamed)
            )
            assert np.isfinite(first).all()
            np.testing.assert_allclose(first[:40], second[:40], rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "call", "message"),
    [
        ({"gamma": 3}, {}, "lasso has none"),
        ({"penalty": "ridge"}, {}, "penalty must be one of"),
        ({"penalty": "scad", "gamma": 1}, {}, "above 1"),
        ({"l1_ratio": 2}, {}, "between 0 and 1"),
        ({"l1_ratio": 0}, {"select": "ebic"}, "Ridge selects nothing"),
        ({"penalty": "composite_mcp"}, {}, "needs groups"),
        ({"smoothing": 1}, {}, "network="),
        ({"network": [("a", "bb")]}, {}, "Did you mean 'b'"),
        ({"network": [("a", "b", 1), ("b", "a", 2)]}, {}, "one finite weight"),
        ({"wieghts": "w"}, {}, "Did you mean 'weights'"),
        ({}, {"lam": -1}, "at least 0"),
        ({}, {"folds": 1}, "at least 2"),
        ({}, {"folds": [0, 1]}, "one value for each"),
        ({}, {"select": "cp"}, "select must be"),
        ({}, {"n_jobs": 0}, "n_jobs"),
    ],
)
def test_options_are_checked(options, call, message):
    with pytest.raises(pf.PenformulaError, match=message):
        model("gaussian", "a + b", clinic(), **options).fit(**call)


def test_a_perfect_fit_selects_no_idle_term():
    assert model("gaussian", "a + b + c", clinic().assign(y=lambda d: 2 * d.a)).fit().selected == [
        "a"
    ]


def test_a_fit_that_cannot_be_polished_is_the_paths(monkeypatch):
    glm = model("poisson", "group(a, b) + c + f", clinic())
    want = glm.fit(select="bic")
    solve = Solver.solve

    def never_exact(self, lams, tols, floor=-np.inf, strict=False):
        stretch = solve(self, lams, tols, floor, strict)
        return replace(stretch.take([]), status=UNCONVERGED) if strict else stretch

    monkeypatch.setattr(Solver, "solve", never_exact)
    fit = glm.fit(select="bic")
    assert (fit.lam, fit.selected) == (want.lam, want.selected)
    np.testing.assert_allclose(fit.params, want.params, atol=1e-4)
    assert "hold to 1e-6" in " ".join(fit.summary().notes)


def test_an_intercept_of_exactly_zero_does_not_stall_the_polish():
    for seed in range(150):
        y = np.random.default_rng(seed).normal(size=8)
        fit = pf.anova("y ~ g", {"y": y, "g": list("aaaabbbb")}).fit(100.0)
        assert fit.fittedvalues.tolist() == pytest.approx([y.mean()] * 8)
        assert "1e-6" not in " ".join(fit.summary().notes)


def test_a_network_has_no_say_in_the_df_at_lam_zero():
    linked = model("gaussian", "a + b + c", clinic(), network=[("a", "b")], smoothing=1)
    assert linked.fit([0.1, 0], select="aic").tuning.df.iloc[-1] == pytest.approx(3)


@pytest.mark.parametrize("penalty", ["lasso", "mcp"])
def test_cv_stops_soon_after_the_whole_grids_best(penalty, monkeypatch):
    x, outcomes = noise(300, 120)
    glm = pf.glm("y ~ .", x.assign(y=outcomes.y + x.x0 + x.x1 / 2), penalty=penalty)
    early = glm.fit()
    whole = glm.fit(glm.fit_path().lam)
    assert early.lam == whole.lam
    assert 4 <= len(early.tuning) - 1 - early.tuning.cv.argmin() <= 32
    np.testing.assert_allclose(early.tuning, whole.tuning.head(len(early.tuning)), rtol=1e-4)
    assert glm.fit(n_jobs=2).tuning.equals(early.tuning)
    monkeypatch.setattr(crossval, "_MEMORY", 0)  # so that each stage starts its solvers anew
    np.testing.assert_allclose(glm.fit().params, early.params, atol=1e-8)


def with_change(n, p, sd, seed=0):
    """The outcome follows the change between two measurements that are almost equal."""
    x, _ = noise(n, p, seed)
    random = np.random.default_rng([seed, 1])
    change = random.normal(size=n)
    before = random.normal(size=n)
    data = x.assign(before=before, after=before + sd * change)
    return data, 1.5 * change + x.x0, random


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
@pytest.mark.parametrize("penalty", ["lasso", "mcp"])
def test_cv_goes_on_to_a_difference_of_two_columns(family, penalty):
    data, eta, random = with_change(500, 60, 0.1)
    outcomes = {
        "gaussian": {"y": random.normal(eta)},
        "binomial": {"ill": random.logistic(eta) > 0},
        "cox": {"time": random.exponential(np.exp(-eta)), "event": 1},
    }
    fit = model(family, ".", data.assign(**outcomes[family]), penalty=penalty).fit()
    assert {"before", "after"} <= set(fit.selected)


@pytest.mark.parametrize(("n", "p", "sd"), [(200, 190, 0.2), (300, 8, 1e-4)])
def test_a_difference_among_many_columns_or_past_the_grids_end(n, p, sd):
    data, eta, random = with_change(n, p, sd)
    glm = pf.glm("y ~ .", data.assign(y=random.normal(eta, 0.3)))
    fit, whole = glm.fit(), glm.fit(glm.fit_path().lam)
    assert {"before", "after"} <= set(fit.selected)
    assert whole.lam == pytest.approx(fit.lam)


def test_a_difference_of_two_sparse_columns():
    random = np.random.default_rng(0)
    x = random.normal(size=(2000, 60)) * (random.random((2000, 60)) < 0.05)
    change = random.normal(size=2000) * (x[:, 0] != 0)
    x[:, 1] = x[:, 0] + 0.01 * change
    data = pd.DataFrame(x).add_prefix("x").assign(y=random.normal(2 * change + x[:, 2]))
    assert {"x0", "x1"} <= set(pf.glm("y ~ .", data).fit().selected)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "negbin", "cox"])
def test_each_l1_ratio_is_scored_as_if_alone(family):
    data, folds = clinic(), np.arange(120) % 4
    right = "free(e) + a + group(b, c) + f"
    fit = model(family, right, data, l1_ratio=[0, 1, 0.5]).fit(LAMS, folds=folds)
    best = fit.tuning.loc[fit.tuning.cv.idxmin()]
    assert (fit.l1_ratio, fit.lam) == (best.l1_ratio, best.lam)
    alone = model(family, right, data, l1_ratio=fit.l1_ratio).fit(LAMS, folds=folds)
    assert fit.method == alone.method
    np.testing.assert_allclose(fit.params, alone.params, atol=1e-6)
    if family != "negbin":  # whose theta comes from the chosen fit
        for ratio, rows in fit.tuning.groupby("l1_ratio"):
            alone = model(family, right, data, l1_ratio=ratio).fit(LAMS, folds=folds)
            np.testing.assert_allclose(rows[["df", "cv"]], alone.tuning[["df", "cv"]])


@pytest.mark.parametrize(("real", "allowed"), [(2, (1, 0.5)), (150, (0.1, 0))])
def test_auto_follows_the_sparsity_of_the_truth(real, allowed, tmp_path):
    x, outcomes = noise(100, 150)
    data = x.assign(y=outcomes.y + 3 * x.iloc[:, :real].sum(axis=1) / np.sqrt(real))
    fit = pf.glm("y ~ .", data, l1_ratio="auto").fit()
    assert fit.l1_ratio in allowed
    assert fit.tuning.l1_ratio.unique().tolist() == [1, 0.5, 0.1, 0]
    assert fit.summary().tables[0].loc["l1_ratio:", "value"] == f"{fit.l1_ratio:g}"
    fit.save(tmp_path / "fit.json")
    assert pf.load(tmp_path / "fit.json").l1_ratio == fit.l1_ratio


def test_auto_leaves_out_ridge_where_the_penalty_has_none():
    fit = model("gaussian", "a + b + c", clinic(), penalty="mcp", l1_ratio="auto").fit(select="bic")
    assert fit.tuning.l1_ratio.unique().tolist() == [1, 0.5, 0.1]


def test_a_wide_ridge_path_may_end_before_the_first_lam_of_a_stage():
    design = wide("binomial")._training.design
    setting = Setting(l1_ratio=0.0)
    path_solver = Preparation(design, PenaltyOptions()).path_solver(setting)
    no_fits = path_solver.solve(np.zeros(1))
    assert path_solver.problem.coefficients(no_fits).values.shape[1] == 0
