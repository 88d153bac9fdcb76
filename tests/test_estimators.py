"""The scikit-learn estimators, and the option `context` that they rely on."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import linear_model
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import graded, with_holes

import penformula as pf
from penformula.estimators import Classifier, Regressor, SurvivalModel

DATA = graded(200)
NUMBERS = DATA[list("abcde")]
FRAME = DATA[list("abcdefg")]
SURVIVAL = DATA[["event", "time"]].astype({"event": bool}).to_records(index=False)
CASES = [
    (Regressor(), DATA.y, lambda right: pf.glm(f"y ~ {right}", DATA)),
    (
        Regressor(family="poisson"),
        DATA["count"],
        lambda right: pf.glm(f"count ~ {right}", DATA, family="poisson"),
    ),
    (Classifier(), DATA.ill, lambda right: pf.glm(f"ill ~ {right}", DATA, family="binomial")),
    (
        Classifier(),
        DATA.grade,
        lambda right: pf.glm(f"grade ~ {right}", DATA, family="multinomial"),
    ),
    (
        Classifier(family="ordinal"),
        DATA.grade,
        lambda right: pf.glm(f"grade ~ {right}", DATA, family="ordinal"),
    ),
    (SurvivalModel(), SURVIVAL, lambda right: pf.cox(f"Surv(time, event) ~ {right}", DATA)),
]
every_kind = pytest.mark.parametrize(("estimator", "y", "model"), CASES)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [Regressor, Classifier, SurvivalModel])
def test_scikit_learns_own_checks(kind):
    results = check_estimator(kind(repeats=1), on_fail=None)
    assert len(results) > 35
    assert [own["check_name"] for own in results if own["status"] == "failed"] == []


@every_kind
def test_a_formula_gives_the_models_own_fit(estimator, y, model):
    right = "log(b + 20) + group(c, d) + a + f"
    fitted = clone(estimator).set_params(formula=right, repeats=1).fit(FRAME, y)
    want = model(right).fit(repeats=1)
    assert fitted.lam_ == want.lam
    np.testing.assert_allclose(
        fitted.coef_.ravel(), np.ravel(want.params.loc[fitted.coef_names_].T)
    )
    assert {"a", "b"} <= set(FRAME.columns[fitted.get_support()]) <= set("abcdf")


@every_kind
def test_pipelines_searches_and_cross_validation(estimator, y, model):
    pipeline = make_pipeline(StandardScaler(), clone(estimator))
    name = pipeline.steps[-1][0]
    search = GridSearchCV(pipeline, {f"{name}__lam": [0.01, 5.0]}, cv=3, error_score="raise")
    assert search.fit(NUMBERS, y).best_params_ == {f"{name}__lam": 0.01}
    on_frames = clone(estimator).set_params(lam=0.01, formula="a + b + c + d + e")
    scores = cross_val_score(on_frames, FRAME, y, cv=3, error_score="raise")
    assert scores.mean() == pytest.approx(search.best_score_)


def test_coefficients_equal_scikit_learns():
    x = NUMBERS.to_numpy()
    ours = Regressor(lam=0.1, standardize=False).fit(x, DATA.y, weights=DATA.w)
    theirs = linear_model.Lasso(0.1, tol=1e-12).fit(x, DATA.y, DATA.w)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert ours.intercept_ == pytest.approx(theirs.intercept_)
    np.testing.assert_array_equal(ours.get_support(indices=True), np.flatnonzero(theirs.coef_))
    np.testing.assert_array_equal(
        SelectFromModel(ours, prefit=True, threshold=1e-9).get_support(), ours.get_support()
    )
    for y in (DATA.ill, DATA.f):
        ours = Classifier(lam=0.01, l1_ratio=0, standardize=False).fit(x, y)
        theirs = linear_model.LogisticRegression(C=0.5, tol=1e-12, solver="newton-cg").fit(x, y)
        np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
        np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)
        np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-6)


def test_ordered_text_keeps_its_order_and_sorted_columns():
    names = ["none", "mild", "moderate", "severe"]
    y = pd.Series(pd.Categorical.from_codes(DATA.grade, names, ordered=True))
    fitted = Classifier(family="ordinal", lam=0.01).fit(NUMBERS, y)
    want = Classifier(family="ordinal", lam=0.01).fit(NUMBERS, DATA.grade)
    assert fitted.classes_.tolist() == sorted(names)
    np.testing.assert_allclose(
        fitted.predict_proba(NUMBERS), want.predict_proba(NUMBERS)[:, [1, 2, 0, 3]]
    )
    with pytest.raises(pf.DataError, match="ordered Categorical"):
        Classifier(family="ordinal").fit(NUMBERS, y.to_numpy())


def test_the_survival_score_is_harrells():
    from lifelines.utils import concordance_index

    fitted = SurvivalModel(lam=0.02).fit(FRAME, SURVIVAL)
    want = concordance_index(DATA.time, -fitted.predict(FRAME), DATA.event)
    assert fitted.score(FRAME, SURVIVAL) == pytest.approx(want)
    with pytest.raises(pf.DataError, match="two fields"):
        SurvivalModel().fit(FRAME, DATA[["time", "event"]].to_records(index=False))


def test_frames_as_users_bring_them():
    want = Regressor(lam=0.05).fit(FRAME, DATA.y).predict(FRAME)
    shuffled_index = FRAME.set_axis(np.arange(200)[::-1] // 2)
    for frame in (
        shuffled_index,
        FRAME.rename(columns={"a": "y", "b": "y_", "c": "x z"}),
        FRAME.set_axis(range(7), axis=1),
        pl.from_pandas(FRAME),
    ):
        fitted = Regressor(lam=0.05).fit(frame, DATA.y)
        np.testing.assert_allclose(fitted.predict(frame), want)
        assert fitted.get_support().shape == (7,)


def test_missing_values_are_refused_unless_imputed():
    holes = with_holes(FRAME, ["a", "f"])
    with pytest.raises(pf.DataError, match="Values are missing"):
        Regressor().fit(holes, DATA.y)
    with pytest.raises(pf.DataError, match='missing="impute"'):
        Classifier(lam=0.01).fit(FRAME, DATA.grade).predict(holes)
    assert np.isfinite(
        Regressor(lam=0.01, missing="impute").fit(holes, DATA.y).predict(holes)
    ).all()


def test_context_replaces_the_callers_variables():
    cutoff = 5
    want = pf.glm("y ~ I(b > 4)", DATA).fit(0).llf
    assert pf.glm("y ~ I(b > cutoff)", DATA, context={"cutoff": 4}).fit(0).llf == want
    assert pf.glm("y ~ I(b > cutoff)", DATA).fit(0).llf != want
    assert (
        Regressor("I(b > cutoff)", lam=0, context={"cutoff": 4}).fit(FRAME, DATA.y).results_.llf
        == want
    )
    with pytest.raises(pf.FormulaError, match="cutoff"):
        pf.cox("Surv(time, event) ~ I(b > cutoff)", DATA, context={})
    with pytest.raises(pf.FormulaError, match="cutoff"):
        Regressor("I(b > cutoff)").fit(FRAME, DATA.y)
    with pytest.raises(pf.OptionError, match="must be a dict"):
        pf.glm("y ~ a", DATA, context=cutoff)


def test_the_package_does_not_import_scikit_learn():
    code = "import sys, penformula; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
