"""stability() and misgrouping(), and that workers never change an answer."""

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from support import clinic, model, noise

import penformula as pf
from penformula.validation.false_terms import unimodal_constant


def test_stability_tells_signal_from_noise():
    result = (
        model("gaussian", "free(b) + a + c + collapse(f)", clinic(600))
        .fit(select="ebic")
        .stability(20)
    )
    assert result.frequency.index.tolist() == ["a", "c", "collapse(f)"]
    assert result.frequency["a"] == 1 and result.frequency["c"] < 0.5
    fused = result.fused["f"]
    assert fused.loc["p", "q"] > 0.7 > 0.1 > fused.loc["p", "s"]
    assert "half-samples" in str(result)


def test_misgrouping_drags_idle_variables_in():
    data = pf.datasets.make_grouped(300, seed=1)
    fit = pf.glm("y ~ .", data, groups=data.attrs["groups"], penalty="mcp").fit(select="bic")
    result = fit.misgrouping((0, 0.2), repeats=4)
    assert result.frequency[0].tolist() == [1] * 30 + [0] * 30
    assert result.frequency[0.2].iloc[30:].mean() > 0.3
    assert result.moved.tolist() == [0, 12] and result.scores.mse[0] < result.scores.mse[0.2]
    assert result.summary().sections[1][0] == "Held out"
    assert "20%" in str(result.summary()) and result.plot().images
    with pytest.raises(pf.OptionError, match="two groups"):
        pf.glm("y ~ x1 + x2", data).fit(0.1).misgrouping()


def answers(**options):
    fit = model("cox", "a + b + group(c, d) + collapse(f)", clinic()).fit(select="cv", **options)
    return fit.tuning, fit.validate(3, **options), fit.stability(4, **options).frequency.to_frame()


def assert_identical(ours, theirs):
    for first, second in zip(ours, theirs):
        pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_processes_give_the_serial_answer():
    with joblib.parallel_config(max_nbytes=0):  # every array arrives as a read-only memory map
        assert_identical(answers(n_jobs=2), answers())


def test_dask_gives_the_serial_answer():
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        remote = answers()
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert_identical(remote, answers())


def test_the_progress_bar(capsys):
    cox = model("cox", "a + b", clinic())
    cox.fit(progress=True)
    assert "cross-validation" in capsys.readouterr().err
    cox.fit()
    assert not capsys.readouterr().err


@pytest.mark.parametrize(("halves", "pairs"), [(160, 100), (130, 100), (16, 10), (14, 10)])
def test_the_constant_bounds_every_unimodal_distribution(halves, pairs):
    """Both halves of at least `halves - pairs` pairs must select a block that `halves` select."""
    counts = np.arange(pairs + 1)
    mean = 0.01
    worst = 0.0
    for mode in counts:
        rises = np.diff(np.eye(pairs + 1), axis=0) * np.where(counts[:-1] < mode, -1, 1)[:, None]
        tail = -1.0 * (counts >= halves - pairs)
        moments = [np.ones(pairs + 1), counts / pairs]
        result = linprog(tail, rises, np.zeros(pairs), moments, [1, mean])
        worst = max(worst, -result.fun if result.success else 0)
    assert worst == pytest.approx(unimodal_constant(halves / (2 * pairs), pairs) * mean, rel=0.01)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
def test_stability_selection_keeps_the_real_terms_alone(family):
    x, outcomes = noise(300, 200)
    signal = x.x3 + 0.8 * x.x7
    outcomes = outcomes.assign(
        y=outcomes.y + signal, ill=outcomes.y + signal > 0, time=outcomes.time * np.exp(-signal)
    )
    right = "free(x0) + " + " + ".join(x.columns[1:])
    result = model(family, right, x.join(outcomes)).fit(0.02).stability(39, false=1)
    assert sorted(result.selected) == ["x3", "x7"]
    assert (result.repeats, result.threshold) == (40, 0.8)
    assert unimodal_constant(0.8, 20) * result.frequency.sum() ** 2 / 199 <= 1
    assert "at most 1." in " ".join(result.summary().notes)
    assert result.plot().lines[0].get_xdata()[0] == 0.8


def test_stability_selection_refuses_what_it_cannot_bound():
    fit = model("gaussian", "a + b + c", clinic()).fit(0.1)
    for false in (0, True, "1", np.nan, 0.01):
        with pytest.raises(pf.OptionError, match="false"):
            fit.stability(false=false)
    with pytest.raises(pf.OptionError, match="Ridge"):
        model("gaussian", "a + b + c", clinic(), l1_ratio=0).fit(0.1).stability(false=1)


@pytest.mark.parametrize("family", ["binomial", "cox"])
@pytest.mark.parametrize("right", ["a + b + f", "a + collapse(f) + cluster(id)"])
def test_a_half_sample_is_tuned_as_if_it_were_all_the_data(family, right):
    data = clinic(300).assign(id=np.arange(300) // 3)
    half = (data.id % 2 == 0).to_numpy()
    fit = model(family, right, data).fit(select="cv", repeats=2)._fit
    alone = model(family, right, data[half]).fit(select="cv", repeats=2)
    tuning = fit.procedure(fit.design.take(half)).tuning
    np.testing.assert_allclose(tuning["cv"], alone.tuning["cv"], rtol=1e-6)
