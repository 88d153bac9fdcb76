"""A formula that handles missing values itself keeps those rows."""

import numpy as np
import pandas as pd
import pytest

import penformula as pf

PBC = pf.datasets.pbc().assign(
    flag=lambda d: (d["hepato"] == 1).astype("boolean").mask(d["hepato"].isna()),
    grade=lambda d: d["stage"].map({1: "a", 2: "b", 3: "c", 4: "d"}),
)
# Each expression, with the same column computed by pandas.
BY_HAND = {
    "I(chol.fillna(chol.median()))": PBC["chol"].fillna(PBC["chol"].median()),
    "I(chol.isna())": PBC["chol"].isna(),
    "log(chol.fillna(300))": np.log(PBC["chol"].fillna(300)),
    "np.where(np.isnan(chol), 0, chol)": PBC["chol"].fillna(0),
    "I(flag.fillna(False))": PBC["hepato"] == 1,
    "C(grade.fillna('unknown'))": PBC["grade"].fillna("unknown"),
    "I(grade.notna())": PBC["grade"].notna(),
    "I(chol.fillna(platelet))": PBC["chol"].fillna(PBC["platelet"]),
}


def cox(right, data=PBC):
    return pf.cox(f"Surv(time, status == 2) ~ sex + {right}", data).fit_unpenalized()


@pytest.mark.parametrize("expression", BY_HAND)
def test_an_expression_equals_the_column_computed_beforehand(expression, tmp_path):
    computed = PBC.assign(x=BY_HAND[expression])
    ours, theirs = cox(expression), cox("x", computed)
    assert ours.nobs == computed["x"].notna().sum() > 400
    np.testing.assert_allclose(ours.params, theirs.params)
    pd.testing.assert_frame_equal(ours.validate(data=PBC), theirs.validate(data=computed))
    assert ours.means("sex")["mean"].notna().all()
    ours.save(tmp_path / "fit.json")
    loaded = pf.load(tmp_path / "fit.json")
    np.testing.assert_allclose(loaded.predict(PBC), theirs.predict(computed))
    np.testing.assert_allclose(loaded.predict(PBC[-1:]), theirs.predict(computed[-1:]))


@pytest.mark.parametrize("right", ["I(chol > 300)", "chol + I(chol.isna())"])
def test_a_term_that_needs_the_value_still_drops_the_row(right):
    assert cox(right).nobs == PBC["chol"].notna().sum()
