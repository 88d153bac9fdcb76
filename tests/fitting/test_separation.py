"""A rare level that separates the outcome, against the posterior mode written out by hand."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from scipy.stats import chi2
from support import clinic, model, partial_loglike

import penformula as pf

separable = pytest.mark.parametrize("family", ["binomial", "poisson", "cox"])


def without_events(rows, data=None):
    data = clinic(200) if data is None else data.copy()
    data.loc[rows(data), ["ill", "count", "event"]] = 0
    return data


LEVEL = without_events(lambda d: d.f == "p")
FLAG = without_events(lambda d: d.index < 25).assign(rare=lambda d: (d.index < 25) * 1)


def loglike(family, eta, data):
    if family == "cox":
        return partial_loglike(eta, data)
    if family == "poisson":
        return data["count"] @ eta - np.exp(eta).sum()
    return data.ill @ eta - np.logaddexp(0, eta).sum()


def posterior_mode(family, data, x, log_prior):
    """The coefficients of x's columns, beside an intercept."""

    def objective(b):
        return -loglike(family, b[0] + x @ b[1:], data) - log_prior(b[1:])

    return minimize(objective, np.zeros(x.shape[1] + 1), method="BFGS", jac="3-point").x[1:]


@separable
@pytest.mark.parametrize(
    "fitted",
    [
        lambda family: model(family, "a + rare", FLAG, penalty="mcp").fit(1e-4),
        lambda family: model(family, "group(a, rare)", FLAG, penalty="scad").fit(1e-4),
        lambda family: model(family, "a + rare", FLAG).fit(1e-3).refit(),
        lambda family: model(family, "a + rare", FLAG).fit_stepwise(),
        lambda family: model(family, "a + rare", FLAG).fit_stepwise("bic"),
        lambda family: model(family, "free(a, rare) + b", FLAG).fit(10),
    ],
    ids=["mcp", "in a group", "refit", "stepwise", "by bic", "free"],
)
def test_a_flag_has_a_normal_prior_and_its_neighbour_none(family, fitted):
    fit = fitted(family)
    x = FLAG[["a", "rare"]].to_numpy(float)
    want = posterior_mode(family, FLAG, x, lambda b: -((b[1] / 2.5) ** 2) / 2)
    np.testing.assert_allclose(fit.params[["a", "rare"]], want, atol=1e-4)
    assert fit.df_model == pytest.approx(2)
    assert "separated by 'rare'," in " ".join(fit.summary().notes)


@separable
@pytest.mark.parametrize("term", ["f", "C(f, Treatment('r'))", "collapse(f)"])
def test_a_factors_prior_does_not_depend_on_its_coding(family, term):
    fit = model(family, f"a + {term}", LEVEL).fit(1e-7).refit()
    x = np.column_stack([LEVEL.a, pd.get_dummies(LEVEL.f)]).astype(float)
    # Effects with variance 2.5^2 / 2 have differences with sd 2.5.
    want = posterior_mode(family, LEVEL, x, lambda b: -(b[1:] ** 2).sum() / 2.5**2)
    np.testing.assert_allclose(fit.effects("f").effect, want[1:] - want[1:].mean(), atol=1e-4)


def test_counts_of_trials_have_the_prior_of_their_rows():
    table = LEVEL.groupby("f", as_index=False).ill.agg(wins="sum", n="size")
    grouped = pf.glm("wins + I(n - wins) ~ f", table, family="binomial", penalty="mcp").fit(1e-4)
    by_row = model("binomial", "f", LEVEL, penalty="mcp").fit(1e-4)
    np.testing.assert_allclose(grouped.params, by_row.params, atol=1e-7)


def test_a_cell_without_events_spares_its_main_effects():
    data = without_events(lambda d: (d.f == "r") & (d.g == "u"), clinic(400))
    refit = model("binomial", "f * g", data).fit(1e-4).refit()
    assert "separated by 'f:g'," in " ".join(refit.summary().notes)
    np.testing.assert_allclose(refit.resid.groupby(data.f).sum(), 0, atol=1e-6)


def test_two_flags_that_separate_only_together():
    data = clinic(200).assign(u=0, v=0)
    data.loc[:29, ["u", "v"]] = 1
    data.loc[30:39, ["u", "ill"]] = 1
    data.loc[40:49, ["v", "ill"]] = 1, 0
    fit = model("binomial", "a + u + v", data, penalty="mcp").fit(1e-4)
    x = data[["a", "u", "v"]].to_numpy(float)
    want = posterior_mode("binomial", data, x, lambda b: -((b[1:] / 2.5) ** 2).sum() / 2)
    np.testing.assert_allclose(fit.params.iloc[1:], want, atol=1e-4)


@separable
def test_the_prior_begins_where_the_term_would_run_away(family):
    mcp = model(family, "a + b + rare", FLAG, penalty="mcp")
    path = mcp.fit_path()
    assert path.ending is None and list(path.separating) == ["rare"]
    lam = path.lam[path.lam > path.separating["rare"]][-1]
    fit = mcp.fit(lam)
    # MCP's own condition: the score balances the penalty's slope, with nothing left for a prior.
    sd = FLAG.rare.std(ddof=0)
    slope = lam - abs(fit.params["rare"]) * sd / fit.gamma
    assert fit.params["rare"] < 0
    assert -fit.resid @ FLAG.rare / sd / 200 == pytest.approx(slope, abs=1e-8)
    assert "size depends on lam" in " ".join(fit.summary().notes)


@separable
def test_folds_go_on_past_a_rare_flag(family):
    folds = np.arange(200) % 4
    fit = model(family, "a + b + rare", FLAG, penalty="mcp", gamma=15).fit([0.2, 1e-4], folds=folds)
    cv = 0
    for k in range(4):
        training = model(family, "a + b + rare", FLAG[folds != k], penalty="mcp", gamma=15)
        eta = training.fit(1e-4).predict(FLAG, "linear").to_numpy()
        cv += loglike(family, eta, FLAG) - loglike(family, eta[folds != k], FLAG[folds != k])
    count = FLAG["count"][FLAG["count"] > 0]
    saturated = (count * np.log(count) - count).sum() if family == "poisson" else 0
    assert fit.tuning.cv.iloc[-1] == pytest.approx(2 * (saturated - cv) / 200, rel=1e-5)
    assert "path ends" not in str(fit.summary())


def test_stepwise_tests_a_separating_term_by_likelihood_ratio():
    steps = model("binomial", "free(a) + rare", FLAG).fit_stepwise().steps
    # The bound of the larger model is the fit to the rows that are not separated.
    smaller, larger = (
        sm.Logit.from_formula("ill ~ a", rows).fit(disp=0).llf for rows in (FLAG, FLAG[25:])
    )
    assert steps.pvalue.tolist() == pytest.approx([chi2.sf(2 * (larger - smaller), 1)], rel=1e-5)


@separable
@pytest.mark.parametrize("term", ["f", "collapse(f)", "C(f, Treatment('q'))"])
@pytest.mark.parametrize("tail", ["", " + cluster(id)"])
def test_maximum_likelihood_is_that_of_the_other_rows(family, term, tail):
    data = LEVEL.assign(id=np.arange(200))
    rest = data[data.f != "p"]
    right = f"ns(a, knots=[0], lower_bound=-9, upper_bound=9) + {term} + g{tail}"
    fit, want = (model(family, right, rows).fit_unpenalized() for rows in (data, rest))
    table = fit.table()
    assert table.loc[("f", "p"), "note"] == "not estimable"
    assert table.loc[("f", "p"), ["estimate", "lower", "upper", "p"]].isna().all()
    columns = ["estimate", "lower", "upper"] + ["p"] * (not tail)
    others = table.drop(("f", "p"))[columns]
    np.testing.assert_allclose(others, want.table()[columns], rtol=2e-3 if tail else 1e-5)
    np.testing.assert_allclose(fit.effects("f").effect, [np.nan, *want.effects("f").effect], 1e-5)
    np.testing.assert_allclose(fit.predict(rest), want.fittedvalues, rtol=1e-5)
    assert fit.llf == pytest.approx(want.llf)
    assert fit.params.isna().equals(fit.bse.isna())
    assert fit.params.isna().equals(fit.cov_params().isna().all())
    assert fit.params.isna().sum() == (1 if "Treatment" in term else 3 + (family != "cox"))
    assert "separated by 'f[p]'" in " ".join(fit.summary().notes)


@separable
def test_means_beside_a_level_without_events(family):
    fit, want = (model(family, "f + g", d).fit(0) for d in (LEVEL, LEVEL[LEVEL.f != "p"]))
    np.testing.assert_allclose(fit.means("f")["mean"], [np.nan, *want.means("f")["mean"]], 1e-5)
    if family != "cox":  # whose means are ratios, from which the other factors cancel
        with pytest.raises(pf.FitError, match="average over 'f'"):
            fit.means("g")


def test_a_cell_without_events_leaves_the_other_cells_their_ratios():
    data = without_events(lambda d: (d.f == "r") & (d.g == "v"), clinic(400))
    table = model("binomial", "f * g", data).fit(0).table()
    assert table.index[table.estimate.isna()].tolist() == [("f:g", "r:v")]


@pytest.mark.parametrize("rows", [2000, 200_000])
def test_a_rare_outcome_does_not_hide_separation(rows):
    """Newton's first step for the flag is about 100, where its gradient underflows."""
    data = clinic(rows).assign(rare=lambda d: d.index < 2, ill=lambda d: d.index < rows / 100)
    fit = model("binomial", "a + rare", data).fit_unpenalized()
    want = sm.Logit(data.ill[2:], sm.add_constant(data.a[2:])).fit(disp=0)
    np.testing.assert_allclose(fit.params, [*want.params, np.nan], rtol=1e-5)


@pytest.mark.parametrize(
    ("right", "data"),
    [("a + b", clinic().assign(ill=lambda d: d.a > 0)), ("rare", FLAG)],
    ids=["complete", "nothing else"],
)
def test_separation_that_leaves_no_estimate_is_an_error(right, data):
    with pytest.raises(pf.FitError, match="separation, by"):
        model("binomial", right, data).fit_unpenalized()


def test_an_outcome_that_a_separated_fit_rules_out_gets_no_score():
    fit = model("binomial", "a + rare", FLAG).fit_unpenalized()
    assert fit.validate()["failed"].max() == 0
    assert np.isfinite(fit.validate(data=FLAG)["estimate"]).all()
    one_case = FLAG.assign(ill=FLAG.ill.where(FLAG.index > 0, 1))
    with pytest.raises(pf.FitError, match="rules out"):
        fit.validate(data=one_case)
    assert model("binomial", "a + rare", one_case).fit(0).validate(5, 1)["failed"].min() == 1


def test_the_end_of_a_path_is_not_reported_as_a_choice():
    data = clinic(60).assign(ill=lambda d: d.a > 0)
    fit = model("binomial", "a + b + c", data, penalty="mcp").fit(select="bic")
    assert fit.lam == fit.tuning.lam.min()
    assert fit.summary().tables[0].loc["Chosen by:", "value"] == "the path's end"
    with pytest.raises(pf.FitError, match="free terms"):
        model("binomial", "free(a) + b", data).fit()


@pytest.mark.parametrize("right", ["0 + f + far", "far * rare + g"])
def test_separation_beside_a_column_far_from_zero(right):
    data = without_events(lambda d: d.f == "p", clinic(2000))
    data = data.assign(far=100 + data.a / 1000, rare=data.f == "p")
    params = model("poisson", right, data).fit(0).params
    lost = {"f[p]"} if "0" in right else {"rare", "far:rare"}
    assert set(params.index[params.isna()]) == lost
