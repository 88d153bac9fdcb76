"""A file that has been edited, checksum and all, works or is a FileError. It never does harm."""

import copy
import hashlib
import json
import random
from contextlib import suppress
from functools import partial

import pandas as pd  # noqa: F401 (a formula calls it)
import pytest
from support import clinic, with_holes

import penformula as pf

DATA = clinic(150)


def stored(fit, path):
    fit.save(path, small_cells=True)
    return json.loads(path.read_text(encoding="utf-8"))


def load_edited(whole, path):
    text = json.dumps(whole["model"], sort_keys=True)
    path.write_text(json.dumps(whole | {"sha256": hashlib.sha256(text.encode()).hexdigest()}))
    return pf.load(path)


@pytest.mark.parametrize(
    "code",
    [
        "print(x)",
        "__import__('math').sqrt(x)",
        "x.__class__",
        "x.to_csv(0)",
        "np.load(x)",
        "I(np)",
        "I([v for v in x])",
        "(lambda: x)()",
        "bs(x, _state=1)",
        "x + 9 ** 9 ** 9",
        "(x.astype(int) * 0 + 9).astype(t) ** 999999999",
        "np.power(x.astype(int).astype(t), 999999999)",
        "np.where(x > 0, 9 ** 99, 2) ** 999999999",
        "np.square(np.where(x > 0, 4294967296 * 4294967296, 2))",
        "x.astype(str) * 999999999",
        "x.fillna(t) * 999999999",
        "x.astype(wide)",
        "np.abs(x, dtype=wide)",
        "x + t * 999999999",
        "x.isin(c(1) * 999999999)",
        "I(pattern % x)",
        "pd.cut(x, 999999999)",
        "bs(x, df=999999)",
        "poly(x, 999999999, raw=True)",
        "np.where(poly(x, 1), x, x)",
        "np.maximum(x, matrix)",
    ],
)
def test_a_file_cannot_bring_code_or_endless_work(code, tmp_path):
    whole = stored(pf.glm("y ~ exp(a)", DATA).fit(0), tmp_path / "m")
    variable = whole["model"]["variables"][0]
    (placeholder,) = variable["columns"]
    variable["code"] = code.replace("max", "MAX").replace("x", placeholder).replace("MAX", "max")
    variable["constants"] = {"t": "object", "wide": "U99999999", "pattern": "%999999999d"}
    variable["constants"][f"matri{placeholder}"] = [[1], [2]]
    variable["pandas_as"] = ["pd"]
    with pytest.raises(pf.FileError, match=r"not one that a model may hold|limit"):
        load_edited(whole, tmp_path / "m")


def test_a_short_file_cannot_stand_for_a_huge_model(tmp_path):
    whole = stored(pf.glm("y ~ f", DATA).fit(0), tmp_path / "m")
    many_levels = copy.deepcopy(whole)
    many_levels["model"]["variables"][0]["levels"] = list(range(90_000))
    doubling = copy.deepcopy(whole)
    doubling["model"]["variables"] += [{"cells": [k, k]} for k in range(1, 60)]
    for edited in (many_levels, doubling):
        with pytest.raises(pf.FileError, match="too many"):
            load_edited(edited, tmp_path / "m")


def places(value):
    """Each container inside it, with each key; of a long list, only the ends."""
    if isinstance(value, dict | list) and value:
        for key in value if isinstance(value, dict) else {0, len(value) - 1}:
            yield value, key
            yield from places(value[key])


ODD_VALUES = [None, -1, 0, 1, 10**9, 0.5, "x", True, [], [[]], [1], {}, {"float": "nan"}]
EDITS = 150


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("family", "right"),
    [
        ("cox", "ns(a, df=2) * collapse(f) + b + I(f == 'p'):c + strata(g, ill) + offset(d / 9)"),
        ("binomial", "poly(a, 2) + C(f, Treatment('q')) + center(b):g + pd.cut(c, [-9, 0, 9])"),
    ],
)
@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_any_edit_works_or_is_refused(family, right, missing, tmp_path):
    data = DATA.assign(ill=DATA.ill * (DATA.f != "p"))
    if missing == "impute":
        data = with_holes(data, ["b", "c"], 0.1)
    data = data.assign(status=data.event * (1 + (data.e > 0)))
    left = {"cox": "Surv(time, status == 1)", "binomial": "ill"}[family]
    options = {"family": family} if family == "binomial" else {}
    fit = (pf.glm if options else pf.cox)(
        f"{left} ~ {right}", data, missing=missing, **options
    ).fit(0)
    original = stored(fit, tmp_path / "m")
    draw = random.Random(0)
    refused = 0
    for _ in range(EDITS):
        whole = copy.deepcopy(original)
        container, key = draw.choice(list(places(whole["model"])))
        if draw.random() < 0.2:
            del container[key]
        else:
            container[key] = draw.choice(ODD_VALUES)
        try:
            loaded = load_edited(whole, tmp_path / "m")
        except pf.FileError:
            refused += 1
            continue
        assert loaded.summary().as_html() and repr(loaded)
        calls = {
            loaded.predict: [data],
            loaded.predict_survival_function: [data[:3]],
            loaded.table: [],
            partial(loaded.table, per="sd"): [],
            loaded.effects: ["f"],
            loaded.save: [tmp_path / "copy"],
        }
        for method, arguments in calls.items():
            with suppress(pf.PenformulaError):
                method(*arguments)
    assert 0.3 < refused / EDITS < 0.9
