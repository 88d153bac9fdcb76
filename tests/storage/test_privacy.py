"""A saved model holds nothing of one person."""

import re

import numpy as np
import pandas as pd
import pytest
from support import clinic, model

import penformula as pf

DATA = clinic().assign(
    patient=[f"P{7000 + row // 4}" for row in range(120)],
    site=["rare", "rare", *"AB" * 59],
    carrier=np.arange(120) < 2,
    time=lambda d: np.round(100 * (d.time + d.w), 3),
)


def saved_text(fit, folder, **options):
    fit.save(folder / "model.json", **options)
    return (folder / "model.json").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "term", ["patient", "patient:b", "collapse(patient, ordered=True)", "C(patient):collapse(g)"]
)
def test_a_factor_that_is_not_in_is_left_out(term, tmp_path):
    unused = pd.Categorical(DATA.patient, [*DATA.patient.unique(), "P7999"])
    fit = model("gaussian", f"free(a) + {term}", DATA.assign(patient=unused)).fit(100.0)
    assert "P7" in str(fit.summary())
    assert "P7" not in saved_text(fit, tmp_path)
    loaded = pf.load(tmp_path / "model.json")
    assert loaded.predict(DATA).equals(fit.predict(DATA))
    assert loaded.params.equals(fit.params[loaded.params.index])


def test_no_censoring_time_is_stored(tmp_path):
    data = DATA.assign(event=DATA.event * (DATA.time < DATA.time.max()))
    fit = model("cox", "a + strata(g)", data).fit(0)
    numbers = set(map(float, re.findall(r"\d+\.\d+", saved_text(fit, tmp_path))))
    assert numbers >= set(data.time[data.event == 1])
    assert numbers.isdisjoint(data.time[data.event == 0])
    loaded = pf.load(tmp_path / "model.json")
    times = np.append(data.time, 1.02 * data.time.max())
    got, want = (own.predict_survival_function(data, times) for own in (loaded, fit))
    assert got.where(want.notna()).equals(want)
    assert got.iloc[-1].isna().all()


@pytest.mark.parametrize(
    ("family", "right", "named"),
    [
        ("gaussian", "site", r"site = rare \(2 rows\)"),
        ("anova", "site", "site = rare"),
        ("gaussian", "a + carrier", "carrier = 1"),
        ("gaussian", "I(~carrier)", r"I\(~carrier\) = 0"),
        ("gaussian", "I(site == 'A')", "site = rare"),
        ("gaussian", "patient:C(ill)", r"patient:ill = P70\d\d:\d"),
        ("cox", "a + strata(patient)", r"the stratum patient = P7000 \(4 rows\)"),
    ],
)
def test_small_cells_are_named_and_need_leave(family, right, named, tmp_path):
    fit = model(family, right, DATA).fit(0)
    with pytest.raises(pf.DataError, match=named):
        fit.save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())
    saved_text(fit, tmp_path, small_cells=True)
    loaded = pf.load(tmp_path / "model.json")
    assert loaded.predict(DATA).equals(fit.predict(DATA))
    with pytest.raises(pf.DataError, match="small_cells=True"):
        loaded.save(tmp_path / "copy.json")
