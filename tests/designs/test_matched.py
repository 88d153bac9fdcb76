"""Conditional logistic regression. R's answers are from frozen/designs.R."""

import itertools

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.stats import nchypergeom_fisher
from scipy.stats.contingency import odds_ratio
from support import DESIGNS, with_holes

import penformula as pf

INFERT = pf.datasets.infert().assign(noise=np.random.default_rng(0).normal(size=248))
TERMS = "spontaneous + induced"


def model(right=TERMS, sets="pooled.stratum", data=INFERT, **options):
    return pf.glm(f"case ~ {right} + strata({sets})", data, family="binomial", **options)


@pytest.mark.parametrize("sets", DESIGNS["clogit"])
def test_against_clogit(sets):
    fit = model(sets=sets).fit_unpenalized()
    want = DESIGNS["clogit"][sets]
    np.testing.assert_allclose(fit.params, want["coef"], rtol=1e-7)
    np.testing.assert_allclose(fit.bse, want["se"], rtol=1e-6)
    assert [fit.llnull, fit.llf] == pytest.approx(want["llf"])


@pytest.mark.parametrize(
    "table", [[[3, 1], [2, 6]], [[900, 4100], [1300, 3700]], [[4, 1], [900, 50_000]]]
)
def test_one_two_by_two_table_of_any_size(table):
    (a, b), (c, d) = table
    counts = pd.DataFrame({"case": [a, b], "control": [c, d], "x": [1, 0], "s": 1})
    fit = pf.glm("case + control ~ x + strata(s)", counts, family="binomial").fit_unpenalized()
    ratio = odds_ratio(table).statistic
    assert np.exp(fit.params["x"]) == pytest.approx(ratio, rel=1e-7)
    exposed_cases = np.arange(a + b + 1)
    chances = nchypergeom_fisher.pmf(exposed_cases, a + b + c + d, a + c, a + b, ratio)
    assert fit.bse["x"] ** -2 == pytest.approx(chances @ (exposed_cases - a) ** 2, rel=1e-5)


def test_the_lasso_is_the_minimum_that_cvxpy_finds():
    names = ["spontaneous", "induced", "noise"]
    x = ((INFERT[names] - INFERT[names].mean()) / INFERT[names].std(ddof=0)).to_numpy()
    b = cp.Variable(3)
    loss = -INFERT["case"].to_numpy() @ x @ b
    for _, rows in INFERT.groupby("pooled.stratum"):
        choices = itertools.combinations(rows.index, rows["case"].sum())
        loss += cp.log_sum_exp(np.array([x[list(own)].sum(axis=0) for own in choices]) @ b)
    cp.Problem(cp.Minimize(loss / len(x) + 0.04 * cp.norm1(b))).solve("CLARABEL")
    fit = model(" + ".join(names)).fit(0.04)
    assert fit.selected == names[:2]
    np.testing.assert_allclose(fit.predict(which="linear"), x @ b.value, atol=1e-3)


def test_weights_count_whole_sets_or_else_people():
    copies = 1 + INFERT["stratum"] % 3
    repeated = INFERT.loc[INFERT.index.repeat(copies)]
    repeated = repeated.assign(copy=repeated.groupby(level=0).cumcount())
    by_set = model(sets="stratum", weights=copies).fit_unpenalized()
    expanded = model(sets="stratum, copy", data=repeated).fit_unpenalized()
    pd.testing.assert_frame_equal(by_set.table(), expanded.table())
    assert [by_set.bic, by_set.rsquared] == pytest.approx([expanded.bic, expanded.rsquared])

    table = INFERT.value_counts(["education", "case", "spontaneous", "induced"]).reset_index()
    by_cell = model(sets="education", data=table, weights="count").fit_unpenalized()
    people = model(sets="education").fit_unpenalized()
    pd.testing.assert_frame_equal(by_cell.table(), people.table())
    assert [by_cell.bic, by_cell.rsquared] == pytest.approx([people.bic, people.rsquared])
    with pytest.raises(pf.DataError, match="same for all the rows of a set"):
        model(weights=np.exp(INFERT["noise"]))


def test_the_sandwich_sums_over_sets():
    cox = pf.cox(
        f"Surv(t, case) ~ {TERMS} + strata(stratum) + cluster(stratum)", INFERT.assign(t=1)
    )
    fit = model(sets="stratum", robust=True).fit_unpenalized()
    np.testing.assert_allclose(fit.bse, cox.fit_unpenalized().bse)
    with pytest.raises(pf.DataError, match="whole sets"):
        model(f"{TERMS} + cluster(induced)")


def test_matched_variables_and_idle_sets_carry_no_information():
    idle = INFERT[INFERT["case"] == 0].head(4).assign(**{"pooled.stratum": [98, 98, 99, 99]})
    fit = model(f"{TERMS} + age + age:induced", data=pd.concat([INFERT, idle])).fit_unpenalized()
    assert fit.llf == pytest.approx(model(f"{TERMS} + age:induced").fit_unpenalized().llf)
    assert fit.table()["estimate"].isna().tolist() == [False, False, True, False]
    assert "no case, or no control): 2 of the sets" in " ".join(fit.summary().notes)


@pytest.mark.parametrize("sets", ["stratum", "pooled.stratum"])
def test_an_exposure_that_no_control_has(sets):
    data = INFERT.assign(rare=INFERT["case"] * (INFERT["stratum"] < 4))
    fit = model(f"{TERMS} + rare", sets, data).fit_unpenalized()
    without = model(sets=sets, data=data[data["rare"] == 0]).fit_unpenalized()
    assert np.isnan(fit.params["rare"])
    np.testing.assert_allclose(fit.params[:2], without.params, rtol=1e-4)


def test_resamples_keep_sets_together_and_scores_are_within_sets(tmp_path):
    fit = model().fit(0.01)
    with pytest.raises(pf.OptionError, match=r"split the rows of one pooled\.stratum"):
        fit.validate(np.arange(248) % 2)
    labels = INFERT["pooled.stratum"] % 2
    halves = [model(data=INFERT[labels != k]).fit(0.01) for k in range(2)]
    outside = [own.validate(data=INFERT[labels == k]) for k, own in enumerate(halves)]
    np.testing.assert_allclose(fit.validate(labels)["mean"], sum(outside)["estimate"] / 2)
    # A level that a whole set shares would matter in any fold that split the sets.
    shifted = model(data=INFERT.assign(induced=INFERT["induced"] + INFERT["pooled.stratum"]))
    pd.testing.assert_frame_equal(
        *(own.fit(0).validate(repeats=1).iloc[1:2] for own in (shifted, model())), rtol=1e-5
    )

    rows = INFERT.assign(eta=fit.predict().round(9))
    pairs = rows[rows["case"] == 1].merge(rows[rows["case"] == 0], on="pooled.stratum")
    fit.save(tmp_path / "model.json")
    renamed = INFERT.assign(**{"pooled.stratum": "set " + INFERT["pooled.stratum"].astype(str)})
    found = pf.load(tmp_path / "model.json").validate(data=renamed).loc["concordance", "estimate"]
    assert found == pytest.approx(np.mean(np.sign(pairs.eta_x - pairs.eta_y) + 1) / 2)


def test_a_file_holds_no_label_of_a_set(tmp_path):
    data = INFERT.assign(family="Family " + INFERT["stratum"].astype(str))
    model(sets="family", data=data).fit_unpenalized().save(tmp_path / "model.json")
    assert "Family 1" not in (tmp_path / "model.json").read_text()


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("group(spontaneous, induced) + noise", {"penalty": "mcp"}),
        ("collapse(spontaneous) + collapse(induced) + noise", {}),
        (f"{TERMS} + noise", {"penalty": "scad", "missing": "impute"}),
    ],
)
def test_every_penalty_finds_the_abortions(right, options):
    data = with_holes(INFERT, ["noise"]) if "missing" in options else INFERT
    fit = model(right, data=data, **options).fit()
    assert fit.contrast(spontaneous=(0, 2))["estimate"] > 30
    assert fit.infer()["pvalue"]["noise"] > 0.05


def test_refusals():
    fit = model().fit_unpenalized()
    for call in (
        fit.plot_calibration,
        fit.plot_decision_curve,
        fit.plot_residuals,
        fit.to_statsmodels,
    ):
        with pytest.raises(pf.OptionError, match=r"(?i)matched sets|conditional logistic"):
            call()
    with pytest.raises(pf.DataError, match="both a case and a control"):
        model(sets="case")
    with pytest.raises(pf.FormulaError, match="binomial model of matched sets"):
        pf.glm("age ~ induced + strata(stratum)", INFERT)
