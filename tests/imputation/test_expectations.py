"""The imputations that selection and prediction use."""

import json

import numpy as np
import pandas as pd
import pytest
from support import FAMILIES, clinic, model, noise, with_holes

import penformula as pf
from penformula.imputation.normal import NormalModel, fit_normal

WHOLE = clinic(200).assign(flag=lambda d: d["d"] > 0, dose=lambda d: np.exp(d["c"] * 2))
DATA = with_holes(WHOLE, ["a", "b", "f", "flag", "dose"])
RIGHT = "a + b + e + f + flag + log(dose)"


def imputing(family="gaussian", right=RIGHT, data=DATA, **options):
    return model(family, right, data, missing="impute", **options)


@pytest.mark.parametrize("rank", [2, 8])  # rows lack more values than 2, and fewer than 8
def test_the_conditional_mean_is_the_textbooks(rank):
    random = np.random.default_rng(0)
    loadings = random.uniform(-0.3, 0.3, (8, rank))
    normal = NormalModel(random.normal(size=8), random.uniform(1, 3, 8), loadings)
    correlation = loadings @ loadings.T
    np.fill_diagonal(correlation, 1)
    sigma = correlation * normal.sd * normal.sd[:, None]
    x = np.where(random.random((30, 8)) < 0.5, np.nan, random.normal(size=(30, 8)))
    for row, filled in zip(x, normal.expected(x)):
        known = ~np.isnan(row)
        slope = np.linalg.solve(sigma[np.ix_(known, known)], (row - normal.mean)[known])
        np.testing.assert_allclose(filled, normal.mean + sigma[:, known] @ slope)


def test_em_gives_andersons_estimate_for_a_monotone_pattern():
    x = np.random.default_rng(0).multivariate_normal([0, 5], [[1, 1.4], [1.4, 4]], 5000)
    x[x[:, 0] > 0.5, 1] = np.nan
    line = np.polyfit(*x[~np.isnan(x[:, 1])].T, 1)
    normal = fit_normal(x, np.ones(5000), 5000, np.ones(2, bool))
    assert normal.mean[1] == pytest.approx(np.polyval(line, x[:, 0].mean()), abs=0.03)


def test_a_wide_table_recovers_values_from_their_common_factor():
    x, outcomes = noise(100, 1000)
    x = x.add(2 * np.random.default_rng(1).normal(size=100), axis=0)
    holes = np.random.default_rng(2).random(x.shape) < 0.05
    filled = imputing(right=".", data=x.mask(holes).assign(y=outcomes["y"])).exog[x.columns]
    errors = (filled - x).to_numpy()
    assert not errors[~holes].any()
    assert errors[holes].var() < 1.15  # the noise has 1, and a column's mean would leave 5


@pytest.mark.parametrize("family", FAMILIES)
def test_every_row_is_used_and_predicted(family, tmp_path):
    fit = imputing(family).fit(repeats=1)
    assert fit.nobs == len(DATA)
    np.testing.assert_allclose(fit.predict(DATA), fit.fittedvalues)
    new = with_holes(DATA, ["e"], seed=1)  # e was complete in training
    predicted = fit.predict(new)
    assert predicted.notna().all()
    np.testing.assert_allclose(
        [fit.predict(new[k : k + 1]).item() for k in range(9)], predicted[:9]
    )
    fit.save(tmp_path / "fit.json")
    np.testing.assert_allclose(pf.load(tmp_path / "fit.json").predict(new), predicted)
    assert fit.validate(data=new).columns.name.startswith("200 of 200 rows")


@pytest.mark.parametrize("options", [{}, {"penalty": "mcp"}, {"l1_ratio": 0}])
def test_without_holes_nothing_changes(options):
    dropping = model("binomial", RIGHT, WHOLE, **options)
    ours = imputing("binomial", data=WHOLE, **options)
    pd.testing.assert_series_equal(ours.fit().params, dropping.fit().params)
    pd.testing.assert_series_equal(ours.fit(0).bse, dropping.fit(0).bse)


def test_imputations_ignore_the_outcome_and_stay_among_the_observed_values():
    exog = imputing().exog
    pd.testing.assert_frame_equal(imputing(data=DATA.assign(y=DATA["cost"])).exog, exog)
    assert set(exog["flag"]) == {0, 1}
    assert set(exog["f[S.p]"]) == {-1, 0, 1}
    assert (
        np.exp(exog["log(dose)"])
        .between(DATA["dose"].min() * 0.999, DATA["dose"].max() * 1.001)
        .all()
    )


def test_imputations_do_not_depend_on_units_order_or_dtypes():
    expected = imputing().fit(0.05).fittedvalues
    shuffled = DATA.assign(a=DATA["a"] * 1e6 + 1e9).sample(frac=1, random_state=0).convert_dtypes()
    np.testing.assert_allclose(
        imputing(data=shuffled).fit(0.05).fittedvalues.sort_index(), expected
    )


def test_numbers_written_as_text_are_imputed_as_numbers():
    text = DATA.assign(dose=DATA["dose"].map(repr).replace("nan", " "))
    pd.testing.assert_frame_equal(
        imputing(right="a + dose", data=text).exog, imputing(right="a + dose").exog
    )


def test_terms_are_computed_from_the_imputed_columns():
    exog = imputing(right="a * b + I(a**2) + I(a.isna())").exog
    np.testing.assert_allclose(exog["a:b"], exog["a"] * exog["b"])
    np.testing.assert_allclose(exog["I(a ** 2)"], exog["a"] ** 2)
    np.testing.assert_array_equal(exog["I(a.isna())"], DATA["a"].isna())


def test_each_fold_learns_its_own_imputations():
    labels = np.arange(len(DATA)) % 2
    right = "a + b + e + free(f) + flag + log(dose)"
    errors = []
    for fold in (0, 1):
        fit = imputing(right=right, data=DATA[labels != fold]).fit(0.05)
        held_out = DATA[labels == fold]
        errors.append(np.mean((held_out["y"] - fit.predict(held_out)) ** 2))
    found = imputing(right=right).fit(0.05).validate(labels).loc["mse", "mean"]
    assert found == pytest.approx(np.mean(errors), rel=1e-6)


@pytest.mark.parametrize("method", ["fit", "fit_unpenalized"])
def test_held_out_scores_on_noise_are_at_chance(method):
    aucs = []
    for seed in range(8):
        x, outcomes = noise(200, 8, seed)
        data = with_holes(x, x.columns, 0.4, seed).assign(ill=outcomes["ill"])
        fit = getattr(imputing("binomial", ".", data, imputations=3), method)()
        aucs.append(fit.validate(3, 1).loc["auc", "mean"])
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.04)


def test_a_sparse_design_gives_the_dense_designs_fit(monkeypatch):
    data = DATA.assign(site=(np.arange(200) % 70).astype(float)).pipe(with_holes, ["site"], 0.02)
    fits = []
    for fewest in (50, 1000):
        monkeypatch.setattr("penformula.data.numeric._FEWEST_COLUMNS", fewest)
        own = imputing(right="a + C(site)", data=data, imputations=2)
        fits.append((own.fit(0.1).validate(2, 1)["mean"], own.fit_unpenalized().bse))
    for sparse, dense in zip(*fits):
        np.testing.assert_allclose(sparse, dense, atol=0.003)


def test_only_predictors_are_imputed():
    data = with_holes(DATA.assign(id=np.arange(200) // 2), ["time", "w", "g", "id", "d"], 0.03)
    fit = imputing("cox", "a + f + offset(d) + strata(g) + cluster(id)", data, weights="w").fit(
        0.01
    )
    assert fit.nobs == len(data.dropna(subset=["time", "w", "g", "id", "d"]))


def test_a_selected_column_must_be_in_the_cohort_and_others_need_not():
    fit = imputing(right="a + e").fit(0.3)
    assert fit.selected == ["a"]
    assert fit.predict(DATA[["a"]]).notna().all()
    assert fit.predict(DATA.assign(e="text")).equals(fit.predict(DATA[["a"]]))
    assert np.isfinite(fit.predict({"a": None, "e": 1.0}).item())
    for call in (fit.predict, lambda data: fit.validate(data=data)):
        with pytest.raises(pf.FormulaError, match="no column 'a'"):
            call(DATA.drop(columns="a"))
        with pytest.raises(pf.DataError, match="has a value in 'a'"):
            call(DATA.assign(a=np.nan))


def test_an_unseen_level_is_not_imputed():
    with pytest.raises(pf.DataError, match="never saw: 'new'"):
        imputing().fit(0.01).predict(DATA.replace({"f": {"p": "new"}}))


def test_a_column_that_cannot_be_imputed_is_named():
    with pytest.raises(pf.DataError, match="under 5 values in 'e'"):
        imputing(data=DATA.assign(e=DATA["e"].where(DATA.index < 3)))
    with pytest.raises(pf.DataError, match="every censored row in 'e'"):
        imputing("cox", data=DATA.assign(e=DATA["e"].where(DATA["event"] == 1)))
    with pytest.raises(pf.OptionError, match='belongs to missing="impute"'):
        model("gaussian", "a", DATA, imputations=5)


def test_the_default_names_the_option():
    assert 'missing="impute"' in str(model("gaussian", "a", DATA).fit(0).summary())
    with pytest.raises(pf.DataError, match='missing="impute"'):
        model("gaussian", RIGHT, DATA)
    with pytest.raises(pf.DataError, match='missing="impute"'):
        model("gaussian", "a", DATA, missing="raise")


def test_the_summary_counts_imputed_values_and_observed_levels():
    fit = imputing().fit(0.01)
    counts = DATA.isna().sum()
    assert fit.summary().tables[-1]["imputed"].to_dict() == counts[counts > 0].to_dict()
    assert fit.table().loc["f", "n"].to_dict() == DATA["f"].value_counts().to_dict()
    assert fit.means("f")["n"].equals(fit.effects("f")["n"])
    np.testing.assert_allclose(fit.means("f")["raw"], DATA.groupby("f")["y"].mean())


def test_a_file_holds_no_persons_values_and_no_unselected_level(tmp_path):
    data = DATA.assign(
        ward=np.where(DATA.index % 2, "north", "south"), rare=1.0 * (DATA.index == 7)
    )
    fit = imputing(right="a + b + e + ward + rare", data=data).fit(0.2)
    assert {"ward", "rare"}.isdisjoint(fit.selected)
    fit.save(tmp_path / "fit.json")
    text = (tmp_path / "fit.json").read_text()
    assert "north" not in text
    stored = json.loads(text)["model"]["imputer"]
    assert stored["numeric"] == ["a", "b", "e"]  # the rare flag would give away its one row
    numbers = np.concatenate(
        [np.ravel(stored[key]) for key in ("low", "high", "mean", "components")]
    )
    assert not np.isin(numbers, data[["a", "b", "e"]]).any()
    np.testing.assert_allclose(pf.load(tmp_path / "fit.json").predict(data), fit.fittedvalues)


def test_a_later_change_to_the_frame_does_not_reach_the_model():
    data = pd.DataFrame(DATA[["a", "b", "y"]].to_numpy(), columns=["a", "b", "y"])
    own = imputing(right=".", data=data)
    before = own.fit_unpenalized().params
    data.iloc[:50, 0] = 0.0
    pd.testing.assert_series_equal(own.fit_unpenalized().params, before)
