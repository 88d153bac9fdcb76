"""The scripts in docs/examples, at their smallest size. `pytest -m slow` runs the studies."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import statsmodels.formula.api as smf
from matplotlib.image import imread
from scipy.stats import f_oneway

import penformula as pf

ROOT = Path(__file__).parents[1]


def run(script, options, folder):
    command = [sys.executable, ROOT / "docs" / "examples" / f"{script}.py", *options.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def rows(printed, label):
    """The numbers that follow a label at the start of a line, for each such line."""
    lines = re.findall(rf"^{re.escape(label)} +([-\d. e]+)", printed, re.MULTILINE)
    return [[float(number) for number in line.split()] for line in lines]


def is_drawn(path):
    """Has the picture colour in it? Empty axes are black and white."""
    pixels = imread(path)[..., :3]
    return (np.ptp(pixels, axis=2) > 0.2).sum() > 100


def test_quickstart(tmp_path):
    printed = run("quickstart", "", tmp_path)
    trial = pf.datasets.pbc().drop(columns=["chol", "trig"]).dropna()
    assert rows(printed, "Rows used:") == [[189], [len(trial)], [71]]
    formula = "low ~ age + lwt + race + ptl + ht + ui + smoke + ftv"
    logit = smf.logit(formula, pf.datasets.birthwt()).fit(disp=False)
    _, df, bic, *_ = rows(printed, "unpenalized")[0]
    assert (df, bic) == pytest.approx((logit.df_model, logit.bic), abs=1e-3)


@pytest.mark.slow
def test_collapsing_study(tmp_path):
    printed = run("collapsing_study", "--repeats 1 --figures .", tmp_path)
    assert rows(printed, "10 equal levels; 30 rows") == [[1, 1, 1, 1, 1]]
    tukey, _, _, ebic, test = rows(printed, "0, 1.5, 3, ten levels each; 30 rows")[0]
    assert (tukey, ebic, test) == (0, 1, 1)
    assert rows(printed, "variance 6.25")[0][-1] < 1  # the noise alone has 6.25
    samples = [weights for _, weights in pf.datasets.chickwts().groupby("feed")["weight"]]
    _, df, f, p = rows(printed, "feed")[0]
    assert (df, f, p) == pytest.approx((5, *f_oneway(*samples)), rel=1e-3)
    assert is_drawn(tmp_path / "chickwts_path.png")


@pytest.mark.slow
def test_cluster_errors_study(tmp_path):
    printed = run("cluster_errors_study", "--repeats 1", tmp_path)
    shares = np.array([line.split()[-4:] for line in printed.splitlines()[1:]], float)
    assert shares.shape == (10, 4)
    assert shares.mean() < 0.25


@pytest.mark.slow
def test_experiments_study(tmp_path):
    printed = run("experiments_study", "--repeats 2 --jobs 1", tmp_path)
    shares = np.array([line.split()[-2:] for line in printed.splitlines()[1:]], float)
    classical, default = shares.mean(axis=0)
    assert default > max(classical, 0.8)


@pytest.mark.slow
def test_imputation_study(tmp_path):
    printed = run("imputation_study", "--repeats 4 --jobs 1 --families gaussian", tmp_path)
    shares = np.array([line.split()[-6:] for line in printed.splitlines()[2:9]], float)
    complete_cases, imputed = shares[:, [0, 3]].mean(axis=0)
    assert imputed > max(complete_cases, 0.85)
    assert max(rows(printed, "gaussian, no effect")[0]) <= 0.25


@pytest.mark.slow
def test_prognosis_study(tmp_path):
    printed = run("prognosis_study", "--repeats 2 --jobs 1", tmp_path)
    shares = [float(share) for share in re.findall(r"\d\.\d{3}", printed)]
    assert len(shares) == 8 * 6 + 6 * 3 + 2 * 11
    assert np.mean(shares) > 0.85


@pytest.mark.slow
def test_misgrouping_study(tmp_path):
    printed = run("misgrouping_study", "--repeats 1 --jobs 1 --figures .", tmp_path)
    real, idle, _, bias, variance, mse = rows(printed, "gaussian 0%")[0]
    assert (real, idle) == (1, 0)
    assert mse == pytest.approx(bias**2 + variance, abs=2e-3)
    assert mse == pytest.approx(1, abs=0.15)  # the variance of the noise
    real, idle, _, auc, *_ = rows(printed, "binomial 0%")[0]
    assert (real, idle) == (1, 0)
    assert auc > 0.95
    assert is_drawn(tmp_path / "misgrouping.png")


@pytest.mark.slow
def test_cox_study(tmp_path):
    printed = run("cox_study", "--repeats 1 --figures .", tmp_path)
    _, lasso_rsquared, lasso_concordance, _, lasso_cvl = rows(printed, "penalized")[0]
    _, stepwise_rsquared, _, _, stepwise_cvl = rows(printed, "stepwise")[0]
    assert lasso_concordance > 0.9
    assert stepwise_rsquared > lasso_rsquared  # it looks better on its own rows
    assert stepwise_cvl < lasso_cvl  # and is worse on others


@pytest.mark.slow
def test_inference_study(tmp_path):
    printed = run("inference_study", "--repeats 1 --jobs 1 --studies ordinary noise", tmp_path)
    assert rows(printed, "infer()") == [[0, 1]]  # nothing false, and everything real
    terms, _, concordance = rows(printed, "penalized")[0]
    assert terms == 0
    assert concordance == pytest.approx(0.5, abs=0.05)
    _, rsquared, concordance = rows(printed, "stepwise")[0]
    assert rsquared > 0.9
    assert concordance < 0.65


@pytest.mark.slow
def test_validity_study(tmp_path):
    printed = run("validity_study", "--repeats 5 --jobs 1 --studies confounded", tmp_path)
    false, covered, power, *penalized = rows(printed, "confounded, gaussian")[0]
    assert false <= 0.2  # without the confounders it would be near 0.85
    assert min(covered, power) >= 0.8
    assert penalized == [0, 1, 1]
    assert rows(printed, "with cluster(id)")[0][0] == pytest.approx(0.5, abs=0.06)


@pytest.mark.slow
def test_figures(tmp_path):
    printed = run("figures", "--figures .", tmp_path).split()
    assert len(printed) == 7
    for name in printed:
        assert (ROOT / "docs" / "figures" / name).exists()
        assert is_drawn(tmp_path / name)


@pytest.mark.slow
def test_selection_study(tmp_path):
    printed = run("selection_study", "--repeats 1 --jobs 1 --studies loss clusters", tmp_path)
    (change,), (too_many, right, *_) = rows(printed, "mean")
    assert abs(change) < 0.05
    assert too_many < 0.2 < 0.8 < right


@pytest.mark.slow
def test_classes_study(tmp_path):
    printed = run("classes_study", "--repeats 3 --jobs 1", tmp_path)
    ordinal, multinomial = rows(printed, "400 rows")
    assert min(ordinal[0], multinomial[0]) > 0.6  # the intervals cover
    assert min(rows(printed, "right")) > [0.6]
