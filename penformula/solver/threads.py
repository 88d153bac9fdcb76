"""A limit of one BLAS thread during fits, so that rounding cannot depend on n_jobs.

Some BLAS libraries have a limit for each Python thread, and others have one limit for the whole
process. Each fit sets and restores its own limit, which serves the first kind. With the second
kind, overlapping fits would undo each other's limits, so a further limit lasts from the start of
the first fit to the end of the last. threadpoolctl cannot limit Apple's Accelerate.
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
    """Run `action` in a thread that then ends.

    threadpoolctl lets no other thread change a process's limit while the thread that set it lives.
    """
    thread = threading.Thread(target=action)
    thread.start()
    thread.join()


class _ProcessLimit:
    """A process-wide BLAS limit, which the first fit to enter sets and the last to leave lifts."""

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
    """Limit BLAS to one thread within a `with` block. Blocks in different threads may overlap."""
    with _PROCESS_LIMIT, _limit():
        yield
