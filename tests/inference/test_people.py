"""A table of counts gives the numbers of the people that it stands for."""

import numpy as np
import pandas as pd
import pytest
from support import clinic, model

import penformula as pf

TABLE = clinic(90).assign(k=np.arange(90) % 4 + 1, id=np.arange(90))
PEOPLE = TABLE.loc[TABLE.index.repeat(TABLE.k)]


@pytest.mark.parametrize("family", ["binomial", "poisson", "negbin", "cox"])
def test_frequency_weights_equal_repeated_rows(family):
    options = {"ties": "breslow"} if family == "cox" else {}
    fit = model(family, "a + f", TABLE, weights="k", **options).fit(0)
    want = model(family, "a + f", PEOPLE, **options).fit(0)
    for name in ("llf", "aic", "bic", "rsquared", "rsquared_nagelkerke"):
        assert getattr(fit, name) == pytest.approx(getattr(want, name))
    pd.testing.assert_frame_equal(fit.table(), want.table())
    pd.testing.assert_frame_equal(fit.effects("f"), want.effects("f"))
    pd.testing.assert_frame_equal(fit.means("f")[["n", "raw"]], want.means("f")[["n", "raw"]])
    overview = fit.summary().tables[0].value
    assert overview["Weighted n:"] == str(len(PEOPLE))
    assert overview.get("Events:") == want.summary().tables[0].value.get("Events:")


def test_trials_have_the_r_squared_of_their_rows():
    grouped = PEOPLE.groupby("f", as_index=False).ill.agg(wins="sum", n="size")
    fit = pf.glm("cbind(wins, n - wins) ~ f", grouped, family="binomial").fit(0)
    want = model("binomial", "f", PEOPLE).fit(0)
    assert fit.rsquared == pytest.approx(want.rsquared)
    assert fit.rsquared_nagelkerke == pytest.approx(want.rsquared_nagelkerke)


def test_precisions_and_sampling_weights_are_not_people():
    for family, options in (("gaussian", {}), ("binomial", {"robust": True})):
        table = model(family, "f", TABLE, weights="k", **options).fit(0).table()
        assert table.n.sum() == 90


def test_clusters_change_no_count_and_no_check_of_hazards():
    plain, clustered = (
        model("cox", right, TABLE, weights="k").fit(0) for right in ("a + f", "a + f + cluster(id)")
    )
    pd.testing.assert_frame_equal(clustered.check_hazards(), plain.check_hazards())
    pd.testing.assert_frame_equal(
        clustered.table()[["n", "events"]], plain.table()[["n", "events"]]
    )
