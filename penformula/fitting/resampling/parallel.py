"""The parallel map that all resampling uses, with a progress bar and a record of failed fits."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from ...errors import FitError, OptionError, numerical_failures
from ...solver.threads import one_thread

T = TypeVar("T")

# The options (n_jobs, progress) that `running` has set.
_RUNNING: ContextVar[tuple[int | None, bool | None]] = ContextVar("running", default=(1, False))


@contextmanager
def running(n_jobs: int | None = None, progress: bool | None = None) -> Iterator[None]:
    """Set the workers and the progress bar for the resampling within this context.

    The options apply to the outermost resampling only. Any resampling nested in its tasks runs
    serially, with no bar. If `progress` is None, a bar appears after a second in a terminal or a
    notebook.
    """
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise OptionError(
            f"n_jobs must be a number of workers, or -1 for all cores, not {n_jobs!r}."
        )
    token = _RUNNING.set((n_jobs, progress))
    try:
        with one_thread(), numerical_failures():
            yield
    finally:
        _RUNNING.reset(token)


class _Shared:
    """A wrapper for the data that all tasks share.

    The wrapper claims to be large, so that joblib sends it to each Dask worker only once.
    """

    def __init__(self, value: Any) -> None:
        self.value = value

    def __sizeof__(self) -> int:
        return 1 << 20


def _result_or_error(task: Callable[[Any, Any], T], shared: Any, item: Any) -> T | FitError:
    """Return the task's result or its FitError. Resampling within the task runs serially."""
    token = _RUNNING.set((1, False))
    try:
        with numerical_failures():
            return task(shared, item)
    except FitError as error:
        return error
    finally:
        _RUNNING.reset(token)


def _run_in_worker(task: Callable[[Any, Any], T], shared: _Shared, item: Any) -> T | FitError:
    """Run one task in a worker, with linear algebra limited to one thread."""
    with one_thread():
        return _result_or_error(task, shared.value, item)


def with_progress(results: Iterable[T], total: int, label: str) -> Iterable[T]:
    """Return the results, with a progress bar if `running` asked for one."""
    _, show = _RUNNING.get()
    if show is False:
        return results
    with warnings.catch_warnings(action="ignore"):  # tqdm warns if a notebook lacks widgets
        from tqdm.auto import tqdm

    # disable=None shows the bar in a terminal or a notebook widget, but not in a log.
    disable = False if show or "ipykernel" in sys.modules else None
    return tqdm(results, label, total, leave=bool(show), delay=0 if show else 1, disable=disable)


def run_tasks(
    task: Callable[[Any, Any], T], shared: Any, items: Sequence[Any], backend: str | None = None
) -> Iterable[T | FitError]:
    """Return task(shared, item) for each item in order, or the FitError that the task raised.

    The tasks run on the workers that `running` asked for. The backend "threading" suits short tasks
    whose state has to stay in this process, since the solver releases the GIL.
    """
    n_jobs, _ = _RUNNING.get()
    if n_jobs != 1:
        from joblib import Parallel, delayed, effective_n_jobs

        if (workers := effective_n_jobs(n_jobs)) > 1:
            shipped = _Shared(shared)
            try:
                parallel = Parallel(workers, backend, return_as="generator")
            except ValueError:  # the multiprocessing backend gives all its results at the end
                parallel = Parallel(workers, backend)
            return parallel(delayed(_run_in_worker)(task, shipped, item) for item in items)
    return (_result_or_error(task, shared, item) for item in items)


def resample(
    task: Callable[[Any, Any], T], shared: Any, items: Sequence[Any], label: str
) -> list[T | FitError]:
    """Return the results of `run_tasks` as a list, showing a progress bar named `label`."""
    return list(with_progress(run_tasks(task, shared, items), len(items), label))


def successes(results: Sequence[T | FitError], what: str) -> tuple[list[T], list[str]]:
    """Return the successful results and the failures' messages, or raise if all tasks failed.

    `what` is a plural noun for the tasks, such as "folds", to use in the error message.
    """
    failures = [str(result) for result in results if isinstance(result, FitError)]
    if len(failures) == len(results):
        raise FitError(f"None of the {len(results)} {what} has a fit. {failures[0]}")
    return [result for result in results if not isinstance(result, FitError)], failures
