"""Bands of a number are in that number's order."""

import numpy as np
import pytest
from support import clinic, model

import penformula as pf

DATA = clinic()


def with_levels(levels, kind=object):
    return DATA.assign(x=np.resize(levels[::-1], 120)).astype({"x": kind})


@pytest.mark.parametrize("kind", [object, "category"])
@pytest.mark.parametrize("term", ["x", "C(x)", "collapse(x, ordered=True)"])
@pytest.mark.parametrize(
    "bands",
    [
        ["<=20", "20-50", ">50"],
        ["0-4", "5-9", "10-14", "100+"],
        ["0", "1", "2-3", ">3"],
        ["<1l", "1-1.5l", "1.5-2l", ">2l"],
        ["0-39g/day", "40-79", "80-119", "120+"],
        ["Under 18", "18 to 64", "65 and over"],
        ["(0, 5]", "(5, 10]", "(10, inf)"],
        ["≤ 5%", "5–15%", "≥ 15%"],
        ["less than $5,000", "$5,000 - $14,999", "$15k+"],
        ["age <40", "age 40-60", "age >60"],
        ["<18.5", "18.5-<25", ">=25"],
        ["< 1 year", "1-5 years", "> 5 years"],
    ],
)
def test_bands_run_from_the_lowest(bands, term, kind):
    table = model("cox", term, with_levels(bands, kind)).fit(0).table().loc["x"]
    assert table.index.tolist() == bands
    assert table.estimate.iloc[0] == 1


def test_a_level_that_is_no_band_comes_last_and_leaves_the_order_unknown():
    levels = ["<40", "40-60", ">60", "Unknown"]
    assert model("cox", "x", with_levels(levels)).fit(0).effects("x").index.tolist() == levels
    with pytest.raises(pf.DataError, match="order"):
        model("cox", "collapse(x, ordered=True)", with_levels(levels))


@pytest.mark.parametrize("levels", [["1-2 years", "3-6 months", "<3 months"], ["1-5", "<3", "2-9"]])
def test_mixed_units_and_overlaps_have_no_order(levels):
    with pytest.raises(pf.DataError, match="order"):
        model("cox", "collapse(x, ordered=True)", with_levels(levels))


def test_bands_are_not_compared_as_text():
    with pytest.raises(pf.DataError, match="order"):
        model("cox", "I(x > '20-50')", with_levels(["<=20", "20-50", ">50"]))
