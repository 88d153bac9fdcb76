"""Repeated cross-validation. docs/examples/repeats_study.py measures it on gene cohorts."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from support import clinic, model, noise

import penformula as pf
from penformula.fitting.resampling.folds import balanced_folds


def weak(family, n=80, p=60, seed=0, **options):
    """Many weak effects, which leave the best lam in doubt."""
    x, outcomes = noise(n, p, seed)
    signal = 0.35 * x.iloc[:, :8].sum(axis=1)
    if family == "cox":
        data = x.assign(time=outcomes.time * np.exp(-signal), event=outcomes.event)
    else:
        data = x.assign(y=outcomes.y + signal)
    return model(family, ".", data, **options)


def deals(built, repeats, seed=0):
    random = np.random.default_rng(seed)
    return [balanced_folds(built._training.design, 10, random) for _ in range(repeats)]


def repeats_of(fit):
    return int(fit.summary().tables[0].loc["CV repeats:", "value"])


def doubts(fit):
    return [note for note in fit.summary().notes if "in doubt" in note]


@pytest.mark.parametrize("family", ["gaussian", "cox"])
@pytest.mark.parametrize("select", ["cv", "cv1se"])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": [1, 0.3]}, {"penalty": "mcp"}])
def test_the_choice_is_that_of_the_average_of_whole_curves(family, select, options):
    built = weak(family, **options)
    lams = weak(family, penalty=options.get("penalty", "lasso")).fit_path().lam[:45]
    fit = built.fit(lams, select=select, repeats=4)
    tables = [built.fit(lams, folds=labels).tuning for labels in deals(built, 4)]
    want = tables[0].assign(
        cv=np.mean([table.cv for table in tables], axis=0),
        cv_se=np.sqrt(np.mean([table.cv_se**2 for table in tables], axis=0)),
    )
    k = want.cv.idxmin()
    np.testing.assert_allclose(
        fit.tuning.loc[k, ["cv", "cv_se"]], want.loc[k, ["cv", "cv_se"]], 1e-3
    )
    if select == "cv1se":
        same_path = want.index // 45 == k // 45
        k = want.index[same_path & (want.cv <= want.cv[k] + want.cv_se[k])][0]
    assert (fit.lam, fit.l1_ratio) == (want.lam[k], want.get("l1_ratio", {k: 1})[k])
    assert repeats_of(fit) == 4


def test_one_repeat_is_one_deal_of_the_folds():
    built = weak("cox")
    fit = built.fit(repeats=1, seed=3)
    pd.testing.assert_frame_equal(fit.tuning, built.fit(folds=deals(built, 1, 3)[0]).tuning)


def test_seeds_agree_better_than_with_one_repeat():
    def overlap(built, **options):
        chosen = [set(built.fit(seed=seed, **options).selected) for seed in range(5)]
        return np.mean([len(a & b) / len(a | b) for a, b in itertools.combinations(chosen, 2)])

    models = [weak("gaussian", seed=seed) for seed in range(3)]
    once = np.mean([overlap(built, repeats=1) for built in models])
    assert np.mean([overlap(built) for built in models]) > max(0.9, once + 0.03)


def test_the_range_in_the_note_holds_what_other_seeds_select():
    built = weak("cox")
    (note,) = doubts(built.fit(repeats=2))
    fewest, most = map(int, re.search(r"from (\d+) to (\d+) terms", note).groups())
    sizes = np.array([len(built.fit(repeats=2, seed=seed).selected) for seed in range(1, 21)])
    assert np.mean((fewest <= sizes) & (sizes <= most)) >= 0.8
    assert most - fewest <= 3 * np.ptp(sizes)


def test_a_clear_choice_and_a_large_table_get_one_repeat():
    clear = model("gaussian", "a + b + f", clinic(300)).fit()
    assert (repeats_of(clear), doubts(clear)) == (1, [])
    large = weak("gaussian", n=2000)
    assert repeats_of(large.fit()) == 1
    assert repeats_of(large.fit(repeats=3)) == 3


def test_a_search_that_stopped_early_continues_if_the_best_lam_moves_to_its_end():
    built = weak("gaussian", n=60, p=100, seed=8)
    fit = built.fit(repeats=10, seed=1)
    assert len(fit.tuning) > len(built.fit(repeats=1, seed=1).tuning)
    assert fit.lam == built.fit(built.fit_path().lam, repeats=10, seed=1).lam


def test_resamples_are_tuned_with_one_repeat_unless_told_otherwise():
    built = weak("gaussian")
    once = built.fit(repeats=1)
    pd.testing.assert_frame_equal(built.fit().validate(5, 2), once.validate(5, 2))
    pd.testing.assert_frame_equal(built.fit().refit().validate(5, 2), once.refit().validate(5, 2))
    assert not built.fit(repeats=3).validate(5, 2).equals(once.validate(5, 2))


def test_workers_change_nothing():
    built = weak("cox")
    pd.testing.assert_frame_equal(built.fit().tuning, built.fit(n_jobs=2).tuning, check_exact=True)


@pytest.mark.parametrize("options", [{"folds": "loo"}, {"folds": 80}, {"select": "bic"}])
def test_without_random_folds_there_are_no_repeats(options):
    assert "CV repeats:" not in weak("gaussian", p=10).fit(**options).summary().tables[0].index


@pytest.mark.parametrize("options", [{"folds": "loo"}, {"select": "bic"}, {"repeats": 0}])
def test_repeats_that_cannot_be_made_are_refused(options):
    with pytest.raises(pf.OptionError, match="repeats"):
        weak("gaussian").fit(**{"repeats": 3} | options)


def test_a_wild_prediction_leaves_no_doubt_about_the_fits_that_make_it():
    x, _ = noise(100, 10)
    data = x.assign(y=np.random.default_rng(0).poisson(np.exp(1 + x.x0)))
    data.loc[0, "x1"] = 3000
    fit = pf.glm("y ~ .", data, family="poisson").fit(repeats=5)
    assert fit.tuning.cv.max() > 1e3
    assert (fit.tuning.cv > 0).all()
    sizes = [int(n) for note in doubts(fit) for n in re.findall(r"\d+(?= terms)", note)]
    assert max(sizes, default=0) < 9
