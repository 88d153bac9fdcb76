"""Time and peak memory at full size and at a tenth of it, and the gain from a second worker."""

import subprocess
import sys
from functools import partial

import pandas as pd
from measure import once
from tuned import flags, with_factor
from workloads import WORKLOADS, factors, simulate

import penformula as pf


def _logistic(frame: pd.DataFrame) -> pf.Results:
    return pf.glm("y ~ .", frame, family="binomial").fit()


JOBS = {
    "Cox, 500 x {:,}, default fit": (
        50_000,
        lambda p: simulate(500, p, "cox"),
        lambda frame: pf.cox("Surv(time, event) ~ .", frame).fit(),
    ),
    "logistic, {:,} x 50, one path": (
        1_000_000,
        partial(simulate, p=50, family="binomial"),
        lambda frame: pf.glm("y ~ .", frame, family="binomial").fit_path(),
    ),
    "logistic group lasso, 2,000 x {:,}, default fit": (
        2_000,
        lambda p: simulate(2_000, p, "binomial", 10),
        lambda frame: WORKLOADS["logistic group lasso, 2000x2000"].model(frame).fit(),
    ),
    "logistic, 20,000 rows, a factor of {:,} levels, default fit": (
        2_000,
        partial(with_factor, 20_000, family="binomial"),
        _logistic,
    ),
    "logistic, {:,} rows, a factor of 500 levels, default fit": (
        200_000,
        partial(with_factor, levels=500, family="binomial"),
        _logistic,
    ),
    "logistic, {:,} x 3,000 with 1% ones, default fit": (
        100_000,
        partial(flags, p=3_000, family="binomial"),
        _logistic,
    ),
    "ANOVA, {:,} rows, five 60-level factors": (
        1_000_000,
        partial(factors, levels=[60] * 5, family="gaussian"),
        lambda frame: pf.anova("y ~ .", frame).fit(),
    ),
    "ANOVA, one factor of {:,} levels, 10 rows each": (
        200,
        lambda levels: factors(10 * levels, [levels], "gaussian"),
        lambda frame: pf.anova("y ~ .", frame).fit(),
    ),
}


def job(name: str, size: int) -> None:
    _, make, fit = JOBS[name]
    pf.anova("weight ~ feed", pf.datasets.chickwts()).fit(select="cv")  # loads the compiled code
    _logistic(with_factor(2_000, 200, "binomial"))  # and that for sparse designs
    frame = make(size)
    _, seconds, memory = once(lambda: fit(frame))
    print(
        f"| {name.format(size)} | {seconds:.2f} | "
        f"{frame.memory_usage().sum() / 2**20:.0f} | {memory:.0f} |"
    )


def workers() -> None:
    fit = pf.cox("Surv(time, event) ~ .", pf.datasets.make_genes()).fit()
    (one, serial, _), (two, parallel, _) = (once(partial(fit.stability, n_jobs=n)) for n in (1, 2))
    print(
        f"\nstability(): {serial:.1f} s; with n_jobs=2 {parallel:.1f} "
        f"s ({serial / parallel:.2f} times)"
    )
    print("identical:", one.frequency.equals(two.frequency))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        job(sys.argv[1], int(sys.argv[2]))
    else:
        print(
            "| Job | Seconds | Data MB | Peak MB beyond the data |\n|---|--:|--:|--:|", flush=True
        )
        for name, (full, _, _) in JOBS.items():
            for size in (full // 10, full):  # a process each, so that freed memory cannot hide use
                subprocess.run([sys.executable, __file__, name, str(size)], check=True)
        workers()
