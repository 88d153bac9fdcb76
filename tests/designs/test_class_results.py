"""What ordinal and multinomial fits accept, report, refuse and save."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import binomtest, f, somersd
from sklearn import metrics
from statsmodels.tools.numdiff import approx_fprime
from support import graded, with_holes

import penformula as pf
from penformula.fitting.resampling.folds import balanced_folds

DATA = graded(300)
NEW = graded(200, seed=1)
both = pytest.mark.parametrize("family", ["ordinal", "multinomial"])


def model(family, right="a + b + f", data=DATA, **options):
    return pf.glm(f"grade ~ {right}", data, family=family, **options)


def labelled(names):
    return DATA.assign(grade=np.array(names, object)[DATA.grade])


@pytest.mark.parametrize(
    "names",
    [
        ["I", "II", "III", "IV"],
        ["<10", "10-19", "20-29", "30+"],
        ["2", "9", "10", "11"],
        [-1, 0, 1, 2],
        ["grade 0", "grade 1", "grade 2", "grade 3"],
    ],
)
@pytest.mark.parametrize("dtype", [object, "category"])
def test_an_evident_order_is_read(names, dtype):
    fit = model("ordinal", data=labelled(names).astype({"grade": dtype})).fit(0)
    assert list(fit.predict().columns) == names
    assert fit.llf == pytest.approx(model("ordinal").fit(0).llf)


@pytest.mark.parametrize(
    "names", [["none", "mild", "moderate", "severe"], ["low", "low", "high", "high"]]
)
def test_text_in_no_evident_order_is_refused(names):
    data = labelled(names)
    in_order_seen = pd.Categorical(data.grade, data.grade.unique())
    for grade in (data.grade, in_order_seen):
        with pytest.raises(pf.DataError, match="ordered Categorical"):
            model("ordinal", data=data.assign(grade=grade))
    ordered = pd.Categorical(data.grade, list(dict.fromkeys(names)), ordered=True)
    assert model("ordinal", data=data.assign(grade=ordered)).fit(0).params["a"] > 0


@both
@pytest.mark.parametrize(
    ("grade", "message"),
    [
        (DATA.y, "not whole numbers"),
        (DATA.grade.mask(DATA.index % 20 == 0, 99), "like a code"),
        (labelled(["A", "B", "C", "NA"]).grade, "missing value"),
        (labelled(["mild", "Mild", "x", "y"]).grade, "differ only in case"),
        (DATA.index, "limit is 100"),
        (1, "only one class"),
    ],
)
def test_a_response_that_is_not_classes(family, grade, message):
    with pytest.raises(pf.PenformulaError, match=message):
        model(family, data=DATA.assign(grade=grade))


@both
def test_missing_and_unused_classes(family):
    data = with_holes(DATA, ["grade"], 0.1)
    assert model(family, data=data).fit(0).predict().columns.tolist() == [0, 1, 2, 3]
    data = DATA.assign(grade=pd.Categorical(DATA.grade, range(5), ordered=True))
    assert "no rows) for levels of grade: 4" in " ".join(
        model(family, data=data).fit(0).summary().notes
    )
    with pytest.raises(pf.DataError, match="every row in which grade is 3"):
        model(family, data=DATA.assign(a=DATA.a.mask(DATA.grade == 3)))


def test_a_binomial_model_of_three_classes_points_here():
    for data in (DATA, labelled(list("abcc"))):
        with pytest.raises(pf.DataError, match='family="multinomial", or "ordinal"'):
            model("binomial", data=data)


@both
def test_what_makes_no_sense_is_refused_by_name(family):
    fit = model(family).fit(0)
    for name in ("plot_calibration", "plot_decision_curve", "plot_residuals", "to_statsmodels"):
        with pytest.raises(pf.OptionError, match=rf"{name}\(\) does not apply to an? {family}"):
            getattr(fit, name)()
    with pytest.raises(pf.OptionError, match="is for Cox models"):
        fit.plot_risk_groups(DATA)
    for name in ("means", "posthoc"):
        with pytest.raises(pf.OptionError, match=rf"{name}\(\).* {family} model"):
            getattr(fit, name)("f")
    for right in ("a + strata(g)", "a + (1 | g)"):
        with pytest.raises(pf.PenformulaError, match=r"strata\(\)|Error\(id\)"):
            model(family, right)
    with pytest.raises(pf.FormulaError, match="no offset"):
        model("multinomial", "a + offset(b)")
    with pytest.raises(pf.OptionError, match="not for a gaussian model"):
        model("gaussian").fit(0).predict(which="class")


@both
def test_predictions(family):
    fit = model(family, data=labelled(list("ABCD"))).fit(0.01)
    new = NEW.assign(a=NEW.a.mask(NEW.index == 0)).set_axis(NEW.index + 7)
    chances = fit.predict(new)
    assert chances.columns.tolist() == list("ABCD")
    np.testing.assert_allclose(chances.sum(axis=1).iloc[1:], 1)
    classes = fit.predict(new, "class")
    assert chances.loc[7].isna().all()
    assert pd.isna(classes[7])
    assert classes.drop(7).tolist() == chances.drop(7).idxmax(axis=1).tolist()
    assert classes.cat.ordered == (family == "ordinal")


def test_ratios_against_any_class_are_those_of_the_predictions():
    fit = model("multinomial", "a * g").fit(0)
    odds = fit.predict({"a": [0, 1], "g": "u"})
    ratios = odds.iloc[1] / odds.iloc[0]
    table = fit.table({"grade": 2})
    assert table.columns.name == "against 2"
    np.testing.assert_allclose(table.xs("a", level="term")["estimate"], ratios.drop(2) / ratios[2])
    np.testing.assert_allclose(
        fit.contrast(a=(0, 1), g="u")["estimate"], ratios.drop(0) / ratios[0]
    )
    assert table.loc[(3, "g", "v"), "events"] == ((DATA.g == "v") & (DATA.grade == 3)).sum()
    found = fit.infer()
    assert found.loc["a:g"].drop(["pvalue", "tested", "failed"]).isna().sum() == 3
    want = np.log(model("multinomial", "a + g").fit(0).table().loc[(2, "g", "w"), "estimate"])
    assert found.loc["g[w] (2)", "estimate"] == pytest.approx(want)


def test_the_interval_of_a_probability_is_the_delta_methods():
    fit = model("ordinal", "a + b").fit(0)

    def logits(params):
        return logit(np.diff(expit(params[2:] - params[:2] @ [1.0, 4.0]), prepend=0, append=1))

    gradient = approx_fprime(fit.params.to_numpy(), logits, centered=True)
    margin = 1.959964 * np.sqrt(np.diag(gradient @ fit.cov_params().to_numpy() @ gradient.T))
    found = fit.predict_interval({"a": [1.0], "b": 4.0}).loc[0]
    np.testing.assert_allclose(
        found["upper"], expit(logits(fit.params.to_numpy()) + margin), rtol=1e-5
    )


def test_a_saturated_multinomial_interval_is_a_proportions():
    found = model("multinomial", "g").fit(0).predict_interval({"g": ["v"]}).loc[0]
    counts = DATA.grade[DATA.g == "v"].value_counts().sort_index()
    error = np.sqrt(1 / counts + 1 / (100 - counts))
    np.testing.assert_allclose(
        found["lower"], expit(logit(counts / 100) - 1.959964 * error), rtol=1e-6
    )


@both
def test_the_scores_of_another_cohort(family):
    fit = model(family).fit(0.01)
    scores = fit.validate(data=NEW)["estimate"]
    chances = fit.predict(NEW)
    assert scores["deviance"] == pytest.approx(2 * metrics.log_loss(NEW.grade, chances))
    assert scores["brier"] == pytest.approx(
        ((chances - np.eye(4)[NEW.grade]) ** 2).sum(axis=1).mean()
    )
    if family == "ordinal":
        linear = fit.predict(NEW, "linear")
        assert scores["concordance"] == pytest.approx(
            (1 + somersd(NEW.grade, linear).statistic) / 2
        )
        slope = model(family, "linear", NEW.assign(linear=linear)).fit(0).params["linear"]
        assert scores["calibration_slope"] == pytest.approx(slope)
    else:
        assert scores["accuracy"] == pytest.approx((chances.idxmax(axis=1) == NEW.grade).mean())
    own = model(family).fit(0).validate(data=DATA)
    assert own.loc["calibration_slope", "estimate"] == pytest.approx(1)


@both
def test_a_cohort_may_lack_a_class_but_not_add_one(family):
    fit = model(family).fit(0.01)
    part = NEW[NEW.grade != 1][:60]
    want = 2 * metrics.log_loss(part.grade, fit.predict(part), labels=range(4))
    assert fit.validate(data=part).loc["deviance", "estimate"] == pytest.approx(want)
    with pytest.raises(pf.DataError, match="none of the model's classes"):
        fit.validate(data=NEW.assign(grade=NEW.grade + 1))


@both
def test_cross_validation_scores_the_folds_own_fits(family):
    folds = np.arange(300) % 3
    scores = []
    for fold in range(3):
        test = DATA[folds == fold]
        chances = model(family, data=DATA[folds != fold]).fit(0.02).predict(test)
        scores.append(2 * metrics.log_loss(test.grade, chances))
    fit = model(family).fit([0.02, 0.03], folds=folds)
    assert fit.tuning.set_index("lam").loc[0.02, "cv"] == pytest.approx(np.mean(scores), rel=1e-5)
    assert model(family).fit(0.02).validate(folds).loc["deviance", "mean"] == pytest.approx(
        np.mean(scores)
    )


@both
def test_folds_are_balanced_on_the_classes(family):
    labels = balanced_folds(model(family)._training.design, 7, np.random.default_rng(0))
    counts = pd.crosstab(labels, DATA.grade)
    assert (counts.max() - counts.min()).max() == 1


def test_the_check_of_proportional_odds_is_raos_test():
    fit = model("ordinal", "a + b").fit(0)
    x = np.column_stack([np.ones(300), DATA.a, DATA.b])

    def chances(free):
        return np.diff(expit(x @ free.reshape(3, 3)), prepend=0, append=1)

    null = np.vstack([fit.params.iloc[2:], -np.outer(fit.params.iloc[:2], np.ones(3))]).ravel()
    p = chances(null).ravel()
    slopes = approx_fprime(null, lambda free: chances(free).ravel(), centered=True)
    score = (np.eye(4)[DATA.grade].ravel() / p) @ slopes
    want = score @ np.linalg.solve(slopes.T / p @ slopes, score)
    table = fit.check_odds()
    assert table.loc["GLOBAL", "chisq"] == pytest.approx(want, rel=1e-5)
    assert table["df"].tolist() == [2, 2, 4]


def test_with_few_clusters_the_check_is_hotellings_test():
    data = DATA.assign(site=np.arange(300) % 12)
    chisq, df, p = model("ordinal", "a + b + cluster(site)", data).fit(0).check_odds().iloc[-1]
    t_squared = 11 * chisq / (12 - chisq)  # with the scores centred, and a divisor of G - 1
    assert p == pytest.approx(f.sf(t_squared * (12 - df) / (11 * df), df, 12 - df))


def test_the_check_finds_the_term_that_changes_the_spread():
    data = graded(1000).assign(site=np.arange(1000) // 5)
    latent = data.a + np.where(data.g == "u", 2.5, 1) * np.random.default_rng(5).logistic(size=1000)
    data = with_holes(data.assign(grade=np.searchsorted([-2, 0, 2], latent)), ["c"])
    for right in ("c + g + a", "c + g + a + cluster(site)"):
        p = model("ordinal", right, data, missing="impute", imputations=3).fit(0).check_odds()["p"]
        assert p["g"] < 1e-6
        assert p["c"] > 0.01
    with pytest.raises(pf.FitError, match="three classes"):
        model("ordinal", data=DATA.assign(grade=DATA.ill)).fit(0).check_odds()


@both
@pytest.mark.parametrize("lam", [0, 0.02])
@pytest.mark.parametrize("right", ["bs(a, df=4) + b * g + collapse(f)", "a + f + cluster(site)"])
def test_saving(family, lam, right, tmp_path):
    data = labelled(["=1+1", "<b>", "$x$", "a, b"]).assign(site=np.arange(300) % 20)
    data["grade"] = pd.Categorical(data.grade, data.grade.unique(), ordered=True)
    fit = model(family, right, data).fit(lam)
    fit.save(tmp_path / "model.json")
    loaded = pf.load(tmp_path / "model.json")
    pd.testing.assert_frame_equal(loaded.predict(NEW), fit.predict(NEW))
    pd.testing.assert_frame_equal(loaded.table(), fit.table())
    assert loaded.predict(NEW, "class").equals(fit.predict(NEW, "class"))
    assert loaded.params.equals(fit.params.loc[loaded.params.index])
    assert "<b>" not in loaded.summary().as_html()
    for plot in (fit.plot_effects, lambda: fit.plot_effects("a"), lambda: fit.plot_effects("f")):
        plot().figure.canvas.draw()


@both
def test_a_class_of_one_person_is_a_small_cell(family, tmp_path):
    fit = model(family, data=DATA.assign(grade=DATA.grade.mask(DATA.index == 0, 4))).fit(0.02)
    with pytest.raises(pf.DataError, match=r"grade = 4 \(1 row\)"):
        fit.save(tmp_path / "model.json")


def test_the_plots_draw_the_fit():
    fit = model("multinomial", "a + b").fit([0.1, 0.05, 0.02], select="aic")
    ax = fit.plot_path()
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(
        np.linalg.norm(fit.params.loc["a"]) * DATA.a.std(ddof=0), rel=1e-4
    )
    points = fit.plot_effects().collections[-1].get_offsets()
    np.testing.assert_allclose(points[:, 0], fit.table()["estimate"])


def test_a_perfect_accuracy_has_the_exact_binomial_limit():
    data = pd.DataFrame({"y": np.arange(21) % 3})
    data["x"] = 5 * data["y"] + np.linspace(0, 1, 21)
    fit = pf.glm("y ~ x", data, family="multinomial").fit(0.01)
    exact = binomtest(21, 21).proportion_ci()
    found = fit.validate(data=data).loc["accuracy"]
    assert found.tolist() == pytest.approx([1, exact.low, exact.high])
