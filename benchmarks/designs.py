"""Time models of competing events and of matched sets, beside R's.

The environment variable RSCRIPT names an Rscript that has survival, cmprsk and riskRegression.
"""

import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measure import measure
from run import ONE_THREAD, RSCRIPT
from threadpoolctl import threadpool_limits

import penformula as pf

# The arguments are the data's file and the call to time. The predictors are x0, x1 and so on.
TIMER = """
peers <- c("survival", "cmprsk", "prodlim", "riskRegression", "glmnet")
for (peer in peers) suppressWarnings(suppressMessages(require(peer, character.only = TRUE)))
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1])
x <- grep("^x", names(data), value = TRUE)
on <- function(left, more = NULL) reformulate(c(x, more), str2lang(left))
once <- function() system.time(eval(str2lang(arguments[2])))[["elapsed"]]
seconds <- once()
if (seconds < 20) seconds <- median(replicate(5, once()))
cat(seconds)
"""
RESPONSE = "Surv(time, status == 1) ~ ."


def competing(rows: int, columns: int) -> pd.DataFrame:
    """Draw correlated columns, of which five affect the event and two a competing event."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns)) + 0.5 * random.normal(size=(rows, 1))
    rates = [
        np.full(rows, 0.7),
        np.exp(0.3 * x[:, :5].sum(axis=1)),
        np.exp(0.4 * x[:, 3:5].sum(axis=1)),
    ]
    times = random.exponential(1 / np.array(rates))
    return (
        pd.DataFrame(x).add_prefix("x").assign(time=times.min(axis=0), status=times.argmin(axis=0))
    )


def matched(sets: int, cases: int, controls: int, columns: int) -> pd.DataFrame:
    """Draw matched sets, whose cases are higher in three of the columns."""
    size = cases + controls
    random = np.random.default_rng(0)
    case = np.tile(np.arange(size) < cases, sets)
    x = random.normal(size=(sets * size, columns))
    x[:, :3] += 0.4 * case[:, None]
    return pd.DataFrame(x).add_prefix("x").assign(case=1 * case, set=np.arange(len(x)) // size)


def fine_gray(data: pd.DataFrame) -> Any:
    return pf.cox(RESPONSE, data, competing="fine-gray").fit_unpenalized().table()


def risks(data: pd.DataFrame) -> Any:
    return pf.cox(RESPONSE, data).fit_unpenalized().predict_risk(data, [0.3, 1])


def conditional(data: pd.DataFrame) -> Any:
    return pf.glm("case ~ . - set + strata(set)", data, family="binomial").fit_unpenalized().table()


# For each job, the name of its peer and the peer's call.
PEERS: dict[Callable[[pd.DataFrame], Any], tuple[str, str]] = {
    fine_gray: ("`crr`", "summary(crr(data$time, data$status, data[x]))"),
    risks: ("`CSC`", 'predictRisk(CSC(on("Hist(time, status)"), data), data, c(0.3, 1), 1)'),
    conditional: ("`clogit`", 'summary(clogit(on("case", "strata(set)"), data))'),
}
JOBS = [
    ("Fine-Gray", fine_gray, partial(competing, 1_000, 5)),
    ("Fine-Gray", fine_gray, partial(competing, 20_000, 5)),
    ("cause-specific, with every row's risk", risks, partial(competing, 1_000, 5)),
    ("cause-specific, with every row's risk", risks, partial(competing, 20_000, 10)),
    ("200 matched sets of 1:2", conditional, partial(matched, 200, 1, 2, 5)),
    ("20,000 matched sets of 1:4", conditional, partial(matched, 20_000, 1, 4, 10)),
    ("5,000 matched sets of 3:5", conditional, partial(matched, 5_000, 3, 5, 10)),
    ("40 matched sets of 100:300", conditional, partial(matched, 40, 100, 300, 10)),
]


def in_r(script: str, data: pd.DataFrame, *arguments: str) -> str:
    """Return what an R script prints. Its first argument is a file that holds the data."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "data.csv"
        data.to_csv(file, index=False)
        command = [RSCRIPT, "-e", script, file, *arguments]
        return subprocess.check_output(command, text=True, env=os.environ | ONE_THREAD)


def peer_seconds(data: pd.DataFrame, call: str) -> float:
    return float(in_r(TIMER, data, call))


def tuned(data: pd.DataFrame, model: Any) -> Any:
    return pf.cox(RESPONSE, data, competing=model).fit(repeats=1)


if __name__ == "__main__":
    threadpool_limits(1)
    print("| Unpenalized fit | Rows × predictors | Seconds | Peer | Its seconds | Ratio |")
    print("|---|--:|--:|---|--:|--:|")
    for name, job, draw in JOBS:
        data = draw()
        seconds = measure(partial(job, data))[1]
        peer, call = PEERS[job]
        theirs = peer_seconds(data, call)
        size = f"{len(data):,} × {data.shape[1] - 2:,}"
        figures = f"{seconds:.3g} | {peer} | {theirs:.3g} | {theirs / seconds:.1f}"
        print(f"| {name} | {size} | {figures} |", flush=True)
    print("\n| Tuned lasso | Fine-Gray's seconds | Cox's seconds |")
    print("|---|--:|--:|")
    for rows, columns in [(300, 3_000), (2_000, 100), (20_000, 10), (20_000, 100), (200_000, 10)]:
        data = competing(rows, columns)
        each = (measure(partial(tuned, data, own))[1] for own in ("fine-gray", "cause-specific"))
        print(
            f"| {rows:,} × {columns:,} | {' | '.join(f'{own:.3g}' for own in each)} |", flush=True
        )
