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


def cross_table(family, scale=1):
    """Return a table with a row for each cell and outcome, in which f matters and g does not."""
    random = np.random.default_rng(0)
    data = pd.DataFrame({"f": random.choice(list("abc"), 600), "g": random.choice(["u", "v"], 600)})
    effect = 1.5 * (data.f == "a")
    data["y"] = random.binomial(1 if family != "poisson" else 3, 1 / (1 + np.exp(1 - effect)))
    data["t"] = random.integers(1, 4, 600) if family == "cox" else 1
    table = data.value_counts().sort_index().rename("k").reset_index()
    return table.assign(k=table.k * scale)


def table_model(family, data, terms="f + g", **options):
    if family == "cox":
        return pf.cox(f"Surv(t, y) ~ {terms}", data, ties="breslow", **options)
    return pf.glm(f"y ~ {terms}", data, family=family, **options)


@pytest.mark.parametrize("terms", ["f + g", "f", "collapse(f) + g"])
@pytest.mark.parametrize("family", ["binomial", "poisson", "cox"])
def test_a_cross_table_is_resampled_as_its_people_are(family, terms):
    table = cross_table(family)
    people = table.loc[table.index.repeat(table.k)]
    fit = table_model(family, table, terms, weights="k").fit()
    want = table_model(family, people, terms).fit()
    assert fit.selected
    pd.testing.assert_series_equal(fit.params, want.params, atol=1e-6)
    pd.testing.assert_frame_equal(fit.validate(), want.validate(), atol=1e-4)
    pd.testing.assert_series_equal(fit.stability(4).frequency, want.stability(4).frequency)
    pd.testing.assert_frame_equal(fit.infer(4), want.infer(4), rtol=1e-3, atol=1e-5)
    scores = fit.validate(data=table).to_numpy()
    np.testing.assert_allclose(scores, want.validate(data=people), atol=1e-4)


def test_fits_to_a_cross_table_are_compared_on_the_same_people():
    table = cross_table("binomial")
    fit = table_model("binomial", table, weights="k").fit_unpenalized()
    shuffled = table_model("binomial", table[::-1], weights="k").fit_unpenalized()
    by_row = table_model("binomial", table, weights="k").fit(folds=np.arange(len(table)) % 3)
    rows = fit.compare(shuffled, by_row)
    assert rows.loc["unpenalized", "auc"] > 0.6
    assert rows["deviance"].iloc[-2] == pytest.approx(rows.loc["unpenalized", "deviance"])
    assert "In sample only" in rows["note"].iloc[-1]


def test_a_census_is_resampled_in_slices():
    """With so many people, held-out figures are those in sample."""
    table = cross_table("binomial", scale=100_000)
    fit = table_model("binomial", table, weights="k").fit()
    deviance = -2 * fit.llf / table.k.sum()
    assert fit.validate().loc["deviance", "mean"] == pytest.approx(deviance, rel=1e-3)
    assert fit.selected == ["f", "g"]


def test_sampled_rows_stay_whole():
    """Copies of one row in two folds would make noise look predictive."""
    random = np.random.default_rng(1)
    noise = pd.DataFrame(random.normal(size=(120, 40))).add_prefix("x")
    noise = noise.assign(y=random.integers(0, 2, 120), k=random.integers(5, 30, 120))
    fit = pf.glm("y ~ .", noise, family="binomial", weights="k").fit(0.02)
    assert fit.validate().loc["auc", "mean"] < 0.65

    table = cross_table("binomial")
    sampled = table_model("binomial", table, weights="k", robust=True).fit_unpenalized()
    counted = table_model("binomial", table, weights="k").fit_unpenalized()
    wide, narrow = (own.validate(data=table).loc["brier"] for own in (sampled, counted))
    assert wide["upper"] - wide["lower"] > 3 * (narrow["upper"] - narrow["lower"])


@pytest.mark.parametrize("family", ["poisson", "negbin"])
@pytest.mark.parametrize("noise", [0.0, 0.7], ids=["as assumed", "overdispersed"])
def test_a_table_of_counts_has_the_dispersion_and_tests_of_its_people(family, noise):
    random = np.random.default_rng(1)
    people = pd.DataFrame({"x": random.integers(0, 2, 2000), "z": random.integers(0, 2, 2000)})
    people["y"] = random.poisson(np.exp(0.5 + 0.2 * people.x + random.normal(0, noise, 2000)))
    table = people.value_counts().rename("k").reset_index()
    ours = pf.glm("y ~ x + z", table, family=family, weights="k")
    want = pf.glm("y ~ x + z", people, family=family)
    assert ours.fit(0).dispersion == pytest.approx(want.fit(0).dispersion, rel=1e-5)
    pd.testing.assert_frame_equal(
        ours.fit_stepwise().steps, want.fit_stepwise().steps, rtol=1e-3, atol=0
    )
    tests = [own.fit(select="test").summary().tables[2] for own in (ours, want)]
    pd.testing.assert_frame_equal(*tests, rtol=1e-3, atol=0)
    warns = "each row repeated" in " ".join(ours.fit(0).summary().notes)
    assert warns == (family == "poisson" and noise > 0)
    assert ours.fit(select="ebic").selected == want.fit(select="ebic").selected == ["x"]
