"""The one resampler: a joblib map with a progress bar, that keeps failures in view."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from ..errors import FitError, OptionError, numerical_failures
from ..solver.threads import one_thread

T = TypeVar("T")

_RUNNING: ContextVar[tuple[int | None, bool | None]] = ContextVar("running", default=(1, False))


@contextmanager
def running(n_jobs: int | None = None, progress: bool | None = None) -> Iterator[None]:
    """Set how the outermost resampling inside is run. What it nests is serial and silent."""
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
    """What all tasks need. joblib sends it to a Dask worker once, because it says it is large."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __sizeof__(self) -> int:
        return 1 << 20


def _attempt(task: Callable[[Any, Any], T], shared: _Shared, item: Any) -> T | FitError:
    try:
        with running(1, False):
            return task(shared.value, item)
    except FitError as error:
        return error


def _progress(results: Iterator[T], total: int, label: str, show: bool | None) -> Iterator[T]:
    if show is False:
        return results
    with warnings.catch_warnings(action="ignore"):  # that a notebook lacks widgets: text will do
        from tqdm.auto import tqdm

    # disable=None shows the bar in a terminal or a notebook widget, but not in a log.
    disable = False if show or "ipykernel" in sys.modules else None
    return tqdm(results, label, total, leave=bool(show), delay=0 if show else 1, disable=disable)


def resample(
    task: Callable[[Any, Any], T], shared: Any, items: Sequence[Any], label: str
) -> list[T | FitError]:
    """task(shared, item) for each item, in order. A fit that does not exist gives its error."""
    n_jobs, show = _RUNNING.get()
    shared = _Shared(shared)
    results: Iterator[T | FitError] = (_attempt(task, shared, item) for item in items)
    if n_jobs != 1:
        from joblib import Parallel, delayed, effective_n_jobs

        if effective_n_jobs(n_jobs) > 1:
            calls = (delayed(_attempt)(task, shared, item) for item in items)
            try:
                parallel = Parallel(n_jobs, return_as="generator")
            except ValueError:  # the multiprocessing backend gives all its results at the end
                parallel = Parallel(n_jobs)
            results = parallel(calls)
    return list(_progress(results, len(items), label, show))


def successes(results: Sequence[T | FitError], what: str) -> tuple[list[T], list[str]]:
    """The results, and the reasons of the failures. It is an error if nothing succeeded."""
    failures = [str(result) for result in results if isinstance(result, FitError)]
    if len(failures) == len(results):
        raise FitError(f"None of the {len(results)} {what} has a fit. {failures[0]}")
    return [result for result in results if not isinstance(result, FitError)], failures
