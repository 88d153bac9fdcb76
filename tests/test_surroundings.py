"""penformula beside other code: threads, joblib's backends, numba and its cache."""

import subprocess
import sys
import threading

import joblib
import pytest
from support import clinic, model
from threadpoolctl import threadpool_info

from penformula.fitting.resampling.parallel import running


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_fits_restore_the_blas_limit():
    entered, released = threading.Event(), threading.Event()

    def second_fit():
        with running():
            entered.set()
            released.wait(10)

    before = blas_threads()
    thread = threading.Thread(target=second_fit)
    with running():
        thread.start()
        entered.wait(10)
    while_second_runs = blas_threads()
    released.set()
    thread.join()
    assert while_second_runs == {1}
    assert blas_threads() == before


@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_backends_give_the_serial_answer(backend):
    glm = model("binomial", "a + b + f", clinic())
    serial = glm.fit(folds=4, n_jobs=1)
    with joblib.parallel_config(backend=backend):
        parallel = glm.fit(folds=4, n_jobs=2)
    assert parallel.tuning.equals(serial.tuning)


def python(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, **options
    )


def test_other_peoples_numba_code_compiles_in_silence():
    done = python(
        "import numba, penformula; scope = {}; exec('def f(): return 7', scope);"
        "print(numba.njit(scope['f'])())"
    )
    assert (done.stdout, done.stderr) == ("7\n", "")


# The smallest kernel, called as the solver calls its own.
MOMENTS = """
import numpy as np
from penformula.solver.compiling import announcing
from penformula.solver.matrix import moments

out = np.empty((2, 1))
with announcing(moments):
    moments(np.array([[1.0, 3.0]]), np.full(2, 0.5), *out)
print(*out)
"""


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [("nbi", lambda data: data[:40]), ("nbc", lambda data: data[:-99]), ("nbc", lambda data: b"")],
)
def test_a_damaged_cache_is_rebuilt(suffix, damage, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert "compiling" in python(MOMENTS).stderr
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    rebuilding = python(MOMENTS)
    assert "compiling" in rebuilding.stderr
    cached = python(MOMENTS)
    assert cached.stderr == ""
    assert rebuilding.stdout == cached.stdout == "[2.] [1.]\n"
