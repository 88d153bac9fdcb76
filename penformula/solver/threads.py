"""Hold BLAS to one thread while fitting, so that its rounding cannot depend on n_jobs.

Some BLAS libraries have a limit for each Python thread, and others one for the whole process.
Each fit sets and restores its own, which serves the first kind. For the second, overlapping fits
would undo each other's, so one more limit lasts from the first fit's start to the last one's end.
threadpoolctl cannot limit Apple's Accelerate.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


def _limit() -> Any:
    return _controller().limit(limits=1, user_api="blas")


def _in_passing_thread(action: Callable[[], object]) -> None:
    """threadpoolctl lets no other thread change a process's limit while its setter lives."""
    thread = threading.Thread(target=action)
    thread.start()
    thread.join()


class _ProcessLimit:
    """The first fit to enter sets it, and the last to leave lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held = ExitStack()
        self._fits = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._fits == 0:
                _in_passing_thread(lambda: self._held.enter_context(_limit()))
            self._fits += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._fits -= 1
            if self._fits == 0:
                _in_passing_thread(self._held.close)


_PROCESS_LIMIT = _ProcessLimit()


@contextmanager
def one_thread() -> Iterator[None]:
    with _PROCESS_LIMIT, _limit():
        yield
