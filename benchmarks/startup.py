"""Seconds from a fresh process to a summary: with an empty cache, then beside statsmodels."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.resources import files

READ = (
    f"import pandas; data = pandas.read_csv({str(files('penformula.datasets') / 'birthwt.csv')!r})"
)
FIT = "print({}('bwt ~ age + lwt + race + smoke', data).fit().summary())"
OURS = f"{READ}; import penformula; {FIT.format('penformula.glm')}"
THEIRS = f"{READ}; import statsmodels.formula.api as smf; {FIT.format('smf.ols')}"


def seconds(code: str, cache: str) -> float:
    start, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
    subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, check=True)
    return time.perf_counter() - start


with tempfile.TemporaryDirectory() as cache:
    first = seconds(OURS, cache)
    runs = [(seconds(OURS, cache), seconds(THEIRS, cache)) for _ in range(9)]
ours, theirs = map(statistics.median, zip(*runs))
print(
    f"compiling: {first - ours:.1f} s; then {ours:.2f} s against "
    f"{theirs:.2f} s ({ours / theirs:.2f} times)"
)
