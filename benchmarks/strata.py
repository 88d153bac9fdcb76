"""Time the analysis of a split plot, beside lmerTest's.

The environment variable RSCRIPT names an Rscript that has lmerTest.
"""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measure import measure
from run import ONE_THREAD, RSCRIPT
from threadpoolctl import threadpool_limits

import penformula as pf

LMERTEST = """
suppressMessages(library(lmerTest))
data <- read.csv(commandArgs(TRUE)[1], colClasses = c(B = "factor", V = "factor", N = "factor"))
formula <- Y ~ V * N + (1 | B) + (1 | B:V)
analyse <- function() anova(suppressMessages(lmer(formula, data)), type = 2)
first <- analyse()
cat(median(replicate(5, system.time(analyse())[["elapsed"]])), first["V", "F value"])
"""


def split_plot(plots: int, rows_per_plot: int) -> pd.DataFrame:
    """Draw blocks B of four whole plots V, with four levels of N in each. 5% of rows are lost."""
    random = np.random.default_rng(0)
    plot = np.repeat(np.arange(plots), rows_per_plot)
    block = plot // 4
    sub = np.arange(len(plot)) % 4
    noise = random.normal(size=plots)[block] + random.normal(size=plots)[plot]
    frame = pd.DataFrame({"B": block, "V": plot % 4, "N": sub}).astype("category")
    frame["Y"] = sub // 2 + noise + random.normal(size=len(plot))
    return frame[random.random(len(plot)) > 0.05]


def analyse(frame: pd.DataFrame) -> pf.Results:
    return pf.anova("Y ~ V * N + Error(B/V)", frame).fit()


def lmertest(frame: pd.DataFrame) -> tuple[float, float]:
    """Return lmerTest's seconds, and its F statistic for the whole plots' factor."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "data.csv"
        frame.to_csv(file, index=False)
        command = [RSCRIPT, "-e", LMERTEST, file]
        output = subprocess.check_output(command, text=True, env=os.environ | ONE_THREAD)
    seconds, statistic = map(float, output.split())
    return seconds, statistic


if __name__ == "__main__":
    analyse(split_plot(20, 4))  # loads the compiled code
    threadpool_limits(1)
    print("| Rows | Whole plots | Seconds | Peak MB | lmerTest's seconds | Ratio |")
    print("|--:|--:|--:|--:|--:|--:|")
    for plots, rows_per_plot in [(20, 4), (500, 20), (5_000, 20), (50_000, 20)]:
        frame = split_plot(plots, rows_per_plot)
        fit, seconds, memory = measure(partial(analyse, frame))
        theirs, statistic = lmertest(frame)
        assert np.isclose(fit.anova().loc["V", "statistic"], statistic, rtol=1e-3)
        print(
            f"| {len(frame):,} | {plots:,} | {seconds:.3g} | {memory:.0f} | {theirs:.3g} | "
            f"{theirs / seconds:.1f} |",
            flush=True,
        )
