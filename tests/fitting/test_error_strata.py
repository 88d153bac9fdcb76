"""Error strata, against the frozen answers of R's aov, lmerTest and emmeans."""

import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import penformula as pf

FROZEN = json.loads((Path(__file__).parents[1] / "frozen" / "strata.json").read_text("utf-8"))
OATS = pf.datasets.oats()
SPLIT_PLOT = "Y ~ V * N + Error(B/V)"


@pytest.fixture(scope="module")
def fit():
    return pf.anova(SPLIT_PLOT, OATS).fit()


@pytest.mark.parametrize("case", FROZEN["aov"], ids=lambda case: case["formula"])
def test_a_balanced_design_has_the_tests_of_aov(case):
    want = pd.DataFrame(case["anova"], np.ravel(case["anova"]["term"])).iloc[:, 1:5]
    found = pf.anova(case["formula"], case["data"]).fit().anova()
    np.testing.assert_allclose(found.loc[want.index], want, rtol=2e-5)


@pytest.mark.parametrize("case", FROZEN["lmer"], ids=lambda case: case["formula"])
def test_against_lmertest_and_emmeans(case):
    fit = pf.glm(case["formula"], case["data"], weights=case["weights"]).fit_unpenalized()
    table = fit.anova().loc[np.ravel(case["terms"])]
    want = case["anova"]
    np.testing.assert_allclose(table["statistic"], want["F value"], rtol=1e-5)
    # With several df, lmerTest's denominator depends a little on the contrasts.
    np.testing.assert_allclose(table["df_resid"], want["DenDF"], rtol=0.01)
    variances = pd.Series(case["variances"])
    np.testing.assert_allclose(fit.variances[variances.index], variances, rtol=1e-4, atol=1e-6)
    assert fit.llf == pytest.approx(case["loglike"], abs=0.01)

    means = fit.means(case["factor"], case["by"])[["mean", "lower", "upper"]]
    np.testing.assert_allclose(means.T, list(case["means"].values())[:3], rtol=1e-4, atol=1e-4)
    pairs = fit.posthoc(case["factor"], by=case["by"]).pairs
    ours = [-pairs["difference"], pairs["std err"], pairs["df"], -pairs["upper"], pairs["p"]]
    np.testing.assert_allclose(ours, list(case["pairs"].values())[:5], rtol=1e-3, atol=1e-6)
    residuals = fit.plot_residuals()[0].collections[0].get_offsets()[:, 1]
    np.testing.assert_allclose(residuals, case["residuals"], atol=1e-3)


def test_oats(fit):
    assert fit.anova().loc["N", ["df", "df_resid", "statistic"]].round(2).tolist() == [3, 45, 37.69]
    assert fit.selected == ["N"]
    assert len(fit.partition("V")) == 1
    np.testing.assert_allclose(fit.fittedvalues, OATS.groupby("N").Y.transform("mean"))
    assert fit.summary().tables[3]["variance"].to_dict() == fit.variances.to_dict()
    assert list(fit.variances.index) == ["B", "B:V", "Residual"]
    assert fit.infer().pvalue["V"] > 0.27


@pytest.mark.parametrize(
    "strata",
    ["(1 | B) + (1|B:V)", "(1 | B/V)", "Error(B/V/N)", "Error(plot + B)", "Error(B/V/plot)"],
)
def test_ways_to_write_the_same_strata(fit, strata):
    data = OATS.assign(plot=np.arange(72) // 4).sample(frac=1, random_state=0)
    other = pf.anova(f"Y ~ V * N + {strata}", data.assign(Y=data.Y * 1e-6 + 1)).fit()
    np.testing.assert_allclose(other.anova(), fit.anova(), rtol=1e-5)


def test_a_whole_plot_factor_is_clustered_as_its_plots_means_would_be():
    random = np.random.default_rng(0)
    plot = np.repeat(np.arange(30), 5)
    data = pd.DataFrame({"plot": plot, "f": pd.Categorical(plot % 6)})
    data["y"] = 4.0 * (plot % 6 > 2) + random.normal(size=30)[plot] + random.normal(0, 0.3, 150)
    fit = pf.anova("y ~ f + Error(plot)", data).fit()
    by_plot = data.groupby("plot").agg({"y": "mean", "f": "first"})
    want = pf.anova("y ~ f", by_plot, equal_var=True).fit()
    assert fit.partition("f") == want.partition("f") == [[0, 1, 2], [3, 4, 5]]
    found, expected = (own.plot_tuning().lines[0].get_ydata() for own in (fit, want))
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_variances_of_very_different_sizes_are_those_of_the_mean_squares(seed):
    random = np.random.default_rng(seed)
    block, plot, _ = np.indices((4, 3, 2)).reshape(3, -1)
    effects = random.normal(size=4)[block] / 2 + random.normal(size=(4, 3))[block, plot]
    data = pd.DataFrame({"B": block, "P": plot, "y": 1e3 * effects + random.normal(size=24)})
    plots = data.groupby(["B", "P"]).y.mean()
    between = plots.groupby("B").mean().var() - plots.groupby("B").var().mean() / 3
    found = pf.glm("y ~ Error(B/P)", data).fit().variances
    assert found["B"] == pytest.approx(max(between, 0), rel=0.01)


def test_a_balanced_design_keeps_its_mean_squares_if_a_variance_is_estimated_as_zero(tmp_path):
    data = OATS.assign(Y=OATS.Y - 0.9 * OATS.groupby("B").Y.transform("mean"))
    fit = pf.anova(SPLIT_PLOT, data).fit_unpenalized()
    assert fit.variances["B"] == 0
    assert "own mean square" in " ".join(str(fit.summary()).split())
    # Shrinking the blocks' means changes no comparison within blocks.
    want = pf.anova(SPLIT_PLOT, OATS).fit_unpenalized()
    found, expected = (own.posthoc("V", by="N").pairs for own in (fit, want))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4)
    # The intercept is the grand mean, whose interval is that of the blocks' means.
    interval = stats.ttest_1samp(data.groupby("B").Y.mean(), 0).confidence_interval()
    fit.save(tmp_path / "m")
    for own in (fit, pf.load(tmp_path / "m")):
        pd.testing.assert_frame_equal(own.table(), want.table(), rtol=1e-4)
    np.testing.assert_allclose(fit.conf_int().loc["Intercept"], interval)


def test_two_measurements_give_the_paired_t_test():
    data = OATS.query("N < '0.4'").assign(id=lambda d: d.B + d.V)
    row = pf.glm("Y ~ N + (1 | id)", data).fit_unpenalized().table().iloc[1]
    want = stats.ttest_rel(data.Y[1::2], data.Y[::2])
    assert [row.lower, row.upper, row.p] == pytest.approx(
        [*want.confidence_interval(), want.pvalue], rel=1e-4
    )


def test_resamples_keep_the_outermost_unit_together(fit):
    errors = []
    anova = pf.anova("Y ~ N + Error(B/V)", OATS)
    for block in OATS.B.unique():
        rest = pf.anova(anova.formula, OATS[block != OATS.B]).fit()
        held_out = OATS[block == OATS.B]
        errors.append(np.mean((rest.predict(held_out) - held_out.Y) ** 2))
    assert anova.fit().validate("loo").loc["mse", "mean"] == pytest.approx(np.mean(errors))
    with pytest.raises(pf.OptionError, match="split the rows of one B"):
        fit.validate(folds=OATS.N)
    assert fit.stability(6).frequency["N"] == 1
    table = fit.compare()
    assert table.loc["unpenalized", "llf"] == fit.model.fit_unpenalized().llf
    assert "Error()" in table.loc["stepwise", "note"]


def test_a_saved_model_keeps_its_variances_and_intervals(tmp_path):
    fit = pf.anova(SPLIT_PLOT, OATS.iloc[3:]).fit_unpenalized()
    fit.save(tmp_path / "m")
    for other in (pf.load(tmp_path / "m"), pickle.loads(pickle.dumps(fit))):
        assert other.variances.equals(fit.variances)
        reference = {"V": "Victory"}
        pd.testing.assert_frame_equal(other.table(reference, 0.1), fit.table(reference, 0.1))
        assert other.validate(data=OATS).equals(fit.validate(data=OATS))


def test_memory_grows_with_the_rows_and_not_with_the_square_of_the_plots():
    random = np.random.default_rng(0)
    plot = np.arange(20_000) // 4
    data = pd.DataFrame({"block": plot // 2_500, "plot": plot, "f": pd.Categorical(plot % 3)})
    data["y"] = random.normal(size=5_000)[plot] + random.normal(size=20_000)
    pf.anova("y ~ f + Error(plot)", data.head(60)).fit()  # so that imports are not counted
    tracemalloc.start()
    fit = pf.anova("y ~ f + Error(block/plot)", data).fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # one block's plots by themselves would take 50 MB
    assert fit.variances["block:plot"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Y ~ N + (1 | B)", {"family": "poisson"}, "for gaussian models"),
        ("Y ~ N + (N | B)", {}, "Random slopes"),
        ("Y ~ N + (1 | B) + (1 | V)", {}, "crossed"),
        ("Y ~ N + (1 | B) + cluster(B)", {}, "Choose one"),
        ("Y ~ N + (1 | B)", {"equal_var": False}, "without Error"),
        ("Y ~ N + (1 | B)", {"penalty": "mcp"}, "cannot allow for Error"),
        ("Y ~ N * Error(B)", {}, "do not interact"),
        ("Y ~ N + Error(B:V:N)", {}, "has one row"),
        ("Y ~ N + Error(farm/B)", {}, "has one unit"),
        ("Y ~ B + N + Error(B/V)", {}, "its own mean"),
        ("whole ~ V + Error(B/V)", {}, "does not vary within"),
    ],
)
def test_refused_models(formula, options, message):
    data = OATS.assign(farm=1, whole=OATS.groupby(["B", "V"]).Y.transform("mean"))
    with pytest.raises(pf.PenformulaError, match=message):
        pf.glm(formula, data, **options).fit()


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.fit(select="bic"),
        lambda model: model.fit(select="cv"),
        lambda model: model.fit(0.1),
        lambda model: model.fit_path(),
        lambda model: model.fit_stepwise(),
        lambda model: model.fit().stability(false=1),
        lambda model: model.fit().to_statsmodels(),
        lambda model: model.fit().posthoc("N", "games-howell"),
    ],
)
def test_what_would_ignore_the_strata_is_refused(fit, call):
    with pytest.raises(pf.OptionError, match=r"Error\(\)"):
        call(fit.model)
