"""Time the methods that resample, on real cohorts, for docs/performance.md.

python benchmarks/resampling.py [WORD ...]    # only the rows whose names hold one of the words
"""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from measure import measure
from threadpoolctl import threadpool_limits
from tuned import correlated, rotterdam
from workloads import survset

import penformula as pf

FORMULA = "Surv(time, event) ~ ."


@cache
def dbcd() -> pd.DataFrame:
    return survset("DBCD")


def gene_sets() -> pf.Model:
    """Return a model of DBCD with 50 random sets of 15 to 200 genes, which overlap."""
    random = np.random.default_rng(0)
    genes = dbcd().columns[2:]
    sizes = random.integers(15, 201, 50)
    groups = {f"set{k}": list(random.choice(genes, size, False)) for k, size in enumerate(sizes)}
    return pf.cox(FORMULA, dbcd(), groups=groups)


def external(rows: int, times: list[float] | None = None) -> Callable[[], Any]:
    """Return the call that validates a Cox model on another cohort of so many rows."""
    frame = correlated(2000 + rows, 10, 5, "cox")
    fit = pf.cox(FORMULA, frame.head(2000)).fit()
    return partial(fit.validate, data=frame.tail(rows), times=times)


JOBS: dict[str, Callable[[], Callable[[], Any]]] = {
    "Cox `validate(data=)`, 10,000 rows": partial(external, 10_000),
    "Cox `validate(data=)`, 100,000 rows": partial(external, 100_000),
    "Cox `validate(data=, times=)`, 100,000 rows": partial(external, 100_000, [1]),
    "`stability()`, rotterdam": lambda: pf.cox(FORMULA, rotterdam()).fit().stability,
    "`stability()`, DBCD": lambda: pf.cox(FORMULA, dbcd()).fit().stability,
    "`fit(repeats=1)`, DBCD in 50 gene sets": lambda: partial(gene_sets().fit, repeats=1),
    "`fit()`, DBCD in 50 gene sets": lambda: gene_sets().fit,
    "`validate()`, DBCD in 50 gene sets": lambda: gene_sets().fit().validate,
}

if __name__ == "__main__":
    print("| Call | Seconds |\n|---|--:|")
    with threadpool_limits(1):
        for name, prepare in JOBS.items():
            if any(word in name for word in sys.argv[1:] or [""]):
                print(f"| {name} | {measure(prepare())[1]:.3g} |", flush=True)
