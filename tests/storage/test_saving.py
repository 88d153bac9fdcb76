import datetime
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import FAMILIES, clinic, model

import penformula as pf

DATA = clinic(200).assign(
    begun=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(200) * 7 % 400, "D"),
    stage=lambda d: pd.Categorical(d.f, list("opqrs"), ordered=True),
    flag=lambda d: d.c > 0,
    id=[f"patient{k // 2}" for k in range(200)],
)
NEW = DATA.iloc[::3].assign(a=lambda d: 1.3 * d.a)
CUTOFF = 4.5
START = datetime.datetime(2020, 3, 1)


def trip(fit, folder):
    fit.save(folder / "model.json")
    return pf.load(folder / "model.json")


def assert_same(loaded, fit):
    for which in ("mean", "linear"):
        assert loaded.predict(NEW, which).equals(fit.predict(NEW, which))
    assert loaded.params.equals(fit.params)
    assert (loaded.selected, loaded.lam, loaded.aic) == (fit.selected, fit.lam, fit.aic)
    for form in ("as_text", "as_html", "as_csv"):
        assert getattr(loaded.summary(), form)() == getattr(fit.summary(), form)()
    pd.testing.assert_frame_equal(loaded.table(), fit.table(), rtol=1e-10)


@pytest.mark.parametrize("lam", [0, 0.02])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family(family, lam, tmp_path):
    right = "bs(a, df=4) + scale(b) * free(g) + collapse(f) + group(c, d) + offset(e / 9)"
    fit = model(family, right, DATA, weights="w").fit(lam)
    loaded = trip(fit, tmp_path)
    assert_same(loaded, fit)
    pd.testing.assert_frame_equal(loaded.table({"g": "w"}, 0.1), fit.table({"g": "w"}, 0.1))
    np.testing.assert_allclose(loaded.contrast(a=(0, 1)), fit.contrast(a=(0, 1)))
    assert loaded.partition("f") == fit.partition("f")
    assert loaded.validate(data=NEW.head(30)).equals(fit.validate(data=NEW.head(30)))


@pytest.mark.parametrize(
    "right",
    [
        "ns(a, df=3) + poly(b, 2) + cr(c, df=3) + center(d):center(e) + standardize(e)",
        "I(a - a.mean()) + I(b > CUTOFF) + np.log(cost) + I(c^2) + ifelse(d > 0, d, 0)",
        "C(f, Treatment('q')) + C(g, contr.helmert) + I(g %in% c('u', 'v')):a + flag",
        "pd.cut(a, [-np.inf, 0, 1, np.inf]) + b.clip(0, 9) + relevel(f, 'r')",
        "collapse(f:g) + C(count > 1) + I((begun - START).dt.days) + C(begun.dt.year)",
        "collapse(stage) * a + I(flag + (b > median(b)))",
        "0 + f + f:a",
        "cc(a, df=3) + cr(b, df=4, constraints='center') + center(bs(c, df=3))",
        "I(b.astype(int) % 3) + I(2**3 * np.square(a)) + I((f == 'p') * c) + C(g, [[1], [0], [2]])",
        "1",
    ],
)
def test_every_kind_of_term(right, tmp_path):
    fit = pf.glm(f"log(cost) ~ {right}", DATA).fit_unpenalized()
    loaded = trip(fit, tmp_path)
    assert_same(loaded, fit)
    first = (tmp_path / "model.json").read_text(encoding="utf-8")
    loaded.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").read_text(encoding="utf-8") == first


def test_survival_curves_and_unseen_levels(tmp_path):
    fit = pf.cox("Surv(time, count > 0) ~ a + stage + strata(g, flag)", DATA).fit_stepwise()
    loaded = trip(fit, tmp_path)
    assert_same(loaded, fit)
    curves = loaded.predict_survival_function(NEW)
    assert curves.index.tolist() == sorted(set(DATA.time[DATA["count"] > 0]))
    assert curves.equals(fit.predict_survival_function(NEW, curves.index))
    new = NEW.assign(stage="o")
    assert loaded.predict(new, unknown="average").equals(fit.predict(new, unknown="average"))
    assert loaded.validate(data=NEW, times=5).equals(fit.validate(data=NEW, times=5))
    assert loaded.plot_calibration(NEW).lines and loaded.plot_risk_groups(NEW).lines


def test_an_anova(tmp_path):
    fit = pf.anova("y ~ f * a", DATA).fit()
    assert_same(trip(fit, tmp_path), fit)


def test_the_file_holds_no_rows(tmp_path):
    sizes = []
    for rows in (200, 4000):
        data = clinic(rows).assign(id=[f"patient{k // 2}" for k in range(rows)])
        model("binomial", "bs(a, df=4) + f + cluster(id)", data).fit(0).save(tmp_path / "m")
        text = (tmp_path / "m").read_text(encoding="utf-8")
        assert "patient" not in text
        sizes.append(len(text))
    assert sizes[1] < 1.05 * sizes[0]


def test_few_clusters_keep_their_corrected_table(tmp_path):
    fit = model("cox", "a + f + cluster(ward)", DATA.assign(ward=DATA.index // 10)).fit(0)
    loaded = trip(fit, tmp_path)
    assert_same(loaded, fit)
    with pytest.raises(pf.OptionError, match="training rows"):
        loaded.table(alpha=0.1)


def test_what_needs_the_rows_says_so(tmp_path):
    loaded = trip(model("cox", "a", DATA).fit(0.01), tmp_path)
    for name in ("predict", "validate", "plot_calibration", "infer", "refit", "resid", "model"):
        with pytest.raises(pf.OptionError, match="needs the training rows"):
            getattr(loaded, name)()
    assert not hasattr(loaded, "theta")


def double(x):
    return 2 * x


@pytest.mark.parametrize("term", ["double(a)", "a.rank()", "a.apply(lambda v: v)", "f.str.upper()"])
def test_code_is_refused_and_the_old_file_stays(term, tmp_path):
    path = tmp_path / "model.json"
    path.write_text("old")
    with pytest.raises(pf.FormulaError, match="Make it a column"):
        pf.glm(f"y ~ {term}", DATA).fit(0).save(path)
    assert path.read_text() == "old"


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "model.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space left"):
        model("gaussian", "a", DATA).fit(0).save(path)
    assert [(own, own.read_text()) for own in tmp_path.iterdir()] == [(path, "old")]


@pytest.fixture
def saved(tmp_path):
    pf.glm("y ~ exp(a)", DATA).fit(0).save(tmp_path / "model.json")
    return tmp_path / "model.json"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: b"", "damaged"),
        (lambda text: b"\x80\x04" + text, "damaged"),
        (lambda text: b"[1, 2]", "not a model"),
        (lambda text: text.replace(b'"intercept": ', b'"intercept": 1e1, "was": '), "checksum"),
        (lambda text: text.replace(b'"version": 2', b'"version": 3'), "later penformula"),
    ],
)
def test_a_damaged_file(saved, damage, message):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(pf.FileError, match=message):
        pf.load(saved)


@pytest.mark.parametrize("name", ["cox", "logistic"])
@pytest.mark.parametrize("version", [1, 2])
def test_files_of_each_version_open_whole(version, name):
    """Never write these files again: they stand for what users have stored."""
    kept = Path(__file__).parent / f"version{version}"
    loaded = pf.load(kept / f"{name}.json")
    want = json.loads((kept / "answers.json").read_text(encoding="utf-8"))[name]
    other = pf.datasets.pbc().iloc[312:].dropna(subset=["stage", "protime"])
    np.testing.assert_allclose(loaded.predict(other.head(8)), want["predict"], rtol=1e-12)
    np.testing.assert_allclose(loaded.table()["upper"], np.array(want["upper"], float), rtol=1e-9)
    metrics = loaded.validate(data=other)["estimate"].drop("observed_expected", errors="ignore")
    np.testing.assert_allclose(metrics, want["validate"], 1e-7)
    assert loaded.summary().notes == want["notes"]
    if name == "cox":
        curves = loaded.predict_survival_function(other.head(8), 1826)
        np.testing.assert_allclose(curves.iloc[0], want["survival"], rtol=1e-12)


def test_a_stored_model_that_imputes_opens_whole():
    kept = Path(__file__).parent / "version2"
    loaded = pf.load(kept / "imputed.json")
    want = json.loads((kept / "answers.json").read_text(encoding="utf-8"))["imputed"]
    np.testing.assert_allclose(loaded.predict(pf.datasets.pbc()[312:322]), want["predict"], 1e-10)
    np.testing.assert_allclose(loaded.table()["upper"].dropna(), want["upper"], 1e-9)


@pytest.mark.parametrize("name", ["competing", "fine_gray"])
def test_a_stored_model_of_competing_events_opens_whole(name):
    kept = Path(__file__).parent / "version2"
    loaded = pf.load(kept / f"{name}.json")
    want = json.loads((kept / "answers.json").read_text(encoding="utf-8"))[name]
    other = pf.datasets.pbc()[312:]
    np.testing.assert_allclose(loaded.predict_risk(other[:10], 1826).iloc[0], want["risk"], 1e-10)
    np.testing.assert_allclose(loaded.table(per="sd")["estimate"], want["per_sd"], 1e-10)
    assert [len(own.get_xdata()) for own in loaded.plot_risk_groups(other).lines] == want["groups"]


def test_a_stored_model_of_matched_sets_opens_whole():
    kept = Path(__file__).parent / "version2"
    loaded = pf.load(kept / "matched.json")
    want = json.loads((kept / "answers.json").read_text(encoding="utf-8"))["matched"]
    np.testing.assert_allclose(loaded.table()["upper"], want["upper"], 1e-9)
    metrics = loaded.validate(data=pf.datasets.infert())["estimate"]
    np.testing.assert_allclose(metrics, want["validate"], 1e-7)


@pytest.mark.parametrize("name", ["ordinal", "multinomial"])
def test_a_stored_model_of_classes_opens_whole(name):
    kept = Path(__file__).parent / "version2"
    loaded = pf.load(kept / f"{name}.json")
    want = json.loads((kept / "answers.json").read_text(encoding="utf-8"))[name]
    housing = pf.datasets.housing()
    np.testing.assert_allclose(loaded.predict(housing[::18]), want["predict"], 1e-10)
    np.testing.assert_allclose(loaded.table()["upper"].dropna(), want["upper"], 1e-9)
    np.testing.assert_allclose(loaded.validate(data=housing)["estimate"], want["validate"], 1e-6)


def test_a_level_without_an_estimate(tmp_path):
    data = DATA.assign(ill=DATA.ill * (DATA.f != "p"))
    fit = model("binomial", "a * g + f", data).fit(0)
    loaded = trip(fit, tmp_path)
    assert_same(loaded, fit)
    assert loaded.effects("f").equals(fit.effects("f"))
    with pytest.raises(pf.FitError, match="rules out"):
        loaded.validate(data=DATA)


def test_an_interaction_with_strata_and_known_spellings(tmp_path):
    fit = model("cox", "a * strata(g) + I(f == 'p')", DATA).fit(0)
    loaded = trip(fit, tmp_path)
    assert_same(loaded, fit)
    with pytest.raises(pf.DataError, match="never saw: 'pp'"):
        loaded.predict(NEW.assign(f="pp"))


def test_the_home_folder_and_a_read_only_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    model("gaussian", "a", DATA).fit(0).save("~/model.json")
    (tmp_path / "model.json").chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        model("gaussian", "b", DATA).fit(0).save("~/model.json")
    assert pf.load("~/model.json").formula == "y ~ a"
