"""Fitting ordinal and multinomial models. R's answers are from frozen/classes.R."""

import itertools
import json

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.stats import chi2, kruskal
from support import FROZEN, graded, with_holes

import penformula as pf

R = json.loads((FROZEN / "classes.json").read_text())
HOUSING = pf.datasets.housing()
TREATED = "Sat ~ C(Infl, Treatment) + C(Type, Treatment) + C(Cont, Treatment)"
PBC = (
    pf.datasets.pbc()
    .dropna(subset=["stage", "age", "bili", "albumin", "protime", "platelet"])
    .assign(site=lambda d: np.arange(1, len(d) + 1) % 60, w=lambda d: 1 + d.site % 3 / 2)
)
DATA = graded()
both = pytest.mark.parametrize("family", ["ordinal", "multinomial"])


def model(family, right, data=DATA, **options):
    return pf.glm(f"grade ~ {right}", data, family=family, **options)


def test_against_polr():
    fit = pf.glm(TREATED, HOUSING, family="ordinal", weights="Freq").fit_unpenalized()
    want = R["polr"]
    assert round(fit.llf, 4) == -1739.5746
    assert [fit.llf, fit.aic] == pytest.approx([want["llf"], want["aic"]])
    np.testing.assert_allclose(fit.params, want["coef"], atol=1e-6)
    np.testing.assert_allclose(fit.bse, want["se"], rtol=1e-4)
    np.testing.assert_allclose(fit.predict(), want["fitted"], atol=1e-6)
    np.testing.assert_allclose(fit.anova()["statistic"], want["lr"], rtol=1e-6)
    assert list(fit.params.index[-2:]) == ["Low|Medium", "Medium|High"]


def test_an_offset_against_polr():
    fit = pf.glm("stage ~ age + bili + offset(-albumin)", PBC, family="ordinal").fit_unpenalized()
    np.testing.assert_allclose(fit.params, R["offset"]["coef"], atol=1e-4)
    assert fit.llf == pytest.approx(R["offset"]["llf"])


def test_against_multinom():
    fit = pf.glm(TREATED, HOUSING, family="multinomial", weights="Freq").fit_unpenalized()
    want = R["multinom"]
    assert [fit.llf, fit.aic] == pytest.approx([want["llf"], want["aic"]])
    np.testing.assert_allclose(fit.params.sum(axis=1), 0, atol=1e-12)
    np.testing.assert_allclose(fit.predict(), want["fitted"], atol=1e-6)
    table = fit.table().dropna()
    np.testing.assert_allclose(
        np.log(table["estimate"]), np.ravel(np.array(want["coef"])[:, 1:]), atol=1e-5
    )
    errors = np.log(table["upper"] / table["estimate"]) / 1.959964
    np.testing.assert_allclose(errors, np.ravel(np.array(want["se"])[:, 1:]), rtol=1e-4)


def test_the_ordinal_sandwich_against_vcovcl():
    formula = "stage ~ age + bili + albumin + cluster(site)"
    fit = pf.glm(formula, PBC, family="ordinal").fit_unpenalized()
    np.testing.assert_allclose(fit.bse, R["clustered"], rtol=1e-5)


def test_the_multinomial_sandwich_against_statsmodels():
    fit = pf.glm("stage ~ age + bili + cluster(site)", PBC, family="multinomial").fit_unpenalized()
    theirs = sm.MNLogit(PBC.stage, sm.add_constant(PBC[["age", "bili"]])).fit(disp=False)
    scores = pd.DataFrame(theirs.model.score_obs(theirs.params.to_numpy().ravel("F")))
    half = scores.groupby(PBC.site.to_numpy()).sum().to_numpy() @ theirs.cov_params().to_numpy()
    against_first = np.kron(np.eye(4)[1:] - np.eye(1, 4), np.eye(3))
    ours = against_first @ fit.cov_params().to_numpy() @ against_first.T
    np.testing.assert_allclose(ours, half.T @ half * 60 / 59, rtol=1e-5)


@pytest.mark.parametrize(("name", "l1_ratio"), [("lasso", 1), ("half", 0.5)])
def test_against_grouped_glmnet(name, l1_ratio):
    formula = "stage ~ age + bili + albumin + protime + platelet"
    ours = pf.glm(formula, PBC, family="multinomial", weights="w", l1_ratio=l1_ratio)
    path = ours.fit_path(R["glmnet"]["lam"]).params
    for lam, want in zip(R["glmnet"]["lam"], R["glmnet"][name]):
        np.testing.assert_allclose(ours.fit(lam).params, want, atol=2e-5)
        np.testing.assert_allclose(path.loc[lam], np.ravel(want, "F"), atol=2e-3)


@both
@pytest.mark.parametrize("lam", [0, 0.02])
def test_two_classes_are_logistic_regression(family, lam):
    right = "a + b + group(c, d) + f"
    logistic = pf.glm(f"ill ~ {right}", DATA, family="binomial", weights="w").fit(lam)
    same_lam = lam * 2**0.5 if family == "multinomial" else lam
    fit = pf.glm(f"ill ~ {right}", DATA, family=family, weights="w").fit(same_lam)
    np.testing.assert_allclose(fit.predict()[1], logistic.predict(), atol=1e-8)
    np.testing.assert_allclose(fit.table()["p"], logistic.table()["p"], rtol=1e-6)
    assert fit.aic == pytest.approx(logistic.aic)
    if lam == 0:
        np.testing.assert_allclose(fit.anova()["p"], logistic.anova()["p"], rtol=0.05)


class Convex:
    """An objective for cvxpy, in which each column has a row of coefficients."""

    def __init__(self, family):
        self.is_ordinal = family == "ordinal"
        self.share = (DATA.w / DATA.w.sum()).to_numpy()
        self.width = 1 if self.is_ordinal else 4
        self.eta = 0

    def block(self, *names):
        x = pd.get_dummies(DATA[list(names)], drop_first=True).to_numpy(float)
        x = x - self.share @ x
        b = cp.Variable((x.shape[1], self.width))
        self.eta = self.eta + x @ b
        standardized = np.linalg.cholesky(x.T @ (self.share[:, None] * x)).T @ b
        return standardized, cp.norm(standardized, "fro") * x.shape[1] ** 0.5

    def fused(self, name, ordered):
        x = pd.get_dummies(DATA[name]).to_numpy(float)
        share = self.share @ x
        b = cp.Variable((len(share), self.width))
        self.eta = self.eta + x @ b
        levels = range(len(share))
        pairs = itertools.pairwise(levels) if ordered else itertools.combinations(levels, 2)
        penalty = sum(np.sqrt(share[k] + share[m]) * cp.norm(b[k] - b[m]) for k, m in pairs)
        return penalty / (2 if ordered else len(share) + 1)

    def check(self, penalty, fit):
        y = DATA.grade.to_numpy()
        if self.is_ordinal:
            zeta = cp.Variable(3)
            eta = self.eta[:, 0]
            low, high, inner = y > 0, y < 3, (y > 0) & (y < 3)
            loss = self.share[low] @ cp.logistic(zeta[y[low] - 1] - eta[low])
            loss += self.share[high] @ cp.logistic(eta[high] - zeta[y[high]])
            loss -= self.share[inner] @ cp.log(1 - cp.exp(zeta[y[inner] - 1] - zeta[y[inner]]))
        else:
            eta = self.eta + np.ones((len(y), 1)) @ cp.Variable((1, 4))
            own = cp.sum(cp.multiply(np.eye(4)[y], eta), axis=1)
            loss = self.share @ (cp.log_sum_exp(eta, axis=1) - own)
        cp.Problem(cp.Minimize(loss + penalty)).solve("CLARABEL")
        if self.is_ordinal:
            below = 1 / (1 + np.exp(eta.value[:, None] - zeta.value))
            want = np.diff(below, prepend=0, append=1)
        else:
            want = np.exp(eta.value) / np.exp(eta.value).sum(axis=1, keepdims=True)
        np.testing.assert_allclose(fit.predict(), want, atol=5e-4)
        assert not fit.summary().notes[0].startswith("The problem is nearly singular")


@both
@pytest.mark.parametrize("lam", [0.06, 0.01])
def test_groups_and_free_terms_against_cvxpy(family, lam):
    fit = model(family, "free(a) + b + group(c, d, weight=0.5) + f", weights="w").fit(lam)
    convex = Convex(family)
    convex.block("a")
    norms = convex.block("b")[1] + 0.5 * convex.block("c", "d")[1] + convex.block("f")[1]
    convex.check(lam * norms, fit)


@both
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("lam", [0.15, 0.07, 0.02])
def test_fusion_against_cvxpy(family, ordered, lam):
    right = f"a + collapse(f, ordered={ordered}) + collapse(g)"
    fit = model(family, right, weights="w", adaptive=False).fit(lam)
    convex = Convex(family)
    penalty = convex.block("a")[1] + convex.fused("f", ordered) + convex.fused("g", False)
    convex.check(lam * penalty, fit)
    if lam == 0.15:
        assert len(fit.partition("f")) < 4


@both
def test_sparse_groups_ridge_and_a_network_against_cvxpy(family):
    fit = model(family, "group(a, b, c, sparse=0.4)", weights="w", l1_ratio=0.7).fit(0.03)
    convex = Convex(family)
    b = cp.vstack([convex.block(name)[0] for name in "abc"])
    norms = 0.6 * 3**0.5 * cp.norm(b, "fro") + 0.4 * cp.sum(cp.norm(b, axis=1))
    convex.check(0.03 * (0.7 * norms + 0.15 * cp.sum_squares(b)), fit)

    fit = model(family, "a + b + c", weights="w", network=[("a", "c")], smoothing=0.2).fit(0.03)
    convex = Convex(family)
    b = cp.vstack([convex.block(name)[0] for name in "abc"])
    convex.check(0.03 * cp.sum(cp.norm(b, axis=1)) + 0.1 * cp.sum_squares(b[0] - b[2]), fit)


@both
@pytest.mark.parametrize("penalty", ["mcp", "scad", "composite_mcp"])
def test_a_concave_penalty_leaves_large_effects_unshrunken(family, penalty):
    fit = model(family, "group(a, b) + e", graded(3000), penalty=penalty).fit(
        0.005 if penalty == "composite_mcp" else 0.025
    )
    assert fit.selected == ["group(a, b)"]
    np.testing.assert_allclose(fit.params, fit.refit().params, atol=1e-6)


@both
def test_wide_ridge_meets_its_score_equations(family):
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 70))).add_prefix("x")
    y = np.arange(30) % 3
    fit = model(family, ".", x.assign(grade=y), l1_ratio=0, standardize=False).fit(0.3)
    residuals = fit.resid.to_numpy()
    if family == "ordinal":
        below = np.pad(fit.predict().cumsum(axis=1), ((0, 0), (1, 0)))
        residuals = below[np.arange(30), y] + below[np.arange(30), y + 1] - 1
    np.testing.assert_allclose(x.T @ residuals / 30, 0.3 * fit.params.loc[x.columns], atol=1e-8)


@both
def test_a_sparse_design_gives_the_dense_fit(family, monkeypatch):
    random = np.random.default_rng(1)
    flags = pd.DataFrame(1.0 * (random.random((3000, 80)) < 0.02)).add_prefix("x")
    data = flags.join(graded(3000)[["grade", "f", "a"]]).assign(site=random.integers(0, 40, 3000))
    right = ". - site - f + C(site) + collapse(f)"
    held_sparse = model(family, right, data, adaptive=False)
    assert held_sparse._training.design.sparse_variables
    monkeypatch.setattr("penformula.design.columns.sparse_pays", lambda *sizes: False)
    held_dense = model(family, right, data, adaptive=False)
    assert not held_dense._training.design.sparse_variables
    np.testing.assert_allclose(
        held_sparse.fit(0.008).params, held_dense.fit(0.008).params, atol=1e-7
    )


@both
def test_a_table_of_frequencies_is_its_people(family):
    people = HOUSING.loc[HOUSING.index.repeat(HOUSING.Freq)]
    formula = "Sat ~ Infl + collapse(Type) + Cont"
    table = pf.glm(formula, HOUSING, family=family, weights="Freq")
    rows = pf.glm(formula, people, family=family)
    for run in (pf.Model.fit_unpenalized, pf.Model.fit):
        pd.testing.assert_frame_equal(run(table).table(), run(rows).table())
        assert run(table).bic == pytest.approx(run(rows).bic)
    assert len(table.fit(select="cv").selected) == 3


@both
def test_tests_find_the_clusters_of_levels(family):
    fit = model(family, "a + b + collapse(f) + collapse(g)", graded(1500)).fit()
    assert sorted(fit.partition("f")) == [["p", "q"], ["r", "s"]]
    assert fit.partition("g") == [["u", "v", "w"]]
    new = pd.DataFrame({"a": 0.0, "b": 5.0, "f": list("pqrs")})
    assert len(fit.predict(new).drop_duplicates()) == 2
    assert fit.stability(10).fused["f"].loc["p", "r"] == 0


def test_multinomial_levels_fuse_only_if_they_agree_for_all_classes():
    odds = np.array([[0, 0, 0], [0, 1, 0], [0, 0, 1]])[np.arange(9) % 3]
    level = np.arange(3600) % 9
    y = np.argmax(odds[level] + np.random.default_rng(0).gumbel(size=(3600, 3)), axis=1)
    collapsing = model("multinomial", "collapse(level)", {"grade": y, "level": level})
    for fit in (collapsing.fit(), collapsing.fit(select="ebic")):
        assert sorted(fit.partition("level")) == [[0, 3, 6], [1, 4, 7], [2, 5, 8]]
        assert fit.df_model == 4


@both
def test_stepwise_tests_are_the_score_tests(family):
    steps = model(family, "f").fit_stepwise(enter=0.9, remove=1).steps
    counts = pd.crosstab(DATA.f, DATA.grade).to_numpy()
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    if family == "multinomial":  # Pearson's test
        assert steps["pvalue"].item() == pytest.approx(
            chi2.sf(((counts - expected) ** 2 / expected).sum(), 9)
        )
    else:  # near Kruskal and Wallis's, whose variance is the expected one
        want = kruskal(*(own for _, own in DATA.groupby("f").grade)).statistic
        assert chi2.isf(steps["pvalue"].item(), 3) == pytest.approx(want, rel=0.1)


@both
def test_the_classes_names_do_not_matter(family):
    names = ["w", "x", "y", "z"] if family == "ordinal" else ["z", "x", "w", "y"]
    renamed = DATA.assign(grade=np.array(names)[DATA.grade])
    fits = [model(family, "a + b + c + f", data).fit() for data in (DATA, renamed)]
    assert fits[0].lam == pytest.approx(fits[1].lam)
    np.testing.assert_allclose(fits[0].predict(), fits[1].predict()[names], atol=1e-8)


@both
def test_imputation_recovers_the_complete_fit(family):
    data = graded(1500)
    lacking = (data.grade > 1) & (np.random.default_rng(0).random(1500) < 0.5)
    holes = data.assign(a=data.a.mask(lacking)).pipe(with_holes, ["f"], 0.1)
    for right in ("a + b + f", "a * b + f"):
        want = model(family, right, data).fit_unpenalized()
        fit = model(family, right, holes, missing="impute", imputations=8).fit_unpenalized()
        assert np.abs((fit.params - want.params) / want.bse).max(axis=None) < 2.5
        assert fit.anova()["df"].equals(want.anova()["df"])
    assert (
        model(family, "a + b + f", holes, missing="impute")
        .fit(0.01)
        .predict(holes)
        .notna()
        .all(axis=None)
    )


@both
@pytest.mark.parametrize("rare", [1, 3])
def test_a_rare_class_does_not_end_the_analysis(family, rare):
    data = DATA.assign(grade=np.where(DATA.index < rare, 4, DATA.grade))
    own = model(family, "a + b + c + f", data)
    fit = own.fit(repeats=1)
    assert {"a", "b"} <= set(fit.selected)
    assert not any("no fit" in note for note in fit.summary().notes)
    assert fit.validate(repeats=1)["failed"].sum() == 0
    assert fit.stability(6).failures == []
    assert fit.compare()["deviance"].notna()["penalized"]
    assert own.fit_unpenalized().anova().loc["a", "p"] < 0.001


def test_a_score_with_many_rare_values():
    data = DATA.assign(grade=(8 * DATA.y).round())
    assert (data.grade.value_counts() == 1).sum() > 10
    fit = model("ordinal", "a + b + c + d", data).fit(repeats=1)
    assert {"a", "b"} <= set(fit.selected)
    assert fit.validate(repeats=1).loc["concordance", "mean"] > 0.6
    assert fit.check_odds().columns.name.endswith("classes joined into 7")


def test_a_separated_class_leaves_the_other_ratios():
    data = DATA.assign(grade=np.where(DATA.e < DATA.e.quantile(0.2), -1, DATA.grade))
    own = model("multinomial", "a + b + e", data)
    table = own.fit_unpenalized().table()
    want = model("multinomial", "a + b + e", data[data.grade >= 0]).fit_unpenalized().table()
    assert table.columns.name == "against 0"
    assert table.loc[-1, "estimate"].isna().all()
    columns = ["estimate", "lower", "upper", "p"]
    np.testing.assert_allclose(table.drop(-1, level="class")[columns], want[columns], rtol=1e-4)
    for fit in (
        own.fit(),
        own.fit_stepwise(),
        model("multinomial", "a + b + e", data, penalty="mcp").fit(),
    ):
        assert "e" in fit.selected
        assert "The outcome is separated by" in " ".join(fit.summary().notes)


def test_an_ordinal_level_in_the_top_class_alone():
    data = DATA.assign(grade=DATA.grade.mask(DATA.f == "s", 3))
    table = model("ordinal", "a + f", data).fit_unpenalized().table()
    want = model("ordinal", "a + f", data[data.f != "s"]).fit_unpenalized().table()
    assert table.loc[("f", "s"), "note"] == "not estimable"
    np.testing.assert_allclose(table["p"].iloc[:-1], want["p"], rtol=1e-4)


@both
def test_aliased_and_constant_columns(family):
    fit = model(
        family, "a + twice + one + f", DATA.assign(twice=2 * DATA.a, one=1.0)
    ).fit_unpenalized()
    want = model(family, "a + f").fit_unpenalized()
    assert (fit.df_model, fit.llf) == pytest.approx((want.df_model, want.llf))
    assert "aliased with earlier columns, and set to 0): 'twice'" in " ".join(fit.summary().notes)


@both
@pytest.mark.parametrize("right", ["1", "0 + f + a", "collapse(C(f, Treatment)) + a"])
def test_params_times_exog_give_the_predictions(family, right):
    own = model(family, right)
    fit = own.fit(0.02)
    linear = own.exog @ fit.params.loc[own.exog.columns]
    if family == "ordinal":
        below = 1 / (1 + np.exp(linear.to_numpy()[:, None] - fit.params.to_numpy()[-3:]))
        np.testing.assert_allclose(fit.predict().cumsum(axis=1).iloc[:, :3], below)
    np.testing.assert_allclose(fit.predict(which="linear"), linear, atol=1e-12)
