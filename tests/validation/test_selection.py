"""stability() and misgrouping(), and that workers never change an answer."""

import joblib
import pandas as pd
import pytest
from support import clinic, model

import penformula as pf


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
    fit = model("cox", "a + b + group(c, d) + collapse(f)", clinic()).fit(**options)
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
